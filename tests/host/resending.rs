//! When an attempt that got no answer is made again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use spendgate::rail::{Diagnosis, Finding, Rail, Reply, async_trait};
use spendgate::{Action, Description, Digest, Gate, Parcel, Payment, Purpose, Receipt, Request, Time, Uuid};
use tokio::time::Instant;

use crate::asking::PAYEE;
use crate::site::{Dial, Site};

/// Counts attempts, and answers none.
#[derive(Default)]
struct Silent(AtomicUsize);

#[async_trait]
impl Rail for Silent {
    async fn rehearse(&self, _: &Action, key: Uuid, _: Instant) -> Result<Parcel, String> {
        Ok(Parcel { account: Digest::default(), route: String::new(), key, body: String::new(), wallet: None })
    }

    async fn pace(&self, _: Instant) -> Result<(), String> {
        Ok(())
    }

    fn resend_seconds(&self, _: &Parcel) -> Option<u64> {
        Some(480)
    }

    async fn send(&self, _: &Parcel) -> Reply {
        self.0.fetch_add(1, Ordering::SeqCst);
        Reply::Lost("no reply".to_owned())
    }

    async fn observe(&self, _: &Payment, _: Instant) -> (Finding, Receipt) {
        (Finding::Unknowable("no word".to_owned()), Receipt::default())
    }

    async fn diagnose(&self, _: &Description) -> Vec<Diagnosis> {
        Vec::new()
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_never_made_again_once_the_clock_was_behind() {
    let (site, start, rail) = (Site::with_policy(&json!({})), Time::now(), Arc::new(Silent::default()));
    let dial = Dial::at(start);
    let gate = Gate::with_rail(site.settings(&dial), rail.clone()).unwrap();
    gate.pay(&Request::transfer(8453, PAYEE, "1").because(Purpose::new("a", Some("r"), None))).await.unwrap();
    for (time, resends) in [(start, true), (start.minus_seconds(300), false), (start, false)] {
        dial.set(time);
        rail.0.store(0, Ordering::SeqCst);
        gate.reconcile(Duration::from_secs(1)).await.unwrap();
        assert_eq!(rail.0.load(Ordering::SeqCst) > 0, resends, "at {time}");
    }
}
