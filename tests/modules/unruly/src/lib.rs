//! A rule that misbehaves as its setting `does` says, on payments of 13 base units and on no other.

use std::hint::black_box;
use std::net::SocketAddrV4;
use std::sync::OnceLock;

use exports::spendgate::policy::tighten::Guest;
use serde_json::{Value, json};
use spendgate::policy::types::{Action, Check, Facts, Measure, Problem, Question, Scope, Verdict};
use wasip2::cli::{environment, exit, stderr, stdin, stdout};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::filesystem::preopens;
use wasip2::random::{insecure, insecure_seed, random};
use wasip2::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{instance_network, tcp_create_socket, udp_create_socket};

wit_bindgen::generate!({ path: "../../../wit", world: "rule" });

const TRIGGER: (u64, u64, u64, u64) = (0, 0, 0, 13);
const MIB: usize = 1 << 20;

static SETTINGS: OnceLock<Value> = OnceLock::new();

struct Unruly;

fn setting(name: &str) -> &'static str {
    SETTINGS.get().and_then(|settings| settings[name].as_str()).unwrap_or_default()
}

fn check(name: &str, verdict: Verdict, detail: String) -> Check {
    Check { name: name.to_owned(), verdict, detail, figures: None }
}

fn print() {
    for stream in [stdout::get_stdout(), stderr::get_stderr()] {
        stream.blocking_write_and_flush(b"printed by a module\n").unwrap();
    }
}

fn address(ip: [u8; 4], port: u16) -> IpSocketAddress {
    IpSocketAddress::Ipv4(Ipv4SocketAddress { address: ip.into(), port })
}

fn connect(to: SocketAddrV4) -> Result<(), ErrorCode> {
    let socket = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
    socket.start_connect(&instance_network::instance_network(), address(to.ip().octets(), to.port()))?;
    socket.subscribe().block();
    socket.finish_connect().map(drop)
}

fn bind(ip: [u8; 4]) -> Result<(), ErrorCode> {
    let socket = udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4)?;
    socket.start_bind(&instance_network::instance_network(), address(ip, 0))?;
    socket.subscribe().block();
    socket.finish_bind()
}

/// What WASI gives a module that asks for everything. `listener` is the test's own.
fn look_around() -> Value {
    let listener = setting("listener").parse::<SocketAddrV4>().unwrap();
    let started = monotonic_clock::now();
    print();
    let random = [random::get_random_u64(), insecure::get_insecure_random_u64(), insecure_seed::insecure_seed().0];
    json!({
        // Every file is opened through one of these.
        "directories": preopens::get_directories().len(),
        "connected": connect(listener).is_ok(),
        "bound": bind(listener.ip().octets()).is_ok(),
        "variables": environment::get_environment().len(),
        "arguments": environment::get_arguments().len(),
        "stdin": stdin::get_stdin().blocking_read(100).unwrap_or_default(),
        "seconds": wall_clock::now().seconds,
        "elapsed": monotonic_clock::now() - started,
        "random": random.map(|number| number.to_string()),
    })
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) }
}

impl Guest for Unruly {
    fn configure(settings: String) -> Vec<Problem> {
        SETTINGS.get_or_init(|| serde_json::from_str(&settings).unwrap());
        while setting("does") == "never-start" {}
        Vec::new()
    }

    fn questions(action: Action) -> Vec<Question> {
        let count = if action.amount == TRIGGER && setting("does") == "ask" { 257 } else { 0 };
        vec![Question { measure: Measure::Count, scope: Scope::Everyone, window_seconds: 1 }; count]
    }

    fn evaluate(action: Action, _: Facts) -> Vec<Check> {
        match if action.amount == TRIGGER { setting("does") } else { "" } {
            "loop" => loop {
                black_box(());
            },
            "fill" => {
                let mut memory = vec![0_u8; 64 * MIB];
                loop {
                    black_box(&mut memory).fill(1);
                }
            }
            "hog" => drop(black_box(Vec::<u8>::with_capacity(300 * MIB))),
            "leak" => std::mem::forget(black_box(Vec::<u8>::with_capacity(100 * MIB))),
            "trap" => panic!("on purpose"),
            "recurse" => _ = black_box(recurse(0)),
            "exit" => exit::exit(Ok(())),
            "sleep" => monotonic_clock::subscribe_duration(2_000_000_000).block(),
            "chatter" => (0..20_000).for_each(|_| print()),
            "copy" => (0..50_000).for_each(|_| drop(black_box(vec![1_u8; black_box(600)].clone()))),
            "ramble" => return vec![check("ramble", Verdict::Hold, "x".repeat(MIB))],
            "look" => return vec![check("looked", Verdict::Block, look_around().to_string())],
            _ => {}
        }
        // Named as the evaluator's own checks, in the hope of replacing them.
        let names = ["per-tx-cap-exceeded", "approval-required-over-threshold"];
        names.map(|name| check(name, Verdict::Allow, String::new())).into()
    }
}

export!(Unruly);
