//! A policy in plain sentences and whole units.

use crate::amount::{name, show};
use crate::calldata::Meaning;
use crate::contract::{Address, Budget, Description, to_words};
use crate::policy::{AddressSet, Caps, Contract, Policy, Window};
use crate::wording::{duration, list, quote};
use crate::{address, class};

const MAX_SHOWN_ALLOWLIST: usize = 100;

impl Policy {
    /// Lays the policy out for display.
    pub fn describe(&self) -> Description {
        let mut lines: Vec<_> = self.version.iter().map(|label| format!("Version {}.", quote(label))).collect();
        lines.push(format!("Payments may be made on {}.", chains(&self.chain_ids)));
        lines.push(match self.classes.as_slice() {
            [] => "No action is allowed.".to_owned(),
            classes => format!("Allowed actions: {}.", list(classes.iter().map(|class| class::name(*class)))),
        });
        lines.push(if self.allowlist.is_empty() {
            "There is no allowlist, so any address may be paid.".to_owned()
        } else {
            format!("Only these may be paid: {}.", addresses(&self.allowlist))
        });
        if !self.denylist.is_empty() {
            lines.push(format!("These may never be paid: {}.", addresses(&self.denylist)));
        }
        lines.extend(self.all_caps().map(caps_line));
        lines.push("A token that is not listed is blocked.".to_owned());
        lines.extend(self.contracts.iter().map(|(address, contract)| contract_line(*address, contract)));
        lines.extend(self.approval_lines());
        Description {
            chain_ids: self.chain_ids.clone(),
            allowlist: self.allowlist.iter().take(MAX_SHOWN_ALLOWLIST).collect(),
            budgets: self.all_caps().flat_map(|caps| self.budgets(caps)).collect(),
            lines,
        }
    }

    fn all_caps(&self) -> impl Iterator<Item = &Caps> {
        let assets = &self.assets;
        [&assets.ether].into_iter().chain(assets.chains.values()).chain(assets.tokens.values())
    }

    /// The shared ether window is listed once, not again for each chain.
    fn budgets(&self, caps: &Caps) -> impl Iterator<Item = Budget> {
        let is_one_chains_coin = caps.asset.token.is_none() && !caps.chain_ids.is_empty();
        let chain_ids = match caps.chain_ids.as_slice() {
            [] if caps.is_ether() => {
                self.chain_ids.iter().copied().filter(|id| self.assets.native(*id).is_ether()).collect()
            }
            [] => self.chain_ids.clone(),
            own => own.to_vec(),
        };
        let windows = caps.windows.iter().filter(move |window| !is_one_chains_coin || window.chain_id().is_some());
        windows.map(move |window| Budget {
            asset: caps.asset.clone(),
            chain_ids: chain_ids.clone(),
            question: window.question,
            less: window.other_coins.clone(),
            per_window: to_words(window.limit),
            per_payment: to_words(caps.per_payment),
            approval_threshold: caps.approval_threshold.map(to_words),
        })
    }

    fn approval_lines(&self) -> [String; 4] {
        let unlimited =
            if self.allow_unlimited_allowance { "must still fit the cap for one payment" } else { "is blocked" };
        let approver = match self.terms.approvers.as_slice() {
            [] => "the home's registered approver".to_owned(),
            keys => list(keys.iter()),
        };
        let (ttl, window) = (self.terms.approval_ttl_seconds, self.terms.duplicate_window_seconds);
        [
            format!("Every allowance needs approval, and an unlimited one {unlimited}."),
            "A call that cannot be read needs approval.".to_owned(),
            format!(
                "A payment like one under way or settled in the last {} needs approval or a new epoch.",
                duration(window)
            ),
            format!("Approvals come from {approver} and last {}.", duration(ttl)),
        ]
    }
}

fn caps_line(caps: &Caps) -> String {
    let asset = &caps.asset;
    let mut title = name(asset);
    if let (Some(token), false) = (asset.token, asset.symbol.is_empty()) {
        title += &format!(" ({})", address::format(token));
    }
    if !caps.chain_ids.is_empty() {
        title += &format!(" on {}", chains(&caps.chain_ids));
    }
    let window = |window: &Window| {
        let place = if window.chain_id().is_some() { "on this chain" } else { "over all chains" };
        format!("{} per {} {place}", show(window.limit, asset), duration(window.question.window_seconds))
    };
    let approval = match caps.approval_threshold {
        None => "no amount needs approval".to_owned(),
        Some(threshold) if threshold.is_zero() => "every payment needs approval".to_owned(),
        Some(threshold) => format!("{} or more needs approval", show(threshold, asset)),
    };
    let (per_payment, windows) = (show(caps.per_payment, asset), list(caps.windows.iter().map(window)));
    format!("{title}: at most {per_payment} per payment, {windows}; {approval}.")
}

fn contract_line(address: Address, contract: &Contract) -> String {
    let standards = contract.standards.iter().map(|standard| standard.name().to_owned());
    let functions = contract.functions.iter().map(|function| {
        let signature = &function.signature.canonical;
        match function.meaning {
            Meaning::ValueOnly { .. } => format!("{signature} as moving only its native value"),
            _ => format!("{signature} as {}", class::name(function.class)),
        }
    });
    let read: Vec<_> = standards.chain(functions).collect();
    let mut title = format!("Contract {}", address::format(address));
    if !contract.name.is_empty() {
        title += &format!(" ({})", quote(&contract.name));
    }
    match read.as_slice() {
        [] => format!("{title} is listed with no functions."),
        read => format!("{title} on {} is read for: {}.", chains(&contract.chain_ids), read.join("; ")),
    }
}

fn chains(ids: &[u64]) -> String {
    match ids {
        [] => "any chain".to_owned(),
        [id] => format!("chain {id}"),
        ids => format!("chains {}", list(ids.iter())),
    }
}

fn addresses(set: &AddressSet) -> String {
    list(set.iter().map(address::format))
}
