//! Maximises one GLM's likelihood, or finds that it has only a supremum.

use super::by_row::{ByRow, combination};
use super::edge::Edge;
use super::pass::{Pass, Rows, Sums};
use crate::family::Family;
use crate::linalg::{InverseFactor, add_scaled, dot, packed_column};
use crate::simd::Aligned;
use crate::threads::Job;

/// A pivot this small beside its terms is rounding.
pub const ROUNDING: f64 = 2e-15;
const MAX_PASSES: usize = 200;
/// The mean square of the last step in the linear predictor. That step is still taken, so the estimates
/// are off by about this much, and the information, which comes from before it, by at most its root.
const TOLERANCE: f64 = 1e-13;

/// A point in the parameters and, once `Newton::maximise` succeeds, the fit there.
#[derive(Default, Clone)]
pub struct Solution {
    pub params: Vec<f64>,
    /// The negative binomial's 1 / theta.
    pub alpha: f64,
    /// The weighted sum of the rows' `loglik`.
    pub kernel: f64,
    pub pearson: f64,
    pub precision: f64,
    pub information: Vec<f64>,
    /// Has null vectors exactly when the data are separated.
    pub inverse: InverseFactor,
    /// The last step.
    pub step: Vec<f64>,
    /// Whether some fitted means are at the end of their range.
    pub is_on_edge: bool,
}

pub struct Newton<'a> {
    pub family: Family,
    pub rows: &'a Rows,
    /// Those of `rows`, unless they were changed to leave a local maximum.
    pub weights: &'a [f64],
    leading_ones: usize,
    pub job: &'a Job,
    pub sums: Sums,
    pub scratch: Aligned,
    holds_alpha: bool,
}

impl<'a> Newton<'a> {
    pub fn new(family: Family, rows: &'a Rows, widest: usize, job: &'a Job) -> Self {
        Self {
            family,
            rows,
            weights: &rows.weights,
            leading_ones: rows.unit_rows,
            job,
            sums: Sums::default(),
            scratch: Aligned::zeros(Pass::scratch_len(widest)),
            holds_alpha: false,
        }
    }

    /// For the coefficients alone, under other weights.
    pub fn reweighted<'b>(&'b self, weights: &'b [f64], widest: usize) -> Newton<'b> {
        let plain = Newton::new(self.family, self.rows, widest, self.job);
        Newton { weights, leading_ones: 0, holds_alpha: true, ..plain }
    }

    pub fn pass<'b>(&self, x: &'b [&'b [f64]]) -> Pass<'b>
    where
        'a: 'b,
    {
        Pass {
            family: self.family,
            rows: self.rows,
            x,
            weights: self.weights,
            leading_ones: self.leading_ones,
            start: None,
            observed: false,
            with_information: true,
            with_loglik: true,
            with_pearson: self.family.has_dispersion(),
        }
    }

    pub fn predictors(&self, x: &[&[f64]], params: &[f64]) -> Vec<f64> {
        combination(self.rows.offset.clone(), x, params)
    }

    /// The linear predictors and the rows' figures, at a point that is in range or on its edge.
    pub fn evaluate(&self, x: &[&[f64]], params: &[f64], alpha: f64) -> (Vec<f64>, ByRow) {
        let mut eta = self.predictors(x, params);
        if let Some(edge) = self.reachable_edge() {
            edge.clamp(&mut eta, self.rows.count);
        }
        let by_row = ByRow::new(self.family, self.rows, self.weights, &eta, alpha);
        (eta, by_row)
    }

    /// Pearson's statistic at a maximum. That of `maximise`, if it has one, is from before its last step.
    pub fn pearson(&mut self, x: &[&[f64]], solution: &Solution) -> f64 {
        if solution.is_on_edge {
            return solution.pearson;
        }
        let pass = Pass { with_information: false, with_loglik: false, with_pearson: true, ..self.pass(x) };
        pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
        self.sums.pearson
    }

    fn reachable_edge(&self) -> Option<&'a Edge> {
        self.rows.edge.as_ref().filter(|edge| edge.can_be_reached())
    }

    /// Maximises from a point in range, by the method that the family needs.
    pub fn climb(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        match self.reachable_edge() {
            Some(edge) => self.maximise_within(edge, x, solution),
            None => self.maximise(x, solution, false),
        }
    }

    /// The Newton decrement at which a fit has converged.
    pub fn tolerance(&self, kernel: f64, precision: f64) -> f64 {
        match TOLERANCE * precision {
            // The likelihood then depends on the log of the deviance, however small that is.
            usual if self.family.has_dispersion() => usual.min(-1e-11 * kernel).max(1e-28 * precision),
            usual => usual,
        }
    }

    pub fn alpha_has_converged(&self, decrement: f64) -> bool {
        decrement.abs() <= TOLERANCE * self.rows.total_weight
    }

    /// A later likelihood below this has fallen by more than rounding.
    pub fn least_acceptable(kernel: f64, precision: f64) -> f64 {
        kernel - 1e-11 * (kernel.abs() + precision)
    }

    /// One step with the inverse information that `solution` already has, at half the cost of Newton's.
    pub fn nudge(&mut self, x: &[&[f64]], solution: &mut Solution) {
        let pass = Pass { with_information: false, with_loglik: false, with_pearson: false, ..self.pass(x) };
        pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
        solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
    }

