//! The ledger's storage in one SQLite file, shared by any number of processes.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, params};
use uuid::Uuid;

use super::store::{Find, NEVER, Page, Row, Store, Tag, Total};
use crate::error::{Error, Result};
use crate::{files, text};

const SCHEMA_VERSION: u32 = 1;
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    inode: u64,
    wal: OnceCell<File>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        if error
            .sqlite_error()
            .is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER)
        {
            return Self::Config(error.to_string());
        }
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Fault(format!(
                "another process has kept the ledger locked for {} seconds",
                LOCK_PATIENCE.as_secs()
            )),
            // A missing table and a value of the wrong type come without a code of their own.
            None
            | Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::Unknown
                | ErrorCode::ConstraintViolation,
            ) => Self::Damaged(error.to_string()),
            Some(ErrorCode::SystemIoFailure) => {
                Self::Fault(format!("the ledger cannot be used: {error}; its disk may be full or failing"))
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => Self::Fault(format!(
                "the ledger cannot be used: {error}; it and its directory must be writable, even to read it"
            )),
            Some(_) => Self::Fault(format!("the ledger cannot be used: {error}")),
        }
    }
}

impl Sqlite {
    /// Opens a ledger's file, first making it if `create` is set and it is missing or empty.
    pub(crate) fn open(path: &Path, create: bool) -> Result<Self> {
        if create && !path.exists() {
            files::create(path, "")?;
        }
        let inode = inode(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(48);
        // `sync` does what `synchronous = FULL` would, once the write lock is free for others.
        connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        let store = Self { connection, path: path.to_owned(), inode, wal: OnceCell::new() };
        match store.one("PRAGMA user_version", [], |row| row.get(0))? {
            Some(SCHEMA_VERSION) => {}
            Some(0) if create && store.one("SELECT 1 FROM sqlite_schema", [], |_| Ok(()))?.is_none() => {
                let schema = concat!("PRAGMA journal_mode = WAL; BEGIN;", include_str!("schema.sql"), "COMMIT");
                store.connection.execute_batch(schema)?;
            }
            Some(0) | None => return Err(Error::Damaged(format!("{} holds no ledger", path.display()))),
            Some(version) => {
                return Err(Error::Config(format!(
                    "{} is in format {version}, and this release reads format {SCHEMA_VERSION}; upgrade spendgate",
                    path.display()
                )));
            }
        }
        Ok(store)
    }

    /// Makes the file itself turn down every further record, with these words.
    pub(super) fn refuse_records(&self, words: &str) -> Result<()> {
        let words = words.replace('\'', "''");
        Ok(self.connection.execute_batch(&format!(
            "DROP TRIGGER IF EXISTS moved; CREATE TRIGGER moved BEFORE INSERT ON records BEGIN SELECT RAISE(ABORT, '{words}'); END"
        ))?)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        Ok(self.connection.prepare_cached(sql)?.execute(params).map(drop)?)
    }

    fn one<T>(&self, sql: &str, params: impl Params, read: Read<T>) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn each<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: Read<T>,
        visit: &mut dyn FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(read(row)?)?
        {}
        Ok(())
    }
}

pub(super) fn cursors_dir(ledger: &Path) -> PathBuf {
    files::with_suffix(ledger, "-cursors")
}

fn inode(path: &Path) -> Result<u64> {
    match fs::metadata(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            Err(Error::Damaged(format!("{} is missing", path.display())))
        }
        metadata => Ok(metadata.map_err(Error::at(path))?.ino()),
    }
}

type Read<T> = fn(&rusqlite::Row) -> rusqlite::Result<T>;

const READ_ROW: Read<Row> = |row| {
    Ok(Row {
        id: Uuid::from_bytes(row.get(0)?),
        first_step: row.get(1)?,
        steps: row.get(2)?,
        state: row.get(3)?,
        key: row.get(4)?,
        fingerprint: row.get(5)?,
        epoch: row.get(6)?,
        twin_from_ms: row.get(7)?,
        due_ms: row.get(8)?,
        seal: row.get(9)?,
    })
};

const READ_TOTAL: Read<Total> =
    |row| Ok(Total { series: row.get(0)?, second: row.get(1)?, sum: row.get(2)?, seal: row.get(3)? });

