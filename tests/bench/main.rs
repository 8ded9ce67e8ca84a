//! The figures in docs/performance.md: `cargo bench -- [RECORDS [SECTION]...]`.
//!
//! Each figure is taken beside its floor in the same run. Nothing here is a test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod commands;
mod console;
mod decisions;
mod instant_hub;
mod ledgers;
mod mcp;
mod peers;
mod serve;
mod timing;

use ledgers::Filled;
use spendgate::Mode;

fn main() {
    let mut args = std::env::args().skip(1).filter(|arg| !arg.starts_with("--"));
    let records: usize = args.next().map_or(1_000_000, |count| count.parse().expect("RECORDS is a number"));
    let sections: Vec<_> = args.collect();
    let wanted = |name: &str| sections.is_empty() || sections.iter().any(|section| section == name);

    if let Ok(line) = std::env::var("PEER_MCP") {
        peers::mcp(&line);
    }
    if let Ok(line) = std::env::var("PEER_CLI") {
        peers::cli(&line);
    }
    let full = std::cell::LazyCell::new(|| Filled::new(Mode::DryRun, records));
    if wanted("decisions") {
        decisions::run();
    }
    if wanted("commands") {
        commands::payments(&Filled::new(Mode::DryRun, 0), &full);
    }
    if wanted("history") {
        // At 10,000 payments a day, so that the longer history is mostly old.
        for records in [records / 10, records] {
            commands::history(&Filled::spanning(Mode::DryRun, records, records as u64 * 24 / 10_000));
        }
    }
    if wanted("console") {
        console::run(&full);
    }
    if wanted("serve") {
        for group in [32, 128] {
            let rate = timing::bare_grouped_payments_a_second(group);
            timing::row(
                &format!("floor: SQLite alone writing payments' rows, {group} to a commit"),
                format!("{rate:.0} a second"),
            );
        }
        serve::run("SQLite", &Filled::new(Mode::DryRun, 0));
        serve::run("SQLite", &full);
    }
    if wanted("postgres") {
        serve::run_on_postgres();
    }

    if wanted("mcp") {
        mcp::run(&[Filled::new(Mode::Live, 0), Filled::new(Mode::Live, records)]);
    }
}
