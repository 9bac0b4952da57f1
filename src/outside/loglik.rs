//! A GLM family's log-likelihood at means that other software fitted, with any dispersion at its maximum.

use crate::family::{Constants, CountTerms, Distribution, Family, Response};
use crate::simd::{Pack, Simd, with_simd};

/// Each has an entry for each row.
#[derive(Clone, Copy)]
pub struct FittedMeans<'a> {
    pub y: &'a [f64],
    pub means: &'a [f64],
    pub trials: &'a [f64],
    pub weights: &'a [f64],
    pub frequencies: &'a [f64],
}

/// `alpha` is the negative binomial's.
pub fn loglik(family: Family, fitted: FittedMeans, alpha: f64) -> f64 {
    let FittedMeans { y, trials, weights, frequencies, .. } = fitted;
    let row =
        |i: usize| Response { y: y[i], trials: trials[i], weight: weights[i], frequency: frequencies[i] };
    let (distribution, rows) = (family.distribution, (0..y.len()).map(row));

    let is_binomial = distribution == Distribution::Binomial;
    if !family.has_dispersion() && rows.clone().any(|row| row.y < 0.0 || is_binomial && row.y > row.trials) {
        return f64::NEG_INFINITY;
    }

    let mut kernel = with_simd!(simd => kernel(simd, distribution, fitted, alpha));
    if distribution == Distribution::NegativeBinomial {
        kernel += count_terms(rows.clone().map(|row| (row.y, row.weight * row.frequency)), alpha);
    }
    if family.has_dispersion() && kernel >= 0.0 {
        // Without any deviance, the likelihood has no maximum in the dispersion.
        return f64::INFINITY;
    }
    Constants::new(distribution, frequencies.iter().sum(), rows).complete(kernel)
}

/// The weighted sum of the terms that depend on the means. A mean may lie on the edge of its range.
#[inline(always)]
fn kernel<S: Simd>(simd: S, distribution: Distribution, fitted: FittedMeans, alpha: f64) -> f64 {
    let FittedMeans { y, means, trials, weights, frequencies } = fitted;
    let zero = Pack::<S, 2>::splat(simd, 0.0);
    let mut total = zero;
    for first in (0..y.len()).step_by(Pack::<S, 2>::LEN) {
        // Lanes past the last row have a frequency of 0.
        let trials = Pack::<S, 2>::load_or(simd, &trials[first..], 1.0);
        let weight = Pack::<S, 2>::load_or(simd, &weights[first..], 1.0)
            * Pack::load_or(simd, &frequencies[first..], 0.0);
        let y = Pack::<S, 2>::load_or(simd, &y[first..], 1.0) / trials;
        let mut mean = Pack::<S, 2>::load_or(simd, &means[first..], 1.0);
        // Both logarithms are multiplied by y, and 0 log 0 is 0.
        let log_y = y.gt(0.0).select(y.ln(), 0.0);
        let log_mean = y.gt(0.0).select(mean.gt(0.0).select(mean.ln(), f64::NEG_INFINITY), 0.0);
        if distribution == Distribution::Binomial {
            // Likewise log(1 - mean), in a row without failures.
            mean = y.lt(1.0).select(mean, zero);
        }
        total += trials * weight * distribution.by_log_mean(mean, log_mean, [y, log_y], alpha).loglik;
    }
    total.sum()
}

/// The negative binomial's sum of log(gamma(y + 1 / alpha) alpha^y / gamma(1 / alpha)), over weighted counts.
fn count_terms(counts: impl Iterator<Item = (f64, f64)> + Clone, alpha: f64) -> f64 {
    // `CountTerms` takes whole counts, but other software also fits fractions.
    let fraction = |(y, weight): (f64, f64)| {
        let (whole, theta) = (y.floor(), alpha.recip());
        weight * (libm::lgamma(y + theta) - libm::lgamma(whole + theta) + (y - whole) * alpha.ln())
    };
    let fractions: f64 = counts.clone().filter(|count| count.0.fract() != 0.0).map(fraction).sum();
    CountTerms::new(counts.map(|(y, weight)| (y.floor(), weight))).at(alpha)[0] + fractions
}
