//! Pages in words. Each kind adds what it knows to a [`PageDescription`].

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
    /// A line for each slot. For a page that makes no sense, its bytes.
    pub items: Vec<String>,
    /// What kept the page from being read whole.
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

/// The first few, in hexadecimal.
pub fn describe_bytes(bytes: &[u8]) -> String {
    match bytes.split_at_checked(SHOWN_BYTES) {
        Some((start, [_, ..])) => format!("x{}... ({} bytes)", hex(start), bytes.len()),
        _ => format!("x{}", hex(bytes)),
    }
}

impl Page {
    /// `bytes` are a whole page, in any state. `describe_kind` sees it only if its layout is sound,
    /// and returns `None` if it cannot tell what it is.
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
