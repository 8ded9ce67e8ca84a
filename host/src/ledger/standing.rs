//! What the whole log adds up to, apart from its payments.

use std::collections::BTreeMap;

use alloy_primitives::Address;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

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

/// The nonces of one wallet on one chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Nonces {
    /// Each nonce below this was seen to be used.
    pub used: u64,
    /// Those that open payments have signed with.
    pub open: BTreeMap<u64, Uuid>,
}

/// The latest attempt to publish the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastAnchor {
    pub id: Uuid,
    pub at: Time,
    /// Whether it failed, or anything but its own steps was recorded since.
    pub is_behind: bool,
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
    /// By chain and wallet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    nonces: BTreeMap<String, Nonces>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<LastAnchor>,
    pub(super) grand: GrandTotals,
    /// A keyed sum over the rows of payments that can lapse or are open. A row's seal shows only
    /// that it was once true; this shows that no older copy has been put back.
    pub(super) pending: alloy_primitives::U256,
    /// In a database, the last change to the shared files as of the last record. It follows from no record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shared: Option<Head>,
}

fn account(chain_id: u64, wallet: Address) -> String {
    format!("{chain_id}:{wallet:#x}")
}

impl Nonces {
    /// The first that is free, where the node counts `onchain` transactions.
    pub(crate) fn next(&self, onchain: u64) -> u64 {
        let first = onchain.max(self.used);
        (first..u64::MAX).find(|nonce| !self.open.contains_key(nonce)).unwrap_or(first)
    }

    fn release(&mut self, id: Uuid, is_used: bool) {
        for (nonce, _) in self.open.extract_if(.., |_, holder| *holder == id) {
            if is_used {
                self.used = self.used.max(nonce.saturating_add(1));
            }
        }
    }
}

impl Standing {
    pub(crate) fn nonces(&self, chain_id: u64, wallet: Address) -> Nonces {
        self.nonces.get(&account(chain_id, wallet)).cloned().unwrap_or_default()
    }

    fn follow_payment(&mut self, id: Uuid, record: &Record) {
        let mut release = |is_used| self.nonces.values_mut().for_each(|nonces| nonces.release(id, is_used));
        match &record.event {
            Event::Executed { .. } | Event::Anchored { .. } | Event::Failed { .. } => release(true),
            Event::Resolved { paid, .. } => release(*paid),
            Event::Signed { transaction, .. } => {
                let nonces = self.nonces.entry(account(transaction.chain_id, transaction.wallet)).or_default();
                nonces.open.insert(transaction.nonce, id);
            }
            Event::Anchoring { .. } => self.anchor = Some(LastAnchor { id, at: record.at, is_behind: false }),
            _ => {}
        }
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.head = Head { count: record.seq + 1, hash: Some(record.hash) };
        self.at = record.at;
        record.id.into_iter().for_each(|id| self.follow_payment(id, record));
        if let Some(anchor) = &mut self.anchor {
            anchor.is_behind |= record.id != Some(anchor.id)
                || matches!(
                    record.event,
                    Event::Failed { .. } | Event::Lapsed {} | Event::Resolved { paid: false, .. }
                );
        }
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
