-- The log. Every other table follows from it, and `verify` checks that it does.
CREATE TABLE records (
    seq  INTEGER PRIMARY KEY,
    line TEXT NOT NULL
) STRICT;

CREATE VIEW grant_records AS
    SELECT * FROM records INDEXED BY by_grant
    WHERE instr(line, '"event":"approved"') OR instr(line, '"approvedBy":');
CREATE INDEX by_grant ON records (seq) WHERE instr(line, '"event":"approved"') OR instr(line, '"approvedBy":');

CREATE TABLE standing (
    one  INTEGER PRIMARY KEY CHECK (one = 1),
    json TEXT NOT NULL,
    seal BLOB NOT NULL
) STRICT;

CREATE TABLE payments (
    id           BLOB PRIMARY KEY,
    first_step   INTEGER NOT NULL,
    steps        BLOB NOT NULL,
    state        TEXT NOT NULL,
    key          BLOB,
    fingerprint  BLOB,
    epoch        BLOB,
    twin_from_ms INTEGER,
    due_ms       INTEGER,
    seal         BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX by_key ON payments (key, first_step) WHERE key IS NOT NULL;
CREATE INDEX by_fingerprint ON payments (fingerprint, twin_from_ms) WHERE fingerprint IS NOT NULL;
CREATE INDEX by_epoch ON payments (epoch, twin_from_ms) WHERE epoch IS NOT NULL;
CREATE INDEX by_due ON payments (due_ms) WHERE due_ms IS NOT NULL;

CREATE TABLE totals (
    series BLOB NOT NULL,
    second INTEGER NOT NULL,
    sum    BLOB NOT NULL,
    seal   BLOB NOT NULL,
    PRIMARY KEY (series, second)
) STRICT, WITHOUT ROWID;

PRAGMA user_version = 1;
