//! A GLM's likelihood under given weights, with the tolerances and the step for alpha that its maximisers
//! share.

use super::by_row::{ByRow, combination};
use super::edge::Edge;
use super::observations::Observations;
use super::pass::{Pass, PassSums, Scratch};
use crate::family::Family;
use crate::model::fit::Dispersion;
use crate::model::newton::{LEAST_DECREMENT, TOLERANCE};
use crate::model::solution::Solution;
use crate::threads::Job;

/// With a dispersion the log-likelihood depends on the log of the deviance, so the deviance needs this
/// relative accuracy.
const DEVIANCE_TOLERANCE: f64 = 1e-11;
/// Where the likelihood is convex in alpha, a step is as long as alpha itself, or else this long.
const LEAST_ALPHA_STEP: f64 = 1e-3;
/// A step changes alpha by at most about this factor.
const ALPHA_FACTOR: f64 = 10.0;
/// Once alpha adds no more than this share to the variance, a step may take it to 0.
const NEARLY_POISSON: f64 = 1e-2;

/// The negative binomial's 1 / theta, and 0 in other families.
pub fn alpha(auxiliary: &[f64]) -> f64 {
    auxiliary.first().map_or(0.0, |alpha| alpha.max(0.0))
}

pub struct Likelihood<'a> {
    pub family: Family,
    pub rows: &'a Observations,
    /// The number of observations.
    pub n: f64,
    /// Those of `rows`, unless they were changed to leave a local maximum.
    pub weights: &'a [f64],
    is_unweighted: bool,
    pub is_alpha_fixed: bool,
    pub job: &'a Job,
    /// From the last pass.
    pub sums: PassSums,
    /// The passes so far.
    pub n_passes: usize,
    /// How far from its parent a warm start still tries the chord method, as a multiple of the usual limit.
    pub chord_range: f64,
    scratch: Scratch,
}

impl<'a> Likelihood<'a> {
    pub fn new(family: Family, rows: &'a Observations, n: f64, widest: usize, job: &'a Job) -> Self {
        let (weights, is_unweighted, scratch) = (&rows.weights[..], rows.is_unweighted, Scratch::new(widest));
        Self {
            family,
            rows,
            n,
            weights,
            is_unweighted,
            is_alpha_fixed: false,
            job,
            sums: PassSums::default(),
            n_passes: 0,
            chord_range: 1.0,
            scratch,
        }
    }

    /// The same likelihood under other weights, with alpha fixed.
    pub fn reweighted<'b>(&'b self, weights: &'b [f64], widest: usize) -> Likelihood<'b> {
        let plain = Likelihood::new(self.family, self.rows, self.n, widest, self.job);
        Likelihood { weights, is_unweighted: false, is_alpha_fixed: true, ..plain }
    }

    /// A pass that gives everything, with the expected information.
    pub fn pass<'b>(&self, x: &'b [&'b [f64]]) -> Pass<'b>
    where
        'a: 'b,
    {
        Pass {
            family: self.family,
            rows: self.rows,
            x,
            weights: self.weights,
            is_unweighted: self.is_unweighted,
            start: None,
            observed: false,
            with_information: true,
            with_loglik: true,
            with_pearson: self.family.has_dispersion(),
        }
    }

    pub fn run(&mut self, pass: Pass, solution: &Solution) {
        self.n_passes += 1;
        pass.run(&solution.params, alpha(&solution.auxiliary), &mut self.sums, &mut self.scratch);
    }

    /// The linear predictors, offset + X `params`.
    pub fn eta(&self, x: &[&[f64]], params: &[f64]) -> Vec<f64> {
        combination(self.rows.offset.clone(), x, params)
    }

    /// The linear predictors and the rows' figures, at a point that is in range or on its edge.
    pub fn by_row(&self, x: &[&[f64]], solution: &Solution) -> (Vec<f64>, ByRow) {
        let mut eta = self.eta(x, &solution.params);
        if let Some(edge) = self.constraining_edge() {
            edge.clamp(&mut eta, self.rows.count);
        }
        let by_row = ByRow::new(self.family, self.rows, self.weights, &eta, alpha(&solution.auxiliary));
        (eta, by_row)
    }

    /// The edge of the mean's range, if a maximum can lie on it.
    pub fn constraining_edge(&self) -> Option<&'a Edge> {
        self.rows.edge.as_ref().filter(|edge| edge.has_constraints())
    }

    /// Pearson's statistic over n - k, in the families that have a dispersion.
    pub fn dispersion(&self, pearson: f64, k: usize) -> Option<Dispersion> {
        let df = self.n - k as f64;
        self.family.has_dispersion().then(|| Dispersion { value: pearson / df, df })
    }

    /// The decrement at which a fit has converged.
    pub fn tolerance(&self, loglik_kernel: f64, weight: f64) -> f64 {
        match TOLERANCE * weight {
            usual if self.family.has_dispersion() => {
                usual.min(-DEVIANCE_TOLERANCE * loglik_kernel).max(LEAST_DECREMENT * weight)
            }
            usual => usual,
        }
    }

    /// Sets Newton's step for alpha, which is orthogonal to the coefficients in expectation, from the first
    /// two derivatives. Returns its decrement.
    pub fn set_alpha_step(&self, solution: &mut Solution, [slope, curvature]: [f64; 2]) -> f64 {
        solution.auxiliary_step.clear();
        if solution.auxiliary.is_empty() || self.is_alpha_fixed {
            return 0.0;
        }
        let alpha = alpha(&solution.auxiliary);
        let newton =
            if curvature < 0.0 { -slope / curvature } else { slope.signum() * alpha.max(LEAST_ALPHA_STEP) };
        let step = if alpha + newton > alpha / ALPHA_FACTOR {
            newton.min(ALPHA_FACTOR * alpha + 1.0)
        } else if alpha * solution.weight < NEARLY_POISSON * self.rows.total_weight {
            newton.max(-alpha)
        } else {
            alpha / ALPHA_FACTOR - alpha
        };
        solution.auxiliary_step.push(step);
        (step * slope).abs()
    }

    pub fn alpha_is_settled(&self, decrement: f64) -> bool {
        decrement <= TOLERANCE * self.rows.total_weight
    }
}
