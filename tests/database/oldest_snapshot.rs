//! What the statistics say of a transaction that has been left open.

use super::*;

#[test]
fn the_oldest_snapshot_is_shown_with_what_it_holds_back() {
    let mut options = small();
    // Their own snapshots would come and go.
    options.background_threads = false;
    let (_directory, database) = open(&options);
    let mut writer = pairs(&database, (0..100).map(|id| (id, 0)));
    let update = |writer: &mut Connection| {
        writer.retrying(|it| it.update_where(&all(), ["value = value + 1"])).unwrap();
    };
    update(&mut writer);
    assert_eq!(database.oldest_snapshot().unwrap(), None);
    assert_eq!(checked_stats(&mut writer).held_versions, 0);

    let [mut first, mut second] = [(); 2].map(|()| database.connect());
    let forgotten = first.begin().unwrap();
    let noticed = database.oldest_snapshot().unwrap().unwrap();
    assert_eq!((noticed.later_writers, noticed.held_versions, noticed.held_file_bytes), (0, 0, 0));
    update(&mut writer);
    let newer = second.begin().unwrap();
    writer.retrying(|it| it.delete_where(&all().filter("id < 10"))).unwrap();
    writer.begin().unwrap().delete_where(&all()).unwrap();
    writer.vacuum().unwrap();
    let oldest = database.oldest_snapshot().unwrap().unwrap();
    assert_eq!((oldest.later_writers, oldest.held_versions), (3, 110));
    assert!(oldest.age > noticed.age);
    let table = checked_stats(&mut writer);
    // Each has a header of 14 bytes, and two integers of 5.
    assert_eq!((table.held_versions, table.held_bytes), (110, 110 * 24));

    drop(forgotten);
    assert_eq!(database.oldest_snapshot().unwrap().unwrap().held_versions, 10);
    assert_eq!(checked_stats(&mut writer).held_versions, 10);
    writer.drop_index("by_id").unwrap();
    let held = database.oldest_snapshot().unwrap().unwrap().held_file_bytes;
    assert_eq!(held, table.indexes[0].pages * 1024);
    drop(newer);
    assert_eq!(database.oldest_snapshot().unwrap(), None);
}

#[test]
fn a_connection_that_begins_again_has_a_new_snapshot_even_if_nothing_has_changed() {
    let mut options = small();
    options.background_threads = false;
    let (_directory, database) = open(&options);
    let mut connection = pairs(&database, [(1, 10)]);
    for _ in 0..2 {
        let _transaction = connection.begin().unwrap();
        let [first, later] = [(); 2].map(|()| database.oldest_snapshot().unwrap().unwrap().age);
        assert!(first.is_zero() && !later.is_zero(), "{first:?}, then {later:?}");
    }
}
