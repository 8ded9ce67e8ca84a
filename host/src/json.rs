//! Canonical JSON, and the hashes taken over it.

use std::fmt;
use std::str::FromStr;

use alloy_primitives::hex;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

/// Gives a type with `Display` and `FromStr` the same form in JSON, as a string.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::json::Parsed(std::marker::PhantomData))
            }
        }
    };
}
pub(crate) use serde_as_text;

pub(crate) struct Parsed<T>(pub std::marker::PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// An object's members in order, repeated ones included.
#[derive(Default)]
pub(crate) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// The JSON form of one of this crate's own types.
#[expect(clippy::expect_used, reason = "only a map with keys that are not strings can fail")]
pub(crate) fn value(of: impl Serialize) -> Value {
    serde_json::to_value(of).expect("this crate's types have a JSON form")
}

/// No whitespace, and members sorted by key. For what the gate writes (ASCII keys, integers
/// below 2^53) this is RFC 8785.
pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// The compact JSON text of one of this crate's own types.
#[expect(clippy::expect_used, reason = "only a map with keys that are not strings can fail")]
pub(crate) fn text(of: &impl Serialize) -> String {
    let mut bytes = Vec::with_capacity(2048);
    serde_json::to_writer(&mut bytes, of)
        .ok()
        .and_then(|()| String::from_utf8(bytes).ok())
        .expect("this crate's types have a JSON form")
}

/// Makes [`text`] canonical, with no tree of values between. Members are compared as written,
/// which is by key for the keys of this crate's types: a closing quote sorts before any letter.
pub(crate) fn sorted(compact: &str) -> String {
    let (mut rest, mut out) = (compact, String::with_capacity(compact.len() + 256));
    // Where each member of each open object starts. An open array has no place among them.
    let (mut starts, mut open) = (Vec::with_capacity(64), Vec::with_capacity(8));
    let mut unsorted = String::with_capacity(compact.len());
    while let Some((through, after)) = next_punctuation(rest).and_then(|at| rest.split_at_checked(at + 1)) {
        out.push_str(through);
        rest = after;
        match (through.as_bytes().last(), open.last().copied().flatten()) {
            (Some(b'['), _) => open.push(None),
            (Some(b'{'), _) => {
                open.push(Some(starts.len()));
                starts.push(out.len());
            }
            (Some(b','), Some(_)) => starts.push(out.len()),
            (Some(b','), None) => {}
            (_, None) => drop(open.pop()),
            (_, Some(first)) => {
                open.pop();
                starts.push(out.len());
                let own = starts.get(first..).unwrap_or_default();
                let base = own.first().copied().unwrap_or_default();
                unsorted.clear();
                unsorted.push_str(out.drain(base..).as_str());
                let members =
                    own.array_windows().filter_map(|[start, next]| unsorted.get(start - base..next - base - 1));
                let mut members: Vec<_> = members.collect();
                members.sort_unstable();
                members.iter().for_each(|member| out.extend([member, ","]));
                out.pop();
                out.push('}');
                starts.truncate(first);
            }
        }
    }
    out + rest
}

/// Where the next bracket, brace or comma is that is not in a string.
fn next_punctuation(json: &str) -> Option<usize> {
    let mut bytes = json.bytes().enumerate();
    loop {
        match bytes.next()? {
            (at, b'{' | b'}' | b'[' | b']' | b',') => return Some(at),
            (_, b'"') => {
                while bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\'))?.1 == b'\\' {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
}

/// Text without the byte order mark that some editors put first.
pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A SHA-256 digest, written in lowercase hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of these bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn of_parts(parts: &[&[u8]]) -> Self {
        let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
        Self(hasher.finalize().into())
    }

    pub(crate) fn first_half(self) -> [u8; 16] {
        self.0.first_chunk().copied().unwrap_or_default()
    }

    /// The idempotency key that this decision hash stands for.
    pub fn to_key(self) -> uuid::Uuid {
        uuid::Builder::from_custom_bytes(self.first_half()).into_uuid()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(hex::Buffer::<32>::new().format(&self.0))
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode_to_array(text).map(Self)
    }
}

serde_as_text!(Digest);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde::ser::SerializeMap;

    use super::*;

    /// Writes each object's members in reverse.
    struct Backwards<'a>(&'a Value);

    impl Serialize for Backwards<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                Value::Array(items) => serializer.collect_seq(items.iter().map(Backwards)),
                Value::Object(members) => {
                    let mut map = serializer.serialize_map(None)?;
                    members.iter().rev().try_for_each(|(key, value)| map.serialize_entry(key, &Backwards(value)))?;
                    map.end()
                }
                plain => plain.serialize(serializer),
            }
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let plain = prop_oneof![
            Just(Value::Null),
            any::<u32>().prop_map(Value::from),
            r#"[{}\[\],:"\\\né a]{0,8}"#.prop_map(Value::from)
        ];
        plain.prop_recursive(4, 40, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::btree_map("[abAB1_-]{1,3}", inner, 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sorting_the_text_gives_the_canonical_form(value in values()) {
            prop_assert_eq!(sorted(&text(&Backwards(&value))), canonical(value));
        }
    }
}
