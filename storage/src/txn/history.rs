//! The commit history: the write sets of recent commits, in the order of the log. A serializable
//! transaction's reads are validated against those that its snapshot does not include.
//!
//! The sets are appended one after another to a *chunk*. A full chunk is *sealed*: it never changes
//! again, and so can be read without the registry's lock. A sealed chunk is dropped once every
//! snapshot includes its commits.
//!
//! If an old snapshot keeps too many chunks alive, the oldest are *summarised*, which keeps only
//! the ids of the tables that they wrote. A transaction that needs such a chunk then fails
//! validation if it has read anything in one of those tables.

use std::collections::{BTreeMap, VecDeque};

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;

use super::keys::{KeyRange, KeySet, KeySpace, SortedKeys};
use super::recent_commits::CommitNumber;
use super::{TableId, Xid};
use crate::error::Conflict;

/// A chunk is sealed once it outgrows the history's memory limit divided by this.
const CHUNKS_PER_HISTORY: usize = 1024;

pub(super) type ReadSet<'a> = SortedKeys<&'a KeySet>;

/// The write sets of a run of consecutive commits.
pub(super) struct Chunk {
    /// The commit before the first.
    start: CommitNumber,
    writes: KeySet,
    /// For each commit, how many of the ranges in `writes` are its own or earlier.
    ends: Vec<u32>,
    /// The highest id among those commits.
    newest_writer: Xid,
}

impl Chunk {
    fn starting_at(start: CommitNumber) -> Self {
        Self { start, writes: KeySet::new(usize::MAX), ends: Vec::new(), newest_writer: Xid::NONE }
    }

    #[inline]
    pub(super) fn end(&self) -> CommitNumber {
        CommitNumber(self.start.0 + self.ends.len() as u64)
    }

    #[inline]
    fn size(&self) -> usize {
        self.writes.size() + size_of_val(&self.ends[..])
    }

    /// Fails if a write in this chunk, after `since`, overlaps `reads`.
    #[inline]
    pub(super) fn validate(
        &self,
        reads: &ReadSet<'_>,
        since: CommitNumber,
    ) -> Result<(), Conflict> {
        let last_seen = since.0.checked_sub(self.start.0 + 1);
        let skipped = last_seen.map_or(0, |place| self.ends[place as usize] as usize);
        let overlap = self.writes.ranges_after(skipped).find(|&write| reads.overlaps(write));
        overlap.map_or(Ok(()), |write| Err(conflict_with(write)))
    }
}

fn conflict_with(write: KeyRange<'_>) -> Conflict {
    if write.table == TableId::CATALOG || write.part == KeySpace::Whole {
        Conflict::TableChanged
    } else {
        Conflict::ReadChanged
    }
}

pub(super) struct CommitHistory {
    /// The chunk that new commits are appended to.
    open: Chunk,
    /// The sealed chunks, oldest first.
    sealed: VecDeque<Arc<Chunk>>,
    sealed_bytes: usize,
    /// For each table, the end of the last summarised chunk that wrote it.
    summary: BTreeMap<TableId, CommitNumber>,
    /// The highest id among the summarised commits. The summary goes once the horizon passes it.
    newest_summarised: Xid,
}

impl CommitHistory {
    pub(super) fn new() -> Self {
        Self {
            open: Chunk::starting_at(CommitNumber::default()),
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            summary: BTreeMap::new(),
            newest_summarised: Xid::NONE,
        }
    }

    #[inline]
    pub(super) fn end(&self) -> CommitNumber {
        self.open.end()
    }

    /// Adds a commit's write set. Returns true if that sealed a chunk, in which case the caller
    /// should call [`trim`](Self::trim).
    #[inline]
    pub(super) fn append(&mut self, writer: Xid, writes: &KeySet, max_bytes: usize) -> bool {
        self.open.writes.append(writes);
        self.open.ends.push(self.open.writes.len() as u32);
        self.open.newest_writer = self.open.newest_writer.max(writer);
        let is_full = self.open.size() > max_bytes / CHUNKS_PER_HISTORY;
        if is_full {
            let next = Chunk::starting_at(self.end());
            self.sealed_bytes += self.open.size();
            self.sealed.push_back(Arc::new(std::mem::replace(&mut self.open, next)));
        }
        is_full
    }

    /// Drops the chunks that no snapshot needs, and summarises the oldest of the others until the
    /// rest fit in `max_bytes`. Every snapshot must include the commits of the ids before
    /// `horizon`.
    pub(super) fn trim(&mut self, horizon: Xid, max_bytes: usize) {
        if self.newest_summarised < horizon {
            self.summary.clear();
        }
        while let Some(oldest) = self.sealed.front() {
            if oldest.newest_writer >= horizon {
                if self.sealed_bytes <= max_bytes {
                    break;
                }
                mark!("write sets summarised");
                self.newest_summarised = self.newest_summarised.max(oldest.newest_writer);
                self.summary.extend(oldest.writes.ranges().map(|it| (it.table, oldest.end())));
            }
            self.sealed_bytes -= oldest.size();
            self.sealed.pop_front();
        }
    }

    /// Returns the sealed chunks that end after `since`. Fails if a summarised chunk that ended
    /// after `since` wrote to a table in `reads`, since an overlap can then not be ruled out.
    #[inline]
    pub(super) fn sealed_after(
        &self,
        reads: &ReadSet<'_>,
        since: CommitNumber,
    ) -> Result<Vec<Arc<Chunk>>, Conflict> {
        if since >= self.open.start {
            return Ok(Vec::new());
        }
        if self.summary.iter().any(|(&table, &end)| end > since && reads.has_table(table)) {
            return Err(Conflict::ReadChanged);
        }
        let first = self.sealed.partition_point(|chunk| chunk.end() <= since);
        Ok(self.sealed.range(first..).cloned().collect())
    }

    /// Fails if any commit after `since` may have written a key in `reads`.
    #[inline]
    pub(super) fn validate(
        &self,
        reads: &ReadSet<'_>,
        since: CommitNumber,
    ) -> Result<(), Conflict> {
        let sealed = self.sealed_after(reads, since)?;
        sealed.iter().try_for_each(|chunk| chunk.validate(reads, since))?;
        self.open.validate(reads, since)
    }
}

#[test]
fn an_old_snapshot_does_not_make_the_history_outgrow_its_limit() {
    const MAX_BYTES: usize = 1 << 16;
    let set_of = |table, key: u64| {
        let mut set = KeySet::new(MAX_BYTES);
        set.add_key(TableId(table), KeySpace::Rows, &key.to_be_bytes());
        set
    };
    let mut history = CommitHistory::new();
    for id in 1..=50_000 {
        if history.append(Xid(id), &set_of(1, id), MAX_BYTES) {
            history.trim(Xid::FIRST, MAX_BYTES);
        }
        assert!(history.sealed_bytes <= MAX_BYTES);
    }
    let is_valid = |table, key, since| {
        history.validate(&set_of(table, key).sort(), CommitNumber(since)).is_ok()
    };
    assert!(!is_valid(1, 5, 0), "the write is in the summary");
    assert!(is_valid(2, 5, 0), "another table was never written");
    assert!(!is_valid(1, 49_500, 49_499) && is_valid(1, 49_500, 49_500), "recent keys are exact");

    history.trim(Xid(50_001), MAX_BYTES);
    assert!(history.sealed.is_empty() && history.summary.is_empty());
}
