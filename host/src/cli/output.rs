//! Where results go: text or JSON on stdout, errors and progress on stderr, and the exit code.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use spendgate::report::Upshot;
use spendgate::{Error, Inert, Result};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WAIT: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const PLAIN: Style = Style::new().bold();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Fault = 1,
    Usage = 2,
    Blocked = 3,
    Refused = 4,
    Unknown = 5,
}

impl From<Upshot> for Exit {
    fn from(upshot: Upshot) -> Self {
        match upshot {
            Upshot::Done => Self::Done,
            Upshot::Blocked => Self::Blocked,
            Upshot::Refused => Self::Refused,
            Upshot::Unknown => Self::Unknown,
        }
    }
}

pub struct Output {
    pub json: bool,
    stdout: BufWriter<Stdout>,
    colour: bool,
    /// Whoever was reading has gone, which is no fault of the command's.
    closed: bool,
    /// What closes the JSON that is being streamed, if an error cuts it short.
    unfinished: Option<&'static str>,
    items: u64,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let stdout = io::stdout();
        let colour = anstream::AutoStream::choice(&stdout) != anstream::ColorChoice::Never;
        Self {
            json,
            stdout: BufWriter::with_capacity(64 * 1024, stdout),
            colour,
            closed: false,
            unfinished: None,
            items: 0,
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
        match if self.closed { Ok(()) } else { write(&mut self.stdout) } {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            Err(error) => return Err(Error::Fault(format!("the output cannot be written: {error}"))),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Whether anything still reads the output.
    pub fn is_open(&self) -> bool {
        !self.closed
    }

    pub fn raw(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(|stdout| stdout.write_all(bytes))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write(Write::flush)
    }

    /// One line of text, in which nothing can steer the terminal.
    pub fn line(&mut self, text: impl Display) -> Result<()> {
        self.write(|stdout| writeln!(stdout, "{}", Inert(text)))
    }

    /// A line that starts with a word in colour.
    pub fn headline(&mut self, style: Style, word: &str, rest: impl Display) -> Result<()> {
        let style = if self.colour { style } else { Style::new() };
        self.write(|stdout| writeln!(stdout, "{style}{word}{style:#}  {}", Inert(rest)))
    }

    /// An indented line under a headline.
    pub fn field(&mut self, name: &str, value: impl Display) -> Result<()> {
        self.line(format_args!("   {name}: {value}"))
    }

    /// The JSON under `--json`, and otherwise what `text` prints.
    pub fn either(&mut self, json: &impl Serialize, text: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.json {
            return text(self);
        }
        self.write(|stdout| {
            serde_json::to_writer_pretty(&mut *stdout, json)
                .map_err(io::Error::from)
                .and_then(|()| stdout.write_all(b"\n"))
        })
    }

    /// Starts an object whose first member is an array of any length. Only under `--json`.
    pub fn begin_list(&mut self, member: &str) -> Result<()> {
        (self.unfinished, self.items) = (Some("\n], "), 0);
        self.write(|stdout| write!(stdout, "{{\"{member}\": ["))
    }

    pub fn item(&mut self, item: &impl Serialize) -> Result<()> {
        self.items += 1;
        self.raw(if self.items == 1 { b"\n" } else { b",\n" })?;
        self.write(|stdout| Ok(serde_json::to_writer(stdout, item)?))
    }

    /// Ends the array, and the object with the members of `rest`.
    pub fn end_list(&mut self, rest: &serde_json::Value) -> Result<()> {
        let (closer, rest) = (self.unfinished.take().unwrap_or("{"), rest.to_string());
        self.write(|stdout| writeln!(stdout, "{closer}{}", rest.strip_prefix('{').unwrap_or(&rest)))
    }

    /// Says why a command got no result.
    pub fn failure(&mut self, code: &str, message: &str, problems: &[String], exit: Exit) -> Exit {
        if self.json {
            drop(self.end_list(&json!({ "ok": false, "error": code, "message": message, "problems": problems })));
        }
        drop(self.flush());
        match problems {
            [] => note(format_args!("{}: {message}", if exit == Exit::Refused { "refused" } else { "error" })),
            _ => note("error: the policy is not valid:"),
        }
        problems.iter().for_each(|problem| note(format_args!("   {problem}")));
        exit
    }

    pub fn finish(mut self, result: Result<Exit>) -> ExitCode {
        let exit = result.and_then(|exit| self.flush().map(|()| exit)).unwrap_or_else(|error| {
            let problems = if let Error::Policy(problems) = &error { problems.as_slice() } else { &[] };
            let exit = match error {
                Error::Usage(_) | Error::Config(_) | Error::Policy(_) => Exit::Usage,
                Error::Refused { .. } | Error::Damaged(_) => Exit::Refused,
                _ => Exit::Fault,
            };
            self.failure(error.code(), &error.to_string(), problems, exit)
        });
        ExitCode::from(exit as u8)
    }
}

/// A line on stderr.
pub fn note(text: impl Display) {
    drop(writeln!(io::stderr(), "{}", Inert(text)));
}

/// Counts records on stderr, if that is a terminal.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} records, {per_sec}");
    let bar = ProgressBar::new_spinner().with_message(doing).with_finish(indicatif::ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

/// A spinner on stderr for as long as it is kept, if that is a terminal.
pub fn waiting(doing: &'static str) -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_message(doing).with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(120));
    }
    bar
}
