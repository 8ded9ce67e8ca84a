//! The built binary on a machine that is short of disk or memory, or whose ledger is locked.

mod disk;
mod input;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::asking::PAYEE;
use crate::site::Site;

/// The binary, started by a shell script that ends in `exec` or a program that runs another.
fn under(script: &str, site: &Site, args: &[&str]) -> Command {
    let (plain, mut command) = (site.command(args), Command::new("/bin/sh"));
    command.args(["-c", &format!("{script} \"$@\""), "sh"]).arg(plain.get_program()).args(args);
    command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(&site.work);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A running `serve`, with one agent.
struct Served {
    child: Child,
    url: String,
    token: String,
}

impl Served {
    fn under(script: &str, site: &Site) -> Self {
        let token =
            site.run(&["agent", "add", "billing", "--json"]).exits(0).json()["token"].as_str().unwrap().to_owned();
        let mut command = under(script, site, &["serve", "--listen", "127.0.0.1:0", "--json"]);
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().expect(&line).to_owned();
        Self { child, url, token }
    }

    /// None if the server hung up before it had read the whole body.
    async fn post(&self, path: &str, body: String) -> Option<(u16, String)> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.post(format!("{}{path}", self.url)).bearer_auth(&self.token).body(body);
        let request =
            request.header("content-type", "application/json").header("accept", "application/json, text/event-stream");
        let response = request.send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }

    async fn pays(&self, epoch: &str, status: u16, words: &str) {
        let body = json!({ "to": PAYEE, "amount": "1", "chainId": 8453, "epoch": epoch });
        let answer = self.post("/v1/pay", body.to_string()).await.unwrap();
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

const NEWLY_PAID: &str = r#""deduplicated":false"#;
