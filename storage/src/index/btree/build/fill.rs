//! How full a build leaves each node.
//!
//! Nodes that all start equally full also all split at the same time, in waves (Glombiewski, Seeger
//! and Graefe, "Waves of Misery After Index Creation", 2019). A node that is x full splits once the
//! tree has grown by 1 / x. So splits are evenly spaced if fills have a density of 1 / x^2.

/// A distribution of fills, from which the build draws one for each node.
pub trait FillPolicy: Sync {
    /// The fill that this `share` of nodes are below. It, `fillfactor` and the `reach` of later
    /// splits are in percent.
    fn quantile(&self, share: f64, fillfactor: f64, reach: f64) -> f64;
}

/// Spreads fills within 10 points of the fillfactor, and less near either end of its range.
pub struct VariedFill;

impl FillPolicy for VariedFill {
    fn quantile(&self, share: f64, fillfactor: f64, _reach: f64) -> f64 {
        let spread = (100.0 - fillfactor).min(fillfactor / 4.0).min(10.0);
        1.0 / ((1.0 - share) / (fillfactor - spread) + share / (fillfactor + spread))
    }
}

/// Steps of the golden ratio cover 0 to 1 evenly, along any run of nodes. Independent draws would
/// clump, and each clump would be a small wave.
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
