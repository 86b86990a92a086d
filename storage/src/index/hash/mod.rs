//! A linear hash index (Litwin, 1980) from 32-bit hash codes to rows, laid out as PostgreSQL's is.
//!
//! # Words
//!
//! - An *entry* is a hash code and a row. The key is not stored, so callers must recheck the rows
//!   that a lookup returns.
//! - A *handle* is one thread's access to the index: see [`HashHandle`].
//! - The *metapage* holds the numbers of buckets, slots and entries, and the index's parameters.
//!   One of those is `ffactor`, the target number of entries in a bucket.
//! - A *bucket* is a *primary page* and a chain of *overflow pages*.
//! - A bucket *owns* the codes whose low bits equal its number. Its *depth* is how many bits count.
//! - A *split* adds one bucket, and moves into it the entries of one older bucket that have the
//!   next bit set. A split is due when the metapage's count, if it is plausible, exceeds `ffactor`
//!   for each bucket.
//! - Until a split is finished, its old bucket is marked as *draining*, and its new one as
//!   *filling*.
//! - A *splitpoint* is a group of buckets whose primary pages are consecutive and are allocated
//!   together.
//! - A *slot* numbers an overflow page or a bitmap page, and has nothing to do with the slots
//!   within a page. *Bitmap pages* say which slots are free.
//! - A handle's *pending count* is the net number of entries that it has added, but has not yet
//!   added to the count in the metapage.
//! - To *settle* a handle is to add its pending count to the metapage, and do the splits that are
//!   then due.
//! - A *design*, the type parameter `D`, is a way of counting entries and allocating pages. Only
//!   [`AdaptiveCounting`] ships. The others are in `lab/`, for comparison.
//!
//! # Layout
//!
//! Page 0 is the metapage. The slots' pages lie between the splitpoints, wherever the file ended
//! when they were needed. The metapage records how many slots precede each splitpoint, so page
//! numbers can be computed. This index took four slots while it had two buckets, and then grew a
//! third bucket:
//!
//! ```text
//! page   0     1         2         3       4 to 6        7         8
//!        meta  bucket 0  bucket 1  slot 0  slots 1 to 3  bucket 2  kept for bucket 3
//!                                  bitmap  overflow
//! ```
//!
//! Buckets 0 and 2 have depth 2, and own the codes that end in binary 00 and 10. Bucket 1 has depth
//! 1, and owns all the odd codes. The next split adds bucket 3, which takes from bucket 1 the codes
//! that end in 11.
//!
//! # Rules
//!
//! 1. The latch on a bucket's primary page protects its whole chain.
//! 2. Latches are taken in this order: primary pages, overflow pages, the metapage, bitmap pages,
//!    and last a new page that nothing links to yet.
//! 3. A primary page stores its bucket's depth, and so shows which codes it owns. A handle can
//!    therefore work from a private copy of the metapage. It refreshes the copy when it arrives at
//!    a bucket that does not own its code.
//! 4. After every log record, each entry is in exactly one page. A split moves entries rather than
//!    copying them, so it can stop anywhere. Until a writer finishes it, a lookup in the filling
//!    bucket reads the draining one too.
//! 5. A new overflow page goes to the front of its chain. An insert looks for room only in the
//!    primary page and the first overflow page.
//! 6. The metapage's count plus every handle's pending count is the number of entries, unless a
//!    crash has lost pending counts. See the modules `count` and `recount`.
//! 7. A bucket is in at most one split at a time: an unfinished one is finished before another
//!    begins. So a marked bucket's depth does not change, and it identifies the other bucket.
//!
//! # What a crash can leave
//!
//! A crash or an error can leave an unfinished split, an empty overflow page, free slots that were
//! never used, and an inexact count. None of them changes the result of a lookup. Free slots are
//! used later like any others, and vacuum repairs the rest.
//!
//! Recovery only replays records, and knows nothing of splits. A split belongs to no transaction,
//! so a rollback never undoes one. An unfinished split is finished by the next thread that latches
//! either bucket to change it: an insert, a vacuum, another split, or a lookup that removes dead
//! entries.

