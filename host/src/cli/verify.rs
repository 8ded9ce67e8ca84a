//! `verify` and `backtest`: the commands that read a whole log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use spendgate::{
    Bundle, Change, Entry, Error, Flaw, Gate, Mode, Policy, PublicKey, Replay, Result, Settings, Tool, Verification,
    report, verify_file,
};

use super::anchor::{Anchors, Where};
use super::args::{Backtest, Place};
use super::output::{self, BAD, Exit, GOOD, Output, PLAIN};
use super::{likeliest, settings};

#[derive(clap::Args)]
pub struct Args {
    /// An export or a predecessor's log [default: the ledger]
    pub file: Option<PathBuf>,
    /// Every record must be signed with this key, or the one in this file [default: the policy's gatePublicKey]
    #[arg(long, value_name = "KEY")]
    pub pubkey: Option<String>,
    /// Also re-run each decision through the bundle that made it
    #[arg(long)]
    pub replay: bool,
    /// A bundle or policy for --replay, or a directory of them [default: those that the home keeps]
    #[arg(long, visible_alias = "bundles", value_name = "PATH", requires = "replay", value_hint = clap::ValueHint::AnyPath)]
    pub bundle: Vec<PathBuf>,
    #[command(flatten)]
    pub anchors: Where,
    #[command(flatten)]
    pub place: Place,
}

/// The key that records must be signed with, if the user or the policy names one.
fn expected_key(args: &Args, settings: &Settings) -> Result<Option<PublicKey>> {
    if let Some(given) = &args.pubkey {
        return PublicKey::from_text_or_file(given).map(Some);
    }
    let load = |bundle: Arc<Bundle>| Ok(Policy::load(&settings.home.sandbox()?, bundle)?.terms().gate_public_key);
    match &settings.policy {
        Some(given) => load(Arc::clone(given)),
        // A home whose policy is broken can still have its log checked.
        None => Ok(settings.home.policy().ok().flatten().and_then(|own| load(own.into()).ok()?)),
    }
}

/// Each bundle among these files and directories, by its policy version. None is held in memory.
fn index(paths: &[PathBuf]) -> Result<HashMap<String, PathBuf>> {
    let mut index = HashMap::new();
    for path in paths {
        match std::fs::read_dir(path) {
            Ok(files) => index.extend(files.flatten().filter_map(|file| {
                Some((Bundle::read_any(&file.path()).ok()?.policy_version().to_owned(), file.path()))
            })),
            Err(_) => drop(index.insert(Bundle::read_any(path)?.policy_version().to_owned(), path.clone())),
        }
    }
    Ok(index)
}

fn replay<'a>(args: &Args, settings: &'a Settings) -> Result<Replay<'a>> {
    let index = index(&args.bundle)?;
    let built_in = [settings.policy.clone(), Some(Arc::new(Bundle::plain("{}")))];
    Ok(Replay::new(settings.home.sandbox()?, move |version| match index.get(version) {
        Some(path) => Ok(Some(Bundle::read_any(path)?.into())),
        None => Ok(settings
            .home
            .kept(version)?
            .map(Arc::new)
            .or_else(|| built_in.iter().flatten().find(|bundle| bundle.policy_version() == version).cloned())),
    }))
}

pub fn verify(args: &Args, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let key = expected_key(args, &settings)?;
    let mut replay = args.replay.then(|| replay(args, &settings)).transpose()?;
    let candidates = settings.candidates()?;
    // A predecessor's log with no ledger beside it is checked itself, as that tool would.
    let unimported = candidates.iter().all(|location| !settings.home.ledgers().contains(location));
    let file = args.file.as_deref().or(settings.named_log(settings.mode()).filter(|_| unimported));
    if let Some(missing) = args.place.log.as_ref().filter(|log| unimported && args.file.is_none() && !log.exists()) {
        return Err(Error::Usage(format!("there is no log or ledger at {}", missing.display())));
    }

    let gate = file.is_none().then(|| likeliest(settings.clone()));
    // Before the ledger is read, so that no anchor can be newer than what is checked.
    let mut anchors = match &gate {
        Some(Ok(gate)) if gate.location().mode == Mode::Live => {
            args.anchors.search(&settings, key.unwrap_or(gate.public_key()), gate.has_anchored().unwrap_or(false))?
        }
        _ => Anchors::NotSought,
    };

    let progress = output::progress("verifying");
    let (mut own_key, mut wrong) = (None, None::<Flaw>);
    if out.json {
        out.begin_list("entries")?;
    }
    let mut visit = |found: &mut Verification, mut entry: Entry| {
        progress.inc(1);
        let is_live = found.keeper.is_some_and(|keeper| keeper.mode == Mode::Live);
        if let Some(key) = found.key.filter(|_| file.is_some() && entry.seq == 0 && is_live) {
            anchors = args.anchors.search(&settings, key, false)?;
        }
        if let Anchors::Found { check, .. } = &mut anchors {
            check.follow(found.head);
        }
        if let (Some(replay), Some(record), None, None) = (&mut replay, entry.record.take(), &found.flaw, &wrong) {
            wrong = replay.check(record)?;
        }
        if out.json { out.item(&entry) } else { Ok(()) }
    };
    let (name, mut found) = match gate {
        None => {
            let path = file.unwrap_or(Path::new(""));
            (path.display().to_string(), verify_file(path, key, &mut visit)?)
        }
        Some(gate) => {
            let name = candidates.first().map(|location| location.path.display().to_string()).unwrap_or_default();
            match gate {
                Ok(gate) => (name, gate.verify(&mut visit).inspect(|_| own_key = Some(gate.public_key()))?),
                Err(Error::Damaged(detail)) => (
                    name,
                    Verification {
                        flaw: Some(Flaw { seq: None, reason: "unreadable", detail }),
                        ..Verification::default()
                    },
                ),
                Err(other) => return Err(other),
            }
        }
    };
    drop(progress);
    if args.file.is_some() && found.head.count == 0 {
        return Err(Error::Usage(format!("{name} holds no records")));
    }
    if let Some((expected, own)) = key.zip(own_key).filter(|(expected, own)| expected != own && found.head.count > 0) {
        wrong = Some(Flaw {
            seq: Some(0),
            reason: "bad_signature",
            detail: format!("record 0 was signed with {own}, not with {expected}"),
        });
    }
    if args.replay && found.tool != Tool::Spendgate {
        return Err(Error::Usage(format!(
            "{} recorded no facts, so its decisions cannot be replayed",
            found.tool.name()
        )));
    }
    found.flaw = wrong.or(found.flaw).or_else(|| anchors.flaw());
    if args.anchors.names_a_node() && found.flaw.is_none() && matches!(anchors, Anchors::NotSought) {
        return Err(Error::Usage(format!("{name} is not a live ledger's log, and only those are anchored")));
    }
    show(&name, &found, &anchors, key.or(own_key).is_some(), replay.map(|replay| replay.decisions), out)?;
    Ok(if found.flaw.is_none() { Exit::Done } else { Exit::Refused })
}

