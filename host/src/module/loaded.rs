//! Policies kept ready for a caller that moves among many.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Policy, Sandbox};
use crate::bundle::Bundle;
use crate::error::Result;

/// The policies last asked for, each under a name of the caller's choosing.
pub struct LoadedPolicies {
    sandbox: Sandbox,
    most: usize,
    by_name: HashMap<String, Policy>,
}

impl LoadedPolicies {
    /// Keeps up to `most`. One more drops them all.
    pub fn new(sandbox: Sandbox, most: usize) -> Self {
        Self { sandbox, most, by_name: HashMap::new() }
    }

    /// The policy of this name, loaded from the bundle that `find` gives unless it is at hand.
    /// None if `find` gives none.
    pub fn get(
        &mut self,
        name: &str,
        find: impl FnOnce() -> Result<Option<Arc<Bundle>>>,
    ) -> Result<Option<&mut Policy>> {
        if !self.by_name.contains_key(name)
            && let Some(bundle) = find()?
        {
            if self.by_name.len() >= self.most {
                self.by_name.clear();
            }
            self.by_name.insert(name.to_owned(), Policy::load(&self.sandbox, bundle)?);
        }
        Ok(self.by_name.get_mut(name))
    }
}
