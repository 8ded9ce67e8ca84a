//! What background work needs so that, among all of a ledger's processes, one does it.

use super::Gate;
use crate::error::{Error, Result};
use crate::json::Digest;
use crate::ledger::Claim;

fn checked(name: &str) -> Result<&str> {
    let is_plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_plain
        .then_some(name)
        .ok_or_else(|| Error::Usage(format!("`{name}` cannot be a name; use letters, digits and `-`")))
}

impl Gate {
    /// The turn at the work of this name, until it is dropped. None while another process or task has it.
    ///
    /// A restart of PostgreSQL ends a turn without telling its holder, so take it anew for each round.
    pub fn turn(&self, name: &str) -> Result<Option<Claim>> {
        self.0.owners.claim(Digest::of(format!("turn {} {name}", self.location().mode.name())).to_key())
    }

    /// How far the work of this name has come, as last set by any process.
    pub fn cursor(&self, name: &str) -> Result<Option<String>> {
        self.core().ledger.cursor(checked(name)?)
    }

    /// Durably keeps a cursor with the ledger. It is no record, and is not signed.
    pub fn set_cursor(&self, name: &str, value: &str) -> Result<()> {
        self.core().ledger.set_cursor(checked(name)?, value)
    }
}
