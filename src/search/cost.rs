//! Rough running times, which decide whether to plan a walk, use threads or split it into shards.

use crate::model::Model;
use crate::model::linear::subtree::LANE_TERMS;
use crate::space::Space;

/// A typical candidate's share of the widest one's columns.
const TYPICAL_WIDTH: f64 = 0.6;
/// On the lanes a model takes about so many nanoseconds, and setting up a subtree as long as so many single
/// fits.
const LANE_MODEL_COST: f64 = 3.0;
const SUBTREE_FITS: f64 = 20.0;

/// About how many nanoseconds a typical candidate takes on its own.
pub fn model_cost(model: &dyn Model, space: &Space) -> f64 {
    model.cost(TYPICAL_WIDTH * space.widest_model() as f64)
}

/// About how many nanoseconds it takes to average `count` models without pruning, if the last `n_free` terms
/// can be taken as a subtree.
pub fn walk_cost(model: &dyn Model, space: &Space, count: f64, n_free: usize) -> f64 {
    let alone = model_cost(model, space);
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
