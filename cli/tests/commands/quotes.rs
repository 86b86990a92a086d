//! Quotes that enclose a cell, and quotes that are only text.

use crate::Scratch;
use crate::import::imported;

#[test]
fn stray_quotes_do_not_join_rows() {
    for (file, place, rows) in [
        ("n\tsaid\n1\t\"Wait\n2\tno\n3\tgo\"\n4\tend\n", "line 2, column 2", 4),
        ("n,size\r\n1,small\r\n2,\"big\r\n\r\n3,12\"", "line 3, column 2", 3),
        ("who;town;n\nAl;\";1\nBo;\";2\n", "line 2, column 2", 2),
        ("said,who\n\"Wait,Al\ngo\",Bo\n", "line 2, column 1", 2),
        ("n, said\n1, \"Wait\n2, go\"\n", "line 2, column 2", 2),
        ("n\tsaid\n1\t\"Wait\nNA\tgo\"\n", "line 2, column 2", 2),
        ("n\tsaid\n1\t\"Wait\n2\t\"\"\n3\tgo\"\n", "line 2, column 2", 3),
        ("n\ta\tb\n1\t\"x\ty\n2\tx\ty\"\n", "line 2, column 3", 2),
    ] {
        Scratch::new().feed("import db t -", file).fails(1, &[place, "quote", "--no-quotes"]);
        assert_eq!(imported("--no-quotes", file).lines().count(), rows, "{file}");
    }
    let one_cell = imported("--quotes", "n,text\n1,\"a\n2,b\"\n");
    assert_eq!(one_cell, "{\"n\":1,\"text\":\"a\\n2,b\"}\n");
}

#[test]
fn a_cell_may_have_line_breaks_separators_and_spaces_around_its_quotes() {
    for (file, row) in [
        ("a,b\nAl,\"1 High St\nLeeds, UK\"", r#"{"a":"Al","b":"1 High St\nLeeds, UK"}"#),
        ("a,b\n1,\"x\ny,z\"", r#"{"a":1,"b":"x\ny,z"}"#),
        ("a,b\nw,\"x\ny,\"\"z\"\"\"", r#"{"a":"w","b":"x\ny,\"z\""}"#),
        ("a\tb\n1\t\"x\r\n\r\ny\"\r\n", r#"{"a":1,"b":"x\r\n\r\ny"}"#),
        ("a,b\n  \"x, \"  ,5\" nail", r#"{"a":"x, ","b":"5\" nail"}"#),
    ] {
        assert_eq!(imported("", file).trim_end(), row);
    }
}

#[test]
fn text_after_a_closing_quote_is_refused_however_it_ends() {
    for cell in [r#""x"y"#, r#""x"y""#, r#""x" "y""#, r#"""é"#, r#""x\"y\"""#] {
        let outcome = Scratch::new().feed("import db t -", format!("a,b\n1,{cell}\n"));
        outcome.fails(1, &["line 2, column 2", "closing quote"]);
    }
}

#[test]
fn quotes_that_join_the_lines_of_one_column_are_pointed_out() {
    let file = "said\n\"Wait\nno\ngo\"\nEnd\n";
    let words = ["line 2", "line 4", "--no-quotes"];
    Scratch::new().feed("import db t - --format tsv", file).fails(1, &words);
    // `query` writes such a file for a cell of three lines.
    Scratch::new().feed("import db t -", file).fails(0, &words);
    assert_eq!(Scratch::new().feed("import db t - --quotes", file).err, "");
    assert_eq!(imported("--no-quotes", file).lines().count(), 4);
}
