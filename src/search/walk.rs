//! The depth-first walk down the tree of candidates.
//!
//! At a node, it fits the largest model below. That fit bounds the weights of the subtree, and is the start
//! for the fits within it. The subtree is then skipped if it is negligible, taken at once if the fitter can
//! do that, or else split by including and excluding the next term.

use super::cost::{LANE_TERMS, repays_lanes};
use super::problem::Problem;
use super::prune::{Bound, Bounds, Pruning};
use crate::accumulate::{Needs, Scores, Sink};
use crate::error::Result;
use crate::model::{Fitter, Skip};
use crate::space::{Counter, Cursor, subsets};
use crate::threads::Job;

/// Subtrees with fewer open terms are cheaper to walk than to examine.
const WORTH_EXAMINING: usize = 3;
/// The scores of a subtree with more open terms would not stay in the cache.
const MOST_SCORED_TERMS: usize = 11;
/// Sandwiches need a subtree's scores too, but their longer set-up is worth a few more terms.
const MOST_SANDWICH_TERMS: usize = 13;
/// With so many terms that no rule joins, it is faster to decide the others first, one subtree at a time.
const ENOUGH_FREE_TERMS: usize = 11;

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
            } else if cursor.n_open() >= WORTH_EXAMINING && self.take_subtree(cursor, sink)? {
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
        self.list_largest(cursor) && self.bound(cursor).is_some_and(|bound| pruning.is_negligible(bound))
    }

    /// Sets `columns` to those of the largest model below, and returns whether the criterion can score it.
    fn list_largest(&mut self, cursor: &Cursor) -> bool {
        cursor
            .space
            .columns_into(cursor.chosen.iter().copied().chain(cursor.open_terms()), &mut self.columns);
        self.problem.scorer.penalty(self.columns.len()).is_finite()
    }

    /// The bound from the model with `columns`. None unless that model, and so every one below, has a fit.
    fn bound(&mut self, cursor: &Cursor) -> Option<Bound> {
        if !self.problem.model.bounds_submodels() {
            return None;
        }
        let loglik = self.fitter.fit(&self.columns).ok()?.loglik;
        Some(self.bounds.bound(self.problem.scorer.log_weight(loglik, cursor.space, &cursor.chosen), cursor))
    }

    /// Whether the fitter should be asked for all the models below at once.
    fn suits_lanes(&mut self, cursor: &mut Cursor, sink: &dyn Sink) -> Result<bool> {
        let (open, [least, most]) = (cursor.n_open(), cursor.sizes());
        let is_wanted = match sink.needs() {
            Needs::Fits => false,
            Needs::Moments => self.problem.sandwich.is_none() || open <= MOST_SANDWICH_TERMS,
            Needs::Scores | Needs::Combinations => open <= MOST_SCORED_TERMS,
        };
        if !(is_wanted
            && LANE_TERMS.contains(&open)
            && cursor.has_open_rules()
            && self.problem.model.takes_subtrees())
        {
            return Ok(false);
        }
        Ok(cursor.is_free()
            || if cursor.is_unlinked() {
                repays_lanes(subsets(open, least, most), open)
            } else {
                cursor.n_unlinked() < ENOUGH_FREE_TERMS && repays_lanes(self.counter.count(cursor)?, open)
            })
    }

    /// Skips the subtree, or hands it to `sink` whole. False if it must be walked instead.
    fn take_subtree(&mut self, cursor: &mut Cursor, sink: &mut dyn Sink) -> Result<bool> {
        let (space, scorer, at_once) = (cursor.space, &self.problem.scorer, self.suits_lanes(cursor, sink)?);
        if !(at_once || cursor.has_largest()) {
            return Ok(false);
        }
        let (fixed, all_have_scores) = (space.width_at(&cursor.chosen), self.list_largest(cursor));
        let (any_has_score, widest) = (scorer.penalty(fixed).is_finite(), self.columns.len());
        // Models that are too wide for the criterion must be counted, which is quick only where no rule joins the terms.
        let can_count = all_have_scores || at_once && any_has_score && cursor.is_unlinked();
        let Some(bound) = can_count.then(|| self.bound(cursor)).flatten() else {
            // If the chosen terms alone cannot be fitted, then no model below can.
            let screened = if any_has_score {
                self.fitter.screen(&self.columns[..fixed])
            } else {
                Err(Skip::NoDegreesOfFreedom)
            };
            let Err(reason) = screened else { return Ok(false) };
            let count = self.counter.count(cursor)?;
            sink.skip(space, &cursor.chosen, reason, count);
            return Ok(true);
        };
        let is_taken = bound.each < sink.threshold()
            || self.pruning.is_some_and(|pruning| pruning.is_negligible(bound))
            || at_once && self.hand_over(cursor, sink);
        if is_taken && !all_have_scores {
            let scored = (fixed..widest).rfind(|&columns| scorer.penalty(columns).is_finite());
            let (count, example) = cursor.wider_than(scored.unwrap_or(fixed));
            sink.skip(space, &example, Skip::NoDegreesOfFreedom, count);
        }
        Ok(is_taken)
    }

    /// Gives `sink` all the models below at once, after a fit of the largest. False if that would lose accuracy.
    fn hand_over(&mut self, cursor: &Cursor, sink: &mut dyn Sink) -> bool {
        let (space, scorer) = (cursor.space, &self.problem.scorer);
        if sink.needs() == Needs::Moments {
            let models = self.fitter.subtree_moments(cursor, scorer, self.problem.sandwich.as_deref());
            return models.inspect(|models| sink.add_mixture(space, models)).is_some();
        }
        let (chosen, open) = (&cursor.chosen[..], &cursor.open_terms().collect::<Vec<_>>()[..]);
        self.fitter.subtree_logliks(cursor, &mut self.logliks);
        scorer.subset_log_weights(cursor, &self.logliks, &mut self.log_weights);
        let models = Scores { space, chosen, open, logliks: &self.logliks, log_weights: &self.log_weights };
        sink.add_subtree(&models, cursor, &*self.fitter);
        true
    }
}
