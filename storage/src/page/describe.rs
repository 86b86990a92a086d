//! Describes a page for people to read. This file covers the header, and the code for each kind of
//! page adds its own fields and items to the [`PageDescription`].

use std::fmt::Write;

use super::{Page, PageId};
use crate::damage::Damage;

const SHOWN_BYTES: usize = 32;
const DUMP_LINE_BYTES: usize = 32;

/// What a page holds, for people to read. The wording may change, and has no control characters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PageDescription {
    /// The header's fields and then the fixed area's, by name.
    pub fields: Vec<(&'static str, String)>,
    /// A line for each slot or, if the page does not decode, a hexadecimal dump of it.
    pub items: Vec<String>,
    /// The damage that was found in reading the page, if any.
    pub damage: Option<Damage>,
}

impl PageDescription {
    #[doc(hidden)]
    pub fn field(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.fields.push((name, value.to_string()));
        self
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// Formats `bytes` in hexadecimal. If there are more than 32, it gives the first 32 and the length.
pub fn describe_bytes(bytes: &[u8]) -> String {
    match bytes.split_at_checked(SHOWN_BYTES) {
        Some((start, [_, ..])) => format!("x{}... ({} bytes)", hex(start), bytes.len()),
        _ => format!("x{}", hex(bytes)),
    }
}

impl Page {
    /// Describes a whole page from its `bytes`, which may be damaged in any way.
    ///
    /// `describe_kind` adds what is specific to the page's kind. It is called only if the layout is
    /// sound. If it is not called, or returns `None` because it cannot decode the page, the
    /// description gets a dump of the bytes.
    pub fn describe(
        id: PageId,
        bytes: &[u8],
        describe_kind: impl FnOnce(&Self, &mut PageDescription) -> Option<()>,
    ) -> PageDescription {
        let mut page = Self::blank(bytes.len());
        let mut out = PageDescription::default();
        page.0.copy_from_slice(bytes);
        out.field("file", id.file).field("page", id.number.0);
        if bytes.iter().all(|&byte| byte == 0) {
            out.field("kind", "all zeros: reserved and never written, or lost");
            return out;
        }
        out.field("checksum", format_args!("{:08x}", page.header().checksum.get()));
        out.damage = page.load(id, |bytes| Ok(bytes.len())).err();
        let header = page.header();
        out.field("lsn", header.lsn)
            .field("slots", header.slot_count)
            .field("items start", header.items_start)
            .field("hole bytes", header.hole_bytes);
        let is_sound = page.layout_fault().is_none();
        if is_sound {
            out.field("free bytes", page.free_bytes());
        }
        if !is_sound || describe_kind(&page, &mut out).is_none() {
            out.field("kind", format_args!("{}, which does not decode", header.kind));
            let lines = bytes.chunks(DUMP_LINE_BYTES).zip((0..).step_by(DUMP_LINE_BYTES));
            let filled = lines.filter(|(line, _)| line.iter().any(|&byte| byte != 0));
            out.items = filled.map(|(line, at)| format!("offset {at:5}: {}", hex(line))).collect();
        }
        out
    }
}
