//! Which policy a home holds, whom it trusts to change it, and the bundles that it has used.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Home, Stamp};
use crate::bundle::{Bundle, Trust};
use crate::error::{Error, Result};
use crate::{files, json};

pub(super) const POLICY: &str = "policy.json";
pub(super) const ACTIVE: &str = "active.tar";
pub(super) const TRUST: &str = "trust.json";
pub(super) const KEPT: &str = "bundles";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trusting {
    trust: Trust,
    /// The version of the unsigned policy that was in force when the first key was trusted. It
    /// stays in force, unchangeable, until a signed bundle is installed.
    baseline: Option<String>,
}

impl Home {
    /// The policy document, which counts only while the home trusts no key.
    pub fn policy_file(&self) -> PathBuf {
        self.file(POLICY)
    }

    /// Writes the home's first policy document. Returns false, changing nothing, if it has a policy.
    pub fn create_policy(&self, document: &str) -> Result<bool> {
        let created = self.create(POLICY, document.as_bytes(), &[ACTIVE, TRUST])?;
        if created && self.is_replica() {
            // For its owner to edit.
            files::create(&self.policy_file(), document)?;
            self.accept_own_policy()?;
        }
        Ok(created)
    }

    /// Replaces the policy document, on every replica.
    pub(crate) fn replace_policy(&self, document: &str) -> Result<()> {
        self.replace(vec![(POLICY.to_owned(), document.into())])?;
        if !self.is_replica() {
            return Ok(());
        }
        files::replace(&self.policy_file(), document)?;
        self.accept_own_policy()
    }

    /// Whether the home, and not a flag or variable, decides the policy. A home whose database
    /// cannot say is taken to.
    pub fn has_policy(&self) -> bool {
        self.policy_stamp().map_or(true, |stamp| stamp.iter().any(Option::is_some))
    }

    /// Changes whenever [`Self::policy`] may have.
    pub(crate) fn policy_stamp(&self) -> Result<[Stamp; 4]> {
        let own =
            self.database.as_ref().and_then(|_| [POLICY, TRUST].iter().find_map(|name| files::stamp(&self.file(name))));
        Ok([self.stamp(POLICY)?, self.stamp(ACTIVE)?, self.stamp(TRUST)?, own])
    }

    fn trusting(&self) -> Result<Option<Trusting>> {
        let trusting = self.read_shared(TRUST)?.map(|text| serde_json::from_str(&text)).transpose();
        trusting.map_err(|error| Error::Config(format!("{}: {error}", self.file(TRUST).display())))
    }

    /// Whose bundles it installs.
    pub fn trust(&self) -> Result<Option<Trust>> {
        Ok(self.trusting()?.map(|trusting| trusting.trust))
    }

    /// The bundle last installed, whether or not its signers are still trusted.
    pub(crate) fn installed(&self) -> Result<Option<Bundle>> {
        self.find(ACTIVE)?.map(|path| Bundle::read(&path)).transpose()
    }

    /// The policy in force: the installed bundle once a key is trusted, else `policy.json`.
    pub fn policy(&self) -> Result<Option<Bundle>> {
        let Some(Trusting { trust, baseline }) = self.trusting()? else {
            if self.installed()?.is_some_and(|bundle| bundle.manifest().version > 0) {
                return Err(Error::Config(format!(
                    "a bundle is installed, but {} is missing; restore it",
                    self.file(TRUST).display()
                )));
            }
            self.check_own_policy()?;
            return match self.find(POLICY)? {
                // It pins the home, which must not then pay under the defaults.
                None if self.is_replica() && self.policy_file().exists() => Err(Error::Config(format!(
                    "the replicas share no policy; run `spendgate policy set` to share {}",
                    self.policy_file().display()
                ))),
                found => found.map(|path| Bundle::read_policy(&path)).transpose(),
            };
        };
        let unusable =
            |cause: Error| Error::Config(format!("the installed bundle cannot be used: {cause}. Install one that can"));
        let bundle = self.installed().map_err(unusable)?.ok_or_else(|| {
            Error::Config(
                "this home takes its policy from signed bundles and has none; run `spendgate bundle install`"
                    .to_owned(),
            )
        })?;
        if baseline.as_deref() != Some(bundle.policy_version()) {
            trust.check(&bundle).map_err(unusable)?;
        }
        Ok(Some(bundle))
    }

    pub(crate) fn set_trust(&self, trust: Trust) -> Result<()> {
        let baseline = match self.trusting()? {
            Some(trusting) => trusting.baseline,
            None => self
                .policy()?
                .map(|plain| self.activate(&plain).map(|()| plain.policy_version().to_owned()))
                .transpose()?,
        };
        self.replace(vec![(TRUST.to_owned(), format!("{:#}\n", json::value(Trusting { trust, baseline })).into())])
    }

    /// Makes a bundle the installed one, in a single rename or commit.
    pub(crate) fn activate(&self, bundle: &Bundle) -> Result<()> {
        let bytes = bundle.to_bytes()?;
        // Written even if it is kept already, since it may have gained signatures.
        self.replace(vec![(kept_name(bundle.policy_version()), bytes.clone()), (ACTIVE.to_owned(), bytes)])
    }

    /// Where every bundle that has been in force is kept.
    pub fn kept_dir(&self) -> PathBuf {
        self.file(KEPT)
    }

    /// Keeps a bundle so that its decisions can be re-run.
    pub(crate) fn keep(&self, bundle: &Bundle) -> Result<()> {
        let name = kept_name(bundle.policy_version());
        if self.stamp(&name)?.is_some() { Ok(()) } else { self.create(&name, &bundle.to_bytes()?, &[]).map(drop) }
    }

    /// The signed bundle with the highest version that has been in force here, whoever signed it.
    pub(crate) fn highest(&self) -> Result<Option<Bundle>> {
        let signed = |name: &str| {
            Ok::<_, Error>(self.find(name)?.and_then(|path| Bundle::read(&path).ok()).filter(Bundle::has_signatures))
        };
        let mut names = self.kept_names()?;
        names.sort_by_cached_key(|name| (Bundle::version_in(name), name.clone()));
        let kept = names.iter().rev().find_map(|name| signed(name).transpose()).transpose()?;
        Ok(kept.into_iter().chain(signed(ACTIVE)?).max_by_key(|bundle| bundle.manifest().version))
    }

    /// The kept bundle with this policy version.
    pub fn kept(&self, policy_version: &str) -> Result<Option<Bundle>> {
        let bundle = self.find(&kept_name(policy_version))?.map(|path| Bundle::read(&path)).transpose()?;
        Ok(bundle.filter(|bundle| bundle.policy_version() == policy_version))
    }
}

fn kept_name(policy_version: &str) -> String {
    format!("{KEPT}/{}.tar", policy_version.replace('/', "_"))
}
