//! The heaps' pages, as salvage reads and redoes them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::is_unreadable;
use super::outcomes::{Outcome, Outcomes};
use crate::buffer::{BlockRef, Edit};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result, if_found};
use crate::heap::{HeapEdit, counted_pages, format_metapage, proven_commits};
use crate::page::{FileId, Lsn, Page, PageId, PageKind, PageNumber, checksum};
use crate::recovery::{AnyEdit, decode_edit};
use crate::txn::Xid;

/// What has been made of a page.
pub(super) enum Reading {
    Sound(Page),
    Flawed {
        damage: Damage,
        /// As much of it as could be read.
        page: Option<Page>,
        /// Whether checksums vouch for what `page` holds, although it is not complete.
        is_verified: bool,
    },
}

/// A page that the log names.
enum Redone {
    /// Its file has it, with every change up to here.
    OnDisk(Lsn),
    InMemory {
        page: Page,
        /// What is wrong with the copy in its file, if it has been replaced from the log.
        replaced: Option<Damage>,
    },
}

/// What is wrong with a page that redo has changed.
#[derive(Clone)]
struct Flaw {
    damage: Damage,
    is_verified: bool,
}

pub(super) struct PageStore {
    scratch: Arc<dyn Disk>,
    page_size: usize,
    redone: BTreeMap<PageId, Redone>,
    /// These pages stay in `redone` after `write_back`.
    flaws: BTreeMap<PageId, Flaw>,
    /// What was wrong with each metapage that has been mended.
    mended: BTreeMap<FileId, Option<Damage>>,
}

impl PageStore {
    pub(super) fn new(scratch: Arc<dyn Disk>, page_size: usize) -> Self {
        let (redone, flaws, mended) = Default::default();
        Self { scratch, page_size, redone, flaws, mended }
    }

    pub(super) fn files(&self) -> Result<Vec<FileId>> {
        FileId::all_on(&*self.scratch)
    }

    /// Returns the file's length in pages, counting one that is cut short and any that only redo has.
    pub(super) fn length_of(&self, id: FileId) -> Result<u32> {
        let file =
            if_found(self.scratch.open(&id.to_string(), Mode::Read)).io_context("open", id)?;
        let bytes = file.map_or(Ok(0), |file| file.size()).io_context("measure", id)?;
        let in_file = bytes.div_ceil(self.page_size as u64).try_into().unwrap_or(u32::MAX);
        let mut flawed = self.flaws.range(id.page(PageNumber(0))..=id.page(PageNumber(u32::MAX)));
        Ok(flawed.next_back().map_or(0, |(last, _)| last.number.0.saturating_add(1)).max(in_file))
    }

    /// Reads a page as redo has left it. Call it after `write_back`.
    pub(super) fn read(&self, id: PageId) -> Result<Reading> {
        let (Some(flaw), Some(Redone::InMemory { page, .. })) =
            (self.flaws.get(&id), self.redone.get(&id))
        else {
            return self.read_file(id);
        };
        let mut copy = Page::blank(self.page_size);
        let page = copy.restore(id, page.image()).ok().map(|()| copy);
        Ok(Reading::Flawed { damage: flaw.damage.clone(), page, is_verified: flaw.is_verified })
    }

    fn read_file(&self, id: PageId) -> Result<Reading> {
        let lost = |damage| Ok(Reading::Flawed { damage, page: None, is_verified: false });
        let opened = self.scratch.open(&id.file.to_string(), Mode::Read);
        let Some(file) = if_found(opened).io_context("open", id.file)? else {
            return lost(Damage::in_file(id.file, Rule::PageExists, "the file is missing"));
        };
        let offset = u64::from(id.number.0) * self.page_size as u64;
        let read = |bytes: &mut [u8]| file.read_at(offset, bytes).io_context("read", id);
        let mut page = Page::blank(self.page_size);
        let damage = match page.load(id, read) {
            Ok(()) => return Ok(Reading::Sound(page)),
            Err(Error::Damaged(damage)) if damage.rule == Rule::Checksum => *damage,
            Err(Error::Damaged(damage)) => return lost(*damage),
            Err(error) if is_unreadable(&error) => return lost(id.damage(Rule::Checksum, error)),
            Err(error) => return Err(error),
        };
        let resealed = page.load(id, |bytes| {
            let count = read(bytes)?;
            let sum = checksum(id, bytes).to_le_bytes();
            bytes[..sum.len()].copy_from_slice(&sum);
            Ok::<_, Error>(count)
        });
        let page = (resealed.is_ok() && page.is(PageKind::HeapPage)).then_some(page);
        Ok(Reading::Flawed { damage, page, is_verified: false })
    }

