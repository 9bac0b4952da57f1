//! What a search hands its models to.

use crate::model::{Fit, Fitter, Layout, PooledMoments, Skip};
use crate::space::{Cursor, Space};

/// A flat direction makes a parameter infinite if it moves it by more than this, in working units. Less is
/// rounding.
const LEAST_MOVE: f64 = 1e-7;

/// A fitted candidate.
pub struct Scored<'a> {
    pub space: &'a Space,
    /// The depths of its terms in `space`.
    pub depths: &'a [usize],
    pub columns: &'a [usize],
    pub fit: Fit<'a>,
    /// Prior included, and not normalised.
    pub log_weight: f64,
}

impl Scored<'_> {
    /// The columns of the user's parameters that have no finite estimate.
    pub fn divergent(&self, layout: &Layout) -> Vec<usize> {
        let mut is_divergent = vec![false; layout.n_coefficients()];
        for direction in self.fit.flat() {
            let mut moves = vec![0.0; is_divergent.len()];
            self.columns.iter().zip(direction).for_each(|(&j, &value)| moves[j] = value);
            layout.direction_to_user(&mut moves);
            self.columns
                .iter()
                .for_each(|&j| is_divergent[j] |= moves[j].abs() > LEAST_MOVE * layout.unit[j]);
        }
        self.columns.iter().copied().filter(|&j| is_divergent[j]).collect()
    }
}

/// The models that add a subset of the `open` terms to the `chosen` ones. Bit j of a model's position stands
/// for the j-th open term.
pub struct Scores<'a> {
    pub space: &'a Space,
    pub chosen: &'a [usize],
    pub open: &'a [usize],
    pub logliks: &'a [f64],
    /// -inf for a model that is no candidate.
    pub log_weights: &'a [f64],
}

impl Scores<'_> {
    /// The depths of the terms in the model at this position.
    pub fn depths(&self, subset: usize) -> impl Iterator<Item = usize> {
        let added = self.open.iter().enumerate().filter(move |(bit, _)| subset >> bit & 1 == 1);
        self.chosen.iter().chain(added.map(|(_, depth)| depth)).copied()
    }
}

/// What a sink needs of the models: each one's fit, only their pooled moments, only their scores, or their
/// scores and some combinations of their coefficients. A linear model gives all but the first for whole subtrees at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Fits,
    Moments,
    Scores,
    Combinations,
}

pub trait Sink {
    fn needs(&self) -> Needs;

    fn add(&mut self, model: &Scored) {
        let (logliks, log_weights) = (&[model.fit.loglik], &[model.log_weight]);
        self.add_scores(&Scores {
            space: model.space,
            chosen: model.depths,
            open: &[],
            logliks,
            log_weights,
        });
    }

    /// For a sink that needs `Moments`.
    fn add_mixture(&mut self, _space: &Space, _models: &PooledMoments) {}

    /// For a sink that needs `Scores`.
    fn add_scores(&mut self, _models: &Scores) {}

    /// All the models below `cursor`. A sink that needs `Combinations` asks `fitter` for them.
    fn add_subtree(&mut self, models: &Scores, _cursor: &Cursor, _fitter: &dyn Fitter) {
        self.add_scores(models);
    }

    /// Takes `count` candidates that have no score, of which the smallest has the terms at these depths.
    fn skip(&mut self, _space: &Space, _depths: &[usize], _reason: Skip, _count: f64) {}

    /// The log weight below which no model is of use.
    fn threshold(&self) -> f64 {
        f64::NEG_INFINITY
    }
}
