//! Rebuilding a damaged ledger from the records that the gate's key really signed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::chain::{self, Entry};
use super::postgres::{Database, Postgres};
use super::sqlite::Sqlite;
use super::store::{Page, Store};
use super::verify::ALARM;
use super::{Head, Ledger, Location, Transaction};
use crate::error::{Error, Result};
use crate::event::{Event, Mode, Receipt};
use crate::files;
use crate::keys::PrivateKey;
use crate::payment::Payment;
use crate::record::Record;
use crate::time::Clock;

const SIDE_FILES: [&str; 3] = ["-wal", "-shm", ""];

/// What `recover` did.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// What was wrong.
    pub damage: String,
    /// Records kept as they were, from the first on.
    pub intact: u64,
    /// Authentic records after the first bad one, written again to follow the new chain.
    pub resigned: u64,
    /// Records that are gone, by the old ledger's length or its checkpoint's.
    pub dropped: u64,
    /// Where the damaged file was moved. In a database, the table that keeps the old records.
    pub set_aside: Option<PathBuf>,
}

impl Transaction<'_> {
    /// Writes a record by `write` and moves its payment, unless that cannot make the move.
    pub(super) fn follow(
        &mut self,
        record: Record,
        write: impl FnOnce(&mut Self, Record) -> Result<Record>,
    ) -> Result<Option<Record>> {
        let mode = self.mode();
        let Some(id) = record.id.filter(|_| !record.event.changes_nothing()) else {
            return write(self, record).map(Some);
        };
        let before = self.find_payment(id)?;
        let moved = |record: &Record| match before.clone() {
            Some(mut payment) => payment.apply(record, mode).then_some(payment),
            None => Payment::begin(record, mode),
        };
        if moved(&record).is_none() {
            return Ok(None);
        }
        let written = write(self, record)?;
        if let Some(payment) = moved(&written) {
            self.save(&payment, before.as_ref().map(|payment| self.saved(payment)))?;
        }
        Ok(Some(written))
    }

    /// Salvages each authentic record after `last_seq`, and returns how many lines there were.
    fn salvage_all(
        &mut self,
        pages: impl FnMut() -> Result<Vec<String>>,
        last_seq: &mut Option<u64>,
        recovery: &mut Recovery,
    ) -> Result<u64> {
        let (gate, mode, mut any_authentic) = (self.ledger.key.public(), self.mode(), false);
        let found = chain::walk(pages, Some(gate), |found, entry: Entry| {
            let authentic = entry.is_authentic();
            any_authentic |= authentic;
            let Some(record) = entry.record.filter(|record| authentic && Some(record.seq) > *last_seq) else {
                return Ok(());
            };
            if found.keeper.is_some_and(|keeper| keeper.mode != mode) {
                let mode = mode.name();
                return Err(Error::Config(format!("those records are not from a {mode} ledger; check SPENDGATE_RAIL")));
            }
            *last_seq = Some(record.seq);
            let hash = record.hash;
            // Signing is deterministic, so an unbroken start comes out byte for byte as it was.
            match self.follow(record, |transaction, record| transaction.append(record.id, record.event, record.at))? {
                Some(written) if written.hash == hash => recovery.intact += 1,
                Some(_) => recovery.resigned += 1,
                None => {}
            }
            Ok(())
        })?;
        if found.keeper.is_some_and(|keeper| keeper.gate != gate) && !any_authentic {
            return Err(Error::Config(
                "those records were signed by another gate; recover them with that gate's key".to_owned(),
            ));
        }
        Ok(found.head.count)
    }
}

/// Pages of whatever lines can still be read from a store.
fn readable_pages(store: Option<&dyn Store>, is_file: bool) -> impl FnMut() -> Result<Vec<String>> {
    let mut next = 0;
    move || {
        let Some(store) = store else { return Ok(Vec::new()) };
        let read = |limit| store.lines(&Page { seqs: next..u64::MAX, limit, ..Page::default() });
        let page = match read(chain::PAGE_LINES).or_else(|_| read(1)) {
            // A database that cannot be reached has not lost its records.
            Err(error) if !is_file && !matches!(error, Error::Damaged(_)) => {
                return Err(Error::Fault(error.to_string()));
            }
            page => page.unwrap_or_default(),
        };
        next = page.last().map_or(next, |(seq, _)| seq + 1);
        Ok(page.into_iter().map(|(_, line)| line).collect())
    }
}

