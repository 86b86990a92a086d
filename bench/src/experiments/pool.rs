//! Both tables inside the real pool.

use latchwork::{Options, Result};
use latchwork_lab::driver::PageClient;

use super::Scratch;
use super::timing::{in_parallel, median, seconds};

const TABLES: [&str; 5] =
    ["radix-table", "pin-first", "two-step", "allocating-table", "lazy-emptied"];
const PAGE_SIZE: usize = 1024;
const POOLS: [u32; 2] = [1 << 10, 100 << 10];
const DOOMED_PAGES: u32 = 10;
const ROUNDS: usize = 31;

pub fn run() -> Result<()> {
    let mut pools = Vec::new();
    for (table, frames) in TABLES.into_iter().flat_map(|table| POOLS.map(|frames| (table, frames)))
    {
        let scratch = Scratch::new(
            table,
            Options::default().page_size(PAGE_SIZE).pool_bytes(frames as usize * PAGE_SIZE),
        )?;
        let pages = PageClient::new(scratch.database.engine());
        let mut order = Vec::from_iter(0..frames - DOOMED_PAGES);
        order.iter().try_for_each(|&number| pages.create((1, number)))?;
        scratch.database.checkpoint()?;
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        pools.push((table, frames, order, scratch, [(); 3].map(|()| Vec::new())));
    }
    for _ in 0..ROUNDS {
        for (_, _, order, scratch, [drops, hits @ ..]) in &mut pools {
            let pages = PageClient::new(scratch.database.engine());
            (0..DOOMED_PAGES).try_for_each(|number| pages.create((2, number)))?;
            drops.push(seconds(|| pages.invalidate_from((2, 0))).0 * 1e6);
            for (threads, samples) in (1..).zip(hits) {
                const HITS: usize = 100_000;
                let time = in_parallel(threads, |thread| {
                    let pages = PageClient::new(scratch.database.engine());
                    let numbers = order.iter().cycle().skip(thread * order.len() / 2);
                    numbers
                        .take(HITS)
                        .for_each(|&number| pages.touch((1, number)).expect("the page is cached"));
                });
                samples.push(time * 1e9 / HITS as f64);
            }
        }
    }
    println!(
        "table             frames  drop {DOOMED_PAGES} pages, us  pin and latch, ns  on 2 threads, ns"
    );
    for (table, frames, _, _, samples) in pools {
        let [drop, alone, together] = samples.map(median);
        println!("{table:17}{frames:7}{drop:19.1}{alone:19.1}{together:18.1}");
    }
    Ok(())
}
