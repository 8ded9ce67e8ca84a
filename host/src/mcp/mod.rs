//! The gate as an MCP server, with keeperguard's four tools and no others.
//!
//! No tool approves, changes a limit or shows a secret.

mod arguments;
mod audit;
mod results;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use arguments::Arguments;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::gate::{Gate, NO_POLICY};
use crate::home::{RailName, Settings};
use crate::request::Request;

const INSTRUCTIONS: &str = "Pays onchain within a policy that you cannot change. Repeating a call with the same arguments is always safe and \
never pays twice; changing its reason or epoch asks for another payment. After any error, follow its `next` field.";
const DEFAULT_CHAIN: u64 = 8453;
const MESSAGE_BYTES: usize = 1 << 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// For payments that were open at the start. It doubles with each round.
const FIRST_RECONCILE_PAUSE: Duration = Duration::from_secs(2);
/// Several times within the minutes in which an unanswered attempt can be resent.
const RECONCILE_EVERY: Duration = Duration::from_secs(60);

/// The tools, over one gate.
#[derive(Clone)]
pub struct Server {
    gate: Gate,
    tools: Arc<[Tool]>,
    agent: String,
    default_chain: u64,
}

fn tools() -> serde_json::Result<Vec<Tool>> {
    let mut tools: Vec<Tool> = serde_json::from_str(include_str!("tools.json"))?;
    let payment_result = Arc::new(serde_json::from_str(include_str!("payment-result.json"))?);
    for tool in &mut tools {
        tool.output_schema.get_or_insert_with(|| Arc::clone(&payment_result));
    }
    Ok(tools)
}

impl Server {
    /// Opens the gate, or refuses settings under which it could not pay. Where they name no rail,
    /// an API key means KeeperHub.
    pub fn new(mut settings: Settings) -> Result<Self> {
        if settings.policy.is_none() && !settings.home.has_policy() {
            return Err(Error::Config(NO_POLICY.to_owned()));
        }
        // keeperguard's users expect to pay, and would not notice a dry run.
        if settings.rail.is_none() && !settings.has_api_key() && settings.caps.is_some() {
            return Err(Error::Config(
                "set KEEPERHUB_API_KEY to pay, or SPENDGATE_RAIL=dry-run to rehearse".to_owned(),
            ));
        }
        settings.rail = settings.rail.or(settings.has_api_key().then_some(RailName::KeeperHub));
        let (agent, named_chain) =
            (settings.agent.clone().unwrap_or_else(|| "mcp-client".to_owned()), settings.chain_id);
        let gate = Gate::open(settings)?;
        gate.check_policy()?;
        // Stops here on a ledger that does not match its checkpoint.
        gate.status(1)?;
        let default_chain = match (named_chain, gate.describe()?.1.chain_ids.as_slice()) {
            (Some(id), allowed) if !allowed.is_empty() && !allowed.contains(&id) => {
                return Err(Error::Config(format!("the default chain, {id}, is not one that the policy allows")));
            }
            (Some(id), _) | (None, &[id]) => id,
            (None, _) => DEFAULT_CHAIN,
        };
        let tools = tools().map_err(|error| Error::Fault(error.to_string()))?.into();
        Ok(Self { gate, tools, agent, default_chain })
    }

    /// A line for stderr that says what is being served.
    pub fn greeting(&self) -> String {
        let location = self.gate.location();
        let rail = if location.mode == Mode::Live { "paying through KeeperHub" } else { "dry run, nothing is sent" };
        format!(
            "spendgate {}: {rail}; chain {}; ledger {}",
            env!("CARGO_PKG_VERSION"),
            self.default_chain,
            location.path.display()
        )
    }

    /// Serves until the client leaves or the process is told to stop, following up open payments
    /// meanwhile. Payments under way then get the gate's usual wait in which to end.
    pub async fn serve_stdio(self) -> Result<()> {
        let gate = self.gate.clone();
        let listen = |kind| signal(kind).map_err(|error| Error::Fault(format!("signals cannot be handled: {error}")));
        let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
        let serving = async {
            if let Ok(service) =
                self.serve(AsyncRwTransport::new_server(stdin, stdout).with_max_line_length(MESSAGE_BYTES)).await
            {
                drop(service.waiting().await);
            }
        };
        let reconciling = async {
            let mut pause = FIRST_RECONCILE_PAUSE;
            for round in 0.. {
                // Each round is brief, so that a stuck payment holds up neither `resolve` nor an exit.
                // Whatever stops a round stops the next call too, which reports it.
                let payments = gate.reconcile_round(round).await.unwrap_or_default();
                if !payments.iter().any(|payment| payment.state.is_open()) {
                    pause = RECONCILE_EVERY;
                }
                sleep(pause).await;
                pause = (pause * 2).min(RECONCILE_EVERY);
            }
        };
        tokio::select! {
            biased;
            () = reconciling => {}
            () = serving => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(timeout(gate.settings().wait, gate.finish()).await);
        Ok(())
    }

    async fn pay(&self, request: &Request, context: &RequestContext<RoleServer>) -> Result<Value> {
        let reporting = async {
            let Some(token) = context.meta.get_progress_token() else { return };
            for ticks in 1_u32.. {
                sleep(PROGRESS_EVERY).await;
                let progress = ProgressNotificationParam::new(token.clone(), ticks.into())
                    .with_message("waiting for the payment to settle");
                if context.ct.is_cancelled() || context.peer.notify_progress(progress).await.is_err() {
                    return;
                }
            }
        };
        let mut paying = std::pin::pin!(self.gate.pay(request));
        let outcome = tokio::select! {
            biased;
            outcome = &mut paying => outcome,
            () = reporting => paying.await,
        };
        results::payment(&self.gate, &outcome?)
    }

    async fn call(
        &self,
        tool: &Tool,
        arguments: Result<Arguments>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value> {
        let (arguments, agent, chain) = (arguments?, &self.agent, self.default_chain);
        match &*tool.name {
            "keeperhub_execute_transfer" => self.pay(&arguments.transfer(agent, chain)?, context).await,
            "keeperhub_execute_contract_call" => self.pay(&arguments.contract_call(agent, chain)?, context).await,
            "keeperhub_check_policy" => results::check(&self.gate, |anyone| arguments.probe(chain, anyone)),
            _ => audit::latest(&self.gate, arguments.limit()?),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("spendgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        // The draft before the first revision, which keeperguard's clients may still offer.
        let draft = serde_json::from_value("2024-10-07".into()).ok();
        draft.into_iter().chain(ProtocolVersion::KNOWN_VERSIONS.iter().cloned()).collect()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params(format!("unknown tool: {}", crate::text::clipped(&request.name, 100)), None);
        let tool = self.tools.iter().find(|tool| tool.name == request.name).ok_or_else(unknown)?;
        let arguments = Arguments::new(tool, request.arguments.unwrap_or_default());
        let payload = self.call(tool, arguments, &context).await.unwrap_or_else(|error| results::failure(&error));
        let content = vec![ContentBlock::text(format!("{payload:#}"))];
        let mut result = if payload.get("error").is_some() {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.structured_content = Some(payload);
        Ok(result.into())
    }
}
