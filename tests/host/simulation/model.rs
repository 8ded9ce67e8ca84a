//! The promises, checked by brute force against what crossed the wire and what the rail paid.
//! Nothing here reads the ledger or shares any of its accounting.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use spendgate::{Action, Payment, State, Uuid};

use super::machine::{self, Process, SLIGHTLY_BEHIND_MS};
use super::terms::{DAY_SECONDS, Rules, Wish};

/// A place in [`Model::decisions`].
pub type Decision = usize;

pub struct Asked {
    pub wish: Wish,
    /// How many outlays there had been when it was first asked for.
    outlays_before: usize,
    /// Those of them that an agent had been told were unknown.
    doubts_before: Vec<usize>,
    /// Who signed for each of its payments, and whether any saw it as a duplicate.
    grants: BTreeMap<Uuid, (BTreeSet<usize>, bool)>,
    is_rejected: bool,
    keys: u64,
}

/// The attempts that follow one rehearsal.
#[derive(Debug)]
struct Outlay {
    decision: Decision,
    key: Uuid,
    sent_ms: u64,
    /// Attempts that the rail has not turned away.
    unrefused: u32,
    pays: bool,
    approvers_needed: usize,
    is_doubted: bool,
    /// When a gate could first have known how it ended.
    told_ms: Option<u64>,
}

#[derive(Clone, Copy)]
struct Rehearsal {
    process: Process,
    failed_steps: u64,
    rules: usize,
}

#[derive(Default)]
pub struct Model {
    pub decisions: Vec<Asked>,
    /// Each policy so far. The last is in force.
    pub rules: Vec<Rules>,
    pub is_frozen: bool,
    /// Each payment that an agent has heard of, and what it heard last.
    pub answers: BTreeMap<Uuid, (Decision, State)>,
    /// The first promise that was broken.
    pub broken: Option<String>,
    keys: HashMap<Uuid, Decision>,
    /// Each rehearsal, and its outlay once it has one. Two under one key can overlap, if one payment lapses meanwhile.
    rehearsals: Vec<(Rehearsal, Option<usize>)>,
    outlays: Vec<Outlay>,
}

impl Outlay {
    /// Whether money may have moved within a window, for all that a gate can know.
    fn counts(&self, window_seconds: u64) -> bool {
        match self.told_ms {
            None => self.unrefused > 0,
            // Windows are kept to the second, on a clock that may lag.
            Some(told_ms) => {
                self.pays && told_ms + window_seconds * 1000 > machine::now_ms() + SLIGHTLY_BEHIND_MS + 1000
            }
        }
    }
}

impl Model {
    pub fn require(&mut self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds && self.broken.is_none() {
            self.broken = Some(otherwise());
        }
    }

    pub fn decide(&mut self, wish: Wish) -> Decision {
        if let Some(known) = self.keys.get(&wish.key(0)) {
            return *known;
        }
        let (decision, outlays_before) = (self.decisions.len(), self.outlays.len());
        let doubts_before = (0..outlays_before).filter(|index| self.outlays[*index].is_doubted).collect();
        self.decisions.push(Asked {
            wish,
            outlays_before,
            doubts_before,
            grants: BTreeMap::new(),
            is_rejected: false,
            keys: 1,
        });
        self.keys.insert(wish.key(0), decision);
        decision
    }

    pub fn granted(&mut self, payment: Uuid, approver: usize, as_duplicate: bool) {
        let grants = self.decisions[self.answers[&payment].0].grants.entry(payment).or_default();
        grants.0.insert(approver);
        grants.1 |= as_duplicate;
    }

    pub fn rejected(&mut self, payment: Uuid) {
        self.decisions[self.answers[&payment].0].is_rejected = true;
    }

    /// Returns the number that the parcel carries.
    pub fn rehearsed(&mut self, process: Process, key: Uuid, action: &Action) -> usize {
        let decision = self.keys.get(&key).copied();
        let is_faithful = decision.is_some_and(|decision| self.decisions[decision].wish.transfer.is_done_by(action));
        self.require(is_faithful, || {
            format!("what was judged is what is sent: nobody asked for {action:?} under {key}")
        });
        let Some(decision) = decision else { return usize::MAX };
        let asked = &mut self.decisions[decision];
        self.keys.insert(asked.wish.key(asked.keys), decision);
        asked.keys += 1;
        let rehearsal =
            Rehearsal { process, failed_steps: machine::failed_steps(process), rules: self.rules.len() - 1 };
        self.rehearsals.push((rehearsal, None));
        self.rehearsals.len() - 1
    }

