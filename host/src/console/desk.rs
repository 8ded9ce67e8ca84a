//! An approver's way to one gate, in this machine's home or behind `spendgate serve`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::order::Order;
use super::proof::{Audience, PATH, Proof};
use crate::error::{Error, Result};
use crate::gate::{Approval, Gate, View, Views};
use crate::grant::{Grant, Hold};
use crate::home::Settings;
use crate::http;
use crate::keys::PrivateKey;
use crate::remote::Remote;
use crate::report::Failure;
use crate::time::Time;

/// The refusals that keep their code on the way from a server.
const CODES: [&str; 15] = [
    "already_executed",
    "grant_action_mismatch",
    "grant_already_consumed",
    "grant_bad_signature",
    "grant_expired",
    "grant_not_yet_valid",
    "grant_unsigned",
    "no_approver",
    "not_held",
    "payment_blocked",
    "payment_failed",
    "payment_lapsed",
    "payment_rejected",
    "stale_request",
    "unknown_payment",
];

/// Where an approver's orders go.
pub struct Desk(Way);

enum Way {
    Home(Arc<Local>),
    Remote(Box<Distant>),
}

struct Local {
    settings: Settings,
    /// With whether its ledger had yet to be started.
    views: Mutex<Option<(Views, bool)>>,
}

struct Distant {
    remote: Remote,
    key: PrivateKey,
    /// Whoever answers first is the only gate that is believed from then on.
    audience: OnceCell<Audience>,
}

impl Local {
    /// The ledger is chosen each time, since the agent's first payment may be what starts it.
    fn carry_out(&self, order: &Order) -> Result<Value> {
        let location = self.settings.candidates()?.into_iter().next();
        let location = location.ok_or_else(|| Error::Fault("no ledger fits".to_owned()))?;
        let is_unused = self.settings.home.is_unused(&location);
        if is_unused && matches!(order, Order::Freeze { .. }) {
            // Looking starts no ledger, but a freeze needs one to be recorded in.
            return order.carry_out(&mut Views::new(Gate::inspect(self.settings.clone(), location)?), None);
        }
        let kept = &mut *self.views.lock().unwrap_or_else(PoisonError::into_inner);
        let views = match kept.take() {
            Some((views, was_unused)) if was_unused == is_unused && *views.gate().location() == location => views,
            _ => Views::new(Gate::view(self.settings.clone(), location)?),
        };
        order.carry_out(&mut kept.insert((views, is_unused)).0, None)
    }
}

impl Distant {
    async fn request(&self, method: Method, proof: Option<Proof>, body: Vec<u8>) -> Result<Value> {
        let path: Vec<_> = PATH.split('/').skip(1).collect();
        let reply = self.remote.request(method, &path, |request| {
            let request = request.timeout(http::READ_TIMEOUT).body(body);
            proof.iter().fold(request, |request, proof| request.header("authorization", proof.to_string()))
        });
        match reply.await? {
            (StatusCode::OK, reply) => Ok(reply),
            (status, reply) => Err(refusal(status, self.read(reply)?)),
        }
    }

    fn read<T: DeserializeOwned>(&self, reply: Value) -> Result<T> {
        serde_json::from_value(reply)
            .map_err(|_| Error::Fault(format!("{} is not a spendgate server", self.remote.origin())))
    }

    async fn audience(&self) -> Result<&Audience> {
        self.audience.get_or_try_init(|| async { self.read(self.request(Method::GET, None, Vec::new()).await?) }).await
    }

    async fn carry_out(&self, order: &Order) -> Result<Value> {
        let (audience, body) = (self.audience().await?, crate::json::value(order).to_string().into_bytes());
        let proof = Proof::sign(audience, &body, &self.key, Time::now());
        proof.open(self.request(Method::POST, Some(proof), body).await?, audience)
    }
}

fn refusal(status: StatusCode, Failure { error, message, .. }: Failure) -> Error {
    match (CODES.into_iter().find(|code| *code == error), status) {
        (Some(code), _) => Error::refused(code, message.trim_end_matches(&format!(" ({code})"))),
        (None, StatusCode::UNAUTHORIZED) => Error::refused("unauthorized", message),
        (None, status) if status.is_client_error() => Error::Usage(message),
        (None, _) => Error::Fault(message),
    }
}

impl Desk {
    /// For the ledger that an operator's command means in this home.
    pub fn at_home(settings: Settings) -> Self {
        Self(Way::Home(Arc::new(Local { settings, views: Mutex::default() })))
    }

    /// For a server, which answers only an approver's key.
    pub fn remote(remote: Remote, key: PrivateKey) -> Self {
        Self(Way::Remote(Box::new(Distant { remote, key, audience: OnceCell::new() })))
    }

    /// The server's origin, or the home's directory.
    pub fn place(&self) -> String {
        match &self.0 {
            Way::Home(local) => local.settings.home.dir().display().to_string(),
            Way::Remote(distant) => distant.remote.origin(),
        }
    }

    async fn ask(&self, order: Order) -> Result<Value> {
        match &self.0 {
            Way::Home(local) => {
                let local = Arc::clone(local);
                let work = tokio::task::spawn_blocking(move || local.carry_out(&order)).await;
                work.map_err(|error| Error::Fault(format!("the request was cut short: {error}")))?
            }
            Way::Remote(distant) => distant.carry_out(&order).await,
        }
    }

    /// A view, as the gate gives it.
    pub async fn show(&self, view: View) -> Result<Value> {
        self.ask(Order::View(view)).await
    }

    /// The hold in a view of this payment, read on this machine from the record that a grant would name.
    pub(super) async fn hold_in(&self, view: &Value, id: Uuid) -> Result<Hold> {
        let forged =
            |cause: &str| Error::refused("forged_answer", format!("the hold on payment {id} cannot be used: {cause}"));
        let hold = Hold::from_lines(http::text(view, "/hold").into_iter(), id).map_err(|cause| forged(&cause))?;
        match &self.0 {
            Way::Remote(distant) if distant.audience().await?.gate != hold.gate => Err(forged("it is another gate's")),
            _ => Ok(hold),
        }
    }

    /// What must be shown before a grant is signed. Nothing in it rests on the server's word.
    pub async fn hold(&self, id: Uuid) -> Result<Hold> {
        self.hold_in(&self.show(View::Hold(id)).await?, id).await
    }

    /// See [`Gate::approve`].
    pub async fn approve(&self, grant: &Grant) -> Result<Approval> {
        let answer = self.ask(Order::Approve(Box::new(grant.clone()))).await?;
        serde_json::from_value(answer)
            .map_err(|error| Error::Fault(format!("the gate's answer cannot be read: {error}")))
    }

    /// See [`Gate::reject`]. Returns the payment in brief.
    pub async fn reject(&self, id: Uuid, note: String) -> Result<Value> {
        self.ask(Order::Reject { id, note }).await
    }

    /// See [`Gate::freeze`].
    pub async fn freeze(&self, note: String) -> Result<Value> {
        let after = match &self.0 {
            Way::Home(_) => None,
            Way::Remote(_) => {
                self.show(View::Pulse { known: BTreeMap::new() }).await?.get("records").and_then(Value::as_u64)
            }
        };
        self.ask(Order::Freeze { note, after: after.unwrap_or(0) }).await
    }
}
