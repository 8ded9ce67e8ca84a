//! The ledger's storage in PostgreSQL, shared by processes on any number of machines.
//!
//! Writers take turns under one advisory lock, and every commit is durable when it returns. A
//! commit whose answer is lost is an error, on which no caller sends or answers anything.

mod address;
mod copy;
mod database;
mod link;
mod locks;
mod pending;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use address::Address;
pub(crate) use database::Database;
use link::{Call, Link, column, query};
pub(super) use locks::Locks;
use pending::Pending;
use uuid::Uuid;

use super::store::{Find, NEVER, Page, Row, Store, Tag, Total};
use crate::error::{Error, Result};
use crate::event::Mode;

/// The cursor that stops every replica. No caller can choose this name.
const DAMAGE: &str = ".damage";
const MOST_ROWS: usize = 4096;
/// For statements that copy or empty whole tables.
const BULK_PATIENCE: Duration = Duration::from_secs(3600);

pub(super) struct Postgres {
    /// Of its tables' names.
    prefix: String,
    /// The table to which each transaction moves the records, leaving the ledger empty.
    aside: Option<String>,
    state: RefCell<State>,
}

struct State {
    link: Link,
    pending: Pending,
    /// Present during a transaction.
    start: Option<Start>,
}

/// What every transaction reads first, fetched as it begins.
#[derive(Default)]
struct Start {
    standing: Option<(String, Tag)>,
    last: Option<(u64, String)>,
    damage: Option<String>,
}

fn prefix(mode: Mode) -> String {
    format!("spendgate_{}_", mode.name().replace('-', "_"))
}

fn signed(number: u64) -> i64 {
    number.min(NEVER).cast_signed()
}

fn unsigned(number: i64) -> Result<u64> {
    number.try_into().map_err(|_| Error::Damaged(format!("a table holds the number {number}")))
}

fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| Error::Damaged(format!("a table holds {} bytes in place of {N}", bytes.len())))
}

fn read_row(row: &tokio_postgres::Row) -> Result<Row> {
    let tag = |index| column::<Option<_>>(row, index)?.map(fixed).transpose();
    let time = |index| column::<Option<_>>(row, index)?.map(unsigned).transpose();
    Ok(Row {
        id: Uuid::from_bytes(fixed(column(row, 0)?)?),
        first_step: unsigned(column(row, 1)?)?,
        steps: column(row, 2)?,
        state: column(row, 3)?,
        key: tag(4)?,
        fingerprint: tag(5)?,
        epoch: tag(6)?,
        twin_from_ms: time(7)?,
        due_ms: time(8)?,
        seal: fixed(column(row, 9)?)?,
    })
}

fn read_total(row: &tokio_postgres::Row) -> Result<Total> {
    let (second, seal) = (unsigned(column(row, 1)?)?, fixed(column(row, 3)?)?);
    Ok(Total { series: column(row, 0)?, second, sum: column(row, 2)?, seal })
}

fn read_start(rows: &[tokio_postgres::Row]) -> Result<Start> {
    let Some(row) = rows.first() else { return Ok(Start::default()) };
    let seal = column::<Option<_>>(row, 1)?.map(fixed).transpose()?;
    let seq = column::<Option<_>>(row, 3)?.map(unsigned).transpose()?;
    Ok(Start {
        standing: column::<Option<_>>(row, 0)?.zip(seal),
        damage: column(row, 2)?,
        last: seq.zip(column(row, 4)?),
    })
}

impl Postgres {
    /// Connects when it is first used.
    pub(super) fn new(address: Arc<Address>, mode: Mode) -> Self {
        let state = State { link: Link::new(address), pending: Pending::default(), start: None };
        Self { prefix: prefix(mode), aside: None, state: state.into() }
    }

    /// A store whose transaction starts from nothing, and replaces the ledger only if it commits.
    /// Returns the name of the table that then keeps the old records.
    pub(super) fn replacing(address: Arc<Address>, mode: Mode, now_ms: u64) -> (Self, String) {
        let aside = format!("{}damaged_{now_ms}", prefix(mode));
        let mut store = Self { aside: Some(aside.clone()), ..Self::new(address, mode) };
        store.state.get_mut().link.patience = BULK_PATIENCE;
        (store, aside)
    }

    /// Makes a call, after the pending writes if it `needs` them.
    fn ask(&self, needs: impl FnOnce(&Pending) -> bool, call: Option<Call>) -> Result<Vec<tokio_postgres::Row>> {
        let State { link, pending, .. } = &mut *self.state.borrow_mut();
        let mut calls = if needs(pending) { std::mem::take(pending).into_calls(&self.prefix) } else { Vec::new() };
        calls.extend(call);
        if calls.is_empty() { Ok(Vec::new()) } else { link.ask(&calls) }
    }

