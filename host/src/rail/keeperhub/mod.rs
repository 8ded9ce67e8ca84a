//! The rail through KeeperHub's Direct Execution API.

mod body;
mod doctor;
mod replies;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use body::Body;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::Instant;
use uuid::Uuid;

use super::node::{Nodes, Onchain};
use super::{Diagnosis, Finding, Rail, Reply, async_trait};
use crate::action::Action;
use crate::error::{Error, Result};
use crate::event::{Parcel, Receipt};
use crate::http::{self, Answer, Endpoint, NoAnswer, READ_TIMEOUT, text};
use crate::json::Digest;
use crate::module::Description;
use crate::payment::Payment;
use crate::time::Time;

/// KeeperHub's lock on a key lasts ten minutes, after which a resend can pay again. The rest is
/// margin for the clock and the network.
const RESEND_SECONDS: u64 = 8 * 60;
/// Longer than KeeperHub's slowest send, since only this reply names the execution.
const BROADCAST_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const RETRY_SOON: Duration = Duration::from_secs(1);

/// A client of KeeperHub for one API key.
pub struct KeeperHub {
    endpoint: Endpoint,
    api_key: SecretString,
    account: Digest,
    nodes: Nodes,
    /// The service has asked for no request before this.
    not_before: Mutex<Instant>,
}

impl KeeperHub {
    /// The service's own address.
    pub const URL: &str = "https://app.keeperhub.com";

    /// Makes no request yet. Payments on a chain that has a node in `nodes` are confirmed there.
    pub fn new(endpoint: Endpoint, api_key: SecretString, nodes: Nodes) -> Result<Self> {
        let key = api_key.expose_secret();
        if !key.starts_with("kh_") || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Config("KEEPERHUB_API_KEY must be an organization key, which begins `kh_`".to_owned()));
        }
        let account = Digest::of_parts(&[b"spendgate keeperhub account\n", key.as_bytes()]);
        Ok(Self { endpoint, api_key, account, nodes, not_before: Mutex::new(Instant::now()) })
    }

    fn not_before(&self) -> std::sync::MutexGuard<'_, Instant> {
        self.not_before.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, NoAnswer> {
        let key = self.api_key.expose_secret();
        let mut answer = self.endpoint.ask(method, path, |request| finish(request.bearer_auth(key))).await?;
        http::redact(&mut answer.body, key);
        if let Some(pause) = pause(&answer) {
            let mut not_before = self.not_before();
            *not_before = not_before.max(Instant::now() + pause);
        }
        Ok(answer)
    }

    /// A request that moves nothing, repeated for as long as the service only asks to wait.
    async fn read(&self, path: &[&str], body: Option<&str>, deadline: Instant) -> Result<Answer, String> {
        loop {
            self.pace(deadline).await?;
            let answer = match body {
                Some(body) => {
                    self.ask(Method::POST, path, |request| request.timeout(READ_TIMEOUT).body(body.to_owned())).await
                }
                None => self.ask(Method::GET, path, |request| request.timeout(READ_TIMEOUT)).await,
            };
            match answer.map_err(|silence| format!("KeeperHub did not answer: {}", silence.cause))? {
                answer if answer.asks_to_wait() => {}
                answer => return Ok(answer),
            }
        }
    }

    async fn simulate(&self, body: &Body, action: &Action, deadline: Instant) -> Result<Answer, String> {
        let answer = self.read(&["api", "execute", body.route], Some(&body.text(true)), deadline).await?;
        replies::simulation(&answer, action).map(|()| answer)
    }

    /// Weighs KeeperHub's word on a transaction against a node's. None if no node is set.
    async fn confirm(&self, payment: &Payment, hash: &str, claimed: &Finding, status: &Value) -> Option<Finding> {
        let proposal = &payment.decision.as_ref()?.proposal;
        let node = self.nodes.of(proposal.chain_id?)?;
        let acting = text(status, "/result/executedCall/from").and_then(|from| from.parse().ok());
        let payers: Vec<_> = payment.attempts.as_ref()?.parcel.wallet.into_iter().chain(acting).collect();
        let found = node.look_up(hash, &payment.effects, proposal.call.is_some(), &payers).await;
        // While it is still running, KeeperHub may follow a reverted transaction with another.
        let is_last = matches!(text(status, "/status"), Some("failed" | "unconfirmed"))
            && http::items(status, "/receipts").len() <= 1;
        Some(match (found, claimed) {
            (Ok(Onchain::Paid), Finding::Unpaid(_)) => {
                Finding::Unknowable(format!("KeeperHub says that {hash} failed, but the node shows that it succeeded"))
            }
            (Ok(Onchain::Paid), _) => Finding::Paid,
            (Ok(Onchain::Reverted), Finding::Unpaid(_)) => claimed.clone(),
            (Ok(Onchain::NoEffect), Finding::Unpaid(_)) if replies::failed_inside_a_safe(status) => claimed.clone(),
            (Ok(Onchain::Reverted), _) if is_last => Finding::Unpaid(format!("the node shows that {hash} reverted")),
            (_, Finding::Pending(..)) | (Ok(Onchain::NotMined), Finding::Unknowable(_)) => claimed.clone(),
            (Ok(Onchain::Reverted | Onchain::NoEffect), _) => {
                Finding::Unknowable(format!("the node does not show this payment in {hash}"))
            }
            (Ok(Onchain::NotMined), _) => Finding::Pending(format!("the node has no receipt for {hash}"), RETRY_SOON),
            (Err(cause), _) => Finding::Pending(cause, RETRY_SOON),
        })
    }
}

