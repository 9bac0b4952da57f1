//! The deviance: twice the log-likelihood, at unit dispersion, by which a fit falls short of one whose means are
//! the responses.

use super::by_row::ByRow;
use super::likelihood::{Likelihood, alpha};
use crate::family::{Distribution, Family, Link};
use crate::model::solution::Solution;

/// A linear predictor this far out puts a mean at the end of its range, but for rounding.
const SATURATED_ETA: f64 = 100.0;

impl Likelihood<'_> {
    /// 1 - D / D_0, for the null model that has only the columns `null` and the same negative binomial alpha. NaN if
    /// that has no fit.
    pub fn deviance_explained(&mut self, x: &[&[f64]], solution: &Solution, null: &[&[f64]]) -> f64 {
        self.is_alpha_fixed = true;
        let Ok(mut null_fit) = self.start_at_mean(null) else { return f64::NAN };
        null_fit.auxiliary.clone_from(&solution.auxiliary);
        if !(null.is_empty() || self.maximise_from(null, &mut null_fit)) {
            return f64::NAN;
        }
        let [own, null] =
            [(x, solution), (null, &null_fit)].map(|(x, fit)| self.by_row(x, fit).1.loglik_kernel);
        (own - null) / (self.saturated_kernel(alpha(&solution.auxiliary)) - null)
    }

    fn saturated_kernel(&self, alpha: f64) -> f64 {
        let (link, eta): (_, fn(f64) -> f64) = match self.family.distribution {
            Distribution::Binomial => (Link::Logit, |y| (y / (1.0 - y)).ln()),
            Distribution::Poisson | Distribution::NegativeBinomial => (Link::Log, f64::ln),
            // The kernel is minus half the deviance already.
            _ => return 0.0,
        };
        let eta: Vec<f64> =
            self.rows.y.iter().map(|&y| eta(y).clamp(-SATURATED_ETA, SATURATED_ETA)).collect();
        ByRow::new(Family { link, ..self.family }, self.rows, self.weights, &eta, alpha).loglik_kernel
    }
}
