//! An Ethereum JSON-RPC wallet for an agent.

use axum::Router;

use super::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
}
