//! The log, newest first, a page at a time.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Look;
use super::payment::step;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::ledger::Page;
use crate::report::merged;
use crate::time::Time;

const MOST_ROWS: usize = 40;
const MOST_SCANNED: u64 = 50_000;
const PAGE_LINES: usize = 256;
const CHECKED_RECORDS: usize = 50;
const TEXT_BYTES: usize = 200;
const MOST_LABELS: usize = 8;

/// Which records a search is among.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// Each payment once.
    #[default]
    Payments,
    /// Decisions to hold.
    Held,
    /// Decisions to block.
    Blocked,
    /// Grants and rejections.
    Answers,
    /// Payments whose outcome is unknown now.
    Unknown,
    /// Records about no payment, such as a freeze.
    Gate,
    /// Every record.
    Records,
}

/// What to look for in the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Search {
    /// Among which records.
    pub kind: Kind,
    /// Part of a record, in any letter case, or of the label of an address in it.
    pub text: String,
    /// Only records up to this time.
    pub until: Option<Time>,
    /// Only records before this one: the last page's `next`.
    pub before: Option<u64>,
}

impl Search {
    /// A line is of its kind if it has one of these. A quote inside a string is escaped, so an
    /// agent's words cannot pass for a member.
    fn marks(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Payments if self.text.trim().is_empty() => {
                &[r#""event":"proposed""#, r#""event":"imported""#, r#""event":"anchoring""#]
            }
            Kind::Payments | Kind::Unknown | Kind::Records => &[""],
            Kind::Held => &[r#""status":"needs_approval""#],
            Kind::Blocked => &[r#""status":"block""#],
            Kind::Answers => &[r#""event":"approved""#, r#""event":"rejected""#],
            Kind::Gate => &[r#""id":null"#],
        }
    }
}

/// Whether the latest records are signed and linked, and end where the checkpoint says.
pub(super) fn chain_state(gate: &Gate) -> Result<Value> {
    let (records, head, flaw) = gate.latest(CHECKED_RECORDS)?;
    Ok(
        json!({ "records": head.count, "head": head.hash, "checked": records.len(), "flaw": flaw.map(|flaw| flaw.detail) }),
    )
}

impl Look<'_> {
    /// What a line in lowercase must hold one of.
    fn needles(&self, text: &str) -> Vec<String> {
        let quoted = Value::from(text).to_string();
        let as_stored = quoted.get(1..quoted.len() - 1).unwrap_or_default().to_lowercase();
        let text = text.to_lowercase();
        let labelled =
            self.glossary.labels.iter().filter(|(_, name)| !text.is_empty() && name.to_lowercase().contains(&text));
        let mut labelled: Vec<_> = labelled.map(|(address, name)| (name.len(), format!("{address:x}"))).collect();
        labelled.sort();
        labelled.into_iter().take(MOST_LABELS).map(|(_, address)| address).chain([as_stored]).collect()
    }

    fn row(&self, id: Option<Uuid>, step: Value) -> Result<Value> {
        let payment = id.map(|id| self.ledger.find_payment(id)).transpose()?.flatten();
        Ok(merged([step, json!({ "payment": payment.map(|payment| self.brief(&payment)).transpose()? })]))
    }

    pub(super) fn trail(&self, search: &Search) -> Result<Value> {
        let text = search.text.trim();
        if text.len() > TEXT_BYTES {
            return Err(Error::Usage(format!("a search may be {TEXT_BYTES} bytes long at most")));
        }
        let needles = self.needles(text);
        let has_text = |line: &str| {
            text.is_empty() || {
                let line = if line.is_ascii() { line.to_ascii_lowercase() } else { line.to_lowercase() };
                needles.iter().any(|needle| line.contains(needle))
            }
        };
        let named = text.parse().ok().map(|id| self.ledger.find_payment(id)).transpose()?.flatten();
        let indexed = match search.kind {
            Kind::Unknown => Some(self.in_doubt()?.0.into_iter().map(|id| self.find(id)).collect::<Result<_>>()?),
            Kind::Payments => named.clone().map(|payment| vec![payment]),
            _ => None,
        };
        if let Some(payments) = indexed {
            let mut rows = Vec::new();
            for payment in payments.iter().rev() {
                let line = self.ledger.stored_line(payment.first_step())?;
                if has_text(&line) {
                    rows.push(self.row(Some(payment.id), step(payment.first_step(), &line).1)?);
                }
            }
            return Ok(json!({ "rows": rows, "scanned": 0, "next": null }));
        }

        let start = named.map_or(0, |payment| payment.first_step());
        let end = match (search.before, search.until) {
            (None, Some(until)) => self.ledger.records_by(until)?,
            (before, _) => before.unwrap_or(u64::MAX).min(self.ledger.standing().head.count),
        };
        let (mut rows, mut shown, mut reached) = (Vec::new(), HashSet::new(), end);
        let is_done =
            |rows: &[Value], reached| rows.len() >= MOST_ROWS || end - reached >= MOST_SCANNED || !self.has_time();
        while reached > start && (reached == end || !is_done(&rows, reached)) {
            let page = Page { seqs: start..reached, newest_first: true, limit: PAGE_LINES, ..Page::default() };
            let lines = self.ledger.page(&page)?;
            reached = start;
            for (seq, line) in lines {
                reached = seq;
                if search.marks().iter().any(|mark| line.contains(mark)) && has_text(&line) {
                    let (id, step) = step(seq, &line);
                    let is_altered = step.get("at").is_some_and(Value::is_null);
                    if search.kind != Kind::Payments || id.map_or(is_altered, |id| shown.insert(id)) {
                        rows.push(self.row(id, step)?);
                    }
                    if is_done(&rows, reached) {
                        break;
                    }
                }
            }
        }
        Ok(json!({ "rows": rows, "scanned": end - reached, "next": (reached > start).then_some(reached) }))
    }
}
