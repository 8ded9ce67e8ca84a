//! Flags, variables and `config.toml`, weighed against each other.

mod wallet;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
pub use wallet::Anchoring;

use super::locations::Named;
use super::{Home, Variables, variables};
use crate::bundle::Bundle;
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::files;
use crate::keys::PrivateKey;
use crate::rail::{Endpoint, KeeperHub, Nodes, Rail};
use crate::time::{Clock, Time};

const API_KEY_FILE: &str = "keeperhub.key";
/// Under the minute after which MCP clients usually give up on a call.
const DEFAULT_WAIT_SECONDS: u64 = 50;

/// A rail that settings can choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RailName {
    /// Sends nothing.
    DryRun,
    /// Pays through KeeperHub.
    KeeperHub,
    /// Signs with the gate's own key, and sends through an EVM node.
    Wallet,
}

impl RailName {
    /// The kind of ledger that it needs.
    pub fn mode(self) -> Mode {
        if self == Self::DryRun { Mode::DryRun } else { Mode::Live }
    }
}

impl FromStr for RailName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "dry-run" => Ok(Self::DryRun),
            "keeperhub" => Ok(Self::KeeperHub),
            "wallet" => Ok(Self::Wallet),
            _ => {
                Err(Error::Config(format!("`{name}` is not a rail; the rails are `dry-run`, `keeperhub` and `wallet`")))
            }
        }
    }
}

/// What a command line can say.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// A policy document, or a bundle.
    pub policy: Option<PathBuf>,
    /// A ledger, or a predecessor's log to put one beside.
    pub log: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    rail: Option<String>,
    ledger: Option<PathBuf>,
    agent: Option<String>,
    chain_id: Option<Whole>,
    wait_seconds: Option<Whole>,
    keeperhub_api_url: Option<String>,
    rpc_url: Option<String>,
    #[serde(default)]
    rpc_urls: BTreeMap<String, String>,
    #[serde(default)]
    wallet: wallet::Table,
    anchor: Option<wallet::AnchorTable>,
    webhook: Option<crate::notify::Config>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number")]
enum Whole {
    Bare(u64),
    Quoted(String),
}

impl Whole {
    fn number(self, setting: &str) -> Result<u64> {
        match self {
            Self::Bare(number) => Ok(number),
            Self::Quoted(text) => variables::number(setting, text.trim()),
        }
    }
}

impl Config {
    fn read(home: &Home) -> Result<Self> {
        let text = home.read("config.toml")?.unwrap_or_default();
        // The parser's own display quotes the line, and a line may hold an RPC URL's key.
        toml::from_str(&text).map_err(|error| {
            let line =
                error.span().and_then(|span| text.get(..span.start)).map_or(0, |before| before.matches('\n').count())
                    + 1;
            let cause = error.message().split('"').step_by(2).collect::<Vec<_>>().join("…");
            Error::Config(format!("{}, line {line}: {cause}", home.file("config.toml").display()))
        })
    }
}

/// Everything that opening a gate needs. It holds secrets, so it has no printable form.
#[derive(Clone)]
pub struct Settings {
    /// The home.
    pub home: Home,
    /// None if nothing names one, which for spending means the dry-run rail.
    pub rail: Option<RailName>,
    /// A policy from outside the home. A pinned home refuses to spend under it.
    pub policy: Option<Arc<Bundle>>,
    /// The name under which requests are made.
    pub agent: Option<String>,
    /// The chain for MCP calls that name none.
    pub chain_id: Option<u64>,
    /// How long a payment is followed before its outcome is reported as not yet known.
    pub wait: Duration,
    /// The source of the time.
    pub clock: Clock,
    /// keeperguard's two caps as they were spelled, if the policy was made from them.
    pub caps: Option<[String; 2]>,
    /// Where the approver's key is.
    pub approver_key_file: PathBuf,
    /// A gate key kept outside the home.
    pub gate_key_file: Option<PathBuf>,
    /// pi-crypto-gate's store, if a variable names one.
    pub store: Option<PathBuf>,
    /// Where notifications go.
    pub webhook: Option<crate::notify::Config>,
    /// Where and how often the head is published, if `config.toml` says.
    pub anchor: Option<Anchoring>,
    approval_dir: PathBuf,
    inherited_approver_key: Option<PathBuf>,
    pub(super) named: Named,
    api_key: Option<SecretString>,
    api_url: Endpoint,
    nodes: Nodes,
    wallet: wallet::Setup,
    /// The flags and variables that contradict a pinned home.
    overrides: Vec<&'static str>,
}

