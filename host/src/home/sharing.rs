//! The files that a home keeps for itself, or, once its ledger is in a database, shares with its replicas.
//!
//! A home's own files are copied to a database only by the first home to use it, or by `import`.
//! After that they are never read again, so that no stale or fresh home can change the others.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use super::policy::{ACTIVE, KEPT, POLICY, TRUST};
use super::{APPROVER, FROZEN, Home, agents::AGENTS};
use crate::bundle::BUNDLE_BYTES;
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::json::Digest;
use crate::ledger::{Database, Location};

/// The directory of the home's copy of what it shares.
pub(super) const SHARED: &str = "shared";
/// Holds the digest of the home's own `policy.json` as of when it was last known to be meant.
const OWN_POLICY: &str = "own-policy";

/// Changes whenever a file does. None while it is missing.
pub(crate) type Stamp = Option<[i64; 4]>;

impl Home {
    /// Its database, unless it has yet to move its live ledger there.
    pub(super) fn attached(&self) -> Option<&Arc<Database>> {
        self.database.as_ref().filter(|database| database.is_joined() || self.live_file().is_none())
    }

    /// The live ledger that it keeps in a file, if it has one.
    fn live_file(&self) -> Option<Location> {
        let first = self.first_ledger(Mode::Live).ok().flatten();
        first.into_iter().chain(Location::all(self.dir())).find(|used| used.mode == Mode::Live && !used.is_shared())
    }

    /// Whether its policy, agents and freeze are those of all the replicas of a database.
    pub fn is_replica(&self) -> bool {
        self.attached().is_some()
    }

    /// The database to read shared files from.
    pub(super) fn shared(&self) -> Result<Option<&Arc<Database>>> {
        let Some(database) = self.attached() else { return Ok(None) };
        let was_joined = database.is_joined();
        let is_begun = database.is_begun()?;
        if is_begun && !was_joined {
            self.accept_own_policy()?;
        }
        Ok(is_begun.then_some(database))
    }

    /// The database to write shared files to.
    fn sharing(&self) -> Result<Option<&Arc<Database>>> {
        let Some(database) = self.attached() else { return Ok(None) };
        if self.shared()?.is_none() {
            self.begin_sharing(database)?;
        }
        Ok(Some(database))
    }

    fn own_files(&self) -> Result<Vec<(String, Option<Vec<u8>>)>> {
        let names = [POLICY, ACTIVE, TRUST, AGENTS, APPROVER, FROZEN].map(str::to_owned).into_iter();
        let own = names.chain(self.own_kept()).filter(|name| self.file(name).symlink_metadata().is_ok());
        own.map(|name| files::read(&self.file(&name), BUNDLE_BYTES).map(|content| (name, Some(content)))).collect()
    }

    fn begin_sharing(&self, database: &Database) -> Result<()> {
        if database.key_file == self.gate_key_file() {
            self.gate_key()?;
        }
        database.begin(self.own_files()?)?;
        self.accept_own_policy()?;
        self.share_freeze()
    }

    /// The database that holds this ledger, if one does. With `starts`, the ledger exists from now on.
    pub(crate) fn database_of(&self, location: &Location, starts: bool) -> Result<Option<Arc<Database>>> {
        if !location.is_shared() {
            return Ok(None);
        }
        let database =
            self.database.as_ref().filter(|database| Location::in_database(database, location.mode) == *location);
        let database = database
            .ok_or_else(|| Error::Config("give the database's URL in SPENDGATE_LEDGER or config.toml".to_owned()))?;
        if starts && let Some(old) = self.live_file().filter(|_| !database.is_joined()) {
            return Err(must_move(&old));
        }
        // A damaged database can still be opened, to be read and recovered.
        if !database.is_joined() {
            if starts { self.sharing() } else { self.shared() }?;
        } else if let Err(error @ (Error::Config(_) | Error::Fault(_))) = database.is_begun() {
            return Err(error);
        }
        let note = super::locations::note_name(location.mode);
        if starts && !database.names().contains(&note) {
            database.create(&note, b"", &[])?;
        }
        Ok(Some(Arc::clone(database)))
    }

    /// Refuses a move that would leave budgets behind, and takes the home's files to the new ledger's
    /// database. What is shared there already is never replaced.
    pub(crate) fn prepare_move(&self, old: Option<&Location>, new: &Location) -> Result<()> {
        if old.is_some_and(Location::is_shared) {
            return Err(Error::Config("a home cannot leave its database; import into a new home".to_owned()));
        }
        if old.is_none() || self.first_ledger(new.mode)?.as_ref() != old {
            self.check_ledger(new)?;
        }
        let Some(database) = self.database.as_ref().filter(|_| new.is_shared()) else { return Ok(()) };
        if let Some(live) = self.live_file().filter(|live| !database.is_joined() && Some(live) != old) {
            return Err(must_move(&live));
        }
        let was_joined = database.is_joined();
        if !database.is_begun()? {
            return self.begin_sharing(database);
        }
        // Looking has joined the home, which must go on as it was if the move is refused.
        let leave = |_: &Error| drop((!was_joined).then(|| fs::remove_dir_all(&database.dir)));
        database.put(self.missing_in(database, new.mode, old.is_some()).inspect_err(leave)?)?;
        self.accept_own_policy()?;
        self.share_freeze()
    }

