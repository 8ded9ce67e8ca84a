//! Walks a policy document and notes each problem where it lies.
//!
//! A read that fails notes its problem and gives `None`, so that the caller can
//! carry on with a default and the author sees every problem at once.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::top_level::MAX_CHECKSUMMED_ENTRIES;
use crate::contract::{Address, Problem};
use crate::json::{Json, Member};
use crate::wording::{quote, suggestion};
use crate::{address, chain};

const MAX_NAME_CHARS: usize = 128;

#[derive(Default)]
pub struct Findings {
    /// Faults that make the policy unusable.
    pub problems: Vec<Problem>,
    /// Faults that confine it to the dry-run rail.
    pub live_problems: Vec<Problem>,
}

/// One object of the document, whose keys are known and occur once.
pub struct Section<'a, 'f> {
    path: String,
    members: Vec<Member<'a>>,
    findings: &'f mut Findings,
}

impl<'a, 'f> Section<'a, 'f> {
    pub fn new(path: String, given: Vec<Member<'a>>, keys: &[&str], findings: &'f mut Findings) -> Self {
        let mut section = Self { path, members: Vec::new(), findings };
        for (key, value) in given {
            if !keys.contains(&key.as_str()) {
                let message = format!("{} is not a key here; {}", quote(&key), suggestion(&key, keys));
                section.problem(&key, message);
            } else if section.members.iter().any(|(earlier, _)| *earlier == key) {
                section.problem(&key, format!("{} is given twice; keep one", quote(&key)));
            } else {
                section.members.push((key, value));
            }
        }
        section
    }

    /// The object `value`, which lies at `key` below this one.
    pub fn child(&mut self, key: &str, value: Json<'a>, keys: &[&str]) -> Option<Section<'a, '_>> {
        let members = self.note(key, object(value))?;
        Some(Section::new(self.path_to(key), members, keys, self.findings))
    }

    pub fn problem(&mut self, key: &str, message: String) {
        self.findings.problems.push(Problem { path: self.path_to(key), message });
    }

    pub fn live_problem(&mut self, key: &str, message: String) {
        self.findings.live_problems.push(Problem { path: self.path_to(key), message });
    }

