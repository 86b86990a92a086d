//! The name of each rule that a scenario can break, with one sentence that says what must hold.
//!
//! A failure report prints the sentence, so each is written for a reader who does not know the
//! kernel.

use latchwork_harness::Suite;

/// Invariants of the kernel's data structures. The kernel reports a violation of one as `Damage`,
/// under the same name.
const STRUCTURES: &[(&str, &str)] = &[
    ("chain-ends", "Every chain of pages has an end."),
    ("chain-intact", "A row's links lead to its later versions, and each version is on one chain."),
    ("chain-stays-in-bucket", "A frame is only ever on the hash chain that its key hashes to."),
    ("checksum", "Every page, and the control file, matches its checksum."),
    ("control-exists", "A database's files come with a control file."),
    ("count-matches", "A hash index's count, with what is pending, equals its entries."),
    ("downlinks-match", "A B-tree's downlinks name the nodes of the level below, in order."),
    ("durable-log-intact", "The log is intact up to the last position known to be durable."),
    ("entry-in-place", "A page's entries are in order, and belong to its bucket or its range."),
    ("free-means-unused", "A page that the bitmap calls free exists, and is on no chain."),
    ("index-matches-table", "An index has exactly the entries that its table's rows call for."),
    ("keys-unique", "No two rows have the same key in a unique index."),
    (
        "mapping-matches-frames",
        "Looking a page up finds the one frame that holds it, and no other.",
    ),
    ("no-leaked-node", "Every node of the buffer mapping is in a tree or is free."),
    ("no-leaked-page", "Every page of an index is linked to or is free."),
    ("one-owner", "An index page has one owner, and the role that the link to it expects."),
    ("page-exists", "Every page and file that something points to has been written."),
    ("page-layout", "A page's header, slots and fields are within their bounds."),
    ("record-applies", "A log record with a good checksum fits the pages that it names."),
    ("redo-matches-primary", "Redoing a log record leaves each page as the primary left it."),
    ("row-decodes", "Every row, large value and catalog entry decodes."),
    ("siblings-linked", "Each level of a B-tree is one chain of right links."),
    ("split-consistent", "A bucket's split state agrees with the metapage and with its partner."),
    ("status-known", "A row version names only transactions whose status is still kept."),
];

