//! `status`, `freeze`, `unfreeze`, `reconcile`, `resolve` and `recover`.

use serde_json::json;
use spendgate::{Error, Gate, Mode, Payment, Result, State, Variables, report};

use super::args::{Noted, Place, Recover, Resolve};
use super::output::{self, BAD, Exit, GOOD, Output, PLAIN, WAIT};
use super::{block_on, likeliest, settings};

const LISTED: usize = 1000;

fn list(title: &str, payments: &[&Payment], out: &mut Output) -> Result<()> {
    if !payments.is_empty() {
        out.headline(WAIT, title, payments.len())?;
    }
    for payment in payments {
        out.line(format_args!("   {}  {}  {}", payment.id, payment.state.name(), payment.consequences().join("; ")))?;
        let why = match (&payment.decision, payment.expires_at) {
            (Some(decision), Some(expiry)) if payment.state == State::Held => {
                format!("{}; lapses at {expiry}", decision.reasons.join(", "))
            }
            (None, _) => "imported; the predecessor's log does not say how it ended".to_owned(),
            _ => payment.detail.clone(),
        };
        let hash = payment.receipt.transaction_hash.as_deref().unwrap_or_default();
        out.line(format!("      since {}  {why}  {hash}", payment.since).trim_end())?;
    }
    Ok(())
}

fn as_json(payments: &[&Payment]) -> Vec<serde_json::Value> {
    payments.iter().copied().map(report::payment).collect()
}

pub fn status(place: &Place, out: &mut Output) -> Result<Exit> {
    let gate = likeliest(settings(place)?)?;
    let (status, location) = (gate.status(LISTED)?, gate.location());
    let (held, reserved): (Vec<_>, Vec<_>) = status.waiting.iter().partition(|payment| payment.state == State::Held);
    let open: Vec<_> = status.open.iter().collect();
    let json = json!({
        "ledger": location.path, "mode": location.mode, "gatePublicKey": gate.public_key(), "records": status.head.count, "head": status.head.hash,
        "policyVersion": status.policy_version, "frozen": status.frozen.is_some(), "frozenBecause": status.frozen,
        "budgets": status.budgets.iter().map(report::budget).collect::<Vec<_>>(),
        "held": as_json(&held), "reserved": as_json(&reserved), "open": as_json(&open),
    });
    out.either(&json, |out| {
        out.headline(
            PLAIN,
            location.mode.name(),
            format_args!("{}, {} records", location.path.display(), status.head.count),
        )?;
        out.field("gate", gate.public_key())?;
        out.field("policy", &status.policy_version)?;
        status.frozen.iter().try_for_each(|words| out.headline(BAD, "FROZEN", words))?;
        status.budgets.iter().try_for_each(|budget| out.field("budget", budget))?;
        list("held", &held, out)?;
        list("reserved", &reserved, out)?;
        list("open", &open, out)?;
        if open.is_empty() { Ok(()) } else { out.field("next", NEXT_FOR_OPEN) }
    })?;
    Ok(Exit::Done)
}

const NEXT_FOR_OPEN: &str = "open payments count as spent; run `spendgate reconcile`, or check the wallet and run `spendgate resolve ID --paid` or `--unpaid`";

pub fn freeze(args: &Noted, out: &mut Output) -> Result<Exit> {
    // First, since it works whatever is wrong with the settings or the ledgers.
    let home = Variables::of_process().home()?;
    home.freeze(&args.note)?;
    let recorded = settings(&args.place).and_then(|settings| {
        let mut locations = home.ledgers();
        locations.extend(settings.candidates()?.into_iter().filter(|location| !home.ledgers().contains(location)));
        let results: Vec<_> = locations
            .into_iter()
            .map(|location| Gate::inspect(settings.clone(), location)?.freeze(&args.note))
            .collect();
        results.into_iter().collect::<Result<()>>()
    });
    if let Err(error) = &recorded {
        output::note(format_args!("the home is frozen, but a ledger could not record it: {error}"));
    }
    out.either(&json!({ "frozen": true, "recorded": recorded.is_ok() }), |out| {
        out.headline(BAD, "frozen", "nothing is paid until `spendgate unfreeze`")
    })?;
    Ok(Exit::Done)
}

