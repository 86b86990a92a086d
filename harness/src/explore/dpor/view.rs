//! Vector clocks.

use crate::explore::grown_to;

/// A thread's number in a graph.
pub(super) type ThreadId = usize;

/// How far a thread has got. Each of its events and releases takes the next tick, starting from one.
pub(super) type Tick = u32;

/// How many threads' ticks a view holds without allocating.
const INLINE: usize = 6;

/// For each thread, the last tick that is known of. It stands for all the ticks up to those.
#[derive(Clone, Default)]
pub(super) struct View {
    first: [Tick; INLINE],
    /// Boxed twice over, since views are copied in every operation and this keeps them at 32 bytes.
    #[expect(clippy::box_collection)]
    rest: Option<Box<Vec<Tick>>>,
}

impl View {
    #[inline]
    pub(super) fn get(&self, thread: ThreadId) -> Tick {
        let tick = self.first.get(thread).or_else(|| self.rest.as_ref()?.get(thread - INLINE));
        tick.copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn set(&mut self, thread: ThreadId, tick: Tick) {
        match self.first.get_mut(thread) {
            Some(own) => *own = tick,
            None => *grown_to(self.rest.get_or_insert_default(), thread - INLINE) = tick,
        }
    }

    #[inline]
    pub(super) fn join(&mut self, other: &Self) {
        self.first = std::array::from_fn(|thread| self.first[thread].max(other.first[thread]));
        if other.rest.is_some() {
            other
                .iter()
                .filter(|it| it.0 >= INLINE)
                .for_each(|(thread, tick)| self.set(thread, tick.max(self.get(thread))));
        }
    }

    #[inline]
    fn copy_from(&mut self, other: &Self) {
        self.first = other.first;
        if self.rest.is_some() || other.rest.is_some() {
            self.rest.clone_from(&other.rest);
        }
    }

    /// Each thread of which a tick is known, with that tick.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (ThreadId, Tick)> {
        let rest = self.rest.as_deref().map_or(&[][..], Vec::as_slice);
        self.first.iter().chain(rest).copied().enumerate().filter(|it| it.1 > 0)
    }

    /// Whether this knows of all that `other` does, leaving aside the ticks of `own`.
    #[inline]
    pub(super) fn covers_others(&self, other: &Self, own: ThreadId) -> bool {
        let is_covered = |thread: ThreadId, tick| thread == own || tick <= self.get(thread);
        match other.rest {
            None => (0..INLINE).all(|thread| is_covered(thread, other.first[thread])),
            Some(_) => other.iter().all(|(thread, tick)| is_covered(thread, tick)),
        }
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
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.ordered.copy_from(&other.ordered);
        self.causal.copy_from(&other.causal);
    }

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
