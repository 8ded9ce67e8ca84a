//! Budgets for agents and payees, first payments and quorums, with the real module and ledger.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use spendgate::{Gate, Grant, Payment, Policy, PrivateKey, Purpose, Request, Spent, State, Time, Verdict};

use crate::asking::{PAYEE, STRANGER, USDC, at_once, id_of, refused};
use crate::scripted::{End, Scripted};
use crate::site::{Dial, Run, Site, repo};

/// `serve` on a home, and a token for each of its agents.
struct Fleet {
    site: Site,
    server: Child,
    url: String,
    tokens: Vec<(&'static str, String)>,
}

impl Fleet {
    fn new(policy: &Value, agents: &[&'static str]) -> Self {
        let site = Site::with_policy(policy);
        let token = |name| site.run(&["agent", "add", name, "--json"]).exits(0).json()["token"].clone();
        let tokens = agents.iter().map(|name| (*name, token(name).as_str().unwrap().to_owned())).collect();
        let mut serve = site.command(&["serve", "--listen", "127.0.0.1:0", "--rate", "1000", "--json"]);
        let mut server = serve.stderr(Stdio::null()).spawn().unwrap();
        let first = BufReader::new(server.stdout.as_mut().unwrap()).lines().next();
        let mut fleet = Self { site, server, url: String::new(), tokens };
        let listening: Value = serde_json::from_str(&first.unwrap().unwrap()).unwrap();
        fleet.url = listening["url"].as_str().unwrap().to_owned();
        fleet
    }

    fn client(&self, agent: &str, args: &[&str]) -> Command {
        let (_, token) = self.tokens.iter().find(|(name, _)| *name == agent).unwrap();
        let mut command = self.site.command(args);
        command.env("SPENDGATE_URL", &self.url).env("SPENDGATE_TOKEN", token);
        command
    }

    /// Each payment of ten wei is a client of its own, and all start together.
    fn race(&self, payments: &[(&str, &str)]) -> Vec<Run> {
        let pay =
            |(n, (agent, to)): (usize, &(&str, &str))| self.client(agent, &asking("pay", to, "10", &n.to_string()));
        let runs = at_once(payments.iter().enumerate().map(pay));
        assert!(runs.iter().all(|run| matches!(run.code, 0 | 3)), "{runs:#?}");
        runs
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

fn asking<'a>(verb: &'a str, to: &'a str, wei: &'a str, epoch: &'a str) -> [&'a str; 10] {
    [verb, "--to", to, "--amount", wei, "--chain", "8453", "--epoch", epoch, "--json"]
}

fn paid<'a>(runs: impl IntoIterator<Item = &'a Run>) -> usize {
    runs.into_iter().filter(|run| run.code == 0).count()
}

fn by_agent() -> Value {
    json!({ "budgets": [{ "each": "agent", "max": 30, "per": "day" }, { "agent": "payroll", "max": 50, "per": "day" }] })
}

#[test]
fn racing_agents_each_fill_their_own_cap_and_see_only_that() {
    let agents = ["buyer", "Payroll", "scout"];
    let fleet = Fleet::new(&by_agent(), &agents);
    let runs = fleet.race(&agents.map(|agent| (agent, PAYEE)).repeat(7));
    for (index, (agent, cap)) in agents.into_iter().zip([30, 50, 30]).enumerate() {
        assert_eq!(paid(runs.iter().skip(index).step_by(3)), cap / 10, "{agent}");
        let status = Run::from(fleet.client(agent, &["status", "--json"]).output().unwrap()).exits(0).json();
        let own = status["budgets"].as_array().unwrap().iter().filter(|budget| budget["scope"] == "agent");
        let own: Value = own.map(|budget| json!([budget["cap"], budget["left"]])).collect();
        assert_eq!((own, &status["budgets"][0]["spent"]), (json!([[cap.to_string(), "0"]]), &json!("110")));
    }
    let blocked = runs.into_iter().find(|run| run.code == 3).unwrap();
    blocked.says("agent-cap-exceeded").says("0 ETH left").says("more frees up in 2");
    fleet.site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn racing_agents_share_a_payees_cap_and_a_count() {
    let policy = json!({
        "budgets": [{ "payee": PAYEE, "max": 20, "per": "week" }],
        "paymentLimits": [{ "max": 5, "per": "hour" }],
    });
    let fleet = Fleet::new(&policy, &["a", "b"]);
    assert_eq!(paid(&fleet.race(&[("a", PAYEE), ("b", PAYEE)].repeat(4))), 2);
    assert_eq!(paid(&fleet.race(&[("a", STRANGER), ("b", STRANGER)].repeat(4))), 3);
}

#[test]
fn separate_processes_keep_an_agents_cap_under_the_shared_one() {
    let mut policy = by_agent();
    policy["maxPerDayWei"] = json!(50);
    let site = Site::with_policy(&policy);
    let ask = |n: usize| {
        let mut command = site.command(&asking("propose", PAYEE, "10", &n.to_string()));
        command.args(["--agent", ["a", "b"][n % 2]]);
        command
    };
    let runs = at_once((0..12).map(ask));
    let mut each = [0, 1].map(|agent| paid(runs.iter().skip(agent).step_by(2)));
    each.sort_unstable();
    assert_eq!(each, [2, 3], "{runs:#?}");
}

fn propose(gate: &Gate, request: Request, epoch: &str) -> Payment {
    gate.propose(&request.because(Purpose::new("buyer", None, Some(epoch)))).unwrap().payment
}

fn reasons(payment: &Payment) -> &[String] {
    &payment.decision.as_ref().unwrap().reasons
}

#[test]
fn a_window_frees_up_when_its_refusal_says() {
    let site = Site::with_policy(&json!({ "budgets": [{ "each": "agent", "max": 30, "per": "30 days" }] }));
    let dial = Dial::at(Time::now());
    let gate = Gate::open(site.settings(&dial)).unwrap();
    let ask = |epoch| propose(&gate, Request::transfer(8453, PAYEE, "20"), epoch);
    assert_eq!(ask("1").state, State::Reserved);
    dial.advance(27 * 86_400);
    let problems = ask("2").decision.unwrap().problems();
    assert!(problems[0].ends_with("for agent `buyer`; more frees up in 3 days"), "{problems:?}");
    dial.advance(3 * 86_400 - 1);
    assert_eq!(reasons(&ask("2")), ["agent-cap-exceeded"]);
    dial.advance(2);
    assert_eq!(ask("2").state, State::Reserved);
}

#[tokio::test]
async fn only_a_payment_that_settles_makes_its_payee_known() {
    let approver = PrivateKey::generate().unwrap();
    let site = Site::with_policy(&json!({
        "holdNewPayees": true, "approvers": [approver.public()],
        "tokens": { USDC: { "decimals": 6, "chains": [8453], "maxPerTx": 9, "maxPerDay": 99, "requireApprovalOver": "never" } },
    }));
    let (dial, rail) = (Dial::at(Time::now()), Scripted::new(End::Paid));
    let gate = Gate::with_rail(site.settings(&dial), rail.clone()).unwrap();
    let tokens = |amount| Request { token: Some(USDC.to_owned()), ..Request::transfer(8453, PAYEE, amount) };
    let is_new =
        |request: Request| gate.probe_as("other", &request).unwrap().reasons.iter().any(|reason| reason == "new-payee");
    let carry_out = async |request, epoch, end| {
        let payment = propose(&gate, request, epoch);
        if let Ok(hold) = gate.hold(payment.id) {
            gate.approve(&Grant::sign(&hold, "test", &approver, dial.now())).unwrap();
        }
        *rail.end.lock().unwrap() = end;
        drop(gate.execute(payment.id).await);
        gate.payment(payment.id).unwrap().unwrap().state
    };

    assert_eq!(reasons(&propose(&gate, tokens("10"), "blocked")), ["per-tx-cap-exceeded"]);
    assert_eq!(reasons(&propose(&gate, tokens("1"), "held")), ["new-payee"]);
    let nothing = Request { amount_style: spendgate::AmountStyle::WholeUnits, ..tokens("0") };
    let allowance = Request {
        class: Some("allowance".to_owned()),
        spender: Some(PAYEE.to_owned()),
        to: USDC.to_owned(),
        ..tokens("2")
    };
    for (request, epoch, end, state) in [
        (nothing, "nothing", End::Paid, State::Settled),
        (allowance, "allowance", End::Paid, State::Settled),
        (Request::transfer(8453, PAYEE, "3"), "another asset", End::Paid, State::Settled),
        (tokens("4"), "failed", End::Unpaid, State::Failed),
        (tokens("5"), "counted, but open", End::Unknown, State::Unknown),
    ] {
        assert_eq!(carry_out(request, epoch, end).await, state, "{epoch}");
        assert!(is_new(tokens("7")), "{epoch}");
    }
    assert_eq!(carry_out(tokens("6"), "settled", End::Paid).await, State::Settled);
    dial.advance(3 * 365 * 86_400);
    assert!(!is_new(tokens("7")));
    assert!(is_new(Request::transfer(84532, PAYEE, "3")));
}

#[test]
fn two_of_three_must_sign_and_one_key_signing_twice_counts_once() {
    let keys = [(); 3].map(|()| PrivateKey::generate().unwrap());
    let site = Site::with_policy(&json!({
        "approvers": keys.each_ref().map(PrivateKey::public),
        "quorums": [{ "from": "0.03eth", "approvals": 2 }],
    }));
    let id = id_of(&site.run(&asking("propose", PAYEE, "0.03eth", "1")).exits(0));
    let hold = Gate::open(site.settings(&Dial::at(Time::now()))).unwrap().hold(id.parse().unwrap()).unwrap();
    let approve = |key: &PrivateKey, name: &str| {
        Grant::sign(&hold, name, key, Time::now()).write(&site.work.join(name)).unwrap();
        site.run(&["approve", &id, "--grant", name]).exits(0)
    };
    approve(&keys[0], "first").says("1 of 2");
    approve(&keys[0], "again").says("1 of 2");
    refused(site.run(&["execute", &id]), "grant_missing");
    approve(&keys[2], "second").says("2 of 2");
    site.run(&["execute", &id]).exits(0);
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn a_backtest_follows_each_agents_spend_and_each_payees_first_payment() {
    let site = Site::with_policy(&json!({}));
    for (agent, to, wei) in [("a", PAYEE, "20"), ("b", PAYEE, "21"), ("a", STRANGER, "22"), ("payroll", PAYEE, "45")] {
        site.run(&[&asking("propose", to, wei, wei)[..], &["--agent", agent]].concat()).exits(0);
    }
    let changes = |candidate: Value| -> Value {
        site.write("candidate.json", candidate.to_string());
        let report = site.run(&["backtest", "candidate.json", "--json"]).exits(0).json();
        let changes = report["changes"].as_array().unwrap().iter();
        changes.map(|change| json!([change["effects"][0]["amount"], change["nowReasons"][0]])).collect()
    };
    assert_eq!(changes(by_agent()), json!([["22", "agent-cap-exceeded"]]));
    let by_payee = json!({ "budgets": [{ "each": "payee", "max": 50, "per": "week" }] });
    assert_eq!(changes(by_payee), json!([["45", "payee-cap-exceeded"]]));
    let counted = json!({ "paymentLimits": [{ "each": "agent", "max": 1, "per": "day" }] });
    assert_eq!(changes(counted), json!([["22", "payment-count-exceeded"]]));
    // Nobody approved any of them, so no payee would have become known.
    assert_eq!(
        changes(json!({ "holdNewPayees": true })),
        json!(["20", "21", "22", "45"].map(|wei| [wei, "new-payee"]))
    );
}

#[test]
fn evaluate_needs_a_history_for_these_budgets_and_judges_by_it() {
    let site = Site::new();
    let wei = |amount: &str| json!({ "to": PAYEE, "amount": amount, "chainId": 8453 });
    let judge = |mut line: Value| {
        (line["proposal"], line["policy"]) = (wei("11"), by_agent());
        site.pipe(&["evaluate"], line.to_string())
    };
    for line in [json!({}), json!({ "spentToday": "0" })] {
        assert_eq!(judge(line).json()["reasons"], json!(["history-unknown"]));
    }
    for (agent, earlier, decision) in [
        ("a", json!({ "secondsAgo": 86_000 }), "block"),
        ("a", json!({ "secondsAgo": 87_000 }), "allow"),
        ("a", json!({ "agent": "b" }), "allow"),
        ("payroll", json!({}), "allow"),
    ] {
        let history = [crate::publisher::with(earlier, json!({ "proposal": wei("20") }))];
        assert_eq!(judge(json!({ "agent": agent, "history": history })).exits(0).json()["decision"], decision);
    }
    for line in
        [json!({ "agent": "a" }), json!({ "history": [] }), json!({ "agent": "a", "history": [], "spentToday": 1 })]
    {
        judge(line).exits(2).says("together, in place of `spentToday`");
    }
    judge(json!({ "agent": "a", "history": [{ "proposal": wei("0,5") }] })).exits(2).says("history[0]: `0,5`");
}

#[test]
fn a_purpose_does_not_make_a_days_totals_pass_for_a_history() {
    let site = Site::new();
    let sandbox = site.settings(&Dial::at(Time::now())).home.sandbox().unwrap();
    let mut policy = Policy::load(&sandbox, spendgate::Bundle::plain(by_agent().to_string())).unwrap();
    let request = Request::transfer(8453, PAYEE, "1").because(Purpose::new("buyer", Some("rent"), None));
    let decision = policy.evaluate(request.clone(), &Spent::default()).unwrap();
    assert_eq!((decision.verdict, &*decision.reasons[0]), (Verdict::Block, "history-unknown"));
    assert_eq!(decision.request, request);
}

#[test]
fn the_example_fleet_passes_its_examples_and_a_wrong_quorum_fails_one() {
    let (site, path) = (Site::new(), repo("policies/examples/fleet.json"));
    site.run(&["policy", "check", path.to_str().unwrap()]).exits(0).says("examples passed: 3");
    site.write("weaker.json", std::fs::read_to_string(path).unwrap().replace("\"from\": \"1000", "\"from\": \"1600"));
    site.run(&["policy", "check", "weaker.json"]).exits(2).says("expected a quorum of 2, got 1");
}
