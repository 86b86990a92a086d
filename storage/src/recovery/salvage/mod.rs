//! Recovery that goes on past any damage, for copying the rows out of a database that does not open.
//!
//! It works on a *scratch* disk: a view of the database whose changes never reach the real files.
//! Only heaps are recovered, since indexes can be built again.
//!
//! # Words
//!
//! - A *gap* is a stretch of the log that was once durable, and has no valid record.
//! - An *unverified* page fails its checksum, although its slots are in order. Its rows can be read,
//!   and any of them may be wrong.
//!
//! # How it differs from recovery
//!
//! | Recovery | Salvage |
//! |---|---|
//! | needs the control file | works out the sizes from the other files (`sizes`) |
//! | starts at the redo point | starts at the oldest log, whose images may replace a damaged page |
//! | fails at a gap | notes it, and goes on from the next valid record (`log`) |
//! | replaces each page from the log | keeps a page that is newer than the record, since it may have what a gap hides (`pages`) |
//! | knows how each transaction ended | has a third answer, *unknown* (`outcomes`) |

mod log;
mod outcomes;
mod pages;
mod sizes;

use std::collections::BTreeMap;
use std::ops::Range;

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::control::{CONTROL, Control, ControlRemains, LogPosition, require_database};
use super::record::{Event, Record};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result, if_found};
use crate::heap::{LoneVersion, counted_pages, lone_versions, proven_commits};
use crate::page::{FileId, Lsn, PageKind, PageNumber};
use crate::wal::{Epoch, Segments};
pub use log::Gap;
use log::{LogItem, read_past_gaps};
pub use outcomes::Outcomes;
use pages::{PageStore, Reading};

/// What is left of a damaged database, once its log has been redone.
pub struct Remains {
    pub page_size: usize,
    /// What is wrong with the control file, if anything.
    pub control_damage: Option<Damage>,
    /// The gaps that may hide something, in order.
    pub gaps: Vec<Gap>,
    pub outcomes: Outcomes,
    /// The number of pages in each file that is a heap, or may be.
    heaps: BTreeMap<FileId, u32>,
    pages: PageStore,
}

/// What a heap has yielded, other than its versions.
#[derive(Default)]
pub struct HeapFlaws {
    /// What is wrong with the metapage or the file. The heap may then have had more pages.
    pub of_length: Option<Damage>,
    /// Each run of pages that are damaged or lack a change, with what is wrong with its first.
    pub of_pages: Vec<(Range<u32>, Damage)>,
}

impl Remains {
    /// Redoes all that it can, and leaves `scratch` as a closed database that the engine opens.
    pub fn recover(scratch: &Arc<dyn Disk>) -> Result<Self> {
        let (control, control_damage) = read_control(&**scratch)?;
        let (page_size, segment_bytes, status) = match &control {
            Some(it) => (it.page_size, it.segment_bytes, Some(it.status.clone())),
            None => {
                let left = ControlRemains::read(&**scratch);
                let segment_bytes = sizes::segment_bytes(scratch, left.segment_bytes)?;
                (sizes::page_size(&**scratch)?, segment_bytes, left.status)
            }
        };
        let mut remains = Self {
            page_size,
            control_damage,
            gaps: Vec::new(),
            outcomes: Outcomes::new(status),
            heaps: BTreeMap::new(),
            pages: PageStore::new(Arc::clone(scratch), page_size),
        };
        let segments = Segments { disk: Arc::clone(scratch), size: segment_bytes };
        let log_end = remains.redo(&segments, control.as_ref())?;
        let newest_page = remains.survey()?;
        if newest_page > log_end {
            // A page is written only once its log is durable, so that log has been lost.
            remains.note_gap(Gap::unexplained(log_end..newest_page));
        }
        let control = control.unwrap_or_else(|| Control::of_new_database(page_size, segment_bytes));
        Self::close(&**scratch, control, log_end.max(newest_page))?;
        Ok(remains)
    }

    /// Redoes every record that can be read, and returns where the log ends.
    fn redo(&mut self, segments: &Segments, control: Option<&Control>) -> Result<Lsn> {
        let redo_point = control.map_or(Lsn(0), |control| control.redo.lsn);
        let end = read_past_gaps(segments, control, |item| match item {
            // The data files have all that such a gap hides, except where they are damaged.
            LogItem::Gap(gap) if gap.positions.end <= redo_point => {
                self.pages.distrust_rebuilt();
                Ok(())
            }
            LogItem::Gap(mut gap) => {
                if gap.positions.start < redo_point {
                    self.pages.distrust_rebuilt();
                    gap = Gap::unexplained(redo_point..gap.positions.end);
                }
                self.note_gap(gap);
                Ok(())
            }
            LogItem::Record(Record::Pages(blocks), end) => {
                blocks.iter().try_for_each(|block| self.pages.redo(block, end, &mut self.outcomes))
            }
            LogItem::Record(Record::Txn(record), _) => {
                self.outcomes.redo(record);
                Ok(())
            }
            LogItem::Record(Record::Event(Event::RemoveFile(file)), end) => {
                self.pages.remove_file(file, end)
            }
            LogItem::Record(Record::Event(_), _) => Ok(()),
        })?;
        self.pages.write_back().map(|()| end)
    }

