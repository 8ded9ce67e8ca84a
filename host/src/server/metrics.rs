//! `/healthz` and `/metrics`. They need no token, so they name no agent, payee or amount.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::App;
use super::failure::Failure;
use crate::error::{Error, Result};
use crate::gate::Pulse;

/// Anyone who can reach the port can ask, so the ledger is looked at no more often than this.
const PULSE_LASTS: Duration = Duration::from_millis(250);
const PULSE_PATIENCE: Duration = Duration::from_secs(10);
const LOGGED_PER_SECOND: NonZeroU32 = NonZeroU32::new(5).unwrap();
const LOGGED_AT_ONCE: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

pub(super) struct Metrics {
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
    /// For requests that failed, and for the others.
    logged: [DefaultDirectRateLimiter; 2],
    pulse: Mutex<Option<(Instant, Result<Pulse>)>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 10)),
            logged: [(); 2]
                .map(|()| RateLimiter::direct(Quota::per_second(LOGGED_PER_SECOND).allow_burst(LOGGED_AT_ONCE))),
            pulse: Mutex::default(),
        }
    }
}

impl Metrics {
    pub(super) fn count_request(&self, route: &str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&[("route", route.to_owned()), ("status", status.as_str().to_owned())]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    /// Whether the log has room for another request.
    pub(super) fn may_log(&self, failed: bool) -> bool {
        let [failures, others] = &self.logged;
        if failed { failures } else { others }.check().is_ok()
    }
}

async fn pulse(app: &App) -> Result<Pulse> {
    let app = App::clone(app);
    let taken = tokio::task::spawn_blocking(move || {
        match &mut *app.metrics.pulse.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((at, pulse)) if at.elapsed() < PULSE_LASTS => pulse.clone(),
            last => {
                let pulse = app.gate.pulse();
                last.insert((Instant::now(), pulse)).1.clone()
            }
        }
    });
    let taken = tokio::time::timeout(PULSE_PATIENCE, taken)
        .await
        .map_err(|_| Error::Fault("the ledger does not answer".to_owned()))?;
    taken.map_err(|error| Error::Fault(error.to_string()))?
}

/// Fails while the ledger or the policy cannot be used. A frozen gate is healthy.
pub(super) async fn health(State(app): State<App>) -> Result<impl IntoResponse, Failure> {
    let unwell = |error: Error| {
        Failure::new(
            StatusCode::SERVICE_UNAVAILABLE,
            error.code(),
            "the gate cannot decide; `spendgate doctor` says why",
        )
    };
    let pulse = pulse(&app).await.map_err(unwell)?;
    Ok(Json(json!({ "ok": true, "frozen": pulse.frozen })))
}

pub(super) async fn serve(State(app): State<App>) -> Result<impl IntoResponse, Failure> {
    let pulse = pulse(&app).await;
    let mut registry = Registry::with_prefix("spendgate");
    registry.register("requests", "Requests answered", app.metrics.requests.clone());
    registry.register("request_duration_seconds", "Time to an answer", app.metrics.seconds.clone());
    let decisions = Family::<[(&str, &str); 1], Counter>::default();
    for (result, count) in app.gate.tally() {
        decisions.get_or_create(&[("result", result)]).inc_by(count);
    }
    registry.register("decisions", "Requests judged or replayed by this process", decisions);
    let mut gauge = |name, help, value: u64| registry.register(name, help, ConstGauge::new(value.cast_signed()));
    gauge("up", "Whether the ledger and the policy can be used", pulse.is_ok().into());
    if let Ok(Pulse { records, frozen, held, open, unknown }) = pulse {
        gauge("frozen", "Whether the gate is frozen", frozen.into());
        gauge("ledger_records", "Records in the ledger", records);
        gauge("payments_held", "Payments that wait for approval", held);
        gauge("payments_open", "Payments that may have moved money and have not ended", open);
        gauge("payments_unknown", "Open payments of unknown outcome", unknown);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(|error| Error::Fault(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
