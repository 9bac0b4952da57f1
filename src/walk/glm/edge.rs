//! Maxima on the edge of the mean's range, where some rows' linear predictors are zero.
//!
//! A success under the log link, a zero count under the identity link and any inverse Gaussian response
//! under the inverse link have a likelihood that is finite and smooth up to the edge. Each such row is thus
//! a linear constraint. The method is Newton's, with each step projected on the directions that the active
//! constraints allow, and cut short at the first other constraint that it meets.

use super::by_row::{ByRow, combination, cross_product, products, row};
use super::newton::{Newton, ROUNDING, Solution};
use super::pass::Rows;
use crate::cone::Cone;
use crate::family::{Family, Link};
use crate::linalg::{InverseFactor, add_scaled, norm};

/// Distances from the edge, in `Edge::unit`s. Rows stop this far inside, so that rounding leaves them in range.
const MARGIN: f64 = 1e-13;
/// A row this near is an active constraint.
const ACTIVE: f64 = 1e-11;
/// A row this near has an expected information that is as good as infinite.
const ON_EDGE: f64 = 1e-7;
/// With a row this near, that information can make unconstrained steps look converged.
const NEAR: f64 = 1e-4;
/// The likelihood of a row that can reach the edge may be linear. This much curvature keeps steps finite.
const RIDGE: f64 = 1e-6;
/// A step adds one constraint at most, so a large model on many rows can take hundreds.
const MAX_STEPS: usize = 2000;
const MAX_HALVINGS: usize = 60;
/// A smaller margin between the rows and the edge, for coefficients of unit length, is no margin.
const FEASIBLE: f64 = 1e-9;

/// The edge of the mean's range, for one data set.
pub struct Edge {
    /// The sign of the linear predictors that are in range.
    inward: f64,
    /// A typical linear predictor's size.
    unit: f64,
    /// The rows whose likelihood stays finite at the edge.
    reaching: Vec<usize>,
}

impl Edge {
    /// None if every linear predictor is in range.
    pub fn new(family: Family, y: &[f64], mean: f64) -> Option<Self> {
        let unit = if family.link == Link::Log { 1.0 } else { family.link.start(mean) };
        let reaching = (0..y.len()).filter(|&i| family.can_reach_edge(y[i])).collect();
        Some(Self { inward: family.sign_in_range()?, unit, reaching })
    }

    pub fn can_be_reached(&self) -> bool {
        !self.reaching.is_empty()
    }

    fn distance(&self, eta: f64) -> f64 {
        self.inward * eta / self.unit
    }

    fn within(&self, distance: f64, eta: &[f64]) -> Vec<usize> {
        self.reaching.iter().copied().filter(|&i| self.distance(eta[i]) <= distance).collect()
    }

    pub fn is_near(&self, eta: &[f64]) -> bool {
        !self.within(NEAR, eta).is_empty()
    }

    pub fn contains(&self, eta: &[f64]) -> bool {
        eta.iter().all(|&eta| self.distance(eta) > 0.0)
    }

    /// Brings back the rows that rounding took past the margin.
    pub fn clamp(&self, eta: &mut [f64], n_rows: usize) {
        for &i in &self.reaching {
            eta[i] = self.inward * (self.inward * eta[i]).max(MARGIN * self.unit);
        }
        let first = eta[0];
        eta[n_rows..].fill(first);
    }

    /// Coefficients that keep every row in range, if there are any. With `touching`, the rows that can
    /// reach the edge may lie on it. This is Lawson and Hanson's least-distance programming.
    pub fn feasible_point(&self, x: &[&[f64]], rows: &Rows, touching: bool) -> Option<Vec<f64>> {
        // The coordinates are the coefficients, the offset's multiple, and the margin.
        let (k, mut cone) = (x.len(), Cone::new(x.len() + 2));
        for i in 0..rows.count {
            let needs_margin = !touching || self.reaching.binary_search(&i).is_err();
            let entries = row(x, i).into_iter().chain([rows.offset[i] / self.unit]);
            cone.push(
                &entries.map(|value| self.inward * value).chain([needs_margin.into()]).collect::<Vec<_>>(),
            );
        }
        let point = |last: [f64; 2]| [&vec![0.0; k][..], &last].concat();
        cone.push(&point([1.0, 1.0]));
        let residual = cone.residual(&point([0.0, 1.0]));
        let params = residual[..k].iter().map(|value| self.unit * value / residual[k]);
        (norm(&residual) > FEASIBLE).then(|| params.collect())
    }

