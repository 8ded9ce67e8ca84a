//! `init`, `keygen`, `policy check` and `doctor`.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use spendgate::rail::Diagnosis;
use spendgate::{Bundle, Error, Gate, Mode, Policy, PrivateKey, Result, Settings};

use super::args::{Init, Keygen, Place};
use super::output::{self, BAD, Exit, GOOD, Output};
use super::{block_on, bundles, sandbox, settings};

const FIRST_POLICY: &str = include_str!("first-policy.json");

pub fn init(args: &Init, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place { policy: args.policy.clone(), log: None })?;
    let home = &settings.home;
    let trust = (!args.trust.is_empty()).then(|| bundles::trust_in(&args.trust, args.threshold)).transpose()?;
    let refused = |code, message: &str| Error::Refused { code, message: message.to_owned() };
    if let Some(given) = &settings.policy {
        if given.manifest().version > 0 {
            return Err(Error::Usage(
                "`init` takes a policy document; a bundle goes in with `spendgate bundle install`".to_owned(),
            ));
        }
        Policy::load(&home.sandbox()?, Arc::clone(given)).map_err(|error| settings.explain(error))?.run_examples()?;
    }
    let document = settings
        .policy
        .as_ref()
        .map(|given| given.contents().policy.as_str())
        .or(trust.is_none().then_some(FIRST_POLICY));
    let written = document.map(|document| home.create_policy(document)).transpose()?;
    if let (Some(false), Some(given)) = (written, &settings.policy)
        && home.policy()?.is_none_or(|own| own.policy_version() != given.policy_version())
    {
        return Err(refused(
            "policy_exists",
            "this home has another policy already; edit its policy.json, or install a bundle",
        ));
    }
    if let Some(trust) = trust {
        spendgate::set_trust(&settings, |before| match before {
            Some(before) if before != trust => {
                Err(refused("trust_exists", "this home trusts other keys already; change them with `spendgate trust`"))
            }
            _ => Ok(trust),
        })?;
    }
    let (gate, trust, approver) = (settings.gate_key()?.public(), home.trust()?, home.approver()?);
    let policy_file = trust.is_none().then(|| home.policy_file());
    out.either(&json!({ "home": home.dir(), "gatePublicKey": gate, "policy": policy_file, "trust": trust, "approver": approver }), |out| {
        out.headline(GOOD, "ready", home.dir().display())?;
        out.field("gate", gate)?;
        match &trust {
            Some(trust) => out.field("policy", format_args!("from bundles signed by {} of {} keys; see `spendgate bundle`", trust.threshold(), trust.keys().len())),
            None if home.is_replica() => out.field("policy", "shared by all replicas; change it with `spendgate policy set FILE`"),
            None => out.field("policy", format_args!("{}; edit it, then run `spendgate policy check`", home.policy_file().display())),
        }?;
        if settings.caps.is_some() {
            out.field("next", "the policy now holds the KEEPERGUARD_* caps and lists; remove those variables")?;
        }
        approver.map_or_else(|| Ok(()), |key| out.field("approver", key))?;
        if approver.is_none() { out.field("next", "set up an approver with `spendgate keygen --approver`") } else { Ok(()) }
    })?;
    Ok(Exit::Done)
}

pub fn keygen(args: &Keygen, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place::default())?;
    let home = &settings.home;
    let gate_key_file = settings.gate_key_file.clone().unwrap_or_else(|| home.gate_key_file());
    let in_store =
        settings.store.as_ref().filter(|_| settings.gate_key_file.is_none()).map(|store| store.join("gate.key"));
    let (role, usual) = match (args.gate, args.signer) {
        (true, _) => ("gate", in_store.as_ref().unwrap_or(&gate_key_file)),
        (_, true) => ("signer", &PathBuf::new()),
        _ => ("approver", &settings.approver_key_file),
    };
    let path = args.out.as_ref().unwrap_or(usual);
    let is_gate_key = path.canonicalize().is_ok_and(|path| gate_key_file.canonicalize().is_ok_and(|gate| gate == path));
    if is_gate_key && !home.ledgers().is_empty() {
        let message = format!("{} signs this home's ledgers, which no other key could continue", path.display());
        return Err(Error::Refused { code: "key_in_use", message });
    }
    let key = PrivateKey::generate()?;
    if !key.write(path, args.force)? {
        return Err(Error::Refused {
            code: "key_exists",
            message: format!("{} exists; --force replaces it", path.display()),
        });
    }
    let public = key.public();
    let registered = role == "approver" && home.register_approver(&public)?;
    out.either(&json!({ "role": role, "path": path, "publicKey": public, "registered": registered }), |out| {
        out.headline(GOOD, "written", format_args!("{role} key, to {}", path.display()))?;
        out.field("public key", public)?;
        out.field(
            "next",
            match role {
                "approver" if registered => "it approves for this home, wherever the policy names no approverPublicKey",
                "approver" => "this home has an approver already; name this key as the policy's approverPublicKey",
                "gate" if *path != gate_key_file => {
                    "before the first payment, set PI_CRYPTO_GATE_SIGNING_KEY to that file"
                }
                "gate" => "give the public key to whoever runs `spendgate verify --pubkey`",
                _ => "trust it at the gate with `spendgate init --trust KEY`, or `spendgate trust add KEY`",
            },
        )
    })?;
    Ok(Exit::Done)
}

