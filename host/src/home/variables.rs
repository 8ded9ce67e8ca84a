//! Environment variables, the predecessors' included. No other file reads any.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::Home;
use crate::error::{Error, Result};

const KNOWN: &[&str] = &[
    "SPENDGATE_HOME",
    "SPENDGATE_RAIL",
    "SPENDGATE_LEDGER",
    "SPENDGATE_RPC_URL",
    "SPENDGATE_PRIVATE_KEY",
    "SPENDGATE_KEYSTORE_PASSWORD",
    "SPENDGATE_WAIT_SECONDS",
    "SPENDGATE_URL",
    "SPENDGATE_TOKEN",
    "KEEPERHUB_API_KEY",
    "KEEPERHUB_API_URL",
    "KEEPERGUARD_MAX_PER_ACTION",
    "KEEPERGUARD_MAX_PER_DAY",
    "KEEPERGUARD_CHAIN_ID",
    "KEEPERGUARD_ALLOWED_CHAINS",
    "KEEPERGUARD_ALLOWED_DESTINATIONS",
    "KEEPERGUARD_LEDGER",
    "KEEPERGUARD_AGENT",
    "PI_CRYPTO_GATE_RECEIPT_LOG",
    "PI_CRYPTO_GATE_APPROVAL_DIR",
    "PI_CRYPTO_GATE_APPROVER_KEY",
    "PI_CRYPTO_GATE_SIGNING_KEY",
    "HOME",
];
/// keeperguard's demos read these, so they may be set, to no effect.
const IGNORED: [&str; 3] = ["KEEPERGUARD_RECIPIENT", "KEEPERGUARD_AMOUNT", "KEEPERGUARD_EPOCH"];
/// A guessed variable about one of these would leave its owner believing in a rule that is not there.
const SUBJECTS: [&str; 13] = [
    "POLICY", "BUNDLE", "CONFIG", "MAX", "ALLOW", "DENY", "APPROV", "AGENT", "CHAIN", "DRY", "URL", "TOKEN", "PRIVATE",
];
/// For a request that names no chain, under a policy that allows several.
pub const DEFAULT_CHAIN: u64 = 8453;

