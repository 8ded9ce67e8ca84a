//! The settings of the wallet rail and of anchoring.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use alloy_primitives::{Address, U256};
use alloy_signer_local::PrivateKeySigner;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use super::Whole;
use crate::action::Amount;
use crate::error::{Error, Result};
use crate::files;
use crate::home::{Home, Variables, variables};
use crate::rail::{Limits, Nodes, Wallet, anchors};

pub(super) const KEY_FILE: &str = "wallet.key";
const PASSWORD_FILE: &str = "keystore.password";
const KEYSTORE_BYTES: u64 = 64 << 10;

/// `[wallet]` in `config.toml`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub keystore: Option<PathBuf>,
    password_file: Option<PathBuf>,
    max_fee_gwei: Option<Whole>,
    confirmations: Option<Whole>,
    stuck_seconds: Option<Whole>,
    #[serde(default)]
    chains: BTreeMap<String, LimitsTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitsTable {
    max_fee_gwei: Option<Whole>,
    confirmations: Option<Whole>,
    stuck_seconds: Option<Whole>,
}

/// `[anchor]` in `config.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AnchorTable {
    chain_id: Option<Whole>,
    contract: Option<String>,
    every_seconds: Option<Whole>,
    from_block: Option<Whole>,
}

fn positive(setting: &str, given: Option<Whole>) -> Result<Option<u64>> {
    match given.map(|whole| whole.number(setting)).transpose()? {
        Some(0) => Err(Error::Config(format!("{setting} must be 1 or more"))),
        number => Ok(number),
    }
}

impl LimitsTable {
    fn over(self, general: Limits) -> Result<Limits> {
        let in_wei = |gwei| Amount(U256::from(gwei) * U256::from(1_000_000_000));
        Ok(Limits {
            max_fee: positive("max_fee_gwei", self.max_fee_gwei)?.map_or(general.max_fee, in_wei),
            confirmations: positive("confirmations", self.confirmations)?.or(general.confirmations),
            stuck_seconds: positive("stuck_seconds", self.stuck_seconds)?.unwrap_or(general.stuck_seconds),
        })
    }
}

/// Where and how often the ledger's head is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchoring {
    /// None for the one chain that the policy allows.
    pub chain_id: Option<u64>,
    /// It must have ERC-3722's `post(string,string)`.
    pub contract: Address,
    /// None if only by hand.
    pub every_seconds: Option<u64>,
    /// No anchor is looked for before this block.
    pub from_block: u64,
}

impl Default for Anchoring {
    fn default() -> Self {
        Self { chain_id: None, contract: anchors::POSTER, every_seconds: None, from_block: 0 }
    }
}

impl AnchorTable {
    pub(super) fn read(self) -> Result<Anchoring> {
        let contract = self.contract.map(|text| {
            text.trim().parse().map_err(|_| Error::Config(format!("anchor.contract: `{text}` is not an address")))
        });
        Ok(Anchoring {
            chain_id: positive("anchor.chain_id", self.chain_id)?,
            contract: contract.transpose()?.unwrap_or(anchors::POSTER),
            every_seconds: positive("anchor.every_seconds", self.every_seconds)?,
            from_block: self.from_block.map_or(Ok(0), |block| block.number("anchor.from_block"))?,
        })
    }
}

/// Where the key is. It is read only when the rail is opened.
#[derive(Clone)]
enum Key {
    Variable(SecretString),
    File(PathBuf),
    Keystore { path: PathBuf, password: Option<SecretString>, password_file: PathBuf },
}

#[derive(Clone)]
pub(super) struct Setup {
    key: Option<Key>,
    /// Whether a variable gives a key though the home has one.
    pub is_overridden: bool,
    limits: Limits,
    by_chain: BTreeMap<u64, Limits>,
}

