//! `notify`.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::json;
use spendgate::notify::{self, Attempt, Notifier, Webhook};
use spendgate::{Gate, Location, Result, Settings};

use super::args::Place;
use super::output::{self, BAD, Exit, GOOD, Output};
use super::{block_on, settings};

const LOOK_FOR_LEDGERS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Keep running, and deliver each notification as it arises
    #[arg(long, group = "instead")]
    follow: bool,
    /// Send one test notification
    #[arg(long, group = "instead")]
    test: bool,
    /// Print the secret with which a receiver checks signatures
    #[arg(long, group = "instead")]
    secret: bool,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let webhook = Webhook::of(&settings)?;
    if args.secret {
        let secret = webhook.secret();
        out.either(&json!({ "secret": secret.expose_secret() }), |out| out.line(secret.expose_secret()))?;
        Ok(Exit::Done)
    } else if args.test {
        let attempt = block_on(async { Ok(webhook.test().await) })?;
        out.either(&attempt, |out| show(&attempt, out))?;
        Ok(if attempt.error.is_none() { Exit::Done } else { Exit::Refused })
    } else if args.follow {
        block_on(follow(&settings, out))
    } else {
        block_on(deliver(&settings, out))
    }
}

/// Starting a ledger is left to a payment.
fn ledgers(settings: &Settings) -> Result<Vec<Location>> {
    let used = settings.home.ledgers();
    Ok(settings.candidates()?.into_iter().filter(|location| used.contains(location)).collect())
}

async fn deliver(settings: &Settings, out: &mut Output) -> Result<Exit> {
    let (mut attempts, mut waiting, mut elsewhere) = (Vec::new(), 0, false);
    for location in ledgers(settings)? {
        let mut notifier = Notifier::new(Gate::inspect(settings.clone(), location)?)?;
        let left = notifier.deliver(|attempt| attempts.push(attempt)).await?;
        waiting += left.unwrap_or(0);
        elsewhere |= left.is_none();
    }
    out.either(&json!({ "attempts": attempts, "waiting": waiting, "anotherProcessDelivers": elsewhere }), |out| {
        attempts.iter().try_for_each(|attempt| show(attempt, out))?;
        match waiting {
            0 if elsewhere => out.line("another process is delivering notifications"),
            0 => out.line("no notification is waiting"),
            _ => out.line(format_args!("{waiting} left to deliver; run `spendgate notify` again")),
        }
    })?;
    Ok(if waiting == 0 { Exit::Done } else { Exit::Refused })
}

async fn follow(settings: &Settings, out: &mut Output) -> Result<Exit> {
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let (mut followed, mut looks) = (Vec::new(), tokio::time::interval(LOOK_FOR_LEDGERS_EVERY));
    loop {
        tokio::select! {
            _ = looks.tick() => for location in ledgers(settings)? {
                if !followed.contains(&location) {
                    let report = report.clone();
                    followed.push(location.clone());
                    tokio::spawn(notify::follow(settings.clone(), location, move |attempt| drop(report.send(attempt))));
                }
            },
            Some(attempt) = reports.recv() => match attempt {
                Ok(attempt) if out.json => out.line(json!(attempt))?,
                Ok(attempt) => show(&attempt, out)?,
                Err(error) => output::note(format_args!("error: {error}")),
            },
        }
        out.flush()?;
    }
}

fn show(Attempt { id, kind, error }: &Attempt, out: &mut Output) -> Result<()> {
    match error {
        None => out.headline(GOOD, "delivered", format_args!("{kind} {id}")),
        Some(error) => out.headline(BAD, "failed", format_args!("{kind} {id}: {error}")),
    }
}
