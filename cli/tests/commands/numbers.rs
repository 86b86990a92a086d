//! The ways in which files spell numbers, and text that only looks like them.

use serde_json::Value as Json;

use crate::import::imported;
use crate::{Scratch, assert_has};

/// A file whose column `x` has `values`, which are written between slashes.
fn file_of(separator: char, values: &str) -> String {
    let rows = values.split('/').map(|value| format!("row{separator}{value}\n"));
    format!("name{separator}x\n{}", String::from_iter(rows))
}

/// Column `x` as a JSON array.
#[track_caller]
fn column(flags: &str, file: &str) -> String {
    let value = |row: &str| serde_json::from_str::<Json>(row).unwrap()["x"].clone();
    Json::from_iter(imported(flags, file).lines().map(value)).to_string()
}

#[test]
fn each_clear_spelling_gives_its_number() {
    for (separator, values, numbers) in [
        (',', "2.50/3.1/7/7.0", "[2.5,3.1,7.0,7.0]"),
        (',', "2.5/2.50/-1.5", "[2.5,2.5,-1.5]"),
        (',', "+1.5/2/-0", "[1.5,2.0,-0.0]"),
        (',', "+3/-2", "[3,-2]"),
        (',', "Inf/0.5", r#"["Infinity",0.5]"#),
        (',', "１２．５/\u{2013}3", "[12.5,-3.0]"),
        (',', "\"1,200\"/3.5", "[1200.0,3.5]"),
        (';', "1\u{a0}200/7\u{a0}/\u{a0}/1\u{2019}000", "[1200,7,null,1000]"),
        (',', "\"0,25\"/\"1,5\"/3", "[0.25,1.5,3.0]"),
        (';', "3,4/10,12", "[3.4,10.12]"),
        (';', "1.200/7,5/1 200 300", "[1200.0,7.5,1200300.0]"),
        ('\t', "3,4/1,05", "[3.4,1.05]"),
        ('\t', "3,4/0,25", "[3.4,0.25]"),
    ] {
        assert_eq!(column("", &file_of(separator, values)), numbers, "{values}");
    }
    assert_eq!(column("", "price,x\n2.5,\"1,200\"\n3,7\n"), "[1200,7]");
    assert_eq!(column("", "price\tx\n-2,5\t3,4\n"), "[3.4]");
}

#[test]
fn a_float_printed_with_16_or_17_digits_is_a_float() {
    for text in [
        "0.8163265306122448",
        "0.30000000000000003",
        "-731.55555555555551",
        "9.0000000000000011e-05",
    ] {
        let expected = Json::from_iter([text.parse::<f64>().unwrap()]).to_string();
        assert_eq!(column("", &file_of(',', text)), expected);
        assert_eq!(column("", &format!("{{\"x\":{text}}}")), expected);
    }
}

#[test]
fn codes_and_lists_stay_text() {
    for values in [
        "+47/+46",
        "+47/46",
        "+1.5551234567/2.5",
        "(1)/(2)",
        "555 123 456/555 987 654",
        "10.100.200.100/192.168.100.200",
        "1,2,3/3,4",
        "0.123456789012345678/0.5",
        "9007199254740993.5/0.5",
    ] {
        assert_eq!(
            column("", &file_of('\t', values)),
            Json::from_iter(values.split('/')).to_string()
        );
    }
    let report = Scratch::new().feed("import db t -", file_of(',', "\"1,234.5\"")).ok();
    assert_has(&report, &["x     text  line 2 has \"1,234.5\""]);
}

#[test]
fn a_spelling_with_two_readings_is_refused_until_a_flag_settles_it() {
    for (separator, values, cause, flag, numbers) in [
        (',', "2.1/2.9/2.10", "\"2.1\" on line 2", "--type 'x=float'", "[2.1,2.9,2.1]"),
        ('\t', "4.200/4.20", "\"4.200\" on line 2", "--type 'x=float'", "[4.2,4.2]"),
        ('\t', "1,2/15,16/9", "decimal mark, or be a list", "--decimal ,", "[1.2,15.16,9.0]"),
        ('|', "0,1/2,3", "decimal mark, or be a list", "--decimal ,", "[0.1,2.3]"),
        ('\t', "1,200,300/7", "thousands", "--decimal .", "[1200300,7]"),
        (';', "1 200/7", "thousands", "--decimal ,", "[1200,7]"),
        (',', "(2.25)/7", "negative", "--type 'x=float'", "[-2.25,7.0]"),
        (',', "3-/7", "negative", "--type 'x=integer'", "[-3,7]"),
    ] {
        let file = file_of(separator, values);
        Scratch::new().feed("import db t -", &file).fails(1, &["column 2 (\"x\")", cause, flag]);
        assert_eq!(column(flag, &file), numbers);
        assert_eq!(column("--type x=text", &file), Json::from_iter(values.split('/')).to_string());
    }
    Scratch::new().feed("import db t -", "price;x\n2.5;3,4\n").fails(1, &["--decimal"]);
    Scratch::new().feed("import db t -", file_of(',', "\"101,102\"/7")).fails(1, &["--decimal"]);
}

#[test]
fn an_existing_column_of_floats_settles_versions_and_lists() {
    let scratch = Scratch::new();
    for values in ["0.5", "1.1/1.10", "3,4"] {
        scratch.feed("import db t -", file_of('\t', values)).ok();
    }
    assert_eq!(scratch.count("db t --where 'x IN (0.5, 1.1, 3.4)'"), 4);
}

#[test]
fn a_long_decimal_may_have_a_plus_sign() {
    for (values, numbers) in [
        ("+48.858370/-122.4194155/+122.4194155", "[48.85837,-122.4194155,122.4194155]"),
        ("+0.8163265306/+125000.75", "[0.8163265306,125000.75]"),
        ("+125.000,75/-0,5", "[125000.75,-0.5]"),
    ] {
        assert_eq!(column("", &file_of(';', values)), numbers);
    }
    assert_eq!(column("", &file_of(';', "+47.22334455")), r#"["+47.22334455"]"#);
}

#[test]
fn a_list_between_semicolons_does_not_become_a_float_in_silence() {
    let notes = |flags: &str, values| {
        Scratch::new().feed(&format!("import db t - {flags}"), file_of(';', values)).err
    };
    assert_has(&notes("", "5,6/11,14/8"), &["decimal mark", "\"x\"", "--type"]);
    assert_eq!(notes("", "5,6/0,25"), "");
    assert_eq!(notes("--decimal ,", "5,6"), "");
    assert_eq!(notes("--type x=float", "5,6"), "");
    let beside_lists = Scratch::new().feed("import db t -", "x;y\n5,6;1,2,3\n");
    beside_lists.fails(1, &["column 1 (\"x\")", "decimal mark, or be a list"]);
}
