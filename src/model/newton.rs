//! Newton's method with step halving, for any log-likelihood.
//!
//! The objective expands itself about a point and proposes a step. The *decrement* is the gradient times that
//! step, twice the rise that it promises. The last step is still taken, so the estimates are off by about the
//! decrement, and the information, which comes from before that step, by about its root.
//!
//! Under separation there is no maximum. That shows as steps which stay long while the likelihood stops rising.

use super::solution::Solution;
use crate::linalg::sum_abs;
use crate::threads::Job;

/// The usual decrement at convergence, over `Solution::weight`: the mean square of the last step in eta.
pub const TOLERANCE: f64 = 1e-13;
/// A decrement this small, over `Solution::weight`, is rounding.
pub const LEAST_DECREMENT: f64 = 1e-28;
/// A likelihood that falls by this much of its size has only been rounded differently.
const RELATIVE_ROUNDING: f64 = 1e-11;
/// Working columns lie within [-1, 1], so a step whose entries add up to more can still move eta visibly.
const LONG_STEP: f64 = 1e-3;
/// A step along a flat direction divides the decrement by e, which is about this.
const FLAT_STEP_GAIN: f64 = 3.0;
/// What an expansion is for, and so what it may leave out.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// A first step from a good start, which is taken on trust. The objective's value is not needed.
    Trusted,
    /// Any curvature that gives a good step will do.
    Search,
    /// The information must be the one that the covariance comes from.
    Final,
}

/// What `maximise` is told of a point.
pub struct Expansion {
    /// The stage that this expansion can serve, which may be later than the one asked for.
    pub stage: Stage,
    pub value: f64,
    pub decrement: f64,
    /// The decrement at which the fit has converged.
    pub tolerance: f64,
    /// The decrement from which one more step is expected to converge.
    pub near: f64,
    /// False while auxiliary parameters that are not part of the decrement still move.
    pub is_settled: bool,
}

impl Expansion {
    /// For exact Newton steps, which square the decrement relative to the `weight`.
    pub fn new(stage: Stage, value: f64, decrement: f64, tolerance: f64, weight: f64) -> Self {
        Self { stage, value, decrement, tolerance, near: (tolerance * weight).sqrt(), is_settled: true }
    }
}

pub trait Objective {
    /// The expansions allowed, those after a halving included.
    const MAX_EXPANSIONS: usize = 200;

    /// Expands about `solution`, and sets its value, weight, information, inverse and steps. None, with the steps
    /// left as they were, if the objective there is undefined or below `floor`, or gives no step.
    fn expand(&mut self, solution: &mut Solution, stage: Stage, floor: f64) -> Option<Expansion>;

    /// Whether a bad step is halved. If not, the first one ends the attempt.
    fn halves_steps(&self) -> bool {
        true
    }

    /// If estimates can be infinite, the decrement below which no more rise is worth waiting for.
    fn negligible_rise(&self, _solution: &Solution) -> Option<f64> {
        None
    }

    /// Whether the likelihood has flat directions here. If so, they become the null vectors of the inverse.
    fn is_at_supremum(&mut self, _solution: &mut Solution) -> bool {
        false
    }
}

/// Climbs from `solution`, and returns whether that ended at a maximum or a supremum.
#[inline]
pub fn maximise<O: Objective>(
    objective: &mut O,
    solution: &mut Solution,
    mut stage: Stage,
    job: &Job,
) -> bool {
    let (mut floor, mut has_stepped) = (f64::NEG_INFINITY, false);
    for _ in (0..O::MAX_EXPANSIONS).take_while(|_| job.check().is_ok()) {
        let Some(point) = objective.expand(solution, stage, floor) else {
            if !has_stepped || !objective.halves_steps() {
                return false;
            }
            solution.step.iter_mut().chain(&mut solution.auxiliary_step).for_each(|step| *step *= 0.5);
            solution.advance(-1.0);
            continue;
        };
        if point.stage != Stage::Trusted {
            floor = point.value - RELATIVE_ROUNDING * (point.value.abs() + solution.weight);
        }
        let (is_final, has_full_rank) =
            (point.stage == Stage::Final && point.is_settled, solution.inverse.null.is_empty());
        let is_long = sum_abs(&solution.step) > LONG_STEP;
        let (tolerance, near) =
            match objective.negligible_rise(solution).filter(|_| is_long || !has_full_rank) {
                Some(rise) if is_final && point.decrement <= rise && objective.is_at_supremum(solution) => {
                    // Along a flat direction the gap to the supremum falls exponentially, and equals the decrement.
                    solution.value += 0.5 * point.decrement;
                    return true;
                }
                Some(rise) => (LEAST_DECREMENT * solution.weight, point.near.max(FLAT_STEP_GAIN * rise)),
                None => (point.tolerance, point.near),
            };
        solution.advance(1.0);
        if is_final && point.decrement <= tolerance {
            return has_full_rank;
        }
        // Steps by a final information need not converge, so two are never asked for in a row.
        let finishes = point.stage != Stage::Final && point.decrement <= near;
        (stage, has_stepped) = (if finishes { Stage::Final } else { Stage::Search }, true);
    }
    false
}
