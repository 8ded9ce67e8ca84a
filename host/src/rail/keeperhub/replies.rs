//! What each of KeeperHub's replies proves, on its older and newer builds.

use std::time::Duration;

use alloy_primitives::B256;
use serde_json::Value;

use crate::action::Action;
use crate::event::Receipt;
use crate::http::{Answer, flag, items, text};
use crate::rail::{Finding, Reply};
use crate::text::clipped;

/// The starts of the errors with which older builds refuse before sending anything.
const REFUSED_BEFORE_SENDING: [&str; 9] = [
    "invalid recipient address",
    "invalid token address",
    "invalid contract address",
    "invalid address",
    "invalid amount",
    "invalid payable value",
    "invalid abi json",
    "invalid function arguments",
    "stablecoin transfer of",
];
const USUAL_POLL: Duration = Duration::from_secs(2);
const SHORTEST_POLL: Duration = Duration::from_millis(250);

impl Answer {
    /// A header that holds a number of seconds, read as at most a day.
    pub(super) fn seconds(&self, header: &str) -> Option<Duration> {
        let seconds: f64 = self.headers.get(header)?.to_str().ok()?.trim().parse().ok()?;
        Duration::try_from_secs_f64(seconds.min(86_400.0)).ok()
    }

    /// The status with the service's own words for it.
    pub(super) fn summary(&self) -> String {
        let words = ["/revertReason", "/message", "/error"].iter().find_map(|pointer| text(&self.body, pointer));
        let words = words.map(|words| format!(": {}", clipped(words, 500))).unwrap_or_default();
        format!("KeeperHub answered HTTP {}{words}", self.status.as_u16())
    }

    /// Whether it is a 429 that waiting will mend, unlike one for a quota or an unpaid bill.
    pub(super) fn asks_to_wait(&self) -> bool {
        self.status == 429 && self.seconds("retry-after").is_some()
    }
}

/// Refuses to go on unless the simulation plainly succeeded.
pub(super) fn simulation(answer: &Answer, action: &Action) -> Result<(), String> {
    let body = &answer.body;
    if answer.status != 200 || (flag(body, "/success"), flag(body, "/wouldRevert")) != (Some(true), Some(false)) {
        return Err(match body.get("result") {
            Some(_) if answer.status == 200 => "the function only reads, so there is nothing to send".to_owned(),
            _ if flag(body, "/wouldRevert") == Some(true) => {
                format!("the simulation would revert: {}", answer.summary())
            }
            _ => format!("the simulation did not pass: {}", answer.summary()),
        });
    }
    let returned = body.get("simulatedReturnValue").unwrap_or(&Value::Null);
    let returned_false =
        *returned == false || returned.as_str().is_some_and(|word| word == "false" || word.parse() == Ok(B256::ZERO));
    let calls_a_token =
        action.asset.token.is_some() || action.effects.iter().any(|effect| effect.asset.token == Some(action.to));
    if returned_false && calls_a_token {
        return Err("in simulation the token returned false, so it would move nothing".to_owned());
    }
    Ok(())
}

/// Whether the simulated call returned something that its ABI has no place for.
pub(super) fn returned_unread(answer: &Answer) -> bool {
    answer.body.get("simulatedReturnValue").and_then(Value::as_array).is_some_and(Vec::is_empty)
}

pub(super) fn receipt(body: &Value, id_at: &str) -> Receipt {
    let is_hash = |hash: &&str| hash.starts_with("0x") && hash.parse::<B256>().is_ok();
    let is_link = |link: &&str| link.len() <= 500 && (link.starts_with("https://") || link.starts_with("http://"));
    let hash = ["/transactionHash", "/receipts/0/hash"].iter().find_map(|pointer| text(body, pointer).filter(is_hash));
    Receipt {
        execution_id: text(body, id_at).filter(|id| id.len() <= 200).map(str::to_owned),
        transaction_hash: hash.map(str::to_owned),
        transaction_link: text(body, "/transactionLink").filter(is_link).map(str::to_owned),
        confirmed: false,
    }
}

