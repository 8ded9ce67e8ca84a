//! How an approver and a remote gate know each other: each signs what it sends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey, Signature};
use crate::time::Time;

/// A GET gives the [`Audience`], and a POST takes an order.
pub(crate) const PATH: &str = "/v1/operator";
const SCHEME: &str = "Approver";
/// How far a request's time may be from the gate's, either way.
const FRESH_SECONDS: u64 = 60;

/// Whom a request is for. One key may keep a ledger of each mode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Audience {
    pub gate: PublicKey,
    pub mode: Mode,
}

impl Audience {
    fn message(&self, time: Time, body: &[u8]) -> String {
        let (gate, mode, body) = (self.gate, self.mode.name(), Digest::of(body));
        format!("spendgate request 1\n{gate}\n{mode}\nPOST\n{PATH}\n{time}\n{body}")
    }
}

/// An approver's signature on one request. As text, it is the `Authorization` header.
#[derive(Clone, Copy)]
pub(crate) struct Proof {
    pub key: PublicKey,
    time: Time,
    signature: Signature,
}

/// An answer, signed by the gate for one request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Vouched {
    answer: Value,
    signature: Signature,
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{SCHEME} {} {} {}", self.key, self.time, self.signature)
    }
}

impl Proof {
    pub(crate) fn sign(audience: &Audience, body: &[u8], key: &PrivateKey, time: Time) -> Self {
        Self { key: key.public(), time, signature: key.sign(audience.message(time, body)) }
    }

    pub(crate) fn read(header: &str) -> Option<Self> {
        let [SCHEME, key, time, signature] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Self { key: key.parse().ok()?, time: time.parse().ok()?, signature: signature.parse().ok()? })
    }

    /// Says what is wrong, unless its key signed this request just now. Whose key that is, is not checked.
    pub(crate) fn check(&self, audience: &Audience, body: &[u8], now: Time) -> Result<(), String> {
        if !self.key.signed(audience.message(self.time, body), &self.signature) {
            return Err("the signature is not for this request to this gate".to_owned());
        }
        if self.time.ms().abs_diff(now.ms()) > FRESH_SECONDS * 1000 {
            return Err(format!("the request is dated {}, and the gate's clock says {now}; set the clocks", self.time));
        }
        Ok(())
    }

    /// What tells it from every other, and when no copy of it is fresh any longer.
    pub(crate) fn mark(&self) -> (Digest, Time) {
        (Digest::of(self.signature.to_string()), self.time.plus_seconds(FRESH_SECONDS))
    }

    fn about(&self, answer: &Value) -> String {
        format!("spendgate answer 1\n{}\n{}", self.signature, Digest::of(json::canonical(answer.clone())))
    }

    pub(crate) fn vouch(&self, answer: Value, gate: &PrivateKey) -> Vouched {
        Vouched { signature: gate.sign(self.about(&answer)), answer }
    }

    /// The answer, if the gate gave it to this request.
    pub(crate) fn open(&self, reply: Value, audience: &Audience) -> Result<Value> {
        let vouched = serde_json::from_value::<Vouched>(reply).ok();
        let vouched = vouched.filter(|vouched| audience.gate.signed(self.about(&vouched.answer), &vouched.signature));
        vouched.map(|vouched| vouched.answer).ok_or_else(|| {
            Error::refused("forged_answer", "the server's answer is not signed by the gate that it claims to be")
        })
    }
}