    fn defer(&self, write: impl FnOnce(&mut Pending)) -> Result<()> {
        write(&mut self.state.borrow_mut().pending);
        self.ask(Pending::is_large, None).map(drop)
    }

    fn start(&self) -> Call {
        let prefix = &self.prefix;
        query!(format!(
            "SELECT json, seal, (SELECT value FROM {prefix}cursors WHERE name = '{DAMAGE}'), seq, line FROM (SELECT) AS one
            LEFT JOIN (SELECT * FROM {prefix}standing WHERE one = 1) AS standing ON true
            LEFT JOIN (SELECT * FROM {prefix}records ORDER BY seq DESC LIMIT 1) AS last ON true"
        ))
    }

    fn at_start<T>(&self, read: impl Fn(&Start) -> T) -> Result<T> {
        let known = self.state.borrow().start.as_ref().map(&read);
        known.map_or_else(|| Ok(read(&read_start(&self.ask(|_| false, Some(self.start()))?)?)), Ok)
    }

    fn end(&self) {
        let state = &mut *self.state.borrow_mut();
        (state.link.pins, state.pending, state.start) = (0, Pending::default(), None);
    }
}

impl Store for Postgres {
    fn begin(&self, writes: bool) -> Result<()> {
        let prefix = &self.prefix;
        let mut calls = match writes {
            true => Vec::from(link::begin_alone(prefix)),
            // A reader holds up nobody, so it may take its time.
            false => vec![Call::Script(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
                    .into(),
            )],
        };
        calls.extend(self.aside.iter().map(|aside| {
            Call::Script(format!(
                "SET LOCAL idle_in_transaction_session_timeout = '5min'; CREATE TABLE {aside} AS TABLE {prefix}records;
                DELETE FROM {prefix}records; DELETE FROM {prefix}standing; DELETE FROM {prefix}payments;
                DELETE FROM {prefix}totals; DELETE FROM {prefix}cursors WHERE name = '{DAMAGE}'"
            ))
        }));
        calls.push(self.start());
        let state = &mut *self.state.borrow_mut();
        state.start = Some(read_start(&state.link.ask(&calls)?).inspect_err(|_| state.link.rollback())?);
        state.link.pins = 1;
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        self.ask(|_| true, Some(Call::Script("COMMIT".to_owned()))).map(|_| self.end())
    }

