//! A full disk, a read-only home and a locked database each stop payments, name the cause and lose nothing.

use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, geteuid, getrlimit, prlimit};

use super::{NEWLY_PAID, Served, under};
use crate::asking::{ask, spent};
use crate::site::{Run, Site, on_files};

/// No file can take another byte.
const FULL: &str = "trap '' XFSZ; ulimit -S -f 0; exec";

fn having_paid() -> Site {
    let site = Site::with_policy(&serde_json::json!({}));
    site.run(&ask("pay", "1", &["--epoch", "first"])).exits(0);
    site
}

fn run_under(script: &str, site: &Site, args: &[&str]) -> Run {
    under(script, site, args).output().unwrap().into()
}

/// Makes root heed permissions too.
fn unprivileged() -> &'static str {
    if geteuid().is_root() { "exec setpriv --inh-caps=-all --bounding-set=-all" } else { "exec" }
}

#[track_caller]
fn is_sound_with(site: &Site, wei: u64) {
    site.run(&["verify"]).exits(0);
    assert_eq!(spent(site), wei);
}

#[tokio::test]
async fn a_server_whose_disk_fills_pays_again_once_there_is_room() {
    let _files = on_files();
    let site = having_paid();
    let served = Served::under("trap '' XFSZ; exec", &site);
    let limit = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Some(Pid::from_child(&served.child)), Resource::Fsize, limit).unwrap();
    };
    served.pays("before", 200, NEWLY_PAID).await;
    limit(Some(0));
    served.pays("during", 503, "disk").await;
    limit(getrlimit(Resource::Fsize).current);
    served.pays("during", 200, NEWLY_PAID).await;
    is_sound_with(&site, 3);
}

#[test]
fn a_full_disk_does_not_stop_a_freeze() {
    let _files = on_files();
    let site = having_paid();
    run_under(FULL, &site, &ask("pay", "1", &["--epoch", "second"])).exits(1).says("may be full");
    assert_eq!(run_under(FULL, &site, &["freeze", "--note", "stop", "--json"]).exits(0).json()["recorded"], false);
    site.run(&ask("pay", "1", &["--epoch", "second"])).exits(3).says("gate-frozen");
    is_sound_with(&site, 1);
}

#[tokio::test]
async fn a_read_only_home_pays_nothing_and_says_why() {
    let _files = on_files();
    let site = having_paid();
    let chmod = |mode| assert!(Command::new("chmod").args(["-R", mode]).arg(&site.home).status().unwrap().success());
    let served = Served::under(unprivileged(), &site);
    chmod("u-w");
    served.pays("second", 503, "Permission denied").await;
    chmod("u+w");
    served.pays("second", 200, NEWLY_PAID).await;
    drop(served);
    is_sound_with(&site, 2);

    chmod("u-w");
    let runs =
        [&ask("pay", "1", &["--epoch", "third"])[..], &["freeze"]].map(|args| run_under(unprivileged(), &site, args));
    chmod("u+w");
    let [paying, freezing] = runs;
    paying.exits(1).says("must be writable");
    freezing.exits(1).says("Permission denied");
    is_sound_with(&site, 2);
}

#[tokio::test]
async fn a_locked_database_is_waited_for_only_so_long_and_can_still_be_read() {
    let _files = on_files();
    let site = having_paid();
    let served = Served::under("exec", &site);
    let rival = rusqlite::Connection::open(site.home.join("dry-run.db")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let command = site.command(&ask("pay", "1", &["--epoch", "second"])).spawn().unwrap();
    site.run(&["verify"]).exits(0);
    served.pays("third", 503, "locked").await;
    Run::from(command.wait_with_output().unwrap()).exits(1).says("locked");
    drop(rival);
    served.pays("third", 200, NEWLY_PAID).await;
    is_sound_with(&site, 2);
}
