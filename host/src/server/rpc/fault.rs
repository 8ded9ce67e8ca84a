//! The endpoint's errors. No code that viem retries is given for a call that may have paid.

use serde_json::{Value, json};

use crate::decision::Verdict;
use crate::error::Error;
use crate::event::Mode;
use crate::gate::{Gate, LOOPING, Outcome};
use crate::payment::{Payment, State};
use crate::report::{self, merged};
use crate::text::clipped;

/// EIP-1193's codes, then those of JSON-RPC and EIP-1474 for what it has none for.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Rejected = 4001,
    Unauthorized = 4100,
    Unsupported = 4200,
    Disconnected = 4900,
    ChainDisconnected = 4901,
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    /// Retried.
    Internal = -32603,
    Unavailable = -32002,
    TransactionRejected = -32003,
    /// Retried.
    LimitExceeded = -32005,
}

/// A JSON-RPC error object.
#[derive(Clone)]
pub(super) struct Fault(pub Value);

impl Fault {
    pub(super) fn new(code: Code, message: impl Into<String>) -> Self {
        Self(json!({ "code": code as i32, "message": message.into() }))
    }

    fn with(self, data: Value) -> Self {
        Self(merged([self.0, json!({ "data": data })]))
    }

    pub(super) fn params(cause: impl Into<String>) -> Self {
        Self::new(Code::InvalidParams, cause)
    }

    /// A signature that is not given again may have been given before, and be used.
    pub(super) fn withheld(error: Error) -> Self {
        let Error::Refused { code, message } = error else { return error.into() };
        Self::new(Code::Unavailable, format!("{message}. It was signed earlier, so do not pay another way"))
            .with(json!({ "error": code }))
    }

    /// A fault in a read has sent nothing, and a client that waits for a receipt should ask again.
    pub(super) fn unread(error: Error) -> Self {
        let Error::Fault(cause) = error else { return error.into() };
        Self::new(Code::Internal, cause)
    }

    pub(super) fn unsupported(method: &str) -> Self {
        let why = match method {
            "eth_sign" | "personal_sign" => "a signature over raw bytes or a hash cannot be judged",
            "eth_signTransaction" | "eth_sendRawTransaction" | "eth_sendRawTransactionSync" => {
                "the gate signs and sends transactions itself; use eth_sendTransaction"
            }
            _ if method.starts_with("eth_signTypedData") => "use eth_signTypedData_v4",
            _ if method.ends_with("_signAuthorization") => DELEGATION,
            // After refused parameters viem tries `wallet_sendTransaction`. Only this code has it
            // report the first error, and only these words have ethers poll in place of a filter.
            _ => {
                let code = if method.starts_with("wallet_") { Code::MethodNotFound } else { Code::Unsupported };
                return Self::new(code, format!("the method {} does not exist on this gate", clipped(method, 100)));
            }
        };
        Self::new(Code::Unsupported, format!("{} is refused: {why}", clipped(method, 100)))
    }

    /// Why a payment gave no hash or signature, with its decision.
    pub(super) fn unpaid(gate: &Gate, outcome: &Outcome) -> Self {
        let payment = &outcome.payment;
        let (id, decision) = (payment.id, payment.decision.as_ref());
        let detail = if payment.detail.is_empty() { payment.state.name() } else { &payment.detail };
        let problems = decision.map(|decision| decision.problems().join("; ")).unwrap_or_default();
        let twin = twin(gate, payment);
        let (code, message) = match payment.state {
            State::Held => {
                let hash = twin.as_ref().and_then(|twin| twin.receipt.transaction_hash.as_deref());
                let earlier = hash.map(|hash| format!(" The earlier transaction is {hash}.")).unwrap_or_default();
                let next = format!("After `spendgate approve {id}`, repeat this request unchanged");
                (Code::Unauthorized, format!("payment {id} is held: {problems}.{earlier} {next}"))
            }
            State::Rejected => (Code::Rejected, format!("an operator rejected payment {id}: {detail}")),
            _ if decision.is_some_and(|decision| decision.verdict == Verdict::Block) => {
                (Code::Rejected, format!("payment {id} is blocked: {problems}"))
            }
            State::Failed | State::Lapsed => {
                (Code::TransactionRejected, format!("payment {id} was not made: {detail}"))
            }
            _ => (Code::Unavailable, format!("payment {id} may yet be made, so do not pay another way: {detail}")),
        };
        let twin = twin.map(|twin| json!({ "twin": report::payment(&twin) }));
        Self::new(code, message).with(merged([report::outcome(outcome, Mode::Live), json!(twin)]))
    }
}

pub(super) const DELEGATION: &str = "an EIP-7702 delegation hands the whole wallet to other code";

/// The payment that a held one may repeat, with a transaction if any has one.
fn twin(gate: &Gate, payment: &Payment) -> Option<Payment> {
    let facts = payment.decision.as_ref().filter(|_| payment.state == State::Held)?.facts.as_ref()?;
    let twins = facts.twins.iter().filter_map(|twin| gate.payment(twin.id).ok()?);
    twins.min_by_key(|twin| twin.receipt.transaction_hash.is_none())
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (code, advice) = match &error {
            Error::Usage(_) => (Code::InvalidParams, ""),
            Error::Refused { code: LOOPING, .. } => (Code::LimitExceeded, ""),
            Error::Refused { .. } => (Code::TransactionRejected, ""),
            _ => {
                tracing::warn!(cause = %error, "rpc");
                (Code::Disconnected, ". A payment may have left, so do not pay another way")
            }
        };
        Self::new(code, format!("{error}{advice}")).with(json!({ "error": error.code() }))
    }
}