    fn rollback(&self) {
        self.state.borrow_mut().link.rollback();
        self.end();
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn standing(&self) -> Result<Option<(String, Tag)>> {
        self.at_start(|start| start.standing.clone())
    }

    fn set_standing(&self, json: &str, seal: Tag) -> Result<()> {
        self.defer(|pending| pending.standing = Some((json.to_owned(), seal)))
    }

    fn append(&self, seq: u64, line: &str) -> Result<()> {
        self.defer(|pending| pending.append(seq, line))
    }

    fn line(&self, seq: u64) -> Result<Option<String>> {
        {
            let State { pending, start, .. } = &*self.state.borrow();
            let last = start.as_ref().and_then(|start| start.last.as_ref()).filter(|(last, _)| *last == seq);
            if let Some(line) = pending.lines.get(&seq).or(last.map(|(_, line)| line)) {
                return Ok(Some(line.clone()));
            }
        }
        let sql = format!("SELECT line FROM {}records WHERE seq = $1::bigint", self.prefix);
        self.ask(|_| false, Some(query!(sql, signed(seq))))?.first().map(|row| column(row, 0)).transpose()
    }

    fn lines(&self, page: &Page) -> Result<Vec<(u64, String)>> {
        let grants = r#"AND (strpos(line, '"event":"approved"') > 0 OR strpos(line, '"approvedBy":') > 0)"#;
        let sql = format!(
            "SELECT seq, line FROM {}records WHERE seq >= $1::bigint AND seq < $2::bigint {} ORDER BY seq {} LIMIT $3::bigint",
            self.prefix,
            if page.grants_only { grants } else { "" },
            if page.newest_first { "DESC" } else { "ASC" },
        );
        let call = query!(sql, signed(page.seqs.start), signed(page.seqs.end), signed(page.limit.max(1) as u64));
        let rows = self.ask(|pending| !pending.lines.is_empty(), Some(call))?;
        rows.iter().map(|row| Ok((unsigned(column(row, 0)?)?, column(row, 1)?))).collect()
    }

    fn put_row(&self, row: &Row, before: Option<&Row>) -> Result<()> {
        self.defer(|pending| pending.put_row(row, before))
    }

    fn find(&self, find: Find, visit: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let twins =
            |column| format!("{column} = $3::bytea AND twin_from_ms >= $4::bigint ORDER BY twin_from_ms DESC, id DESC");
        // Most searches stop at their first row, and those by time seldom do.
        let (mut skipped, mut limit) = (0, if matches!(find, Find::Due(..)) { 256 } else { 4 });
        loop {
            let (condition, values): (String, Vec<link::Value>) = match find {
                Find::Id(id) => ("id = $3::bytea".into(), vec![Box::new(id.as_bytes().to_vec())]),
                Find::Key(key) => {
                    ("key = $3::bytea ORDER BY first_step DESC, id DESC".into(), vec![Box::new(key.to_vec())])
                }
                Find::Twins(tag, from) => (twins("fingerprint"), vec![Box::new(tag.to_vec()), Box::new(signed(from))]),
                Find::TwinsInEpoch(tag, from) => (twins("epoch"), vec![Box::new(tag.to_vec()), Box::new(signed(from))]),
                Find::Due(from, to) => (
                    "due_ms BETWEEN $3::bigint AND $4::bigint ORDER BY due_ms, id".into(),
                    vec![Box::new(signed(from)), Box::new(signed(to))],
                ),
            };
            let sql =
                format!("SELECT * FROM {}payments WHERE {condition} OFFSET $1::bigint LIMIT $2::bigint", self.prefix);
            let bounds: [link::Value; 2] = [Box::new(signed(skipped)), Box::new(signed(limit))];
            let call = Call::Query(sql, bounds.into_iter().chain(values).collect());
            let rows = self.ask(|pending| pending.affects(find), Some(call))?;
            for row in &rows {
                if !visit(read_row(row)?)? {
                    return Ok(());
                }
            }
            if (rows.len() as u64) < limit {
                return Ok(());
            }
            (skipped, limit) = (skipped + limit, limit * 8);
        }
    }

    fn count_rows(&self) -> Result<u64> {
        let rows = self.ask(|_| true, Some(query!(format!("SELECT count(*) FROM {}payments", self.prefix))))?;
        rows.first().map_or(Ok(0), |row| unsigned(column(row, 0)?))
    }

    fn total_before(&self, series: &[u8], second: u64) -> Result<Option<Total>> {
        let sql = format!(
            "SELECT * FROM {}totals WHERE (series, second) < ($1::bytea, $2::bigint) ORDER BY series DESC, second DESC LIMIT 1",
            self.prefix
        );
        let rows =
            self.ask(|pending| !pending.totals.is_empty(), Some(query!(sql, series.to_vec(), signed(second))))?;
        rows.first().map(read_total).transpose()
    }

    fn totals_from(&self, series: &[u8], second: u64, visit: &mut dyn FnMut(Total) -> Result<bool>) -> Result<()> {
        let sql = format!(
            "SELECT * FROM {}totals WHERE (series, second) > ($1::bytea, $2::bigint) ORDER BY series, second LIMIT $3::bigint",
            self.prefix
        );
        let (mut after, mut limit) = ((series.to_vec(), signed(second) - 1), 4);
        loop {
            let call = query!(sql.clone(), after.0.clone(), after.1, signed(limit as u64));
            let rows = self.ask(|pending| !pending.totals.is_empty(), Some(call))?;
            for row in &rows {
                let total = read_total(row)?;
                after = (total.series.clone(), signed(total.second));
                if !visit(total)? {
                    return Ok(());
                }
            }
            if rows.len() < limit {
                return Ok(());
            }
            limit = (limit * 8).min(MOST_ROWS);
        }
    }

    fn put_total(&self, total: &Total) -> Result<()> {
        self.defer(|pending| drop(pending.totals.insert((total.series.clone(), total.second), Some(total.clone()))))
    }

    fn delete_total(&self, series: &[u8], second: u64) -> Result<()> {
        self.defer(|pending| drop(pending.totals.insert((series.to_vec(), second), None)))
    }

    fn cursor(&self, name: &str) -> Result<Option<String>> {
        let sql = format!("SELECT value FROM {}cursors WHERE name = $1::text", self.prefix);
        self.ask(|_| false, Some(query!(sql, name.to_owned())))?.first().map(|row| column(row, 0)).transpose()
    }

    fn set_cursor(&self, name: &str, value: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO {}cursors VALUES ($1::text, $2::text) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            self.prefix
        );
        self.ask(|_| false, Some(query!(sql, name.to_owned(), value.to_owned()))).map(drop)
    }

    fn alarm(&self) -> Result<Option<String>> {
        self.at_start(|start| start.damage.clone().filter(|damage| !damage.is_empty()))
    }

    fn set_alarm(&self, damage: Option<&str>) -> Result<()> {
        self.set_cursor(DAMAGE, damage.unwrap_or_default())
    }
}
