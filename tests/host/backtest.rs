//! History under a candidate policy, with spend evolving as it would have.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use spendgate::{Address, Gate, Grant, Policy, PrivateKey, Purpose, Replay, Request, State, Time};

use crate::asking::{PAYEE, STRANGER};
use crate::publisher::{Publisher, caps, payee_cap, with};
use crate::scripted::{End, Scripted};
use crate::site::Dial;

const DAY: u64 = 86_400;

/// Each change as its amount, the recorded verdict and the candidate's.
fn changes(report: &Value) -> Value {
    let changes = report["changes"].as_array().unwrap().iter();
    changes.map(|change| json!([change["effects"][0]["amount"], change["was"], change["now"]])).collect()
}

#[test]
fn spend_evolves_as_it_would_have_under_the_candidate() {
    let site = Publisher::new();
    site.publish(1, &caps(70, 100), &[]);
    for (wei, code) in [(70, 0), (40, 3), (45, 3), (20, 0)] {
        site.propose(PAYEE, wei, "once").exits(code);
    }
    let records = site.records();
    // Blocking the first payment leaves room for the next two, and so none for the last.
    site.write("candidate.json", caps(50, 100).to_string());
    let report = site.run(&["backtest", "candidate.json", "--json"]).exits(0).json();
    let expected =
        json!([["70", "allow", "block"], ["40", "block", "allow"], ["45", "block", "allow"], ["20", "allow", "block"]]);
    assert_eq!(changes(&report), expected);
    assert_eq!([&report["shifts"][0]["amount"], &report["shifts"][1]["amount"]], ["90", "85"]);

    site.write("log.jsonl", site.export());
    assert_eq!(site.run(&["backtest", "candidate.json", "--from", "log.jsonl", "--json"]).exits(0).json(), report);
    site.run(&["backtest", "candidate.json"]).exits(0).says("4 of 4 verdicts change");
    assert_eq!(site.records(), records);
}

#[test]
fn candidate_rule_sees_spend_that_no_policy_asked_about() {
    let site = Publisher::new();
    site.publish(1, &caps(100, 1000), &[]);
    for (to, wei) in [(PAYEE, 60), (STRANGER, 61), (PAYEE, 50), (PAYEE, 40)] {
        site.propose(to, wei, "once").exits(0);
    }
    let weekly = json!({ "rules": { "payee-cap": { "maxBaseUnits": "100" } } });
    site.build("candidate.tar", 2, &with(caps(100, 1000), weekly), &["--rule", &payee_cap()], &[]);
    let report = site.run(&["backtest", "candidate.tar", "--json"]).exits(0).json();
    assert_eq!((changes(&report), &report["decisions"]), (json!([["50", "allow", "block"]]), &json!(4)));
}

#[test]
fn retries_of_a_payment_that_only_the_candidate_allows_count_once() {
    let site = Publisher::new();
    site.publish(1, &caps(10, 100), &[]);
    (0..3).for_each(|_| drop(site.propose(PAYEE, 40, "retried").exits(3)));
    site.propose(PAYEE, 10, "fits").exits(0);
    site.write("candidate.json", caps(50, 100).to_string());
    assert_eq!(changes(&site.run(&["backtest", "candidate.json", "--json"]).json()), json!([["40", "block", "allow"]]));
}

#[test]
fn edited_log_is_not_backtested() {
    let site = Publisher::new();
    site.publish(1, &caps(10, 100), &[]);
    site.propose(PAYEE, 10, "honest").exits(0);
    site.write("log.jsonl", site.export().replace("honest", "edited"));
    site.run(&["backtest", "v1.tar", "--from", "log.jsonl"]).exits(4).says("does not verify");
}

