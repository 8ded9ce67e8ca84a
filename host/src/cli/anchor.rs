//! `anchor`, and the anchors' part in `verify`.

use serde_json::{Value, json};
use spendgate::rail::{Endpoint, Search};
use spendgate::{Address, AnchorCheck, Anchoring, Error, Flaw, Gate, PublicKey, Result, Settings, State};

use super::args::Place;
use super::output::{self, BAD, Exit, GOOD, Output, WAIT};
use super::{block_on, settings};

#[derive(clap::Args)]
pub struct Args {
    /// The chain to publish on [default: config.toml's, or the policy's only one]
    #[arg(long, value_name = "ID")]
    chain: Option<u64>,
    /// A contract with ERC-3722's post(string,string) [default: config.toml's, or the standard one]
    #[arg(long, value_name = "ADDRESS")]
    contract: Option<Address>,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, out: &mut Output) -> Result<Exit> {
    let gate = Gate::open(settings(&args.place)?)?;
    let stored = gate.settings().anchor.unwrap_or_default();
    let place = Anchoring {
        chain_id: args.chain.or(stored.chain_id),
        contract: args.contract.unwrap_or(stored.contract),
        ..stored
    };
    let spinner = output::waiting("anchoring");
    let attempt = block_on(gate.anchor(&place))?;
    drop(spinner);
    let anchor = attempt.anchor.ok_or_else(|| Error::Fault("an anchor has no head".to_owned()))?;
    let (hash, detail) = (&attempt.receipt.transaction_hash, Some(&attempt.detail).filter(|detail| !detail.is_empty()));
    let (style, word, exit) = match attempt.state {
        State::Settled => (GOOD, "anchored", Exit::Done),
        state if state.is_open() => (WAIT, "not yet anchored", Exit::Unknown),
        _ => (BAD, "not anchored", Exit::Refused),
    };
    let json = json!({
        "id": attempt.id, "state": attempt.state, "count": anchor.head.count, "head": anchor.head.hash, "publicKey": gate.public_key(),
        "chainId": anchor.chain_id, "contract": anchor.contract, "transactionHash": hash, "detail": detail,
    });
    out.either(&json, |out| {
        out.headline(style, word, format_args!("{} records on chain {}", anchor.head.count, anchor.chain_id))?;
        anchor.head.hash.iter().try_for_each(|head| out.field("head", head))?;
        hash.iter().try_for_each(|hash| out.field("transaction", hash))?;
        detail.iter().try_for_each(|detail| out.field("detail", detail))?;
        if exit == Exit::Unknown { out.field("next", "`spendgate reconcile` follows it up") } else { Ok(()) }
    })?;
    Ok(exit)
}

/// Where `verify` looks for anchors.
#[derive(clap::Args)]
#[group(skip)]
pub struct Where {
    /// Check the log against every anchor on this node's chain; repeat it for more chains [default: the settings' nodes]
    #[arg(long, visible_alias = "rpc", value_name = "URL")]
    rpc_url: Vec<String>,
    /// Look for no anchor before this block [default: config.toml's, or 0]
    #[arg(long, value_name = "NUMBER")]
    from_block: Option<u64>,
    /// Look for anchors at this contract alone, for a node that searches only by address
    #[arg(long, value_name = "ADDRESS")]
    contract: Option<Address>,
    /// Ask no node, and check no anchor
    #[arg(long, conflicts_with_all = ["rpc_url", "from_block", "contract"])]
    offline: bool,
}

/// What became of the search for a log's anchors.
pub enum Anchors {
    NotSought,
    /// Nothing said that there are any, and the node would not search the chain at once.
    NotChecked(String),
    Found {
        check: AnchorCheck,
        are_required: bool,
    },
}

impl Where {
    /// `has_anchored` says that the log itself tells of an anchor.
    pub fn search(&self, settings: &Settings, gate: PublicKey, has_anchored: bool) -> Result<Anchors> {
        let given = self.rpc_url.iter().map(|url| Endpoint::parse("--rpc-url", url)).collect::<Result<Vec<_>>>()?;
        let (stored, are_required) = (settings.nodes(), !given.is_empty());
        let nodes =
            if are_required { given } else { stored.default.iter().chain(stored.by_chain.values()).cloned().collect() };
        if self.offline || nodes.is_empty() {
            return Ok(Anchors::NotSought);
        }
        let from_block = self.from_block.or(settings.anchor.map(|anchor| anchor.from_block));
        let persists = are_required || has_anchored || from_block.is_some();
        let search = Search { nodes, contract: self.contract, from_block: from_block.unwrap_or(0), persists };
        match block_on(async { Ok(search.run(gate).await) })? {
            (found, None) => Ok(Anchors::Found { check: AnchorCheck::new(found), are_required }),
            (found, Some(cause)) if found.is_empty() && !persists => Ok(Anchors::NotChecked(cause)),
            (_, Some(message)) => Err(Error::Refused { code: "anchors_unavailable", message }),
        }
    }

    pub fn names_a_node(&self) -> bool {
        !self.rpc_url.is_empty()
    }
}

impl Anchors {
    pub fn flaw(&self) -> Option<Flaw> {
        let Self::Found { check, are_required } = self else { return None };
        let none = || Flaw {
            seq: None,
            reason: "no_anchor",
            detail: "the node shows no anchor signed with its key".to_owned(),
        };
        check.flaw().or_else(|| (*are_required && check.matched.is_empty()).then(none))
    }

    /// Null unless they were checked.
    pub fn json(&self) -> Value {
        if let Self::Found { check, .. } = self { json!(check.matched) } else { Value::Null }
    }

    pub fn show(&self, out: &mut Output) -> Result<()> {
        match self {
            Self::NotSought => Ok(()),
            Self::NotChecked(cause) => out.field("anchors", format_args!("not checked, since {cause}; give --rpc-url")),
            Self::Found { check, .. } => match check.matched.last() {
                None => out.field("anchors", "none matched"),
                Some(last) => {
                    let (matched, count, block) = (check.matched.len(), last.head.count, last.block);
                    out.field(
                        "anchors",
                        format_args!("{matched} matched; the last covers {count} records, from block {block}"),
                    )
                }
            },
        }
    }
}