impl Setup {
    pub(super) fn new(home: &Home, variables: &Variables, table: Table) -> Result<Self> {
        let Table { keystore, password_file, max_fee_gwei, confirmations, stuck_seconds, chains } = table;
        let placed = |path| home.dir().join(variables.without_tilde(path));
        let stored = match (keystore, Some(home.file(KEY_FILE)).filter(|file| file.exists())) {
            (Some(_), Some(file)) => {
                return Err(Error::Config(format!("wallet.keystore and {} both give a key; keep one", file.display())));
            }
            (Some(path), None) => Some(Key::Keystore {
                path: placed(path),
                password: variables.exact("SPENDGATE_KEYSTORE_PASSWORD").map(SecretString::from),
                password_file: placed(password_file.unwrap_or_else(|| PASSWORD_FILE.into())),
            }),
            (None, file) => file.map(Key::File),
        };
        let given = variables.get("SPENDGATE_PRIVATE_KEY").map(|key| Key::Variable(key.into()));
        let limits = LimitsTable { max_fee_gwei, confirmations, stuck_seconds }.over(Limits::default())?;
        let own =
            |(id, table): (String, LimitsTable)| Ok((variables::number("wallet.chains", &id)?, table.over(limits)?));
        let by_chain = chains.into_iter().map(own).collect::<Result<_>>()?;
        Ok(Self { is_overridden: stored.is_some() && given.is_some(), key: stored.or(given), limits, by_chain })
    }

    pub(super) fn is_stored(&self) -> bool {
        matches!(self.key, Some(Key::File(_) | Key::Keystore { .. }))
    }

    pub(super) fn open(&self, home: &Home, nodes: Nodes) -> Result<Wallet> {
        let signer = match &self.key {
            Some(Key::Variable(key)) => signer(key, "SPENDGATE_PRIVATE_KEY")?,
            Some(Key::File(path)) => signer(&files::read_secret(path)?, &path.display().to_string())?,
            Some(Key::Keystore { path, password, password_file }) => {
                if password.is_none() && !password_file.exists() {
                    return Err(Error::Config(format!(
                        "the keystore needs SPENDGATE_KEYSTORE_PASSWORD, or its password in {}",
                        password_file.display()
                    )));
                }
                let password = password.clone().map_or_else(|| files::read_secret(password_file), Ok)?;
                decrypt(path, &password)?
            }
            None => {
                return Err(Error::Config(format!(
                    "the wallet rail needs SPENDGATE_PRIVATE_KEY, the key in {}, or `keystore` under [wallet] in config.toml",
                    home.file(KEY_FILE).display()
                )));
            }
        };
        if nodes.default.is_none() && nodes.by_chain.is_empty() {
            let variable = if self.is_stored() { "" } else { "SPENDGATE_RPC_URL, or " };
            return Err(Error::Config(format!(
                "the wallet rail needs {variable}a URL under [rpc_urls] in config.toml"
            )));
        }
        Ok(Wallet::new(signer, nodes, self.limits, self.by_chain.clone()))
    }
}

fn signer(key: &SecretString, source: &str) -> Result<PrivateKeySigner> {
    let key = key.expose_secret();
    let parsed = key.strip_prefix("0X").unwrap_or(key).parse();
    parsed.map_err(|_| Error::Config(format!("{source} is not a private key, which is 64 hex digits")))
}

/// The library reads only a file, with no byte order mark and no `Crypto` as ethers spells it, so it
/// is given a tidied copy. Its errors may quote the file, which may be a bare key by mistake.
fn decrypt(path: &Path, password: &SecretString) -> Result<PrivateKeySigner> {
    let unreadable = || Error::Config(format!("{} is not a version 3 keystore with this password", path.display()));
    let text = files::read_text(path, KEYSTORE_BYTES)?;
    let members: Map<String, Value> = serde_json::from_str(&text).map_err(|_| unreadable())?;
    let known = members.into_iter().map(|(name, value)| (name.to_lowercase(), value));
    let tidied: Value = known.filter(|(name, _)| ["crypto", "id", "version"].contains(&name.as_str())).collect();
    let copy = NamedTempFile::new().and_then(|copy| std::fs::write(&copy, tidied.to_string()).map(|()| copy));
    let copy = copy.map_err(Error::at(&std::env::temp_dir()))?;
    PrivateKeySigner::decrypt_keystore(&copy, password.expose_secret()).map_err(|_| unreadable())
}
