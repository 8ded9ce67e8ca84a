//! Taking and printing measurements.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn take<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push(start.elapsed());
        result
    }

    pub fn of(count: usize, mut work: impl FnMut(usize)) -> Self {
        let mut samples = Self::default();
        (0..count).for_each(|index| samples.take(|| work(index)));
        samples
    }

    pub fn summary(mut self) -> String {
        self.0.sort();
        let at = |percent: usize| self.0[self.0.len() * percent / 100];
        format!("median {:.2?}, p99 {:.2?}", at(50), at(99))
    }

    pub fn print(self, name: &str) {
        row(name, self.summary());
    }
}

impl From<Vec<Duration>> for Samples {
    fn from(times: Vec<Duration>) -> Self {
        Self(times)
    }
}

pub fn row(name: &str, figure: String) {
    println!("{name:<62}{figure}");
}

/// Runs a command to a successful end, discarding its output.
pub fn succeed(command: &mut Command) {
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?}: {status}");
}

/// A running process's peak resident memory in MB, as Linux reports it.
pub fn peak_memory(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1000)
}

/// Runs a command once, and returns its time and the highest memory seen while it ran.
pub fn watch(command: &mut Command, every: Duration) -> (Duration, u64) {
    let (start, mut peak) = (Instant::now(), 0);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    loop {
        peak = peak.max(peak_memory(child.id()).unwrap_or(0));
        match child.try_wait().unwrap() {
            Some(status) if status.success() => return (start.elapsed(), peak),
            Some(status) => panic!("{command:?}: {status}"),
            None => std::thread::sleep(every),
        }
    }
}

/// The floor under any durable step: one row, committed by SQLite with a sync.
fn bare_commits() -> Samples {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let db = rusqlite::Connection::open(dir.path().join("floor.db")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (n)").unwrap();
    let mut insert = db.prepare("INSERT INTO t VALUES (?)").unwrap();
    Samples::of(10_000, |n| _ = insert.execute([n]).unwrap())
}

/// The floor under `serve`: what the ledger stores for a payment, written by SQLite alone in groups.
pub fn bare_grouped_payments_a_second(group: usize) -> f64 {
    const PAYMENTS: usize = 100_000;
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let db = rusqlite::Connection::open(dir.path().join("floor.db")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000").unwrap();
    db.execute_batch(include_str!("../../host/src/ledger/schema.sql")).unwrap();
    let mut inserts = [
        "INSERT INTO records VALUES (?, printf('%1400s', ''))",
        "INSERT INTO payments VALUES (unhex(printf('%032x', ?1)), ?1, zeroblob(8), 'reserved', randomblob(16), randomblob(16), randomblob(16), ?1, NULL, zeroblob(16))",
        "REPLACE INTO totals SELECT unhex(printf('%040x%s', ?1 * 7919 % 5000, column1)), ?1 / 10000, zeroblob(4), zeroblob(16) FROM (VALUES ('00'), ('02'))",
    ]
    .map(|sql| db.prepare(sql).unwrap());
    let start = Instant::now();
    for first in (0..PAYMENTS).step_by(group) {
        db.execute_batch("BEGIN").unwrap();
        (first..first + group).for_each(|n| inserts.iter_mut().for_each(|insert| _ = insert.execute([n]).unwrap()));
        db.execute_batch("COMMIT").unwrap();
    }
    PAYMENTS as f64 / start.elapsed().as_secs_f64()
}

pub fn bare_commit() {
    bare_commits().print("floor: one synced SQLite commit");
}

pub fn bare_commits_a_second() -> f64 {
    let Samples(times) = bare_commits();
    times.len() as f64 / times.iter().sum::<Duration>().as_secs_f64()
}
