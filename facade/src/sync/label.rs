/// An object's name in traces and, for a lock, its place in the locking order.
///
/// Without `model` a label takes no space.
///
/// ```
/// use latchwork_facade::sync::{Label, Mutex};
///
/// const ACCOUNT: Label = Label::ranked("account", 1);
/// let accounts = [0, 1].map(|n| Mutex::new(100).labelled(ACCOUNT.at(n)));
/// let (mut from, mut to) = (accounts[0].lock(), accounts[1].lock());
/// (*from, *to) = (*from - 10, *to + 10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    #[cfg(feature = "model")]
    name: &'static str,
    #[cfg(feature = "model")]
    rank: Option<u8>,
    #[cfg(feature = "model")]
    position: [Option<u32>; 2],
}

#[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
impl Label {
    /// A name alone. A lock with such a label is outside the locking order.
    pub const fn new(name: &'static str) -> Self {
        Self {
            #[cfg(feature = "model")]
            name,
            #[cfg(feature = "model")]
            rank: None,
            #[cfg(feature = "model")]
            position: [None; 2],
        }
    }

    /// A lock that may be waited for only while every ranked lock held comes before it.
    pub const fn ranked(name: &'static str, rank: u8) -> Self {
        let mut label = Self::new(name);
        #[cfg(feature = "model")]
        {
            label.rank = Some(rank);
        }
        label
    }

    /// Tells apart the objects of one name, and orders the locks of one rank.
    pub const fn at(mut self, position: u32) -> Self {
        #[cfg(feature = "model")]
        {
            self.position[0] = Some(position);
        }
        self
    }

    /// Orders the locks of one rank and one position.
    pub const fn then(mut self, step: u32) -> Self {
        #[cfg(feature = "model")]
        {
            self.position[1] = Some(step);
        }
        self
    }
}

#[cfg(feature = "model")]
impl Label {
    /// The name without its position: what a focus or a seeded bug selects by.
    pub const fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn order(self) -> Option<impl Ord> {
        self.rank.map(|rank| (rank, self.position))
    }
}

#[cfg(feature = "model")]
impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.position {
            [Some(position), Some(step)] => write!(f, "{} {position}.{step}", self.name),
            [Some(position), None] => write!(f, "{} {position}", self.name),
            [None, _] => f.write_str(self.name),
        }
    }
}
