//! Splitting a bucket.
//!
//! The first log record adds the new bucket to the metapage, and marks the old bucket as draining
//! and the new one as filling. It also gives both the new depth, so the old bucket at once stops
//! owning the codes that will move. That is what redirects a handle whose copy of the metapage is
//! out of date. Further records move the entries, and a last one clears both marks.
//!
//! The splitting thread holds both buckets' latches throughout. So other threads see an unfinished
//! split only after an error or a crash, or on a standby.

use latchwork_facade::mark;

use super::bucket::WritableChainPage;
use super::cells::HashEntry;
use super::chain::{ChainCursor, ChainHeader, ChainPage, Split, SplitState};
use super::design::{HashDesign, HashEvent};
use super::edit::HashEdit;
use super::handle::HashOperation;
use super::meta::{HashMeta, METAPAGE};
use crate::buffer::{Latched, PageWrite, max_plausible_pages};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{PageId, PageKind};

impl<'a, D: HashDesign> HashOperation<'a, D> {
    /// Attempts one split, if this handle's last update of the count called for it.
    #[inline]
    pub(super) fn split_if_owed(&mut self) -> Result<()> {
        if self.state.owes_split {
            match self.split_next_bucket(0, None) {
                // Damage and the size limit are permanent, so retrying is useless. They must not
                // block inserts into the existing buckets. A split that fails halfway does still
                // block its own two buckets, since a writer of either must first finish it.
                Ok(_) | Err(Error::Damaged(_) | Error::LimitReached(_)) => {
                    self.state.owes_split = false
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Splits buckets until the count calls for no more and there are at least `min_buckets`. It
    /// stops early if a bucket that it needs is latched by another thread. `min_buckets` is zero
    /// except in tests and in `lab/`, which use it to make an index of a given size.
    pub fn split_while_due(&mut self, min_buckets: u32) -> Result<()> {
        self.refresh_meta()?;
        while self.is_split_due(min_buckets) && self.split_next_bucket(min_buckets, None)? {}
        Ok(())
    }

    /// Extends the file to the length that `grown` needs, and perhaps towards the next splitpoint.
    /// An implausibly large step is reported as damage to the metapage.
    pub(super) fn reserve(&self, grown: &HashMeta) -> Result<()> {
        let files = &self.session.pool.files;
        let file = self.index.file;
        let needed = grown.pages();
        let present = files.page_count(file)?.unwrap_or(0);
        if needed > max_plausible_pages(present) {
            let detail = format!("it calls for {needed} pages, and the file has {present}");
            return Err(self.page(METAPAGE).damage(Rule::PageLayout, detail).into());
        }
        files.reserve(file, needed + grown.pages_ahead())
    }

    fn is_split_due(&self, min_buckets: u32) -> bool {
        let meta = &self.state.meta;
        self.state.counter.policy.is_overfull(meta) || meta.buckets < min_buckets
    }

    /// Splits the next bucket in the linear order, and returns true. Returns false if no split is
    /// due or a bucket is busy, in which case the next update of the count asks for the split
    /// again.
    ///
    /// `waited_for` is the latched primary page of the bucket that was next to split a moment ago.
    /// It is used if that bucket is still the next.
    #[cold]
    fn split_next_bucket(
        &mut self,
        min_buckets: u32,
        waited_for: Option<PageWrite<'a>>,
    ) -> Result<bool> {
        let mut metapage = self.latch_meta_exclusive()?;
        self.observe(HashEvent::MetapageForSplit);
        if !self.is_split_due(min_buckets) {
            return Ok(false);
        }
        let grown = self.state.meta.grown(HashMeta::add_bucket)?;
        let old_bucket = grown.last_bucket().parent();
        let new_bucket = grown.last_bucket();
        let from = grown.bucket_page(old_bucket);
        let into = grown.bucket_page(new_bucket);

        let waited_for = waited_for.filter(|page| page.id() == self.page(from));

        // Buckets come before the metapage in the lock order, so with the metapage held a bucket's
        // latch may only be tried.
        let attempt = || self.session.try_latch_exclusive(self.page(from), old_bucket.rank());
        let Some(old) = waited_for.map_or_else(attempt, |page| Ok(Some(page)))? else {
            if self.is_alone() {
                // With no other handle to take over the split, release the metapage, wait for the
                // bucket, and start again. The holder is normally a checkpoint or an evictor that
                // is writing the page back.
                drop(metapage);
                let ChainPage(old) = self.bucket(old_bucket)?;
                return self.split_next_bucket(min_buckets, Some(old));
            }
            mark!("split put off");
            return Ok(false);
        };
        let mut old = ChainPage::checked(old, PageKind::HashBucket, old_bucket)?;
        // Finish the bucket's earlier split before beginning another (rule 7 in `hash`).
        if old.header().split() != Split::None {
            drop(metapage);
            self.finish_split(old)?;
            return self.split_next_bucket(min_buckets, None);
        }

        self.reserve(&grown)?;
        // The new page is latched as a bucket, because it stays latched while overflow pages are.
        // So it too may only be tried. Nothing links to it, but a checkpoint may have latched its
        // frame, having seen it dirty with its previous page. That is rare, so even a lone handle
        // puts the split off.
        let Some(mut new) =
            self.session.try_latch_for_overwrite(self.page(into), new_bucket.rank())?
        else {
            return Ok(false);
        };

        mark!("split begun");
        let state = |split| SplitState::new(new_bucket.first_depth(), split);
        let drain = HashEdit::SetSplit(state(Split::Draining { into }));
        let filling = ChainHeader::of_bucket(new_bucket, state(Split::Filling { from }));
        let fill = HashEdit::FormatBucket(filling, grown.page_entries());
        let change = self.session.change().edit(&mut old.0, &drain).edit(&mut new, &fill);
        change.edit(&mut metapage, &HashEdit::AddBucket).apply_and_log()?;
        drop(metapage);
        self.state.meta = grown;
        self.move_and_finish([old, ChainPage(new)]).inspect_err(|_| mark!("split interrupted"))?;
        Ok(true)
    }

    /// Finishes an interrupted split, given either of its two buckets.
    #[cold]
    pub(super) fn finish_split(&mut self, primary: WritableChainPage<'a>) -> Result<()> {
        let Some(pair) = self.relatch_with_partner(primary)? else { return Ok(()) };
        mark!("unfinished split resumed");
        self.move_and_finish(pair)
    }

    /// Moves every entry that the new bucket owns out of the old one, clears both buckets' split
    /// marks, and compacts the old chain.
    fn move_and_finish(&mut self, [mut old, mut new]: [WritableChainPage<'a>; 2]) -> Result<()> {
        let old_id = old.0.id();
        self.drain(&mut old, old_id, &mut new)?;
        // Free each page as soon as it is empty, so that the new bucket's chain can reuse it.
        let mut walk = ChainCursor::after(&old);
        let mut previous = None;
        while let Some(mut page) = walk.step(self.session)? {
            self.drain(&mut page, old_id, &mut new)?;
            if page.len() == 0 {
                self.free(&mut old, previous.as_mut(), page)?;
            } else {
                previous = Some(page);
            }
        }
        drop(previous);
        let done = HashEdit::SetSplit(SplitState::new(new.header().depth(), Split::None));
        self.session.change().edit(&mut old.0, &done).edit(&mut new.0, &done).apply_and_log()?;
        drop(new);
        self.compact(&mut old)
    }

    /// Moves the entries that `new` owns out of `source`, which is a page of the old bucket.
    /// `old_id` is that bucket's primary page.
    fn drain(
        &mut self,
        source: &mut WritableChainPage<'a>,
        old_id: PageId,
        new: &mut WritableChainPage<'a>,
    ) -> Result<()> {
        let new_header = *new.header();
        let primaries = [old_id, new.0.id()];
        let belongs = |entry: HashEntry| new_header.owns(entry.code());
        source.0.prefetch();
        while source.cells().iter().any(|(_, entry)| belongs(entry)) {
            let mut room = self.page_with_room(new)?;
            let moved = self.move_entries(&primaries, source, room.page(new), belongs)?;
            self.index.recount.note_change(source.header().bucket(), -moved);
            self.index.recount.note_change(new_header.bucket(), moved);
        }
        Ok(())
    }

    /// Moves as many wanted entries as fit from `source` to `target`, in one record, and returns
    /// how many it moved.
    ///
    /// The record makes redo latch the `primaries` too. Otherwise a reader on a standby could miss
    /// an entry that moves from a page it has yet to read into one that it has already read.
    pub(super) fn move_entries(
        &self,
        primaries: &[PageId],
        source: &mut WritableChainPage<'a>,
        target: &mut WritableChainPage<'a>,
        is_wanted: impl FnMut(HashEntry) -> bool,
    ) -> Result<i32> {
        let (places, entries) = source.select(self.room_in(target), is_wanted);
        if !entries.is_empty() {
            let remove = HashEdit::Remove(&places);
            let insert = HashEdit::Insert(&entries);
            let change =
                primaries.iter().fold(self.session.change(), |change, &id| change.hold(id));
            change.edit(&mut source.0, &remove).edit(&mut target.0, &insert).apply_and_log()?;
        }
        Ok(entries.len() as i32)
    }
}
