//! The policy: a document read once into what the rules look up.

mod address_set;
mod assets;
mod contracts;
mod document;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use self::address_set::AddressSet;
pub use self::assets::{Assets, Caps, Window};
pub use self::contracts::Contract;
use self::document::{Findings, Section};
use crate::class;
use crate::contract::{Address, Class, Problem, Terms};
use crate::json::{self, Json};

const KEYS: &[&str] = &[
    "$schema",
    "version",
    "chainAllowlist",
    "recipientAllowlist",
    "recipientDenylist",
    "maxPerTxWei",
    "maxPerDayWei",
    "requireApprovalOverWei",
    "chains",
    "tokens",
    "contracts",
    "allowedActions",
    "allowUnlimitedAllowance",
    "approvalTtlSeconds",
    "duplicateWindowSeconds",
    "approverPublicKey",
    "gatePublicKey",
    "rules",
    "examples",
];

/// Base and Base Sepolia.
const DEFAULT_CHAIN_IDS: [u64; 2] = [8453, 84532];
const DEFAULT_APPROVAL_TTL_SECONDS: u64 = 900;
const DEFAULT_DUPLICATE_WINDOW_SECONDS: u64 = 86_400;
/// A hundred years of 365 days.
const MAX_SECONDS: u64 = 3_153_600_000;
const ED25519_SPKI_PREFIX: [u8; 12] = alloy_primitives::hex!("302a300506032b6570032100");

/// A policy document, checked and ready.
pub struct Policy {
    pub(crate) version: Option<String>,
    /// Empty when any chain is allowed.
    pub(crate) chain_ids: Vec<u64>,
    /// Empty when anyone may be paid.
    pub(crate) allowlist: AddressSet,
    pub(crate) denylist: AddressSet,
    pub(crate) assets: Assets,
    pub(crate) contracts: BTreeMap<Address, Contract>,
    /// The addresses of all listed tokens and contracts.
    pub(crate) listed_contracts: AddressSet,
    pub(crate) classes: Vec<Class>,
    pub(crate) allow_unlimited_allowance: bool,
    pub(crate) terms: Terms,
}

impl Policy {
    /// Reads a JSON policy document, or lists every problem in it.
    pub fn configure(document: &str) -> Result<Self, Vec<Problem>> {
        let members = json::parse_object(document.trim_start_matches('\u{feff}')).map_err(|error| {
            let message = format!("the policy is not a JSON object: {error}");
            vec![Problem { path: String::new(), message }]
        })?;
        let mut findings = Findings::default();
        let mut policy = Self::read(&mut Section::new(String::new(), members, KEYS, &mut findings));
        if !findings.problems.is_empty() {
            return Err(findings.problems);
        }
        policy.terms.live_problems = findings.live_problems;
        Ok(policy)
    }

    /// What the host itself must know of this policy.
    pub fn terms(&self) -> Terms {
        self.terms.clone()
    }

    fn read(section: &mut Section) -> Self {
        section.optional("$schema", document::string);
        let chain_ids = section.list("chainAllowlist", document::chain_id).unwrap_or(DEFAULT_CHAIN_IDS.into());
        let assets = Assets::read(section, &chain_ids);
        let contracts = contracts::read(section, &chain_ids);
        let listed: Vec<_> = assets.tokens.keys().chain(contracts.keys()).copied().collect();
        let parse_class = |value| class::parse(&document::string(value)?);
        Self {
            version: section.optional("version", label),
            allowlist: AddressSet::new(&section.addresses("recipientAllowlist")),
            denylist: AddressSet::new(&section.addresses("recipientDenylist")),
            listed_contracts: AddressSet::new(&listed),
            classes: section.list("allowedActions", parse_class).unwrap_or(class::ALL.into()),
            allow_unlimited_allowance: section.optional("allowUnlimitedAllowance", document::boolean).unwrap_or(false),
            terms: read_terms(section),
            chain_ids,
            assets,
            contracts,
        }
    }
}

fn read_terms(section: &mut Section) -> Terms {
    let seconds = |value| document::integer(value, MAX_SECONDS);
    Terms {
        approval_ttl_seconds: section.optional("approvalTtlSeconds", seconds).unwrap_or(DEFAULT_APPROVAL_TTL_SECONDS),
        duplicate_window_seconds: section
            .optional("duplicateWindowSeconds", seconds)
            .unwrap_or(DEFAULT_DUPLICATE_WINDOW_SECONDS),
        approvers: section.optional("approverPublicKey", public_key).into_iter().collect(),
        gate_public_key: section.optional("gatePublicKey", public_key),
        live_problems: Vec::new(),
    }
}

fn label(value: Json) -> Result<String, String> {
    let label = value.number_or_string().map_or_else(|| document::string(value), Ok)?;
    Ok(label.into_owned())
}

/// The message quotes nothing, in case a private key was pasted.
fn public_key(value: Json) -> Result<String, String> {
    let text = value.string().unwrap_or_default();
    let der = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
    match der.strip_prefix(&ED25519_SPKI_PREFIX) {
        Some(key) if key.len() == 32 => Ok(text.trim().to_owned()),
        _ => Err("this is not an Ed25519 public key; paste the 60 characters that `spendgate keygen` prints after `public key:`".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::calldata::Standard;

    fn schema() -> Value {
        serde_json::from_str(include_str!("../../../policies/policy.schema.json")).unwrap()
    }

    #[test]
    fn schema_has_exactly_the_parsers_keys() {
        let schema = schema();
        for (pointer, keys) in [
            ("", KEYS),
            ("/$defs/token", assets::TOKEN_KEYS),
            ("/$defs/chain", assets::CHAIN_KEYS),
            ("/$defs/contract", contracts::CONTRACT_KEYS),
            ("/$defs/function", contracts::FUNCTION_KEYS),
        ] {
            let object = schema.pointer(pointer).unwrap();
            let mut keys = keys.to_vec();
            keys.sort_unstable();
            assert_eq!(Vec::from_iter(object["properties"].as_object().unwrap().keys()), keys);
            assert_eq!(object["additionalProperties"], false, "{pointer}");
        }
    }

    #[test]
    fn schema_has_the_parsers_names() {
        let definitions = &schema()["$defs"];
        assert_eq!(definitions["class"]["enum"], json!(class::ALL.map(class::name)));
        assert_eq!(definitions["standard"]["enum"], json!(Standard::LISTABLE.map(Standard::name)));
    }

    #[test]
    fn schema_has_the_parsers_defaults() {
        let schema = schema();
        let properties = schema["properties"].as_object().unwrap().iter();
        let defaults = properties.filter_map(|(key, about)| Some((key.clone(), about.get("default")?.clone())));
        let defaults = Value::Object(defaults.collect());
        assert_eq!(defaults["maxPerDayWei"], "0.20eth");
        let spelled_out = Policy::configure(&defaults.to_string()).unwrap();
        assert_eq!(spelled_out.describe(), Policy::configure("{}").unwrap().describe());
    }
}
