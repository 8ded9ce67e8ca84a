//! What the ledger needs of a database. No accounting lives behind this interface.

use uuid::Uuid;

use crate::error::Result;

/// Later than any time, in a column that holds times.
pub(crate) const NEVER: u64 = i64::MAX as u64;

/// The first half of a digest, which is plenty to find a row by.
pub(crate) type Tag = [u8; 16];

/// How a payment is found. All of it follows from the payment's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub id: Uuid,
    pub first_step: u64,
    /// Each sequence number in 8 bytes, big-endian.
    pub steps: Vec<u8>,
    pub state: String,
    pub key: Option<Tag>,
    /// Present while it can be a twin, like the next two.
    pub fingerprint: Option<Tag>,
    /// Of the fingerprint and the epoch together, where there is an epoch.
    pub epoch: Option<Tag>,
    /// When its duplicate window began, or [`NEVER`].
    pub twin_from_ms: Option<u64>,
    /// When it lapses, or [`NEVER`] while it is open.
    pub due_ms: Option<u64>,
    pub seal: Tag,
}

/// A search for payments.
#[derive(Clone, Copy)]
pub(crate) enum Find {
    Id(Uuid),
    /// Newest first.
    Key(Tag),
    /// By fingerprint, with `twin_from_ms` from this time on, latest first.
    Twins(Tag, u64),
    /// The same, by `epoch`.
    TwinsInEpoch(Tag, u64),
    /// With `due_ms` in this inclusive range, soonest first.
    Due(u64, u64),
}

/// All that a series had counted by the end of one second.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Total {
    pub series: Vec<u8>,
    pub second: u64,
    /// Big-endian.
    pub sum: Vec<u8>,
    pub seal: Tag,
}

/// Which records to read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    pub seqs: std::ops::Range<u64>,
    /// Only the records that lodge or spend a grant.
    pub grants_only: bool,
    pub newest_first: bool,
    pub limit: usize,
}

pub(crate) trait Store: Send {
    /// Starts a transaction. One that writes excludes all other writers until it ends.
    fn begin(&self, writes: bool) -> Result<()>;
    /// What is committed survives the death of this process, but a power cut only after `sync`.
    fn commit(&self) -> Result<()>;
    fn rollback(&self);
    /// Makes everything committed so far durable.
    fn sync(&self) -> Result<()>;

    /// Spends memory on a long run of commits, which a single command would not gain from.
    fn expect_load(&self) {}

    fn standing(&self) -> Result<Option<(String, Tag)>>;
    fn set_standing(&self, json: &str, seal: Tag) -> Result<()>;

    fn append(&self, seq: u64, line: &str) -> Result<()>;
    fn line(&self, seq: u64) -> Result<Option<String>>;
    fn lines(&self, page: &Page) -> Result<Vec<(u64, String)>>;

    /// Adds a row, or changes it from what it was `before`.
    fn put_row(&self, row: &Row, before: Option<&Row>) -> Result<()>;
    /// Visits rows until `visit` returns false.
    fn find(&self, find: Find, visit: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()>;
    fn count_rows(&self) -> Result<u64>;

    /// The last total before this series and second, in that order, whatever its series.
    fn total_before(&self, series: &[u8], second: u64) -> Result<Option<Total>>;
    /// Visits the totals from this series and second on, in order, until `visit` returns false.
    fn totals_from(&self, series: &[u8], second: u64, visit: &mut dyn FnMut(Total) -> Result<bool>) -> Result<()>;
    fn put_total(&self, total: &Total) -> Result<()>;
    fn delete_total(&self, series: &[u8], second: u64) -> Result<()>;

    /// Cursors follow from no record, and are read and set outside transactions.
    fn cursor(&self, name: &str) -> Result<Option<String>>;
    fn set_cursor(&self, name: &str, value: &str) -> Result<()>;

    /// Damage that one replica has found, and that stops them all. A file has no replicas.
    fn alarm(&self) -> Result<Option<String>> {
        Ok(None)
    }
    fn set_alarm(&self, _damage: Option<&str>) -> Result<()> {
        Ok(())
    }
}
