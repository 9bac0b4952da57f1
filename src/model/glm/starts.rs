//! Starting values for a GLM.
//!
//! A *warm* start is the maximum of a larger model's quadratic approximation, with the dropped coefficients
//! at zero. A *cold* start is one step of iteratively reweighted least squares from means near the responses
//! or, if that fails, the fit to a constant mean.

use super::likelihood::Likelihood;
use super::pass::Pass;
use super::{constrained, interior};
use crate::family::{Distribution, Family, Link};
use crate::linalg::{cross_product, products};
use crate::model::Skip;
use crate::model::newton::Stage;
use crate::model::solution::{ROUNDING, Solution};

/// A starting probability stays this far from 0 and 1.
const LEAST_PROBABILITY: f64 = 0.02;
/// The negative binomial's starting alpha.
const FIRST_ALPHA: f64 = 0.5;
/// The chord method's error grows as the cube of the mean squared change in eta, times columns / rows. Below
/// this it is usually within the tolerance.
const NEAR_PARENT: f64 = 1e-11;
/// That limit is widened by this factor when the chord method was enough, and narrowed when it was not.
const RANGE_GROWTH: f64 = 4.0;
/// A row's own response has this share in its starting mean, and the overall mean has the rest.
const OWN_SHARE: f64 = 0.8;

impl Likelihood<'_> {
    /// Maximises from a point in range, by the method that the family needs.
    pub fn maximise_from(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        match self.constraining_edge() {
            Some(edge) => constrained::maximise(self, edge, x, solution),
            None => interior::maximise(self, x, solution, Stage::Search),
        }
    }

    /// Maximises from the fit of a model that has these columns at `places`.
    pub fn maximise_warm(
        &mut self,
        x: &[&[f64]],
        parent: &Solution,
        places: &[usize],
        solution: &mut Solution,
    ) -> bool {
        let Some(change) = solution.restrict(parent, places) else { return false };
        if !self.family.is_canonical() || !change.is_finite() {
            return interior::maximise(self, x, solution, Stage::Trusted);
        }
        self.restore_mean(x, change, solution);
        let error = change.powi(3) * x.len() as f64 / self.rows.len as f64;
        if error > NEAR_PARENT * self.chord_range {
            return interior::maximise(self, x, solution, Stage::Trusted);
        }
        // This near the parent, a first step with its information (the chord method) is enough, at half the
        // cost.
        self.run(
            Pass { with_information: false, with_loglik: false, with_pearson: false, ..self.pass(x) },
            solution,
        );
        solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
        let passes = self.n_passes;
        let converged = interior::maximise(self, x, solution, Stage::Search);
        // How near is near enough depends on the data, so the limit follows the outcomes.
        self.chord_range = match self.n_passes - passes {
            1 => self.chord_range.max(RANGE_GROWTH * error / NEAR_PARENT),
            _ => self.chord_range / RANGE_GROWTH,
        };
        converged
    }

    /// The quadratic approximation misses that a change in eta with this mean square also moves the average of
    /// the means. That is most of a warm start's error, and under a canonical link the intercept can undo it.
    fn restore_mean(&self, x: &[&[f64]], change: f64, solution: &mut Solution) {
        // The inverse link's second derivative over its first.
        let convexity = match self.family {
            Family::POISSON => 1.0,
            Family::LOGISTIC => 1.0 - 2.0 * self.rows.mean,
            _ => return,
        };
        let ones = self.rows.intercept.map(|ones| self.rows.x.column(ones));
        if let Some(place) = ones.and_then(|ones| x.iter().position(|&column| std::ptr::eq(column, ones))) {
            solution.params[place] -= convexity * change / (2.0 + change);
        }
    }

    fn origin(&self, k: usize) -> Solution {
        Solution::at(vec![0.0; k], vec![FIRST_ALPHA; self.family.n_auxiliary()])
    }

    /// A finite linear predictor whose mean is near this one.
    pub fn eta_near(&self, mean: f64) -> f64 {
        let binomial = self.family.distribution == Distribution::Binomial;
        self.family.link.start(if binomial {
            mean.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
        } else {
            mean.max(f64::MIN_POSITIVE)
        })
    }

    /// The first step of iteratively reweighted least squares, from means near the responses.
    pub fn start_near_responses(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        let near = |y: &f64| self.eta_near(OWN_SHARE * y.max(0.0) + (1.0 - OWN_SHARE) * self.rows.mean);
        // Most responses are often 0 or 1, and a link is slow to work out.
        let common = [near(&0.0), near(&1.0)];
        let start: Vec<f64> = self
            .rows
            .y
            .iter()
            .map(|y| if y * (1.0 - y) == 0.0 { common[usize::from(*y > 0.0)] } else { near(y) })
            .collect();
        *solution = self.origin(x.len());
        let pass = Pass { start: Some(&start), with_loglik: false, ..self.pass(x) };
        self.run(pass, solution);
        let regular = solution.inverse.compute(&self.sums.information, x.len(), ROUNDING);
        if regular {
            solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
        }
        regular
    }

    /// The least-squares fit to the overall mean's linear predictor or, if that is out of range, any point in
    /// it.
    pub fn start_at_mean(&self, x: &[&[f64]]) -> Result<Solution, Skip> {
        let (rows, level) = (self.rows, self.eta_near(self.rows.mean));
        let mut start = self.origin(x.len());
        let targets: Vec<f64> =
            self.weights.iter().zip(&rows.offset).map(|(w, offset)| w * (level - offset)).collect();
        if start.inverse.compute(&cross_product(x, self.weights), x.len(), ROUNDING) {
            start.inverse.solve_into(&products(x, &targets), &mut start.params);
        }
        if let Some(edge) = rows.edge.as_ref().filter(|edge| !edge.contains(&self.eta(x, &start.params))) {
            // A model whose means must be infinite is no model.
            let touching =
                || edge.feasible_point(x, &rows.offset[..rows.count], self.family.link != Link::Inverse);
            start.params = edge
                .feasible_point(x, &rows.offset[..rows.count], false)
                .or_else(touching)
                .ok_or(Skip::OutOfRange)?;
        }
        Ok(start)
    }

    /// Maximises a concave likelihood from a cold start.
    pub fn maximise_cold(&mut self, x: &[&[f64]], solution: &mut Solution) -> Result<(), Skip> {
        if self.start_near_responses(x, solution) && interior::maximise(self, x, solution, Stage::Search) {
            return Ok(());
        }
        *solution = self.start_at_mean(x)?;
        self.maximise_from(x, solution).then_some(()).ok_or(Skip::NotConverged)
    }
}
