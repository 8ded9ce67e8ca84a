//! Deciding with no ledger: the caller says what has been spent.
//!
//! The JSON forms here are pi-crypto-gate's proposal and keeperguard's decision.

use std::borrow::Cow;
use std::collections::BTreeMap;

use alloy_primitives::Address;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::action::Amount;
use crate::decision::{Decision, Verdict};
use crate::error::{Error, Result};
use crate::facts::{Answer, Facts, Measure, Question, Scope};
use crate::json::{self, Digest, Members};
use crate::ledger::totals::{self, Sum};
use crate::module::{Policy, Reading};
use crate::request::{AmountStyle, Payload, Purpose, Request};
use crate::text::clipped;
use crate::time::Time;

const MOST_EARLIER_PAYMENTS: usize = 10_000;

/// What has been spent of each asset, in base units. An asset that is not listed has no spend.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spent(Vec<(Option<Address>, Amount)>);

impl Spent {
    /// Adds the spend of a token, or with `None` of the native coin.
    pub fn with(mut self, token: Option<Address>, amount: Amount) -> Self {
        self.0.push((token, amount));
        self
    }

    /// The spend of a token, or with `None` of the native coin.
    pub fn of(&self, token: Option<Address>) -> Amount {
        let listed = self.0.iter().filter(|(listed, _)| *listed == token);
        listed.fold(Amount::default(), |sum, (_, amount)| sum.saturating_add(*amount))
    }

    /// The spend given counts in every window, for everyone and the agent alike, as made on the
    /// request's own chain.
    fn answer(&self, question: &Question, own_chain: u64) -> Answer {
        let total = match (question.measure, question.scope) {
            (Measure::Spend { token, chain_id }, Scope::Everyone | Scope::Agent)
                if chain_id.is_none_or(|id| id == own_chain) =>
            {
                self.of(token)
            }
            _ => Amount::default(),
        };
        Answer { total, frees_at: None }
    }

    fn read(raw: Option<&RawValue>, request: &Request) -> Result<Self, String> {
        let Some(raw) = raw else { return Ok(Self::default()) };
        if !raw.get().starts_with('{') {
            let total: Amount = text(raw).trim().parse()?;
            if request.token.is_some() && !total.0.is_zero() {
                return Err(
                    "a bare total is the native coin's; for a token give a map from asset to base units".to_owned()
                );
            }
            return Ok(Self::default().with(None, total));
        }
        let Members(members) = serde_json::from_str(raw.get()).map_err(|error| error.to_string())?;
        let mut spent = Vec::new();
        for (asset, amount) in members {
            let token = match asset.trim() {
                native if native.eq_ignore_ascii_case("native") => None,
                token => Some(
                    token
                        .parse()
                        .map_err(|_| format!("`{}` is neither `native` nor a token's address", clipped(token, 100)))?,
                ),
            };
            spent.push((token, text(amount).trim().parse()?));
        }
        spent.sort();
        match spent.array_windows().find(|[a, b]| a.0 == b.0) {
            Some([(token, _), _]) => Err(format!("{} is listed twice", crate::action::asset_key(*token))),
            None => Ok(Self(spent)),
        }
    }
}

/// A string's content, or any other value's own text, for a module to accept or refuse.
fn text(raw: &RawValue) -> Cow<'_, str> {
    match raw.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => plain.into(),
        Some(_) => serde_json::from_str(raw.get()).map_or(raw.get().into(), Cow::Owned),
        None => raw.get().into(),
    }
}

fn owned(raw: Option<&RawValue>) -> Option<String> {
    raw.map(|raw| text(raw).into_owned())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Proposed<'a> {
    to: Option<&'a RawValue>,
    amount: Option<&'a RawValue>,
    chain_id: Option<&'a RawValue>,
    token: Option<&'a RawValue>,
    action: Option<&'a RawValue>,
    spender: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    nonce: Option<&'a RawValue>,
    #[serde(alias = "reason")]
    memo: Option<&'a RawValue>,
}

impl Proposed<'_> {
    fn request(&self) -> Result<Request> {
        let quoted = self.amount.is_none_or(|amount| amount.get().starts_with('"'));
        let request = Request {
            amount: owned(self.amount),
            amount_style: if quoted { AmountStyle::BaseUnits } else { AmountStyle::JsonNumber },
            token: owned(self.token),
            class: owned(self.action),
            spender: owned(self.spender),
            payload: owned(self.data).map(Payload::Calldata),
            chain_id: owned(self.chain_id).unwrap_or_default(),
            to: owned(self.to).unwrap_or_default(),
            ..Request::default()
        };
        request.check_size().map(|()| request)
    }
}

/// A payment that has settled.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Earlier<'a> {
    proposal: Proposed<'a>,
    /// By default, the agent that is asking.
    agent: Option<String>,
    #[serde(default)]
    seconds_ago: u64,
}

