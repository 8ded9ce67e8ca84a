//! One connection to PostgreSQL, for callers that block: made when needed, and made again when lost.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Client, Row, Statement};

use super::Address;
use crate::error::{Error, Result};
use crate::ledger::PAGE_BYTES;

/// Longer than the server lets a lock be waited for.
const PATIENCE: Duration = Duration::from_secs(30);
/// After an attempt to connect that took this long to fail, callers fail at once for as long again.
const SLOW_FAILURE: Duration = Duration::from_secs(2);

/// A process that stops inside a transaction, or whose machine vanishes, loses its locks in 10
/// seconds. Each query has one good plan, by an index, even while statistics say a table is empty.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '10s'; SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET lock_timeout = '25s'; SET statement_timeout = 0; SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// Moves the bytes of every connection. A caller may be inside a runtime that it blocks.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build());

pub(super) type Value = Box<dyn ToSql + Send + Sync>;

pub(super) enum Call {
    /// Statements with no parameters, whose results are not wanted.
    Script(String),
    Query(String, Vec<Value>),
}

/// A [`Call::Query`]. Its SQL casts each parameter, so that no table can change what is sent.
macro_rules! query {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        $crate::ledger::postgres::link::Call::Query($sql.into(), vec![$(Box::new($value)),*])
    };
}
pub(super) use query;

/// The SQL for the key of the advisory lock whose name is `$1`. Gates in other schemas have other keys.
pub(super) const LOCK_KEY: &str = "hashtextextended($1::text, 'spendgate_gate'::regclass::oid::bigint)";

struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
    task: AbortHandle,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) struct Link {
    address: Arc<Address>,
    session: Option<Session>,
    /// Counts the sessions made, so that a lock's holder can tell whether its session is the present one.
    pub generation: u64,
    /// While above 0, work rests on this session's transaction or locks, and must not go on in another.
    pub pins: u32,
    pub patience: Duration,
    failing: Option<(Instant, Error)>,
    /// Why the last session ended.
    ended: Option<Error>,
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks on a future, or gives up. Unlike an executor's, this wait can be nested in any other.
fn wait<T>(patience: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (deadline, waker) = (Instant::now() + patience, Waker::from(Arc::new(Unpark(thread::current()))));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
    }
}

/// A column of a row. One that is not what the schema says was altered.
pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| Error::Damaged(format!("a table was altered: {error}")))
}

fn state(error: &tokio_postgres::Error) -> &str {
    error.code().map_or("", |code| code.code())
}

impl Session {
    /// Sends the calls without waiting in between, and returns the rows of the last.
    async fn ask(&mut self, calls: &[Call]) -> Result<Vec<Row>, tokio_postgres::Error> {
        let mut statements = Vec::new();
        for call in calls {
            let Call::Query(sql, _) = call else { continue };
            if !self.statements.contains_key(sql) {
                self.statements.insert(sql.clone(), self.client.prepare(sql).await?);
            }
            statements.extend(self.statements.get(sql).cloned());
        }
        let (client, mut statements) = (&self.client, statements.into_iter());
        // Each is sent when it is first polled, which is in this order.
        let answers = calls.iter().map(|call| {
            let statement = matches!(call, Call::Query(..)).then(|| statements.next()).flatten();
            async move {
                let (mut rows, mut bytes) = (Vec::new(), 0);
                match (call, statement) {
                    (Call::Query(_, values), Some(statement)) => {
                        let values = values.iter().map(|value| &**value as &dyn ToSql);
                        let mut stream = pin!(client.query_raw(&statement, values).await?);
                        let is_page = statement.columns().last().is_some_and(|last| last.name() == "line");
                        while let Some(row) = stream.try_next().await? {
                            if !is_page || bytes < PAGE_BYTES {
                                bytes += row.raw_size_bytes();
                                rows.push(row);
                            }
                        }
                    }
                    (Call::Script(sql) | Call::Query(sql, _), _) => client.batch_execute(sql).await?,
                }
                Ok(rows)
            }
        });
        Ok(try_join_all(answers).await?.pop().unwrap_or_default())
    }
}

impl Link {
    pub(super) fn new(address: Arc<Address>) -> Self {
        Self { address, session: None, generation: 0, pins: 0, patience: PATIENCE, failing: None, ended: None }
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::Fault(format!("the database {} cannot be used: {cause}", self.address.place))
    }

    fn silent(&self) -> Error {
        self.fault(format_args!("it has not answered for {} seconds", self.patience.as_secs()))
    }

    fn explain(&self, error: &tokio_postgres::Error) -> Error {
        let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
        let cause = match error.as_db_error() {
            Some(refusal) => refusal.message().to_owned(),
            None => innermost.map(ToString::to_string).unwrap_or_default(),
        };
        let misconfigured = |help| Error::Config(format!("{}{help}", self.fault(&cause)));
        match state(error) {
            "55P03" => Error::Fault("another process has kept the ledger locked for 25 seconds".to_owned()),
            "42501" | "3D000" | "3F000" | "28000" | "28P01" => misconfigured(""),
            code if ["42", "23", "XX001", "XX002"].iter().any(|class| code.starts_with(class)) => Error::Damaged(cause),
            _ if cause.contains("certificate") => misconfigured("; for a private CA, add sslrootcert=FILE to the URL"),
            _ if cause.contains("password") => misconfigured("; give the whole URL in SPENDGATE_LEDGER or config.toml"),
            _ if cause.contains("TLS") => misconfigured(""),
            _ => self.fault(cause),
        }
    }