impl Ledger {
    /// Replaces a damaged ledger with one built from `export` and its own later records, records
    /// the operator's `finding`, and leaves it frozen. The damaged file is kept beside it.
    pub(crate) fn recover(
        location: &Location,
        home: &Path,
        database: Option<Arc<Database>>,
        key: &PrivateKey,
        clock: &Clock,
        export: Option<&Path>,
        finding: &str,
    ) -> Result<Recovery> {
        let _alone = files::lock(&home.join("ledger.lock"))?;
        let path = &location.path;
        let with = |store| Self::with(store, location, home, database.clone(), key.clone(), clock.clone());
        let old = || -> Result<Box<dyn Store>> {
            Ok(match &database {
                Some(database) => Box::new(Postgres::new(Arc::clone(&database.address), location.mode)),
                None => Box::new(Sqlite::open(path, false)?),
            })
        };
        let damage = match old().and_then(|store| with(store).verify(|_, _| Ok(()))) {
            Ok(found) => found.flaw.map(|flaw| flaw.detail),
            Err(Error::Damaged(detail)) => Some(detail),
            Err(other) => return Err(other),
        };
        let damage =
            damage.ok_or_else(|| Error::refused("ledger_sound", "the ledger verifies; there is nothing to recover"))?;

        let mut recovery = Recovery { damage, ..Recovery::default() };
        if let Some(database) = &database {
            for name in database.mend()? {
                recovery.damage +=
                    &format!("; the replicas' later {name} replaces this one's, whose changes must be made again");
            }
            let (store, aside) = Postgres::replacing(Arc::clone(&database.address), location.mode, clock().ms());
            let mut new = with(Box::new(store));
            // Until the new ledger is committed, another connection reads the old.
            let head = new.rebuild(export, Some(old()?), finding, &mut recovery)?;
            new.checkpoint.reset(head, key)?;
            [new.alarm_note(), new.damage_note].iter().for_each(|note| drop(fs::remove_file(note)));
            return Ok(Recovery { set_aside: Some(aside.into()), ..recovery });
        }

        let draft = files::with_suffix(path, ".recovering");
        SIDE_FILES.iter().for_each(|suffix| drop(fs::remove_file(files::with_suffix(&draft, suffix))));
        let mut new = with(Box::new(Sqlite::open(&draft, true)?));
        let head = new.rebuild(export, old().ok(), finding, &mut recovery);
        let Self { store, checkpoint, damage_note, .. } = new;
        // Closing folds the write-ahead log into the file and syncs it.
        drop(store);
        let head = head.inspect_err(|_| drop(fs::remove_file(&draft)))?;

        let aside = files::with_suffix(path, &format!(".damaged-{}", clock().ms()));
        recovery.set_aside = path.exists().then(|| aside.clone());
        for suffix in SIDE_FILES {
            let old = files::with_suffix(path, suffix);
            if old.exists() {
                fs::rename(&old, files::with_suffix(&aside, suffix)).map_err(Error::at(&old))?;
            }
        }
        fs::rename(&draft, path).map_err(Error::at(path))?;
        checkpoint.reset(head, key)?;
        drop(fs::remove_file(damage_note));
        Ok(recovery)
    }

    fn rebuild(
        &mut self,
        export: Option<&Path>,
        damaged: Option<Box<dyn Store>>,
        finding: &str,
        recovery: &mut Recovery,
    ) -> Result<Head> {
        let promised = self.checkpoint.read(self.key.public()).ok();
        let mut transaction = Transaction::begin(self, true)?;
        let (mut last_seq, mut had) = (None, promised.map_or(0, |head| head.count));
        if let Some(export) = export {
            had = had.max(transaction.salvage_all(chain::pages_of_file(export)?, &mut last_seq, recovery)?);
            if last_seq.is_none() {
                return Err(Error::Config(format!("{} holds no record that this gate signed", export.display())));
            }
        }
        match transaction.salvage_all(
            readable_pages(damaged.as_deref(), self.database.is_none()),
            &mut last_seq,
            recovery,
        ) {
            // Another ledger was put in its place, and the export is all that there is.
            Err(Error::Config(_)) if export.is_some() => {}
            lines => had = had.max(lines?),
        }
        had = had.max(last_seq.map_or(0, |seq| seq + 1));
        recovery.dropped = had.saturating_sub(recovery.intact + recovery.resigned);
        // The replica that raised an alarm may have seen records that this one never did.
        let whole = recovery.dropped == 0
            && !recovery.damage.starts_with(ALARM)
            && promised.is_some_and(|head| self.holds(head).unwrap_or(false));
        if !whole && self.mode == Mode::Live {
            for mut payment in transaction.waiting(usize::MAX)? {
                let detail = "records were lost, and it may have been sent in them".to_owned();
                transaction.step(&mut payment, Event::Unknown { detail, receipt: Receipt::default() })?;
            }
        }
        let Recovery { damage, intact, resigned, dropped, .. } = recovery.clone();
        transaction.note(None, Event::Recovered { detail: finding.to_owned(), damage, intact, resigned, dropped })?;
        transaction.name_shared_files();
        let head = transaction.standing().head;
        transaction.commit().map(|_| head)
    }
}
