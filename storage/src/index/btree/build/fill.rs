//! Decides how full a build leaves each node.
//!
//! Nodes that all start equally full also all split at about the same time, in waves (Glombiewski,
//! Seeger and Graefe, "Waves of Misery After Index Creation", 2019). Under evenly spread inserts, a
//! node filled to the fraction x splits once the tree has grown by a factor of 1 / x. So the splits
//! are evenly spaced if the fills are drawn with a density proportional to 1 / x^2.

/// A distribution of fills, from which the build draws one for each node.
pub trait FillPolicy: Sync {
    /// Returns the fill below which the fraction `share` of all nodes lie. `reach` is how far from
    /// the middle later splits may cut. The result, `fillfactor` and `reach` are in percent.
    fn quantile(&self, share: f64, fillfactor: f64, reach: f64) -> f64;
}

/// The default policy. It spreads fills up to 10 percentage points either side of the fillfactor,
/// and less if the fillfactor is near either end of its range.
pub struct VariedFill;

impl FillPolicy for VariedFill {
    fn quantile(&self, share: f64, fillfactor: f64, _reach: f64) -> f64 {
        let spread = (100.0 - fillfactor).min(fillfactor / 4.0).min(10.0);
        1.0 / ((1.0 - share) / (fillfactor - spread) + share / (fillfactor + spread))
    }
}

/// Returns the share, from 0 to 1, at which the fill of a level's `n`th node is drawn.
///
/// Stepping by the golden ratio covers that interval evenly over any sequence of consecutive nodes.
/// Independent random draws would form clumps, and each clump would be a small wave of splits.
pub(super) fn nth_share(start: f64, n: u64) -> f64 {
    (start + n as f64 * 0.618_033_988_749_895).fract()
}

#[test]
fn varied_nodes_come_due_at_an_even_rate() {
    let mut due = [0; 5];
    for n in 0..500 {
        let growth = 100.0 / VariedFill.quantile(nth_share(0.3, n), 90.0, 15.0) - 1.0;
        due[(growth * 20.0) as usize] += 1;
    }
    assert!(due.iter().all(|count| (97..=103).contains(count)), "{due:?}");
}
