//! Any other gate, given as a command, in turns with this one. Both start with no history.

use std::process::Command;

use spendgate::Mode;

use crate::instant_hub;
use crate::ledgers::{Filled, payee};
use crate::mcp::Client;
use crate::timing::{self, Samples, succeed};

const NAMES: [&str; 2] = ["spendgate", "the peer"];
const ROUNDS: usize = 3;

/// The words of `line` as a command in a scratch directory, with no variable but `PATH` and loose caps.
fn command(line: &str, site: &Filled) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("the peer's command is empty"));
    command
        .args(words)
        .current_dir(site.file(""))
        .env_clear()
        .envs(std::env::vars().filter(|(name, _)| name == "PATH"));
    command.env("HOME", site.file("")).env("KEEPERHUB_API_URL", "http://127.0.0.1:9");
    command.env("KEEPERGUARD_MAX_PER_ACTION", "1").env("KEEPERGUARD_MAX_PER_DAY", "1000000");
    command
}

fn compare(what: &str, count: usize, mut work: impl FnMut(usize, usize)) {
    for round in 0..ROUNDS {
        let (indexes, mut samples) = (round * count..(round + 1) * count, NAMES.map(|_| Samples::default()));
        for index in indexes.clone() {
            samples.iter_mut().enumerate().for_each(|(side, samples)| samples.take(|| work(side, index)));
        }
        samples
            .into_iter()
            .zip(NAMES)
            .for_each(|(samples, name)| samples.print(&format!("{name}, {what} {indexes:?}")));
    }
}

/// `line` starts a stdio server with keeperguard's tools, which pays at `KEEPERHUB_API_URL`.
pub fn mcp(line: &str) {
    let (hub, sites) = (instant_hub::serve(), [Filled::new(Mode::Live, 0), Filled::new(Mode::Live, 0)]);
    let start = |side: usize| {
        Client::start(if side == 0 { sites[0].command(&["mcp"]) } else { command(line, &sites[1]) }, &hub)
    };
    compare("mcp starts", 5, |side, _| start(side).stop());
    let mut clients = [start(0), start(1)];
    compare("mcp transfers", 300, |side, index| clients[side].transfer(index));
    for (client, name) in clients.into_iter().zip(NAMES) {
        timing::row(&format!("{name}, mcp peak memory"), client.peak_memory());
        client.stop();
    }
}

/// `line` proposes one payment, with `{to}`, `{wei}` and `{n}` filled in, and exits 0.
pub fn cli(line: &str) {
    let sites = [Filled::new(Mode::DryRun, 0), Filled::new(Mode::DryRun, 0)];
    compare("proposals", 100, |side, index| {
        let fill = |line: &str| {
            line.replace("{to}", &payee(index)).replace("{wei}", "1000000").replace("{n}", &index.to_string())
        };
        let own = fill("propose --to {to} --amount {wei} --chain 8453 --epoch {n}");
        succeed(&mut if side == 0 {
            sites[0].command(&own.split(' ').collect::<Vec<_>>())
        } else {
            command(&fill(line), &sites[1])
        });
    });
}
