//! Finds deadlocks among real threads.
//!
//! Time alone cannot tell a deadlock from a busy machine. So one is reported only if, at several
//! looks in a row:
//!
//! 1. every thread of the execution is inside a wait of the facade's that has no time limit;
//! 2. none has entered or left a wait since the look before; and
//! 3. the operating system has each of them asleep. A thread that has been woken, and has yet to be
//!    given a core, is still inside its wait but is not asleep.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use latchwork_facade::model::Blocked;

use crate::explore::limits::line_of;
use crate::explore::process::OsThread;

/// One look is not enough, since it sees each thread at a different instant.
const LOOKS: u32 = 4;

#[derive(Default)]
struct State {
    os_thread: Option<OsThread>,
    blocked: Option<Blocked>,
    /// How many times `blocked` has been set.
    changes: u64,
}

/// A thread that is running or about to start. Each has a lock of its own, so that reporting a wait
/// does not order the threads.
pub(super) struct Watched {
    name: String,
    state: Mutex<State>,
}

impl Watched {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("it cannot panic")
    }

    /// The thread calls this as it starts.
    pub(super) fn start(&self) {
        self.state().os_thread = OsThread::current();
    }

    pub(super) fn set_blocked(&self, blocked: Option<Blocked>) {
        let mut state = self.state();
        state.blocked = blocked;
        state.changes += 1;
    }
}

/// The threads of one execution. A thread has ended once its [`Watched`] is dropped.
#[derive(Default)]
pub(super) struct Roster(Mutex<Vec<Weak<Watched>>>);

impl Roster {
    /// Adds a thread, before it is spawned. One with no name gets a number.
    pub(super) fn add(&self, name: Option<&str>) -> Arc<Watched> {
        let mut all = self.0.lock().expect("it cannot panic");
        let name = name.map_or_else(|| format!("thread {}", all.len()), str::to_owned);
        let watched = Arc::new(Watched { name, state: Mutex::default() });
        all.push(Arc::downgrade(&watched));
        watched
    }

    /// Describes each thread's wait, if all of them are asleep in one.
    fn waits(&self) -> Option<Vec<(String, u64)>> {
        let all = self.0.lock().expect("it cannot panic");
        let wait = |thread: Arc<Watched>| {
            let state = thread.state();
            let Blocked { what, label, site } = state.blocked?;
            let words = format!("{} waits {what} {label} at {}", thread.name, line_of(site));
            state.os_thread.as_ref()?.is_asleep().then_some((words, state.changes))
        };
        all.iter().filter_map(Weak::upgrade).map(wait).collect()
    }
}

/// Remembers what the last looks at a roster saw.
#[derive(Default)]
pub(super) struct Watcher {
    waits: Vec<(String, u64)>,
    like_looks: u32,
}

impl Watcher {
    /// Says who waits for what, if the threads are deadlocked. `has_outsiders` is given the number
    /// of the execution's threads, and says whether some other thread might yet wake one of them.
    pub(super) fn look(
        &mut self,
        roster: &Roster,
        has_outsiders: impl FnOnce(usize) -> bool,
    ) -> Option<String> {
        let waits = roster.waits().filter(|it| !has_outsiders(it.len())).unwrap_or_default();
        self.like_looks =
            if !waits.is_empty() && waits == self.waits { self.like_looks + 1 } else { 1 };
        self.waits = waits;
        let words = self.waits.iter().map(|(words, _)| words.as_str());
        (self.like_looks >= LOOKS).then(|| Vec::from_iter(words).join("; "))
    }
}
