//! The command line, as whole processes.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use crate::ledgers::{Filled, POLICY, payee};
use crate::timing::{self, Samples, succeed, watch};

fn paying(site: &Filled, verb: &str, index: usize) -> Command {
    let (to, epoch) = (payee(index), format!("{verb}-{index}"));
    site.command(&[
        verb, "--to", &to, "--amount", "0.001eth", "--chain", "8453", "--reason", "bench", "--epoch", &epoch,
    ])
}

pub fn payments(empty: &Filled, full: &Filled) {
    timing::bare_commit();
    Samples::of(200, |_| succeed(&mut Command::new("/bin/true"))).print("floor: a process that does nothing");
    for verb in ["propose", "pay"] {
        // In turns, so that the machine's drift falls on both alike.
        let mut samples = [empty, full].map(|site| (site, Samples::default()));
        for index in 0..300 {
            samples.iter_mut().for_each(|(site, samples)| samples.take(|| succeed(&mut paying(site, verb, index))));
        }
        samples.into_iter().for_each(|(site, samples)| samples.print(&format!("{verb}, {} records", site.records)));
    }
    let peak = (300..320).map(|index| watch(&mut paying(full, "propose", index), Duration::ZERO).1).max();
    timing::row(&format!("propose peak memory, {} records", full.records), format!("{} MB", peak.unwrap()));
    for args in [&["status"][..], &["receipts", "--json", "--limit", "50"], &["grants"]] {
        let mut command = full.command(args);
        Samples::of(10, |_| succeed(command.stderr(std::process::Stdio::null()))).print(&format!(
            "{}, {} records",
            args.join(" "),
            full.records
        ));
    }
    fs::write(empty.home().join("policy.json"), crate::decisions::large_policy()).unwrap();
    Samples::of(30, |index| succeed(&mut paying(empty, "propose", 1000 + index)))
        .print("propose, 100,000 addresses and 1,000 tokens");
}

pub fn history(site: &Filled) {
    fs::write(site.file("candidate.json"), POLICY.replace("1000000eth", "5000000000wei")).unwrap();
    site.command(&["receipts", "--jsonl"]).stdout(File::create(site.file("export.jsonl")).unwrap()).status().unwrap();
    let commands = [
        &["receipts", "--jsonl"][..],
        &["verify"],
        &["verify", "export.jsonl"],
        &["verify", "--replay"],
        &["backtest", "candidate.json"],
    ];
    for args in commands {
        let (time, peak) = watch(&mut site.command(args), Duration::from_millis(5));
        let rate = site.records as f64 / time.as_secs_f64();
        timing::row(&format!("{}, {} records", args.join(" "), site.records), format!("{rate:.0} a second, {peak} MB"));
    }
}
