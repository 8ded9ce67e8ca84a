//! The rules under policies/rules, installed into the ordinary binary.

use serde_json::json;
use spendgate::{Address, Gate, Purpose, Request, Time, Verdict};

use crate::asking::{PAYEE, STRANGER, USDC};
use crate::publisher::{Publisher, caps, payee_cap, test_module, with};
use crate::site::Dial;

fn transfer(to: &str, amount: &str, epoch: &str) -> Request {
    Request::transfer(8453, to, amount).because(Purpose::new("test", None, Some(epoch)))
}

#[test]
fn payee_cap_blocks_one_payee_for_a_week() {
    let site = Publisher::new();
    let settings = json!({ "rules": { "payee-cap": { "maxBaseUnits": "100" } } });
    site.publish(1, &with(caps(100, 1000), settings), &["--rule", &payee_cap()]);
    site.propose(PAYEE, 70, "first").exits(0);
    site.propose(PAYEE, 31, "second").exits(3).says("payee-cap-exceeded").says("30 more base units");
    site.propose(PAYEE, 30, "third").exits(0);
    site.propose(STRANGER, 100, "first").exits(0);

    let dial = Dial::at(Time::now().plus_seconds(6 * 86_400));
    let gate = Gate::open(site.settings(&dial)).unwrap();
    assert_eq!(gate.probe(&transfer(PAYEE, "100", "later")).unwrap().verdict, Verdict::Block);
    dial.advance(86_401);
    assert_eq!(gate.probe(&transfer(PAYEE, "100", "later")).unwrap().verdict, Verdict::Allow);
}

#[test]
fn payee_cap_counts_its_own_token_in_calldata_too() {
    let site = Publisher::new();
    let token = json!({ "decimals": 6, "maxPerTx": 1000, "maxPerDay": 1000, "requireApprovalOver": "never" });
    let more = json!({ "tokens": { USDC: token }, "rules": { "payee-cap": { "token": USDC, "maxBaseUnits": "100" } } });
    site.publish(1, &with(caps(500, 1000), more), &["--rule", &payee_cap()]);
    site.propose(PAYEE, 500, "ether").exits(0);
    site.run(&["propose", "--chain", "8453", "--to", PAYEE, "--token", USDC, "--amount", "70"]).exits(0);
    let calldata = format!("0xa9059cbb{:x}{:064x}", PAYEE.parse::<Address>().unwrap().into_word(), 31);
    site.run(&["propose", "--chain", "8453", "--to", USDC, "--data", &calldata]).exits(3).says("payee-cap-exceeded");
}

#[test]
fn payee_cap_names_what_is_wrong_with_its_settings() {
    let site = Publisher::new();
    for (settings, cause) in [
        (json!({}), "missing field `maxBaseUnits`"),
        (json!({ "maxBaseUnits": "1", "tokn": USDC }), "unknown field `tokn`"),
        (json!({ "maxBaseUnits": "0.5" }), "write digits alone"),
        (json!({ "maxBaseUnits": "1", "token": "USDC" }), "write an address"),
    ] {
        let policy = json!({ "rules": { "payee-cap": settings } });
        site.try_build("b.tar", 1, &policy, &["--rule", &payee_cap()]).exits(2).says("rules.payee-cap").says(cause);
    }
}

#[test]
fn javascript_rule_holds_payments_outside_office_hours() {
    let (site, rule) = (Publisher::new(), test_module("office-hours"));
    let open = |from: u64, until: u64| {
        let hours = json!({ "fromUtcHour": from % 24, "untilUtcHour": until % 24 });
        with(caps(100, 1000), json!({ "rules": { "office-hours": hours } }))
    };
    let hour = Time::now().seconds() / 3600;
    site.publish(1, &open(hour, hour + 6), &["--rule", &rule]);
    let mut agent = site.agent();
    agent.pays(1, "open");
    site.publish(2, &open(hour + 6, hour + 12), &["--rule", &rule]);
    let held = agent.pay(1, "closed");
    assert_eq!((&held["phase"], &held["reasons"]), (&json!("held"), &json!(["outside-office-hours"])));
    site.run(&["verify", "--replay"]).exits(0);

    let misspelt = json!({ "rules": { "office-hours": { "fromUtcHour": 24, "untilUtcHours": 3 } } });
    site.try_build("b.tar", 3, &misspelt, &["--rule", &rule]).exits(2).says("untilUtcHours").says("from 0 to 23");
}
