//! Which ledger a command uses, and which predecessor's log goes with it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Flags, Home, RailName, Settings, Variables};
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::ledger::{Database, DatabaseAddress, Location};

/// What was given for the ledger.
#[derive(Clone)]
enum Given {
    File(PathBuf),
    /// A predecessor's log is never written to: the ledger goes beside it.
    Log(PathBuf),
    Database(Arc<DatabaseAddress>),
}

/// Refuses what is no path, before it becomes a file's name with a password in it.
fn plain_path(path: PathBuf) -> Result<PathBuf> {
    let text = path.to_string_lossy();
    if text.contains("://") || text.contains("password=") || DatabaseAddress::is_meant(&text) {
        return Err(Error::Config(
            "a ledger is a path, or a postgres:// URL in SPENDGATE_LEDGER or config.toml, where other users cannot see it"
                .to_owned(),
        ));
    }
    Ok(path)
}

/// The file in which a home notes the ledger of this kind.
pub(super) fn note_name(mode: Mode) -> String {
    format!("{}.ledger", mode.name())
}

impl Given {
    /// A URL, or a path that is taken from `base`.
    fn new(given: PathBuf, base: &Path) -> Result<Self> {
        match given.to_str().filter(|text| DatabaseAddress::is_meant(text)) {
            Some(url) => Ok(Self::Database(DatabaseAddress::parse(url)?.into())),
            None => Self::of_path(base.join(given)),
        }
    }

    fn of_path(path: PathBuf) -> Result<Self> {
        let path = plain_path(path)?;
        let mut first = [0];
        // Closing a database that this process has open would drop SQLite's locks on it.
        let is_open_database = files::with_suffix(&files::resolve(&path)?, "-wal").exists();
        let holds_json = !is_open_database
            && File::open(&path).is_ok_and(|mut file| file.read_exact(&mut first).is_ok())
            && matches!(first, [b'{' | 0xef]);
        let is_log = holds_json || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"));
        Ok(if is_log { Self::Log(path) } else { Self::File(path) })
    }

    fn location(&self, mode: Mode) -> Result<Location> {
        let path = match self {
            Self::Database(address) => return Ok(Location::at(address, mode)),
            Self::Log(log) => &log.with_extension(format!("{}.db", mode.name())),
            Self::File(path) => path,
        };
        Ok(Location { path: files::resolve(path)?, mode })
    }

    fn log(&self) -> Option<&Path> {
        if let Self::Log(path) = self { Some(path) } else { None }
    }

    fn address(&self) -> Option<&Arc<DatabaseAddress>> {
        if let Self::Database(address) = self { Some(address) } else { None }
    }
}

/// What flags, variables and `config.toml` say of the ledger.
#[derive(Clone)]
pub(super) struct Named {
    live: Option<Given>,
    dry_run: Option<Given>,
    in_config: Option<Given>,
    pub looks_for_default_logs: bool,
}

impl Named {
    /// Also gives the home the database that is named, if one is.
    pub(super) fn new(
        home: &mut Home,
        variables: &Variables,
        flags: &Flags,
        in_config: Option<PathBuf>,
    ) -> Result<Self> {
        let variable =
            variables.own_path("SPENDGATE_LEDGER").map(|given| Given::new(given, Path::new(""))).transpose()?;
        let in_config = in_config.map(|given| Given::new(variables.without_tilde(given), home.dir())).transpose()?;
        let key_file = variables.path("PI_CRYPTO_GATE_SIGNING_KEY").unwrap_or_else(|| home.gate_key_file());
        home.attach(variable.as_ref().and_then(Given::address), in_config.as_ref().and_then(Given::address), key_file)?;
        let own = flags.log.clone().map(Given::of_path).transpose()?.or(variable);
        let log = |name| variables.path(name).map(|path| plain_path(path).map(Given::Log)).transpose();
        let (keeperguard, pi) = (log("KEEPERGUARD_LEDGER")?, log("PI_CRYPTO_GATE_RECEIPT_LOG")?);
        Ok(Self {
            live: own.clone().or(keeperguard.clone()).or(pi.clone()),
            dry_run: own.or(pi).or(keeperguard),
            in_config,
            looks_for_default_logs: true,
        })
    }

    fn given(&self, mode: Mode) -> Option<&Given> {
        if mode == Mode::Live { &self.live } else { &self.dry_run }.as_ref().or(self.in_config.as_ref())
    }

    pub(super) fn contradicts_config(&self) -> bool {
        let location = |given: &Given| given.location(Mode::Live).ok();
        self.in_config.as_ref().is_some_and(|stored| self.given(Mode::Live).and_then(location) != location(stored))
    }
}

impl Home {
    /// A home stays with the database that it has joined. Only `config.toml` can give that a new address.
    fn attach(
        &mut self,
        in_variable: Option<&Arc<DatabaseAddress>>,
        in_config: Option<&Arc<DatabaseAddress>>,
        key_file: PathBuf,
    ) -> Result<()> {
        let joined = self.database.as_ref().map(|database| Arc::clone(&database.address));
        let Some(address) = in_variable.or(in_config).or(joined.as_ref()) else { return Ok(()) };
        let own = in_config.or(joined.as_ref()).filter(|_| joined.is_some() || self.is_pinned());
        if let Some(own) = own.filter(|own| own.place != address.place) {
            return Err(Error::Config(format!(
                "this home is pinned to the database {}; if that has moved, set `ledger` in config.toml",
                own.place
            )));
        }
        let database = Database::new(Arc::clone(address), self.file(super::sharing::SHARED), key_file);
        if joined.as_ref().is_some_and(|joined| joined.place != address.place) {
            database.remember_address()?;
        }
        self.database = Some(database.into());
        Ok(())
    }

