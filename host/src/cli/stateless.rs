//! `evaluate` and `key`: a line of JSON out for each line in, with no ledger.
//!
//! A line that cannot be read gets an answer too, so that the two stay in step.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};
use spendgate::report::Decided;
use spendgate::{Bundle, Case, Error, LoadedPolicies, POLICY_BYTES, Policy, Request, Result, Sandbox};

use super::output::{self, Exit, Output};
use super::sandbox;

const LINE_BYTES: u64 = POLICY_BYTES + (1 << 20);
const BUFFER_BYTES: usize = 1 << 20;
/// With fewer lines waiting, a thread of their own costs more than it saves.
const LINES_PER_THREAD: usize = 64;
const LOADED_POLICIES: usize = 64;

/// Writes the answer to a line, or returns why there is none.
type Answer = fn(&mut Worker, &str) -> Result<()>;

/// One thread's policies, and its answers to its share of the waiting lines.
struct Worker {
    sandbox: Sandbox,
    /// The policy for every line, if there is one.
    given: Option<Arc<Bundle>>,
    /// By the text that a line brought, or `{}`.
    loaded: LoadedPolicies,
    replies: Vec<u8>,
    /// Each with its line's place in the share.
    errors: Vec<(usize, Error)>,
}

impl Worker {
    fn new(sandbox: &Sandbox, given: Option<Arc<Bundle>>) -> Self {
        Self {
            sandbox: sandbox.clone(),
            given,
            loaded: LoadedPolicies::new(sandbox.clone(), LOADED_POLICIES),
            replies: Vec::new(),
            errors: Vec::new(),
        }
    }

    fn policy(&mut self, own: Option<&str>) -> Result<&mut Policy> {
        if self.given.is_some() && own.is_some() {
            return Err(Error::Usage("with --policy, a line has no `policy` of its own".to_owned()));
        }
        let text = own.unwrap_or("{}");
        let bundle = || Ok(Some(self.given.clone().unwrap_or_else(|| Bundle::plain(text).into())));
        self.loaded.get(text, bundle)?.ok_or_else(|| Error::Fault("a policy did not load".to_owned()))
    }

    fn answer(&mut self, lines: &[&[u8]], answer: Answer, refusal: fn(&Error) -> Value) {
        for (place, line) in lines.iter().enumerate() {
            let answered = match str::from_utf8(line).map(|text| text.trim_start_matches('\u{feff}').trim()) {
                _ if line.len() as u64 >= LINE_BYTES => {
                    Err(Error::Usage(format!("the line is over {LINE_BYTES} bytes long")))
                }
                Ok("") => continue,
                Ok(text) => answer(self, text),
                Err(_) => Err(Error::Usage("the line is not UTF-8".to_owned())),
            };
            if let Err(error) = answered {
                self.replies.extend(refusal(&error).to_string().bytes());
                self.errors.push((place, error));
            }
            self.replies.push(b'\n');
        }
    }
}

/// Reads one line, and every further whole line that is already waiting. Of a line that is too
/// long it keeps only enough to tell.
fn waiting_lines(input: &mut BufReader<impl Read>, bytes: &mut Vec<u8>) -> std::io::Result<Vec<usize>> {
    bytes.clear();
    let mut ends = Vec::new();
    while ends.is_empty() || input.buffer().contains(&b'\n') {
        match input.by_ref().take(LINE_BYTES).read_until(b'\n', bytes)? as u64 {
            0 => break,
            LINE_BYTES if !bytes.ends_with(b"\n") => _ = input.skip_until(b'\n')?,
            _ => {}
        }
        ends.push(bytes.len());
    }
    Ok(ends)
}

/// Answers stdin in order, on every core when much is waiting and at once when little is.
fn each_line(first: Worker, answer: Answer, refusal: fn(&Error) -> Value, out: &mut Output) -> Result<Exit> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let others: Vec<_> = (1..cores).map(|_| Worker::new(&first.sandbox, first.given.clone())).collect();
    let mut workers: Vec<_> = [first].into_iter().chain(others).collect();
    let mut input = BufReader::with_capacity(BUFFER_BYTES, std::io::stdin().lock());
    let (mut bytes, mut number, mut exit) = (Vec::new(), 1, Exit::Done);
    while out.is_open() {
        let ends = waiting_lines(&mut input, &mut bytes)
            .map_err(|error| Error::Usage(format!("stdin cannot be read: {error}")))?;
        let starts = [0].into_iter().chain(ends.iter().copied());
        let lines: Vec<_> = starts.zip(&ends).filter_map(|(start, end)| bytes.get(start..*end)).collect();
        let share = lines.len().div_ceil(cores).max(LINES_PER_THREAD);
        match workers.first_mut() {
            _ if lines.is_empty() => break,
            Some(only) if lines.len() <= share => only.answer(&lines, answer, refusal),
            _ => workers
                .par_iter_mut()
                .zip(lines.par_chunks(share))
                .for_each(|(worker, lines)| worker.answer(lines, answer, refusal)),
        }
        for (index, worker) in workers.iter_mut().enumerate() {
            for (place, error) in worker.errors.drain(..) {
                output::note(format_args!("line {}: {error}", number + index * share + place));
                exit = Exit::Usage;
            }
            out.raw(&worker.replies)?;
            worker.replies.clear();
        }
        number += lines.len();
        out.flush()?;
    }
    Ok(exit)
}

pub fn evaluate(policy: Option<&Path>, out: &mut Output) -> Result<Exit> {
    let mut first = Worker::new(&sandbox()?, policy.map(Bundle::read_any).transpose()?.map(Arc::new));
    if policy.is_some() {
        first.policy(None)?;
    }
    let answer: Answer = |worker, line| {
        let case: Case = serde_json::from_str(line).map_err(|error| Error::Usage(error.to_string()))?;
        let decision = case.judge(worker.policy(case.policy.map(|own| own.get()))?)?;
        serde_json::to_writer(&mut worker.replies, &Decided::new(&decision, None))
            .map_err(|error| Error::Fault(error.to_string()))
    };
    let refusal = |error: &Error| {
        let name = if matches!(error, Error::Policy(_)) { "invalid-policy" } else { "invalid-input" };
        json!({
            "decision": "block",
            "reasons": [name],
            "checks": [{ "name": name, "pass": false, "detail": error.to_string() }],
            "proposal": { "amount": null },
            "error": error.code(),
            "message": error.to_string(),
        })
    };
    each_line(first, answer, refusal, out)
}

pub fn key(out: &mut Output) -> Result<Exit> {
    let answer: Answer = |worker, line| {
        let hash = worker.policy(None)?.decision_hash(&Request::from_keeperguard(line)?)?;
        let reply = format!(r#"{{"decisionHash":"{hash}","idempotencyKey":"{}"}}"#, hash.to_key());
        worker.replies.extend_from_slice(reply.as_bytes());
        Ok(())
    };
    let refusal = |error: &Error| json!({ "error": error.code(), "message": error.to_string() });
    each_line(Worker::new(&sandbox()?, None), answer, refusal, out)
}