impl Settings {
    /// A home's own settings, with no flag or variable and no look at the working directory.
    pub fn of_home(dir: &Path) -> Result<Self> {
        let mut settings = Self::in_home(Home::open(dir)?, &Variables::default(), &Flags::default())?;
        settings.named.looks_for_default_logs = false;
        Ok(settings)
    }

    /// A flag wins over a variable, and that over `config.toml`. What a pinned home refuses is
    /// refused only when money is about to be spent.
    pub fn load(variables: &Variables, flags: &Flags) -> Result<Self> {
        variables.check_spelling()?;
        Self::in_home(variables.home()?, variables, flags)
    }

    fn in_home(mut home: Home, variables: &Variables, flags: &Flags) -> Result<Self> {
        let config = Config::read(&home)?;
        let mut overrides = Vec::new();

        let stored_rail = config.rail.as_deref().map(str::parse).transpose()?;
        let rail = variables.get("SPENDGATE_RAIL").map(str::parse).transpose()?.or(stored_rail);
        overrides.extend(stored_rail.filter(|stored| Some(*stored) != rail).map(|_| "SPENDGATE_RAIL"));

        let endpoint = |setting, url: Option<&str>| url.map(|url| Endpoint::parse(setting, url)).transpose();
        let stored_url =
            Endpoint::parse("keeperhub_api_url", config.keeperhub_api_url.as_deref().unwrap_or(KeeperHub::URL))?;
        let stored_node = endpoint("rpc_url", config.rpc_url.as_deref())?;
        let key_file = home.file(API_KEY_FILE);
        let stored_key = key_file.exists().then(|| files::read_secret(&key_file)).transpose()?;
        let mut api_url = endpoint("KEEPERHUB_API_URL", variables.get("KEEPERHUB_API_URL"))?;
        let mut node = endpoint("SPENDGATE_RPC_URL", variables.get("SPENDGATE_RPC_URL"))?;
        let api_key = variables.get("KEEPERHUB_API_KEY");
        let wallet = wallet::Setup::new(&home, variables, config.wallet)?;
        overrides.extend(wallet.is_overridden.then_some("SPENDGATE_PRIVATE_KEY"));
        // Taken away as well as refused: a stored secret goes nowhere else on any command.
        if stored_key.is_some() || wallet.is_stored() {
            overrides.extend(node.take().filter(|url| Some(url) != stored_node.as_ref()).map(|_| "SPENDGATE_RPC_URL"));
        }
        if let Some(stored_key) = &stored_key {
            overrides.extend(api_url.take().filter(|url| *url != stored_url).map(|_| "KEEPERHUB_API_URL"));
            overrides.extend(api_key.filter(|key| *key != stored_key.expose_secret()).map(|_| "KEEPERHUB_API_KEY"));
        }
        let mut nodes = Nodes::default();
        nodes.default = node.or(stored_node);
        for (chain_id, url) in &config.rpc_urls {
            nodes.by_chain.insert(variables::number("rpc_urls", chain_id)?, Endpoint::parse("each of rpc_urls", url)?);
        }

        let policy = match (&flags.policy, variables.policy()?) {
            (Some(_), Some(_)) => {
                return Err(Error::Config(
                    "--policy and the KEEPERGUARD_* caps both give a policy; use one".to_owned(),
                ));
            }
            (Some(path), None) => Some(Bundle::read_any(path)?),
            (None, document) => document.map(Bundle::plain),
        };
        let named = Named::new(&mut home, variables, flags, config.ledger)?;
        overrides.extend(named.contradicts_config().then_some("another ledger than config.toml's"));
        let store = variables.path("PI_CRYPTO_GATE_APPROVAL_DIR");
        let approval_dir = store.clone().unwrap_or_else(|| home.file("approvals"));
        let stored_wait = config.wait_seconds.map(|seconds| seconds.number("wait_seconds")).transpose()?;
        let wait_seconds = variables.number("SPENDGATE_WAIT_SECONDS")?.or(stored_wait).unwrap_or(DEFAULT_WAIT_SECONDS);
        Ok(Self {
            rail,
            policy: policy.map(Arc::new),
            agent: variables.agent().or(config.agent.filter(|agent| !agent.is_empty())),
            chain_id: variables
                .number("KEEPERGUARD_CHAIN_ID")?
                .or(config.chain_id.map(|id| id.number("chain_id")).transpose()?),
            wait: Duration::from_secs(wait_seconds.min(86_400)),
            clock: Arc::new(Time::now),
            caps: variables.caps(),
            approver_key_file: variables
                .path("PI_CRYPTO_GATE_APPROVER_KEY")
                .unwrap_or_else(|| approval_dir.join("approver.key")),
            gate_key_file: variables.path("PI_CRYPTO_GATE_SIGNING_KEY"),
            store,
            webhook: config.webhook,
            anchor: config.anchor.map(wallet::AnchorTable::read).transpose()?,
            approval_dir,
            inherited_approver_key: variables.inherited_approver_key(),
            named,
            api_key: stored_key.or_else(|| api_key.map(SecretString::from)),
            api_url: api_url.unwrap_or(stored_url),
            nodes,
            wallet,
            overrides,
            home,
        })
    }