pub fn check_policy(file: Option<PathBuf>, out: &mut Output) -> Result<Exit> {
    let bundle = match file {
        Some(path) => Arc::new(Bundle::read_any(&path)?),
        None => {
            let settings = settings(&Place::default())?;
            let own = || Ok::<_, Error>(Arc::new(settings.home.policy()?.unwrap_or_else(|| Bundle::plain("{}"))));
            settings.policy.clone().map_or_else(own, Ok)?
        }
    };
    let mut policy = Policy::load(&sandbox()?, bundle)?;
    let (examples, description) = (policy.run_examples()?, policy.describe()?);
    let (live_problems, module) = (&policy.terms().live_problems, policy.bundle().contents().evaluator.digest());
    let json = json!({ "ok": true, "policyVersion": policy.version(), "module": module, "lines": description.lines, "examples": examples, "liveProblems": live_problems });
    out.either(&json, |out| {
        out.headline(GOOD, "valid", policy.version())?;
        description.lines.iter().try_for_each(|line| out.line(format_args!("   {line}")))?;
        policy.bundle().contents().rules.keys().try_for_each(|name| out.field("rule module", name))?;
        live_problems.iter().try_for_each(|problem| out.field("for dry runs only", problem))?;
        if examples > 0 { out.field("examples passed", examples) } else { Ok(()) }
    })?;
    Ok(Exit::Done)
}

fn examine(mut settings: Settings) -> Vec<Diagnosis> {
    let diagnosis = |name, found: Result<String>| Diagnosis::new(name, found.map_err(|error| error.to_string()));
    // As `mcp` would choose.
    settings.infer_rail();
    let pinned = if settings.home.is_pinned() {
        "pinned"
    } else {
        "not pinned, so whoever runs the gate picks its policy and ledger"
    };
    let mut found = vec![diagnosis("home", Ok(format!("{}, {pinned}", settings.home.dir().display())))];
    let gate = match Gate::examine(settings) {
        Ok(gate) => gate,
        Err(error) => return [found, vec![diagnosis("gate", Err(error))]].concat(),
    };
    let policy = gate.check_policy().and_then(|()| gate.describe());
    found.push(diagnosis(
        "policy",
        policy.and_then(|(bundle, _)| {
            bundle.check_expiry(spendgate::Time::now()).map(|()| bundle.policy_version().to_owned())
        }),
    ));
    let approvers = gate.approvers().unwrap_or_default().len();
    found.push(diagnosis(
        "approvers",
        Ok(if approvers == 0 { spendgate::NO_APPROVER.to_owned() } else { approvers.to_string() }),
    ));
    let ledger =
        gate.check_clock().and_then(|()| gate.status(1000)).map_err(|error| error.to_string()).and_then(|status| {
            match status.frozen {
                Some(words) => Err(format!("the gate is frozen: {words}")),
                None => Ok(format!(
                    "{}, {} records, {} open payments",
                    gate.location().path.display(),
                    status.head.count,
                    status.open.len()
                )),
            }
        });
    found.push(Diagnosis::new("ledger", ledger));
    if gate.location().mode == Mode::DryRun {
        found.push(diagnosis("rail", Ok("dry-run; nothing is sent".to_owned())));
    }
    found.extend(block_on(gate.diagnose()).unwrap_or_default());
    found.extend(block_on(async { Ok(gate.diagnose_anchoring().await) }).ok().flatten());
    found
}

pub fn doctor(place: &Place, out: &mut Output) -> Result<Exit> {
    let spinner = output::waiting("checking");
    let found = examine(settings(place)?);
    drop(spinner);
    let ok = found.iter().all(|diagnosis| diagnosis.ok);
    out.either(&json!({ "ok": ok, "checks": found }), |out| {
        found.iter().try_for_each(|Diagnosis { name, ok, detail }| {
            let (style, mark) = if *ok { (GOOD, "✓") } else { (BAD, "✗") };
            out.headline(style, mark, format_args!("{name}: {detail}"))
        })
    })?;
    Ok(if ok { Exit::Done } else { Exit::Refused })
}
