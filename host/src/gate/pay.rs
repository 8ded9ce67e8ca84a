//! What an agent can ask of the gate.

use std::sync::atomic::Ordering;

use uuid::Uuid;

use super::judge::{self, Cleared};
use super::{Core, Gate, Outcome, recorded};
use crate::decision::Decision;
use crate::error::{Error, Result};
use crate::event::{Event, Mode, Receipt};
use crate::ledger::Transaction;
use crate::module::Policy;
use crate::payment::{Counted, Payment, State};
use crate::request::{Purpose, Request};

/// How far a request asks to be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wish {
    Propose,
    Pay,
}

/// A request that is in the ledger.
pub(super) struct Admitted {
    pub outcome: Outcome,
    /// Present if it is to be sent.
    pub cleared: Option<Cleared>,
    pub written_bytes: usize,
}

impl Gate {
    /// Refuses a request that cannot be judged.
    pub(super) fn vet(&self, request: &Request) -> Result<()> {
        request.check_size()?;
        if request.purpose.is_none() {
            return Err(Error::Usage("a request to the gate needs a purpose".to_owned()));
        }
        if self.location().mode == Mode::Live && !request.purpose.as_ref().is_some_and(Purpose::is_stated) {
            self.check_policy()?;
            return Err(Error::Usage(
                "a live payment needs a reason or an epoch, which is what tells a retry from a new payment".to_owned(),
            ));
        }
        Ok(())
    }

    /// The payment with this id, if this agent asked for it. Another's is as unknown as any.
    pub fn payment_of(&self, agent: &str, id: Uuid) -> Result<Payment> {
        let payment = self.payment(id)?.filter(|payment| payment.agent == agent);
        payment.ok_or_else(|| Error::refused("unknown_payment", format!("there is no payment {id}")))
    }

    /// What the policy would say to a request now. Nothing is reserved or recorded.
    pub fn probe(&self, request: &Request) -> Result<Decision> {
        self.probe_as(request.agent(), request)
    }

    /// Like [`Self::probe`], under this agent's budgets even if the request has no purpose.
    pub fn probe_as(&self, agent: &str, request: &Request) -> Result<Decision> {
        request.check_size()?;
        let Core { ledger, policies } = &mut *self.core();
        let policy = &mut policies.current(None)?.policy;
        ledger.peek(|transaction| {
            let prepared = policy.prepare(request);
            // Added once it is prepared, so that a request with no purpose has no key and no twins.
            let purpose = request.purpose.clone().or_else(|| Some(Purpose::new(agent, None, None)));
            let request = &Request { purpose, ..request.clone() };
            match self.stop(transaction, policy)? {
                Some(stop) => Ok(policy.draft(request.clone(), &prepared, None).conclude(vec![stop])),
                None => judge::decide(transaction, policy, request, &prepared, Uuid::nil(), None),
            }
        })
    }

    /// Judges a request and, if it is allowed, reserves its amount. A decision that is already
    /// known gets its result so far, before any cap is looked at. Nothing is sent.
    pub fn propose(&self, request: &Request) -> Result<Outcome> {
        self.vet(request)?;
        self.admit_one(request, Wish::Propose).map(|admitted| admitted.outcome)
    }

    /// Like [`Self::propose`], sharing a write to disk with others after [`Self::group_commits`].
    pub async fn propose_grouped(&self, request: &Request) -> Result<Outcome> {
        self.admit_grouped(request, Wish::Propose).await.map(|admitted| admitted.outcome)
    }

    /// Proposes requests in order, with one write to disk for them all.
    pub fn propose_all(&self, requests: &[Request]) -> Result<Vec<Outcome>> {
        requests.iter().try_for_each(|request| self.vet(request))?;
        let admitted = self.admit_all(requests.iter().map(|request| (request, Wish::Propose)))?;
        admitted.into_iter().map(|admitted| Ok(admitted?.outcome)).collect()
    }

    pub(super) fn admit_one(&self, request: &Request, wish: Wish) -> Result<Admitted> {
        let admitted = self.admit_all([(request, wish)].into_iter())?.pop();
        admitted.ok_or_else(|| Error::Fault("a request came to nothing".to_owned()))?
    }

