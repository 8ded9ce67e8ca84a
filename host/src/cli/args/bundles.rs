//! The arguments of `bundle` and `trust`. Each doc comment here is a line of `--help`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use spendgate::{PublicKey, Time};

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Check a policy, run its examples, and pack it with its modules
    Build(Box<Build>),
    /// Add a signature
    Sign {
        bundle: PathBuf,
        /// A key from `keygen --signer`
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Show the manifest and who has signed
    Inspect { bundle: PathBuf },
    /// Check that this home would install it
    Verify {
        bundle: PathBuf,
        /// Check the signatures against these public keys, and not against the home
        #[arg(long, value_name = "KEY", num_args = 1..)]
        trust: Vec<String>,
        /// How many of those keys must have signed
        #[arg(long, value_name = "N", default_value_t = 1, requires = "trust")]
        threshold: usize,
    },
    /// Make it the policy, from each running gate's next request on
    Install { bundle: PathBuf },
}

#[derive(Args)]
pub struct Build {
    /// The policy document
    #[arg(long, value_name = "FILE")]
    pub policy: PathBuf,
    /// A label
    #[arg(long)]
    pub name: String,
    /// Higher than that of the bundle which it replaces
    #[arg(long, value_name = "N")]
    pub version: u64,
    /// Where to write the bundle
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// An evaluator component [default: the standard module]
    #[arg(long, value_name = "FILE")]
    pub module: Option<PathBuf>,
    /// A rule component, named after its file. May be repeated
    #[arg(long, value_name = "FILE")]
    pub rule: Vec<PathBuf>,
    /// From this time on it allows nothing, such as 2027-06-30T00:00:00Z
    #[arg(long, value_name = "TIME")]
    pub expires: Option<Time>,
    /// The public key of the only gate that may install it
    #[arg(long, value_name = "KEY")]
    pub gate: Option<PublicKey>,
}

#[derive(Subcommand)]
pub enum TrustCommand {
    /// Show the trusted keys and the threshold
    List,
    /// Trust more keys
    Add(TrustChange),
    /// Stop trusting keys. A bundle left with too few signers stops paying
    Revoke(TrustChange),
    /// Set how many keys must sign
    Threshold { threshold: usize },
}

#[derive(Args)]
pub struct TrustChange {
    /// Public keys, or files that hold one
    #[arg(required = true, value_name = "KEY")]
    pub keys: Vec<String>,
    /// How many keys must sign from now on [default: as before]
    #[arg(long, value_name = "N")]
    pub threshold: Option<usize>,
}
