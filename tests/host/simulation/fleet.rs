//! The gates that share the ledger, each a process that is started again when it has died.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use spendgate::{Error, Gate, Result};

use super::hub::Hub;
use super::machine::{self, Process, chance, count, roll};
use super::world::World;

const GATES: u64 = 3;

pub struct Fleet {
    pub world: Arc<World>,
    gates: Mutex<[Option<(Process, Gate)>; GATES as usize]>,
}

impl Fleet {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, gates: Mutex::default() }
    }

    fn any(&self) -> Option<(Process, Gate)> {
        let slot = &mut self.gates.lock().unwrap()[usize::try_from(roll(0..GATES)).unwrap()];
        slot.take_if(|(process, _)| machine::is_dead(*process));
        if slot.is_none() && !machine::is_off() {
            let process = machine::start_process();
            let mut settings = self.world.settings(Some(process));
            settings.wait = Duration::from_secs(machine::pick(&[5, 50, 50]).unwrap());
            machine::enter(Some(process));
            let opened = Gate::with_rail(settings, Arc::new(Hub::new(Arc::clone(&self.world), process)));
            let gate = self.excuse(process, opened)?;
            if chance(30) {
                let gate = gate.clone();
                tokio::spawn(machine::while_alive(process, async move { gate.attend(Duration::from_secs(200)).await }));
            }
            *slot = Some((process, gate));
        }
        slot.clone()
    }

    /// Asks any gate. None if it refuses, fails or dies.
    pub async fn ask<T>(&self, ask: impl AsyncFnOnce(Gate) -> Result<T>) -> Option<T> {
        let (process, gate) = self.any()?;
        machine::enter(Some(process));
        self.excuse(process, machine::while_alive(process, ask(gate)).await?)
    }

    /// A gate may refuse, and may fail for a disk's reasons. It may never find its ledger damaged.
    fn excuse<T>(&self, process: Process, result: Result<T>) -> Option<T> {
        match &result {
            Ok(_) => {}
            Err(Error::Refused { code, .. }) => count(&format!("refusal {code}")),
            Err(Error::Fault(cause))
                if (machine::failed_steps(process) > 0 || machine::is_dead(process))
                    && ["disk", "os error 5", "os error 28"].iter().any(|word| cause.contains(word)) => {}
            Err(error) => self.world.state().model.require(false, || format!("a gate failed with: {error}")),
        }
        result.ok()
    }
}
