//! The policy in force for one gate, reloaded whenever the home's changes.

use std::sync::Arc;

use crate::bundle::Bundle;
use crate::error::{Error, Result};
use crate::home::Settings;
use crate::keys::PublicKey;
use crate::module::{Policy, Sandbox};

type Stamp = [crate::home::Stamp; 4];

/// Where the policy in force came from.
#[derive(Clone, PartialEq, Eq)]
enum Source {
    /// The home, a flag or variables.
    Configured,
    /// Nothing gives one, so the kept policy of this version stands in, or else the defaults.
    Fallback(Option<String>),
}

pub(super) struct Policies {
    settings: Arc<Settings>,
    sandbox: Option<Sandbox>,
    loaded: Option<Loaded>,
    /// A policy that has vanished must not give way to the defaults.
    was_configured: bool,
}

pub(super) struct Loaded {
    pub policy: Policy,
    stamp: Stamp,
    source: Source,
    /// Whether it came from outside a pinned home, and is not that home's own.
    overrides_home: bool,
    is_kept: bool,
}

impl Policies {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self { settings, sandbox: None, loaded: None, was_configured: false }
    }

    /// The policy as of now. With none configured, it is the one that made `earlier`, the decision
    /// in question, so that leaving out `--policy` drops no rule.
    pub(super) fn current(&mut self, earlier: Option<&str>) -> Result<&mut Loaded> {
        let stamp = self.settings.home.policy_stamp()?;
        let serves = |loaded: &Loaded| match &loaded.source {
            Source::Configured => true,
            Source::Fallback(version) => version.as_deref() == earlier || earlier == Some(loaded.policy.version()),
        };
        let loaded = match self.loaded.take() {
            Some(loaded) if loaded.stamp == stamp && serves(&loaded) => loaded,
            _ => self.load(stamp, earlier)?,
        };
        Ok(self.loaded.insert(loaded))
    }

    fn load(&mut self, stamp: Stamp, earlier: Option<&str>) -> Result<Loaded> {
        let Settings { home, policy: given, .. } = &*self.settings;
        let (configured, overrides_home) = match given {
            Some(given) => {
                let is_own = || {
                    home.policy().is_ok_and(|own| own.is_some_and(|own| own.policy_version() == given.policy_version()))
                };
                (Some(Arc::clone(given)), home.is_pinned() && !is_own())
            }
            None => (home.policy()?.map(Arc::new), false),
        };
        let (bundle, source) = match configured {
            Some(bundle) => (bundle, Source::Configured),
            None if self.was_configured => {
                return Err(Error::Config(format!("{} is gone; restore it", home.policy_file().display())));
            }
            None => {
                let kept = earlier.map(|version| home.kept(version)?.ok_or_else(|| lost(version))).transpose()?;
                (Arc::new(kept.unwrap_or_else(|| Bundle::plain("{}"))), Source::Fallback(earlier.map(str::to_owned)))
            }
        };
        self.was_configured = source == Source::Configured;
        let sandbox = self.sandbox.take().map_or_else(|| home.sandbox(), Ok)?;
        let policy =
            Policy::load(self.sandbox.insert(sandbox), bundle).map_err(|error| self.settings.explain(error))?;
        Ok(Loaded { policy, stamp, source, overrides_home, is_kept: false })
    }

    /// Like [`Self::current`], for a decision that will be recorded and may move money.
    pub(super) fn for_spending(&mut self, earlier: Option<&str>, live: bool) -> Result<&mut Policy> {
        let settings = Arc::clone(&self.settings);
        let loaded = self.for_approving(earlier)?;
        if live && loaded.source != Source::Configured {
            return Err(Error::Config(NO_POLICY.to_owned()));
        }
        if live && !loaded.policy.terms().live_problems.is_empty() {
            return Err(Error::Policy(loaded.policy.terms().live_problems.clone()));
        }
        if !loaded.is_kept {
            settings.home.keep(loaded.policy.bundle())?;
            loaded.is_kept = true;
        }
        Ok(&mut loaded.policy)
    }

    /// Like [`Self::current`], refusing a policy that a pinned home does not hold.
    pub(super) fn for_approving(&mut self, earlier: Option<&str>) -> Result<&mut Loaded> {
        let settings = Arc::clone(&self.settings);
        match self.current(earlier)? {
            loaded if loaded.overrides_home => Err(settings.home.refuses("a policy from --policy or KEEPERGUARD_*")),
            loaded => Ok(loaded),
        }
    }
}

/// What to tell whoever needs a policy and has none.
pub const NO_POLICY: &str = "there is no policy: run `spendgate init`, give --policy FILE, or set KEEPERGUARD_MAX_PER_ACTION and KEEPERGUARD_MAX_PER_DAY";

fn lost(version: &str) -> Error {
    Error::Config(format!("the policy {version} is no longer kept in the home; give it with --policy"))
}

/// Whose grants count under a policy.
pub(super) fn approvers(policy: &Policy, settings: &Settings) -> Result<Vec<PublicKey>> {
    match policy.terms().approvers.as_slice() {
        [] => Ok(settings.home.approver()?.into_iter().collect()),
        named => Ok(named.to_vec()),
    }
}