    /// An error inside is one request's own, for which nothing was written.
    pub(super) fn admit_all<'a>(
        &self,
        requests: impl Iterator<Item = (&'a Request, Wish)>,
    ) -> Result<Vec<Result<Admitted>>> {
        // Loads the policy before the ledger is locked.
        self.check_policy()?;
        let admitted = self.write(|transaction, policies| {
            let policy = self.deciding(transaction, policies, None)?;
            let stop = self.stop(transaction, policy)?;
            let admit = |(request, wish): (&Request, Wish)| {
                let before = transaction.written_bytes();
                let (mut outcome, mut cleared) = match self.check_not_looping(request.agent()) {
                    Ok(()) => self.admit(transaction, policy, request, stop.clone())?,
                    Err(paused) => match under_way(transaction, policy, request, stop.is_some())? {
                        Some(payment) => (Outcome { payment, deduplicated: true }, None),
                        None => return Ok(Err(paused)),
                    },
                };
                let payment = &mut outcome.payment;
                if wish == Wish::Pay {
                    if payment.state == State::Reserved {
                        transaction.check_clock()?;
                    }
                    if outcome.deduplicated && payment.state.is_waiting() {
                        cleared = self.judge_again(transaction, policy, payment)?;
                    }
                    (outcome, cleared) = launch(transaction, outcome, cleared)?;
                } else {
                    // A dry run stays reserved after a later check has blocked it or its hold has
                    // lapsed. That is no result to replay.
                    if payment.state == State::Reserved && !payment.decision.as_ref().is_some_and(Decision::clears) {
                        self.judge_again(transaction, policy, payment)?;
                    }
                    cleared = None;
                }
                let (written_bytes, payment) = (transaction.written_bytes() - before, &outcome.payment);
                // Here, and not when it is answered: its caller may have hung up by then.
                if outcome.deduplicated && cleared.is_none() || payment.counted == Counted::No {
                    self.note_waste(&payment.agent, written_bytes);
                }
                Ok(Ok(Admitted { outcome, cleared, written_bytes }))
            };
            let admitted = requests.map(admit).collect::<Result<Vec<_>>>()?;
            if admitted.iter().flatten().all(|admitted| admitted.cleared.is_some()) {
                // Each attempt to send is synced before it leaves, and takes this along.
                transaction.defer_sync();
            }
            Ok(admitted)
        })?;
        for Outcome { payment, deduplicated } in admitted.iter().flatten().map(|admitted| &admitted.outcome) {
            let verdict = payment.decision.as_ref().filter(|_| !deduplicated).map(|decision| decision.verdict as usize);
            let count = verdict.map_or(self.0.tally.last(), |verdict| self.0.tally.get(verdict));
            count.map(|count| count.fetch_add(1, Ordering::Relaxed));
        }
        Ok(admitted)
    }

    /// Counts against its agent a payment that was allowed and then failed.
    pub(super) fn tallied(&self, outcome: Outcome, written_bytes: usize) -> Outcome {
        if outcome.payment.state == State::Failed {
            self.note_waste(&outcome.payment.agent, written_bytes);
        }
        outcome
    }

    /// Rechecks a payment for a repeated request, whose answer is the payment as it then stands.
    fn judge_again(
        &self,
        transaction: &mut Transaction,
        policy: &mut Policy,
        payment: &mut Payment,
    ) -> Result<Option<Cleared>> {
        match self.recheck(transaction, policy, payment) {
            Err(Error::Refused { code, .. }) if code != "clock_behind" => Ok(None),
            rechecked => rechecked.map(Some),
        }
    }

    /// Proposes a request and takes it as far as it can go. Repeating a request is always safe,
    /// and is how a held payment is paid once approved and an open one is followed up.
    ///
    /// It returns after [`Settings::wait`](crate::Settings::wait) at the latest. The payment is
    /// driven by a task of its own, so dropping this future abandons nothing.
    pub async fn pay(&self, request: &Request) -> Result<Outcome> {
        let Admitted { outcome, cleared, written_bytes } = self.admit_grouped(request, Wish::Pay).await?;
        self.follow(outcome, cleared).await.map(|outcome| self.tallied(outcome, written_bytes))
    }

