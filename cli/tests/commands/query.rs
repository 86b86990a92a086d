//! Reading and changing rows, and how they are shown.

use std::io::Read;

use serde_json::json;

use crate::{Outcome, Scratch, assert_has};

#[test]
fn each_kind_of_index_is_chosen_and_agrees_with_a_scan() {
    let scratch = Scratch::new();
    let row =
        |id| json!({"id": id, "full name": format!("N{id}"), "tags": [format!("t{}", id % 5)]});
    scratch
        .feed("import db t -", String::from_iter((0..500).map(|id| format!("{}\n", row(id)))))
        .ok();
    let cases = [
        ("by_id --on id --using hash --unique", "id = 7", 1),
        ("by_name --on 'full name' id --include tags --fillfactor 50", "\"full name\" < 'N1'", 1),
        ("by_tag --on tags --using inverted", "tags @> ARRAY['t1']", 100),
        ("partial --on 'id % 7' --where 'id > 400'", "id % 7 = 0 AND id > 450", 7),
    ];
    for (index, filter, count) in cases {
        scratch.run(&format!("index db t {index}")).ok();
        let query = format!("db t --where '{}'", filter.replace('\'', "'\\''"));
        assert_has(
            &scratch.run(&format!("query {query} --explain")).ok(),
            &[index.split(' ').next().unwrap()],
        );
        assert_has(&scratch.run(&format!("query {query} --explain --no-index")).ok(), &["scan"]);
        assert_eq!(
            [scratch.count(&query), scratch.count(&format!("{query} --no-index"))],
            [count; 2]
        );
    }
    scratch.run("drop db by_id").ok();
    assert_has(&scratch.run("query db t --where id=7 --explain").ok(), &["scan"]);
    scratch.run("drop db t").ok();
    assert_eq!(scratch.json("stats db --json")["tables"], json!([]));
}

#[test]
fn updates_deletes_and_compaction_show_in_the_statistics() {
    let scratch = Scratch::new();
    scratch
        .feed("import db t - --fillfactor 40 --page-size 1024", crate::numbered_rows(0..1000))
        .ok();
    scratch.run("index db t by_id --on id --using hash").ok();
    scratch.run("index db t by_name --on name").ok();
    let update = |set| scratch.json(&format!("update db t --set {set} --where 'id < 100' --json"));
    assert_eq!(update("'score = score + 1'"), json!({"updated": 100, "hot": 100}));
    assert_eq!(update("'id = -id - 1' score=0"), json!({"updated": 100, "hot": 0}));
    assert_has(&scratch.run("stats db").ok(), &["200, 100 heap-only (50.0%)", "fill", "chain"]);
    assert_has(&scratch.run("delete db t --where 'id >= 0'").ok(), &["900 rows"]);
    scratch.run("vacuum db").ok();

    let stats = scratch.json("stats db --json");
    let table = &stats["tables"][0];
    let hash = 0;
    let tree = 1;
    assert_eq!(
        (&stats["page_size"], &table["name"], &table["rows"]),
        (&json!(1024), &json!("t"), &json!(100))
    );
    let [hash, tree] = [hash, tree].map(|at| &table["indexes"][at]);
    assert_eq!((&hash["kind"], &tree["kind"]), (&json!("hash"), &json!("btree")));
    assert_eq!([&hash["entries"], &hash["ntuples"], &tree["entries"]], [&json!(100); 3]);
    let sizes = [
        &hash["pages"],
        &hash["ffactor"],
        &hash["buckets"],
        &hash["overflow_pages"],
        &tree["leaf_pages"],
    ];
    assert!(sizes.iter().all(|size| size.is_u64()), "{stats}");
    scratch.run("compact db").ok();
    let pages = scratch.json("stats db --json")["tables"][0]["pages"].as_u64().unwrap();
    assert!(pages * 5 < table["pages"].as_u64().unwrap());
}

