//! Bounds on the weights below a node of the tree, and which subtrees they make negligible.
//!
//! At a node, let C be the chosen terms and O the open ones. Every model below is C plus a subset S of O, and its
//! log-likelihood is at most l, that of C + O. Each column raises the penalty by at least a, and term t multiplies
//! the prior by its odds o_t. So with g_t = o_t exp(-a columns_t), and B the weight that C would have at l,
//!
//! ```text
//! weight(C + S) <= B prod_{t in S} g_t <= B prod_t max(1, g_t)       for each model
//! sum over S    <= B prod_t (1 + g_t)                                for all of them.
//! ```
//!
//! Let F be a weight that some model reaches with each term, so that every average, full or scaled, is divided
//! by at least F. A subtree of total weight F e^-D then changes it by e^-D times the size of its models' second
//! moments. A model that is D log units worse has estimates within sqrt(2 D) standard errors of the best, and
//! variances up to VIF e^(2 D / n) times as large. That gives a relative change of at most
//! VIF min(2 D, n) e^(2 D / n - D). Of q terms, at most (q choose x) disjoint subtrees exclude x on their path, for
//! x from 0 to q. A subtree is skipped if its change, times (q + 1) (q choose x), is under half a unit in the last place.

use crate::scorer::Scorer;
use crate::space::{Cursor, Space};

/// The log of the relative change that a sample of the models can be allowed.
const SAMPLE_TOLERANCE: f64 = -12.0;
/// Past this, rank is in doubt anyway.
const MOST_VIF: f64 = 1e20;

/// Logs of upper bounds on the weights below a node.
#[derive(Clone, Copy)]
pub struct Bound {
    /// On any one model.
    pub each: f64,
    /// On all of them together.
    total: f64,
    /// How many terms the path to the node excludes, and how many are open.
    excluded: usize,
    open: usize,
}

/// By depth: the logs of the two products over the later terms.
#[derive(Clone)]
pub struct Bounds(Vec<[f64; 2]>);

impl Bounds {
    pub fn new(space: &Space, scorer: &Scorer) -> Self {
        let mut bounds = vec![[0.0; 2]; space.terms.len() + 1];
        for (depth, term) in space.terms.iter().enumerate().rev() {
            let gain = term.log_odds - scorer.per_column * term.columns.len() as f64;
            let [each, total] = bounds[depth + 1];
            bounds[depth] = [each + gain.max(0.0), total + gain.max(0.0) + (-gain.abs()).exp().ln_1p()];
        }
        Self(bounds)
    }

    /// `base` is log B.
    pub fn bound(&self, base: f64, cursor: &Cursor) -> Bound {
        let [each, total] = self.0[cursor.depth()];
        let excluded = cursor.depth() - cursor.chosen.len();
        Bound { each: base + each, total: base + total, excluded, open: cursor.n_open() }
    }
}

#[derive(Clone)]
pub struct Pruning {
    /// log F.
    log_reference: f64,
    log_vif: f64,
    n: f64,
    /// By x: log((q + 1) (q choose x)).
    log_subtrees: Vec<f64>,
    /// Whether only a sample by the weights' square roots is wanted.
    pub is_for_sample: bool,
}

impl Pruning {
    pub fn new(log_reference: f64, worst_vif: f64, n: f64, n_terms: usize) -> Self {
        let mut log = (n_terms as f64 + 1.0).ln();
        let step = |excluded: usize| {
            let current = log;
            log += ((n_terms - excluded) as f64 / (excluded + 1) as f64).ln();
            current
        };
        let log_subtrees = (0..=n_terms).map(step).collect();
        Self { log_reference, log_vif: worst_vif.min(MOST_VIF).ln(), n, log_subtrees, is_for_sample: false }
    }

    pub fn is_negligible(&self, bound: Bound) -> bool {
        let (deficit, log_subtrees) = (self.log_reference - bound.total, self.log_subtrees[bound.excluded]);
        if self.is_for_sample {
            // By Cauchy and Schwarz, m roots add up to at most the root of m times the total.
            return 0.5 * (bound.open as f64 * std::f64::consts::LN_2 - deficit) + log_subtrees
                < SAMPLE_TOLERANCE;
        }
        let log_moments = || self.log_vif + (2.0 * deficit).min(self.n).ln() + 2.0 * deficit / self.n;
        let digits = -(0.5 * f64::EPSILON).ln();
        deficit > digits && deficit - log_moments() > digits + log_subtrees
    }
}
