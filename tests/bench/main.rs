//! The figures in docs/performance.md: `cargo bench -- [RECORDS [SECTION]...]`.
//!
//! Each figure is taken beside its floor in the same run. Nothing here is a test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod commands;
mod decisions;
mod instant_hub;
mod ledgers;
mod mcp;
mod timing;

use ledgers::Filled;
use spendgate::Mode;

fn main() {
    let mut args = std::env::args().skip(1).filter(|arg| !arg.starts_with("--"));
    let records: usize = args.next().map_or(1_000_000, |count| count.parse().expect("RECORDS is a number"));
    let sections: Vec<_> = args.collect();
    let wanted = |name: &str| sections.is_empty() || sections.iter().any(|section| section == name);

    if wanted("decisions") {
        decisions::run();
    }
    if wanted("commands") || wanted("history") {
        let (empty, full) = (Filled::new(Mode::DryRun, 0), Filled::new(Mode::DryRun, records));
        if wanted("commands") {
            commands::payments(&empty, &full);
        }
        if wanted("history") {
            commands::history(&Filled::new(Mode::DryRun, records / 10));
            commands::history(&full);
        }
    }
    if wanted("mcp") {
        mcp::run(&[Filled::new(Mode::Live, 0), Filled::new(Mode::Live, records)]);
    }
}
