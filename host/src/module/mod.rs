//! Deciding requests with a bundle's modules, in the sandbox. It knows nothing of ledgers or rails.

mod crosscheck;
mod instances;
mod loaded;
mod sandbox;
mod terms;
mod wasi;
mod wit;

use std::collections::BTreeMap;
use std::sync::Arc;

use instances::{Evaluator, Problems, Rule};
pub use loaded::LoadedPolicies;
pub use sandbox::Sandbox;
use serde::Deserialize;
use serde_json::value::RawValue;
pub use terms::{Budget, Description, Terms};

use crate::action::{Action, Amount, Asset};
use crate::bundle::Bundle;
use crate::decision::{Check, Decision, Proposal, Verdict};
use crate::error::{Error, Result};
use crate::facts::{Facts, Question};
use crate::json::{self, Digest, Members};
use crate::request::Request;

/// The reason given when a module traps, passes a limit or breaks the contract.
pub const MODULE_FAULT: &str = "module-fault";
const MOST_QUESTIONS: usize = 256;
/// Bounds what a module can have written in one record.
const CHECKS_BYTES: usize = 512 * 1024;

/// What makes a retry the same decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Of the decision with its addresses and amount normalised.
    pub decision_hash: Digest,
    /// Of the decision as spelled, which is how keeperguard hashed it.
    pub as_spelled_hash: Digest,
}

/// A request that could be read, and what the modules need to know to judge it.
#[derive(Clone, Debug)]
pub struct Reading {
    /// What it would do.
    pub action: Action,
    /// Shared with its twins. None for a request without a purpose.
    pub fingerprint: Option<Digest>,
    /// The evaluator's questions, then each rule's.
    pub questions: Vec<Question>,
    /// How many of them each module asked.
    asked: Vec<usize>,
    as_returned: wit::types::Action,
}

/// A request that is blocked without being judged.
#[derive(Clone, Debug, Default)]
pub struct Refusal {
    /// Why. Never empty.
    pub checks: Vec<Check>,
    amount: Option<Amount>,
    asset: Option<Asset>,
}

/// The first half of a decision.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// None for a request without a purpose, or too malformed to have a key.
    pub identity: Option<Identity>,
    /// What was made of it.
    pub outcome: Result<Reading, Refusal>,
}

/// A bundle that is configured and ready to decide.
///
/// ```
/// use spendgate::{Bundle, Policy, Request, Sandbox, Spent, Verdict};
///
/// let mut policy = Policy::load(&Sandbox::new(None)?, Bundle::plain(r#"{"maxPerTxWei": "0.1eth"}"#))?;
/// let request = Request::transfer(8453, "0x1111111111111111111111111111111111111111", "0.15eth");
/// let decision = policy.evaluate(request, &Spent::default())?;
/// assert_eq!(decision.verdict, Verdict::Block);
/// assert_eq!(decision.reasons, ["per-tx-cap-exceeded"]);
/// # Ok::<(), spendgate::Error>(())
/// ```
pub struct Policy {
    bundle: Arc<Bundle>,
    terms: Terms,
    evaluator: Evaluator,
    rules: Vec<Rule>,
}

/// How a module failed.
pub(crate) struct Fault(String);

impl Fault {
    pub(crate) fn into_checks(self) -> Vec<Check> {
        vec![Check::block(MODULE_FAULT, self.0)]
    }
}

fn fault(module: &str, cause: &str) -> Fault {
    Fault(format!("the module `{module}` failed: {cause}"))
}

fn trapped(module: &str) -> impl Fn(wasmtime::Error) -> Fault {
    move |error| fault(module, &sandbox::cause(&error))
}

fn unusable(module: &str) -> impl Fn(wasmtime::Error) -> Error {
    move |error| match error.downcast_ref::<Problems>() {
        Some(Problems(found)) if module == EVALUATOR => Error::Policy(found.clone()),
        Some(Problems(found)) => {
            Error::Policy(found.iter().map(|problem| format!("rules.{module}: {problem}")).collect())
        }
        None => {
            Error::Config(format!("the module `{module}` cannot be used: {} ({MODULE_FAULT})", sandbox::cause(&error)))
        }
    }
}

/// Cannot be a rule's name.
const EVALUATOR: &str = "(evaluator)";

