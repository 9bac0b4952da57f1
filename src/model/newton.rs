//! Newton's method with step halving, for any log-likelihood.
//!
//! The objective expands itself about a point and proposes a step. The *decrement* is the gradient times that
//! step, twice the rise that it promises. The last step is still taken, so the estimates are off by about the
//! decrement, and the information, which comes from before that step, by about its root.
//!
//! Under separation there is no maximum. That shows as steps which stay long while the likelihood stops rising.

use super::fit::{Dispersion, Fit};
use crate::linalg::{InverseFactor, add_product, add_scaled, dot, norm, packed_column, symmetric, triangle};
use crate::threads::Job;

/// A pivot of the information that is this small beside its terms is rounding.
pub const ROUNDING: f64 = 2e-15;
/// The usual decrement at convergence, over `Solution::weight`: the mean square of the last step in eta.
pub const TOLERANCE: f64 = 1e-13;
/// A decrement this small, over `Solution::weight`, is rounding.
pub const LEAST_DECREMENT: f64 = 1e-28;
/// A likelihood that falls by this much of its size has only been rounded differently.
const RELATIVE_ROUNDING: f64 = 1e-11;
/// Working columns lie within [-1, 1], so a step whose entries add up to more can still move eta visibly.
const LONG_STEP: f64 = 1e-3;
/// A slope this small, over `Solution::weight`, is rounding.
const LEAST_SLOPE: f64 = 1e-9;
/// An entry of a flat direction that is this small beside the largest is rounding.
const FLAT_ENTRY: f64 = 1e-7;
/// With more coefficients dropped, working out how far eta moves would cost more than it could save.
const MOST_DROPPED: usize = 12;

/// A point in the parameters and, once `maximise` succeeds, the fit there.
#[derive(Default, Clone)]
pub struct Solution {
    pub params: Vec<f64>,
    pub auxiliary: Vec<f64>,
    /// The objective at its maximum, as the last expansion predicts it.
    pub value: f64,
    /// The rows' total information about eta, which sets the scale of the tolerances.
    pub weight: f64,
    /// Of the coefficients, packed.
    pub information: Vec<f64>,
    /// Has null vectors exactly when the data are separated.
    pub inverse: InverseFactor,
    /// The negated Hessian with the auxiliary parameters first, packed, if the objective keeps one.
    pub curvature: Vec<f64>,
    pub step: Vec<f64>,
    pub auxiliary_step: Vec<f64>,
    pub dispersion: Option<Dispersion>,
    pub is_on_edge: bool,
    /// Where there can be several maxima: a submodel whose climb from here ends above this has found its highest.
    pub highest_above: Option<f64>,
}

impl Solution {
    pub fn at(params: Vec<f64>, auxiliary: Vec<f64>) -> Self {
        Self { params, auxiliary, ..Self::default() }
    }

