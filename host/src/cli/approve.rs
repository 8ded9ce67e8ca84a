//! `approve`, `reject` and `grants`.

use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;

use serde_json::json;
use spendgate::console::Desk;
use spendgate::{Approval, Error, Gate, Grant, Hold, Inert, Remote, Result, Time, Uuid, Variables, report};

use super::args::{Approve, Grants, Noted, Place, Reject};
use super::output::{self, BAD, Exit, GOOD, Output};
use super::{block_on, client, likeliest, settings};

const SHOWN_CHARS: usize = 300;

pub fn read_grant(path: &Path, id: Uuid) -> Result<Grant> {
    let grant = Grant::read(path)?;
    if grant.decision_id != id {
        let message = format!("{} is a grant for payment {}, not {id}", path.display(), grant.decision_id);
        return Err(Error::Refused { code: "grant_action_mismatch", message });
    }
    Ok(grant)
}

/// An agent's words, too short to scroll the payment out of sight and with no run of spaces that
/// could wrap into a line of their own.
fn brief(text: &str) -> String {
    let inert = Inert(text).to_string().split_whitespace().collect::<Vec<_>>().join(" ").replace('"', "\\\"");
    match inert.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", inert.split_at(end).0),
        None => inert,
    }
}

/// Everything that a grant for this hold would cover. What an agent can make as long as it likes
/// comes first, so that what the gate read from it is still on the screen at the question.
fn describe(hold: &Hold) -> Vec<String> {
    let (decision, request) = (&hold.decision, &hold.decision.request);
    let mut lines = vec![format!("payment {}, held since {}", hold.id, hold.since)];
    if let Some(call) = decision.proposal.call.as_ref().filter(|call| !call.unread.is_empty()) {
        lines.push(call.arguments.as_ref().map_or_else(
            || format!("   calldata: {}", call.calldata),
            |arguments| format!("   arguments: {arguments}"),
        ));
    }
    if let Some(signing) = &request.signing {
        lines.push("   signs this, and sends no transaction:".to_owned());
        lines.extend(signing.lines().iter().map(|line| format!("      {line}")));
    }
    lines.extend(
        report::consequences(&decision.effects, Some(&decision.proposal)).iter().map(|line| format!("   {line}")),
    );
    lines.extend(decision.problems().iter().map(|problem| format!("   held for {problem}")));
    if let Some(purpose) = &request.purpose {
        let words =
            [("agent", Some(&purpose.agent)), ("reason", purpose.reason.as_ref()), ("epoch", purpose.epoch.as_ref())];
        lines.extend(
            words.into_iter().filter_map(|(name, text)| {
                Some(format!("   {name} (its own words, unverified): \"{}\"", brief(text?)))
            }),
        );
    }
    if decision.quorum > 1 {
        lines.push(format!("   needs: {} distinct approvers", decision.quorum));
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

fn desk_for(remote: Remote, place: &Place) -> Result<Desk> {
    client::refuse(place)?;
    Ok(Desk::remote(remote, settings(place)?.approver_key()?))
}

/// The way to the server that `SPENDGATE_URL` names, if it names one.
pub fn remote_desk(place: &Place) -> Result<Option<Desk>> {
    Remote::named_by(&Variables::of_process())?.map(|remote| desk_for(remote, place)).transpose()
}

/// Hands a grant to the gate that a hold came from.
type Lodge = Box<dyn FnOnce(&Grant) -> Result<Approval>>;

fn find_hold(args: &Approve, id: Uuid) -> Result<(Hold, Option<Lodge>)> {
    if let Some(path) = &args.from {
        return Ok((Hold::from_export(path, id)?, None));
    }
    if let Some(desk) = remote_desk(&args.place)? {
        let hold = block_on(desk.hold(id))?;
        return Ok((hold, Some(Box::new(move |grant| block_on(desk.approve(grant))))));
    }
    let gate = Gate::holding(&settings(&args.place)?, id)?;
    Ok((gate.hold(id)?, Some(Box::new(move |grant| gate.approve(grant)))))
}

pub fn approve(args: &Approve, out: &mut Output) -> Result<Exit> {
    let (id, settings) = (args.id.parse()?, settings(&args.place)?);
    let (hold, lodge) = find_hold(args, id)?;
    let grant = match &args.grant {
        Some(path) => read_grant(path, id)?,
        None => {
            let key = settings.approver_key()?;
            confirm(&hold, args, out)?;
            Grant::sign(&hold, &args.approver, &key, Time::now())
        }
    };
    let lodged = match (&args.out, lodge) {
        (None, Some(lodge)) => Some(lodge(&grant)?),
        (path, _) => path.iter().try_for_each(|path| grant.write(path)).map(|()| None)?,
    };
    let summary = report::consequences(&hold.decision.effects, Some(&hold.decision.proposal)).join("; ");
    out.either(&report::merged([json!({ "id": id, "summary": summary, "grant": grant }), json!(lodged)]), |out| {
        match (lodged, &args.out) {
            (Some(lodged), _) => out.headline(
                GOOD,
                "approved",
                format_args!("{id}, by {} of {} approvers", lodged.approvals, lodged.quorum),
            ),
            (_, path) => {
                let path = path.as_deref().unwrap_or(Path::new("")).display();
                out.headline(GOOD, "signed", format_args!("at the gate, run: spendgate approve {id} --grant {path}"))
            }
        }?;
        out.field("action", grant.action_hash)?;
        out.field("expires", grant.expires_at)
    })?;
    Ok(Exit::Done)
}

pub fn reject(args: &Reject, out: &mut Output) -> Result<Exit> {
    let (id, Noted { note, place }) = (args.id.parse()?, &args.noted);
    let payment = match remote_desk(place)? {
        Some(desk) => block_on(desk.reject(id, note.clone()))?,
        None => report::payment(&Gate::holding(&settings(place)?, id)?.reject(id, note)?),
    };
    let summary = payment.get("summary").and_then(|summary| summary.as_str()).unwrap_or_default();
    out.either(&payment, |out| out.headline(BAD, "rejected", format_args!("{id}: {summary}")))?;
    Ok(Exit::Done)
}

pub fn grants(args: &Grants, out: &mut Output) -> Result<Exit> {
    let limit = if args.limit == 0 { usize::MAX } else { args.limit };
    let (grants, now) = (likeliest(settings(&args.place)?)?.grants(limit)?, Time::now());
    out.either(&grants, |out| {
        for spendgate::Lodged { grant, consumed } in &grants {
            let state = if *consumed {
                "consumed"
            } else if grant.expires_at <= now {
                "expired"
            } else {
                "unspent"
            };
            out.line(format_args!("{}  {state:8}  {}  {}", grant.issued_at, grant.decision_id, grant.approver))?;
        }
        if grants.is_empty() { out.line("no grants") } else { Ok(()) }
    })?;
    Ok(Exit::Done)
}

pub fn freeze_remote(remote: &Remote, args: &Noted, out: &mut Output) -> Result<Exit> {
    let frozen = block_on(desk_for(remote.clone(), &args.place)?.freeze(args.note.clone()))?;
    out.either(&frozen, |out| {
        out.headline(BAD, "frozen", "nothing is paid until `spendgate unfreeze` is run at the gate's home")
    })?;
    Ok(Exit::Done)
}