fn show(
    name: &str,
    found: &Verification,
    anchors: &Anchors,
    key_is_trusted: bool,
    replayed: Option<u64>,
    out: &mut Output,
) -> Result<()> {
    let flaw = found.flaw.as_ref();
    if out.json {
        return out.end_list(&json!({
            "ok": flaw.is_none(), "count": found.head.count, "signed": found.signed, "head": found.head.hash, "tool": found.tool,
            "publicKey": found.key, "replayed": replayed, "anchors": anchors.json(),
            "firstBadSeq": flaw.and_then(|flaw| flaw.seq), "reason": flaw.map(|flaw| flaw.reason), "detail": flaw.map(|flaw| &flaw.detail),
        }));
    }
    match flaw {
        None => out.headline(GOOD, "verified", name)?,
        Some(flaw) => out.headline(BAD, "FAILED", format_args!("{name}: {} ({})", flaw.detail, flaw.reason))?,
    }
    out.field("records", format_args!("{} of {}, {} signed", found.head.count, found.tool.name(), found.signed))?;
    found.head.hash.iter().try_for_each(|hash| out.field("head", hash))?;
    replayed.iter().try_for_each(|count| out.field("decisions replayed", count))?;
    anchors.show(out)?;
    match found.key {
        Some(key) if key_is_trusted => out.field("key", key),
        Some(key) => out.field("key", format_args!("{key}, as the log itself says; give --pubkey to require yours")),
        None if found.signed > 0 => out.field("key", "none given, so the signatures were not checked; give --pubkey"),
        None => out.field("key", "nothing is signed, so whoever can write the file could have rewritten all of it"),
    }
}

pub fn backtest(args: &Backtest, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place { policy: None, log: args.log.clone() })?;
    let mut policy = Policy::load(&settings.home.sandbox()?, Bundle::read_any(&args.candidate)?)?;
    let gate = args.from.is_none().then(|| likeliest(settings)).transpose()?;
    let progress = output::progress("backtesting");
    let mut walk = |visit: &mut dyn FnMut(&mut Verification, Entry) -> Result<()>| {
        progress.reset();
        let counted = |found: &mut Verification, entry| {
            progress.inc(1);
            visit(found, entry)
        };
        match (&gate, &args.from) {
            (Some(gate), _) => Gate::walk(gate, counted),
            (None, path) => verify_file(&path.clone().unwrap_or_default(), None, counted),
        }
    };
    if out.json {
        out.begin_list("changes")?;
    }
    let result = spendgate::backtest(&mut policy, &mut walk, |change| {
        let Change { seq, at, was, now, now_reasons, effects, .. } = change;
        if out.json {
            return out.item(change);
        }
        let what = [report::consequences(effects, None).join("; "), now_reasons.join(", ")].join("  ");
        out.line(format_args!("{seq:>6}  {at}  {} -> {}  {}", was.name(), now.name(), what.trim_end()))
    })?;
    drop(progress);
    if out.json {
        out.end_list(&report::merged([json!(result), json!({ "policyVersion": policy.version() })]))?;
    } else {
        out.headline(
            PLAIN,
            "backtest",
            format_args!("{} of {} verdicts change under {}", result.changed, result.decisions, policy.version()),
        )?;
        for shift in &result.shifts {
            out.field(&format!("{} -> {}", shift.was.name(), shift.now.name()), shift.asset.show(shift.amount))?;
        }
    }
    Ok(Exit::Done)
}
