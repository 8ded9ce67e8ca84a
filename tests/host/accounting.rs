//! The ledger's running totals against a model that adds up every payment each time.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use spendgate::{Address, Amount, Budget, Gate, Measure, Purpose, Question, Request, Scope, State, Time, U256, Uuid};

use crate::scripted::{End, Scripted};
use crate::site::{Dial, Site, new_database};

const DAY: u64 = 86_400;
const CAP: u64 = 1000;
const TTL: u64 = 900;
const CHAINS: [u64; 2] = [8453, 84532];
const AGENTS: [&str; 2] = ["asking", "other"];

#[derive(Clone, Debug)]
enum Step {
    Propose { amount: u64, payee: u8, chain: usize, agent: usize },
    Execute(prop::sample::Index, End),
    Reject(prop::sample::Index),
    Resolve(prop::sample::Index, bool),
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let end = prop_oneof![3 => Just(End::Paid), 1 => Just(End::Unpaid), 1 => Just(End::Unknown)];
    let wait = prop_oneof![4 => 0..3_u64, 2 => 0..1000_u64, 1 => Just(TTL), 1 => 0..DAY, 1 => Just(DAY)];
    let step = prop_oneof![
        6 => (1..300_u64, 1..4_u8, 0..2_usize, 0..2_usize).prop_map(|(amount, payee, chain, agent)| Step::Propose { amount, payee, chain, agent }),
        5 => (any::<prop::sample::Index>(), end).prop_map(|(index, end)| Step::Execute(index, end)),
        1 => any::<prop::sample::Index>().prop_map(Step::Reject),
        1 => any::<(prop::sample::Index, bool)>().prop_map(|(index, paid)| Step::Resolve(index, paid)),
        3 => wait.prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 20..60)
}

/// One allowed payment, as the promises describe it.
struct Modelled {
    id: Uuid,
    amount: u64,
    payee: Address,
    chain: u64,
    agent: &'static str,
    state: State,
    /// When it was allowed or, once settled, when it settled.
    second: u64,
}

struct Model {
    live: bool,
    payments: Vec<Modelled>,
}

impl Model {
    fn answer(&self, question: &Question, now: u64) -> u64 {
        let counts = |payment: &&Modelled| match payment.state {
            State::Reserved | State::Unknown if self.live => true,
            State::Settled => payment.second + question.window_seconds >= now,
            _ => !self.live && payment.second + question.window_seconds >= now,
        };
        let in_scope = |payment: &&Modelled| match question.scope {
            Scope::Everyone => true,
            Scope::Agent => payment.agent == AGENTS[0],
            Scope::Counterparty(payee) => payment.payee == payee,
        };
        let measured = |payment: &Modelled| match question.measure {
            Measure::Count => 1,
            Measure::Spend { chain_id, .. } if chain_id.is_none_or(|id| id == payment.chain) => payment.amount,
            Measure::Spend { .. } => 0,
        };
        self.payments.iter().filter(counts).filter(in_scope).map(measured).sum()
    }

    fn pick(&mut self, index: prop::sample::Index, state: State) -> Option<usize> {
        let fitting: Vec<_> = (0..self.payments.len()).filter(|at| self.payments[*at].state == state).collect();
        (!fitting.is_empty()).then(|| *index.get(&fitting))
    }
}

fn questions() -> Vec<Question> {
    let measures = [
        Measure::Count,
        Measure::Spend { token: None, chain_id: None },
        Measure::Spend { token: None, chain_id: Some(CHAINS[1]) },
    ];
    let scopes = [Scope::Everyone, Scope::Agent, Scope::Counterparty(Address::repeat_byte(1))];
    let kinds = measures.into_iter().flat_map(|measure| scopes.map(|scope| (measure, scope)));
    kinds
        .flat_map(|(measure, scope)| {
            [1, 3600, 30 * DAY].map(|window_seconds| Question { measure, scope, window_seconds })
        })
        .collect()
}

