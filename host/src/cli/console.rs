//! `console`.

use std::collections::BTreeMap;
use std::io::{IsTerminal, stdout};
use std::process::{Command, Stdio};

use secrecy::ExposeSecret;
use serde_json::json;
use spendgate::console::{Approver, Console, Desk};
use spendgate::{Result, View};

use super::approve::remote_desk;
use super::args::Place;
use super::output::{self, Exit, GOOD, Output};
use super::{block_on, settings};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// A name to put in grants
    #[arg(long, value_name = "NAME", default_value = "human")]
    approver: String,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let approver = Approver { name: args.approver, key: settings.approver_key() };
    if let Err(error) = &approver.key {
        output::note(format_args!("nothing can be approved from here: {error}"));
    }
    let desk = remote_desk(&args.place)?.unwrap_or_else(|| Desk::at_home(settings));
    block_on(async {
        // A gate that cannot be seen is better reported here than on the page.
        desk.show(View::Pulse { known: BTreeMap::new() }).await?;
        let place = desk.place();
        let (console, code) = Console::bind(desk, approver, args.port).await?;
        let (url, code) = (console.url()?, code.expose_secret());
        let running = console.run()?;
        if out.json {
            out.line(json!({ "url": url, "code": code }))?;
        } else {
            out.headline(GOOD, "console", format_args!("{url} for {place}"))?;
            out.field("code", code)?;
            out.field("next", "paste the code into the page. Ctrl-C stops the console")?;
        }
        out.flush()?;
        if !args.no_open && stdout().is_terminal() {
            let mut opener = Command::new(OPENER);
            opener.arg(&url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            std::thread::spawn(move || opener.status());
        }
        running.await
    })?;
    Ok(Exit::Done)
}
