//! One line of the log: an event, chained to the line before and signed.
//!
//! A line is the record's canonical JSON with `hash` and `sig` added at the end. `hash` covers
//! the rest, and `sig` signs the 64 characters of `hash`.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess};
use serde_json::de::StrRead;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::decision::Verdict;
use crate::event::{Event, Mode};
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey};
use crate::time::Time;

/// The version of the record format, written in each record as `v`.
pub const FORMAT: u32 = 1;
/// The length of `,"hash":"…","sig":"…"}`.
const SEAL_BYTES: usize = 172;

/// Who keeps a ledger, as its first record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keeper {
    /// The key that signs every record.
    pub gate: PublicKey,
    /// Whether the money is real.
    pub mode: Mode,
}

/// An event at its place in a ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its place, from 0.
    pub seq: u64,
    /// The ledger's time, which never runs backwards.
    pub at: Time,
    /// The payment that it is about, if any.
    pub id: Option<Uuid>,
    /// What happened.
    pub event: Event,
    /// Covers all of the above and the record before.
    pub hash: Digest,
}

/// The members that every line has, read without the event's own.
#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    pub v: u32,
    pub seq: u64,
    pub prev: Option<Digest>,
    pub at: Time,
    pub id: Option<Uuid>,
    #[serde(borrow)]
    pub event: Cow<'a, str>,
    pub hash: Digest,
    #[serde(borrow)]
    pub sig: Option<Cow<'a, str>>,
    pub gate: Option<PublicKey>,
    pub mode: Option<Mode>,
}

impl Record {
    /// Fills in `hash` and returns the signed line.
    pub(crate) fn seal(&mut self, prev: Option<Digest>, mode: Mode, key: &PrivateKey) -> String {
        let tagged = match json::value(&self.event) {
            Value::Object(tagged) => tagged.into_iter().next(),
            _ => None,
        };
        let (name, mut body) = tagged.unwrap_or_default();
        let mut set =
            |member: &str, value: Value| body.as_object_mut().map(|body| body.insert(member.to_owned(), value));
        set("v", FORMAT.into());
        set("seq", self.seq.into());
        set("prev", json::value(prev));
        set("at", json::value(self.at));
        set("id", json::value(self.id));
        set("event", name.into());
        // A hold names its gate too, so that it can be approved from that one line.
        if self.seq == 0 || self.event.decision().is_some_and(|decision| decision.verdict == Verdict::NeedsApproval) {
            set("gate", json::value(key.public()));
            set("mode", json::value(mode));
        }
        // These repeat what the event holds, under the names that the predecessors' users look for.
        if let Event::Proposed(decision) = &self.event {
            set("decisionId", json::value(self.id));
            set("idempotencyKey", json::value(decision.idempotency_key()));
        }
        if let Event::Approved { grant, .. } = &self.event {
            set("detail", json!({ "approver": grant.approver, "expiresAt": grant.expires_at, "signed": true }));
        }
        let mut line = json::canonical(body);
        self.hash = Digest::of(&line);
        let hash = self.hash.to_string();
        line.pop();
        line + &format!(r#","hash":"{hash}","sig":"{}"}}"#, key.sign(&hash))
    }

    /// Reads a line whose content matches its hash. The signature is not checked.
    pub fn parse(line: &str) -> Result<Self, String> {
        let envelope: Envelope = serde_json::from_str(line).map_err(|error| error.to_string())?;
        if !is_intact(line, envelope.hash) {
            return Err("its content does not match its hash".to_owned());
        }
        envelope.open(line)
    }
}

impl Envelope<'_> {
    /// Reads the event from the line that this envelope came from.
    pub(crate) fn open(&self, line: &str) -> Result<Record, String> {
        if self.v != FORMAT {
            return Err(format!("it is in format {}, and this release reads format {FORMAT}", self.v));
        }
        let mut members = serde_json::Deserializer::from_str(line);
        let event = Event::deserialize(MapAccessDeserializer::new(Tagged { name: &self.event, members: &mut members }));
        let event = event.map_err(|error| error.to_string())?;
        Ok(Record { seq: self.seq, at: self.at, id: self.id, event, hash: self.hash })
    }
}

/// Presents a line as `{name: line}`, so that its event is read in one pass with nothing buffered.
struct Tagged<'a, 'de> {
    name: &'a str,
    members: &'a mut serde_json::Deserializer<StrRead<'de>>,
}

impl<'de> MapAccess<'de> for Tagged<'_, 'de> {
    type Error = serde_json::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> serde_json::Result<Option<K::Value>> {
        seed.deserialize(StrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> serde_json::Result<V::Value> {
        seed.deserialize(&mut *self.members)
    }
}

/// Whether the line, less `hash` and `sig`, has this hash. A line that another tool has
/// reformatted is made canonical again first.
pub(crate) fn is_intact(line: &str, hash: Digest) -> bool {
    let split = line.split_at_checked(line.len().saturating_sub(SEAL_BYTES));
    let as_written =
        split.is_some_and(|(body, seal)| is_seal(seal) && Digest::of_parts(&[body.as_bytes(), b"}"]) == hash);
    as_written
        || serde_json::from_str::<serde_json::Map<_, _>>(line).is_ok_and(|mut members| {
            members.remove("hash");
            members.remove("sig");
            Digest::of(json::canonical(members.into())) == hash
        })
}

/// Whether the end of a line is `hash` and `sig` and nothing else. No hash covers these bytes, so
/// another member hidden among them would be believed.
fn is_seal(seal: &str) -> bool {
    let values =
        seal.strip_prefix(r#","hash":""#).and_then(|rest| rest.strip_suffix(r#""}"#)?.split_once(r#"","sig":""#));
    let is_plain = |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    values.is_some_and(|(hash, signature)| is_plain(hash) && is_plain(signature))
}
