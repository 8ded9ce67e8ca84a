//! Changing a home's bundle, and whom it trusts, while its gates run.

use std::path::Path;
use std::sync::Arc;

use super::{Filter, Gate};
use crate::bundle::{Bundle, Trust};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::home::{Home, Settings};
use crate::ledger::Transaction;
use crate::module::{Policy, Prepared};
use crate::record::Record;
use crate::request::{AmountStyle, Payload, Purpose, Request};

/// How many of each ledger's latest requests a new module must know again.
const RECENT_REQUESTS: usize = 200;

/// Records that a signed bundle decides from here on, unless the ledger shows that already.
pub(super) fn note_activation(transaction: &mut Transaction, bundle: &Bundle) -> Result<()> {
    let (manifest, policy_version) = (bundle.manifest(), bundle.policy_version());
    if manifest.version == 0 || transaction.standing().policy_version.as_deref() == Some(policy_version) {
        return Ok(());
    }
    let (name, version) = (manifest.name.clone(), manifest.version);
    transaction.note(None, Event::Activated { name, version, policy_version: policy_version.to_owned() })
}

/// Refuses to decide under a bundle that the ledger has seen replaced, as when an old `active.tar`
/// is copied back. It is still validly signed, so only the ledger can tell.
pub(super) fn check_not_rolled_back(transaction: &Transaction, home: &Home, bundle: &Bundle) -> Result<()> {
    let own = bundle.policy_version();
    match transaction.standing().policy_version.as_deref() {
        Some(last)
            if last != own
                && Bundle::version_in(last) >= bundle.manifest().version.max(1)
                && home.trust()?.is_some() =>
        {
            Err(Error::Config(format!(
                "the installed bundle was rolled back: it is {own}, and the ledger has already used {last}; install that or a newer one"
            )))
        }
        _ => Ok(()),
    }
}

/// A gate on each of the home's ledgers, or on its first if it has none.
pub(super) fn gates(settings: &Settings) -> Result<Vec<Gate>> {
    let mut locations = settings.home.ledgers();
    if locations.is_empty() {
        locations = settings.candidates()?;
    }
    locations.into_iter().map(|location| Gate::inspect(settings.clone(), location)).collect()
}

/// Whom a home trusts, or the refusal for one that trusts nobody.
pub fn trusted(trust: Option<Trust>) -> Result<Trust> {
    trust.ok_or_else(|| Error::refused("no_trusted_key", "this home trusts no key; run `spendgate init --trust KEY`"))
}

/// Makes a policy document the home's and its replicas', from each running gate's next request on.
/// One that is not valid, or fails its own examples, changes nothing.
pub fn set_policy(settings: &Settings, path: &Path) -> Result<Arc<Bundle>> {
    let (home, bundle) = (&settings.home, Arc::new(Bundle::read_any(path)?));
    let _alone = home.alone("bundle.lock")?;
    if bundle.has_signatures() || bundle.manifest().version > 0 || home.trust()?.is_some() {
        return Err(Error::Usage(
            "`policy set` gives a policy document to a home that trusts no key; use `spendgate bundle install`"
                .to_owned(),
        ));
    }
    let mut policy = Policy::load(&home.sandbox()?, Arc::clone(&bundle))?;
    policy.run_examples()?;
    let is_live = home.ledgers().iter().any(|location| location.mode == crate::Mode::Live);
    if is_live && !policy.terms().live_problems.is_empty() {
        return Err(Error::Policy(policy.terms().live_problems.clone()));
    }
    home.replace_policy(&bundle.contents().policy).map(|()| bundle)
}

