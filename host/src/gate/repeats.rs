//! Finding the decision that a caller means, when its protocol cannot name one.

use uuid::Uuid;

use super::{Core, Gate};
use crate::error::{Error, Result};
use crate::facts::{Answer, Facts};
use crate::request::{Purpose, Request};

impl Gate {
    /// The request of this agent's held payment that is identical, so that repeating a request after
    /// its approval pays it. With none held, a new decision, whose reason begins with `label`.
    pub fn held_or_new(&self, request: Request, agent: &str, label: &str) -> Result<Request> {
        let new = request.because(Purpose::new(agent, Some(&format!("{label} {}", Uuid::now_v7())), None));
        new.check_size()?;
        let Core { ledger, policies } = &mut *self.core();
        let reading = policies.current(None)?.policy.prepare(&new).outcome;
        let Some(fingerprint) = reading.ok().and_then(|reading| reading.fingerprint) else { return Ok(new) };
        let mut held = ledger.read(|transaction| transaction.held_twins(fingerprint))?;
        // Requests that raced may each be held.
        held.sort_by_key(|payment| (payment.grants.is_empty(), payment.first_step()));
        let is_identical = |old: &Request| {
            (old.agent(), old.epoch()) == (agent, "")
                && old.reason().is_some_and(|reason| reason.starts_with(label))
                && Request { purpose: new.purpose.clone(), ..old.clone() } == new
        };
        let mut requests = held.into_iter().filter_map(|payment| Some(payment.decision?.request));
        Ok(requests.find(is_identical).unwrap_or(new))
    }

    /// Which of several ways to pay for one thing to ask for: one that is known already, or else the
    /// first that the policy likes best. Spend plays no part, since paying one way would then turn a
    /// retry to another.
    pub(crate) fn choose(&self, ways: &[Request]) -> Result<usize> {
        let Core { ledger, policies } = &mut *self.core();
        let policy = &mut policies.current(None)?.policy;
        let ranks = ledger.peek(|transaction| {
            let rank = |(at, way): (usize, &Request)| {
                way.check_size()?;
                let (prepared, now) = (policy.prepare(way), transaction.now());
                let decision = policy.decide(way.clone(), &prepared, None, |reading| {
                    Ok(Facts { answers: vec![Answer::default(); reading.questions.len()], now, twins: Vec::new() })
                })?;
                let known = decision.decision_hash.map(|hash| transaction.payment_with_key(hash)).transpose()?;
                Ok((known.flatten().is_none(), decision.verdict, at))
            };
            ways.iter().enumerate().map(rank).collect::<Result<Vec<_>>>()
        })?;
        ranks.into_iter().min().map(|(.., at)| at).ok_or_else(|| Error::Usage("there is no way to pay".to_owned()))
    }
}