    /// Checks an attempt as it leaves a gate, and returns its outlay.
    pub fn sent(&mut self, process: Process, key: Uuid, number: usize) -> Option<usize> {
        let decision = *self.keys.get(&key)?;
        let wish = self.decisions[decision].wish;
        self.require(machine::is_synced(), || format!("an attempt is on disk before it leaves: {wish:?} was not"));
        self.require(!self.is_frozen, || format!("the freeze holds: {wish:?} was sent"));
        self.require(!machine::is_clock_far_behind(), || {
            format!("fail closed: {wish:?} was sent with the clock far behind")
        });
        self.require(!self.decisions[decision].is_rejected, || format!("a rejection holds: {wish:?} was sent"));
        match self.rehearsals[number] {
            (rehearsal, None) => self.begin_outlay(decision, key, process, &rehearsal),
            _ => machine::count("rail resend"),
        }
        let index = *self.rehearsals[number].1.get_or_insert(self.outlays.len() - 1);
        self.outlays[index].unrefused += 1;
        Some(index)
    }

    fn begin_outlay(&mut self, decision: Decision, key: Uuid, process: Process, rehearsal: &Rehearsal) {
        // After a fault this may be a resend of an attempt that never left, cleared under an earlier policy.
        let is_prompt = (rehearsal.process, rehearsal.failed_steps) == (process, machine::failed_steps(process));
        let candidates = &self.rules[if is_prompt { self.rules.len() - 1 } else { rehearsal.rules }..];
        let wish = self.decisions[decision].wish;
        let approvers_needed = candidates.iter().map(|rules| rules.approvers_needed(wish.transfer)).min().unwrap();
        let objections: Option<Vec<_>> =
            candidates.iter().map(|rules| self.objection(decision, rules, is_prompt)).collect();
        self.require(objections.is_none(), || format!("{}: {wish:?}", objections.clone().unwrap().join("; ")));
        if approvers_needed > 0 {
            machine::count("sent with approval");
        }
        let sent_ms = machine::now_ms();
        self.outlays.push(Outlay {
            decision,
            key,
            sent_ms,
            unrefused: 0,
            pays: false,
            approvers_needed,
            is_doubted: false,
            told_ms: None,
        });
    }

    /// Why these rules forbid a first attempt for this decision now.
    fn objection(&self, decision: Decision, rules: &Rules, is_prompt: bool) -> Option<String> {
        let Asked { wish, grants, .. } = &self.decisions[decision];
        let (transfer, wish_of) = (wish.transfer, |outlay: &Outlay| self.decisions[outlay.decision].wish);
        let own = || self.outlays.iter().filter(|outlay| outlay.decision == decision);
        if let Some(earlier) = own().find(|outlay| outlay.pays || outlay.counts(0)) {
            return Some(format!("at most once: it is sent anew after {earlier:?}"));
        }
        if transfer.units > rules.per_payment || transfer.payee == rules.denied_payee {
            return Some(format!("the policy holds: {rules:?} forbids it"));
        }
        let budgets: [(_, _, &dyn Fn(Wish) -> bool); 3] = [
            (rules.per_day, DAY_SECONDS, &|_| true),
            (rules.per_agent_hour, 3600, &|other| other.agent == wish.agent),
            (rules.per_payee_week, 7 * DAY_SECONDS, &|other| other.transfer.payee == transfer.payee),
        ];
        for (cap, window_seconds, covers) in budgets {
            let counted = self.outlays.iter().filter(|outlay| outlay.counts(window_seconds)).map(wish_of);
            let same_asset = counted.filter(|other| other.transfer.is_token == transfer.is_token && covers(*other));
            let spent: u64 = same_asset.map(|other| other.transfer.units).sum();
            // Others may have been cleared under a wider policy while this one's attempt lay on disk.
            if spent + transfer.units > cap && (is_prompt || rules.version == self.rules.last()?.version) {
                return Some(format!("caps hold: {spent} may have moved in {window_seconds} s, and the cap is {cap}"));
            }
        }
        let needed = rules.approvers_needed(transfer);
        // An outlay under a lower quorum may have spent grants that would not meet this one.
        let spent_grants = own().filter(|outlay| outlay.approvers_needed >= needed && outlay.unrefused > 0).count();
        if needed > 0 && grants.values().filter(|(approvers, _)| approvers.len() >= needed).count() <= spent_grants {
            return Some(format!("only approvers approve: it lacks {needed} unspent grants"));
        }
        let twin = (0..self.outlays.len()).find(|index| self.is_unexcused_twin(decision, *index, rules))?;
        Some(format!("a rewording is held: it repeats {:?}", wish_of(&self.outlays[twin])))
    }