fn totals_match_the_model(steps: &[Step], live: bool) {
    let site = Site::with_policy(
        &json!({ "maxPerDayWei": CAP, "requireApprovalOverWei": "never", "approvalTtlSeconds": TTL }),
    );
    let (dial, rail) = (Dial::at(Time::from_ms(1_800_000_000_000)), Scripted::new(End::Paid));
    let mut settings = site.settings(&dial);
    (settings.agent, settings.wait) = (Some(AGENTS[0].to_owned()), Duration::from_secs(600));
    let gate = if live { Gate::with_rail(settings, rail.clone()) } else { Gate::open(settings) }.unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let daily = gate.describe().unwrap().1.budgets.remove(0);
    let mut model = Model { live, payments: Vec::new() };

    for (number, step) in steps.iter().enumerate() {
        let now = dial.now().seconds();
        let spent = model.answer(&daily.question, now);
        match *step {
            Step::Propose { amount, payee, chain, agent } => {
                let (payee, chain, agent) = (Address::repeat_byte(payee), CHAINS[chain], AGENTS[agent]);
                // No two amounts are equal, so that no payment is a twin.
                let amount =
                    (amount..).find(|amount| model.payments.iter().all(|payment| payment.amount != *amount)).unwrap();
                let request = Request::transfer(chain, payee.to_string(), amount.to_string());
                let payment = gate
                    .propose(&request.because(Purpose::new(agent, None, Some(&number.to_string()))))
                    .unwrap()
                    .payment;
                assert_eq!(payment.state, if spent + amount <= CAP { State::Reserved } else { State::Blocked });
                if payment.state == State::Reserved {
                    model.payments.push(Modelled {
                        id: payment.id,
                        amount,
                        payee,
                        chain,
                        agent,
                        state: State::Reserved,
                        second: now,
                    });
                }
            }
            Step::Execute(index, end) => {
                let Some(at) = model.pick(index, State::Reserved) else { continue };
                *rail.end.lock().unwrap() = end;
                let payment = &mut model.payments[at];
                let executed = runtime.block_on(gate.execute(payment.id));
                // A dry run's `allow` that has left the window must fit the cap again.
                if !live && payment.second + DAY < now && spent + payment.amount > CAP {
                    assert_eq!(executed.unwrap_err().code(), "now_blocked");
                    continue;
                }
                (payment.state, payment.second) = match end {
                    End::Unpaid if live => (State::Failed, now),
                    End::Unknown if live => (State::Unknown, now),
                    _ => (State::Settled, now),
                };
                assert_eq!(executed.unwrap().payment.state, payment.state);
            }
            Step::Reject(index) => {
                let Some(at) = model.pick(index, State::Reserved) else { continue };
                gate.reject(model.payments[at].id, "no").unwrap();
                model.payments[at].state = State::Rejected;
            }
            Step::Resolve(index, paid) => {
                let Some(at) = model.pick(index, State::Unknown) else { continue };
                let payment = &mut model.payments[at];
                gate.resolve(payment.id, paid, None, "looked").unwrap();
                (payment.state, payment.second) = (if paid { State::Settled } else { State::Failed }, now);
            }
            Step::Wait(seconds) => {
                dial.advance(seconds);
                let overdue = |payment: &&mut Modelled| {
                    live && payment.state == State::Reserved && payment.second + TTL <= now + seconds
                };
                model.payments.iter_mut().filter(overdue).for_each(|payment| payment.state = State::Lapsed);
            }
        }
        for question in questions() {
            let used = gate.budget_use(Budget { question, ..daily.clone() }).unwrap().used.total;
            assert_eq!(
                used,
                Amount(U256::from(model.answer(&question, dial.now().seconds()))),
                "{question:?} after step {number}"
            );
        }
    }
    assert_eq!(gate.verify(|_, _| Ok(())).unwrap().flaw, None);
}

/// On PostgreSQL each question is a round trip, and the accounting above the store is the same.
fn cases() -> u32 {
    if new_database().is_some() { 2 } else { 24 }
}

proptest! {
    #![proptest_config(Config { cases: cases(), rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 100, ..Config::default() })]

    #[test]
    fn live_totals_answer_every_question_as_a_full_scan_would(steps in steps()) {
        totals_match_the_model(&steps, true);
    }

    #[test]
    fn dry_run_totals_answer_every_question_as_a_full_scan_would(steps in steps()) {
        totals_match_the_model(&steps, false);
    }
}
