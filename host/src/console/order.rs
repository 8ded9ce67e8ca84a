//! What an approver can ask of a gate, and how that is carried out, at home or in a server.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::gate::{Filter, Gate, View, Views};
use crate::grant::Grant;
use crate::keys::PublicKey;
use crate::record::Envelope;
use crate::{json, report};

/// How many records may be written between an approver's last look and the arrival of a freeze.
const MOST_RECORDS_BEHIND: u64 = 200_000;

/// No order can take effect twice, so a copy of a request is worth nothing, at any replica: a
/// grant counts once for one hold, a rejection is final, and a freeze names its place in the ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Order {
    View(View),
    Approve(Box<Grant>),
    Reject {
        id: Uuid,
        note: String,
    },
    Freeze {
        note: String,
        /// The ledger's length when it was asked for.
        after: u64,
    },
}

impl Order {
    /// `by` is the approver who signed for it, if it came from another machine.
    pub(crate) fn carry_out(&self, views: &mut Views, by: Option<PublicKey>) -> Result<Value> {
        let signed = |note: &str| by.map_or_else(|| note.to_owned(), |key| format!("{note} (approver {key})"));
        let gate = views.gate().clone();
        match self {
            Self::View(view) => views.show(view),
            Self::Approve(grant) => gate.approve(grant).map(json::value),
            Self::Reject { id, note } => gate.reject(*id, &signed(note)).map(|payment| report::payment(&payment)),
            Self::Freeze { note, after } => {
                match by.map(|_| frozen_since(&gate, *after)).transpose()?.flatten() {
                    None => gate.freeze(&signed(note))?,
                    Some(true) => {}
                    Some(false) => return Err(stale("the gate was unfrozen after this request was made")),
                }
                Ok(json!({ "frozen": true, "recorded": true }))
            }
        }
    }
}

pub(crate) fn stale(cause: &str) -> Error {
    Error::refused("stale_request", format!("{cause}; ask again"))
}

/// What the last freeze or unfreeze from this record on left, if there was one.
fn frozen_since(gate: &Gate, first: u64) -> Result<Option<bool>> {
    let (filter, mut last) = (Filter { after: first.checked_sub(1), newest_first: true, ..Filter::default() }, None);
    gate.lines(&filter, |seq, line| {
        if seq - first > MOST_RECORDS_BEHIND {
            return Err(stale("the ledger has moved far on since this request was made"));
        }
        let envelope = line.contains("frozen\"").then(|| serde_json::from_str::<Envelope>(line).ok()).flatten();
        last = envelope.and_then(|envelope| match &*envelope.event {
            "frozen" => Some(true),
            "unfrozen" => Some(false),
            _ => None,
        });
        Ok(last.is_none())
    })?;
    Ok(last)
}
