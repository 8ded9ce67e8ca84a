//! Which agent is asking, and whether it has asked too much.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use governor::{DefaultDirectRateLimiter, Quota};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::App;
use super::failure::Failure;
use crate::home::Roster;

/// How many seconds' worth of requests an agent can make at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// With this many of its requests unanswered, an agent has its share of the queue.
const MOST_UNANSWERED: usize = 256;
/// How many of an agent's reads are at a node at once. Each takes a connection, as payments do.
const MOST_READS: usize = 16;
/// A request that searches the ledger counts as this many.
const SEARCH_COST: NonZeroU32 = NonZeroU32::new(100).unwrap();

/// Where a request's agent is left for the log.
pub(super) type Named = Arc<OnceLock<Arc<str>>>;

struct Share {
    rate: DefaultDirectRateLimiter,
    unanswered: Arc<Semaphore>,
    searching: Arc<tokio::sync::Mutex<()>>,
    reading: Semaphore,
}

type Shares = HashMap<Arc<str>, Arc<Share>>;

pub(super) struct Callers {
    per_second: NonZeroU32,
    known: Mutex<(Roster, Shares)>,
}

impl Callers {
    pub(super) fn new(per_second: u32) -> Self {
        Self { per_second: NonZeroU32::new(per_second).unwrap_or(NonZeroU32::MIN), known: Mutex::default() }
    }

    fn burst(&self) -> NonZeroU32 {
        self.per_second.saturating_mul(BURST_SECONDS)
    }
}

/// An agent whose token works and whose request is within its limits. A route gets an agent's name
/// from this and from nowhere else.
pub(super) struct Caller {
    pub name: Arc<str>,
    share: Arc<Share>,
    _turn: OwnedSemaphorePermit,
}

fn too_fast(message: String) -> Failure {
    Failure::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message + "; this one was not looked at")
}

impl Caller {
    /// Charges for a request that holds the ledger for longer than a payment does, and waits for
    /// the agent's last such request to end, so that other agents get their turn between them.
    pub(super) async fn search(&self, app: &App) -> Result<OwnedMutexGuard<()>, Failure> {
        self.charge(app, SEARCH_COST)?;
        Ok(Arc::clone(&self.share.searching).lock_owned().await)
    }

    /// Waits for a turn to have a read passed to a node.
    pub(super) async fn reading(&self) -> Option<SemaphorePermit<'_>> {
        self.share.reading.acquire().await.ok()
    }

    /// Counts a request as `cost` more.
    pub(super) fn charge(&self, app: &App, cost: NonZeroU32) -> Result<(), Failure> {
        let per_second = app.callers.per_second;
        match self.share.rate.check_n(cost.min(app.callers.burst())) {
            Ok(Ok(())) => Ok(()),
            _ => Err(too_fast(format!("this agent is past its limit of {per_second} requests a second"))),
        }
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Failure> {
        let unknown = |message| Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| unknown("send an agent's token as `Authorization: Bearer TOKEN`"))?;
        let (name, share) = {
            let (roster, shares) = &mut *app.callers.known.lock().unwrap_or_else(PoisonError::into_inner);
            let name = roster.name_of(&app.gate.settings().home, token.trim())?;
            let name = name.ok_or_else(|| unknown("the token is unknown, or was revoked"))?;
            let share = shares.entry(Arc::clone(&name)).or_insert_with(|| {
                let quota = Quota::per_second(app.callers.per_second).allow_burst(app.callers.burst());
                Arc::new(Share {
                    rate: governor::RateLimiter::direct(quota),
                    unanswered: Semaphore::new(MOST_UNANSWERED).into(),
                    searching: Arc::default(),
                    reading: Semaphore::new(MOST_READS),
                })
            });
            (name, Arc::clone(share))
        };
        parts.extensions.get::<Named>().map(|named| named.get_or_init(|| Arc::clone(&name)));
        let turn = Arc::clone(&share.unanswered).try_acquire_owned();
        let turn = turn.map_err(|_| too_fast(format!("this agent has {MOST_UNANSWERED} requests unanswered")))?;
        let caller = Self { name, share, _turn: turn };
        caller.charge(app, NonZeroU32::MIN).map(|()| caller)
    }
}
