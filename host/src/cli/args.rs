//! The command line. Each doc comment here is a line of `--help`.

mod bundles;

use std::path::PathBuf;

pub use bundles::*;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use spendgate::{Address, Flags, Time, Uuid};

const EXIT_CODES: &str = "Exit codes: 0 done, allowed or held; 1 internal fault; 2 usage or bad configuration; \
3 blocked; 4 refused or failed; 5 outcome not yet known.\n\
Start with `spendgate demo`. State is kept in SPENDGATE_HOME (default ~/.spendgate).";

/// A gate between an AI agent and its wallet
#[derive(Parser)]
#[command(name = "spendgate", version, after_help = EXIT_CODES, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print only JSON on stdout, errors included
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the gate at work, in a throwaway home
    Demo,
    /// Set up the home: write a first policy, or name the keys that sign its bundles
    Init(Init),
    /// Make a key for an approver, the gate or a bundle signer
    Keygen(Keygen),
    /// Ask whether a payment may be made, and reserve its amount if so
    Propose(Propose),
    /// Propose and execute. Repeating it never pays twice
    Pay(Propose),
    /// Execute a proposed payment, judging it again first
    Execute(Execute),
    /// Show a held payment and sign a grant for it
    Approve(Approve),
    /// Turn down a held or reserved payment
    Reject(Reject),
    /// Show budgets, and held and open payments
    Status(Place),
    /// List or export the log's records
    Receipts(Receipts),
    /// List grants, newest first
    Grants(Grants),
    /// Check the ledger, an export or a predecessor's log
    Verify(super::verify::Args),
    /// Stop all payments from this home
    Freeze(Noted),
    /// Let payments go again
    Unfreeze(Noted),
    /// Drive open payments to an end
    Reconcile(Place),
    /// Record what a payment of unknown outcome really did
    Resolve(Resolve),
    /// Rebuild a damaged ledger, and leave the gate frozen
    Recover(Recover),
    /// Check the set-up without spending
    Doctor(Place),
    /// Take over a ledger's export, or the history in a log of keeperguard or pi-crypto-gate
    Import(Import),
    /// Serve the gate to an agent as MCP tools, over stdio
    Mcp(Place),
    /// Serve the gate to many agents over HTTP: MCP, a JSON API and JSON-RPC
    Serve(super::serve::Args),
    /// Give agents tokens for `serve`, and take them away
    #[command(subcommand)]
    Agent(super::serve::AgentCommand),
    /// Open the approver's page: held payments, budgets and the audit trail
    Console(super::console::Args),
    /// Deliver the webhook notifications that are due
    Notify(super::notify::Args),
    /// Answer an HTTP 402 challenge with a payment header
    X402(super::x402::Args),
    /// Publish the ledger's signed head onchain
    Anchor(super::anchor::Args),
    /// Work with policy documents
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Build, sign and install policy bundles
    #[command(subcommand)]
    Bundle(BundleCommand),
    /// Change whose bundles this home installs
    #[command(subcommand)]
    Trust(TrustCommand),
    /// List the verdicts that a candidate policy would have changed
    Backtest(Backtest),
    /// Judge lines of {proposal, policy, spentToday} from stdin, with no ledger
    Evaluate {
        /// The policy or bundle for every line; lines then omit `policy`
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
    /// Derive the idempotency key of each keeperguard decision on stdin
    Key,
    /// Print a shell's completion script
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

/// A payment's id as typed. Text that is no id names no payment, and is refused as any unknown id is.
#[derive(Clone)]
pub struct Id(String);

impl From<String> for Id {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Id {
    pub fn parse(&self) -> spendgate::Result<Uuid> {
        self.0.trim().parse().map_err(|_| spendgate::Error::Refused {
            code: "unknown_payment",
            message: format!("there is no payment `{}`; give the whole id that `propose` printed", self.0),
        })
    }
}

/// Which policy and ledger a command uses, in place of the home's.
#[derive(Args, Clone, Default)]
pub struct Place {
    /// A policy document or bundle. A home that has a policy refuses to spend under another
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The ledger's file. For a predecessor's .jsonl log, the ledger is kept beside it
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
}

impl Place {
    pub fn flags(&self) -> Flags {
        Flags { policy: self.policy.clone(), log: self.log.clone() }
    }
}

#[derive(Args)]
pub struct Init {
    /// Start from this policy document [default: the KEEPERGUARD_* variables, else the defaults]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// From now on, only bundles signed with these public keys change the policy
    #[arg(long, value_name = "KEY", num_args = 1..)]
    pub trust: Vec<String>,
    /// How many of those keys must sign
    #[arg(long, value_name = "N", default_value_t = 1, requires = "trust")]
    pub threshold: usize,
}

#[derive(Args)]
#[command(group(ArgGroup::new("role").args(["approver", "gate", "signer"])))]
pub struct Keygen {
    /// A key that approves held payments (the default). The home's first is registered
    #[arg(long)]
    pub approver: bool,
    /// The key that signs the ledger. Without this command, one is made on first use
    #[arg(long)]
    pub gate: bool,
    /// A key that signs bundles
    #[arg(long, requires = "out")]
    pub signer: bool,
    /// Where to write the private key
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Replace an existing key file
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Propose {
    /// The recipient, or the contract to call
    #[arg(long, value_name = "ADDRESS")]
    pub to: String,
    /// Such as 0.05eth or "12.5 USDC". A bare integer is base units; 1.0 is one whole unit
    #[arg(long, required_unless_present = "data", allow_hyphen_values = true)]
    pub amount: Option<String>,
    /// The chain's id, such as 8453
    #[arg(long, value_name = "ID")]
    pub chain: String,
    /// The token's contract [default: the native coin]
    #[arg(long, value_name = "ADDRESS")]
    pub token: Option<String>,
    /// value_transfer (the default), allowance, trade or external_payment
    #[arg(long, value_name = "CLASS")]
    pub action: Option<String>,
    /// Who an allowance is for
    #[arg(long, value_name = "ADDRESS")]
    pub spender: Option<String>,
    /// Calldata in hex. It decides the class, and --amount is the native value sent with it
    #[arg(long, value_name = "HEX")]
    pub data: Option<String>,
    /// Why. Keep it the same on a retry: it is part of the idempotency key
    #[arg(long, visible_alias = "memo", value_name = "TEXT")]
    pub reason: Option<String>,
    /// Names one occurrence of a recurring payment, such as an invoice number
    #[arg(long, value_name = "TEXT")]
    pub epoch: Option<String>,
    /// Who is asking [default: cli]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Execute {
    /// The payment's id, from `propose`
    pub id: Id,
    /// Spend this grant file, from `approve --out`
    #[arg(long, value_name = "FILE")]
    pub grant: Option<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Approve {
    /// The held payment's id
    pub id: Id,
    /// A name to put in the grant
    #[arg(long, value_name = "NAME", default_value = "human")]
    pub approver: String,
    /// Do not ask at a terminal before signing
    #[arg(long, short)]
    pub yes: bool,
    /// Write the grant to a file, to be handed to the gate later
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Read the payment from `receipts --id ID --jsonl`, on a machine without the ledger
    #[arg(long, value_name = "FILE", requires = "out")]
    pub from: Option<PathBuf>,
    /// Hand the gate a grant file that was signed elsewhere
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "approver"])]
    pub grant: Option<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Noted {
    /// Why, for the record
    #[arg(long, visible_alias = "reason", value_name = "TEXT", default_value = "no reason given")]
    pub note: String,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Reject {
    /// The payment's id
    pub id: Id,
    #[command(flatten)]
    pub noted: Noted,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Status {
    Allow,
    NeedsApproval,
    Block,
}

#[derive(Args)]
pub struct Receipts {
    /// Export one record a line, exactly as signed
    #[arg(long, conflicts_with = "json")]
    pub jsonl: bool,
    /// Only this payment's records
    #[arg(long)]
    pub id: Option<Uuid>,
    /// Only this event, such as proposed or executed
    #[arg(long, value_parser = spendgate::Event::NAMES, hide_possible_values = true)]
    pub event: Option<String>,
    /// Only decisions with this verdict
    #[arg(long)]
    pub status: Option<Status>,
    /// Only this agent's decisions
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only decisions that pay or approve this address
    #[arg(long, value_name = "ADDRESS")]
    pub to: Option<Address>,
    /// Only from this time on, such as 2027-01-31T00:00:00Z
    #[arg(long, value_name = "TIME")]
    pub since: Option<Time>,
    /// Page forwards: the first records after this one
    #[arg(long, value_name = "SEQ")]
    pub after: Option<u64>,
    /// Page backwards: the last records before this one
    #[arg(long, value_name = "SEQ")]
    pub before: Option<u64>,
    /// At most this many; 0 for all [default: the last 50 as text, all as JSON]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Grants {
    /// At most this many; 0 for all
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub limit: usize,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
#[command(group(ArgGroup::new("finding").args(["paid", "unpaid"]).required(true)))]
pub struct Resolve {
    /// The payment's id, from `status`
    pub id: Id,
    /// The money moved
    #[arg(long)]
    pub paid: bool,
    /// It did not and never will. Its budget is freed, and a retry pays
    #[arg(long)]
    pub unpaid: bool,
    /// The transaction that shows it
    #[arg(long, value_name = "HASH")]
    pub tx: Option<alloy_primitives::B256>,
    #[command(flatten)]
    pub noted: Noted,
}

#[derive(Args)]
pub struct Recover {
    /// Start from this export, and add the later records that the ledger still has
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub noted: Noted,
}

#[derive(Args)]
pub struct Import {
    /// The log. It is never written to
    pub file: PathBuf,
    /// Every record must be signed with this key, or the one in this file
    #[arg(long, value_name = "KEY")]
    pub pubkey: Option<String>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Explain a policy in whole units and run its examples, or list every problem in it
    Check {
        /// A policy document or bundle [default: the policy in force]
        file: Option<PathBuf>,
    },
    /// Check a policy document and put it in force, on every replica
    Set {
        /// [default: the home's policy.json]
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Backtest {
    /// A bundle or a policy document
    pub candidate: PathBuf,
    /// Read history from this export, in place of the ledger
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// The ledger
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    pub log: Option<PathBuf>,
}
