//! A policy together with the modules that enforce it.
//!
//! A plain policy file is an unsigned bundle of that file and the standard module, so the rest of
//! the host knows only bundles.

mod archive;
mod layout;
mod trust;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
pub use trust::Trust;

use crate::error::{Error, Result};
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey, Signature};
use crate::time::Time;

/// The version of `wit/spendgate.wit` that this host speaks.
pub const WIT_VERSION: &str = "0.1.0";
/// The largest policy document.
pub const POLICY_BYTES: u64 = 32 << 20;
/// The largest bundle, and so the largest module.
pub const BUNDLE_BYTES: u64 = 96 << 20;
const MOST_RULES: usize = 16;
const FORMAT: u32 = 1;
const PAYLOAD_TYPE: &str = "application/vnd.spendgate.manifest+json";
const EVALUATOR: &str = "evaluator.wasm";
const POLICY: &str = "policy.json";

/// A WebAssembly component and its digest.
#[derive(Clone, Debug)]
pub struct Module {
    bytes: Cow<'static, [u8]>,
    digest: Digest,
}

impl Module {
    /// Takes a component's bytes. They are validated when a policy is loaded.
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        let bytes = bytes.into();
        Self { digest: Digest::of(&bytes), bytes }
    }

    /// Reads a component's file.
    pub fn read(path: &std::path::Path) -> Result<Self> {
        crate::files::read(path, BUNDLE_BYTES).map(Self::new)
    }

    /// The evaluator built into this program: `policies/standard.wasm`.
    pub fn standard() -> Self {
        let digest = Digest(*include_bytes!(concat!(env!("OUT_DIR"), "/standard.sha256")));
        Self { bytes: Cow::Borrowed(include_bytes!("../../../policies/standard.wasm")), digest }
    }

    /// The component.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What an operator audits.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// What a bundle's signers vouch for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    /// The version of the bundle format.
    pub v: u32,
    /// A label.
    pub name: String,
    /// A home only moves to a higher one. 0 for a plain policy.
    pub version: u64,
    /// The version of the contract that its modules speak.
    pub wit: String,
    /// The digest of every other file in the bundle.
    pub files: BTreeMap<String, Digest>,
    /// From this time on it allows nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The only gate that may install it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<PublicKey>,
}

/// What a bundle is built from.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The policy document.
    pub policy: String,
    /// Reads and judges requests.
    pub evaluator: Module,
    /// Modules that can only tighten a verdict, by name.
    pub rules: BTreeMap<String, Module>,
}

impl Contents {
    /// This policy with the standard module alone.
    pub fn standard(policy: impl Into<String>) -> Self {
        Self { policy: policy.into(), evaluator: Module::standard(), rules: BTreeMap::new() }
    }

    fn modules(&self) -> impl Iterator<Item = (String, &Module)> {
        let rules = self.rules.iter().map(|(name, rule)| (format!("rules/{name}.wasm"), rule));
        std::iter::once((EVALUATOR.to_owned(), &self.evaluator)).chain(rules)
    }

    fn digests(&self) -> BTreeMap<String, Digest> {
        let modules = self.modules().map(|(path, module)| (path, module.digest));
        modules.chain([(POLICY.to_owned(), Digest::of(&self.policy))]).collect()
    }
}

/// Contents that match a manifest, with any signatures over it.
#[derive(Clone, Debug)]
pub struct Bundle {
    contents: Contents,
    manifest: Manifest,
    /// The manifest's bytes, as signed.
    payload: Vec<u8>,
    /// Each with the key that it claims to be from.
    signatures: Vec<(String, Signature)>,
    policy_version: String,
}

impl Bundle {
    /// A policy document with the standard module.
    pub fn plain(policy: impl Into<String>) -> Self {
        Self::unchecked(Contents::standard(policy), "policy", 0, None, None)
    }

    /// An unsigned bundle. The same arguments give the same bytes.
    pub fn build(
        contents: Contents,
        name: &str,
        version: u64,
        expires_at: Option<Time>,
        gate: Option<PublicKey>,
    ) -> Result<Self> {
        if version == 0 {
            return Err(Error::Usage("a bundle's version is 1 or more".to_owned()));
        }
        let bundle = Self::unchecked(contents, name, version, expires_at, gate);
        bundle.check_names().map_err(Error::Usage).map(|()| bundle)
    }

