//! Runs scenarios under loom, shuttle and real threads, and reports verdicts.
//!
//! The harness knows [`latchwork_facade`] and nothing of the code under test.
//! Start from [`suite!`] and [`Scenario::of`], or from docs/tutorial.md. Whatever these pages do
//! not show is for Latchwork's own crates, and carries no promise.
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
//! assert_eq!(scenario.loom_exhaustive().run_here(Checker::Loom).verdict, Verdict::Exhaustive);
//! ```

#![deny(missing_docs)]

mod audit;
mod bug;
mod child;
mod cli;
mod explore;
mod here;
mod history;
mod job;
pub mod linearizability;
mod names;
mod parallel;
mod play;
mod report;
mod result;
mod scenario;
mod sim_disk;
mod suite;
mod token;
mod trials;
mod variant;

pub use audit::Sources;
pub use bug::{Bug, Weakening};
pub use explore::{ASSERTION, DATA_RACE, DEADLOCK, Limit};
#[doc(hidden)]
pub use explore::{each_of, lock_waits, panic_breaks, reached, unobserved};
pub use explore::{note, once_for, variant};
pub use history::{Effect, History};
pub use job::Checker;
#[doc(inline)]
pub use latchwork_facade::model::{LEAK, USE_AFTER_FREE};
pub use play::{Broken, Cast, Outcome, Play};
pub use result::{JobResult, Step, Verdict, Violation};
pub use scenario::Scenario;
pub use sim_disk::{Fault, SimDisk, Survivors};
pub use suite::Suite;
pub use variant::{Runs, Variant};
