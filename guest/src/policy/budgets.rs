//! Further caps over any window: everyone's, each agent's and each payee's.

use std::collections::BTreeMap;

use alloy_primitives::U256;

use super::document::{self, Section};
use super::{MAX_SECONDS, Window};
use crate::contract::{Address, Holding, Measure, Question, Scope};
use crate::json::Json;
use crate::wording::{duration, quote, suggestion};

pub const BUDGET_KEYS: &[&str] = &["max", "per", "each", "agent", "payee"];

const UNITS: [(u64, &[&str]); 5] = [
    (1, &["s", "second", "seconds"]),
    (60, &["min", "minute", "minutes"]),
    (3_600, &["h", "hour", "hours"]),
    (86_400, &["d", "day", "days"]),
    (604_800, &["w", "week", "weeks"]),
];

/// The entries of a list that have one window and one kind of scope.
#[derive(Clone)]
pub struct Budget {
    pub measure: Measure,
    pub window_seconds: u64,
    /// Chains whose coin an answer includes although it is another asset.
    pub other_coins: Vec<u64>,
    pub limits: Limits,
}

#[derive(Clone)]
pub enum Limits {
    Everyone(U256),
    Agents(Each<String>),
    Payees(Each<Address>),
}

/// A limit that each party has to itself. A named party's takes the place of the others'.
#[derive(Clone, Default)]
pub struct Each<N> {
    pub others: Option<U256>,
    pub named: BTreeMap<N, U256>,
}

impl Each<String> {
    /// Names are kept in lowercase, since no two of a server's agents differ in case alone.
    pub fn of_agent(&self, agent: &str) -> Option<U256> {
        self.named.get(&agent.to_ascii_lowercase()).copied().or(self.others)
    }
}

impl Each<Address> {
    pub fn of_payee(&self, payee: Address) -> Option<U256> {
        self.named.get(&payee).copied().or(self.others)
    }
}

impl<N: Ord> Each<N> {
    /// False if that party had a limit already.
    fn set(&mut self, name: Option<N>, limit: U256) -> bool {
        match name {
            Some(name) => self.named.insert(name, limit).is_none(),
            None => self.others.replace(limit).is_none(),
        }
    }
}

impl Budget {
    /// This budget as it applies to one party.
    pub fn window(&self, scope: Scope, limit: U256) -> Window {
        let question = |measure| Question { measure, scope, window_seconds: self.window_seconds };
        let coin = |id: &u64| question(Measure::Spend(Holding { token: None, chain_id: Some(*id) }));
        Window { limit, question: question(self.measure), other_coins: self.other_coins.iter().map(coin).collect() }
    }
}

/// Whom one entry is for. No name means each of that kind.
enum Party {
    Everyone,
    Agent(Option<String>),
    Payee(Option<Address>),
}

/// Reads the list at `key`, whose limits are in `measure`.
pub fn read<'a>(
    section: &mut Section<'a, '_>,
    key: &str,
    measure: Measure,
    parse_max: impl Fn(Json<'a>) -> Result<U256, String>,
) -> Vec<Budget> {
    let mut budgets = Vec::new();
    section.each_object(key, BUDGET_KEYS, |entry| {
        let (limit, seconds) = (entry.required("max", &parse_max), entry.required("per", window_seconds));
        let (Some(party), Some(limit), Some(seconds)) = (party(entry), limit, seconds) else { return };
        if !add(&mut budgets, measure, seconds, party, limit) {
            let span = duration(seconds);
            entry.problem("per", format!("an earlier entry has the same party and the same {span}; keep one"));
        }
    });
    budgets
}

/// False if that party has a limit over that window already.
fn add(budgets: &mut Vec<Budget>, measure: Measure, window_seconds: u64, party: Party, limit: U256) -> bool {
    for budget in budgets.iter_mut().filter(|budget| budget.window_seconds == window_seconds) {
        match (&mut budget.limits, &party) {
            (Limits::Everyone(_), Party::Everyone) => return false,
            (Limits::Agents(each), Party::Agent(name)) => return each.set(name.clone(), limit),
            (Limits::Payees(each), Party::Payee(address)) => return each.set(*address, limit),
            _ => {}
        }
    }
    fn only<N: Ord + Default>(name: Option<N>, limit: U256) -> Each<N> {
        let mut each = Each::default();
        each.set(name, limit);
        each
    }
    let limits = match party {
        Party::Everyone => Limits::Everyone(limit),
        Party::Agent(name) => Limits::Agents(only(name, limit)),
        Party::Payee(address) => Limits::Payees(only(address, limit)),
    };
    budgets.push(Budget { measure, window_seconds, other_coins: Vec::new(), limits });
    true
}

fn party(entry: &mut Section) -> Option<Party> {
    let given: Vec<_> = ["each", "agent", "payee"].into_iter().filter(|key| entry.has(key)).collect();
    match given.as_slice() {
        [] => Some(Party::Everyone),
        ["each"] => entry.optional("each", each),
        ["agent"] => entry.optional("agent", document::name).map(|name| Party::Agent(Some(name.to_ascii_lowercase()))),
        [_] => entry.address("payee").map(|payee| Party::Payee(Some(payee))),
        [first, second, ..] => {
            entry.problem(second, format!("`{second}` cannot go with `{first}`; write one entry for each"));
            None
        }
    }
}

fn each(value: Json) -> Result<Party, String> {
    let word = document::string(value)?;
    match word.trim().to_ascii_lowercase().as_str() {
        "agent" => Ok(Party::Agent(None)),
        "payee" => Ok(Party::Payee(None)),
        _ => Err(format!("{} has no budget of its own; {}", quote(&word), suggestion(&word, &["agent", "payee"]))),
    }
}

/// `hour`, `90s`, `30 days`. A month has no one length, and `m` could mean one.
fn window_seconds(value: Json) -> Result<u64, String> {
    let text = value.string().unwrap_or_default().trim().to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let count = if digits.is_empty() { Some(1) } else { digits.parse::<u64>().ok() };
    let unit = UNITS.iter().find(|(_, names)| names.contains(&unit.trim_start()));
    let seconds = count.zip(unit).and_then(|(count, (seconds, _))| count.checked_mul(*seconds));
    seconds.filter(|seconds| (1..=MAX_SECONDS).contains(seconds)).ok_or_else(|| {
        format!(
            "{} is not a window; write a whole number of seconds, minutes, hours, days or weeks, from \"1 second\" to \"36500 days\"",
            value.quoted()
        )
    })
}
