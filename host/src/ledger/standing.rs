//! What the whole log adds up to, apart from its payments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checkpoint::Head;
use super::totals::GrandTotals;
use crate::event::Event;
use crate::json::Digest;
use crate::record::Record;
use crate::time::Time;

/// How much of a predecessor's log has been taken over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Imported {
    pub records: u64,
    pub head: Digest,
    pub file: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub head: Head,
    /// The last record's time.
    pub at: Time,
    /// The operator's words, while the gate is frozen.
    pub frozen: Option<String>,
    /// The policy version of the latest decision or activation.
    pub policy_version: Option<String>,
    /// By the hash of each log's first record.
    pub imports: BTreeMap<Digest, Imported>,
    pub(super) grand: GrandTotals,
    /// A keyed sum over the rows of payments that can lapse or are open. A row's seal shows only
    /// that it was once true; this shows that no older copy has been put back.
    pub(super) pending: alloy_primitives::U256,
}

impl Standing {
    pub(super) fn apply(&mut self, record: &Record) {
        self.head = Head { count: record.seq + 1, hash: Some(record.hash) };
        self.at = record.at;
        match &record.event {
            Event::Proposed(decision) | Event::Rechecked(decision) => {
                self.policy_version.get_or_insert_default().clone_from(&decision.policy_version);
            }
            Event::Activated { policy_version, .. } => self.policy_version = Some(policy_version.clone()),
            Event::Frozen { detail } | Event::Recovered { detail, .. } => self.frozen = Some(detail.clone()),
            Event::Unfrozen { .. } => self.frozen = None,
            Event::LogImported { first, head, records, file, bytes, .. } => {
                self.imports
                    .insert(*first, Imported { records: *records, head: *head, file: file.clone(), bytes: *bytes });
            }
            _ => {}
        }
    }
}
