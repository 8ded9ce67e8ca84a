//! `evaluate` and `key`: a line of JSON out for each line in, with no ledger.
//!
//! A line that cannot be read gets an answer too, so that the two stay in step.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::{Value, json};
use spendgate::report::Decided;
use spendgate::{Bundle, Case, Error, POLICY_BYTES, Policy, Request, Result, Sandbox};

use super::output::{self, Exit, Output};
use super::sandbox;

const LINE_BYTES: u64 = POLICY_BYTES + (1 << 20);
const LOADED_POLICIES: usize = 64;

/// Answers each line of stdin. Output is flushed whenever no more input is waiting.
fn each_line(
    out: &mut Output,
    mut answer: impl FnMut(&str, &mut Vec<u8>) -> Result<()>,
    refusal: impl Fn(&Error) -> Value,
) -> Result<Exit> {
    let mut input = BufReader::with_capacity(256 * 1024, std::io::stdin().lock());
    let (mut line, mut reply, mut exit) = (Vec::new(), Vec::new(), Exit::Done);
    let unreadable = |error| Error::Usage(format!("stdin cannot be read: {error}"));
    for number in 1_u64.. {
        if !input.buffer().contains(&b'\n') {
            out.flush()?;
        }
        line.clear();
        reply.clear();
        if !out.is_open() || input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        }
        let answered = match std::str::from_utf8(&line).map(|text| text.trim_start_matches('\u{feff}').trim()) {
            _ if line.len() as u64 == LINE_BYTES && !line.ends_with(b"\n") => {
                input.skip_until(b'\n').map_err(unreadable)?;
                Err(Error::Usage(format!("the line is over {LINE_BYTES} bytes long")))
            }
            Ok("") => continue,
            Ok(text) => answer(text, &mut reply),
            Err(_) => Err(Error::Usage("the line is not UTF-8".to_owned())),
        };
        if let Err(error) = answered {
            output::note(format_args!("line {number}: {error}"));
            (reply, exit) = (refusal(&error).to_string().into_bytes(), Exit::Usage);
        }
        reply.push(b'\n');
        out.raw(&reply)?;
    }
    Ok(exit)
}

/// The policies that lines have brought, by their text.
struct Loaded {
    sandbox: Sandbox,
    by_text: HashMap<String, Policy>,
}

impl Loaded {
    fn get(&mut self, text: &str) -> Result<&mut Policy> {
        if !self.by_text.contains_key(text) {
            if self.by_text.len() >= LOADED_POLICIES {
                self.by_text.clear();
            }
            self.by_text.insert(text.to_owned(), Policy::load(&self.sandbox, Bundle::plain(text))?);
        }
        self.by_text.get_mut(text).ok_or_else(|| Error::Fault("a policy did not stay loaded".to_owned()))
    }
}

pub fn evaluate(policy: Option<&Path>, out: &mut Output) -> Result<Exit> {
    let mut loaded = Loaded { sandbox: sandbox()?, by_text: HashMap::new() };
    let mut given = policy.map(|path| Policy::load(&loaded.sandbox, Bundle::read_any(path)?)).transpose()?;
    let answer = |line: &str, reply: &mut Vec<u8>| {
        let case: Case = serde_json::from_str(line).map_err(|error| Error::Usage(error.to_string()))?;
        let policy = match (&mut given, case.policy) {
            (Some(_), Some(_)) => {
                return Err(Error::Usage("with --policy, a line has no `policy` of its own".to_owned()));
            }
            (Some(given), None) => given,
            (None, own) => loaded.get(own.map_or("{}", |own| own.get()))?,
        };
        serde_json::to_writer(reply, &Decided::new(&case.judge(policy)?, None))
            .map_err(|error| Error::Fault(error.to_string()))
    };
    each_line(out, answer, |error| {
        let name = if matches!(error, Error::Policy(_)) { "invalid-policy" } else { "invalid-input" };
        json!({
            "decision": "block", "reasons": [name], "checks": [{ "name": name, "pass": false, "detail": error.to_string() }],
            "proposal": { "amount": null }, "error": error.code(), "message": error.to_string(),
        })
    })
}

pub fn key(out: &mut Output) -> Result<Exit> {
    let mut policy = Policy::load(&sandbox()?, Bundle::plain("{}"))?;
    let answer = |line: &str, reply: &mut Vec<u8>| {
        let hash = policy.decision_hash(&Request::from_keeperguard(line)?)?;
        reply.extend(format!(r#"{{"decisionHash":"{hash}","idempotencyKey":"{}"}}"#, hash.to_key()).bytes());
        Ok(())
    };
    each_line(out, answer, |error| json!({ "error": error.code(), "message": error.to_string() }))
}
