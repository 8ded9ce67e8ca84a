//! Telling people what needs them.

use serde::Deserialize;

/// The `[webhook]` table of `config.toml`.
#[derive(Clone, Deserialize)]
pub struct Config {}

/// Delivers the gate's notifications until it is dropped.
pub async fn run(_gate: crate::Gate) {
    std::future::pending().await
}
