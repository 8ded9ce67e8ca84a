//! The MCP tools over Streamable HTTP. No session is kept, so any replica can answer any request.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;

use super::caller::Caller;
use super::failure::Failure;
use super::{App, door};
use crate::http::text;

pub(super) async fn serve(State(app): State<App>, caller: Caller, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let body = door::read(body).await?;
    let body = crate::mcp::marking_repeats(&body).map_or(body, Into::into);
    let message = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let searches = text(&message, "/params/name") == Some("keeperhub_audit_log");
    let search = if searches { Some(caller.search(&app).await?) } else { None };
    let tools = app.tools.for_agent(Arc::clone(&caller.name));
    // The door has checked Host and Origin.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    // The factory lives as long as a streamed answer does, and keeps the agent's turn until then.
    let factory = move || {
        let _turns = (&caller, &search);
        Ok(tools.clone())
    };
    let service = StreamableHttpService::new(factory, Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(Request::from_parts(parts, Body::from(body))).await.into_response())
}
