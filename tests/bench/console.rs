//! Each of the console's views, as its page asks for them: from a home, and through `serve`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};
use spendgate::Time;

use crate::ledgers::{Filled, payee};
use crate::timing::{Samples, row, succeed};

/// A command that listens, with the line of JSON that says where.
struct Listening(Child, Value);

impl Listening {
    fn start(command: &mut Command) -> Self {
        let mut child = command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, serde_json::from_str(&line).unwrap())
    }

    fn said(&self, member: &str) -> &str {
        self.1[member].as_str().unwrap()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Takes a dry-run ledger, and adds 20 held payments to it.
pub fn run(filled: &Filled) {
    let command = |args: &[&str]| {
        let mut command = filled.command(args);
        // An approver's key is refused from a directory above it.
        command.current_dir(filled.file("work"));
        command
    };
    std::fs::create_dir_all(filled.file("work")).unwrap();
    succeed(&mut command(&["keygen", "--approver"]));
    for index in 0..21 {
        // All but the first are held as its twins.
        let (to, reason) = (payee(0), format!("wording {index}"));
        succeed(&mut command(&["propose", "--to", &to, "--amount", "7", "--chain", "8453", "--reason", &reason]));
    }
    views(&format!("{} records, home", filled.records), &Listening::start(&mut command(&["console"])));
    let server = Listening::start(&mut command(&["serve", "--listen", "127.0.0.1:0"]));
    let console = Listening::start(command(&["console"]).env("SPENDGATE_URL", server.said("url")));
    views(&format!("{} records, serve", filled.records), &console);
}

fn views(place: &str, console: &Listening) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let show = |view: &Value| -> Value {
        let request = client.post(format!("{}api", console.said("url"))).bearer_auth(console.said("code"));
        let request = request.body(json!({ "view": view }).to_string());
        let body = runtime.block_on(async { request.send().await?.error_for_status()?.bytes().await });
        serde_json::from_slice(&body.unwrap()).unwrap()
    };
    let inbox = json!({ "pulse": { "known": {} } });
    let pulse = show(&inbox);
    assert_eq!(pulse["held"]["count"], 20);
    let nothing = json!({ "trail": { "text": "in no record" } });
    let views = [
        ("inbox", inbox),
        ("a hold, its twin and its payee's past", json!({ "payment": pulse["changed"][0]["id"] })),
        ("budgets", json!({ "budgets": { "agent": null } })),
        ("trail", json!({ "trail": {} })),
        ("trail, ten hours back", json!({ "trail": { "until": Time::now().minus_seconds(36_000) } })),
        ("search for a payee", json!({ "trail": { "text": payee(1) } })),
        ("search that finds nothing", nothing.clone()),
    ];
    for (name, view) in views {
        let start = Instant::now();
        show(&view);
        row(&format!("{place}: {name}, first"), format!("{:.2?}", start.elapsed()));
        Samples::of(30, |_| drop(show(&view))).print(&format!("{place}: {name}"));
    }
    row(&format!("{place}: records that one search looks at"), show(&nothing)["scanned"].to_string());
}
