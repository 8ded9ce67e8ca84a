//! A bundle as one file: an uncompressed tar whose manifest is in a DSSE envelope.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{
    BUNDLE_BYTES, Bundle, Contents, EVALUATOR, FORMAT, Manifest, Module, PAYLOAD_TYPE, POLICY, POLICY_BYTES,
    WIT_VERSION,
};
use crate::error::{Error, Result};
use crate::keys::Signature;
use crate::{files, json, text};

const ENVELOPE: &str = "manifest.dsse.json";
const MOST_FILES: usize = 64;
const MOST_SIGNATURES: usize = 32;
const ENVELOPE_BYTES: usize = 64 * 1024;
const BLOCK: usize = 512;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signed>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    #[serde(default)]
    keyid: String,
    sig: Signature,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    let cause = text::clipped(&cause.to_string(), 300);
    Error::refused("bundle_malformed", format!("the bundle is damaged or cut short: {cause}"))
}

fn oversized() -> Error {
    let message = format!(
        "the bundle is oversized: the limits are {BUNDLE_BYTES} bytes in all and {POLICY_BYTES} for its policy"
    );
    Error::refused("bundle_oversized", message)
}

/// The files in an archive, which is never unpacked to disk.
fn unpack(bytes: &[u8]) -> Result<BTreeMap<String, Vec<u8>>> {
    let (mut files, mut end) = (BTreeMap::new(), 0);
    for (count, entry) in tar::Archive::new(bytes).entries().map_err(malformed)?.enumerate() {
        let mut entry = entry.map_err(|_| malformed("it is not a whole tar archive"))?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        end = usize::try_from(entry.raw_file_position().saturating_add(entry.size())).map_err(malformed)?;
        let kind = entry.header().entry_type();
        if count >= MOST_FILES || end > bytes.len() || !(kind.is_file() || kind.is_dir()) {
            return Err(malformed(format!("`{path}` is incomplete, is not a plain file, or is one file too many")));
        }
        let mut content = Vec::new();
        entry.read_to_end(&mut content).map_err(malformed)?;
        if kind.is_file() && files.insert(path.clone(), content).is_some() {
            return Err(malformed(format!("it holds `{path}` twice")));
        }
    }
    let trailer = bytes.get(end..).unwrap_or_default();
    if trailer.len() < 2 * BLOCK || !bytes.len().is_multiple_of(BLOCK) || trailer.iter().any(|byte| *byte != 0) {
        return Err(malformed("it does not end as a tar archive does"));
    }
    Ok(files)
}

/// Reads only the versions, since a later format may have members that this one lacks.
fn check_compatible(manifest: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Versions {
        v: u32,
        wit: String,
    }
    let Versions { v: format, wit } = serde_json::from_slice(manifest).map_err(malformed)?;
    if format == FORMAT && wit.split('.').take(2).eq(WIT_VERSION.split('.').take(2)) {
        return Ok(());
    }
    let wit = text::clipped(&wit, 40);
    let message = format!(
        "the bundle is in format {format} for WIT version {wit}; this release reads format {FORMAT} and WIT version {WIT_VERSION}"
    );
    Err(Error::refused("bundle_incompatible", message))
}

impl Bundle {
    /// Reads a bundle file. See [`Self::from_bytes`].
    pub fn read(path: &Path) -> Result<Self> {
        if std::fs::metadata(path).is_ok_and(|file| file.len() > BUNDLE_BYTES) {
            return Err(oversized());
        }
        Self::from_bytes(&files::read(path, BUNDLE_BYTES)?)
    }

    /// Reads a policy document, or a bundle if the file is a tar archive.
    pub fn read_any(path: &Path) -> Result<Self> {
        let bytes = files::read(path, BUNDLE_BYTES)?;
        if bytes.get(257..262) == Some(b"ustar") && bytes.contains(&0) {
            Self::from_bytes(&bytes)
        } else {
            Self::read_policy(path)
        }
    }

