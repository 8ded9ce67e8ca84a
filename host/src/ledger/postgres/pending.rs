//! Writes that wait in memory, to reach PostgreSQL as one statement for each table.

use std::collections::{BTreeMap, HashSet};

use uuid::Uuid;

use super::link::{Call, query};
use super::signed;
use crate::ledger::PAGE_BYTES;
use crate::ledger::store::{Find, Row, Tag, Total};

/// Bounds memory, and how long the server waits to hear from a long transaction.
const MOST_WRITES: usize = 2048;

#[derive(Default)]
pub(super) struct Pending {
    pub lines: BTreeMap<u64, String>,
    line_bytes: usize,
    pub rows: BTreeMap<Uuid, Row>,
    /// The keys, fingerprints and epochs by which one of `rows` is or was found.
    tags: HashSet<Tag>,
    /// None for one that is deleted.
    pub totals: BTreeMap<(Vec<u8>, u64), Option<Total>>,
    pub standing: Option<(String, Tag)>,
}

impl Pending {
    pub(super) fn append(&mut self, seq: u64, line: &str) {
        self.line_bytes += line.len();
        self.lines.insert(seq, line.to_owned());
    }

    pub(super) fn put_row(&mut self, row: &Row, before: Option<&Row>) {
        let tags = before.into_iter().chain([row]).flat_map(|row| [row.key, row.fingerprint, row.epoch]);
        self.tags.extend(tags.flatten());
        self.rows.insert(row.id, row.clone());
    }

    /// Whether the server's answer to a search would be out of date.
    pub(super) fn affects(&self, find: Find) -> bool {
        match find {
            Find::Id(id) => self.rows.contains_key(&id),
            Find::Key(tag) | Find::Twins(tag, _) | Find::TwinsInEpoch(tag, _) => self.tags.contains(&tag),
            Find::Due(..) => !self.rows.is_empty(),
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.line_bytes > PAGE_BYTES || self.lines.len().max(self.rows.len()).max(self.totals.len()) >= MOST_WRITES
    }

    /// The statements that make these writes in the tables with this prefix.
    pub(super) fn into_calls(self, prefix: &str) -> Vec<Call> {
        let mut calls = Vec::new();
        if !self.lines.is_empty() {
            let (seqs, lines): (Vec<_>, Vec<_>) = self.lines.into_iter().map(|(seq, line)| (signed(seq), line)).unzip();
            let sql = format!("INSERT INTO {prefix}records SELECT * FROM unnest($1::bigint[], $2::text[])");
            calls.push(query!(sql, seqs, lines));
        }
        if !self.rows.is_empty() {
            calls.push(put_rows(prefix, &self.rows.into_values().collect::<Vec<_>>()));
        }
        let (put, deleted): (Vec<_>, Vec<_>) = self.totals.into_iter().partition(|(_, total)| total.is_some());
        if !deleted.is_empty() {
            let (series, seconds): (Vec<_>, Vec<_>) =
                deleted.into_iter().map(|((series, second), _)| (series, signed(second))).unzip();
            let sql = format!(
                "DELETE FROM {prefix}totals WHERE ctid = ANY (ARRAY(
                    SELECT (SELECT ctid FROM {prefix}totals WHERE (series, second) = (gone.series, gone.second))
                    FROM unnest($1::bytea[], $2::bigint[]) AS gone (series, second)))"
            );
            calls.push(query!(sql, series, seconds));
        }
        let put: Vec<_> = put.into_iter().filter_map(|(_, total)| total).collect();
        if !put.is_empty() {
            calls.push(query!(
                format!(
                    "INSERT INTO {prefix}totals SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[], $4::bytea[])
                    ON CONFLICT (series, second) DO UPDATE SET sum = excluded.sum, seal = excluded.seal"
                ),
                each(&put, |total| total.series.clone()),
                each(&put, |total| signed(total.second)),
                each(&put, |total| total.sum.clone()),
                each(&put, |total| total.seal.to_vec()),
            ));
        }
        calls.extend(self.standing.map(|(json, seal)| {
            let sql = format!(
                "INSERT INTO {prefix}standing VALUES (1, $1::text, $2::bytea)
                ON CONFLICT (one) DO UPDATE SET json = excluded.json, seal = excluded.seal"
            );
            query!(sql, json, seal.to_vec())
        }));
        calls
    }
}

fn each<T, V>(items: &[T], value: impl Fn(&T) -> V) -> Vec<V> {
    items.iter().map(value).collect()
}

fn put_rows(prefix: &str, rows: &[Row]) -> Call {
    query!(
        format!(
            "INSERT INTO {prefix}payments SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[], $4::text[],
                $5::bytea[], $6::bytea[], $7::bytea[], $8::bigint[], $9::bigint[], $10::bytea[])
            ON CONFLICT (id) DO UPDATE SET steps = excluded.steps, state = excluded.state, key = excluded.key,
                fingerprint = excluded.fingerprint, epoch = excluded.epoch, twin_from_ms = excluded.twin_from_ms,
                due_ms = excluded.due_ms, seal = excluded.seal"
        ),
        each(rows, |row| row.id.as_bytes().to_vec()),
        each(rows, |row| signed(row.first_step)),
        each(rows, |row| row.steps.clone()),
        each(rows, |row| row.state.clone()),
        each(rows, |row| row.key.map(Vec::from)),
        each(rows, |row| row.fingerprint.map(Vec::from)),
        each(rows, |row| row.epoch.map(Vec::from)),
        each(rows, |row| row.twin_from_ms.map(signed)),
        each(rows, |row| row.due_ms.map(signed)),
        each(rows, |row| row.seal.to_vec()),
    )
}
