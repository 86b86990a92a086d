//! Each kind of index against a `BTreeMap`, alone and with a standby and crashes.

use std::cell::RefCell;

use latchwork_mutants::seeded::test_in_copy;
use latchwork_proptests::{Kind, Pair, Redone, Setting, Step, hash_kind, seeded_runner, tree_kind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestError;

type Case = (Setting, Vec<Step>);

fn check_alone(cases: u32, kind: impl Strategy<Value = Kind>, most_inserts: u32) {
    let strategy = (Setting::strategy(kind), vec(Step::on_one_database(most_inserts), 0..40));
    seeded_runner(cases)
        .run(&strategy, |(setting, steps)| {
            Pair::new(&setting, false).run(&steps);
            Ok(())
        })
        .unwrap();
}

#[test]
fn tiny_pages_match_the_model() {
    check_alone(128, hash_kind(1..5u32), 12);
    check_alone(128, tree_kind(3..6u16), 12);
}

#[test]
fn full_pages_of_every_size_match_the_model() {
    check_alone(32, hash_kind(Just(u32::MAX)), 1500);
    check_alone(16, tree_kind(Just(u16::MAX)), 1500);
}

fn check_with_standby(kind: impl Strategy<Value = Kind>) -> Result<Redone, TestError<Case>> {
    let redone = RefCell::new(Redone::new());
    let strategy = (Setting::strategy(kind), vec(Step::with_crashes_and_a_standby(), 0..50));
    seeded_runner(128).run(&strategy, |(setting, steps)| {
        let mut pair = Pair::new(&setting, true);
        pair.run(&steps);
        redone.borrow_mut().append(&mut pair.redone);
        Ok(())
    })?;
    Ok(redone.into_inner())
}

#[test]
fn a_standby_equals_its_primary_at_every_record() {
    let redone = check_with_standby(hash_kind(1..4u32)).unwrap();
    let every_kind = "AddBucket AddCount AddSlots BeginEpoch Checkpoint ClaimBit FormatBitmap FormatBucket \
        FormatMeta FormatOverflow FreeBits Insert Recount Remove RemoveFile SetNext SetSplit";
    assert_eq!(
        Vec::from_iter(redone).join(" "),
        every_kind,
        "each must be redone without an image"
    );
}

#[test]
fn a_standby_of_a_tree_equals_its_primary_at_every_record() {
    let redone = check_with_standby(tree_kind(3..5u16)).unwrap();
    let every_kind =
        "BeginEpoch Checkpoint RemoveFile ReuseNode SetHeader Splice WriteMeta WriteNode";
    assert_eq!(
        Vec::from_iter(redone).join(" "),
        every_kind,
        "each must be redone without an image"
    );
}

#[test]
fn the_standby_property_catches_and_shrinks_seeded_bugs() {
    let bugs = ["hash/count-delta-not-logged", "hash/pending-count-lost", "wal/no-page-image"];
    test_in_copy(env!("CARGO_CRATE_NAME"), &bugs, |bug| {
        latchwork_proptests::arm(bug);
        let Err(TestError::Fail(_, (_, steps))) = check_with_standby(hash_kind(1..4u32)) else {
            panic!("{bug} was missed")
        };
        assert!(steps.len() <= 6, "{bug} shrank only to {steps:?}");
    });
}
