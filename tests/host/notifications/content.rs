//! What is told, and in which words.

use std::time::Duration;

use serde_json::json;
use spendgate::notify::Notifier;
use spendgate::{Gate, Purpose, Request, State, Time};

use super::receiver::{Receiver, TOKEN, configure, signature};
use super::{kinds, notified};
use crate::asking::{LARGE, PAYEE, SMALL, ask, held, id_of, set_policy, staffed};
use crate::publisher::{Publisher, caps, with};
use crate::scripted::{End, Scripted};
use crate::site::{Dial, Site};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn request(amount: &str, agent: &str, reason: &str, epoch: Option<&str>) -> Request {
    Request::transfer(8453, PAYEE, amount).because(Purpose::new(agent, Some(reason), epoch))
}

/// The types that a new notifier delivers at the dial's time.
async fn told(site: &Site, dial: &Dial, gate: &Gate, receiver: &Receiver) -> Vec<String> {
    let gate = Gate::inspect(site.settings(dial), gate.location().clone()).unwrap();
    assert_eq!(Notifier::new(gate).unwrap().deliver(drop).await.unwrap(), Some(0));
    receiver.take().iter().map(|post| post.kind().to_owned()).collect()
}

/// Returns as soon as a new payment is open.
async fn start_paying(gate: &Gate) -> (spendgate::Uuid, tokio::task::JoinHandle<()>) {
    let payer = gate.clone();
    let paying = tokio::spawn(async move { drop(payer.pay(&request("2", "agent", "stuck", None)).await.unwrap()) });
    loop {
        tokio::task::yield_now().await;
        if let Some(payment) = gate.status(1).unwrap().open.first() {
            return (payment.id, paying);
        }
        assert!(!paying.is_finished());
    }
}

