//! One process at a time drives a payment. The kernel or the database ends its claim if it dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use super::postgres::{Database, Locks};
use crate::error::{Error, Result};
use crate::files;

/// Who has which payment.
#[derive(Clone)]
pub(crate) enum Owners {
    /// A directory with a lock file for each payment that is being sent.
    Files(PathBuf),
    Database(Arc<Locks>),
}

/// The right to drive one payment, or to do one kind of work, until dropped.
pub struct Claim(Held);

enum Held {
    File { path: PathBuf, _lock: File },
    Database(Arc<Locks>, Uuid),
}

impl Owners {
    pub(super) fn new(home: &Path, database: Option<&Database>) -> Self {
        match database {
            Some(database) => Self::Database(Locks::new(Arc::clone(&database.address)).into()),
            None => Self::Files(home.join("owners")),
        }
    }

    /// None while another process, or another task of this one, has the payment.
    pub(crate) fn claim(&self, id: Uuid) -> Result<Option<Claim>> {
        let dir = match self {
            Self::Database(locks) => return Ok(locks.take(id)?.then(|| Claim(Held::Database(Arc::clone(locks), id)))),
            Self::Files(dir) => dir,
        };
        let path = dir.join(id.to_string());
        files::make_dir(dir)?;
        let lock = files::open_private(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Claim(Held::File { path, _lock: lock }))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::at(&path)(error)),
        }
    }

    /// False where that cannot be found out.
    pub(crate) fn is_claimed(&self, id: Uuid) -> bool {
        match self {
            Self::Database(locks) => locks.is_taken(id).unwrap_or(false),
            Self::Files(dir) => File::open(dir.join(id.to_string()))
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))),
        }
    }
}

impl Claim {
    /// Removes the lock file. Only for a payment that has ended: two processes could then each
    /// lock a file of this name.
    pub(crate) fn retire(self) {
        if let Held::File { path, .. } = &self.0 {
            drop(fs::remove_file(path));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Held::Database(locks, id) = &self.0 {
            locks.release(*id);
        }
    }
}
