//! A throwaway machine: a home, a working directory apart from it, and the binary to run there.
//!
//! With `TEST_POSTGRES_URL` set, each keeps its ledgers in a schema of its own on that server.

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;
use spendgate::{Flags, Home, Settings, Time, Uuid};

pub struct Site {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub work: PathBuf,
    /// The URL of its ledgers, unless they are files.
    pub database: Option<String>,
}

thread_local!(static ON_FILES: Cell<bool> = const { Cell::new(false) });

/// Until it is dropped, this test's sites keep their ledgers in files.
pub struct OnFiles;

/// For a test of SQLite's files or a home's own. tests/postgres has the like for a database.
pub fn on_files() -> OnFiles {
    ON_FILES.set(true);
    OnFiles
}

impl Drop for OnFiles {
    fn drop(&mut self) {
        ON_FILES.set(false);
    }
}

/// The URL of an unused schema, if the suite is running on PostgreSQL.
pub fn new_database() -> Option<String> {
    let url = std::env::var("TEST_POSTGRES_URL").ok()?;
    Some(format!("{url}{}schema=site_{}", if url.contains('?') { '&' } else { '?' }, Uuid::now_v7().simple()))
}

/// A finished run of the binary.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A clock that a test moves, for gates opened through the library.
#[derive(Clone)]
pub struct Dial(Arc<AtomicU64>);

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

impl Site {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().canonicalize().unwrap();
        let (home, work) = (real.join("home"), real.join("work"));
        fs::create_dir(&work).unwrap();
        // All sites share compiled modules, which take longer to make than most tests take to run.
        let cache = Home::open(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")).unwrap();
        std::os::unix::fs::symlink(cache.dir(), Home::open(&home).unwrap().dir().join("cache")).unwrap();
        Self { _root: root, home, work, database: new_database().filter(|_| !ON_FILES.get()) }
    }

    /// A site whose home holds this policy, and so is pinned.
    pub fn with_policy(policy: &Value) -> Self {
        let site = Self::new();
        fs::write(site.home.join("policy.json"), policy.to_string()).unwrap();
        site
    }

    /// Writes a file in the working directory and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// The binary with these arguments, and with KeeperHub's address set to a closed loopback port.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spendgate"));
        command.args(args).current_dir(&self.work).env_clear();
        command.env("SPENDGATE_HOME", &self.home).env("KEEPERHUB_API_URL", "http://127.0.0.1:9");
        command.envs(self.database.iter().map(|url| ("SPENDGATE_LEDGER", url)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    /// Runs the binary with `input` on its stdin.
    pub fn pipe(&self, args: &[&str], input: impl AsRef<[u8]> + Send) -> Run {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_ref()));
            child.wait_with_output().unwrap().into()
        })
    }

    /// The home's settings for the library.
    pub fn own_settings(&self) -> Settings {
        let Some(url) = &self.database else { return Settings::of_home(&self.home).unwrap() };
        let variables = [("SPENDGATE_HOME", self.home.to_str().unwrap()), ("SPENDGATE_LEDGER", url)];
        Settings::load(&variables.into_iter().collect(), &Flags::default()).unwrap()
    }

    /// The same, on this clock.
    pub fn settings(&self, dial: &Dial) -> Settings {
        let (mut settings, dial) = (self.own_settings(), dial.clone());
        settings.clock = Arc::new(move || dial.now());
        settings
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Asserts that stdout or stderr has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no `{text}` in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

impl Dial {
    pub fn at(time: Time) -> Self {
        Self(Arc::new(time.ms().into()))
    }

    pub fn now(&self) -> Time {
        Time::from_ms(self.0.load(Ordering::SeqCst))
    }

    pub fn set(&self, time: Time) {
        self.0.store(time.ms(), Ordering::SeqCst);
    }

    pub fn advance(&self, seconds: u64) {
        self.set(self.now().plus_seconds(seconds));
    }
}
