//! One seed's run, from an empty home to the audit of its ledger.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;
use spendgate::{Bundle, Contents, Event, Gate, Home, Mode, PrivateKey, Replay, Settings, Trust};

use super::fleet::Fleet;
use super::hub::Books;
use super::machine::{self, Process, chance, count, pick, roll};
use super::model::Model;
use super::terms::{DAY_SECONDS, Rules};
use super::{Tally, agents, operator};

const REQUESTS: u64 = 300;

pub struct World {
    home: PathBuf,
    pub approvers: [PrivateKey; 2],
    /// Present if the home takes signed bundles.
    signer: Option<PrivateKey>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub model: Model,
    pub books: Books,
    requests: u64,
}

impl World {
    fn new(home: PathBuf) -> Self {
        let cache = Home::open(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")).unwrap();
        std::os::unix::fs::symlink(cache.dir(), Home::open(&home).unwrap().dir().join("cache")).unwrap();
        let key = || PrivateKey::generate().unwrap();
        let world = Self { home, approvers: [key(), key()], signer: chance(15).then(key), state: Mutex::default() };
        if let Some(signer) = &world.signer {
            spendgate::set_trust(&world.settings(None), |_| Trust::new([signer.public()], 1)).unwrap();
        }
        world.swap();
        world
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// None for the operator's own.
    pub fn settings(&self, process: Option<Process>) -> Settings {
        let mut settings = Settings::of_home(&self.home).unwrap();
        settings.rail = Some("keeperhub".parse().unwrap());
        settings.clock = Arc::new(move || machine::clock(process));
        settings
    }

    fn desk(&self) -> Gate {
        machine::enter(None);
        let settings = self.settings(None);
        Gate::inspect(settings.clone(), settings.location(Mode::Live).unwrap()).unwrap()
    }

    fn wants_requests(&self) -> bool {
        let state = self.state();
        state.requests < REQUESTS && state.model.broken.is_none()
    }

    pub fn take_request(&self) -> bool {
        self.wants_requests().then(|| self.state().requests += 1).is_some()
    }

    /// Puts another policy in force.
    pub fn swap(&self) {
        count("operator swap");
        let rules = Rules::any(self.state().model.rules.len() as u64 + 1);
        let document = rules.document(&self.approvers.each_ref().map(|key| key.public().to_string()));
        let next = self.home.join("next");
        if let Some(signer) = &self.signer {
            let mut bundle = Bundle::build(Contents::standard(document), "ops", rules.version, None, None).unwrap();
            bundle.sign(signer);
            bundle.write(&next).unwrap();
            spendgate::install(&self.settings(None), &next).unwrap();
        } else {
            fs::write(&next, document).unwrap();
            fs::rename(next, self.home.join("policy.json")).unwrap();
        }
        self.state().model.rules.push(rules);
    }

    /// Runs the machine until the power fails, and loses what was not synced.
    fn boot(self: &Arc<Self>, fault_rate: f64, work: impl AsyncFnOnce(&Fleet, &Gate)) {
        let (fleet, desk) = (Fleet::new(Arc::clone(self)), self.desk());
        let log = format!("{}-wal", desk.location().path.display());
        let kept_bytes = machine::boot(fault_rate, (fleet, desk), async |(fleet, desk)| work(fleet, desk).await);
        if let (Some(kept_bytes), Ok(log)) = (kept_bytes, fs::File::options().write(true).open(log)) {
            log.set_len(kept_bytes.min(log.metadata().unwrap().len())).unwrap();
        }
    }

    /// With the faults over, every payment must end, and every budget come free.
    async fn wind_up(&self, fleet: &Fleet, desk: &Gate) {
        self.state().books.trouble = 0;
        machine::set_clock_behind(0);
        operator::set_frozen(self, desk, false);
        fleet.ask(async |gate| gate.reconcile(Duration::from_secs(60)).await).await;
        tokio::time::sleep(Duration::from_secs(2 * 3600)).await;
        for _ in 0..10 {
            desk.status(usize::MAX).unwrap().open.iter().for_each(|payment| operator::resolve(self, desk, payment));
            machine::pause(1000..2000).await;
        }
        machine::leap(8 * DAY_SECONDS);
        let status = desk.status(1).unwrap();
        let is_free = status.open.is_empty() && status.budgets.iter().all(|budget| budget.used.total.0.is_zero());
        self.state().model.require(is_free, || format!("budget is still taken after a quiet week: {status:?}"));
    }

    /// Verifies the ledger, re-runs its decisions and returns how many payments it has.
    fn audit(&self) -> u64 {
        let (desk, mut ids, mut wrong) = (self.desk(), Vec::new(), None);
        let home = &desk.settings().home;
        let mut replay = Replay::new(home.sandbox().unwrap(), |version| Ok(home.kept(version)?.map(Arc::new)));
        let verification = desk.verify(|_, entry| {
            let Some(record) = entry.record else { return Ok(()) };
            ids.extend(record.id.filter(|_| matches!(record.event, Event::Proposed(_))));
            wrong = wrong.take().or(replay.check(record)?);
            Ok(())
        });
        let (flaw, model) = (verification.unwrap().flaw.or(wrong), &mut self.state().model);
        model.require(flaw.is_none(), || format!("anyone can check: {flaw:?}"));
        model.audit(&ids.iter().map(|id| (*id, desk.payment(*id).unwrap().unwrap())).collect::<BTreeMap<_, _>>());
        ids.len() as u64
    }
}

/// What happened, or the promise that was broken. It must have its thread to itself.
pub fn run(seed: u64) -> Result<Tally, String> {
    machine::build(seed);
    let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let world = Arc::new(World::new(root.path().join("home")));
    // Until the ledger has a record, no clock is behind it.
    [true, false].into_iter().for_each(|is_frozen| operator::set_frozen(&world, &world.desk(), is_frozen));
    world.state().books.trouble = pick(&[3, 10, 20, 30]).unwrap();
    let (fault_rate, agents) = (pick(&[0.001, 0.004, 0.012]).unwrap(), roll(3..9));
    while world.wants_requests() {
        world.boot(fault_rate, async |fleet, desk| {
            tokio::select! {
                biased;
                _ = join_all((0..agents).map(|_| agents::act(fleet))) => {}
                () = operator::act(fleet, desk) => {}
            }
        });
    }
    world.boot(0.0, async |fleet, desk| world.wind_up(fleet, desk).await);
    let payments = world.audit();
    let totals = [("seeds", 1), ("requests", REQUESTS), ("payments", payments)];
    let tally = machine::tally().into_iter().chain(totals.map(|(what, count)| (what.to_owned(), count))).collect();
    let broken = world.state().model.broken.take();
    broken.map_or(Ok(tally), |broken| Err(format!("{broken}. Its home is kept in {}", root.keep().display())))
}
