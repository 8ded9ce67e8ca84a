//! A grant: one approver's signed, time-limited consent to one held payment.

use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::decision::{Decision, Verdict};
use crate::error::{Error, Result};
use crate::files;
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey, Signature};
use crate::record::{Envelope, Record};
use crate::time::Time;

/// What to tell whoever meets a hold that nobody can lift.
pub const NO_APPROVER: &str =
    "this gate has no approver yet; the operator sets one up with `spendgate keygen --approver`";
/// Keeps a grant's signature from being good for anything else that the key signs.
const CONTEXT: &str = "spendgate grant 1\n";
/// How far an approver's clock may run ahead of the gate's.
const SKEW_SECONDS: u64 = 60;

/// What an approver is shown, and so what a grant covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The gate that holds the payment.
    pub gate: PublicKey,
    /// The payment.
    pub id: Uuid,
    /// The hash of the record that put it on hold, which covers everything below.
    pub record_hash: Digest,
    /// The decision to hold it.
    pub decision: Decision,
    /// When it was held.
    pub since: Time,
    /// When it lapses if nobody approves.
    pub expires_at: Time,
}

impl Hold {
    /// Finds a payment's latest hold among exported records, on a machine that has no ledger.
    ///
    /// Whoever carried the file cannot gain by changing it: a grant names the hash of the record
    /// that was shown, and the gate accepts it for that record alone.
    pub fn from_export(path: &Path, id: Uuid) -> Result<Self> {
        let text = files::read_text(path, 64 << 20)?;
        Self::from_lines(text.lines(), id)
            .map_err(|cause| Error::Usage(format!("{} has no usable hold on payment {id}: {cause}", path.display())))
    }

    /// Like [`Self::from_export`], from lines that came any other way.
    pub(crate) fn from_lines<'a>(lines: impl Iterator<Item = &'a str>, id: Uuid) -> Result<Self, String> {
        let mut hold = Err("export one with `spendgate receipts --id ID --jsonl`");
        for line in lines.map(str::trim).filter(|line| !line.is_empty()) {
            let record = Record::parse(line)?;
            let Some(decision) = record.event.decision().filter(|_| record.id == Some(id)) else { continue };
            let gate = serde_json::from_str::<Envelope>(line).ok().and_then(|envelope| envelope.gate);
            hold = match gate.zip(decision.expires_at) {
                Some((gate, expires_at)) if decision.verdict == Verdict::NeedsApproval && !decision.clears() => {
                    Ok(Self {
                        gate,
                        id,
                        record_hash: record.hash,
                        decision: decision.clone(),
                        since: record.at,
                        expires_at,
                    })
                }
                _ => Err("it is not held"),
            };
        }
        hold.map_err(str::to_owned)
    }
}

/// An approver's consent. Its JSON form is the grant file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grant {
    /// The gate that may spend it.
    pub gate: PublicKey,
    /// The payment's id.
    pub decision_id: Uuid,
    /// What may be done.
    pub action_hash: Digest,
    /// The record that the approver was shown.
    pub record_hash: Digest,
    /// The reasons for the hold that the approver accepts.
    pub reasons: Vec<String>,
    /// The policy that held it.
    pub policy_version: String,
    /// When it was signed.
    pub issued_at: Time,
    /// When it stops counting.
    pub expires_at: Time,
    /// A label. Only the key says who approved.
    pub approver: String,
    /// The key that signed.
    pub approver_key: PublicKey,
    /// Over a fixed prefix and the canonical JSON of the other fields.
    pub signature: Option<Signature>,
}

impl Grant {
    /// Approves a hold, for as long as the policy let the hold itself last.
    pub fn sign(hold: &Hold, approver: &str, key: &PrivateKey, now: Time) -> Self {
        let lifetime_seconds = hold.expires_at.seconds().saturating_sub(hold.since.seconds());
        let mut grant = Self {
            gate: hold.gate,
            decision_id: hold.id,
            action_hash: hold.decision.action_hash,
            record_hash: hold.record_hash,
            reasons: hold.decision.reasons.clone(),
            policy_version: hold.decision.policy_version.clone(),
            issued_at: now,
            expires_at: now.plus_seconds(lifetime_seconds),
            approver: crate::text::clipped(approver, 200),
            approver_key: key.public(),
            signature: None,
        };
        grant.signature = Some(key.sign(grant.message()));
        grant
    }

    fn message(&self) -> String {
        let mut fields = json::value(self);
        fields.as_object_mut().map(|fields| fields.remove("signature"));
        CONTEXT.to_owned() + &json::canonical(fields)
    }

    /// Whether the key that it names signed it as it stands.
    pub fn is_signed(&self) -> bool {
        self.signature.is_some_and(|signature| self.approver_key.signed(self.message(), &signature))
    }

    /// Reads a grant file.
    pub fn read(path: &Path) -> Result<Self> {
        let grant = serde_json::from_str(&files::read_text(path, 1 << 20)?);
        grant.map_err(|error| Error::Usage(format!("{} is not a grant: {error}", path.display())))
    }

    /// Writes a grant file.
    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, format!("{:#}\n", json::value(self)))
    }

    /// Refuses a grant that does not approve this hold now, under these approvers and this
    /// longest lifetime.
    pub(crate) fn check(&self, hold: &Hold, approvers: &[PublicKey], ttl_seconds: u64, now: Time) -> Result<()> {
        let refuse = |code, message: &str| Err(Error::refused(code, message));
        if (self.gate, self.decision_id, self.action_hash, self.record_hash, &self.reasons)
            != (hold.gate, hold.id, hold.decision.action_hash, hold.record_hash, &hold.decision.reasons)
        {
            return refuse("grant_action_mismatch", "the grant is for another gate, payment or hold");
        }
        if self.expires_at.min(self.issued_at.plus_seconds(ttl_seconds)) <= now {
            return refuse("grant_expired", "the grant has expired");
        }
        if self.issued_at > now.plus_seconds(SKEW_SECONDS) {
            return refuse("grant_not_yet_valid", "the grant is dated in the future; check the approver's clock");
        }
        if self.signature.is_none() {
            return refuse("grant_unsigned", "the grant has no signature");
        }
        if !self.is_signed() {
            return refuse("grant_bad_signature", "the grant was changed after it was signed");
        }
        if approvers.is_empty() {
            return refuse("no_approver", NO_APPROVER);
        }
        if !approvers.contains(&self.approver_key) {
            let key = self.approver_key;
            return refuse("grant_bad_signature", &format!("the key {key} is not one of this gate's approvers"));
        }
        Ok(())
    }
}
