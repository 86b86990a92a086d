//! Changes pages and logs the change, as one atomic step.
//!
//! Apart from redo, [`Change`] is the only code that edits a cached page, so no edit can go
//! unlogged. The caller latches and names up to five pages, each either to be changed by an
//! [`Edit`] or only to be held. [`Change::apply_and_log`] then:
//!
//! 1. secures log space, which is the last step that can fail with nothing changed;
//! 2. marks each frame dirty and half-changed, and applies its edit;
//! 3. appends one record, with a full-page image of each page that has not changed since the redo
//!    point, unless its edit formats it;
//! 4. stamps each page with the record's LSN, and makes it readable again.
//!
//! If step 2 or 3 fails or panics, the frames stay half-changed, so nobody reads them or writes
//! them back, and the database halts.

use std::ops::Range;

use latchwork_facade::mark;

use super::frame::Holds;
use super::record::{BlockRef, IMAGE_OVERHEAD, MAX_BLOCKS, PAGES_RECORD};
use super::session::{Latched, PageWrite, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page, PageId};
use crate::wal::{self, Health, LogCredit, Payload, RedoPointMoved};

/// One page's part of a change. Redo decodes the same value, and calls the same `apply`.
pub trait Edit {
    /// Appends the edit to `out`, as the log is to store it.
    fn encode(&self, out: &mut Vec<u8>);

    /// Returns whether `apply` starts by formatting the page. Such an edit does not depend on the
    /// old contents, so it needs neither a read of the page nor a full-page image.
    fn formats(&self) -> bool;

    /// Makes the edit. Returns `None` if it does not fit the page, which means that something is
    /// damaged.
    fn apply(&self, page: &mut Page) -> Option<()>;
}

/// The log credit and the buffers that a session keeps between changes, so that a change need not
/// allocate.
pub(super) struct Scratch {
    pub credit: LogCredit,
    /// The redo point as this session last saw it. If it is out of date, the log refuses the record
    /// and gives the current one.
    redo_point: Lsn,
    /// The record without images, which is how most are logged.
    plain: Vec<u8>,
    /// The record with the full-page images that are due.
    full: Vec<u8>,
}

impl Scratch {
    pub(super) fn new(redo_point: Lsn) -> Self {
        Self { credit: LogCredit::default(), redo_point, plain: Vec::new(), full: Vec::new() }
    }
}

/// One page of a `Change`.
struct PageEdit<'c, 'a> {
    id: PageId,
    /// The latched page and its edit, or `None` for a page that was named only by `Change::hold`.
    edit: Option<(&'c mut PageWrite<'a>, &'c dyn Edit)>,
    /// Where the encoded edit is in `Scratch::plain`.
    encoded: Range<usize>,
}

/// Edits to several pages that happen, in memory and in the log, all together or not at all.
///
/// Name the pages in rank order: redo latches them in the order given.
#[must_use = "nothing happens until `apply_and_log`"]
pub struct Change<'c, 'a> {
    session: &'a Session,
    parts: [Option<PageEdit<'c, 'a>>; MAX_BLOCKS],
}

/// Halts the database when it is dropped. A change that completes passes it to `mem::forget`, so it
/// is dropped only if an error or a panic cuts the change short.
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

    /// Names a page that the caller has latched, so that redo latches it too, whether or not it is
    /// also edited.
    ///
    /// This gives readers on a standby the same protection as readers have where the change was
    /// made. For example, the latch on a hash bucket's primary page covers its whole chain.
    pub fn hold(mut self, id: PageId) -> Self {
        self.part(id);
        self
    }

    /// Adds an edit of `page`. Nothing is applied until `apply_and_log`.
    ///
    /// Panics if the edit does not format the page and the page has not been read, as after
    /// `Session::latch_for_overwrite`.
    #[inline]
    pub fn edit(mut self, page: &'c mut PageWrite<'a>, edit: &'c dyn Edit) -> Self {
        let has_been_read = page.latch.holds == Holds::Page(page.id());
        assert!(has_been_read || edit.formats(), "only a format may edit a page that is unread");
        let part = self.part(page.id());
        part.edit = Some((page, edit));
        self
    }

    /// Returns the part for page `id`, adding one at the end if the page has not been named yet.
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

    /// Applies the edits and appends their record to the log. It does not wait for the record to be
    /// durable.
    ///
    /// After an error, either nothing has changed, or the database has halted and nobody can read
    /// the pages that were touched.
    #[inline]
    pub fn apply_and_log(mut self) -> Result<()> {
        self.run_steps()
    }

    /// Runs the steps that the module's documentation lists.
    fn run_steps(&mut self) -> Result<()> {
        let session = self.session;
        let pool = &*self.session.pool;
        let scratch = &mut *session.scratch.borrow_mut();
        let longest = self.encode_without_images(&mut scratch.plain);
        pool.log.secure(&mut scratch.credit, longest)?;

        let unfinished = HaltOnDrop(&pool.log.health);

        let mut oldest_previous_lsn = Lsn(u64::MAX);
        for (page, edit) in self.edited() {
            page.pinned.pin.mark_dirty();
            let id = page.id();
            let content = &mut *page.latch;
            content.holds = Holds::HalfChanged;
            let misfit = || id.damage(Rule::PageLayout, "it is not as its links describe it");
            if edit.apply(&mut content.page).is_none() {
                return pool.log.health.halt_on_error(Err(misfit().into()));
            }
            // An edit leaves the page's LSN as it was, except that formatting zeroes it. A format
            // therefore goes through `encode_with_images` below, which gives it no image.
            oldest_previous_lsn = oldest_previous_lsn.min(content.page.lsn());
        }
        if pool.config.logs_digests {
            self.fill_in_digests(&mut scratch.plain);
        }
        // If every page has already changed since the redo point, no image is due. But a checkpoint
        // may have moved that point, and then the record is rebuilt for the new one.
        let end = loop {
            let record = if oldest_previous_lsn > scratch.redo_point {
                &scratch.plain
            } else {
                self.encode_with_images(scratch);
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

    /// Encodes the record without images into `record`. Returns the most log space that the change
    /// can need, which is with an image of every edited page.
    #[inline]
    fn encode_without_images(&mut self, record: &mut Vec<u8>) -> usize {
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

    /// Writes each edited page's digest into the record, which was encoded before the edits were
    /// applied.
    #[cold]
    fn fill_in_digests(&self, plain: &mut [u8]) {
        for part in self.parts.iter().flatten() {
            if let Some((page, _)) = &part.edit {
                BlockRef::fill_in_digest(&mut plain[part.encoded.end..], page.digest());
            }
        }
    }

    /// Encodes the record into `Scratch::full`, with an image of each page that needs one.
    #[cold]
    fn encode_with_images(&self, Scratch { full: record, plain, redo_point, .. }: &mut Scratch) {
        record.clear();
        record.push(PAGES_RECORD);
        for PageEdit { id, edit, encoded } in self.parts.iter().map_while(Option::as_ref) {
            let mut block = BlockRef::held(*id);
            if let Some((page, edit)) = edit {
                // A crash can tear a page that is written back after the redo point. So the page's
                // first record after that point must let redo rebuild it without reading it.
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
    /// Stamps the page with `end`, the LSN of the record that changed it, and makes it readable
    /// again.
    pub(super) fn finish_change(&mut self, end: Lsn) {
        let content = &mut *self.latch;
        content.page.set_lsn(end);
        self.pinned.make_readable(content);
    }
}
