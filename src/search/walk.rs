//! The depth-first walk down the tree of candidates.
//!
//! At a node, it fits the largest model below. That fit bounds the weights of the subtree, and is the start
//! for the fits within it. The subtree is then skipped if it is negligible, taken at once if the fitter can
//! do that, or else split by including and excluding the next term.

use super::problem::Problem;
use super::prune::{Bound, Bounds, Pruning};
use crate::accumulate::{Needs, Scores, Sink};
use crate::error::Result;
use crate::model::Fitter;
use crate::space::{Counter, Cursor};
use crate::threads::Job;

/// Subtrees with fewer open terms are cheaper to walk than to examine.
const WORTH_EXAMINING: usize = 3;
/// The scores of a subtree with more open terms would not stay in the cache.
const MOST_SCORED_TERMS: usize = 11;

pub struct Walk<'a> {
    problem: &'a Problem,
    bounds: &'a Bounds,
    pruning: Option<&'a Pruning>,
    job: &'a Job,
    fitter: Box<dyn Fitter + 'a>,
    counter: Counter,
    columns: Vec<usize>,
    logliks: Vec<f64>,
    log_weights: Vec<f64>,
}

impl<'a> Walk<'a> {
    pub fn new(problem: &'a Problem, bounds: &'a Bounds, pruning: Option<&'a Pruning>, job: &'a Job) -> Self {
        let (fitter, counter) = (problem.fitter(job), Counter::default());
        Self {
            problem,
            bounds,
            pruning,
            job,
            fitter,
            counter,
            columns: vec![],
            logliks: vec![],
            log_weights: vec![],
        }
    }

    /// Reports every model below `cursor` that matters to `sink`.
    pub fn visit(&mut self, cursor: &mut Cursor, sink: &mut dyn Sink) -> Result<()> {
        let start = cursor.depth();
        loop {
            self.job.check()?;
            if cursor.is_leaf() {
                self.leaf(&cursor.chosen, sink)?;
                break;
            } else if cursor.n_open() >= WORTH_EXAMINING
                && (cursor.has_largest() || self.can_take_subtree(cursor, sink))
                && self.take_subtree(cursor, sink)?
            {
                break;
            }
            let depth = cursor.depth();
            if cursor.decide(true) {
                self.visit(cursor, sink)?;
                cursor.rewind(depth);
            }
            if !cursor.decide(false) {
                break;
            }
        }
        cursor.rewind(start);
        Ok(())
    }

    /// Fits the one model with the terms at these depths.
    pub fn leaf(&mut self, depths: &[usize], sink: &mut dyn Sink) -> Result<()> {
        self.problem.fit_into(&mut *self.fitter, depths, None, &mut self.columns, sink)
    }

    /// Whether pruning skips everything below `cursor`.
    pub fn prunes(&mut self, cursor: &Cursor) -> bool {
        let Some(pruning) = self.pruning.filter(|_| cursor.has_largest()) else { return false };
        self.bound(cursor).is_some_and(|bound| pruning.is_negligible(bound))
    }

    /// The bound from the largest model below. None unless that model, and so every one below, has the rank
    /// and degrees of freedom to be scored.
    fn bound(&mut self, cursor: &Cursor) -> Option<Bound> {
        let (space, scorer) = (cursor.space, &self.problem.scorer);
        self.problem.model.bounds_submodels().then_some(())?;
        space.columns_into(cursor.chosen.iter().copied().chain(cursor.open_terms()), &mut self.columns);
        scorer.penalty(self.columns.len()).is_finite().then_some(())?;
        let loglik = self.fitter.fit(&self.columns).ok()?.loglik;
        Some(self.bounds.bound(scorer.log_weight(loglik, space, &cursor.chosen), cursor))
    }

    fn can_take_subtree(&self, cursor: &Cursor, sink: &dyn Sink) -> bool {
        self.fitter.wants_subtree(cursor)
            && match sink.needs() {
                Needs::Fits => false,
                Needs::Moments => true,
                Needs::Scores => cursor.n_open() <= MOST_SCORED_TERMS,
            }
    }

    /// Skips the subtree, or hands it to `sink` whole. False if it must be walked instead.
    fn take_subtree(&mut self, cursor: &mut Cursor, sink: &mut dyn Sink) -> Result<bool> {
        let (space, scorer) = (cursor.space, &self.problem.scorer);
        let Some(bound) = self.bound(cursor) else {
            space.columns_into(cursor.chosen.iter().copied(), &mut self.columns);
            let Err(reason) = self.fitter.screen(&self.columns) else { return Ok(false) };
            let count = self.counter.count(cursor)?;
            sink.skip(space, &cursor.chosen, reason, count);
            return Ok(true);
        };
        if bound.each < sink.threshold() || self.pruning.is_some_and(|pruning| pruning.is_negligible(bound)) {
            return Ok(true);
        } else if !self.can_take_subtree(cursor, sink) {
            return Ok(false);
        } else if sink.needs() == Needs::Moments {
            let models = self.fitter.subtree_moments(cursor, scorer);
            return Ok(models.inspect(|models| sink.add_mixture(space, models)).is_some());
        }
        let (chosen, open) = (&cursor.chosen[..], &cursor.open_terms().collect::<Vec<_>>()[..]);
        self.fitter.subtree_logliks(cursor, &mut self.logliks);
        scorer.subset_log_weights(space, [chosen, open], &self.logliks, &mut self.log_weights);
        sink.add_scores(&Scores {
            space,
            chosen,
            open,
            logliks: &self.logliks,
            log_weights: &self.log_weights,
        });
        Ok(true)
    }
}