impl Policy {
    /// Compiles and configures the bundle's modules, or lists every problem in its policy.
    pub fn load(sandbox: &Sandbox, bundle: impl Into<Arc<Bundle>>) -> Result<Self> {
        let bundle = bundle.into();
        let contents = bundle.contents();
        let compiled = sandbox.compile(&contents.evaluator).map_err(unusable(EVALUATOR))?;
        let mut evaluator = Evaluator::new(compiled, Arc::clone(&bundle));
        let terms = evaluator.call(|store, guest, policy| guest.call_terms(store, policy));
        let terms = Terms::read(&terms.map_err(unusable(EVALUATOR))?)?;

        let mut settings = rule_settings(&contents.policy)?;
        let mut rules = Vec::new();
        for (name, module) in &contents.rules {
            let settings = settings.remove(name).map_or("{}", RawValue::get).to_owned();
            let mut rule = Rule::new(sandbox.compile(module).map_err(unusable(name))?, name.clone(), settings);
            rule.call(|_, _| Ok(())).map_err(unusable(name))?;
            rules.push(rule);
        }
        let absent =
            |name| format!("rules.{name}: no rule module has this name; build a bundle with `--rule {name}.wasm`");
        if !settings.is_empty() {
            return Err(Error::Policy(settings.into_keys().map(absent).collect()));
        }
        Ok(Self { bundle, terms, evaluator, rules })
    }

    /// What it was loaded from.
    pub fn bundle(&self) -> &Arc<Bundle> {
        &self.bundle
    }

    /// Names the modules and the policy together.
    pub fn version(&self) -> &str {
        self.bundle.policy_version()
    }

    /// The parts that a host applies itself.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// The policy laid out for display.
    pub fn describe(&mut self) -> Result<Description> {
        let description = self.evaluator.call(|store, guest, policy| guest.call_describe(store, policy));
        description.map(Description::read).map_err(unusable(EVALUATOR))
    }

    /// Reads a request. A module's fault comes back as a refusal.
    pub fn prepare(&mut self, request: &Request) -> Prepared {
        let lowered = wit::request(request);
        let refused = |fault: Fault| Refusal { checks: fault.into_checks(), ..Refusal::default() };
        let prepared = match self.evaluator.call(|store, guest, policy| guest.call_prepare(store, policy, &lowered)) {
            Ok(prepared) => prepared,
            Err(error) => return Prepared { identity: None, outcome: Err(refused(trapped(EVALUATOR)(error))) },
        };
        let identity = prepared.identity.map(|identity| Identity {
            decision_hash: request.keyed(wit::digest(identity.decision_hash)),
            as_spelled_hash: request.keyed(wit::digest(identity.as_spelled_hash)),
        });
        let outcome = match prepared.outcome {
            Ok(read) => {
                let reading = Reading {
                    action: wit::action(&read.action, request),
                    fingerprint: read.fingerprint.map(wit::digest),
                    questions: read.questions.iter().map(wit::question).collect(),
                    asked: vec![read.questions.len()],
                    as_returned: read.action,
                };
                self.complete(reading, request, identity).map_err(refused)
            }
            Err(refusal) => Err(match bounded(refusal.checks.into_iter().map(wit::check).collect()) {
                Ok(checks) if checks.iter().any(|check| check.verdict == Verdict::Block) => Refusal {
                    checks,
                    amount: refusal.amount.map(wit::amount),
                    asset: refusal.asset.as_ref().map(wit::asset),
                },
                _ => refused(fault(EVALUATOR, "it refused the request without a usable reason")),
            }),
        };
        Prepared { identity, outcome }
    }

    /// Holds a reading to the contract, and adds the rules' questions to it.
    fn complete(
        &mut self,
        mut reading: Reading,
        request: &Request,
        identity: Option<Identity>,
    ) -> Result<Reading, Fault> {
        let keyless = request.purpose.is_some() && identity.and(reading.fingerprint).is_none();
        if let Some(part) = crosscheck::mismatch(request, &reading.action).or(keyless.then_some("key")) {
            self.evaluator.instance.discard();
            return Err(fault(EVALUATOR, &format!("its action does not have the request's own {part}")));
        }
        for rule in &mut self.rules {
            let questions = rule.call(|store, guest| guest.call_questions(store, &reading.as_returned));
            let questions = questions.map_err(trapped(&rule.name))?;
            reading.asked.push(questions.len());
            reading.questions.extend(questions.iter().map(wit::question));
        }
        if reading.asked.iter().any(|asked| *asked > MOST_QUESTIONS) {
            return Err(Fault(format!("a module asked over {MOST_QUESTIONS} questions")));
        }
        Ok(reading)
    }

