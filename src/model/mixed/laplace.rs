//! Laplace's approximation to a generalised mixed model's log-likelihood, and its gradient.
//!
//! At the modes u, with the rows' observed information W and H = I + U'WU, it is l(eta) - |u|^2 / 2 - log|H| / 2.
//! Let s be the rows' scores, h the diagonal of U H^-1 U', t = h (dW / d eta) / 2, a = H^-1 U't and e = s - t + W U a.
//! The modes move with the parameters, which a accounts for, and so the derivatives are
//!
//! ```text
//! by beta     X'e
//! by theta    e'Z dLambda u - s'Z dLambda a - tr(H^-1 U'W Z dLambda)
//! by alpha    dl / d alpha - h'(dW / d alpha) / 2 - a'U'(ds / d alpha)
//! ```
//!
//! The negative binomial's alpha is held as a multiple of the square of the last auxiliary parameter, so that it
//! too is unbounded.

use super::by_group::Base;
use super::climb::Marginal;
use super::effects::System;
use super::grouped::{GroupedGlm, RowFigures};
use super::one_intercept::OneIntercept;
use crate::family::{Distribution, Family, Link};
use crate::linalg::{add_multiple, long_dot, multiply};
use crate::model::Values;
use crate::model::solution::Solution;
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

/// The modes have converged at this decrement, however much precision is asked for.
const LEAST_TOLERANCE: f64 = 1e-15;
/// Smaller decrements, beside the size of the log-likelihood, are rounding.
const ROUNDING: f64 = 1e-24;
/// A step may lower the penalised likelihood by this much of its size, as its rounding can.
const RELATIVE_ROUNDING: f64 = 1e-12;
/// A strip multiplies a lane of a product by at most 16, so it cannot overflow within so many.
const STRIPS_PER_LOGARITHM: usize = 100;
/// In one search for the modes, halvings included.
const MOST_STEPS: usize = 200;
/// The width of a finite difference in eta, for the derivative of W where there is no formula.
const DIFFERENCE: f64 = 1e-4;

/// The rows whose derivatives are worked out together.
type Strip<S> = Pack<S, 4>;

pub struct Laplace<'a> {
    model: &'a GroupedGlm,
    pub system: System<'a>,
    pub offset: Values<'a>,
    pub weights: Values<'a>,
    /// Whether every weight is 0 or 1.
    is_unweighted: bool,
    /// Whether the rows' figures and the system are those of `eta` and `theta`, and so give a start for the next modes.
    pub is_current: bool,
    theta: Vec<f64>,
    /// By row: the offset plus X beta.
    fixed: Aligned,
    pub eta: Aligned,
    figures: RowFigures,
    /// The derivative by alpha at fixed eta.
    alpha_score: f64,
    pub modes: Vec<f64>,
    step: Vec<f64>,
    /// The a of the formulas above. While the modes are sought, their gradient.
    adjoint: Vec<f64>,
    scratch: [Aligned; 3],
    one_intercept: Option<OneIntercept>,
}

impl<'a> Laplace<'a> {
    pub fn new(model: &'a GroupedGlm, widest: usize, job: &'a Job) -> Self {
        let (structure, rows) = (&model.structure, model.fixed.rows());
        let by_row = || Aligned::zeros(structure.len);
        let by_alpha = [(); 2].map(|()| Aligned::zeros(structure.len * model.family.n_auxiliary()));
        let [modes, step, adjoint] = [(); 3].map(|()| vec![0.0; structure.n_effects()]);
        Self {
            model,
            system: System::new(structure, job),
            offset: rows.offset[..].into(),
            weights: rows.weights[..].into(),
            is_unweighted: rows.weights.iter().all(|&weight| weight == 0.0 || weight == 1.0),
            is_current: false,
            theta: Vec::new(),
            fixed: by_row(),
            eta: by_row(),
            figures: RowFigures {
                scores: by_row(),
                information: by_row(),
                slopes: by_row(),
                second_slopes: by_row(),
                by_alpha,
            },
            alpha_score: 0.0,
            modes,
            step,
            adjoint,
            scratch: [by_row(), by_row(), by_row()],
            one_intercept: model.has_one_intercept.then(|| OneIntercept::new(structure, widest)),
        }
    }

