//! What an approver can do from another machine.

use axum::Router;

use super::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
}