    /// Judges a prepared request on the facts that `gather` supplies. The `nonce` goes into the
    /// action's hash.
    pub fn decide(
        &mut self,
        request: Request,
        prepared: &Prepared,
        nonce: Option<String>,
        gather: impl FnOnce(&Reading) -> Result<Facts>,
    ) -> Result<Decision> {
        let reading = match &prepared.outcome {
            Ok(reading) => reading,
            Err(refusal) => return Ok(self.draft(request, prepared, nonce).conclude(refusal.checks.clone())),
        };
        let facts = gather(reading)?;
        let (checks, quorum) = self.judge(&request, reading, &facts).unwrap_or_else(|fault| (fault.into_checks(), 1));
        Ok(Decision { facts: Some(facts), quorum, ..self.draft(request, prepared, nonce).conclude(checks) })
    }

    /// Every module's checks, and the quorum.
    pub(crate) fn judge(
        &mut self,
        request: &Request,
        reading: &Reading,
        facts: &Facts,
    ) -> Result<(Vec<Check>, u32), Fault> {
        if facts.answers.len() != reading.questions.len() {
            return Err(Fault("the facts do not answer the modules' questions".to_owned()));
        }
        let (mut answers, mut asked) = (facts.answers.as_slice(), reading.asked.iter());
        let mut next_facts = || {
            let own = asked.next().and_then(|count| answers.split_off(..*count));
            wit::facts(facts, own.unwrap_or_default(), request)
        };
        let (action, facts) = (&reading.as_returned, next_facts());
        let judgement = self.evaluator.call(|store, guest, policy| guest.call_evaluate(store, policy, action, &facts));
        let mut judgement = judgement.map_err(trapped(EVALUATOR))?;
        for rule in &mut self.rules {
            let facts = next_facts();
            let checks = rule.call(|store, guest| guest.call_evaluate(store, action, &facts));
            judgement.checks.extend(checks.map_err(trapped(&rule.name))?);
        }
        Ok((bounded(judgement.checks.into_iter().map(wit::check).collect())?, judgement.quorum.max(1)))
    }

    /// A decision on this request that blocks it and does not yet say why.
    pub(crate) fn draft(&self, request: Request, prepared: &Prepared, nonce: Option<String>) -> Decision {
        let (proposal, effects, fingerprint) = match &prepared.outcome {
            Ok(Reading { action, fingerprint, .. }) => {
                (Proposal::of_action(&request, action, nonce), action.effects.clone(), *fingerprint)
            }
            Err(Refusal { amount, asset, .. }) => {
                (Proposal::of_refusal(&request, *amount, asset.as_ref(), nonce), Vec::new(), None)
            }
        };
        Decision {
            verdict: Verdict::Block,
            reasons: Vec::new(),
            checks: Vec::new(),
            policy_version: self.version().to_owned(),
            action_hash: proposal.action_hash(&effects),
            proposal,
            effects,
            request,
            decision_hash: prepared.identity.map(|identity| identity.decision_hash),
            fingerprint,
            facts: None,
            quorum: 1,
            approved_by: Vec::new(),
            expires_at: None,
        }
    }
}

/// What the policy document has under `rules`, by name.
fn rule_settings(document: &str) -> Result<BTreeMap<String, &RawValue>> {
    #[derive(Deserialize)]
    struct Sections<'a> {
        #[serde(borrow)]
        rules: Option<Members<'a>>,
    }
    let mut settings = BTreeMap::new();
    // Searching a large document is much quicker than parsing it. Only an escape could hide the key.
    if !document.contains("\"rules\"") && !document.contains('\\') {
        return Ok(settings);
    }
    let sections = serde_json::from_str::<Sections>(json::without_bom(document));
    let sections = sections.map_err(|error| Error::Policy(vec![format!("rules: {error}")]))?;
    for (name, given) in sections.rules.unwrap_or_default().0 {
        if settings.insert(name.clone(), given).is_some() {
            return Err(Error::Policy(vec![format!("rules.{name}: it is given twice; keep one")]));
        }
    }
    Ok(settings)
}

fn bounded(checks: Vec<Check>) -> Result<Vec<Check>, Fault> {
    let failed = checks.iter().filter(|check| !check.passed());
    if failed.map(|check| 2 * check.name.len() + check.detail.len() + 64).sum::<usize>() > CHECKS_BYTES {
        return Err(Fault(format!("the modules' checks take over {CHECKS_BYTES} bytes")));
    }
    Ok(checks)
}
