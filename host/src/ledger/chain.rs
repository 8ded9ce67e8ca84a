//! Checking a log's hashes, links and signatures in flat memory, on every core.
//!
//! It reads spendgate's records and the logs of keeperguard and pi-crypto-gate.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Head, PAGE_BYTES};
use crate::error::{Error, Result};
use crate::json::{self, Digest};
use crate::keys::{PublicKey, Signature};
use crate::record::{self, Envelope, Keeper, Record};

pub(super) const PAGE_LINES: usize = 2048;
/// Large enough for batched verification to pay, small enough to share a page among cores.
const SIGNATURE_BATCH: usize = 512;
const LINE_BYTES: u64 = 4 << 20;

/// Who wrote a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    /// This program.
    #[default]
    Spendgate,
    /// keeperguard, which signs nothing.
    Keeperguard,
    /// pi-crypto-gate, which signs when it has a key.
    PiCryptoGate,
}

impl Tool {
    /// Who wrote a log, by its first line.
    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(pages_of_file(path)?()?.first().map(|first| identify(first).0).unwrap_or_default())
    }

    /// The name used in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spendgate => "spendgate",
            Self::Keeperguard => "keeperguard",
            Self::PiCryptoGate => "pi-crypto-gate",
        }
    }
}

/// What was found of one line.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Its place in the log, from 0.
    pub seq: u64,
    /// Its payment.
    pub id: Option<String>,
    /// What it says happened.
    pub event: Option<String>,
    /// Whether its content has the hash that it claims.
    pub hash_ok: bool,
    /// Whether it follows the line before.
    pub chain_ok: bool,
    /// Whether the key signed it. None when there is no key to check with.
    pub sig_ok: Option<bool>,
    /// The record, if the line is one of spendgate's and can be read.
    #[serde(skip)]
    pub record: Option<Record>,
    /// The members of a predecessor's line.
    #[serde(skip)]
    pub(crate) members: Map<String, Value>,
    /// The hash that it claims, unless it cannot be read at all.
    #[serde(skip)]
    pub(crate) hash: Option<Digest>,
    #[serde(skip)]
    follows: Option<Head>,
    #[serde(skip)]
    signature: Option<Option<Signature>>,
}

/// Why a log failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The first bad record, where the fault lies in one.
    pub seq: Option<u64>,
    /// A stable name, such as `content_altered`.
    pub reason: &'static str,
    /// The cause, for a person.
    pub detail: String,
}

/// What was found of a whole log.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// Who wrote it.
    pub tool: Tool,
    /// Its length and last hash.
    pub head: Head,
    /// How many lines carry a signature.
    pub signed: u64,
    /// The key that signatures were checked with.
    pub key: Option<PublicKey>,
    /// Whom the first record names.
    pub keeper: Option<Keeper>,
    /// The first thing wrong, if anything is.
    pub flaw: Option<Flaw>,
}

impl Entry {
    fn read(line: &str, tool: Tool) -> Self {
        let entry = match tool {
            Tool::Spendgate => Self::read_own(line),
            _ => serde_json::from_str(line).ok().and_then(|members| Self::read_foreign(line, members, tool)),
        };
        entry.unwrap_or_default()
    }

    fn read_own(line: &str) -> Option<Self> {
        let envelope: Envelope = serde_json::from_str(line).ok()?;
        Some(Self {
            id: envelope.id.map(|id| id.to_string()),
            event: Some(envelope.event.to_string()),
            hash_ok: record::is_intact(line, envelope.hash),
            record: envelope.open(line).ok(),
            hash: Some(envelope.hash),
            follows: Some(Head { count: envelope.seq, hash: envelope.prev }),
            signature: envelope.sig.map(|sig| sig.parse().ok()),
            ..Self::default()
        })
    }

    fn read_foreign(line: &str, mut members: Map<String, Value>, tool: Tool) -> Option<Self> {
        let hash = members.remove("hash")?.as_str()?.parse().ok()?;
        let text = |name| members.get(name).and_then(Value::as_str);
        let (prev, id, event, hash_ok) = if tool == Tool::Keeperguard {
            let covered = text("prevHash")?.to_owned() + &json::canonical(members.clone().into());
            (text("prevHash").filter(|prev| *prev != "genesis"), "idempotencyKey", "phase", Digest::of(covered) == hash)
        } else {
            (text("prev"), "id", "event", record::is_intact(line, hash))
        };
        let count = members.get("seq").and_then(Value::as_u64);
        let prev = prev.map(str::parse).transpose().ok();
        Some(Self {
            id: text(id).map(str::to_owned),
            event: text(event).map(str::to_owned),
            hash_ok,
            hash: Some(hash),
            follows: count.zip(prev).map(|(count, hash)| Head { count, hash }),
            signature: text("sig").map(|sig| sig.parse().ok()),
            members,
            ..Self::default()
        })
    }

    fn signed(&self) -> Option<(String, Signature)> {
        Some((self.hash?.to_string(), self.signature??))
    }

    /// Whether the line is exactly what the key signed, wherever it stands.
    pub(crate) fn is_authentic(&self) -> bool {
        self.hash_ok && self.sig_ok == Some(true)
    }

    pub(crate) fn flaw(&self, tool: Tool) -> Option<Flaw> {
        let (reason, cause) = match self {
            Self { hash: None, .. } => ("content_altered", "is torn, or is not a record"),
            Self { hash_ok: false, .. } => ("content_altered", "was changed after it was written"),
            Self { chain_ok: false, .. } => ("chain_broken", "does not follow the record before it"),
            Self { sig_ok: Some(false), signature: None, .. } => ("bad_signature", "is not signed"),
            Self { sig_ok: Some(false), .. } => ("bad_signature", "was not signed with this key"),
            Self { record: None, .. } if tool == Tool::Spendgate => {
                ("unreadable", "is in a format that this release cannot read")
            }
            _ => return None,
        };
        Some(Flaw { seq: Some(self.seq), reason, detail: format!("record {} {cause}", self.seq) })
    }
}

