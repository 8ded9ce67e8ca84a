//! Ed25519 keys for the gate, approvers and bundle signers.
//!
//! Keys are padded base64 DER: PKCS#8 for private ones, SPKI for public ones.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use secrecy::ExposeSecret;

use crate::error::{Error, Result};
use crate::files;
use crate::json::{Digest, serde_as_text};

/// A signing key. It has no printable form.
#[derive(Clone)]
pub struct PrivateKey(SigningKey);

impl PrivateKey {
    /// A new key from the system's randomness.
    pub fn generate() -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| Error::Fault(format!("no randomness: {error}")))?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    /// Reads a key file, which must be closed to other users.
    pub fn read(path: &Path) -> Result<Self> {
        let der = BASE64_STANDARD.decode(files::read_secret(path)?.expose_secret());
        let key = der.ok().and_then(|der| SigningKey::from_pkcs8_der(&der).ok());
        key.map(Self).ok_or_else(|| {
            let path = path.display();
            Error::Config(format!("{path} is not an Ed25519 private key (base64 PKCS#8)"))
        })
    }

    /// Writes a key file with mode 0600. Returns false if one exists and `overwrite` is not set.
    pub fn write(&self, path: &Path, overwrite: bool) -> Result<bool> {
        let seed_only = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        let der = seed_only.to_pkcs8_der().map_err(|error| Error::Fault(error.to_string()))?;
        let line = BASE64_STANDARD.encode(der.as_bytes()) + "\n";
        if overwrite { files::replace(path, line).map(|()| true) } else { files::create(path, line) }
    }

    /// The key that checks this key's signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// Signs a message.
    pub fn sign(&self, message: impl AsRef<[u8]>) -> Signature {
        Signature(self.0.sign(message.as_ref()))
    }

    /// A secret for another purpose, from which this key cannot be found.
    pub(crate) fn derive(&self, purpose: &str) -> Digest {
        Digest::of_parts(&[purpose.as_bytes(), self.0.as_bytes()])
    }
}

/// A key that checks signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads a key given as text, or the path of a file that holds one.
    pub fn from_text_or_file(given: &str) -> Result<Self> {
        let parsed = match given.parse() {
            Err(_) if Path::new(given).is_file() => files::read_text(Path::new(given), 4096)?.parse(),
            parsed => parsed,
        };
        parsed.map_err(|cause| Error::Usage(format!("a key given is {cause}")))
    }

    /// Whether this key signed the message.
    pub fn signed(&self, message: impl AsRef<[u8]>, signature: &Signature) -> bool {
        self.0.verify_strict(message.as_ref(), &signature.0).is_ok()
    }

    /// Whether this key signed every message; over twice as fast as asking of each.
    pub(crate) fn signed_all(&self, signed: &[(String, Signature)]) -> bool {
        let (messages, signatures): (Vec<_>, Vec<_>) =
            signed.iter().map(|(message, signature)| (message.as_bytes(), signature.0)).unzip();
        ed25519_dalek::verify_batch(&messages, &signatures, &vec![self.0; signed.len()]).is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let der = self.0.to_public_key_der().map_err(|_| fmt::Error)?;
        f.write_str(&BASE64_STANDARD.encode(der.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    /// The error does not quote the text, which may be a private key pasted by mistake.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let der = BASE64_STANDARD.decode(text.trim()).ok();
        let key = der.and_then(|der| VerifyingKey::from_public_key_der(&der).ok());
        key.filter(|key| !key.is_weak())
            .map(Self)
            .ok_or("not an Ed25519 public key; `spendgate keygen` prints one, starting MCowBQYDK2VwAyEA")
    }
}

serde_as_text!(PublicKey);

/// A signature, written in padded base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(ed25519_dalek::Signature);

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(self.0.to_bytes()))
    }
}

impl FromStr for Signature {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64_STANDARD.decode(text).ok();
        let signature = bytes.and_then(|bytes| ed25519_dalek::Signature::from_slice(&bytes).ok());
        signature.map(Self).ok_or("not a base64 Ed25519 signature")
    }
}

serde_as_text!(Signature);
