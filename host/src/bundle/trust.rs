//! Whose signatures make a bundle acceptable.

use serde::{Deserialize, Serialize};

use super::Bundle;
use crate::error::{Error, Result};
use crate::keys::PublicKey;

/// Keys, and how many of them must sign.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Listed")]
pub struct Trust {
    keys: Vec<PublicKey>,
    threshold: usize,
}

#[derive(Deserialize)]
struct Listed {
    keys: Vec<PublicKey>,
    threshold: usize,
}

impl TryFrom<Listed> for Trust {
    type Error = Error;

    fn try_from(listed: Listed) -> Result<Self> {
        Self::new(listed.keys, listed.threshold)
    }
}

impl Trust {
    /// A key given twice counts once.
    pub fn new(given: impl IntoIterator<Item = PublicKey>, threshold: usize) -> Result<Self> {
        let mut keys = Vec::new();
        for key in given {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if !(1..=keys.len()).contains(&threshold) {
            let count = keys.len();
            return Err(Error::Usage(format!(
                "a threshold of {threshold} does not fit {count} distinct keys; it must be from 1 to their number"
            )));
        }
        Ok(Self { keys, threshold })
    }

    /// The trusted keys.
    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    /// How many must sign.
    pub fn threshold(&self) -> usize {
        self.threshold
    }

    /// Refuses a bundle that too few of the keys signed.
    pub fn check(&self, bundle: &Bundle) -> Result<()> {
        if !bundle.has_signatures() {
            return Err(Error::refused(
                "bundle_unsigned",
                "the bundle is unsigned; sign it with `spendgate bundle sign`",
            ));
        }
        let (signed, needed) = (self.keys.iter().filter(|key| bundle.is_signed_by(key)).count(), self.threshold);
        if signed < needed {
            let message =
                format!("the bundle has valid signatures from {signed} distinct trusted keys and needs {needed}");
            return Err(Error::refused("bundle_too_few_signers", message));
        }
        Ok(())
    }
}
