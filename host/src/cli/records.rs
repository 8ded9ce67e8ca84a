//! `receipts` and `import`.

use serde_json::json;
use spendgate::{Event, Filter, Gate, Mode, PublicKey, Record, Result, Tool, Verdict, report};

use super::args::{Import, Receipts, Status};
use super::output::{self, Exit, GOOD, Output};
use super::{likeliest, settings};

const TEXT_PAGE: usize = 50;

pub fn receipts(args: Receipts, out: &mut Output) -> Result<Exit> {
    let gate = likeliest(settings(&args.place)?)?;
    let verdict = args.status.map(|status| match status {
        Status::Allow => Verdict::Allow,
        Status::NeedsApproval => Verdict::NeedsApproval,
        Status::Block => Verdict::Block,
    });
    let Receipts { id, event, agent, to: counterparty, since, after, before, jsonl, .. } = args;
    let mut filter = Filter { id, event, verdict, agent, counterparty, since, after, before, newest_first: false };
    let limit = args.limit.or((!jsonl && !out.json).then_some(TEXT_PAGE)).filter(|limit| *limit > 0);
    let mut more = None;
    if let (Some(limit), None) = (limit, after) {
        let mut seen = 0;
        gate.lines(&Filter { newest_first: true, ..filter.clone() }, |seq, _| {
            seen += 1;
            filter.after = (seen > limit).then_some(seq);
            Ok(seen <= limit)
        })?;
        more = filter.after.map(|seq| format!("earlier records: --before {}", seq + 1));
    }
    let mut count = 0;
    gate.lines(&filter, |seq, line| {
        if Some(count) == limit {
            more = more.take().or(Some(format!("later records: --after {}", seq - 1)));
            return Ok(false);
        }
        count += 1;
        if jsonl {
            out.raw(line.as_bytes()).and_then(|()| out.raw(b"\n"))?;
        } else if out.json {
            out.raw(if count == 1 { b"[\n" } else { b",\n" })?;
            // A damaged line must not break the array.
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
            if is_json {
                out.raw(line.as_bytes())
            } else {
                out.raw(json!({ "seq": seq, "unreadable": line }).to_string().as_bytes())
            }?;
        } else {
            out.line(
                Record::parse(line).map_or_else(|cause| format!("{seq:>6}  DAMAGED: {cause}"), |record| row(&record)),
            )?;
        }
        Ok(out.is_open())
    })?;
    match (out.json, count) {
        (true, 0) => out.raw(b"[]\n")?,
        (true, _) => out.raw(b"\n]\n")?,
        (false, 0) if !jsonl => out.line("no records")?,
        _ => {}
    }
    out.flush()?;
    more.iter().for_each(output::note);
    Ok(Exit::Done)
}

fn row(record: &Record) -> String {
    let json = json!(record.event);
    let name = json.as_object().and_then(|tagged| tagged.keys().next()).map_or("", String::as_str);
    let summary = match &record.event {
        Event::Signed { transaction, .. } => {
            let kind = if transaction.void { ", void" } else { "" };
            format!("{}, nonce {}{kind}", transaction.hash, transaction.nonce)
        }
        Event::Charged { fee } => format!("a fee of {}", fee.in_whole_units(18)),
        Event::Anchoring { anchor } => format!("{} records, on chain {}", anchor.head.count, anchor.chain_id),
        Event::Anchored { receipt } => receipt.transaction_hash.clone().unwrap_or_default(),
        Event::Proposed(decision) | Event::Rechecked(decision) => {
            let consequences = report::consequences(&decision.effects, Some(&decision.proposal)).join("; ");
            [decision.verdict.name(), &consequences, &decision.reasons.join(", ")].join("  ")
        }
        Event::Approved { grant, .. } => format!("by {}, until {}", grant.approver, grant.expires_at),
        Event::Imported(old) => {
            format!("{}, made at {}", report::consequences(&old.effects, None).join("; "), old.made_at)
        }
        Event::Sending { parcel } => format!("under key {}", parcel.key),
        Event::Sent { receipt, .. } => receipt.execution_id.clone().unwrap_or_default(),
        Event::Executed { receipt, .. } => receipt.transaction_hash.clone().unwrap_or_else(|| "dry run".to_owned()),
        Event::Resolved { paid, detail, .. } => format!("{}: {detail}", if *paid { "paid" } else { "not paid" }),
        Event::Refused { code, detail } => format!("{detail} ({code})"),
        Event::LogImported { records, file, .. } => format!("{records} records of {file}"),
        Event::Activated { policy_version, .. } => policy_version.clone(),
        Event::AgentAdded { name } | Event::AgentRevoked { name } => name.clone(),
        Event::Trusted { keys, threshold } => format!("{threshold} of {} keys", keys.len()),
        Event::Lapsed {} | Event::Replayed {} => String::new(),
        Event::Rejected { detail }
        | Event::Unsent { detail }
        | Event::Failed { detail, .. }
        | Event::Unknown { detail, .. }
        | Event::Frozen { detail }
        | Event::Unfrozen { detail }
        | Event::Unaffordable { detail, .. }
        | Event::Recovered { detail, .. } => detail.clone(),
    };
    let id = record.id.map(|id| id.to_string()).unwrap_or_default();
    format!("{:>6}  {}  {name:<12}  {id:36}  {summary}", record.seq, record.at).trim_end().to_owned()
}

pub fn import(args: &Import, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let key = args.pubkey.as_deref().map(PublicKey::from_text_or_file).transpose()?;
    if Tool::of_file(&args.file)? == Tool::Spendgate {
        return super::operate::move_ledger(&settings, &args.file, key, out);
    }
    let spinner = output::waiting("importing");
    // keeperguard moved real money, which a rehearsal should count as well.
    let modes = match (settings.rail, Tool::of_file(&args.file)?) {
        (None, Tool::Keeperguard) => vec![Mode::Live, Mode::DryRun],
        _ => vec![settings.mode()],
    };
    let mut locations = modes.into_iter().map(|mode| settings.location(mode)).collect::<Result<Vec<_>>>()?;
    // One named database is one kind of ledger: the kind that it is already, or else the first.
    if matches!(locations.as_slice(), [first, second] if first.path == second.path) {
        locations.sort_by_key(|location| !settings.home.ledgers().contains(location));
        locations.truncate(1);
    }
    let imports =
        locations.iter().map(|location| Gate::inspect(settings.clone(), location.clone())?.import(&args.file, key));
    let import = imports.collect::<Result<Vec<_>>>()?.swap_remove(0);
    drop(spinner);
    let counted = import
        .counted
        .iter()
        .map(|sum| json!({ "asset": sum.asset, "amount": sum.amount, "summary": sum.asset.show(sum.amount) }));
    let ledgers: Vec<_> = locations.iter().map(|location| &location.path).collect();
    out.either(
        &report::merged([json!(import), json!({ "counted": counted.collect::<Vec<_>>(), "ledgers": ledgers })]),
        |out| {
            let new = import.records - import.already_imported;
            out.headline(
                GOOD,
                "imported",
                format_args!("{new} new of {} records of {}", import.records, import.tool.name()),
            )?;
            out.field(
                "payments",
                format_args!(
                    "{} settled, {} of unknown outcome, {} reverted",
                    import.settled, import.unknown, import.failed
                ),
            )?;
            import.counted.iter().try_for_each(|sum| out.field("counted as spent", sum.asset.show(sum.amount)))?;
            ledgers.iter().try_for_each(|path| out.field("ledger", path.display()))
        },
    )?;
    Ok(Exit::Done)
}
