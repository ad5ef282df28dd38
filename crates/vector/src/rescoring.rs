//! How many of a shortlist to measure.
//!
//! The rows measured so far show how true distances follow estimates, and how closely. From that
//! comes the chance of each other row to be among the nearest. So nothing need be known of the codes,
//! and ones that fit their data badly cost time and not recall.

use crate::Candidate;

#[derive(Default)]
pub struct Rescoring {
    /// Estimates, and the true distances of their rows.
    pairs: Vec<(f64, f64)>,
}

/// The true distance is about `base + slope * estimate`, give or take `spread`.
struct Fit {
    base: f64,
    slope: f64,
    spread: f64,
}

impl Fit {
    /// That a row is nearer than `bar`. It is close to a normal curve a little wider than the spread.
    fn chance(&self, row: &Candidate, bar: f32) -> f64 {
        let bar = f64::from(bar) - 1e-6 * f64::from(bar.abs());
        let gap = (self.base + self.slope * f64::from(row.distance) - bar) / self.spread;
        match gap {
            7.0.. => 0.0,
            _ if gap.is_nan() => 1.0,
            _ => 1.0 / (1.0 + (gap * (1.4 + 0.04 * gap * gap)).exp()),
        }
    }
}

impl Rescoring {
    pub fn add(&mut self, estimate: f32, distance: f32) {
        self.pairs.extend(distance.is_finite().then_some((estimate.into(), distance.into())));
    }

    fn fit(&self) -> Fit {
        let count = self.pairs.len() as f64;
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            self.pairs.iter().map(|(x, y)| term(*x, *y)).sum()
        };
        let (mean_x, mean_y) = (sum(&|x, _| x) / count, sum(&|_, y| y) / count);
        let variation = sum(&|x, _| (x - mean_x).powi(2)).max(f64::MIN_POSITIVE);
        let slope = (sum(&|x, y| (x - mean_x) * (y - mean_y)) / variation).clamp(0.0, 1.0);
        let base = mean_y - slope * mean_x;
        let square = sum(&|x, y| (y - base - slope * x).powi(2)) / (count - 2.0).max(1.0);
        Fit { base, slope, spread: square.sqrt().max(f64::MIN_POSITIVE) }
    }

    /// How many of `rest`, which is sorted, to measure next, so that those left are expected to have
    /// fewer than `misses` rows nearer than `bar`.
    pub fn wanted(&self, rest: &[Candidate], bar: f32, misses: f64) -> usize {
        let (fit, mut expected) = (self.fit(), 0.0);
        let is_wanted = |row: &Candidate| {
            expected += fit.chance(row, bar);
            expected > misses
        };
        rest.iter().rposition(is_wanted).map_or(0, |last| last + 1)
    }

    /// Whether as many are expected among the `others` that did not make the `shortlist`.
    pub fn is_cut_short(
        &self,
        shortlist: &[Candidate],
        others: usize,
        bar: f32,
        misses: f64,
    ) -> bool {
        let (fit, Some(last)) = (self.fit(), shortlist.last()) else { return false };
        let is_alike =
            |row: &&Candidate| fit.slope * f64::from(last.distance - row.distance) <= fit.spread;
        let rivals = match shortlist.iter().filter(is_alike).count() {
            alike if alike == shortlist.len() => others,
            alike => alike.min(others),
        };
        rivals as f64 * fit.chance(last, bar) > misses
    }
}
