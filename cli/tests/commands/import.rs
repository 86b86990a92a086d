//! Files as people save them.

use crate::{Scratch, assert_has, numbered_rows, wait_until};

const CLEAN: &str = "id,name,price\n1,Zoë,1234.5\n2,\"two\nlines, \"\"quoted\"\"\",-0.25\n3,,7\n";
const ROWS: &str = r#"{"id":1,"name":"Zoë","price":1234.5}
{"id":2,"name":"two\nlines, \"quoted\"","price":-0.25}
{"id":3,"name":null,"price":7.0}
"#;

#[track_caller]
pub(crate) fn imported(flags: &str, file: impl AsRef<[u8]>) -> String {
    let scratch = Scratch::new();
    scratch.feed(&format!("import db t - {flags}"), file).ok();
    scratch.rows("db t")
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_rows() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let semicolons = "id;name;price\n1;Zoë;1.234,5\n2;\"two\nlines, \"\"quoted\"\"\";-0,25\n3;;7\n";
    let ended = |ending| CLEAN.replace('\n', ending).replace(&format!("two{ending}"), "two\n");
    let quoted = "\"id\",\"name\",\"price\"\n\"1\",\"Zoë\",\"1234.5\"\n\
                  \"2\",\"two\nlines, \"\"quoted\"\"\",\"-0.25\"\n\"\",\"\",\"\"\n\"3\",\"\",\"7\"";
    let files: [Vec<u8>; _] = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        ended("\r\n").into(),
        ended("\r").into(),
        ended(",\n").into(),
        ended("\n\n,,\n").into(),
        semicolons.into(),
        format!("sep=;\n{semicolons}").into(),
        format!("Prices, by name\n{semicolons}").into(),
        semicolons.replace(';', "\t").into(),
        quoted.into(),
        format!("Prices\n{CLEAN}").into(),
        format!("Details,,Amounts\n{CLEAN}").into(),
        format!("Prices,,\nPrinted:,today,\n,,\n{CLEAN}").into(),
        format!("Prices, north, 2024\n\n{CLEAN}").into(),
        CLEAN.replace("id,name,price", " id , name ,price ").into(),
        ROWS.into(),
    ];
    for file in files {
        assert_eq!(imported("", &file), ROWS, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn text_that_is_not_utf8_needs_its_encoding_named() {
    let late = [numbered_rows(0..5000).as_bytes(), b"5000,\xe9,1\n"].concat();
    let cases: [(&[u8], &str, &str, &str); _] = [
        (b"a,b\nx,Zo\xeb\n", "line 2, column 2", "windows-1252", "Zoë"),
        (b"\xe4\xe0;b\nx;1\n", "line 1", "windows-1251", "да"),
        (b"Report\na,b\n\xb3\xf3d\x9f,1\n", "line 3", "windows-1250", "łódź"),
        (b"{\"a\":1}\n{\"b\":\"\x93\xfa\"}\n", "line 2", "shift_jis", "日"),
        (b"a\0,\0b\0\n\0x\0,\0y\0", "line 1", "utf-16le", r#"{"a":"x","b":"y"}"#),
        (b"\0{\0\"\0a\0\"\0:\x001\0}", "line 1", "utf-16be", r#"{"a":1}"#),
        (&late, "line 5002, column 2", "latin1", "é"),
    ];
    for (file, place, encoding, text) in cases {
        Scratch::new().feed("import db t -", file).fails(1, &[place, "--encoding"]);
        assert_has(&imported(&format!("--encoding {encoding}"), file), &[text]);
    }
}

#[test]
fn appending_matches_columns_by_name() {
    let scratch = Scratch::new();
    scratch.feed("import db t -", "id,unit_price,zip\n1,2.5,007\n").ok();
    scratch.feed("import db t -", "ZIP; Unit Price ;Id\n12;3;2\n").ok();
    assert_has(&scratch.feed("import db t -", "{\"ID\": 3}").ok(), &["1 row", "not in the file"]);
    let rows = scratch.run("query db t --format csv").ok();
    assert_eq!(rows, "id,unit_price,zip\n1,2.5,007\n2,3.0,\"12\"\n3,,\n");
}

#[test]
fn types_come_from_the_whole_file_and_change_no_value() {
    let scratch = Scratch::new();
    let plain = "1,1,1,1,1,true\n".repeat(30_000);
    let last = "007,12345678901234567890,2024-01-02,0.5,9007199254740993,FALSE\n";
    let report = scratch.feed("import db t -", format!("a,b,c,d,e,f\n{plain}{last}")).ok();
    assert_has(
        &report,
        &["a  text", "line 30002 has \"007\"", "d  float", "e  integer", "f  bool"],
    );
    assert_eq!(
        scratch.rows("db t --where 'NOT f'").trim_end(),
        r#"{"a":"007","b":"12345678901234567890","c":"2024-01-02","d":0.5,"e":9007199254740993,"f":false}"#
    );
    let beside_a_float = imported("", "n\n0.5\n9007199254740993\n");
    assert_eq!(beside_a_float, "{\"n\":\"0.5\"}\n{\"n\":\"9007199254740993\"}\n");
}

#[test]
fn json_keeps_its_arrays_objects_and_long_numbers() {
    let scratch = Scratch::new();
    let file = r#"{"tags":["a"],"doc":{"k":[1]},"mixed":1,"id":123456789012345678901}
                  {"mixed":"one","tags":[]}"#;
    let report = scratch.feed("import db t -", file).ok();
    assert_has(&report, &["tags   text[]", "doc    json", "mixed  json", "id     text"]);
    let rows = r#"{"tags":["a"],"doc":{"k":[1]},"mixed":1,"id":"123456789012345678901"}
{"tags":[],"doc":null,"mixed":"one","id":null}
"#;
    assert_eq!(scratch.rows("db t"), rows);
}

#[test]
fn flags_override_each_guess() {
    let cases: [(&str, &[u8], &str); _] = [
        ("--separator :", b"a:b\nx,y:3", r#"{"a":"x,y","b":3}"#),
        ("--encoding koi8-r", b"a\n\xc4\xc1", r#"{"a":"да"}"#),
        ("--type a=text --type B=int", b"a,b\n1,007", r#"{"a":"1","b":7}"#),
        ("--decimal ,", b"a;b\n1,234;1.234", r#"{"a":1.234,"b":1234}"#),
        ("--null NA --ignore b", b"a,b\nNA,1", r#"{"a":null}"#),
        ("--no-header --columns x,y", b"1,2", r#"{"x":1,"y":2}"#),
        ("--header-line 2 --skip-line 3", b"x,y\na,b\nkg,m\n1,2", r#"{"a":1,"b":2}"#),
        ("--no-quotes --pad-rows", b"a,b\n\"x\" y", r#"{"a":"\"x\" y","b":null}"#),
        ("--keep-blank-rows", b"a,b\n,\n", r#"{"a":null,"b":null}"#),
        ("--raw", b"a\n\"'=1\"", r#"{"a":"'=1"}"#),
    ];
    for (flags, file, row) in cases {
        assert_eq!(imported(flags, file).trim_end(), row, "{flags}");
    }
}

#[test]
fn a_killed_import_leaves_the_table_as_it_was() {
    let scratch = Scratch::with_rows(10);
    std::fs::write(scratch.path("more.csv"), numbered_rows(10..500_000)).unwrap();
    let mut import = scratch.command("import db t more.csv").spawn().unwrap();
    wait_until(|| scratch.path("db/log-000000000000").metadata().unwrap().len() > 1 << 20);
    import.kill().unwrap();
    assert!(!import.wait().unwrap().success());
    assert_eq!(scratch.count("db t"), 10);
    scratch.run("check db").ok();
}

#[test]
fn a_query_can_be_piped_into_its_own_database() {
    let scratch = Scratch::with_rows(20_000);
    scratch.run("query db t --format csv | \"$LW\" import db copy -").ok();
    assert_eq!(scratch.rows("db copy"), scratch.rows("db t"));
}

#[test]
fn csv_of_text_that_looks_like_something_else_reads_back() {
    for rows in [
        r#"{"zip":"12345","code":"true"}"#,
        "{\"id\":1,\"sum\":\"1,234.5\"}\n{\"id\":2,\"sum\":\"2,000.00\"}",
        "{\"=a\":\"=1\"}\n{\"=a\":\"\"}",
        r#"{"2023":1,"2024":2}"#,
        "{\"a,b\":\"\",\"c;d\":\"\"}\n{\"a,b\":\"12\",\"c;d\":null}",
    ] {
        let scratch = Scratch::new();
        scratch.feed("import db t -", rows).ok();
        scratch.run("query db t --format csv | \"$LW\" import other t -").ok();
        assert_eq!(scratch.rows("other t").trim_end(), rows);
    }
}

#[test]
fn a_row_of_nulls_survives_export_and_import() {
    for (types, rows) in [
        ("", &[r#"{"a":null}"#][..]),
        ("", &[r#"{"a":null}"#, r#"{"a":""}"#, r#"{"a":"\\N"}"#, r#"{"a":null}"#]),
        ("", &[r#"{"a":null,"b":null}"#, r#"{"a":"x","b":"y"}"#, r#"{"a":null,"b":null}"#]),
        ("", &[r#"{"a":"","b":null}"#, r#"{"a":"\\N","b":null}"#, r#"{"a":null,"b":null}"#]),
        ("", &[r#"{"a":null,"b":null}"#, r#"{"a":1,"b":2.5}"#, r#"{"a":2,"b":3.5}"#]),
        ("", &[r#"{"a,b":null,"c;d":null}"#, r#"{"a,b":1,"c;d":"x"}"#]),
        ("--type b=integer", &[r#"{"a":"x","b":null}"#, r#"{"a":null,"b":null}"#]),
    ] {
        let scratch = Scratch::new();
        let rows = rows.join("\n") + "\n";
        scratch.feed(&format!("import db t - {types}"), &rows).ok();
        for (format, table) in [("csv", "c"), ("csv --raw", "r"), ("jsonl", "j")] {
            let file = scratch.run(&format!("query db t --format {format}")).ok();
            scratch.feed(&format!("import copy {table} -"), &file).ok();
            scratch.feed(&format!("import copy {table} -"), file.replace('\n', "\r\n\r\n")).ok();
            assert_eq!(scratch.rows(&format!("copy {table}")), rows.repeat(2), "{file}");
        }
    }
}

#[test]
fn a_row_of_nulls_survives_being_saved_in_another_style() {
    for file in [
        "\"a\",\"b\"\n\"\\N\",\"\"\n",
        "a, b\n\\N, \n",
        "a\tb\n\\N\t\n",
        "a;b\n\\N;\n",
        "a,b\n,\\N\n",
    ] {
        assert_eq!(imported("", file), "{\"a\":null,\"b\":null}\n", "{file}");
    }
}

#[test]
fn blank_rows_among_text_are_skipped() {
    assert_eq!(imported("", "a\nx\n\n \ny\n\n"), "{\"a\":\"x\"}\n{\"a\":\"y\"}\n");
    assert_eq!(imported("", "a,b\n,\n\\N,y\n\n,\n"), "{\"a\":\"\\\\N\",\"b\":\"y\"}\n");
}

/// `.ci/nightly` runs this with every feature of serde_json on.
#[test]
fn json_is_imported_alike_under_any_features_of_serde_json() {
    for doc in
        [r#"{"$serde_json::private::RawValue":"[1]"}"#, r#"[{"$serde_json::private::Number":"1"}]"#]
    {
        let row = format!("{{\"doc\":{doc}}}\n");
        assert_eq!(imported("", &row), row);
        let file = format!("doc\n\"{}\"\n", doc.replace('"', "\"\""));
        assert_eq!(imported("--type doc=json", file), row);
    }
    let row = imported("", r#" { "doc" : {"b":-0,"a":1.10} , "]:" : [ 1 , null,2] ,"e":[ ]} "#);
    assert_eq!(row.trim_end(), r#"{"doc":{"a":1.1,"b":0},"]:":[1,null,2],"e":[]}"#);
}

#[test]
fn an_exact_decimal_type_is_refused() {
    for name in ["numeric", "DECIMAL[]", "numeric(10,2)"] {
        let outcome = Scratch::new().feed(&format!("import db t - --type 'a={name}'"), "a\n1.5");
        outcome.fails(2, &["no exact decimal type", "write float"]);
    }
}

#[test]
fn a_header_is_not_taken_for_a_title_nor_a_title_for_a_header() {
    let refused: [(&[u8], _); _] = [
        (b"name,age\n\nAl,unknown\nBo,3\nCy,4\n", "--header-line 1"),
        (b"name,qty\nAl,x,extra\nBo,2,4\nCy,3,5\n", "--header-line"),
        (b"a,b\nJos\xc3\xa9,1\nRen\xe9,2\nZo\xe9,3\n", "--encoding"),
    ];
    for (file, flag) in refused {
        Scratch::new().feed("import db t -", file).fails(1, &["line", flag]);
    }
    let titled = imported("", "Sales report, 2024\nname,qty\nAl,1\n");
    assert_eq!(titled, "{\"name\":\"Al\",\"qty\":1}\n");
}

#[test]
fn a_new_name_that_is_near_an_old_one_is_pointed_out() {
    let scratch = Scratch::with_rows(1);
    assert_has(&scratch.feed("import db T -", "a\n1").err, &["\"T\" is new", "name is \"t\""]);
    assert_has(&scratch.feed("import dbb t -", "a\n1").err, &["is new", "name is \"db\""]);
}
