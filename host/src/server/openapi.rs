//! The JSON API's OpenAPI document, made from the types that the API reads and writes.

use axum::Json;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::api;
use crate::report::{Failure, Overview, Reported, merged};

const FAILURES: [(&str, &str); 5] = [
    ("400", "The request cannot be read. Nothing was judged."),
    ("401", "The token is missing, unknown or revoked."),
    ("413", "The request is too large. Nothing was judged."),
    ("429", "The agent is past a limit of rate. Nothing was judged."),
    ("503", "The gate failed. A payment may have left: repeat the request unchanged."),
];
const UNKNOWN: (&str, &str) = ("202", "The outcome is not yet known. Repeat the request unchanged.");
const BLOCKED: (&str, &str) = ("403", "Blocked.");

pub(super) async fn serve() -> Json<Value> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut read, mut written) = (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let content = |schema: &Value| json!({ "application/json": { "schema": schema } });
    let [body, challenge] = [read.subschema_for::<api::Asked>(), read.subschema_for::<api::Challenged>()]
        .map(|schema| json!({ "requestBody": { "required": true, "content": content(schema.as_value()) } }));
    let answered = Value::from(written.subschema_for::<crate::x402::Answered>());
    let id = json!({ "parameters": [{ "name": "id", "in": "path", "required": true, "schema": { "type": "string", "format": "uuid" } }] });
    let [outcome, status, failure] =
        [written.subschema_for::<Reported>(), written.subschema_for::<Overview>(), written.subschema_for::<Failure>()]
            .map(Value::from);
    let either = json!({ "anyOf": [outcome, failure] });
    let operation = |name: &str, summary: &str, input: &Value, results: &[((&str, &str), &Value)]| {
        let all = results.iter().copied().chain(FAILURES.map(|answer| (answer, &failure)));
        let responses: Map<_, _> = all
            .map(|((code, meaning), schema)| {
                (code.to_owned(), json!({ "description": meaning, "content": content(schema) }))
            })
            .collect();
        merged([json!({ "operationId": name, "summary": summary, "responses": responses }), input.clone()])
    };
    let absent = (("404", "This agent has no such payment."), &failure);
    let unpaid = (("409", "Not paid: held, rejected, failed or refused."), &either);
    let paying = [(("200", "Paid."), &outcome), (UNKNOWN, &outcome), (BLOCKED, &either), unpaid, absent];
    let proposing =
        [(("200", "Allowed, held or already paid."), &outcome), (UNKNOWN, &outcome), (BLOCKED, &either), unpaid];
    let signing = [(("200", "Signed, now or earlier."), &answered), (UNKNOWN, &answered), (BLOCKED, &either), unpaid];
    let paths = json!({
        api::PROPOSE: { "post": operation("propose", "Judge a payment, and reserve its amount if it is allowed", &body, &proposing) },
        api::PAY: { "post": operation("pay", "Propose and execute. Repeating it never pays twice", &body, &paying) },
        api::EXECUTE: { "post": operation("execute", "Execute a proposed payment, judging it again first", &id, &paying) },
        api::X402: { "post": operation("x402", "On the wallet rail, get the header that pays an x402 challenge", &challenge, &signing) },
        api::PAYMENT: { "get": operation("payment", "One of this agent's payments", &id, &[(("200", "The payment as it stands."), &outcome), absent]) },
        api::STATUS: { "get": operation("status", "Budgets, and this agent's waiting and open payments", &Value::Null, &[(("200", "The status."), &status)]) },
    });
    let schemas = merged([read.take_definitions(true).into(), written.take_definitions(true).into()]);
    Json(json!({
        "openapi": "3.1.0",
        "info": { "title": "spendgate", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    }))
}
