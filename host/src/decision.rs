//! A verdict on a request, with everything needed to explain and to re-run it.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use uuid::Uuid;

use crate::action::{Action, Amount, Asset, Call, Effect, asset_key};
use crate::facts::Facts;
use crate::json::{self, Digest};
use crate::keys::PublicKey;
use crate::request::Request;
use crate::signing::Signing;
use crate::time::Time;

/// From most to least lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// May be paid.
    Allow,
    /// Held until a person approves.
    NeedsApproval,
    /// May not be paid.
    Block,
}

impl Verdict {
    /// The name used in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::NeedsApproval => "needs_approval",
            Self::Block => "block",
        }
    }
}

/// The numbers behind a check on an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    /// The index of an effect in the asset concerned.
    pub effect: usize,
    /// What the action asks for.
    pub amount: Amount,
    /// What already counts against the limit.
    pub spent: Amount,
    /// The limit.
    pub limit: Amount,
}

/// One rule applied to one action.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// What is wrong when it fails, such as `daily-cap-exceeded`.
    pub name: String,
    /// What this check alone would decide.
    pub verdict: Verdict,
    /// The cause of a failure and what would mend it.
    pub detail: String,
    /// Present for checks on amounts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
}

impl Check {
    pub(crate) fn block(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), verdict: Verdict::Block, detail: detail.into(), figures: None }
    }

    /// Whether it has nothing against the action.
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Allow
    }
}

/// The asset of a [`Proposal`], as far as it is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ProposalAsset {
    /// `native`, or the token's address in lowercase.
    pub key: String,
    /// From the policy.
    pub symbol: Option<String>,
    /// From the policy.
    pub decimals: Option<u8>,
}

/// A request as understood, for display. What could not be read stays as it was spelled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    /// The recipient or contract.
    pub to: String,
    /// Who an allowance is for.
    pub spender: Option<String>,
    /// In base units.
    pub amount: Option<Amount>,
    /// As spelled.
    pub amount_input: Option<String>,
    /// None if it could not be read.
    pub chain_id: Option<u64>,
    /// None for the native coin.
    pub token: Option<String>,
    /// The class.
    pub action: String,
    /// What `amount` is in.
    pub asset: ProposalAsset,
    /// Sets this action apart from an equal one: the payment's id.
    pub nonce: Option<String>,
    /// The agent's reason.
    pub memo: Option<String>,
    /// Present for a contract call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    /// Present when a signature is asked for, and names it. The request holds all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing: Option<Digest>,
}

impl Proposal {
    pub(crate) fn of_action(request: &Request, action: &Action, nonce: Option<String>) -> Self {
        // The host has checked that these are the action's own addresses.
        let spelled = |address: &String| address.trim().to_owned();
        Self {
            to: spelled(&request.to),
            spender: request.spender.as_ref().map(spelled),
            amount: Some(action.amount),
            amount_input: request.amount.clone(),
            chain_id: Some(action.chain_id),
            token: request.token.as_ref().map(spelled),
            action: action.class.name().to_owned(),
            asset: ProposalAsset::new(asset_key(action.asset.token), Some(&action.asset)),
            nonce,
            memo: request.reason().map(str::to_owned),
            call: action.call.clone(),
            signing: request.signing.as_ref().map(Signing::digest),
        }
    }

    pub(crate) fn of_refusal(
        request: &Request,
        amount: Option<Amount>,
        asset: Option<&Asset>,
        nonce: Option<String>,
    ) -> Self {
        let key = request.token.as_ref().map_or_else(|| asset_key(None), |token| token.trim().to_lowercase());
        Self {
            to: request.to.clone(),
            spender: request.spender.clone(),
            amount,
            amount_input: request.amount.clone(),
            chain_id: request.chain_id.trim().parse().ok().filter(|id| *id < 1 << 53),
            token: request.token.clone(),
            action: request.class.clone().unwrap_or_else(|| "value_transfer".to_owned()),
            asset: ProposalAsset::new(key, asset),
            nonce,
            memo: request.reason().map(str::to_owned),
            call: None,
            signing: request.signing.as_ref().map(Signing::digest),
        }
    }

