//! What an approver can do from another machine. An agent's token is worth nothing here.

use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Extension, Json, Router};

use super::failure::Failure;
use super::{App, door};
use crate::console::order::Order;
use crate::console::proof::{Audience, PATH, Proof, Vouched};
use crate::error::Error;
use crate::gate::{Gate, Views};

/// Opened on first use, apart from the gate that pays.
type Own = Arc<Mutex<Option<Views>>>;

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

async fn obey(
    State(app): State<App>,
    Extension(own): Extension<Own>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Vouched>, Failure> {
    let proof = headers.get(header::AUTHORIZATION).and_then(|value| Proof::read(value.to_str().ok()?));
    let proof = proof.ok_or_else(|| unauthorized("only a request signed with an approver's key is answered here"))?;
    let body = door::read(body).await?;
    proof.check(&audience(&app), &body, (app.gate.settings().clock)()).map_err(unauthorized)?;
    let work = tokio::task::spawn_blocking(move || {
        let settings = app.gate.settings();
        let own = &mut *own.lock().unwrap_or_else(PoisonError::into_inner);
        let open = || Gate::inspect(settings.clone(), app.gate.location().clone()).map(Views::new);
        let views = own.take().map_or_else(open, Ok)?;
        let views = own.insert(views);
        if !views.gate().approvers()?.contains(&proof.key) {
            return Err(unauthorized(format!("the key {} is not one of this gate's approvers", proof.key)));
        }
        let order: Order = serde_json::from_slice(&body)
            .map_err(|error| Error::Usage(format!("the order cannot be read: {error}")))?;
        let answer = order.carry_out(views, Some(proof.key))?;
        Ok(Json(proof.vouch(answer, &settings.gate_key()?)))
    });
    work.await.map_err(|error| Error::Fault(format!("the request was cut short: {error}")))?
}
