//! `bundle`, `trust` and `policy set`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use spendgate::{Bundle, Contents, Error, Module, Policy, PrivateKey, PublicKey, Result, Time, Trust, report};

use super::args::{Build, BundleCommand, Place, TrustCommand};
use super::output::{self, Exit, GOOD, Output};
use super::{sandbox, settings};

fn keys(given: &[String]) -> Result<Vec<PublicKey>> {
    given.iter().map(|key| PublicKey::from_text_or_file(key)).collect()
}

pub fn trust_in(given: &[String], threshold: usize) -> Result<Trust> {
    Trust::new(keys(given)?, threshold)
}

pub fn bundle(command: BundleCommand, out: &mut Output) -> Result<Exit> {
    let spinner = output::waiting("checking the bundle");
    let (done, bundle) = match command {
        BundleCommand::Build(args) => ("built", build(&args)?),
        BundleCommand::Inspect { bundle } => ("bundle", Bundle::read(&bundle)?.into()),
        BundleCommand::Sign { bundle: path, key } => {
            let mut bundle = Bundle::read(&path)?;
            bundle.sign(&PrivateKey::read(&key)?);
            bundle.write(&path)?;
            ("signed", bundle.into())
        }
        BundleCommand::Verify { bundle, trust, threshold } => ("verified", verify(&bundle, &trust, threshold)?),
        BundleCommand::Install { bundle } => ("installed", spendgate::install(&settings(&Place::default())?, &bundle)?),
    };
    drop(spinner);
    let (manifest, signers) = (bundle.manifest(), bundle.signers());
    out.either(
        &report::merged([
            json!(manifest),
            json!({ "ok": true, "policyVersion": bundle.policy_version(), "signers": signers }),
        ]),
        |out| {
            out.headline(GOOD, done, bundle.policy_version())?;
            out.field("name", &manifest.name)?;
            out.field("version", manifest.version)?;
            out.field("WIT version", &manifest.wit)?;
            manifest.expires_at.iter().try_for_each(|expiry| out.field("expires", expiry))?;
            manifest.gate.iter().try_for_each(|gate| out.field("only for the gate", gate))?;
            for (path, digest) in &manifest.files {
                let known =
                    if *digest == Module::standard().digest() { " (this release's standard module)" } else { "" };
                out.field(path, format_args!("sha256:{digest}{known}"))?;
            }
            signers.iter().try_for_each(|signer| out.field("signed by", signer))?;
            if signers.is_empty() { out.field("signed by", "nobody yet; run `spendgate bundle sign`") } else { Ok(()) }
        },
    )?;
    Ok(Exit::Done)
}

fn build(args: &Build) -> Result<Arc<Bundle>> {
    let mut rules = BTreeMap::new();
    for path in &args.rule {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if rules.insert(name.clone(), Module::read(path)?).is_some() {
            return Err(Error::Usage(format!("two rules are named `{name}`; rename one file")));
        }
    }
    let evaluator = args.module.as_deref().map_or_else(|| Ok(Module::standard()), Module::read)?;
    let contents = Contents { policy: Bundle::read_policy(&args.policy)?.contents().policy.clone(), evaluator, rules };
    let bundle = Arc::new(Bundle::build(contents, &args.name, args.version, args.expires, args.gate)?);
    Policy::load(&sandbox()?, Arc::clone(&bundle))?.run_examples()?;
    bundle.write(&args.out).map(|()| bundle)
}

fn verify(path: &Path, trust: &[String], threshold: usize) -> Result<Arc<Bundle>> {
    let bundle = Arc::new(Bundle::read(path)?);
    if trust.is_empty() {
        spendgate::check_bundle(&settings(&Place::default())?, Arc::clone(&bundle))?;
    } else {
        trust_in(trust, threshold)?.check(&bundle)?;
        bundle.check_expiry(Time::now())?;
        Policy::load(&sandbox()?, Arc::clone(&bundle))?.run_examples()?;
    }
    Ok(bundle)
}

pub fn trust(command: TrustCommand, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place::default())?;
    let change = |added: Vec<PublicKey>, revoked: Vec<PublicKey>, threshold: Option<usize>| {
        spendgate::set_trust(&settings, |before| {
            let before = spendgate::trusted(before)?;
            if let Some(stranger) = revoked.iter().find(|key| !before.keys().contains(key)) {
                return Err(Error::Usage(format!("{stranger} is not a trusted key")));
            }
            let kept = before.keys().iter().copied().filter(|key| !revoked.contains(key));
            Trust::new(kept.chain(added), threshold.unwrap_or(before.threshold()))
        })
    };
    let trust = match command {
        TrustCommand::List => spendgate::trusted(settings.home.trust()?),
        TrustCommand::Add(args) => change(keys(&args.keys)?, Vec::new(), args.threshold),
        TrustCommand::Revoke(args) => change(Vec::new(), keys(&args.keys)?, args.threshold),
        TrustCommand::Threshold { threshold } => change(Vec::new(), Vec::new(), Some(threshold)),
    }?;
    let stopped = settings.home.policy().err().map(|error| error.to_string());
    out.either(&report::merged([json!(trust), json!({ "stopped": stopped })]), |out| {
        out.headline(
            GOOD,
            "trusted",
            format_args!("{} of these {} keys must sign", trust.threshold(), trust.keys().len()),
        )?;
        trust.keys().iter().try_for_each(|key| out.line(format_args!("   {key}")))?;
        stopped.iter().try_for_each(|cause| out.field("nothing is paid", cause))
    })?;
    Ok(Exit::Done)
}

pub fn set_policy(file: Option<std::path::PathBuf>, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place::default())?;
    let bundle = spendgate::set_policy(&settings, &file.unwrap_or_else(|| settings.home.policy_file()))?;
    out.either(&json!({ "ok": true, "policyVersion": bundle.policy_version() }), |out| {
        out.headline(GOOD, "in force", bundle.policy_version())
    })?;
    Ok(Exit::Done)
}