    fn connect(&self) -> Result<Session> {
        let runtime = RUNTIME.as_ref().map_err(|error| self.fault(error))?;
        let (config, tls) = (self.address.config.clone(), self.address.tls()?);
        let connecting = runtime.spawn(async move {
            let (client, connection) = config.connect(tls).await?;
            Ok(Session { client, statements: HashMap::new(), task: tokio::spawn(connection).abort_handle() })
        });
        let attempt = connecting.abort_handle();
        let connected = wait(self.patience, connecting);
        attempt.abort();
        let connected = connected.ok_or_else(|| self.silent())?.map_err(|error| self.fault(error))?;
        let mut session = connected.map_err(|error| self.explain(&error))?;
        let path = self.address.schema.iter().map(|schema| format!("; SET search_path = \"{schema}\""));
        let calls = [
            Call::Script(SETTINGS.to_owned() + &path.collect::<String>()),
            query!("SELECT current_setting('fsync'), current_setting('server_encoding')"),
        ];
        let rows = wait(self.patience, session.ask(&calls)).ok_or_else(|| self.silent())?;
        for row in rows.map_err(|error| self.explain(&error))? {
            let cause = match (column(&row, 0)?, column(&row, 1)?) {
                ("on", "UTF8" | "SQL_ASCII") => continue,
                ("on", _) => "its encoding is not UTF8",
                _ => "its server runs with fsync off, and would forget payments in a power cut",
            };
            return Err(Error::Config(self.fault(cause).to_string()));
        }
        Ok(session)
    }

    fn reconnect(&mut self) -> Result<Session> {
        if self.pins > 0 {
            return Err(self.ended.clone().unwrap_or_else(|| self.fault("the connection was lost")));
        }
        if let Some((_, error)) = self.failing.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(error.clone());
        }
        let started = Instant::now();
        (self.generation, self.ended) = (self.generation + 1, None);
        self.connect().inspect_err(|error| {
            self.failing = (started.elapsed() > SLOW_FAILURE).then(|| (Instant::now() + SLOW_FAILURE, error.clone()));
        })
    }

    /// Makes the calls in one round trip, and returns the rows of the last. Rows that end in a
    /// `line` stop at a page's size.
    ///
    /// Any failure ends the session, so that no transaction can be committed in part. Unless the
    /// link is pinned, the calls must be safe to repeat.
    pub(super) fn ask(&mut self, calls: &[Call]) -> Result<Vec<Row>> {
        let is_new = self.session.is_none();
        let mut session = self.session.take().map_or_else(|| self.reconnect(), Ok)?;
        match wait(self.patience, session.ask(calls)).ok_or_else(|| self.silent())? {
            Ok(rows) => {
                self.session = Some(session);
                Ok(rows)
            }
            // The server went away while this session was idle, and may be back.
            Err(error) if !is_new && self.pins == 0 && matches!(state(&error), "" | "57P01" | "57P02") => {
                drop(session);
                self.ask(calls)
            }
            Err(error) => Err(self.ended.insert(self.explain(&error)).clone()),
        }
    }

    /// Asks a question whose answer is one boolean.
    pub(super) fn whether(&mut self, call: Call) -> Result<bool> {
        self.ask(&[call])?.first().map_or(Ok(false), |row| column(row, 0))
    }

    /// Abandons the transaction, without waiting to hear that it is gone.
    pub(super) fn rollback(&mut self) {
        self.session.iter().for_each(|session| drop(session.client.batch_execute("ROLLBACK").now_or_never()));
    }

    /// Takes a lock that lasts as long as this session, and returns the session's generation.
    pub(super) fn try_lock(&mut self, name: &str) -> Result<Option<u64>> {
        let taken = self.whether(query!(format!("SELECT pg_try_advisory_lock({LOCK_KEY})"), name.to_owned()))?;
        Ok(taken.then_some(self.generation))
    }

    pub(super) fn unlock(&mut self, name: &str, generation: u64) {
        if self.session.is_some() && self.generation == generation {
            // A failure ends the session, and the lock with it.
            self.pins += 1;
            drop(self.ask(&[query!(format!("SELECT pg_advisory_unlock({LOCK_KEY})"), name.to_owned())]));
            self.pins -= 1;
        }
    }
}

/// Starts a transaction that excludes all others of this name.
pub(super) fn begin_alone(name: &str) -> [Call; 2] {
    [Call::Script("BEGIN".to_owned()), query!(format!("SELECT pg_advisory_xact_lock({LOCK_KEY})"), name.to_owned())]
}
