//! Turns a log-likelihood's kernel, the part that depends on the means, into the whole.
//!
//! Where there is a dispersion, the kernel is minus half the deviance D, and the dispersion is profiled out.
//! For the Gaussian and inverse Gaussian that gives -n (log(2 pi D / n) + 1) / 2. The Gamma's shape needs
//! Newton's method.

use std::f64::consts::TAU;

use super::distribution::{Distribution, Response};

/// Most data have few distinct values. The first so many are merged as they come, which spares sorting them.
const FEW_VALUES: usize = 16;
/// From here on, five terms of Stirling's series are exact to rounding.
const STIRLING_FROM: f64 = 15.0;
/// After a relative step in the shape this small, the quadratic approximation's maximum is exact to rounding.
const SHAPE_TOLERANCE: f64 = 1e-6;

/// The distinct values in ascending order, each with its total weight.
pub fn weights_by_value(pairs: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let mut merged: Vec<(f64, f64)> = Vec::new();
    for (value, weight) in pairs {
        match merged.iter_mut().take(FEW_VALUES).find(|pair| pair.0 == value) {
            Some(pair) => pair.1 += weight,
            None => merged.push((value, weight)),
        }
    }
    merged.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    merged.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|pair| pair.1).sum())).collect()
}

/// a ln a - a - ln gamma(a), and its first two derivatives, by Stirling's series.
fn stirling(a: f64) -> [f64; 3] {
    if a < STIRLING_FROM {
        let ([value, slope, curvature], step) = (stirling(a + 1.0), a.recip().ln_1p());
        return [
            value + 1.0 - (a + 1.0) * step,
            slope - step + 1.0 / a,
            curvature - 1.0 / (a * a * (a + 1.0)),
        ];
    }
    let mut terms = [0.5 * (a / TAU).ln(), 0.5 / a, -0.5 / (a * a)];
    let mut power = 1.0 / a;
    for (i, coefficient) in
        [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0].iter().enumerate()
    {
        let (term, order) = (coefficient * power, (2 * i + 1) as f64);
        terms =
            [terms[0] - term, terms[1] + order * term / a, terms[2] - order * (order + 1.0) * term / (a * a)];
        power /= a * a;
    }
    terms
}

/// The part of a log-likelihood that does not depend on the means.
pub struct Constants {
    distribution: Distribution,
    n: f64,
    constant: f64,
    /// The Gamma's variance weights, each with its number of rows.
    weights: Vec<(f64, f64)>,
}

impl Constants {
    pub fn new(distribution: Distribution, n: f64, rows: impl Iterator<Item = Response> + Clone) -> Self {
        let ln = |x: f64| if x == 1.0 { 0.0 } else { x.ln() };
        let sum =
            |term: &dyn Fn(Response) -> f64| rows.clone().map(|row| row.frequency * term(row)).sum::<f64>();
        let constant = match distribution {
            Distribution::Gaussian => 0.5 * sum(&|Response { weight: w, .. }| ln(w)),
            Distribution::InverseGaussian => 0.5 * sum(&|Response { y, weight: w, .. }| ln(w) - 3.0 * y.ln()),
            Distribution::Gamma => -sum(&|Response { y, .. }| y.ln()),
            Distribution::Binomial => {
                sum(&|Response { y, trials: m, weight: w, .. }| match y == 0.0 || y == m {
                    true => 0.0,
                    false => w * (libm::lgamma(m + 1.0) - libm::lgamma(y + 1.0) - libm::lgamma(m - y + 1.0)),
                })
            }
            Distribution::Poisson | Distribution::NegativeBinomial => {
                let counts = weights_by_value(
                    rows.clone().filter(|row| row.y > 0.0).map(|row| (row.y, row.weight * row.frequency)),
                );
                counts.iter().map(|&(y, weight)| weight * (stirling(y)[0] - y.ln())).sum()
            }
        };
        let gamma = distribution == Distribution::Gamma;
        let weights =
            if gamma { weights_by_value(rows.map(|row| (row.weight, row.frequency))) } else { Vec::new() };
        Self { distribution, n, constant, weights }
    }

    /// The log-likelihood, from the weighted sum of the rows' `loglik`.
    pub fn complete(&self, loglik_kernel: f64) -> f64 {
        self.constant
            + match self.distribution {
                Distribution::Gaussian | Distribution::InverseGaussian => {
                    -0.5 * self.n * ((-2.0 * TAU * loglik_kernel / self.n).ln() + 1.0)
                }
                Distribution::Gamma => self.at_best_shape(loglik_kernel),
                _ => loglik_kernel,
            }
    }

    /// The Gamma's log-likelihood at its maximum over the shape, less `constant`.
    fn at_best_shape(&self, loglik_kernel: f64) -> f64 {
        // This start is below the maximum, from where Newton's steps rise to it without overshooting.
        let mut shape = -0.5 * self.n / loglik_kernel;
        loop {
            let [mut value, mut slope, mut curvature] = [shape * loglik_kernel, loglik_kernel, 0.0];
            for &(weight, rows) in &self.weights {
                let terms = stirling(shape * weight);
                value += rows * terms[0];
                slope += rows * weight * terms[1];
                curvature += rows * weight * weight * terms[2];
            }
            let step = -slope / curvature;
            if step > SHAPE_TOLERANCE * shape {
                shape += step;
            } else {
                return value + 0.5 * slope * step;
            }
        }
    }
}
