//! Tests that need access to the pages themselves. They check where a split falls, and break each
//! rule of the structure check on purpose, in pages whose checksums stay valid.

use super::node::{FIRST, Node, NodeHeader, NodeState};
use super::tuple::{self, Bound, Tuple};
use super::{BTree, BTreeEntry, BTreeHandle, BuildOptions, Direction, Span, TreeEdit, build};
use crate::buffer::{Latched, PageWrite, Session};
use crate::config::Config;
use crate::damage::Rule;
use crate::error::Error;
use crate::page::{FileId, PageNumber};
use crate::rank;
use crate::recovery::Engine;
use crate::sortable::push_integer;
use crate::testing::open_engine;

// The pages of the tree that `broken_by` builds, which has the keys 0 to 8, three to a leaf.
const ROOT: u32 = 1;
const LEAVES: [u32; 3] = [2, 3, 4];

fn key_of(number: i64) -> Vec<u8> {
    let mut key = Vec::new();
    push_integer(&mut key, number);
    key
}

fn at(key: i64) -> Bound {
    Bound { key: key_of(key).into(), row: 0 }
}

/// Builds a tree with the keys `0..count`.
fn built(engine: &Engine, file: FileId, options: &BuildOptions, count: i64) -> BTreeHandle {
    let entries = (0..count).map(|n| Ok(BTreeEntry::new(key_of(n), 0, [])));
    build(&engine.pool, file, options, entries, &|| Ok(())).unwrap();
    BTreeHandle::new(BTree::open(&engine.pool, &engine.horizon, file).unwrap().unwrap().into())
}

/// Applies `edit` to one page of a sound tree, and returns the rules that the check finds broken.
/// It also asserts that scans of the damaged tree terminate, whatever they return.
fn broken_by(page: u32, edit: &TreeEdit<'_>) -> Vec<Rule> {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Config::default());
    let options = BuildOptions { fillfactor: 100, items_per_node: 3, ..BuildOptions::default() };
    let tree = built(&engine, FileId(1), &options, 9);
    assert_eq!(tree.check().unwrap().1, []);

    let session = Session::new(engine.pool.clone());
    let id = FileId(1).page(PageNumber(page));
    let page = if page > LEAVES[2] {
        session.latch_for_overwrite(id, rank::NEW_PAGE)
    } else {
        PageWrite::latch(&session, id, rank::NEW_PAGE)
    };
    session.change().edit(&mut page.unwrap(), edit).apply_and_log().unwrap();
    for direction in [Direction::Forward, Direction::Backward] {
        let mut span = Span::new(&[], None);
        let mut leaves = (0..100).map(|_| tree.read_leaf(&mut span, direction, &mut |_, _| ()));
        let end = leaves.find(|has_more| !matches!(has_more, Ok(true)));
        assert!(matches!(end, Some(Ok(false) | Err(Error::Damaged(_)))), "{end:?}");
    }
    tree.check().unwrap().1.iter().map(|damage| damage.rule).collect()
}

fn replacing(page: u32, place: u16, tuple: Option<Tuple>) -> Vec<Rule> {
    broken_by(page, &TreeEdit::Splice { place, count: 1, items: &tuple::encode(&tuple) })
}

#[test]
fn entries_must_be_in_order_and_in_range() {
    for (place, key) in [(2, 3), (1, 2), (3, 6)] {
        assert_eq!(
            replacing(LEAVES[1], place, Some(Tuple::of_bound(at(key)))),
            [Rule::EntryInPlace]
        );
    }
}

#[test]
fn high_keys_and_downlinks_must_agree() {
    assert_eq!(replacing(LEAVES[0], 0, Some(Tuple::of_bound(at(4)))), [Rule::DownlinksMatch]);
    assert_eq!(replacing(ROOT, 2, None), [Rule::DownlinksMatch]);
    assert_eq!(
        replacing(ROOT, 2, Some(Tuple::downlink(at(3), PageNumber(ROOT)))),
        [Rule::DownlinksMatch, Rule::OneOwner]
    );
    assert_eq!(replacing(ROOT, 2, Some(Tuple::of_bound(at(3)))), [Rule::PageLayout]);
}

#[test]
fn a_level_must_be_one_chain() {
    let linking = |leaf: usize, right: Option<u32>| {
        broken_by(
            LEAVES[leaf],
            &TreeEdit::SetHeader(NodeHeader::new(0, right.map(PageNumber), NodeState::Live)),
        )
    };
    assert_eq!(linking(0, None), [Rule::SiblingsLinked]);
    assert_eq!(linking(0, Some(LEAVES[2])), [Rule::DownlinksMatch]);
    assert_eq!(linking(1, Some(LEAVES[0])), [Rule::DownlinksMatch]);
    assert_eq!(
        broken_by(LEAVES[2], &TreeEdit::SetHeader(NodeHeader::new(1, None, NodeState::Live))),
        [Rule::OneOwner]
    );
}

#[test]
fn a_page_outside_the_tree_must_be_free() {
    let items = &tuple::encode([&Tuple::of_bound(Bound::default())]);
    let stray = |state| {
        broken_by(5, &TreeEdit::WriteNode { header: NodeHeader::new(0, None, state), items })
    };
    assert_eq!(
        (stray(NodeState::Live), stray(NodeState::Spare)),
        (vec![Rule::NoLeakedPage], vec![])
    );
}

/// Both cuts between different keys are too far from the middle for the random choice. The later
/// cut is a little nearer, so it must be chosen every time.
#[test]
fn a_split_among_duplicates_is_not_random() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open_engine(&directory, Config { page_size: 1024, ..Config::default() });
    let session = Session::new(engine.pool.clone());
    for id in 1..30 {
        let tree = built(&engine, FileId(id), &BuildOptions::default(), 0);
        for (key, rows) in [(2, 6), (1, 10), (0, 5)] {
            for row in 0..rows {
                tree.insert(&key_of(key), row.into(), &[row; 33], Default::default()).unwrap();
            }
        }
        let root = PageWrite::latch(&session, FileId(id).page(PageNumber(ROOT)), rank::TREE_ROOT);
        let root = Node::of(root.unwrap(), 0).unwrap();
        assert_eq!((root.header.level, root.item(FIRST + 1).unwrap().bound()), (1, at(2)));
    }
}
