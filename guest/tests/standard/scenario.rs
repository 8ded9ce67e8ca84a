//! Stands in for the host: builds requests, answers questions, reads verdicts.

use alloy_primitives::{Address, U256, address, hex};
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::{
    self, Action, AmountStyle, Answer, Check, Facts, NamedCall, Payload, Purpose, Question, Reading, Request, Verdict,
    from_words, to_words,
};

pub const ALICE: Address = address!("0x90EE1EbcCFA2021711C595E1410e22401570B4AC");
pub const BOB: Address = address!("0x9e786CcE0d95f0f608958afEf7a476A21f6c6FB3");
pub const USDC: Address = address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913");
pub const NOW_MS: u64 = 1_800_000_000_000;

/// The defaults, with USDC capped at 100 a payment and 500 a day and held from 50, then `overrides`.
pub fn policy(overrides: Value) -> Policy {
    let mut document = json!({"tokens": {USDC.to_string(): {
        "symbol": "USDC", "decimals": 6, "chains": [8453],
        "maxPerTx": "100.0", "maxPerDay": "500.0", "requireApprovalOver": "50.0",
    }}});
    document.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    Policy::configure(&document.to_string()).unwrap()
}

/// A request on Base from a JSON object of the fields that differ from one wei to Alice.
pub fn request(fields: Value) -> Request {
    let text = |key: &str| match fields.get(key)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    let named = text("function").map(|function| Payload::NamedCall(NamedCall { function, arguments: text("args") }));
    let payload = named.or(text("data").map(Payload::Calldata));
    let has_default_amount = payload.is_none() && fields.get("amount").is_none();
    Request {
        chain_id: text("chainId").unwrap_or("8453".into()),
        to: text("to").unwrap_or(ALICE.to_string()),
        amount: text("amount").or(has_default_amount.then(|| "1".into())),
        amount_style: match (&fields["amount"], &fields["wholeUnits"]) {
            (Value::Number(_), _) => AmountStyle::JsonNumber,
            (_, Value::Bool(true)) => AmountStyle::WholeUnits,
            _ => AmountStyle::BaseUnits,
        },
        token: text("token"),
        class: text("action"),
        spender: text("spender"),
        payload,
        purpose: Some(Purpose {
            agent: text("agent").unwrap_or("agent".into()),
            reason: text("reason"),
            epoch: text("epoch"),
        }),
    }
}

pub fn reading(policy: &Policy, request: &Request) -> Reading {
    policy.prepare(request).outcome.unwrap()
}

pub fn answer(total: U256) -> Answer {
    Answer { total: to_words(total), frees_at_ms: None }
}

pub fn facts(reading: &Reading, answer: impl Fn(&Question) -> Answer) -> Facts {
    let answers = reading.questions.iter().map(answer).collect();
    Facts { answers, now_ms: NOW_MS, agent: String::new(), epoch: String::new(), twins: Vec::new() }
}

/// The checks of a refusal or a judgement.
pub struct Decision(pub Vec<Check>);

/// Decides on an empty ledger.
pub fn decide(policy: &Policy, request: &Request) -> Decision {
    decide_on(policy, request, |_| answer(U256::ZERO))
}

pub fn decide_on(policy: &Policy, request: &Request, answer: impl Fn(&Question) -> Answer) -> Decision {
    Decision(match policy.prepare(request).outcome {
        Ok(reading) => {
            let agent = request.purpose.as_ref().map(|purpose| purpose.agent.clone()).unwrap_or_default();
            policy.evaluate(&reading.action, &Facts { agent, ..facts(&reading, answer) }).checks
        }
        Err(refusal) => refusal.checks,
    })
}

impl Decision {
    pub fn verdict(&self) -> Verdict {
        self.0.iter().map(|check| check.verdict).max().unwrap()
    }

    pub fn reasons(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.failed().map(|check| check.name.as_str()).collect();
        names.dedup();
        names
    }

    /// The details of all failed checks.
    pub fn details(&self) -> String {
        self.failed().map(|check| check.detail.as_str()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn assert_allowed(&self) {
        assert_eq!(self.verdict(), Verdict::Allow, "{}", self.details());
    }

    #[track_caller]
    pub fn assert_held(&self, reasons: &[&str]) -> &Self {
        assert_eq!((self.verdict(), self.reasons().as_slice()), (Verdict::Hold, reasons), "{}", self.details());
        self
    }

    #[track_caller]
    pub fn assert_blocked(&self, reasons: &[&str]) -> &Self {
        assert_eq!((self.verdict(), self.reasons().as_slice()), (Verdict::Block, reasons), "{}", self.details());
        self
    }

    #[track_caller]
    pub fn assert_says(&self, words: &str) -> &Self {
        assert!(self.details().contains(words), "{words:?} is not in: {}", self.details());
        self
    }

    fn failed(&self) -> impl Iterator<Item = &Check> {
        self.0.iter().filter(|check| check.verdict != Verdict::Allow)
    }
}

pub fn to_address((high, middle, low): contract::Address) -> Address {
    format!("0x{high:08x}{middle:016x}{low:016x}").parse().unwrap()
}

/// Each effect as its class, symbol, counterparty and base units.
pub fn effects(action: &Action) -> Vec<(contract::Class, &str, Address, U256)> {
    let effects = action.effects.iter();
    effects
        .map(|effect| {
            (effect.class, effect.asset.symbol.as_str(), to_address(effect.counterparty), from_words(effect.amount))
        })
        .collect()
}

/// A call to `contract` that sends `value` wei.
pub fn call(contract: Address, value: u64, calldata: &[u8]) -> Request {
    request(json!({"to": contract.to_string(), "amount": value.to_string(), "data": hex::encode_prefixed(calldata)}))
}

/// Whole USDC in base units.
pub fn usdc(whole: u64) -> U256 {
    U256::from(whole * 1_000_000)
}

/// The same cases on every run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(8453), failure_persistence: None, ..ProptestConfig::default() }
}
