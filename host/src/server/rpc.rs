//! An Ethereum JSON-RPC wallet for an agent: reads go to the node, and payments through the gate.
//!
//! Client libraries retry a whole batch on most HTTP errors. So once any call has been looked at,
//! the status is 200.

mod fault;
mod params;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering};

use alloy_primitives::{B256, hex};
use axum::extract::{FromRequestParts, Path, State};
use axum::http::{HeaderValue, header};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fault::{Code, Fault};
use futures_util::{StreamExt, stream};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::caller::Caller;
use super::failure::Failure;
use super::{App, api, door};
use crate::error::Error;
use crate::http::REPLY_BYTES;
use crate::json::without_bom;
use crate::rail::Wallet;
use crate::request::Purpose;
use crate::signing::{object, string};
use crate::text::clipped;
use crate::x402::NEEDS_WALLET;

/// As many as ethers puts in one batch.
const MOST_CALLS: usize = 100;
const READS_AT_ONCE: usize = 8;
const SEND: &str = "eth_sendTransaction";
const SIGN: &str = "eth_signTypedData_v4";
const BY_HASH: [&str; 2] = ["eth_getTransactionByHash", "eth_getTransactionReceipt"];
/// None changes or keeps anything at the node, as a filter would.
const READS: [&str; 23] = [
    "eth_blobBaseFee",
    "eth_blockNumber",
    "eth_call",
    "eth_createAccessList",
    "eth_estimateGas",
    "eth_feeHistory",
    "eth_gasPrice",
    "eth_getBalance",
    "eth_getBlockByHash",
    "eth_getBlockByNumber",
    "eth_getBlockReceipts",
    "eth_getBlockTransactionCountByHash",
    "eth_getBlockTransactionCountByNumber",
    "eth_getCode",
    "eth_getLogs",
    "eth_getProof",
    "eth_getStorageAt",
    "eth_getTransactionByBlockHashAndIndex",
    "eth_getTransactionByBlockNumberAndIndex",
    "eth_getTransactionCount",
    "eth_maxPriorityFeePerGas",
    "eth_simulateV1",
    "eth_syncing",
];

pub(super) fn routes() -> Router<App> {
    Router::new().route("/rpc/{chain}", post(serve))
}

/// What the calls of one HTTP request share.
struct Session {
    app: App,
    caller: Caller,
    chain_id: Result<u64, Fault>,
    epoch: Option<String>,
    /// The size of what the node has answered so far.
    relayed_bytes: AtomicUsize,
}

struct Call {
    method: String,
    params: Vec<Box<RawValue>>,
}

/// Clients turn `https://agent:TOKEN@host` into this header, which keeps the token out of the
/// request's path, and so out of every access log.
fn as_bearer(basic: &HeaderValue) -> Option<HeaderValue> {
    let (_, encoded) =
        basic.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    format!("Bearer {}", pair.rsplit(':').find(|part| !part.is_empty())?).parse().ok()
}

async fn serve(
    State(app): State<App>,
    Path(chain): Path<String>,
    request: axum::extract::Request,
) -> Result<Json<Value>, Failure> {
    let (mut parts, body) = request.into_parts();
    if let Some(bearer) = parts.headers.get(header::AUTHORIZATION).and_then(as_bearer) {
        parts.headers.insert(header::AUTHORIZATION, bearer);
    }
    let caller = Caller::from_request_parts(&mut parts, &app).await?;
    let epoch = api::idempotency_key(&parts.headers)?.filter(|key| !key.trim().is_empty()).map(str::to_owned);
    let body = door::read(body).await?;
    let no_chain = || format!("`{}` is not a chain's id in decimal, such as 8453", clipped(&chain, 100));
    let chain_id = chain.parse().map_err(|_| Fault::new(Code::ChainDisconnected, no_chain()));
    let session = Session { app, caller, chain_id, epoch, relayed_bytes: AtomicUsize::new(0) };
    // A task of its own, so that a client that hangs up leaves no payment half begun.
    let answering = tokio::spawn(async move { session.answer(&body).await });
    Ok(Json(answering.await.unwrap_or_else(|error| reply(Value::Null, Err(Error::Fault(error.to_string()).into())))))
}

fn reply(id: Value, result: Result<Value, Fault>) -> Value {
    match result {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(Fault(error)) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
    }
}

/// The id to answer under, and the call. A notification is refused: nobody would learn its result.
fn read(raw: &RawValue) -> (Value, Result<Call, Fault>) {
    let invalid = |cause: &str| Fault::new(Code::InvalidRequest, cause);
    let members = match object(raw.get(), "the call") {
        Ok(members) => members,
        Err(cause) => return (Value::Null, Err(invalid(&cause))),
    };
    let id = members.get("id").and_then(|id| serde_json::from_str::<Value>(id.get()).ok());
    let Some(id) = id.filter(|id| id.is_number() || id.is_string()) else {
        return (Value::Null, Err(invalid("a call needs an `id`, which is a number or a string")));
    };
    let params = serde_json::from_str::<Option<Vec<_>>>(members.get("params").map_or("null", |raw| raw.get()));
    let call = match (members.get("method").and_then(|raw| string(raw)), params) {
        (Some(method), Ok(params)) => Ok(Call { method, params: params.unwrap_or_default() }),
        (None, _) => Err(invalid("a call needs a `method`")),
        (_, Err(_)) => Err(Fault::params("`params` must be an array")),
    };
    (id, call)
}

