//! The [`Engine`]: opening and crash recovery, checkpoints, backup, log shipping and the standby.
//!
//! Recovery is redo only. It replays the log from the last completed checkpoint, and undoes
//! nothing. Beginning the next epoch then aborts the transactions that were unfinished, which hides
//! their row versions. Until then, as on a read-only opening or a full disk, they count as running,
//! which hides them too.
//!
//! # Words
//!
//! - To *redo* a record is to apply it again, from the log.
//! - A *primary* is a database that accepts writes. A *standby* is a copy that redoes a primary's
//!   log, and can only be read until it is *promoted*.
//! - The *control file* identifies the database, and says where recovery starts.
//! - A *redo point* is a log position where recovery can start. Each checkpoint makes a new one.
//!   The log knows the *latest*, and the control file names the last *completed* one. They differ
//!   during a checkpoint.
//! - An *epoch* is the stretch of the log that a primary writes between opening or promotion and
//!   stopping. It has a random id, which is in each of its records.
//! - A *timeline* is the history since the last promotion of a standby to primary.
//! - A *hole* in the log is a part that a crash lost, although later parts reached the disk.
//!
//! # Rules
//!
//! 1. The control file names a redo point only once every page that was changed before that point
//!    is durable.
//! 2. A page's first record after a redo point replaces it whole, by formatting it or with a
//!    full-page image. So redo never depends on a page that may have been torn or lost, and can be
//!    repeated any number of times.
//! 3. A primary writes no record until the control file names a fresh epoch, and a redo point at
//!    the log's end. So a record that an earlier epoch left beyond a hole is never accepted.
//! 4. Recovery changes the control file last. After a crash during recovery, the next opening
//!    simply does the same again.
//! 5. A read-only opening redoes the log in memory. It never begins an epoch, so it may not write.
//!
//! For an example of rule 3, suppose that a crash keeps records A and C but loses B, which lay
//! between them. Recovery ends the log after A. If new records then fill B's place exactly, C
//! follows them, with a good checksum. After a second crash, only its old epoch shows that C must
//! not be replayed.
//!
//! # Opening
//!
//! | The control file says | Opening |
//! |---|---|
//! | nothing, in a directory without data | creates a database |
//! | closed | reads no log |
//! | primary | redoes the records of the control file's epoch, from the redo point |
//! | standby | redoes the records that follow on from the redo point, of any epoch, and erases the rest |
//!
//! A log that ends before a position known to have been durable is damaged, and opening fails.

mod backup;
mod checkpoint;
mod control;
mod destination;
mod follower;
mod full_disk;
mod growth;
mod history;
mod interval;
mod log_end;
mod look_ahead;
mod open;
mod overlap;
mod record;
mod redo;
mod removal;
pub mod salvage;
mod ship;
mod standby;

use latchwork_facade::disk::Ownership;
use latchwork_facade::sync::{AtomicBool, AtomicU64, Mutex, unmodelled::Arc};

use crate::buffer::Pool;
use crate::config::Config;
use crate::txn::{PageReuseHorizon, Registry};
pub use backup::backup;
use checkpoint::Checkpointer;
pub use control::{Control, Role, require_database};
pub use destination::{create_unfinished, is_unfinished_copy};
use interval::CheckpointInterval;
pub use record::{Event, Record};
pub use redo::{AnyEdit, decode_edit};
pub use removal::Removal;
pub use ship::LogSender;
pub use standby::{Receiver, Step};

/// An open database, primary or standby. It owns the pool, the log and the state of transactions,
/// and the `latchwork` crate builds its public handles on it.
pub struct Engine {
    pub pool: Arc<Pool>,
    /// Delays the reuse of deleted B-tree pages. The horizon of transaction ids is the registry's.
    pub horizon: Arc<PageReuseHorizon>,
    pub registry: Arc<Registry>,
    pub config: Config,
    /// Held for a whole checkpoint, and by a standby while it redoes a record.
    checkpointer: Mutex<Checkpointer>,
    /// The log's promised position when the last checkpoint began, from which the next is timed. It
    /// is `NOT_WRITING` until this engine has begun an epoch.
    checkpointed_at: AtomicU64,
    interval: CheckpointInterval,
    /// A copy of `Checkpointer::last_crash`, for threads that must not wait for a checkpoint to
    /// end. After opening, only promotion changes it.
    last_crash: AtomicU64,
    /// Set if a connection could not log its pending change to a hash index's entry count. Closing
    /// must then not mark the database as closed cleanly, so that the entries are counted again.
    has_lost_counts: AtomicBool,
    /// The lock on the database's directory, held until the engine is dropped.
    _ownership: Ownership,
}

const NOT_WRITING: u64 = u64::MAX;
