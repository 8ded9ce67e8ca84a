//! Requests and policies that pi-crypto-gate took for something else.

use serde_json::{Value, json};

use crate::asking::{PAYEE, SMALL, STRANGER, USDC, ask, records, spent};
use crate::site::Site;

const ZERO: &str = "0x0000000000000000000000000000000000000000";

fn policy() -> Value {
    let usdc = json!({ "decimals": 6, "chains": [8453], "maxPerTx": "100.0", "maxPerDay": "200.0", "requireApprovalOver": "50.0" });
    json!({ "recipientDenylist": [format!(" {STRANGER} ")], "tokens": { USDC: usdc } })
}

#[test]
fn a_request_that_could_mean_another_payment_is_blocked_with_its_cause() {
    let site = Site::with_policy(&policy());
    let bad_case = USDC.replace("fCD", "fcD");
    let cases: [(&[&str], &str); 16] = [
        (&["--action", "approve", "--token", USDC, "--spender", STRANGER], "invalid-action"),
        (&["--action", "Allowance", "--token", USDC, "--spender", STRANGER], "recipient-denylisted"),
        (&["--action", "allowance", "--token", USDC], "invalid-spender"),
        (&["--action", "allowance", "--spender", PAYEE], "invalid-token"),
        (&["--token", ""], "invalid-token"),
        (&["--token", "native"], "invalid-token"),
        (&["--token", "constructor"], "asset-not-configured"),
        (&["--token", USDC, "--to", USDC], "invalid-recipient"),
        (&["--token", USDC, "--amount", "1gwei"], "invalid-amount"),
        (&["--token", USDC, "--chain", "84532"], "token-not-on-chain"),
        (&["--to", ZERO], "invalid-recipient"),
        (&["--to", &bad_case], "invalid-recipient"),
        (&["--to", STRANGER], "recipient-denylisted"),
        (&["--amount", "0,005"], "invalid-amount"),
        (&["--amount", "-1"], "invalid-amount"),
        (&["--chain", "base"], "invalid-chain"),
    ];
    for (flags, reason) in cases {
        let usual = [["--to", PAYEE], ["--amount", "1"], ["--chain", "8453"]];
        let rest: Vec<_> = usual.into_iter().filter(|[flag, _]| !flags.contains(flag)).flatten().collect();
        let reasons = site.run(&[&["pay", "--json"], flags, &rest].concat()).exits(3).json()["reasons"].clone();
        assert!(reasons.as_array().unwrap().contains(&json!(reason)), "{flags:?} gave {reasons}");
    }
    assert_eq!(spent(&site), 0);
}

#[test]
fn a_misspelt_repeated_or_oversized_flag_records_nothing() {
    let (site, long) = (Site::new(), "x".repeat(9000));
    for (flags, cause) in
        [(["--tokn", USDC], "--tokn"), (["--to", STRANGER], "multiple"), (["--reason", &long], "limit")]
    {
        site.run(&ask("pay", SMALL, &flags)).exits(2).says(cause);
    }
    assert_eq!(records(&site, &[]).len(), 0);
}

#[test]
fn a_misspelt_or_mistyped_policy_key_stops_the_payment() {
    for (policy, cause) in [
        (json!({ "recipientDenyList": [PAYEE] }), "`recipientDenylist`"),
        (json!({ "allowUnlimitedAllowance": "false" }), "allowUnlimitedAllowance"),
    ] {
        let site = Site::with_policy(&policy);
        assert_eq!(site.run(&ask("pay", SMALL, &[])).exits(2).says(cause).json()["error"], "bad_policy");
        site.run(&["policy", "check"]).exits(2).says(cause);
    }
}

#[test]
fn revoking_a_denylisted_spender_is_not_blocked() {
    let revoke = ask("propose", "0", &["--action", "allowance", "--token", USDC, "--spender", STRANGER]);
    assert_eq!(Site::with_policy(&policy()).run(&revoke).exits(0).json()["decision"], "needs_approval");
}

#[test]
fn evaluate_never_reads_spend_as_less_than_it_is() {
    let site = Site::new();
    let answer = |token: Option<&str>, amount: Value, spent: Value| {
        let proposal = json!({ "to": PAYEE, "chainId": 8453, "token": token, "amount": amount });
        site.pipe(&["evaluate"], json!({ "proposal": proposal, "policy": policy(), "spentToday": spent }).to_string())
            .json()
    };
    assert_eq!(answer(Some(USDC), json!("1"), json!({}))["decision"], "allow");
    for (token, spent) in [
        (Some("__proto__"), json!({})),
        (None, json!({ "native": "-1" })),
        (Some(USDC), json!({ USDC: "200000000" })),
        (Some(USDC), json!("200000000")),
    ] {
        assert_eq!(answer(token, json!("1"), spent.clone())["decision"], "block", "{token:?} after {spent}");
    }
    assert_eq!(answer(None, json!(9_007_199_254_740_993_u64), json!({}))["proposal"]["amount"], "9007199254740993");
}
