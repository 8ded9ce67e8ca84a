//! Bounding the disk that an agent can fill with requests that come to nothing.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::Gate;
use crate::error::{Error, Result};
use crate::time::Time;

/// The code of the refusal that an agent gets while it is paused.
pub const LOOPING: &str = "too_many_refusals";
/// What [`Gate::limit_refusals`] is usually given: some 20,000 blocked payments.
pub const REFUSAL_BYTES_PER_DAY: u64 = 32 << 20;
const DAY_MS: u64 = 86_400_000;

#[derive(Default)]
pub(super) struct Loops {
    bytes_per_day: OnceLock<u64>,
    /// When each agent will have its whole allowance back.
    whole_at: Mutex<HashMap<String, Time>>,
}

impl Loops {
    fn whole_at(&self) -> MutexGuard<'_, HashMap<String, Time>> {
        self.whole_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    /// Lets each agent add this many bytes of blocks, holds, failures and replays to the ledger at
    /// once, and as many again each day. Past that its new requests are turned away unrecorded. The count is this
    /// process's own.
    pub fn limit_refusals(&self, bytes_per_day: u64) {
        self.0.loops.bytes_per_day.get_or_init(|| bytes_per_day.max(1));
    }

    pub(super) fn check_not_looping(&self, agent: &str) -> Result<()> {
        let Some(whole_at) = self.0.loops.whole_at().get(agent).copied() else { return Ok(()) };
        match whole_at.ms().saturating_sub((self.settings().clock)().ms()).saturating_sub(DAY_MS).div_ceil(1000) {
            0 => Ok(()),
            seconds => Err(Error::refused(
                LOOPING,
                format!(
                    "too many of this agent's requests were blocked, held or repeated, so this one was not looked at; stop looping, and try again in {seconds} seconds"
                ),
            )),
        }
    }

    /// Notes records that moved no payment forward.
    pub(super) fn note_waste(&self, agent: &str, bytes: usize) {
        let Some(bytes_per_day) = self.0.loops.bytes_per_day.get() else { return };
        let (now, mut all) = ((self.settings().clock)(), self.0.loops.whole_at());
        let whole_at = all.entry(agent.to_owned()).or_default();
        *whole_at = Time::from_ms(now.max(*whole_at).ms() + (bytes as u64).saturating_mul(DAY_MS) / bytes_per_day);
    }
}
