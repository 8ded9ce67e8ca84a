//! Signatures as payments. Typed data is parsed once, judged as the request that does the same, and
//! signed from what was parsed. No module sees it.

mod draft;
mod meaning;
mod typed_data;

use alloy_primitives::{Address, B256, U256};
pub use draft::{Draft, Usage, draft};
pub use meaning::Authorization;
use meaning::{Meaning, TRANSFER};
use serde::{Deserialize, Serialize};
use serde_json::json;
use typed_data::quoted;
pub use typed_data::{TYPED_DATA_BYTES, TypedData};
pub(crate) use typed_data::{address, bytes, object, string, unsigned};

use crate::action::Amount;
use crate::json::{self, Digest};
use crate::request::{Purpose, Request};
use crate::time::Time;

/// The longest that an authorization may stay valid, and so keep budget without being used.
pub const LONGEST_VALIDITY_SECONDS: u64 = 3600;
/// How far a client's clock may be ahead of the gate's.
const CLOCK_SKEW_SECONDS: u64 = 60;

/// An EIP-3009 transfer whose nonce and times the gate chooses when it signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// The token's contract.
    pub token: Address,
    /// The name in the token's EIP-712 domain.
    pub name: String,
    /// The version in that domain.
    pub version: String,
    /// Who is paid.
    pub pay_to: Address,
    /// In base units.
    pub amount: Amount,
    /// For how long after signing it is valid.
    pub valid_seconds: u64,
}

/// What a request asks to have signed, in place of a transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signing {
    /// Typed data, exactly.
    TypedData {
        /// Whose signature is asked for.
        wallet: Address,
        /// What is signed.
        #[serde(serialize_with = "as_text")]
        data: Box<TypedData>,
    },
    /// An offer from an x402 challenge.
    Offer(Box<Offer>),
}

/// Records are searched by their members' names, so an agent's own names must stay inside a string.
fn as_text<S: serde::Serializer>(data: &TypedData, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&json::canonical(json::value(data)))
}

impl TypedData {
    /// The request to have `wallet` sign it. With no `epoch`, an authorization's nonce is one.
    pub fn request(
        self,
        chain_id: u64,
        wallet: Address,
        agent: &str,
        epoch: Option<&str>,
        now: Time,
    ) -> Result<Request, String> {
        let meaning = Meaning::of(&self, chain_id, wallet)?;
        let mut purpose = Purpose::new(agent, Some("eth_signTypedData_v4"), epoch);
        if let Meaning::Transfer { authorization, .. } = &meaning {
            authorization.check_bound(now)?;
            purpose.epoch.get_or_insert_with(|| authorization.nonce.to_string());
        }
        let signing = Some(Signing::TypedData { wallet, data: Box::new(self) });
        Ok(Request { signing, ..meaning.request(chain_id) }.because(purpose))
    }
}

impl Authorization {
    fn check_bound(&self, now: Time) -> Result<(), String> {
        let latest = now.seconds() + LONGEST_VALIDITY_SECONDS;
        match self.valid_before {
            before if before.0 > U256::from(latest + CLOCK_SKEW_SECONDS) => Err(format!(
                "an authorization may be valid for {LONGEST_VALIDITY_SECONDS} seconds at most; `validBefore` is {before}, so give {latest} or less"
            )),
            before if before <= self.valid_after => Err("`validBefore` must be later than `validAfter`".to_owned()),
            _ => Ok(()),
        }
    }
}

impl Offer {
    /// The request to pay it, for the caller to give a purpose.
    pub fn request(self, chain_id: u64) -> Request {
        let authorization = self.authorization(Address::ZERO, B256::ZERO, 0);
        let judged = Meaning::Transfer { token: self.token, authorization }.request(chain_id);
        Request { signing: Some(Signing::Offer(Box::new(self))), ..judged }
    }

    fn authorization(&self, from: Address, nonce: B256, now_seconds: u64) -> Authorization {
        let valid_before = Amount(U256::from(now_seconds.saturating_add(self.valid_seconds)));
        Authorization { from, to: self.pay_to, value: self.amount, valid_after: Amount::default(), valid_before, nonce }
    }

    fn typed_data(&self, chain_id: u64, authorization: &Authorization) -> Result<TypedData, String> {
        let members = TRANSFER.split(['(', ',', ')']).filter_map(|member| member.split_once(' '));
        let members: Vec<_> = members.map(|(kind, name)| json!({ "name": name, "type": kind })).collect();
        TypedData::try_from(json!({
            "types": { "TransferWithAuthorization": members },
            "primaryType": "TransferWithAuthorization",
            "domain": { "name": self.name, "version": self.version, "chainId": chain_id, "verifyingContract": self.token },
            "message": authorization,
        }))
    }
}

impl Signing {
    /// What tells it from another signature with the same effects. An offer's validity is left out,
    /// so that a retry on a fresh challenge gets the first signature.
    pub fn digest(&self) -> Digest {
        Digest::of(json::canonical(match self {
            Self::TypedData { wallet, data } => json!(["typed-data", wallet, data.hash()]),
            Self::Offer(offer) => json!(["offer", offer.name, offer.version]),
        }))
    }

    /// All of it, for an approver. The text in quotes is the agent's.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::TypedData { data, .. } => data.lines(),
            Self::Offer(offer) => vec![
                "type: TransferWithAuthorization (EIP-3009), for an x402 offer".to_owned(),
                format!("domain.name: {}", quoted(&offer.name)),
                format!("domain.version: {}", quoted(&offer.version)),
                format!("domain.verifyingContract: {}", offer.token),
                format!("message.to: {}", offer.pay_to),
                format!("message.value: {}", offer.amount),
                format!("message.validBefore: {} seconds after signing", offer.valid_seconds),
            ],
        }
    }
}
