//! A tool call's arguments, as a request. Anything unexpected is refused, never ignored.

use rmcp::model::{JsonObject, Tool};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::request::{AmountStyle, Payload, Purpose, Request};
use crate::text::clipped;

pub(super) struct Arguments(JsonObject);

impl Arguments {
    /// Checks the names against the tool's own schema.
    pub(super) fn new(tool: &Tool, given: JsonObject) -> Result<Self> {
        let known = tool.input_schema.get("properties").and_then(Value::as_object);
        let known: Vec<_> = known.into_iter().flat_map(JsonObject::keys).map(String::as_str).collect();
        if let Some(unknown) = given.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::Usage(format!(
                "`{}` is not an argument of this tool, which takes {}",
                clipped(unknown, 100),
                known.join(", ")
            )));
        }
        Ok(Self(given))
    }

    /// As in keeperguard, an empty string is not given. An integer is exact, so its digits will do.
    fn optional(&self, name: &str) -> Result<Option<String>> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Some(Value::Number(number)) if number.as_u64().is_some_and(|number| number < 1 << 53) => {
                Ok(Some(number.to_string()))
            }
            Some(list @ Value::Array(_)) if name == "functionArgs" => Ok(Some(list.to_string())),
            Some(Value::Number(number)) => Err(Error::Usage(format!(
                "`{name}` is the JSON number {number}, which may have been rounded; give it as a string"
            ))),
            Some(_) => Err(Error::Usage(format!("`{name}` must be a string"))),
        }
    }

    fn required(&self, name: &str) -> Result<String> {
        self.optional(name)?.ok_or_else(|| Error::Usage(format!("`{name}` is required")))
    }

    fn request(&self, to: String, amount: Option<String>, default_chain: u64) -> Result<Request> {
        let chain_id = self.optional("chainId")?.unwrap_or_else(|| default_chain.to_string());
        let token = self.optional("tokenAddress")?;
        Ok(Request { chain_id, to, amount, amount_style: AmountStyle::WholeUnits, token, ..Request::default() })
    }

    fn purpose(&self, agent: &str) -> Result<Purpose> {
        Ok(Purpose { agent: agent.to_owned(), reason: Some(self.required("reason")?), epoch: self.optional("epoch")? })
    }

    pub(super) fn transfer(&self, agent: &str, default_chain: u64) -> Result<Request> {
        let request =
            self.request(self.required("recipientAddress")?, Some(self.required("amount")?), default_chain)?;
        Ok(request.because(self.purpose(agent)?))
    }

    pub(super) fn contract_call(&self, agent: &str, default_chain: u64) -> Result<Request> {
        let payload =
            Payload::NamedCall { function: self.required("functionName")?, arguments: self.optional("functionArgs")? };
        let request = self.request(self.required("contractAddress")?, self.optional("value")?, default_chain)?;
        Ok(Request { payload: Some(payload), ..request }.because(self.purpose(agent)?))
    }

    /// The transfer to check, and whether the caller said to whom. If not, it goes to `anyone`.
    pub(super) fn probe(&self, default_chain: u64, anyone: String) -> Result<(Request, bool)> {
        let to = self.optional("recipientAddress")?.or(self.optional("contractAddress")?);
        let amount = self.optional("amount")?.unwrap_or_else(|| "0".to_owned());
        let is_addressed = to.is_some();
        Ok((self.request(to.unwrap_or(anyone), Some(amount), default_chain)?, is_addressed))
    }

    pub(super) fn limit(&self) -> Result<Option<usize>> {
        let limit = self.optional("limit").and_then(|limit| {
            limit.map(|limit| limit.trim().parse()).transpose().map_err(|_| Error::Usage(String::new()))
        });
        limit.map_err(|_| Error::Usage("`limit` must be a whole number, 0 or more".to_owned()))
    }
}
