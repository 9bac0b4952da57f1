//! Maximises one GLM's likelihood, or finds that it has only a supremum.

use super::pass::{Pass, Rows, Sums};
use crate::family::{Distribution, Family};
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
}

pub struct Newton<'a> {
    family: Family,
    rows: &'a Rows,
    job: &'a Job,
    sums: Sums,
    scratch: Aligned,
    pub with_pearson: bool,
    pub tolerance: f64,
    holds_alpha: bool,
}

impl<'a> Newton<'a> {
    pub fn new(family: Family, rows: &'a Rows, widest: usize, job: &'a Job) -> Self {
        let scratch = Aligned::zeros(Pass::scratch_len(widest));
        Self {
            family,
            rows,
            job,
            sums: Sums::default(),
            scratch,
            with_pearson: family.has_dispersion(),
            tolerance: TOLERANCE,
            holds_alpha: false,
        }
    }

    fn pass<'b>(&self, x: &'b [&'b [f64]]) -> Pass<'b>
    where
        'a: 'b,
    {
        let (family, rows, with_pearson) = (self.family, self.rows, self.with_pearson);
        Pass {
            family,
            rows,
            x,
            weights: &rows.weights,
            leading_ones: rows.unit_rows,
            start: None,
            observed: false,
            with_information: true,
            with_loglik: true,
            with_pearson,
        }
    }

    /// Starts from means near the responses and, failing that, from their overall mean.
    pub fn maximise_cold(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        let (rows, family) = (self.rows, self.family);
        let mean = rows.y.iter().zip(&rows.weights).map(|(y, weight)| y.abs() * weight).sum::<f64>()
            / rows.total_weight;
        let binomial = family.distribution == Distribution::Binomial;
        [0.8, 0.0].into_iter().any(|own_share| {
            let start = |y: &f64| {
                let guess = own_share * y.max(0.0) + (1.0 - own_share) * mean;
                family.link.start(if binomial { guess.clamp(0.02, 0.98) } else { guess.max(1e-100) })
            };
            let start: Vec<f64> = rows.y.iter().map(start).collect();
            solution.params = vec![0.0; x.len()];
            solution.alpha = if rows.overdispersion.is_some() { 0.5 } else { 0.0 };
            let pass = Pass { start: Some(&start), with_loglik: false, ..self.pass(x) };
            pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
            solution.inverse.compute(&self.sums.information, x.len(), ROUNDING) && {
                if own_share == 0.0 {
                    // A Newton step could leave the mean's range, where the start itself is sure to be inside.
                    self.aim_at(&start, x, solution);
                } else {
                    solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
                }
                self.maximise(x, solution, false)
            }
        })
    }

    /// The least-squares fit to a constant linear predictor, after a pass about it.
    fn aim_at(&self, start: &[f64], x: &[&[f64]], solution: &mut Solution) {
        let (rows, Some(first)) = (self.rows, x.first()) else { return };
        let weighted = |a: &[f64], b: &dyn Fn(usize) -> f64| {
            (0..rows.len).map(|i| rows.weights[i] * a[i] * b(i)).sum::<f64>()
        };
        let unit = self.sums.information[0] / weighted(first, &|i| first[i]);
        let targets: Vec<f64> =
            x.iter().map(|column| unit * weighted(column, &|i| start[i] - rows.offset[i])).collect();
        solution.inverse.solve_into(&targets, &mut solution.params);
    }

    /// One step with the inverse information that `solution` already has, at half the cost of Newton's.
    pub fn nudge(&mut self, x: &[&[f64]], solution: &mut Solution) {
        let pass = Pass { with_information: false, with_loglik: false, with_pearson: false, ..self.pass(x) };
        pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
        solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
    }

    /// Newton's method from `solution`, halving steps that lower the likelihood. A `warm` start is trusted
    /// for one step, which saves its logarithms.
    pub fn maximise(&mut self, x: &[&[f64]], solution: &mut Solution, warm: bool) -> bool {
        let (k, curved) = (x.len(), !self.family.is_canonical());
        let mut pass = Pass { observed: curved, with_loglik: !warm, ..self.pass(x) };
        let (mut reached, mut alpha_step, mut can_retreat) = (f64::NEG_INFINITY, 0.0, false);
        for _ in 0..MAX_PASSES {
            if self.job.check().is_err() {
                return false;
            }
            pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
            let sums = &self.sums;
            let usable = sums.loglik >= reached && (sums.loglik + sums.precision).is_finite();
            if !usable || !solution.inverse.compute(&sums.information, k, ROUNDING) || self.is_blind(solution)
            {
                if usable && pass.observed {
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
            alpha_step = self.alpha_step(solution.alpha);
            let alpha_decrement = (alpha_step * sums.by_alpha[0]).abs();
            solution.kernel = sums.loglik + 0.5 * (decrement + alpha_decrement);
            (solution.pearson, solution.precision) = (sums.pearson, sums.precision);

            let mut tolerance = self.tolerance * sums.precision;
            if self.family.has_dispersion() {
                tolerance = tolerance.min(-1e-11 * sums.loglik).max(1e-28 * sums.precision);
            }
            let alpha_tolerance = TOLERANCE * self.rows.total_weight;
            let is_final = pass.with_loglik && !pass.observed && alpha_decrement <= alpha_tolerance;
            // Under separation the likelihood stops rising while the steps stay long.
            let stride: f64 = solution.step.iter().map(|step| step.abs()).sum();
            let drifting = self.rows.has_boundary && (stride > 1e-3 || !solution.inverse.null.is_empty());
            let flat = (1e-10 * self.rows.least_weight).max(1e-12 * sums.precision);
            let converged = decrement <= if drifting { 1e-28 * sums.precision } else { tolerance };
            let nearly =
                decrement.powi(2) <= tolerance * sums.precision || drifting && decrement <= 3.0 * flat;
            if pass.with_loglik {
                reached = sums.loglik - 1e-11 * (sums.loglik.abs() + sums.precision);
            }
            let full_rank = solution.inverse.null.is_empty();
            if is_final && drifting && decrement <= flat && self.is_separated(x, solution, 10.0 * flat) {
                solution.kernel += 0.5 * decrement;
                return true;
            }
            add_scaled(&mut solution.params, 1.0, &solution.step);
            solution.alpha += alpha_step;
            if is_final && converged {
                std::mem::swap(&mut solution.information, &mut self.sums.information);
                return full_rank && self.is_interior(x, solution);
            }
            // Steps by the expected information need not converge, so two never follow each other.
            let finishing = pass.observed && nearly && alpha_decrement <= 1e3 * alpha_tolerance;
            (pass.observed, pass.with_loglik, can_retreat) = (curved && !finishing, true, true);
        }
        false
    }

    /// A negative binomial's likelihood can have a maximum at the Poisson limit and another far from it.
    /// Given one, this looks for the other, and keeps the higher.
    pub fn try_other_maximum(&mut self, x: &[&[f64]], solution: &mut Solution) {
        if self.rows.overdispersion.is_none() {
            return;
        }
        let near_poisson = solution.alpha * solution.precision < 0.1 * self.rows.total_weight;
        let mut other = Solution { alpha: if near_poisson { 2.0 } else { 0.0 }, ..solution.clone() };
        self.holds_alpha = true;
        let held = self.maximise(x, &mut other, false);
        self.holds_alpha = false;
        let is_higher = |other: &Solution| other.kernel > solution.kernel + 1e-8;
        if held
            && (near_poisson || is_higher(&other))
            && self.maximise(x, &mut other, false)
            && is_higher(&other)
        {
            *solution = other;
        }
    }

    /// Newton's step for the overdispersion, which is orthogonal to the coefficients in expectation.
    fn alpha_step(&self, alpha: f64) -> f64 {
        let [slope, bend] = self.sums.by_alpha;
        let newton = if bend < 0.0 { -slope / bend } else { slope.signum() * alpha.max(1e-3) };
        if self.rows.overdispersion.is_none() || self.holds_alpha {
            0.0
        } else if alpha + newton > 0.1 * alpha {
            newton.min(10.0 * alpha + 1.0)
        } else if alpha * self.sums.precision < 1e-2 * self.rows.total_weight {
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

    /// At the edge of the mean's range the expected information is infinite, which can pass for convergence.
    /// A step there stays in proportion to the distance left, where at a true maximum it vanishes.
    fn is_interior(&self, x: &[&[f64]], solution: &Solution) -> bool {
        if !self.family.can_reach_edge() {
            return true;
        }
        let eta = combination(self.rows.offset.clone(), x, &solution.params);
        let moves = combination(vec![0.0; eta.len()], x, &solution.step);
        moves.iter().zip(eta).all(|(moved, eta)| moved.abs() < 1e-3 * eta.abs())
    }

    /// Whether the rows that are not yet fitted to within `margin` of a boundary leave some direction
    /// undetermined. If so, the solution takes their information.
    fn is_separated(&mut self, x: &[&[f64]], solution: &mut Solution, margin: f64) -> bool {
        let rows = self.rows;
        let mut weights = combination(rows.offset.clone(), x, &solution.params);
        self.family.link.invert_all(&mut weights, false);
        for ((fitted, &y), &weight) in weights.iter_mut().zip(&rows.y).zip(&rows.weights) {
            let at_limit = self.family.is_boundary(y) && weight * (y - *fitted).abs() <= margin;
            *fitted = if at_limit { 0.0 } else { weight };
        }
        let (mut sums, mut inverse) = (Sums::default(), InverseFactor::default());
        Pass { weights: &weights, leading_ones: 0, ..self.pass(x) }.run(
            &solution.params,
            solution.alpha,
            &mut sums,
            &mut self.scratch,
        );
        let separated = inverse.compute(&sums.information, x.len(), 1e-12) && !inverse.null.is_empty();
        if separated {
            solution.inverse = inverse;
        }
        separated
    }
}

/// `base` plus these multiples of the columns.
fn combination(mut base: Vec<f64>, x: &[&[f64]], multiples: &[f64]) -> Vec<f64> {
    x.iter().zip(multiples).for_each(|(column, &multiple)| add_scaled(&mut base, multiple, column));
    base
}
