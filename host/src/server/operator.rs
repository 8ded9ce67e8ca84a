//! What an approver can do from another machine. An agent's token is worth nothing here.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Extension, Json, Router};
use tokio::sync::Mutex;

use super::failure::Failure;
use super::{App, door};
use crate::console::order::{Order, stale};
use crate::console::proof::{Audience, PATH, Proof, Vouched};
use crate::error::Error;
use crate::gate::{Gate, Views};
use crate::json::Digest;
use crate::time::Time;

#[derive(Default)]
struct Operating {
    /// Opened on first use, apart from the gate that pays.
    views: Option<Views>,
    /// The approvals and rejections that are still fresh. Refusing a copy of one would add a record each time.
    heard: HashMap<Digest, Time>,
}

/// Whoever waits for it holds no thread, since anyone can sign a request with a key of their own.
type Own = Arc<Mutex<Operating>>;

pub(super) fn routes() -> Router<App> {
    Router::new().route(PATH, get(greet).post(obey)).layer(Extension(Own::default()))
}

fn audience(app: &App) -> Audience {
    Audience { gate: app.gate.public_key(), mode: app.gate.location().mode }
}

async fn greet(State(app): State<App>) -> Json<Audience> {
    Json(audience(&app))
}

fn unauthorized(message: impl Into<String>) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
}

/// For a caller who is not yet known to be an approver. The cause may quote the policy or name a path.
fn unavailable(error: Error) -> Failure {
    let message = "the gate cannot tell who its approvers are; `spendgate doctor` at its home names the cause";
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.code(), message)
}

async fn obey(
    State(app): State<App>,
    Extension(own): Extension<Own>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Vouched>, Failure> {
    let proof = headers.get(header::AUTHORIZATION).and_then(|value| Proof::read(value.to_str().ok()?));
    let proof = proof.ok_or_else(|| unauthorized("only a request signed with an approver's key is answered here"))?;
    let body = door::read(body).await?;
    let now = (app.gate.settings().clock)();
    proof.check(&audience(&app), &body, now).map_err(unauthorized)?;
    let mut own = own.lock_owned().await;
    let work = tokio::task::spawn_blocking(move || {
        let (settings, Operating { views, heard }) = (app.gate.settings(), &mut *own);
        let open = || Gate::inspect(settings.clone(), app.gate.location().clone()).map(Views::new);
        let opened = views.take().map_or_else(open, Ok).map_err(unavailable)?;
        let views = views.insert(opened);
        if !views.gate().approvers().map_err(unavailable)?.contains(&proof.key) {
            return Err(unauthorized(format!("the key {} is not one of this gate's approvers", proof.key)));
        }
        let order: Order = serde_json::from_slice(&body)
            .map_err(|error| Error::Usage(format!("the order cannot be read: {error}")))?;
        heard.retain(|_, until| *until >= now);
        let (mark, until) = proof.mark();
        if matches!(order, Order::Approve(_) | Order::Reject { .. }) && heard.insert(mark, until).is_some() {
            return Err(stale("this request has been answered already").into());
        }
        let answer = order.carry_out(views, Some(proof.key))?;
        Ok(Json(proof.vouch(answer, &settings.gate_key()?)))
    });
    work.await.map_err(|error| Error::Fault(format!("the request was cut short: {error}")))?
}
