//! Newton's method with active constraints, for a GLM whose maximum may lie on the edge of the mean's range.
//!
//! With gradient g and curvature H, the step d maximises g'd - d'H d / 2 among the directions that move no
//! active row outwards. Where H is the identity, that is g less its projection on the cone of the outward
//! normals. The step is then cut short at the first other constraint that it meets.

use super::by_row::{ByRow, combination, row};
use super::edge::{ACTIVE, Edge, ON_EDGE};
use super::likelihood::{Likelihood, alpha};
use crate::family::Link;
use crate::linalg::{Cone, InverseFactor, cross_product, norm, products};
use crate::model::newton::{self, Expansion, Objective, Stage};
use crate::model::solution::{ROUNDING, Solution};

/// A constraining row's log-likelihood may be linear in eta. This much added curvature keeps steps finite.
const RIDGE: f64 = 1e-6;

struct Constrained<'a> {
    likelihood: &'a Likelihood<'a>,
    edge: &'a Edge,
    x: &'a [&'a [f64]],
}

/// From a start that is in range.
pub fn maximise(likelihood: &Likelihood, edge: &Edge, x: &[&[f64]], solution: &mut Solution) -> bool {
    let mut objective = Constrained { likelihood, edge, x };
    newton::maximise(&mut objective, solution, Stage::Search, likelihood.job) && objective.finish(solution)
}

impl Objective for Constrained<'_> {
    /// A step adds one constraint at most, so a large model on many rows can take hundreds.
    const MAX_EXPANSIONS: usize = 4000;

    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let Self { likelihood, edge, x } = *self;
        let (eta, at) = likelihood.by_row(x, solution);
        if !at.loglik_kernel.is_finite() || at.loglik_kernel < floor {
            return None;
        }
        let active = edge.within(ACTIVE, &eta);
        let curvature = self.factor_curvature(&active, &at)?;
        // In coordinates where the curvature is the identity, the best allowed step is a projection.
        let mut outward = Cone::new(x.len());
        for &i in &active {
            outward.push(
                &curvature.whiten(&row(x, i)).iter().map(|value| -edge.inward * value).collect::<Vec<_>>(),
            );
        }
        let allowed = outward.residual(&curvature.whiten(&products(x, &at.score)));
        solution.step = curvature.unwhiten(&allowed);
        solution.inverse.null.clear();
        // A row's own information can be infinite here, so each counts as that of a typical row.
        solution.weight =
            likelihood.rows.total_weight * edge.unit / (1.0 + alpha(&solution.auxiliary) * edge.unit);
        let is_settled = likelihood.alpha_is_settled(likelihood.set_alpha_step(solution, at.by_alpha));
        let longest_step = edge.longest_step(&eta, &combination(vec![0.0; eta.len()], x, &solution.step));
        solution.step.iter_mut().chain(&mut solution.auxiliary_step).for_each(|step| *step *= longest_step);

        let tolerance = likelihood.tolerance(at.loglik_kernel, solution.weight);
        let point = Expansion::new(
            Stage::Final,
            at.loglik_kernel,
            norm(&allowed).powi(2),
            tolerance,
            solution.weight,
        );
        Some(Expansion { is_settled, ..point })
    }
}

impl Constrained<'_> {
    /// Factors the observed information or, if that is indefinite, its part from the concave rows.
    fn factor_curvature(&self, active: &[usize], at: &ByRow) -> Option<InverseFactor> {
        let Self { likelihood, edge, x } = *self;
        [f64::NEG_INFINITY, 0.0].into_iter().find_map(|least| {
            let mut curvature: Vec<f64> = at.observed.iter().map(|observed| observed.max(least)).collect();
            edge.constraints.iter().for_each(|&i| curvature[i] += RIDGE / edge.unit * likelihood.weights[i]);
            // Steps do not move an active row, so any curvature will do for it. A large one keeps H
            // definite.
            let ample = likelihood.rows.total_weight / active.len() as f64 / edge.unit;
            active.iter().for_each(|&i| curvature[i] = ample);
            let mut inverse = InverseFactor::default();
            inverse.compute(&cross_product(x, &curvature), x.len(), ROUNDING).then_some(inverse)
        })
    }

    /// Sets the covariance. Rows on the edge have infinite expected information, as if their means were known
    /// exactly. Theirs is taken half an observation inside, as in the usual correction for an empty cell.
    fn finish(&self, solution: &mut Solution) -> bool {
        let Self { likelihood, edge, x } = *self;
        let ((eta, mut at), weights) = (likelihood.by_row(x, solution), likelihood.weights);
        (solution.value, solution.dispersion) =
            (at.loglik_kernel, likelihood.dispersion(at.pearson(), x.len()));
        let on_edge = edge.within(ON_EDGE, &eta);
        solution.is_on_edge = !on_edge.is_empty();
        let weight: f64 = on_edge.iter().map(|&i| weights[i]).sum();
        for i in on_edge {
            at.expected[i] = match likelihood.family.link {
                // This likelihood is quadratic, and so has its own finite curvature.
                Link::Inverse => weights[i] * likelihood.rows.y[i],
                Link::Log => weights[i] * (2.0 * weight - 1.0).max(1.0),
                _ => weights[i] * 2.0 * weight,
            };
        }
        at.loglik_kernel.is_finite()
            && (likelihood.is_separated(x, &at.expected, solution) || {
                solution.information = cross_product(x, &at.expected);
                solution.inverse.compute(&solution.information, x.len(), ROUNDING)
                    && solution.inverse.null.is_empty()
            })
    }
}
