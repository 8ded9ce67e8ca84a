//! Webhooks, from the built binary to a receiver on loopback.

mod content;
mod delivery;
mod receiver;

use receiver::{Post, Receiver};

use crate::site::Site;

/// What one run of `notify` delivers.
#[track_caller]
fn notified(site: &Site, receiver: &Receiver) -> Vec<Post> {
    site.run(&["notify"]).exits(0);
    receiver.take()
}

fn kinds(posts: &[Post]) -> Vec<&str> {
    posts.iter().map(Post::kind).collect()
}
