//! The wire forms of x402, versions 1 and 2: a challenge in, a payment header out.

use std::collections::BTreeMap;

use alloy_primitives::hex;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::action::Amount;
use crate::json::without_bom;
use crate::request::Request;
use crate::signing::{Authorization, LONGEST_VALIDITY_SECONDS, Offer, address, object, string};
use crate::text::clipped;

/// The most text that is read as a challenge.
pub const CHALLENGE_BYTES: usize = 256 * 1024;
const MOST_OFFERS: usize = 64;
const NAME_BYTES: usize = 256;
const CHALLENGE_HEADER: &str = "payment-required";

/// Version 1 gives networks by name.
#[rustfmt::skip]
const NETWORKS: [(&str, u64); 24] = [
    ("abstract", 2741), ("abstract-testnet", 11_124), ("avalanche", 43_114), ("avalanche-fuji", 43_113),
    ("base", 8453), ("base-sepolia", 84_532), ("celo", 42_220), ("educhain", 41_923), ("ethereum", 1), ("flare", 14),
    ("iotex", 4689), ("megaeth", 4326), ("monad", 143), ("monad-testnet", 10_143), ("peaq", 3338), ("polygon", 137),
    ("polygon-amoy", 80_002), ("sei", 1329), ("sei-testnet", 1328), ("sepolia", 11_155_111),
    ("skale-base-sepolia", 324_705_682), ("stable", 988), ("stable-testnet", 2201), ("story", 1514),
];

/// What a server asks for in a 402 response.
#[derive(Debug)]
pub struct Challenge {
    is_v1: bool,
    ways: Vec<Way>,
    resource: Option<Box<RawValue>>,
    extensions: Option<Box<RawValue>>,
}

/// An offer that the gate could sign.
#[derive(Debug)]
pub struct Way {
    chain_id: u64,
    network: String,
    offer: Offer,
    /// Version 2 has the client repeat the offer as the server wrote it.
    as_written: Box<RawValue>,
}

/// The HTTP header that pays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// `PAYMENT-SIGNATURE`, or `X-PAYMENT` in version 1.
    pub name: &'static str,
    /// Its value.
    pub value: String,
    /// In Unix seconds: from when the token refuses it.
    pub valid_before: Amount,
}

/// The JSON in a response's body, its `PAYMENT-REQUIRED` header, that header's value or all of it.
fn unwrapped(text: &str) -> Result<String, String> {
    let text = without_bom(text).trim();
    if text.starts_with('{') {
        return Ok(text.to_owned());
    }
    let named = text.lines().filter_map(|line| line.split_once(':'));
    let mut headers = named.filter(|(name, _)| name.eq_ignore_ascii_case(CHALLENGE_HEADER)).map(|(_, value)| value);
    let encoded = match (headers.next(), headers.next()) {
        (Some(_), Some(_)) => return Err("the response has two PAYMENT-REQUIRED headers".to_owned()),
        (None, _) if text.starts_with("HTTP/") => {
            let body = text.split_once("\n\r\n{").or_else(|| text.split_once("\n\n{"));
            let absent = "the response has no PAYMENT-REQUIRED header and no JSON body";
            return body.map(|(_, rest)| format!("{{{rest}")).ok_or_else(|| absent.to_owned());
        }
        (value, _) => value.unwrap_or(text),
    };
    let encoded: String = encoded.split_ascii_whitespace().collect();
    let decoded = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok().filter(|bytes| !bytes.is_empty());
    decoded.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        "the challenge is neither JSON nor base64; give the 402 response's PAYMENT-REQUIRED header or its body"
            .to_owned()
    })
}

impl Challenge {
    /// Reads a challenge, keeping the offers that can be signed on a chain that `is_served`.
    pub fn parse(text: &str, is_served: impl Fn(u64) -> bool) -> Result<Self, String> {
        if text.len() > CHALLENGE_BYTES {
            return Err(format!("the challenge is over the limit of {CHALLENGE_BYTES} bytes"));
        }
        let text = unwrapped(text)?;
        let members = object(&text, "the challenge")?;
        let is_v1 = match members.get("x402Version").map(|raw| raw.get()) {
            Some("1") => true,
            Some("2") => false,
            _ => return Err("the challenge's `x402Version` must be 1 or 2".to_owned()),
        };
        let offers = members.get("accepts").and_then(|raw| serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok());
        let offers = offers.filter(|offers| (1..=MOST_OFFERS).contains(&offers.len()));
        let offers = offers.ok_or_else(|| format!("the challenge's `accepts` must list 1 to {MOST_OFFERS} offers"))?;
        let (mut ways, mut faults) = (Vec::new(), Vec::new());
        for (number, offer) in (1..).zip(offers) {
            match Way::read(offer, is_v1) {
                Ok(way) if is_served(way.chain_id) => ways.push(way),
                Ok(way) => faults.push(format!("offer {number}: the gate has no node for chain {}", way.chain_id)),
                Err(fault) => faults.push(format!("offer {number}: {fault}")),
            }
        }
        if ways.is_empty() {
            return Err(format!("the challenge has no offer that can be paid: {}", clipped(&faults.join("; "), 1000)));
        }
        let echoed = |name| members.get(name).map(|raw| (*raw).to_owned());
        Ok(Self { is_v1, ways, resource: echoed("resource"), extensions: echoed("extensions") })
    }

