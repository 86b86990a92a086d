//! Tables against a model, through vacuum, crashes and a standby; and what an update evaluates.

use std::cell::RefCell;

use latchwork::{Index, Options, Query, Table, Type};
use latchwork_harness::SimDisk;
use latchwork_mutants::seeded::test_in_copy;
use latchwork_proptests::tables::{Machine, Reached, Setting, Step};
use latchwork_proptests::{arm, open_database, seeded_runner};
use proptest::collection::vec;

fn run(cases: u32) -> Result<Reached, String> {
    let reached = RefCell::new(Reached::default());
    let strategy = (Setting::strategy(), vec(Step::strategy(), 0..50));
    let outcome = seeded_runner(cases).run(&strategy, |(setting, steps)| {
        Machine::new(&setting, &mut reached.borrow_mut()).run(&steps);
        Ok(())
    });
    outcome.map(|()| reached.into_inner()).map_err(|failure| failure.to_string())
}

#[test]
fn every_query_agrees_by_index_by_scan_on_the_standby_and_in_the_model() {
    let reached = run(96).unwrap_or_else(|failure| panic!("{failure}"));
    println!("{reached:?}");
    assert_eq!(reached.indexes_used.len(), 11, "{reached:?}");
    let counts = [
        reached.heap_only_updates,
        reached.other_updates,
        reached.commits_lost_to_a_crash,
        reached.standby_snapshots_served,
        reached.standby_snapshots_refused,
    ];
    assert!(counts.iter().all(|&count| count >= 5), "{reached:?}");
}

#[test]
fn the_property_catches_seeded_bugs() {
    let strategy = (Setting::strategy(), vec(Step::strategy(), 0..50));
    let bugs = [
        "heap/predicate-ignored",
        "heap/included-column-ignored",
        "heap/null-taken-as-unchanged",
        "txn/horizon-ignores-readers",
        "txn/unfinished-taken-as-committed",
        "standby/pruning-unnoticed",
    ];
    test_in_copy(env!("CARGO_CRATE_NAME"), &bugs, |bug| {
        arm(bug);
        let mut runner = seeded_runner(0);
        let is_caught = (0..400).any(|_| {
            let tree = proptest::strategy::Strategy::new_tree(&strategy, &mut runner).unwrap();
            let (setting, steps) = proptest::strategy::ValueTree::current(&tree);
            std::panic::catch_unwind(|| Machine::new(&setting, &mut Reached::default()).run(&steps))
                .is_err()
        });
        assert!(is_caught, "{bug} was missed");
    });
}

#[test]
fn an_update_evaluates_only_the_indexes_that_read_a_changed_column() {
    let mut connection = open_database(SimDisk::default(), &Options::default()).unwrap().connect();
    let table = ('a'..='i').fold(Table::new("t"), |table, name| table.column(name, Type::Integer));
    connection.create_table(&table.fillfactor(10)).unwrap();
    for key in ["a", "b", "c", "d", "e / 10", "f / 10", "g / 10", "h / 10"] {
        connection.create_index("t", &Index::btree(format!("on {key}")).on(key)).unwrap();
    }
    connection
        .retrying(|it| (0..100).try_for_each(|_| it.insert("t", (0, 0, 0, 0, 0, 0, 0, 0, 0))))
        .unwrap();
    let mut evaluations_a_row = |assignments: &[&str]| {
        let before = connection.executor.index_evaluations();
        let updated =
            connection.retrying(|it| it.update_where(&Query::new("t"), assignments)).unwrap();
        ((connection.executor.index_evaluations() - before) as f64 / 100.0, updated.heap_only)
    };
    assert_eq!(evaluations_a_row(&["i = i + 1"]), (0.0, 100));
    assert_eq!(evaluations_a_row(&["a = a", "e = e", "f = f + 0"]), (0.0, 100));
    // The old row and the new, for the one index.
    assert_eq!(evaluations_a_row(&["e = e + 1"]), (2.0, 100));
    // A new root needs an entry in each of the other seven too.
    assert_eq!(evaluations_a_row(&["a = a + 1"]), (2.0 + 7.0, 0));
}