    /// Whether a variable or the home supplies KeeperHub's API key.
    pub fn has_api_key(&self) -> bool {
        self.api_key.is_some()
    }

    /// Where they name no rail, takes an API key to mean KeeperHub, as keeperguard does.
    pub fn infer_rail(&mut self) {
        self.rail = self.rail.or(self.has_api_key().then_some(RailName::KeeperHub));
    }

    /// The nodes that the settings name.
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// The live rail. It is the wallet only where the settings name that.
    pub fn live_rail(&self) -> Result<Arc<dyn Rail>> {
        if self.rail == Some(RailName::Wallet) {
            return Ok(Arc::new(self.wallet.open(&self.home, self.nodes.clone())?));
        }
        let key = self.api_key.clone().ok_or_else(|| {
            let file = self.home.file(API_KEY_FILE);
            Error::Config(format!("the keeperhub rail needs KEEPERHUB_API_KEY, or the key in {}", file.display()))
        })?;
        Ok(Arc::new(KeeperHub::new(self.api_url.clone(), key, self.nodes.clone())?))
    }

    /// Refuses what would change how a pinned home spends.
    pub(crate) fn check_overrides(&self) -> Result<()> {
        self.overrides.first().filter(|_| self.home.is_pinned()).map_or(Ok(()), |what| Err(self.home.refuses(what)))
    }

    /// A problem in the policy, in terms of the variable behind it where one is.
    pub fn explain(&self, error: Error) -> Error {
        match error {
            Error::Policy(problems) if self.caps.is_some() => {
                Error::Policy(problems.iter().map(|problem| Variables::explain(problem)).collect())
            }
            other => other,
        }
    }

    /// The key that signs the ledgers. The home's own is made on first use; a named one must exist.
    pub fn gate_key(&self) -> Result<PrivateKey> {
        self.gate_key_file.as_deref().map_or_else(|| self.home.gate_key(), PrivateKey::read)
    }

    /// The approver's key, unless it is kept where an agent working here could reach it.
    pub fn approver_key(&self) -> Result<PrivateKey> {
        let here = files::resolve(Path::new("."))?;
        let inherited =
            self.inherited_approver_key.as_ref().filter(|key| key.exists() && !self.approver_key_file.exists());
        let key_file = inherited.unwrap_or(&self.approver_key_file);
        for path in [&self.approval_dir, key_file] {
            let real = files::resolve(path)?;
            // A link to a safe place is no safer if the link itself can be replaced.
            let given = std::path::absolute(path).map_err(Error::unreadable(path))?;
            let is_link_here = |step: &Path| {
                step.is_symlink()
                    && step.parent().and_then(|dir| dir.canonicalize().ok()).is_some_and(|dir| dir.starts_with(&here))
            };
            if real.starts_with(&here) || given.ancestors().any(is_link_here) {
                let message = format!(
                    "{} is inside the working directory, where an agent may reach it; approve from another directory, or set PI_CRYPTO_GATE_APPROVAL_DIR",
                    path.display()
                );
                return Err(Error::refused("store_in_working_directory", message));
            }
        }
        if !key_file.exists() {
            let message =
                format!("there is no approver key at {}; `spendgate keygen --approver` makes one", key_file.display());
            return Err(Error::refused("approver_key_missing", message));
        }
        PrivateKey::read(key_file)
    }
}

impl Home {
    pub(super) fn has_rail_secret(&self) -> bool {
        [API_KEY_FILE, wallet::KEY_FILE].iter().any(|name| self.file(name).exists())
            || Config::read(self).is_ok_and(|config| config.wallet.keystore.is_some())
    }

    pub(crate) fn refuses(&self, what: &str) -> Error {
        Error::Config(format!(
            "the home {} is pinned, since it holds a policy or a secret, and refuses {what}; leave that setting out",
            self.dir().display()
        ))
    }
}
