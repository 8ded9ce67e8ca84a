//! The directory that holds a gate's policy, keys, ledgers and checkpoints.

mod agents;
mod locations;
mod policy;
mod settings;
mod sharing;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use agents::{Agent, Roster};
pub use settings::{Anchoring, Flags, RailName, Settings};
pub(crate) use sharing::Stamp;
pub use variables::{DEFAULT_CHAIN, Variables};

use crate::error::{Error, Result};
use crate::files;
use crate::keys::{PrivateKey, PublicKey};
use crate::ledger::Database;
use crate::module::Sandbox;

const APPROVER: &str = "approver.pub";
const FROZEN: &str = "frozen";
const GATE_KEY: &str = "gate.key";

/// A gate's home. Any process of the same OS user can read and change it.
#[derive(Clone, Debug)]
pub struct Home {
    dir: PathBuf,
    /// The database that it has joined, or that its settings name.
    database: Option<Arc<Database>>,
}

impl Home {
    /// Opens a home, making it with mode 0700 if it is missing.
    pub fn open(dir: &Path) -> Result<Self> {
        let dir = files::resolve(dir)?;
        files::make_dir(&dir)?;
        if !files::only_we_write(&fs::metadata(&dir).map_err(Error::at(&dir))?) {
            let dir = dir.display();
            return Err(Error::Config(format!(
                "another user owns or can write to the home {dir}; own it and run `chmod 700 {dir}`"
            )));
        }
        let shared = dir.join(sharing::SHARED);
        let joined = Database::joined_in(&shared)?;
        Ok(Self {
            database: joined.map(|address| Database::new(address.into(), shared, dir.join(GATE_KEY)).into()),
            dir,
        })
    }

    /// The directory, with symlinks resolved.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The content of one of the home's small files, if it is there.
    fn read(&self, name: &str) -> Result<Option<String>> {
        let path = self.file(name);
        let exists = path.try_exists().map_err(Error::at(&path))?;
        exists.then(|| files::read_text(&path, 1 << 20)).transpose()
    }

    /// A sandbox that keeps compiled modules in this home.
    pub fn sandbox(&self) -> Result<Sandbox> {
        Sandbox::new(Some(self.file("cache")))
    }

    /// Whether it holds a policy, a bundle or a rail's secret, and so refuses any flag or variable
    /// that would change how money is spent.
    pub fn is_pinned(&self) -> bool {
        self.has_policy() || self.has_rail_secret()
    }

    /// Where the key that signs the ledgers is kept, unless a setting names another.
    pub fn gate_key_file(&self) -> PathBuf {
        self.file(GATE_KEY)
    }

    /// The gate's key, made on first use.
    pub(crate) fn gate_key(&self) -> Result<PrivateKey> {
        let path = self.gate_key_file();
        if !path.exists() {
            // A database that is in use says which key it needs.
            self.shared()?;
            // Another process may have made both the key and a ledger since the line above.
            if !self.ledgers().is_empty() && !path.exists() {
                return Err(Error::Config(format!(
                    "{} is missing, and this home's ledgers are signed with a key; restore it",
                    path.display()
                )));
            }
            PrivateKey::generate()?.write(&path, false)?;
        }
        PrivateKey::read(&path)
    }

    /// The approver whose grants count when the policy names none.
    pub fn approver(&self) -> Result<Option<PublicKey>> {
        let key = self.read_shared(APPROVER)?.map(|text| text.parse());
        key.transpose().map_err(|cause| Error::Config(format!("{} is {cause}", self.file(APPROVER).display())))
    }

    /// Registers the home's first approver. Returns false, changing nothing, if it has one.
    pub fn register_approver(&self, key: &PublicKey) -> Result<bool> {
        self.create(APPROVER, format!("{key}\n").as_bytes(), &[])
    }

    /// Stops every gate of this home, even one whose ledger is locked or does not exist yet.
    /// [`Gate::freeze`](crate::Gate::freeze) also records it, and stops the other replicas.
    pub fn freeze(&self, detail: &str) -> Result<()> {
        // On a full disk there is still room for an empty file.
        let path = self.file(FROZEN);
        files::replace(&path, detail).or_else(|_| files::open_private(&path).map(drop))
    }

    pub(crate) fn frozen(&self) -> Result<Option<String>> {
        match self.read(FROZEN)? {
            None if self.database.is_some() => self.read_shared(FROZEN),
            own => Ok(own),
        }
    }
}
