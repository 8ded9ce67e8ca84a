//! A gate between an AI agent and its wallet.
//!
//! - [`Gate`] takes a [`Request`] through policy, ledger and rail, and pays it at most once.
//! - [`Policy`] decides alone, with no ledger, in the same sandboxed module.
//! - [`Bundle`] and [`Trust`] are signed policies; [`install`] swaps one in while gates run.
//! - [`verify_file`], [`Replay`] and [`backtest`] check and re-run a log.
//!
//! The features `mcp`, `server` and `cli` (default) add the MCP tools, the HTTP servers and the `spendgate` binary.

mod abi;
mod action;
mod bundle;
#[cfg(feature = "server")]
pub mod console;
mod decision;
mod error;
mod event;
mod facts;
mod files;
mod gate;
mod grant;
mod history;
mod home;
mod http;
mod json;
mod keys;
mod ledger;
#[cfg(feature = "mcp")]
pub mod mcp;
mod module;
pub mod notify;
mod payment;
mod predecessor;
pub mod rail;
mod record;
mod remote;
pub mod report;
mod request;
#[cfg(feature = "server")]
pub mod server;
pub mod signing;
mod stateless;
mod text;
mod time;
pub mod x402;

pub use action::{Action, Amount, Asset, Call, Class, Effect};
pub use alloy_primitives::{Address, U256};
pub use bundle::{BUNDLE_BYTES, Bundle, Contents, Manifest, Module, POLICY_BYTES, Trust, WIT_VERSION};
pub use decision::{Check, Decision, Figures, Proposal, ProposalAsset, Verdict};
pub use error::{Error, Result};
pub use event::{Anchor, Costing, Ending, Event, Inherited, Mode, Parcel, Receipt, SignedTransaction};
pub use facts::{Answer, Facts, Measure, Question, Scope, Twin, TwinState};
pub use gate::{
    AnchorCheck, Approval, BudgetUse, Filter, Gate, Import, Kind, LOOPING, Lodged, Move, NO_POLICY, Outcome, Pulse,
    REFUSAL_BYTES_PER_DAY, Search, Status, View, Views, add_agent, check_bundle, install, move_ledger, particulars,
    revoke_agent, set_policy, set_trust, trusted,
};
pub use grant::{Grant, Hold, NO_APPROVER};
pub use history::{Backtest, Change, Replay, Shift, Walk, backtest};
pub use home::{Agent, Anchoring, DEFAULT_CHAIN, Flags, Home, RailName, Roster, Settings, Variables};
pub use json::Digest;
pub use keys::{PrivateKey, PublicKey, Signature};
pub use ledger::chain::{Entry, Flaw, Tool, Verification, verify_file};
pub use ledger::{Claim, Head, Location, Recovery};
pub use module::{
    Budget, Description, Identity, LoadedPolicies, MODULE_FAULT, Policy, Prepared, Reading, Refusal, Sandbox, Terms,
};
pub use payment::{Attempts, Counted, FEE_OVER_BUDGET, Fee, Payment, State};
pub use record::{Keeper, Record};
pub use remote::{Remote, Unanswered};
pub use request::{AmountStyle, Payload, Purpose, Request};
pub use stateless::{Case, Spent};
pub use text::Inert;
pub use time::{Clock, Time};
pub use uuid::Uuid;
