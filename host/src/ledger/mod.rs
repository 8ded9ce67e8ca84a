//! The signed, hash-chained record of every step, and the accounting that follows from it.
//!
//! All work happens in a [`Transaction`], which starts by checking the ledger against its
//! checkpoint. Rows of state carry a seal made with the gate's key, so that an edit is noticed
//! when the row is used, and not only by `verify`.

mod browse;
pub(crate) mod chain;
mod checkpoint;
mod location;
pub(crate) mod moving;
mod ownership;
mod pending;
mod postgres;
mod recover;
pub(crate) mod series;
mod sqlite;
mod standing;
mod store;
pub(crate) mod totals;
mod transaction;
mod twins;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alloy_primitives::U256;
use checkpoint::Checkpoint;
pub use checkpoint::Head;
pub use location::Location;
pub use ownership::Claim;
pub(crate) use ownership::Owners;
use postgres::Postgres;
pub(crate) use postgres::{Address as DatabaseAddress, Database};
pub use recover::Recovery;
use sqlite::Sqlite;
pub(crate) use standing::Imported;
use standing::Standing;
pub(crate) use store::Page;
use store::{Row, Store, Tag};
pub(crate) use transaction::{Transaction, epoch_tag};

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::json::Digest;
use crate::keys::PrivateKey;
use crate::record::Record;
use crate::time::Clock;

/// A page of records ends once it holds this much.
const PAGE_BYTES: usize = 8 << 20;

/// Makes the seals on rows of state.
struct Sealer(Digest);

impl Sealer {
    fn new(key: &PrivateKey) -> Self {
        Self(key.derive("spendgate seal 1"))
    }

    fn digest(&self, parts: &[&[u8]]) -> Digest {
        Digest::of_parts(&[&self.0.0, &Digest::of_parts(parts).0])
    }

    fn seal(&self, parts: &[&[u8]]) -> Tag {
        self.digest(parts).first_half()
    }

    /// What a row adds to [`Standing::pending`].
    fn share_of_pending(&self, row: &Row) -> U256 {
        row.due_ms.map_or(U256::ZERO, |_| U256::from_be_bytes(self.digest(&[b"pending", &row.seal]).0))
    }
}

pub(crate) struct Ledger {
    store: Box<dyn Store>,
    /// Present if the store is PostgreSQL.
    database: Option<Arc<Database>>,
    checkpoint: Checkpoint,
    /// Exists once `verify` has found damage that no single payment would notice.
    damage_note: PathBuf,
    key: PrivateKey,
    sealer: Sealer,
    pending: std::cell::RefCell<pending::Pending>,
    clock: Clock,
    mode: Mode,
    pub owners: Owners,
}

impl Ledger {
    /// Opens a ledger whose checkpoint is under `home`. Only if that is missing, and `may_create`
    /// is set, does it start a new file or join the ledger in a database.
    pub(crate) fn open(
        location: &Location,
        home: &Path,
        database: Option<Arc<Database>>,
        key: PrivateKey,
        clock: Clock,
        may_create: bool,
    ) -> Result<Self> {
        let checkpoint = location.checkpoint(home);
        let mut making = None;
        if may_create && !checkpoint.path.exists() {
            making = Some(files::lock(&home.join("ledger.lock"))?).filter(|_| !checkpoint.path.exists());
        }
        let store: Box<dyn Store> = match &database {
            Some(database) => Box::new(Postgres::new(Arc::clone(&database.address), location.mode)),
            None => Box::new(Sqlite::open(&location.path, making.is_some())?),
        };
        let ledger = Self::with(store, location, home, database, key, clock);
        let is_empty = || Ok::<_, Error>(ledger.store.line(0)?.is_none() && ledger.store.standing()?.is_none());
        if making.is_some() && (ledger.database.is_some() || is_empty()?) {
            ledger.store.sync()?;
            checkpoint.reset(Head::default(), &ledger.key)?;
        }
        Ok(ledger)
    }

    fn with(
        store: Box<dyn Store>,
        location: &Location,
        home: &Path,
        database: Option<Arc<Database>>,
        key: PrivateKey,
        clock: Clock,
    ) -> Self {
        let checkpoint = location.checkpoint(home);
        Self {
            store,
            damage_note: checkpoint.path.with_extension("damage"),
            checkpoint,
            sealer: Sealer::new(&key),
            pending: Default::default(),
            key,
            clock,
            mode: location.mode,
            owners: Owners::new(home, database.as_deref()),
            database,
        }
    }

    /// Runs `work` alone among all processes. If it succeeds, all that it wrote or saw is durable on return,
    /// unless it called [`Transaction::defer_sync`].
    pub(crate) fn write<T>(&mut self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin(true)?;
        transaction.lapse_overdue()?;
        let result = work(&mut transaction)?;
        transaction.name_shared_files();
        if let Some(head) = transaction.commit()? {
            self.sync_to(head)?;
        }
        Ok(result)
    }

