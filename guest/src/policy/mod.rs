//! The policy: a document read once into what the rules look up.

mod address_set;
mod approvers;
mod assets;
mod budgets;
mod contracts;
mod document;
mod top_level;

use std::collections::BTreeMap;

use alloy_primitives::U256;

pub use self::address_set::AddressSet;
pub use self::assets::{Assets, Caps, Window};
pub use self::budgets::{Budget, Limits};
pub use self::contracts::Contract;
use self::document::{Findings, Section};
use self::top_level::TopLevel;
use crate::class;
use crate::contract::{Address, Class, Measure, Problem, Terms};
use crate::json::Json;

const KEYS: &[&str] = &[
    "$schema",
    "version",
    "chainAllowlist",
    "recipientAllowlist",
    "recipientDenylist",
    "maxPerTxWei",
    "maxPerDayWei",
    "requireApprovalOverWei",
    "budgets",
    "quorums",
    "paymentLimits",
    "holdNewPayees",
    "chains",
    "tokens",
    "contracts",
    "allowedActions",
    "allowUnlimitedAllowance",
    "approvalTtlSeconds",
    "duplicateWindowSeconds",
    "approverPublicKey",
    "approvers",
    "quorum",
    "gatePublicKey",
    "labels",
    "rules",
    "examples",
];

/// Base and Base Sepolia.
const DEFAULT_CHAIN_IDS: [u64; 2] = [8453, 84532];
const DEFAULT_APPROVAL_TTL_SECONDS: u64 = 900;
const DEFAULT_DUPLICATE_WINDOW_SECONDS: u64 = 86_400;
/// A hundred years of 365 days.
pub const MAX_SECONDS: u64 = 3_153_600_000;
/// The most that the contract lets a module ask of one request.
pub const MAX_QUESTIONS: usize = 256;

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
    pub(crate) payment_limits: Vec<Budget>,
    pub(crate) hold_new_payees: bool,
    /// The approvals that any hold needs.
    pub(crate) quorum: u32,
    /// The most approvals that any amount of any asset needs.
    pub(crate) highest_quorum: u32,
    pub(crate) label_count: usize,
    pub(crate) terms: Terms,
}

impl Policy {
    /// Reads a JSON policy document, or lists every problem in it.
    pub fn configure(document: &str) -> Result<Self, Vec<Problem>> {
        let TopLevel { members, long_lists } =
            TopLevel::parse(document.trim_start_matches('\u{feff}')).map_err(|error| {
                let message = format!("the policy is not a JSON object: {error}");
                vec![Problem { path: String::new(), message }]
            })?;
        let mut findings = Findings::default();
        let mut policy = Self::read(&mut Section::new(String::new(), members, KEYS, &mut findings), long_lists);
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

    fn read(section: &mut Section, mut long_lists: BTreeMap<String, Vec<Address>>) -> Self {
        section.optional("$schema", document::string);
        let chain_ids = section.list("chainAllowlist", document::chain_id).unwrap_or(DEFAULT_CHAIN_IDS.into());
        let terms = read_terms(section);
        let approver_count = terms.approvers.len();
        let quorum = section.optional("quorum", |value| approvers::approvals(value, approver_count)).unwrap_or(1);
        let assets = Assets::read(section, &chain_ids, approver_count);
        let count = |value| document::integer(value, u32::MAX.into()).map(U256::from);
        let payment_limits = budgets::read(section, "paymentLimits", Measure::Count, count);
        // One more question may go to whether the payee is new.
        if assets.all().any(|caps| caps.most_questions() + payment_limits.len() >= MAX_QUESTIONS) {
            let message = format!(
                "one payment would need over {MAX_QUESTIONS} totals from the ledger; use fewer windows, or fewer chains with a coin of their own"
            );
            section.problem("budgets", message);
        }
        let quorums = assets.all().flat_map(|caps| &caps.quorums);
        let contracts = contracts::read(section, &chain_ids);
        let listed: Vec<_> = assets.tokens.keys().chain(contracts.keys()).copied().collect();
        let parse_class = |value| class::parse(&document::string(value)?);
        let mut set = |section: &mut Section, key| {
            AddressSet::new(&long_lists.remove(key).unwrap_or_else(|| section.addresses(key)))
        };
        Self {
            version: section.optional("version", label),
            allowlist: set(section, "recipientAllowlist"),
            denylist: set(section, "recipientDenylist"),
            listed_contracts: AddressSet::new(&listed),
            classes: section.list("allowedActions", parse_class).unwrap_or(class::ALL.into()),
            allow_unlimited_allowance: section.optional("allowUnlimitedAllowance", document::boolean).unwrap_or(false),
            hold_new_payees: section.optional("holdNewPayees", document::boolean).unwrap_or(false),
            highest_quorum: quorums.fold(quorum, |most, quorum| most.max(quorum.approvals)),
            label_count: section.names_by_address("labels"),
            payment_limits,
            quorum,
            terms,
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
        approvers: approvers::read(section),
        gate_public_key: section.optional("gatePublicKey", approvers::public_key),
        live_problems: Vec::new(),
    }
}

fn label(value: Json) -> Result<String, String> {
    let label = value.number_or_string().map_or_else(|| document::string(value), Ok)?;
    Ok(label.into_owned())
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
            ("/$defs/budget", budgets::BUDGET_KEYS),
            ("/$defs/quorum", approvers::QUORUM_KEYS),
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
