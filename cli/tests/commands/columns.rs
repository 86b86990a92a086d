//! Changing columns, generated ids and defaults, and a query's order, limit and selection.

use super::*;

fn csv(scratch: &Scratch, flags: &str) -> String {
    scratch.run(&format!("query db t --format csv {flags}")).ok().replace('\r', "")
}

#[test]
fn a_column_is_added_renamed_and_dropped() {
    let scratch = Scratch::with_rows(2);
    scratch.run("index db t by_name --on 'upper(name)'").ok();
    scratch.run("column db t add tries integer --default -1").ok();
    scratch.run("column db t rename name 'full name'").ok();
    scratch.run("column db t drop score").ok();
    assert_eq!(csv(&scratch, ""), "id,full name,tries\n0,name 0,-1\n1,name 1,-1\n");
    let plan = scratch.run(r#"query db t --explain --where "upper(\"full name\") = 'X'""#).ok();
    assert_has(&plan, &["by_name"]);

    scratch.run("column db t drop 'full name'").fails(1, &["by_name", "drop the index first"]);
    scratch.run("column db t drop tris").fails(1, &["no column \"tris\"", "tries"]);
    scratch.run("column db t default tries many").fails(1, &["default", "many"]);
    scratch.run("column db t add x decimal").fails(2, &["decimal"]);
    scratch.run("check db").ok();
}

#[test]
fn an_import_generates_ids_and_gives_defaults_to_the_columns_that_it_lacks() {
    let scratch = Scratch::new();
    scratch.feed("import db t - --generate-id id", "task,tries\nmail,1\nprint,2\n").ok();
    scratch.run("column db t default tries 5").ok();
    scratch.feed("import db t -", "task\nscan\n").ok();
    scratch.feed("import db t -", "id,task,tries\n10,fax,\n,call,0\n").ok();
    scratch.feed("import db t -", "{\"task\":\"a\"}\n{\"task\":\"b\",\"tries\":null}\n").ok();
    let rows = "id,task,tries\n1,mail,1\n2,print,2\n3,scan,5\n10,fax,\n11,call,0\n12,a,5\n13,b,\n";
    assert_eq!(csv(&scratch, "--order-by id"), rows);
    scratch.feed("import db t - --generate-id tries", "task\nx\n").fails(1, &["--generate-id"]);
}

#[test]
fn queries_updates_and_deletes_take_an_order_and_a_limit() {
    let scratch = Scratch::with_rows(30);
    let best = "--order-by 'score DESC, id' --limit 2";
    assert_eq!(csv(&scratch, &format!("{best} --select score,id")), "score,id\n9,9\n9,19\n");
    scratch.run(&format!("delete db t --where true {best}")).ok();
    scratch.run(&format!("update db t --set 'score = -1' {best}")).ok();
    assert_eq!(csv(&scratch, "--where 'score < 0' --order-by -id --select id"), "id\n29\n8\n");
    assert_eq!(scratch.count("db t --limit 100"), 28);
    scratch.run("query db t --select nam").fails(1, &["no column \"nam\"", "name"]);
    scratch.run("query db t --order-by 2").fails(1, &["must read a column"]);
}