/// How long the service wants no further request.
fn pause(answer: &Answer) -> Option<Duration> {
    if answer.asks_to_wait() {
        return answer.seconds("retry-after").max(Some(RETRY_SOON));
    }
    let remaining = answer.seconds("ratelimit-remaining").or_else(|| answer.seconds("x-ratelimit-remaining"));
    remaining.filter(Duration::is_zero)?;
    let at_epoch_second = || {
        let reset: u64 = answer.headers.get("x-ratelimit-reset")?.to_str().ok()?.parse().ok()?;
        Some(Duration::from_secs(reset.saturating_sub(Time::now().seconds())))
    };
    // The limit is per minute, whatever the two clocks make of the reset.
    Some(answer.seconds("ratelimit-reset").or_else(at_epoch_second)?.min(Duration::from_secs(60)))
}

#[async_trait]
impl Rail for KeeperHub {
    async fn rehearse(&self, action: &Action, key: Uuid, deadline: Instant) -> Result<Parcel, String> {
        if let Some(node) = self.nodes.of(action.chain_id) {
            node.check_effects(&action.effects).await?;
        }
        let mut body = Body::new(action)?;
        let mut answer = self.simulate(&body, action, deadline).await?;
        if replies::returned_unread(&answer) && body.expect_flag() {
            answer = self.simulate(&body, action, deadline).await?;
        }
        let wallet = text(&answer.body, "/from").and_then(|from| from.parse().ok());
        Ok(Parcel { account: self.account, route: body.route.to_owned(), key, body: body.text(false), wallet })
    }

    async fn pace(&self, deadline: Instant) -> Result<(), String> {
        loop {
            let (not_before, now) = (*self.not_before(), Instant::now());
            if not_before <= now {
                return Ok(());
            }
            if not_before > deadline {
                return Err(format!(
                    "KeeperHub's rate limit allows no request for {} seconds",
                    (not_before - now).as_secs() + 1
                ));
            }
            tokio::time::sleep_until(not_before).await;
        }
    }

    fn resend_seconds(&self, parcel: &Parcel) -> Option<u64> {
        // Another API key may be another organization's, where the idempotency key is new.
        (parcel.account == self.account).then_some(RESEND_SECONDS)
    }

    async fn send(&self, parcel: &Parcel) -> Reply {
        let finish = |request: RequestBuilder| {
            request
                .header("idempotency-key", parcel.key.to_string())
                .timeout(BROADCAST_TIMEOUT)
                .body(parcel.body.clone())
        };
        match self.ask(Method::POST, &["api", "execute", &parcel.route], finish).await {
            Ok(answer) => replies::broadcast(&answer),
            Err(NoAnswer { may_have_left: true, cause }) => Reply::Lost(format!("KeeperHub's reply was lost: {cause}")),
            Err(NoAnswer { cause, .. }) => Reply::NotYet(format!("KeeperHub cannot be reached: {cause}")),
        }
    }

    async fn observe(&self, payment: &Payment, deadline: Instant) -> (Finding, Receipt) {
        let mut receipt = payment.receipt.clone();
        let id = payment.receipt.execution_id.as_deref().unwrap_or_default();
        let (claimed, status) = match self.read(&["api", "execute", id, "status"], None, deadline).await {
            Ok(answer) => {
                if answer.status == 200 {
                    receipt.update(&Receipt { execution_id: None, ..replies::receipt(&answer.body, "/executionId") });
                }
                (replies::status(&answer, receipt.transaction_hash.as_deref()), answer.body)
            }
            Err(cause) => (Finding::Pending(cause, RETRY_SOON), Value::Null),
        };
        let confirmed = match &receipt.transaction_hash {
            Some(hash) => self.confirm(payment, hash, &claimed, &status).await,
            None => None,
        };
        receipt.confirmed = matches!(confirmed, Some(Finding::Paid | Finding::Unpaid(_)));
        (confirmed.unwrap_or(claimed), receipt)
    }

    async fn diagnose(&self, policy: &Description) -> Vec<Diagnosis> {
        self.examine(policy).await
    }
}
