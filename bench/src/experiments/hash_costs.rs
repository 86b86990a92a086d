//! What depends on timing in the hash index.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use latchwork::{Options, Result};

use super::Scratch;
use super::timing::{in_parallel, median, seconds};

const ROUNDS: usize = 5;

pub fn run() -> Result<()> {
    println!(
        "policy         threads  metapage latches and tries, % of inserts  million inserts a second"
    );
    for threads in [2, 8] {
        let policies = super::hash_experiments::POLICIES;
        let mut samples = policies.map(|_| (Vec::new(), Vec::new()));
        for _ in 0..ROUNDS {
            for (policy, samples) in policies.iter().zip(&mut samples) {
                samples.extend([contended(policy, threads)?]);
            }
        }
        for (policy, (shares, rates)) in policies.iter().zip(samples) {
            println!("{policy:15}{threads:7}{:42.1}{:26.2}", median(shares), median(rates));
        }
    }
    let rounds = (0..ROUNDS).map(|_| Ok((insert_500_000(1)?, insert_500_000(u64::MAX)?)));
    let (one_key, distinct): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    let one_key = median(one_key);
    let distinct = median(distinct);
    println!(
        "\n500,000 inserts: one key {one_key:.3} s, distinct keys {distinct:.3} s, ratio {:.2}",
        one_key / distinct
    );
    Ok(())
}

/// Every trip to the metapage, for any reason, as a share of up to 2M inserts; and their rate.
/// All threads stop with the first, since one that is left alone has no contention to avoid.
fn contended(policy: &str, threads: usize) -> Result<(f64, f64)> {
    const INSERTS: u64 = 2_000_000;
    let scratch = Scratch::new(policy, Options::default())?;
    let index = scratch.create_hash_index(fastrand::u64(..))?;
    let trips = AtomicU64::new(0);
    let inserts = AtomicU64::new(0);
    let is_over = AtomicBool::new(false);
    let time = in_parallel(threads, |thread| {
        let mut client = index.connect();
        let mut inserted = 0;
        for row in (thread as u64..INSERTS).step_by(threads).take_while(|_| !is_over.load(Relaxed))
        {
            client.insert(&row.to_le_bytes(), row).expect("the disk works");
            inserted += 1;
        }
        is_over.store(true, Relaxed);
        inserts.fetch_add(inserted, Relaxed);
        let events = client.events();
        trips.fetch_add(
            events.metapage_for_count + events.metapage_exclusive + events.metapage_shared,
            Relaxed,
        );
    });
    let inserts = inserts.into_inner() as f64;
    assert_eq!(index.stats()?.ntuples, inserts as i64);
    Ok((trips.into_inner() as f64 * 100.0 / inserts, inserts / time / 1e6))
}

fn insert_500_000(keys: u64) -> Result<f64> {
    let scratch = Scratch::new("count-v2-shared", Options::default())?;
    let mut client = scratch.create_hash_index(fastrand::u64(..))?.connect();
    let (time, inserted) = seconds(|| {
        (0..500_000).try_for_each(|row| client.insert(&(row % keys).to_le_bytes(), row))
    });
    inserted.map(|()| time)
}
