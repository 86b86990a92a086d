//! Row numbers with a Zipfian distribution, by the method that YCSB uses: that of Gray and others,
//! "Quickly Generating Billion-Record Synthetic Databases" (1994).

/// The row of rank `r`, counting from 1, is drawn in proportion to `1 / r^SKEW`.
const SKEW: f64 = 0.99;
/// A prime. Multiplying by it permutes the ranks, so that the popular rows are not neighbours.
const SCATTER: u64 = 2_654_435_761;

pub(crate) struct Zipf {
    rows: u64,
    /// The sum of all the ranks' weights.
    zeta: f64,
    /// The sum of the first two.
    zeta_of_two: f64,
    eta: f64,
}

impl Zipf {
    pub fn new(rows: u64) -> Self {
        let zeta_of = |ranks| (1..=ranks).map(|rank| (rank as f64).powf(-SKEW)).sum::<f64>();
        let zeta = zeta_of(rows);
        let zeta_of_two = zeta_of(2);
        let eta = (1.0 - (2.0 / rows as f64).powf(1.0 - SKEW)) / (1.0 - zeta_of_two / zeta);
        Self { rows, zeta, zeta_of_two, eta }
    }

    /// Turns the top 53 bits of `random` into a row's number.
    #[inline]
    pub fn draw(&self, random: u64) -> u64 {
        let uniform = (random >> 11) as f64 / (1u64 << 53) as f64;
        let rank = match uniform * self.zeta {
            ..1.0 => 0,
            weight if weight < self.zeta_of_two => 1,
            _ => {
                let share = (self.eta * (uniform - 1.0) + 1.0).powf(1.0 / (1.0 - SKEW));
                (self.rows as f64 * share) as u64
            }
        };
        rank * SCATTER % self.rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::scramble;

    #[test]
    fn popular_rows_get_their_share() {
        const DRAWS: u64 = 1_000_000;
        let zipf = Zipf::new(10_000);
        let mut counts = vec![0; 10_000];
        (0..DRAWS).for_each(|nth| counts[zipf.draw(scramble(nth)) as usize] += 1);
        counts.sort_by_key(|&count| std::cmp::Reverse(count));
        for ranks in [1, 2, 100, 1000] {
            let found = counts[..ranks].iter().sum::<u64>() as f64 / DRAWS as f64;
            let expected = Zipf::new(ranks as u64).zeta / zipf.zeta;
            assert!((found - expected).abs() < 0.02, "{ranks} ranks: {found}, not {expected}");
        }
    }
}
