//! Each way of reading is validated at commit, and is as fine as the key.
//!
//! The table `test (id, value, tags)` starts with the ids 10, 20 ... 90, all on one page. A row's
//! value is its id, and its tags are `[0, id]`.

use latchwork::{Conflict, Error, Transaction};

use super::*;

type Read = fn(&mut Transaction<'_>);
type Write = Box<dyn Fn(&mut Transaction<'_>) -> latchwork::Result<()>>;

fn row(id: i64) -> (i64, i64, Vec<i64>) {
    (id, id, vec![0, id])
}

fn set_up() -> (TempDir, Database) {
    let (directory, database) = open(&quick());
    let mut connection = pairs(&database, []);
    connection.add_column("test", "tags", "integer[]".parse().unwrap()).unwrap();
    connection.add_column("test", "note", Type::Text).unwrap();
    connection.create_table(&Table::new("log").column("n", Type::Integer)).unwrap();
    for index in [
        Index::hash("hashed").on("value"),
        Index::inverted("tagged").on("tags"),
        Index::btree("doubled").on("value * 2"),
        Index::btree("noted").on("id").filter("note IS NOT NULL"),
    ] {
        connection.create_index("test", &index).unwrap();
    }
    connection.retrying(|it| it.insert_all("test", (1..10).map(|n| row(n * 10)))).unwrap();
    (directory, database)
}

fn insert(id: i64) -> Write {
    Box::new(move |it| it.insert("test", row(id)))
}

fn insert_all(ids: [i64; 2]) -> Write {
    Box::new(move |it| it.insert_all("test", ids.map(row)))
}

fn delete(id: i64) -> Write {
    Box::new(move |it| it.delete("by_id", id).map(drop))
}

fn set(id: i64, assignment: &'static str) -> Write {
    Box::new(move |it| it.update_where(&all().filter("id = $1").bind(id), [assignment]).map(drop))
}

/// Whether a transaction that reads, and writes another table, commits after `write` has.
fn commits_after(read: Read, write: &Write) -> bool {
    let (_directory, database) = set_up();
    let mut connection = database.connect();
    let mut reader = connection.begin().unwrap();
    read(&mut reader);
    database.connect().retrying(write).unwrap();
    reader.insert("log", 1).unwrap();
    match reader.commit() {
        Err(Error::Conflict(Conflict::ReadChanged)) => {
            let own_row = Query::new("log").filter("n = 1");
            assert_eq!(connection.begin().unwrap().count(&own_row).unwrap(), 0);
            false
        }
        other => other.map(|()| true).unwrap(),
    }
}

#[track_caller]
fn assert_spoilt_by(read: Read, spoilers: &[Write], harmless: &[Write]) {
    let outcomes =
        |writes: &[Write]| Vec::from_iter(writes.iter().map(|it| commits_after(read, it)));
    assert_eq!(outcomes(spoilers), vec![false; spoilers.len()], "these change what was read");
    assert_eq!(outcomes(harmless), vec![true; harmless.len()], "these do not");
}

fn count(transaction: &Transaction<'_>, filter: &str) {
    transaction.count(&all().filter(filter)).unwrap();
}

#[test]
fn a_get_and_a_miss() {
    assert_spoilt_by(
        |it| {
            assert!(
                it.get("by_id", 20).unwrap().is_some() && it.get("by_id", 25).unwrap().is_none()
            )
        },
        &[delete(20), set(20, "value = 20"), set(20, "id = 21"), insert(25), set(30, "id = 25")],
        &[delete(30), set(10, "value = 20"), insert(24), insert(26), insert_all([19, 21])],
    );
}

#[test]
fn a_range_in_either_direction() {
    let reads: [Read; 3] = [
        |it| assert_eq!(it.range("by_id", 15..40).unwrap().count(), 2),
        |it| assert_eq!(it.range("by_id", 15..40).unwrap().rev().count(), 2),
        |it| count(it, "id >= 15 AND id < 40"),
    ];
    for read in reads {
        assert_spoilt_by(
            read,
            &[insert(15), insert(25), insert_all([1, 39]), delete(30), set(90, "id = 35")],
            &[insert(14), delete(10), delete(40), insert(41), set(40, "note = 'x'")],
        );
    }
}

#[test]
fn an_iterator_counts_as_far_as_it_was_taken() {
    assert_spoilt_by(
        |it| assert_eq!(it.range("by_id", 15..).unwrap().take(2).count(), 2),
        &[insert(15), insert(29), delete(30)],
        &[insert(14), insert(31), delete(40), insert(1000)],
    );
    assert_spoilt_by(
        |it| assert_eq!(column(it.prefix("by_id", ()).unwrap().rev().take(1), "id"), [90]),
        &[insert(1000), set(90, "note = 'x'")],
        &[insert(89), delete(80)],
    );
    assert_spoilt_by(
        |it| {
            let mut rows = it.query(&all().filter("id IN (5, 20, 50, 55, 80, 95)")).unwrap();
            assert!(rows.next().and(rows.next_back()).is_some());
            std::mem::forget(rows);
        },
        &[insert(5), delete(20), delete(80), insert(95)],
        &[insert(6), delete(50), insert(55), delete(90)],
    );
}

#[test]
fn a_hash_index() {
    let reads: [Read; 3] = [
        |it| {
            assert!(
                it.get("hashed", 20).unwrap().is_some() && it.get("hashed", 25).unwrap().is_none()
            )
        },
        |it| assert_eq!([20, 25].map(|key| it.prefix("hashed", key).unwrap().count()), [1, 0]),
        |it| count(it, "value IN (20, 25)"),
    ];
    for read in reads {
        assert_spoilt_by(
            read,
            &[insert(25), set(30, "value = 25"), set(20, "value = 0"), set(20, "note = 'x'")],
            &[insert(26), set(30, "value = 0")],
        );
    }
}

#[test]
fn an_inverted_index() {
    assert_spoilt_by(
        |it| count(it, "tags @> ARRAY[0, 25]"),
        &[insert(25), set(10, "tags = ARRAY[0, 25]")],
        &[insert(26), delete(10)],
    );
    assert_spoilt_by(
        |it| count(it, "tags && ARRAY[20, 25]"),
        &[insert(25), delete(20), set(20, "tags = NULL")],
        &[insert(26), delete(10)],
    );
}

#[test]
fn a_query_reads_only_the_index_that_it_chooses() {
    assert_spoilt_by(
        |it| count(it, "tags @> ARRAY[0] AND id BETWEEN 15 AND 25"),
        &[insert(25), set(20, "tags = NULL"), set(90, "id = 16")],
        &[insert(26), delete(10)],
    );
}

#[test]
fn a_query_that_fetches_in_batches() {
    let commits = |take: fn(Rows<'_>) -> usize, write: Write| {
        let (_directory, database) = open(&small());
        let mut connection = pairs(&database, (0..6000).map(|n| (n * 1777 % 6000 * 2, 0)));
        let mut reader = connection.begin().unwrap();
        assert_eq!(take(reader.query(&all().filter("id BETWEEN 10 AND 11000")).unwrap()), 400);
        database.connect().retrying(&write).unwrap();
        reader.insert("test", (-1, 0)).unwrap();
        reader.commit().is_ok()
    };
    let add = |id: i64| -> Write { Box::new(move |it| it.insert("test", (id, 0))) };
    // The batch reaches well past the keys of the first 400 rows, and not to the other end.
    let forward = [add(2001), add(10_001)].map(|it| commits(|rows| rows.take(400).count(), it));
    assert_eq!(forward, [false, true]);
    let backward =
        [add(9001), add(1001)].map(|it| commits(|rows| rows.rev().take(400).count(), it));
    assert_eq!(backward, [false, true]);
}

#[test]
fn partial_and_expression_indexes() {
    assert_spoilt_by(
        |it| assert_eq!(it.prefix("noted", ()).unwrap().count(), 0),
        &[set(50, "note = 'x'")],
        &[insert(5), delete(50)],
    );
    assert_spoilt_by(
        |it| count(it, "value * 2 BETWEEN 41 AND 60"),
        &[insert(21), set(90, "value = 25"), set(30, "value = 31")],
        &[insert(31), set(20, "value = 19")],
    );
}

#[test]
fn a_scan_reads_its_whole_table_and_no_other() {
    assert_spoilt_by(
        |it| count(it, "note = 'absent' OR id + 0 = 0"),
        &[insert(5), insert_all([5, 6]), delete(10), set(10, "note = 'absent'")],
        &[Box::new(|it| it.insert("log", 2)), delete(11)],
    );
    assert_spoilt_by(
        |it| assert_eq!(it.count(&Query::new("log")).unwrap(), 0),
        &[Box::new(|it| it.insert("log", 2)), Box::new(|it| it.insert_all("log", [2, 3]))],
        &[insert(5)],
    );
}

#[test]
fn the_reads_inside_statements_that_write() {
    let reads: [Read; 4] = [
        |it| assert_eq!(it.delete("by_id", 25).unwrap(), 0),
        |it| assert_eq!(it.update("hashed", 25, [("note", "x")]).unwrap().rows, 0),
        |it| {
            assert_eq!(
                it.delete_where(&all().filter("id BETWEEN 25 AND 30 AND value < 30")).unwrap(),
                0
            )
        },
        |it| {
            assert_eq!(
                it.update_where(&all().filter("value = 25"), ["note = 'x'"]).unwrap().rows,
                0
            )
        },
    ];
    for read in reads {
        assert_spoilt_by(read, &[insert(25)], &[insert(24)]);
    }
    assert_spoilt_by(reads[2], &[set(30, "value = 0")], &[]);
    assert_spoilt_by(|it| assert!(it.upsert("by_id", row(25)).unwrap()), &[], &[insert(26)]);
}

#[test]
fn a_refused_duplicate_reads_its_key_and_writes_nothing() {
    let reads: [Read; 2] = [
        |it| assert_fails(it.insert("test", row(20)), "already has"),
        |it| assert_fails(it.update("by_id", 10, [("id", 20)]), "already has"),
    ];
    for read in reads {
        assert_spoilt_by(read, &[delete(20), set(20, "id = 21")], &[delete(30)]);
    }
    let refused: Write = Box::new(|it| {
        assert_fails(it.insert("test", row(20)), "already has");
        it.insert("log", 2)
    });
    assert!(commits_after(|it| count(it, "true"), &refused));
}

#[test]
fn a_transaction_that_changes_nothing_always_commits() {
    let (_directory, database) = set_up();
    let mut connection = database.connect();
    let mut reader = connection.begin().unwrap();
    count(&reader, "true");
    assert_eq!(reader.delete("by_id", 25).unwrap(), 0);
    database.connect().retrying(insert(25)).unwrap();
    reader.commit().unwrap();
}

#[test]
fn a_table_that_is_replaced_fails_those_who_used_the_old_one() {
    let uses: [Read; 3] = [
        |it| it.insert("log", 1).unwrap(),
        |it| assert_fails(it.count(&Query::new("old log")), "does not exist"),
        |it| assert_eq!(it.tables().len(), 2),
    ];
    for use_log in uses {
        let (_directory, database) = set_up();
        let mut admin = database.connect();
        let mut connection = database.connect();
        let mut older = connection.begin().unwrap();
        admin.rename("log", "old log").unwrap();
        use_log(&mut older);
        admin.create_table(&Table::new("log").column("n", Type::Integer)).unwrap();
        older.insert("test", row(5)).unwrap();
        assert!(matches!(older.commit(), Err(Error::Conflict(Conflict::TableChanged))));
    }
}

#[test]
fn sets_that_outgrow_their_memory_still_meet_and_stay_within_their_range() {
    const MANY: i64 = 150_000;
    let (_directory, database) = open(&quick().consistency_checking(false));
    let mut connection = pairs(&database, []);
    let mut writer = database.connect();
    for (key, commits) in [(MANY * 2 + 1, true), (MANY, false)] {
        let mut reader = connection.begin().unwrap();
        assert!((0..MANY).all(|n| reader.get("by_id", n * 2 + 2).unwrap().is_none()));
        writer.retrying(|it| it.insert("test", (key, 0))).unwrap();
        reader.insert("test", (-key, 0)).unwrap();
        assert_eq!(reader.commit().is_ok(), commits);
    }
}

#[test]
fn eight_threads_never_sell_more_than_there_is() {
    let (_directory, database) = open(&Options::default());
    let mut admin = database.connect();
    admin.create_table(&Table::new("holds").required("item", Type::Integer)).unwrap();
    admin.create_index("holds", &Index::btree("by_item").on("item")).unwrap();
    let hold = |transaction: &mut Transaction<'_>, item: i64| {
        let is_left = transaction.prefix("by_item", item)?.count() < 10;
        if is_left { transaction.insert("holds", item) } else { Ok(()) }
    };
    std::thread::scope(|threads| {
        for mut connection in [(); 8].map(|()| database.connect()) {
            threads.spawn(move || {
                (0..30).for_each(|turn| connection.retrying(|it| hold(it, turn / 3)).unwrap())
            });
        }
    });
    let reader = admin.begin().unwrap();
    assert!((0..10).all(|item| reader.prefix("by_item", item).unwrap().count() == 10));
}

#[test]
fn a_name_that_was_used_must_not_have_passed_to_another() {
    type Swap = fn(&mut Connection) -> latchwork::Result<()>;
    let swaps: [(Swap, bool); 4] = [
        (|it| it.rename("test", "old"), true),
        (|it| it.rename("test", "old").and_then(|()| it.rename("spare", "test")), false),
        (|it| it.rename("by_id", "old").and_then(|()| it.rename("hashed", "by_id")), false),
        (
            |it| {
                it.rename("by_id", "old")?;
                it.create_index("spare", &Index::btree("by_id").on("n"))
            },
            false,
        ),
    ];
    for (swap, commits) in swaps {
        let (_directory, database) = set_up();
        let mut admin = database.connect();
        admin.create_table(&Table::new("spare").column("n", Type::Integer)).unwrap();
        let mut connection = database.connect();
        let mut reader = connection.begin().unwrap();
        reader.get("by_id", 10).unwrap();
        reader.insert("log", 1).unwrap();
        swap(&mut admin).unwrap();
        assert_eq!(reader.commit().is_ok(), commits);
    }
}

#[test]
fn a_refusal_by_an_index_that_the_snapshot_lacks_is_a_conflict() {
    type IsRefusal = fn(&Error) -> bool;
    let refusals: [(Index, IsRefusal); 2] = [
        (Index::btree("new").on("value").unique(), |it| matches!(it, Error::DuplicateKey { .. })),
        (Index::btree("new").on("100 / (id - 1)"), |it| matches!(it, Error::Arithmetic(_))),
    ];
    for (index, is_refusal) in refusals {
        let (_directory, database) = set_up();
        let [mut serializable, mut snapshot] = [database.connect(), database.connect()];
        let mut transactions = [serializable.begin().unwrap(), snapshot.begin_snapshot().unwrap()];
        database.connect().create_index("test", &index).unwrap();
        let write = |it: &mut Transaction<'_>| it.insert("test", (1, 10, vec![0]));
        let conflict = write(&mut transactions[0]);
        assert!(matches!(conflict, Err(Error::Conflict(Conflict::TableChanged))), "{conflict:?}");
        assert!(is_refusal(&write(&mut transactions[1]).unwrap_err()));
        drop(transactions);
        assert!(is_refusal(&serializable.retrying(write).unwrap_err()));
    }
}
