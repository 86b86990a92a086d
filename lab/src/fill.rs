//! Alternative policies for how full a B-tree's build leaves each node. The storage crate's
//! `VariedFill` is the one that ships.

use latchwork_storage::index::btree::FillPolicy;

/// Fills every node to the fillfactor, as PostgreSQL does. Under random inserts, the nodes then all
/// split at about the same time.
pub struct EvenFill;

impl FillPolicy for EvenFill {
    fn quantile(&self, _share: f64, fillfactor: f64, _reach: f64) -> f64 {
        fillfactor
    }
}

/// Fills the nodes as a long run of random inserts would leave them. They are about 70% full on
/// average, and split at a steady rate from the start.
pub struct SteadyStateFill;

impl FillPolicy for SteadyStateFill {
    /// Returns the fill that this `share` of the nodes are below. The density of a fill x is 1 /
    /// x^2, times the chance that a split leaves a node less full than x. Splits fall within
    /// `reach` of 50%. Unless that is zero, the quantile is found by bisection.
    fn quantile(&self, share: f64, _fillfactor: f64, reach: f64) -> f64 {
        if reach == 0.0 {
            return 1.0 / ((1.0 - share) / 50.0 + share / 100.0);
        }
        let least = 50.0 - reach;
        let mass_below = |fill: f64| {
            let ramp = fill.min(50.0 + reach);
            ((ramp / least).ln() + least / ramp - 1.0) / (2.0 * reach) + 1.0 / ramp - 1.0 / fill
        };
        let mut low = least;
        let mut high = 100.0;
        let wanted = share * mass_below(high);
        while high - low > 0.001 {
            let middle = low.midpoint(high);
            if mass_below(middle) < wanted { low = middle } else { high = middle }
        }
        low
    }
}

/// Checks only the nodes that split soonest. They are fuller than any split leaves a node, so their
/// density is exactly 1 / x^2, which spaces their splits evenly.
#[test]
fn steady_nodes_come_due_at_an_even_rate() {
    let mut due = [0; 40];
    for n in 0..1000 {
        let growth = 100.0 / SteadyStateFill.quantile(f64::from(n) / 1000.0, 90.0, 15.0) - 1.0;
        due[(growth * 20.0) as usize] += 1;
    }
    assert!(due[..10].iter().all(|count| (45..=50).contains(count)), "{due:?}");
}
