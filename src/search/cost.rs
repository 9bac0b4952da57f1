//! Rough running times, which decide whether to plan a walk, use threads or split it into shards.

use crate::model::Model;
pub use crate::model::linear::subtree::LANE_TERMS;
use crate::space::Space;

/// A typical candidate's share of the widest one's columns.
const TYPICAL_WIDTH: f64 = 0.6;
/// On the lanes a model takes about so many nanoseconds, and setting up a subtree as long as so many single
/// fits.
const LANE_MODEL_COST: f64 = 3.0;
const SUBTREE_FITS: f64 = 20.0;
/// The lanes walk barred subsets too. That pays if the candidates are more than this share of the subsets, plus twice
/// the fits that setting up is worth.
const LEAST_CANDIDATE_SHARE: f64 = 0.01;
/// Where rules join the terms, a candidate on the lanes takes about so many nanoseconds.
const LINKED_MODEL_COST: f64 = 40.0;
/// For each column of each nested model.
const NESTED_COLUMN_COST: f64 = 10.0;
/// With sandwiches, a linear model takes about so many times as long, on the lanes or on its own.
const SANDWICH_SLOWDOWN: f64 = 4.0;

/// How many times as long a walk takes with sandwiches. They add about as much to any fit as to a linear one.
pub fn sandwich_slowdown(model: &dyn Model, space: &Space) -> f64 {
    let linear = model.design().fit_cost(TYPICAL_WIDTH * space.widest_model() as f64);
    1.0 + (SANDWICH_SLOWDOWN - 1.0) * linear / model_cost(model, space)
}

/// Whether `count` candidates among the subsets of `open` terms are faster on the lanes than one at a time.
pub fn repays_lanes(count: f64, open: usize) -> bool {
    count > 2.0 * SUBTREE_FITS + LEAST_CANDIDATE_SHARE * (1 << open) as f64
}

/// About how many nanoseconds `count` well-conditioned models take on the lanes, whatever the rules between terms.
/// Infinite if the rules leave too few of the subsets.
pub fn linked_cost(model: &dyn Model, space: &Space, count: f64) -> f64 {
    let (all, open) = (space.terms.len(), space.terms.len().min(*LANE_TERMS.end()));
    let in_subtree = count.powf(open as f64 / all as f64);
    let on_lanes = model.takes_subtrees() && space.rules.listed.is_none() && space.rules.max_size >= all;
    if on_lanes && repays_lanes(in_subtree, open) {
        count * (LINKED_MODEL_COST + SUBTREE_FITS * model_cost(model, space) / in_subtree)
    } else {
        f64::INFINITY
    }
}

/// About how many nanoseconds a typical candidate takes on its own.
pub fn model_cost(model: &dyn Model, space: &Space) -> f64 {
    model.cost(TYPICAL_WIDTH * space.widest_model() as f64)
}

/// About how many nanoseconds it takes to average `count` models without pruning, if the last `n_free` terms
/// can be taken as a subtree.
pub fn walk_cost(model: &dyn Model, space: &Space, count: f64, n_free: usize) -> f64 {
    let alone = model_cost(model, space);
    if model.takes_subtrees() && space.is_nested() {
        // One fit serves them all.
        return model.cost(space.widest_model() as f64)
            + count * space.widest_model() as f64 * NESTED_COLUMN_COST;
    }
    let on_lanes = model.takes_subtrees()
        && n_free >= *LANE_TERMS.start()
        && model.nobs() > space.n_columns as f64 + 2.0;
    count
        * if on_lanes {
            LANE_MODEL_COST + SUBTREE_FITS * alone / (n_free.min(*LANE_TERMS.end()) as f64).exp2()
        } else {
            alone
        }
}
