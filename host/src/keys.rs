//! Ed25519 keys for the gate, approvers and bundle signers.
//!
//! Keys are padded base64 DER: PKCS#8 for private ones, SPKI for public ones.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::signature::Ed25519KeyPair;
use base64::prelude::{BASE64_STANDARD, Engine};
use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::traits::{IsIdentity, VartimeMultiscalarMul};
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use ed25519_dalek::{SigningKey, VerifyingKey};
use secrecy::ExposeSecret;
use sha2::{Digest as _, Sha512};

use crate::error::{Error, Result};
use crate::files;
use crate::json::{Digest, serde_as_text};

/// A signing key. It has no printable form.
#[derive(Clone)]
pub struct PrivateKey(SigningKey, Arc<Ed25519KeyPair>);

impl PrivateKey {
    /// aws-lc signs in under half the time, to the same bytes.
    fn new(key: SigningKey) -> Option<Self> {
        let signer = Ed25519KeyPair::from_seed_unchecked(key.as_bytes()).ok()?;
        Some(Self(key, Arc::new(signer)))
    }

    /// A new key from the system's randomness.
    pub fn generate() -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| Error::Fault(format!("no randomness: {error}")))?;
        Self::new(SigningKey::from_bytes(&seed)).ok_or_else(|| Error::Fault("no key can be made".to_owned()))
    }

    /// Reads a key file, which must be closed to other users.
    pub fn read(path: &Path) -> Result<Self> {
        let der = BASE64_STANDARD.decode(files::read_secret(path)?.expose_secret());
        let key = der.ok().and_then(|der| SigningKey::from_pkcs8_der(&der).ok());
        key.and_then(Self::new).ok_or_else(|| {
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
        let bytes = self.1.sign(message.as_ref()).as_ref().first_chunk().copied().unwrap_or([0; 64]);
        Signature(ed25519_dalek::Signature::from_bytes(&bytes))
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

    /// True only if this key signed every message; several times as fast as asking of each.
    ///
    /// Each signature's equation, `R + hA = sB`, is weighted by 128 random bits and all are added
    /// up. A library's batch check does the same, but cannot gather the terms of a single key into
    /// one, which is two thirds of the work.
    pub(crate) fn signed_all(&self, signed: &[(String, Signature)]) -> bool {
        let check = || {
            let mut weights = vec![[0; 16]; signed.len()];
            getrandom::fill(weights.as_flattened_mut()).ok()?;
            let mut weights: Vec<_> =
                weights.into_iter().map(|bits| Scalar::from(u128::from_le_bytes(bits) | 1)).collect();
            let (mut points, mut of_key, mut of_base) =
                (Vec::with_capacity(signed.len() + 2), Scalar::ZERO, Scalar::ZERO);
            for ((message, Signature(signature)), weight) in signed.iter().zip(&weights) {
                let hash = Sha512::new()
                    .chain_update(signature.r_bytes())
                    .chain_update(self.0.as_bytes())
                    .chain_update(message);
                of_key += weight * Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
                of_base -= weight * Scalar::from_canonical_bytes(*signature.s_bytes()).into_option()?;
                points.push(CompressedEdwardsY(*signature.r_bytes()).decompress()?);
            }
            weights.extend([of_key, of_base]);
            points.extend([self.0.to_edwards(), ED25519_BASEPOINT_POINT]);
            Some(EdwardsPoint::vartime_multiscalar_mul(weights, points).is_identity())
        };
        check().unwrap_or(false)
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

#[cfg(test)]
mod tests {
    use ed25519_dalek::Signer;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn signed_by(seed: [u8; 32], count: usize) -> Option<(PrivateKey, Vec<(String, Signature)>)> {
        let key = PrivateKey::new(SigningKey::from_bytes(&seed))?;
        let signed = (0..count).map(|index| (index.to_string(), key.sign(index.to_string()))).collect();
        Some((key, signed))
    }

    fn changed(signature: Signature, change: impl FnOnce(&mut [u8; 32], &mut [u8; 32])) -> Signature {
        let (mut r, mut s) = (*signature.0.r_bytes(), *signature.0.s_bytes());
        change(&mut r, &mut s);
        Signature(ed25519_dalek::Signature::from_components(r, s))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_batch_passes_until_any_bit_of_it_changes(seed: [u8; 32], count in 1..12_usize, place: prop::sample::Index, bit in 0..512_usize) {
            let (key, good) = signed_by(seed, count).ok_or(TestCaseError::fail("no key"))?;
            prop_assert!(good.iter().all(|(message, signature)| signature.0 == key.0.sign(message.as_bytes())));
            prop_assert!(key.public().signed_all(&good));
            prop_assert!(!signed_by(Digest::of(seed).0, 0).is_some_and(|(other, _)| other.public().signed_all(&good)));

            let (mut flipped, mut reworded) = (good.clone(), good);
            let signature = &mut place.get_mut(&mut flipped).1;
            *signature = changed(*signature, |r, s| r.iter_mut().chain(s).skip(bit / 8).take(1).for_each(|byte| *byte ^= 1 << (bit % 8)));
            place.get_mut(&mut reworded).0.push('0');
            prop_assert!(!key.public().signed_all(&flipped) && !key.public().signed_all(&reworded));
        }

        #[test]
        fn two_wrong_signatures_do_not_cancel_out(seed: [u8; 32]) {
            let (key, mut signed) = signed_by(seed, 2).ok_or(TestCaseError::fail("no key"))?;
            for ((_, signature), shift) in signed.iter_mut().zip([Scalar::ONE, -Scalar::ONE]) {
                *signature = changed(*signature, |_, s| *s = (Scalar::from_bytes_mod_order(*s) + shift).to_bytes());
            }
            prop_assert!(!key.public().signed_all(&signed));
        }
    }
}