    /// Redoes one block of the record that ends at `end`, if it edits a heap.
    pub(super) fn redo(
        &mut self,
        block: &BlockRef<'_>,
        end: Lsn,
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let Some(AnyEdit::Heap(edit)) = block.edit.and_then(decode_edit) else { return Ok(()) };
        let id = block.page;
        if let Some(xid) = edit.xid().filter(|&xid| xid != Xid::NONE) {
            outcomes.note_change(xid, end);
        }
        self.load_if_older(id, end)?;
        let Some(Redone::InMemory { page, replaced }) = self.redone.get_mut(&id) else {
            return Ok(());
        };
        let has_fitted = if block.formats || block.image.is_some() {
            if let Some(flaw) = self.flaws.remove(&id) {
                *replaced = Some(flaw.damage);
            }
            page.clear();
            match block.image {
                Some(image) => page.restore(id, image).inspect_err(|_| page.clear()).is_ok(),
                None => edit.apply(page).is_some(),
            }
        } else if page.lsn() >= end {
            return Ok(());
        } else {
            let is_verified = self.flaws.get(&id).is_none_or(|flaw| flaw.is_verified);
            if matches!(edit, HeapEdit::Prune { .. }) && outcomes.has_gaps() && is_verified {
                // Pruning is about to erase the proof.
                proven_commits(page).for_each(|xid| outcomes.note_proof_of_commit(xid));
            }
            edit.apply_despite_gaps(page, &|version| {
                version.deleter.is_some_and(|xid| outcomes.of(xid) == Outcome::Committed)
            })
        };
        page.set_lsn(end);
        if let (false, Entry::Vacant(new)) = (has_fitted, self.flaws.entry(id)) {
            let detail = format!("it lacks a change from before position {}", end.0);
            new.insert(Flaw { damage: id.damage(Rule::RecordApplies, detail), is_verified: true });
        }
        Ok(())
    }

    /// Brings the page into memory, unless its file has it with the change that ends at `end`.
    fn load_if_older(&mut self, id: PageId, end: Lsn) -> Result<()> {
        match self.redone.get(&id) {
            Some(&Redone::OnDisk(lsn)) if lsn < end => {}
            Some(_) => return Ok(()),
            None => {}
        }
        let redone = match self.read_file(id)? {
            Reading::Sound(page) if page.lsn() >= end => Redone::OnDisk(page.lsn()),
            Reading::Sound(page) => Redone::InMemory { page, replaced: None },
            Reading::Flawed { damage, page, .. } => {
                // An empty page can collect what later records add.
                self.flaws.insert(id, Flaw { damage, is_verified: page.is_none() });
                let page = page.unwrap_or_else(|| {
                    let mut page = Page::blank(self.page_size);
                    HeapEdit::Format.apply(&mut page);
                    page
                });
                Redone::InMemory { page, replaced: None }
            }
        };
        self.redone.insert(id, redone);
        Ok(())
    }

    /// Takes the pages that have been replaced from the log as damaged again, since a gap follows
    /// whose changes only their files had.
    pub(super) fn distrust_rebuilt(&mut self) {
        for (&id, redone) in &mut self.redone {
            if let Redone::InMemory { replaced, .. } = redone
                && let Some(damage) = replaced.take()
            {
                self.flaws.insert(id, Flaw { damage, is_verified: false });
            }
        }
    }

    /// Redoes a file's removal. The file stays if it may be a later one with the same number.
    pub(super) fn remove_file(&mut self, file: FileId, end: Lsn) -> Result<()> {
        let metapage = file.page(PageNumber(0));
        let pages = metapage..=file.page(PageNumber(u32::MAX));
        self.redone.extract_if(pages.clone(), |_, _| true).for_each(drop);
        self.flaws.extract_if(pages, |_, _| true).for_each(drop);
        match self.read_file(metapage)? {
            Reading::Sound(page) if page.lsn() < end => {
                self.scratch.remove(&file.to_string()).io_context("remove", file)
            }
            _ => Ok(()),
        }
    }

    /// Writes each page that redo has changed to the scratch disk, unless nothing vouches for it.
    pub(super) fn write_back(&mut self) -> Result<()> {
        for (id, redone) in std::mem::take(&mut self.redone) {
            let Redone::InMemory { page, .. } = &redone else { continue };
            let flaw = self.flaws.get(&id);
            if flaw.is_none_or(|flaw| flaw.is_verified && id.number.0 > 0) {
                self.write(id, page)?;
            }
            if flaw.is_some() {
                self.redone.insert(id, redone);
            }
        }
        Ok(())
    }

    fn write(&self, id: PageId, page: &Page) -> Result<()> {
        let file = self.scratch.open(&id.file.to_string(), Mode::Create);
        let offset = u64::from(id.number.0) * self.page_size as u64;
        file.and_then(|file| file.write_at(offset, &page.sealed(id))).io_context("write", id)
    }

    /// Returns what is wrong with a heap's metapage, or was until it was mended.
    pub(super) fn metapage_damage(&self, file: FileId) -> Result<Option<Damage>> {
        let id = file.page(PageNumber(0));
        Ok(match (self.mended.get(&file), self.read(id)?) {
            (Some(damage), _) => damage.clone(),
            (None, Reading::Flawed { damage, .. }) => Some(damage),
            (None, Reading::Sound(page)) if counted_pages(&page).is_some() => None,
            (None, Reading::Sound(_)) => Some(id.damage(Rule::PageLayout, "it is not a table's")),
        })
    }

    pub(super) fn mend_metapage(&mut self, file: FileId, pages: u32) -> Result<()> {
        let id = file.page(PageNumber(0));
        let old = if let Reading::Sound(old) = self.read_file(id)? { Some(old) } else { None };
        if old.as_ref().and_then(counted_pages) == Some(pages) {
            return Ok(());
        }
        self.mended.insert(file, self.metapage_damage(file)?);
        let mut page = Page::blank(self.page_size);
        format_metapage(&mut page, pages, old.as_ref());
        self.write(id, &page)
    }
}