/// What the scenarios require of the kernel's observable behaviour.
const BEHAVIOUR: &[(&str, &str)] = &[
    ("acknowledged-work-survives", "Whatever was reported durable is still there after a crash."),
    ("alone-is-exact", "A hash index's only connection counts each entry at once."),
    ("claims-share-out-rows", "Workers that claim rows each get a free one, with no conflict."),
    ("divergence-is-refused", "A standby refuses a stream whose history differs from its own."),
    ("disjoint-keys-commit", "A commit is refused only if another has changed what it read."),
    ("exclusive-never-conflicts", "An exclusive transaction meets no conflict."),
    ("failed-sync-halts", "After a sync has failed, the database accepts no more writes."),
    ("horizon-holds-snapshots", "Nothing that a held snapshot can see is ever up for removal."),
    ("failure-rolls-back", "After a conflict or a failed wait, a transaction does nothing more."),
    ("fixture-is-as-described", "The set-up builds the state that the scenario is about."),
    ("fresh-snapshot-served", "A standby that has replayed everything serves a new snapshot."),
    ("room-can-be-made", "On a full disk, deleting, dropping, vacuum and checkpoints succeed."),
    ("few-files-are-open", "A database keeps a bounded number of files open."),
    ("further-writes-work", "A database that has recovered, or has not halted, accepts writes."),
    ("generated-ids-are-new", "After a crash, a generated id is above those of all the rows."),
    ("held-log-is-kept", "A running backup or sender never loses the log that it needs."),
    ("hold-ends", "Once a sender has passed some log or has gone, a checkpoint recycles that log."),
    ("failed-copy-is-replaced", "A backup or a salvage that fails does not block the next."),
    ("readers-are-served", "A standby's reader that ends within replay's wait gets its answers."),
    ("overtaken-once", "Replay never waits again for a reader that it has given up on."),
    ("salvage-matches-recovery", "With no damage, salvage copies just what recovery brings back."),
    ("ids-never-reused", "No transaction id is given out twice, even across a crash."),
    ("images-follow-redo-point", "No record built for an old redo point comes after a new one."),
    ("lag-is-bounded", "A connection holds back no more of a hash index's count than its cap."),
    ("linearizable", "The calls could have run one at a time, each between its start and end."),
    ("lookup-gets-its-page", "Asking the pool for a page gives that page."),
    (
        "matches-the-model",
        "Every answer, commit, conflict, copy and recovery fits one order of the transactions.",
    ),
    ("no-leaked-file", "Every data file belongs to a table or an index."),
    ("background-work-happens", "Left alone, the background threads do whatever is due."),
    ("stats-are-right", "The statistics count the rows that a scan finds."),
    (
        "vacuum-removes-garbage",
        "A vacuum with no transaction open leaves no index entry of a dead row.",
    ),
    (
        "version-before-format",
        "The control file has the new format version before anything is stored in that format.",
    ),
    ("no-stale-page", "A new file never shows a page of the removed file that had its id."),
    ("no-write-after-invalidation", "A page is not written once it has been invalidated."),
    ("nothing-invented", "Recovery brings back only what was written, and each thing once."),
    ("only-durable-log-is-shipped", "A standby never has what the primary could lose in a crash."),
    ("bad-stream-is-reported", "A standby never takes a broken or damaged stream for a whole one."),
    (
        "connections-leave-nothing",
        "With no connection open, no log is promised and no reader is announced.",
    ),
    (
        "durable-end-is-published",
        "Once every sync has returned, the file `durable` says how far they went.",
    ),
    ("pins-released", "No frame is pinned once every call has returned."),
    ("recovery-never-panics", "Recovery does not panic, whatever a crash left on the disk."),
    ("recovery-succeeds", "The database opens after any crash."),
    (
        "retrying-gets-through",
        "Once it has reserved its keys, only an earlier writer can beat a retry.",
    ),
    ("serializable", "A transaction that writes could have run alone at the moment of its commit."),
    ("scan-is-complete", "A scan returns, in order, every entry that was there throughout."),
    (
        "snapshot-isolation",
        "Each transaction reads one snapshot, and of two writers of a row one wins.",
    ),
    ("split-fits", "Both halves of a split fit their pages."),
    ("split-has-least-penalty", "A split point has the least penalty in its interval."),
    ("split-in-interval", "A split point lies within the interval that keeps the halves balanced."),
    ("standby-finds-every-entry", "A standby's reader finds each entry once, or is told to retry."),
    ("stream-is-the-log", "What is sent to a standby is the primary's log, byte for byte."),
    ("transactions-atomic", "Recovery brings back all of a transaction or none of it."),
    (
        "waits-end-rightly",
        "A wait fails only in a deadlock, or after its time limit with no progress.",
    ),
    ("write-is-kept", "A value written to a page is there when the page is next read."),
    ("writers-finish-splits", "A split that was cut short is finished by whoever next passes it."),
];

/// The rules of the `sync/` scenarios: small programs that run no kernel code, and test the
/// checkers themselves.
const CANARIES: &[(&str, &str)] = &[
    ("flag-publishes-data", "Whoever sees the flag set sees the data written before it."),
    ("increment-is-atomic", "No store falls between an increment's read and its write."),
    ("one-total-order", "All actors see sequentially consistent operations in one order."),
    ("park-needs-a-token", "A parked actor goes on only after it is unparked."),
];

/// Registers every rule, and a caveat for the reader of a report.
pub(crate) fn add_all(suite: &mut Suite) {
    for (name, sentence) in [STRUCTURES, BEHAVIOUR, CANARIES].concat() {
        suite.rule(name, sentence);
    }
    suite.assumes(
        "The code checked is Latchwork's, which follows PostgreSQL's design but is not it.",
    );
}

#[test]
fn every_rule_that_a_seeded_bug_expects_has_a_sentence() {
    assert_eq!(crate::suite().rules_without_a_sentence(), [""; 0]);
}
