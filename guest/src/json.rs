//! JSON read one level at a time. Unlike `serde_json::Value`, it keeps repeated
//! keys and each number's digits, and borrows strings from the document.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::wording::quote;

/// The text of one valid JSON value.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

pub type Member<'a> = (String, Json<'a>);

impl<'a> Json<'a> {
    /// For text that the caller has found to be valid.
    pub fn checked(text: &'a str) -> Self {
        Self(text)
    }

    /// The value with which `text` starts, and what follows it.
    pub fn first(text: &'a str) -> Option<(Self, &'a str)> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        Some((values.next()?.ok()?, text.get(values.byte_offset()..)?))
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn quoted(self) -> String {
        quote(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn boolean(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// A number as it was written.
    pub fn number(self) -> Option<&'a str> {
        self.0.starts_with(|first| matches!(first, '-' | '0'..='9')).then_some(self.0)
    }

    pub fn string(self) -> Option<Cow<'a, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') {
            return serde_json::from_str(self.0).ok().map(Cow::Owned);
        }
        Some(inside.into())
    }

    /// The text of a number, quoted or not.
    pub fn number_or_string(self) -> Option<Cow<'a, str>> {
        self.number().map(Cow::from).or_else(|| self.string())
    }

    pub fn array(self) -> Option<Vec<Self>> {
        parse_array(self.0).ok()
    }

    pub fn object(self) -> Option<Vec<Member<'a>>> {
        parse_object(self.0).ok()
    }
}

pub fn parse_array(text: &str) -> serde_json::Result<Vec<Json<'_>>> {
    serde_json::from_str(text)
}

pub fn parse_object(text: &str) -> serde_json::Result<Vec<Member<'_>>> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let members = deserializer.deserialize_map(Members)?;
    deserializer.end().map(|()| members)
}

impl<'a> Deserialize<'a> for Json<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<Member<'a>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
