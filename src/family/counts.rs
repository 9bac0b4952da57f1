//! The part of a negative binomial likelihood that depends on the counts and alpha = 1 / theta alone:
//! the sum over rows, and over j below the row's count, of ln(1 + alpha j). Unlike the gamma functions
//! that it equals, it stays accurate all the way to the Poisson limit, alpha = 0.

use super::likelihood::weights_by_value;
use super::rows::log_ratio;
use crate::simd::{Pack, Simd, with_simd};

/// Terms up to here are summed one by one, and the rest by the Euler-Maclaurin formula.
const DIRECT: usize = 64;

#[derive(Default)]
pub struct CountTerms {
    /// The weight of the rows whose count exceeds each j.
    above: Vec<f64>,
    /// The ends of the Euler-Maclaurin sums, and their weights: each count above `DIRECT`, and then `DIRECT`
    /// itself with minus their total.
    ends: (Vec<f64>, Vec<f64>),
}

impl CountTerms {
    pub fn new(counts_and_weights: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut sums = Self::default();
        for (count, weight) in weights_by_value(counts_and_weights) {
            sums.above.resize(DIRECT.min(count as usize), 0.0);
            sums.above.iter_mut().for_each(|above| *above += weight);
            if count > DIRECT as f64 {
                sums.ends.0.push(count);
                sums.ends.1.push(weight);
            }
        }
        sums.ends.0.push(DIRECT as f64);
        sums.ends.1.push(-sums.ends.1.iter().sum::<f64>());
        sums
    }

    /// The sum, and its first two derivatives by `alpha`.
    pub fn at(&self, alpha: f64) -> [f64; 3] {
        with_simd!(simd => self.sum(simd, alpha))
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, alpha: f64) -> [f64; 3] {
        let width = Pack::<S, 2>::LEN;
        let zero = Pack::<S, 2>::splat(simd, 0.0);
        let [mut value, mut first, mut second] = [zero; 3];
        let mut j = Pack::<S, 2>::from_fn(simd, |lane| lane as f64);
        for above in self.above.chunks(width) {
            let (weight, slope) = (Pack::load_or(simd, above, 0.0), j / j.mul_add(alpha, 1.0));
            value += weight * (j * alpha).ln_1p();
            (first, second) = (first + weight * slope, second - weight * slope * slope);
            j = j + width as f64;
        }
        for (ends, weights) in self.ends.0.chunks(width).zip(self.ends.1.chunks(width)) {
            let (j, weight) = (Pack::<S, 2>::load_or(simd, ends, 0.0), Pack::load_or(simd, weights, 0.0));
            let (log, reciprocal_1p) = ((j * alpha).ln_1p(), j.mul_add(alpha, 1.0).recip());
            let [ratio, slope, curvature] = log_ratio(j * alpha, log, reciprocal_1p);
            let (by_j, by_alpha) = (reciprocal_1p * alpha, reciprocal_1p * j);
            value +=
                weight * (j * (log + ratio - 1.0) - log * 0.5 + by_j / 12.0 - by_j * by_j * by_j / 360.0);
            let corrections = reciprocal_1p * reciprocal_1p * (by_j * by_j / -120.0 + 1.0 / 12.0);
            first += weight * (j * j * (reciprocal_1p + slope) - by_alpha * 0.5 + corrections);
            second += weight
                * (j * j * j * (curvature - reciprocal_1p * reciprocal_1p) + by_alpha * by_alpha * 0.5);
        }
        [value.sum(), first.sum(), second.sum()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::testing::on_each_level;

    #[test]
    fn equals_the_sum_term_by_term() {
        let rows = [(0.0, 1.0), (3.0, 2.0), (64.0, 1.0), (65.0, 0.5), (5000.0, 1.0)];
        for alpha in [0.0, 1e-9, 1e-5, 0.01, 1.0, 300.0] {
            let terms = || rows.iter().flat_map(|&(y, w)| (0..y as usize).map(move |j| (j as f64, w)));
            let value: f64 = terms().map(|(j, w)| w * (alpha * j).ln_1p()).sum();
            let slope: f64 = terms().map(|(j, w)| w * j / (1.0 + alpha * j)).sum();
            on_each_level(|| {
                let found = CountTerms::new(rows.into_iter()).at(alpha);
                assert!((found[0] - value).abs() < 1e-9 && (found[1] / slope - 1.0).abs() < 1e-10);
            });
        }
    }
}
