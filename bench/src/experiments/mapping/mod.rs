//! The mapping from pages to frames, alone.
//!
//! Each phase has a shuffle of its own. With one order for all, a chained table would find each
//! entry at the same place in its chain every time, and delete always from the head.

mod bare;
pub mod layouts;
mod maps;

use std::hint::black_box;

use latchwork_storage::buffer::TreeCache;

use super::timing::{in_parallel, median, seconds};
use bare::{FlatMapping, Page, RadixMapping};
use maps::{Dash, Flat, Map, Papaya, Partitioned, Radix, Scc, Single};

/// Pools of 128 MiB and 1 GiB, each with how many times larger the files are.
const POOLS: [(usize, u32); 3] = [(1 << 14, 2), (1 << 17, 2), (1 << 14, 100)];
const FILES: u32 = 4;
const ROUNDS: usize = 31;
const LOOKUP_PASSES: usize = 8;
const PHASES: [&str; 4] = ["insert", "hit", "miss", "delete"];

/// The cached pages are drawn at random from the files, and so are the misses.
struct Workload([Vec<(Page, u32)>; 4]);

impl Workload {
    fn new(frames: usize, sparseness: u32, random: &mut fastrand::Rng) -> Self {
        let mut pages: Vec<_> =
            (0..sparseness * frames as u32).map(|n| (1 + n % FILES, n / FILES)).collect();
        random.shuffle(&mut pages);
        let (cached, absent) = pages.split_at(frames);
        Self([cached, cached, &absent[..frames], cached].map(|pages| {
            let mut entries: Vec<_> = pages.iter().copied().zip(0..).collect();
            random.shuffle(&mut entries);
            entries
        }))
    }

    /// Nanoseconds for one operation of one thread, in each phase. Every answer is checked.
    fn run<M: Map>(&self, threads: usize) -> [f64; 4] {
        let frames = self.0[0].len();
        let map = M::new(frames);
        let share = frames / threads;
        let part = |phase: usize, thread| self.0[phase][thread * share..][..share].iter().copied();
        let look = |phase, are_hits: bool| {
            let seconds = in_parallel(threads, |thread| {
                let mut get = map.reader();
                for _ in 0..LOOKUP_PASSES {
                    let is_right =
                        |&(page, frame): &_| get(black_box(page)) == are_hits.then_some(frame);
                    assert_eq!(part(phase, thread).filter(is_right).count(), share, "{}", M::NAME);
                }
            });
            seconds / LOOKUP_PASSES as f64
        };
        let times = [
            in_parallel(threads, |thread| {
                part(0, thread).for_each(|(page, frame)| map.insert(page, frame))
            }),
            look(1, true),
            look(2, false),
            in_parallel(threads, |thread| {
                part(3, thread).for_each(|(page, frame)| map.remove(page, frame))
            }),
        ];
        let mut get = map.reader();
        assert!(self.0[3].iter().all(|&(page, _)| get(page).is_none()), "{}", M::NAME);
        times.map(|seconds| seconds * 1e9 / share as f64)
    }
}

type Contestant = (&'static str, fn(&Workload, usize) -> [f64; 4]);

fn contestant<M: Map>() -> Contestant {
    (M::NAME, Workload::run::<M>)
}

pub fn run() {
    let contestants = [
        contestant::<Radix<true>>(),
        contestant::<Radix<false>>(),
        contestant::<Flat<true>>(),
        contestant::<Partitioned>(),
        contestant::<Papaya>(),
        contestant::<Dash>(),
        contestant::<Scc>(),
        contestant::<Flat<false>>(),
        contestant::<Single>(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (frames, sparseness) in POOLS {
        for threads in [1, 2] {
            let round = |_| {
                let workload = Workload::new(frames, sparseness, &mut random);
                contestants.map(|(_, run)| run(&workload, threads))
            };
            let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
            let title = format!("{frames} of {sparseness}x, {threads} threads: ns");
            println!("\n{title:32}{}", PHASES.map(|phase| format!("{phase:>8}")).concat());
            for (place, (name, _)) in contestants.iter().enumerate() {
                let medians = [0, 1, 2, 3]
                    .map(|phase| median(rounds.iter().map(|round| round[place][phase]).collect()));
                println!("{name:32}{}", medians.map(|time| format!("{time:8.1}")).concat());
            }
        }
        sizes(&Workload::new(frames, sparseness, &mut random));
    }
}

fn sizes(Workload([cached, _, absent, _]): &Workload) {
    let frames = cached.len();
    let mut trees = TreeCache::default();
    let radix = RadixMapping::new(frames);
    cached.iter().for_each(|&(page, frame)| radix.insert(page, frame));
    let [flat_bytes, radix_bytes] =
        [FlatMapping::new(frames).bytes(), radix.bytes()].map(|bytes| bytes as f64 / frames as f64);
    println!("\nbytes for each frame: flat {flat_bytes:.1}, radix {radix_bytes:.1}");
    let (time, _) = seconds(|| {
        black_box(
            absent.iter().fold(0, |all, &(page, _)| all ^ radix.missing(&mut trees, page, 64)),
        )
    });
    println!("which of the next 64 pages are missing: {:.1} ns", time * 1e9 / frames as f64);
}
