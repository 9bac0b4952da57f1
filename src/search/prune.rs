//! Pruning: which subtrees of the candidates are too light to change the average.
//!
//! # A bound on the weights
//!
//! At a node, let C be the chosen terms and O the open ones. Every model below is C + S for a subset S of O.
//!
//! 1. C + S is nested in C + O, so its log-likelihood is at most l, that of C + O.
//! 2. Each column lowers a log weight by at least a (1 for AIC), and term t multiplies the prior by its odds
//!    o_t. So adding t multiplies the penalty and prior factors by at most g_t = o_t exp(-a columns_t).
//! 3. Let B be the weight that C would have with log-likelihood l. Then
//!
//! ```text
//! weight(C + S) <= B prod_{t in S} g_t <= B prod_{t in O} max(1, g_t)
//! sum_S weight(C + S) <= B sum_S prod_{t in S} g_t = B prod_{t in O} (1 + g_t)
//! ```
//!
//! The first line serves branch and bound for the best models, and the second serves averages.
//!
//! # When a subtree is negligible
//!
//! Let F be a weight such that each term is in some model at least that heavy. Every average, full or scaled,
//! is then divided by at least F. Take a subtree whose total is at most F e^-D.
//!
//! 1. Take D also as the deficit in log-likelihood. In a linear model that multiplies the residual sum of
//!    squares by r = e^(2 D / n). The estimates are then off by at most n (r - 1) <= min(2 D, n) r squared
//!    standard errors of the largest model. Those are at most VIF times any submodel's, where VIF is the
//!    largest variance inflation factor. Other models are alike as far as their log-likelihood is quadratic.
//! 2. So dropping the subtree changes a variance by a fraction of at most about VIF min(2 D, n) r e^-D.
//! 3. With q terms, at most (q choose x) disjoint subtrees have x exclusions on their path, since including
//!    all the later terms leads to a different model for each. The rounding unit u is shared equally among
//!    the q + 1 values of x, and then among those subtrees.
//!
//! A subtree is thus skipped if its change is below u / ((q + 1) (q choose x)), so that by this estimate all
//! the skipped ones together change less than u.

use crate::scorer::Scorer;
use crate::space::{Cursor, Space};

/// The log of the share of the weights' square roots that a systematic sample may ignore. Its own error is
/// far larger.
const SAMPLE_TOLERANCE: f64 = -12.0;
/// Larger variance inflation factors count as this, since rounding then decides the rank.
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

/// By depth: the logs of prod max(1, g_t) and of prod (1 + g_t), over the terms from that depth on.
#[derive(Clone)]
pub struct Bounds(Vec<[f64; 2]>);

impl Bounds {
    pub fn new(space: &Space, scorer: &Scorer) -> Self {
        let mut bounds = vec![[0.0; 2]; space.terms.len() + 1];
        for (depth, term) in space.terms.iter().enumerate().rev() {
            let log_g = term.log_odds - scorer.per_column * term.columns.len() as f64;
            let [each, total] = bounds[depth + 1];
            bounds[depth] = [each + log_g.max(0.0), total + log_g.max(0.0) + (-log_g.abs()).exp().ln_1p()];
        }
        Self(bounds)
    }

    /// The bound below `cursor`, where `base` is log B.
    pub fn bound(&self, base: f64, cursor: &Cursor) -> Bound {
        let [each, total] = self.0[cursor.depth()];
        let (excluded, size) = (cursor.depth() - cursor.chosen.len(), cursor.chosen.len());
        // A prior on size is convex, and so is highest for no open term or for all.
        let base =
            base + (cursor.space.size_prior(size + cursor.n_open()) - cursor.space.size_prior(size)).max(0.0);
        Bound { each: base + each, total: base + total, excluded, open: cursor.n_open() }
    }
}

/// The test for a negligible subtree.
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
            // By Cauchy-Schwarz, the sum of sqrt(w) over m models is at most sqrt(m sum w).
            return 0.5 * (bound.open as f64 * std::f64::consts::LN_2 - deficit) + log_subtrees
                < SAMPLE_TOLERANCE;
        }
        let log_moments = || self.log_vif + (2.0 * deficit).min(self.n).ln() + 2.0 * deficit / self.n;
        let minus_log_u = -(0.5 * f64::EPSILON).ln();
        deficit > minus_log_u && deficit - log_moments() > minus_log_u + log_subtrees
    }
}
