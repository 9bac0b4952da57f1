//! The exact search: every candidate, except for the subtrees that `prune` shows to be negligible.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::cost::{linked_cost, walk_cost};
use super::greedy::plan_pruning;
use super::interface::Search;
use super::order::n_lane_terms;
use super::problem::Problem;
use super::prune::{Bounds, Pruning};
use super::walk::Walk;
use crate::accumulate::{Batch, Best, Needs, NestedSink, RankingSink, Sink};
use crate::error::Result;
use crate::model::linear::subtree::LANE_VIF;
use crate::space::{Cursor, Shard};
use crate::threads::Job;

/// The nanoseconds of work in a shard, unless that would make too many.
const SHARD_COST: f64 = 1e6;
/// Limits on the shards of an average, and of a search for the best models.
pub const MOST_SHARDS: usize = 256;
const MOST_RANKING_SHARDS: usize = 64;
/// A shard's first iterative fit has no warm start, and costs as much as a few others. This many models repay
/// it.
pub const LEAST_SHARD_SIZE: f64 = 128.0;
/// A small search still has this many shards, for threads to share.
const FEW_SHARDS: f64 = 8.0;
/// Merging two shards' moments takes time for each pair of columns. A shard works at least this many
/// nanoseconds for each.
const COST_PER_PAIR: f64 = 100.0;

#[derive(Clone)]
pub struct Enumeration {
    pub(super) problem: Arc<Problem>,
    bounds: Bounds,
    /// Whether the first model's factorisation holds all the others', so that one shard is best.
    is_one_fit: bool,
    pub(super) pruning: Option<Pruning>,
    /// In nanoseconds: without pruning, and as forecast with it.
    unpruned_cost: f64,
    pub(super) cost: f64,
    pub(super) shards: Vec<Shard>,
}

impl Enumeration {
    pub fn new(problem: Arc<Problem>, prune: bool, job: &Job) -> Result<Self> {
        let Problem { model, space, scorer, n_models, .. } = &*problem;
        let cost = walk_cost(
            &**model,
            space,
            *n_models,
            n_lane_terms(space, &problem.collinearity, scorer.per_column),
        );
        let cost = if problem.worst_vif <= LANE_VIF {
            cost.min(linked_cost(&**model, space, *n_models))
        } else {
            cost
        };
        let cost = cost * problem.slowdown();
        let bounds = Bounds::new(space, scorer);
        let mut search = Self {
            problem: problem.clone(),
            bounds,
            is_one_fit: model.takes_subtrees() && space.is_nested(),
            pruning: None,
            unpruned_cost: cost,
            cost,
            shards: Vec::new(),
        };
        if prune && problem.is_ordered && model.bounds_submodels() && space.n_free_terms() > 0 {
            search.pruning = plan_pruning(&problem, &search.bounds, job)?;
        }
        let merging = COST_PER_PAIR * (space.n_columns as f64).powi(2);
        let size =
            (n_models * SHARD_COST.max(merging) / cost).max((n_models / FEW_SHARDS).min(LEAST_SHARD_SIZE));
        // Bounds that need an iterative fit are left to the shards, which run in parallel.
        search.shards = search.split(
            size,
            if search.is_one_fit { 1 } else { MOST_SHARDS },
            model.takes_subtrees(),
            job,
        )?;
        Ok(search)
    }

    /// Shards of at most `size` models, up to `most` of them. With `prune`, negligible ones are left out.
    pub(super) fn split(&self, size: f64, most: usize, prune: bool, job: &Job) -> Result<Vec<Shard>> {
        let mut walk = (prune && self.pruning.is_some()).then(|| self.walk(self.pruning.as_ref(), job));
        let wanted =
            |cursor: &Cursor| job.check().is_ok() && !walk.as_mut().is_some_and(|walk| walk.prunes(cursor));
        self.problem.space.shards(size, most, wanted).and_then(|shards| job.check().map(|()| shards))
    }

    pub(super) fn walk<'a>(&'a self, pruning: Option<&'a Pruning>, job: &'a Job) -> Walk<'a> {
        Walk::new(&self.problem, &self.bounds, pruning, job)
    }

    fn visit_below(
        &self,
        shard: &Shard,
        pruning: Option<&Pruning>,
        sink: &mut dyn Sink,
        job: &Job,
    ) -> Result<()> {
        let mut cursor = Cursor::new(&self.problem.space);
        if shard.count > 0.0 && cursor.follow(&shard.path) {
            self.walk(pruning, job).visit(&mut cursor, sink)?;
        }
        job.check()
    }
}

impl Search for Enumeration {
    fn problem(&self) -> &Arc<Problem> {
        &self.problem
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn cost(&self) -> f64 {
        self.cost
    }

    fn n_shards(&self) -> usize {
        self.shards.len()
    }

    fn n_models(&self, shard: usize) -> f64 {
        self.shards[shard].count
    }

    fn visit(&self, shard: usize, sink: &mut dyn Sink, job: &Job) -> Result<()> {
        let (shard, pruning) = (&self.shards[shard], self.pruning.as_ref());
        if self.is_one_fit && sink.needs() == Needs::Moments {
            let mut nested = NestedSink::new(&self.problem.space, self.problem.sandwich.as_deref(), sink);
            return self.visit_below(shard, pruning, &mut nested, job).map(|()| nested.flush());
        }
        self.visit_below(shard, pruning, sink, job)
    }

    fn divided(&self, size: f64, most: usize, job: &Job) -> Result<Arc<dyn Search>> {
        Ok(Arc::new(Self { shards: self.split(size, most, true, job)?, ..self.clone() }))
    }

    /// By branch and bound.
    fn best(&self, count: usize, job: &Job) -> Result<Batch> {
        let (Problem { space, scorer, .. }, threshold) =
            (&*self.problem, AtomicU64::new(f64::NEG_INFINITY.to_bits()));
        let size = (SHARD_COST / self.problem.model_cost())
            .max(self.problem.n_models * SHARD_COST / self.unpruned_cost);
        let shards = self.split(size, if self.is_one_fit { 1 } else { MOST_RANKING_SHARDS }, false, job)?;
        let shard = |i: usize| {
            let mut sink = RankingSink { best: Best::new(count), threshold: &threshold };
            self.visit_below(&shards[i], None, &mut sink, job).map(|()| sink.best).inspect(|_| job.advance(1))
        };
        let mut widths = vec![0; space.terms.len()];
        space.terms.iter().for_each(|term| widths[term.id] = term.columns.len());
        let mut batch = Batch { n_terms: widths.len(), ..Batch::default() };
        let merge = |first: Best, second| {
            let best = first.merge(second);
            best.share_threshold(&threshold);
            best
        };
        for (log_weight, loglik, ids) in job.reduce(0..shards.len(), &shard, &merge)?.sorted() {
            let ids = ids.iter().map(|&id| id as usize);
            let k = space.kept.len()
                + ids.clone().map(|id| widths[id]).sum::<usize>()
                + scorer.nuisance_parameters;
            batch.push_score(scorer, ids, k, [loglik, log_weight, f64::NAN]);
        }
        Ok(batch)
    }
}