    /// The step that is best for the quadratic approximation, among those that take no `active` row outwards.
    /// Returns the rise that it promises, doubled.
    fn step(&self, x: &[&[f64]], active: &[usize], gradient: &[f64], solution: &mut Solution) -> f64 {
        let (inverse, mut cone) = (&solution.inverse, Cone::new(x.len()));
        for &i in active {
            cone.push(
                &inverse.whiten(&row(x, i)).iter().map(|value| -self.inward * value).collect::<Vec<_>>(),
            );
        }
        let allowed = cone.residual(&inverse.whiten(gradient));
        solution.step = inverse.unwhiten(&allowed);
        norm(&allowed).powi(2)
    }

    /// How much of a step, which moves the linear predictors so far, keeps the inactive rows in range.
    fn room(&self, eta: &[f64], moves: &[f64]) -> f64 {
        let gaps = self.reaching.iter().map(|&i| (self.distance(eta[i]), -self.distance(moves[i])));
        let closing = gaps.filter(|&(gap, fall)| gap > ACTIVE && fall > 0.0);
        closing.map(|(gap, fall)| (gap - MARGIN) / fall).fold(1.0, f64::min)
    }
}

impl Newton<'_> {
    /// Like `maximise`, from a start that is in range.
    pub fn maximise_within(&self, edge: &Edge, x: &[&[f64]], solution: &mut Solution) -> bool {
        let (mut eta, mut at) = self.evaluate(x, &solution.params, solution.alpha);
        for _ in 0..MAX_STEPS {
            let active = edge.within(ACTIVE, &eta);
            if self.job.check().is_err()
                || !self.factor_curvature(edge, x, &active, &at, &mut solution.inverse)
            {
                return false;
            }
            let decrement = edge.step(x, &active, &products(x, &at.score), solution);
            // The rows' own precisions can be infinite, so a typical one stands for each.
            solution.precision = self.rows.total_weight * edge.unit / (1.0 + solution.alpha * edge.unit);
            let alpha_step = self.alpha_step(solution.alpha, at.by_alpha, solution.precision);
            let converged = decrement <= self.tolerance(at.kernel, solution.precision)
                && self.alpha_has_converged(alpha_step * at.by_alpha[0]);

            let room = edge.room(&eta, &combination(vec![0.0; eta.len()], x, &solution.step));
            let floor = Self::least_acceptable(at.kernel, solution.precision);
            let trial = |halvings: usize| {
                let (share, mut params) = (room * 0.5f64.powi(halvings as i32), solution.params.clone());
                add_scaled(&mut params, share, &solution.step);
                let alpha = (solution.alpha + share * alpha_step).max(0.0);
                let (eta, at) = self.evaluate(x, &params, alpha);
                (at.kernel >= floor).then_some((params, alpha, eta, at))
            };
            let Some(next) = (0..MAX_HALVINGS).find_map(trial) else { return false };
            (solution.params, solution.alpha, eta, at) = next;
            if converged {
                return self.finish(edge, x, &eta, at, solution);
            }
        }
        false
    }

    /// Factors the observed information or, if that is indefinite, its part from the concave rows.
    fn factor_curvature(
        &self,
        edge: &Edge,
        x: &[&[f64]],
        active: &[usize],
        at: &ByRow,
        inverse: &mut InverseFactor,
    ) -> bool {
        [f64::NEG_INFINITY, 0.0].into_iter().any(|least| {
            let mut curvature: Vec<f64> = at.observed.iter().map(|observed| observed.max(least)).collect();
            edge.reaching.iter().for_each(|&i| curvature[i] += RIDGE * self.weights[i] / edge.unit);
            // An active row's curvature leaves the step alone, so it may as well be amply positive.
            let ample = self.rows.total_weight / active.len() as f64 / edge.unit;
            active.iter().for_each(|&i| curvature[i] = ample);
            inverse.compute(&cross_product(x, &curvature), x.len(), ROUNDING)
        })
    }

    /// Rows on the edge have infinite expected information, which would claim that their means are known
    /// exactly. They take it half an observation inside, as in the usual correction for an empty cell.
    fn finish(&self, edge: &Edge, x: &[&[f64]], eta: &[f64], mut at: ByRow, solution: &mut Solution) -> bool {
        (solution.kernel, solution.pearson) = (at.kernel, at.pearson());
        let on_edge = edge.within(ON_EDGE, eta);
        solution.is_on_edge = !on_edge.is_empty();
        let weight: f64 = on_edge.iter().map(|&i| self.weights[i]).sum();
        for i in on_edge {
            at.expected[i] = match self.family.link {
                // This likelihood is quadratic, and so has its own finite curvature.
                Link::Inverse => self.weights[i] * self.rows.y[i],
                Link::Log => self.weights[i] * (2.0 * weight - 1.0).max(1.0),
                _ => self.weights[i] * 2.0 * weight,
            };
        }
        self.is_separated(x, &at.expected, solution) || {
            solution.information = cross_product(x, &at.expected);
            solution.inverse.compute(&solution.information, x.len(), ROUNDING)
                && solution.inverse.null.is_empty()
        }
    }
}
