//! The built binary and the library, with the real component and a real ledger.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod asking;
mod site;

mod accounting;
mod approvals;
mod bad_input;
mod commands;
mod damage;
mod home;
mod life;
mod publisher;
mod races;
mod recorded_answers;
mod site;

mod accounting;
mod backtest;
mod bundle_format;
mod bundle_refusals;
mod bundle_trust;
mod compiled_cache;
mod example_rules;
mod hot_swap;
mod replay;
mod sandbox;
