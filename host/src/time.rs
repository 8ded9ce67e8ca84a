//! Instants to the millisecond, and the clock that the gate reads.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;

use crate::json::serde_as_text;

/// An instant, written like `2026-07-27T12:08:19.360Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The start of the year 9999, where sums saturate.
    const LAST_MS: u64 = 253_370_764_800_000;

    /// The system's time.
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// From Unix milliseconds.
    pub fn from_ms(ms: u64) -> Self {
        Self(ms.min(Self::LAST_MS))
    }

    /// In Unix milliseconds.
    pub fn ms(self) -> u64 {
        self.0
    }

    /// In whole Unix seconds.
    pub fn seconds(self) -> u64 {
        self.0 / 1000
    }

    /// This much later.
    pub fn plus_seconds(self, seconds: u64) -> Self {
        Self::from_ms(self.0.saturating_add(seconds.saturating_mul(1000)))
    }

    /// This much earlier.
    pub fn minus_seconds(self, seconds: u64) -> Self {
        Self(self.0.saturating_sub(seconds.saturating_mul(1000)))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_ms(u64::try_from(timestamp.as_millisecond()).unwrap_or(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timestamp = Timestamp::from_millisecond(self.0.cast_signed());
        write!(f, "{:.3}", timestamp.map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let timestamp = text.parse::<Timestamp>();
        timestamp.map(Self::from).map_err(|_| format!("`{text}` is not a time; write it like 2027-01-31T12:00:00Z"))
    }
}

serde_as_text!(Time);

/// A source of the time. It may jump either way: the ledger's own time never runs backwards.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;
