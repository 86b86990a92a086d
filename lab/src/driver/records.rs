//! Lists the log's records in their `Debug` form, so that a test can check what was logged.

use latchwork_storage::buffer::BlockRef;
use latchwork_storage::error::Result;
use latchwork_storage::page::Lsn;
use latchwork_storage::recovery::{AnyEdit, Engine, Record, decode_edit};
use latchwork_storage::wal::LogReader;

/// A record in an engine's log files.
#[derive(Clone, Debug)]
pub struct RecordSummary {
    /// The LSN of the record's end.
    pub end: u64,
    pub edits: Vec<EditSummary>,
}

/// One edit to a page, or the contents of a record that changes no page.
#[derive(Clone, Debug)]
pub struct EditSummary {
    /// The `Debug` form, such as `AddCount(3)`.
    pub description: String,
    /// Whether the record has a full-page image of the page.
    pub has_image: bool,
}

/// Returns the records that have been written to the log's files, starting at the LSN `from`, which
/// must be a record boundary.
pub fn records(engine: &Engine, from: u64) -> Result<Vec<RecordSummary>> {
    let segments = &engine.pool.log.segments;
    let mut records = Vec::new();
    LogReader::new(segments, Lsn(from)).read_while(|frame| {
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

fn edit_in(block: &BlockRef<'_>) -> Option<EditSummary> {
    let description = match decode_edit(block.edit?)? {
        AnyEdit::Hash(edit) => format!("{edit:?}"),
        AnyEdit::Tree(edit) => format!("{edit:?}"),
        AnyEdit::Heap(edit) => format!("{edit:?}"),
    };
    Some(EditSummary { description, has_image: block.image.is_some() })
}