    /// Reads a policy document, to be enforced by the standard module.
    pub fn read_policy(path: &Path) -> Result<Self> {
        files::read_text(path, POLICY_BYTES).map(Self::plain)
    }

    /// Reads a bundle and checks its files against its manifest. Who signed it is a matter for
    /// [`Trust::check`](super::Trust::check).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > BUNDLE_BYTES {
            return Err(oversized());
        }
        let mut files = unpack(bytes)?;
        let mut take = |path: &str| files.remove(path).ok_or_else(|| malformed(format!("it has no {path}")));
        let (envelope, policy, evaluator) = (take(ENVELOPE)?, take(POLICY)?, Module::new(take(EVALUATOR)?));
        if envelope.len() > ENVELOPE_BYTES || policy.len() as u64 > POLICY_BYTES {
            return Err(oversized());
        }
        let envelope: Envelope = serde_json::from_slice(&envelope).map_err(malformed)?;
        if envelope.payload_type != PAYLOAD_TYPE || envelope.signatures.len() > MOST_SIGNATURES {
            return Err(malformed(format!(
                "its envelope is not of the type {PAYLOAD_TYPE}, or has over {MOST_SIGNATURES} signatures"
            )));
        }
        let payload = BASE64_STANDARD.decode(&envelope.payload).map_err(malformed)?;
        check_compatible(&payload)?;
        let manifest: Manifest = serde_json::from_slice(&payload).map_err(malformed)?;

        let tampered = |path: &str| {
            let path = text::clipped(path, 100);
            Error::refused(
                "bundle_tampered",
                format!("the bundle was tampered with: `{path}` does not match its manifest"),
            )
        };
        let rule = |(path, bytes): (String, Vec<u8>)| match path
            .strip_prefix("rules/")
            .and_then(|name| name.strip_suffix(".wasm"))
        {
            Some(name) => Ok((name.to_owned(), Module::new(bytes))),
            None => Err(tampered(&path)),
        };
        let rules = files.into_iter().map(rule).collect::<Result<_>>()?;
        let contents = Contents { policy: String::from_utf8(policy).map_err(|_| tampered(POLICY))?, evaluator, rules };
        let digests = contents.digests();
        let mut paths = digests.keys().chain(manifest.files.keys());
        if let Some(path) = paths.find(|path| digests.get(*path) != manifest.files.get(*path)) {
            return Err(tampered(path));
        }
        let signatures = envelope.signatures.into_iter().map(|signed| (signed.keyid, signed.sig)).collect();
        let bundle = Self::assemble(contents, manifest, payload, signatures);
        bundle.check_names().map_err(malformed).map(|()| bundle)
    }

    /// The bundle as a file's content. It holds no time, owner or path of the machine that built it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let signatures =
            self.signatures.iter().map(|(keyid, sig)| Signed { keyid: keyid.clone(), sig: *sig }).collect();
        let envelope = Envelope {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64_STANDARD.encode(&self.payload),
            signatures,
        };
        let envelope = json::canonical(json::value(envelope));
        let documents =
            [(ENVELOPE.to_owned(), envelope.as_bytes()), (POLICY.to_owned(), self.contents.policy.as_bytes())];
        let modules = self.contents.modules().map(|(path, module)| (path, module.bytes()));
        let mut archive = tar::Builder::new(Vec::new());
        let written = documents.into_iter().chain(modules).try_for_each(|(path, content)| {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_entry_type(tar::EntryType::Regular);
            archive.append_data(&mut header, path, content)
        });
        let bytes = written.and_then(|()| archive.into_inner()).map_err(|error| Error::Fault(error.to_string()))?;
        if bytes.len() as u64 > BUNDLE_BYTES { Err(oversized()) } else { Ok(bytes) }
    }

    /// Durably writes the bundle file, replacing any.
    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, self.to_bytes()?)
    }
}
