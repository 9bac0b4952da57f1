//! The exact search: every candidate, but for subtrees that are too light to matter.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::interface::Search;
use super::listing::WeightedList;
use super::order::{n_lane_terms, strongest_first, walk_cost};
use super::problem::Problem;
use super::prune::{Bounds, Pruning};
use super::walk::Walk;
use crate::accumulate::{Batch, Best, Needs, RankingSink, RootWeightTotals, Scores, Sink, SystematicSink};
use crate::error::Result;
use crate::space::{Cursor, Shard, Term};
use crate::threads::Job;

/// The nanoseconds of work in a shard, unless that would make too many.
const SHARD_COST: f64 = 1e6;
const MOST_SHARDS: usize = 256;
const MOST_RANKING_SHARDS: usize = 64;
/// A GLM's shard starts far from any fit, which costs as much as a few models. So it should have this many.
const LEAST_SHARD_SIZE: f64 = 128.0;
/// If the largest model's log-likelihood is less far above the smallest's, nothing can be pruned.
const LEAST_PRUNABLE_GAP: f64 = 40.0;
/// The models in a sample that stand for each term, within a budget for all the terms.
const SAMPLE_SIZES: [f64; 2] = [256.0, 4096.0];
const SAMPLE_BUDGET: f64 = 131_072.0;
/// Multiples of this, less their whole part, spread the shards' starts evenly.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

#[derive(Clone)]
pub struct Enumeration {
    problem: Arc<Problem>,
    bounds: Bounds,
    pruning: Option<Pruning>,
    cost: f64,
    shards: Vec<Shard>,
}

/// Keeps the log weight of the last model.
struct LastWeight(f64);