mod bitmap;
mod bucket;
mod cells;
mod chain;
mod check;
mod cleanup;
mod count;
mod describe;
mod design;
mod edit;
mod estimate;
mod handle;
mod meta;
mod overflow;
mod recount;
mod shortlist;
mod split;
#[cfg(test)]
mod tests;
mod vacuum;

use latchwork_facade::sync::{AtomicU32, Label, Ordering::Relaxed, unmodelled::Arc};

use super::hints::Hints;
use crate::buffer::{Pool, Session};
use crate::error::Result;
use crate::page::{FileId, Lsn, PageKind};
use crate::rank;
pub use bucket::WritableChainPage;
pub use cells::{HashCode, HashEntry};
pub use chain::ChainCursor;
use chain::ChainHeader;
pub use check::HashStats;
pub use count::{AdaptiveCounting, CountAction, CountPolicy, CountTuning};
pub use describe::describe_page;
pub use design::{HashDesign, HashEvent};
pub use edit::HashEdit;
pub use handle::{HashHandle, HashOperation};
use meta::BucketNumber;
pub use meta::{HashMeta, HashShape, METAPAGE};
use recount::Recount;
use shortlist::Shortlists;
pub use vacuum::HashVacuum;

/// The state that all handles on one index share. A writable file must have only one `HashIndex`,
/// because every writer has to report its changes to the same recount.
pub struct HashIndex {
    pool: Arc<Pool>,
    pub file: FileId,
    /// The metapage as it was when the index was opened. Each new handle starts with a copy of it.
    meta_at_open: HashMeta,
    pub tuning: CountTuning,
    recount: Recount,
    shortlists: Hints<Shortlists>,
    /// How many handles are open. It only decides whether a writer waits for a latch or puts its
    /// work off, and either is correct, so relaxed ordering is enough.
    handles: AtomicU32,
}

impl HashIndex {
    /// Creates an empty index by writing the metapage and the first bucket in one log record.
    /// Returns the LSN at the end of that record.
    pub fn create(pool: &Arc<Pool>, file: FileId, shape: &HashShape) -> Result<Lsn> {
        let meta = HashMeta::new(shape, pool.config.page_size, pool.log.end())?;
        let session = Session::new(Arc::clone(pool));
        let first = BucketNumber(0);
        let mut bucket =
            session.latch_for_overwrite(file.page(meta.bucket_page(first)), first.rank())?;
        let mut metapage = session.latch_for_overwrite(file.page(METAPAGE), rank::METAPAGE)?;
        let header = HashEdit::FormatBucket(ChainHeader::of_first_bucket(), meta.page_entries());
        session
            .change()
            .edit(&mut bucket, &header)
            .edit(&mut metapage, &HashEdit::FormatMeta(&meta))
            .apply_and_log()?;
        Ok(session.last_record())
    }

    /// Opens the index in `file`, or returns `None` if the file holds no hash index.
    ///
    /// `last_crash` is the latest LSN at which pending counts may have been lost. If the count has
    /// not been repaired since then, the next vacuum recounts the entries.
    pub fn open(
        pool: &Arc<Pool>,
        file: FileId,
        tuning: CountTuning,
        last_crash: Lsn,
    ) -> Result<Option<Self>> {
        let session = Session::new(Arc::clone(pool));
        let Some(page) =
            super::metapage(&session, file)?.filter(|page| page.is(PageKind::HashMeta))
        else {
            return Ok(None);
        };
        let meta = HashMeta::read(&page)?;
        let recount = Recount::new(&meta, last_crash);
        let handles = AtomicU32::new(0).labelled(Label::new("connection count"));
        Ok(Some(Self {
            pool: Arc::clone(pool),
            file,
            meta_at_open: meta,
            tuning,
            recount,
            shortlists: Hints::new(),
            handles,
        }))
    }

    /// Whether exactly one handle is open. Another may be opened at any moment.
    pub fn has_one_handle(&self) -> bool {
        self.handles.load(Relaxed) == 1
    }

    /// Hashes a key with this index's seed.
    #[inline]
    pub fn code_of(&self, key: &[u8]) -> HashCode {
        HashCode::of(self.meta_at_open.seed.get(), key)
    }
}
