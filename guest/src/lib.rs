//! spendgate's standard policy module: the evaluator of `wit/spendgate.wit`.
//!
//! [`Policy::configure`] reads a policy document, [`Policy::prepare`] reads a
//! request into an action, and [`Policy::evaluate`] judges that action on the
//! ledger's facts. All three are pure: no clock, randomness or I/O.

mod address;
mod amount;
mod calldata;
mod chain;
mod class;
#[cfg(target_arch = "wasm32")]
mod component;
pub mod contract;
mod describe;
mod fingerprint;
mod json;
mod key;
mod policy;
mod request;
mod rules;
mod wording;

pub use policy::Policy;
