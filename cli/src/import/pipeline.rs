//! Parses on one thread while another inserts.

use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::Result;
use latchwork::Value;

const BATCH_BYTES: usize = 128 << 10;
const WAITING_BATCHES: usize = 2;

pub(super) struct ParsedRow {
    /// Where it starts.
    pub line: u64,
    /// In the file.
    pub bytes: usize,
    pub values: Vec<Value>,
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(ParsedRow) -> Result<()>;

/// Either one's error stops the other.
pub(super) fn run(
    parse: impl FnOnce(Emit<'_>) -> Result<()> + Send,
    insert: impl FnMut(ParsedRow) -> Result<()>,
) -> Result<()> {
    let (sender, receiver) = sync_channel(WAITING_BATCHES);
    thread::scope(|threads| {
        let parser = thread::Builder::new().spawn_scoped(threads, move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            parse(&mut |row| {
                bytes += row.bytes + size_of_val(&row.values[..]);
                batch.push(row);
                if bytes >= BATCH_BYTES {
                    bytes = 0;
                    let next = Vec::with_capacity(batch.len());
                    sender.send(std::mem::replace(&mut batch, next))?;
                }
                Ok(())
            })?;
            Ok(sender.send(batch)?)
        })?;
        let inserted = receiver.into_iter().flatten().try_for_each(insert);
        inserted.and(parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