    fn unchecked(
        contents: Contents,
        name: &str,
        version: u64,
        expires_at: Option<Time>,
        gate: Option<PublicKey>,
    ) -> Self {
        let (name, wit, files) = (name.to_owned(), WIT_VERSION.to_owned(), contents.digests());
        let manifest = Manifest { v: FORMAT, name, version, wit, files, expires_at, gate };
        let payload = json::canonical(json::value(&manifest)).into_bytes();
        Self::assemble(contents, manifest, payload, Vec::new())
    }

    fn assemble(
        contents: Contents,
        manifest: Manifest,
        payload: Vec<u8>,
        signatures: Vec<(String, Signature)>,
    ) -> Self {
        let modules: Vec<_> = contents.modules().map(|(path, module)| (path, module.digest)).collect();
        let Manifest { name, version, expires_at, gate, .. } = &manifest;
        let policy = layout::digest_without(&contents.policy);
        let id = Digest::of(json!([name, version, expires_at, gate, modules, policy]).to_string());
        let id = alloy_primitives::hex::encode(id.first_half());
        let policy_version = if *version == 0 { format!("v{id}") } else { format!("{name}@{version}+{id}") };
        Self { contents, manifest, payload, signatures, policy_version }
    }

    fn check_names(&self) -> Result<(), String> {
        let is_name = |name: &&String| {
            (1..=64).contains(&name.len())
                && name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        if let Some(bad) = self.contents.rules.keys().chain([&self.manifest.name]).find(|name| !is_name(name)) {
            let bad = crate::text::clipped(bad, 100);
            return Err(format!("`{bad}` cannot be a name; use up to 64 letters, digits, `-`, `_` and `.`"));
        }
        if self.manifest.version >= 1 << 53 {
            return Err("a bundle's version must be below 2^53".to_owned());
        }
        if self.contents.rules.len() > MOST_RULES {
            return Err(format!("a bundle holds at most {MOST_RULES} rules"));
        }
        Ok(())
    }

    /// The policy and the modules.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// What the signatures cover.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Names the modules and the policy together, whatever the policy file's layout and whoever
    /// has signed.
    pub fn policy_version(&self) -> &str {
        &self.policy_version
    }

    /// The manifest's version, as a policy version shows it. 0 for a plain policy's.
    pub(crate) fn version_in(policy_version: &str) -> u64 {
        policy_version.split(['@', '+']).nth(1).and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn has_signatures(&self) -> bool {
        !self.signatures.is_empty()
    }

    /// What DSSE signs: the payload with its type, each after its length.
    fn message(&self) -> Vec<u8> {
        let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), self.payload.len());
        [header.as_bytes(), &self.payload].concat()
    }

    /// Adds a signature. The order of signing does not change the bundle's bytes.
    pub fn sign(&mut self, key: &PrivateKey) {
        let (signer, signature) = (key.public().to_string(), key.sign(self.message()));
        self.signatures.retain(|(other, _)| *other != signer);
        self.signatures.push((signer, signature));
        self.signatures.sort_by(|a, b| a.0.cmp(&b.0));
    }

    /// Whether this key signed the manifest.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let message = self.message();
        self.signatures.iter().any(|(_, signature)| key.signed(&message, signature))
    }

    /// The keys that the bundle names as signers and that did sign. Anyone can add one.
    pub fn signers(&self) -> Vec<PublicKey> {
        let named = self.signatures.iter().filter_map(|(signer, _)| signer.parse().ok());
        named.filter(|key| self.is_signed_by(key)).collect()
    }

    /// Refuses a bundle that has expired.
    pub fn check_expiry(&self, now: Time) -> Result<()> {
        match self.manifest.expires_at.filter(|expiry| *expiry <= now) {
            Some(expiry) => {
                Err(Error::refused("bundle_expired", format!("the bundle {} expired at {expiry}", self.policy_version)))
            }
            None => Ok(()),
        }
    }
}
