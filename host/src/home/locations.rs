//! Which ledger a command uses, and which predecessor's log goes with it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Flags, Home, RailName, Settings, Variables};
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::ledger::Location;

/// A path given for the ledger.
#[derive(Clone)]
struct Given {
    path: PathBuf,
    /// A predecessor's log is never written to: the ledger goes beside it.
    is_log: bool,
}

impl Given {
    fn new(path: PathBuf) -> Result<Self> {
        if path.to_string_lossy().contains("://") {
            return Err(Error::Config("the ledger must be a path; this release has no other store".to_owned()));
        }
        let mut first = [0];
        // Closing a database that this process has open would drop SQLite's locks on it.
        let is_open_database = files::with_suffix(&files::resolve(&path)?, "-wal").exists();
        let holds_json = !is_open_database
            && File::open(&path).is_ok_and(|mut file| file.read_exact(&mut first).is_ok())
            && matches!(first, [b'{' | 0xef]);
        Ok(Self {
            is_log: holds_json || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")),
            path,
        })
    }

    fn location(&self, mode: Mode) -> Result<Location> {
        let beside = || self.path.with_extension(format!("{}.db", mode.name()));
        Ok(Location { path: files::resolve(&if self.is_log { beside() } else { self.path.clone() })?, mode })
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
    pub(super) fn new(variables: &Variables, flags: &Flags, in_config: Option<PathBuf>) -> Result<Self> {
        let own = flags.log.clone().or_else(|| variables.own_path("SPENDGATE_LEDGER")).map(Given::new).transpose()?;
        let log = |name| variables.path(name).map(|path| Given { path, is_log: true });
        let (keeperguard, pi) = (log("KEEPERGUARD_LEDGER"), log("PI_CRYPTO_GATE_RECEIPT_LOG"));
        Ok(Self {
            live: own.clone().or(keeperguard.clone()).or(pi.clone()),
            dry_run: own.or(pi).or(keeperguard),
            in_config: in_config.map(Given::new).transpose()?,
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
    /// Every ledger that has been used with this home: live ones first, then the one that a pinned
    /// home keeps, then by last use.
    pub fn ledgers(&self) -> Vec<Location> {
        let mut all = Location::all(self.dir());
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
        let path = self.read(&format!("{}.ledger", mode.name()))?;
        Ok(path.map(|path| Location { path: path.trim_end_matches(['\r', '\n']).into(), mode }))
    }

    /// Refuses to spend from another ledger than a pinned home's.
    pub(crate) fn check_ledger(&self, location: &Location) -> Result<()> {
        match self.first_ledger(location.mode)? {
            Some(first) if first != *location && self.is_pinned() => {
                Err(self
                    .refuses(&format!("any flag or variable that names another ledger than {}", first.path.display())))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn remember_ledger(&self, location: &Location) -> Result<()> {
        let note = self.file(&format!("{}.ledger", location.mode.name()));
        if !note.exists() {
            files::create(&note, format!("{}\n", location.path.display()))?;
        }
        // Another process may have been first, with another ledger.
        self.check_ledger(location)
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
        match self.home.first_ledger(mode)? {
            Some(first) if self.home.is_pinned() => Ok(first),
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
        self.named.given(mode).filter(|given| given.is_log && given.path.exists()).map(|given| given.path.as_path())
    }

    /// The log whose history belongs in a ledger of this kind: the one named, or else one at the
    /// predecessor's default path.
    pub(crate) fn predecessor_log(&self, mode: Mode) -> Option<&Path> {
        let default =
            Path::new(if mode == Mode::Live { "keeperguard-audit.jsonl" } else { ".pi-crypto-gate/receipts.jsonl" });
        let names_a_log = self.named.given(mode).is_some_and(|given| given.is_log);
        self.named_log(mode)
            .or((!names_a_log && self.named.looks_for_default_logs && default.exists()).then_some(default))
    }
}