impl Store for Sqlite {
    fn begin(&self, writes: bool) -> Result<()> {
        // SQLite would go on writing to a file that has lost its name.
        if inode(&self.path)? != self.inode {
            return Err(Error::Damaged(format!("{} was replaced while in use", self.path.display())));
        }
        self.run(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" }, [])
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT", [])
    }

    fn rollback(&self) {
        // It fails only where SQLite has already rolled back.
        drop(self.run("ROLLBACK", []));
    }

    fn sync(&self) -> Result<()> {
        let path = files::with_suffix(&self.path, "-wal");
        let wal = match self.wal.get() {
            Some(wal) => wal,
            None => File::open(&path).map(|wal| self.wal.get_or_init(|| wal)).map_err(Error::at(&path))?,
        };
        wal.sync_data().map_err(Error::at(&path))
    }

    fn expect_load(&self) {
        // 32 MB of pages each. An index page that changes often is then copied from the log once.
        drop(self.connection.execute_batch("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000"));
    }

    fn standing(&self) -> Result<Option<(String, Tag)>> {
        self.one("SELECT json, seal FROM standing", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    fn set_standing(&self, json: &str, seal: Tag) -> Result<()> {
        self.run(
            "INSERT INTO standing VALUES (1, ?1, ?2) ON CONFLICT DO UPDATE SET json = ?1, seal = ?2",
            params![json, seal],
        )
    }

    fn append(&self, seq: u64, line: &str) -> Result<()> {
        self.run("INSERT INTO records VALUES (?, ?)", params![seq, line])
    }

    fn line(&self, seq: u64) -> Result<Option<String>> {
        self.one("SELECT line FROM records WHERE seq = ?", [seq], |row| row.get(0))
    }

    fn lines(&self, page: &Page) -> Result<Vec<(u64, String)>> {
        let order = if page.newest_first { "DESC" } else { "ASC" };
        let records = if page.grants_only { "grant_records" } else { "records" };
        let sql = format!("SELECT seq, line FROM {records} WHERE seq >= ? AND seq < ? ORDER BY seq {order}");
        let bounds = params![page.seqs.start.min(NEVER), page.seqs.end.min(NEVER)];
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let read: Read<(u64, String)> = |row| Ok((row.get(0)?, text::lossy(row.get_ref(1)?.as_bytes()?).into_owned()));
        self.each(&sql, bounds, read, &mut |line| {
            bytes += line.1.len();
            lines.push(line);
            Ok(lines.len() < page.limit && bytes < super::PAGE_BYTES)
        })?;
        Ok(lines)
    }

    fn put_row(&self, row: &Row, before: Option<&Row>) -> Result<()> {
        let Row { id, first_step, steps, state, key, fingerprint, epoch, twin_from_ms, due_ms, seal } = row;
        let values =
            params![id.as_bytes(), first_step, steps, state, key, fingerprint, epoch, twin_from_ms, due_ms, seal];
        let Some(before) = before else {
            return self.run("INSERT INTO payments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values);
        };
        // SQLite rewrites the index of every column that is set, changed or not.
        let if_changed = |changed: bool, columns| if changed { columns } else { "" };
        let twins_changed =
            (fingerprint, epoch, twin_from_ms) != (&before.fingerprint, &before.epoch, &before.twin_from_ms);
        let sql = [
            "UPDATE payments SET steps = ?3, state = ?4, seal = ?10",
            if_changed(*key != before.key, ", key = ?5"),
            if_changed(twins_changed, ", fingerprint = ?6, epoch = ?7, twin_from_ms = ?8"),
            if_changed(*due_ms != before.due_ms, ", due_ms = ?9"),
            " WHERE id = ?1",
        ];
        self.run(&sql.concat(), values)
    }

    fn find(&self, find: Find, visit: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let mut each = |condition: &str, values: &[&dyn rusqlite::ToSql]| {
            self.each(&["SELECT * FROM payments WHERE ", condition].concat(), values, READ_ROW, visit)
        };
        match find {
            Find::Id(id) => each("id = ?", &[id.as_bytes()]),
            Find::Key(key) => each("key = ? ORDER BY first_step DESC", &[&key]),
            Find::Twins(tag, from) => {
                each("fingerprint = ? AND twin_from_ms >= ? ORDER BY twin_from_ms DESC", &[&tag, &from])
            }
            Find::TwinsInEpoch(tag, from) => {
                each("epoch = ? AND twin_from_ms >= ? ORDER BY twin_from_ms DESC", &[&tag, &from])
            }
            Find::Due(from, to) => each("due_ms BETWEEN ? AND ? ORDER BY due_ms", &[&from, &to]),
        }
    }

    fn count_rows(&self) -> Result<u64> {
        Ok(self.one("SELECT count(*) FROM payments", [], |row| row.get(0))?.unwrap_or(0))
    }

    fn total_before(&self, series: &[u8], second: u64) -> Result<Option<Total>> {
        let sql = "SELECT * FROM totals WHERE (series, second) < (?, ?) ORDER BY series DESC, second DESC LIMIT 1";
        self.one(sql, params![series, second], READ_TOTAL)
    }

    fn totals_from(&self, series: &[u8], second: u64, visit: &mut dyn FnMut(Total) -> Result<bool>) -> Result<()> {
        let sql = "SELECT * FROM totals WHERE (series, second) >= (?, ?) ORDER BY series, second";
        self.each(sql, params![series, second], READ_TOTAL, visit)
    }

    fn put_total(&self, total: &Total) -> Result<()> {
        self.run("REPLACE INTO totals VALUES (?, ?, ?, ?)", params![total.series, total.second, total.sum, total.seal])
    }

    fn delete_total(&self, series: &[u8], second: u64) -> Result<()> {
        self.run("DELETE FROM totals WHERE series = ? AND second = ?", params![series, second])
    }

    fn cursor(&self, name: &str) -> Result<Option<String>> {
        let path = cursors_dir(&self.path).join(name);
        path.exists().then(|| files::read_text(&path, 1 << 20)).transpose()
    }

    fn set_cursor(&self, name: &str, value: &str) -> Result<()> {
        files::replace(&cursors_dir(&self.path).join(name), value)
    }
}
