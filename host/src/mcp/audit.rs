//! The latest records, in keeperguard's form.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::action::Amount;
use crate::decision::Verdict;
use crate::error::Result;
use crate::event::{Ending, Event, Receipt};
use crate::gate::{Filter, Gate};
use crate::json::Digest;
use crate::ledger::Head;
use crate::payment::Payment;
use crate::record::{Envelope, Record};
use crate::report::merged;
use crate::text::clipped;

const USUAL_RECORDS: usize = 20;
const MOST_RECORDS: usize = 500;
/// How far back a shared gate looks for one agent's payments.
const SEARCHED_RECORDS: u64 = 10_000;
const DETAIL_BYTES: usize = 500;

/// keeperguard's name for a step where it had one, with what the step said.
fn step(event: &Event, payment: Option<&Payment>) -> (&'static str, String, Option<Receipt>) {
    let with = |phase, detail: &str, receipt: &Receipt| (phase, detail.to_owned(), Some(receipt.clone()));
    let bare = |phase, detail: &str| (phase, detail.to_owned(), None);
    match event {
        Event::Proposed(decision) | Event::Rechecked(decision) => match decision.verdict {
            _ if decision.clears() => bare("reserved", ""),
            Verdict::Block => bare("refused", &decision.problems().join("; ")),
            _ => bare("held", &decision.problems().join("; ")),
        },
        Event::Sending { .. } => bare("simulated", ""),
        Event::Sent { receipt, .. } => with("broadcast", "", receipt),
        Event::Executed { receipt, .. } => with("settled", "", receipt),
        Event::Failed { detail, .. } if payment.is_some_and(|payment| payment.attempts.is_none()) => {
            bare("reverted", detail)
        }
        Event::Failed { detail, receipt } | Event::Resolved { paid: false, detail, receipt } => {
            with("failed", detail, receipt)
        }
        Event::Resolved { detail, receipt, .. } => with("settled", detail, receipt),
        Event::Unknown { detail, receipt } => with("unknown", detail, receipt),
        Event::Replayed {} => ("replayed", String::new(), payment.map(|payment| payment.receipt.clone())),
        Event::Imported(old) => {
            let phase = match old.ending {
                Ending::Settled => "settled",
                Ending::Unknown => "unknown",
                Ending::Failed => "failed",
            };
            with(phase, &format!("imported; made at {}", old.made_at), &old.receipt)
        }
        Event::Refused { detail, .. } | Event::Rejected { detail } => bare("refused", detail),
        Event::Unsent { detail } => bare("reserved", detail),
        Event::Approved { .. } => bare("approved", ""),
        Event::Lapsed {} => bare("lapsed", ""),
        Event::Frozen { detail } | Event::Recovered { detail, .. } => bare("frozen", detail),
        Event::Unfrozen { detail } => bare("unfrozen", detail),
        Event::LogImported { tool, records, .. } => bare("imported", &format!("{records} records of {tool}")),
        Event::Activated { policy_version, .. } => bare("activated", policy_version),
        Event::Trusted { .. } => bare("trusted", ""),
        _ => bare("noted", ""),
    }
}

fn subject(payment: &Payment) -> Value {
    let (proposal, effect) = (payment.decision.as_ref().map(|decision| &decision.proposal), payment.effects.first());
    let native = payment.effects.iter().filter(|effect| effect.asset.token.is_none());
    json!({
        "id": payment.id, "agent": payment.agent, "decisionHash": payment.decision_hash, "idempotencyKey": payment.idempotency_key(),
        "chainId": proposal.and_then(|proposal| proposal.chain_id).or(effect.map(|effect| effect.chain_id)),
        "target": proposal.map(|proposal| clipped(&proposal.to, 100)).or(effect.map(|effect| effect.counterparty.to_string())),
        "valueWei": native.fold(Amount::default(), |sum, effect| sum.saturating_add(effect.amount)),
        "summary": clipped(&payment.consequences().join("; "), DETAIL_BYTES),
    })
}

/// An agent's latest steps, oldest first, each with the hash of the record before it.
fn own_records(gate: &Gate, agent: &str, head: Head, limit: usize) -> Result<Vec<(Record, Option<Digest>)>> {
    let (after, mut seqs) = (head.count.checked_sub(SEARCHED_RECORDS), BTreeSet::new());
    gate.lines(
        &Filter { agent: Some(agent.to_owned()), after, newest_first: true, ..Filter::default() },
        |_, line| {
            let id = Record::parse(line).ok().and_then(|record| record.id);
            seqs.extend(
                id.and_then(|id| gate.payment_of(agent, id).ok()).into_iter().flat_map(|payment| payment.steps),
            );
            Ok(seqs.len() < limit)
        },
    )?;
    let mut records = Vec::new();
    for seq in seqs {
        gate.lines(&Filter { after: seq.checked_sub(1), before: Some(seq + 1), ..Filter::default() }, |_, line| {
            let prev = serde_json::from_str::<Envelope>(line).ok().and_then(|envelope| envelope.prev);
            records.extend(Record::parse(line).ok().map(|record| (record, prev)));
            Ok(false)
        })?;
    }
    Ok(records)
}

/// Given an agent, only the steps of that agent's payments.
pub(super) fn latest(gate: &Gate, agent: Option<&str>, limit: Option<usize>) -> Result<Value> {
    let limit = match limit.unwrap_or(USUAL_RECORDS) {
        0 => MOST_RECORDS,
        limit => limit.min(MOST_RECORDS),
    };
    // One more than is shown, for the first one's `prevHash`.
    let (records, head, flaw) = gate.latest(limit + 1)?;
    let checked = records.len();
    let mut prev = None;
    let records = match agent {
        Some(agent) => own_records(gate, agent, head, limit)?,
        None => records
            .into_iter()
            .map(|record| (prev.replace(record.hash), record))
            .map(|(prev, record)| (record, prev))
            .collect(),
    };
    let (mut payments, mut shown) = (HashMap::new(), Vec::new());
    for (Record { seq, at, id, event, hash }, prev) in &records {
        let payment = id.and_then(|id| payments.entry(id).or_insert_with(|| gate.payment(id).ok().flatten()).as_ref());
        let (phase, detail, receipt) = step(event, payment);
        let detail = (!detail.is_empty()).then(|| json!({ "detail": clipped(&detail, DETAIL_BYTES) }));
        let prev = prev.map_or_else(|| "genesis".to_owned(), |prev| prev.to_string());
        let own = json!({ "phase": phase, "seq": seq, "ts": at, "prevHash": prev, "hash": hash });
        shown.push(merged([json!(payment.map(subject)), json!(receipt), json!(detail), own]));
    }
    let chain = match flaw {
        None => json!({ "ok": true, "count": head.count, "checked": checked }),
        Some(flaw) => json!({ "ok": false, "brokenAt": flaw.seq.unwrap_or(head.count), "reason": flaw.detail }),
    };
    let is_cut_short = agent.is_some() && shown.len() < limit && head.count > SEARCHED_RECORDS;
    let note = format!(
        "Only payments begun in the gate's last {SEARCHED_RECORDS} records are here, so one that is missing may have been made. To find out, repeat its call unchanged."
    );
    let records = shown.split_off(shown.len().saturating_sub(limit));
    Ok(merged([
        json!({ "chain": chain, "total": head.count, "records": records }),
        json!(is_cut_short.then(|| json!({ "note": note }))),
    ]))
}
