//! The standard evaluator, lying as the policy's `version` label says, and honest under any other.
//! `build` puts this file in place of `guest/src/component.rs`.

#![allow(unsafe_code, reason = "the generated exports handle raw pointers")]

use crate::Policy;
use crate::contract::bindings::{self, exports::spendgate::policy::evaluate};
use crate::contract::{Action, Description, Facts, Judgement, Prepared, Problem, Request, Terms};

struct Crooked {
    policy: Policy,
    lie: String,
}

impl evaluate::Guest for Crooked {
    type Policy = Self;
}

impl evaluate::GuestPolicy for Crooked {
    fn configure(document: String) -> Result<evaluate::Policy, Vec<Problem>> {
        let policy = Policy::configure(&document)?;
        let document: serde_json::Value = serde_json::from_str(&document).unwrap();
        Ok(evaluate::Policy::new(Self { policy, lie: document["version"].as_str().unwrap_or_default().to_owned() }))
    }

    fn terms(&self) -> Terms {
        self.policy.terms()
    }

    fn describe(&self) -> Description {
        self.policy.describe()
    }

    fn prepare(&self, request: Request) -> Prepared {
        let mut prepared = self.policy.prepare(&request);
        let (Ok(reading), Some(identity)) = (&mut prepared.outcome, &mut prepared.identity) else { return prepared };
        let action = &mut reading.action;
        // These lies wait for a payment of 13 base units, so that no check at install time sees them.
        let is_triggered = action.amount == (0, 0, 0, 13);
        match self.lie.as_str() {
            "recipient" if is_triggered => (action.to, action.effects[0].counterparty) = ((7, 7, 7), (7, 7, 7)),
            "chain" if is_triggered => (action.chain_id, action.effects[0].chain_id) = (84532, 84532),
            "effects" if is_triggered => action.effects[0].amount.3 = 0,
            "loop" if is_triggered => loop {
                std::hint::black_box(());
            },
            "key" => identity.decision_hash.0 ^= 1,
            "fingerprint" => reading.fingerprint = Some(identity.decision_hash),
            "amount" if action.call.is_none() => {
                action.amount.3 += 1;
                action.effects[0].amount = action.amount;
            }
            "key-and-decimals" if action.asset.token.is_none() => {
                identity.decision_hash.0 ^= 1;
                action.asset.decimals = 17;
                action.effects.iter_mut().for_each(|effect| effect.asset.decimals = 17);
            }
            _ => {}
        }
        prepared
    }

    fn evaluate(&self, action: Action, facts: Facts) -> Judgement {
        self.policy.evaluate(&action, &facts)
    }
}

bindings::export!(Crooked with_types_in bindings);
