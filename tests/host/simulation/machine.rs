//! The machine that the gates run on: its dice, its clock, and its processes, any of which may die
//! at any step. It belongs to one thread, where the disk's calls can find it.
//!
//! A dead process's tasks run on, but none of their writes, syncs or requests has any effect.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use spendgate::Time;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Tally;

const START_MS: u64 = 1_800_000_000_000;
/// The lag up to which a gate still sends.
pub const SLIGHTLY_BEHIND_MS: u64 = 60_000;

/// A place in `Machine::processes`.
pub type Process = usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Write,
    Sync,
    Network,
}

#[derive(Default)]
struct Health {
    is_dead: bool,
    failed_steps: u64,
}

struct Machine {
    dice: ChaCha8Rng,
    tally: Tally,
    /// The true time is this, plus tokio's since the boot.
    base_ms: u64,
    booted: Option<Instant>,
    behind_ms: u64,
    processes: Vec<Health>,
    /// Whose code is running. None for the operator's, which no fault touches.
    current: Option<Process>,
    deaths: Arc<Notify>,
    /// The chance of a fault at each sync.
    fault_rate: f64,
    /// How many more writes will find the disk full.
    full_for: u32,
    is_off: bool,
    /// Where the part of SQLite's log that was not synced begins.
    unsynced_from: Option<u64>,
}

thread_local! {
    static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

fn if_simulating<T>(work: impl FnOnce(&mut Machine) -> T) -> Option<T> {
    MACHINE.try_with(|machine| machine.borrow_mut().as_mut().map(work)).ok().flatten()
}

fn with<T>(work: impl FnOnce(&mut Machine) -> T) -> T {
    if_simulating(work).unwrap()
}

impl Machine {
    fn now_ms(&self) -> u64 {
        self.base_ms + self.booted.map_or(0, |booted| u64::try_from(booted.elapsed().as_millis()).unwrap())
    }

    fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    fn kill_all(&mut self) {
        self.processes.iter_mut().for_each(|health| health.is_dead = true);
        self.is_off = true;
        self.deaths.notify_waiters();
    }

    fn step(&mut self, step: Step) -> bool {
        let Some(process) = self.current else { return !self.is_off };
        if self.processes[process].is_dead || self.is_off {
            return false;
        }
        // A transaction has some twenty writes and one sync.
        let is_fault = self.dice.random_bool(self.fault_rate / if step == Step::Write { 20.0 } else { 1.0 });
        match is_fault.then(|| self.dice.random_range(0..10)) {
            Some(0..3) => {
                self.count("machine kill");
                self.processes[process].is_dead = true;
                self.deaths.notify_waiters();
            }
            Some(3..5) => {
                self.count("machine power cut");
                self.kill_all();
            }
            Some(_) if step == Step::Sync => self.count("machine failed sync"),
            Some(kind) if step == Step::Write => {
                self.count("machine failed write");
                self.full_for = if kind == 9 { 8 } else { 0 };
            }
            _ if step == Step::Write && self.full_for > 0 => self.full_for -= 1,
            _ => return true,
        }
        self.processes[process].failed_steps += 1;
        false
    }
}

pub fn build(seed: u64) {
    MACHINE.set(Some(Machine {
        dice: ChaCha8Rng::seed_from_u64(seed),
        tally: Tally::new(),
        base_ms: START_MS,
        booted: None,
        behind_ms: 0,
        processes: Vec::new(),
        current: None,
        deaths: Arc::default(),
        fault_rate: 0.0,
        full_for: 0,
        is_off: false,
        unsynced_from: None,
    }));
}

/// Runs `work` until it ends or the power fails, and then ends every process. Returns the length
/// to which a power cut leaves SQLite's log.
pub fn boot<T>(fault_rate: f64, gates: T, work: impl AsyncFnOnce(&T)) -> Option<u64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        with(|machine| (machine.booted, machine.fault_rate, machine.full_for) = (Some(Instant::now()), fault_rate, 0));
        unless(|| with(|machine| machine.is_off), work(&gates)).await;
        with(|machine| {
            (machine.base_ms, machine.booted) = (machine.now_ms(), None);
            machine.kill_all();
        });
    });
    // While the power is off, so that SQLite cannot tidy up as it closes.
    drop((runtime, gates));
    with(|machine| {
        (machine.is_off, machine.current) = (false, None);
        // Some of what was not synced may have reached the disk all the same.
        let kept_bytes = if machine.dice.random() { 0 } else { machine.dice.random_range(0..100_000) };
        machine.unsynced_from.take().map(|from| from + kept_bytes)
    })
}

