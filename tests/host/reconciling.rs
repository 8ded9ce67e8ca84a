//! Following up open payments in the background.

use std::sync::atomic::Ordering;

use serde_json::json;
use spendgate::{Gate, Purpose, Request, Time};

use crate::asking::PAYEE;
use crate::scripted::{End, Scripted};
use crate::site::{Dial, Site};

#[tokio::test]
async fn old_open_payments_take_turns_so_that_they_cannot_use_up_the_rate_limit() {
    let (site, dial, rail) = (Site::with_policy(&json!({})), Dial::at(Time::now()), Scripted::new(End::Unknown));
    let gate = Gate::with_rail(site.settings(&dial), rail.clone()).unwrap();
    for wei in 1..=22 {
        // The last two are still young.
        dial.advance(if wei == 21 { 3600 } else { 0 });
        let request = Request::transfer(8453, PAYEE, wei.to_string()).because(Purpose::new("a", Some("r"), None));
        assert!(gate.pay(&request).await.unwrap().payment.state.is_open());
    }
    for round in 1..4 {
        rail.looks.store(0, Ordering::SeqCst);
        assert_eq!(gate.reconcile_round(round).await.unwrap().len(), 22);
        assert_eq!(rail.looks.load(Ordering::SeqCst), 2 + 5);
    }
    *rail.end.lock().unwrap() = End::Paid;
    for round in 4..8 {
        gate.reconcile_round(round).await.unwrap();
    }
    assert_eq!(gate.status(100).unwrap().open.len(), 0);
}
