//! Explores the executions of a program, in this process.
//!
//! A [`Search`] is one program under one checker. The searches of a job share a [`JobState`]. Each
//! checker has a folder here, and implements [`Explorer`]. All but `threads` share `execution`,
//! which gives the facade's operations their meaning and records them. `trace` puts them into words.
//!
//! A failure never returns to the checker. Unwinding through a half-run model panics again or
//! hangs, so the search's failure handler ends the process, or puts its thread to sleep.

#[cfg(unix)]
mod aborts;
mod allocator;
mod disk;
mod dpor;
mod edges;
mod execution;
mod history;
mod hooks;
mod job_state;
mod limits;
#[cfg(feature = "loom")]
mod loom;
mod panics;
mod process;
#[cfg(all(test, feature = "shuttle"))]
mod random_programs;
mod schedule;
mod search;
#[cfg(feature = "shuttle")]
mod shuttle;
mod survey;
mod threads;
mod trace;
mod trail;
mod unobserved;
mod unwinding;

use std::panic::{self, PanicHookInfo};
use std::sync::{Arc, Once};

use crate::types::job::Checker;
pub use allocator::Allocator;
pub use disk::{SimDisk, Survivors};
pub use history::{Effect, History};
pub(crate) use hooks::checker;
pub use hooks::{each_of, lock_waits, note, once_for, reached, variant};
pub use hooks::{preempt_everywhere, unmodelled_access};
pub(crate) use job_state::{JobState, Statics};
pub use panics::panic_breaks;
pub(crate) use search::{Failure, Search};
pub use unobserved::unobserved;

/// The size of each actor's stack under loom and shuttle. Only the part that is used takes memory.
#[cfg(any(feature = "loom", feature = "shuttle"))]
const STACK_BYTES: usize = 1 << 20;

/// What each checker implements.
trait Explorer {
    /// Runs the executions that the search asks for, and returns if they all pass.
    fn explore(&self, search: &Arc<Search>);

    /// Whether a panic on this thread, at this moment, is one that the checker is about to catch.
    fn expects_panic(&self) -> bool {
        false
    }
}

fn explorer_for(checker: Checker) -> &'static dyn Explorer {
    match checker {
        Checker::Dpor | Checker::DporRandom => &dpor::Dpor,
        #[cfg(feature = "loom")]
        Checker::Loom => &loom::Loom,
        #[cfg(feature = "shuttle")]
        Checker::ShuttleDfs | Checker::ShuttlePct | Checker::ShuttleRandom | Checker::Crash => {
            &shuttle::Shuttle
        }
        Checker::Threads => &threads::Threads,
        #[cfg(not(all(feature = "loom", feature = "shuttle")))]
        _ => unreachable!("no scenario declares a checker that is not built"),
    }
}

/// Runs a search to its end. It returns only if every execution passes.
pub(crate) fn explore(search: &Arc<Search>) {
    let _entered = search.enter();
    search.job_state.begin_search(search);
    panics::fail_on_panic(search, || explorer_for(search.job.checker).explore(search));
}

/// The panic hook of a process that runs one job. A panic that the checked code may catch is only
/// recorded, unless the suite `forbids_panics`. Any other fails the search in progress. Between two
/// searches it prints the panic, as the default hook would.
pub(crate) fn report_panic(job_state: &JobState, panic: &PanicHookInfo<'_>, forbids_panics: bool) {
    let Some(search) = job_state.search_in_progress() else { return eprintln!("{panic}") };
    if explorer_for(search.job.checker).expects_panic() {
        return;
    }
    if forbids_panics || Search::current().is_none() || !panics::can_be_caught(panic) {
        panics::fail_at_once(&search, panic);
    }
    panics::record(&search, panic);
}

/// For a process that does other work too: adds a panic hook that records the panics of the threads
/// that run a search, in place of printing them. All other panics go to the hook that was there.
pub(crate) fn record_panics() {
    static ADDED: Once = Once::new();
    ADDED.call_once(|| {
        #[cfg(unix)]
        aborts::intercept();
        let earlier_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let Some(search) = Search::current() else { return earlier_hook(panic) };
            if explorer_for(search.job.checker).expects_panic() {
                return;
            }
            panics::record(&search, panic);
            if cfg!(not(unix)) && !panics::can_be_caught(panic) {
                earlier_hook(panic);
            }
        }));
    });
}

/// The item at `index`, after adding default items until there is one.
fn grown_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
