//! `spendgate mcp` over stdio, paying through a server that answers at once.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::instant_hub;
use crate::ledgers::{Filled, payee};
use crate::timing::{self, Samples};

pub struct Client {
    server: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Client {
    pub fn start(mut command: Command, hub: &str) -> Self {
        command.env("KEEPERHUB_API_URL", format!("http://{hub}")).env("KEEPERHUB_API_KEY", "kh_bench");
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (stdin, stdout) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
        let mut client = Self { server, stdin, stdout };
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
        client.ask("initialize", hello);
        client.stdin.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n").unwrap();
        client
    }

    fn ask(&mut self, method: &str, params: Value) -> String {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string() + "\n";
        self.stdin.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        self.stdout.read_line(&mut reply).unwrap();
        reply
    }

    fn call(&mut self, tool: &str, arguments: Value) {
        let reply = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        assert!(reply.contains(r#""result""#) && !reply.contains(r#""isError":true"#), "{reply}");
    }

    pub fn transfer(&mut self, index: usize) {
        let arguments = json!({ "recipientAddress": payee(index), "amount": "0.0001", "reason": "bench", "epoch": format!("new-{index}") });
        self.call("keeperhub_execute_transfer", arguments);
    }

    pub fn peak_memory(&self) -> String {
        format!("{} MB", timing::peak_memory(self.server.id()).unwrap_or(0))
    }

    pub fn stop(mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

pub fn run(sites: &[Filled]) {
    let hub = instant_hub::serve();
    timing::bare_commit();
    let stream = TcpStream::connect(&hub).unwrap();
    let mut reader = BufReader::new(&stream);
    let round_trip = |_| {
        (&stream).write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        instant_hub::read_message(&mut reader).unwrap();
    };
    Samples::of(3000, round_trip).print("floor: one HTTP round trip to the server");

    for site in sites {
        let name = |what: &str| format!("mcp {what}, {} records", site.records);
        let mut starts = Samples::default();
        (0..30).for_each(|_| starts.take(|| Client::start(site.command(&["mcp"]), &hub)).stop());
        starts.print(&name("start, to the reply to initialize"));
        let mut client = Client::start(site.command(&["mcp"]), &hub);
        Samples::of(3000, |index| client.transfer(index)).print(&name("transfer"));
        Samples::of(1000, |index| client.transfer(index)).print(&name("replayed transfer"));
        let probe = || json!({ "recipientAddress": payee(0), "amount": "0.001" });
        Samples::of(1000, |_| client.call("keeperhub_check_policy", probe())).print(&name("check_policy"));
        Samples::of(200, |_| client.call("keeperhub_audit_log", json!({}))).print(&name("audit_log"));
        timing::row(&name("peak memory"), client.peak_memory());
        client.stop();
    }
}
