//! The standard module, driven natively through the contract's own types.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "tests fail by panicking")]

mod amounts;
mod batches;
mod calls;
mod fleet_budgets;
mod keys;
mod named_calls;
mod policies;
mod quorums;
mod requests;
mod rules;
mod scenario;
mod vectors;
