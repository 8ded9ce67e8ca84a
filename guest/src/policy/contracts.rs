//! The contracts that a policy lists, and the functions it describes at each.

use std::collections::BTreeMap;

use super::document::{self, Section};
use crate::calldata::{Field, Flow, Function, Meaning, Path, Signature, Source, Standard};
use crate::contract::{Address, Class};
use crate::json::Json;
use crate::wording::quote;
use crate::{address, class};

pub const CONTRACT_KEYS: &[&str] = &["name", "chains", "standards", "functions"];
pub const FUNCTION_KEYS: &[&str] = &["signature", "class", "asset", "amount", "counterparty", "harmless"];

pub struct Contract {
    /// For people only. May be empty.
    pub name: String,
    /// Empty for every chain.
    pub chain_ids: Vec<u64>,
    pub standards: Vec<Standard>,
    pub functions: Vec<Function>,
}

pub fn read(policy: &mut Section, allowed_chain_ids: &[u64]) -> BTreeMap<Address, Contract> {
    let contracts = policy.by_address("contracts", CONTRACT_KEYS, |_, entry| {
        let standard = |value| Standard::parse(&document::string(value)?);
        Some(Contract {
            name: entry.optional("name", document::string).unwrap_or_default().into_owned(),
            chain_ids: entry.own_chain_ids(allowed_chain_ids),
            standards: entry.list("standards", standard).unwrap_or_default(),
            functions: read_functions(entry),
        })
    });
    contracts.into_iter().collect()
}

fn read_functions(contract: &mut Section) -> Vec<Function> {
    let mut functions = Vec::<Function>::new();
    let items = contract.optional("functions", document::array).unwrap_or_default();
    for (index, item) in items.into_iter().enumerate() {
        let key = format!("functions.{index}");
        let entry = contract.child(&key, item, FUNCTION_KEYS);
        let Some(function) = entry.and_then(|mut entry| read_function(&mut entry)) else {
            continue;
        };
        let selector = function.signature.selector;
        if let Some(earlier) = functions.iter().find(|earlier| earlier.signature.selector == selector) {
            let earlier = quote(&earlier.signature.canonical);
            contract.problem(&key, format!("{earlier} is already listed with this selector; keep one"));
        }
        functions.push(function);
    }
    functions
}

fn read_function(entry: &mut Section) -> Option<Function> {
    let signature = entry.required("signature", |value| Signature::parse(&document::string(value)?))?;
    let parse_class = |value| class::parse(&document::string(value)?);
    if entry.optional("harmless", document::boolean) == Some(true) {
        for key in ["asset", "amount", "counterparty"] {
            if entry.has(key) {
                entry.problem(key, format!("a harmless function has no `{key}`; remove one or the other"));
            }
        }
        let class = entry.optional("class", parse_class).unwrap_or(Class::ValueTransfer);
        return Some(Function { signature, class, meaning: Meaning::ValueOnly { counterparty: None } });
    }
    let class = entry.required("class", parse_class);
    let meaning = read_meaning(entry, &signature, class);
    Some(Function { signature, class: class?, meaning: meaning? })
}

fn read_meaning(entry: &mut Section, signature: &Signature, class: Option<Class>) -> Option<Meaning> {
    let counterparty = entry.optional("counterparty", |value| source(value, signature));
    let token = entry.required("asset", |value| match value.string() {
        Some(text) if text == "native" => Ok(None),
        _ => source(value, signature).map(Some),
    })?;
    let Some(token) = token else {
        if entry.has("amount") {
            entry.problem("amount", "a native amount is the call's own value; remove `amount`".to_owned());
        }
        if class == Some(Class::Allowance) {
            entry.problem(
                "class",
                "native value is spent at once, so it cannot be an allowance; name another class".to_owned(),
            );
        }
        if counterparty.as_ref().is_some_and(Source::repeats) {
            entry.problem("counterparty", "a call has one native value, so `*` cannot be used here".to_owned());
        }
        return Some(Meaning::ValueOnly { counterparty });
    };
    let amount = entry.required("amount", |value| path(value, signature, Field::Amount))?;
    let counterparty = counterparty.unwrap_or(Source::Contract);
    Some(Meaning::Flow(Flow { token, amount: Some(amount), counterparty }))
}

fn source(value: Json, signature: &Signature) -> Result<Source, String> {
    match value.string() {
        Some(text) if text.trim().starts_with("0x") => Ok(Source::Fixed(address::parse(&text)?.address)),
        _ => path(value, signature, Field::Address).map(Source::Argument),
    }
}

fn path(value: Json, signature: &Signature, field: Field) -> Result<Path, String> {
    // Unquoted, `2.10` would be a number that other tools rewrite as `2.1`.
    let index = value.number().filter(|number| !number.contains('.'));
    let text = index.map_or_else(|| document::string(value), |index| Ok(index.into()))?;
    Path::parse(&text, signature, field)
}