impl Session {
    async fn answer(&self, body: &[u8]) -> Value {
        let refuse = |code, cause: String| reply(Value::Null, Err(Fault::new(code, cause)));
        let raw = str::from_utf8(body).ok().and_then(|text| serde_json::from_str::<&RawValue>(without_bom(text)).ok());
        let Some(raw) = raw else { return refuse(Code::Parse, "the request is not JSON".to_owned()) };
        let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) else { return self.one(0, read(raw)).await };
        if !(1..=MOST_CALLS).contains(&batch.len()) {
            return refuse(Code::InvalidRequest, format!("a batch has 1 to {MOST_CALLS} calls, not {}", batch.len()));
        }
        let calls: Vec<_> = batch.into_iter().map(read).collect();
        let pays = calls.iter().any(|(_, call)| call.as_ref().is_ok_and(|call| [SEND, SIGN].contains(&&*call.method)));
        let replies: Vec<_> = calls.into_iter().enumerate().map(|(at, call)| self.one(at, call)).collect();
        Value::Array(stream::iter(replies).buffered(if pays { 1 } else { READS_AT_ONCE }).collect().await)
    }

    /// The request itself has paid for its first call.
    async fn one(&self, at: usize, (id, call): (Value, Result<Call, Fault>)) -> Value {
        let charged = if at == 0 { Ok(()) } else { self.caller.charge(&self.app, NonZeroU32::MIN) };
        match charged.map_err(|failure| Fault::new(Code::LimitExceeded, failure.message)).and(call) {
            Ok(call) => reply(id, self.call(&call).await),
            Err(fault) => reply(id, Err(fault)),
        }
    }

    async fn call(&self, Call { method, params }: &Call) -> Result<Value, Fault> {
        let (gate, agent, epoch) = (&self.app.gate, &*self.caller.name, self.epoch.as_deref());
        let (wallet, chain_id) =
            (gate.wallet().ok_or_else(|| Fault::new(Code::Disconnected, NEEDS_WALLET))?, self.chain_id.clone()?);
        if !wallet.has_node(chain_id) {
            return Err(Fault::new(Code::ChainDisconnected, format!("the gate has no node for chain {chain_id}")));
        }
        match method.as_str() {
            "eth_accounts" | "eth_requestAccounts" => Ok(json!([wallet.address().to_string()])),
            "eth_chainId" | "net_version" => {
                wallet.check_chain(chain_id).await.map_err(|cause| Fault::new(Code::ChainDisconnected, cause))?;
                Ok(if method == "net_version" { chain_id.to_string() } else { format!("{chain_id:#x}") }.into())
            }
            SEND => {
                let request = params::transaction(params, chain_id, wallet.address())?;
                let request = match epoch {
                    Some(_) => request.because(Purpose::new(agent, None, epoch)),
                    None => gate.held_or_new(request, agent, SEND)?,
                };
                let outcome = gate.send(&request).await?;
                let payment = &outcome.payment;
                let is_sent = payment.is_with_rail() || payment.state == crate::State::Settled;
                let hash = payment.receipt.transaction_hash.as_deref().filter(|_| is_sent);
                hash.map(Value::from).ok_or_else(|| Fault::unpaid(gate, &outcome))
            }
            SIGN => {
                let data = params::typed_data(params, wallet.address())?;
                let request = data
                    .request(chain_id, wallet.address(), agent, epoch, (gate.settings().clock)())
                    .map_err(Fault::params)?;
                let outcome = gate.send(&request).await?;
                let signed = gate.signature(&outcome.payment).map_err(Fault::withheld)?;
                let (_, signature) = signed.ok_or_else(|| Fault::unpaid(gate, &outcome))?;
                Ok(hex::encode_prefixed(signature.as_bytes()).into())
            }
            method if BY_HASH.contains(&method) => {
                let hash: B256 = params::hash(params)?;
                let found = self.relay(wallet, chain_id, method, json!([hash])).await?;
                // The gate may have replaced the transaction whose hash it gave, to raise its fee.
                match if found.is_null() { gate.mined_as(hash).await.map_err(Fault::unread)? } else { None } {
                    Some(mined) => self.relay(wallet, chain_id, method, json!([mined])).await,
                    None => Ok(found),
                }
            }
            method if READS.contains(&method) => {
                let params = serde_json::to_value(params).map_err(|error| Fault::params(error.to_string()))?;
                self.relay(wallet, chain_id, method, params).await
            }
            method => Err(Fault::unsupported(method)),
        }
    }

    /// The node's own error is passed on, since a revert's data is in it.
    async fn relay(&self, wallet: &Wallet, chain_id: u64, method: &str, params: Value) -> Result<Value, Fault> {
        let _turn = self.caller.reading().await;
        if self.relayed_bytes.load(Ordering::Relaxed) > REPLY_BYTES {
            let cause = format!("the replies to this batch are over {REPLY_BYTES} bytes; make this call in another");
            return Err(Fault::new(Code::LimitExceeded, cause));
        }
        let answer = wallet.relay(chain_id, method, params).await.map_err(|cause| Fault::new(Code::Internal, cause))?;
        let (Ok(body) | Err(body)) = &answer;
        self.relayed_bytes.fetch_add(body.to_string().len(), Ordering::Relaxed);
        answer.map_err(Fault)
    }
}
