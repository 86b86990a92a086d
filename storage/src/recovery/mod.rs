//! Opening, checkpoints, backup and the standby.
//!
//! 1. The control file names a redo point only once every page changed before it is durable.
//! 2. A page's first record after a redo point replaces it whole. So redo never depends on a page
//!    that may have been torn or lost, and can be repeated any number of times.
//! 3. A primary writes no record until the control file names a fresh epoch and a redo point at
//!    the log's end. So a record left beyond a hole by an earlier epoch is never accepted.
//! 4. Recovery changes the control file last, so a crash during it only repeats it.
//! 5. A reader redoes the log in memory, and never begins an epoch, so it may not write.
//!
//! | The control file says | Opening |
//! |---|---|
//! | nothing, in a directory without data | creates a database |
//! | closed | reads no log |
//! | primary | redoes its epoch's records from the redo point |
//! | standby | redoes the records that chain on from the redo point, of any epoch, and erases the rest |

mod backup;
mod checkpoint;
mod control;
mod growth;
mod history;
mod interval;
mod log_end;
mod open;
mod overlap;
mod record;
mod redo;
mod ship;
mod standby;

use latchwork_facade::disk::Ownership;
use latchwork_facade::sync::{AtomicBool, AtomicU64, Mutex, unmodelled::Arc};

use crate::buffer::Pool;
use crate::config::Config;
use crate::txn::{Horizon, Registry};
pub use backup::backup;
use checkpoint::Checkpointer;
pub use control::{Control, Role, require_database};
use interval::CheckpointInterval;
pub use record::{Event, Record};
pub use redo::{AnyEdit, decode_edit};
pub use ship::LogSender;
pub use standby::Receiver;

/// An open database, primary or standby, below its public handles.
pub struct Engine {
    pub pool: Arc<Pool>,
    pub horizon: Arc<Horizon>,
    pub registry: Arc<Registry>,
    pub config: Config,
    checkpointer: Mutex<Checkpointer>,
    /// The promised position at which the last checkpoint began. `NOT_WRITING` before the first.
    checkpointed_at: AtomicU64,
    interval: CheckpointInterval,
    /// The checkpointer's, for those who must not wait for it. Only promotion changes it.
    last_crash: AtomicU64,
    /// A connection could not log its pending count, so closing must leave a recount due.
    has_lost_counts: AtomicBool,
    _ownership: Ownership,
}

const NOT_WRITING: u64 = u64::MAX;
