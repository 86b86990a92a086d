//! `latchwork salvage`.

use crate::{Scratch, assert_has};

#[test]
fn a_database_that_does_not_open_is_salvaged_and_left_as_it_is() {
    let scratch = Scratch::with_rows(1000);
    scratch.run("index db t by_id --on id --unique").ok();
    let rows = scratch.rows("db t");
    assert_has(
        &scratch.run("salvage db whole").ok(),
        &["1000 rows in 1 table", "Nothing is missing"],
    );
    scratch.run("salvage db whole").fails(1, &["already a database"]);
    scratch.run("salvage bd other").fails(1, &["no database at bd"]);

    scratch.flip_byte("db/control", 8);
    scratch.run("salvage db other").ok();
    scratch.flip_byte("db/control", 8);
    scratch.flip_byte("db/control", 30);
    scratch.run("query db t").fails(1, &["latchwork salvage"]);
    let before = scratch.files("db");
    assert_has(
        &scratch.run("salvage db copy").ok(),
        &["\"t\": 1000 rows", "may be missing", "control"],
    );
    assert!(scratch.files("db") == before);
    assert_eq!(scratch.rows("copy t"), rows);
    assert_has(&scratch.run("query copy t --where id=7 --explain").ok(), &["by_id"]);
}

#[test]
fn rows_that_cannot_be_trusted_are_set_aside() {
    let scratch = Scratch::with_rows(1000);
    scratch.shell("rm db/log-*").status().unwrap();
    scratch.flip_byte("db/data-2", 2 * 8192 - 3);
    scratch.run("check db").fails(1, &["latchwork salvage"]);
    let report = scratch.run("salvage db copy").ok();
    assert_has(&report, &["set aside in \"t_doubtful\"", "table \"t\": rows of page 1 may be"]);
    assert_eq!(scratch.count("copy t") + scratch.count("copy t_doubtful"), 1000);
}
