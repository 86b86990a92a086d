//! How full a build leaves each node.
//!
//! Nodes that all start equally full also all split at the same time, in waves (Glombiewski, Seeger
//! and Graefe, "Waves of Misery After Index Creation", 2019). A node that is x full splits once the
//! tree has grown by 1 / x. So splits are evenly spaced if fills have a density of 1 / x^2.

/// How full a build leaves each page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "a table's are all varied"))]
pub enum Fill {
    /// Spread within 10 points of the fillfactor, and less near either end of its range.
    Varied,
    /// As long use with random keys would leave them: about 70% on average, and splitting at a
    /// steady rate from the start.
    SteadyState,
    /// At the fillfactor, for a tree that will not grow in the middle.
    Even,
}

impl Fill {
    /// The fill that this `share` of nodes are below. It, `fillfactor` and the `reach` of later
    /// splits are in percent.
    pub(super) fn quantile(self, share: f64, fillfactor: f64, reach: f64) -> f64 {
        let between = |least: f64, most: f64| 1.0 / ((1.0 - share) / least + share / most);
        let spread = (100.0 - fillfactor).min(fillfactor / 4.0).min(10.0);
        match self {
            Self::Even => fillfactor,
            Self::Varied => between(fillfactor - spread, fillfactor + spread),
            Self::SteadyState if reach == 0.0 => between(50.0, 100.0),
            Self::SteadyState => steady_quantile(share, reach),
        }
    }
}

/// The density is 1 / x^2, times the chance that a split leaves a node below x.
fn steady_quantile(share: f64, reach: f64) -> f64 {
    let mut low = 50.0 - reach;
    let mut high = 100.0;
    let least = low;
    let mass_below = |fill: f64| {
        let ramp = fill.min(50.0 + reach);
        ((ramp / least).ln() + least / ramp - 1.0) / (2.0 * reach) + 1.0 / ramp - 1.0 / fill
    };
    let wanted = share * mass_below(high);
    while high - low > 0.001 {
        let middle = low.midpoint(high);
        if mass_below(middle) < wanted { low = middle } else { high = middle }
    }
    low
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
        let growth = 100.0 / Fill::Varied.quantile(nth_share(0.3, n), 90.0, 15.0) - 1.0;
        due[(growth * 20.0) as usize] += 1;
    }
    assert!(due.iter().all(|count| (97..=103).contains(count)), "{due:?}");
}

/// Those that come due soon are past the range that splits leave, where the density is 1 / x^2.
#[test]
fn steady_nodes_come_due_at_an_even_rate() {
    let mut due = [0; 40];
    for n in 0..1000 {
        let growth = 100.0 / Fill::SteadyState.quantile(nth_share(0.3, n), 90.0, 15.0) - 1.0;
        due[(growth * 20.0) as usize] += 1;
    }
    assert!(due[..10].iter().all(|count| (45..=50).contains(count)), "{due:?}");
}
