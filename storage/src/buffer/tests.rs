//! Single-threaded tests of the pool: exhaustion, the clock sweep, invalidation, read-ahead, and a
//! panic in the middle of a change.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork_facade::sync::unmodelled::Arc;

use super::{Edit, Latched, PageRead, PageWrite, Session};
use crate::config::Config;
use crate::error::Error;
use crate::page::{FileId, Page, PageId, PageKind, PageNumber};
use crate::rank;
use crate::recovery::Engine;
use crate::testing::open_engine;

const FRAMES: u32 = 16;

fn id(number: u32) -> PageId {
    FileId(9).page(PageNumber(number))
}

enum TestEdit {
    Format,
    PanicHalfway,
}

impl Edit for TestEdit {
    fn encode(&self, _: &mut Vec<u8>) {}

    fn formats(&self) -> bool {
        matches!(self, Self::Format)
    }

    fn apply(&self, page: &mut Page) -> Option<()> {
        match self {
            Self::Format => page.format(PageKind::HashBucket, 0),
            Self::PanicHalfway => page.insert(0, 1, b"half").map(|()| panic!("halfway"))?,
        }
        Some(())
    }
}

fn open(directory: &tempfile::TempDir) -> (Engine, Session) {
    let config =
        Config { page_size: 1024, pool_bytes: FRAMES as usize * 1024, ..Config::default() };
    let engine = open_engine(directory, config);
    let session = Session::new(Arc::clone(&engine.pool));
    (engine, session)
}

fn with_pages(directory: &tempfile::TempDir) -> (Engine, Session) {
    let (engine, session) = open(directory);
    for number in 0..=FRAMES {
        let mut page = session.latch_for_overwrite(id(number), rank::NEW_PAGE).unwrap();
        session.change().edit(&mut page, &TestEdit::Format).apply_and_log().unwrap();
    }
    engine.checkpoint().unwrap();
    (engine, session)
}

fn read(session: &Session, number: u32) -> crate::error::Result<PageRead<'_>> {
    PageRead::latch(session, id(number), rank::BUCKET.at(number))
}

#[test]
fn a_pool_with_every_frame_pinned_says_so_and_recovers() {
    let directory = tempfile::tempdir().unwrap();
    let (_engine, session) = with_pages(&directory);
    let mut held: Vec<_> = (0..FRAMES).map(|number| read(&session, number).unwrap()).collect();
    let error = read(&session, FRAMES).err().unwrap();
    assert!(
        error.to_string().starts_with("all 16 frames of the buffer pool are pinned"),
        "{error}"
    );
    held.pop();
    assert!(read(&session, FRAMES).is_ok());
}

#[test]
fn the_sweep_spares_a_page_that_is_in_use() {
    let directory = tempfile::tempdir().unwrap();
    let (engine, session) = with_pages(&directory);
    let frame_of_hot_page = || engine.pool.mapping.lock_entry(id(0)).frame();
    drop(read(&session, 0));
    for number in (1..=FRAMES).cycle().take(100) {
        drop(read(&session, 0));
        drop(read(&session, number));
        assert!(frame_of_hot_page().is_some());
    }
}

#[test]
fn invalidation_from_a_page_on_keeps_the_earlier_ones_and_read_ahead_brings_the_rest_back() {
    let directory = tempfile::tempdir().unwrap();
    let (_engine, session) = with_pages(&directory);
    let missing = || session.trees.borrow_mut().missing(&*session.pool.mapping, id(2), 8);
    assert_eq!(missing(), 0);
    session.pool.invalidate_from(id(5));
    assert_eq!(missing(), 0b1111_1000);
    session.read_ahead(id(5), 100);
    assert_eq!(missing() >> 3, 0b11100, "an eighth of the pool");
    assert_eq!(session.pool.check(), []);
}

#[test]
fn a_panic_in_mid_change_hides_both_pages_and_reopening_restores_them() {
    let directory = tempfile::tempdir().unwrap();
    let (engine, session) = with_pages(&directory);
    let change = || {
        let [mut first, mut second] =
            [0, 1].map(|n| PageWrite::latch(&session, id(n), rank::BUCKET.at(n)).unwrap());
        session
            .change()
            .edit(&mut first, &TestEdit::Format)
            .edit(&mut second, &TestEdit::PanicHalfway)
            .apply_and_log()
    };
    assert!(catch_unwind(AssertUnwindSafe(change)).is_err());

    let other = Session::new(Arc::clone(&session.pool));
    for number in [0, 1] {
        assert!(matches!(read(&other, number), Err(Error::Halted { .. })));
    }
    assert!((2..=FRAMES).all(|number| read(&other, number).is_ok()));
    assert!(matches!(engine.close(), Err(Error::Halted { .. })));
    drop((engine, session, other));
    assert!(read(&open(&directory).1, 1).unwrap().slots().is_empty());
}
