//! A home's own copy of the files that it shares, and of the sealed log of their changes.
//!
//! It is to those files what the checkpoint is to the ledger: a database that has lost a change
//! is noticed by it, and is mended from it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files;
use crate::json::{self, Digest};
use crate::ledger::{Head, Sealer};

const LOG: &str = "log.json";

/// A file was written, or with no digest removed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Change {
    pub name: String,
    pub digest: Option<Digest>,
    /// Covers this change and all before it.
    pub seal: Digest,
}

impl Change {
    pub(super) fn after(last: Option<&Self>, name: String, digest: Option<Digest>, sealer: &Sealer) -> Self {
        let before = last.map(|last| last.seal).unwrap_or_default();
        let seal = sealer.digest(&[b"shared", &before.0, &digest.unwrap_or_default().0, name.as_bytes()]);
        Self { name, digest, seal }
    }
}

/// The digest of each file that exists after these changes.
pub(super) fn latest(log: &[Change]) -> BTreeMap<String, Digest> {
    let all: BTreeMap<_, _> = log.iter().map(|change| (&change.name, change.digest)).collect();
    all.into_iter().filter_map(|(name, digest)| Some((name.clone(), digest?))).collect()
}

pub(super) struct Copy {
    dir: PathBuf,
    stamp: Option<[i64; 4]>,
    pub log: Vec<Change>,
    pub files: BTreeMap<String, Digest>,
}

impl Copy {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, stamp: None, log: Vec::new(), files: BTreeMap::new() }
    }

    pub(super) fn exists_in(dir: &Path) -> bool {
        dir.join(LOG).exists()
    }

    /// Takes in what the home's other processes have stored.
    pub(super) fn reload(&mut self) -> Result<()> {
        let path = self.dir.join(LOG);
        let stamp = files::stamp(&path);
        if stamp.is_some() && stamp != self.stamp {
            let altered = |_| Error::Config(format!("{} was altered; remove it to join again", path.display()));
            self.log = serde_json::from_slice(&files::read(&path, u64::MAX >> 1)?).map_err(altered)?;
            (self.files, self.stamp) = (latest(&self.log), stamp);
        }
        Ok(())
    }

    pub(super) fn head(&self) -> Head {
        Head { count: self.log.len() as u64, hash: self.log.last().map(|change| change.seal) }
    }

    pub(super) fn holds(&self, head: Head) -> bool {
        let last = head.count.checked_sub(1).and_then(|seq| self.log.get(usize::try_from(seq).ok()?));
        last.map(|change| change.seal) == head.hash
    }

    pub(super) fn path(&self, digest: Digest) -> PathBuf {
        self.dir.join("files").join(digest.to_string())
    }

    pub(super) fn content(&self, digest: Digest) -> Option<Vec<u8>> {
        fs::read(self.path(digest)).ok().filter(|content| Digest::of(content) == digest)
    }

    /// Keeps a log, unless another process has kept one that goes on from it.
    pub(super) fn store(&mut self, log: Vec<Change>, contents: &[&[u8]]) -> Result<()> {
        files::make_dir(&self.dir)?;
        let _alone = files::lock(&self.dir.join("lock"))?;
        self.reload()?;
        if self.log.starts_with(&log) {
            return Ok(());
        }
        contents.iter().try_for_each(|content| files::replace(&self.path(Digest::of(content)), content))?;
        let current = latest(&log);
        // Kept bundles also go where any home has them, for an auditor to copy. They are not read there.
        for (name, digest) in
            current.iter().filter(|(name, digest)| name.contains('/') && self.files.get(*name) != Some(digest))
        {
            self.content(*digest).map(|content| files::replace(&self.dir.with_file_name(name), content)).transpose()?;
        }
        // What was current until now stays, since another process may be about to read it.
        let wanted: HashSet<_> = current.values().chain(self.files.values()).map(|file| self.path(*file)).collect();
        files::replace(&self.dir.join(LOG), json::value(&log).to_string())?;
        let stored = fs::read_dir(self.dir.join("files")).into_iter().flatten().flatten();
        stored.filter(|file| !wanted.contains(&file.path())).for_each(|file| drop(fs::remove_file(file.path())));
        self.stamp = None;
        self.reload()
    }
}
