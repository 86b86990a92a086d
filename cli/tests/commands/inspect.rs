//! Looking inside sound and damaged databases.

use std::collections::BTreeSet;

use crate::{Scratch, assert_has};

const PAGE: usize = 8192;

fn indexed() -> Scratch {
    let scratch = Scratch::with_rows(3000);
    scratch.run("index db t by_score --on 'score / 10' --using hash").ok();
    scratch.run("index db t by_id --on id").ok();
    scratch
}

#[test]
fn every_kind_of_page_is_decoded() {
    let scratch = indexed();
    let stats = scratch.json("stats db --json");
    let mut kinds = BTreeSet::new();
    let table = &stats["tables"][0];
    for owner in [table, &table["indexes"][0], &table["indexes"][1]] {
        for number in 0..owner["pages"].as_u64().unwrap().min(20) {
            let page = scratch.run(&format!("page db {} {number}", owner["name"])).ok();
            assert!(!page.contains("damage") && !page.contains("malformed"), "{page}");
            let kind = page.lines().find_map(|line| line.strip_prefix("kind")).unwrap();
            kinds.insert(kind.trim().to_owned());
        }
    }
    let expected = [
        "heap metapage",
        "heap page",
        "hash metapage",
        "hash bucket",
        "hash overflow page",
        "hash bitmap",
        "btree metapage",
        "btree inner node",
        "btree leaf",
    ];
    assert_has(&format!("{kinds:?}"), &expected);
    assert_has(&scratch.run("page db t 1").ok(), &["slot 7: created by 1: (7, 'name 7', 7)"]);
    scratch.run("page db t 9999").fails(1, &["page 9999", "does not exist"]);
}

#[test]
fn the_log_is_described_with_its_count_deltas() {
    let dump = indexed().run("wal dump db").ok();
    assert_eq!(
        dump.lines().filter(|it| it.contains("data-2") && it.contains("insert")).count(),
        3000
    );
    assert_has(&dump, &["heap insert", "btree node", "commit transaction 1", "checkpoint"]);
    let deltas = dump
        .split("count delta ")
        .skip(1)
        .map(|rest| rest.split([',', ';', '\n']).next().unwrap().parse::<i64>().unwrap());
    assert_eq!(deltas.sum::<i64>(), 3000);
}

#[test]
fn all_damaged_pages_are_named_and_the_rest_is_still_shown() {
    let scratch = indexed();
    assert_has(&scratch.run("check db").ok(), &["No damage"]);
    for (file, page) in [("db/data-2", 1), ("db/data-2", 3), ("db/data-5", 2)] {
        scratch.flip_byte(file, page * PAGE + PAGE - 2);
    }
    let check = scratch.run("check db");
    assert_has(
        &check.out,
        &[
            "data-2, page 1",
            "data-2, page 3",
            "\"by_id\": damage in data-5, page 2",
            "rule checksum",
        ],
    );
    check.fails(1, &["found 3 faults"]);
    assert_has(&scratch.run("page db t 1").ok(), &["rule checksum", "'name 7'"]);
    let stats = scratch.run("stats db");
    assert_has(&stats.err, &["leave out", "data-2"]);
    assert_has(&stats.ok(), &["by_score"]);
    scratch.run("query db t").fails(1, &["data-2, page 1"]);

    scratch.flip_byte("db/data-2", 2 * PAGE + 19);
    assert_has(&scratch.run("page db t 2").ok(), &["does not decode", "offset"]);
}

#[test]
fn the_log_is_read_on_past_a_hole() {
    let scratch = indexed();
    let records = scratch.run("wal dump db").ok().lines().count();
    scratch.flip_byte("db/log-000000000000", 50_000);
    let dump = scratch.run("wal dump db").ok();
    assert_eq!((dump.lines().count(), dump.matches("durable-log-intact").count()), (records, 1));
    assert_has(&scratch.run("check db").out, &["log-000000000000"]);
}

#[test]
fn files_can_be_read_without_a_control_file() {
    let scratch = Scratch::new();
    scratch.feed("import db t - --page-size 2048", crate::numbered_rows(0..100)).ok();
    std::fs::remove_file(scratch.path("db/control")).unwrap();
    assert_has(&scratch.run("check db").out, &["control", "rule control-exists"]);
    assert_has(&scratch.run("page db data-2 1").ok(), &["heap page"]);
    assert_has(&scratch.run("wal dump db").ok(), &["commit transaction 1"]);
    scratch.feed("import db t -", "id\n1\n").fails(1, &["control"]);
    assert!(scratch.path("db/data-2").exists());
}

#[test]
fn check_finds_the_pages_behind_a_damaged_metapage_or_control_file() {
    for (file, offset) in [("db/data-2", 20), ("db/data-0", 20), ("db/control", 10)] {
        let scratch = Scratch::with_rows(2000);
        scratch.flip_byte(file, offset);
        scratch.flip_byte("db/data-2", 3 * 8192 + 100);
        let outcome = scratch.run("check db");
        assert_has(&outcome.out, &[&file[3..], "data-2, page 3"]);
        outcome.fails(1, &["2 faults"]);
    }
}
