//! The search for the highest of a mixed model's maxima.
//!
//! There can be several when groups are few or unequal, or when a predictor's effect between groups differs from
//! that within them. A model with no parent therefore climbs from several starts.
//!
//! Its submodels seldom need to. At every theta a submodel's likelihood is below the model's. So if the submodel's
//! climb from the model's maximum ends only a little lower, any higher maximum lies where the model's likelihood
//! is near its top, which leaves little room for one. The other starts are tried again once the fall passes a
//! margin, or reaches another maximum that was found. The margin and the starts were chosen on random problems;
//! `benches/mixed/maxima.py` checks them.
//!
//! In a small binomial sample, Laplace's approximation also has maxima at huge variances, where it is far from the
//! likelihood. The first such inflated maximum is kept only if no start finds an ordinary one, however much lower.

use std::cell::LazyCell;

use super::climb::{Climber, Marginal, Origin, VALUE_ERROR};
use super::theta::{Entry, Theta};
use crate::linalg::{add_scaled, packed_column};
use crate::model::Design;
use crate::model::solution::Solution;

/// The margin, in log-likelihood for each effective group. It is greatest for equal groups whose effects are well
/// determined.
const LEAST_MARGIN: f64 = 0.05;
const GREATEST_MARGIN: f64 = 0.8;
/// With fewer effective groups, maxima can also differ in which effects vary, or in a correlation's sign.
const FEW_GROUPS: f64 = 20.0;
/// With more, even a variance of 0 is as well determined as effects with this reliability.
const RELIABILITY_OF_MANY: f64 = 0.7;
/// For equal groups, no diagonal entry of Lambda starts nearer to zero, where the gradient always vanishes. A group
/// that is much larger than the rest can confine a maximum at zero more narrowly.
const LEAST_START: f64 = 0.1;
/// Groups of at least this balance count as equal.
const EQUAL_GROUPS: f64 = 0.8;
/// For each effective group, the fall in log-likelihood within which coefficients count as the same.
const SAME_COEFFICIENTS: f64 = 0.25;
/// About this share of the candidates try the other starts, with few groups and with many.
const RESTARTS_WITH_FEW: f64 = 0.1;
const RESTARTS_WITH_MANY: f64 = 0.002;
/// With more columns, pruning or sampling is likely to spare most subsets their fit.
const MOST_LIKELY_COLUMNS: usize = 12;

/// Entries of Lambda, in units of the residual's standard deviation or of eta.
struct ThetaStart {
    /// The rows take these two in turn.
    diagonal: [f64; 2],
    off_diagonal: f64,
}

const STARTS: [ThetaStart; 9] = [
    ThetaStart { diagonal: [0.5, 0.5], off_diagonal: 0.0 },
    ThetaStart { diagonal: [0.0, 0.0], off_diagonal: 0.0 },
    ThetaStart { diagonal: [3.0, 3.0], off_diagonal: 0.0 },
    ThetaStart { diagonal: [2.0, 0.0], off_diagonal: 0.0 },
    ThetaStart { diagonal: [0.0, 2.0], off_diagonal: 0.0 },
    ThetaStart { diagonal: [1.0, 0.0], off_diagonal: 1.0 },
    ThetaStart { diagonal: [1.0, 0.0], off_diagonal: -1.0 },
    ThetaStart { diagonal: [10.0, 0.0], off_diagonal: 0.0 },
    ThetaStart { diagonal: [10.0, 10.0], off_diagonal: 0.0 },
];

/// Only in a linear model can the effects dwarf the residuals, as they do where a predictor that hardly varies
/// within groups takes its coefficient from that variation.
const FAR_START: ThetaStart = ThetaStart { diagonal: [50.0, 50.0], off_diagonal: 0.0 };

impl ThetaStart {
    fn value(&self, entry: &Entry) -> f64 {
        match entry.is_diagonal() {
            true => (entry.typical * self.diagonal[entry.row % 2]).max(LEAST_START * entry.balance.powi(2)),
            false => entry.typical * self.off_diagonal,
        }
    }
}

fn has_few_groups(theta: &Theta) -> bool {
    theta.entries.iter().any(|entry| entry.effective_groups < FEW_GROUPS)
}

/// The starts for a model that has, or has not yet, found a maximum.
fn starts(theta: &Theta, has_maximum: bool) -> &'static [ThetaStart] {
    let n_diagonal = theta.entries.iter().filter(|entry| entry.is_diagonal()).count();
    match (n_diagonal, theta.entries.len()) {
        (_, count) if count == 1 || !has_few_groups(theta) => &STARTS[usize::from(has_maximum)..3],
        (_, count) if count == n_diagonal => &STARTS[..5],
        (2, _) => &STARTS[..7],
        _ => &STARTS,
    }
}

