//! Identifiers of log positions, data files and pages, and a detector for cycles of page links.

use std::fmt;

use latchwork_facade::disk::Disk;

use crate::damage::{Damage, Rule};
use crate::error::{IoContext, Result};

/// A log sequence number: a byte position in the log. A record's LSN is the position where it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lsn(pub u64);

impl Lsn {
    pub const fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// Identifies a data file. It displays as the file's name, such as `data-7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub u32);

impl FileId {
    /// Parses a data file's name. Only the exact spelling that `Display` gives is accepted.
    pub fn from_name(name: &str) -> Option<Self> {
        let file = Self(name.strip_prefix("data-")?.parse().ok()?);
        (file.to_string() == name).then_some(file)
    }

    /// Lists the data files on `disk`, in the order of their names.
    pub fn all_on(disk: &dyn Disk) -> Result<Vec<Self>> {
        let names = disk.list().io_context("list", disk.location())?;
        Ok(names.iter().filter_map(|name| Self::from_name(name)).collect())
    }

    pub const fn page(self, number: PageNumber) -> PageId {
        PageId { file: self, number }
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data-{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageNumber(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageId {
    pub file: FileId,
    pub number: PageNumber,
}

impl PageId {
    /// Packs the id into one word, with the file in the upper half.
    pub const fn to_bits(self) -> u64 {
        (self.file.0 as u64) << 32 | self.number.0 as u64
    }

    pub const fn from_bits(bits: u64) -> Self {
        FileId((bits >> 32) as u32).page(PageNumber(bits as u32))
    }

    /// Reports that this page breaks `rule`.
    #[cold]
    pub fn damage(self, rule: Rule, detail: impl ToString) -> Damage {
        Damage { page: Some(self.number.0), ..Damage::in_file(self.file, rule, detail) }
    }
}

impl fmt::Display for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {} of {}", self.number.0, self.file)
    }
}

/// Detects a cycle in a chain of page links, so that a damaged link cannot make a walk go on for
/// ever. It uses Brent's algorithm, which needs constant memory.
#[derive(Clone, Copy, Default)]
pub struct CycleDetector {
    /// How many pages have been visited.
    pub steps: u32,
    /// The page that was visited when `steps` was last a power of two.
    landmark: Option<PageId>,
}

impl CycleDetector {
    /// Records the next page of the walk. Fails within a few laps if the walk is going round a
    /// cycle.
    #[inline]
    pub fn visit(&mut self, page: PageId) -> Result<(), Damage> {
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
