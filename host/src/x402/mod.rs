//! Answering an HTTP 402 challenge with a payment header. The gate fetches nothing: the caller
//! brings the challenge and takes the header back.

mod challenge;

pub use challenge::{CHALLENGE_BYTES, Challenge, Header, Way};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::gate::{Gate, Outcome};
use crate::report::{Reported, Upshot};
use crate::request::Purpose;

/// What came of a challenge.
pub struct Answer {
    /// The payment.
    pub outcome: Outcome,
    /// Present once it is signed, and the same on every repeat.
    pub header: Option<Header>,
}

/// A request's result, with its header.
#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "X402Outcome")]
pub struct Answered<'a> {
    #[serde(flatten)]
    outcome: Reported<'a>,
    /// None unless the payment was signed.
    header: Option<&'a Header>,
}

impl Answer {
    /// Its JSON form.
    pub fn report(&self) -> Answered<'_> {
        Answered { outcome: Reported::new(&self.outcome, Mode::Live), header: self.header.as_ref() }
    }

    /// Done once there is a header, which is all that the caller asked for.
    pub fn upshot(&self) -> Upshot {
        if self.header.is_some() { Upshot::Done } else { Upshot::of_paying(&self.outcome.payment, Mode::Live) }
    }
}

/// Judges one of a challenge's offers and, if it is cleared, signs that very offer. Repeating it
/// for the same purpose returns the first authorization.
pub async fn pay(gate: &Gate, challenge: &str, purpose: &Purpose) -> Result<Answer> {
    let wallet = gate.wallet().ok_or_else(|| Error::Config(NEEDS_WALLET.to_owned()))?;
    let challenge = Challenge::parse(challenge, |chain_id| wallet.has_node(chain_id)).map_err(Error::Usage)?;
    let ways = challenge.ways();
    let requests: Vec<_> = ways.iter().map(|way| way.request().because(purpose.clone())).collect();
    let chosen = ways.iter().zip(&requests).nth(gate.choose(&requests)?);
    let (way, request) = chosen.ok_or_else(|| Error::Fault("no offer was chosen".to_owned()))?;
    let outcome = gate.send(request).await?;
    let signed = gate.signature(&outcome.payment)?;
    let header =
        signed.and_then(|(draft, signature)| Some(challenge.header(way, &draft.transfer?.1, &signature.as_bytes())));
    Ok(Answer { outcome, header })
}

pub(crate) const NEEDS_WALLET: &str = "only the wallet rail can sign; the operator sets SPENDGATE_RAIL=wallet";
