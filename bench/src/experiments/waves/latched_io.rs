//! The I/O that a split does while it holds a latch, under each way of getting its new page.
//!
//! There is one thread and no background work, so every figure is an exact count.

use std::sync::Arc;

use latchwork::{Database, Durability, Options};
use latchwork_facade::disk::Directory;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_lab::variants::Variant;
use latchwork_storage::index::btree::{BTreeEntry, BuildOptions, SEARCHES_PER_COPY};

use super::super::INDEX_FILE;
use super::super::keys::split_mix_64;
use super::watched_disk::{Syncs, start_counting, take_counts, watched};
use super::{DEFAULT_PAGE, Result, checked_stats, splits_between};

const DESIGNS: [&str; 3] = ["split-under-latch", "split-from-reserve", "split-after-release"];
const BUILT: usize = 200_000;
const INSERTED: usize = 200_000;
/// The tree grows from about 470 pages to about 1,200.
const POOL_FRAMES: [usize; 3] = [128, 512, 2048];
/// A connection that has copied the inner nodes seldom visits them. They are then evicted, and a
/// split must read its parent back while it holds the leaf.
const DESCENTS: [(&str, u32); 2] =
    [("With copies of the inner nodes", SEARCHES_PER_COPY), ("Descending from the root", u32::MAX)];

pub fn run() -> Result<()> {
    println!("{INSERTED} random inserts into a tree built on {BUILT}");
    println!(
        "frames  design               splits  page visits  victim writes  \
         under a latch: victim writes  extensions"
    );
    for (descent, searches_per_copy) in DESCENTS {
        println!("\n{descent}");
        for frames in POOL_FRAMES {
            DESIGNS
                .into_iter()
                .try_for_each(|design| measure(design, frames, searches_per_copy))?;
        }
    }
    Ok(())
}

fn measure(design: &str, frames: usize, searches_per_copy: u32) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let mut options = Options::default()
        .durability(Durability::Buffered)
        .pool_bytes(frames * DEFAULT_PAGE)
        // With no checkpoint, every write of a page is a victim's.
        .checkpoint_bytes(1 << 30);
    options.background_threads = false;
    let disk = watched(Directory::at(&directory), Syncs::Skipped);
    let database = Database::on_disk(Arc::new(disk), &options)?;
    let mut entries = (1..).map(|row| (Key::new().integer(split_mix_64(row)), row));
    let first = entries.by_ref().take(BUILT).map(|(key, row)| BTreeEntry::new(key.0, row, []));
    let build = BuildOptions { seed: Some(0), ..BuildOptions::default() };
    let mut tree = TreeDriver::create(database.engine(), INDEX_FILE, &build, first)?;
    tree.set_allocation(Variant::named(design).and_then(Variant::tree_allocation));
    let built = checked_stats(&tree)?;

    let mut client = tree.connect();
    client.reseed(0);
    client.handle.set_searches_per_copy(searches_per_copy);
    start_counting(&database.engine().pool);
    for (key, row) in entries.take(INSERTED) {
        client.insert(&key, row, &[])?;
    }
    let counts = take_counts();
    println!(
        "{frames:6}  {design:20}{:7}{:13}{:15}{:30}{:12}",
        splits_between(&built, &checked_stats(&tree)?),
        client.handle.session.page_visits(),
        counts.page_writes,
        counts.latched_page_writes,
        counts.latched_extensions
    );
    Ok(())
}
