//! Vector clocks.

use smallvec::SmallVec;

/// A thread's number in a graph.
pub(super) type ThreadId = usize;

/// How far a thread has got. Each of its events and releases takes the next tick, starting from one.
pub(super) type Tick = u32;

/// For each thread, the last tick that is known of. It stands for all the ticks up to those.
#[derive(Default, PartialEq, Eq)]
pub(super) struct View(SmallVec<[Tick; 6]>);

impl Clone for View {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl View {
    #[inline]
    pub(super) fn get(&self, thread: ThreadId) -> Tick {
        self.0.get(thread).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn set(&mut self, thread: ThreadId, tick: Tick) {
        while self.0.len() <= thread {
            self.0.push(0);
        }
        self.0[thread] = tick;
    }

    #[inline]
    pub(super) fn join(&mut self, other: &Self) {
        while self.0.len() < other.0.len() {
            self.0.push(0);
        }
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Each thread with its tick.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (ThreadId, Tick)> {
        self.0.iter().copied().enumerate()
    }

    /// Whether this knows of all that `other` does, leaving aside the ticks of `own`.
    #[inline]
    pub(super) fn covers_others(&self, other: &Self, own: ThreadId) -> bool {
        other.iter().all(|(thread, tick)| thread == own || tick <= self.get(thread))
    }
}

/// What comes before a point in an execution, in two senses.
#[derive(Clone, Default)]
pub(super) struct Past {
    /// What happens before it.
    pub ordered: View,
    /// What it depends on, by program order and reads-from, whether or not that orders memory.
    pub causal: View,
}

impl Past {
    #[inline]
    pub(super) fn join(&mut self, other: &Self) {
        self.ordered.join(&other.ordered);
        self.causal.join(&other.causal);
    }

    #[inline]
    pub(super) fn set(&mut self, thread: ThreadId, tick: Tick) {
        self.ordered.set(thread, tick);
        self.causal.set(thread, tick);
    }
}
