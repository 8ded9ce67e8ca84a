//! A payment's life as time passes: replays, twins, windows, lapses, a wrong clock and a freeze.

use serde_json::{Value, json};
use spendgate::{Gate, Grant, Outcome, Payment, PrivateKey, Purpose, Request, Result, State, Time, Uuid, Verdict};

use crate::asking::{LARGE, PAYEE, SMALL, ask, held, id_of, records, refused, set_policy, staffed};
use crate::scripted::{End, Scripted};
use crate::site::{Dial, Site};

const DAY: u64 = 86_400;

struct Scene {
    site: Site,
    dial: Dial,
    gate: Gate,
    approver: PrivateKey,
}

impl Scene {
    /// A gate one minute before midnight, UTC. With no rail it is a dry run.
    fn new(policy: &Value, rail: Option<End>) -> Self {
        let (site, dial) = (Site::with_policy(policy), Dial::at("2026-03-01T23:59:00Z".parse().unwrap()));
        let (settings, approver) = (site.settings(&dial), PrivateKey::generate().unwrap());
        settings.home.register_approver(&approver.public()).unwrap();
        let gate = match rail {
            Some(end) => Gate::with_rail(settings, Scripted::new(end)),
            None => Gate::open(settings),
        };
        Self { site, dial, gate: gate.unwrap(), approver }
    }

    fn propose(&self, amount: &str, reason: &str, epoch: &str) -> Outcome {
        self.gate.propose(&request(amount, reason, epoch)).unwrap()
    }

    async fn pay(&self, amount: &str, reason: &str, epoch: &str) -> Payment {
        self.gate.pay(&request(amount, reason, epoch)).await.unwrap().payment
    }

    async fn execute(&self, id: Uuid) -> Result<State, &'static str> {
        self.gate.execute(id).await.map(|outcome| outcome.payment.state).map_err(|error| error.code())
    }

    fn approve(&self, id: Uuid) {
        self.gate.approve(&Grant::sign(&self.gate.hold(id).unwrap(), "dana", &self.approver, self.dial.now())).unwrap();
    }
}

fn request(amount: &str, reason: &str, epoch: &str) -> Request {
    Request::transfer(8453, PAYEE, amount).because(Purpose::new("agent", Some(reason), Some(epoch)))
}

fn reasons(payment: &Payment) -> &[String] {
    &payment.decision.as_ref().unwrap().reasons
}

/// A policy with room for one small payment a day.
fn tight() -> Value {
    json!({ "maxPerDayWei": SMALL })
}

const PAYS: Option<End> = Some(End::Paid);

/// pi-crypto-gate gave a whole new budget at midnight.
#[tokio::test]
async fn the_budget_rolls_and_ignores_midnight() {
    let scene = Scene::new(&tight(), None);
    scene.pay(SMALL, "", "1").await;
    for seconds in [120, DAY - 121] {
        scene.dial.advance(seconds);
        assert_eq!(reasons(&scene.pay(SMALL, "", "2").await), ["daily-cap-exceeded"]);
    }
    scene.dial.advance(2);
    assert_eq!(scene.pay(SMALL, "", "2").await.state, State::Settled);
}

#[tokio::test]
async fn a_paid_decision_replays_with_the_cap_full_and_a_year_on() {
    let scene = Scene::new(&tight(), PAYS);
    let id = scene.pay(SMALL, "hosting", "").await.id;
    let paid = scene.gate.payment(id).unwrap().unwrap();
    assert_eq!(paid.state, State::Settled);
    for seconds in [0, 365 * DAY] {
        scene.dial.advance(seconds);
        assert_eq!(scene.pay(SMALL, "hosting", "").await, paid);
    }
}

#[tokio::test]
async fn a_payment_with_no_reason_or_epoch_is_only_a_dry_run_and_replays_for_one_window() {
    let scene = Scene::new(&json!({}), None);
    let first = scene.pay(SMALL, "", "").await;
    scene.dial.advance(DAY - 1);
    assert_eq!(scene.pay(SMALL, "", "").await.id, first.id);
    scene.dial.advance(1);
    let second = scene.pay(SMALL, "", "").await;
    assert!(second.id != first.id && second.state == State::Settled);

    let live = Scene::new(&json!({}), PAYS);
    assert_eq!(live.gate.propose(&request(SMALL, " ", "")).unwrap_err().code(), "usage");
}

