//! A rail that keeps its own books, treats keys as KeeperHub does, and fails in every way that it can.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use spendgate::rail::{Diagnosis, Endpoint, Finding, KeeperHub, Nodes, Rail, Reply, async_trait};
use spendgate::{Action, Description, Digest, Parcel, Payment, Receipt, Uuid};
use tokio::time::Instant;

use super::machine::{self, Process, Step, chance, count, now_ms, pause, roll};
use super::model::Model;
use super::world::World;

const API_KEY: &str = "kh_simulated";
const LOCK_MS: u64 = 10 * 60_000;
const KEY_LIFE_MS: u64 = 24 * 3_600_000;
/// The longest that a request can be under way after its sender has given up.
const LATEST_ARRIVAL_MS: u64 = 50_000;

struct Execution {
    key: Uuid,
    pays: bool,
    /// When its request is answered. Its key is locked until then.
    answered_ms: u64,
    /// When its key executes again.
    forgotten_ms: u64,
    /// When its status is final, which for some is never shown.
    ends_ms: u64,
    is_shown: bool,
}

#[derive(Default)]
pub struct Books {
    /// The chance in 100 of each kind of trouble.
    pub trouble: u64,
    executions: Vec<Execution>,
    /// The latest execution under each key.
    keys: HashMap<Uuid, usize>,
    /// Requests that have yet to arrive: when, under which key, and for which outlay.
    under_way: Vec<(u64, Uuid, usize)>,
}

impl Books {
    /// Returns the reply, if there is one, and how long it takes.
    fn arrive(&mut self, model: &mut Model, at_ms: u64, key: Uuid, outlay: usize) -> (Reply, u64) {
        let taken = |id: usize, earlier| Reply::Taken {
            receipt: Receipt { execution_id: Some(id.to_string()), ..Receipt::default() },
            earlier,
        };
        if let Some(&id) = self.keys.get(&key).filter(|id| at_ms < self.executions[**id].forgotten_ms) {
            if at_ms < self.executions[id].answered_ms {
                return (Reply::Busy("in progress".to_owned()), 100);
            }
            count("rail replay");
            return (taken(id, true), 100);
        }
        let (pays, crashes) = (!chance(self.trouble), chance(self.trouble));
        let takes_ms = if chance(self.trouble / 2) { roll(20_000..720_000) } else { roll(1..6000) };
        let (answered_ms, forgotten_ms) = match at_ms + takes_ms {
            // No reply is stored, so the next request after the lock lapses executes again.
            _ if crashes => (at_ms + LOCK_MS, at_ms + LOCK_MS),
            answered_ms if !pays && chance(50) => (answered_ms, answered_ms),
            answered_ms => (answered_ms, answered_ms + KEY_LIFE_MS),
        };
        let ends_ms = at_ms + takes_ms + if chance(self.trouble) { roll(0..3_600_000) } else { 0 };
        let (id, is_shown) = (self.executions.len(), !chance(self.trouble / 2));
        self.executions.push(Execution { key, pays, answered_ms, forgotten_ms, ends_ms, is_shown });
        self.keys.insert(key, id);
        if pays {
            model.pays(outlay);
        }
        if crashes {
            count("rail crash");
            return (Reply::Lost("502".to_owned()), takes_ms);
        }
        (taken(id, false), takes_ms)
    }

    fn catch_up(&mut self, model: &mut Model) {
        self.under_way.sort();
        for (at_ms, key, outlay) in self.under_way.extract_if(.., |(at_ms, ..)| *at_ms <= now_ms()).collect::<Vec<_>>()
        {
            count("rail late arrival");
            self.arrive(model, at_ms, key, outlay);
        }
    }

    fn receive(&mut self, model: &mut Model, key: Uuid, outlay: usize) -> (Reply, u64) {
        self.catch_up(model);
        let lost = Reply::Lost("timed out".to_owned());
        let refusal = match chance(2 * self.trouble).then(|| roll(0..8)) {
            None => return self.arrive(model, now_ms(), key, outlay),
            Some(0..3) => return (lost, self.arrive(model, now_ms(), key, outlay).1),
            Some(3) => return (lost, roll(1..30_000)),
            Some(4) => {
                self.under_way.push((now_ms() + roll(1..LATEST_ARRIVAL_MS), key, outlay));
                return (lost, roll(1..2000));
            }
            // These come before the key is looked up, and so say nothing of other attempts.
            Some(5) => Reply::Refused("403".to_owned()),
            Some(6) => Reply::Throttled("429".to_owned()),
            Some(_) => Reply::NotYet("no connection".to_owned()),
        };
        model.refused(outlay);
        (refusal, roll(1..3000))
    }