#[test]
fn a_table_is_aligned_and_nothing_printed_can_control_a_terminal() {
    let scratch = Scratch::new();
    let file = "n,na\x1bme,z\n1,日本,a\n200,\"\x1b[2J\n\u{9b}\u{202e}\",\n";
    let mut shown = scratch.feed("import db t -", file).ok();
    let table = scratch.run("query db t").ok();
    let expected = r"  n | na\u{1b}me                | z
----+---------------------------+-----
  1 | 日本                      | a
200 | \u{1b}[2J\n\u{9b}\u{202e} | NULL
";
    assert_eq!(table, expected);
    scratch.run("index db t 'i\x1b\u{9b}' --on n").ok();
    let lines = [
        "query db t --format jsonl",
        "page db t 1",
        "stats db",
        "stats db --json",
        "wal dump db",
        "query 'd\x1b' t",
        "query db t --where '\x1b'",
        "query db t '--\u{9b}'",
    ];
    for line in lines {
        let Outcome { out, err, .. } = scratch.run(line);
        shown += &(out + &err);
    }
    assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}']), "{shown:?}");
}

#[test]
fn csv_reads_back_to_the_same_values_and_runs_no_formula() {
    let scratch = Scratch::new();
    let texts = ["=1+1", "-5", "'@x", " +1", "\t", "", " ", "a;b", "q\"\r\n,", "true", "'"];
    let floats = [1e21, -0.0, 0.1 + 0.2, 5e-324].into_iter().cycle();
    let rows = texts
        .iter()
        .zip(floats)
        .map(|(text, x)| json!({"=text": text, "code": "12", "n": -1, "x": x}));
    scratch
        .feed("import db t -", String::from_iter(rows.map(|row| format!("{row}\n"))) + "{}")
        .ok();

    let guarded = scratch.run("query db t --format csv").ok();
    assert_has(&guarded, &["\"'=text\",", "\"'=1+1\"", "\"'-5\"", "\"''@x\"", "\"' +1\"", ",-1,"]);
    scratch.feed("import db guarded -", guarded).ok();
    assert_eq!(scratch.rows("db guarded"), scratch.rows("db t"));

    let raw = scratch.run("query db t --format csv --raw").ok();
    assert_has(&raw, &["\n=1+1,"]);
    scratch.feed("import db raw - --raw", raw).ok();
    assert_eq!(scratch.rows("db raw"), scratch.rows("db t"));
}

#[test]
fn bytes_arrays_and_json_read_back_into_columns_of_their_types() {
    let scratch = Scratch::new();
    let types = "--type b=bytes --type 'a=float[]' --type j=json";
    let row = "{\"b\":\"\\\\x00ff\",\"a\":[1.5,null,\"NaN\"],\"j\":{\"k\":[\"é\"]}}\n";
    scratch.feed(&format!("import db t - {types}"), row).ok();
    scratch.feed("import db t -", scratch.run("query db t --format csv").ok()).ok();
    assert_eq!(scratch.rows("db t"), row.repeat(2));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::with_rows(30_000);
    for line in ["query db t", "query db t --format csv", "wal dump db", "wal send db --follow"] {
        let mut child = scratch.command(line).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let outcome = Outcome::of(child);
        assert_eq!((outcome.status, &*outcome.err), (0, ""), "{line}");
    }
}

#[test]
fn every_command_has_an_example_and_completions() {
    let scratch = Scratch::new();
    let names = "import index query update delete vacuum compact check stats page drop backup wal \
                 standby promote salvage";
    for name in names.split(' ').chain(["wal dump", "wal send"]) {
        assert_has(&scratch.run(&format!("{name} --help")).ok(), &["Example"]);
    }
    assert_has(&scratch.run("completions bash").ok(), &["--no-index", "promote"]);
}

/// `script` is util-linux's.
#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let scratch = Scratch::new();
    let on_terminal = |line: &str| {
        let mut script = scratch.shell("script --quiet --command \"$LINE\" /dev/null </dev/null");
        script.env("LINE", line).env("TERM", "xterm").env_remove("NO_COLOR");
        Outcome::of(script.spawn().unwrap()).out
    };
    std::fs::write(scratch.path("rows.csv"), crate::numbered_rows(0..50_000)).unwrap();
    assert_has(&on_terminal("\"$LW\" import db t rows.csv"), &["Importing [", "50000 rows"]);
    assert_eq!(scratch.run("import db t rows.csv").err, "");
    assert_has(&on_terminal("\"$LW\" query none t"), &["\x1b[31merror"]);
    assert!(on_terminal("NO_COLOR=1 \"$LW\" query none t").starts_with("error: "));
}
