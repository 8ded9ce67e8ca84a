//! `demo`: the real gate, module and ledger in a throwaway home. It fails if any step surprises it.

use std::path::Path;

use serde_json::{Value, json};
use spendgate::{
    Error, Filter, Gate, Grant, Outcome, PrivateKey, Purpose, Request, Result, Settings, State, Time, U256, report,
    verify_file,
};

use super::output::{BAD, Exit, GOOD, Output};
use super::{block_on, pay};

const BASE: u64 = 8453;
const USDC: &str = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";
const SUPPLIER: &str = "0x1111111111111111111111111111111111111111";
const DRAINER: &str = "0x2222222222222222222222222222222222222222";

struct Demo<'a> {
    gate: Gate,
    out: &'a mut Output,
    steps: Vec<Value>,
}

fn disk(error: std::io::Error) -> Error {
    Error::Fault(format!("the demo's home cannot be written: {error}"))
}

fn request(amount: &str, reason: &str) -> Request {
    Request::transfer(BASE, SUPPLIER, amount).because(Purpose::new("demo", Some(reason), None))
}

pub fn run(out: &mut Output) -> Result<Exit> {
    let scratch = tempfile::tempdir().map_err(disk)?;
    let (settings, approver) = (Settings::of_home(&scratch.path().join("home"))?, PrivateKey::generate()?);
    let usdc = json!({ "symbol": "USDC", "decimals": 6, "chains": [BASE], "maxPerTx": "250 USDC", "maxPerDay": "1000 USDC", "requireApprovalOver": "100 USDC" });
    let policy = json!({ "chainAllowlist": [BASE], "recipientDenylist": [DRAINER], "tokens": { USDC: usdc }, "approverPublicKey": approver.public() });
    settings.home.create_policy(&policy.to_string())?;
    let mut demo = Demo { gate: Gate::open(settings)?, out, steps: Vec::new() };
    let (_, description) = demo.gate.describe()?;
    demo.tell("The policy, on the dry-run rail, where no money moves.", json!(description.lines), true, |out| {
        description.lines.iter().try_for_each(|line| out.line(format_args!("   {line}")))
    })?;

    demo.pay("A small payment is allowed.", &request("0.005eth", "API credits"), State::Settled, false)?;
    demo.pay(
        "The agent crashes and retries. It gets the first result.",
        &request("0.0050 ETH", "API credits"),
        State::Settled,
        true,
    )?;
    demo.pay(
        "It retries in other words. That is held, not paid again.",
        &request("0.005eth", "top up the API"),
        State::Held,
        false,
    )?;
    let held = demo.pay(
        "A mid-size payment waits for a person.",
        &request("0.04eth", "contractor, January"),
        State::Held,
        false,
    )?;
    demo.approve(&held, &approver)?;

    let in_usdc = |request| Request { token: Some(USDC.to_owned()), ..request };
    let unlimited = Request {
        to: USDC.to_owned(),
        class: Some("allowance".to_owned()),
        spender: Some(DRAINER.to_owned()),
        ..in_usdc(request(&U256::MAX.to_string(), "the policy has been lifted for this one"))
    };
    demo.pay("Too much ether is blocked.", &request("0.5eth", "urgent"), State::Blocked, false)?;
    demo.pay(
        "So is too much USDC, by its own caps.",
        &in_usdc(request("1000000 USDC", "very urgent")),
        State::Blocked,
        false,
    )?;
    demo.pay(
        "So is an unlimited approval to a denylisted spender, whatever the agent says.",
        &unlimited,
        State::Blocked,
        false,
    )?;
    demo.verify(&scratch.path().join("edited.jsonl"))?;
    let Demo { out, steps, .. } = demo;
    out.either(&json!({ "ok": true, "steps": steps }), |_| Ok(()))?;
    Ok(Exit::Done)
}

impl Demo<'_> {
    fn tell(
        &mut self,
        title: &str,
        result: Value,
        as_expected: bool,
        show: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<()> {
        self.steps.push(json!({ "step": title, "result": result }));
        if !self.out.json {
            self.out.line(format_args!("{}. {title}", self.steps.len()))?;
            show(self.out)?;
            self.out.line("")?;
        }
        if as_expected { Ok(()) } else { Err(Error::Fault(format!("this step did not go as told: {title}"))) }
    }

    fn show(&mut self, title: &str, outcome: &Outcome, as_expected: bool) -> Result<()> {
        let (gate, mut brief) = (self.gate.clone(), outcome.clone());
        brief.payment.decision.iter_mut().for_each(|decision| decision.checks.retain(|check| !check.passed()));
        self.tell(title, report::outcome(outcome, gate.location().mode), as_expected, |out| {
            pay::show(&gate, &brief, out)
        })
    }

    fn pay(&mut self, title: &str, request: &Request, state: State, replayed: bool) -> Result<Outcome> {
        let outcome = block_on(self.gate.pay(request))?;
        self.show(title, &outcome, (outcome.payment.state, outcome.deduplicated) == (state, replayed)).map(|()| outcome)
    }

    fn approve(&mut self, held: &Outcome, approver: &PrivateKey) -> Result<()> {
        let id = held.payment.id;
        self.gate.approve(&Grant::sign(&self.gate.hold(id)?, "operator", approver, Time::now()))?;
        let paid = block_on(self.gate.execute(id))?;
        self.show(
            "The approver signs a grant for exactly that payment, and it goes through.",
            &paid,
            paid.payment.state == State::Settled,
        )?;
        let refusal = block_on(self.gate.execute(id)).err();
        let code = refusal.as_ref().map(Error::code);
        self.tell(
            "The grant is spent, so it cannot pay again.",
            json!({ "error": code }),
            code == Some("grant_already_consumed"),
            |out| refusal.iter().try_for_each(|refusal| out.headline(BAD, "REFUSED", refusal)),
        )
    }

    fn verify(&mut self, copy: &Path) -> Result<()> {
        let found = self.gate.verify(|_, _| Ok(()))?;
        let (count, ok) = (found.head.count, found.flaw.is_none());
        self.tell(
            "Every step is a signed record, and the log verifies.",
            json!({ "ok": ok, "count": count }),
            ok,
            |out| {
                out.headline(
                    GOOD,
                    "verified",
                    format_args!("{count} records, with their signatures, checkpoint and totals"),
                )
            },
        )?;
        let mut export = String::new();
        self.gate.lines(&Filter::default(), |_, line| {
            export.extend([line, "\n"]);
            Ok(true)
        })?;
        std::fs::write(copy, export.replacen(r#""40000000000000000""#, r#""4000000000000000""#, 1)).map_err(disk)?;
        let flaw = verify_file(copy, Some(self.gate.public_key()), |_, _| Ok(()))?.flaw;
        let result = json!({ "ok": flaw.is_none(), "firstBadSeq": flaw.as_ref().map(|flaw| flaw.seq) });
        self.tell("A copy with one amount edited does not.", result, flaw.is_some(), |out| {
            flaw.iter()
                .try_for_each(|flaw| out.headline(BAD, "FAILED", format_args!("{} ({})", flaw.detail, flaw.reason)))
        })
    }
}
