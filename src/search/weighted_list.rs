//! A search over a list of models whose weights are given.

use std::sync::Arc;

use super::interface::Search;
use super::problem::Problem;
use crate::accumulate::{Batch, Sink, Weighted};
use crate::error::Result;
use crate::model::Skip;
use crate::threads::Job;

/// Candidates that have no score: the depths of the smallest one's terms, the reason, and their number.
pub type Unscored = (Vec<usize>, Skip, f64);

#[derive(Clone)]
pub struct WeightedList {
    problem: Arc<Problem>,
    models: Arc<[Weighted]>,
    is_exact: bool,
    shard_size: usize,
    /// Every scored candidate, best first, if the list ranks them.
    pub ranking: Batch,
    pub unscored: Vec<Unscored>,
}

impl WeightedList {
    pub fn new(problem: Arc<Problem>, models: Vec<Weighted>, is_exact: bool) -> Self {
        let (shard_size, ranking) = (models.len().max(1), Batch::default());
        Self { problem, models: models.into(), is_exact, shard_size, ranking, unscored: Vec::new() }
    }

    fn shard(&self, shard: usize) -> &[Weighted] {
        self.models.chunks(self.shard_size).nth(shard).unwrap_or_default()
    }
}

impl Search for WeightedList {
    fn problem(&self) -> &Arc<Problem> {
        &self.problem
    }

    fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn cost(&self) -> f64 {
        self.models.len().max(self.ranking.loglik.len()) as f64 * self.problem.model_cost()
    }

    fn n_shards(&self) -> usize {
        self.models.len().div_ceil(self.shard_size).max(1)
    }

    fn n_models(&self, shard: usize) -> f64 {
        self.shard(shard).len() as f64
    }

    fn visit(&self, shard: usize, sink: &mut dyn Sink, job: &Job) -> Result<()> {
        if shard == 0 {
            for (depths, reason, count) in &self.unscored {
                sink.skip(&self.problem.space, depths, *reason, *count);
            }
        }
        let (mut fitter, mut columns) = (self.problem.fitter(job), Vec::new());
        self.shard(shard).iter().try_for_each(|model| {
            job.check()?;
            self.problem.fit_into(&mut *fitter, &model.depths, Some(model.log_weight), &mut columns, sink)
        })
    }

    fn divided(&self, size: f64, _: usize, _: &Job) -> Result<Arc<dyn Search>> {
        Ok(Arc::new(Self { shard_size: (size as usize).max(1), ..self.clone() }))
    }

    fn best(&self, count: usize, _: &Job) -> Result<Batch> {
        let mut best = self.ranking.clone();
        best.included.truncate(count * best.n_terms);
        for figures in
            [&mut best.loglik, &mut best.k, &mut best.score, &mut best.log_weight, &mut best.df_resid]
        {
            figures.truncate(count);
        }
        Ok(best)
    }
}
