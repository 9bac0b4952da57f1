//! What every model offers a search.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;

use super::combinations::Combinations;
use super::data::Data;
use super::design::Design;
use super::fit::{Fit, PooledMoments, Skip};
use super::layout::Layout;
use super::quadratic::Quadratic;
use super::sandwich::{RowScores, Sandwich};
use super::separation::Separable;
use super::solution::Solution;
use crate::error::Result;
use crate::scorer::Scorer;
use crate::space::{Cursor, Space};
use crate::threads::Job;

/// One kind of regression on one data set.
pub trait Model: Send + Sync {
    /// The columns, from which rank and the order of the terms are judged.
    fn design(&self) -> &Design;

    /// The parameters, and the map from working coordinates to the user's.
    fn layout(&self) -> &Layout;

    /// The n of AICc and BIC.
    fn nobs(&self) -> f64;

    /// About how many nanoseconds a fit of so many columns takes.
    fn cost(&self, columns: f64) -> f64;

    /// Does the work that all of a search's fitters share.
    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>>;

    /// An approximation to every candidate's log-likelihood, which is best near `estimate`.
    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic>;

    /// `data` with a new response. None if `truth` allows no draw.
    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>>;

    // The methods from here on are optional.

    /// Whether no submodel can have a higher likelihood than a fit, or lack a fit where it has one.
    /// Pruning rests on this.
    fn bounds_submodels(&self) -> bool {
        true
    }

    /// Whether fitters can take whole subtrees of the candidates at once.
    fn takes_subtrees(&self) -> bool {
        false
    }

    /// What decides the signs of infinite estimates, if the model can have them.
    fn separable(&self) -> Option<Separable<'_>> {
        None
    }

    /// Whether the rows are Poisson counts, or binomial with several trials. They can then show overdispersion,
    /// and a model may have a parameter for each.
    fn is_table(&self) -> bool {
        false
    }

    /// Pearson's statistic at unit dispersion, for a model that takes `c_hat`.
    fn pearson(&self, _estimate: &Estimate) -> Option<f64> {
        None
    }

    /// What a sandwich covariance needs of the rows of `data`, which are the model's own.
    fn row_scores(&self, _data: &Data, _estimate: &Estimate) -> Option<RowScores> {
        None
    }

    /// The share of the null model's deviance that a fit explains, for a model that has a deviance.
    fn deviance_explained(&self, _estimate: &Estimate, _job: &Job) -> Option<f64> {
        None
    }

    /// Figures that follow from a fit, such as a baseline hazard at the times `at`. Each kind states its own.
    fn derive(&self, _estimate: &Estimate, _at: &[f64]) -> Vec<f64> {
        Vec::new()
    }

    /// The REML fit of these columns, from their ordinary one, if the model has such a thing.
    fn restricted(&self, _columns: &[usize], _fit: &Fit, _job: &Job) -> Option<Restricted> {
        None
    }

    /// A cluster bootstrap's resample, in which each row comes `counts` times. `clusters` numbers each row's. None
    /// if frequency weights can stand for the copies.
    fn repeat_clusters(&self, _data: &Data, _counts: &[f64], _clusters: &[usize]) -> Option<Data<'static>> {
        None
    }
}

/// A fit's parameters: a working coefficient for every column, and the auxiliary ones.
pub struct Estimate<'a> {
    pub params: &'a [f64],
    pub auxiliary: &'a [f64],
}

impl Estimate<'_> {
    pub(super) fn to_solution(&self) -> Solution {
        Solution::at(self.params.into(), self.auxiliary.into())
    }
}

/// A fit by restricted maximum likelihood (REML).
pub struct Restricted {
    pub(super) solution: Solution,
    /// How the covariance V = F F' depends on the variance parameters, for Satterthwaite's degrees of freedom. For each
    /// independent direction of those parameters, the square matrix F^-1 dV F^-T, where dV is the change in V over
    /// one standard error.
    pub slopes: Vec<f64>,
}

impl Restricted {
    pub fn fit(&self, loglik: f64) -> Fit<'_> {
        self.solution.fit(loglik)
    }
}

/// What a simulation draws from.
#[derive(Default)]
pub struct Truth {
    /// The linear predictor of each row, offset included.
    pub eta: Vec<f64>,
    pub auxiliary: Vec<f64>,
    /// The factor on the family's variance.
    pub dispersion: f64,
}

/// What a model is told of the search that it is to serve.
pub struct Plan<'a> {
    /// In the order in which the terms will come.
    pub space: &'a Space,
    pub n_models: f64,
    /// No candidate has a larger variance inflation factor. Infinite if some may be rank-deficient.
    pub worst_vif: f64,
}

/// What a search's fitters share. It makes one for each thread.
pub trait Fitters: Send + Sync {
    /// For models of up to `widest` columns.
    fn fitter<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Fitter + 'a>;

    /// Whether every candidate has been fitted already, so that other processes would only repeat the work.
    fn has_every_fit(&self) -> bool {
        false
    }
}

/// Fits candidates one after another.
///
/// It is fastest when each model's columns are a sublist of a recent one's, as in a walk down the tree.
pub trait Fitter {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip>;

    /// A quick test without a fit: fails if every model that contains these columns would, as for lack of rank.
    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip>;

    /// The weighted moments of all the models below `cursor`, if they can be had accurately at once. This
    /// method and the next are for a model that `takes_subtrees`, and follow a fit of every open term.
    fn subtree_moments(
        &mut self,
        _cursor: &Cursor,
        _scorer: &Scorer,
        _sandwich: Option<&Sandwich>,
    ) -> Option<PooledMoments> {
        None
    }

    /// The log-likelihood of each subset of the open terms, where bit j of its position stands for the j-th.
    fn subtree_logliks(&mut self, _cursor: &Cursor, _logliks: &mut Vec<f64>) {}

    /// Gives `emit` each row of the `wanted` figures, with its number, for the subsets in that same order.
    fn subtree_combinations(
        &self,
        _cursor: &Cursor,
        _wanted: &Combinations,
        _emit: &mut dyn FnMut(usize, &[f64]),
    ) {
    }
}
