//! The edge of the mean's range, where the linear predictor is zero.
//!
//! A success under the log link, a zero count under the identity link and any inverse Gaussian response
//! under the inverse link have a likelihood that is finite and smooth up to the edge. Each such row is thus
//! a linear constraint on the coefficients.

use crate::family::{Family, Link};
use crate::linalg::{Cone, norm};

/// Rows stop this far inside the edge, so that rounding leaves them in range. Distances are in `Edge::unit`s.
const MARGIN: f64 = 1e-13;
/// A row this near is an active constraint.
pub const ACTIVE: f64 = 1e-11;
/// A row this near has, in effect, infinite expected information.
pub const ON_EDGE: f64 = 1e-7;
/// With a row this near, that information can make unconstrained steps look converged.
const NEAR: f64 = 1e-4;
/// A smaller margin between the rows and the edge, for coefficients of unit length, is rounding.
const FEASIBLE: f64 = 1e-9;

/// The edge of the mean's range, for one data set.
pub struct Edge {
    /// The sign of the linear predictors that are in range.
    pub inward: f64,
    /// A typical linear predictor's size.
    pub unit: f64,
    /// The rows whose likelihood stays finite at the edge.
    pub constraints: Vec<usize>,
}

impl Edge {
    /// None if every linear predictor is in range.
    pub fn new(family: Family, y: &[f64], mean: f64) -> Option<Self> {
        let unit = if family.link == Link::Log { 1.0 } else { family.link.start(mean) };
        let constraints = (0..y.len()).filter(|&i| family.is_finite_at_edge(y[i])).collect();
        Some(Self { inward: family.sign_in_range()?, unit, constraints })
    }

    pub fn has_constraints(&self) -> bool {
        !self.constraints.is_empty()
    }

    fn distance(&self, eta: f64) -> f64 {
        // This way the division is done once for a whole loop.
        eta * (self.inward / self.unit)
    }

    /// The constraining rows that are at most this far from the edge.
    pub fn within(&self, distance: f64, eta: &[f64]) -> Vec<usize> {
        self.constraints.iter().copied().filter(|&i| self.distance(eta[i]) <= distance).collect()
    }

    pub fn is_near(&self, eta: &[f64]) -> bool {
        !self.within(NEAR, eta).is_empty()
    }

    pub fn contains(&self, eta: &[f64]) -> bool {
        eta.iter().all(|&eta| self.distance(eta) > 0.0)
    }

    /// Brings back the rows that rounding took past the margin.
    pub fn clamp(&self, eta: &mut [f64], n_rows: usize) {
        for &i in &self.constraints {
            eta[i] = self.inward * (self.inward * eta[i]).max(MARGIN * self.unit);
        }
        let first = eta[0];
        eta[n_rows..].fill(first);
    }

    /// Coefficients that keep every row in range, if there are any. With `touching`, the constraining rows
    /// may lie on the edge. This is Lawson and Hanson's least-distance programming.
    pub fn feasible_point(&self, x: &[&[f64]], offset: &[f64], touching: bool) -> Option<Vec<f64>> {
        // The coordinates are the coefficients, the offset's multiple, and the margin.
        let (k, mut cone) = (x.len(), Cone::new(x.len() + 2));
        for (i, offset) in offset.iter().enumerate() {
            let needs_margin = !touching || self.constraints.binary_search(&i).is_err();
            let entries = x.iter().map(|column| column[i]).chain([offset / self.unit]);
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

    /// The largest fraction of a step that keeps the inactive rows in range. `moves` is its change in `eta`.
    pub fn longest_step(&self, eta: &[f64], moves: &[f64]) -> f64 {
        let gaps = self.constraints.iter().map(|&i| (self.distance(eta[i]), -self.distance(moves[i])));
        // Few rows would cross the margin, so testing that first spares the rest a division.
        let crossing = gaps.filter(|&(gap, fall)| fall > gap - MARGIN && gap > ACTIVE);
        crossing.map(|(gap, fall)| (gap - MARGIN) / fall).fold(1.0, f64::min)
    }
}
