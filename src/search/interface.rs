//! What every search offers.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::problem::Problem;
use crate::accumulate::{Batch, CombinationSink, Sink, Tally};
use crate::error::Result;
use crate::model::Combinations;
use crate::threads::Job;

pub trait Search: Any + Send + Sync {
    fn problem(&self) -> &Arc<Problem>;

    /// Whether it visits every model that matters, rather than a sample.
    fn is_exact(&self) -> bool;

    /// About how many nanoseconds the average takes.
    fn cost(&self) -> f64;

    fn n_shards(&self) -> usize;

    /// An upper bound on the models that a shard visits.
    fn n_models(&self, shard: usize) -> f64;

    fn visit(&self, shard: usize, sink: &mut dyn Sink, job: &Job) -> Result<()>;

    /// The same search in shards of at most `size` models, unless that would take more than `most` shards.
    fn divided(&self, size: f64, most: usize, job: &Job) -> Result<Arc<dyn Search>>;

    /// The `count` models of most weight, without estimates.
    fn best(&self, count: usize, job: &Job) -> Result<Batch>;

    /// Averages the models of these shards, calling `done` after each.
    fn average(&self, shards: Range<usize>, job: &Job, done: &(dyn Fn() + Sync)) -> Result<Tally> {
        let problem = self.problem();
        let shard = |i: usize| {
            let mut sink = problem.average_sink();
            self.visit(i, &mut sink, job)?;
            problem.bound_unconverged(&sink.unconverged, &mut sink.tally, job);
            done();
            Ok(sink.tally)
        };
        job.reduce(shards, &shard, &Tally::merge)
    }

    /// One shard's models, with their estimates and, if wanted, the factors of their covariances.
    fn collect(&self, shard: usize, factors: bool, job: &Job) -> Result<Batch> {
        let directions = if factors { self.problem().space.widest_model() } else { 0 };
        let mut sink = self.problem().batch_sink(directions, self.n_models(shard) as usize);
        self.visit(shard, &mut sink, job).map(|()| sink.batch)
    }

    /// One shard's log weights and `wanted` figures, for a model that takes subtrees.
    fn combine(&self, shard: usize, wanted: &Combinations, job: &Job) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut sink = CombinationSink::new(wanted, self.n_models(shard) as usize);
        self.visit(shard, &mut sink, job).map(|()| sink.finish())
    }
}
