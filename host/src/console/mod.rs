//! The approver's web page, served on loopback where the approver's key is.

mod desk;
mod guard;
pub(crate) mod order;
pub(crate) mod proof;

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::routing::{get, post};
use axum::{Json, Router};
pub use desk::Desk;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::gate::{View, particulars};
use crate::grant::Grant;
use crate::json::{self, Digest};
use crate::keys::PrivateKey;
use crate::report::merged;
use crate::server::door;
use crate::server::failure::Failure;
use crate::text::Inert;
use crate::time::Time;

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        &[("/", "text/html; charset=utf-8", include_str!("page/index.html")),
          $($((concat!("/", $name), $kind, include_str!(concat!("page/", $name)))),+),+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "frame.css", "views.css";
    "text/javascript; charset=utf-8":
        "main.js", "gate.js", "dom.js", "wording.js", "dialog.js", "inbox.js", "payment.js", "evidence.js", "budgets.js", "trail.js";
};

/// Who sits at the console.
pub struct Approver {
    /// A label for grants.
    pub name: String,
    /// Or why there is none, in which case the page shows everything and approves nothing.
    pub key: Result<PrivateKey>,
}

/// What the page can ask.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Asked {
    View(View),
    Approve { id: Uuid, record_hash: Digest },
    Reject { id: Uuid, note: String },
    Freeze { note: String },
}

struct Seat {
    desk: Desk,
    approver: Approver,
    lock: guard::Lock,
}

/// A console that has its port, and answers once it is run.
pub struct Console {
    seat: Seat,
    listener: TcpListener,
}

impl Console {
    /// Takes a port on loopback, any free one for 0. Returns with it the code that unlocks the page.
    pub async fn bind(desk: Desk, approver: Approver, port: u16) -> Result<(Self, SecretString)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|error| Error::Config(format!("cannot listen on port {port}: {error}")))?;
        let (lock, code) = guard::Lock::new()?;
        Ok((Self { seat: Seat { desk, approver, lock }, listener }, code))
    }

    /// Where the page is. It is no secret.
    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/", self.listener.local_addr().map_err(broken)?))
    }

    /// Serves until SIGTERM or SIGINT, which it catches from this call on.
    pub fn run(self) -> Result<impl Future<Output = Result<()>>> {
        let stop = crate::mcp::transport::told_to_stop()?;
        let files = FILES.iter().fold(Router::new(), |routes, &(path, kind, content)| {
            routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], content) }))
        });
        let routes = files.route("/api", post(answer)).layer(axum::middleware::from_fn(guard::enter));
        let serving = axum::serve(self.listener, routes.with_state(Arc::new(self.seat)));
        Ok(async move {
            tokio::select! {
                served = serving => served.map_err(broken),
                () = stop => Ok(()),
            }
        })
    }
}

fn broken(error: std::io::Error) -> Error {
    Error::Fault(format!("the console failed: {error}"))
}

async fn answer(State(seat): State<Arc<Seat>>, headers: HeaderMap, body: Body) -> Result<Json<Value>, Failure> {
    seat.lock.check(&headers)?;
    let asked = serde_json::from_slice(&door::read(body).await?);
    let asked = asked.map_err(|error| Error::Usage(format!("the request cannot be read: {error}")))?;
    match seat.answer(asked).await {
        Ok(mut answer) => {
            make_inert(&mut answer);
            Ok(Json(answer))
        }
        Err(error) => Err(Failure { message: Inert(&error).to_string(), ..error.into() }),
    }
}

/// Every string, so that none can be forgotten.
fn make_inert(value: &mut Value) {
    match value {
        Value::String(text) => *text = Inert(&text).to_string(),
        Value::Array(items) => items.iter_mut().for_each(make_inert),
        Value::Object(members) => members.values_mut().for_each(make_inert),
        _ => {}
    }
}

impl Seat {
    async fn answer(&self, asked: Asked) -> Result<Value> {
        let Self { desk, approver, .. } = self;
        match asked {
            Asked::View(View::Payment(id)) => self.payment(id).await,
            Asked::View(view @ View::Pulse { .. }) => {
                let key = approver.key.as_ref();
                let (key, why_no_key) = (key.ok().map(PrivateKey::public), key.err().map(Error::to_string));
                let own = json!({ "place": desk.place(), "key": key, "whyNoKey": why_no_key });
                Ok(merged([desk.show(view).await?, own]))
            }
            Asked::View(view) => desk.show(view).await,
            Asked::Approve { id, record_hash } => {
                let (key, hold) = (approver.key.as_ref().map_err(Error::clone)?, desk.hold(id).await?);
                if hold.record_hash != record_hash {
                    return Err(Error::refused(
                        "hold_changed",
                        "this is no longer the hold that was shown; nothing was signed",
                    ));
                }
                desk.approve(&Grant::sign(&hold, &approver.name, key, Time::now())).await.map(json::value)
            }
            Asked::Reject { id, note } => desk.reject(id, note).await,
            Asked::Freeze { note } => desk.freeze(note).await,
        }
    }

    /// The page approves by `recordHash`, which only ever comes with particulars read from that record.
    async fn payment(&self, id: Uuid) -> Result<Value> {
        let view = self.desk.show(View::Payment(id)).await?;
        let own = match view.get("hold") {
            Some(Value::String(_)) => {
                let hold = self.desk.hold_in(&view, id).await?;
                json!({ "hold": null, "recordHash": hold.record_hash, "particulars": particulars(&hold.decision) })
            }
            _ => json!({ "recordHash": null }),
        };
        Ok(merged([view, own]))
    }
}
