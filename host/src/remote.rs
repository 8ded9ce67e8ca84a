//! A client of `spendgate serve`, for a machine that holds no secret, policy or ledger.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::home::Variables;
use crate::http::{self, Endpoint};

/// Longer than a server follows a payment, unless it was told to wait longer still.
const PATIENCE: Duration = Duration::from_secs(300);

/// Whoever sets one of these believes in a cap, a chain, a name or a dry run that is not there.
const SERVERS_OWN: [&str; 7] = [
    "SPENDGATE_RAIL",
    "KEEPERGUARD_MAX_PER_ACTION",
    "KEEPERGUARD_MAX_PER_DAY",
    "KEEPERGUARD_ALLOWED_CHAINS",
    "KEEPERGUARD_ALLOWED_DESTINATIONS",
    "KEEPERGUARD_CHAIN_ID",
    "KEEPERGUARD_AGENT",
];

/// The server that `SPENDGATE_URL` names. It holds a token, so it has no printable form.
#[derive(Clone)]
pub struct Remote {
    endpoint: Endpoint,
    token: Option<SecretString>,
}

/// A request that got no answer from the gate.
#[derive(Clone, Debug)]
pub struct Unanswered {
    /// Whether the gate may have acted on it.
    pub may_have_arrived: bool,
    /// For a person.
    pub message: String,
}

impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Self {
        Self::Fault(unanswered.message)
    }
}

impl Remote {
    /// None unless the variables name a server.
    pub fn named_by(variables: &Variables) -> Result<Option<Self>> {
        let token = variables.get("SPENDGATE_TOKEN");
        let Some(url) = variables.get("SPENDGATE_URL") else {
            // Paying from a local home instead would look like success.
            return token.map_or(Ok(None), |_| Err(Error::Config("SPENDGATE_TOKEN needs SPENDGATE_URL".to_owned())));
        };
        variables.check_spelling()?;
        if let Some(name) = SERVERS_OWN.into_iter().find(|name| variables.get(name).is_some()) {
            return Err(Error::Config(format!(
                "with SPENDGATE_URL the server and the token decide what {name} would, so it has no effect; unset it"
            )));
        }
        // Whoever has the URL for an MCP client will give that one.
        let url = url.trim_end_matches('/').trim_end_matches("/mcp");
        Ok(Some(Self { endpoint: Endpoint::parse("SPENDGATE_URL", url)?, token: token.map(Into::into) }))
    }

    /// The server's scheme, host and port.
    pub fn origin(&self) -> String {
        self.endpoint.origin()
    }

    /// Refuses to go on without an agent's token.
    pub fn check_token(&self) -> Result<()> {
        let missing = "set SPENDGATE_TOKEN to the token that `spendgate agent add` printed";
        let is_usable =
            self.token.as_ref().is_some_and(|token| token.expose_secret().bytes().all(|b| b.is_ascii_graphic()));
        is_usable.then_some(()).ok_or_else(|| Error::Config(missing.to_owned()))
    }

    /// Posts `body` as the agent or, with none, gets. The answer is a JSON object from the gate.
    pub async fn ask(&self, path: &[&str], body: Option<&Value>) -> Result<(StatusCode, Value), Unanswered> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        self.request(method, path, |mut request| {
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose_secret());
            }
            request
                .header("accept", "application/json, text/event-stream")
                .body(body.map(Value::to_string).unwrap_or_default())
        })
        .await
    }

    /// Makes one request, as `finish` completes it.
    pub(crate) async fn request(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<(StatusCode, Value), Unanswered> {
        let unanswered = |may_have_arrived, cause: &str| Unanswered {
            may_have_arrived,
            message: format!("the gate at {} did not answer: {cause}", self.origin()),
        };
        let answer = self.endpoint.ask(method, path, |request| finish(request.timeout(PATIENCE))).await;
        let mut answer = answer.map_err(|silence| unanswered(silence.may_have_left, &silence.cause))?;
        self.token.iter().for_each(|token| http::redact(&mut answer.body, token.expose_secret()));
        if !answer.body.is_object() {
            return Err(unanswered(true, &format!("something else replied with {}", answer.status)));
        }
        Ok((answer.status, answer.body))
    }
}