    /// In the server's order. Never empty.
    pub fn ways(&self) -> &[Way] {
        &self.ways
    }

    pub(super) fn header(&self, way: &Way, authorization: &Authorization, signature: &[u8]) -> Header {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct V2<'a> {
            x402_version: u8,
            #[serde(skip_serializing_if = "Option::is_none")]
            resource: Option<&'a RawValue>,
            accepted: &'a RawValue,
            payload: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            extensions: Option<&'a RawValue>,
        }
        let payload = json!({ "signature": hex::encode_prefixed(signature), "authorization": authorization });
        let (name, text) = if self.is_v1 {
            let payment = json!({ "x402Version": 1, "scheme": "exact", "network": way.network, "payload": payload });
            ("X-PAYMENT", payment.to_string())
        } else {
            let (resource, extensions) = (self.resource.as_deref(), self.extensions.as_deref());
            let payment = V2 { x402_version: 2, resource, accepted: &way.as_written, payload, extensions };
            ("PAYMENT-SIGNATURE", serde_json::to_string(&payment).unwrap_or_default())
        };
        Header { name, value: STANDARD.encode(text), valid_before: authorization.valid_before }
    }
}

fn text_of(members: &BTreeMap<String, &RawValue>, name: &str) -> Result<String, String> {
    let text = members.get(name).and_then(|raw| string(raw)).filter(|text| (1..=NAME_BYTES).contains(&text.len()));
    text.ok_or_else(|| format!("`{name}` must be a string of 1 to {NAME_BYTES} bytes"))
}

fn chain_of(network: &str) -> Option<u64> {
    match network.strip_prefix("eip155:") {
        Some(digits) => digits.parse().ok().filter(|id: &u64| id.to_string() == digits),
        None => NETWORKS.iter().find(|(name, _)| *name == network).map(|(_, id)| *id),
    }
}

impl Way {
    fn read(raw: &RawValue, is_v1: bool) -> Result<Self, String> {
        let members = object(raw.get(), "it")?;
        let text = |name| text_of(&members, name);
        let (scheme, network) = (text("scheme")?, text("network")?);
        if scheme != "exact" {
            return Err(format!("its scheme is `{scheme}`, not `exact`"));
        }
        let chain_id =
            chain_of(&network).ok_or_else(|| format!("`{network}` is no EVM network that the gate knows"))?;
        // Clients differ on which of the two they read, so an offer may not say two things.
        let (own, other) = if is_v1 { ("maxAmountRequired", "amount") } else { ("amount", "maxAmountRequired") };
        let amount = text(own)?;
        if members.get(other).is_some_and(|raw| string(raw).as_ref() != Some(&amount)) {
            return Err("its `amount` and `maxAmountRequired` differ".to_owned());
        }
        let extra = object(members.get("extra").map_or("{}", |raw| raw.get()), "`extra`")?;
        if extra.get("assetTransferMethod").is_some_and(|raw| string(raw).as_deref() != Some("eip3009")) {
            return Err("its `assetTransferMethod` is not `eip3009`".to_owned());
        }
        let domain = |name| text_of(&extra, name).map_err(|fault| format!("in `extra`, {fault}"));
        let address = |name| address(&text(name)?).ok_or_else(|| format!("`{name}` is not an address"));
        let timeout = members.get("maxTimeoutSeconds").and_then(|raw| raw.get().parse::<f64>().ok());
        let timeout = timeout.filter(|seconds| *seconds >= 1.0).ok_or("`maxTimeoutSeconds` must be 1 or more")?;
        let offer = Offer {
            token: address("asset")?,
            name: domain("name")?,
            version: domain("version")?,
            pay_to: address("payTo")?,
            amount: amount.parse()?,
            valid_seconds: (timeout as u64).min(LONGEST_VALIDITY_SECONDS),
        };
        Ok(Self { chain_id, network, offer, as_written: raw.to_owned() })
    }

    /// The request to pay it, without a purpose.
    pub fn request(&self) -> Request {
        self.offer.clone().request(self.chain_id)
    }
}
