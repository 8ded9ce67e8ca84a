//! The agents that `serve` answers, each known by the hash of its token.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Home, Stamp};
use crate::error::{Error, Result};
use crate::json::{self, Digest};
use crate::time::Time;

pub(super) const AGENTS: &str = "agents.json";
const FORMAT: u32 = 1;

/// One token, and the name under which it asks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Agent {
    /// Part of each of its keys, and what its own budgets are kept under.
    pub name: String,
    /// The token has 256 random bits, so a plain hash is enough.
    pub token_hash: Digest,
    /// When the token was made.
    pub added_at: Time,
    /// When it stopped working.
    pub revoked_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    v: u32,
    agents: Vec<Agent>,
}

/// A home's working tokens, read again whenever they change.
#[derive(Default)]
pub struct Roster {
    stamp: Stamp,
    names: HashMap<Digest, std::sync::Arc<str>>,
}

impl Roster {
    /// The name of the agent whose token this is, unless it has been revoked.
    pub fn name_of(&mut self, home: &Home, token: &str) -> Result<Option<std::sync::Arc<str>>> {
        let stamp = home.stamp(AGENTS)?;
        if stamp != self.stamp {
            let working = home.agents()?.into_iter().filter(|agent| agent.revoked_at.is_none());
            *self = Self { stamp, names: working.map(|agent| (agent.token_hash, agent.name.into())).collect() };
        }
        Ok(self.names.get(&Digest::of(token)).cloned())
    }
}

impl Home {
    /// Every agent, revoked ones included, in the order in which they were added.
    pub fn agents(&self) -> Result<Vec<Agent>> {
        let unusable = |cause: String| Error::Config(format!("{}: {cause}", self.file(AGENTS).display()));
        let Some(text) = self.read_shared(AGENTS)? else { return Ok(Vec::new()) };
        match serde_json::from_str(&text).map_err(|error| unusable(error.to_string()))? {
            Stored { v: FORMAT, agents } => Ok(agents),
            Stored { v, .. } => Err(unusable(format!("it is in format {v}; upgrade spendgate"))),
        }
    }

    /// Changes the agents, alone among all who would.
    pub(crate) fn change_agents<T>(&self, change: impl FnOnce(&mut Vec<Agent>) -> Result<T>) -> Result<T> {
        let _alone = self.alone("agents.lock")?;
        let mut agents = self.agents()?;
        let result = change(&mut agents)?;
        self.replace(vec![(AGENTS.to_owned(), format!("{:#}\n", json::value(Stored { v: FORMAT, agents })).into())])?;
        Ok(result)
    }
}
