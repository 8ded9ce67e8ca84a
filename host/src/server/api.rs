//! The JSON API: the CLI's `propose`, `pay`, `execute` and `status`, for the agent that a token names.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::caller::Caller;
use super::failure::Failure;
use super::{App, door};
use crate::error::{Error, Result};
use crate::gate::Outcome;
use crate::payment::Payment;
use crate::report::{Overview, Reported, Upshot};
use crate::request::{AmountStyle, Payload, Purpose, Request};
use crate::text::clipped;

pub(super) const PROPOSE: &str = "/v1/propose";
pub(super) const PAY: &str = "/v1/pay";
pub(super) const PAYMENT: &str = "/v1/payments/{id}";
pub(super) const EXECUTE: &str = "/v1/payments/{id}/execute";
pub(super) const STATUS: &str = "/v1/status";
pub(super) const X402: &str = "/v1/x402";
const LISTED: usize = 1000;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PROPOSE, post(propose))
        .route(PAY, post(pay))
        .route(PAYMENT, get(payment))
        .route(EXECUTE, post(execute))
        .route(STATUS, get(status))
        .route(X402, post(x402))
}

/// A request for one payment. Unknown and repeated members are refused.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Request")]
pub(super) struct Asked<'a> {
    /// The recipient, or the contract to call.
    to: String,
    /// Such as `"0.05eth"` or `"12.5 USDC"`. A bare integer is base units.
    #[serde(borrow)]
    #[schemars(with = "Option<String>")]
    amount: Option<&'a RawValue>,
    #[serde(borrow)]
    #[schemars(with = "u64")]
    chain_id: &'a RawValue,
    /// The token's contract. Without one, the chain's coin is paid.
    token: Option<String>,
    /// `value_transfer` (the default), `allowance`, `trade` or `external_payment`.
    action: Option<String>,
    /// Who an allowance is for.
    spender: Option<String>,
    /// Calldata in hex. It decides the class, and `amount` is the coin sent with it.
    data: Option<String>,
    /// Why. It is part of the idempotency key, so keep it the same on a retry.
    reason: Option<String>,
    /// Names one occurrence of a payment that recurs. An `Idempotency-Key` header says the same.
    epoch: Option<String>,
}

/// The epoch that a request's headers give.
pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>> {
    let mut keys = headers.get_all("idempotency-key").iter();
    match (keys.next().map(|key| key.to_str()), keys.next()) {
        (None, _) => Ok(None),
        (Some(Ok(key)), None) => Ok(Some(key)),
        _ => Err(Error::Usage("give one Idempotency-Key, in ASCII".to_owned())),
    }
}

/// A request for the header that pays an x402 challenge.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "X402Request")]
pub(super) struct Challenged {
    /// The 402 response, its `PAYMENT-REQUIRED` header or its JSON body.
    challenge: String,
    /// What is bought. It is part of the idempotency key, so keep it the same on a retry.
    reason: Option<String>,
    /// Names this purchase. An `Idempotency-Key` header says the same.
    epoch: Option<String>,
}

fn unreadable(cause: &str) -> Error {
    Error::Usage(format!("the request cannot be read: {}", clipped(cause, 300)))
}

fn parsed<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    let text = crate::json::without_bom(str::from_utf8(body).map_err(|_| unreadable("it is not UTF-8"))?);
    if !text.trim_start().starts_with('{') {
        return Err(unreadable("it is not a JSON object"));
    }
    serde_json::from_str(text).map_err(|error| unreadable(&error.to_string()))
}

fn purpose(caller: &Caller, headers: &HeaderMap, reason: Option<&str>, epoch: Option<&str>) -> Result<Purpose> {
    match (epoch, idempotency_key(headers)?) {
        (Some(epoch), Some(key)) if epoch != key => Err(unreadable("its epoch and its Idempotency-Key differ")),
        (epoch, key) => Ok(Purpose::new(&*caller.name, reason, epoch.or(key))),
    }
}

async fn read(caller: &Caller, headers: &HeaderMap, body: Body) -> Result<Request, Failure> {
    let body = door::read(body).await?;
    let asked: Asked = parsed(&body)?;
    // A number goes to the module as it was written, so that nothing rounds it on the way.
    let quoted = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).map_err(|_| raw.get().to_owned());
    let (amount, amount_style) = match asked.amount.map(quoted) {
        Some(Err(number)) => (Some(number), AmountStyle::JsonNumber),
        text => (text.and_then(Result::ok), AmountStyle::BaseUnits),
    };
    Ok(Request {
        chain_id: quoted(asked.chain_id).unwrap_or_else(|number| number),
        to: asked.to,
        amount,
        amount_style,
        token: asked.token,
        class: asked.action,
        spender: asked.spender,
        payload: asked.data.map(Payload::Calldata),
        purpose: Some(purpose(caller, headers, asked.reason.as_deref(), asked.epoch.as_deref())?),
        ..Request::default()
    })
}

fn answer(app: &App, status: StatusCode, outcome: &Outcome) -> Response {
    (status, Json(Reported::new(outcome, app.gate.location().mode))).into_response()
}

fn paid(app: &App, outcome: &Outcome) -> Response {
    answer(app, Upshot::of_paying(&outcome.payment, app.gate.location().mode).status(), outcome)
}

fn own(app: &App, caller: &Caller, id: &str) -> Result<Payment> {
    let unknown = |_| Error::refused("unknown_payment", format!("there is no payment `{}`", clipped(id, 100)));
    app.gate.payment_of(&caller.name, id.parse::<Uuid>().map_err(unknown)?)
}

async fn propose(State(app): State<App>, caller: Caller, request: axum::extract::Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let outcome = app.gate.propose_grouped(&read(&caller, &parts.headers, body).await?).await?;
    Ok(answer(&app, Upshot::of_proposing(&outcome.payment).status(), &outcome))
}

async fn pay(State(app): State<App>, caller: Caller, request: axum::extract::Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let request = read(&caller, &parts.headers, body).await?;
    // A task of its own, so that a client that hangs up leaves no payment half begun.
    let paying = tokio::spawn(async move {
        let _turn = caller;
        Ok(paid(&app, &app.gate.pay(&request).await?))
    });
    paying.await.map_err(|error| Error::Fault(error.to_string()))?
}

async fn x402(State(app): State<App>, caller: Caller, request: axum::extract::Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let Challenged { challenge, reason, epoch } = parsed(&door::read(body).await?)?;
    let purpose = purpose(&caller, &parts.headers, reason.as_deref(), epoch.as_deref())?;
    let paying = tokio::spawn(async move {
        let _turn = caller;
        let answer = crate::x402::pay(&app.gate, &challenge, &purpose).await?;
        Ok((answer.upshot().status(), Json(answer.report())).into_response())
    });
    paying.await.map_err(|error| Error::Fault(error.to_string()))?
}

async fn execute(State(app): State<App>, caller: Caller, Path(id): Path<String>) -> Result<Response, Failure> {
    let id = own(&app, &caller, &id)?.id;
    Ok(paid(&app, &app.gate.execute(id).await?))
}

async fn payment(State(app): State<App>, caller: Caller, Path(id): Path<String>) -> Result<Response, Failure> {
    Ok(answer(&app, StatusCode::OK, &Outcome { payment: own(&app, &caller, &id)?, deduplicated: true }))
}

async fn status(State(app): State<App>, caller: Caller) -> Result<Response, Failure> {
    let _turn = caller.search(&app).await?;
    let status = app.gate.status_for(Some(&caller.name), LISTED)?;
    Ok(Json(Overview::new(&app.gate, &status)).into_response())
}
