//! Admitting requests that arrive together in one transaction, with one write to disk.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Gate;
use super::pay::{Admitted, Wish};
use crate::error::{Error, Result};
use crate::request::Request;

/// Bounds how long one transaction keeps other processes waiting.
const MOST_REQUESTS: usize = 512;

/// After this long with no request, the next has nothing to share a commit with, and waking the
/// thread would only delay it.
const QUIET: Duration = Duration::from_millis(5);
const FAULT_LASTS: Duration = Duration::from_secs(15);

struct Queued {
    gate: Gate,
    request: Request,
    wish: Wish,
    answer: oneshot::Sender<Result<Admitted>>,
}

/// The queue of the thread that commits, once there is one.
#[derive(Default)]
pub(super) struct Group {
    queue: OnceLock<mpsc::Sender<Queued>>,
    /// The fault that ended the last commit, and when.
    fault: Mutex<Option<(Instant, Error)>>,
    /// When the last request came. One that commits for itself keeps this locked meanwhile.
    last_arrival: Mutex<Option<Instant>>,
}

impl Group {
    fn fault(&self) -> MutexGuard<'_, Option<(Instant, Error)>> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the commit ended in a fault.
    fn note<T>(&self, committed: &Result<T>) -> bool {
        let fault = committed.as_ref().err().filter(|error| matches!(error, Error::Fault(_)));
        *self.fault() = fault.map(|fault| (Instant::now(), fault.clone()));
        fault.is_some()
    }

    /// Fails for a while after a commit has. Nothing short of a write shows that a disk is full.
    pub(super) fn check_last_commit(&self) -> Result<()> {
        self.fault().clone().filter(|(at, _)| at.elapsed() < FAULT_LASTS).map_or(Ok(()), |(_, fault)| Err(fault))
    }
}

impl Gate {
    /// From now on, [`Self::pay`] and [`Self::propose_grouped`] queue their requests for one thread,
    /// which commits all that have gathered at once. Each is still durable before it is answered.
    pub fn group_commits(&self) {
        self.0.group.queue.get_or_init(|| {
            self.core().ledger.expect_load();
            let (sender, queue) = mpsc::channel();
            std::thread::spawn(move || {
                while let Ok(first) = queue.recv() {
                    commit(std::iter::once(first).chain(queue.try_iter()).take(MOST_REQUESTS).collect(), &queue);
                }
            });
            sender
        });
    }

    pub(super) async fn admit_grouped(&self, request: &Request, wish: Wish) -> Result<Admitted> {
        self.vet(request)?;
        let Some(queue) = self.0.group.queue.get() else { return self.admit_one(request, wish) };
        if let Ok(mut last) = self.0.group.last_arrival.try_lock()
            && last.replace(Instant::now()).is_some_and(|last| last.elapsed() > QUIET)
            && self.0.core.try_lock().is_ok()
        {
            let admitted = self.admit_one(request, wish);
            self.0.group.note(&admitted);
            return admitted;
        }
        let (answer, answered) = oneshot::channel();
        drop(queue.send(Queued { gate: self.clone(), request: request.clone(), wish, answer }));
        answered.await.map_err(|_| Error::Fault("the thread that commits has stopped".to_owned()))?
    }
}

fn commit(mut group: Vec<Queued>, later: &mpsc::Receiver<Queued>) {
    // A caller that has left would not drive what was reserved for it.
    group.retain(|queued| !queued.answer.is_closed());
    let Some(gate) = group.first().map(|queued| queued.gate.clone()) else { return };
    let admitted = gate.admit_all(group.iter().map(|queued| (&queued.request, queued.wish)));
    if gate.0.group.note(&admitted) {
        // These have waited for the same locked database, and need not wait as long again.
        group.extend(later.try_iter());
    }
    match admitted {
        Ok(admitted) => group.into_iter().zip(admitted).for_each(|(queued, own)| drop(queued.answer.send(own))),
        // Nothing was kept, and the refusal may be one request's alone.
        Err(Error::Refused { .. }) if group.len() > 1 => {
            group.into_iter().for_each(|queued| drop(queued.answer.send(gate.admit_one(&queued.request, queued.wish))));
        }
        Err(error) => group.into_iter().for_each(|queued| drop(queued.answer.send(Err(error.clone())))),
    }
}
