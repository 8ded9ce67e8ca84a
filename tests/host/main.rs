//! The built binary and the library, with the real component and a real ledger.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod asking;
mod publisher;
mod scripted;
mod site;

mod accounting;
mod approvals;
mod backtest;
mod bad_input;
mod bundle_format;
mod bundle_refusals;
mod bundle_trust;
mod commands;
mod compiled_cache;
mod damage;
mod example_rules;
mod fleet_budgets;
mod formats;
mod grouping;
mod home;
mod hot_swap;
mod life;
mod limits;
mod notifications;
mod races;
mod reconciling;
mod recorded_answers;
mod replay;
mod resending;
mod sandbox;
mod simulation;
mod stores;
mod streams;
mod typed_data;
