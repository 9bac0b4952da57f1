//! The user's choices for a search.

use super::optimal::Optimal;
use super::sample::Sampling;
use crate::criterion::Criterion;
use crate::model::Covariance;
use crate::model::linear::lanes::LOG_RANGE;
use crate::space::Space;

/// With more terms, pruning can save more than running problems side by side does, and each fills lanes of its own.
const MOST_SIDE_BY_SIDE_TERMS: usize = 16;
/// The lanes cut off tiny weights. A problem's result is accurate if each term's log weight is above this.
pub const LEAST_LANE_LOG_WEIGHT: f64 = 50.0 - LOG_RANGE;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Auto,
    Exact,
    Sample,
}

/// How the candidates are to be weighted and searched.
#[derive(Clone, Copy)]
pub struct Settings {
    pub criterion: Criterion,
    /// Whether `c_hat` is to be the largest model's Pearson dispersion.
    pub estimate_c_hat: bool,
    /// If given, these weights replace the criterion's.
    pub optimal: Option<Optimal>,
    /// If given, sandwiches replace the models' own covariances.
    pub covariance: Option<Covariance>,
    pub prune: bool,
    pub method: Method,
    pub sampling: Sampling,
    /// A search of more nanoseconds is refused.
    pub most_cost: f64,
}

impl Settings {
    /// Whether many linear problems may skip their own searches, and share one walk with a problem in each lane.
    pub fn allows_side_by_side(&self, space: &Space) -> bool {
        space.terms.len() <= MOST_SIDE_BY_SIDE_TERMS
            && self.optimal.is_none()
            && self.method != Method::Sample
            && space.rules.size_priors.is_empty()
    }
}
