//! Where Newton's method starts for a GLM.
//!
//! A concave likelihood needs one start that works. Any other gets several. Its maxima differ in which
//! rows they fit closely and which they give up on, so the search goes on from the best so far by making a
//! badly fitted row heavy, or an influential one light, and climbing again once the weight is restored.

use super::by_row::{ByRow, row};
use super::likelihood::{Likelihood, alpha};
use super::pass::Pass;
use super::{constrained, interior};
use crate::family::{Distribution, Link};
use crate::linalg::{cross_product, norm, products};
use crate::model::Skip;
use crate::model::newton::{ROUNDING, Solution, Stage};

/// A first probability stays this far from 0 and 1.
const LEAST_PROBABILITY: f64 = 0.02;
/// The negative binomial's first alpha, and its first in a search for a second maximum.
const FIRST_ALPHA: f64 = 0.5;
const FAR_ALPHA: f64 = 2.0;
/// A maximum where alpha adds less than this share to the variance is the one near the Poisson limit.
const NEAR_POISSON: f64 = 0.1;
/// The chord method's error is below the tolerance if the cube of the change in eta is this small, by row.
const NEAR_PARENT: f64 = 1e-12;
/// A row's own response has this share in its first mean, and the overall mean has the rest.
const OWN_SHARE: f64 = 0.8;
/// How many rows are made heavy, and how many light, about each maximum. One more is made light for each
/// column, since so many can lie on the edge of the range.
const HEAVY_ROWS: usize = 12;
const LIGHT_ROWS: usize = 4;
/// A row is made heavy if fitting it would gain this share of what it would cost the others.
const LEAST_GAIN_RATIO: f64 = 0.15;
/// A row is made light if its leverage is above this.
const LEAST_LEVERAGE: f64 = 0.2;
const LIGHT_WEIGHT: f64 = 1e-3;
/// Two maxima that are this near, relative to their size, are one.
const SAME_MAXIMUM: f64 = 1e-9;

/// The outcome of the climbs so far.
struct Attempts {
    best: Option<Solution>,
    /// The highest likelihood at which a climb stopped without converging.
    unfinished: f64,
}

fn is_higher(loglik_kernel: f64, than: &Solution) -> bool {
    loglik_kernel > than.value + SAME_MAXIMUM * than.value.abs()
}