    /// Newton's method from `solution`, halving steps that lower the likelihood. A `warm` start is trusted
    /// for one step, which saves its logarithms. Where a maximum can lie on the edge of the mean's range,
    /// this finds only those that are unique and well inside, and gives up at the first sign of another.
    pub fn maximise(&mut self, x: &[&[f64]], solution: &mut Solution, warm: bool) -> bool {
        let (k, curved) = (x.len(), !self.family.is_canonical());
        let mut pass = Pass { observed: curved, with_loglik: !warm, ..self.pass(x) };
        let (mut reached, mut alpha_step, mut can_retreat) = (f64::NEG_INFINITY, 0.0, false);
        let edge = self.reachable_edge();
        solution.is_on_edge = false;
        for _ in 0..MAX_PASSES {
            if self.job.check().is_err() {
                return false;
            }
            pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
            let sums = &self.sums;
            let usable = sums.loglik >= reached && (sums.loglik + sums.precision).is_finite();
            if !usable || !solution.inverse.compute(&sums.information, k, ROUNDING) || self.is_blind(solution)
            {
                if edge.is_some() {
                    return false;
                } else if usable && pass.observed {
                    pass.observed = false;
                    continue;
                } else if !can_retreat {
                    return false;
                }
                solution.step.iter_mut().for_each(|step| *step *= 0.5);
                add_scaled(&mut solution.params, -1.0, &solution.step);
                alpha_step *= 0.5;
                solution.alpha = (solution.alpha - alpha_step).max(0.0);
                continue;
            }
            solution.step.clear();
            solution.step.resize(k, 0.0);
            let decrement = solution.inverse.solve_into(&sums.gradient, &mut solution.step);
            alpha_step = self.alpha_step(solution.alpha, sums.by_alpha, sums.precision);
            let alpha_decrement = (alpha_step * sums.by_alpha[0]).abs();
            solution.kernel = sums.loglik + 0.5 * (decrement + alpha_decrement);
            (solution.pearson, solution.precision) = (sums.pearson, sums.precision);

            let tolerance = self.tolerance(sums.loglik, sums.precision);
            let is_final = pass.with_loglik && !pass.observed && self.alpha_has_converged(alpha_decrement);
            // Under separation the likelihood stops rising while the steps stay long.
            let stride: f64 = solution.step.iter().map(|step| step.abs()).sum();
            let drifting = self.rows.has_boundary && (stride > 1e-3 || !solution.inverse.null.is_empty());
            let flat = self.negligible_rise(sums.precision);
            let converged = decrement <= if drifting { 1e-28 * sums.precision } else { tolerance };
            let nearly =
                decrement.powi(2) <= tolerance * sums.precision || drifting && decrement <= 3.0 * flat;
            if pass.with_loglik {
                reached = Self::least_acceptable(sums.loglik, sums.precision);
            }
            let full_rank = solution.inverse.null.is_empty();
            if edge.is_some() && (!full_rank || drifting && decrement <= flat) {
                return false;
            } else if is_final && drifting && decrement <= flat {
                let expected = self.evaluate(x, &solution.params, solution.alpha).1.expected;
                if self.is_separated(x, &expected, solution) {
                    solution.kernel += 0.5 * decrement;
                    return true;
                }
            }
            add_scaled(&mut solution.params, 1.0, &solution.step);
            solution.alpha += alpha_step;
            if is_final && converged {
                std::mem::swap(&mut solution.information, &mut self.sums.information);
                return full_rank
                    && edge.is_none_or(|edge| !edge.is_near(&self.predictors(x, &solution.params)));
            }
            // Steps by the expected information need not converge, so two never follow each other.
            let finishing = pass.observed && nearly && self.alpha_has_converged(1e-3 * alpha_decrement);
            (pass.observed, pass.with_loglik, can_retreat) = (curved && !finishing, true, true);
        }
        false
    }

    /// A negative binomial's likelihood can have a maximum at the Poisson limit and another far from it.
    /// Given one, this returns the other if it is higher.
    pub fn other_maximum(&mut self, x: &[&[f64]], solution: &Solution) -> Option<Solution> {
        self.rows.overdispersion.as_ref()?;
        let near_poisson = solution.alpha * solution.precision < 0.1 * self.rows.total_weight;
        let mut other = Solution { alpha: if near_poisson { 2.0 } else { 0.0 }, ..solution.clone() };
        self.holds_alpha = true;
        let held = self.climb(x, &mut other);
        self.holds_alpha = false;
        let is_higher = |other: &Solution| other.kernel > solution.kernel + 1e-8;
        (held && (near_poisson || is_higher(&other)) && self.climb(x, &mut other) && is_higher(&other))
            .then_some(other)
    }

    /// Newton's step for the overdispersion, which is orthogonal to the coefficients in expectation.
    pub fn alpha_step(&self, alpha: f64, [slope, bend]: [f64; 2], precision: f64) -> f64 {
        let newton = if bend < 0.0 { -slope / bend } else { slope.signum() * alpha.max(1e-3) };
        if self.rows.overdispersion.is_none() || self.holds_alpha {
            0.0
        } else if alpha + newton > 0.1 * alpha {
            newton.min(10.0 * alpha + 1.0)
        } else if alpha * precision < 1e-2 * self.rows.total_weight {
            newton.max(-alpha)
        } else {
            -0.9 * alpha
        }
    }

    /// Whether the likelihood still rises along a direction in which the information has vanished, as it
    /// can far from the maximum. Steps would ignore that direction, and it would pass for separation.
    fn is_blind(&self, solution: &Solution) -> bool {
        solution.inverse.null.iter().any(|&j| {
            let direction = packed_column(&solution.inverse.factor, j);
            let rounding = 1e-9 * (self.sums.precision + self.rows.least_weight);
            dot(direction, &self.sums.gradient).abs() > rounding * dot(direction, direction).sqrt()
        })
    }
}