    pub fn fit(&self, loglik: f64) -> Fit<'_> {
        Fit {
            loglik,
            params: &self.params,
            auxiliary: &self.auxiliary,
            dispersion: self.dispersion,
            factor: &self.inverse.factor,
            unbounded: &self.inverse.null,
            is_on_edge: self.is_on_edge,
        }
    }

    /// From a fit to the columns X T, for a packed upper triangle T, to the same fit to X.
    pub fn change_basis(&mut self, upper: &[f64]) {
        let multiply = |vector: &mut [f64]| {
            let original = vector.to_vec();
            vector.fill(0.0);
            add_product(vector, upper, &original, 1.0);
        };
        (0..self.params.len()).for_each(|j| multiply(&mut self.inverse.factor[triangle(j)..][..=j]));
        multiply(&mut self.params);
    }

    /// Gives each a largest entry of 1, and zeros in place of rounding.
    pub fn tidy_flat_directions(&mut self) {
        for &j in &self.inverse.null {
            let direction = &mut self.inverse.factor[triangle(j)..][..=j];
            let size = direction.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
            let tidy = |value: f64| if value.abs() > FLAT_ENTRY * size { value / size } else { 0.0 };
            direction.iter_mut().for_each(|value| *value = tidy(*value));
        }
    }

    /// Sets `step` to the inverse information times `gradient`, and returns the decrement.
    #[inline(always)]
    pub fn set_step(&mut self, gradient: &[f64]) -> f64 {
        self.step.clear();
        self.step.resize(gradient.len(), 0.0);
        self.inverse.solve_into(gradient, &mut self.step)
    }

    /// Whether the likelihood rises along a direction in which the information has vanished, as it can far
    /// from the maximum. Steps would ignore that direction, and it would pass for separation.
    pub fn rises_without_curvature(&self, gradient: &[f64], weight: f64) -> bool {
        self.inverse.null.iter().any(|&j| {
            let direction = packed_column(&self.inverse.factor, j);
            dot(direction, gradient).abs() > LEAST_SLOPE * weight * norm(direction)
        })
    }

    /// Moves to the maximum of the `parent`'s quadratic approximation with only the coefficients at `places`,
    /// which ascend. The parent has no null vectors. Returns the weighted mean square of the change in eta,
    /// or infinity if many are dropped.
    pub fn restrict(&mut self, parent: &Self, places: &[usize]) -> Option<f64> {
        // Up to the first coefficient that is dropped, the information and its factor are the parent's.
        let shared = places.iter().enumerate().take_while(|&(i, &place)| i == place).count();
        self.information.clear();
        self.information.extend_from_slice(&parent.information[..triangle(shared)]);
        self.params.clear();
        self.params.extend_from_slice(&parent.params[..shared]);
        for (i, &place) in places.iter().enumerate().skip(shared) {
            let row = packed_column(&parent.information, place);
            self.information.extend(places[..=i].iter().map(|&other| row[other]));
            self.params.push(parent.params[place]);
        }
        // The gradient once the other coefficients are set to zero.
        self.step.clear();
        self.step.resize(places.len(), 0.0);
        let (mut change, omitted) = (
            0.0,
            (shared..parent.params.len()).filter(|place| places[shared..].binary_search(place).is_err()),
        );
        let is_near = parent.params.len() - places.len() <= MOST_DROPPED;
        for dropped in omitted.clone() {
            let entry = |other: usize| parent.information[symmetric(other, dropped)] * parent.params[other];
            change += if is_near {
                omitted.clone().map(entry).sum::<f64>() * parent.params[dropped]
            } else {
                f64::INFINITY
            };
            for (slope, &place) in self.step.iter_mut().zip(places) {
                *slope += parent.information[symmetric(place, dropped)] * parent.params[dropped];
            }
        }
        self.auxiliary.clone_from(&parent.auxiliary);
        self.inverse
            .compute_after(&parent.inverse.factor, &self.information, shared..places.len(), ROUNDING)
            .then_some(())?;
        Some((change - self.inverse.solve_into(&self.step, &mut self.params)).abs() / parent.weight)
    }

    /// Moves by this multiple of the step.
    fn advance(&mut self, multiple: f64) {
        add_scaled(&mut self.params, multiple, &self.step);
        add_scaled(&mut self.auxiliary, multiple, &self.auxiliary_step);
    }
}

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
    /// What it was good for, which may be more than was asked.
    pub stage: Stage,
    pub value: f64,
    pub decrement: f64,
    /// The decrement at which the fit has converged, and that at which it will have after this step.
    pub tolerance: f64,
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
        let is_long = solution.step.iter().map(|step| step.abs()).sum::<f64>() > LONG_STEP;
        let (tolerance, near) =
            match objective.negligible_rise(solution).filter(|_| is_long || !has_full_rank) {
                Some(rise) if is_final && point.decrement <= rise && objective.is_at_supremum(solution) => {
                    // Along a flat direction the gap to the supremum falls exponentially, and equals the decrement.
                    solution.value += 0.5 * point.decrement;
                    return true;
                }
                // A step along such a direction divides the decrement by e.
                Some(rise) => (LEAST_DECREMENT * solution.weight, point.near.max(3.0 * rise)),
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