    /// Sets the rows' figures at `eta`, and returns their log-likelihood.
    fn sum_rows(&mut self, alpha: f64) -> f64 {
        let mut loglik = match self.model.family {
            Family::LOGISTIC => with_simd!(simd => self.sum_rows_of(simd, Family::LOGISTIC, alpha)),
            Family::POISSON => with_simd!(simd => self.sum_rows_of(simd, Family::POISSON, alpha)),
            family => with_simd!(simd => self.sum_rows_of(simd, family, alpha)),
        };
        if let Some(counts) = &self.model.fixed.rows().count_terms {
            let [value, slope, _] = counts.at(alpha);
            (loglik, self.alpha_score) = (loglik + value, self.alpha_score + slope);
        }
        loglik
    }

    #[inline(always)]
    fn sum_rows_of<S: Simd>(&mut self, simd: S, family: Family, alpha: f64) -> f64 {
        let (rows, out) = (self.model.fixed.rows(), &mut self.figures);
        let [mut loglik, mut alpha_score] = [Strip::splat(simd, 0.0); 2];
        // For the logit link, one logarithm of a product serves many rows.
        let (mut product, mut logarithms) = (Pack::<S, 1>::splat(simd, 1.0), 0.0);
        for (count, at) in (0..self.eta.len()).step_by(Strip::<S>::LEN).enumerate() {
            let (weight, y) = (Strip::load(simd, &self.weights[at..]), Strip::load(simd, &rows.y[at..]));
            // A row without weight may have any predictor.
            let eta = weight.gt(0.0).select(Strip::load(simd, &self.eta[at..]), 0.0);
            let response = [y, Strip::load(simd, &rows.log_y[at..])];
            let fit = family.row_terms(eta, response, alpha, true);
            let (score, information) = (weight * fit.score, weight * fit.observed);
            loglik += weight * fit.loglik;
            match fit.odds {
                Some(odds) if self.is_unweighted => odds.mul_add(weight, 1.0).multiply_into(&mut product),
                Some(odds) => loglik = loglik - weight * (odds + 1.0).ln(),
                None => {}
            }
            if (count + 1).is_multiple_of(STRIPS_PER_LOGARITHM) {
                (logarithms, product) = (logarithms + product.ln().sum(), product.constant(1.0));
            }
            score.store(&mut out.scores[at..]);
            information.store(&mut out.information[at..]);
            let slope = match (family.distribution, family.link) {
                (Distribution::Poisson, _) => {
                    information.store(&mut out.second_slopes[at..]);
                    information
                }
                (_, Link::Logit) => {
                    (information * fit.observed.mul_add(-6.0, 1.0)).store(&mut out.second_slopes[at..]);
                    information * (y - fit.score).mul_add(-2.0, 1.0)
                }
                (Distribution::NegativeBinomial, _) => {
                    let shrink = fit.expected.mul_add(-alpha, 1.0);
                    alpha_score += weight * fit.by_alpha[0];
                    (-score * fit.expected).store(&mut out.by_alpha[0][at..]);
                    (weight * fit.expected * (y * shrink - fit.observed * 2.0))
                        .store(&mut out.by_alpha[1][at..]);
                    information * shrink.mul_add(2.0, -1.0)
                }
                _ => {
                    let mut change = eta.constant(0.0);
                    for side in [DIFFERENCE, -DIFFERENCE] {
                        change +=
                            family.row_terms(eta + side, response, alpha, false).observed * (0.5 / side);
                    }
                    weight * change
                }
            };
            slope.store(&mut out.slopes[at..]);
        }
        self.alpha_score = alpha_score.sum();
        loglik.sum() - logarithms - product.ln().sum()
    }

