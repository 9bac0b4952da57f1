//! Where Newton's method starts when no larger model guides it.
//!
//! A concave likelihood needs one start that works. Any other gets several. Its maxima differ in which
//! rows they fit closely and which they give up on, so the search goes on from the best so far by making a
//! badly fitted row heavy, or an influential one light, and climbing again once the weight is restored.

use super::by_row::{ByRow, cross_product, products, row};
use super::newton::{Newton, ROUNDING, Solution};
use super::pass::Pass;
use crate::family::{Distribution, Link};
use crate::linalg::norm;
use crate::walk::Skip;

/// A row's own response has this share in its first mean, and the overall mean has the rest.
const OWN_SHARE: f64 = 0.8;
/// How many rows are made heavy, and how many light, about each maximum. One more is made light for each
/// column, since so many can lie on the edge of the range.
const HEAVY_ROWS: usize = 12;
const LIGHT_ROWS: usize = 4;
/// A row is made heavy if fitting it would gain this share of what it would cost the others.
const LEAST_PROMISE: f64 = 0.15;
/// A row is made light if its leverage is above this.
const LEAST_LEVERAGE: f64 = 0.2;
const LIGHT_WEIGHT: f64 = 1e-3;
/// Two maxima that are this near, relative to their size, are one.
const SAME_HEIGHT: f64 = 1e-9;

/// Coefficients, and the negative binomial's 1 / theta.
#[derive(Clone)]
pub struct Point {
    pub params: Vec<f64>,
    pub alpha: f64,
}

impl From<Point> for Solution {
    fn from(point: Point) -> Self {
        Self { params: point.params, alpha: point.alpha, ..Self::default() }
    }
}

/// The outcome of the climbs so far.
struct Climbs {
    best: Option<Solution>,
    /// The highest likelihood at which a climb stopped without converging.
    unfinished: f64,
}

fn is_higher(kernel: f64, than: &Solution) -> bool {
    kernel > than.kernel + SAME_HEIGHT * than.kernel.abs()
}

impl Newton<'_> {
    fn first_alpha(&self) -> f64 {
        if self.rows.overdispersion.is_some() { 0.5 } else { 0.0 }
    }

    fn predictor_near(&self, mean: f64) -> f64 {
        let binomial = self.family.distribution == Distribution::Binomial;
        self.family.link.start(if binomial { mean.clamp(0.02, 0.98) } else { mean.max(f64::MIN_POSITIVE) })
    }

    /// The first step of iteratively reweighted least squares, from means near the responses.
    fn start_near_responses(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        let near = |y: &f64| self.predictor_near(OWN_SHARE * y.max(0.0) + (1.0 - OWN_SHARE) * self.rows.mean);
        let start: Vec<f64> = self.rows.y.iter().map(near).collect();
        (solution.params, solution.alpha) = (vec![0.0; x.len()], self.first_alpha());
        let pass = Pass { start: Some(&start), with_loglik: false, ..self.pass(x) };
        pass.run(&solution.params, solution.alpha, &mut self.sums, &mut self.scratch);
        let regular = solution.inverse.compute(&self.sums.information, x.len(), ROUNDING);
        if regular {
            solution.inverse.solve_into(&self.sums.gradient, &mut solution.params);
        }
        regular
    }

    /// The least-squares fit to the overall mean's linear predictor or, if that is out of range, any point in it.
    fn start_at_mean(&self, x: &[&[f64]]) -> Result<Solution, Skip> {
        let (rows, level) = (self.rows, self.predictor_near(self.rows.mean));
        let mut start = Solution::from(Point { params: vec![0.0; x.len()], alpha: self.first_alpha() });
        let targets: Vec<f64> =
            self.weights.iter().zip(&rows.offset).map(|(w, offset)| w * (level - offset)).collect();
        if start.inverse.compute(&cross_product(x, self.weights), x.len(), ROUNDING) {
            start.inverse.solve_into(&products(x, &targets), &mut start.params);
        }
        if let Some(edge) =
            rows.edge.as_ref().filter(|edge| !edge.contains(&self.predictors(x, &start.params)))
        {
            // A model whose means must be infinite is no model.
            let touching = || edge.feasible_point(x, rows, self.family.link != Link::Inverse);
            start.params = edge.feasible_point(x, rows, false).or_else(touching).ok_or(Skip::OutOfRange)?;
        }
        Ok(start)
    }

    /// For a concave likelihood.
    pub fn maximise_cold(&mut self, x: &[&[f64]], solution: &mut Solution) -> Result<(), Skip> {
        if self.start_near_responses(x, solution) && self.maximise(x, solution, false) {
            return Ok(());
        }
        *solution = self.start_at_mean(x)?;
        self.climb(x, solution).then_some(()).ok_or(Skip::NotConverged)
    }

    /// For any other. The result is at least as high as `submodel`, which is a point in range.
    pub fn highest_maximum(&mut self, x: &[&[f64]], submodel: Option<Point>) -> Result<Solution, Skip> {
        let mut climbs = Climbs { best: None, unfinished: f64::NEG_INFINITY };
        let mut near = Solution::default();
        let in_range = self.start_near_responses(x, &mut near)
            && self.rows.edge.as_ref().is_none_or(|edge| edge.contains(&self.predictors(x, &near.params)));
        for start in [Some(self.start_at_mean(x)?), in_range.then_some(near), submodel.map(Solution::from)] {
            start.map(|start| self.enter(x, start, &mut climbs));
        }
        while let Some(best) = climbs.best.clone() {
            let mut improved =
                self.other_maximum(x, &best).is_some_and(|other| self.enter(x, other, &mut climbs));
            for (i, weight) in self.reweightings(x, &best) {
                let (mut weights, mut start) = (self.weights.to_vec(), best.clone());
                weights[i] = weight;
                self.reweighted(&weights, x.len()).climb(x, &mut start);
                improved |= self.enter(x, start, &mut climbs);
            }
            if !improved {
                break;
            }
        }
        climbs.best.filter(|best| !is_higher(climbs.unfinished, best)).ok_or(Skip::NotConverged)
    }

    /// Climbs from `start`, and returns whether that gave a new best.
    fn enter(&mut self, x: &[&[f64]], mut start: Solution, climbs: &mut Climbs) -> bool {
        if !self.climb(x, &mut start) {
            climbs.unfinished = climbs.unfinished.max(self.evaluate(x, &start.params, start.alpha).1.kernel);
            return false;
        }
        let improves = climbs.best.as_ref().is_none_or(|best| is_higher(start.kernel, best));
        if improves {
            climbs.best = Some(start);
        }
        improves
    }

    /// Rows, each with a weight that might lead from this maximum to another.
    fn reweightings(&self, x: &[&[f64]], best: &Solution) -> Vec<(usize, f64)> {
        let (rows, (eta, at)) = (self.rows, self.evaluate(x, &best.params, best.alpha));
        let own: Vec<f64> = rows.y.iter().map(|y| self.predictor_near(y.max(1e-6 * rows.mean))).collect();
        let saturated = ByRow::new(self.family, rows, self.weights, &own, best.alpha);
        let (mut heavy, mut light) = (Vec::new(), Vec::new());
        for i in 0..rows.count {
            let variance = norm(&best.inverse.whiten(&row(x, i))).powi(2);
            let cost = 0.5 * (own[i] - eta[i]).powi(2) / variance;
            let promise = (saturated.loglik[i] - at.loglik[i]) / cost;
            heavy.extend((promise > LEAST_PROMISE).then_some((promise, i)));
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
