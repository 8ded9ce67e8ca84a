//! The standard module, driven natively through the contract's own types.

#![allow(
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "tests fail by panicking"
)]

mod scenario;
mod vectors;
