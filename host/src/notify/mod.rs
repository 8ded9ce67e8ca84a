//! Telling people what needs them, through a signed webhook.
//!
//! Notifications are derived from the ledger's records by a reader with a connection of its own, so
//! no payment waits for one. Each is stored before it is sent and forgotten once it is accepted: a
//! crash may repeat one, under the same id, and loses none.

mod budgets;
mod notice;
mod outbox;
mod reader;
mod webhook;

use std::time::Duration;

use notice::Notice;
use outbox::Outbox;
use reader::Reader;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
pub use webhook::{Config, Webhook};

use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::home::Settings;
use crate::ledger::Location;
use crate::time::Time;

const CURSOR: &str = "webhook";
const POLL: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(5);

/// How long a notification is worth sending.
const SHELF_SECONDS: u64 = 3 * 86_400;

/// One attempt to deliver a notification.
#[derive(Clone, Debug, Serialize)]
pub struct Attempt {
    /// Its `webhook-id`.
    pub id: String,
    /// Its type, such as `payment.held`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// None if the receiver accepted it.
    pub error: Option<String>,
}

/// All that outlives the process.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Cursor {
    reader: Reader,
    outbox: Outbox,
}

/// Delivers one ledger's notifications, taking turns with any other process that does.
pub struct Notifier {
    gate: Gate,
    webhook: Webhook,
    surveyed_at: Option<Instant>,
}

impl Notifier {
    /// It blocks on this gate's connection, so the gate should not be one that pays.
    pub fn new(gate: Gate) -> Result<Self> {
        Ok(Self { webhook: Webhook::of(gate.settings())?, gate, surveyed_at: None })
    }

    /// Reads the new records and tries each notification that is due, once. On its first turn all
    /// are due, since the receiver or the settings may have been mended.
    ///
    /// Returns how many have yet to be accepted, or None if another process has the turn.
    pub async fn deliver(&mut self, mut report: impl FnMut(Attempt)) -> Result<Option<usize>> {
        let Some(_turn) = self.gate.turn(CURSOR)? else { return Ok(None) };
        // An unreadable cursor must not silence the gate for good.
        let mut stored = self.gate.cursor(CURSOR)?.and_then(|json| serde_json::from_str::<Cursor>(&json).ok());
        let mut cursor = match &stored {
            Some(cursor) => cursor.clone(),
            None => Cursor { reader: Reader::since_configured(&self.gate)?, outbox: Outbox::default() },
        };
        if self.surveyed_at.is_none() {
            cursor.outbox.hurry();
        }
        let mut tried = Vec::new();
        loop {
            // Read before each attempt, so that what is urgent overtakes a backlog.
            self.read(&mut cursor)?;
            self.store(&cursor, &mut stored)?;
            let Some(letter) = cursor.outbox.next(self.now(), &tried).cloned() else {
                return Ok(Some(cursor.outbox.waiting()));
            };
            let failure = self.webhook.post(&letter.id, &letter.body).await.err();
            cursor.outbox.attempted(&letter.id, failure.as_ref(), self.now());
            self.store(&cursor, &mut stored)?;
            tried.extend(failure.as_ref().map(|_| letter.id.clone()));
            report(Attempt { id: letter.id, kind: letter.kind.name(), error: failure.map(|failure| failure.cause) });
        }
    }

    fn now(&self) -> Time {
        (self.gate.settings().clock)()
    }

    fn read(&mut self, Cursor { reader, outbox }: &mut Cursor) -> Result<()> {
        let (now, per_hour) = (self.now(), self.webhook.per_hour());
        let surveys = self.surveyed_at.is_none_or(|at| at.elapsed() >= budgets::SURVEY_EVERY);
        let address = |notice: Notice| notice.sent_by(self.gate.public_key(), self.gate.location().mode);
        reader.read(&self.gate, now, surveys, &mut |notice| outbox.offer(address(notice), now, per_hour))?;
        outbox.tidy(now, address);
        if surveys {
            self.surveyed_at = Some(Instant::now());
        }
        Ok(())
    }

    fn store(&self, cursor: &Cursor, stored: &mut Option<Cursor>) -> Result<()> {
        if stored.as_ref() != Some(cursor) {
            self.gate.set_cursor(CURSOR, &crate::json::value(cursor).to_string())?;
            *stored = Some(cursor.clone());
        }
        Ok(())
    }
}

/// Delivers one ledger's notifications whenever no other process does, until it is dropped. It
/// blocks its thread while it reads.
pub async fn follow(settings: Settings, location: Location, mut report: impl FnMut(Result<Attempt>)) {
    loop {
        let Err(fault) = until_fault(&settings, &location, |attempt| report(Ok(attempt))).await;
        report(Err(fault));
        tokio::time::sleep(PAUSE_AFTER_FAULT).await;
    }
}

async fn until_fault(
    settings: &Settings,
    location: &Location,
    mut report: impl FnMut(Attempt),
) -> Result<std::convert::Infallible> {
    let mut notifier = Notifier::new(Gate::inspect(settings.clone(), location.clone())?)?;
    loop {
        notifier.deliver(&mut report).await?;
        tokio::time::sleep(POLL).await;
    }
}

/// Delivers the gate's notifications from a thread of their own, until it is dropped.
pub async fn run(gate: Gate) {
    let (_running, dropped) = tokio::sync::oneshot::channel::<()>();
    if gate.settings().webhook.is_some() {
        let (settings, location) = (gate.settings().clone(), gate.location().clone());
        std::thread::spawn(move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async {
                tokio::select! {
                    () = follow(settings, location, log) => {}
                    _ = dropped => {}
                }
            }),
            Err(error) => log(Err(Error::Fault(format!("the runtime cannot start: {error}")))),
        });
    }
    std::future::pending().await
}

fn log(attempt: Result<Attempt>) {
    match attempt {
        Ok(Attempt { id, kind, error: None }) => tracing::info!(id, kind, "notified"),
        Ok(Attempt { id, kind, error: Some(error) }) => tracing::warn!(id, kind, error, "a notification failed"),
        Err(error) => tracing::error!(%error, "notifications cannot be read"),
    }
}
