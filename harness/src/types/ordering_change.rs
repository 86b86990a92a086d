//! What the audit of a crate's loom tests does to one ordering.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::Ordering;

use latchwork_facade::model::Site;

use super::change::Place;

/// std's `Ordering`, in a form that can be sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

/// Which of a call's orderings is meant. A compare-and-swap has two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// That of a read-modify-write that writes.
    Update,
    Store,
    /// That of a load, or of a compare-and-swap that fails.
    Load,
    Fence,
}

/// One ordering, a step weaker. A fence that becomes `Relaxed` is left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OrderingChange {
    pub place: Place,
    pub role: Role,
    pub from: Strength,
    pub to: Strength,
}

impl Strength {
    const ALL: [(Self, Ordering); 5] = [
        (Self::Relaxed, Ordering::Relaxed),
        (Self::Acquire, Ordering::Acquire),
        (Self::Release, Ordering::Release),
        (Self::AcqRel, Ordering::AcqRel),
        (Self::SeqCst, Ordering::SeqCst),
    ];

    pub(crate) fn of(order: Ordering) -> Self {
        Self::ALL.iter().find(|it| it.1 == order).expect("each is listed").0
    }

    fn ordering(self) -> Ordering {
        Self::ALL[self as usize].1
    }

    /// The strongest orderings that are weaker than this one.
    pub(crate) fn steps_down(self, role: Role) -> &'static [Self] {
        match (self, role) {
            (Self::Relaxed, _) => &[],
            (Self::Acquire | Self::Release, _) => &[Self::Relaxed],
            (Self::AcqRel, _) => &[Self::Acquire, Self::Release],
            (Self::SeqCst, Role::Load) => &[Self::Acquire],
            (Self::SeqCst, Role::Store) => &[Self::Release],
            (Self::SeqCst, Role::Update | Role::Fence) => &[Self::AcqRel],
        }
    }
}

impl OrderingChange {
    /// What is left of the ordering that an operation at `site` asks for.
    pub(crate) fn applied_to(&self, site: Site, role: Role, order: Ordering) -> Ordering {
        let applies = role == self.role && order == self.from.ordering() && self.place.is(site);
        if applies { self.to.ordering() } else { order }
    }
}

impl fmt::Display for OrderingChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}:{:?}:{:?}", self.place, self.role, self.from, self.to)
    }
}

impl FromStr for OrderingChange {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        fn named<T: fmt::Debug>(name: &str, all: impl IntoIterator<Item = T>) -> Result<T, ()> {
            all.into_iter().find(|it| format!("{it:?}") == name).ok_or(())
        }
        let [to, from, role, place] = text.rsplitn(4, ':').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        let strength = |name| named(name, Strength::ALL.map(|it| it.0));
        let role = named(role, [Role::Update, Role::Store, Role::Load, Role::Fence])?;
        Ok(Self { place: place.parse()?, role, from: strength(from)?, to: strength(to)? })
    }
}
