//! Rails that say yes at once, so that only the gate's own time is measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use spendgate::rail::{Diagnosis, Finding, Rail, Reply, async_trait};
use spendgate::{Action, Description, Digest, Parcel, Payment, Receipt, Uuid};
use tokio::time::Instant;

/// Serves KeeperHub's three replies on loopback until the process ends, and returns its address.
pub fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(|| answer(stream))))
    });
    address
}

/// Reads one HTTP message and returns its first line and its body.
pub fn read_message(reader: &mut impl BufRead) -> Option<(String, String)> {
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some((head.into_iter().next()?, body))
}

fn answer(stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let completed =
        format!(r#"{{"executionId":"e1","status":"completed","transactionHash":"0x{}"}}"#, Digest::default());
    while let Some((first, body)) = read_message(&mut reader) {
        let (status, reply) = match first.starts_with("GET") {
            true => (200, completed.as_str()),
            false if body.contains("simulate") => (200, r#"{"success":true,"wouldRevert":false}"#),
            false => (202, completed.as_str()),
        };
        let reply = format!("HTTP/1.1 {status} OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len());
        drop((&stream).write_all(reply.as_bytes()));
    }
}

/// For filling a live ledger without HTTP.
pub struct InstantRail;

#[async_trait]
impl Rail for InstantRail {
    async fn rehearse(&self, action: &Action, key: Uuid, _: Instant) -> Result<Parcel, String> {
        let body = format!(r#"{{"amount":"{}","chainId":8453,"recipientAddress":"{}"}}"#, action.amount, action.to);
        Ok(Parcel { account: Digest::default(), route: "transfer".to_owned(), key, body, wallet: None })
    }

    async fn pace(&self, _: Instant) -> Result<(), String> {
        Ok(())
    }

    fn resend_seconds(&self, _: &Parcel) -> Option<u64> {
        None
    }

    async fn send(&self, parcel: &Parcel) -> Reply {
        Reply::Taken {
            receipt: Receipt { execution_id: Some(parcel.key.to_string()), ..Receipt::default() },
            earlier: false,
        }
    }

    async fn observe(&self, payment: &Payment, _: Instant) -> (Finding, Receipt) {
        let transaction_hash = Some(format!("0x{}", Digest::of(payment.id)));
        (Finding::Paid, Receipt { transaction_hash, ..Receipt::default() })
    }

    async fn diagnose(&self, _: &Description) -> Vec<Diagnosis> {
        Vec::new()
    }
}
