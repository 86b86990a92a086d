//! The logged-change guard: the only code that gets a page mutably, apart from its twin in `redo`.

use std::ops::Range;

use latchwork_facade::mark;

use super::frame::FrameStatus;
use super::record::{BlockRef, IMAGE_OVERHEAD, MAX_BLOCKS, PAGES_RECORD};
use super::session::{Latched, PageWrite, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page, PageId};
use crate::wal::{self, Health, LogCredit, Payload, RedoPointMoved};

/// One page's part of a change. Redo decodes the same value, and calls the same `apply`.
pub trait Edit {
    fn encode(&self, out: &mut Vec<u8>);

    /// Whether `apply` starts by formatting the page.
    fn formats(&self) -> bool;

    /// `None` if the page is not one that the edit fits.
    fn apply(&self, page: &mut Page) -> Option<()>;
}

/// What a session keeps between changes, so that one allocates nothing.
pub(super) struct Scratch {
    pub credit: LogCredit,
    /// Possibly out of date: the log says so when it is.
    redo_point: Lsn,
    /// The record without images, which is how most are logged.
    plain: Vec<u8>,
    full: Vec<u8>,
}

impl Scratch {
    pub(super) fn new(redo_point: Lsn) -> Self {
        Self { credit: LogCredit::default(), redo_point, plain: Vec::new(), full: Vec::new() }
    }
}

struct PageEdit<'c, 'a> {
    id: PageId,
    /// `None` for a page that is only held.
    edit: Option<(&'c mut PageWrite<'a>, &'c dyn Edit)>,
    encoded: Range<usize>,
}

/// Edits to several pages that happen, in memory and in the log, all together or not at all.
///
/// Name the pages in rank order: redo latches them in the order given.
#[must_use = "nothing happens until `commit`"]
pub struct Change<'c, 'a> {
    session: &'a Session,
    parts: [Option<PageEdit<'c, 'a>>; MAX_BLOCKS],
}

/// Halts the database unless it is forgotten. It outlives an error or a panic in mid-change.
pub(super) struct HaltOnDrop<'a>(pub &'a Health);

impl Drop for HaltOnDrop<'_> {
    fn drop(&mut self) {
        self.0.halt("a change to a page failed halfway");
    }
}

impl<'c, 'a> Change<'c, 'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self { session, parts: [const { None }; MAX_BLOCKS] }
    }

    /// Makes redo latch a page that the caller holds, whether or not it is edited as well.
    pub fn hold(mut self, id: PageId) -> Self {
        self.part(id);
        self
    }

    #[inline]
    pub fn edit(mut self, page: &'c mut PageWrite<'a>, edit: &'c dyn Edit) -> Self {
        assert!(
            edit.formats() || page.latch.holds == FrameStatus::Page(page.id()),
            "the page was read"
        );
        let part = self.part(page.id());
        part.edit = Some((page, edit));
        self
    }

    #[inline]
    fn part(&mut self, id: PageId) -> &mut PageEdit<'c, 'a> {
        let place =
            self.parts.iter_mut().find(|part| part.as_ref().is_none_or(|part| part.id == id));
        place.expect("too many pages in one change").get_or_insert(PageEdit {
            id,
            edit: None,
            encoded: 0..0,
        })
    }

    fn edited(&mut self) -> impl Iterator<Item = (&mut PageWrite<'a>, &'c dyn Edit)> {
        let edits =
            self.parts.iter_mut().map_while(Option::as_mut).filter_map(|part| part.edit.as_mut());
        edits.map(|(page, edit)| (&mut **page, *edit))
    }

    /// After an error either nothing has changed, or the database has halted and nobody can read
    /// the pages.
    #[inline]
    pub fn commit(mut self) -> Result<()> {
        self.apply_and_log()
    }

    fn apply_and_log(&mut self) -> Result<()> {
        let session = self.session;
        let pool = &*self.session.pool;
        let scratch = &mut *session.scratch.borrow_mut();
        let longest = self.encode_plain(&mut scratch.plain);
        pool.log.secure(&mut scratch.credit, longest)?;

        let unfinished = HaltOnDrop(&pool.log.health);

        let mut least_recent = Lsn(u64::MAX);
        for (page, edit) in self.edited() {
            page.pinned.pin.mark_dirty();
            let id = page.id();
            let content = &mut *page.latch;
            content.holds = FrameStatus::HalfChanged;
            let misfit = || id.damage(Rule::PageLayout, "it is not as its links describe it");
            if edit.apply(&mut content.page).is_none() {
                return pool.log.health.halt_on_error(Err(misfit().into()));
            }
            least_recent = least_recent.min(content.page.lsn());
        }
        if pool.config.logs_digests {
            self.fill_in_digests(&mut scratch.plain);
        }
        let end = loop {
            let record = if least_recent > scratch.redo_point {
                &scratch.plain
            } else {
                self.encode_full(scratch);
                &scratch.full
            };
            let payload = Payload::new(record);
            let images = record.len() - scratch.plain.len();
            match pool.log.append_if_current(
                &mut scratch.credit,
                payload,
                images,
                scratch.redo_point,
            ) {
                Ok(end) => break end,
                Err(RedoPointMoved(redo_point)) => scratch.redo_point = redo_point,
            }
            mark!("record rebuilt for a new redo point");
        };
        for (page, _) in self.edited() {
            page.finish_change(end);
        }
        std::mem::forget(unfinished);
        session.last_record.set(end);
        Ok(())
    }

    /// Returns the most that the record can take in the log.
    #[inline]
    fn encode_plain(&mut self, record: &mut Vec<u8>) -> usize {
        record.clear();
        record.push(PAGES_RECORD);
        let mut images = 0;
        for part in self.parts.iter_mut().map_while(Option::as_mut) {
            let Some((_, edit)) = part.edit else {
                BlockRef::held(part.id).encode(record);
                continue;
            };
            part.encoded =
                BlockRef::encode_edit(part.id, edit, self.session.pool.config.logs_digests, record);
            images += IMAGE_OVERHEAD + self.session.pool.config.page_size;
        }
        wal::HEADER_BYTES + record.len() + images
    }

    #[cold]
    fn fill_in_digests(&self, plain: &mut [u8]) {
        for part in self.parts.iter().flatten() {
            if let Some((page, _)) = &part.edit {
                BlockRef::fill_in_digest(&mut plain[part.encoded.end..], page.digest());
            }
        }
    }

    #[cold]
    fn encode_full(&self, Scratch { full: record, plain, redo_point, .. }: &mut Scratch) {
        record.clear();
        record.push(PAGES_RECORD);
        for PageEdit { id, edit, encoded } in self.parts.iter().map_while(Option::as_ref) {
            let mut block = BlockRef::held(*id);
            if let Some((page, edit)) = edit {
                // Recovery cannot trust a page on disk that may be written after the redo point.
                let is_image_due = !edit.formats() && page.lsn() <= *redo_point;
                block.edit = Some(&plain[encoded.clone()]);
                block.formats = edit.formats();
                block.image = is_image_due.then(|| page.image());
                block.digest = self.session.pool.config.logs_digests.then(|| page.digest());
            }
            block.encode(record);
        }
    }
}

impl PageWrite<'_> {
    /// The change is in the log, ending at `end`: others may see it.
    pub(super) fn finish_change(&mut self, end: Lsn) {
        let content = &mut *self.latch;
        content.page.set_lsn(end);
        self.pinned.make_readable(content);
    }
}
