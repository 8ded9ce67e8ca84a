//! `x402`.

use spendgate::{Error, Result};

use super::output::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _out: &mut Output) -> Result<Exit> {
    Err(Error::Usage("`x402` is not built".to_owned()))
}
