//! `status`, `freeze`, `unfreeze`, `reconcile`, `resolve`, `recover`, and `import` of a ledger's export.

use std::path::Path;

use serde_json::json;
use spendgate::{Error, Gate, Mode, Payment, PublicKey, Result, Settings, Variables, report};

use super::args::{Noted, Place, Recover, Resolve};
use super::output::{self, BAD, Exit, GOOD, Output, WAIT};
use super::{block_on, likeliest, settings, shown};

const LISTED: usize = 1000;

fn as_json(payments: &[&Payment]) -> serde_json::Value {
    payments.iter().copied().map(report::payment).collect()
}

pub fn status(place: &Place, out: &mut Output) -> Result<Exit> {
    let gate = likeliest(settings(place)?)?;
    let (status, ledger) = (gate.status(LISTED)?, gate.location().path.display().to_string());
    let json = report::merged([json!(report::Overview::new(&gate, &status)), json!({ "ledger": ledger })]);
    out.either(&json, |out| shown::status(&json, &ledger, out))?;
    Ok(Exit::Done)
}

pub fn freeze(args: &Noted, out: &mut Output) -> Result<Exit> {
    // First, since it works whatever is wrong with the settings or the ledgers.
    let home = Variables::of_process().home()?;
    home.freeze(&args.note)?;
    let mut has_replicas = home.is_replica();
    let recorded = settings(&args.place).and_then(|settings| {
        let home = &settings.home;
        has_replicas = home.is_replica();
        let mut locations = home.ledgers();
        locations.extend(settings.candidates()?.into_iter().filter(|location| !home.ledgers().contains(location)));
        let results: Vec<_> = locations
            .into_iter()
            .map(|location| Gate::inspect(settings.clone(), location)?.freeze(&args.note))
            .collect();
        results.into_iter().collect::<Result<()>>()
    });
    if let Err(error) = &recorded {
        if has_replicas {
            return Err(Error::Fault(format!(
                "this home is frozen, but its replicas may not be; freeze each: {error}"
            )));
        }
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
        shown::list("ended", &as_json(&ended), out)?;
        shown::list("open", &as_json(&open), out)?;
        if open.is_empty() { out.line("no payment is open") } else { out.field("next", shown::NEXT_FOR_OPEN) }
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
        recovery.set_aside.iter().try_for_each(|path| out.field(if location.is_shared() { "old records" } else { "damaged file" }, path.display()))?;
        out.field("next", "the gate is frozen. Payments in lost records are neither counted nor known to a retry: check the wallet, then run `spendgate unfreeze`")
    })?;
    Ok(Exit::Done)
}

pub fn move_ledger(settings: &Settings, export: &Path, key: Option<PublicKey>, out: &mut Output) -> Result<Exit> {
    let spinner = output::waiting("importing");
    let moved = spendgate::move_ledger(settings, export, key)?;
    drop(spinner);
    out.either(&report::merged([json!(moved), json!({ "frozen": moved.retired.is_none() })]), |out| {
        out.headline(GOOD, "imported", format_args!("{} records", moved.records))?;
        out.field("ledger", moved.ledger.display())?;
        moved.head.iter().try_for_each(|head| out.field("head", head))?;
        match &moved.retired {
            Some(old) => out.field("no longer pays", old.display()),
            None => out.field(
                "next",
                "the gate is frozen. Make sure that the old ledger can no longer pay, then run `spendgate unfreeze`",
            ),
        }
    })?;
    Ok(Exit::Done)
}