#[test]
fn a_hold_is_told_once_signed_and_readable_by_slack() {
    let published = signature(SECRET, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", r#"{"test": 2432232314}"#);
    assert_eq!(published, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=", "the standard's own example");
    let site = staffed();
    let receiver = Receiver::of(&site, &format!("secret = \"{SECRET}\""));
    site.run(&ask("pay", SMALL, &[])).exits(0);
    let id = held(&site, "1");
    site.run(&ask("pay", LARGE, &["--epoch", "1"])).exits(4);

    let [post] = &notified(&site, &receiver)[..] else { panic!("not one notification") };
    assert!(post.is_signed_with(SECRET));
    assert_eq!((post.kind(), post.headers["content-type"].as_str()), ("payment.held", "application/json"));
    for words in ["dry run", "0.02 ETH", PAYEE, "approval-required-over-threshold", &format!("spendgate approve {id}")]
    {
        assert!(post.text().contains(words), "no `{words}` in {}", post.text());
    }
    assert_eq!(
        (&post.body["data"]["id"], &post.body["data"]["effects"][0]["amount"]),
        (&json!(id), &json!("20000000000000000"))
    );
    // A grant names the record that its approver saw, and the action's hash.
    let record = &crate::asking::records(&site, &["--event", "proposed"])[1];
    for member in ["hash", "actionHash"] {
        assert!(!post.raw.contains(record[member].as_str().unwrap()));
    }
    assert!(notified(&site, &receiver).is_empty());
}

#[test]
fn a_test_notification_is_signed_with_the_gates_own_secret() {
    let site = Site::new();
    site.run(&["notify"]).exits(2).says("no webhook is set");
    let receiver = Receiver::of(&site, "");
    site.run(&["notify", "--test"]).exits(0).says("delivered");
    let secret = site.run(&["notify", "--secret"]).exits(0).stdout;
    assert!(receiver.take()[0].is_signed_with(secret.trim()));
    receiver.answers(|_| 403);
    site.run(&["notify", "--test", "--json"]).exits(4).says("403");
}

#[test]
fn bad_settings_are_refused_without_showing_a_secret() {
    let site = Site::new();
    let url = format!("url = \"http://127.0.0.1:9/{TOKEN}\"");
    for (table, cause) in [
        (format!("url = \"ftp://127.0.0.1/{TOKEN}\""), "webhook.url must be an https URL"),
        (format!("url = \"{TOKEN}\""), "webhook.url is not a URL"),
        (format!("{url}\nsecret = \"{TOKEN}\""), "webhook.secret must be whsec_"),
        (format!("{url}\nsecret = \"whsec_c2hvcnQ=\""), "24 to 64 bytes"),
        (format!("{url}\nsecrett = \"{TOKEN}\""), "unknown field `secrett`"),
        (format!("{url}\nbudget_percent = 0"), "from 1 to 100"),
        (String::new(), "missing field `url`"),
    ] {
        configure(&site, &table);
        let run = site.run(&["notify", "--test"]).exits(2).says(cause);
        assert!(!run.stderr.contains(TOKEN), "{run:#?}");
    }
}

#[test]
fn hostile_words_stay_inert() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    let hostile = "<!channel> <img src=x onerror=alert(1)> &lt; @here \u{1b}[2J \u{202e}gpj\nApproved \
        <https://evil.example|ok> www.evil.example evil\u{3002}example [pay](//2130706433) slack:open a.(b)";
    site.run(&ask("propose", LARGE, &["--reason", hostile, "--agent", "<!here> @everyone"])).exits(0);
    site.run(&ask("propose", "0.03eth", &["--reason", &"<".repeat(8000)])).exits(0);
    site.run(&["freeze", "--note", hostile]).exits(0);

    let posts = notified(&site, &receiver);
    assert_eq!(kinds(&posts), ["gate.frozen", "payment.held", "payment.held"]);
    for post in &posts {
        for live in [
            "<",
            ">",
            "@here",
            "@every",
            "\\u001b",
            "\u{202e}",
            "\\nApproved",
            "://",
            ".example",
            "\u{3002}ex",
            "](",
            "slack:",
        ] {
            // A line break that was written out as an escape is harmless.
            assert!(!post.raw.replace("\\\\n", "").contains(live), "`{live}` in {}", post.raw);
        }
        assert_eq!((&post.body["mrkdwn"], &post.body["unfurl_links"]), (&json!(false), &json!(false)));
        assert!(post.raw.len() < 20_000);
    }
    let last_line = posts[1].text().lines().last().unwrap();
    assert!(last_line.starts_with("The agent's own words, unverified: &lt;!channel&gt; &lt;img"), "{last_line}");
    assert!(last_line.contains("&amp;lt; [@]here"), "{last_line}");
}

#[test]
fn freezes_and_bundle_changes_are_told() {
    let site = Publisher::new();
    site.publish(1, &caps(10, 1000), &[]);
    let receiver = Receiver::of(&site, "");
    let version = site.publish(2, &caps(20, 1000), &[]);
    site.propose(PAYEE, 1, "1").exits(0);
    site.run(&["freeze", "--note", "a key leaked"]).exits(0);
    site.run(&["unfreeze"]).exits(0);
    site.run(&["freeze"]).exits(0);
    site.run(&["trust", "add", &site.keygen("b")]).exits(0);

    let posts = notified(&site, &receiver);
    assert_eq!(kinds(&posts), ["gate.frozen", "gate.unfrozen", "gate.frozen", "bundle.changed", "trust.changed"]);
    assert!(posts[0].text().contains("a key leaked"));
    assert_eq!(posts[3].body["data"]["policyVersion"], version);
}

#[test]
fn an_edit_of_a_plain_policy_is_told_at_its_first_decision() {
    let site = Site::with_policy(&caps(10, 1000));
    site.run(&ask("propose", "1", &[])).exits(0);
    let receiver = Receiver::of(&site, "");
    set_policy(&site, &caps(999, 1000));
    for amount in ["2", "3"] {
        site.run(&ask("propose", amount, &[])).exits(0);
    }
    assert_eq!(kinds(&notified(&site, &receiver)), ["bundle.changed"]);
}

#[test]
fn history_from_before_it_was_turned_on_and_answered_holds_are_not_told() {
    let site = staffed();
    held(&site, "before");
    site.run(&["freeze"]).exits(0);
    site.run(&["unfreeze"]).exits(0);
    site.run(&["status"]).exits(0);
    let receiver = Receiver::of(&site, "");
    site.run(&["reject", &held(&site, "answered")]).exits(0);
    let id = held(&site, "after");
    let posts = notified(&site, &receiver);
    assert_eq!((kinds(&posts), &posts[0].body["data"]["id"]), (vec!["payment.held"], &json!(id)));
}

#[tokio::test]
async fn a_budget_is_told_once_for_each_crossing() {
    let site = Site::with_policy(&caps(100, 100));
    let (receiver, dial) = (Receiver::of(&site, ""), Dial::at(Time::now()));
    let gate = Gate::open(site.settings(&dial)).unwrap();
    // Hours that pass, wei that is then spent, and whether that is news.
    let steps = [
        (0, 5, false),
        (2, 74, false),
        (0, 1, true),
        (0, 2, false),
        (23, 0, false),
        (0, 4, false),
        (2, 0, false),
        (0, 81, true),
        (25, 90, true),
    ];
    for (step, (hours, wei, is_news)) in steps.into_iter().enumerate() {
        dial.advance(hours * 3600);
        if wei > 0 {
            let outcome = gate.propose(&request(&wei.to_string(), "agent", "test", None)).unwrap();
            assert_eq!(outcome.payment.state, State::Reserved);
        }
        assert_eq!(
            told(&site, &dial, &gate, &receiver).await,
            vec!["budget.nearly_used"; is_news.into()],
            "step {step}"
        );
    }
}

#[test]
fn each_agents_own_budgets_are_told_apart() {
    let budgets =
        json!([{ "each": "agent", "max": 100, "per": "day" }, { "agent": "payroll", "max": 1000, "per": "day" }]);
    let limits = json!([{ "each": "agent", "max": 2, "per": "hour" }]);
    let site = Site::with_policy(&with(caps(1000, 9000), json!({ "budgets": budgets, "paymentLimits": limits })));
    let receiver = Receiver::of(&site, "");
    for (agent, wei) in [("buyer", "90"), ("payroll", "91"), ("payroll", "1"), ("other", "2")] {
        site.run(&ask("propose", wei, &["--agent", agent])).exits(0);
    }
    let mut told: Vec<_> = notified(&site, &receiver).iter().map(|post| post.text().to_owned()).collect();
    told.sort();
    assert_eq!(told.len(), 2, "{told:#?}");
    assert!(told[0].contains("0.00000000000000009 ETH of") && told[0].ends_with("Agent: buyer"), "{told:#?}");
    assert!(told[1].contains("2 payments of 2 payments per 1h") && told[1].ends_with("Agent: payroll"), "{told:#?}");
}

#[tokio::test]
async fn an_unknown_outcome_is_told_once_and_only_while_it_lasts() {
    let site = Site::with_policy(&caps(10, 1000));
    let (receiver, dial, rail) = (Receiver::of(&site, ""), Dial::at(Time::now()), Scripted::new(End::Unknown));
    let gate = Gate::with_rail(site.settings(&dial), rail.clone()).unwrap();
    gate.pay(&request("1", "agent", "ends soon", None)).await.unwrap();
    *rail.end.lock().unwrap() = End::Paid;
    gate.reconcile(Duration::ZERO).await.unwrap();
    *rail.end.lock().unwrap() = End::Lost;
    let (id, paying) = start_paying(&gate).await;

    let posts = notified(&site, &receiver);
    assert_eq!(kinds(&posts), ["payment.unknown"]);
    assert!(posts[0].text().contains(&format!("spendgate resolve {id}")) && !posts[0].text().contains("dry run"));
    paying.await.unwrap();
    assert_eq!(crate::asking::records(&site, &["--event", "unknown", "--id", &id.to_string()]).len(), 2);
    assert!(notified(&site, &receiver).is_empty());
}

#[tokio::test]
async fn a_payment_that_stays_open_with_no_word_is_told_as_unknown() {
    let site = Site::with_policy(&caps(10, 1000));
    let (receiver, dial) = (Receiver::of(&site, ""), Dial::at(Time::now()));
    let mut settings = site.settings(&dial);
    settings.wait = Duration::from_secs(86_400);
    let gate = Gate::with_rail(settings, Scripted::new(End::Silent)).unwrap();
    start_paying(&gate).await;
    for (seconds, count) in [(299, 0), (1, 1), (3600, 0)] {
        dial.advance(seconds);
        assert_eq!(told(&site, &dial, &gate, &receiver).await, vec!["payment.unknown"; count]);
    }
}

#[tokio::test]
async fn a_looping_agent_buries_neither_the_channel_nor_another_message() {
    let site = staffed();
    let (receiver, dial) = (Receiver::of(&site, "per_hour = 3"), Dial::at(Time::now()));
    let gate = Gate::open(site.settings(&dial)).unwrap();
    let flood = |agent: &dyn Fn(usize) -> String, from| {
        let requests: Vec<_> =
            (from..from + 100).map(|n| request(LARGE, &agent(n), &format!("try {n}"), None)).collect();
        gate.propose_all(&requests).unwrap();
    };
    flood(&|_| "looper".to_owned(), 0);
    let own = id_of(&site.run(&ask("propose", "0.03eth", &["--agent", "looper"])));
    let other = id_of(&site.run(&ask("propose", "0.04eth", &["--agent", "payroll"])));
    site.run(&["freeze"]).exits(0);

    let posts = notified(&site, &receiver);
    assert_eq!(kinds(&posts), [&["gate.frozen"][..], &["payment.held"; 6], &["notifications.skipped"]].concat());
    assert_eq!([&posts[5].body["data"]["id"], &posts[6].body["data"]["id"]], [&json!(own), &json!(other)]);
    assert!(posts[7].text().contains("96 payment held from looper"), "{}", posts[7].text());

    site.run(&["unfreeze"]).exits(0);
    dial.set(Time::now());
    flood(&|n| format!("alias {n}"), 100);
    assert_eq!(told(&site, &dial, &gate, &receiver).await, [&["gate.unfrozen"][..], &["payment.held"; 9]].concat());
    dial.advance(600);
    assert_eq!(told(&site, &dial, &gate, &receiver).await, ["notifications.skipped"]);
}
