//! Naming a ledger, in a file or a database.

use std::path::{Path, PathBuf};

use super::checkpoint::Checkpoint;
use super::{Database, DatabaseAddress};
use crate::event::Mode;

/// Where a ledger is, and what kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The database file, with symlinks resolved. For PostgreSQL, a URL that ends in `#live` or
    /// `#dry-run` and holds no user or password.
    pub path: PathBuf,
    /// Whether its money is real.
    pub mode: Mode,
}

impl Location {
    /// Whether it is in PostgreSQL, where other machines may share it.
    pub fn is_shared(&self) -> bool {
        self.path.to_str().is_some_and(DatabaseAddress::is_meant)
    }

    pub(crate) fn at(address: &DatabaseAddress, mode: Mode) -> Self {
        Self { path: format!("{}#{}", address.place, mode.name()).into(), mode }
    }

    pub(crate) fn in_database(database: &Database, mode: Mode) -> Self {
        Self::at(&database.address, mode)
    }

    /// A home has one database, and its checkpoints follow that to any new address.
    pub(super) fn checkpoint(&self, home: &Path) -> Checkpoint {
        let shared = self.is_shared().then(|| PathBuf::from(format!("postgres://#{}", self.mode.name())));
        Checkpoint::new(&home.join("checkpoints"), shared.as_ref().unwrap_or(&self.path), self.mode)
    }

    /// The files that have checkpoints under `home`: live ones first, then by last use.
    pub(crate) fn all(home: &Path) -> Vec<Self> {
        let checkpoints = Checkpoint::list(&home.join("checkpoints")).into_iter();
        let all = checkpoints.map(|signed| Self { path: signed.ledger, mode: signed.mode });
        let mut all: Vec<_> = all.filter(|location| !location.is_shared()).collect();
        all.sort_by_key(|location| location.mode);
        all
    }
}
