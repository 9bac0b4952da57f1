//! Fits one candidate: chooses its starts, and checks the maximum that they lead to.

use super::likelihood::Likelihood;
use crate::family::Constants;
use crate::model::Skip;
use crate::model::solution::Solution;
use crate::model::warm::{Solver, Start};

/// A deviance this small, beside the rows' information, is rounding.
const PERFECT_FIT: f64 = 1e-26;

pub struct GlmSolver<'a> {
    pub likelihood: Likelihood<'a>,
    pub constants: &'a Constants,
}

impl Solver for GlmSolver<'_> {
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        let likelihood = &mut self.likelihood;
        match start {
            Start::Known(point) => {
                *solution = point;
                if !likelihood.maximise_from(x, solution) {
                    return Err(Skip::NotConverged);
                }
            }
            Start::Submodel(point) => *solution = likelihood.highest_maximum(x, Some(point))?,
            _ if !likelihood.family.is_concave() => *solution = likelihood.highest_maximum(x, None)?,
            start => solve_concave(likelihood, x, start, solution)?,
        }
        if likelihood.family.has_dispersion() && solution.value >= -PERFECT_FIT * solution.weight {
            return Err(Skip::PerfectFit);
        }
        Ok(self.constants.complete(solution.value))
    }
}

/// Tries a warm start, then a cold one, and then a move towards the supremum if separation has stalled the
/// fit.
fn solve_concave(
    likelihood: &mut Likelihood,
    x: &[&[f64]],
    start: Start,
    solution: &mut Solution,
) -> Result<(), Skip> {
    let poisson_bound = if let Start::Parent { parent, .. } = start { parent.highest_above } else { None };
    let mut outcome = match start {
        Start::Parent { parent, places } if likelihood.maximise_warm(x, parent, places, solution) => Ok(()),
        _ => likelihood.maximise_cold(x, solution),
    };
    let may_have_stalled =
        outcome == Err(Skip::NotConverged) || outcome.is_ok() && !solution.inverse.null.is_empty();
    if may_have_stalled && likelihood.rows.can_separate {
        let mut pushed = solution.clone();
        if likelihood.push_to_limits(x, &mut pushed) && likelihood.maximise_from(x, &mut pushed) {
            (*solution, outcome) = (pushed, Ok(()));
        }
    }
    solution.highest_above = poisson_bound;
    if outcome.is_ok()
        && let Some(other) = likelihood.other_maximum(x, solution)
    {
        *solution = other;
    }
    outcome
}
