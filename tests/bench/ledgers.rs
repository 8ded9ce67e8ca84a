//! Homes with real history.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use spendgate::{Address, Digest, Gate, Mode, Purpose, Request, Settings, State, Time};

use crate::instant_hub::InstantRail;

pub const POLICY: &str = r#"{"maxPerDayWei": "1000000eth", "requireApprovalOverWei": "never"}"#;
const PAYEES: usize = 5000;

pub struct Filled {
    dir: tempfile::TempDir,
    pub records: usize,
}

pub fn payee(index: usize) -> String {
    format!("{:#x}", Address::from_word(Digest::of((index % PAYEES).to_be_bytes()).0.into()))
}

impl Filled {
    /// With every record inside the last 24 hours.
    pub fn new(mode: Mode, records: usize) -> Self {
        Self::spanning(mode, records, 20)
    }

    /// On a dry run each record is an allowed payment; a live payment takes four.
    pub fn spanning(mode: Mode, records: usize, hours: u64) -> Self {
        let span_seconds = hours * 3600;
        let filled = Self { dir: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), records };
        let mut settings = Settings::of_home(&filled.home()).unwrap();
        settings.home.create_policy(POLICY).unwrap();
        let start = Time::now().minus_seconds(span_seconds).ms();
        let now = Arc::new(AtomicU64::new(start));
        let clock = Arc::clone(&now);
        settings.clock = Arc::new(move || Time::from_ms(clock.load(Ordering::Relaxed)));
        let request = |index: usize, of: usize| {
            now.store(start + span_seconds * 1000 * index as u64 / of as u64, Ordering::Relaxed);
            let purpose =
                Purpose::new(format!("agent-{}", index % 8), Some("monthly invoice"), Some(&index.to_string()));
            Request::transfer(8453, payee(index), (1_000_000 + index % 997).to_string()).because(purpose)
        };
        if mode == Mode::DryRun {
            let gate = Gate::open(settings).unwrap();
            for first in (0..records).step_by(100) {
                let requests: Vec<_> = (first..records.min(first + 100)).map(|index| request(index, records)).collect();
                assert!(
                    gate.propose_all(&requests).unwrap().iter().all(|outcome| outcome.payment.state == State::Reserved)
                );
            }
        } else {
            let gate = Gate::with_rail(settings, Arc::new(InstantRail)).unwrap();
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            for index in 0..records / 4 {
                let outcome = runtime.block_on(gate.pay(&request(index, records / 4))).unwrap();
                assert_eq!(outcome.payment.state, State::Settled);
            }
        }
        crate::timing::succeed(&mut filled.command(&["policy", "check"]));
        filled
    }

    /// With no history.
    pub fn on_postgres(url: &str) -> Self {
        let filled = Self { dir: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), records: 0 };
        Settings::of_home(&filled.home()).unwrap().home.create_policy(POLICY).unwrap();
        let mut config = std::fs::File::options()
            .create_new(true)
            .write(true)
            .mode(0o600)
            .open(filled.home().join("config.toml"))
            .unwrap();
        writeln!(config, "ledger = {url:?}").unwrap();
        filled
    }

    pub fn home(&self) -> PathBuf {
        self.file("home")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spendgate"));
        command.args(args).current_dir(self.dir.path()).env_clear();
        command.env("SPENDGATE_HOME", self.home()).env("KEEPERHUB_API_URL", "http://127.0.0.1:9");
        command
    }
}
