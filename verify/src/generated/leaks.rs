//! Checks that nothing has leaked: files, index entries, space in pages, and whatever a connection
//! had reserved.

use latchwork::{Connection, Database, IndexStats, Query, TableStats};
use latchwork_facade::disk::Disk;
use latchwork_harness::{Outcome, SimDisk, ensure};

use super::model::Dump;
use crate::fixture::OrBroken;

/// Requires that the disk has just as many data files as the tables and indexes in `dump` need, and
/// no file left by a sort.
///
/// The database must have been vacuumed with no transaction open. `may_have_failed` says that the
/// disk may have had a fault since the database was opened.
pub(super) fn require_no_leaked_file(
    disk: &SimDisk,
    dump: &Dump,
    may_have_failed: bool,
) -> Outcome {
    let mut files = disk.list()?;
    // If the disk refuses to remove a sort's file, it stays, empty, until the next opening.
    let is_excused =
        |name: &str| disk.peek(name).is_some_and(|it| it.is_empty()) && may_have_failed;
    files
        .retain(|name| name.starts_with("data-") || name.starts_with("sort-") && !is_excused(name));
    // The catalog and each table have a file of rows, and one of large values.
    let expected = 2 + dump.iter().map(|(schema, _)| 2 + schema.indexes.len()).sum::<usize>();
    ensure!(files.len() == expected, "no-leaked-file", "{expected} files are in use, of {files:?}");
    Ok(())
}

/// Requires that the statistics count the rows in `dump`, and that no index has more entries than
/// its table has rows. The database must have been vacuumed with no transaction open.
pub(super) fn require_no_garbage(connection: &mut Connection, dump: &Dump) -> Outcome {
    let stats = connection.stats().or_broken()?;
    ensure!(stats.len() == dump.len(), "stats-are-right", "they list {} tables", stats.len());
    for (table, (_, rows)) in stats.iter().zip(dump) {
        let count = rows.len() as u64;
        ensure!(
            table.rows == count,
            "stats-are-right",
            "{:?} has {count} rows, not {}",
            table.name,
            table.rows
        );
        for index in &table.indexes {
            // No index here has more than one entry for a row.
            let IndexStats { name, entries, .. } = index;
            ensure!(
                *entries <= count,
                "vacuum-removes-garbage",
                "{name:?} has {entries} entries for {count} rows"
            );
        }
    }
    Ok(())
}

/// Deletes every row and vacuums, and requires that no table then uses any space in its pages.
pub(super) fn require_space_reclaimed(connection: &mut Connection, dump: &Dump) -> Outcome {
    for (schema, _) in dump {
        connection.vacuum().or_broken()?;
        connection.retrying(|it| it.delete_where(&Query::new(&schema.name))).or_broken()?;
    }
    connection.vacuum().or_broken()?;
    for TableStats { name, used_bytes, .. } in connection.stats().or_broken()? {
        ensure!(
            used_bytes == 0,
            "vacuum-removes-garbage",
            "{name:?} has no rows, and uses {used_bytes} bytes"
        );
    }
    Ok(())
}

/// Requires that no log space is still reserved, and that no reader still holds back the reuse of
/// deleted pages. The database must have no connection open.
pub(super) fn require_nothing_held(database: &Database) -> Outcome {
    const RULE: &str = "connections-leave-nothing";
    let log = &database.engine().pool.log;
    let credit = log.promised().0 - log.end().0;
    ensure!(credit == 0, RULE, "{credit} bytes of log are still promised");
    let snapshot = database.oldest_snapshot().or_broken()?;
    ensure!(snapshot.is_none(), RULE, "a snapshot is still held: {snapshot:?}");
    let reader = database.engine().horizon.oldest().0;
    ensure!(reader == u64::MAX, RULE, "a reader still keeps the pages deleted since {reader}");
    Ok(())
}