    pub(crate) fn expect_load(&self) {
        self.store.expect_load();
    }

    /// Makes durable whatever any process has committed.
    pub(crate) fn sync(&mut self) -> Result<()> {
        let head = self.load_standing()?.head;
        self.sync_to(head)
    }

    fn sync_to(&mut self, head: Head) -> Result<()> {
        if head != self.checkpoint.last_seen() {
            self.store.sync()?;
            self.checkpoint.advance(head, &self.key)?;
        }
        Ok(())
    }

    /// Shows `work` what [`Self::write`] would, and keeps nothing.
    pub(crate) fn peek<T>(&mut self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin(true)?;
        transaction.lapse_overdue()?;
        work(&mut transaction)
    }

    /// Runs `work` on a snapshot, holding up no writer.
    pub(crate) fn read<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let transaction = self.begin(false)?;
        let (head, result) = (transaction.standing().head, work(&transaction)?);
        drop(transaction);
        if self.database.is_some() {
            // So that a replica which is asked for nothing still notices a restored database.
            self.sync_to(head)?;
        }
        Ok(result)
    }

    /// Lines of the log as stored, with their sequence numbers. Nothing in them is checked.
    pub(crate) fn lines(&self, page: &Page) -> Result<Vec<(u64, String)>> {
        self.store.lines(page)
    }

    pub(crate) fn cursor(&self, name: &str) -> Result<Option<String>> {
        self.store.cursor(name)
    }

    pub(crate) fn set_cursor(&self, name: &str, value: &str) -> Result<()> {
        self.store.set_cursor(name, value)
    }

    fn begin(&mut self, writes: bool) -> Result<Transaction<'_>> {
        if writes && let Ok(damage) = fs::read_to_string(&self.damage_note) {
            return Err(Error::Damaged(damage));
        }
        // Read first: it is written after each commit, so the snapshot cannot be older.
        let checkpoint = self.checkpoint.read(self.key.public())?;
        let mut transaction = Transaction::begin(self, writes)?;
        transaction.resume(self.load_standing()?);
        let standing = transaction.standing();
        let sound = self.check_head(standing.head, checkpoint).and_then(|()| self.check_shared_files(standing));
        if let Err(Error::Damaged(detail)) = &sound {
            drop(transaction);
            // Another replica's checkpoint may be too old to show it.
            drop(self.raise_alarm(detail));
            return Err(Error::Damaged(detail.clone()));
        }
        sound?;
        match self.store.alarm()? {
            Some(damage) if writes => Err(Error::Damaged(damage)),
            _ => Ok(transaction),
        }
    }

    /// Refuses a policy and agents that are older than those under which the ledger was last written.
    fn check_shared_files(&self, standing: &Standing) -> Result<()> {
        self.database.iter().try_for_each(|database| database.reach(standing.shared.unwrap_or_default()))
    }

    fn load_standing(&self) -> Result<Standing> {
        let Some((json, seal)) = self.store.standing()? else { return Ok(Standing::default()) };
        let standing = serde_json::from_str(&json).ok().filter(|_| seal == self.standing_seal(&json));
        standing.ok_or_else(|| Error::Damaged("its summary was altered, or made with another key".to_owned()))
    }

    fn standing_seal(&self, json: &str) -> Tag {
        self.sealer.seal(&[b"standing", self.mode.name().as_bytes(), json.as_bytes()])
    }

    fn record(&self, seq: u64) -> Result<Record> {
        let line = self.store.line(seq)?.ok_or_else(|| Error::Damaged(format!("record {seq} is missing")))?;
        Record::parse(&line).map_err(|cause| Error::Damaged(format!("record {seq} was altered: {cause}")))
    }

    /// Whether the record that ends a ledger of this length has this hash.
    fn holds(&self, head: Head) -> Result<bool> {
        let (Some(seq), Some(hash)) = (head.count.checked_sub(1), head.hash) else { return Ok(true) };
        Ok(self.store.line(seq)?.is_some_and(|line| crate::record::is_intact(&line, hash)))
    }

    fn check_head(&self, head: Head, checkpoint: Head) -> Result<()> {
        let (count, promised) = (head.count, checkpoint.count);
        Err(Error::Damaged(if count < promised {
            format!("it has {count} records, but its checkpoint was signed at {promised}")
        } else if !self.holds(head)? {
            format!("its last record, {}, is missing or was altered", count.saturating_sub(1))
        } else if head != checkpoint && !self.holds(checkpoint)? {
            format!("its first {promised} records are not the ones that its checkpoint was signed for")
        } else {
            return Ok(());
        }))
    }
}

impl Transaction<'_> {
    /// Seals into the summary which shared files this transaction has seen.
    fn name_shared_files(&mut self) {
        let shared = self.ledger.database.as_ref().map(|database| database.head());
        if shared.is_some() && shared != self.standing().shared {
            let mut standing = self.standing().clone();
            standing.shared = shared;
            self.resume(standing);
        }
    }
}
