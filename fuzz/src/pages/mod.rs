//! Real operations on a database whose pages are damaged, and sealed again to pass their checksums.

pub(crate) mod layout;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use latchwork::Inspector;
use latchwork_harness::SimDisk;
use latchwork_lab::driver::page_id;
use latchwork_proptests::{StoredPage, open_database, reseed};
use latchwork_storage::page::FileId;

use crate::Seen;
use crate::database::{self, Operation, PAGE_BYTES, fixture, options};
use crate::patch::{Number, Patch, pick};
use crate::small_disk::{SmallDisk, WhenFull};
use layout::Parts;

#[derive(Arbitrary, Debug)]
pub(crate) struct Input {
    first: Harm,
    operations: [Operation; 3],
    more: Vec<Harm>,
}

#[derive(Arbitrary, Debug)]
struct Harm {
    page: PageChoice,
    change: Change,
}

/// A kind of page in one file, and then one of those, so that rare kinds get their share.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct PageChoice {
    group: u8,
    page: u8,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) enum Change {
    Anywhere(u16, Patch),
    Header(u8, Patch),
    /// Among its first 64 bytes, where the fields are.
    Fixed(u8, Patch),
    /// One of the first 16 words, which is where links and counts are.
    FixedWord(u8, Number),
    Slot {
        slot: u8,
        at: u8,
        patch: Patch,
    },
    RemoveSlot(u8),
    KeepSlots(u8),
    CopySlot {
        from: u8,
        to: u8,
    },
    SwapSlots(u8, u8),
    ResizeFixed(u8),
    /// A write that was lost.
    Stale,
    /// A write of the file's other page that went astray.
    Misplaced(u8),
    CutFile,
}

struct Fixture {
    disk: SimDisk,
    /// Halfway through its history.
    earlier: SimDisk,
    groups: Vec<Vec<(u32, u32)>>,
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    fixture(|| {
        let disk = SimDisk::default();
        let database = open_database(disk.clone(), &options())?;
        let mut connection = database.connect();
        database::create_table(&mut connection)?;
        database::insert(&mut connection, 0..36)?;
        database.checkpoint()?;
        let earlier = disk.copy();
        database::churn(&mut connection)?;
        assert_eq!(connection.check()?, []);
        drop(connection);
        database.close()?;
        Ok(Fixture { groups: groups_of(&disk), disk, earlier })
    })
});

fn groups_of(disk: &SimDisk) -> Vec<Vec<(u32, u32)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for page in StoredPage::all_on(disk, PAGE_BYTES) {
        groups.entry((page.file, page.kind())).or_default().push((page.file, page.number));
    }
    groups.into_values().collect()
}

impl Change {
    /// `None` if it does not apply to this page, or needs more than the page.
    pub(crate) fn of_page(self, mut page: Vec<u8>) -> Option<Vec<u8>> {
        match self {
            Self::Anywhere(at, patch) => patch.apply_in_place(&mut page, at.into()),
            Self::Header(at, patch) => patch.apply_in_place(&mut page[4..24], at.into()),
            _ => return self.of_parts(Parts::of(&page)?)?.join(),
        }
        Some(page)
    }

    fn of_parts(self, mut parts: Parts) -> Option<Parts> {
        let Parts { fixed, slots, .. } = &mut parts;
        let count = slots.len();
        let slot = |number: u8| usize::from(number).checked_rem(count);
        match self {
            Self::Fixed(at, patch) => patch.apply_in_place(fixed, usize::from(at % 64)),
            Self::FixedWord(word, number) => {
                Patch::U32(number).apply_in_place(fixed, usize::from(word % 16 * 4));
            }
            Self::ResizeFixed(length) => fixed.resize(length.into(), 0),
            // The fields come first, and a long item's text matters little.
            Self::Slot { slot: number, at, patch } => {
                patch.apply(
                    &mut slots[slot(number)?],
                    usize::from(if at < 224 { at % 32 } else { at }),
                );
            }
            Self::RemoveSlot(number) => _ = slots.remove(slot(number)?),
            Self::KeepSlots(number) => slots.truncate(slot(number)?),
            Self::CopySlot { from, to } => slots.insert(slot(to)?, slots[slot(from)?].clone()),
            Self::SwapSlots(one, other) => slots.swap(slot(one)?, slot(other)?),
            _ => return None,
        }
        Some(parts)
    }
}

impl Harm {
    fn apply(&self, disk: &SmallDisk, seen: &mut Seen) -> Option<()> {
        let id @ (file, number) =
            *pick(pick(&FIXTURE.groups, self.page.group).as_slice(), self.page.page);
        let name = FileId(file).to_string();
        let offset = number as usize * PAGE_BYTES;
        let bytes = disk.files.peek(&name)?;
        let page_at = |bytes: &[u8], offset| Some(bytes.get(offset..offset + PAGE_BYTES)?.to_vec());
        let old = page_at(&bytes, offset)?;
        seen.note(format_args!("harmed a page of kind {}", old[StoredPage::KIND]));
        let bytes = match self.change {
            Change::CutFile => {
                disk.replace(&name, &bytes[..offset]);
                return Some(());
            }
            Change::Stale => page_at(&FIXTURE.earlier.peek(&name)?, offset)?,
            Change::Misplaced(other) => {
                page_at(&bytes, usize::from(other) * PAGE_BYTES % bytes.len())?
            }
            change => change.of_page(old)?,
        };
        let mut page = StoredPage { file, number, bytes };
        page.seal_and_write(&disk.files);
        let description = Inspector::describe_page(page_id(id), &page.bytes, true);
        let mut words = description.fields.iter().map(|field| &field.1).chain(&description.items);
        assert!(!words.any(|text| text.contains(char::is_control)), "{description:?}");
        Some(())
    }
}

pub(crate) fn run(input: Input, seen: &mut Seen) {
    let disk = SmallDisk { files: FIXTURE.disk.copy(), when_full: WhenFull::Panic };
    reseed(0);
    let harms = [&input.first].into_iter().chain(&input.more);
    if harms.filter_map(|harm| harm.apply(&disk, seen)).count() == 0 {
        return;
    }
    let database = open_database(disk.limited(), &options()).expect("opening reads no page");
    Operation::run_all(&input.operations, &database, seen);
    seen.ok(database.close());
}
