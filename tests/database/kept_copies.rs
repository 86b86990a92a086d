//! A connection that lives long finds rows by its own sketches of a tree, however that changes.

use std::collections::BTreeSet;

use latchwork::{Index, Query, Table, Type};

use crate::{open, small};

#[test]
fn a_long_lived_reader_follows_a_tree_that_grows_empties_and_grows_elsewhere() {
    let (_directory, database) = open(&small().pool_bytes(4 << 20));
    let mut writer = database.connect();
    let mut reader = database.connect();
    writer.create_table(&Table::new("test").column("name", Type::Text)).unwrap();
    writer.create_index("test", &Index::btree("by_name").on("name").unique()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut held = BTreeSet::new();
    let prefixes = ["b", "a long prefix that many keys share ", "a long", "c"];
    for prefix in prefixes {
        let mut name = |prefix| format!("{prefix}{}", random.u16(..9000));
        let new =
            Vec::from_iter((0..6000).map(|_| name(prefix)).filter(|it| held.insert(it.clone())));
        writer.retrying(|it| it.insert_all("test", &new)).unwrap();
        for name in prefixes.repeat(3000).into_iter().map(&mut name) {
            let found = reader.begin().unwrap().get("by_name", &name).unwrap();
            assert_eq!(found.is_some(), held.contains(&name), "{name}");
        }
        let doomed = Query::new("test").filter("name > $1").bind(format!("{prefix}3"));
        writer.retrying(|it| it.delete_where(&doomed)).unwrap();
        held.retain(|name| *name <= format!("{prefix}3"));
        writer.vacuum().unwrap();
    }
    assert_eq!(reader.check().unwrap(), []);
}
