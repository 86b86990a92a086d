//! Which lines of a file are its header, which are rows, and which are neither.

use crate::import::imported;
use crate::{Scratch, assert_has};

#[test]
fn a_first_row_is_not_taken_for_a_header() {
    for file in [
        "pear,green,4\nplum,red,12\n",
        "pear,green,4\n",
        "pear,1,2,3,4\nplum,5,6,7,8\n",
        "pear,,0.5\nplum,red,NA\nfig,blue,2\n",
        "pear,,0.5\nplum,red,unknown\nfig,blue,2\nlime,green,3\n",
        "pear,,green\nplum,NA,red\nfig,2,blue\n",
        "pear,n/a\nplum,3\n",
        "pear;$4\nplum;$0.50\n",
        "2024-01-02,rain\n2024-01-13,sun\n",
        "Al,5 Jan 2024\nBo,17 Feb 2023\n",
        "Al\tal@example.com\nBo\tbo@example.com\n",
        "Al,true\nBo,false\n",
        "SKU-1,bolt\nSKU-20,nut\n",
        "Al,1950,1955\nBo,1961,2020\nCy,NA,\n",
        "Al,2000,1800\nBo,3500,900\n",
        "Al,Leeds\nBo,York\nCy,Leeds\n",
        "\"Al\",\"31\"\n\"Bo\",\"40\"\n",
    ] {
        Scratch::new().feed("import db t -", file).fails(1, &["line 1", "--no-header"]);
        assert_eq!(imported("--no-header", file).lines().count(), file.lines().count(), "{file}");
    }
    let titled = imported("--no-header --skip-line 1", "Fruit\npear;4\n");
    assert_eq!(titled, "{\"column_1\":\"pear\",\"column_2\":4}\n");
}

