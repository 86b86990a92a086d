//! Finding and latching the right bucket from a copy of the metapage that may be out of date.

use latchwork_facade::mark;

use super::cells::HashCode;
use super::chain::{ChainPage, Split};
use super::design::{HashDesign, HashEvent};
use super::handle::HashOperation;
use super::meta::{BucketNumber, HashMeta, METAPAGE};
use crate::buffer::{Latched, PageRead, PageWrite};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{PageId, PageNumber};
use crate::rank;

pub type WritableChainPage<'a> = ChainPage<PageWrite<'a>>;

impl<'a, D: HashDesign> HashOperation<'a, D> {
    #[inline]
    pub(super) fn page(&self, number: PageNumber) -> PageId {
        self.index.file.page(number)
    }

    /// Latches the metapage, and refreshes the handle's copy from it.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn latch_meta<Guard: Latched<'a>>(&mut self) -> Result<Guard> {
        let metapage = Guard::latch(self.session, self.page(METAPAGE), rank::METAPAGE)?;
        self.state.meta = HashMeta::read(&metapage)?;
        Ok(metapage)
    }

    /// Latches the metapage exclusively, and refreshes the handle's copy from it.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn latch_meta_exclusive(&mut self) -> Result<PageWrite<'a>> {
        self.observe(HashEvent::MetapageExclusive);
        self.latch_meta()
    }

    /// Refreshes the handle's copy of the metapage, under a brief shared latch.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn refresh_meta(&mut self) -> Result<()> {
        self.observe(HashEvent::MetapageShared);
        self.latch_meta::<PageRead<'_>>().map(drop)
    }

    /// Latches a bucket's primary page.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn bucket<Guard: Latched<'a>>(
        &self,
        bucket: BucketNumber,
    ) -> Result<ChainPage<Guard>> {
        ChainPage::primary(self.session, self.page(self.state.meta.bucket_page(bucket)), bucket)
    }

    /// Latches the primary page of the bucket that owns `code`. If the handle's copy of the
    /// metapage leads to a bucket that has since been split, it refreshes the copy and retries
    /// (rule 3 in `hash`).
    #[inline]
    pub(super) fn bucket_of<Guard: Latched<'a>>(
        &mut self,
        code: HashCode,
    ) -> Result<ChainPage<Guard>> {
        loop {
            let bucket = self.state.meta.bucket_of(code);
            let primary = self.bucket::<Guard>(bucket)?;
            if primary.header().owns(code) {
                return Ok(primary);
            }
            mark!("bucket had been split");
            let id = primary.0.id();
            drop(primary);
            self.refresh_meta()?;
            // A split changes the bucket's depth and the metapage in one record. So the fresh copy
            // must lead to another bucket, unless the index is damaged.
            if self.state.meta.bucket_of(code) == bucket {
                return Err(id
                    .damage(Rule::SplitConsistent, "it is deeper than the metapage says")
                    .into());
            }
        }
    }

    /// Reads ahead for a scan of the buckets in order that is about to latch `bucket`.
    pub(super) fn read_buckets_ahead(&self, bucket: BucketNumber) {
        let meta = &self.state.meta;
        self.session.read_ahead(self.page(meta.bucket_page(bucket)), meta.adjacent_buckets(bucket));
    }

    /// Latches the bucket that owns `code` exclusively, first finishing any split that it is part
    /// of.
    #[inline]
    pub fn latch_bucket_exclusive(&mut self, code: HashCode) -> Result<WritableChainPage<'a>> {
        self.latch_bucket_exclusive_with(|operation| operation.bucket_of(code))
    }

    /// Latches a bucket by calling `latch`. If the bucket is part of an unfinished split, this
    /// finishes the split and calls `latch` again.
    #[inline]
    pub(super) fn latch_bucket_exclusive_with(
        &mut self,
        latch: impl Fn(&mut Self) -> Result<WritableChainPage<'a>>,
    ) -> Result<WritableChainPage<'a>> {
        loop {
            let primary = latch(self)?;
            if primary.header().split() == Split::None {
                return Ok(primary);
            }
            self.finish_split(primary)?;
        }
    }

    /// Given either bucket of an unfinished split, returns both latched, as `[old, new]`.
    ///
    /// `primary` is released first, because the lock order puts the old bucket before the new.
    /// Returns `None` if the bucket is not being split, or if another thread finished the split in
    /// between.
    pub(super) fn relatch_with_partner<Guard: Latched<'a>>(
        &self,
        primary: ChainPage<Guard>,
    ) -> Result<Option<[ChainPage<Guard>; 2]>> {
        let here = primary.0.id();
        let [old_bucket, new_bucket] = primary.header().split_pair();
        let (from, into) = match primary.header().split() {
            Split::None => return Ok(None),
            Split::Draining { into } => (here.number, into),
            Split::Filling { from } => (from, here.number),
        };
        drop(primary);
        let old = ChainPage::<Guard>::primary(self.session, self.page(from), old_bucket)?;
        let new = ChainPage::<Guard>::primary(self.session, self.page(into), new_bucket)?;
        let is_draining = old.header().split() == Split::Draining { into };
        if is_draining != (new.header().split() == Split::Filling { from }) {
            return Err(here
                .damage(Rule::SplitConsistent, "only one bucket knows of its split")
                .into());
        }
        Ok(is_draining.then_some([old, new]))
    }
}
