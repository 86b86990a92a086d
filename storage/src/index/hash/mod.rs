//! A linear hash index (Litwin, 1980) from 32-bit hash codes to rows, laid out as PostgreSQL's is.
//!
//! Page 0 is the *metapage*. A *bucket* is a primary page and a chain of *overflow pages*. Buckets
//! are added one at a time, in groups of pages called *splitpoints*, and overflow pages lie between
//! the groups. Overflow pages are numbered by *slot*, and *bitmap pages* say which slots are free.
//!
//! 1. A bucket's primary page is the latch for its whole chain.
//! 2. Latches are taken in this order: buckets, overflow pages, metapage, bitmap pages, new page.
//! 3. A bucket's *depth* says which codes it owns. So a connection works from a copy of the
//!    metapage, and refreshes the copy when it arrives at a bucket that does not own its code.
//! 4. An entry is in exactly one page after every record. A split moves entries, so it can stop
//!    anywhere: until a writer finishes it, a lookup in the new bucket reads the old one too.
//! 5. A new overflow page goes to the front of its chain, and inserts look no further.
//! 6. The metapage's count plus each connection's pending count is the number of entries, unless
//!    a crash has lost some. See `count` and `recount`.
//!
//! A crash or an error can leave an unfinished split, an empty overflow page, free slots that were
//! never used, and a count that is off. None of them changes a lookup, and vacuum mends or reuses all.

mod bitmap;
mod bucket;
mod cells;
mod chain;
mod check;
mod count;
mod describe;
mod design;
mod edit;
mod handle;
mod meta;
mod overflow;
mod recount;
mod split;
#[cfg(test)]
mod tests;
mod vacuum;

use latchwork_facade::sync::{AtomicU32, Label, Ordering::Relaxed, unmodelled::Arc};

use crate::buffer::{Pool, Session};
use crate::error::Result;
use crate::page::{FileId, Lsn, PageKind};
use crate::rank;
pub use bucket::WritableChainPage;
pub use cells::{HashCode, HashEntry};
use chain::ChainHeader;
pub use check::HashStats;
pub use count::{AdaptiveCounting, CountAction, CountPolicy, CountTuning};
pub use describe::describe_page;
pub use design::{HashDesign, HashEvent};
pub use edit::HashEdit;
pub use handle::{HashHandle, HashOperation};
pub use meta::HashShape;
use meta::{BucketNumber, HashMeta, METAPAGE};
use recount::Recount;
pub use vacuum::HashVacuum;

/// What an index's connections share. A writable file has only one, since it holds the recount.
pub struct HashIndex {
    pool: Arc<Pool>,
    pub file: FileId,
    /// For new connections to start from.
    meta_at_open: HashMeta,
    pub tuning: CountTuning,
    recount: Recount,
    /// How many are open. It only chooses between waiting and deferring, so it orders nothing.
    connections: AtomicU32,
}

impl HashIndex {
    /// Writes the metapage and the first bucket in one record, and returns its end.
    pub fn create(pool: &Arc<Pool>, file: FileId, shape: &HashShape) -> Result<Lsn> {
        let meta = HashMeta::new(shape, pool.config.page_size, pool.log.end())?;
        let session = Session::new(Arc::clone(pool));
        let first = BucketNumber(0);
        let mut bucket = session.overwrite(file.page(meta.bucket_page(first)), first.rank())?;
        let mut metapage = session.overwrite(file.page(METAPAGE), rank::METAPAGE)?;
        let header = HashEdit::FormatBucket(ChainHeader::of_first_bucket(), meta.page_entries());
        session
            .change()
            .edit(&mut bucket, &header)
            .edit(&mut metapage, &HashEdit::FormatMeta(&meta))
            .commit()?;
        Ok(session.last_record())
    }

    /// `None` if the file holds no hash index. Pending counts may have been lost at `last_crash`.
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
        let connections = AtomicU32::new(0).labelled(Label::new("connection count"));
        Ok(Some(Self {
            pool: Arc::clone(pool),
            file,
            meta_at_open: meta,
            tuning,
            recount,
            connections,
        }))
    }

    pub fn has_one_connection(&self) -> bool {
        self.connections.load(Relaxed) == 1
    }

    #[inline]
    pub fn code_of(&self, key: &[u8]) -> HashCode {
        HashCode::of(self.meta_at_open.seed.get(), key)
    }
}
