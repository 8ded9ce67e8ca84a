//! EIP-712 typed data, read strictly: each value has one meaning, and nothing is left unsigned.

use std::collections::{BTreeMap, BTreeSet};

use alloy_dyn_abi::DynSolType;
use alloy_primitives::{Address, B256, Bytes, I256, U256, hex, keccak256};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::Members;
use crate::text::clipped;

/// The most text that is read as typed data.
pub const TYPED_DATA_BYTES: usize = 64 * 1024;
const MOST_TYPES: usize = 64;
const MOST_DEPTH: usize = 16;
const NAME_BYTES: usize = 128;
/// For the paths of all values together. An approver is shown each, and a long array under long
/// names would otherwise make a thousand times its own size.
const PATH_BYTES: usize = 64 * 1024;
const BRAILLE_BLANK: char = '\u{2800}';
const DOMAIN: &str = "EIP712Domain";
/// In the order that EIP-712 prescribes.
const DOMAIN_MEMBERS: [(&str, &str); 5] = [
    ("name", "string"),
    ("version", "string"),
    ("chainId", "uint256"),
    ("verifyingContract", "address"),
    ("salt", "bytes32"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    name: String,
    #[serde(rename = "type")]
    kind: String,
}

type Types = BTreeMap<String, Vec<Member>>;

/// Typed data in one spelling: integers as decimal strings, addresses in EIP-55, bytes in
/// lowercase, and only the types that it uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "Value")]
pub struct TypedData {
    types: Types,
    primary_type: String,
    pub(super) domain: Value,
    pub(super) message: Value,
    #[serde(skip)]
    hash: B256,
}

impl TryFrom<Value> for TypedData {
    type Error = String;

    /// Its one spelling may be longer than the text that it was read from, so size is not checked.
    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Self::read(&text),
            object => Self::read(&object.to_string()),
        }
    }
}

impl TypedData {
    /// Reads the JSON that `eth_signTypedData_v4` takes.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.len() {
            size @ ..=TYPED_DATA_BYTES if size > 0 => Self::read(text),
            size => Err(format!("the typed data is {size} bytes long; it must be 1 to {TYPED_DATA_BYTES}")),
        }
    }

    fn read(text: &str) -> Result<Self, String> {
        let mut parts = object(text, "the typed data")?;
        let mut part = |name: &str| parts.remove(name).ok_or_else(|| format!("the typed data has no `{name}`"));
        let (declared, primary_type, domain, message) =
            (part("types")?, part("primaryType")?, part("domain")?, part("message")?);
        if let Some(extra) = parts.keys().next() {
            return Err(format!("the typed data has an unknown member `{}`", clipped(extra, NAME_BYTES)));
        }
        let primary_type = string(primary_type).filter(|name| name != DOMAIN);
        let primary_type = primary_type.ok_or("`primaryType` must name the type of the message")?;
        let declared = object(declared.get(), "`types`")?;
        let mut types = used_types(&declared, &primary_type)?;
        types.insert(DOMAIN.to_owned(), domain_type(domain, declared.get(DOMAIN).copied())?);

        let mut reader = Reader { types: &types, type_hashes: BTreeMap::new(), path_bytes: 0 };
        let (domain, separator) = reader.value(DOMAIN, domain, "domain", 0)?;
        let (message, digest) = reader.value(&primary_type, message, "message", 0)?;
        let hash = keccak256([&[0x19, 0x01], separator.as_slice(), digest.as_slice()].concat());
        Ok(Self { types, primary_type, domain, message, hash })
    }

    /// What a key signs.
    pub fn hash(&self) -> B256 {
        self.hash
    }

    /// The message's `encodeType`, by which a contract knows it.
    pub(super) fn type_string(&self) -> String {
        type_string(&self.types, &self.primary_type)
    }

    /// The type, then a line for each value.
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("type: {}", self.type_string())];
        self.list(DOMAIN, &self.domain, "domain", &mut lines);
        // It is judged as a call of one contract on one chain, which it is only if it says so.
        for (name, place) in [("chainId", "on any chain"), ("verifyingContract", "at any contract")] {
            if self.domain.get(name).is_none() {
                lines.push(format!("domain has no {name}, so the signature may work {place}"));
            }
        }
        self.list(&self.primary_type, &self.message, "message", &mut lines);
        lines
    }

    fn list(&self, kind: &str, value: &Value, path: &str, lines: &mut Vec<String>) {
        match (value, array_of(kind), self.types.get(kind)) {
            (Value::Array(items), Some((kind, _)), _) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(at, item)| self.list(kind, item, &format!("{path}[{at}]"), lines));
            }
            (Value::Object(values), _, Some(members)) if !members.is_empty() => {
                for Member { name, kind } in members {
                    self.list(kind, values.get(name).unwrap_or(&Value::Null), &format!("{path}.{name}"), lines);
                }
            }
            (Value::String(text), ..) if kind == "string" => lines.push(format!("{path}: {}", quoted(text))),
            (Value::String(text), ..) => lines.push(format!("{path}: {text}")),
            _ => lines.push(format!("{path}: {value}")),
        }
    }
}

