//! Names for atomics, locks and cells, and the ranks that define the locking order.

/// Puts a number into words. It is called only to explain a failure.
type Describe = fn(u64) -> String;

/// An object's name in counterexamples and, for a lock, its place in the locking order.
///
/// Without `model` a label takes no space.
///
/// ```
/// use latchwork_facade::sync::{AtomicU32, Label, Mutex};
///
/// const ACCOUNT: Label = Label::ranked("account", 1);
/// let accounts = [0, 1].map(|n| Mutex::new(100).labelled(ACCOUNT.at(n)));
/// let mut from = accounts[0].lock();
/// let mut to = accounts[1].lock();
/// *from -= 10;
/// *to += 10;
///
/// // A step on this reads "sets node 2's next = node 5".
/// const NEXT: Label =
///     Label::new("next").called(|n| format!("node {n}'s next")).values(|n| format!("node {n}"));
/// let next = AtomicU32::new(0).labelled(NEXT.at(2));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Label {
    #[cfg(feature = "model")]
    parts: Parts,
}

#[cfg(feature = "model")]
#[derive(Clone, Copy, Debug)]
struct Parts {
    name: &'static str,
    rank: Option<u8>,
    /// The numbers from `at` and `then`. They have separate flags because two `Option`s would take
    /// more room.
    position: [u32; 2],
    has_position: [bool; 2],
    subject: u64,
    has_subject: bool,
    is_latch: bool,
    called: Option<Describe>,
    values: Option<Describe>,
}

// Every recorded step holds a label, so it must stay small.
#[cfg(feature = "model")]
const _: () = assert!(size_of::<Label>() <= 56);
#[cfg(not(feature = "model"))]
const _: () = assert!(size_of::<Label>() == 0);

#[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
impl Label {
    /// Makes a label that is only a name. A lock with such a label is exempt from the locking
    /// order.
    pub const fn new(name: &'static str) -> Self {
        Self {
            #[cfg(feature = "model")]
            parts: Parts {
                name,
                rank: None,
                position: [0; 2],
                has_position: [false; 2],
                subject: 0,
                has_subject: false,
                is_latch: false,
                called: None,
                values: None,
            },
        }
    }

    /// Makes a label for a lock with a place in the locking order. A thread may wait for the lock
    /// only if every ranked lock that it holds comes earlier: by rank, and then by
    /// [position](Self::at).
    pub const fn ranked(name: &'static str, rank: u8) -> Self {
        let mut label = Self::new(name);
        #[cfg(feature = "model")]
        {
            label.parts.rank = Some(rank);
        }
        label
    }

    /// Adds a position, which tells apart objects with the same name and orders locks of the same
    /// rank.
    pub const fn at(mut self, position: u32) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.position[0] = position;
            self.parts.has_position[0] = true;
        }
        self
    }

    /// Adds a second position, which orders locks that have the same rank and first position.
    #[doc(hidden)]
    pub const fn then(mut self, step: u32) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.position[1] = step;
            self.parts.has_position[1] = true;
        }
        self
    }

    /// Marks the lock as a page latch. Steps then say "latches", and a counterexample shows them in
    /// preference to steps on other locks.
    #[doc(hidden)]
    pub const fn latch(mut self) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.is_latch = true;
        }
        self
    }

    /// Sets the function that names the object in steps, given its [position](Self::at).
    pub const fn called(mut self, words: Describe) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.called = Some(words);
        }
        self
    }

    /// Sets what the object currently stands for, such as the page in a frame. The function from
    /// `called` gets this in place of the position. It has no effect on the locking order.
    #[doc(hidden)]
    pub const fn of(mut self, subject: u64) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.subject = subject;
            self.parts.has_subject = true;
        }
        self
    }

    /// Sets the function that shows an atomic's values in steps. If it returns fields joined by ",
    /// ", a step that changes the value shows only the fields that differ.
    pub const fn values(mut self, words: Describe) -> Self {
        #[cfg(feature = "model")]
        {
            self.parts.values = Some(words);
        }
        self
    }
}

#[cfg(feature = "model")]
#[doc(hidden)]
impl Label {
    /// Returns the name without its position. A focus or a seeded bug selects objects by this.
    #[inline]
    pub const fn name(self) -> &'static str {
        self.parts.name
    }

    pub const fn is_latch(self) -> bool {
        self.parts.is_latch
    }

    /// Puts `value` into words, if the label has a function for its [values](Self::values).
    pub fn describe(self, value: u64) -> Option<String> {
        self.parts.values.map(|words| words(value))
    }

    fn position(self) -> [Option<u32>; 2] {
        [0, 1].map(|n| self.parts.has_position[n].then_some(self.parts.position[n]))
    }

    pub(crate) fn order(self) -> Option<impl Ord> {
        self.parts.rank.map(|rank| (rank, self.position()))
    }
}

#[cfg(feature = "model")]
#[doc(hidden)]
impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Parts { name, subject, has_subject, called, .. } = self.parts;
        let position = self.position();
        let number = has_subject.then_some(subject).or(position[0].map(u64::from));
        match (called.zip(number), position) {
            (Some((words, number)), _) => f.write_str(&words(number)),
            (None, [Some(position), Some(step)]) => write!(f, "{name} {position}.{step}"),
            (None, [Some(position), None]) => write!(f, "{name} {position}"),
            (None, [None, _]) => f.write_str(name),
        }
    }
}
