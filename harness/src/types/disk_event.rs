//! What the simulated disk did wrong, as a counterexample tells it.

use std::collections::HashSet;
use std::ops::Range;

/// The label name of every simulated disk.
pub(crate) const DISK_LABEL: &str = "disk";

/// A way in which a [`SimDisk`](crate::SimDisk) fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The operation and all later ones fail, as if the process had stopped there. Follow it with
    /// [`SimDisk::after_power_loss`](crate::SimDisk::after_power_loss) or
    /// [`SimDisk::after_restart`](crate::SimDisk::after_restart).
    Stop,
    /// One operation fails. A write may be partial, and a sync drops the unsynced data.
    ErrorOnce,
    /// As `ErrorOnce` on a sync, and reads go back to the durable contents.
    SyncErrorEvicts,
    /// Every operation fails, until [`SimDisk::heal`](crate::SimDisk::heal).
    ErrorForGood,
    /// No file can grow or be made, until [`SimDisk::heal`](crate::SimDisk::heal).
    Full,
}

pub(crate) enum DiskEvent {
    /// With the operation that it struck.
    Fault(Fault, String),
    /// With the operation that the limit refused.
    OutOfDescriptors(String),
    PowerLoss(Box<Loss>),
}

/// The fate of the unsynced changes at a power loss.
#[derive(Default)]
pub(crate) struct Loss {
    /// By file.
    lost: Vec<(String, Vec<Lost>)>,
    /// The steps whose changes were lost, and those whose changes were kept. A torn one is in both.
    pub lost_steps: Vec<usize>,
    pub kept_steps: Vec<usize>,
}

pub(crate) enum Lost {
    Bytes(Range<usize>),
    Length(usize),
    Truncation(usize),
    Name { from: Option<String>, to: Option<String> },
}

impl Lost {
    pub(crate) fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Bytes(later), Self::Bytes(earlier)) => later.start == earlier.start,
            (Self::Length(_), Self::Length(_)) => true,
            _ => false,
        }
    }
}

impl Loss {
    pub(crate) fn add(&mut self, file: &str, changes: Vec<(Lost, Option<usize>)>) {
        self.lost_steps.extend(changes.iter().filter_map(|(_, step)| *step));
        let changes = changes.into_iter().map(|(change, _)| change);
        match self.lost.last_mut().filter(|(last, _)| last == file) {
            Some((_, earlier)) => earlier.extend(changes),
            None => self.lost.push((file.to_owned(), changes.collect())),
        }
    }

    fn in_words(&self) -> String {
        if self.lost.is_empty() {
            return "the power fails, and nothing is lost".into();
        }
        let files = self.lost.iter().map(|(file, lost)| format!("\n{file}: {}", listed(lost)));
        format!("the power fails, and this is lost:{}", files.collect::<String>())
    }
}

/// Joins neighbouring sectors, and gives only the greatest length.
fn listed(changes: &[Lost]) -> String {
    let mut sectors = Vec::new();
    let mut length = None;
    let mut words = Vec::new();
    for change in changes {
        match change {
            Lost::Bytes(range) => sectors.push(range.clone()),
            Lost::Length(grown) => length = length.max(Some(grown)),
            Lost::Truncation(length) => words.push(format!("its truncation to {length}")),
            Lost::Name { from: Some(from), to: Some(to) } => {
                words.push(format!("the renaming of {from} to {to}"));
            }
            Lost::Name { from, to } => {
                words.extend(from.iter().map(|name| format!("the removal of {name}")));
                words.extend(to.iter().map(|name| format!("the creation of {name}")));
            }
        }
    }
    sectors.sort_by_key(|range| range.start);
    sectors.dedup_by(|next, run| {
        let joins = next.start <= run.end;
        if joins {
            run.end = run.end.max(next.end);
        }
        joins
    });
    let runs: Vec<_> = sectors.iter().map(|run| format!("{run:?}")).collect();
    words.extend((!runs.is_empty()).then(|| format!("what was written in {}", runs.join(", "))));
    words.extend(length.map(|length| format!("its growth to {length}")));
    let mut said = HashSet::new();
    words.retain(|word| said.insert(word.clone()));
    words.join("; ")
}

impl DiskEvent {
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::PowerLoss(loss) => loss.in_words(),
            Self::OutOfDescriptors(operation) => {
                format!("FAULT: no file descriptor is free as it {operation}")
            }
            Self::Fault(fault, operation) => {
                let (what, after) = match fault {
                    Fault::Stop => ("the process is killed", ""),
                    Fault::ErrorOnce => ("the disk fails once", ""),
                    Fault::SyncErrorEvicts => ("the disk fails once", ", and drops its cache"),
                    Fault::ErrorForGood => ("the disk fails for good", ""),
                    Fault::Full => ("the disk is full", ""),
                };
                format!("FAULT: {what} as it {operation}{after}")
            }
        }
    }
}
