//! Endless, deep and wide input to each interface is refused within a cap on memory and processor time.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{NEWLY_PAID, Served, under};
use crate::asking::{PAYEE, staffed};
use crate::site::{Run, Site, on_files};

/// 512 MiB, of which the largest file that may be read takes 96, and 30 s of processor time.
/// Threads have stacks, so their number is fixed.
const CAPPED: &str = "ulimit -d 524288; ulimit -t 30; export RAYON_NUM_THREADS=2 TOKIO_WORKER_THREADS=2; exec";
const ID: &str = "01a2d643-fd48-7543-84df-4d6ef5d800fd";

fn deep(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// As a tree of values, it takes about a hundred times its length.
fn wide(bytes: usize) -> String {
    format!("[{}0]", r#"{"a":0},"#.repeat(bytes / 8))
}

#[track_caller]
fn is_refusal(run: &Run, what: &[&str]) {
    let is_brief = (1..10_000).contains(&(run.stdout.len() + run.stderr.len()));
    assert!(
        matches!(run.code, 2..=4) && is_brief && !run.stderr.contains("memory"),
        "{what:?}: {:.2000}",
        format!("{run:?}")
    );
}

#[test]
fn each_file_that_a_command_reads_is_bounded() {
    let site = staffed();
    site.write("deep", format!(r#"{{"tokens":{}}}"#, deep(100_000)));
    site.write("wide", format!(r#"{{"tokens":{}}}"#, wide(900_000)));
    for file in ["/dev/zero", "deep", "wide"] {
        let commands: [&[&str]; 12] = [
            &["policy", "check", file],
            &["evaluate", "--policy", file],
            &["backtest", file],
            &["bundle", "inspect", file],
            &["bundle", "build", "--policy", file, "--name", "n", "--version", "1", "--out", "out"],
            &["init", "--trust", file],
            &["verify", file],
            &["import", file],
            &["approve", ID, "--from", file, "--out", "out"],
            &["execute", ID, "--grant", file],
            &["x402", file, "--reason", "test"],
            &["serve", "--listen", "127.0.0.1:0", "--tls-cert", file, "--tls-key", file],
        ];
        for args in commands {
            is_refusal(&under(CAPPED, &site, args).output().unwrap().into(), args);
        }
    }
}

#[test]
fn each_file_in_the_home_is_bounded() {
    let _files = on_files();
    for name in ["config.toml", "policy.json", "trust.json", "active.tar", "gate.key"] {
        for is_deep in [true, false] {
            let site = Site::new();
            let mut file = File::create(site.home.join(name)).unwrap();
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
            let start = if name == "config.toml" { "rail = " } else { "" };
            if is_deep { write!(file, "{start}{}", deep(100_000)) } else { file.set_len(1 << 32) }.unwrap();
            let args = crate::asking::ask("pay", "1", &[]);
            is_refusal(&under(CAPPED, &site, &args).output().unwrap().into(), &[name]);
        }
    }
}

#[test]
fn each_line_of_a_stream_is_bounded() {
    let site = Site::new();
    for (command, member) in [("evaluate", "proposal"), ("key", "agent")] {
        let lines = [deep(100_000), wide(8 << 20)].map(|value| format!("{{\"{member}\":{value}}}\n"));
        let input = File::options().append(true).open(site.write("input", lines.concat())).unwrap();
        input.set_len(600 << 20).unwrap();
        let input = File::open(site.work.join("input")).unwrap();
        let run = under(CAPPED, &site, &[command]).stdin(input).output().unwrap().into();
        is_refusal(&run, &[command]);
        assert_eq!(run.stdout.lines().count(), 3, "{run:?}");
    }
}

fn transfer(id: u64, reason: &str) -> String {
    let arguments = format!(r#"{{"recipientAddress":"{PAYEE}","amount":"0.001","chainId":8453,"reason":{reason}}}"#);
    let params = format!(r#"{{"name":"keeperhub_execute_transfer","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
}

#[test]
fn an_mcp_server_outlives_bad_messages() {
    let site = staffed();
    let mut server =
        under(CAPPED, &site, &["mcp"]).env("SPENDGATE_RAIL", "dry-run").stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, replies) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }).to_string(),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string(),
        transfer(1, &deep(100_000)),
        transfer(2, &wide(1_000_000)),
        transfer(3, &wide(16 << 20)),
        transfer(4, "\"plain\""),
    ];
    let writer = std::thread::spawn(move || writeln!(input, "{}", messages.join("\n")).map(|()| input).unwrap());
    let mut replies = replies.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let paid = replies.find(|reply| reply["result"]["structuredContent"]["phase"] == "settled");
    assert_eq!(paid.expect("the server died")["id"], 4);
    drop(writer.join().unwrap());
    replies.for_each(drop);
    assert!(server.wait().unwrap().success());
}

#[tokio::test]
async fn each_route_refuses_bad_bodies_and_the_server_goes_on() {
    let site = staffed();
    let served = Served::under(CAPPED, &site);
    for value in [deep(10_000), wide(60_000), wide(1_000_000), wide(4 << 20)] {
        let call = |method, params| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        let bodies = [
            ("/v1/pay", format!(r#"{{"to":"{PAYEE}","chainId":8453,"amount":{value}}}"#)),
            ("/v1/x402", format!(r#"{{"reason":"test","challenge":{value}}}"#)),
            ("/mcp", transfer(1, &value)),
            ("/rpc/8453", value.clone()),
            ("/rpc/8453", call("eth_sendTransaction", format!(r#"[{{"to":"{PAYEE}","accessList":{value}}}]"#))),
            ("/rpc/8453", call("eth_signTypedData_v4", format!(r#"["{PAYEE}",{value}]"#))),
            ("/v1/operator", value.clone()),
        ];
        for (path, body) in bodies {
            // Several at once, as one agent can send them.
            for answer in futures_util::future::join_all([(); 8].map(|()| served.post(path, body.clone()))).await {
                let Some((status, text)) = answer else {
                    assert!(body.len() > 1 << 20, "{path} gave no answer to {body:.80}");
                    continue;
                };
                let is_refusal =
                    status < 500 && status != 404 && text.len() < 10_000 && (status >= 400 || text.contains("rror"));
                assert!(is_refusal, "{path} answered {body:.80} with {status} {text:.500}");
            }
        }
    }
    served.pays("after", 200, NEWLY_PAID).await;
}
