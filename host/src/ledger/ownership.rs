//! One process at a time drives a payment. The kernel ends its claim if it dies.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use uuid::Uuid;

use crate::error::{Error, Result};
use crate::files;

/// A directory with a lock file for each payment that is being sent.
#[derive(Clone)]
pub(crate) struct Owners(PathBuf);

/// The right to drive one payment, or to do one kind of work, until dropped.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Owners {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// None while another process, or another task of this one, has the payment.
    pub(crate) fn claim(&self, id: Uuid) -> Result<Option<Claim>> {
        let path = self.0.join(id.to_string());
        files::make_dir(&self.0)?;
        let lock = files::open_private(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Claim { path, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::at(&path)(error)),
        }
    }

    pub(crate) fn is_claimed(&self, id: Uuid) -> bool {
        let file = File::open(self.0.join(id.to_string()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Claim {
    /// Removes the lock file. Only for a payment that has ended: two processes could then each
    /// lock a file of this name.
    pub(crate) fn retire(self) {
        drop(fs::remove_file(&self.path));
    }
}
