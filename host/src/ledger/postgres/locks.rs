//! Claims among machines, as advisory locks that the server frees when their session ends.
//!
//! A holder is not told when that happens. So a claim only keeps work from being done twice, and
//! what keeps money from moving twice is checked in the ledger's own transactions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use uuid::Uuid;

use super::Address;
use super::link::{LOCK_KEY, Link, query};
use crate::error::Result;

/// A session can take its own lock again, so those that it holds are listed, each with its generation.
pub(crate) struct Locks(Mutex<(Link, HashMap<Uuid, u64>)>);

impl Locks {
    pub(crate) fn new(address: Arc<Address>) -> Self {
        Self(Mutex::new((Link::new(address), HashMap::new())))
    }

    fn state(&self) -> MutexGuard<'_, (Link, HashMap<Uuid, u64>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take(&self, id: Uuid) -> Result<bool> {
        let (link, held) = &mut *self.state();
        if held.contains_key(&id) {
            return Ok(false);
        }
        Ok(link.try_lock(&id.to_string())?.map(|generation| held.insert(id, generation)).is_some())
    }

    pub(crate) fn release(&self, id: Uuid) {
        let (link, held) = &mut *self.state();
        held.remove(&id).into_iter().for_each(|generation| link.unlock(&id.to_string(), generation));
    }

    pub(crate) fn is_taken(&self, id: Uuid) -> Result<bool> {
        let (link, held) = &mut *self.state();
        let sql = format!("SELECT NOT pg_try_advisory_xact_lock_shared({LOCK_KEY})");
        Ok(held.contains_key(&id) || link.whether(query!(sql, id.to_string()))?)
    }
}