/// What earlier payments add to the ledger's series, by series and second.
struct History(BTreeMap<(Vec<u8>, u64), Sum>);

impl History {
    fn read(policy: &mut Policy, payments: &[Earlier], asker: &str, now: Time) -> Result<Self> {
        if payments.len() > MOST_EARLIER_PAYMENTS {
            return Err(Error::Usage(format!("history: list at most {MOST_EARLIER_PAYMENTS} payments")));
        }
        let mut sums = BTreeMap::<_, Sum>::new();
        for (index, earlier) in payments.iter().enumerate() {
            let reading = policy.prepare(&earlier.proposal.request()?).outcome.map_err(|refusal| {
                let causes: Vec<_> = refusal.checks.into_iter().map(|check| check.detail).collect();
                Error::Usage(format!("history[{index}]: {}", causes.join("; ")))
            })?;
            let second = now.minus_seconds(earlier.seconds_ago).seconds();
            let shares = totals::shares(earlier.agent.as_deref().unwrap_or(asker), &reading.action.effects);
            for (series, share) in shares.into_iter().filter(|(_, share)| !share.is_zero()) {
                *sums.entry((series, second)).or_default() += share;
            }
        }
        Ok(Self(sums))
    }

    fn answer(&self, question: &Question, agent: &str, now: Time) -> Answer {
        let (name, start) = (totals::name_start(question, agent), totals::window_start(question, now));
        let covered = self.0.range((name.clone(), 0)..).take_while(|((series, _), _)| series.starts_with(&name));
        let within = covered.filter(|((_, second), _)| *second >= start);
        let oldest = within.clone().map(|((_, second), _)| *second).min();
        totals::answer_from(question, within.map(|(_, share)| share).sum(), oldest)
    }
}

/// A proposal with the spend so far: a line of `spendgate evaluate`, or an example in a policy.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub struct Case<'a> {
    /// A label.
    pub name: Option<String>,
    proposal: Proposed<'a>,
    /// The policy to judge it by.
    pub policy: Option<&'a RawValue>,
    spent_today: Option<&'a RawValue>,
    agent: Option<String>,
    history: Option<Vec<Earlier<'a>>>,
    /// The verdict that an example expects.
    decision: Option<Verdict>,
    /// The reasons that an example expects.
    reasons: Option<Vec<String>>,
    /// How many approvers an example expects a hold to need.
    quorum: Option<u32>,
    /// The amount in base units that an example expects.
    amount: Option<Amount>,
}

impl Case<'_> {
    /// Judges the proposal against the spend given.
    pub fn judge(&self, policy: &mut Policy) -> Result<Decision> {
        let (request, nonce, now) = (self.proposal.request()?, owned(self.proposal.nonce), Time::now());
        let mut decision = match (self.agent.as_deref(), &self.history, self.spent_today) {
            (None, None, spent) => {
                let spent =
                    Spent::read(spent, &request).map_err(|cause| Error::Usage(format!("spentToday: {cause}")))?;
                policy.advise(request, "", nonce, now, |question, reading| {
                    spent.answer(question, reading.action.chain_id)
                })
            }
            (Some(agent), Some(payments), None) if !agent.is_empty() => {
                let history = History::read(policy, payments, agent, now)?;
                policy.advise(request, agent, nonce, now, |question, _| history.answer(question, agent, now))
            }
            _ => Err(Error::Usage(
                "give `agent` (a name) and `history` (a list, which may be empty) together, in place of `spentToday`"
                    .to_owned(),
            )),
        }?;
        decision.proposal.memo = owned(self.proposal.memo);
        Ok(decision)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct KeeperguardDecision<'a> {
    intent: String,
    agent: String,
    #[serde(borrow)]
    chain_id: &'a RawValue,
    reason: Option<String>,
    epoch: Option<String>,
    recipient_address: Option<String>,
    amount: Option<String>,
    token_address: Option<String>,
    action: Option<String>,
    spender: Option<String>,
    contract_address: Option<String>,
    function_name: Option<String>,
    function_args: Option<String>,
    data: Option<String>,
    value: Option<String>,
}

