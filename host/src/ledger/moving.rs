//! Moving a ledger whole to another store, and leaving the old one unable to pay.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::chain::{self, Verification};
use super::sqlite::{self, Sqlite};
use super::store::{NEVER, Store};
use super::{Head, Ledger, Location, Transaction};
use crate::error::{Error, Result};
use crate::{files, json};

/// A line as the gate wrote it, however another tool has laid it out since.
fn as_written(line: &str) -> Option<String> {
    let mut members: Map<String, Value> = serde_json::from_str(line).ok()?;
    let (hash, sig) = (members.remove("hash")?, members.remove("sig")?);
    Some(format!(r#"{},"hash":{hash},"sig":{sig}}}"#, json::canonical(members.into()).strip_suffix('}')?))
}

pub(crate) fn unusable(export: &Path, cause: &str) -> Error {
    Error::refused("log_unusable", format!("{} cannot be imported: {cause}", export.display()))
}

impl Transaction<'_> {
    /// Appends each record of an export as it is, and builds the state that follows.
    fn replay(&mut self, export: &Path) -> Result<Verification> {
        let (mut next_page, lines) = (chain::pages_of_file(export)?, RefCell::new(VecDeque::new()));
        let pages = || next_page().inspect(|page| lines.borrow_mut().extend(page.iter().cloned()));
        chain::walk(pages, Some(self.ledger.key.public()), |found, entry| {
            let line = lines.borrow_mut().pop_front().and_then(|line| as_written(&line));
            let followed = match (&found.flaw, entry.record.zip(line)) {
                (Some(flaw), _) => return Err(unusable(export, &flaw.detail)),
                (None, Some((record, line))) => {
                    self.follow(record, |transaction, record| transaction.adopt(&record, &line).map(|()| record))?
                }
                (None, None) => None,
            };
            followed
                .map(drop)
                .ok_or_else(|| unusable(export, &format!("record {} is no move of its payment", entry.seq)))
        })
    }
}

impl Ledger {
    /// Whether its first records end in this head.
    pub(crate) fn starts_with(&mut self, head: Head) -> Result<bool> {
        self.read(|transaction| transaction.ledger.holds(head))
    }

    /// Fills this ledger, which must be empty, from an export that ends in `head`. `before_commit`
    /// runs once nothing but the commit can fail.
    pub(crate) fn fill(&mut self, export: &Path, head: Head, before_commit: impl FnOnce() -> Result<()>) -> Result<()> {
        self.write(|transaction| {
            if transaction.standing().head.count > 0 {
                return Err(not_empty());
            }
            if transaction.replay(export)?.head != head {
                return Err(unusable(export, "it changed while it was read"));
            }
            before_commit()
        })
    }

    /// Whether this ledger, at `location`, has been retired for `successor`. One that was retired for
    /// any other is refused, since both its successors would pay.
    pub(crate) fn has_moved(&self, location: &Location, successor: &Location) -> Result<bool> {
        self.store.begin(true)?;
        let tried = self.store.append(NEVER, "");
        self.store.rollback();
        match tried {
            Err(Error::Config(words)) if words.contains(&moved(location, successor)) => Ok(true),
            tried => tried.map(|()| false),
        }
    }

    /// Makes the file at `location`, which this ledger has open, refuse every further record. It
    /// must still end in `head`. Each process that has it open is stopped, whatever its home.
    pub(crate) fn retire(&self, location: &Location, head: Head, successor: &Location) -> Result<()> {
        let file = Sqlite::open(&location.path, false)?;
        file.begin(true)?;
        if file.line(head.count)?.is_some() || !self.holds(head)? {
            return Err(is_behind(location));
        }
        file.refuse_records(&moved(location, successor))?;
        file.commit()?;
        file.sync()
    }

    /// Gives a retired ledger's cursors to its successor, and takes it off its home's list.
    pub(crate) fn hand_over(&self, location: &Location, successor: &Self) -> Result<()> {
        for file in fs::read_dir(sqlite::cursors_dir(&location.path)).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            self.cursor(&name)?.map(|value| successor.set_cursor(&name, &value)).transpose()?;
        }
        files::replace(&self.checkpoint.path.with_extension(super::checkpoint::MOVED), "")
    }
}

fn moved(old: &Location, new: &Location) -> String {
    format!(
        "the ledger {} has moved to {}; set `ledger` to that, and start again",
        old.path.display(),
        new.path.display()
    )
}

pub(crate) fn not_empty() -> Error {
    Error::refused("ledger_not_empty", "an export goes only into an empty ledger; name one with SPENDGATE_LEDGER")
}

pub(crate) fn is_behind(old: &Location) -> Error {
    let old = old.path.display();
    Error::refused("export_behind", format!("the export is not all of {old}; stop its gates, and export it again"))
}
