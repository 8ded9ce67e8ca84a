//! What a long-lived gate keeps in memory between requests changes no answer.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use serde_json::json;
use spendgate::{Gate, Outcome, Purpose, Request, Time};

use crate::asking::{PAYEE, STRANGER, held, staffed};
use crate::site::{Dial, Site, on_files};

fn request(&(agent, payee, amount, epoch): &(u8, bool, u8, u8)) -> Request {
    let purpose = Purpose::new(format!("agent-{agent}"), None, Some(&epoch.to_string()));
    Request::transfer(8453, if payee { PAYEE } else { STRANGER }, amount.to_string()).because(purpose)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_group_is_judged_on_the_same_facts_as_its_requests_one_by_one(
        groups in prop::collection::vec((0..40_u64, prop::collection::vec((0..3_u8, any::<bool>(), 1..12_u8, 0..6_u8), 1..12)), 1..8),
    ) {
        let policy = json!({
            "maxPerTxWei": "10", "maxPerDayWei": "150", "requireApprovalOverWei": "9", "approvalTtlSeconds": 30,
            "budgets": [{ "each": "agent", "max": "20", "per": "60 s" }, { "each": "payee", "max": "30", "per": "45 s" }],
            "paymentLimits": [{ "max": 6, "per": "20 s" }],
        });
        let (sites, dial) = ([(); 2].map(|()| Site::with_policy(&policy)), Dial::at(Time::now()));
        let [grouped, single] = sites.each_ref().map(|site| Gate::open(site.settings(&dial)).unwrap());
        let seen = |outcome: Outcome| {
            let decision = outcome.payment.decision.unwrap();
            (outcome.deduplicated, outcome.payment.state, decision.reasons, decision.facts.unwrap().answers)
        };
        for (seconds, group) in groups {
            dial.advance(seconds);
            let requests: Vec<_> = group.iter().map(request).collect();
            let together: Vec<_> = grouped.propose_all(&requests).unwrap().into_iter().map(seen).collect();
            let apart: Vec<_> = requests.iter().map(|request| seen(single.propose(request).unwrap())).collect();
            prop_assert_eq!(together, apart);
        }
        prop_assert_eq!(grouped.verify(|_, _| Ok(())).unwrap().flaw, None);
    }
}

#[tokio::test]
async fn a_running_gate_notices_an_older_copy_of_a_row() {
    let _files = on_files();
    let site = staffed();
    let id = held(&site, "1");
    site.run(&["approve", &id]).exits(0);
    let gate = Gate::open(site.settings(&Dial::at(Time::now()))).unwrap();
    let ledger = Connection::open(&gate.location().path).unwrap();
    ledger.execute("CREATE TABLE older AS SELECT * FROM payments", []).unwrap();
    gate.execute(id.parse().unwrap()).await.unwrap();
    ledger.execute("REPLACE INTO payments SELECT * FROM older", []).unwrap();
    assert_eq!(gate.execute(id.parse().unwrap()).await.unwrap_err().code(), "ledger_damaged");
}
