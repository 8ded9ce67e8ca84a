//! A tool call's arguments, as a request. Anything unexpected is refused, never ignored.

use std::collections::HashSet;

use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::json::Members;
use crate::request::{AmountStyle, Payload, Purpose, Request};
use crate::text::clipped;

/// Stands in for the arguments of a call that repeats a key, and has that key as its value.
const REPEATED: &str = "(repeated)";

/// A key that is given twice in a message, its `params` or their `arguments`.
fn repeated(object: &str, path: &[&str]) -> Option<String> {
    let (members, mut seen) = (serde_json::from_str::<Members>(object).ok()?.0, HashSet::new());
    let twice = members.iter().find(|(name, _)| !seen.insert(name)).map(|(name, _)| name.clone());
    twice.or_else(|| {
        let (next, rest) = path.split_first()?;
        repeated(members.iter().find(|(name, _)| name == next)?.1.get(), rest)
    })
}

/// rmcp keeps the last of two equal keys. So a call that has such a pair is replaced, before rmcp
/// reads it, by one that [`Arguments::new`] refuses. None if the message can stay as it is.
pub(crate) fn marking_repeats(message: &[u8]) -> Option<Vec<u8>> {
    let text = crate::json::without_bom(str::from_utf8(message).ok()?);
    let name = repeated(text, &["params", "arguments"])?;
    let mut message: Value = serde_json::from_str(text).ok()?;
    *message.pointer_mut("/params/arguments")? = json!({ REPEATED: name });
    Some(format!("{message}\n").into())
}

pub(super) struct Arguments(JsonObject);

impl Arguments {
    /// Checks the names against the tool's own schema.
    pub(super) fn new(tool: &Tool, given: JsonObject) -> Result<Self> {
        if let Some(name) = given.get(REPEATED).and_then(Value::as_str) {
            return Err(Error::Usage(format!("`{}` is given twice; keep one", clipped(name, 100))));
        }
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
            Some(object @ Value::Object(_)) if name == "challenge" => Ok(Some(object.to_string())),
            Some(Value::Number(number)) => Err(Error::Usage(format!(
                "`{name}` is the JSON number {number}, which may have been rounded; give it as a string"
            ))),
            Some(_) => Err(Error::Usage(format!("`{name}` must be a string"))),
        }
    }

    pub(super) fn required(&self, name: &str) -> Result<String> {
        self.optional(name)?.ok_or_else(|| Error::Usage(format!("`{name}` is required")))
    }

    fn request(&self, to: String, amount: Option<String>, default_chain: u64) -> Result<Request> {
        let chain_id = self.optional("chainId")?.unwrap_or_else(|| default_chain.to_string());
        let token = self.optional("tokenAddress")?;
        Ok(Request { chain_id, to, amount, amount_style: AmountStyle::WholeUnits, token, ..Request::default() })
    }

    pub(super) fn purpose(&self, agent: &str) -> Result<Purpose> {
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