    fn is_unexcused_twin(&self, decision: Decision, index: usize, rules: &Rules) -> bool {
        let (asked, outlay) = (&self.decisions[decision], &self.outlays[index]);
        let other = &self.decisions[outlay.decision];
        let is_approved = |asked: &Asked| asked.grants.values().any(|(_, as_duplicate)| *as_duplicate);
        if other.wish.transfer != asked.wish.transfer
            || !outlay.counts(rules.duplicate_window_seconds)
            || is_approved(asked)
        {
            return false;
        }
        let differs = asked.wish.epoch != other.wish.epoch;
        if index < asked.outlays_before {
            !differs || asked.wish.epoch.is_none() || outlay.told_ms.is_none() && asked.doubts_before.contains(&index)
        } else {
            // Either of the two may have been judged first.
            !differs && !is_approved(other)
        }
    }

    /// The rail turned an attempt away, and did nothing.
    pub fn refused(&mut self, outlay: usize) {
        self.outlays[outlay].unrefused -= 1;
        self.outlays[outlay].is_doubted &= self.outlays[outlay].unrefused > 0;
    }

    /// The rail has started an execution that will move money.
    pub fn pays(&mut self, outlay: usize) {
        machine::count("paid");
        let decision = self.outlays[outlay].decision;
        let (wish, is_first) = (self.decisions[decision].wish, !self.has_paid(decision));
        self.require(is_first, || format!("at most once: the rail paid {wish:?} twice"));
        self.outlays[outlay].pays = true;
    }

    pub fn has_paid(&self, decision: Decision) -> bool {
        self.outlays.iter().any(|outlay| outlay.decision == decision && outlay.pays)
    }

    /// The rail or the operator has said how an execution under this key ended.
    pub fn told(&mut self, key: Uuid, paid: bool) {
        if let Some(outlay) = self.outlays.iter_mut().rfind(|outlay| outlay.key == key && outlay.pays == paid) {
            // While the clock is far behind, the ledger's time stands still.
            let at_ms = if machine::is_clock_far_behind() { outlay.sent_ms } else { machine::now_ms() };
            outlay.told_ms = Some(outlay.told_ms.map_or(at_ms, |told_ms| told_ms.min(at_ms)));
        }
    }

    /// Checks what an agent was told.
    pub fn answered(&mut self, decision: Decision, payment: &Payment) {
        let (wish, state) = (self.decisions[decision].wish, payment.state);
        self.require(state != State::Settled || self.has_paid(decision), || {
            format!("{wish:?} is called paid, and is not")
        });
        let earlier = self.answers.insert(payment.id, (decision, state));
        self.require(earlier.is_none_or(|earlier| earlier.0 == decision), || format!("{wish:?} got another's payment"));
        let key = payment.attempts.as_ref().map(|attempts| attempts.parcel.key);
        if let Some(outlay) = self.outlays.iter_mut().rfind(|outlay| Some(outlay.key) == key) {
            outlay.is_doubted |= state == State::Unknown && outlay.unrefused > 0;
        }
    }

    /// Checks the ledger's payments, once all have ended, against the rail's.
    pub fn audit(&mut self, payments: &BTreeMap<Uuid, Payment>) {
        for (id, (decision, heard)) in self.answers.clone() {
            let (wish, state) = (self.decisions[decision].wish, payments.get(&id).map(|payment| payment.state));
            let stands = state.is_some_and(|state| state == heard || heard.is_open() || heard.is_waiting());
            self.require(stands, || format!("an answer is durable: {wish:?} was {heard:?}, and ends as {state:?}"));
        }
        let settled = payments.values().filter(|payment| payment.state == State::Settled);
        let mut settled: Vec<_> = settled.map(|payment| payment.attempts.as_ref().unwrap().parcel.key).collect();
        let mut paid: Vec<_> = self.outlays.iter().filter(|outlay| outlay.pays).map(|outlay| outlay.key).collect();
        settled.sort();
        paid.sort();
        self.require(settled == paid, || {
            format!("the ledger settled {} payments, and the rail paid {}", settled.len(), paid.len())
        });
    }
}
