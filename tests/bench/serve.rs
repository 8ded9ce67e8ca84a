//! `spendgate serve` under load from clients that each wait for their answer.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::ledgers::{Filled, payee};
use crate::timing::{self, Samples};

const AGENTS: usize = 8;
const RUN: Duration = Duration::from_secs(8);

pub struct Served {
    child: Child,
    address: String,
    tokens: Vec<String>,
}

impl Served {
    fn start(site: &Filled) -> Self {
        let add = |index| site.command(&["agent", "add", &format!("bench-{index}"), "--json"]).output().unwrap().stdout;
        let member =
            |json: &[u8], name: &str| serde_json::from_slice::<Value>(json).unwrap()[name].as_str().unwrap().to_owned();
        let tokens = (0..AGENTS).map(|index| member(&add(index), "token")).collect();
        let mut command = site.command(&["serve", "--json", "--listen", "127.0.0.1:0", "--rate", "1000000"]);
        let log = std::fs::File::create(site.file("serve.log")).unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: member(first.as_bytes(), "url").replace("http://", ""), tokens }
    }

    /// Has each client ask again and again for this long. `ask` gives a path and a body for a number
    /// that no other request has.
    fn load(
        &self,
        clients: usize,
        lasting: Duration,
        ask: fn(usize) -> (&'static str, String),
        first: &mut usize,
    ) -> (f64, Samples) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let start = Instant::now();
        let tasks = (0..clients).map(|client| {
            let (address, token, first) = (self.address.clone(), self.tokens[client % AGENTS].clone(), *first + client);
            runtime.spawn(async move {
                let mut stream = TcpStream::connect(&address).await.unwrap();
                let (mut times, mut reply) = (Vec::new(), Vec::new());
                while start.elapsed() < lasting {
                    let (path, body) = ask(first + times.len() * clients);
                    let (method, length) = (if body.is_empty() { "GET" } else { "POST" }, body.len());
                    let request = format!(
                        "{method} {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\ncontent-length: {length}\r\n\r\n{body}"
                    );
                    let sent = Instant::now();
                    stream.write_all(request.as_bytes()).await.unwrap();
                    read_reply(&mut stream, &mut reply).await;
                    times.push(sent.elapsed());
                }
                times
            })
        });
        let times: Vec<_> =
            tasks.collect::<Vec<_>>().into_iter().flat_map(|task| runtime.block_on(task).unwrap()).collect();
        *first += 100_000_000;
        (times.len() as f64 / start.elapsed().as_secs_f64(), times.into())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}

async fn read_reply(stream: &mut TcpStream, reply: &mut Vec<u8>) {
    reply.clear();
    reply.reserve(8192);
    loop {
        assert!(stream.read_buf(reply).await.unwrap() > 0, "the server hung up");
        let mut lines = reply.split_inclusive(|byte| *byte == b'\n');
        let (mut head, mut length) = (0, 0);
        let is_ended = lines.any(|line| {
            head += line.len();
            if let Some(number) = line.strip_prefix(b"content-length:") {
                length = str::from_utf8(number).unwrap().trim().parse().unwrap_or(0);
            }
            line == b"\r\n"
        });
        if is_ended && reply.len() >= head + length {
            return assert!(reply.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(reply));
        }
    }
}

fn proposal(number: usize) -> String {
    let (to, amount) = (payee(number), 2_000_000 + number % 997);
    format!(r#"{{"to":"{to}","amount":"{amount}","chainId":8453,"reason":"monthly invoice","epoch":"new-{number}"}}"#)
}

fn transfer(number: usize) -> String {
    let arguments = serde_json::json!({ "recipientAddress": payee(number), "amount": "0.0001", "reason": "bench", "epoch": number.to_string() });
    let params = serde_json::json!({ "name": "keeperhub_execute_transfer", "arguments": arguments });
    serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string()
}

/// Every proposal is new, allowed, signed and on disk before it is answered.
pub fn run(store: &str, site: &Filled) {
    let (served, mut first) = (Served::start(site), 0);
    let name = |what: &str| format!("serve on {store}, {} records, {what}", site.records);
    for clients in [1, 64, 256] {
        let floor = timing::bare_commits_a_second();
        let (rate, samples) = served.load(clients, RUN, |number| ("/v1/propose", proposal(number)), &mut first);
        let memory = timing::peak_memory(served.child.id()).unwrap_or(0);
        let figures = format!(
            "{rate:.0} a second, {:.2}x the floor of {floor:.0}; {}; {memory} MB",
            rate / floor,
            samples.summary()
        );
        timing::row(&name(&format!("{clients} clients")), figures);
    }
    let mut alone = |what, ask| served.load(1, RUN / 8, ask, &mut first).1.print(&name(what));
    alone("/v1/pay", |number| ("/v1/pay", proposal(number)));
    alone("/mcp transfer", |number| ("/mcp", transfer(number)));
    alone("/v1/status", |_| ("/v1/status", String::new()));
    alone("/metrics", |_| ("/metrics", String::new()));
    timing::succeed(&mut site.command(&["verify"]));
}

/// The same on a server of its own, over TLS, which shares the machine's cores.
pub fn run_on_postgres() {
    let dir =
        tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir().unwrap();
    let script = || std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/postgres/server"));
    let url = script().arg("start").arg(dir.path()).stderr(Stdio::inherit()).output().unwrap().stdout;
    let site = Filled::on_postgres(str::from_utf8(&url).unwrap().trim());
    run("PostgreSQL", &site);
    timing::succeed(script().arg("ctl").arg(dir.path()).arg("stop"));
}