    /// Whether `key` has a value. A null counts as none, here and in every read.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn optional<T>(&mut self, key: &str, parse: impl FnOnce(Json<'a>) -> Result<T, String>) -> Option<T> {
        let value = self.get(key)?;
        self.note(key, parse(value))
    }

    pub fn required<T>(&mut self, key: &str, parse: impl FnOnce(Json<'a>) -> Result<T, String>) -> Option<T> {
        if !self.has(key) {
            self.problem(key, format!("`{key}` is required here; add it"));
        }
        self.optional(key, parse)
    }

    pub fn list<T>(&mut self, key: &str, parse: impl Fn(Json<'a>) -> Result<T, String>) -> Option<Vec<T>> {
        let items = self.optional(key, array)?;
        Some(self.parse_items(key, &items, parse))
    }

    /// Visits each object of a list, whose keys are `keys`.
    pub fn each_object(&mut self, key: &str, keys: &[&str], mut visit: impl FnMut(&mut Section<'a, '_>)) {
        for (index, item) in self.optional(key, array).unwrap_or_default().into_iter().enumerate() {
            if let Some(mut entry) = self.child(&format!("{key}.{index}"), item, keys) {
                visit(&mut entry);
            }
        }
    }

    pub fn address(&mut self, key: &str) -> Option<Address> {
        let text = self.optional(key, string)?;
        if let Some(message) = checksum_fault(&text) {
            self.live_problem(key, message);
        }
        self.note(key, address::parse_any_case(&text))
    }

    /// Checks an object whose keys are addresses and whose values are names, and counts them.
    pub fn names_by_address(&mut self, key: &str) -> usize {
        let entries = self.address_entries(key);
        let read = |_, section: &mut Self, path: &str, value| section.note(path, name(value));
        self.read_entries(key, entries, address::parse_any_case, read).len()
    }

    pub fn addresses(&mut self, key: &str) -> Vec<Address> {
        let items = self.optional(key, array).unwrap_or_default();
        if items.len() <= MAX_CHECKSUMMED_ENTRIES {
            for (index, item) in items.iter().enumerate() {
                if let Some(message) = item.string().and_then(|text| checksum_fault(&text)) {
                    self.live_problem(&format!("{key}.{index}"), message);
                }
            }
        }
        self.parse_items(key, &items, |item| address::parse_any_case(&string(item)?))
    }

    /// Reads an object whose keys are addresses and whose values have `keys`.
    pub fn by_address<T>(
        &mut self,
        key: &str,
        keys: &[&str],
        mut read: impl FnMut(Address, &mut Section<'a, '_>) -> Option<T>,
    ) -> Vec<(Address, T)> {
        let entries = self.address_entries(key);
        let parse_name = |name: &str| match address::parse_any_case(name)? {
            address::ZERO => Err("the zero address is no contract; remove it".to_owned()),
            address => Ok(address),
        };
        self.read_entries(key, entries, parse_name, |address, section, path, value| {
            read(address, &mut section.child(path, value, keys)?)
        })
    }

    /// Reads an object whose keys are chain ids and whose values have `keys`.
    pub fn by_chain<T>(
        &mut self,
        key: &str,
        keys: &[&str],
        mut read: impl FnMut(u64, &mut Section<'a, '_>) -> Option<T>,
    ) -> Vec<(u64, T)> {
        let entries = self.optional(key, object).unwrap_or_default();
        self.read_entries(key, entries, chain::parse, |id, section, path, value| {
            read(id, &mut section.child(path, value, keys)?)
        })
    }

    /// The `chains` of a token or contract. Empty when it names none.
    pub fn own_chain_ids(&mut self, allowed: &[u64]) -> Vec<u64> {
        let ids = self.list("chains", chain_id);
        if ids.as_ref().is_some_and(Vec::is_empty) {
            self.problem("chains", "name at least one chain, or leave `chains` out".to_owned());
        } else if ids.is_none() && allowed.len() != 1 {
            let example = allowed.first().unwrap_or(&8453);
            let message = format!(
                "the policy allows several chains, and on each this address may be another contract; name its own, as in `\"chains\": [{example}]`"
            );
            self.live_problem("chains", message);
        }
        ids.unwrap_or_default()
    }

    fn address_entries(&mut self, key: &str) -> Vec<Member<'a>> {
        let entries = self.optional(key, object).unwrap_or_default();
        if entries.len() <= MAX_CHECKSUMMED_ENTRIES {
            for (name, _) in &entries {
                if let Some(message) = checksum_fault(name) {
                    self.live_problem(&format!("{key}.{name}"), message);
                }
            }
        }
        entries
    }

    fn read_entries<N: Copy + Ord, T>(
        &mut self,
        key: &str,
        entries: Vec<Member<'a>>,
        parse_name: impl Fn(&str) -> Result<N, String>,
        mut read: impl FnMut(N, &mut Self, &str, Json<'a>) -> Option<T>,
    ) -> Vec<(N, T)> {
        let mut seen = BTreeSet::new();
        let read_entry = |(text, value): Member<'a>| {
            let path = [key, &text].join(".");
            let name = self.note(&path, parse_name(&text))?;
            if !seen.insert(name) {
                self.problem(&path, format!("{} is listed twice; keep one", quote(&text)));
            }
            Some((name, read(name, self, &path, value)?))
        };
        entries.into_iter().filter_map(read_entry).collect()
    }

    fn parse_items<T>(
        &mut self,
        key: &str,
        items: &[Json<'a>],
        parse: impl Fn(Json<'a>) -> Result<T, String>,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            match parse(*item) {
                Ok(value) => values.push(value),
                Err(message) => self.problem(&format!("{key}.{index}"), message),
            }
        }
        values
    }

    fn get(&self, key: &str) -> Option<Json<'a>> {
        let (_, value) = self.members.iter().find(|(name, _)| name == key)?;
        (!value.is_null()).then_some(*value)
    }

    fn note<T>(&mut self, key: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.problem(key, message)).ok()
    }

    fn path_to(&self, key: &str) -> String {
        match self.path.as_str() {
            "" => key.to_owned(),
            path => [path, key].join("."),
        }
    }
}

fn checksum_fault(text: &str) -> Option<String> {
    address::parse(text).err().filter(|_| address::parse_any_case(text).is_ok())
}

pub fn string(value: Json<'_>) -> Result<Cow<'_, str>, String> {
    value.string().ok_or_else(|| format!("{} is not a string; put it in double quotes", value.quoted()))
}

/// An agent's name or a label: one line, in which every character shows.
pub fn name(value: Json) -> Result<String, String> {
    let name = string(value)?.trim().to_owned();
    let unquoted = name.replace(['"', '\'', '\\'], "");
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || !unquoted.escape_debug().eq(unquoted.chars()) {
        return Err(format!("{} is not a name; write 1 to {MAX_NAME_CHARS} visible characters", value.quoted()));
    }
    Ok(name)
}

pub fn boolean(value: Json) -> Result<bool, String> {
    value.boolean().ok_or_else(|| format!("{} is not a boolean; write true or false, without quotes", value.quoted()))
}

pub fn integer(value: Json, max: u64) -> Result<u64, String> {
    let number = value.number().and_then(|text| text.parse().ok());
    number
        .filter(|number| *number <= max)
        .ok_or_else(|| format!("{} will not do; write a whole number from 0 to {max}, without quotes", value.quoted()))
}

pub fn chain_id(value: Json) -> Result<u64, String> {
    chain::parse(&value.string().unwrap_or(value.text().into()))
}

pub fn array(value: Json<'_>) -> Result<Vec<Json<'_>>, String> {
    value.array().ok_or_else(|| format!("{} is not a list; put it in [ ]", value.quoted()))
}

fn object(value: Json<'_>) -> Result<Vec<Member<'_>>, String> {
    value.object().ok_or_else(|| format!("{} is not an object; write its keys in {{ }}", value.quoted()))
}