impl Request {
    /// Reads the JSON of a keeperguard decision. As there, an empty optional string is not given.
    pub fn from_keeperguard(json: &str) -> Result<Self> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let asked: KeeperguardDecision =
            serde_json::from_str(json).map_err(|error| Error::Usage(clipped(&error.to_string(), 500)))?;
        let payload = match (asked.function_name, given(asked.function_args), asked.data) {
            (Some(function), arguments, None) => Some(Some(Payload::NamedCall { function, arguments })),
            (None, None, data) => Some(data.map(Payload::Calldata)),
            _ => None,
        };
        let parts = match (
            asked.intent.as_str(),
            asked.recipient_address,
            asked.contract_address,
            payload,
            asked.amount,
            given(asked.value),
        ) {
            ("transfer", Some(to), None, Some(None), amount @ Some(_), None) => Some((to, amount, None)),
            ("contract-call", None, Some(to), Some(payload @ Some(_)), None, value) => Some((to, value, payload)),
            _ => None,
        };
        let (to, amount, payload) = parts.ok_or_else(|| {
            Error::Usage("a decision is a `transfer` with recipientAddress and amount, or a `contract-call` with contractAddress and functionName".to_owned())
        })?;
        Ok(Self {
            chain_id: text(asked.chain_id).into_owned(),
            to,
            amount,
            amount_style: AmountStyle::WholeUnits,
            token: given(asked.token_address),
            class: asked.action,
            spender: asked.spender,
            payload,
            purpose: Some(Purpose { agent: asked.agent, reason: asked.reason, epoch: given(asked.epoch) }),
            signing: None,
        })
    }
}

impl Policy {
    /// Judges a request against the given spend. Nothing is reserved or recorded, and no twin is
    /// known: this advises, where a [`Gate`](crate::Gate) enforces.
    ///
    /// The modules are told of no agent. A policy whose budgets need more than these totals blocks
    /// with the reason `history-unknown`; a [`Case`] can give it an agent and a history.
    pub fn evaluate(&mut self, request: Request, spent: &Spent) -> Result<Decision> {
        request.check_size()?;
        self.advise(request, "", None, Time::now(), |question, reading| spent.answer(question, reading.action.chain_id))
    }

    /// Judges a request as if `agent` were asking, whatever its purpose says.
    fn advise(
        &mut self,
        mut request: Request,
        agent: &str,
        nonce: Option<String>,
        now: Time,
        answer: impl Fn(&Question, &Reading) -> Answer,
    ) -> Result<Decision> {
        let prepared = self.prepare(&request);
        let asker = Purpose::new(agent, None, Some(request.epoch()));
        let purpose = request.purpose.replace(asker);
        let mut decision = self.decide(request, &prepared, nonce, |reading| {
            let answers = reading.questions.iter().map(|question| answer(question, reading)).collect();
            Ok(Facts { answers, now, twins: Vec::new() })
        })?;
        decision.request.purpose = purpose;
        let held = decision.verdict == Verdict::NeedsApproval;
        decision.expires_at = held.then(|| now.plus_seconds(self.terms().approval_ttl_seconds));
        Ok(decision)
    }

    /// The hash behind the idempotency key of a request that has a purpose.
    pub fn decision_hash(&mut self, request: &Request) -> Result<Digest> {
        request.check_size()?;
        let prepared = self.prepare(request);
        prepared.identity.map(|identity| identity.decision_hash).ok_or_else(|| {
            let checks = prepared.outcome.err().map(|refusal| refusal.checks).unwrap_or_default();
            let causes: Vec<_> = checks.into_iter().filter(|check| !check.passed()).map(|check| check.detail).collect();
            Error::Usage(format!("this decision has no key: {}", causes.join("; ")))
        })
    }

    /// Runs the cases under the policy's `examples` and returns their number, or lists those that
    /// came out otherwise.
    pub fn run_examples(&mut self) -> Result<usize> {
        #[derive(Deserialize)]
        struct Sections<'a> {
            #[serde(borrow)]
            examples: Option<Vec<Case<'a>>>,
        }
        let bundle = std::sync::Arc::clone(self.bundle());
        let sections = serde_json::from_str::<Sections>(json::without_bom(&bundle.contents().policy));
        let cases =
            sections.map_err(|error| Error::Policy(vec![format!("examples: {error}")]))?.examples.unwrap_or_default();
        let mut failures = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            let failure = match (case.judge(self), case.decision) {
                (Err(error), _) => error.to_string(),
                (_, None) => "it needs the `decision` that it expects".to_owned(),
                _ if case.policy.is_some() => "an example takes no `policy` of its own".to_owned(),
                (Ok(got), Some(verdict))
                    if got.verdict != verdict
                        || case.reasons.as_ref().is_some_and(|reasons| *reasons != got.reasons)
                        || case.amount.is_some_and(|amount| Some(amount) != got.proposal.amount) =>
                {
                    let expected = case.reasons.as_ref().map(|reasons| format!(" {reasons:?}")).unwrap_or_default();
                    let amount = got.proposal.amount.unwrap_or_default();
                    format!(
                        "expected {}{expected}, got {} {:?} for {amount} base units",
                        verdict.name(),
                        got.verdict.name(),
                        got.reasons
                    )
                }
                (Ok(got), _) => match case.quorum.filter(|quorum| *quorum != got.quorum) {
                    Some(quorum) => format!("expected a quorum of {quorum}, got {}", got.quorum),
                    None => continue,
                },
            };
            let name = case.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            failures.push(format!("examples[{index}]{name}: {failure}"));
        }
        if failures.is_empty() { Ok(cases.len()) } else { Err(Error::Policy(failures)) }
    }
}