    /// What someone who watches the wallet finds. None while anything may still happen under this key.
    pub fn truth(&mut self, model: &mut Model, key: Uuid) -> Option<bool> {
        self.catch_up(model);
        let own = || self.executions.iter().filter(|execution| execution.key == key);
        let is_over = self.under_way.iter().all(|(_, late, _)| *late != key)
            && own().all(|execution| execution.ends_ms <= now_ms());
        is_over.then(|| own().any(|execution| execution.pays))
    }
}

/// One process's way to the books.
pub struct Hub {
    world: Arc<World>,
    process: Process,
    /// Asked for how long it would resend, and for nothing else.
    real: KeeperHub,
}

impl Hub {
    pub fn new(world: Arc<World>, process: Process) -> Self {
        let real =
            KeeperHub::new(Endpoint::parse("url", "http://127.0.0.1:9").unwrap(), API_KEY.into(), Nodes::default());
        Self { world, process, real: real.unwrap() }
    }

    /// Waits, and returns whether the process is still there.
    async fn wait(&self, ms: u64) -> bool {
        if ms > 0 {
            machine::while_alive(self.process, pause(ms..ms + 1)).await;
        }
        machine::enter(Some(self.process));
        machine::step(Step::Network)
    }
}

#[async_trait]
impl Rail for Hub {
    async fn rehearse(&self, action: &Action, key: Uuid, _: Instant) -> Result<Parcel, String> {
        let trouble = self.world.state().books.trouble;
        if !self.wait(roll(0..8000)).await || chance(trouble / 2) {
            return Err("the simulation failed".to_owned());
        }
        let number = self.world.state().model.rehearsed(self.process, key, action);
        let account = Digest::of(format!("spendgate keeperhub account\n{API_KEY}"));
        Ok(Parcel { account, route: number.to_string(), key, body: body(key), wallet: None })
    }

    async fn pace(&self, _: Instant) -> Result<(), String> {
        let trouble = self.world.state().books.trouble;
        let is_throttled = chance(trouble);
        self.wait(if is_throttled { roll(1..20_000) } else { 0 }).await;
        if is_throttled && chance(20) { Err("the rate limit is reached".to_owned()) } else { Ok(()) }
    }

    fn resend_seconds(&self, parcel: &Parcel) -> Option<u64> {
        self.real.resend_seconds(parcel)
    }

    async fn send(&self, parcel: &Parcel) -> Reply {
        let dead = || Reply::Lost("the process is dead".to_owned());
        if !self.wait(0).await {
            return dead();
        }
        let (reply, takes_ms) = {
            let state = &mut *self.world.state();
            state.model.require(parcel.body == body(parcel.key), || format!("{parcel:?} is not what was rehearsed"));
            let Some(outlay) = state.model.sent(self.process, parcel.key, parcel.route.parse().unwrap()) else {
                return dead();
            };
            state.books.receive(&mut state.model, parcel.key, outlay)
        };
        if self.wait(takes_ms).await { reply } else { dead() }
    }

    async fn observe(&self, payment: &Payment, _: Instant) -> (Finding, Receipt) {
        let is_alive = self.wait(roll(0..500)).await;
        let state = &mut *self.world.state();
        state.books.catch_up(&mut state.model);
        let execution =
            &state.books.executions[payment.receipt.execution_id.as_ref().unwrap().parse::<usize>().unwrap()];
        let finding = if !is_alive || !execution.is_shown {
            Finding::Unknowable("unconfirmed, with no hash".to_owned())
        } else if now_ms() < execution.ends_ms || chance(state.books.trouble) {
            Finding::Pending("running".to_owned(), Duration::from_secs(roll(2..30)))
        } else {
            state.model.told(execution.key, execution.pays);
            if execution.pays { Finding::Paid } else { Finding::Unpaid("reverted".to_owned()) }
        };
        (finding, Receipt::default())
    }

    async fn diagnose(&self, _: &Description) -> Vec<Diagnosis> {
        Vec::new()
    }
}

fn body(key: Uuid) -> String {
    format!("the transfer under {key}")
}