    #[inline(always)]
    fn set_fixed<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64]) {
        for at in (0..self.fixed.len()).step_by(Strip::<S>::LEN) {
            let mut sum = Strip::load(simd, &self.offset[at..]);
            for (column, &value) in x.iter().zip(params) {
                sum = Strip::load(simd, &column[at..]).mul_add(value, sum);
            }
            sum.store(&mut self.fixed[at..]);
        }
    }

    /// Starts the modes where the rows' last quadratic approximation puts them.
    #[inline(always)]
    fn predict_modes<S: Simd>(&mut self, simd: S, has_moved: bool) {
        if has_moved {
            self.system.factor(&self.figures.information);
        }
        let (working, figures) = (&mut self.scratch[0], &self.figures);
        for at in (0..working.len()).step_by(Strip::<S>::LEN) {
            let gap = Strip::load(simd, &self.eta[at..]) - Strip::load(simd, &self.fixed[at..]);
            gap.mul_add(
                Strip::load(simd, &figures.information[at..]),
                Strip::load(simd, &figures.scores[at..]),
            )
            .store(&mut working[at..]);
        }
        self.system.sum_rows(simd, working, &mut self.modes);
        self.system.solve(simd, &mut self.modes);
    }

    /// By Newton's method with halving. Returns the approximation, and leaves the last step untaken.
    #[inline(always)]
    fn climb<S: Simd>(&mut self, simd: S, alpha: f64, tolerance: f64) -> Option<f64> {
        let mut floor = f64::NEG_INFINITY;
        for attempt in 0..MOST_STEPS {
            self.system.add_effects(simd, &mut self.eta, Base::Other(&self.fixed), &self.modes, 1.0);
            let penalised = self.sum_rows(alpha) - 0.5 * long_dot(simd, &self.modes, &self.modes);
            if !(penalised.is_finite() && penalised >= floor) {
                if attempt == 0 {
                    return None;
                }
                self.step.iter_mut().for_each(|step| *step *= 0.5);
                add_multiple(simd, &mut self.modes, -1.0, &self.step);
                continue;
            }
            let log_determinant = self.system.factor(&self.figures.information);
            if !log_determinant.is_finite() {
                return None;
            }
            self.system.sum_rows(simd, &self.figures.scores, &mut self.adjoint);
            add_multiple(simd, &mut self.adjoint, -1.0, &self.modes);
            self.step.copy_from_slice(&self.adjoint);
            self.system.solve(simd, &mut self.step);
            let (decrement, size) =
                (long_dot(simd, &self.step, &self.adjoint), penalised.abs() + self.model.total_information);
            if decrement <= tolerance + ROUNDING * size {
                return Some(penalised + 0.5 * (decrement - log_determinant))
                    .filter(|value| value.is_finite());
            }
            add_multiple(simd, &mut self.modes, 1.0, &self.step);
            floor = penalised - RELATIVE_ROUNDING * size;
        }
        None
    }

    /// Finds the modes, and returns the approximation before their last small step.
    pub fn find_modes(
        &mut self,
        x: &[&[f64]],
        params: &[f64],
        auxiliary: &[f64],
        tolerance: f64,
    ) -> Option<f64> {
        let (alpha, has_moved) = (self.model.alpha(auxiliary), self.theta != auxiliary);
        if has_moved {
            self.system.set_theta(auxiliary);
            auxiliary.clone_into(&mut self.theta);
        }
        with_simd!(simd => self.set_fixed(simd, x, params));
        let mut value = None;
        for is_predicted in [true, false].into_iter().skip(usize::from(!self.is_current)) {
            value = with_simd!(simd => {
                if is_predicted { self.predict_modes(simd, has_moved) } else { self.modes.fill(0.0) }
                self.climb(simd, alpha, tolerance.max(LEAST_TOLERANCE))
            });
            if value.is_some() {
                break;
            }
        }
        self.is_current = value.is_some();
        value
    }

    /// At the modes: the coefficients' gradient, and roughly their information, X'W X - X'W U H^-1 U'W X.
    pub fn at_fixed_theta(&mut self, x: &[&[f64]]) -> (Vec<f64>, Vec<f64>) {
        let (mut gradient, mut information) = (vec![0.0; self.theta.len() + x.len()], Vec::new());
        with_simd!(simd => self.differentiate(simd, x, &mut gradient));
        let ([weighted, rest, _], weights) = (&mut self.scratch, &self.figures.information);
        with_simd!(simd => for (j, column) in x.iter().enumerate() {
            multiply(simd, weighted, weights, column);
            self.system.sum_rows(simd, weighted, &mut self.step);
            self.system.solve(simd, &mut self.step);
            self.system.add_effects(simd, rest, Base::Other(column), &self.step, -1.0);
            multiply(simd, weighted, weights, rest);
            information.extend(x[..=j].iter().map(|other| long_dot(simd, weighted, other)));
        });
        (gradient.split_off(self.theta.len()), information)
    }

    /// Sets the gradient, and returns what the modes' last step adds to the value.
    #[inline(always)]
    fn differentiate<S: Simd>(&mut self, simd: S, x: &[&[f64]], gradient: &mut [f64]) -> f64 {
        let (system, figures, m) = (&mut self.system, &self.figures, self.theta.len());
        let [leverages, moved, residuals] = &mut self.scratch;
        gradient.fill(0.0);
        system.differentiate(&figures.information, leverages, gradient);
        // For now `residuals` holds 2 t, and `adjoint` is about to hold 2 a.
        multiply(simd, residuals, leverages, &figures.slopes);
        system.sum_rows(simd, residuals, &mut self.adjoint);
        let correction = -0.5 * long_dot(simd, &self.adjoint, &self.step);
        system.solve(simd, &mut self.adjoint);
        // Subtracting the modes' untaken step from a gives, to first order, the gradient after that step.
        self.adjoint.iter_mut().zip(&self.step).for_each(|(adjoint, step)| *adjoint = 0.5 * *adjoint - step);
        system.add_effects(simd, moved, Base::Zero, &self.adjoint, 1.0);
        if self.model.family.n_auxiliary() > 0 {
            let [scores, information] = &figures.by_alpha;
            let by_alpha = self.alpha_score
                - 0.5 * long_dot(simd, leverages, information)
                - long_dot(simd, moved, scores);
            gradient[m - 1] = 2.0 * self.model.alpha_unit * self.theta[m - 1] * by_alpha;
        }
        for at in (0..moved.len()).step_by(Pack::<S, 2>::LEN) {
            let direct = Pack::<S, 2>::load(simd, &residuals[at..])
                .mul_add(-0.5, Pack::load(simd, &figures.scores[at..]));
            Pack::load(simd, &moved[at..])
                .mul_add(Pack::load(simd, &figures.information[at..]), direct)
                .store(&mut residuals[at..]);
        }
        system.add_slopes(simd, residuals, &self.modes, 1.0, gradient);
        system.add_slopes(simd, &figures.scores, &self.adjoint, -1.0, gradient);
        for (slope, column) in gradient[m..].iter_mut().zip(x) {
            *slope = long_dot(simd, residuals, column);
        }
        correction
    }
}

/// The approximation for the model with these columns.
pub struct Candidate<'a, 'b> {
    pub laplace: &'b mut Laplace<'a>,
    pub x: &'b [&'b [f64]],
}

impl Marginal for Candidate<'_, '_> {
    const IS_PROFILED: bool = false;

    fn evaluate(&mut self, solution: &mut Solution, gradient: &mut [f64], tolerance: f64) -> Option<f64> {
        // At a huge variance, rough modes leave errors in the value that would decide where a climb ends.
        let tolerance = if self.laplace.model.is_small_binomial { 0.0 } else { tolerance };
        let value = self.laplace.find_modes(self.x, &solution.params, &solution.auxiliary, tolerance)?;
        Some(value + with_simd!(simd => self.laplace.differentiate(simd, self.x, gradient)))
    }

    fn set_curvature(&mut self, solution: &mut Solution) -> bool {
        let Laplace { one_intercept: Some(exact), model, figures, modes, .. } = &mut *self.laplace else {
            return false;
        };
        exact.set_curvature(&model.structure, figures, modes, self.x, solution);
        true
    }
}
