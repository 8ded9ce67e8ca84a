//! What an approver looks at.
//!
//! Each view reads one snapshot and does a bounded amount of work, whatever the ledger's size. One
//! that stops short says so. Text in a view is as it was recorded: whoever shows it makes it inert.

mod budgets;
mod payment;
mod pulse;
mod trail;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use alloy_primitives::Address;
pub use payment::particulars;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use trail::{Kind, Search};
use uuid::Uuid;

use super::{Core, Gate, policies};
use crate::error::Result;
use crate::json;
use crate::keys::PublicKey;
use crate::ledger::Transaction;
use crate::module::{Description, Policy};
use crate::report::merged;
use crate::request::Purpose;

/// After this long, a view that could go on stops and says how far it came.
const PATIENCE: Duration = Duration::from_millis(80);
const ADDRESS_CHARS: usize = 42;

/// Something to look at.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum View {
    /// The gate's state and its held payments. `known` has the number of steps of each payment that
    /// the caller already shows; only those that have changed are described again.
    Pulse {
        /// By payment.
        known: BTreeMap<Uuid, usize>,
    },
    /// One payment, with all that helps to judge it.
    Payment(Uuid),
    /// The record that holds a payment, or a refusal if it is not held.
    Hold(Uuid),
    /// Each budget's use, over time and by agent.
    Budgets {
        /// Only this agent's part.
        agent: Option<String>,
    },
    /// A page of the log.
    Trail(Search),
}

/// What is worked out once for each policy.
struct Glossary {
    policy_version: String,
    description: Description,
    labels: HashMap<Address, String>,
}

impl Glossary {
    fn of(policy: &mut Policy) -> Result<Self> {
        #[derive(Default, Deserialize)]
        struct Labelled {
            labels: HashMap<String, String>,
        }
        // Another evaluator's document need not have labels, or be JSON at all.
        let document = json::without_bom(&policy.bundle().contents().policy);
        let labels = serde_json::from_str::<Labelled>(document).unwrap_or_default().labels.into_iter();
        let labels = labels.filter_map(|(address, name)| Some((address.trim().to_lowercase().parse().ok()?, name)));
        let labels = labels.collect();
        Ok(Self { policy_version: policy.version().to_owned(), description: policy.describe()?, labels })
    }

    /// The label of each address in a view, by the address in lowercase.
    fn labels_in(&self, view: &Value) -> BTreeMap<String, &str> {
        let text = if self.labels.is_empty() { String::new() } else { view.to_string() };
        let addresses = text.match_indices("0x").filter_map(|(at, _)| text.get(at..at + ADDRESS_CHARS)?.parse().ok());
        addresses
            .filter_map(|address: Address| Some((format!("{address:#x}"), &**self.labels.get(&address)?)))
            .collect()
    }
}

/// The agent in a decision's line.
fn asker(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Decided {
        request: Asked,
    }
    #[derive(Deserialize)]
    struct Asked {
        purpose: Purpose,
    }
    serde_json::from_str::<Decided>(line).ok().map(|decided| decided.request.purpose.agent)
}

/// The views of one ledger. Give it a gate of its own, so that no payment waits for a view.
pub struct Views {
    gate: Gate,
    glossary: Option<Glossary>,
    askers: pulse::Askers,
}

/// What one view is made from.
struct Look<'a> {
    gate: &'a Gate,
    ledger: &'a Transaction<'a>,
    policy: &'a Policy,
    glossary: &'a Glossary,
    approvers: Vec<PublicKey>,
    deadline: Instant,
}

impl Look<'_> {
    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }
}

impl Views {
    /// Looks through this gate.
    pub fn new(gate: Gate) -> Self {
        Self { gate, glossary: None, askers: HashMap::new() }
    }

    /// The gate that it looks through.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// A view as JSON, with the `labels` of the addresses in it.
    pub fn show(&mut self, view: &View) -> Result<Value> {
        let chain = match view {
            View::Trail(Search { before: None, .. }) => Some(trail::chain_state(&self.gate)?),
            _ => None,
        };
        self.look(|look, askers| {
            let shown = match view {
                View::Pulse { known } => look.pulse(known, askers),
                View::Payment(id) => look.payment(*id),
                View::Hold(id) => look.hold(*id),
                View::Budgets { agent } => look.budgets(agent.as_deref()),
                View::Trail(search) => look.trail(search).map(|trail| merged([trail, json!({ "chain": chain })])),
            }?;
            let labels = json!({ "labels": look.glossary.labels_in(&shown) });
            Ok(merged([shown, labels]))
        })
    }

    fn look<T>(&mut self, work: impl FnOnce(&Look, &mut pulse::Askers) -> Result<T>) -> Result<T> {
        let gate = &self.gate;
        let Core { ledger, policies } = &mut *gate.core();
        let (last_used, has_overdue) =
            ledger.read(|ledger| Ok((ledger.standing().policy_version.clone(), ledger.has_overdue()?)))?;
        if has_overdue {
            // Any write records what has lapsed, which would otherwise still be shown as reserved.
            ledger.write(|_| Ok(()))?;
        }
        let policy = &mut policies.current(last_used.as_deref())?.policy;
        let kept = self.glossary.take().filter(|glossary| glossary.policy_version == policy.version());
        let glossary = self.glossary.insert(kept.map_or_else(|| Glossary::of(policy), Ok)?);
        let approvers = policies::approvers(policy, gate.settings())?;
        let deadline = Instant::now() + PATIENCE;
        ledger.read(|ledger| work(&Look { gate, ledger, policy, glossary, approvers, deadline }, &mut self.askers))
    }
}
