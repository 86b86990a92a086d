//! Mistakes get a message that settles them, and change nothing.

use crate::{Outcome, Scratch, numbered_rows};

#[test]
fn a_broken_or_ambiguous_file_is_named_by_line_column_cause_and_flag() {
    let wide = format!("{}\n", Vec::from_iter((0..5000).map(|n| format!("c{n}"))).join(","));
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let cases: [(&str, &[u8], &[&str]); _] = [
        (
            "",
            b"a,b\n1,2\n3,\"x\n4,y\n",
            &["line 3, column 2 (\"b\")", "never closed", "--no-quotes"],
        ),
        ("", b"a,b\n\"x\"y,2\n", &["line 2, column 1", "closing quote", "--no-quotes"]),
        ("", b"a,b\n1,2\n3\n", &["line 3, column 2", "1 field", "--pad-rows"]),
        ("", b"a,b\nx,y,z\nu,v,w\n", &["line 2, column 3", "3 fields", "--separator"]),
        ("", b"a,b;c\nx,y;z\n", &["line 1", "both fit", "--separator"]),
        ("", b"a;b\nx;1,234\n", &["line 2, column 2", "1,234", "--decimal"]),
        ("", b"a,b\n\xc3\xa9,\xe9\n", &["line 2, column 2", "not UTF-8", "--encoding"]),
        ("", b"Cities\na;b\nx;y\n", &["line 2", "--header-line 2", "--separator"]),
        ("", b"1,2\n3,4\n", &["line 1", "--no-header"]),
        ("--columns a,a", b"a,b\n1,2\n", &["line 1, column 2", "--columns"]),
        ("", b"", &["empty"]),
        ("", b"PK\x03\x04", &["workbook"]),
        ("", b"{\"a\":1}\n{\"a\":}\n", &["line 2, column 6", "invalid JSON", "--skip-line"]),
        ("", b"{\"a\":1,\"a\":2}\n", &["line 1", "twice"]),
        ("", wide.as_bytes(), &["line 1", "4096 columns"]),
        ("", deep.as_bytes(), &["line 1", "127 levels"]),
        ("--type b=integer", b"a,b\n1,2\n3,x\n", &["line 3, column 2", "integer", "--type"]),
        ("--type nmae=text", b"name\nx\n", &["nearest name is \"name\""]),
    ];
    for (flags, file, words) in cases {
        let scratch = Scratch::new();
        scratch.feed(&format!("import new/db t - {flags}"), file).fails(1, words);
        assert!(!scratch.path("new").exists(), "{words:?}");
    }
}

#[test]
fn an_endless_field_is_refused() {
    let scratch = Scratch::new();
    let import = scratch.shell("(echo a,b; yes | tr -d '\\n') | \"$LW\" import db t -").spawn();
    Outcome::of(import.unwrap()).fails(1, &["line 2, column 1", "128 MiB"]);
}

#[test]
fn a_failed_append_leaves_the_table_as_it_was() {
    let scratch = Scratch::with_rows(3);
    scratch.run("index db t by_id --on id --unique").ok();
    let before = scratch.rows("db t");
    let cases: [(&str, &[&str]); _] = [
        ("id,name\n7,x\n1,y\n", &["line 3", "by_id"]),
        ("id,name\n7,x\n008,y\n", &["line 3, column 1", "--type 'id=integer'"]),
        ("id,nmae\n7,x\n", &["column 2", "nearest name is \"name\"", "--ignore"]),
    ];
    for (file, words) in cases {
        scratch.feed("import db t -", file).fails(1, words);
        assert_eq!(scratch.rows("db t"), before);
    }
}

#[test]
fn a_disk_that_takes_no_more_fails_the_import_and_loses_nothing() {
    let scratch = Scratch::with_rows(3);
    std::fs::write(scratch.path("more.csv"), numbered_rows(3..100_000)).unwrap();
    for database in ["db", "new"] {
        let script = format!("trap '' XFSZ; ulimit -f 2000; \"$LW\" import {database} t more.csv");
        let import = scratch.shell(&script).spawn().unwrap();
        Outcome::of(import).fails(1, &["nothing was imported", "File too large"]);
    }
    assert_eq!((scratch.count("db t"), scratch.path("new").exists()), (3, false));
    scratch.run("check db").ok();
}

#[test]
fn a_mistyped_name_gets_the_nearest_and_creates_nothing() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("rows.csv"), numbered_rows(0..3)).unwrap();
    scratch.run("import shop orders rows.csv").ok();
    let on_a_mistyped_path = [
        "query shpo orders",
        "index shpo orders i --on id",
        "update shpo orders --set id=1",
        "delete shpo orders --where true",
        "vacuum shpo",
        "compact shpo",
        "check shpo",
        "stats shpo",
        "page shpo orders 0",
        "drop shpo orders",
        "backup shpo copy",
        "wal dump shpo",
        "wal send shpo",
        "standby shpo",
        "promote shpo",
    ];
    let others = [
        ("query shop ordres", "orders"),
        ("drop shop ordres", "orders"),
        ("page shop ordres 0", "orders"),
        ("query shop orders --where 'scroe > 1'", "score"),
        ("index shop orders i --on nmae", "name"),
        ("update shop orders --set 'nmae = 1'", "name"),
        ("import other orders rosw.csv", "rows.csv"),
    ];
    for (line, nearest) in on_a_mistyped_path.map(|line| (line, "shop")).into_iter().chain(others) {
        scratch.run(line).fails(1, &[&format!("\"{nearest}\"")]);
    }
    scratch.run("import . orders rows.csv").fails(1, &["holds other files"]);
    assert_eq!(scratch.path(".").read_dir().unwrap().count(), 2);
}

#[test]
fn wrong_usage_exits_with_2() {
    let scratch = Scratch::new();
    scratch.run("").fails(2, &["Examples:"]);
    scratch.run("delete db t").fails(2, &["--where"]);
    scratch.run("import db t - --page-size 1000").fails(2, &["1024"]);
    scratch.run("import db t - --fillfactor 5").fails(2, &["10..=100"]);
    assert!(!scratch.path("db").exists());
}

#[test]
fn an_expression_past_the_limit_is_refused() {
    let filter = format!("{}true{}", "(".repeat(20_000), ")".repeat(20_000));
    Scratch::with_rows(1).run(&format!("query db t --where '{filter}'")).fails(1, &["500"]);
}
