//! The seeded bugs that only generated programs catch.
//!
//! Each is given with its description, the scenario that must catch it, and the rule that must
//! break. The edits that make each bug are in `verify/bugs`.

use latchwork_harness::{Bug, Suite};

const MODEL: &str = "matches-the-model";

pub(super) fn add(suite: &mut Suite) {
    let mut add = |name, about, scenario, rule| {
        _ = suite.bug(Bug::new(name, about).caught_by(scenario, rule))
    };
    add(
        "btree/low-bound-from-dead-node",
        "A backward scan takes its low bound from a dead node that it passes",
        "generated/calls-vs-tree-changes",
        "scan-is-complete",
    );
    add(
        "btree/scratch-file-outlives-crash",
        "Opening keeps the file of a sort that a crash cut short",
        "generated/disk-errors",
        "no-leaked-file",
    );
    add(
        "heap/catalog-read-before-sweep",
        "Vacuum lists a table's indexes before it finds the dead rows",
        "generated/maintenance-vs-definitions",
        "index-matches-table",
    );
    add(
        "heap/waiter-does-not-look-again",
        "A writer whose rival has aborted takes the row without another look",
        "generated/histories-of-contention",
        "chain-intact",
    );
    add(
        "txn/generation-not-advanced",
        "A change of definition leaves kept snapshots looking current",
        "generated/histories-of-definitions",
        "row-decodes",
    );
    add(
        "txn/conflict-after-halt",
        "A commit conflicts with one that a failed flush has abandoned",
        "generated/disk-errors-in-races",
        MODEL,
    );
    add(
        "heap/ids-not-reserved",
        "Ids are given out with no record in the log",
        "generated/faults-in-applications",
        "generated-ids-are-new",
    );
    add(
        "heap/compaction-restarts-ids",
        "A copied table generates its ids from one again",
        "generated/faults-in-applications",
        "generated-ids-are-new",
    );
    add(
        "heap/writer-ignores-claim",
        "A writer changes a row that another transaction has claimed",
        "generated/applications",
        MODEL,
    );
    add(
        "txn/rollback-keeps-new-rows",
        "A rollback to a savepoint keeps the rows that were inserted since",
        "generated/faults-in-applications",
        "no-leaked-page",
    );
    add(
        "txn/live-row-not-a-read",
        "A row that is read from its index entry is left out of the read set",
        "generated/index-only-vs-writes",
        MODEL,
    );
    add(
        "heap/side-scan-repeats-row",
        "A query returns a row from the table, and again from its index",
        "generated/side-scan-vs-writes",
        MODEL,
    );
    add(
        "txn/rollback-forgets-reads",
        "A rollback to a savepoint empties the read set",
        "generated/stale-application-reads",
        MODEL,
    );
    for (name, about) in [
        ("heap/deleted-row-stays-live", "A deleted row is still taken to be visible to all"),
        (
            "heap/new-row-taken-as-live",
            "A row is taken to be visible to snapshots older than itself",
        ),
        ("heap/unique-check-not-put-off", "An update is refused a key that it would free later"),
        ("txn/savepoint-overwrites-version", "A version from before a savepoint is overwritten"),
    ] {
        add(name, about, "generated/histories-of-applications", MODEL);
    }
    add(
        "inverted/rarest-not-a-read",
        "A search that intersects elements adds none of them to the read set",
        "generated/stale-queries",
        MODEL,
    );
    add(
        "recovery/closed-before-threads-stop",
        "A database closes while its background threads run",
        "generated/background-threads",
        "durable-log-intact",
    );
    add(
        "standby/sender-trusts-cache",
        "A sender ships records that a failed sync has left only in the cache",
        "generated/disk-errors",
        "only-durable-log-is-shipped",
    );
    add(
        "txn/batch-keys-not-a-read",
        "A query stops adding keys to the read set once it fetches in batches",
        "generated/stale-queries",
        MODEL,
    );
    add(
        "txn/batch-rows-not-a-read",
        "The rows that a query fetches in a batch are left out of the read set",
        "generated/stale-queries",
        MODEL,
    );
    add(
        "txn/names-not-validated",
        "A commit overlooks that a name which it used has passed to another table",
        "generated/stale-reads",
        MODEL,
    );
    add(
        "txn/newer-catalog-served",
        "An old snapshot is given a newer cached catalog",
        "generated/migrations",
        MODEL,
    );
    add(
        "txn/ring-not-cleared",
        "An aborted bit stays set for the next id that has its place",
        "generated/histories-of-rows",
        MODEL,
    );
    add(
        "wal/durable-files-stay-open",
        "The log keeps every file open until it is recycled",
        "generated/histories-of-a-full-disk",
        "few-files-are-open",
    );
    add(
        "recovery/redo-needs-room",
        "Recovery fails if the disk has no room for a page that it redoes",
        "generated/histories-of-a-full-disk",
        "recovery-succeeds",
    );
    add(
        "wal/mapped-sync-skips-segments",
        "A sync of a mapped log covers only its last segment",
        "generated/crashes-in-races",
        "acknowledged-work-survives",
    );
    suite.bug(
        Bug::new(
            "txn/unchanged-key-skips-its-turn",
            "A row that moves takes no lock on its unchanged unique key",
        )
        .caught_by("generated/old-snapshots", MODEL)
        .caught_by("generated/old-snapshots-case", MODEL),
    );
}