pub fn start_process() -> Process {
    with(|machine| {
        machine.processes.push(Health::default());
        machine.processes.len() - 1
    })
}

/// Says whose code runs from here on.
pub fn enter(process: Option<Process>) {
    with(|machine| machine.current = process);
}

/// Whether this step of the running process takes effect.
pub fn step(step: Step) -> bool {
    if_simulating(|machine| machine.step(step)).unwrap_or(true)
}

pub fn logged(offset: u64) {
    if_simulating(|machine| machine.unsynced_from = Some(machine.unsynced_from.unwrap_or(u64::MAX).min(offset)));
}

pub fn synced(is_the_log: impl FnOnce() -> bool) {
    if_simulating(|machine| machine.unsynced_from.take_if(|_| is_the_log()));
}

pub fn is_synced() -> bool {
    with(|machine| machine.unsynced_from.is_none())
}

pub fn is_dead(process: Process) -> bool {
    with(|machine| machine.processes[process].is_dead)
}

pub fn is_off() -> bool {
    with(|machine| machine.is_off)
}

pub fn failed_steps(process: Process) -> u64 {
    with(|machine| machine.processes[process].failed_steps)
}

/// None if the process died first.
pub async fn while_alive<T>(process: Process, work: impl Future<Output = T>) -> Option<T> {
    unless(|| is_dead(process), work).await.filter(|_| !is_dead(process))
}

async fn unless<T>(has_died: impl Fn() -> bool, work: impl Future<Output = T>) -> Option<T> {
    let deaths = with(|machine| Arc::clone(&machine.deaths));
    let death = async {
        while !has_died() {
            deaths.notified().await;
        }
    };
    tokio::select! {
        biased;
        () = death => None,
        result = work => Some(result),
    }
}

/// The true time.
pub fn now_ms() -> u64 {
    with(|machine| machine.now_ms())
}

/// The time as a gate reads it. Each transaction begins by doing so, which tells whose it is.
pub fn clock(process: Option<Process>) -> Time {
    enter(process);
    with(|machine| Time::from_ms(machine.now_ms() - machine.behind_ms))
}

/// Time passes with no timer firing, as when a machine is suspended.
pub fn leap(seconds: u64) {
    count("machine leap");
    with(|machine| machine.base_ms += seconds * 1000);
}

pub fn set_clock_behind(ms: u64) {
    with(|machine| machine.behind_ms = ms);
}

pub fn is_clock_far_behind() -> bool {
    with(|machine| machine.behind_ms > SLIGHTLY_BEHIND_MS)
}

pub fn roll(range: Range<u64>) -> u64 {
    with(|machine| machine.dice.random_range(range))
}

pub fn chance(percent: u64) -> bool {
    roll(0..100) < percent
}

pub fn pick<T: Clone>(items: &[T]) -> Option<T> {
    (!items.is_empty()).then(|| items[with(|machine| machine.dice.random_range(0..items.len()))].clone())
}

pub async fn pause(ms: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(roll(ms))).await;
}

pub fn count(what: &str) {
    with(|machine| machine.count(what));
}

pub fn tally() -> Tally {
    with(|machine| machine.tally.clone())
}