/// A 202 says only that an execution exists. Its status says what it did.
pub(super) fn broadcast(answer: &Answer) -> Reply {
    let (body, summary) = (&answer.body, answer.summary());
    let taken = |id_at, earlier| {
        let receipt = receipt(body, id_at);
        receipt.execution_id.is_some().then_some(Reply::Taken { receipt, earlier })
    };
    // A refusal without KeeperHub's own error body may be a proxy's, sent after passing the request on.
    let is_own = body.get("error").is_some();
    match (answer.status.as_u16(), text(body, "/code")) {
        (200 | 202, _) if body.get("executionId").is_some() => {
            taken("/executionId", flag(body, "/idempotentReplay") == Some(true))
        }
        (200, _) if body.get("result").is_some() || flag(body, "/executed") == Some(false) => {
            Some(Reply::Refused("KeeperHub answered as for a read, and wrote nothing".to_owned()))
        }
        (409, Some("idempotency_conflict")) => taken("/originalExecutionId", true),
        (409, Some("idempotency_in_progress")) => Some(Reply::Busy(summary.clone())),
        (429, _) if answer.asks_to_wait() => Some(Reply::Throttled(summary.clone())),
        (400 | 401 | 403 | 422 | 429, _) if is_own => Some(Reply::Refused(summary.clone())),
        _ => None,
    }
    .unwrap_or(Reply::Lost(summary))
}

/// What a status reply proves without a node, given the transaction hash known from any reply.
pub(super) fn status(answer: &Answer, hash: Option<&str>) -> Finding {
    let body = &answer.body;
    let in_body =
        body.get("pollIntervalHint").and_then(Value::as_u64).map(|seconds| Duration::from_secs(seconds.min(86_400)));
    let again = answer.seconds("x-poll-interval-hint").or(in_body).unwrap_or(USUAL_POLL).max(SHORTEST_POLL);
    let error = clipped(text(body, "/error").unwrap_or("no cause given"), 500);
    match (answer.status.as_u16(), text(body, "/status"), hash) {
        (200, Some("completed"), Some(_)) => Finding::Paid,
        (200, Some("completed"), None) => {
            Finding::Unknowable("KeeperHub says that it completed, but names no transaction".to_owned())
        }
        (200, Some("failed"), _) if has_reverted(body, hash) => {
            Finding::Unpaid(format!("the transaction reverted: {error}"))
        }
        (200, Some("failed"), None) if was_never_sent(body) => {
            Finding::Unpaid(format!("KeeperHub refused before sending: {error}"))
        }
        (200, Some("failed"), _) => {
            Finding::Unknowable(format!("KeeperHub says that it failed, without proof that nothing was sent: {error}"))
        }
        (200, Some("unconfirmed"), None) => {
            Finding::Unknowable(format!("KeeperHub may have sent it, and names no transaction: {error}"))
        }
        (200, Some(status), _) => Finding::Pending(format!("KeeperHub's status is `{}`", clipped(status, 50)), again),
        _ => Finding::Pending(format!("its status cannot be read: {}", answer.summary()), again),
    }
}

/// A reverted receipt proves nothing about a transaction with another hash.
fn has_reverted(body: &Value, hash: Option<&str>) -> bool {
    let receipts = items(body, "/receipts");
    let reverted = |receipt| matches!(text(receipt, "/receiptStatus"), Some("reverted" | "safe_inner_failure"));
    let is_its_own =
        |receipt| text(receipt, "/hash").zip(hash).is_none_or(|(own, hash)| own.eq_ignore_ascii_case(hash));
    receipts.iter().any(is_its_own) && receipts.iter().all(reverted)
}

fn was_never_sent(body: &Value) -> bool {
    let error = text(body, "/error").unwrap_or_default().to_lowercase();
    let short_of_funds = matches!(*error.split_whitespace().take(3).collect::<Vec<_>>(), ["insufficient", a, b] if a.starts_with("balance") || b.starts_with("balance"));
    let known_refusal = short_of_funds || REFUSED_BEFORE_SENDING.iter().any(|start| error.starts_with(start));
    let names_no_transaction = text(body, "/transactionHash").is_none() && items(body, "/receipts").is_empty();
    names_no_transaction
        && match flag(body, "/result/broadcastAttempted") {
            Some(attempted) => !attempted,
            None => known_refusal && flag(body, "/sponsored") != Some(true),
        }
}

/// Whether a Safe's own transaction succeeded while the call inside it failed.
pub(super) fn failed_inside_a_safe(body: &Value) -> bool {
    items(body, "/receipts").iter().any(|receipt| text(receipt, "/receiptStatus") == Some("safe_inner_failure"))
}
