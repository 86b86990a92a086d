//! The language of small concurrent programs, and what one run of a program shows.

use std::fmt;
use std::sync::atomic::Ordering;

/// The atomics' names. Each atomic starts at zero.
pub(crate) const NAMES: [char; 3] = ['x', 'y', 'z'];
pub(crate) const ATOMICS: usize = NAMES.len();
pub(crate) const MUTEXES: usize = 2;

/// One statement of a thread. `at` is the index of an atomic.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Load {
        at: usize,
        order: Ordering,
    },
    Store {
        at: usize,
        value: u32,
        order: Ordering,
    },
    /// Stores the last value that the thread read, or zero if it has read none.
    StoreLast {
        at: usize,
        order: Ordering,
    },
    Swap {
        at: usize,
        value: u32,
        order: Ordering,
    },
    Add {
        at: usize,
        value: u32,
        order: Ordering,
    },
    Cas {
        at: usize,
        expected: u32,
        new: u32,
        success: Ordering,
        failure: Ordering,
        is_weak: bool,
    },
    Fence(Ordering),
    /// Skips the next statement unless the last value read was this one. That statement must be an
    /// access or a fence.
    OnlyIfLast(u32),
    Lock(usize),
    Unlock(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub threads: Vec<Vec<Op>>,
}

impl Program {
    pub(crate) fn has_weak_cas(&self) -> bool {
        self.threads.iter().flatten().any(|op| matches!(op, Op::Cas { is_weak: true, .. }))
    }
}

/// What an operation that reads returned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Read {
    Value(u32),
    Cas(Result<u32, u32>),
}

impl Read {
    pub(crate) fn value(self) -> u32 {
        let (Self::Value(value) | Self::Cas(Ok(value) | Err(value))) = self;
        value
    }
}

/// All that can be observed of one execution.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Outcome {
    /// For each thread, what it read, in program order.
    pub reads: Vec<Vec<Read>>,
    pub finals: [u32; ATOMICS],
}

/// How far a thread has run, and what it has read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cursor {
    position: usize,
    pub reads: Vec<Read>,
}

impl Cursor {
    /// Moves past the thread's next access, fence or mutex operation, and returns it. Control and
    /// data dependences are resolved here, so it is never `OnlyIfLast` or `StoreLast`.
    pub(crate) fn advance(&mut self, thread: &[Op]) -> Option<Op> {
        let last = self.reads.last().map_or(0, |read| read.value());
        loop {
            let op = *thread.get(self.position)?;
            self.position += 1;
            match op {
                Op::OnlyIfLast(value) => self.position += usize::from(last != value),
                Op::StoreLast { at, order } => return Some(Op::Store { at, value: last, order }),
                _ => return Some(op),
            }
        }
    }
}

impl fmt::Debug for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "{value}"),
            Self::Cas(result) => write!(f, "{result:?}"),
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Load { at, order } => write!(f, "{}.load({order:?});", NAMES[at]),
            Self::Store { at, value, order } => {
                write!(f, "{}.store({value}, {order:?});", NAMES[at])
            }
            Self::StoreLast { at, order } => write!(f, "{}.store(last, {order:?});", NAMES[at]),
            Self::Swap { at, value, order } => write!(f, "{}.swap({value}, {order:?});", NAMES[at]),
            Self::Add { at, value, order } => {
                write!(f, "{}.fetch_add({value}, {order:?});", NAMES[at])
            }
            Self::Cas { at, expected, new, success, failure, is_weak } => {
                let method = if is_weak { "cas_weak" } else { "cas" };
                write!(f, "{}.{method}({expected}, {new}, {success:?}, {failure:?});", NAMES[at])
            }
            Self::Fence(order) => write!(f, "fence({order:?});"),
            Self::OnlyIfLast(value) => write!(f, "if last == {value}:"),
            Self::Lock(mutex) => write!(f, "lock(m{mutex});"),
            Self::Unlock(mutex) => write!(f, "unlock(m{mutex});"),
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, thread) in self.threads.iter().enumerate() {
            write!(f, "  t{index}:")?;
            thread.iter().try_for_each(|op| write!(f, " {op}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
