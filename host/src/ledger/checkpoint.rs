//! The ledger's signed head, kept apart from it, by which a missing, shortened or forked ledger
//! is noticed.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey, Signature};

/// Checkpoints are padded to this, so that no write changes the size of the file.
const LONGEST_WITHOUT_PATH: usize = 340;

/// The extension of the file that marks a checkpoint's ledger as moved to another store.
pub(super) const MOVED: &str = "moved";

/// How far a ledger has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The number of records.
    pub count: u64,
    /// The last one's hash.
    pub hash: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Signed {
    v: u32,
    head: Head,
    pub gate: PublicKey,
    pub mode: Mode,
    pub ledger: PathBuf,
    sig: Signature,
}

fn message(head: Head, mode: Mode) -> String {
    let hash = head.hash.unwrap_or_default();
    format!("spendgate checkpoint 1\n{}\n{}\n{hash}", mode.name(), head.count)
}

pub(super) struct Checkpoint {
    pub path: PathBuf,
    ledger: PathBuf,
    mode: Mode,
    /// The content last read or written, whose signature needs no second look.
    known: Option<(Vec<u8>, Head)>,
}

impl Checkpoint {
    pub(super) fn new(dir: &Path, ledger: &Path, mode: Mode) -> Self {
        let name = Digest::of(ledger.as_os_str().as_encoded_bytes()).to_key();
        Self { path: dir.join(format!("{}.json", name.simple())), ledger: ledger.to_owned(), mode, known: None }
    }

    /// Every checkpoint in a directory that can be read, the most recently written first. Those of
    /// moved ledgers are left out.
    pub(super) fn list(dir: &Path) -> Vec<Signed> {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter(|entry| !entry.path().with_extension(MOVED).exists())
            .filter_map(|entry| {
                let file = File::open(entry.path()).ok().filter(|file| file.lock_shared().is_ok())?;
                Some((file.metadata().ok()?.modified().ok()?, serde_json::from_slice(&content(&file).ok()?).ok()?))
            })
            .collect();
        found.sort_by_key(|(modified, _)| std::cmp::Reverse(*modified));
        found.into_iter().map(|(_, signed)| signed).collect()
    }

    fn open(&self) -> Result<File> {
        File::options().read(true).write(true).open(&self.path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::Damaged(format!("its checkpoint {} is missing", self.path.display()))
            }
            _ => Error::at(&self.path)(error),
        })
    }

    pub(super) fn read(&mut self, gate: PublicKey) -> Result<Head> {
        let file = self.open()?;
        file.lock_shared().map_err(Error::at(&self.path))?;
        self.parse(&file, gate)
    }

    /// A head that is known to be durable.
    pub(super) fn last_seen(&self) -> Head {
        self.known.as_ref().map(|(_, head)| *head).unwrap_or_default()
    }

    fn parse(&mut self, file: &File, gate: PublicKey) -> Result<Head> {
        let bytes = content(file).map_err(Error::at(&self.path))?;
        if let Some((_, head)) = self.known.as_ref().filter(|(known, _)| *known == bytes) {
            return Ok(*head);
        }
        let forged = || Error::Damaged(format!("its checkpoint {} was altered", self.path.display()));
        let signed: Signed = serde_json::from_slice(&bytes).map_err(|_| forged())?;
        if !signed.gate.signed(message(signed.head, signed.mode), &signed.sig) {
            return Err(forged());
        }
        let ledger = self.ledger.display();
        if signed.gate != gate {
            return Err(Error::Config(format!(
                "{ledger} is signed with the key {}, but the gate's key is {gate}",
                signed.gate
            )));
        }
        if signed.mode != self.mode {
            let mode = signed.mode.name();
            return Err(Error::Config(format!(
                "{ledger} is a {mode} ledger; dry runs and live payments never share one"
            )));
        }
        self.known = Some((bytes, signed.head));
        Ok(signed.head)
    }

    fn sign(&self, head: Head, key: &PrivateKey) -> Result<Vec<u8>> {
        if self.ledger.to_str().is_none() {
            return Err(Error::Config(format!("the path {} is not UTF-8", self.ledger.display())));
        }
        let sig = key.sign(message(head, self.mode));
        let signed = Signed { v: 1, head, gate: key.public(), mode: self.mode, ledger: self.ledger.clone(), sig };
        let width = LONGEST_WITHOUT_PATH + json::value(&self.ledger).to_string().len();
        let mut bytes = json::canonical(json::value(signed)).into_bytes();
        bytes.resize(width.max(bytes.len()), b' ');
        Ok(bytes)
    }

    /// Starts afresh from this head, whatever was there.
    pub(super) fn reset(&self, head: Head, key: &PrivateKey) -> Result<()> {
        files::replace(&self.path, self.sign(head, key)?)
    }

    /// Moves forward to a head that is already durable.
    ///
    /// It is one write in place, always of the same length, and is not synced: after a power cut
    /// the checkpoint may lag the ledger, which is allowed, but it cannot lead.
    pub(super) fn advance(&mut self, head: Head, key: &PrivateKey) -> Result<()> {
        let bytes = self.sign(head, key)?;
        let file = self.open()?;
        file.lock().map_err(Error::at(&self.path))?;
        if self.parse(&file, key.public())?.count < head.count {
            file.write_all_at(&bytes, 0).map_err(Error::at(&self.path))?;
            self.known = Some((bytes, head));
        }
        Ok(())
    }
}

fn content(file: &File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    file.take(64 * 1024).read_to_end(&mut bytes).map(|_| bytes)
}