/// As JSON, with no blank but single spaces, so that it cannot wrap into what looks like another line.
pub(super) fn quoted(text: &str) -> String {
    let mut shown = String::new();
    for c in Value::from(text).to_string().chars() {
        let is_blank = c.is_whitespace() || c == BRAILLE_BLANK;
        if is_blank && (c != ' ' || shown.ends_with(' ')) {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// An object's members, none of them repeated.
pub(crate) fn object<'a>(text: &'a str, what: &str) -> Result<BTreeMap<String, &'a RawValue>, String> {
    let members = serde_json::from_str::<Members>(text).map_err(|_| format!("{what} is not a JSON object"))?;
    let mut object = BTreeMap::new();
    for (name, value) in members.0 {
        if object.insert(name.clone(), value).is_some() {
            return Err(format!("{what} has `{}` twice", clipped(&name, NAME_BYTES)));
        }
    }
    Ok(object)
}

pub(crate) fn string(raw: &RawValue) -> Option<String> {
    serde_json::from_str(raw.get()).ok()
}

/// `0x` and 40 digits, in one letter case or with a checksum that holds.
pub(crate) fn address(text: &str) -> Option<Address> {
    let address = Address::try_from(&**bytes(text)?).ok()?;
    let has = |case: fn(&u8) -> bool| text.bytes().skip(2).any(|digit| case(&digit));
    let is_mixed = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    (!is_mixed || address.to_checksum(None) == text).then_some(address)
}

/// `0x` and two digits for each byte.
pub(crate) fn bytes(text: &str) -> Option<Bytes> {
    let digits = text.strip_prefix("0x").filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    hex::decode(digits).ok().map(Bytes::from)
}

/// Digits in decimal, or in hex after `0x`.
pub(crate) fn unsigned(text: &str) -> Option<U256> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let is_number = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    is_number.then(|| U256::from_str_radix(digits, radix.into()).ok()).flatten()
}

/// Keeps a name from passing for the punctuation of a type string.
fn is_name(text: &str) -> bool {
    // Hyperliquid's types have a colon in their names.
    let is_letter = |c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '$');
    text.len() <= NAME_BYTES
        && text.starts_with(is_letter)
        && text.chars().all(|c| is_letter(c) || c.is_ascii_digit() || c == ':')
}

/// The type of an array's elements, and its length as written.
fn array_of(kind: &str) -> Option<(&str, &str)> {
    kind.strip_suffix(']')?.rsplit_once('[')
}

fn element(kind: &str) -> &str {
    kind.split_once('[').map_or(kind, |(element, _)| element)
}

