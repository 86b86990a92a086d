//! Works out the sizes that a lost control file gave.

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use crate::config::Config;
use crate::error::{IoContext, Result};
use crate::page::{FileId, PAGE_SIZES, Page, PageNumber};
use crate::wal::{SEGMENT_BYTES, Segments};

/// How many pages at the start of each file are tried.
const PAGES_TRIED: u32 = 4;

/// Returns the size at which some page matches its checksum, or the default if none does.
pub(super) fn page_size(disk: &dyn Disk) -> Result<usize> {
    for id in FileId::all_on(disk)? {
        let file = disk.open(&id.to_string(), Mode::Read).io_context("open", id)?;
        let is_sound = |size: usize, number: u32| {
            let offset = u64::from(number) * size as u64;
            let read = |bytes: &mut [u8]| file.read_at(offset, bytes).io_context("read", id);
            Page::blank(size).load(id.page(PageNumber(number)), read).is_ok()
        };
        let fits = |&size: &usize| (0..PAGES_TRIED).any(|number| is_sound(size, number));
        if let Some(size) = PAGE_SIZES.into_iter().find(fits) {
            return Ok(size);
        }
    }
    Ok(Config::default().page_size)
}

/// Returns the likeliest segment size. `claimed` is the one that the damaged control file gives.
///
/// A wrong size cannot make a wrong record pass, since a record's checksum covers its position. It
/// only makes the log look like one gap.
pub(super) fn segment_bytes(disk: &Arc<dyn Disk>, claimed: u64) -> Result<u64> {
    let default = Config::default().segment_bytes;
    let segments = Segments { disk: Arc::clone(disk), size: default };
    let existing = segments.list()?;
    let mut longest = 0;
    for &segment in &existing {
        let Some(file) = segments.open(segment, Mode::Read)? else { continue };
        longest = longest.max(file.size().io_context("measure", segment)?);
    }
    // Every segment but the last has its full length.
    let of_whole_segment = (existing.len() > 1).then_some(longest);
    let durable = segments.read_durable_note().unwrap_or_default();
    let is_possible = |size: &u64| {
        let holds = |byte: u64| existing.iter().any(|file| file.segment.0 == byte / size);
        SEGMENT_BYTES.contains(size)
            && *size >= longest
            && durable.is_none_or(|durable| holds(durable.0.saturating_sub(1)))
    };
    let powers = (0..u64::BITS).map(|power| 1 << power);
    let mut candidates = of_whole_segment.into_iter().chain([claimed, default]).chain(powers);
    Ok(candidates.find(is_possible).unwrap_or(default))
}
