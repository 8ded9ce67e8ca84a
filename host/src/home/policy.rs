//! Which policy a home holds, whom it trusts to change it, and the bundles that it has used.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Home;
use crate::bundle::{Bundle, Trust};
use crate::error::{Error, Result};
use crate::{files, json};

const POLICY: &str = "policy.json";
const ACTIVE: &str = "active.tar";
const TRUST: &str = "trust.json";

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
        Ok(!self.has_policy() && files::create(&self.policy_file(), document)?)
    }

    /// Whether the home, and not a flag or variable, decides the policy.
    pub fn has_policy(&self) -> bool {
        self.policy_stamp().iter().any(Option::is_some)
    }

    /// Changes whenever [`Self::policy`] may have.
    pub(crate) fn policy_stamp(&self) -> [Option<[i64; 4]>; 3] {
        [POLICY, ACTIVE, TRUST].map(|name| files::stamp(&self.file(name)))
    }

    fn trusting(&self) -> Result<Option<Trusting>> {
        let trusting = self.read(TRUST)?.map(|text| serde_json::from_str(&text)).transpose();
        trusting.map_err(|error| Error::Config(format!("{}: {error}", self.file(TRUST).display())))
    }

    /// Whose bundles it installs.
    pub fn trust(&self) -> Result<Option<Trust>> {
        Ok(self.trusting()?.map(|trusting| trusting.trust))
    }

    /// The bundle last installed, whether or not its signers are still trusted.
    pub(crate) fn installed(&self) -> Result<Option<Bundle>> {
        let path = self.file(ACTIVE);
        path.exists().then(|| Bundle::read(&path)).transpose()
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
            let path = self.policy_file();
            // A link that leads nowhere is a broken policy, not an absent one.
            return path.symlink_metadata().is_ok().then(|| Bundle::read_policy(&path)).transpose();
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
        files::replace(&self.file(TRUST), format!("{:#}\n", json::value(Trusting { trust, baseline })))
    }

    /// Makes a bundle the installed one, in a single rename.
    pub(crate) fn activate(&self, bundle: &Bundle) -> Result<()> {
        // Written even if it is kept already, since it may have gained signatures.
        bundle.write(&self.kept_file(bundle.policy_version()))?;
        bundle.write(&self.file(ACTIVE))
    }

    /// Where every bundle that has been in force is kept.
    pub fn kept_dir(&self) -> PathBuf {
        self.file("bundles")
    }

    fn kept_file(&self, policy_version: &str) -> PathBuf {
        self.kept_dir().join(policy_version.replace('/', "_") + ".tar")
    }

    /// Keeps a bundle so that its decisions can be re-run.
    pub(crate) fn keep(&self, bundle: &Bundle) -> Result<()> {
        let path = self.kept_file(bundle.policy_version());
        if path.exists() { Ok(()) } else { bundle.write(&path) }
    }

    /// The signed bundle with the highest version that has been in force here, whoever signed it.
    pub(crate) fn highest(&self) -> Option<Bundle> {
        let files = std::fs::read_dir(self.kept_dir()).into_iter().flatten().flatten();
        let mut kept: Vec<_> =
            files.map(|file| (Bundle::version_in(&file.file_name().to_string_lossy()), file.path())).collect();
        kept.sort();
        let kept = kept.iter().rev().find_map(|(_, path)| Bundle::read(path).ok().filter(Bundle::has_signatures));
        let installed = self.installed().ok().flatten().filter(Bundle::has_signatures);
        kept.into_iter().chain(installed).max_by_key(|bundle| bundle.manifest().version)
    }

    /// The kept bundle with this policy version.
    pub fn kept(&self, policy_version: &str) -> Result<Option<Bundle>> {
        let path = self.kept_file(policy_version);
        let bundle = path.exists().then(|| Bundle::read(&path)).transpose()?;
        Ok(bundle.filter(|bundle| bundle.policy_version() == policy_version))
    }
}