#[derive(Clone, Debug)]
enum Step {
    /// Few amounts, payees and epochs, so that twins are common.
    Propose {
        amount: u64,
        payee: u8,
        epoch: Option<u8>,
        reason: u8,
    },
    Execute(Index, End),
    Approve(Index),
    Reject(Index),
    Resolve(Index, bool),
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let end = prop_oneof![3 => Just(End::Paid), 1 => Just(End::Unpaid), 1 => Just(End::Unknown)];
    let wait = prop_oneof![0..3_u64, 0..4 * 3600_u64, 0..DAY / 2, Just(DAY / 2), Just(DAY)];
    let propose = (1..5_u64, 1..3_u8, prop::option::of(0..3_u8), 0..20_u8);
    let step = prop_oneof![
        8 => propose.prop_map(|(amount, payee, epoch, reason)| Step::Propose { amount, payee, epoch, reason }),
        5 => (any::<Index>(), end).prop_map(|(index, end)| Step::Execute(index, end)),
        3 => any::<Index>().prop_map(Step::Approve),
        1 => any::<Index>().prop_map(Step::Reject),
        1 => any::<(Index, bool)>().prop_map(|(index, paid)| Step::Resolve(index, paid)),
        4 => wait.prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 60..140)
}

/// Takes the steps on a gate. The gate refuses those that do not fit the payment's state.
async fn live_through(steps: Vec<Step>, gate: &Gate, rail: &Scripted, dial: &Dial, approver: &PrivateKey) {
    let mut ids = Vec::new();
    for step in steps {
        ids.retain(|id| {
            gate.payment(*id)
                .unwrap()
                .is_some_and(|payment| payment.state.is_waiting() || payment.state == State::Unknown)
        });
        let taken = match step {
            Step::Wait(seconds) => {
                dial.advance(seconds);
                Ok(())
            }
            Step::Propose { amount, payee, epoch, reason } => {
                let purpose =
                    Purpose::new("test", Some(&reason.to_string()), epoch.map(|epoch| epoch.to_string()).as_deref());
                let request = Request::transfer(8453, Address::repeat_byte(payee).to_string(), amount.to_string());
                gate.propose(&request.because(purpose)).map(|outcome| ids.push(outcome.payment.id))
            }
            _ if ids.is_empty() => Ok(()),
            Step::Execute(index, end) => {
                *rail.end.lock().unwrap() = end;
                gate.execute(*index.get(&ids)).await.map(drop)
            }
            Step::Approve(index) => gate
                .hold(*index.get(&ids))
                .and_then(|hold| gate.approve(&Grant::sign(&hold, "test", approver, dial.now())))
                .map(drop),
            Step::Reject(index) => gate.reject(*index.get(&ids), "no").map(drop),
            Step::Resolve(index, paid) => gate.resolve(*index.get(&ids), paid, None, "looked").map(drop),
        };
        assert!(matches!(taken, Ok(()) | Err(spendgate::Error::Refused { .. })), "{taken:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 64, ..Config::default() })]

    #[test]
    fn same_policy_changes_nothing_and_every_decision_replays(steps in steps(), live: bool) {
        let (site, dial, approver) = (Publisher::new(), Dial::at(Time::now().plus_seconds(3600)), PrivateKey::generate().unwrap());
        let more = json!({
            "requireApprovalOverWei": 4, "approvalTtlSeconds": DAY / 2, "duplicateWindowSeconds": 3 * 3600,
            "approverPublicKey": approver.public(), "rules": { "payee-cap": { "maxBaseUnits": "25" } },
        });
        site.publish(1, &with(caps(4, 12), more), &["--rule", &payee_cap()]);
        let (settings, rail) = (site.settings(&dial), Scripted::new(End::Paid));
        let gate = if live { Gate::with_rail(settings, rail.clone()) } else { Gate::open(settings) }.unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(live_through(steps, &gate, &rail, &dial, &approver));

        let (sandbox, bundle) = (gate.settings().home.sandbox().unwrap(), gate.describe().unwrap().0);
        let mut policy = Policy::load(&sandbox, bundle.clone()).unwrap();
        let result = spendgate::backtest(&mut policy, &mut |visit| gate.walk(visit), |change| panic!("{change:?}")).unwrap();
        prop_assert!(result.decisions > 0);
        let mut replay = Replay::new(sandbox, |_| Ok(Some(bundle.clone())));
        gate.walk(|_, entry| replay.check(entry.record.unwrap()).map(|flaw| assert_eq!(flaw, None))).unwrap();
    }
}