impl Sink for LastWeight {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        self.0 = models.log_weights[0];
    }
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
        let bounds = Bounds::new(space, scorer);
        let mut search = Self { problem: problem.clone(), bounds, pruning: None, cost, shards: Vec::new() };
        if prune && problem.is_ordered && model.bounds_submodels() && space.n_free_terms() > 0 {
            search.pruning = search.plan_pruning(job)?;
        }
        // Merging two shards takes time for each pair of columns.
        let merging = 100.0 * (space.n_columns as f64).powi(2);
        let size = (n_models * SHARD_COST.max(merging) / cost).max((n_models / 8.0).min(LEAST_SHARD_SIZE));
        // Where a bound costs an iterative fit, it is better left to the shard.
        search.shards = search.split(size, MOST_SHARDS, model.takes_subtrees(), job)?;
        Ok(search)
    }

    fn split(&self, size: f64, most: usize, prune: bool, job: &Job) -> Result<Vec<Shard>> {
        let mut walk = (prune && self.pruning.is_some()).then(|| self.walk(self.pruning.as_ref(), job));
        let wanted =
            |cursor: &Cursor| job.check().is_ok() && !walk.as_mut().is_some_and(|walk| walk.prunes(cursor));
        self.problem.space.shards(size, most, wanted).and_then(|shards| job.check().map(|()| shards))
    }

    /// Finds a good model with each term, by a greedy search. None if no subtree could be pruned.
    fn plan_pruning(&self, job: &Job) -> Result<Option<Pruning>> {
        let (Problem { space, scorer, collinearity, worst_vif, .. }, mut walk) =
            (&*self.problem, self.walk(None, job));
        let count = space.terms.len();
        let (mut best_by_term, mut cursor) = (vec![f64::NEG_INFINITY; count], Cursor::new(space));
        let mut weigh = |by_id: &[bool]| -> Result<f64> {
            let path: Vec<bool> = space.terms.iter().map(|term| by_id[term.id]).collect();
            let mut weight = LastWeight(f64::NEG_INFINITY);
            cursor.rewind(0);
            if cursor.follow(&path) {
                walk.leaf(&cursor.chosen, &mut weight)?;
                cursor
                    .chosen
                    .iter()
                    .for_each(|&depth| best_by_term[depth] = best_by_term[depth].max(weight.0));
            }
            Ok(weight.0)
        };
        let (mut current, largest) = (vec![false; count], weigh(&vec![true; count])?);
        let mut best = weigh(&current)?;
        let penalties = scorer.penalty(space.n_columns) - scorer.penalty(space.kept.len());
        if best.is_finite() && largest.is_finite() && largest + penalties - best < LEAST_PRUNABLE_GAP {
            return Ok(None);
        }
        let mut strongest: Vec<&Term> = space.terms.iter().collect();
        strongest.sort_by_cached_key(|term| strongest_first(term, &collinearity.partial_ss));
        for term in strongest.iter().chain(&strongest) {
            if !current[term.id] {
                let trial = space.rules.extended(&current, term.id);
                let weight = weigh(&trial)?;
                if weight > best {
                    (current, best) = (trial, weight);
                }
            }
        }
        Ok(Some(Pruning::new(
            best_by_term.into_iter().fold(f64::INFINITY, f64::min),
            *worst_vif,
            scorer.n,
            count,
        )))
    }

    fn walk<'a>(&'a self, pruning: Option<&'a Pruning>, job: &'a Job) -> Walk<'a> {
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

    /// Models that stand for all the candidates under the square roots of their weights, at most 1. With
    /// `by_term`, they also stand for those with each term. Up to a few thousand candidates are all taken.
    pub fn systematic_sample(mut self, by_term: bool, job: &Job) -> Result<WeightedList> {
        self.pruning.iter_mut().for_each(|pruning| pruning.is_for_sample = true);
        self.shards =
            self.split(self.problem.n_models / self.shards.len().max(1) as f64, MOST_SHARDS, false, job)?;
        let n_terms = self.problem.space.terms.len();
        let size = (SAMPLE_BUDGET / n_terms as f64).clamp(SAMPLE_SIZES[0], SAMPLE_SIZES[1]);
        let size = if self.problem.n_models <= 2.0 * size { f64::INFINITY } else { size };
        let total = |shard: usize| {
            let mut totals = RootWeightTotals::new(n_terms);
            self.visit(shard, &mut totals, job).map(|()| totals)
        };
        let totals = size
            .is_finite()
            .then(|| job.reduce(0..self.shards.len(), &total, &RootWeightTotals::merge))
            .transpose()?;
        let draw = |shard: usize, _| {
            let start = ((shard + 1) as f64 * GOLDEN_RATIO).fract();
            let mut sink = SystematicSink::new(
                totals.as_ref().unwrap_or(&RootWeightTotals::new(n_terms)),
                size,
                by_term,
                start,
            );
            self.visit(shard, &mut sink, job).map(|()| sink.drawn)
        };
        let mut models = job.map(0..self.shards.len(), draw)?.concat();
        let heaviest = models.iter().map(|model| model.log_weight).fold(f64::NEG_INFINITY, f64::max);
        match totals {
            Some(totals) => totals.rake(&mut models),
            None => models.iter_mut().for_each(|model| model.log_weight -= heaviest),
        }
        Ok(WeightedList::new(self.problem, models, size.is_infinite()))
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
        self.visit_below(&self.shards[shard], self.pruning.as_ref(), sink, job)
    }

    fn divided(&self, size: f64, most: usize, job: &Job) -> Result<Arc<dyn Search>> {
        Ok(Arc::new(Self { shards: self.split(size, most, true, job)?, ..self.clone() }))
    }

    /// By branch and bound.
    fn best(&self, count: usize, job: &Job) -> Result<Batch> {
        let (Problem { space, scorer, .. }, threshold) =
            (&*self.problem, AtomicU64::new(f64::NEG_INFINITY.to_bits()));
        let size =
            (SHARD_COST / self.problem.model_cost()).max(self.problem.n_models * SHARD_COST / self.cost);
        let shards = self.split(size, MOST_RANKING_SHARDS, false, job)?;
        let shard = |i: usize| {
            let mut sink = RankingSink { best: Best::new(count), threshold: &threshold };
            self.visit_below(&shards[i], None, &mut sink, job).map(|()| sink.best)
        };
        let mut widths = vec![0; space.terms.len()];
        space.terms.iter().for_each(|term| widths[term.id] = term.columns.len());
        let mut batch = Batch { n_terms: widths.len(), ..Batch::default() };
        for model in job.reduce(0..shards.len(), &shard, &Best::merge)?.into_sorted() {
            let k = space.kept.len()
                + model.terms.iter().map(|&id| widths[id]).sum::<usize>()
                + scorer.nuisance_parameters;
            batch.push_score(scorer, model.terms.into_iter(), k, [model.loglik, model.log_weight, f64::NAN]);
        }
        Ok(batch)
    }
}