/// A guess at the number of candidates that will share the cost of set-up: all subsets of the columns, up to a limit.
pub fn likely_models(design: &Design) -> f64 {
    (design.n_columns.saturating_sub(1).min(MOST_LIKELY_COLUMNS) as f64).exp2()
}

/// About how many evaluations the starts add to each of `n_models` candidates. The first one tries them all.
pub fn extra_evaluations(theta: &Theta, n_models: f64) -> f64 {
    let share = n_models.recip() + if has_few_groups(theta) { RESTARTS_WITH_FEW } else { RESTARTS_WITH_MANY };
    share * (starts(theta, false).len() * (6 + 3 * theta.entries.len())) as f64
}

/// How far a submodel's maximum may fall below the one at `values` before other starts are needed.
fn margin(theta: &Theta, values: &[f64]) -> f64 {
    let least_reliability = if has_few_groups(theta) { 0.0 } else { RELIABILITY_OF_MANY };
    let of_entry = |(entry, value): (&Entry, &f64)| {
        // The share of a typical group's own estimate that survives shrinkage.
        let reliability = (value * value / (1.0 + value * value)).max(least_reliability);
        entry.effective_groups * LEAST_MARGIN.max(GREATEST_MARGIN * (entry.balance * reliability).powi(3))
    };
    let diagonal = theta.entries.iter().zip(values).filter(|(entry, _)| entry.is_diagonal());
    diagonal.map(of_entry).fold(f64::INFINITY, f64::min)
}

/// With many equal groups, a second maximum needs quite different coefficients. Whether a profiled likelihood's
/// best ones at `start` are so near those of `maximum` that the climb can be left out.
fn leads_back<M: Marginal>(
    theta: &Theta,
    marginal: &mut M,
    start: &mut Solution,
    maximum: &Solution,
) -> bool {
    let is_regular =
        !has_few_groups(theta) && theta.entries.iter().all(|entry| entry.balance >= EQUAL_GROUPS);
    if !(M::IS_PROFILED && is_regular)
        || marginal.evaluate(start, &mut vec![0.0; theta.entries.len()], 0.0).is_none()
    {
        return false;
    }
    // The covariance is a multiple of F F', so the fall comes from |F^-1 change|^2, by back substitution.
    let (mut change, mut squares) = (start.params.clone(), 0.0);
    add_scaled(&mut change, -1.0, &maximum.params);
    for j in (0..change.len()).rev() {
        let column = packed_column(&maximum.inverse.factor, j);
        let along = change[j] / column[j];
        add_scaled(&mut change, -along, column);
        squares += along * along;
    }
    let fall = 0.5 * squares / maximum.fit(0.0).scale();
    theta.entries.iter().all(|entry| fall < SAME_COEFFICIENTS * entry.effective_groups)
}

/// Leaves the highest maximum in `solution`, which already holds one if `has_maximum`. False if none is found.
/// `cold` gives first coefficients, and is called only if they are needed.
pub fn find_highest<M: Marginal>(
    climber: &mut Climber,
    marginal: &mut M,
    solution: &mut Solution,
    mut has_maximum: bool,
    cold: impl FnOnce() -> Vec<f64>,
) -> bool {
    if is_highest(solution, has_maximum) {
        return true;
    }
    let (theta, cold) = (climber.theta, LazyCell::new(cold));
    let (mut other, mut runner_up) = (Solution::default(), f64::NEG_INFINITY);
    for start in starts(theta, has_maximum).iter().chain(M::IS_PROFILED.then_some(&FAR_START)) {
        other.auxiliary.clear();
        other.auxiliary.extend(theta.entries.iter().map(|entry| start.value(entry)));
        let is_trusted = has_maximum && !theta.is_inflated(&solution.auxiliary);
        if is_trusted {
            other.params.clone_from(&solution.params);
            if leads_back(theta, marginal, &mut other, solution) {
                continue;
            }
            other.curvature.clone_from(&solution.curvature);
        } else {
            other.params.clone_from(&cold);
            other.curvature.clear();
        }
        let origin = if has_maximum { Origin::Rival { known: &solution.auxiliary } } else { Origin::Cold };
        if !climber.climb(marginal, &mut other, origin) {
            continue;
        }
        if !is_trusted || other.value > solution.value + VALUE_ERROR {
            std::mem::swap(solution, &mut other);
        }
        if has_maximum && other.value < solution.value - VALUE_ERROR {
            runner_up = runner_up.max(other.value);
        }
        has_maximum = true;
    }
    solution.highest_above = Some(runner_up.max(solution.value - margin(theta, &solution.auxiliary)));
    has_maximum
}

/// Whether a climb from the parent's maximum has left no need for other starts.
pub fn is_highest(solution: &Solution, has_maximum: bool) -> bool {
    has_maximum && solution.highest_above.is_some_and(|floor| solution.value >= floor)
}