/// Changes whose bundles the home installs, given whom it trusts now, and records the change.
///
/// From the first change on, `policy.json` is no longer read. If the installed bundle is left with
/// too few trusted signers, nothing is paid until another is installed.
pub fn set_trust(settings: &Settings, change: impl FnOnce(Option<Trust>) -> Result<Trust>) -> Result<Trust> {
    let _alone = settings.home.alone("bundle.lock")?;
    let trust = change(settings.home.trust()?)?;
    // A revocation takes effect even where a ledger is too damaged to record it.
    settings.home.set_trust(trust.clone())?;
    let event = Event::Trusted { keys: trust.keys().to_vec(), threshold: trust.threshold() };
    gates(settings)?.iter().try_for_each(|gate| gate.write(|transaction, _| transaction.note(None, event.clone())))?;
    Ok(trust)
}

/// Makes a bundle file the home's policy, from each running gate's next request on. A refusal
/// leaves the last good bundle in force. Either way it is recorded in each of the home's ledgers.
pub fn install(settings: &Settings, path: &Path) -> Result<Arc<Bundle>> {
    let _alone = settings.home.alone("bundle.lock")?;
    let gates = gates(settings)?;
    let checked = Bundle::read(path).and_then(|bundle| check(settings, &gates, bundle.into()));
    if let Ok(bundle) = &checked {
        // If the process dies after this, each gate writes the record before its next decision.
        settings.home.activate(bundle)?;
    }
    let recorded = gates.iter().try_for_each(|gate| {
        gate.write(|transaction, _| match &checked {
            Ok(bundle) => note_activation(transaction, bundle),
            Err(error) => {
                let detail = crate::text::clipped(&format!("{} was not installed: {error}", path.display()), 4096);
                transaction.note(None, Event::Refused { code: error.code().to_owned(), detail })
            }
        })
    });
    let bundle = checked?;
    let unrecorded = |cause| format!("{} is installed, but that is not recorded yet: {cause}", bundle.policy_version());
    recorded.map_err(|cause| Error::Fault(unrecorded(cause)))?;
    Ok(bundle)
}

/// Refuses a bundle that [`install`] would refuse. Nothing changes.
pub fn check_bundle(settings: &Settings, bundle: Arc<Bundle>) -> Result<()> {
    let gates = settings.home.ledgers().into_iter().map(|location| Gate::inspect(settings.clone(), location));
    check(settings, &gates.collect::<Result<Vec<_>>>()?, bundle).map(drop)
}

/// Nothing in a bundle is compiled or run until its signatures have passed.
fn check(settings: &Settings, gates: &[Gate], bundle: Arc<Bundle>) -> Result<Arc<Bundle>> {
    let home = &settings.home;
    let trust = trusted(home.trust()?)?;
    trust.check(&bundle)?;
    bundle.check_expiry((settings.clock)())?;
    let own_key = settings.gate_key()?.public();
    if let Some(gate) = bundle.manifest().gate.filter(|gate| *gate != own_key) {
        return Err(Error::refused(
            "bundle_for_another_gate",
            format!("the bundle is for the gate {gate}, and this is {own_key}"),
        ));
    }
    check_version(home, &bundle)?;

    let sandbox = home.sandbox()?;
    let unusable = |error: Error| Error::refused("bundle_unusable", error.to_string());
    let mut new = Policy::load(&sandbox, Arc::clone(&bundle)).map_err(unusable)?;
    new.run_examples().map_err(unusable)?;
    let is_live =
        settings.mode() == crate::Mode::Live || gates.iter().any(|gate| gate.location().mode == crate::Mode::Live);
    if is_live && !new.terms().live_problems.is_empty() {
        return Err(unusable(Error::Policy(new.terms().live_problems.clone())));
    }
    // A module whose signers have been revoked is no yardstick.
    let in_force = home.policy().ok().flatten().unwrap_or_else(|| Bundle::plain("{}"));
    let mut old = Policy::load(&sandbox, in_force).or_else(|_| Policy::load(&sandbox, Bundle::plain("{}")))?;
    let mut requests = known_cases();
    for gate in gates {
        requests.extend(recent_requests(gate)?);
    }
    let keyless = requests.first().is_some_and(|plain| new.prepare(plain).identity.is_none());
    if keyless || requests.iter().any(|request| !agree(&old.prepare(request), &new.prepare(request))) {
        let message = "the bundle's evaluator derives other keys, fingerprints or amounts than the one in force, so each retry would become a new payment";
        return Err(Error::refused("bundle_changes_keys", message));
    }
    Ok(bundle)
}