fn read_batch(lines: &[String], tool: Tool, key: Option<PublicKey>) -> Vec<Entry> {
    let mut entries: Vec<_> = lines.iter().map(|line| Entry::read(line, tool)).collect();
    if let Some(key) = key {
        let signed: Option<Vec<_>> = entries.iter().map(Entry::signed).collect();
        let all = signed.is_some_and(|signed| key.signed_all(&signed));
        for entry in &mut entries {
            entry.sig_ok = Some(all || entry.signed().is_some_and(|(hash, signature)| key.signed(hash, &signature)));
        }
    }
    entries
}

fn identify(first: &str) -> (Tool, Option<Keeper>) {
    let members: Map<String, Value> = serde_json::from_str(first).unwrap_or_default();
    if members.contains_key("prevHash") {
        (Tool::Keeperguard, None)
    } else if members.contains_key("prev") && !members.contains_key("v") {
        (Tool::PiCryptoGate, None)
    } else {
        let envelope = serde_json::from_str::<Envelope>(first).ok();
        (Tool::Spendgate, envelope.and_then(|first| Some(Keeper { gate: first.gate?, mode: first.mode? })))
    }
}

/// Checks each line that `next_page` yields, until it yields none, and shows `visit` the result so
/// far with each entry. Without `key`, spendgate's records are checked with the key they name.
pub(crate) fn walk(
    mut next_page: impl FnMut() -> Result<Vec<String>>,
    key: Option<PublicKey>,
    mut visit: impl FnMut(&mut Verification, Entry) -> Result<()>,
) -> Result<Verification> {
    let mut lines = next_page()?;
    let (tool, keeper) = lines.first().map(|first| identify(first)).unwrap_or_default();
    let key = key.or(keeper.map(|keeper| keeper.gate));
    let mut found = Verification { tool, key, keeper, ..Verification::default() };
    let mut checked: Vec<Vec<Entry>> = Vec::new();
    while !(lines.is_empty() && checked.is_empty()) {
        let ready = std::mem::take(&mut checked);
        // While the pool checks one page, this thread links the last and reads the next.
        lines = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                checked = lines.par_chunks(SIGNATURE_BATCH).map(|batch| read_batch(batch, tool, key)).collect()
            });
            for mut entry in ready.into_iter().flatten() {
                entry.seq = found.head.count;
                entry.chain_ok =
                    entry.follows == Some(found.head) && (tool != Tool::Spendgate || entry.seq > 0 || keeper.is_some());
                found.head = Head { count: entry.seq + 1, hash: entry.hash };
                found.signed += u64::from(entry.signature.is_some());
                found.flaw = found.flaw.take().or_else(|| entry.flaw(tool));
                visit(&mut found, entry)?;
            }
            next_page()
        })?;
    }
    Ok(found)
}

/// Checks the last lines of a ledger among themselves, returning those that can be read.
pub(crate) fn check_tail(lines: &[(u64, String)], key: PublicKey) -> (Vec<Record>, Head, Option<Flaw>) {
    let (seqs, lines): (Vec<u64>, Vec<_>) = lines.iter().cloned().unzip();
    let (mut records, mut head, mut flaw) = (Vec::new(), None, None);
    for (seq, mut entry) in seqs.into_iter().zip(read_batch(&lines, Tool::Spendgate, Some(key))) {
        entry.seq = seq;
        entry.chain_ok = head.is_none() || entry.follows == head;
        head = Some(Head { count: seq + 1, hash: entry.hash });
        flaw = flaw.or_else(|| entry.flaw(Tool::Spendgate));
        records.extend(entry.record);
    }
    (records, head.unwrap_or_default(), flaw)
}

/// Pages of a file's lines. Blank lines, line endings and a byte order mark are not content.
pub(crate) fn pages_of_file(path: &Path) -> Result<impl FnMut() -> Result<Vec<String>>> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path).map_err(Error::unreadable(path))?);
    let mut line = Vec::new();
    Ok(move || {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < PAGE_LINES && bytes < PAGE_BYTES {
            line.clear();
            match reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).map_err(Error::unreadable(path))? {
                0 => break,
                size if size as u64 == LINE_BYTES => {
                    return Err(Error::Config(format!("{} has a line of over {LINE_BYTES} bytes", path.display())));
                }
                size => bytes += size,
            }
            if line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff") {
                return Err(Error::Config(format!("{} is UTF-16; save it as UTF-8", path.display())));
            }
            let text = crate::text::lossy(&line);
            match json::without_bom(&text).trim() {
                "" => bytes = bytes.saturating_sub(text.len()),
                "[" if lines.is_empty() => {
                    let path = path.display();
                    return Err(Error::Config(format!("{path} is a JSON array; export it with `receipts --jsonl`")));
                }
                content => lines.push(content.to_owned()),
            }
        }
        Ok(lines)
    })
}

/// Checks an exported log or a predecessor's, showing `visit` each entry. With `key`, every line
/// must be signed with it.
///
/// A file cannot show that it was cut short: compare the returned head with one that you trust.
pub fn verify_file(
    path: &Path,
    key: Option<PublicKey>,
    visit: impl FnMut(&mut Verification, Entry) -> Result<()>,
) -> Result<Verification> {
    walk(pages_of_file(path)?, key, visit)
}
