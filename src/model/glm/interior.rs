//! Newton's method for a GLM whose maximum is inside the mean's range.
//!
//! Steps use the observed information where it is positive definite. The last one uses the expected
//! information, from which the covariance comes. Under a canonical link the two are the same.

use super::likelihood::Likelihood;
use super::pass::Pass;
use crate::model::newton::{self, Expansion, Objective, Stage};
use crate::model::solution::{ROUNDING, Solution};

/// Once alpha's decrement is within this factor of its tolerance, the next step may be the last.
const NEARLY_SETTLED: f64 = 1e3;

struct Interior<'a, 'b> {
    likelihood: &'b mut Likelihood<'a>,
    x: &'b [&'b [f64]],
}

/// Where a maximum can lie on the edge of the range, this finds only those that are well inside, and gives up
/// at the first sign of another.
pub fn maximise(likelihood: &mut Likelihood, x: &[&[f64]], solution: &mut Solution, stage: Stage) -> bool {
    let (job, edge) = (likelihood.job, likelihood.constraining_edge());
    solution.is_on_edge = false;
    newton::maximise(&mut Interior { likelihood, x }, solution, stage, job)
        && edge.is_none_or(|edge| !edge.is_near(&likelihood.eta(x, &solution.params)))
}

impl Objective for Interior<'_, '_> {
    fn expand(&mut self, solution: &mut Solution, stage: Stage, floor: f64) -> Option<Expansion> {
        let (likelihood, k) = (&mut *self.likelihood, self.x.len());
        let observed = stage != Stage::Final && !likelihood.family.is_canonical();
        likelihood.run(
            Pass { observed, with_loglik: stage != Stage::Trusted, ..likelihood.pass(self.x) },
            solution,
        );
        let sums = &mut likelihood.sums;
        let (value, weight) = (sums.loglik, sums.unitless_information);
        if !(value >= floor && (value + weight).is_finite()) {
            return None;
        }
        if !solution.inverse.compute(&sums.information, k, ROUNDING)
            || solution.rises_without_curvature(&sums.gradient, weight + likelihood.rows.least_weight)
        {
            // Where the observed information gives no step, the expected one still may.
            let tries_expected = observed && self.halves_steps();
            return if tries_expected { self.expand(solution, Stage::Final, floor) } else { None };
        }
        std::mem::swap(&mut solution.information, &mut sums.information);
        solution.weight = weight;
        let decrement = solution.set_step(&sums.gradient);
        let alpha_decrement = likelihood.set_alpha_step(solution, likelihood.sums.by_alpha);
        solution.value = value + 0.5 * (decrement + alpha_decrement);
        solution.dispersion = likelihood.dispersion(likelihood.sums.pearson, k);

        let stage = if stage == Stage::Search && !observed { Stage::Final } else { stage };
        let point = Expansion::new(stage, value, decrement, likelihood.tolerance(value, weight), weight);
        // No decrement is below -1, so the fit goes on while alpha is far from settled.
        let near =
            if likelihood.alpha_is_settled(alpha_decrement / NEARLY_SETTLED) { point.near } else { -1.0 };
        Some(Expansion { near, is_settled: likelihood.alpha_is_settled(alpha_decrement), ..point })
    }

    fn halves_steps(&self) -> bool {
        self.likelihood.constraining_edge().is_none()
    }

    fn negligible_rise(&self, solution: &Solution) -> Option<f64> {
        self.likelihood.rows.can_separate.then(|| self.likelihood.negligible_rise(solution.weight))
    }

    fn is_at_supremum(&mut self, solution: &mut Solution) -> bool {
        let expected = self.likelihood.by_row(self.x, solution).1.expected;
        self.likelihood.is_separated(self.x, &expected, solution)
    }
}