    /// Every ledger that has been used with this home: live ones first, then the one that a pinned
    /// home keeps, then by last use.
    pub fn ledgers(&self) -> Vec<Location> {
        let mut all = Vec::new();
        if let Some(database) = self.attached() {
            drop(self.shared());
            let names = database.names();
            let started = [Mode::Live, Mode::DryRun].into_iter().filter(|mode| names.contains(&note_name(*mode)));
            all.extend(started.map(|mode| Location::in_database(database, mode)));
        }
        all.extend(Location::all(self.dir()));
        for first in [Mode::Live, Mode::DryRun].into_iter().filter_map(|mode| self.first_ledger(mode).ok()?) {
            if !all.contains(&first) {
                all.push(first.clone());
            }
            if self.is_pinned() {
                all.sort_by_key(|location| *location != first);
            }
        }
        all.sort_by_key(|location| location.mode);
        all
    }

    /// Whether there is no ledger here, and this home never had one.
    pub(crate) fn is_unused(&self, location: &Location) -> bool {
        !location.path.exists() && !self.ledgers().iter().any(|used| used.path == location.path)
    }

    /// The ledger of this kind that the home first spent from, and keeps while it is pinned.
    pub(crate) fn first_ledger(&self, mode: Mode) -> Result<Option<Location>> {
        let Some(note) = self.read(&note_name(mode))? else { return Ok(None) };
        let first = Location { path: note.trim_end_matches(['\r', '\n']).into(), mode };
        // The database may have had another address then.
        let database = self.database.as_ref().filter(|_| first.is_shared());
        Ok(Some(database.map_or(first, |database| Location::in_database(database, mode))))
    }

    /// Refuses to spend from another ledger than a pinned home's.
    pub(crate) fn check_ledger(&self, location: &Location) -> Result<()> {
        // A replica that has yet to spend must not start a budget of its own.
        let shared = self.database.as_ref().filter(|database| database.is_joined());
        match self
            .first_ledger(location.mode)?
            .or(shared.map(|database| Location::in_database(database, location.mode)))
        {
            Some(first) if location.is_shared() && first != *location && self.is_pinned() => {
                Err(Error::Config(format!(
                    "the home is pinned to {}; move that ledger to the database with `receipts --jsonl` and `import`",
                    first.path.display()
                )))
            }
            Some(first) if first != *location && self.is_pinned() => {
                Err(self
                    .refuses(&format!("any flag or variable that names another ledger than {}", first.path.display())))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn remember_ledger(&self, location: &Location) -> Result<()> {
        let note = self.file(&note_name(location.mode));
        if !note.exists() {
            files::create(&note, format!("{}\n", location.path.display()))?;
        }
        // Another process may have been first, with another ledger.
        self.check_ledger(location)
    }

    /// Makes this the ledger that the home keeps, in place of the one that was moved into it.
    pub(crate) fn adopt_ledger(&self, location: &Location) -> Result<()> {
        files::replace(&self.file(&note_name(location.mode)), format!("{}\n", location.path.display()))
    }
}

impl Settings {
    /// The kind of ledger that a command which spends would use.
    pub fn mode(&self) -> Mode {
        self.rail.map_or(Mode::DryRun, RailName::mode)
    }

    /// The ledger of this kind that is named, or else the home's own.
    pub fn location(&self, mode: Mode) -> Result<Location> {
        if let Some(given) = self.named.given(mode) {
            return given.location(mode);
        }
        match (self.home.first_ledger(mode)?, self.home.attached()) {
            (Some(first), _) if self.home.is_pinned() => Ok(first),
            (_, Some(database)) => Ok(Location::in_database(database, mode)),
            _ => Ok(Location { path: files::resolve(&self.home.file(&format!("{}.db", mode.name())))?, mode }),
        }
    }

    /// The ledgers that an operator's command can mean, the likeliest first: those in use that fit
    /// the ledger and rail named, or else the one that a payment would start. Never empty.
    pub fn candidates(&self) -> Result<Vec<Location>> {
        let mut candidates = Vec::new();
        for location in self.home.ledgers() {
            let named = self.named.given(location.mode).map(|given| given.location(location.mode)).transpose()?;
            if named.is_none_or(|named| named == location) && self.rail.is_none_or(|rail| rail.mode() == location.mode)
            {
                candidates.push(location);
            }
        }
        if candidates.is_empty() {
            candidates.push(self.location(self.mode())?);
        }
        Ok(candidates)
    }

    /// The log that a flag or variable names, if it exists.
    pub fn named_log(&self, mode: Mode) -> Option<&Path> {
        self.named.given(mode).and_then(Given::log).filter(|log| log.exists())
    }

    /// The log whose history belongs in a ledger of this kind: the one named, or else one at the
    /// predecessor's default path.
    pub(crate) fn predecessor_log(&self, mode: Mode) -> Option<&Path> {
        let default =
            Path::new(if mode == Mode::Live { "keeperguard-audit.jsonl" } else { ".pi-crypto-gate/receipts.jsonl" });
        let names_a_log = self.named.given(mode).and_then(Given::log).is_some();
        self.named_log(mode)
            .or((!names_a_log && self.named.looks_for_default_logs && default.exists()).then_some(default))
    }
}
