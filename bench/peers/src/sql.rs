//! The job in SQL, for SQLite and Turso.

pub const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS job (key INTEGER NOT NULL, payload BLOB NOT NULL);
    CREATE UNIQUE INDEX IF NOT EXISTS by_key ON job (key);";

/// `OR FAIL` needs no statement journal.
pub const INSERT: &str = "INSERT OR FAIL INTO job VALUES (?1, ?2)";
pub const UPDATE: &str = "UPDATE OR FAIL job SET payload = ?2 WHERE key = ?1";
pub const LOOKUP: &str = "SELECT payload FROM job WHERE key = ?1";
/// The caller stops reading at its limit. A bound `LIMIT` would have SQLite plan it each time.
pub const RANGE: &str = "SELECT key, payload FROM job WHERE key >= ?1 ORDER BY key";

pub const SCAN: &str = "SELECT key, payload FROM job NOT INDEXED";
pub const IDS_IN_TABLE: &str = "SELECT key, rowid FROM job NOT INDEXED";
pub const IDS_IN_INDEX: &str = "SELECT key, rowid FROM job INDEXED BY by_key ORDER BY key";
/// These read every page of the table, and of the index.
pub const WARM: [&str; 2] = [
    "SELECT count(payload) FROM job NOT INDEXED",
    "SELECT count(key) FROM job INDEXED BY by_key WHERE key > -9223372036854775807",
];