/// Versions only go up, through any change of keys: revoking a signer must not bring back a looser
/// bundle that others once signed.
fn check_version(home: &Home, bundle: &Bundle) -> Result<()> {
    let version = bundle.manifest().version;
    match home.highest()?.map(|floor| (floor.manifest().version, floor)) {
        _ if version == 0 => Err(Error::refused("bundle_older", "a bundle's version is 1 or more")),
        Some((highest, _)) if version < highest => Err(Error::refused(
            "bundle_older",
            format!(
                "the bundle is version {version}, older than version {highest}; to go back, build the old policy under a new version"
            ),
        )),
        Some((highest, floor)) if version == highest && floor.manifest() != bundle.manifest() => Err(Error::refused(
            "bundle_version_reused",
            format!("version {version} is installed with other content; give this bundle a higher version"),
        )),
        _ => Ok(()),
    }
}

/// Whether a request is the same decision, and has the same twins, under both policies. A policy
/// may rightly read it as another action, by listing a function or mending a token's decimals.
fn agree(old: &Prepared, new: &Prepared) -> bool {
    match (&old.outcome, &new.outcome) {
        (Ok(before), Ok(after))
            if before.action.asset.token.is_some() && before.action.asset.decimals != after.action.asset.decimals =>
        {
            true
        }
        (Ok(before), Ok(after)) => {
            let read = |action: &crate::Action| {
                let effects: Vec<_> = action
                    .effects
                    .iter()
                    .map(|effect| (effect.class, effect.asset.token, effect.counterparty, effect.amount))
                    .collect();
                (effects, action.call.clone())
            };
            let is_reread = before.action.call.is_some() && read(&before.action) != read(&after.action);
            (old.identity, before.action.amount) == (new.identity, after.action.amount)
                && (before.fingerprint == after.fingerprint || is_reread)
        }
        _ => old.identity.zip(new.identity).is_none_or(|(before, after)| before == after),
    }
}

/// Requests of each kind that a key covers, the plainest first.
fn known_cases() -> Vec<Request> {
    let (payee, token) = ("0x90ee1ebccfa2021711c595e1410e22401570b4ac", "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913");
    let plain =
        Request::transfer(8453, payee, "0.0010").because(Purpose::new("agent", Some("café \"7\"\n"), Some("2027-01")));
    let whole = Request { amount_style: AmountStyle::WholeUnits, ..plain.clone() };
    let in_token = Request { token: Some(token.to_owned()), ..whole.clone() };
    let named = Payload::NamedCall { function: "transfer".to_owned(), arguments: Some(format!(r#"["{payee}","1"]"#)) };
    vec![
        plain.clone(),
        plain.clone().because(Purpose::new("other", Some("no epoch"), None)),
        Request {
            class: Some("trade".to_owned()),
            amount: Some("1".to_owned()),
            chain_id: "84532".to_owned(),
            ..plain.clone()
        },
        Request {
            class: Some("allowance".to_owned()),
            to: token.to_owned(),
            spender: Some(payee.to_owned()),
            ..in_token.clone()
        },
        Request { payload: Some(Payload::Calldata("0x01020304".to_owned())), ..plain },
        Request { payload: Some(named), to: token.to_owned(), amount: None, ..whole },
        in_token,
    ]
}

fn recent_requests(gate: &Gate) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    gate.lines(&Filter { event: Some("proposed".to_owned()), newest_first: true, ..Filter::default() }, |_, line| {
        requests.extend(Record::parse(line).ok().and_then(|record| Some(record.event.decision()?.request.clone())));
        Ok(requests.len() < RECENT_REQUESTS)
    })?;
    Ok(requests)
}
