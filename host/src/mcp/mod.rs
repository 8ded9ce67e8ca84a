//! The gate as an MCP server, with keeperguard's four tools and, on the wallet rail, one for x402.
//!
//! No tool approves, changes a limit or shows a secret.

mod arguments;
mod audit;
mod relay;
mod results;
pub(crate) mod transport;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use arguments::Arguments;
pub(crate) use arguments::marking_repeats;
pub use relay::Relay;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::event::Mode;
use crate::gate::{Gate, NO_POLICY, REFUSAL_BYTES_PER_DAY};
use crate::home::{DEFAULT_CHAIN, Settings};
use crate::request::Request;

/// Several times within the minutes in which an unanswered attempt can be resent.
const RECONCILE_EVERY: Duration = Duration::from_secs(60);

/// The tools, over one gate.
#[derive(Clone)]
pub struct Server {
    gate: Gate,
    tools: Arc<[Tool]>,
    agent: Arc<str>,
    /// Whether other agents use the gate too.
    is_shared: bool,
    default_chain: u64,
}

fn tools(can_sign: bool) -> serde_json::Result<Vec<Tool>> {
    let mut tools: Vec<Tool> = serde_json::from_str(include_str!("tools.json"))?;
    if can_sign {
        tools.push(serde_json::from_str(include_str!("x402-tool.json"))?);
    }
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
        settings.infer_rail();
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
        let tools = tools(gate.wallet().is_some()).map_err(|error| Error::Fault(error.to_string()))?.into();
        Ok(Self { gate, tools, agent: agent.into(), is_shared: false, default_chain })
    }

    /// A line for stderr that says what is being served.
    pub fn greeting(&self) -> String {
        let location = self.gate.location();
        let rail = if location.mode == Mode::Live { "paying for real" } else { "dry run, nothing is sent" };
        format!(
            "spendgate {}: {rail}; chain {}; ledger {}",
            env!("CARGO_PKG_VERSION"),
            self.default_chain,
            location.path.display()
        )
    }

    /// The gate behind the tools.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// The same tools for one of many agents, which is shown no other's payments.
    pub fn for_agent(&self, agent: Arc<str>) -> Self {
        Self { agent, is_shared: true, ..self.clone() }
    }

    /// Serves until the client leaves or the process is told to stop, following up open payments
    /// meanwhile. Payments under way then get the gate's usual wait in which to end.
    pub async fn serve_stdio(self) -> Result<()> {
        let gate = self.gate.clone();
        gate.limit_refusals(REFUSAL_BYTES_PER_DAY);
        tokio::select! {
            biased;
            () = gate.attend(RECONCILE_EVERY) => {}
            () = crate::notify::run(gate.clone()) => {}
            served = transport::over_stdio(self) => served?,
        }
        drop(timeout(gate.settings().wait, gate.finish()).await);
        Ok(())
    }

    async fn pay(&self, request: &Request, context: &RequestContext<RoleServer>) -> Result<Value> {
        results::payment(&self.gate, &transport::with_progress(context, self.gate.pay(request)).await?)
    }

    async fn call(
        &self,
        tool: &Tool,
        arguments: Result<Arguments>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value> {
        let (arguments, agent, chain) = (arguments?, &*self.agent, self.default_chain);
        match &*tool.name {
            "keeperhub_execute_transfer" => self.pay(&arguments.transfer(agent, chain)?, context).await,
            "keeperhub_execute_contract_call" => self.pay(&arguments.contract_call(agent, chain)?, context).await,
            "keeperhub_check_policy" => results::check(&self.gate, agent, |anyone| arguments.probe(chain, anyone)),
            "spendgate_pay_x402" => {
                let (challenge, purpose) = (arguments.required("challenge")?, arguments.purpose(agent)?);
                let paying = crate::x402::pay(&self.gate, &challenge, &purpose);
                results::x402(&self.gate, &transport::with_progress(context, paying).await?)
            }
            _ => audit::latest(&self.gate, self.is_shared.then_some(agent), arguments.limit()?),
        }
    }
}

impl ServerHandler for Server {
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
        Ok(transport::result(payload))
    }
}
