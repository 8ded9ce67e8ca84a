-- One ledger's tables, as in ../schema.sql. Each name starts with the ledger's own prefix.
CREATE TABLE IF NOT EXISTS {}records (
    seq  bigint PRIMARY KEY,
    line text NOT NULL
);
CREATE INDEX IF NOT EXISTS {}by_grant ON {}records (seq)
    WHERE strpos(line, '"event":"approved"') > 0 OR strpos(line, '"approvedBy":') > 0;

CREATE TABLE IF NOT EXISTS {}standing (
    one  bigint PRIMARY KEY CHECK (one = 1),
    json text NOT NULL,
    seal bytea NOT NULL
);

CREATE TABLE IF NOT EXISTS {}payments (
    id           bytea PRIMARY KEY,
    first_step   bigint NOT NULL,
    steps        bytea NOT NULL,
    state        text NOT NULL,
    key          bytea,
    fingerprint  bytea,
    epoch        bytea,
    twin_from_ms bigint,
    due_ms       bigint,
    seal         bytea NOT NULL
);
CREATE INDEX IF NOT EXISTS {}by_key ON {}payments (key, first_step, id) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS {}by_fingerprint ON {}payments (fingerprint, twin_from_ms, id) WHERE fingerprint IS NOT NULL;
CREATE INDEX IF NOT EXISTS {}by_epoch ON {}payments (epoch, twin_from_ms, id) WHERE epoch IS NOT NULL;
CREATE INDEX IF NOT EXISTS {}by_due ON {}payments (due_ms, id) WHERE due_ms IS NOT NULL;

CREATE TABLE IF NOT EXISTS {}totals (
    series bytea NOT NULL,
    second bigint NOT NULL,
    sum    bytea NOT NULL,
    seal   bytea NOT NULL,
    PRIMARY KEY (series, second)
);

CREATE TABLE IF NOT EXISTS {}cursors (
    name  text PRIMARY KEY,
    value text NOT NULL
);
