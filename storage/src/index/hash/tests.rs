//! Tests that break each rule of the structure check on purpose, in pages whose checksums stay
//! valid.

use zerocopy::little_endian::U16;

use super::cells::{HashCode, HashEntry};
use super::chain::{ChainHeader, Split, SplitState};
use super::{HashEdit, HashHandle, HashIndex, HashShape};
use crate::buffer::{Latched, PageWrite, Session};
use crate::config::Config;
use crate::damage::Rule;
use crate::error::Error;
use crate::heap::RowId;
use crate::page::{FileId, PageNumber};
use crate::rank;
use crate::testing::open_engine;

// The pages of the index that `broken_by` builds: two buckets, a bitmap page, and a chain from
// bucket 0 through pages 5 and 4. Page 6 is free.
const BUCKET_0: u32 = 1;
const BUCKET_1: u32 = 2;
const BITMAP: u32 = 3;
const LAST: u32 = 4;
const FRONT: u32 = 5;

/// Applies `edit` to one page of a sound index. Returns the rules that the check finds broken, and
/// the broken rule that a lookup reports, if any.
fn broken_by(page: u32, edit: HashEdit<'_>) -> (Vec<Rule>, Option<Rule>) {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Config::default());
    let shape =
        HashShape { entries_per_page: 1, ffactor: Some(9), extension: 3, ..HashShape::new(75, 0) };
    HashIndex::create(&engine.pool, FileId(1), &shape).unwrap();
    let index = HashIndex::open(&engine.pool, FileId(1), Default::default(), engine.last_crash());
    let mut handle = HashHandle::new(index.unwrap().unwrap().into());
    handle.operation().split_while_due(2).unwrap();
    (0..3).for_each(|row| handle.insert(HashCode(0), RowId(row)).unwrap());
    assert_eq!(handle.check(|| Some(0), &mut drop).unwrap(), []);

    let session = Session::new(engine.pool.clone());
    let mut page =
        PageWrite::latch(&session, FileId(1).page(PageNumber(page)), rank::NEW_PAGE).unwrap();
    session.change().edit(&mut page, &edit).apply_and_log().unwrap();
    drop(page);
    let lookup = handle.lookup(HashCode(0), &mut |_| ()).err().map(|error| match error {
        Error::Damaged(damage) => damage.rule,
        other => panic!("{other}"),
    });
    (
        handle.check(|| Some(0), &mut drop).unwrap().iter().map(|damage| damage.rule).collect(),
        lookup,
    )
}

#[test]
fn bad_links_are_errors_and_never_loops() {
    for (from, to, rule) in [
        (LAST, FRONT, Rule::ChainEnds),
        (LAST, BUCKET_0, Rule::OneOwner),
        (LAST, BITMAP, Rule::OneOwner),
        (LAST, 6, Rule::PageExists),
        (LAST, 9999, Rule::PageExists),
    ] {
        assert_eq!(
            broken_by(from, HashEdit::SetNext(PageNumber(to))),
            (vec![rule], Some(rule)),
            "to {to}"
        );
    }
    assert_eq!(broken_by(BUCKET_1, HashEdit::SetNext(PageNumber(LAST))).0, [Rule::OneOwner]);
    assert_eq!(
        broken_by(FRONT, HashEdit::FormatBucket(ChainHeader::of_first_bucket(), 1)).0,
        [Rule::OneOwner]
    );
}

#[test]
fn the_bitmap_must_match_the_chains() {
    assert_eq!(broken_by(BITMAP, HashEdit::ClaimBit(3)).0, [Rule::NoLeakedPage]);
    for first in [0, 1, 4] {
        assert_eq!(
            broken_by(BITMAP, HashEdit::FreeBits { first, count: 1 }).0,
            [Rule::FreeMeansUnused]
        );
    }
    assert_eq!(
        broken_by(FRONT, HashEdit::SetNext(PageNumber(0))).0,
        [Rule::NoLeakedPage, Rule::CountMatches]
    );
}

#[test]
fn entries_must_be_in_place_and_counted() {
    let stray = [HashEntry::new(HashCode(2), RowId(0))];
    assert_eq!(
        broken_by(BUCKET_1, HashEdit::Insert(&stray)).0,
        [Rule::EntryInPlace, Rule::CountMatches]
    );
    assert_eq!(broken_by(LAST, HashEdit::Remove(&[U16::ZERO])).0, [Rule::CountMatches]);
}

#[test]
fn depths_and_split_states_must_agree() {
    let draining = Split::Draining { into: PageNumber(BUCKET_1) };
    for state in [SplitState::new(2, Split::None), SplitState::new(1, draining)] {
        assert_eq!(broken_by(BUCKET_0, HashEdit::SetSplit(state)).0, [Rule::SplitConsistent]);
    }
    let too_deep = HashEdit::SetSplit(SplitState::new(40, Split::None));
    assert_eq!(broken_by(BUCKET_0, too_deep), (vec![Rule::PageLayout], Some(Rule::PageLayout)));
}

/// The expected value is the one that the xxHash specification's test vectors give for empty input.
#[test]
fn the_hash_function_is_xxh3() {
    assert_eq!(HashCode::of(0, b""), HashCode(0x2d06_8005_38d3_94c2_u64 as u32));
}
