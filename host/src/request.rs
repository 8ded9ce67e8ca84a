//! What an agent asks for, exactly as it spelled it. Only a module gives it meaning.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::json::Digest;
use crate::signing::Signing;

const NAME_BYTES: usize = 1024;
const REASON_BYTES: usize = 8 * 1024;
/// 128 KiB of calldata in hex, which is the most that nodes relay.
const CALL_BYTES: usize = 256 * 1024 + 2;

/// How to read an amount that names no unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AmountStyle {
    /// `1` is one base unit and `1.0` one whole unit.
    #[default]
    BaseUnits,
    /// `1` is one whole unit.
    WholeUnits,
    /// The text of a JSON number, which must be an integer of base units.
    JsonNumber,
}

/// What to call at a contract.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Payload {
    /// Hex calldata.
    Calldata(String),
    /// A function with its arguments.
    NamedCall {
        /// A bare name or a full signature.
        function: String,
        /// A JSON array, as text.
        arguments: Option<String>,
    },
}

/// Who wants a payment and why. With the action it makes up the idempotency key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    /// The agent's name.
    pub agent: String,
    /// The agent's own words. They change no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Names one occurrence of a payment that recurs, such as an invoice number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<String>,
}

impl Purpose {
    /// An empty reason or epoch counts as not given.
    pub fn new(agent: impl Into<String>, reason: Option<&str>, epoch: Option<&str>) -> Self {
        let given = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(str::to_owned);
        Self { agent: agent.into(), reason: given(reason), epoch: given(epoch) }
    }

    /// Whether anything tells this payment from an equal one made later.
    pub fn is_stated(&self) -> bool {
        [&self.reason, &self.epoch].into_iter().flatten().any(|text| !text.trim().is_empty())
    }
}

/// A request for one payment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// The chain's id in decimal.
    pub chain_id: String,
    /// The recipient, or the contract to call.
    pub to: String,
    /// With a payload, the native value sent along.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// How to read `amount`.
    pub amount_style: AmountStyle,
    /// The token's contract; none for the native coin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// `value_transfer` (the default), `allowance`, `trade` or `external_payment`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// Who an allowance is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spender: Option<String>,
    /// Makes this a contract call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// The gate needs one. Without it a request can be judged but has no key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    /// Makes this a request for a signature that does what the other fields say. No module sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing: Option<Signing>,
}

impl Request {
    /// A transfer of the native coin. Set `token` for another asset.
    pub fn transfer(chain_id: u64, to: impl Into<String>, amount: impl Into<String>) -> Self {
        Self { chain_id: chain_id.to_string(), to: to.into(), amount: Some(amount.into()), ..Self::default() }
    }

    /// The same request, made for this purpose.
    pub fn because(self, purpose: Purpose) -> Self {
        Self { purpose: Some(purpose), ..self }
    }

    /// A module's hash of the decision, bound to the signature asked for so that no key covers two.
    pub(crate) fn keyed(&self, hash: Digest) -> Digest {
        self.signing.as_ref().map_or(hash, |signing| Digest::of_parts(&[&hash.0, &signing.digest().0]))
    }

    pub(crate) fn agent(&self) -> &str {
        self.purpose.as_ref().map_or("", |purpose| &purpose.agent)
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.purpose.as_ref()?.reason.as_deref()
    }

    /// Surrounding spaces do not make an epoch a different one.
    pub(crate) fn epoch(&self) -> &str {
        self.purpose.as_ref().and_then(|purpose| purpose.epoch.as_deref()).map_or("", str::trim)
    }

    /// Refuses a request that is too large to judge or record.
    pub fn check_size(&self) -> Result<()> {
        let (function, call) = match &self.payload {
            None => (None, None),
            Some(Payload::Calldata(data)) => (None, Some(data)),
            Some(Payload::NamedCall { function, arguments }) => (Some(function), arguments.as_ref()),
        };
        let purpose = self.purpose.as_ref();
        let fields = [
            ("chain id", Some(&self.chain_id), NAME_BYTES),
            ("recipient", Some(&self.to), NAME_BYTES),
            ("amount", self.amount.as_ref(), NAME_BYTES),
            ("token", self.token.as_ref(), NAME_BYTES),
            ("action", self.class.as_ref(), NAME_BYTES),
            ("spender", self.spender.as_ref(), NAME_BYTES),
            ("function", function, NAME_BYTES),
            ("call", call, CALL_BYTES),
            ("agent", purpose.map(|purpose| &purpose.agent), NAME_BYTES),
            ("reason", purpose.and_then(|purpose| purpose.reason.as_ref()), REASON_BYTES),
            ("epoch", purpose.and_then(|purpose| purpose.epoch.as_ref()), NAME_BYTES),
        ];
        fields.into_iter().try_for_each(|(name, text, limit)| match text.map_or(0, String::len) {
            size if size > limit => Err(Error::Usage(format!("the {name} is {size} bytes long; the limit is {limit}"))),
            _ => Ok(()),
        })
    }
}
