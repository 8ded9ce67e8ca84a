//! Reading and checking the log.

use std::collections::HashSet;

use alloy_primitives::Address;
use uuid::Uuid;

use super::{Gate, Lodged};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::ledger::chain::{self, Entry, Flaw, Verification};
use crate::ledger::{Head, Page};
use crate::record::{Envelope, Record};
use crate::time::Time;

const PAGE_LINES: usize = 512;

/// Which records to read. The default is all, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this payment's.
    pub id: Option<Uuid>,
    /// Only this kind, such as `executed`.
    pub event: Option<String>,
    /// Only decisions with this verdict.
    pub verdict: Option<crate::Verdict>,
    /// Only decisions and imports for this agent.
    pub agent: Option<String>,
    /// Only decisions and imports with this counterparty.
    pub counterparty: Option<Address>,
    /// Only from this time on.
    pub since: Option<Time>,
    /// Only after this sequence number.
    pub after: Option<u64>,
    /// Only before this sequence number.
    pub before: Option<u64>,
    /// Whether to go backwards.
    pub newest_first: bool,
}

impl Filter {
    /// Lines are canonical, and a quote inside a string is escaped, so a member's text is found
    /// only where that member is.
    fn members(&self) -> Vec<String> {
        let member = |name: &str, value: String| format!("\"{name}\":{}", serde_json::Value::from(value));
        let members = [
            self.id.map(|id| member("id", id.to_string())),
            self.event.clone().map(|event| member("event", event)),
            self.verdict.map(|verdict| member("status", verdict.name().to_owned())),
            self.agent.clone().map(|agent| member("agent", agent)),
            self.counterparty.map(|address| member("counterparty", format!("{address:#x}"))),
        ];
        members.into_iter().flatten().collect()
    }

    /// A twin's id is in a member of the same name as the record's own.
    fn fits_envelope(&self, line: &str) -> bool {
        let fits =
            |envelope: Envelope| self.id.is_none_or(|id| envelope.id == Some(id)) && Some(envelope.at) >= self.since;
        (self.id, self.since) == (None, None) || serde_json::from_str(line).is_ok_and(fits)
    }
}

impl Gate {
    /// Shows `visit` each matching line, as stored and with its sequence number, until it returns
    /// false. Nothing is checked, so a damaged ledger can be read too.
    pub fn lines(&self, filter: &Filter, visit: impl FnMut(u64, &str) -> Result<bool>) -> Result<()> {
        self.scan(filter, false, visit)
    }

    fn scan(&self, filter: &Filter, grants_only: bool, mut visit: impl FnMut(u64, &str) -> Result<bool>) -> Result<()> {
        let mut seqs = filter.after.map_or(0, |after| after.saturating_add(1))..filter.before.unwrap_or(u64::MAX);
        if let Some(Ok(Some(payment))) = filter.id.map(|id| self.payment(id)) {
            seqs.start = seqs.start.max(payment.first_step());
        }
        let members = filter.members();
        loop {
            let page = Page { seqs: seqs.clone(), grants_only, newest_first: filter.newest_first, limit: PAGE_LINES };
            let lines = self.core().ledger.lines(&page)?;
            match lines.last() {
                None => return Ok(()),
                Some((last, _)) if filter.newest_first => seqs.end = *last,
                Some((last, _)) => seqs.start = last + 1,
            }
            for (seq, line) in lines {
                if members.iter().all(|member| line.contains(member))
                    && filter.fits_envelope(&line)
                    && !visit(seq, &line)?
                {
                    return Ok(());
                }
            }
        }
    }

    /// The last `limit` records, oldest first, with the ledger's head and the first flaw in those
    /// records or at the checkpoint. Its cost does not grow with the ledger.
    pub fn latest(&self, limit: usize) -> Result<(Vec<Record>, Head, Option<Flaw>)> {
        let ledger = &mut self.core().ledger;
        let mut lines = ledger.lines(&Page { seqs: 0..u64::MAX, grants_only: false, newest_first: true, limit })?;
        lines.reverse();
        let (records, head, flaw) = chain::check_tail(&lines, self.public_key());
        if let Some(flaw) = &flaw {
            ledger.mark_damaged(&flaw.detail)?;
        }
        match ledger.peek(|_| Ok(())) {
            Err(Error::Damaged(detail)) => {
                Ok((records, head, flaw.or(Some(Flaw { seq: None, reason: "checkpoint_mismatch", detail }))))
            }
            other => other.map(|()| (records, head, flaw)),
        }
    }

    /// Up to `limit` grants, newest first.
    pub fn grants(&self, limit: usize) -> Result<Vec<Lodged>> {
        let (mut grants, mut spent) = (Vec::new(), HashSet::new());
        self.scan(&Filter { newest_first: true, ..Filter::default() }, true, |seq, line| {
            let record =
                Record::parse(line).map_err(|cause| Error::Damaged(format!("record {seq} was altered: {cause}")))?;
            match record.event {
                Event::Rechecked(decision) => spent.extend(decision.approved_by.iter().map(|key| (record.id, *key))),
                Event::Approved { grant, .. } => {
                    grants.push(Lodged { consumed: spent.remove(&(record.id, grant.approver_key)), grant: *grant })
                }
                _ => {}
            }
            Ok(grants.len() < limit)
        })?;
        Ok(grants)
    }

    /// Checks every record's hash, link and signature, the checkpoint, and that all state follows
    /// from the records, showing `visit` each entry. A flaw stops the gate until it is mended.
    pub fn verify(&self, visit: impl FnMut(&mut Verification, Entry) -> Result<()>) -> Result<Verification> {
        self.core().ledger.verify(visit)
    }

    /// Like [`Self::verify`], for the records alone.
    pub fn walk(&self, visit: impl FnMut(&mut Verification, Entry) -> Result<()>) -> Result<Verification> {
        self.core().ledger.walk(visit)
    }
}
