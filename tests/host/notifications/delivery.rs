//! Getting a notification through, past kills, rivals and a receiver that misbehaves.

use std::collections::HashSet;
use std::process::Child;

use spendgate::notify::Notifier;
use spendgate::{Gate, Time};

use super::receiver::{HANG, Receiver, TOKEN, configure};
use super::{kinds, notified};
use crate::asking::{SMALL, ask, at_once, held, staffed};
use crate::publisher::Publisher;
use crate::site::{Dial, Site};

/// Killed when dropped.
struct Running(Child);

impl Running {
    fn start(site: &Site, args: &[&str]) -> Self {
        Self(site.command(args).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

#[test]
fn a_kill_during_delivery_repeats_the_same_notification() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    receiver.answers(|_| HANG);
    let server = Running::start(&site, &["serve", "--listen", "127.0.0.1:0"]);
    held(&site, "1");
    let cut_off = receiver.wait_for(1);
    site.run(&ask("pay", SMALL, &[])).exits(0);
    drop(server);

    receiver.answers(|_| 200);
    let posts = notified(&site, &receiver);
    let accepted: Vec<_> = posts.iter().filter(|post| post.status == 200).map(|post| (post.id(), &post.raw)).collect();
    assert_eq!(accepted, [(cut_off[0].id(), &cut_off[0].raw)]);
}

#[test]
fn mcp_delivers_and_goes_on_paying_while_the_receiver_hangs() {
    let site = Publisher::new();
    site.publish(1, &crate::publisher::caps(90, 100), &[]);
    let receiver = Receiver::of(&site, "");
    receiver.answers(|_| HANG);
    let mut agent = site.agent();
    agent.pays(85, "1");
    let posts = receiver.wait_for(1);
    assert_eq!((posts[0].kind(), posts[0].body["data"]["used"].as_str()), ("budget.nearly_used", Some("85")));
    agent.pays(1, "2");
}

#[test]
fn following_retries_by_itself_and_finds_a_ledger_that_starts_later() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    let failed = std::sync::atomic::AtomicBool::new(false);
    receiver.answers(move |_| if failed.swap(true, std::sync::atomic::Ordering::SeqCst) { 200 } else { 500 });
    let _follower = Running::start(&site, &["notify", "--follow"]);
    held(&site, "1");
    let posts = receiver.wait_for(2);
    assert_eq!((posts[0].id(), posts[0].status, posts[1].status), (posts[1].id(), 500, 200));
}

#[test]
fn rival_processes_deliver_each_notification_once() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    (0..5).for_each(|epoch| drop(held(&site, &epoch.to_string())));
    receiver.answers(|_| {
        std::thread::sleep(std::time::Duration::from_millis(30));
        200
    });
    // On PostgreSQL, half of them are on another machine.
    let mut replica = Site::new();
    replica.database.clone_from(&site.database);
    for file in ["gate.key", "config.toml"] {
        std::fs::copy(site.home.join(file), replica.home.join(file)).unwrap();
    }
    let saved = site.home.join("config.toml").metadata().unwrap().modified().unwrap();
    std::fs::File::open(replica.home.join("config.toml")).unwrap().set_modified(saved).unwrap();
    let sites = [if site.database.is_some() { &replica } else { &site }, &site];
    for run in at_once(sites.iter().cycle().take(6).map(|site| site.command(&["notify"]))) {
        run.exits(0);
    }
    let posts = receiver.take();
    assert_eq!((posts.len(), posts.iter().map(|post| post.id()).collect::<HashSet<_>>().len()), (5, 5));
}

#[test]
fn a_refused_body_blocks_no_other_and_is_given_up() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    let (refused, _) = (held(&site, "1"), held(&site, "2"));
    receiver.answers(move |post| if post.body["data"]["id"] == refused { 400 } else { 200 });
    site.run(&["notify"]).exits(4).says("1 left");
    assert_eq!(receiver.take().iter().map(|post| post.status).collect::<Vec<_>>(), [400, 200]);
    site.run(&["notify"]).exits(4);
    assert_eq!(kinds(&notified(&site, &receiver)), ["payment.held", "payment.held", "notifications.skipped"]);
    assert!(notified(&site, &receiver).is_empty());
}

#[test]
fn a_broken_receiver_loses_nothing_and_its_url_is_never_shown() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    held(&site, "1");
    site.run(&["freeze"]).exits(0);
    site.run(&["unfreeze"]).exits(0);
    for status in [307, 404] {
        receiver.answers(move |_| status);
        let run = site.run(&["notify", "--json"]).exits(4).says(&status.to_string());
        assert!(!format!("{run:?}").contains(TOKEN));
        assert_eq!(kinds(&receiver.take()), ["gate.frozen", "payment.held"], "a freeze's end waits for the freeze");
    }
    configure(&site, &format!("url = \"http://127.0.0.1:9/{TOKEN}\""));
    assert!(!format!("{:?}", site.run(&["notify"]).exits(4).says("no answer")).contains(TOKEN));

    let mended = Receiver::of(&site, "");
    assert_eq!(notified(&site, &mended).len(), 3);
    assert!(!site.run(&["receipts", "--jsonl"]).stdout.contains(TOKEN));
}

#[tokio::test]
async fn a_receiver_that_asks_for_a_pause_gets_one() {
    let site = staffed();
    let receiver = Receiver::of(&site, "");
    let _ids = (held(&site, "1"), held(&site, "2"));
    let dial = Dial::at(Time::now());
    let mut notifier = Notifier::new(Gate::open(site.settings(&dial)).unwrap()).unwrap();
    receiver.answers(|_| 429);
    for (seconds, posts, left) in [(0, 1, 2), (119, 0, 2), (1, 2, 0)] {
        dial.advance(seconds);
        assert_eq!((notifier.deliver(drop).await.unwrap(), receiver.take().len()), (Some(left), posts));
        receiver.answers(|_| 200);
    }
}