pub fn unfreeze(args: &Noted, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let results: Vec<_> = settings
        .candidates()?
        .into_iter()
        .map(|location| Gate::view(settings.clone(), location)?.unfreeze(&args.note))
        .collect();
    results.into_iter().collect::<Result<()>>()?;
    let chosen = settings.candidates()?;
    for other in settings.home.ledgers().iter().filter(|location| !chosen.contains(location)) {
        output::note(format_args!("left as it was: {}", other.path.display()));
    }
    out.either(&json!({ "frozen": false }), |out| {
        out.headline(GOOD, "unfrozen", "payments are judged and sent again")
    })?;
    Ok(Exit::Done)
}

pub fn reconcile(place: &Place, out: &mut Output) -> Result<Exit> {
    let settings = settings(place)?;
    let _spinner = output::waiting("following open payments");
    let mut payments = Vec::new();
    for location in settings.candidates()?.into_iter().filter(|location| location.mode == Mode::Live) {
        let gate = Gate::open_at(settings.clone(), location)?;
        payments.extend(block_on(gate.reconcile(settings.wait))?);
    }
    let (open, ended): (Vec<_>, Vec<_>) = payments.iter().partition(|payment| payment.state.is_open());
    out.either(&json!({ "ended": as_json(&ended), "open": as_json(&open) }), |out| {
        list("ended", &ended, out)?;
        list("open", &open, out)?;
        if open.is_empty() { out.line("no payment is open") } else { out.field("next", NEXT_FOR_OPEN) }
    })?;
    Ok(if open.is_empty() { Exit::Done } else { Exit::Unknown })
}

pub fn resolve(args: &Resolve, out: &mut Output) -> Result<Exit> {
    let id = args.id.parse()?;
    let gate = Gate::holding(&settings(&args.noted.place)?, id)?;
    let payment = gate.resolve(id, args.paid, args.tx.map(|hash| hash.to_string()), &args.noted.note)?;
    let consequence =
        if args.paid { "paid; a retry replays it" } else { "not paid; its budget is free, and a retry pays" };
    out.either(&report::payment(&payment), |out| {
        out.headline(GOOD, "resolved", format_args!("{id} was {consequence}"))
    })?;
    Ok(Exit::Done)
}

pub fn recover(args: &Recover, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.noted.place)?;
    let spinner = output::waiting("rebuilding the ledger");
    let mut attempts = settings.candidates()?.into_iter().map(|location| {
        Gate::recover(&settings, &location, args.from.as_deref(), &args.noted.note).map(|recovery| (location, recovery))
    });
    let sound = || Error::Refused {
        code: "ledger_sound",
        message: "no ledger is damaged; there is nothing to recover".to_owned(),
    };
    let (location, recovery) = attempts
        .find(|attempt| !attempt.as_ref().is_err_and(|error| error.code() == "ledger_sound"))
        .ok_or_else(sound)??;
    drop(spinner);
    out.either(&report::merged([json!(recovery), json!({ "ledger": location.path, "frozen": true })]), |out| {
        out.headline(WAIT, "recovered", location.path.display())?;
        out.field("damage", &recovery.damage)?;
        out.field("records", format_args!("{} intact, {} signed again, {} lost", recovery.intact, recovery.resigned, recovery.dropped))?;
        recovery.set_aside.iter().try_for_each(|path| out.field("damaged file", path.display()))?;
        out.field("next", "the gate is frozen. Payments in lost records are neither counted nor known to a retry: check the wallet, then run `spendgate unfreeze`")
    })?;
    Ok(Exit::Done)
}
