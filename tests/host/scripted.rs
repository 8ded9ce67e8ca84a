//! A live rail in memory, for tests that move the clock. Real rails are tested in tests/keeperhub.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use spendgate::rail::{Diagnosis, Finding, Rail, Reply, async_trait};
use spendgate::{Action, Description, Digest, Parcel, Payment, Receipt, Uuid};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Paid,
    Unpaid,
    /// The rail takes the payment and never says how it ended.
    Unknown,
    /// The reply to the attempt is lost.
    Lost,
    /// The attempt is never answered.
    Silent,
}

/// Ends every payment as it was last told to.
pub struct Scripted {
    pub end: Mutex<End>,
    /// How often it was asked about a payment.
    pub looks: AtomicUsize,
}

impl Scripted {
    pub fn new(end: End) -> Arc<Self> {
        Arc::new(Self { end: Mutex::new(end), looks: AtomicUsize::new(0) })
    }
}

#[async_trait]
impl Rail for Scripted {
    async fn rehearse(&self, _: &Action, key: Uuid, _: Instant) -> Result<Parcel, String> {
        Ok(Parcel { account: Digest::default(), route: String::new(), key, body: String::new(), wallet: None })
    }

    async fn pace(&self, _: Instant) -> Result<(), String> {
        Ok(())
    }

    fn resend_seconds(&self, _: &Parcel) -> Option<u64> {
        None
    }

    async fn send(&self, parcel: &Parcel) -> Reply {
        let receipt = Receipt { execution_id: Some(parcel.key.to_string()), ..Receipt::default() };
        let end = *self.end.lock().unwrap();
        match end {
            End::Silent => std::future::pending().await,
            End::Lost => Reply::Lost("no reply".to_owned()),
            _ => Reply::Taken { receipt, earlier: false },
        }
    }

    async fn observe(&self, _: &Payment, _: Instant) -> (Finding, Receipt) {
        self.looks.fetch_add(1, Ordering::SeqCst);
        let finding = match *self.end.lock().unwrap() {
            End::Paid => Finding::Paid,
            End::Unpaid => Finding::Unpaid("reverted".to_owned()),
            End::Unknown | End::Lost | End::Silent => Finding::Unknowable("no word".to_owned()),
        };
        (finding, Receipt::default())
    }

    async fn diagnose(&self, _: &Description) -> Vec<Diagnosis> {
        Vec::new()
    }
}
