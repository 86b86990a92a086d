//! Counts how often an actor's operation at one site has followed its operation at another.

use latchwork_facade::model::Site;

/// Edges with the same hash share a counter, which only blurs their counts.
const COUNTER_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct EdgeCounts {
    /// Empty until the first edge.
    counters: Vec<u64>,
    distinct: u64,
    total: u64,
}

/// It uses no address, so it is the same in every process.
fn hash(site: Option<Site>) -> u64 {
    site.map_or(0, |site| {
        (site.file().len() as u64) << 40 | u64::from(site.line()) << 16 | u64::from(site.column())
    })
}

impl EdgeCounts {
    /// Adds one to the edge's count, and returns that.
    pub(super) fn count(&mut self, from: Option<Site>, to: Option<Site>) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        self.counters.resize(1 << COUNTER_BITS, 0);
        let edge = (hash(from).wrapping_mul(GOLDEN_RATIO) ^ hash(to)).wrapping_mul(GOLDEN_RATIO);
        let counter = &mut self.counters[(edge >> (u64::BITS - COUNTER_BITS)) as usize];
        self.distinct += u64::from(*counter == 0);
        self.total += 1;
        *counter += 1;
        *counter
    }

    pub(super) fn distinct(&self) -> u64 {
        self.distinct
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }
}
