//! What the homes on one database share beside their ledgers: policy, bundles, agents and a freeze.
//!
//! These files change through a log that is sealed with the gate's key, so the database's own
//! users can neither add to it nor reorder it. Cutting its end off is noticed by each home that
//! has seen the end, and by the ledger, whose summary names the last change that it was kept under.

mod mend;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::copy::{self, Change, Copy};
use super::link::{self, Call, Link, column, query};
use super::{Address, fixed, prefix, signed};
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::json::Digest;
use crate::keys::PrivateKey;
use crate::ledger::{Head, Sealer};

const FORMAT: i64 = 1;
/// A process relies on its last look for this long, and whoever changes a file waits as long before
/// saying so. A change thus holds for every later request, and a request costs no round trip.
const LEASE: Duration = Duration::from_millis(50);
const TURN_PATIENCE: Duration = Duration::from_secs(120);
const ADDRESS_FILE: &str = "address";

/// A file's name and new content. None removes it.
pub(crate) type Edit = (String, Option<Vec<u8>>);

/// A whole log, and the contents that came with its new changes.
type Fetched = (Vec<Change>, Vec<Vec<u8>>);

/// One home's hold on its database.
pub(crate) struct Database {
    pub address: Arc<Address>,
    /// In the home.
    pub dir: PathBuf,
    pub key_file: PathBuf,
    state: Mutex<State>,
}

struct State {
    link: Link,
    copy: Copy,
    /// Present once the tables are known to be this gate's.
    sealer: Option<Sealer>,
    fresh_until: Instant,
}

/// The right to read and then change shared files alone, until dropped. If the connection is lost
/// meanwhile, the change fails.
pub(crate) struct Turn<'a> {
    database: &'a Database,
    name: &'a str,
    generation: u64,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let link = &mut self.database.state().link;
        link.pins -= 1;
        link.unlock(self.name, self.generation);
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.address.place)
    }
}

fn damaged(how: &str) -> Error {
    Error::Damaged(format!("its shared policy and agents {how}"))
}

fn rolled_back() -> Error {
    damaged("are older than some that have been in force, or are another gate's")
}

fn insert(seq: usize, change: &Change, content: Option<Vec<u8>>) -> Call {
    query!(
        "WITH old AS (UPDATE spendgate_shared SET content = NULL WHERE name = $2::text AND content IS NOT NULL)
        INSERT INTO spendgate_shared VALUES ($1::bigint, $2::text, $3::bytea, $4::bytea, $5::bytea)",
        signed(seq as u64),
        change.name.clone(),
        change.digest.map(|digest| digest.0.to_vec()),
        change.seal.0.to_vec(),
        content,
    )
}

impl State {
    /// The database's log, checked from the last of the first `known` changes of the copy on, and
    /// the content of each file that was changed after those.
    fn fetch(&mut self, known: usize) -> Result<Option<Fetched>> {
        let sql = "SELECT seq, name, digest, seal, CASE WHEN seq >= $1::bigint THEN content END
            FROM spendgate_shared WHERE seq >= $1::bigint - 1 ORDER BY seq";
        let rows = self.link.ask(&[query!(sql, signed(known as u64))])?;
        let (mut rows, known) = (rows.iter().peekable(), self.copy.log.get(..known).unwrap_or_default());
        if let Some(last) = known.last()
            && rows.next().map(|row| column::<&[u8]>(row, 3)).transpose()? != Some(&last.seal.0)
        {
            return Err(rolled_back());
        }
        let Some(sealer) = self.sealer.as_ref().filter(|_| rows.peek().is_some()) else { return Ok(None) };
        let (mut log, mut contents) = (known.to_vec(), Vec::new());
        for row in rows {
            let digest = column::<Option<_>>(row, 2)?.map(fixed).transpose()?.map(Digest);
            let change = Change::after(log.last(), column(row, 1)?, digest, sealer);
            if column::<i64>(row, 0)? != signed(log.len() as u64) || column::<&[u8]>(row, 3)? != change.seal.0 {
                return Err(damaged("were changed by someone without the gate's key"));
            }
            contents.extend(column::<Option<Vec<u8>>>(row, 4)?);
            log.push(change);
        }
        let (before, found) = (copy::latest(known), contents.iter().map(Digest::of).collect::<Vec<_>>());
        let mut files = copy::latest(&log).into_iter();
        match files.find(|(name, digest)| before.get(name) != Some(digest) && !found.contains(digest)) {
            Some((name, _)) => Err(damaged(&format!("were changed by someone without the gate's key, in {name}"))),
            None => Ok(Some((log, contents))),
        }
    }

    /// The calls that continue `log` with those of the edits that change anything.
    fn append(&self, log: &[Change], edits: Vec<Edit>) -> Result<Vec<Call>> {
        let sealer = self.sealer.as_ref().ok_or_else(|| damaged("are missing"))?;
        let (files, mut last, mut calls) = (copy::latest(log), log.last().cloned(), Vec::new());
        for (name, content) in edits {
            let digest = content.as_ref().map(Digest::of);
            if files.get(&name) != digest.as_ref() {
                let change = Change::after(last.as_ref(), name, digest, sealer);
                calls.push(insert(log.len() + calls.len(), last.insert(change), content));
            }
        }
        Ok(calls)
    }

