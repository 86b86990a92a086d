//! What a random split point costs suffix truncation, for keys of a group and a member.
//!
//! A separator between two groups needs only the first column. One within a group needs both.

use latchwork::Options;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_storage::index::btree::{BuildOptions, Direction, Span};

use super::super::{INDEX_FILE, Scratch};
use super::{DEFAULT_PAGE, Result, checked_stats, occupancy};

const ENTRIES: u64 = 300_000;
const GROUP_SIZES: [u64; 3] = [10, 100, 1000];
/// The bytes that end one column of bytes and begin the next.
const COLUMN_GAP: usize = 3;

struct Choice {
    name: &'static str,
    reach: u8,
    /// If not, the key is one column of the same length, so that every point has the same penalty.
    sees_columns: bool,
}

const CHOICES: [Choice; 3] = [
    Choice { name: "middle", reach: 0, sees_columns: true },
    Choice { name: "random among the best", reach: 15, sees_columns: true },
    Choice { name: "random among all", reach: 15, sees_columns: false },
];

impl Choice {
    fn key(&self, group: u64, member: u64) -> Key {
        let group = format!("{group:08}");
        let member = format!("{member:08}");
        if self.sees_columns {
            Key::new().bytes(group).bytes(member)
        } else {
            Key::new().bytes([group, member].join(&"-".repeat(COLUMN_GAP)))
        }
    }
}

pub fn run() -> Result<()> {
    assert!(CHOICES.iter().all(|it| it.key(0, 0).0.len() == CHOICES[0].key(0, 0).0.len()));
    println!("{ENTRIES} inserts in random order");
    println!(
        "group  split point            separators within a group  leaves  occupancy  inner pages"
    );
    for group_size in GROUP_SIZES {
        CHOICES.iter().try_for_each(|choice| measure(choice, group_size))?;
    }
    Ok(())
}

fn measure(choice: &Choice, group_size: u64) -> Result<()> {
    let scratch = Scratch::new("split-from-reserve", Options::default())?;
    let options = BuildOptions { split_reach: choice.reach, ..BuildOptions::default() };
    let tree = TreeDriver::create(scratch.database.engine(), INDEX_FILE, &options, [])?;
    let mut client = tree.connect();
    client.reseed(0);
    let mut rows = Vec::from_iter(0..ENTRIES);
    fastrand::Rng::with_seed(0).shuffle(&mut rows);
    for row in rows {
        client.insert(&choice.key(row / group_size, row % group_size), row, &[])?;
    }

    // The groups of each leaf's first and last entries.
    let mut edges = Vec::new();
    let mut span = Span::new(&[], None);
    let mut has_more = true;
    while has_more {
        let mut groups = Vec::new();
        has_more = client.handle.read_leaf(&mut span, Direction::Forward, &mut |_, row| {
            groups.push(row / group_size)
        })?;
        edges.push((groups[0], groups[groups.len() - 1]));
    }
    let stats = checked_stats(&tree)?;
    assert_eq!(edges.len() as u64, stats.leaf_pages);
    let within = edges.windows(2).filter(|pair| pair[0].1 == pair[1].0).count();
    println!(
        "{group_size:5}  {:23}{:24.1}%{:8}{:10.1}%{:13}",
        choice.name,
        100.0 * within as f64 / (edges.len() - 1) as f64,
        stats.leaf_pages,
        occupancy(&stats, DEFAULT_PAGE),
        stats.inner_pages
    );
    Ok(())
}
