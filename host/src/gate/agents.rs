//! Giving agents their tokens, and taking them away.

use alloy_primitives::hex;
use secrecy::SecretString;

use super::swap::gates;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::home::{Agent, Settings};
use crate::json::Digest;
use crate::text::clipped;

const NAME_BYTES: usize = 64;
/// Revoked ones included.
const MOST_AGENTS: usize = 4000;

/// Adds an agent and returns its token, which is not kept. A revoked agent's name can be added
/// again, and then has that agent's payments and budgets.
pub fn add_agent(settings: &Settings, name: &str) -> Result<SecretString> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if name.is_empty() || name.len() > NAME_BYTES || !name.bytes().all(is_plain) {
        let name = clipped(name, 100);
        return Err(Error::Usage(format!(
            "`{name}` cannot name an agent; use up to {NAME_BYTES} letters, digits, `-`, `_` and `.`"
        )));
    }
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| Error::Fault(format!("no randomness: {error}")))?;
    let token = format!("sg_{}", hex::encode(secret));
    let vacancy = |agents: &[Agent]| match agents.iter().position(|agent| agent.name.eq_ignore_ascii_case(name)) {
        None if agents.len() >= MOST_AGENTS => Err(Error::Usage(format!("a home has {MOST_AGENTS} agents at most"))),
        found => match found.and_then(|index| agents.get(index)) {
            Some(old) if old.revoked_at.is_none() || old.name != name => Err(Error::refused(
                "agent_exists",
                format!("there is an agent `{0}`; for a new token, revoke it and add `{0}` again", old.name),
            )),
            _ => Ok(()),
        },
    };
    vacancy(&settings.home.agents()?)?;
    // Recorded first: no token works that the ledger has not heard of.
    note(settings, &Event::AgentAdded { name: name.to_owned() })?;
    settings.home.change_agents(|agents| {
        vacancy(agents)?;
        agents.retain(|agent| agent.name != name);
        let (name, token_hash) = (name.to_owned(), Digest::of(&token));
        agents.push(Agent { name, token_hash, added_at: (settings.clock)(), revoked_at: None });
        Ok(())
    })?;
    Ok(token.into())
}

/// Stops an agent's token from working, from each server's next request on. Its payments stay.
pub fn revoke_agent(settings: &Settings, name: &str) -> Result<()> {
    // A revocation takes effect even where a ledger is too damaged to record it.
    let revoked = settings.home.change_agents(|agents| {
        let unknown = || Error::refused("unknown_agent", format!("there is no agent `{}`", clipped(name, 100)));
        let agent = agents.iter_mut().find(|agent| agent.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)?;
        agent.revoked_at.get_or_insert_with(&*settings.clock);
        Ok(agent.name.clone())
    })?;
    note(settings, &Event::AgentRevoked { name: revoked })
        .map_err(|cause| Error::Fault(format!("the token no longer works, but that is not recorded: {cause}")))
}

fn note(settings: &Settings, event: &Event) -> Result<()> {
    gates(settings)?.iter().try_for_each(|gate| gate.write(|transaction, _| transaction.note(None, event.clone())))
}
