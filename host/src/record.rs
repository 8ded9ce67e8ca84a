//! One line of the log: an event, chained to the line before and signed.
//!
//! A line is the record's canonical JSON with `hash` and `sig` added at the end. `hash` covers
//! the rest, and `sig` signs the 64 characters of `hash`.

use std::borrow::Cow;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess};
use serde::{Deserialize, Serialize};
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

/// The members that a line has beside its event's own and its seal.
#[derive(Serialize)]
struct Frame<'a> {
    v: u32,
    seq: u64,
    prev: Option<Digest>,
    at: Time,
    id: Option<Uuid>,
    event: &'a str,
    #[serde(flatten)]
    keeper: Option<Value>,
    #[serde(flatten)]
    echo: Option<Echo>,
}

/// What an event holds, again, under the names that the predecessors' users look for.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Echo {
    Proposed { decision_id: Option<Uuid>, idempotency_key: Option<Uuid> },
    Approved { detail: Value },
}

impl Record {
    /// Fills in `hash` and returns the signed line.
    pub(crate) fn seal(&mut self, prev: Option<Digest>, mode: Mode, key: &PrivateKey) -> String {
        let (event, id) = (&self.event, self.id);
        let tagged = json::text(event);
        let (name, body) = tagged.split_once("\":{").unwrap_or_default();
        // A hold names its gate too, so that it can be approved from that one line.
        let is_hold = event.decision().is_some_and(|decision| decision.verdict == Verdict::NeedsApproval);
        let keeper = (self.seq == 0 || is_hold).then(|| json!({ "gate": key.public(), "mode": mode }));
        let echo = match event {
            Event::Proposed(decision) => {
                Some(Echo::Proposed { decision_id: id, idempotency_key: decision.idempotency_key() })
            }
            Event::Approved { grant, .. } => Some(Echo::Approved {
                detail: json!({ "approver": grant.approver, "expiresAt": grant.expires_at, "signed": true }),
            }),
            _ => None,
        };
        let event = name.trim_start_matches(['{', '"']);
        let mut line = json::text(&Frame { v: FORMAT, seq: self.seq, prev, at: self.at, id, event, keeper, echo });
        if let Some(members) = body.strip_suffix("}}").filter(|members| !members.is_empty()) {
            line.pop();
            line.extend([",", members, "}"]);
        }
        let mut line = json::sorted(&line);
        self.hash = Digest::of(&line);
        let hash = self.hash.to_string();
        line.pop();
        line.extend([r#","hash":""#, &hash, r#"","sig":""#, &key.sign(&hash).to_string(), r#""}"#]);
        line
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
