//! The directory that holds a gate's policy, keys, ledgers and checkpoints.

mod agents;
mod locations;
mod policy;
mod settings;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};

pub use agents::{Agent, Roster};
pub use settings::*;
pub use variables::{DEFAULT_CHAIN, Variables};

use crate::error::{Error, Result};
use crate::files;
use crate::keys::{PrivateKey, PublicKey};
use crate::module::Sandbox;

/// A gate's home. Any process of the same OS user can read and change it.
#[derive(Clone, Debug)]
pub struct Home {
    dir: PathBuf,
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
        Ok(Self { dir })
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
        self.file("gate.key")
    }

    /// The gate's key, made on first use.
    pub(crate) fn gate_key(&self) -> Result<PrivateKey> {
        let path = self.gate_key_file();
        if !path.exists() {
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
        let key = self.read("approver.pub")?.map(|text| text.parse());
        key.transpose().map_err(|cause| Error::Config(format!("{} is {cause}", self.file("approver.pub").display())))
    }

    /// Registers the home's first approver. Returns false, changing nothing, if it has one.
    pub fn register_approver(&self, key: &PublicKey) -> Result<bool> {
        files::create(&self.file("approver.pub"), format!("{key}\n"))
    }

    /// Stops every gate of this home, even one whose ledger is locked or does not exist yet.
    /// [`Gate::freeze`](crate::Gate::freeze) also records it.
    pub fn freeze(&self, detail: &str) -> Result<()> {
        files::replace(&self.file("frozen"), detail)
    }

    pub(crate) fn unfreeze(&self) -> Result<()> {
        let path = self.file("frozen");
        if path.exists() { fs::remove_file(&path).map_err(Error::at(&path)) } else { Ok(()) }
    }

    pub(crate) fn frozen(&self) -> Result<Option<String>> {
        self.read("frozen")
    }
}