    /// Runs `work` and then the calls that it returns in one transaction, alone among all who change files.
    fn change(&mut self, work: impl FnOnce(&mut Self) -> Result<Vec<Call>>) -> Result<()> {
        self.link.ask(&link::begin_alone("shared"))?;
        self.link.pins += 1;
        // One at a time: a round trip holds only a few calls in order.
        let done = work(self).and_then(|calls| {
            let mut calls = calls.into_iter().chain([Call::Script("COMMIT".to_owned())]);
            calls.try_for_each(|call| self.link.ask(&[call]).map(drop))
        });
        self.link.pins -= 1;
        done.inspect_err(|_| self.link.rollback())
    }
}

impl Database {
    /// Connects when it is first used.
    pub(crate) fn new(address: Arc<Address>, dir: PathBuf, key_file: PathBuf) -> Self {
        let (link, copy) = (Link::new(Arc::clone(&address)), Copy::new(dir.clone()));
        Self {
            address,
            dir,
            key_file,
            state: Mutex::new(State { link, copy, sealer: None, fresh_until: Instant::now() }),
        }
    }

    /// The address, without its password, of the database that a home with this directory has joined.
    pub(crate) fn joined_in(dir: &Path) -> Result<Option<Address>> {
        Copy::exists_in(dir).then(|| Address::parse(&files::read_text(&dir.join(ADDRESS_FILE), 1 << 16)?)).transpose()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_joined(&self) -> bool {
        !self.state().copy.log.is_empty() || Copy::exists_in(&self.dir)
    }

    /// Whether the database has this gate's tables. Another's, or a later format's, are refused.
    fn recognise(&self, state: &mut State) -> Result<bool> {
        if state.sealer.is_some() || !state.link.whether(query!("SELECT to_regclass('spendgate_gate') IS NOT NULL"))? {
            return Ok(state.sealer.is_some());
        }
        let rows = state.link.ask(&[query!("SELECT format, public_key FROM spendgate_gate")])?;
        let Some(row) = rows.first() else { return Ok(false) };
        let (format, gate, place) = (column::<i64>(row, 0)?, column::<&str>(row, 1)?, &self.address.place);
        if format != FORMAT {
            return Err(Error::Config(format!(
                "{place} is in format {format}, and this release reads format {FORMAT}; upgrade spendgate"
            )));
        }
        let key = self.key_file.exists().then(|| PrivateKey::read(&self.key_file)).transpose()?;
        let key = key.filter(|key| key.public().to_string() == gate).ok_or_else(|| {
            let (gate, file) = (crate::text::clipped(gate, 80), self.key_file.display());
            Error::Config(format!(
                "{place} is signed with the key {gate}; restore it, or copy it from a replica, to {file}"
            ))
        })?;
        state.sealer = Some(Sealer::new(&key));
        Ok(true)
    }

    fn keep(&self, state: &mut State, (log, contents): Fetched) -> Result<()> {
        if state.copy.log.is_empty() {
            self.remember_address()?;
        }
        state.copy.store(log, &contents.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    pub(crate) fn remember_address(&self) -> Result<()> {
        files::replace(&self.dir.join(ADDRESS_FILE), format!("{}\n", self.address.url))
    }

    fn look(&self, state: &mut State) -> Result<()> {
        let asked = Instant::now();
        state.fresh_until = asked;
        // First, so that the database cannot be honestly older.
        state.copy.reload()?;
        let known = state.copy.log.len();
        if self.recognise(state)? {
            state.fetch(known)?.map(|news| self.keep(state, news)).transpose()?;
        } else if known > 0 {
            return Err(Error::Damaged(format!("{} holds no ledger", self.address.place)));
        }
        state.fresh_until = asked + LEASE;
        Ok(())
    }

    fn fresh(&self) -> Result<MutexGuard<'_, State>> {
        let called = Instant::now();
        let mut state = self.state();
        if called >= state.fresh_until {
            self.look(&mut state)?;
        }
        Ok(state)
    }

    /// Whether any home has begun to share its files here. If so, this home has now joined.
    pub(crate) fn is_begun(&self) -> Result<bool> {
        Ok(!self.fresh()?.copy.log.is_empty())
    }

    pub(crate) fn has_records(&self, mode: Mode) -> Result<bool> {
        self.state().link.whether(query!(format!("SELECT EXISTS (SELECT FROM {}records)", prefix(mode))))
    }

    /// Changes whenever the file does. None while it is missing.
    pub(crate) fn digest(&self, name: &str) -> Result<Option<Digest>> {
        Ok(self.fresh()?.copy.files.get(name).copied())
    }

    /// The names of the files as last seen, whether or not the database can be reached now.
    pub(crate) fn names(&self) -> Vec<String> {
        drop(self.fresh());
        self.state().copy.files.keys().cloned().collect()
    }

    /// Where the file's present content can be read.
    pub(crate) fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let mut state = self.fresh()?;
        let Some(digest) = state.copy.files.get(name).copied() else { return Ok(None) };
        let path = state.copy.path(digest);
        if state.copy.content(digest).is_none() {
            let sql = "SELECT content FROM spendgate_shared WHERE name = $1::text AND content IS NOT NULL";
            let rows = state.link.ask(&[query!(sql, name.to_owned())])?;
            let content = rows.first().map(|row| column::<&[u8]>(row, 0)).transpose()?;
            let lost = || Error::Fault(format!("{} was altered, and the database has no other copy", path.display()));
            files::replace(&path, content.filter(|content| Digest::of(content) == digest).ok_or_else(lost)?)?;
        }
        Ok(Some(path))
    }

    /// The last change that this process has seen.
    pub(crate) fn head(&self) -> Head {
        self.state().copy.head()
    }

    /// Refuses unless the files are at least as new as they were at `head`.
    pub(crate) fn reach(&self, head: Head) -> Result<()> {
        let mut state = self.fresh()?;
        if !state.copy.holds(head) {
            self.look(&mut state)?;
        }
        if state.copy.holds(head) { Ok(()) } else { Err(rolled_back()) }
    }

    /// Makes all the edits that `edits` returns, given the present digests, or none.
    fn edit(&self, edits: impl FnOnce(&Copy) -> Result<Vec<Edit>>) -> Result<()> {
        let state = &mut *self.state();
        state.change(|state| {
            self.look(state)?;
            state.append(&state.copy.log, edits(&state.copy)?)
        })?;
        self.look(state)
    }

    /// Changes files together, for every replica's next request.
    pub(crate) fn put(&self, edits: Vec<Edit>) -> Result<()> {
        self.edit(|_| Ok(edits)).map(|()| std::thread::sleep(LEASE))
    }

    /// Adds a file, for every replica's next request, unless one of `rivals` exists.
    pub(crate) fn create(&self, name: &str, content: &[u8], rivals: &[&str]) -> Result<bool> {
        let created = self.add(name, content, rivals)?;
        std::thread::sleep(LEASE);
        Ok(created)
    }

    /// Like [`Self::create`], for a file on which no request waits.
    pub(crate) fn add(&self, name: &str, content: &[u8], rivals: &[&str]) -> Result<bool> {
        let mut added = false;
        self.edit(|copy| {
            added = !rivals.iter().chain([&name]).any(|name| copy.files.contains_key(*name));
            Ok(added.then(|| (name.to_owned(), Some(content.to_vec()))).into_iter().collect())
        })?;
        Ok(added)
    }

    fn create_tables(&self, link: &mut Link) -> Result<()> {
        let gate = PrivateKey::read(&self.key_file)?.public();
        let ledgers = [Mode::Live, Mode::DryRun].map(|mode| include_str!("ledger.sql").replace("{}", &prefix(mode)));
        // Making a schema takes a right that the owner of an existing one may lack.
        let schema = self.address.schema.iter().map(|schema| {
            format!("DO $$ BEGIN IF to_regnamespace('\"{schema}\"') IS NULL THEN CREATE SCHEMA \"{schema}\"; END IF; END $$;")
        });
        let script = format!(
            "BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('spendgate ' || current_setting('search_path'), 0));
            {} {} {} INSERT INTO spendgate_gate VALUES (1, {FORMAT}, '{gate}') ON CONFLICT DO NOTHING; COMMIT",
            schema.collect::<String>(),
            include_str!("gate.sql"),
            ledgers.concat(),
        );
        link.ask(&[Call::Script(script)]).map(drop)
    }

    /// Makes the tables and shares these files, unless a home has begun already. Returns whether it did.
    pub(crate) fn begin(&self, mut own: Vec<Edit>) -> Result<bool> {
        {
            let state = &mut *self.state();
            if !self.recognise(state)? {
                self.create_tables(&mut state.link)?;
            }
        }
        // Sets this log apart from any other that the same key has sealed.
        own.insert(0, ("id".to_owned(), Some(uuid::Uuid::now_v7().to_string().into())));
        let mut is_first = false;
        self.edit(|copy| {
            is_first = copy.log.is_empty();
            Ok(if is_first { own } else { Vec::new() })
        })?;
        std::thread::sleep(LEASE);
        Ok(is_first)
    }

    /// Waits for the turn of this name among all replicas.
    pub(crate) fn turn<'a>(&'a self, name: &'a str) -> Result<Turn<'a>> {
        let deadline = Instant::now() + TURN_PATIENCE;
        while Instant::now() < deadline {
            let mut state = self.state();
            if let Some(generation) = state.link.try_lock(name)? {
                state.link.pins += 1;
                state.fresh_until = Instant::now();
                return Ok(Turn { database: self, name, generation });
            }
            drop(state);
            std::thread::sleep(LEASE / 2);
        }
        Err(Error::Fault(format!("another process has held {name} for {} seconds", TURN_PATIENCE.as_secs())))
    }
}
