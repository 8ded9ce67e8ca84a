//! The standard module's parsers, run natively so that their coverage shows.

use std::cell::RefCell;
use std::sync::LazyLock;

use alloy_primitives::{Address, U256, hex};
use spendgate::{Bundle, Decision, MODULE_FAULT, Sandbox, Spent};
use spendgate_standard::Policy;
use spendgate_standard::contract::{
    AmountStyle, Answer, Facts, NamedCall, Payload, Purpose, Reading, Request, Verdict, from_words,
};

const DOCUMENT: &str = include_str!("../policy.json");
const PAYEE: &str = "0x1111111111111111111111111111111111111111";
const USDC: &str = "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913";

static NATIVE: LazyLock<Policy> = LazyLock::new(|| Policy::configure(DOCUMENT).unwrap());

thread_local! {
    static SANDBOXED: RefCell<spendgate::Policy> =
        spendgate::Policy::load(&Sandbox::new(None).unwrap(), Bundle::plain(DOCUMENT)).unwrap().into();
}

/// Judges with the committed component, which must neither trap nor fail the host's cross-check.
pub fn in_the_sandbox(request: spendgate::Request) -> Option<Decision> {
    let decision = SANDBOXED.with_borrow_mut(|policy| policy.evaluate(request, &Spent::default())).ok()?;
    assert!(!decision.reasons.iter().any(|reason| reason == MODULE_FAULT), "{:?}", decision.problems());
    Some(decision)
}

fn request(to: &str, amount: &str) -> Request {
    Request {
        chain_id: "8453".to_owned(),
        to: to.to_owned(),
        amount: Some(amount.to_owned()),
        amount_style: AmountStyle::BaseUnits,
        token: None,
        class: None,
        spender: None,
        payload: None,
        purpose: Some(Purpose { agent: "agent".to_owned(), reason: None, epoch: None }),
    }
}

fn judge(policy: &Policy, reading: &Reading) -> Option<Verdict> {
    assert!(reading.questions.len() <= 256);
    let answers = vec![Answer { total: (0, 0, 0, 1), frees_at_ms: Some(1) }; reading.questions.len()];
    let facts = Facts { answers, now_ms: 0, agent: "agent".to_owned(), epoch: String::new(), twins: Vec::new() };
    let judgement = policy.evaluate(&reading.action, &facts);
    assert!((1..=policy.terms().approvers.len().max(1)).contains(&(judgement.quorum as usize)));
    judgement.checks.iter().map(|check| check.verdict).max()
}

/// A byte that picks the style and the asset, then the text.
pub fn amount(input: &[u8]) {
    let Some((choice, Ok(text))) = input.split_first().map(|(choice, text)| (choice, str::from_utf8(text))) else {
        return;
    };
    let amount_style = [AmountStyle::BaseUnits, AmountStyle::WholeUnits, AmountStyle::JsonNumber][*choice as usize % 3];
    let token = (choice % 6 >= 3).then(|| USDC.to_owned());
    let Ok(Reading { action, .. }) = NATIVE.prepare(&Request { amount_style, token, ..request(PAYEE, text) }).outcome
    else {
        return;
    };
    let plain = text.trim().to_lowercase();
    let (number, unit) = plain.split_at(plain.find(|c| !matches!(c, '0'..='9' | '_' | '.')).unwrap_or(plain.len()));
    let number = number.replace('_', "");
    let places = match (unit.trim(), action.asset.token) {
        ("", _) if amount_style != AmountStyle::WholeUnits && !number.contains('.') => 0,
        ("" | "usdc", Some(_)) => 6,
        ("" | "eth" | "ether", None) => 18,
        ("gwei", None) => 9,
        ("wei", None) => 0,
        _ => panic!("{text:?} was accepted"),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let fraction = format!("{:0<places$}", fraction.trim_end_matches('0'));
    assert_eq!(fraction.len(), places, "{text:?} was rounded");
    assert_eq!(U256::from_str_radix(&format!("0{whole}{fraction}"), 10), Ok(from_words(action.amount)), "{text:?}");
}

/// A contract's address, a byte of native value, then the calldata.
pub fn calldata(input: &[u8]) {
    if let Some((contract, [wei, data @ ..])) = input.split_first_chunk::<20>() {
        let data = hex::encode_prefixed(data);
        call(contract, *wei, Payload::Calldata(data.clone()), spendgate::Payload::Calldata(data));
    }
}

/// A contract's address, then a function and its arguments on two lines.
pub fn named_call(input: &[u8]) {
    if let Some((contract, text)) = input.split_first_chunk::<20>()
        && let Some((function, arguments)) = str::from_utf8(text).ok().and_then(|text| text.split_once('\n'))
    {
        let (function, arguments) = (function.to_owned(), Some(arguments.to_owned()));
        let native = Payload::NamedCall(NamedCall { function: function.clone(), arguments: arguments.clone() });
        call(contract, 0, native, spendgate::Payload::NamedCall { function, arguments });
    }
}

fn call(contract: &[u8; 20], wei: u8, native: Payload, hosted: spendgate::Payload) {
    let (to, wei) = (format!("{:#x}", Address::from(contract)), wei.to_string());
    let Ok(reading) = NATIVE.prepare(&Request { payload: Some(native), ..request(&to, &wei) }).outcome else { return };
    let is_unread = reading.action.call.as_ref().is_some_and(|call| !call.unread.is_empty());
    assert!(judge(&NATIVE, &reading) != Some(Verdict::Allow) || !is_unread);
    let hosted = spendgate::Request { payload: Some(hosted), ..spendgate::Request::transfer(8453, to, wei) };
    if let Some(Decision { effects, .. }) = in_the_sandbox(hosted) {
        let natively = reading.action.effects.iter().map(|effect| from_words(effect.amount));
        assert!(effects.iter().map(|effect| effect.amount.0).eq(natively));
    }
}

/// A document, whose first `@` stands for enough addresses to make a list long.
pub fn policy(input: &[u8]) {
    static MANY: LazyLock<String> = LazyLock::new(|| format!("\"{PAYEE}\",").repeat(1000));
    let Ok(document) = str::from_utf8(input).map(|text| text.replacen('@', &MANY, 1)) else { return };
    let Ok(policy) = Policy::configure(&document) else { return };
    serde_json::from_str::<serde::de::IgnoredAny>(document.trim_start_matches('\u{feff}')).unwrap();
    for budget in policy.describe().budgets.iter().take(8) {
        let token = budget.asset.token.map(|(high, middle, low)| format!("0x{high:08x}{middle:016x}{low:016x}"));
        let chain_id = budget.chain_ids.first().unwrap_or(&8453).to_string();
        match policy.prepare(&Request { token, chain_id, ..request(PAYEE, "1") }).outcome {
            Ok(reading) => drop(judge(&policy, &reading)),
            Err(refusal) => assert_eq!(refusal.checks[0].name, "invalid-recipient"),
        }
    }
}
