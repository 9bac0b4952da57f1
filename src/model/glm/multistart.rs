//! The search for the highest of a GLM's local maxima.
//!
//! The maxima of a likelihood that is not concave differ in which rows they fit closely. After the usual
//! starts, the search perturbs the best maximum so far: it raises the weight of one badly fitted row, or
//! lowers that of one influential row, maximises, restores the weight, and maximises again. It ends when no
//! such trial improves. This is a heuristic, and can miss the global maximum.

use super::by_row::{ByRow, row};
use super::likelihood::{Likelihood, alpha};
use crate::linalg::norm;
use crate::model::fit::Skip;
use crate::model::solution::Solution;

/// The negative binomial's alpha from which a second maximum, far from the Poisson limit, is sought.
const FAR_ALPHA: f64 = 2.0;
/// A maximum where alpha adds less than this share to the variance is the one near the Poisson limit.
const NEAR_POISSON: f64 = 0.1;
/// How many rows are tried with a raised weight, and with a lowered one, at each maximum. One more is lowered
/// for each column, since that many can lie on the edge of the range.
const HEAVY_ROWS: usize = 12;
const LIGHT_ROWS: usize = 4;
/// A row's weight is raised if fitting it exactly would gain this share of the log-likelihood that the others
/// would lose.
const LEAST_GAIN_RATIO: f64 = 0.15;
/// A row's weight is lowered if its leverage is above this, to `LIGHT_WEIGHT` times its own.
const LEAST_LEVERAGE: f64 = 0.2;
const LIGHT_WEIGHT: f64 = 1e-3;
/// Two log-likelihoods with a smaller relative difference are the same maximum.
const SAME_MAXIMUM: f64 = 1e-9;
/// A response counts as at least this share of the mean, so that the linear predictor that fits it is finite.
const LEAST_RESPONSE: f64 = 1e-6;

/// The outcome of the starts so far.
struct Attempts {
    best: Option<Solution>,
    /// The highest log-likelihood at which an attempt stopped without converging.
    unfinished: f64,
}

fn is_higher(loglik_kernel: f64, than: &Solution) -> bool {
    loglik_kernel > than.value + SAME_MAXIMUM * than.value.abs()
}

impl Likelihood<'_> {
    /// A negative binomial's likelihood can have a maximum at the Poisson limit and another far from it.
    /// Given one, this returns the other if it is higher.
    ///
    /// `highest_above` bounds the Poisson likelihood of this model and its submodels. It saves the Poisson fit if
    /// it is known and low enough, and is set otherwise.
    pub fn other_maximum(&mut self, x: &[&[f64]], solution: &mut Solution) -> Option<Solution> {
        let near_poisson =
            solution.auxiliary.first()? * solution.weight < NEAR_POISSON * self.rows.total_weight;
        if !near_poisson && solution.highest_above.is_some_and(|bound| solution.value > bound) {
            return None;
        }
        let mut other =
            Solution::at(solution.params.clone(), vec![if near_poisson { FAR_ALPHA } else { 0.0 }]);
        self.is_alpha_fixed = true;
        let held = self.maximise_from(x, &mut other);
        self.is_alpha_fixed = false;
        solution.highest_above = (held && !near_poisson && self.family.is_concave()).then_some(other.value);
        let may_be_higher = held && (near_poisson || is_higher(other.value, solution));
        (may_be_higher && self.maximise_from(x, &mut other) && is_higher(other.value, solution))
            .then_some(other)
    }

    /// The highest maximum found. It is at least as high as `submodel`, which is a point in range.
    pub fn highest_maximum(&mut self, x: &[&[f64]], submodel: Option<Solution>) -> Result<Solution, Skip> {
        let mut attempts = Attempts { best: None, unfinished: f64::NEG_INFINITY };
        let mut near = Solution::default();
        let in_range = self.start_near_responses(x, &mut near)
            && self.rows.edge.as_ref().is_none_or(|edge| edge.contains(&self.eta(x, &near.params)));
        for start in [Some(self.start_at_mean(x)?), in_range.then_some(near), submodel].into_iter().flatten()
        {
            self.try_start(x, start, &mut attempts);
        }
        while let Some(mut best) = attempts.best.clone() {
            let mut improved =
                self.other_maximum(x, &mut best).is_some_and(|other| self.try_start(x, other, &mut attempts));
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

    /// Maximises from `start`, and returns whether that gave a new best.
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
        let own: Vec<f64> = rows.y.iter().map(|y| self.eta_near(y.max(LEAST_RESPONSE * rows.mean))).collect();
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
