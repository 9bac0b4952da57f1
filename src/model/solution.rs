//! The state of an iterative fit, and the start that it gives a submodel.

use super::fit::{Dispersion, Fit};
use crate::linalg::{
    InverseFactor, add_product, add_scaled, dot, max_abs, norm, packed_column, symmetric, triangle,
};

/// A pivot of the information that is this small beside its terms is rounding.
pub const ROUNDING: f64 = 2e-15;
/// A slope this small, over `Solution::weight`, is rounding.
const LEAST_SLOPE: f64 = 1e-9;
/// An entry of a flat direction that is this small beside the largest is rounding.
const FLAT_ENTRY: f64 = 1e-7;
/// With more coefficients dropped, working out how far eta moves would cost more than it could save.
const MOST_DROPPED: usize = 12;

/// A point in the parameters and, once `newton::maximise` succeeds, the fit there.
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
    /// The next steps in `params` and in `auxiliary`.
    pub step: Vec<f64>,
    pub auxiliary_step: Vec<f64>,
    pub dispersion: Option<Dispersion>,
    pub is_on_edge: bool,
    /// For a likelihood with several maxima. If a submodel starts from this fit and reaches a value above this
    /// one, it need try no other start.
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

    /// Gives each flat direction a largest entry of 1, and zeros in place of rounding.
    pub fn tidy_flat_directions(&mut self) {
        for &j in &self.inverse.null {
            let direction = &mut self.inverse.factor[triangle(j)..][..=j];
            let size = max_abs(direction);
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
        let mut change = 0.0;
        let omitted =
            (shared..parent.params.len()).filter(|place| places[shared..].binary_search(place).is_err());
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
        let columns = shared..places.len();
        if !self.inverse.compute_after(&parent.inverse.factor, &self.information, columns, ROUNDING) {
            return None;
        }
        Some((change - self.inverse.solve_into(&self.step, &mut self.params)).abs() / parent.weight)
    }

    /// Moves by this multiple of the step.
    pub fn advance(&mut self, multiple: f64) {
        add_scaled(&mut self.params, multiple, &self.step);
        add_scaled(&mut self.auxiliary, multiple, &self.auxiliary_step);
    }
}
