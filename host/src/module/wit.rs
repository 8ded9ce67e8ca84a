//! The contract's types, and their translation to and from the host's.

use alloy_primitives::aliases::U160;
use alloy_primitives::{Address, U256};

use self::evaluator::exports::spendgate::policy::evaluate;
pub(super) use self::evaluator::exports::spendgate::policy::evaluate::{Description, NamedCall, Purpose, Terms};
pub(super) use self::evaluator::spendgate::policy::types;
use crate::action::{Action, Amount, Asset, Call, Class, Effect};
use crate::decision::{Check, Figures, Verdict};
use crate::facts::{Answer, Facts, Measure, Question, Scope, TwinState};
use crate::json::Digest;
use crate::request::{AmountStyle, Payload, Request};
use crate::time::Time;

pub(super) mod evaluator {
    wasmtime::component::bindgen!({ path: "../wit", world: "evaluator" });
}

pub(super) mod rule {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "rule",
        with: { "spendgate:policy/types": super::evaluator::spendgate::policy::types },
    });
}

pub(super) fn amount((a, b, c, d): types::Uint256) -> Amount {
    Amount(U256::from_limbs([d, c, b, a]))
}

pub(super) fn digest(words: types::Digest) -> Digest {
    Digest(amount(words).0.to_be_bytes())
}

pub(super) fn address((a, b, c): types::Address) -> Address {
    U160::from_limbs([c, b, a.into()]).into()
}

pub(super) fn request(request: &Request) -> evaluate::Request {
    let Request { chain_id, to, amount, amount_style, token, class, spender, payload, purpose, signing: _ } =
        request.clone();
    let amount_style = match amount_style {
        AmountStyle::BaseUnits => evaluate::AmountStyle::BaseUnits,
        AmountStyle::WholeUnits => evaluate::AmountStyle::WholeUnits,
        AmountStyle::JsonNumber => evaluate::AmountStyle::JsonNumber,
    };
    let payload = payload.map(|payload| match payload {
        Payload::Calldata(data) => evaluate::Payload::Calldata(data),
        Payload::NamedCall { function, arguments } => evaluate::Payload::NamedCall(NamedCall { function, arguments }),
    });
    let purpose = purpose.map(|purpose| Purpose { agent: purpose.agent, reason: purpose.reason, epoch: purpose.epoch });
    evaluate::Request { chain_id, to, amount, amount_style, token, class, spender, payload, purpose }
}

fn class(class: types::Class) -> Class {
    match class {
        types::Class::ValueTransfer => Class::ValueTransfer,
        types::Class::Allowance => Class::Allowance,
        types::Class::Trade => Class::Trade,
        types::Class::ExternalPayment => Class::ExternalPayment,
    }
}

pub(super) fn asset(asset: &types::Asset) -> Asset {
    Asset { token: asset.token.map(address), symbol: asset.symbol.clone(), decimals: asset.decimals }
}

pub(super) fn action(action: &types::Action, request: &Request) -> Action {
    let effect = |effect: &types::Effect| Effect {
        class: class(effect.class),
        chain_id: effect.chain_id,
        asset: asset(&effect.asset),
        counterparty: address(effect.counterparty),
        amount: amount(effect.amount),
    };
    let call = |call: &types::Call| {
        let (function, arguments) = match &request.payload {
            Some(Payload::NamedCall { function, arguments }) if call.calldata.is_empty() => {
                (Some(function.trim().to_owned()), arguments.clone())
            }
            _ => (call.signature.clone(), None),
        };
        Call { function, calldata: call.calldata.clone().into(), arguments, unread: call.unread.clone() }
    };
    Action {
        class: class(action.class),
        chain_id: action.chain_id,
        to: address(action.to),
        spender: action.spender.map(address),
        asset: asset(&action.asset),
        amount: amount(action.amount),
        call: action.call.as_ref().map(call),
        effects: action.effects.iter().map(effect).collect(),
    }
}

pub(super) fn question(question: &types::Question) -> Question {
    let measure = match question.measure {
        types::Measure::Spend(holding) => {
            Measure::Spend { token: holding.token.map(address), chain_id: holding.chain_id }
        }
        types::Measure::Count => Measure::Count,
    };
    let scope = match question.scope {
        types::Scope::Everyone => Scope::Everyone,
        types::Scope::Agent => Scope::Agent,
        types::Scope::Counterparty(counterparty) => Scope::Counterparty(address(counterparty)),
    };
    Question { measure, scope, window_seconds: question.window_seconds }
}

/// The facts for one module, which sees only the answers to its own questions.
pub(super) fn facts(facts: &Facts, answers: &[Answer], request: &Request) -> types::Facts {
    let answer = |answer: &Answer| {
        let [d, c, b, a] = answer.total.0.into_limbs();
        types::Answer { total: (a, b, c, d), frees_at_ms: answer.frees_at.map(Time::ms) }
    };
    let twins = facts.twins.iter().map(|twin| types::Twin {
        payment_id: twin.id.to_string(),
        state: match twin.state {
            TwinState::Held => types::TwinState::Held,
            TwinState::Reserved => types::TwinState::Reserved,
            TwinState::Open => types::TwinState::Open,
            TwinState::Unknown => types::TwinState::Unknown,
            TwinState::Settled => types::TwinState::Settled,
        },
        epoch: twin.epoch.clone(),
        since_ms: twin.since.ms(),
    });
    types::Facts {
        answers: answers.iter().map(answer).collect(),
        now_ms: facts.now.ms(),
        agent: request.agent().to_owned(),
        epoch: request.epoch().to_owned(),
        twins: twins.collect(),
    }
}

pub(super) fn check(check: types::Check) -> Check {
    let verdict = match check.verdict {
        types::Verdict::Allow => Verdict::Allow,
        types::Verdict::Hold => Verdict::NeedsApproval,
        types::Verdict::Block => Verdict::Block,
    };
    let figures = check.figures.map(|figures| Figures {
        effect: figures.effect as usize,
        amount: amount(figures.amount),
        spent: amount(figures.spent),
        limit: amount(figures.limit),
    });
    Check { name: check.name, verdict, detail: check.detail, figures }
}

pub(super) fn problem(problem: &types::Problem) -> String {
    if problem.path.is_empty() { problem.message.clone() } else { format!("{}: {}", problem.path, problem.message) }
}