/// None for an alias such as `uint`, which EIP-712 does not have.
fn atomic(kind: &str) -> Option<DynSolType> {
    let parsed = is_name(kind).then(|| DynSolType::parse(kind).ok())??;
    (parsed.sol_type_name() == kind && parsed != DynSolType::Function).then_some(parsed)
}

fn is_type(mut kind: &str) -> bool {
    let is_short = kind.len() <= NAME_BYTES;
    while let Some((inner, length)) = array_of(kind) {
        if !length.is_empty() && !length.parse().is_ok_and(|count: u16| count > 0 && count.to_string() == length) {
            return false;
        }
        kind = inner;
    }
    is_short && is_name(kind)
}

fn members(name: &str, raw: &RawValue) -> Result<Vec<Member>, String> {
    let members: Vec<Member> = serde_json::from_str(raw.get()).map_err(|error| {
        format!("types.{name} is not a list of `name` and `type`: {}", clipped(&error.to_string(), 200))
    })?;
    let mut names = BTreeSet::new();
    match members.iter().find(|member| !is_name(&member.name) || !is_type(&member.kind) || !names.insert(&member.name))
    {
        Some(member) => {
            let member = format!("{} {}", member.kind, member.name);
            Err(format!("types.{name} has a repeated or malformed member, `{}`", clipped(&member, NAME_BYTES)))
        }
        None => Ok(members),
    }
}

fn used_types(declared: &BTreeMap<String, &RawValue>, primary_type: &str) -> Result<Types, String> {
    if declared.len() > MOST_TYPES {
        return Err(format!("the typed data has {} types; the limit is {MOST_TYPES}", declared.len()));
    }
    if let Some(name) = declared.keys().find(|name| !is_name(name) || DynSolType::parse(name).is_ok()) {
        return Err(format!("`{}` cannot be the name of a type", clipped(name, NAME_BYTES)));
    }
    let (mut types, mut wanted) = (Types::new(), vec![primary_type.to_owned()]);
    while let Some(name) = wanted.pop() {
        if types.contains_key(&name) {
            continue;
        }
        let raw = declared.get(&name).filter(|_| name != DOMAIN);
        let members = members(&name, raw.ok_or_else(|| format!("`{}` is not a type", clipped(&name, NAME_BYTES)))?)?;
        let elements = members.iter().map(|member| element(&member.kind));
        wanted.extend(elements.filter(|kind| atomic(kind).is_none()).map(str::to_owned));
        types.insert(name, members);
    }
    Ok(types)
}

/// Wallets differ on whether the domain's values or its declared type count, so both must agree.
fn domain_type(domain: &RawValue, declared: Option<&RawValue>) -> Result<Vec<Member>, String> {
    let values = object(domain.get(), "domain")?;
    let given = DOMAIN_MEMBERS.iter().filter(|(name, _)| values.contains_key(*name));
    let given: Vec<_> = given.map(|&(name, kind)| Member { name: name.to_owned(), kind: kind.to_owned() }).collect();
    match declared.map(|raw| members(DOMAIN, raw)).transpose()? {
        Some(declared) if declared != given => {
            Err(format!("types.{DOMAIN} must list the domain's own members, as {}", declaration(DOMAIN, &given)))
        }
        _ => Ok(given),
    }
}

fn declaration(name: &str, members: &[Member]) -> String {
    let members: Vec<_> = members.iter().map(|Member { name, kind }| format!("{kind} {name}")).collect();
    format!("{name}({})", members.join(","))
}

fn type_string(types: &Types, name: &str) -> String {
    let (mut used, mut wanted) = (BTreeMap::new(), vec![name]);
    while let Some(next) = wanted.pop() {
        if let Some(members) = types.get(next).filter(|_| !used.contains_key(next)) {
            used.insert(next, declaration(next, members));
            wanted.extend(members.iter().map(|member| element(&member.kind)));
        }
    }
    used.remove(name).into_iter().chain(used.into_values()).collect()
}

