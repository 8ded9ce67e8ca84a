//! The receiver, and requests to it signed as Standard Webhooks lays down.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;

use super::Attempt;
use super::notice::Notice;
use crate::error::{Error, Result};
use crate::home::Settings;
use crate::http::Endpoint;
use crate::time::Clock;

const SECRET_PREFIX: &str = "whsec_";
const TIMEOUT: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE_SECONDS: u64 = 1;
const LONGEST_PAUSE_SECONDS: u64 = 3600;

/// The `[webhook]` table of `config.toml`. It holds secrets, so it has no printable form.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Table")]
pub struct Config {
    endpoint: Endpoint,
    secret: Option<SecretSlice<u8>>,
    per_hour: u64,
    budget_percent: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [webhook] table with a url")]
struct Table {
    url: String,
    secret: Option<String>,
    per_hour: Option<u64>,
    budget_percent: Option<u64>,
}

impl TryFrom<Table> for Config {
    type Error = Error;

    fn try_from(table: Table) -> Result<Self> {
        let number = |setting: &str, given: Option<u64>, default, most| match given.unwrap_or(default) {
            number if (1..=most).contains(&number) => Ok(number),
            _ => Err(Error::Config(format!("webhook.{setting} must be from 1 to {most}"))),
        };
        Ok(Self {
            endpoint: Endpoint::parse("webhook.url", &table.url)?,
            secret: table.secret.as_deref().map(parse_secret).transpose()?,
            per_hour: number("per_hour", table.per_hour, 20, 3600)?,
            budget_percent: number("budget_percent", table.budget_percent, 80, 100)?,
        })
    }
}

impl Config {
    pub(super) fn budget_percent(&self) -> u64 {
        self.budget_percent
    }
}

fn parse_secret(text: &str) -> Result<SecretSlice<u8>> {
    let bytes = text.trim().strip_prefix(SECRET_PREFIX).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    bytes.filter(|bytes| (24..=64).contains(&bytes.len())).map(Into::into).ok_or_else(|| {
        Error::Config(format!(
            "webhook.secret must be {SECRET_PREFIX} and then 24 to 64 bytes in base64; leave it out to use the gate's own"
        ))
    })
}

/// Where a home's notifications go.
pub struct Webhook {
    config: Config,
    secret: SecretSlice<u8>,
    clock: Clock,
}

/// Why the receiver did not accept a notification.
pub(super) struct Failure {
    /// Holds neither the URL's path nor any of the reply, which may echo it.
    pub cause: String,
    /// Whether the receiver said that this body is at fault.
    pub is_about_body: bool,
    /// How long it should be sent nothing at all.
    pub pause_seconds: u64,
}

impl Webhook {
    /// The one that the settings name.
    pub fn of(settings: &Settings) -> Result<Self> {
        let config = settings.webhook.clone().ok_or_else(|| {
            let file = settings.home.file("config.toml");
            Error::Config(format!("no webhook is set; give {} a [webhook] table with a url", file.display()))
        })?;
        let secret = match &config.secret {
            Some(secret) => secret.clone(),
            None => settings.gate_key()?.derive("spendgate webhook 1").0.to_vec().into(),
        };
        Ok(Self { config, secret, clock: settings.clock.clone() })
    }

    /// What a receiver checks signatures with.
    pub fn secret(&self) -> SecretString {
        format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(self.secret.expose_secret())).into()
    }

    /// Sends one notification of type `test`, once.
    pub async fn test(&self) -> Attempt {
        let notice = Notice::test((self.clock)());
        let failure = self.post(&notice.id(), &notice.body()).await.err();
        Attempt { id: notice.id(), kind: notice.kind.name(), error: failure.map(|failure| failure.cause) }
    }

    pub(super) fn per_hour(&self) -> u64 {
        self.config.per_hour
    }

    pub(super) async fn post(&self, id: &str, body: &str) -> Result<(), Failure> {
        let failure = |cause, pause_seconds| Failure { cause, is_about_body: false, pause_seconds };
        let timestamp = (self.clock)().seconds();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(self.secret.expose_secret());
        let mac = mac.map_err(|error| failure(error.to_string(), 0))?.chain_update(format!("{id}.{timestamp}.{body}"));
        let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let answer = self.config.endpoint.ask(Method::POST, &[], |request| {
            let request = request.header("webhook-id", id).header("webhook-timestamp", timestamp);
            request.header("webhook-signature", signature).body(body.to_owned()).timeout(TIMEOUT)
        });
        let answer = answer
            .await
            .map_err(|none| failure(format!("the receiver gave no answer: {}", none.cause), SHORTEST_PAUSE_SECONDS))?;
        let cause = format!("the receiver answered {}", answer.status);
        let asked = answer.headers.get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        match answer.status.as_u16() {
            200..300 => Ok(()),
            400 | 413 | 422 => Err(Failure { is_about_body: true, ..failure(cause, 0) }),
            410 => Err(failure(cause, LONGEST_PAUSE_SECONDS)),
            429 | 502..=504 => {
                Err(failure(cause, asked.unwrap_or(0).clamp(SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)))
            }
            _ => Err(failure(cause, 0)),
        }
    }
}
