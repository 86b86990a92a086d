//! What the audit does to one site.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use latchwork_facade::model::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "suite", serde(rename_all = "kebab-case"))]
pub(crate) enum Change {
    AcquireToRelaxed,
    ReleaseToRelaxed,
    AcqRelToAcquire,
    AcqRelToRelease,
    SeqCstToAcqRel,
    DropFence,
    SkipLock,
    ShareLock,
    IgnoreSync,
}

impl Change {
    const NAMES: [(Self, &str); 9] = [
        (Self::AcquireToRelaxed, "acquire-to-relaxed"),
        (Self::ReleaseToRelaxed, "release-to-relaxed"),
        (Self::AcqRelToAcquire, "acq-rel-to-acquire"),
        (Self::AcqRelToRelease, "acq-rel-to-release"),
        (Self::SeqCstToAcqRel, "seq-cst-to-acq-rel"),
        (Self::DropFence, "drop-fence"),
        (Self::SkipLock, "skip-lock"),
        (Self::ShareLock, "share-lock"),
        (Self::IgnoreSync, "ignore-sync"),
    ];

    pub(crate) fn steps_down_from(order: Ordering) -> &'static [Self] {
        match order {
            Acquire => &[Self::AcquireToRelaxed],
            Release => &[Self::ReleaseToRelaxed],
            AcqRel => &[Self::AcqRelToAcquire, Self::AcqRelToRelease],
            SeqCst => &[Self::SeqCstToAcqRel],
            _ => &[],
        }
    }

    /// `acquire_release` is the strongest order short of `SeqCst` that the operation can have.
    pub(crate) fn applied_to(self, order: Ordering, acquire_release: Ordering) -> Ordering {
        match (self, order) {
            (Self::AcquireToRelaxed, Acquire) | (Self::ReleaseToRelaxed, Release) => Relaxed,
            (Self::AcqRelToAcquire, AcqRel) => Acquire,
            (Self::AcqRelToRelease, AcqRel) => Release,
            (Self::SeqCstToAcqRel, SeqCst) => acquire_release,
            _ => order,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES.iter().find(|it| it.0 == *self).expect("each is listed").1)
    }
}

/// A [`Site`] that can be sent to another process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Place {
    pub(crate) fn is(&self, site: Site) -> bool {
        (site.line(), site.column()) == (self.line, self.column) && site.file() == self.file
    }
}

impl FromStr for Place {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [column, line, file] = text.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        let (line, column) = (line.parse().map_err(drop)?, column.parse().map_err(drop)?);
        Ok(Self { file: file.to_owned(), line, column })
    }
}

impl From<Site> for Place {
    fn from(site: Site) -> Self {
        Self { file: site.file().to_owned(), line: site.line(), column: site.column() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}:{}", self.file, self.line, self.column))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Weakened {
    pub place: Place,
    pub change: Change,
}

impl Weakened {
    pub(crate) fn change_at(&self, site: Site) -> Option<Change> {
        self.place.is(site).then_some(self.change)
    }
}

impl fmt::Display for Weakened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.place, self.change)
    }
}

impl FromStr for Weakened {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (place, change) = text.rsplit_once(':').ok_or(())?;
        let change = Change::NAMES.iter().find(|it| it.1 == change).ok_or(())?.0;
        Ok(Self { place: place.parse()?, change })
    }
}

/// What one job reached.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Surveyed {
    pub reached: Vec<Reached>,
    /// A measure of the job's cost that is the same on every machine.
    pub steps: u64,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Reached {
    pub place: Place,
    pub change: Change,
    /// Another actor used the object too or, for a sync, the power was lost.
    pub could_matter: bool,
}
