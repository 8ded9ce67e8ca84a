//! A webhook receiver on loopback, which checks signatures as Standard Webhooks says to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;

use crate::site::Site;

/// The part of the URL that no output may show.
pub const TOKEN: &str = "T0KEN-in-the-path";
/// In place of a status: the request is read and never answered.
pub const HANG: u16 = 0;

#[derive(Clone, Debug)]
pub struct Post {
    pub headers: HashMap<String, String>,
    pub raw: String,
    pub body: Value,
    pub status: u16,
}

type Answer = Box<dyn Fn(&Post) -> u16 + Send>;

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    posts: Arc<(Mutex<Vec<Post>>, Condvar)>,
    answer: Arc<Mutex<Answer>>,
}

pub fn signature(secret: &str, id: &str, timestamp: &str, body: &str) -> String {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update([id, timestamp, body].join("."));
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}

impl Post {
    pub fn id(&self) -> &str {
        &self.headers["webhook-id"]
    }

    pub fn kind(&self) -> &str {
        self.body["type"].as_str().unwrap()
    }

    pub fn text(&self) -> &str {
        self.body["text"].as_str().unwrap()
    }

    pub fn is_signed_with(&self, secret: &str) -> bool {
        self.headers["webhook-signature"] == signature(secret, self.id(), &self.headers["webhook-timestamp"], &self.raw)
    }
}

impl Receiver {
    /// Starts a receiver that accepts everything, and makes it the site's with these further settings.
    pub fn of(site: &Site, settings: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/services/{TOKEN}", listener.local_addr().unwrap());
        let receiver = Self { url, posts: Arc::default(), answer: Arc::new(Mutex::new(Box::new(|_| 200))) };
        let serving = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serving = serving.clone();
                std::thread::spawn(move || serving.serve(stream));
            }
        });
        configure(site, &format!("url = \"{}\"\n{settings}", receiver.url));
        receiver
    }

    fn serve(&self, stream: TcpStream) -> Option<()> {
        let mut stream = BufReader::new(stream);
        let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let headers: HashMap<_, _> = head
            .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())))
            .collect();
        let mut raw = vec![0; headers.get("content-length")?.parse().ok()?];
        stream.read_exact(&mut raw).ok()?;
        let raw = String::from_utf8(raw).unwrap();
        let post = Post { headers, body: serde_json::from_str(&raw).unwrap(), raw, status: HANG };
        let status = self.answer.lock().unwrap()(&post);
        self.posts.0.lock().unwrap().push(Post { status, ..post });
        self.posts.1.notify_all();
        if status == HANG {
            return stream.read(&mut [0]).ok().map(drop);
        }
        let (url, length) = (&self.url, self.url.len());
        let head = format!("HTTP/1.1 {status} X\r\nlocation: {url}\r\nretry-after: 120\r\nconnection: close");
        stream.get_mut().write_all(format!("{head}\r\ncontent-length: {length}\r\n\r\n{url}").as_bytes()).ok()
    }

    pub fn answers(&self, answer: impl Fn(&Post) -> u16 + Send + 'static) {
        *self.answer.lock().unwrap() = Box::new(answer);
    }

    /// What has come since the last call.
    pub fn take(&self) -> Vec<Post> {
        std::mem::take(&mut self.posts.0.lock().unwrap())
    }

    /// Like [`Self::take`], once this many have come.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Post> {
        let posts = self.posts.0.lock().unwrap();
        let waited = self.posts.1.wait_timeout_while(posts, Duration::from_secs(180), |posts| posts.len() < count);
        let posts = std::mem::take(&mut *waited.unwrap().0);
        assert!(posts.len() >= count, "only {posts:#?}");
        posts
    }
}

/// Replaces the site's `[webhook]` table.
pub fn configure(site: &Site, table: &str) {
    let path = site.home.join("config.toml");
    let before = std::fs::read_to_string(&path).unwrap_or_default();
    let mut file = std::fs::File::create(path).unwrap();
    write!(file, "{}\n[webhook]\n{table}\n", before.split("[webhook]").next().unwrap()).unwrap();
    // The kernel's own stamp can be some milliseconds early.
    file.set_modified(std::time::SystemTime::now()).unwrap();
}
