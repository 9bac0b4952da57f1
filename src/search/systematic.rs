//! Draws the systematic sample that `accumulate::SystematicSink` describes, in two walks over the candidates.

use super::enumerate::{Enumeration, MOST_SHARDS};
use super::interface::Search;
use super::weighted_list::WeightedList;
use crate::accumulate::{RootWeightTotals, SystematicSink};
use crate::error::Result;
use crate::threads::Job;

/// The least and most models drawn for each term, and the budget for all the terms together.
const LEAST_SAMPLE_SIZE: f64 = 256.0;
const MOST_SAMPLE_SIZE: f64 = 4096.0;
const SAMPLE_BUDGET: f64 = 131_072.0;

/// The `i`-th of a sequence that spreads evenly over (0, 1): the fractional parts of the golden ratio's multiples.
pub fn evenly_spread(i: usize) -> f64 {
    const GOLDEN_FRACTION: f64 = 0.618_033_988_749_895;
    (i as f64 * GOLDEN_FRACTION).fract()
}

impl Enumeration {
    /// The same walk, pruned only as far as `systematic_sample` allows.
    pub fn for_sample(mut self) -> Self {
        self.pruning.iter_mut().for_each(|pruning| pruning.is_for_sample = true);
        self
    }

    /// A weighted sample that represents all the candidates under the square roots of their weights. With
    /// `by_term`, it also represents those with each term. A few thousand candidates or fewer are all taken.
    /// No weight exceeds 1.
    pub fn systematic_sample(mut self, by_term: bool, job: &Job) -> Result<WeightedList> {
        self.shards =
            self.split(self.problem.n_models / self.shards.len().max(1) as f64, MOST_SHARDS, false, job)?;
        let n_terms = self.problem.space.terms.len();
        let size = (SAMPLE_BUDGET / n_terms as f64).clamp(LEAST_SAMPLE_SIZE, MOST_SAMPLE_SIZE);
        let size = if self.problem.n_models <= 2.0 * size { f64::INFINITY } else { size };
        let total = |shard: usize| {
            let mut totals = RootWeightTotals::new(n_terms);
            self.visit(shard, &mut totals, job).map(|()| totals).inspect(|_| job.advance(1))
        };
        let totals = size
            .is_finite()
            .then(|| job.reduce(0..self.shards.len(), &total, &RootWeightTotals::merge))
            .transpose()?;
        let draw = |shard: usize, _| {
            let start = evenly_spread(shard + 1);
            let mut sink = SystematicSink::new(
                totals.as_ref().unwrap_or(&RootWeightTotals::new(n_terms)),
                size,
                by_term,
                start,
            );
            self.visit(shard, &mut sink, job).map(|()| sink.drawn).inspect(|_| job.advance(1))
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
