//! `approve`, `reject` and `grants`.

use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;

use serde_json::json;
use spendgate::{Error, Gate, Grant, Hold, Result, Time, Uuid, report};

use super::args::{Approve, Grants, Reject};
use super::output::{self, BAD, Exit, GOOD, Output};
use super::{likeliest, settings};

pub fn read_grant(path: &Path, id: Uuid) -> Result<Grant> {
    let grant = Grant::read(path)?;
    if grant.decision_id != id {
        let message = format!("{} is a grant for payment {}, not {id}", path.display(), grant.decision_id);
        return Err(Error::Refused { code: "grant_action_mismatch", message });
    }
    Ok(grant)
}

/// Everything that a grant for this hold would cover.
fn describe(hold: &Hold) -> Vec<String> {
    let (decision, request) = (&hold.decision, &hold.decision.request);
    let mut lines = vec![format!("payment {}, held since {}", hold.id, hold.since)];
    lines.extend(
        report::consequences(&decision.effects, Some(&decision.proposal)).iter().map(|line| format!("   {line}")),
    );
    if let Some(call) = decision.proposal.call.as_ref().filter(|call| !call.unread.is_empty()) {
        lines.push(call.arguments.as_ref().map_or_else(
            || format!("   calldata: {}", call.calldata),
            |arguments| format!("   arguments: {arguments}"),
        ));
    }
    lines.extend(decision.problems().iter().map(|problem| format!("   held for {problem}")));
    if let Some(purpose) = &request.purpose {
        let words =
            [("agent", Some(&purpose.agent)), ("reason", purpose.reason.as_ref()), ("epoch", purpose.epoch.as_ref())];
        lines.extend(
            words
                .into_iter()
                .filter_map(|(name, text)| Some(format!("   {name} (its own words, unverified): \"{}\"", text?))),
        );
    }
    lines.push(format!("   gate: {}", hold.gate));
    lines
}

/// Shows the hold and, where a person is there to answer, asks before anything is signed.
fn confirm(hold: &Hold, args: &Approve, out: &mut Output) -> Result<()> {
    if args.yes || !(stdin().is_terminal() && stderr().is_terminal()) {
        return if out.json { Ok(()) } else { describe(hold).iter().try_for_each(|line| out.line(line)) };
    }
    describe(hold).iter().for_each(output::note);
    output::note("Approve? [y/N]");
    let answer = stdin().lines().next().and_then(std::result::Result::ok).unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::Refused { code: "not_approved", message: "nothing was signed".to_owned() }),
    }
}

pub fn approve(args: &Approve, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let (hold, gate) = match &args.from {
        Some(path) => (Hold::from_export(path, args.id)?, None),
        None => Gate::holding(&settings, args.id).and_then(|gate| Ok((gate.hold(args.id)?, Some(gate))))?,
    };
    let grant = match &args.grant {
        Some(path) => read_grant(path, args.id)?,
        None => {
            let key = settings.approver_key()?;
            confirm(&hold, args, out)?;
            Grant::sign(&hold, &args.approver, &key, Time::now())
        }
    };
    let lodged = match (&args.out, gate) {
        (None, Some(gate)) => Some(gate.approve(&grant)?),
        (path, _) => path.iter().try_for_each(|path| grant.write(path)).map(|()| None)?,
    };
    let summary = report::consequences(&hold.decision.effects, Some(&hold.decision.proposal)).join("; ");
    out.either(
        &report::merged([json!({ "id": args.id, "summary": summary, "grant": grant }), json!(lodged)]),
        |out| {
            match (lodged, &args.out) {
                (Some(lodged), _) => out.headline(
                    GOOD,
                    "approved",
                    format_args!("{}, by {} of {} approvers", args.id, lodged.approvals, lodged.quorum),
                ),
                (_, path) => {
                    let path = path.as_deref().unwrap_or(Path::new("")).display();
                    out.headline(
                        GOOD,
                        "signed",
                        format_args!("at the gate, run: spendgate approve {} --grant {path}", args.id),
                    )
                }
            }?;
            out.field("action", grant.action_hash)?;
            out.field("expires", grant.expires_at)
        },
    )?;
    Ok(Exit::Done)
}

pub fn reject(args: &Reject, out: &mut Output) -> Result<Exit> {
    let payment = Gate::holding(&settings(&args.noted.place)?, args.id)?.reject(args.id, &args.noted.note)?;
    out.either(&report::payment(&payment), |out| {
        out.headline(BAD, "rejected", format_args!("{}: {}", args.id, payment.consequences().join("; ")))
    })?;
    Ok(Exit::Done)
}

pub fn grants(args: &Grants, out: &mut Output) -> Result<Exit> {
    let (grants, now) = (likeliest(settings(&args.place)?)?.grants(args.limit)?, Time::now());
    out.either(&grants, |out| {
        for spendgate::Lodged { grant, consumed } in &grants {
            let state = if *consumed {
                "consumed"
            } else if grant.expires_at <= now {
                "expired"
            } else {
                "valid"
            };
            out.line(format_args!("{}  {state:8}  {}  {}", grant.issued_at, grant.decision_id, grant.approver))?;
        }
        if grants.is_empty() { out.line("no grants") } else { Ok(()) }
    })?;
    Ok(Exit::Done)
}
