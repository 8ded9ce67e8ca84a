//! The rule against paying twice for a reworded retry.

use crate::contract::{Facts, Twin, TwinState};
use crate::wording::duration;

pub fn duplicate(facts: &Facts) -> Option<String> {
    let unknown = facts.twins.iter().find(|twin| twin.state == TwinState::Unknown);
    let not_told_apart = |twin: &&Twin| facts.epoch.is_empty() || twin.epoch == facts.epoch;
    let twin = unknown.or_else(|| facts.twins.iter().find(not_told_apart))?;

    let age = duration(facts.now_ms.saturating_sub(twin.since_ms) / 1_000);
    let state = match twin.state {
        TwinState::Held => format!("has been held for {age}"),
        TwinState::Reserved => format!("was reserved {age} ago"),
        TwinState::Open => format!("has been open for {age}"),
        TwinState::Unknown => format!("has had an unknown outcome for {age}"),
        TwinState::Settled => format!("settled {age} ago"),
    };
    let advice = match twin.state {
        TwinState::Unknown => "it may have paid, so wait until it is resolved, or have a person approve this one",
        _ => {
            "if this is a retry, repeat that request unchanged; if a second payment is meant, give it a new epoch or have a person approve it"
        }
    };
    Some(format!("payment {} does the same and {state}; {advice}", twin.payment_id))
}
