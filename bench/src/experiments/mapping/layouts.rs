//! Other layouts of the hash table, beside the flat table. All have its hash function and locks.

use std::convert::Infallible;
use std::hint::black_box;

use latchwork_lab::chained_table::{ChainedTable, Layout};
use latchwork_lab::driver::page_id;
use latchwork_lab::variants::doubly_linked::BackLink;
use latchwork_lab::variants::flat_table::{FlatTable, pin_first};
use latchwork_lab::variants::open_addressed::OpenTable;
use latchwork_lab::variants::stored_hash::StoredHash;
use latchwork_storage::buffer::frame::FrameId;
use latchwork_storage::buffer::{Mapping, MappingEntry};
use latchwork_storage::config::Tuning;
use latchwork_storage::page::PageId;

use super::super::cpu_time::cpu_seconds;
use super::super::spread::{interleaved, ratios};
use super::{PHASES, ROUNDS, Workload};

const FRAMES: usize = 1 << 17;
/// How many times larger the files are than the pool.
const SPARSENESS: [u32; 2] = [2, 100];

/// A table whose entries can be locked without the allocation that the pool's interface makes.
trait Table: Mapping {
    fn new(partitions: usize) -> Self;
    fn entry(&self, page: PageId) -> impl MappingEntry;
    fn bytes(&self) -> usize;
}

impl Table for FlatTable {
    fn new(partitions: usize) -> Self {
        Self::new(FRAMES, partitions, pin_first)
    }

    fn entry(&self, page: PageId) -> impl MappingEntry {
        self.lock(page)
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }
}

impl<L: Layout> Table for ChainedTable<L> {
    fn new(partitions: usize) -> Self {
        Self::new(FRAMES, partitions)
    }

    fn entry(&self, page: PageId) -> impl MappingEntry {
        self.lock(page)
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }
}

impl Table for OpenTable {
    fn new(partitions: usize) -> Self {
        Self::new(FRAMES, partitions)
    }

    fn entry(&self, page: PageId) -> impl MappingEntry {
        self.lock(page)
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }
}

struct Sample {
    /// The CPU seconds of each of `PHASES`.
    seconds: [f64; 4],
    bytes: usize,
}

/// Lookups go through the pool's own dynamic call, and every answer is checked.
fn measure<T: Table>(Workload([inserts, hits, misses, deletes]): &Workload) -> Sample {
    let table = T::new(Tuning::default().mapping_partitions);
    let mapping: &dyn Mapping = black_box(&table);
    let look_up = |pages: &[_], are_hits: bool| {
        for &(page, frame) in pages {
            let mut found = None;
            mapping.find(page_id(page), &mut |frame| found = Some(frame));
            assert_eq!(found, are_hits.then_some(FrameId(frame)));
        }
    };
    let link = |&(page, frame): &_| table.entry(page_id(page)).link(FrameId(frame));
    let unlink = |&(page, frame): &_| table.entry(page_id(page)).unlink(FrameId(frame));
    let timed = [
        cpu_seconds(|| inserts.iter().for_each(link)),
        cpu_seconds(|| look_up(hits, true)),
        cpu_seconds(|| look_up(misses, false)),
        cpu_seconds(|| deletes.iter().for_each(unlink)),
    ];
    look_up(deletes, false);
    Sample { seconds: timed.map(|(seconds, ())| seconds), bytes: table.bytes() }
}

type Contestant = (&'static str, fn(&Workload) -> Sample);

pub fn run() {
    let tables: [Contestant; 5] = [
        ("flat", measure::<FlatTable>),
        ("flat, again", measure::<FlatTable>),
        ("doubly-linked", measure::<ChainedTable<BackLink>>),
        ("stored-hash", measure::<ChainedTable<StoredHash>>),
        ("open-addressed", measure::<OpenTable>),
    ];
    for sparseness in SPARSENESS {
        let workload = Workload::new(FRAMES, sparseness, &mut fastrand::Rng::with_seed(1));
        let Ok(samples) =
            interleaved(ROUNDS, &tables, |(_, measure)| Ok::<_, Infallible>(measure(&workload)));
        println!("\n{FRAMES} frames, files of {sparseness}x: CPU time over the flat table's");
        println!("{:16}{}  bytes a frame", "", PHASES.map(|phase| format!("{phase:>19}")).concat());
        for ((name, _), own) in tables.iter().zip(&samples) {
            print!("{name:16}");
            for phase in 0..PHASES.len() {
                print!("{:19}", ratios(own, &samples[0], |sample| sample.seconds[phase]));
            }
            println!("{:15.1}", own[0].bytes as f64 / FRAMES as f64);
        }
    }
}
