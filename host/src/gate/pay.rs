//! What an agent can ask of the gate.

use uuid::Uuid;

use super::judge::{self, Cleared};
use super::{Core, Gate, Outcome, recorded};
use crate::decision::Decision;
use crate::error::{Error, Result};
use crate::event::{Event, Mode, Receipt};
use crate::ledger::Transaction;
use crate::module::Policy;
use crate::payment::{Payment, State};
use crate::request::{Purpose, Request};

impl Gate {
    /// Refuses a request that cannot be judged, and loads the policy before the ledger is locked.
    fn vet(&self, request: &Request) -> Result<()> {
        request.check_size()?;
        if request.purpose.is_none() {
            return Err(Error::Usage("a request to the gate needs a purpose".to_owned()));
        }
        self.check_policy()?;
        if self.location().mode == Mode::Live && !request.purpose.as_ref().is_some_and(Purpose::is_stated) {
            return Err(Error::Usage(
                "a live payment needs a reason or an epoch, which is what tells a retry from a new payment".to_owned(),
            ));
        }
        Ok(())
    }

    /// What the policy would say to a request now. Nothing is reserved or recorded.
    pub fn probe(&self, request: &Request) -> Result<Decision> {
        request.check_size()?;
        let Core { ledger, policies } = &mut *self.core();
        let policy = &mut policies.current(None)?.policy;
        ledger.peek(|transaction| {
            let prepared = policy.prepare(request);
            match self.stop(transaction, policy)? {
                Some(stop) => Ok(policy.draft(request.clone(), &prepared, None).conclude(vec![stop])),
                None => judge::decide(transaction, policy, request, &prepared, Uuid::nil(), None),
            }
        })
    }

    /// Judges a request and, if it is allowed, reserves its amount. A decision that is already
    /// known gets its result so far, before any cap is looked at. Nothing is sent.
    pub fn propose(&self, request: &Request) -> Result<Outcome> {
        let outcome = self.propose_all(std::slice::from_ref(request))?.pop();
        outcome.ok_or_else(|| Error::Fault("a request came to nothing".to_owned()))
    }

    /// Proposes requests in order, with one write to disk for them all.
    pub fn propose_all(&self, requests: &[Request]) -> Result<Vec<Outcome>> {
        requests.iter().try_for_each(|request| self.vet(request))?;
        self.write(|transaction, policies| {
            let policy = self.deciding(transaction, policies, None)?;
            let propose = |request| {
                let (mut outcome, _) = self.admit(transaction, policy, request)?;
                // A dry run stays reserved after a later check has blocked it or its hold has
                // lapsed. That is no result to replay.
                let payment = &mut outcome.payment;
                if payment.state == State::Reserved && !payment.decision.as_ref().is_some_and(Decision::clears) {
                    self.judge_again(transaction, policy, payment)?;
                }
                Ok(outcome)
            };
            requests.iter().map(propose).collect()
        })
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
        self.vet(request)?;
        let (outcome, cleared) = self.write(|transaction, policies| {
            let policy = self.deciding(transaction, policies, None)?;
            let (mut outcome, mut cleared) = self.admit(transaction, policy, request)?;
            if outcome.payment.state == State::Reserved {
                transaction.check_clock()?;
            }
            if outcome.deduplicated && outcome.payment.state.is_waiting() {
                cleared = self.judge_again(transaction, policy, &mut outcome.payment)?;
            }
            launch(transaction, outcome, cleared)
        })?;
        self.follow(outcome, cleared).await
    }

    /// Executes a proposed payment, judging it again first and spending its grants if it is held,
    /// or follows up an open one. Unlike [`Self::pay`], it refuses a payment that has ended.
    pub async fn execute(&self, id: Uuid) -> Result<Outcome> {
        let (outcome, cleared) = self.write(|transaction, policies| {
            let mut payment = transaction.payment(id)?;
            let cleared = match &payment.decision {
                _ if payment.state.is_open() => Ok(None),
                Some(decision) if payment.state.is_waiting() => {
                    let policy = self.deciding(transaction, policies, Some(&decision.policy_version))?;
                    self.recheck(transaction, policy, &mut payment).map(Some)
                }
                _ => Err(payment.has_ended()),
            };
            match recorded(transaction, Some(id), cleared)? {
                Ok(cleared) => launch(transaction, Outcome { payment, deduplicated: true }, cleared).map(Ok),
                Err(refusal) => Ok(Err(refusal)),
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
    if cleared.is_some() {
        // The attempt to send is synced before it leaves, and takes this along.
        transaction.defer_sync();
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