    /// The home's own files that a database, into which a ledger is about to move, does not have.
    fn missing_in(&self, database: &Database, mode: Mode, is_origin: bool) -> Result<Vec<(String, Option<Vec<u8>>)>> {
        if database.has_records(mode)? {
            return Err(crate::ledger::moving::not_empty());
        }
        let mut missing = Vec::new();
        // A home that takes in another's ledger has nothing to add to a policy that is shared already.
        let has_news = is_origin || database.digest(POLICY)?.or(database.digest(TRUST)?).is_none();
        for (name, content) in self.own_files()?.into_iter().filter(|_| has_news) {
            match database.digest(&name)? {
                None => missing.push((name, content)),
                shared if shared == content.as_ref().map(Digest::of) || name.starts_with(KEPT) || name == FROZEN => {}
                Some(_) => {
                    let (own, place) = (self.file(&name), &database.address.place);
                    return Err(Error::Config(format!(
                        "{place} shares another {name} than {}; import into an unused database, or remove that file",
                        own.display()
                    )));
                }
            }
        }
        Ok(missing)
    }

    /// Where a shared file can be read, if it exists. A link that leads nowhere exists, and is broken.
    pub(super) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.shared()? {
            Some(database) => database.file(name),
            None => match self.file(name).symlink_metadata() {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
                found => found.map(|_| Some(self.file(name))).map_err(Error::at(&self.file(name))),
            },
        }
    }

    pub(super) fn read_shared(&self, name: &str) -> Result<Option<String>> {
        self.find(name)?.map(|path| files::read_text(&path, 1 << 20)).transpose()
    }

    pub(super) fn stamp(&self, name: &str) -> Result<Stamp> {
        let Some(database) = self.shared()? else { return Ok(files::stamp(&self.file(name))) };
        let words = |digest: Digest| digest.0.as_chunks().0.first_chunk().map(|words| words.map(i64::from_be_bytes));
        Ok(database.digest(name)?.and_then(words))
    }

    /// Replaces files: all at once in a database, and otherwise in this order.
    pub(super) fn replace(&self, contents: Vec<(String, Vec<u8>)>) -> Result<()> {
        match self.sharing()? {
            Some(database) => database.put(contents.into_iter().map(|(name, content)| (name, Some(content))).collect()),
            None => contents.iter().try_for_each(|(name, content)| files::replace(&self.file(name), content)),
        }
    }

    /// Creates a file, or returns false if it or one of its `rivals` exists.
    pub(super) fn create(&self, name: &str, content: &[u8], rivals: &[&str]) -> Result<bool> {
        match self.sharing()? {
            Some(database) if name.starts_with(KEPT) => database.add(name, content, rivals),
            Some(database) => database.create(name, content, rivals),
            None => {
                Ok(!rivals.iter().any(|rival| self.file(rival).exists()) && files::create(&self.file(name), content)?)
            }
        }
    }

    /// Keeps out, until dropped, whoever else would change what this lock guards, on any replica.
    pub(crate) fn alone<'a>(&'a self, lock: &'a str) -> Result<(Option<impl Sized + 'a>, File)> {
        let here = files::lock(&self.file(lock))?;
        Ok((self.sharing()?.map(|database| database.turn(lock)).transpose()?, here))
    }

    fn own_kept(&self) -> impl Iterator<Item = String> {
        let files = fs::read_dir(self.file(KEPT)).into_iter().flatten().flatten();
        files.map(|file| format!("{KEPT}/{}", file.file_name().to_string_lossy())).filter(|name| name.ends_with(".tar"))
    }

    pub(super) fn kept_names(&self) -> Result<Vec<String>> {
        Ok(match self.shared()? {
            Some(database) => database.names().into_iter().filter(|name| name.starts_with(KEPT)).collect(),
            None => self.own_kept().collect(),
        })
    }

    /// Makes this home's freeze every replica's, so that any of them can also lift it.
    pub(crate) fn share_freeze(&self) -> Result<()> {
        let Some((detail, database)) = self.read(FROZEN)?.zip(self.attached()) else { return Ok(()) };
        database.put(vec![(FROZEN.to_owned(), Some(detail.into()))])?;
        self.remove(FROZEN)
    }

    pub(crate) fn unfreeze(&self) -> Result<()> {
        self.shared()?.map(|database| database.put(vec![(FROZEN.to_owned(), None)])).transpose()?;
        self.remove(FROZEN)
    }

    fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.file(name)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::at(&self.file(name))(error)),
            _ => Ok(()),
        }
    }

    fn own_policy(&self) -> String {
        fs::read(self.policy_file()).map(|content| Digest::of(content).to_string()).unwrap_or_default()
    }

    /// Notes that the home's own `policy.json`, as it is now, holds no edit that waits to be shared.
    pub(super) fn accept_own_policy(&self) -> Result<()> {
        files::replace(&self.file(SHARED).join(OWN_POLICY), self.own_policy())
    }

    /// Refuses an edit that would have no effect, since its author believes in a rule that is not there.
    pub(super) fn check_own_policy(&self) -> Result<()> {
        let Some(database) = self.shared()? else { return Ok(()) };
        let (own, accepted) = (self.own_policy(), self.read(&format!("{SHARED}/{OWN_POLICY}"))?);
        if own.is_empty() || accepted.as_ref() == Some(&own) {
            return Ok(());
        }
        if accepted.is_none() || database.digest(POLICY)?.is_some_and(|shared| shared.to_string() == own) {
            return self.accept_own_policy();
        }
        Err(Error::Config(format!(
            "{} was edited, but replicas share one policy; run `spendgate policy set` to share the edit, or remove the file",
            self.policy_file().display()
        )))
    }
}

fn must_move(live: &Location) -> Error {
    Error::Config(format!(
        "this home pays from {}; move that ledger to the database first, with `receipts --jsonl` and `import`",
        live.path.display()
    ))
}
