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
mod races;
mod recorded_answers;
