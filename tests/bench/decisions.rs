//! Decisions with no ledger: through the library, and through `evaluate` and `key`.

use std::fs::{self, File};
use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use spendgate::{Address, Bundle, Digest, Mode, Policy, Purpose, Request, Sandbox, Spent};

use crate::ledgers::{Filled, POLICY, payee};
use crate::timing::{row, watch};

const COUNT: usize = 300_000;

pub fn large_policy() -> String {
    let address =
        |kind: &str, index: usize| format!("{:#x}", Address::from_word(Digest::of(format!("{kind}{index}")).0.into()));
    let token = json!({ "decimals": 6, "maxPerTx": "100.0", "maxPerDay": "1000.0", "chains": [8453] });
    let mut policy: Value = serde_json::from_str(POLICY).unwrap();
    policy["recipientDenylist"] = (0..100_000).map(|index| address("denied", index)).collect();
    policy["tokens"] = (0..1000).map(|index| (address("token", index), token.clone())).collect::<Map<_, _>>().into();
    policy.to_string()
}

fn each(name: &str, time: Duration) {
    row(name, format!("{:.2?} each", time / COUNT as u32));
}

pub fn run() {
    let sandbox = Sandbox::new(None).unwrap();
    // One request in ten is over a cap, since a refusal costs more to word.
    let amount = |index: usize| {
        if index.is_multiple_of(10) { "0.5eth".to_owned() } else { format!("0.00{}eth", 1 + index % 899) }
    };
    let requests: Vec<_> = (0..1000).map(|index| Request::transfer(8453, payee(index), amount(index))).collect();
    for (size, document) in
        [("small policy", POLICY.to_owned()), ("100,000 addresses and 1,000 tokens", large_policy())]
    {
        let mut policy = Policy::load(&sandbox, Bundle::plain(document)).unwrap();
        let start = Instant::now();
        for request in requests.iter().cycle().take(COUNT) {
            black_box(policy.evaluate(request.clone(), &Spent::default()).unwrap());
        }
        each(&format!("Policy::evaluate, {size}"), start.elapsed());
    }
    let mut policy = Policy::load(&sandbox, Bundle::plain(POLICY)).unwrap();
    let keyed: Vec<_> =
        requests.into_iter().map(|request| request.because(Purpose::new("agent", Some("invoice"), None))).collect();
    let start = Instant::now();
    keyed.iter().cycle().take(COUNT).for_each(|request| _ = black_box(policy.decision_hash(request).unwrap()));
    each("Policy::decision_hash", start.elapsed());

    let site = Filled::new(Mode::DryRun, 0);
    let through = |command: &str, line: &dyn Fn(usize) -> Value| {
        fs::write(site.file("lines"), (0..COUNT).map(|index| line(index).to_string() + "\n").collect::<String>())
            .unwrap();
        let (time, _) =
            watch(site.command(&[command]).stdin(File::open(site.file("lines")).unwrap()), Duration::from_millis(2));
        each(&format!("spendgate {command}, a line"), time);
    };
    let policy: Value = serde_json::from_str(POLICY).unwrap();
    through(
        "evaluate",
        &|index| json!({ "proposal": { "to": payee(index), "amount": amount(index), "chainId": 8453 }, "policy": policy, "spentToday": { "native": "1000" } }),
    );
    through(
        "key",
        &|index| json!({ "intent": "transfer", "agent": "agent", "chainId": 8453, "recipientAddress": payee(index), "amount": "0.01", "reason": "invoice" }),
    );
}
