//! The log's records, by the names that the code gives them.

use crate::buffer::Block;
use crate::page::Lsn;
use crate::recovery::{AnyEdit, Record, decode_edit};
use crate::wal::Reader;
use crate::{Result, Store};

/// A record in a store's log files.
#[derive(Clone, Debug)]
pub struct RecordSummary {
    pub end: u64,
    pub edits: Vec<EditSummary>,
}

#[derive(Clone, Debug)]
pub struct EditSummary {
    /// Such as `AddCount(3)`.
    pub description: String,
    pub has_image: bool,
}

/// The records that have been written out, from the record boundary `from`.
pub fn records(store: &Store, from: u64) -> Result<Vec<RecordSummary>> {
    let segments = &store.shared.engine.pool.log.segments;
    let mut records = Vec::new();
    Reader::new(segments, Lsn(from)).read_while(|frame| {
        let edits = edits_of(Record::of(&frame, segments)?);
        records.push(RecordSummary { end: frame.end().0, edits });
        Ok(true)
    })?;
    Ok(records)
}

fn edits_of(record: Record<'_>) -> Vec<EditSummary> {
    let without_page = |description| vec![EditSummary { description, has_image: false }];
    match record {
        Record::Event(event) => without_page(format!("{event:?}")),
        Record::Txn(record) => without_page(format!("{record:?}")),
        Record::Pages(blocks) => blocks.iter().filter_map(edit_in).collect(),
    }
}

fn edit_in(block: &Block<'_>) -> Option<EditSummary> {
    let description = match decode_edit(block.edit?)? {
        AnyEdit::Hash(edit) => format!("{edit:?}"),
        AnyEdit::Tree(edit) => format!("{edit:?}"),
        AnyEdit::Heap(edit) => format!("{edit:?}"),
    };
    Some(EditSummary { description, has_image: block.image.is_some() })
}
