//! The kernel's written scenarios and seeded bugs, one subject to a file.
//!
//! A scenario is a function that tells a story in three parts. It sets up a *world*, usually one
//! from [`crate::fixture`], and gives it to `Play::new`. Each `actor` is a thread that does
//! something to the world. The final `check` says what must hold once all of them have ended.
//!
//! Each file's `add` registers its scenarios with the suite, and says how to explore them:
//!
//! - `loom(n)`, `dfs(n)` and `crash(n)` run that checker with up to `n` preemptions. `pct(n)` and
//!   `threads(n)` sample `n` executions.
//! - `focus` limits preemptions to the locks, latches and atomics with those labels. Without one,
//!   `dfs` and `crash` preempt wherever the actors conflict.
//! - `marks` names the rare branches that some execution must reach, or the run proves nothing.
//! - `covers` names the interfaces whose other designs, in `lab/`, also run the scenario.
//!
//! A *seeded bug* is a deliberate mistake that shows that a scenario can fail. `caught_by` names
//! the scenario and the rule that must break. The mistake is the `Weakening` given to `weakens`, a
//! design given to `is_variant`, or else the edits in the file of the bug's name under
//! `verify/bugs`.
//!
//! `docs/verifying.md` explains the checkers and their verdicts.

mod applications;
mod batches;
mod btree;
mod btree_crash;
mod btree_rivals;
mod btree_standby;
mod buffer;
mod check_beside_writers;
mod checkpoint;
mod cold_pool;
mod crowds;
mod disk_order;
mod fast_path;
mod hash_allocation;
mod hash_count;
mod hash_crash;
mod hash_split;
mod heap;
mod inspection;
mod invalidation;
mod kept_copies;
mod log_holds;
mod maintenance;
mod migration;
mod ordering;
mod queries;
mod rebuilding;
mod replay_waits;
mod ring;
mod salvage;
mod serializable;
mod shipping;
mod shortages;
mod skipping;
mod snapshot_watch;
mod standby;
mod sync;
mod table_crash;
mod table_replay;
mod table_standby;
mod txn;
mod waiting;
mod wal;
mod whole_kernel;
mod write_back;

use latchwork_harness::Suite;

pub(crate) fn add_all(suite: &mut Suite) {
    sync::add(suite);
    ordering::add(suite);
    buffer::add(suite);
    invalidation::add(suite);
    wal::add(suite);
    ring::add(suite);
    hash_allocation::add(suite);
    hash_count::add(suite);
    hash_split::add(suite);
    hash_crash::add(suite);
    btree::add(suite);
    btree_crash::add(suite);
    btree_standby::add(suite);
    txn::add(suite);
    fast_path::add(suite);
    serializable::add(suite);
    waiting::add(suite);
    batches::add(suite);
    heap::add(suite);
    skipping::add(suite);
    queries::add(suite);
    rebuilding::add(suite);
    inspection::add(suite);
    table_crash::add(suite);
    migration::add(suite);
    table_standby::add(suite);
    checkpoint::add(suite);
    shipping::add(suite);
    log_holds::add(suite);
    replay_waits::add(suite);
    salvage::add(suite);
    snapshot_watch::add(suite);
    standby::add(suite);
    whole_kernel::add(suite);
    write_back::add(suite);
    cold_pool::add(suite);
    disk_order::add(suite);
    btree_rivals::add(suite);
    maintenance::add(suite);
    check_beside_writers::add(suite);
    table_replay::add(suite);
    kept_copies::add(suite);
    crowds::add(suite);
    shortages::add(suite);
    applications::add(suite);
}
