use std::fmt;

use latchwork_facade::disk::Disk;

use crate::damage::{Damage, Rule};
use crate::error::{Doing, Result};

/// A byte position in the log. A record is named by where it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(pub u64);

impl Lsn {
    pub(crate) const fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// Displays as the file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(pub u32);

impl FileId {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let file = Self(name.strip_prefix("data-")?.parse().ok()?);
        (file.to_string() == name).then_some(file)
    }

    /// In the order of their names.
    pub(crate) fn all_on(disk: &dyn Disk) -> Result<Vec<Self>> {
        let names = disk.list().doing("list", disk.location())?;
        Ok(names.iter().filter_map(|name| Self::from_name(name)).collect())
    }

    pub(crate) const fn page(self, number: PageNumber) -> PageId {
        PageId { file: self, number }
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data-{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PageNumber(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PageId {
    pub file: FileId,
    pub number: PageNumber,
}

impl PageId {
    pub(crate) const fn to_bits(self) -> u64 {
        (self.file.0 as u64) << 32 | self.number.0 as u64
    }

    pub(crate) const fn from_bits(bits: u64) -> Self {
        FileId((bits >> 32) as u32).page(PageNumber(bits as u32))
    }

    #[cold]
    pub(crate) fn damage(self, rule: Rule, detail: impl ToString) -> Damage {
        Damage { page: Some(self.number.0), ..Damage::in_file(self.file, rule, detail) }
    }
}

impl fmt::Display for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {} of {}", self.number.0, self.file)
    }
}

/// Notices a chain of links that comes back on itself, by Brent's method.
#[derive(Clone, Copy, Default)]
pub(crate) struct LoopGuard {
    pub steps: u32,
    /// The page visited at the last power of two.
    landmark: Option<PageId>,
}

impl LoopGuard {
    #[inline]
    pub(crate) fn visit(&mut self, page: PageId) -> Result<(), Damage> {
        if self.landmark == Some(page) {
            return Err(page.damage(Rule::ChainEnds, "its chain comes back to it"));
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.landmark = Some(page);
        }
        Ok(())
    }
}