struct Reader<'a> {
    types: &'a Types,
    type_hashes: BTreeMap<&'a str, B256>,
    path_bytes: usize,
}

impl Reader<'_> {
    /// A value in its one spelling, and the word that EIP-712 encodes it as.
    fn value(&mut self, kind: &str, raw: &RawValue, path: &str, depth: usize) -> Result<(Value, B256), String> {
        if depth > MOST_DEPTH {
            return Err(format!("the message is nested over {MOST_DEPTH} deep"));
        }
        self.path_bytes += path.len();
        if self.path_bytes > PATH_BYTES {
            return Err(format!(
                "the message is too much to show an approver: its values' names pass {PATH_BYTES} bytes"
            ));
        }
        let wrong = || format!("{path} is not a {kind}: `{}`", clipped(raw.get(), 100));
        let (types, mut words) = (self.types, Vec::new());
        let value = if let Some((element, length)) = array_of(kind) {
            let items = serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok();
            let items =
                items.filter(|items| length.is_empty() || length.parse() == Ok(items.len())).ok_or_else(wrong)?;
            let mut values = Vec::new();
            for (at, item) in items.into_iter().enumerate() {
                let (value, word) = self.value(element, item, &format!("{path}[{at}]"), depth + 1)?;
                values.push(value);
                words.extend(word);
            }
            Value::Array(values)
        } else if let Some((kind, members)) = types.get_key_value(kind) {
            words.extend(*self.type_hashes.entry(kind).or_insert_with(|| keccak256(type_string(types, kind))));
            let (mut given, mut values) = (object(raw.get(), path)?, serde_json::Map::new());
            for Member { name, kind } in members {
                let member = given.remove(name).ok_or_else(|| format!("{path} has no `{name}`"))?;
                let (value, word) = self.value(kind, member, &format!("{path}.{name}"), depth + 1)?;
                values.insert(name.clone(), value);
                words.extend(word);
            }
            if let Some(extra) = given.keys().next() {
                return Err(format!("{path} has `{}`, which its type lacks", clipped(extra, NAME_BYTES)));
            }
            Value::Object(values)
        } else {
            return atomic(kind).and_then(|kind| atom(&kind, raw)).ok_or_else(wrong);
        };
        Ok((value, keccak256(words)))
    }
}

fn atom(kind: &DynSolType, raw: &RawValue) -> Option<(Value, B256)> {
    let number = || string(raw).unwrap_or_else(|| raw.get().to_owned());
    let (text, word) = match *kind {
        DynSolType::Bool => {
            let truth = serde_json::from_str::<bool>(raw.get()).ok()?;
            return Some((truth.into(), U256::from(truth).into()));
        }
        DynSolType::String => string(raw).map(|text| (text.clone(), keccak256(text)))?,
        DynSolType::Address => address(&string(raw)?).map(|address| (address.to_string(), address.into_word()))?,
        DynSolType::Bytes => bytes(&string(raw)?).map(|bytes| (bytes.to_string(), keccak256(bytes)))?,
        DynSolType::FixedBytes(size) => {
            let bytes = bytes(&string(raw)?).filter(|bytes| bytes.len() == size)?;
            (bytes.to_string(), B256::right_padding_from(&bytes))
        }
        DynSolType::Uint(bits) => {
            let number = unsigned(&number()).filter(|number| number.bit_len() <= bits)?;
            (number.to_string(), number.into())
        }
        DynSolType::Int(bits) => {
            let number = match number().as_str() {
                text if text.starts_with('-') => {
                    I256::checked_from_sign_and_abs(alloy_primitives::Sign::Negative, unsigned(text.get(1..)?)?)?
                }
                text => I256::try_from(unsigned(text)?).ok()?,
            };
            let magnitude = if number.is_negative() { !number.into_raw() } else { number.into_raw() };
            (magnitude.bit_len() < bits).then(|| (number.to_string(), number.into_raw().into()))?
        }
        _ => return None,
    };
    Some((text.into(), word))
}
