//! A gate between an AI agent and its wallet.
//!
//! - [`Gate`] takes a [`Request`] through policy, ledger and rail, and pays it at most once.
//! - [`Policy`] decides alone, with no ledger, in the same sandboxed module.
//! - [`Bundle`] and [`Trust`] are signed policies; [`install`] swaps one in while gates run.
//! - [`verify_file`], [`Replay`] and [`backtest`] check and re-run a log.
//!
//! The features `mcp` and `cli` (default) add the MCP server and the `spendgate` binary.

mod abi;
mod action;
mod bundle;
mod decision;
mod error;
mod event;
mod facts;
mod files;
mod gate;
mod grant;
mod history;
mod home;
mod json;
mod keys;
mod ledger;
#[cfg(feature = "mcp")]
pub mod mcp;
mod module;
mod payment;
mod predecessor;
pub mod rail;
mod record;
pub mod report;
mod request;
mod stateless;
mod text;
mod time;

pub use action::{Action, Amount, Asset, Call, Class, Effect};
pub use alloy_primitives::{Address, U256};
pub use bundle::{BUNDLE_BYTES, Bundle, Contents, Manifest, Module, POLICY_BYTES, Trust, WIT_VERSION};
pub use decision::{Check, Decision, Figures, Proposal, ProposalAsset, Verdict};
pub use error::{Error, Result};
pub use event::{Ending, Event, Inherited, Mode, Parcel, Receipt};
pub use facts::{Answer, Facts, Measure, Question, Scope, Twin, TwinState};
pub use gate::{
    Approval, BudgetUse, Filter, Gate, Import, Lodged, NO_POLICY, Outcome, Status, check_bundle, install, set_trust,
};
pub use grant::{Grant, Hold, NO_APPROVER};
pub use history::{Backtest, Change, Replay, Shift, Walk, backtest};
pub use home::{Flags, Home, RailName, Settings, Variables};
pub use json::Digest;
pub use keys::{PrivateKey, PublicKey, Signature};
pub use ledger::chain::{Entry, Flaw, Tool, Verification, verify_file};
pub use ledger::{Head, Location, Recovery};
pub use module::{Budget, Description, Identity, MODULE_FAULT, Policy, Prepared, Reading, Refusal, Sandbox, Terms};
pub use payment::{Attempts, Counted, Payment, State};
pub use record::{Keeper, Record};
pub use request::{AmountStyle, Payload, Purpose, Request};
pub use stateless::{Case, Spent};
pub use text::Inert;
pub use time::{Clock, Time};
pub use uuid::Uuid;
