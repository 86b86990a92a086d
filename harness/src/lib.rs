//! Runs scenarios under `dpor`, loom, shuttle and real threads, and reports verdicts.
//!
//! The harness knows [`latchwork_facade`] and nothing of the code under test.
//! Start from [`suite!`] and [`Scenario::of`], or from docs/tutorial.md. A [`Generator`] writes
//! the programs itself, from a list of operations. Whatever these pages do not show is for
//! Latchwork's own crates, and carries no promise.
//!
//! ```
//! use latchwork_facade::sync::{AtomicU32, Ordering::Relaxed};
//! use latchwork_harness::{Checker, Play, Scenario, Verdict, ensure};
//!
//! fn add(count: &AtomicU32) -> latchwork_harness::Outcome {
//!     count.fetch_add(1, Relaxed);
//!     Ok(())
//! }
//!
//! let scenario = Scenario::new("sync/two-adders", "No increment is lost", || {
//!     Play::new(AtomicU32::new(0)).actor("left", add).actor("right", add).check(|count| {
//!         ensure!(count.load(Relaxed) == 2, "count-matches", "an increment was lost");
//!         Ok(())
//!     })
//! });
//! assert_eq!(scenario.dpor().run_here(Checker::Dpor).verdict, Verdict::Exhaustive);
//! ```
//!
//! # Undefined behaviour
//!
//! The harness is for test programs only. Safe code cannot reach undefined behaviour through it,
//! although two of its features come close.
//!
//! - A [`Weakening`] that skips or shares a lock, like the audit, lets two actors hold guards at
//!   once. The execution stops with `data-race` before one guard gives out a reference that
//!   conflicts with another's, even if races are allowed. A guard counts from its first use until
//!   it is dropped.
//! - A suite resets the facade's statics after each execution, by overwriting them. It leaves them
//!   as they are, and reports [`Limit::LastingState`], if a guard of one is still alive, if a
//!   thread is still running, or if the object is inside a lock that is not the facade's.
//!
//! Checked code that is itself `unsafe` has no such promise. Its argument for safety may rest on a
//! lock or an ordering that has been weakened, or on a static that never returns to its first
//! value.

#![deny(missing_docs)]
// The lower layers have parts that only a suite calls.
#![cfg_attr(not(feature = "suite"), allow(dead_code, unused_imports))]

// The layers are in order. Each uses only those before it, which `tests/layers.rs` checks.
mod types;

pub mod linearizability;

mod explore;

#[cfg(feature = "suite")]
mod generate;

mod run;

mod report;

mod in_process;

#[cfg(feature = "suite")]
mod audit;

#[cfg(feature = "suite")]
mod cli;

#[cfg(feature = "suite")]
#[doc(hidden)]
pub use audit::loom_tests::audit_loom_tests;
pub use explore::{Allocator, Effect, History, SimDisk, Survivors, note, once_for, variant};
#[doc(hidden)]
pub use explore::{each_of, lock_waits, panic_breaks, reached, unobserved};
pub use explore::{preempt_everywhere, unmodelled_access};
#[cfg(feature = "suite")]
pub use generate::{Draw, Generator, Program, Setting, World};
#[doc(hidden)]
pub use in_process::LoomModel;
#[doc(inline)]
pub use latchwork_facade::model::{LEAK, USE_AFTER_FREE};
#[cfg(feature = "suite")]
pub use run::suite::Suite;
pub use types::bug::{Bug, Weakening};
pub use types::disk_event::Fault;
pub use types::job::Checker;
pub use types::limit::Limit;
pub use types::play::{Broken, Cast, Outcome, Play};
pub use types::program_listing::ProgramListing;
pub use types::program_source::actor_name;
pub use types::result::{JobResult, Step, Verdict, Violation};
pub use types::rules::{ASSERTION, DATA_RACE, DEADLOCK, LINEARIZABLE};
pub use types::scenario::Scenario;
pub use types::sources::Sources;
pub use types::variant::{Runs, Variant};
