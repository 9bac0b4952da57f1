//! A GLM family's log-likelihood at means that other software fitted, with any dispersion at its maximum.

use pyo3::prelude::*;

use super::convert::{In, known, sized, slice};
use crate::family::{Constants, CountTerms, Distribution, Family, Response};
use crate::simd::{Pack, Simd, with_simd};

/// The Python class of this name.
#[derive(FromPyObject)]
pub struct FittedMeans<'py> {
    y: In<'py>,
    mean: In<'py>,
    trials: In<'py>,
    var_weights: In<'py>,
    freq_weights: In<'py>,
}

#[pyfunction]
pub fn loglik(family: &str, fitted: FittedMeans, alpha: f64) -> PyResult<f64> {
    let (family, y) = (known(Family::named(family, "log"), "family")?, slice(&fitted.y)?);
    let (means, trials) = (sized(&fitted.mean, y.len())?, sized(&fitted.trials, y.len())?);
    let (weights, frequencies) =
        (sized(&fitted.var_weights, y.len())?, sized(&fitted.freq_weights, y.len())?);
    let row =
        |i: usize| Response { y: y[i], trials: trials[i], weight: weights[i], frequency: frequencies[i] };
    let (distribution, rows) = (family.distribution, (0..y.len()).map(row));

    let is_binomial = distribution == Distribution::Binomial;
    if !family.has_dispersion() && rows.clone().any(|row| row.y < 0.0 || is_binomial && row.y > row.trials) {
        return Ok(f64::NEG_INFINITY);
    }
    let columns = [y, means, trials, weights, frequencies];
    let mut kernel = with_simd!(simd => kernel(simd, distribution, columns, alpha));
    if distribution == Distribution::NegativeBinomial {
        kernel += count_terms(rows.clone().map(|row| (row.y, row.weight * row.frequency)), alpha);
    }
    if family.has_dispersion() && kernel >= 0.0 {
        // Without any deviance, the likelihood has no maximum in the dispersion.
        return Ok(f64::INFINITY);
    }
    Ok(Constants::new(distribution, frequencies.iter().sum(), rows).complete(kernel))
}

/// The weighted sum of the terms that depend on the means. A mean may lie on the edge of its range.
#[inline(always)]
fn kernel<S: Simd>(simd: S, distribution: Distribution, columns: [&[f64]; 5], alpha: f64) -> f64 {
    let [y, means, trials, weights, frequencies] = columns;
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
