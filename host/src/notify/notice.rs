//! What each notification says, in words for a chat and as data for a program.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::action::Effect;
use crate::decision::Decision;
use crate::event::{Event, Mode};
use crate::facts::{Measure, Scope};
use crate::gate::BudgetUse;
use crate::json::Digest;
use crate::keys::PublicKey;
use crate::payment::Payment;
use crate::record::Record;
use crate::text::{clipped, for_chat};
use crate::time::Time;

/// Of any one piece of text that the gate did not write.
const PROSE_BYTES: usize = 300;
const LISTED: usize = 5;

/// From most to least urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Frozen,
    Unfrozen,
    Bundle,
    Trust,
    Unknown,
    Budget,
    Held,
    Skipped,
    Test,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Frozen => "gate.frozen",
            Self::Unfrozen => "gate.unfrozen",
            Self::Bundle => "bundle.changed",
            Self::Trust => "trust.changed",
            Self::Unknown => "payment.unknown",
            Self::Budget => "budget.nearly_used",
            Self::Held => "payment.held",
            Self::Skipped => "notifications.skipped",
            Self::Test => "test",
        }
    }
}

pub(super) struct Notice {
    pub kind: Kind,
    /// Whose allowance of messages it uses, among those of its kind.
    pub source: String,
    /// Tells it from every other of its kind.
    cause: Digest,
    at: Time,
    lines: Vec<String>,
    data: Value,
}

fn short(text: &str) -> String {
    clipped(text, PROSE_BYTES)
}

fn prose(text: &str) -> String {
    for_chat(&short(text))
}

