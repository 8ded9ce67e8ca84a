//! Who approves, and how many of them a hold needs.

use alloy_primitives::U256;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::document::{self, Section};
use crate::json::Json;

pub const QUORUM_KEYS: &[&str] = &["from", "approvals"];

const ED25519_SPKI_PREFIX: [u8; 12] = alloy_primitives::hex!("302a300506032b6570032100");
const MAX_APPROVERS: usize = 64;

/// From this amount up, this many distinct approvers must sign.
#[derive(Clone, Copy)]
pub struct Quorum {
    pub from: U256,
    pub approvals: u32,
}

/// Empty when the home's approver counts.
pub fn read(policy: &mut Section) -> Vec<String> {
    let only = policy.optional("approverPublicKey", public_key);
    let Some(items) = policy.optional("approvers", document::array) else {
        return only.into_iter().collect();
    };
    if policy.has("approverPublicKey") {
        policy.problem("approverPublicKey", "this cannot go with `approvers`; move the key into that list".to_owned());
    }
    if !(1..=MAX_APPROVERS).contains(&items.len()) {
        policy.problem("approvers", format!("list 1 to {MAX_APPROVERS} keys, or leave `approvers` out"));
        return Vec::new();
    }
    let mut keys = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let message = match public_key(item) {
            Ok(key) if !keys.contains(&key) => {
                keys.push(key);
                continue;
            }
            Ok(key) => format!("{key} is listed twice, and one key signs only once; keep one"),
            Err(message) => message,
        };
        policy.problem(&format!("approvers.{index}"), message);
    }
    keys
}

/// Reads an asset's `quorums`.
pub fn read_quorums<'a>(
    asset: &mut Section<'a, '_>,
    approver_count: usize,
    parse_amount: impl Fn(Json<'a>) -> Result<U256, String>,
) -> Vec<Quorum> {
    let mut quorums = Vec::<Quorum>::new();
    asset.each_object("quorums", QUORUM_KEYS, |entry| {
        let from = entry.required("from", &parse_amount);
        let approvals = entry.required("approvals", |value| approvals(value, approver_count));
        let (Some(from), Some(approvals)) = (from, approvals) else { return };
        if quorums.iter().any(|other| other.from == from || other.from.cmp(&from) != other.approvals.cmp(&approvals)) {
            let message = "beside the earlier entries, a larger amount must need more approvals; mend one of them";
            entry.problem("approvals", message.to_owned());
        } else {
            quorums.push(Quorum { from, approvals });
        }
    });
    quorums
}

/// A number of approvals that can be had. With no key listed, the home's approver gives one.
pub fn approvals(value: Json, approver_count: usize) -> Result<u32, String> {
    match value.number().and_then(|text| text.parse::<u32>().ok()) {
        None | Some(0) => {
            Err(format!("{} will not do; write a whole number from 1 up, without quotes", value.quoted()))
        }
        Some(count) if count as usize > approver_count.max(1) => Err(format!(
            "{count} approvals can never be had, since the policy names {approver_count} distinct keys; list more under `approvers`"
        )),
        Some(count) => Ok(count),
    }
}

/// A key in its one spelling: the decoder takes no other padding or alphabet.
/// The message quotes nothing, in case a private key was pasted.
pub fn public_key(value: Json) -> Result<String, String> {
    let text = value.string().unwrap_or_default();
    let der = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
    match der.strip_prefix(&ED25519_SPKI_PREFIX) {
        Some(key) if key.len() == 32 => Ok(text.trim().to_owned()),
        _ => Err("this is not an Ed25519 public key; paste the 60 characters that `spendgate keygen` prints after `public key:`".to_owned()),
    }
}
