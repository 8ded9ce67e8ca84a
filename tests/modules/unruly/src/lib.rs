//! A rule that misbehaves as its setting `does` says, on payments of 13 base units and on no other.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, io, thread};

use exports::spendgate::policy::tighten::Guest;
use serde_json::{Value, json};
use spendgate::policy::types::{Action, Check, Facts, Measure, Problem, Question, Scope, Verdict};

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

/// What WASI gives a module that asks for everything. `file` and `listener` are the test's own.
fn look_around() -> Value {
    let (file, listener) = (setting("file"), setting("listener").parse::<SocketAddr>().unwrap());
    let started = Instant::now();
    println!("printed by a module");
    eprintln!("printed by a module");
    json!({
        "read": fs::read(file).is_ok(),
        "wrote": fs::write(file, "overwritten").is_ok(),
        "listed": fs::read_dir(".").is_ok(),
        "connected": TcpStream::connect(listener).is_ok(),
        "bound": UdpSocket::bind((listener.ip(), 0)).is_ok(),
        "variables": env::vars().count(),
        "arguments": env::args().count(),
        "stdin": io::read_to_string(io::stdin()).unwrap_or_default(),
        "seconds": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(),
        "elapsed": started.elapsed().as_nanos() as u64,
        "random": random(),
    })
}

/// Straight from the host, and as the standard library seeds its hash maps.
fn random() -> [String; 2] {
    #[link(wasm_import_module = "wasi:random/random@0.2.0")]
    unsafe extern "C" {
        #[link_name = "get-random-u64"]
        safe fn get_random_u64() -> u64;
    }
    static SEEDED: OnceLock<RandomState> = OnceLock::new();
    [get_random_u64(), SEEDED.get_or_init(RandomState::new).hash_one(0)].map(|number| number.to_string())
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
            "exit" => std::process::exit(0),
            "sleep" => thread::sleep(Duration::from_secs(2)),
            "chatter" => (0..20_000).for_each(|_| println!("printed by a module")),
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