/// pi-crypto-gate allowed without counting, so a caller with its own wallet had no daily cap.
#[test]
fn an_allow_on_a_dry_run_counts_for_the_window_though_never_executed() {
    let scene = Scene::new(&tight(), None);
    let first = scene.propose(SMALL, "", "1").payment;
    assert!(scene.propose(SMALL, "", "1").deduplicated);
    scene.gate.reject(first.id, "too late").unwrap();
    scene.dial.advance(DAY - 1);
    assert_eq!(scene.propose(SMALL, "", "2").payment.state, State::Blocked);
}

#[tokio::test]
async fn a_live_reservation_lapses_frees_its_budget_and_is_judged_afresh() {
    let scene = Scene::new(&tight(), PAYS);
    let first = scene.propose(SMALL, "", "1").payment;
    scene.dial.advance(899);
    assert_eq!(scene.propose(SMALL, "", "2").payment.state, State::Blocked);
    scene.dial.advance(1);
    assert_eq!(scene.execute(first.id).await, Err("payment_lapsed"));
    let again = scene.pay(SMALL, "", "1").await;
    assert!(again.id != first.id && again.state == State::Settled);
}

#[tokio::test]
async fn a_hold_lapses_and_a_grant_lasts_from_when_it_was_signed() {
    let scene = Scene::new(&json!({}), None);
    let [ignored, prompt, late] = ["1", "2", "3"].map(|epoch| scene.propose(LARGE, "", epoch).payment.id);
    scene.dial.advance(800);
    [prompt, late].into_iter().for_each(|id| scene.approve(id));
    scene.dial.advance(899);
    assert_eq!(scene.gate.hold(ignored).unwrap_err().code(), "payment_lapsed");
    assert_eq!(scene.execute(prompt).await, Ok(State::Settled));
    scene.dial.advance(1);
    assert_eq!(scene.execute(late).await, Err("grant_expired"));
}

#[tokio::test]
async fn a_reworded_retry_is_held_until_approved_or_given_an_epoch_or_out_of_the_window() {
    let scene = Scene::new(&json!({ "duplicateWindowSeconds": 3600 }), PAYS);
    let first = scene.pay(SMALL, "hosting", "january").await;
    for epoch in ["", "january", " january "] {
        let twin = scene.pay(SMALL, "the server bill", epoch).await;
        assert_eq!(reasons(&twin), ["possible-duplicate"]);
        assert!(twin.decision.unwrap().problems()[0].contains(&first.id.to_string()));
        scene.gate.reject(twin.id, "").unwrap();
    }
    assert_eq!(scene.pay(SMALL, "hosting", "february").await.state, State::Settled);
    let meant = scene.pay(SMALL, "a second server", "").await;
    scene.approve(meant.id);
    assert_eq!(scene.execute(meant.id).await, Ok(State::Settled));
    scene.dial.advance(3600);
    assert_eq!(scene.pay(SMALL, "a third server", "").await.state, State::Settled);
}

#[tokio::test]
async fn an_unknown_payment_never_ages_out_and_no_epoch_gets_past_it() {
    let scene = Scene::new(&json!({ "maxPerDayWei": "0.012eth" }), Some(End::Lost));
    let lost = scene.pay(SMALL, "", "1").await;
    assert_eq!(lost.state, State::Unknown);
    scene.dial.advance(30 * DAY);
    assert_eq!(reasons(&scene.propose(SMALL, "", "2").payment), ["possible-duplicate"]);
    assert_eq!(reasons(&scene.propose("0.008eth", "", "3").payment), ["daily-cap-exceeded"]);
    scene.gate.resolve(lost.id, false, None, "not in the wallet").unwrap();
    assert_eq!(scene.propose("0.008eth", "", "3").payment.state, State::Reserved);
}

