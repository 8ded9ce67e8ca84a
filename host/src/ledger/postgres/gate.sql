-- Whose tables these are, and in which format.
CREATE TABLE IF NOT EXISTS spendgate_gate (
    one        bigint PRIMARY KEY CHECK (one = 1),
    format     bigint NOT NULL,
    public_key text NOT NULL
);

-- Each change to a file that the replicas share. Only a file's latest change keeps its content.
CREATE TABLE IF NOT EXISTS spendgate_shared (
    seq     bigint PRIMARY KEY,
    name    text NOT NULL,
    digest  bytea,
    seal    bytea NOT NULL,
    content bytea
);
CREATE INDEX IF NOT EXISTS spendgate_shared_by_name ON spendgate_shared (name) WHERE content IS NOT NULL;