/// A snapshot of the environment. It holds secrets, so it has no printable form.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Variables {
    fn from_iter<T: IntoIterator<Item = (N, V)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Variables {
    /// This process's.
    pub fn of_process() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect()
    }

    /// A blank variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(KNOWN.contains(&name));
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    /// A path of spendgate's own. The predecessors took a `~` literally, so theirs stay as given.
    pub(super) fn own_path(&self, name: &str) -> Option<PathBuf> {
        self.path(name).map(|path| self.without_tilde(path))
    }

    /// No shell reads `config.toml` or an MCP client's settings, and a directory named `~` in each
    /// working directory would be a fresh budget in each.
    pub(super) fn without_tilde(&self, path: PathBuf) -> PathBuf {
        let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(self.user_dir()?.join(rest)));
        expanded.unwrap_or(path)
    }

    fn user_dir(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(std::env::home_dir)
    }

    /// Where pi-crypto-gate kept the approver's key, unless a variable moves it.
    pub(super) fn inherited_approver_key(&self) -> Option<PathBuf> {
        let is_moved = self.get("PI_CRYPTO_GATE_APPROVAL_DIR").or(self.get("PI_CRYPTO_GATE_APPROVER_KEY")).is_some();
        self.path("HOME").filter(|_| !is_moved).map(|dir| dir.join(".pi-crypto-gate/approvals/approver.key"))
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u64>> {
        self.get(name).map(|text| number(name, text)).transpose()
    }

    /// The agent's name is part of every key, so it is kept exactly as keeperguard read it.
    pub(super) fn agent(&self) -> Option<String> {
        self.exact("KEEPERGUARD_AGENT").map(str::to_owned)
    }

    /// Like [`Self::get`], with any surrounding spaces.
    pub(super) fn exact(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Opens the home that they name.
    pub fn home(&self) -> Result<Home> {
        let default = || Some(self.user_dir()?.join(".spendgate"));
        let dir = self.own_path("SPENDGATE_HOME").or_else(default);
        Home::open(&dir.ok_or_else(|| Error::Config("set SPENDGATE_HOME: this user has no home directory".to_owned()))?)
    }

    /// Refuses a variable that was surely meant to be one of ours, since its rule would be dropped.
    pub(crate) fn check_spelling(&self) -> Result<()> {
        for name in self.0.keys().filter(|name| !KNOWN.contains(&name.as_str()) && !IGNORED.contains(&name.as_str())) {
            let upper = name.to_uppercase();
            if !["SPEN", "KEEP", "PI_", "GATE_", "GUARD_", "HUB_"].iter().any(|part| upper.contains(part)) {
                continue;
            }
            let (distance, nearest) =
                KNOWN.iter().map(|known| (strsim::osa_distance(&upper, known), *known)).min().unwrap_or_default();
            let is_policy = upper.starts_with("KEEPERGUARD_ALLOW") || upper.starts_with("KEEPERGUARD_MAX");
            if distance <= 2 || is_policy || upper == "KEEPERHUB_URL" {
                return Err(Error::Config(format!("the variable {name} is not a setting; did you mean {nearest}?")));
            }
            let subject =
                ["SPENDGATE_", "PI_CRYPTO_GATE_", "KEEPERGUARD_"].iter().find_map(|own| upper.strip_prefix(own));
            if subject.is_some_and(|subject| SUBJECTS.iter().any(|word| subject.starts_with(word))) {
                return Err(Error::Config(format!(
                    "the variable {name} is not a setting, and would have no effect; unset it"
                )));
            }
        }
        Ok(())
    }

    /// The two caps as they were spelled.
    pub(super) fn caps(&self) -> Option<[String; 2]> {
        Some([self.get("KEEPERGUARD_MAX_PER_ACTION")?.to_owned(), self.get("KEEPERGUARD_MAX_PER_DAY")?.to_owned()])
    }

    /// The policy document that keeperguard's variables amount to, if any of them is set.
    pub(crate) fn policy(&self) -> Result<Option<String>> {
        let names = ["MAX_PER_ACTION", "MAX_PER_DAY", "ALLOWED_CHAINS", "ALLOWED_DESTINATIONS"]
            .map(|name| format!("KEEPERGUARD_{name}"));
        let Some(set) = names.iter().find(|name| self.get(name).is_some()) else { return Ok(None) };
        let [per_action, per_day] = self.caps().ok_or_else(|| {
            Error::Config(format!(
                "{set} makes a policy only with both KEEPERGUARD_MAX_PER_ACTION and KEEPERGUARD_MAX_PER_DAY"
            ))
        })?;
        let whole_units =
            |cap: String| if cap.ends_with(|c: char| c.is_ascii_alphabetic()) { cap } else { cap + "eth" };
        let list = |name| {
            let items: Vec<_> =
                self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
            // An empty list allows everything, which nobody means by a list of commas.
            let is_meant = self.get(name).is_none() || !items.is_empty();
            is_meant.then_some(items).ok_or_else(|| Error::Config(format!("{name} is set and lists nothing")))
        };
        let chain = self.number("KEEPERGUARD_CHAIN_ID")?.unwrap_or(DEFAULT_CHAIN);
        let chains = list("KEEPERGUARD_ALLOWED_CHAINS")?.into_iter().map(|id| number("KEEPERGUARD_ALLOWED_CHAINS", id));
        let mut chains = chains.collect::<Result<Vec<_>>>()?;
        if chains.is_empty() {
            chains.push(chain);
        } else if !chains.contains(&chain) {
            return Err(Error::Config(format!(
                "KEEPERGUARD_CHAIN_ID is {chain}, which is not in KEEPERGUARD_ALLOWED_CHAINS"
            )));
        }
        let policy = json!({
            "chainAllowlist": chains,
            "recipientAllowlist": list("KEEPERGUARD_ALLOWED_DESTINATIONS")?,
            "maxPerTxWei": whole_units(per_action),
            "maxPerDayWei": whole_units(per_day),
            "requireApprovalOverWei": "never",
        });
        Ok(Some(format!("{policy:#}\n")))
    }

    /// A problem in [`Self::policy`], in terms of the variable behind it.
    pub(super) fn explain(problem: &str) -> String {
        let variables = [
            ("maxPerTxWei", "KEEPERGUARD_MAX_PER_ACTION"),
            ("maxPerDayWei", "KEEPERGUARD_MAX_PER_DAY"),
            ("recipientAllowlist", "KEEPERGUARD_ALLOWED_DESTINATIONS"),
            ("chainAllowlist", "KEEPERGUARD_ALLOWED_CHAINS"),
        ];
        variables.iter().fold(problem.to_owned(), |problem, (key, variable)| problem.replace(key, variable))
    }
}

pub(super) fn number(setting: &str, text: &str) -> Result<u64> {
    text.parse().map_err(|_| Error::Config(format!("{setting}: `{text}` is not a whole number")))
}
