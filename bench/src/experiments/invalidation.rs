//! What dropping a small file from a full pool costs, under each way to invalidate.

use latchwork::{Options, Result};
use latchwork_lab::driver::PageClient;

use super::Scratch;
use super::cpu_time::cpu_seconds;
use super::spread::{interleaved, ratios};

/// The first is the baseline.
const DESIGNS: [&str; 7] = [
    "pin-first",
    "pin-and-wait",
    "two-step",
    "error-before-spinlock",
    "lazy-emptied",
    "lazy-no-scan",
    "radix-table",
];
const PAGE_SIZE: usize = 1024;
const FRAMES: u32 = 1 << 14;
const DOOMED_FILES: u32 = 50;
const DOOMED_PAGES: u32 = 10;
const ROUNDS: usize = 15;

struct Sample {
    seconds: f64,
    /// How many of the dropped pages still have a frame.
    pages_left: usize,
}

pub fn run() -> Result<()> {
    let pools = DESIGNS.into_iter().map(full_pool).collect::<Result<Vec<_>>>()?;
    let samples = interleaved(ROUNDS, &pools, drop_files)?;
    println!("Dropping {DOOMED_FILES} files of {DOOMED_PAGES} pages from {FRAMES} frames");
    println!("design                  CPU time over pin-first's  pages left mapped");
    for (design, own) in DESIGNS.iter().zip(&samples) {
        let time = ratios(own, &samples[0], |sample| sample.seconds);
        println!("{design:24}{time:25.3}{:19}", own[0].pages_left);
    }
    Ok(())
}

/// File 1 fills all the frames that the doomed files do not need.
fn full_pool(design: &str) -> Result<Scratch> {
    let options = Options::default().page_size(PAGE_SIZE).pool_bytes(FRAMES as usize * PAGE_SIZE);
    let scratch = Scratch::new(design, options)?;
    let pages = PageClient::new(scratch.database.engine());
    // The last page first, so that the file grows once.
    (0..FRAMES - DOOMED_FILES * DOOMED_PAGES).rev().try_for_each(|page| pages.create((1, page)))?;
    scratch.database.checkpoint()?;
    Ok(scratch)
}

fn drop_files(scratch: &Scratch) -> Result<Sample> {
    let engine = scratch.database.engine();
    let pages = PageClient::new(engine);
    let doomed = 2..2 + DOOMED_FILES;
    for file in doomed.clone() {
        (0..DOOMED_PAGES).try_for_each(|page| pages.create((file, page)))?;
    }
    let (seconds, ()) =
        cpu_seconds(|| doomed.clone().for_each(|file| pages.invalidate_from((file, 0))));
    let mapped = engine.pool.frames.iter().filter_map(|frame| *frame.header.lock());
    Ok(Sample { seconds, pages_left: mapped.filter(|page| doomed.contains(&page.file.0)).count() })
}