/// The first few, and how many more there are.
fn some_of(items: Vec<String>) -> impl Iterator<Item = String> {
    let more = items.len().checked_sub(LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    items.into_iter().take(LISTED).map(|item| format!("• {}", short(&item))).chain(more)
}

impl Notice {
    fn new(kind: Kind, cause: Digest, at: Time, lines: Vec<String>, data: Value) -> Self {
        Self { kind, source: String::new(), cause, at, lines, data }
    }

    pub(super) fn test(now: Time) -> Self {
        let lines = vec!["This is a test. Notifications from this gate arrive here.".to_owned()];
        Self::new(Kind::Test, Digest::of(Uuid::now_v7()), now, lines, json!({}))
    }

    /// For a record about the gate as a whole, if people should hear of it.
    pub(super) fn of_gate(record: &Record) -> Option<Self> {
        let at = record.at;
        let noted = |kind, headline: String, note: &str| {
            (kind, vec![headline, format!("Note: {}", short(note))], json!({ "note": prose(note) }))
        };
        let (kind, lines, data) = match &record.event {
            Event::Frozen { detail } => noted(Kind::Frozen, format!("Frozen at {at}. Nothing is being paid."), detail),
            Event::Recovered { detail, .. } => {
                noted(Kind::Frozen, format!("Frozen at {at}, when its damaged ledger was rebuilt."), detail)
            }
            Event::Unfrozen { detail } => {
                noted(Kind::Unfrozen, format!("Unfrozen at {at}. Payments go again."), detail)
            }
            Event::Activated { policy_version, .. } => return Some(Self::policy_changed(record, policy_version)),
            Event::Trusted { keys, threshold } => {
                let line = format!("Its bundle signers changed: {threshold} of {} must now sign.", keys.len());
                (Kind::Trust, vec![line], json!({ "keys": keys, "threshold": threshold }))
            }
            _ => return None,
        };
        Some(Self::new(kind, record.hash, at, lines, data))
    }

    pub(super) fn policy_changed(record: &Record, version: &str) -> Self {
        let lines =
            vec![format!("Its policy changed. Decisions are now made by {}", version.replace('@', " version "))];
        Self::new(Kind::Bundle, record.hash, record.at, lines, json!({ "policyVersion": version }))
    }

    pub(super) fn held(record: &Record, payment: &Payment, decision: &Decision, now: Time) -> Self {
        let (id, quorum) = (payment.id, decision.quorum);
        let mut why: Vec<_> = some_of(decision.problems()).collect();
        why.push(match decision.expires_at.unwrap_or(now) {
            expiry if expiry <= now => format!("It lapsed unanswered at {expiry}."),
            expiry => format!("It needs {quorum} to approve by {expiry}. To review it: spendgate approve {id}"),
        });
        let data = json!({ "reasons": decision.reasons.iter().take(LISTED).map(|name| prose(name)).collect::<Vec<_>>(),
            "quorum": quorum, "expiresAt": decision.expires_at });
        let mut notice = Self::of_payment(Kind::Held, record.hash, record.at, payment, why, data);
        // An agent that rewords one request over and over can still be heard on another.
        if decision.facts.as_ref().is_some_and(|facts| !facts.twins.is_empty()) {
            notice.source.push_str(" (possible duplicates)");
        }
        notice
    }

    pub(super) fn unknown(payment: &Payment) -> Self {
        let detail = if payment.detail.is_empty() { "it was being sent and has not ended" } else { &payment.detail };
        let why = vec![
            format!("• {}", short(detail)),
            format!(
                "It counts as spent. Run spendgate reconcile, or check the wallet and run spendgate resolve {}",
                payment.id
            ),
        ];
        let hash = payment.receipt.transaction_hash.as_deref().map(prose);
        let data = json!({ "detail": prose(detail), "transactionHash": hash });
        Self::of_payment(Kind::Unknown, Digest::of(payment.id), payment.since, payment, why, data)
    }

    fn of_payment(kind: Kind, cause: Digest, at: Time, payment: &Payment, why: Vec<String>, data: Value) -> Self {
        let proposal = payment.decision.as_ref().map(|decision| &decision.proposal);
        let reason = proposal.and_then(|proposal| proposal.memo.as_deref());
        let headline = if kind == Kind::Held { "is held for approval" } else { "may or may not have moved money" };
        // The agent's words come last, so that nothing after them could be its forgery.
        let mut lines = vec![format!("A payment {headline}.")];
        lines.extend(some_of(payment.consequences()).chain(why));
        lines.push(format!("Agent: {}", short(&payment.agent)));
        lines.extend(reason.map(|reason| format!("The agent's own words, unverified: {}", short(reason))));
        // A batch has an effect of nothing for each contract that it touches.
        let matters = |effect: &&Effect| !effect.spends() || !effect.amount.0.is_zero();
        let effects = payment.effects.iter().filter(matters).take(LISTED).cloned().map(|mut effect| {
            effect.asset.symbol = prose(&effect.asset.symbol);
            effect
        });
        let about = json!({ "id": payment.id, "agent": prose(&payment.agent), "reason": reason.map(prose),
            "effects": effects.collect::<Vec<_>>(), "effectCount": payment.effects.len() });
        Self {
            source: short(&payment.agent),
            ..Self::new(kind, cause, at, lines, crate::report::merged([about, data]))
        }
    }

    /// `agent` is empty unless the budget is one agent's.
    pub(super) fn budget(cause: Digest, now: Time, agent: &str, usage: &BudgetUse) -> Self {
        let (budget, used) = (&usage.budget, usage.used.total);
        let seconds = budget.question.window_seconds;
        let window = jiff::SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX));
        let chain_id = if let Measure::Spend { chain_id, .. } = budget.question.measure { chain_id } else { None };
        let [shown, cap, left] =
            [used, budget.per_window, usage.left()].map(|amount| short(&budget.asset.show(amount)));
        let mut lines = vec![format!("A budget is nearly used: {shown} of {cap} per {window:#}, with {left} left.")];
        lines.extend(chain_id.map(|id| format!("Chain: {id}")));
        match budget.question.scope {
            Scope::Everyone => {}
            Scope::Agent => lines.push(format!("Agent: {}", short(agent))),
            Scope::Counterparty(address) => lines.push(format!("Payee: {address}")),
        }
        let asset = json!({ "token": budget.asset.token, "symbol": prose(&budget.asset.symbol), "decimals": budget.asset.decimals });
        let data = json!({ "asset": (budget.question.measure != Measure::Count).then_some(asset), "chainId": chain_id,
            "agent": (!agent.is_empty()).then(|| prose(agent)), "used": used, "cap": budget.per_window, "windowSeconds": seconds });
        Self { source: short(agent), ..Self::new(Kind::Budget, cause, now, lines, data) }
    }

    /// Sums up the notifications that were not sent, by kind and source.
    pub(super) fn skipped(now: Time, counts: &[(Kind, String, u64)]) -> Self {
        let total: u64 = counts.iter().map(|(.., count)| count).sum();
        let mut lines = vec![format!("{total} more notifications were not sent. To see what waits: spendgate status")];
        let listed = counts.iter().map(|(kind, source, count)| {
            let from = if source.is_empty() { "" } else { " from " };
            format!("{count} {}{from}{source}", kind.name().replace(['.', '_'], " "))
        });
        lines.extend(some_of(listed.collect()));
        let mut by_type = std::collections::BTreeMap::<_, u64>::new();
        counts.iter().for_each(|(kind, _, count)| *by_type.entry(kind.name()).or_default() += count);
        Self::new(Kind::Skipped, Digest::of(Uuid::now_v7()), now, lines, json!({ "count": total, "byType": by_type }))
    }

    /// Names the gate that it is from.
    pub(super) fn sent_by(mut self, gate: PublicKey, mode: Mode) -> Self {
        if let Some(headline) = self.lines.first_mut().filter(|_| mode == Mode::DryRun) {
            headline.insert_str(0, "(dry run) ");
        }
        Self { data: crate::report::merged([json!({ "gate": gate, "mode": mode }), self.data]), ..self }
    }

    pub(super) fn id(&self) -> String {
        format!("msg_{}", Digest::of_parts(&[self.kind.name().as_bytes(), &self.cause.0]).to_key().simple())
    }

    /// The payload of Standard Webhooks, with the members that Slack shows.
    pub(super) fn body(&self) -> String {
        let lines: Vec<_> = self.lines.iter().map(|line| for_chat(line)).collect();
        let body = json!({ "type": self.kind.name(), "timestamp": self.at, "data": self.data,
            "text": format!("spendgate: {}", lines.join("\n")), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
        body.to_string()
    }
}
