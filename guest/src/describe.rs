//! A policy in plain sentences and whole units.

use alloy_primitives::U256;

use crate::amount::{name, show};
use crate::calldata::Meaning;
use crate::contract::{Address, Asset, Budget, Description, Holding, Measure, Scope, to_words};
use crate::policy::{self, AddressSet, Caps, Contract, Limits, Policy, Window};
use crate::wording::{duration, list, payments, quote};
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
        for caps in self.assets.all() {
            lines.push(caps_line(caps));
            for budget in own_budgets(caps) {
                lines.extend(budget_lines(budget, |limit| format!("{}{}", show(limit, &caps.asset), qualifier(caps))));
            }
            lines.extend(caps.quorums.iter().map(|quorum| {
                let from = show(quorum.from, &caps.asset);
                format!("{}: {from} or more needs {}.", title(caps), approvals(quorum.approvals.max(self.quorum)))
            }));
        }
        lines.extend(self.payment_limits.iter().flat_map(|budget| budget_lines(budget, payments)));
        if self.hold_new_payees {
            lines.push("The first payment of an asset to a payee on a chain needs approval.".to_owned());
        }
        lines.push("A token that is not listed is blocked.".to_owned());
        lines.extend(self.contracts.iter().map(|(address, contract)| contract_line(*address, contract)));
        lines.extend(self.approval_lines());
        if self.highest_quorum > 1 {
            let (least, most) = (approvals(self.quorum), approvals(self.highest_quorum));
            lines.push(format!("A hold needs at least {least}, and a call that cannot be read needs {most}."));
        }
        if self.label_count > 0 {
            lines.push(format!("Addresses with a label, which changes no verdict: {}.", self.label_count));
        }
        let budgets = self.assets.all().flat_map(|caps| self.budgets(caps));
        Description {
            chain_ids: self.chain_ids.clone(),
            allowlist: self.allowlist.iter().take(MAX_SHOWN_ALLOWLIST).collect(),
            budgets: budgets.chain(self.counts()).collect(),
            lines,
        }
    }

    fn counts(&self) -> impl Iterator<Item = Budget> {
        let unit = Asset { token: None, symbol: "payments".to_owned(), decimals: 0 };
        self.payment_limits.iter().flat_map(listed).map(move |(window, agent)| Budget {
            asset: for_agent(&unit, agent),
            chain_ids: self.chain_ids.clone(),
            question: window.question,
            less: Vec::new(),
            per_window: to_words(window.limit),
            per_payment: to_words(U256::ONE),
            approval_threshold: None,
        })
    }

    /// The shared ether window is listed once, not again for each chain.
    fn budgets(&self, caps: &Caps) -> impl Iterator<Item = Budget> {
        let chain_ids = match caps.chain_ids.as_slice() {
            [] if caps.is_ether() => {
                self.chain_ids.iter().copied().filter(|id| self.assets.native(*id).is_ether()).collect()
            }
            [] => self.chain_ids.clone(),
            own => own.to_vec(),
        };
        let daily = caps.windows.iter().filter(|window| is_own(caps, window.question.measure));
        let windows = daily.map(|window| (window.clone(), None)).chain(own_budgets(caps).flat_map(listed));
        windows.map(move |(window, agent)| Budget {
            asset: for_agent(&caps.asset, agent),
            chain_ids: chain_ids.clone(),
            question: window.question,
            less: window.other_coins,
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

/// False for a cap that one chain's ether shares with all ether.
fn is_own(caps: &Caps, measure: Measure) -> bool {
    caps.chain_ids.is_empty() || measure != Measure::Spend(Holding { token: None, chain_id: None })
}

fn own_budgets(caps: &Caps) -> impl Iterator<Item = &policy::Budget> {
    caps.budgets.iter().filter(|budget| is_own(caps, budget.measure))
}

/// Each limit that one question measures, and the agent that it names. That for each payee has none.
fn listed(budget: &policy::Budget) -> Vec<(Window, Option<&str>)> {
    match &budget.limits {
        Limits::Everyone(limit) => vec![(budget.window(Scope::Everyone, *limit), None)],
        Limits::Agents(each) => {
            let named = each.named.iter().map(|(agent, limit)| (*limit, Some(agent.as_str())));
            let limits = each.others.map(|limit| (limit, None)).into_iter().chain(named);
            limits.map(|(limit, agent)| (budget.window(Scope::Agent, limit), agent)).collect()
        }
        Limits::Payees(each) => {
            each.named.iter().map(|(payee, limit)| (budget.window(Scope::Counterparty(*payee), *limit), None)).collect()
        }
    }
}

/// The contract has a budget name its agent on a second line of the symbol.
fn for_agent(asset: &Asset, agent: Option<&str>) -> Asset {
    let symbol = agent.map_or_else(|| asset.symbol.clone(), |agent| format!("{}\n{agent}", asset.symbol));
    Asset { symbol, ..*asset }
}

fn budget_lines(budget: &policy::Budget, show: impl Fn(U256) -> String) -> Vec<String> {
    let span = duration(budget.window_seconds);
    let line = |who: &str, limit: &U256| format!("{who}: at most {} per {span}.", show(*limit));
    let other = |is_alone| if is_alone { "" } else { "other " };
    match &budget.limits {
        Limits::Everyone(limit) => vec![line("All agents together", limit)],
        Limits::Agents(each) => {
            let named = each.named.iter().map(|(agent, limit)| line(&format!("Agent {}", quote(agent)), limit));
            let others = format!("Each {}agent", other(each.named.is_empty()));
            named.chain(each.others.map(|limit| line(&others, &limit))).collect()
        }
        Limits::Payees(each) => {
            let named = each.named.iter().map(|(payee, limit)| line(&format!("To {}", address::format(*payee)), limit));
            let others = format!("To each {}payee", other(each.named.is_empty()));
            named.chain(each.others.map(|limit| line(&others, &limit))).collect()
        }
    }
}

fn approvals(count: u32) -> String {
    if count == 1 { "1 approver".to_owned() } else { format!("{count} distinct approvers") }
}

fn title(caps: &Caps) -> String {
    name(&caps.asset) + &qualifier(caps)
}

/// What tells an asset from another with its symbol.
fn qualifier(caps: &Caps) -> String {
    let mut text = String::new();
    if let (Some(token), false) = (caps.asset.token, caps.asset.symbol.is_empty()) {
        text += &format!(" ({})", address::format(token));
    }
    if !caps.chain_ids.is_empty() {
        text += &format!(" on {}", chains(&caps.chain_ids));
    }
    text
}

fn caps_line(caps: &Caps) -> String {
    let (asset, title) = (&caps.asset, title(caps));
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
