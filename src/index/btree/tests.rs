//! What needs the pages themselves: where a split falls, and each rule of the structure check,
//! broken on purpose with a good checksum.

use super::node::{FIRST, Header, Node, State};
use super::tuple::{self, Bound, Tuple};
use super::{BTreeOptions, Direction, Entry, Fill, Key, TreeEdit};
use crate::buffer::{Latched, PageWrite, Session};
use crate::page::{FileId, PageNumber};
use crate::{Durability, Error, Options, Rule, Store, rank};

// Keys 0 to 8, three to a leaf.
const ROOT: u32 = 1;
const LEAVES: [u32; 3] = [2, 3, 4];

fn at(key: i64) -> Bound {
    Bound { key: Key::new().integer(key).0.into(), row: 0 }
}

/// The rules that the check finds broken after `edit`. Scans must end, whatever they return.
fn broken_by(page: u32, edit: &TreeEdit<'_>) -> Vec<Rule> {
    let directory = tempfile::tempdir().unwrap();
    let store =
        Store::open(&directory, &Options::default().durability(Durability::Buffered)).unwrap();
    let mut options = BTreeOptions::default().fillfactor(100).fill(Fill::Even);
    options.items_per_node = 3;
    let mut tree = store
        .create_btree(1, &options, (0..9).map(|n| Entry::new(Key::new().integer(n), 0, [])))
        .unwrap();
    assert_eq!(tree.check().unwrap().1, []);

    let session = Session::new(store.shared.engine.pool.clone());
    let id = FileId(1).page(PageNumber(page));
    let page = if page > LEAVES[2] {
        session.overwrite(id, rank::NEW_PAGE)
    } else {
        PageWrite::latch(&session, id, rank::NEW_PAGE)
    };
    session.change().edit(&mut page.unwrap(), edit).commit().unwrap();
    for direction in [Direction::Forward, Direction::Backward] {
        let outcomes: Vec<_> = tree.connect().scan(.., direction).take(100).collect();
        assert!(
            outcomes.len() < 100
                && outcomes.iter().all(|outcome| matches!(outcome, Ok(_) | Err(Error::Damaged(_))))
        );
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
            &TreeEdit::SetHeader(Header::new(0, right.map(PageNumber), State::Live)),
        )
    };
    assert_eq!(linking(0, None), [Rule::SiblingsLinked]);
    assert_eq!(linking(0, Some(LEAVES[2])), [Rule::DownlinksMatch]);
    assert_eq!(linking(1, Some(LEAVES[0])), [Rule::DownlinksMatch]);
    assert_eq!(
        broken_by(LEAVES[2], &TreeEdit::SetHeader(Header::new(1, None, State::Live))),
        [Rule::OneOwner]
    );
}

#[test]
fn a_page_outside_the_tree_must_be_free() {
    let items = &tuple::encode([&Tuple::of_bound(Bound::default())]);
    let stray =
        |state| broken_by(5, &TreeEdit::WriteNode { header: Header::new(0, None, state), items });
    assert_eq!((stray(State::Live), stray(State::Spare)), (vec![Rule::NoLeakedPage], vec![]));
}

/// Both cuts between keys are outside the balance interval, and the later is a little nearer.
#[test]
fn a_split_among_duplicates_is_not_random() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options::default().page_size(1024).durability(Durability::Buffered);
    let store = Store::open(&directory, &options).unwrap();
    let session = Session::new(store.shared.engine.pool.clone());
    for id in 1..30 {
        let mut connection =
            store.create_btree(id, &BTreeOptions::default(), []).unwrap().connect();
        for (key, rows) in [(2, 6), (1, 10), (0, 5)] {
            for row in 0..rows {
                connection.insert(&Key::new().integer(key), row.into(), &[row; 33]).unwrap();
            }
        }
        let root = PageWrite::latch(&session, FileId(id).page(PageNumber(ROOT)), rank::TREE_ROOT);
        let root = Node::of(root.unwrap(), 0).unwrap();
        assert_eq!((root.header.level, root.item(FIRST + 1).unwrap().bound()), (1, at(2)));
    }
}