#[tokio::test]
async fn a_clock_set_back_sends_nothing_and_does_not_turn_the_ledger_back() {
    let scene = Scene::new(&json!({}), PAYS);
    let (start, reserved) = (scene.dial.now(), scene.propose(SMALL, "", "1").payment);
    scene.dial.set(start.minus_seconds(61));
    assert_eq!(scene.execute(reserved.id).await, Err("clock_behind"));
    assert_eq!(scene.gate.pay(&request(SMALL, "", "2")).await.unwrap_err().code(), "clock_behind");
    scene.dial.set(start.minus_seconds(60));
    assert_eq!(scene.execute(reserved.id).await, Ok(State::Settled));
    let times: Vec<Time> = scene.gate.latest(100).unwrap().0.iter().map(|record| record.at).collect();
    assert!(times.len() > 3 && times.iter().all(|at| *at == start));
}

#[tokio::test]
async fn a_dry_run_that_a_later_policy_stopped_is_judged_afresh() {
    for (stricter, code) in [
        (json!({ "recipientDenylist": [PAYEE] }), "now_blocked"),
        (json!({ "requireApprovalOverWei": "1" }), "grant_missing"),
    ] {
        let scene = Scene::new(&json!({}), None);
        let id = scene.propose(SMALL, "", "1").payment.id;
        set_policy(&scene.site, &stricter);
        assert_eq!(scene.execute(id).await, Err(code));
        scene.dial.advance(900);
        set_policy(&scene.site, &json!({}));
        assert_eq!(scene.propose(SMALL, "", "1").payment.decision.unwrap().verdict, Verdict::Allow);
    }
}

#[tokio::test]
async fn a_dry_run_does_not_make_a_real_payment_look_paid() {
    let scene = Scene::new(&tight(), PAYS);
    let rehearsal = Gate::open(scene.site.settings(&scene.dial)).unwrap().pay(&request(SMALL, "", "1")).await.unwrap();
    let real = scene.pay(SMALL, "", "1").await;
    assert!(real.id != rehearsal.payment.id && real.attempts.is_some());
    refused(scene.site.run(&["execute", &real.id.to_string()]), "unknown_payment").says("in the live ledger");
}

#[test]
fn a_frozen_gate_allows_and_executes_nothing_but_still_tells_what_was_paid() {
    let site = staffed();
    let (paid, waiting) = (ask("pay", SMALL, &["--epoch", "1"]), ask("propose", SMALL, &["--epoch", "2"]));
    site.run(&paid).exits(0);
    let ids = [id_of(&site.run(&waiting).exits(0)), held(&site, "3")];
    site.run(&["approve", &ids[1]]).exits(0);
    site.run(&["freeze", "--note", "incident 7"]).exits(0);

    site.run(&["status"]).exits(0).says("FROZEN  incident 7");
    assert_eq!(site.run(&paid).exits(0).json()["deduplicated"], true);
    assert_eq!(site.run(&waiting).exits(3).json()["reasons"], json!(["gate-frozen"]));
    ids.iter().for_each(|id| drop(refused(site.run(&["execute", id]), "gate_frozen")));
    site.run(&["unfreeze"]).exits(0);
    ids.iter().for_each(|id| drop(site.run(&["execute", id]).exits(0)));
    assert_eq!(["frozen", "unfrozen"].map(|event| records(&site, &["--event", event]).len()), [1, 1]);
}

#[test]
fn freeze_works_with_broken_settings_and_reaches_a_new_ledger() {
    let site = Site::new();
    std::fs::write(site.home.join("config.toml"), "not toml").unwrap();
    assert_eq!(site.run(&["freeze", "--json"]).exits(0).json(), json!({ "frozen": true, "recorded": false }));
    std::fs::remove_file(site.home.join("config.toml")).unwrap();
    site.run(&ask("pay", SMALL, &["--log", "fresh.db"])).exits(3).says("gate-frozen");
}

#[test]
fn an_old_failure_imported_later_does_not_hide_a_payment() {
    let site = Site::with_policy(&json!({ "duplicateWindowSeconds": 0 }));
    let to = "0x90EE1EbcCFA2021711C595E1410e22401570B4AC";
    let payment = ["pay", "--json", "--to", to, "--amount", "0.005", "--chain", "8453"];
    let request = [&payment[..], &["--agent", "mcp-client", "--reason", "fails on chain"]].concat();
    let paid = id_of(&site.run(&request).exits(0));
    site.run(&["import", crate::site::repo("tests/vectors/keeperguard-ledger.jsonl").to_str().unwrap()]).exits(0);
    assert_eq!(id_of(&site.run(&request).exits(0)), paid);
}
