//! Seeded runs of the real gate, module and ledger on a machine and a rail that keep failing.
//! docs/testing.md says what is checked.

mod agents;
mod disk;
mod fleet;
mod hub;
mod machine;
mod model;
mod operator;
mod terms;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const QUICK_SEEDS: u64 = 6;
const MOST_FAILURES: usize = 10;

/// How often each thing happened.
type Tally = BTreeMap<String, u64>;

/// What the quick set must have met with for its silence to mean anything.
const MET: [&str; 21] = [
    "answer settled",
    "answer replayed",
    "answer unknown",
    "answer failed",
    "reason daily-cap-exceeded",
    "reason possible-duplicate",
    "reason gate-frozen",
    "machine kill",
    "machine power cut",
    "machine failed write",
    "machine failed sync",
    "machine leap",
    "machine clock behind",
    "rail resend",
    "rail replay",
    "rail crash",
    "rail late arrival",
    "operator approval",
    "operator swap",
    "operator resolution",
    "sent with approval",
];

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Runs a test in a process of its own. Where other tests start programs, each briefly inherits
/// the gates' file locks, and a seed would not run the same way twice.
fn alone(name: &str, test: fn()) {
    if variable("SIMULATION_ALONE").is_some() {
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("simulation::{name}"), "--nocapture"]).env("SIMULATION_ALONE", "1");
    let run = crate::site::Run::from(command.output().unwrap());
    println!("{}{}", run.stdout, run.stderr);
    assert!(run.code == 0 && run.stdout.contains("1 passed"), "see above");
}

#[test]
fn the_promises_hold_under_faults() {
    alone("the_promises_hold_under_faults", run_seeds);
}

fn run_seeds() {
    let (first, payments) = (variable("SIMULATION_SEED"), variable("SIMULATION_PAYMENTS"));
    let end = match (first, payments) {
        (_, Some(_)) => u64::MAX,
        (Some(seed), None) => seed + 1,
        (None, None) => QUICK_SEEDS,
    };
    let (next, started) = (AtomicU64::new(first.unwrap_or(0)), std::time::Instant::now());
    let (total, failures) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let is_enough = || {
        let done = total.lock().unwrap().get("payments").copied().unwrap_or(0);
        payments.is_some_and(|payments| done >= payments) || failures.lock().unwrap().len() >= MOST_FAILURES
    };
    let work = || {
        while !is_enough()
            && let seed = next.fetch_add(1, Ordering::SeqCst)
            && seed < end
        {
            // A thread of its own gives each seed a new machine.
            match std::thread::spawn(move || world::run(seed)).join().unwrap_or(Err("it panicked".to_owned())) {
                Ok(tally) => {
                    let mut total = total.lock().unwrap();
                    tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
                }
                Err(broken) => failures.lock().unwrap().push(format!("SIMULATION_SEED={seed} fails: {broken}")),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });

    let (total, failures) = (total.into_inner().unwrap(), failures.into_inner().unwrap());
    println!("{total:#?} in {:.0?}", started.elapsed());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let missed: Vec<_> = MET.iter().filter(|what| !total.contains_key(**what)).collect();
    assert!(missed.is_empty() || first.is_some(), "these never happened: {missed:?}");
}

#[test]
fn a_seed_runs_the_same_way_twice() {
    alone("a_seed_runs_the_same_way_twice", || {
        let [first, second] = [(); 2].map(|()| std::thread::spawn(|| world::run(QUICK_SEEDS)).join().unwrap());
        assert_eq!(first.unwrap(), second.unwrap());
    });
}