    /// Names what would be done. For a call it covers the calldata and how that was read.
    pub(crate) fn action_hash(&self, effects: &[Effect]) -> Digest {
        // In the order of their names, which makes the JSON canonical without sorting.
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Named<'a> {
            action: &'a str,
            amount: Option<Amount>,
            asset: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            call: Option<Digest>,
            chain_id: Option<u64>,
            nonce: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            signing: Option<Digest>,
            spender: Option<String>,
            to: String,
        }
        let call = self.call.as_ref().map(|call| {
            let effects: Vec<_> =
                effects.iter().map(|e| json!([e.class, e.asset.token, e.counterparty, e.amount])).collect();
            Digest::of(json::canonical(json!([call.function, call.calldata, call.arguments, effects])))
        });
        let named = Named {
            action: &self.action,
            amount: self.amount,
            asset: &self.asset.key,
            call,
            chain_id: self.chain_id,
            nonce: self.nonce.as_deref(),
            signing: self.signing,
            spender: self.spender.as_ref().map(|spender| spender.to_lowercase()),
            to: self.to.to_lowercase(),
        };
        Digest::of(serde_json::to_vec(&named).unwrap_or_default())
    }
}

impl ProposalAsset {
    fn new(key: String, asset: Option<&Asset>) -> Self {
        let symbol = asset.map(|asset| asset.symbol.clone()).filter(|symbol| !symbol.is_empty());
        Self { key, symbol, decimals: asset.map(|asset| asset.decimals) }
    }
}

/// The outcome of judging one request under one policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The strictest verdict of any check.
    #[serde(rename = "status")]
    pub verdict: Verdict,
    /// The names of the checks that failed, each once.
    pub reasons: Vec<String>,
    /// Every check. A decision read back from the ledger has only those that failed.
    #[serde(serialize_with = "failed_only")]
    pub checks: Vec<Check>,
    /// Identifies the modules and the policy together.
    pub policy_version: String,
    /// What a grant is bound to.
    pub action_hash: Digest,
    /// The request as understood.
    pub proposal: Proposal,
    /// What it would do.
    pub effects: Vec<Effect>,
    /// The request as spelled.
    pub request: Request,
    /// The source of the idempotency key.
    pub decision_hash: Option<Digest>,
    /// The same for any request with these effects.
    pub fingerprint: Option<Digest>,
    /// None when the request was blocked before any were gathered.
    pub facts: Option<Facts>,
    /// How many distinct approvers a hold needs.
    pub quorum: u32,
    /// The approvers whose grants were spent to lift the hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<PublicKey>,
    /// When the hold or the reservation lapses.
    pub expires_at: Option<Time>,
}

impl Decision {
    /// The same for every retry of this decision.
    pub fn idempotency_key(&self) -> Option<Uuid> {
        self.decision_hash.map(Digest::to_key)
    }

    /// Whether it lets the payment go: allowed, or held and approved.
    pub fn clears(&self) -> bool {
        match self.verdict {
            Verdict::Allow => true,
            Verdict::NeedsApproval => !self.approved_by.is_empty(),
            Verdict::Block => false,
        }
    }

    /// Sets the verdict and the reasons from the checks.
    pub(crate) fn conclude(self, checks: Vec<Check>) -> Self {
        let (verdict, reasons) = sum_up(&checks);
        Self { verdict, reasons, checks, ..self }
    }

    /// A check's own words or, where it passed without any, its figures.
    pub fn explain<'a>(&self, check: &'a Check) -> std::borrow::Cow<'a, str> {
        let asset = check.figures.and_then(|figures| Some((figures, &self.effects.get(figures.effect)?.asset)));
        match asset {
            _ if !check.detail.is_empty() => check.detail.as_str().into(),
            Some((Figures { amount, spent, limit, .. }, asset)) if spent.0.is_zero() => {
                [&asset.show(amount), ", limit ", &asset.show(limit)].concat().into()
            }
            Some((Figures { amount, spent, limit, .. }, asset)) => {
                [&asset.show(amount), " after ", &asset.show(spent), ", limit ", &asset.show(limit)].concat().into()
            }
            None => if check.passed() { "ok" } else { "failed" }.into(),
        }
    }

    /// Why it was not allowed, in the words of the checks that failed.
    pub fn problems(&self) -> Vec<String> {
        let failed = self.checks.iter().filter(|check| !check.passed());
        failed.map(|check| format!("{}: {}", check.name, self.explain(check))).collect()
    }
}

/// The strictest verdict, and the name of each check that failed, once.
pub(crate) fn sum_up(checks: &[Check]) -> (Verdict, Vec<String>) {
    let mut reasons = Vec::new();
    for check in checks.iter().filter(|check| !check.passed()) {
        if !reasons.contains(&check.name) {
            reasons.push(check.name.clone());
        }
    }
    (checks.iter().map(|check| check.verdict).max().unwrap_or(Verdict::Allow), reasons)
}

fn failed_only<S: Serializer>(checks: &[Check], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(checks.iter().filter(|check| !check.passed()))
}
