//! Fits one candidate, by handing its partial likelihood to the shared Newton driver.

use super::observations::Observations;
use super::pass::Pass;
use super::stable::sum_stably;
use crate::linalg::sum_abs;
use crate::model::Skip;
use crate::model::newton::{self, Expansion, Objective, Stage, TOLERANCE};
use crate::model::separation::flat_directions;
use crate::model::solution::{ROUNDING, Solution};
use crate::model::warm::{Solver, Start};
use crate::simd::with_simd;
use crate::threads::Job;

/// A step is at most this long, in working units, or twice as long as the coefficients are.
const LONGEST_STEP: f64 = 5.0;
/// The likelihood is at its supremum once it can rise by no more than this.
const NEGLIGIBLE_RISE: f64 = 1e-9;
/// A rise of less than this for each event is lost in rounding.
const ROUNDED_RISE: f64 = 1e-12;
/// Near a supremum, a row whose eta is this far below another's in its risk set is on its way to having no risk.
const VANISHING_GAP: f64 = 16.0;

/// One thread's means of fitting candidates.
pub struct CoxSolver<'a> {
    rows: &'a Observations,
    pass: Pass<'a>,
    job: &'a Job,
}

impl<'a> CoxSolver<'a> {
    pub fn new(rows: &'a Observations, widest: usize, job: &'a Job) -> Self {
        Self { rows, pass: Pass::new(rows, widest), job }
    }

    fn maximise(&mut self, x: &[&[f64]], solution: &mut Solution, only_stable: bool) -> bool {
        let mut objective = PartialLikelihood { rows: self.rows, pass: &mut self.pass, x, only_stable };
        newton::maximise(&mut objective, solution, Stage::Search, self.job)
    }
}

impl Solver for CoxSolver<'_> {
    /// Starts from the parent's fit, then from zero, and at last from zero with only the stable sums.
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        if let Start::Parent { parent, places } = start
            && solution.restrict(parent, places).is_some()
            && self.maximise(x, solution, false)
        {
            return Ok(solution.value);
        }
        for only_stable in [false, true] {
            *solution = Solution::at(vec![0.0; x.len()], Vec::new());
            if self.maximise(x, solution, only_stable) {
                return Ok(solution.value);
            }
        }
        Err(Skip::NotConverged)
    }
}

/// The objective of the candidate with the columns `x`.
struct PartialLikelihood<'a, 'b> {
    rows: &'a Observations,
    pass: &'b mut Pass<'a>,
    x: &'b [&'b [f64]],
    /// Whether to do without the running sums, even where they report no loss of digits.
    only_stable: bool,
}

impl Objective for PartialLikelihood<'_, '_> {
    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let (pass, x, k) = (&mut *self.pass, self.x, self.x.len());
        if self.only_stable || !with_simd!(simd => pass.sum(simd, x, &solution.params, k)) {
            pass.sums = sum_stably(self.rows, x, &solution.params, k, f64::INFINITY);
        }
        let (sums, weight) = (&mut pass.sums, self.rows.n_events);
        let gives_step = sums.loglik >= floor
            && solution.inverse.compute(&sums.information, k, ROUNDING)
            && !solution.rises_without_curvature(&sums.gradient, weight);
        if !gives_step {
            return None;
        }
        let decrement = solution.set_step(&sums.gradient);
        // Far from the maximum the likelihood is nearly linear, and Newton's step is wild.
        let shrink = (LONGEST_STEP.max(2.0 * sum_abs(&solution.params)) / sum_abs(&solution.step)).min(1.0);
        solution.step.iter_mut().for_each(|step| *step *= shrink);
        std::mem::swap(&mut solution.information, &mut sums.information);
        (solution.value, solution.weight) = (sums.loglik + 0.5 * decrement, weight);
        Some(Expansion::new(Stage::Final, sums.loglik, decrement, TOLERANCE * weight, weight))
    }

    fn negligible_rise(&self, solution: &Solution) -> Option<f64> {
        Some(NEGLIGIBLE_RISE.max(ROUNDED_RISE * solution.weight))
    }

    /// Whether the rows that keep some risk leave a flat direction.
    fn is_at_supremum(&mut self, solution: &mut Solution) -> bool {
        let k = self.x.len();
        let remaining = sum_stably(self.rows, self.x, &solution.params, k, VANISHING_GAP);
        let Some(inverse) = flat_directions(&remaining.information, k) else { return false };
        solution.inverse = inverse;
        true
    }
}