    fn note_gap(&mut self, gap: Gap) {
        if gap.may_hide_outcomes {
            self.outcomes.note_gap(gap.positions.end);
        }
        match self.gaps.last_mut().filter(|last| last.positions.end == gap.positions.start) {
            Some(last) => *last = Gap::unexplained(last.positions.start..gap.positions.end),
            None => self.gaps.push(gap),
        }
    }

    /// Finds the heaps and their lengths, and shows `outcomes` the commits that their pages prove.
    /// Returns the position of the latest change to any of them.
    fn survey(&mut self) -> Result<Lsn> {
        let mut newest = Lsn(0);
        'files: for file in self.pages.files()? {
            let mut counted = None;
            let mut written = 0;
            for number in (0..self.pages.length_of(file)?).map(PageNumber) {
                let page = match self.pages.read(file.page(number))? {
                    Reading::Sound(page)
                    | Reading::Flawed { page: Some(page), is_verified: true, .. } => page,
                    Reading::Flawed { damage, .. } if damage.rule == Rule::PageExists => continue,
                    Reading::Flawed { .. } => {
                        written = number.0 + 1;
                        continue;
                    }
                };
                if !page.is(PageKind::HeapMeta) && !page.is(PageKind::HeapPage) {
                    if counted.is_none() {
                        continue 'files;
                    }
                    continue;
                }
                counted = counted.or(counted_pages(&page));
                written = number.0 + 1;
                newest = newest.max(page.lsn());
                proven_commits(&page).for_each(|xid| self.outcomes.note_proof_of_commit(xid));
            }
            self.heaps.insert(file, written.max(counted.unwrap_or(1)));
        }
        Ok(newest)
    }

    /// Gives the scratch disk a control file by which there is nothing to redo.
    fn close(scratch: &dyn Disk, control: Control, end: Lsn) -> Result<()> {
        for name in [CONTROL, "durable"] {
            if_found(scratch.remove(name)).io_context("remove", name)?;
        }
        let control = Control {
            role: super::Role::Closed,
            redo: LogPosition { lsn: end, epoch: Epoch(0) },
            durable: end,
            ..control
        };
        let file = scratch.open(CONTROL, Mode::Create).io_context("create", CONTROL)?;
        file.write_at(0, &control.encode()).io_context("write", CONTROL)
    }

    /// The files that are heaps, or too damaged to tell, in order.
    pub fn heaps(&self) -> Vec<FileId> {
        self.heaps.keys().copied().collect()
    }

    /// Lets the engine open `file` as a heap, by giving it a metapage that counts all its pages. Call
    /// it before the engine first uses the file.
    pub fn mend_metapage(&mut self, file: FileId) -> Result<()> {
        self.pages.mend_metapage(file, self.heaps.get(&file).copied().unwrap_or(1))
    }

    /// Calls `visit` with each version in a heap, and with whether its page's checksum vouches for it.
    pub fn read_heap(
        &self,
        file: FileId,
        mut visit: impl FnMut(LoneVersion<'_>, bool) -> Result<()>,
    ) -> Result<HeapFlaws> {
        let mut flaws =
            HeapFlaws { of_length: self.pages.metapage_damage(file)?, of_pages: Vec::new() };
        let count = self.heaps.get(&file).copied().unwrap_or(1);
        let present = count.min(self.pages.length_of(file)?);
        let mut note = |pages: Range<u32>, damage: Damage| match flaws.of_pages.last_mut() {
            Some((run, first)) if run.end == pages.start && first.rule == damage.rule => {
                run.end = pages.end;
            }
            _ => flaws.of_pages.push((pages, damage)),
        };
        for number in (1..present).map(PageNumber) {
            let id = file.page(number);
            let (page, is_verified) = match self.pages.read(id)? {
                Reading::Sound(page) if page.is(PageKind::HeapPage) => (Some(page), true),
                Reading::Sound(_) => {
                    note(number.0..number.0 + 1, id.damage(Rule::PageLayout, "it holds no rows"));
                    continue;
                }
                Reading::Flawed { damage, page, is_verified } => {
                    note(number.0..number.0 + 1, damage);
                    (page, is_verified)
                }
            };
            let mut versions = page.iter().flat_map(|page| lone_versions(page, number));
            versions.try_for_each(|version| visit(version, is_verified))?;
        }
        let first_absent = present.max(1);
        if first_absent < count {
            let id = file.page(PageNumber(first_absent));
            note(first_absent..count, id.damage(Rule::PageExists, "the file ends before it"));
        }
        Ok(flaws)
    }
}

/// Returns either the control file, or what is wrong with it.
fn read_control(disk: &dyn Disk) -> Result<(Option<Control>, Option<Damage>)> {
    let damage = match require_database(disk) {
        Ok(control) => return Ok((Some(control), None)),
        Err(Error::Damaged(damage)) => *damage,
        Err(Error::UnknownFormat { .. }) if ControlRemains::read(disk).is_of_known_format => {
            Damage::in_file(CONTROL, Rule::Checksum, "its format version is wrong")
        }
        Err(error) if is_unreadable(&error) => Damage::in_file(CONTROL, Rule::Checksum, error),
        Err(error) => return Err(error),
    };
    Ok((None, Some(damage)))
}

/// Whether the disk has failed to give a file's bytes, as it does for a bad sector.
fn is_unreadable(error: &Error) -> bool {
    matches!(error, Error::Io { action: "read", .. })
}
