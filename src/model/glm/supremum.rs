//! Separation: a likelihood that has only a supremum.
//!
//! The fitted means of some rows then tend to their responses, 0 or 1, as the coefficients go to infinity.
//! Those rows are *at their limits*, and give no information. The *flat* directions are the null vectors of
//! the other rows' information, and a coefficient is finite if none of them moves it.

use super::by_row::row;
use super::likelihood::Likelihood;
use crate::linalg::{add_scaled, cross_product, dot, packed_column};
use crate::model::separation::{flat_directions, flat_product, separating_direction};
use crate::model::solution::Solution;

/// A rise in the log-likelihood is negligible below this share of the lightest row's weight.
const NEGLIGIBLE_RISE: f64 = 1e-10;
/// It is lost in rounding below this share of the rows' total information.
const ROUNDED_RISE: f64 = 1e-12;
/// A row that is fitted this closely may be on its way to its limit.
const SMALL_RESIDUAL: f64 = 1e-3;
/// A linear predictor this large is at its limit under every link.
const AT_LIMIT: f64 = 45.0;
/// A row is at its limit once its weighted residual, which is about the rise left in it, is within this many
/// negligible rises.
const LIMIT_SLACK: f64 = 10.0;

impl Likelihood<'_> {
    /// A rise in the log-likelihood that is too small to wait for.
    pub fn negligible_rise(&self, weight: f64) -> f64 {
        (NEGLIGIBLE_RISE * self.rows.least_weight).max(ROUNDED_RISE * weight)
    }

    /// |y - mu| for the responses that only an infinite linear predictor would fit, and infinity for the
    /// rest.
    fn limit_residuals(&self, mut eta: Vec<f64>) -> Vec<f64> {
        self.family.link.invert_all(&mut eta, false);
        let residual = |(mean, &y): (f64, &f64)| {
            if self.family.needs_infinite_eta(y) { (y - mean).abs() } else { f64::INFINITY }
        };
        eta.into_iter().zip(self.rows.y.iter()).map(residual).collect()
    }

    fn is_at_limit(&self, i: usize, residuals: &[f64], solution: &Solution) -> bool {
        self.weights[i] * residuals[i] <= LIMIT_SLACK * self.negligible_rise(solution.weight)
    }

    /// Whether the rows that are not at their limits leave a flat direction. If so, their information becomes
    /// the solution's. `expected` is each row's information.
    pub fn is_separated(&self, x: &[&[f64]], expected: &[f64], solution: &mut Solution) -> bool {
        if !self.rows.can_separate {
            return false;
        }
        let residuals = self.limit_residuals(self.eta(x, &solution.params));
        let remaining = |i: usize| if self.is_at_limit(i, &residuals, solution) { 0.0 } else { expected[i] };
        let weights: Vec<f64> = (0..self.rows.len).map(remaining).collect();
        let Some(inverse) = flat_directions(&cross_product(x, &weights), x.len()) else { return false };
        solution.inverse = inverse;
        true
    }

    /// A row that a separating direction moves far more slowly than the others stalls short of its limit,
    /// as its curvature is lost in rounding. This finds such rows from the design alone, and moves the
    /// coefficients until they arrive. False if there are none.
    pub fn push_to_limits(&self, x: &[&[f64]], solution: &mut Solution) -> bool {
        let (eta, rows) = (self.eta(x, &solution.params), self.rows);
        let residuals = self.limit_residuals(eta.clone());
        let near_limit: Vec<usize> = (0..rows.count).filter(|&i| residuals[i] < SMALL_RESIDUAL).collect();
        if near_limit.iter().all(|&i| self.is_at_limit(i, &residuals, solution)) {
            return false;
        }
        let others: Vec<f64> =
            (0..rows.len).map(|i| f64::from(i < rows.count && residuals[i] >= SMALL_RESIDUAL)).collect();
        let Some(inverse) = flat_directions(&cross_product(x, &others), x.len()) else { return false };
        let flat: Vec<&[f64]> = inverse.null.iter().map(|&j| packed_column(&inverse.factor, j)).collect();
        let sign = |i: usize| if rows.y[i] == 0.0 { -1.0 } else { 1.0 };
        let signed = |&i: &usize| {
            let row = row(x, i);
            let product = |direction: &&[f64]| flat_product(direction.iter().zip(&row).map(|(a, b)| a * b));
            flat.iter().map(|direction| sign(i) * product(direction)).collect()
        };
        let (multiples, moved) = separating_direction(near_limit.iter().map(signed).collect());
        let mut direction = vec![0.0; x.len()];
        flat.iter().zip(multiples).for_each(|(flat, multiple)| add_scaled(&mut direction, multiple, flat));
        let late = moved
            .into_iter()
            .map(|at| near_limit[at])
            .filter(|&i| !self.is_at_limit(i, &residuals, solution));
        let needed = |i: usize| (sign(i) * AT_LIMIT - eta[i]) / dot(&row(x, i), &direction);
        let length = late.map(needed).fold(0.0, f64::max);
        add_scaled(&mut solution.params, length, &direction);
        length > 0.0
    }
}