impl Likelihood<'_> {
    /// Maximises from a point in range, by the method that the family needs.
    pub fn maximise_from(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        match self.constraining_edge() {
            Some(edge) => constrained::maximise(self, edge, x, solution),
            None => interior::maximise(self, x, solution, Stage::Search),
        }
    }

    /// From the fit of a model that has these columns at `places`.
    pub fn maximise_warm(
        &mut self,
        x: &[&[f64]],
        parent: &Solution,
        places: &[usize],
        solution: &mut Solution,
    ) -> bool {
        let Some(change) = solution.restrict(parent, places) else { return false };
        if !self.family.is_canonical() || change.powi(3) * x.len() as f64 > NEAR_PARENT * self.rows.len as f64
        {
            return interior::maximise(self, x, solution, Stage::Trusted);
        }
        // So near the parent, a first step by its information (the chord method) does, at half the cost.
        self.run(
            Pass { with_information: false, with_loglik: false, with_pearson: false, ..self.pass(x) },
            solution,
        );
        solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
        interior::maximise(self, x, solution, Stage::Search)
    }

    /// A negative binomial's likelihood can have a maximum at the Poisson limit and another far from it.
    /// Given one, this returns the other if it is higher.
    pub fn other_maximum(&mut self, x: &[&[f64]], solution: &Solution) -> Option<Solution> {
        let near_poisson =
            solution.auxiliary.first()? * solution.weight < NEAR_POISSON * self.rows.total_weight;
        let mut other =
            Solution::at(solution.params.clone(), vec![if near_poisson { FAR_ALPHA } else { 0.0 }]);
        self.is_alpha_fixed = true;
        let held = self.maximise_from(x, &mut other);
        self.is_alpha_fixed = false;
        let may_be_higher = held && (near_poisson || is_higher(other.value, solution));
        (may_be_higher && self.maximise_from(x, &mut other) && is_higher(other.value, solution))
            .then_some(other)
    }

    fn origin(&self, k: usize) -> Solution {
        Solution::at(vec![0.0; k], vec![FIRST_ALPHA; self.family.n_auxiliary()])
    }

    fn eta_near(&self, mean: f64) -> f64 {
        let binomial = self.family.distribution == Distribution::Binomial;
        self.family.link.start(if binomial {
            mean.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
        } else {
            mean.max(f64::MIN_POSITIVE)
        })
    }

    /// The first step of iteratively reweighted least squares, from means near the responses.
    fn start_near_responses(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        let near = |y: &f64| self.eta_near(OWN_SHARE * y.max(0.0) + (1.0 - OWN_SHARE) * self.rows.mean);
        let start: Vec<f64> = self.rows.y.iter().map(near).collect();
        *solution = self.origin(x.len());
        let pass = Pass { start: Some(&start), with_loglik: false, ..self.pass(x) };
        self.run(pass, solution);
        let regular = solution.inverse.compute(&self.sums.information, x.len(), ROUNDING);
        if regular {
            solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
        }
        regular
    }

    /// The least-squares fit to the overall mean's linear predictor or, if that is out of range, any point in it.
    fn start_at_mean(&self, x: &[&[f64]]) -> Result<Solution, Skip> {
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

    /// For a concave likelihood.
    pub fn maximise_cold(&mut self, x: &[&[f64]], solution: &mut Solution) -> Result<(), Skip> {
        if self.start_near_responses(x, solution) && interior::maximise(self, x, solution, Stage::Search) {
            return Ok(());
        }
        *solution = self.start_at_mean(x)?;
        self.maximise_from(x, solution).then_some(()).ok_or(Skip::NotConverged)
    }

    /// For any other. The result is at least as high as `submodel`, which is a point in range.
    pub fn highest_maximum(&mut self, x: &[&[f64]], submodel: Option<Solution>) -> Result<Solution, Skip> {
        let mut attempts = Attempts { best: None, unfinished: f64::NEG_INFINITY };
        let mut near = Solution::default();
        let in_range = self.start_near_responses(x, &mut near)
            && self.rows.edge.as_ref().is_none_or(|edge| edge.contains(&self.eta(x, &near.params)));
        for start in [Some(self.start_at_mean(x)?), in_range.then_some(near), submodel] {
            start.map(|start| self.try_start(x, start, &mut attempts));
        }
        while let Some(best) = attempts.best.clone() {
            let mut improved =
                self.other_maximum(x, &best).is_some_and(|other| self.try_start(x, other, &mut attempts));
            for (i, weight) in self.reweightings(x, &best) {
                let (mut weights, mut start) = (self.weights.to_vec(), best.clone());
                weights[i] = weight;
                self.reweighted(&weights, x.len()).maximise_from(x, &mut start);
                improved |= self.try_start(x, start, &mut attempts);
            }
            if !improved {
                break;
            }
        }
        attempts.best.filter(|best| !is_higher(attempts.unfinished, best)).ok_or(Skip::NotConverged)
    }

    /// Climbs from `start`, and returns whether that gave a new best.
    fn try_start(&mut self, x: &[&[f64]], mut start: Solution, attempts: &mut Attempts) -> bool {
        if !self.maximise_from(x, &mut start) {
            attempts.unfinished = attempts.unfinished.max(self.by_row(x, &start).1.loglik_kernel);
            return false;
        }
        let improves = attempts.best.as_ref().is_none_or(|best| is_higher(start.value, best));
        if improves {
            attempts.best = Some(start);
        }
        improves
    }

    /// Rows, each with a weight that might lead from this maximum to another.
    fn reweightings(&self, x: &[&[f64]], best: &Solution) -> Vec<(usize, f64)> {
        let (rows, (eta, at)) = (self.rows, self.by_row(x, best));
        let own: Vec<f64> = rows.y.iter().map(|y| self.eta_near(y.max(1e-6 * rows.mean))).collect();
        let saturated = ByRow::new(self.family, rows, self.weights, &own, alpha(&best.auxiliary));
        let (mut heavy, mut light) = (Vec::new(), Vec::new());
        for i in 0..rows.count {
            let variance = norm(&best.inverse.whiten(&row(x, i))).powi(2);
            let cost = 0.5 * (own[i] - eta[i]).powi(2) / variance;
            let gain_ratio = (saturated.loglik[i] - at.loglik[i]) / cost;
            heavy.extend((gain_ratio > LEAST_GAIN_RATIO).then_some((gain_ratio, i)));
            let leverage = variance * at.expected[i].max(at.observed[i]);
            light.extend((leverage > LEAST_LEVERAGE).then_some((leverage, i)));
        }
        let top = |mut list: Vec<(f64, usize)>, count: usize| {
            list.sort_by(|a, b| b.0.total_cmp(&a.0));
            list.into_iter().take(count).map(|entry| entry.1)
        };
        let heavy = top(heavy, HEAVY_ROWS).map(|i| (i, rows.total_weight));
        heavy.chain(top(light, LIGHT_ROWS + x.len()).map(|i| (i, LIGHT_WEIGHT * self.weights[i]))).collect()
    }
}