#[test]
fn a_header_may_have_years_dates_and_numbers() {
    for (file, row) in [
        ("Land,2023,2024\nPeru,950,7", r#"{"Land":"Peru","2023":950,"2024":7}"#),
        ("Land,2024\nPeru,34000000", r#"{"Land":"Peru","2024":34000000}"#),
        ("Land,1/22/20\nPeru,3", r#"{"Land":"Peru","1/22/20":3}"#),
        ("name,1,2\nAl,4,5", r#"{"name":"Al","1":4,"2":5}"#),
        (",0,1\nx,4,5", r#"{"column_1":"x","0":4,"1":5}"#),
        ("a,\"7\"\nx,4", r#"{"a":"x","7":4}"#),
        ("col1,col2\nval1,val2", r#"{"col1":"val1","col2":"val2"}"#),
        ("key,n\nkey,1", r#"{"key":"key","n":1}"#),
    ] {
        assert_eq!(imported("", file).trim_end(), row);
    }
}

#[test]
fn a_repeated_heading_is_renamed_and_appends_to_the_same_column() {
    let scratch = Scratch::new();
    let file = "n,note,note,note_2,note\n1,a,b,c,d\n";
    let notes = scratch.feed("import db t -", file).err;
    assert_has(&notes, &["column 3 repeats the name \"note\"", "\"note_3\"", "\"note_4\""]);
    scratch.feed("import db t -", file).ok();
    let row = "{\"n\":1,\"note\":\"a\",\"note_3\":\"b\",\"note_2\":\"c\",\"note_4\":\"d\"}\n";
    assert_eq!(scratch.rows("db t"), row.repeat(2));
}

#[test]
fn the_headers_of_files_joined_end_to_end_are_skipped() {
    let rows = imported("", "\u{feff}n,a\n1,x\n\u{feff}n,a\n2,y\n");
    assert_eq!(rows, "{\"n\":1,\"a\":\"x\"}\n{\"n\":2,\"a\":\"y\"}\n");
    assert_eq!(imported("", "n\nn\n\"1\"\n"), "{\"n\":\"n\"}\n{\"n\":\"1\"}\n");
}

#[test]
fn a_line_that_may_not_be_a_row_is_skipped_or_kept_by_choice() {
    for (file, line) in [
        ("item,mass\n,kg\npear,1\nplum,2\n", 2),
        ("item,mass,size\nname,kg,cm\npear,1,2\n", 2),
        ("Details,Values\nitem,mass\npear,1\nplum,2\nfig,3\n", 2),
        ("| item | kind |\n|---|:--|\n| pear | fruit |\n", 2),
        ("item,kind\npear,fruit\nitem,kind\nleek,greens\n", 3),
        ("item,mass\npear,1.5\nplum,2\nTotal,3.5\n", 4),
        ("id,mass\n1,5\nTOTAL:,9\n", 3),
        ("item,mass\npear,1\nSource: the grocer,\n", 3),
        ("id,mass\n1,1\nPrinted on Monday,\n", 3),
    ] {
        let [skip, keep] = ["skip", "keep"].map(|verb| format!("--{verb}-line {line}"));
        Scratch::new().feed("import db t -", file).fails(1, &[&skip, &keep]);
        let counts = [skip, keep].map(|flag| imported(&flag, file).lines().count());
        assert_eq!(counts, [2, 1].map(|others| file.lines().count() - others), "{file}");
    }
    for file in ["firm,n\nBP,2\nShell,9\nTotal,3\n", "who,a,b\nAl,ill,ill\nBo,1,2\nCy,3,4\n"] {
        assert_eq!(imported("", file).lines().count(), 3, "{file}");
    }
}

#[test]
fn a_title_as_wide_as_the_table_is_not_taken_for_its_header() {
    for (file, line) in [
        ("Printed:,Monday\nitem,mass\npear,1\n", 2),
        ("Shop,North\nClerk,Al\n\nitem,mass\npear,1\n", 4),
        ("Fruit in stock\n\nitem\npear\n", 3),
    ] {
        let flag = format!("--header-line {line}");
        Scratch::new().feed("import db t -", file).fails(1, &[&flag]);
        assert_has(&imported(&flag, file), &["{\"item\":\"pear\""]);
    }
}

#[test]
fn an_unusual_separator_is_pointed_out() {
    for file in ["n item\n1 pear\n2 plum\n", "n    item\n10   pear\n", "n:item\n1:pear\n"] {
        Scratch::new().feed("import db t -", file).fails(1, &["line 1", "--separator"]);
    }
    assert_has(&imported("", "room name\nRoom 1\nRoom 2\n"), &[r#"{"room name":"Room 2"}"#]);
}

#[test]
fn spaces_that_align_a_whole_table_are_not_part_of_its_cells() {
    for file in ["item  , kind\npear  ,   fruit \n", "\"item\", \"kind\"\npear, fruit\n"] {
        assert_eq!(imported("", file), "{\"item\":\"pear\",\"kind\":\"fruit\"}\n");
    }
    assert_eq!(imported("", "a,b\nx , y\n"), "{\"a\":\"x \",\"b\":\" y\"}\n");
}

#[test]
fn a_first_row_of_text_is_known_by_its_likeness_to_the_rest() {
    for file in [
        "/opt/tool,big\n/srv/site,small\n",
        "C:\\work\\plan,old\nC:\\home,new\n",
        "pear.png,fruit\nleek.png,greens\n",
        "example.com,Shop\nexample.org,Club\nmail.example.com,Post\n",
        "Al,@al\nBo,@bo\n",
        "Al,Yes\nBo,No\n",
        "Al,7 Mill Lane\nBo,Flat 3\nCy,12b The Green\n",
        "good\tThe soup was hot and cheap.\nbad\tWe waited for an hour!\n",
    ] {
        Scratch::new().feed("import db t -", file).fails(1, &["line 1", "--no-header"]);
    }
    for file in [
        "file.name,Kind\npear.png,Fruit\n",
        "Town/State,No\nAustin/TX,A\n",
        "Who,1st choice\nAl,Room 1\nBo,Room 2\n",
        "Who,Address 1\nBo,Flat 3\nCy,12b The Green\n",
        "Age,Tell us about your meal.\n31,The soup was hot and cheap.\n",
    ] {
        assert_eq!(imported("", file).lines().count(), file.lines().count() - 1, "{file}");
    }
}

#[test]
fn a_header_that_nothing_confirms_is_pointed_out() {
    let scratch = Scratch::new();
    let file = "Al,Leeds\nBo,York\n";
    let words = ["line 1", "\"Al\", \"Leeds\"", "--no-header"];
    assert_has(&scratch.feed("import db t -", file).err, &words);
    assert_has(&scratch.feed("import db t - --columns Al,Leeds", file).err, &words);
    assert_eq!(scratch.feed("import db t -", file).err, "");
    for (flags, file) in [("--header-line 1", file), ("", "Who,Age\nAl,3\n"), ("", "who\nAl\n")] {
        assert_eq!(Scratch::new().feed(&format!("import db t - {flags}"), file).err, "");
    }
}

#[test]
fn a_stray_line_is_shown() {
    let outcome = Scratch::new().feed("import db t -", "a,b\n1,2\n# checked\n3,4\n");
    outcome.fails(1, &["line 3", "\"# checked\"", "--skip-line"]);
}
