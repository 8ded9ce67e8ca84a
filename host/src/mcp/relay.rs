//! A server's tools over stdio, for MCP clients that can only start a program.

use std::borrow::Cow;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::{results, transport};
use crate::error::{Error, Result};
use crate::http::text;
use crate::remote::{Remote, Unanswered};

/// Passes each call on to `spendgate serve`, with the agent's token.
#[derive(Clone)]
pub struct Relay(Remote);

impl Relay {
    /// Refuses a remote that has no token. The server is first asked when a client asks.
    pub fn new(remote: Remote) -> Result<Self> {
        remote.check_token().map(|()| Self(remote))
    }

    /// Serves until the client leaves or the process is told to stop. The server sees payments through.
    pub async fn serve_stdio(self) -> Result<()> {
        transport::over_stdio(self).await
    }

    /// The server's result or its protocol error, unless the request got no further than its door.
    async fn ask(&self, method: &str, params: Value) -> Result<Result<Value, ErrorData>, Unanswered> {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let (status, mut body) = self.0.ask(&["mcp"], Some(&message)).await?;
        if let Some(result) = body.get_mut("result") {
            return Ok(Ok(result.take()));
        }
        body.get("error").and_then(|error| serde_json::from_value(error.clone()).ok()).map(Err).ok_or_else(|| {
            let cause = text(&body, "/message").unwrap_or(status.as_str());
            Unanswered {
                may_have_arrived: status.is_server_error(),
                message: format!("the gate refused the call: {cause}"),
            }
        })
    }
}

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        transport::introduction()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        transport::revisions()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let failed = |message: String| ErrorData::internal_error(message, None);
        let mut listed = self.ask("tools/list", json!({})).await.map_err(|unanswered| failed(unanswered.message))??;
        let tools = serde_json::from_value(listed.get_mut("tools").map(Value::take).unwrap_or_default());
        tools.map(ListToolsResult::with_all_items).map_err(|error| failed(error.to_string()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let params = json!({ "name": request.name, "arguments": request.arguments.unwrap_or_default() });
        let payload = match transport::with_progress(&context, self.ask("tools/call", params)).await {
            Ok(result) => result?.get_mut("structuredContent").map(Value::take).ok_or_else(|| {
                ErrorData::internal_error(format!("{} is not a spendgate server", self.0.origin()), None)
            })?,
            Err(Unanswered { may_have_arrived: true, message }) => results::unanswered(&message),
            Err(Unanswered { message, .. }) => results::failure(&Error::Fault(message)),
        };
        Ok(transport::result(payload))
    }
}