    /// Executes a proposed payment, judging it again first and spending its grants if it is held,
    /// or follows up an open one. Unlike [`Self::pay`], it refuses a payment that has ended.
    pub async fn execute(&self, id: Uuid) -> Result<Outcome> {
        let (outcome, cleared) = self.write(|transaction, policies| {
            let mut payment = transaction.payment(id)?;
            let before = transaction.written_bytes();
            let cleared = match &payment.decision {
                _ if payment.state.is_open() => Ok(None),
                Some(decision) if payment.state.is_waiting() => {
                    let policy = self.deciding(transaction, policies, Some(&decision.policy_version))?;
                    self.recheck(transaction, policy, &mut payment).map(Some)
                }
                _ => Err(payment.has_ended()),
            };
            let is_paused = self.check_not_looping(&payment.agent).is_err();
            let cleared = match cleared {
                Err(refusal @ Error::Refused { .. }) if is_paused => Err(refusal),
                other => recorded(transaction, Some(id), other)?,
            };
            match cleared {
                Ok(cleared) => launch(transaction, Outcome { payment, deduplicated: true }, cleared).map(Ok),
                Err(refusal) => {
                    self.note_waste(&payment.agent, transaction.written_bytes() - before);
                    Ok(Err(refusal))
                }
            }
        })??;
        let raced = cleared.is_some();
        match self.follow(outcome, cleared).await? {
            Outcome { payment, deduplicated: true } if raced && payment.state == State::Settled => {
                Err(payment.has_ended())
            }
            outcome => Ok(outcome),
        }
    }
}

/// The payment that a paused agent repeats, if it was made or can still be. That agent must not be
/// told that nothing was paid, and answering it adds no record.
fn under_way(
    transaction: &mut Transaction,
    policy: &mut Policy,
    request: &Request,
    is_stopped: bool,
) -> Result<Option<Payment>> {
    let identity =
        policy.prepare(request).identity.filter(|_| request.purpose.as_ref().is_some_and(Purpose::is_stated));
    let known = identity.map(|identity| transaction.payment_with_key(identity.decision_hash)).transpose()?.flatten();
    Ok(known.filter(|payment| match payment.state {
        State::Reserved => !is_stopped && payment.decision.as_ref().is_some_and(Decision::clears),
        State::Held => !is_stopped,
        _ => true,
    }))
}

/// Ends a cleared dry run at once, and readies a live payment for its rail.
fn launch(
    transaction: &mut Transaction,
    mut outcome: Outcome,
    cleared: Option<Cleared>,
) -> Result<(Outcome, Option<Cleared>)> {
    if cleared.is_some() && transaction.mode() == Mode::DryRun {
        let executed = outcome.payment.executed(Receipt::default())?;
        transaction.step(&mut outcome.payment, executed)?;
        return Ok((Outcome { deduplicated: false, ..outcome }, None));
    }
    Ok((outcome, cleared))
}

impl Payment {
    /// The event that settles it.
    pub(super) fn executed(&self, receipt: Receipt) -> Result<Event> {
        let decision =
            self.decision.as_ref().ok_or_else(|| Error::Fault("an imported payment cannot be executed".to_owned()))?;
        Ok(Event::Executed {
            action_hash: decision.action_hash,
            proposal: Box::new(decision.proposal.clone()),
            receipt,
        })
    }

    /// Why it can no longer be approved, rejected or executed.
    pub(super) fn has_ended(&self) -> Error {
        let (id, since, state) = (self.id, self.since, self.state.name());
        let (code, message) = match self.state {
            State::Settled if self.grants.is_empty() => {
                ("already_executed", format!("payment {id} was already executed, at {since}"))
            }
            State::Settled => (
                "grant_already_consumed",
                format!("payment {id} was already executed, at {since}, which spent its grant"),
            ),
            State::Lapsed if self.grants.is_empty() => {
                ("payment_lapsed", format!("payment {id} lapsed at {since}; propose it again"))
            }
            State::Lapsed => {
                ("grant_expired", format!("payment {id} lapsed with its grant at {since}; propose it again"))
            }
            State::Blocked => ("payment_blocked", format!("payment {id} was blocked by the policy")),
            State::Rejected => ("payment_rejected", format!("payment {id} was rejected by an operator")),
            State::Failed => ("payment_failed", format!("payment {id} failed and moved nothing; propose it again")),
            _ => ("not_held", format!("payment {id} is not held: it is {state}")),
        };
        Error::refused(code, message)
    }
}
