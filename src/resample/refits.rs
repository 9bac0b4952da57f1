//! The bootstrap of a quantity that is not linear in the parameters, and so needs each model's own estimates.
//!
//! `Refits` fits the replicates again and hands out their models in batches of bounded size. The caller
//! evaluates the quantity on a whole batch, and `Means` averages the values within each replicate.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::schemes::Resampler;
use crate::accumulate::{Needs, Scored, Scores, Sink};
use crate::error::{Error, Result};
use crate::model::{Combinations, Detail, Fitter, Layout};
use crate::search::{Search, Settings};
use crate::space::{Cursor, Space};
use crate::threads::Job;

/// A batch holds about so many numbers, unless fitting it would take more than so many nanoseconds.
const BATCH_CELLS: f64 = (1 << 17) as f64;
const BATCH_COST: f64 = 1e7;
/// A replicate that needs so many batches is refused.
const MOST_SHARDS: usize = 1 << 19;

/// Fitted models, one to a row.
#[derive(Default)]
pub struct Models {
    /// The position of each model's replicate among those asked for. They ascend.
    pub owners: Vec<usize>,
    pub log_weights: Vec<f64>,
    /// In the working coordinates of the original data.
    pub params: Vec<f64>,
    /// By term id.
    pub included: Vec<bool>,
}

/// One replicate's search, with the map from its working coordinates to those of the original data.
struct Refit {
    owner: usize,
    search: Arc<dyn Search>,
    layout: Layout,
}

struct ModelSink<'a> {
    refit: &'a Refit,
    /// Each working coefficient on its own.
    coefficients: &'a Combinations,
    models: &'a mut Models,
}

impl ModelSink<'_> {
    /// Adds a model with the terms at these depths, and returns its row of coefficients, which are zero.
    fn push(&mut self, space: &Space, depths: impl Iterator<Item = usize>, log_weight: f64) -> &mut [f64] {
        let Models { owners, log_weights, params, included } = self.models;
        owners.push(self.refit.owner);
        log_weights.push(log_weight);
        let (first_column, first_term) = (params.len(), included.len());
        included.resize(first_term + space.terms.len(), false);
        depths.for_each(|depth| included[first_term + space.terms[depth].id] = true);
        params.resize(first_column + space.n_columns, 0.0);
        &mut params[first_column..]
    }
}

impl Sink for ModelSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Combinations
    }

    fn add(&mut self, model: &Scored) {
        let layout = &self.refit.layout;
        let params = self.push(model.space, model.depths.iter().copied(), model.log_weight);
        model.columns.iter().zip(model.fit.params).for_each(|(&j, &value)| params[j] = value);
        layout.to_user(params);
    }

    fn add_subtree(&mut self, models: &Scores, cursor: &Cursor, fitter: &dyn Fitter) {
        let (p, first, log_weights) = (models.space.n_columns, self.models.params.len(), models.log_weights);
        let subsets: Vec<usize> =
            (0..log_weights.len()).filter(|&subset| log_weights[subset].is_finite()).collect();
        for &subset in &subsets {
            self.push(models.space, models.depths(subset), log_weights[subset]);
        }
        let params = &mut self.models.params[first..];
        fitter.subtree_combinations(cursor, self.coefficients, &mut |row, values| {
            if let Some(j) = row.checked_sub(self.coefficients.value_row(0)) {
                params
                    .chunks_exact_mut(p)
                    .zip(&subsets)
                    .for_each(|(params, &subset)| params[j] = values[subset]);
            }
        });
        params.chunks_exact_mut(p).for_each(|params| self.refit.layout.to_user(params));
    }
}

/// Tasks depend on the problem alone, so batches are the same on any number of threads.
enum Task {
    /// Whole replicates, by position.
    Replicates(Range<usize>),
    /// Part of a replicate that is too large for one batch.
    Shard(Arc<Refit>, usize),
}

pub struct Refits<'a> {
    resampler: &'a Resampler,
    space: &'a Space,
    settings: Settings,
    replicates: &'a [usize],
    /// The models in a batch, if a replicate has more than that.
    shard_size: Option<f64>,
    coefficients: Combinations,
    queue: VecDeque<Task>,
}

impl<'a> Refits<'a> {
    /// For `replicates` that did not fail. `search` is that of the original data.
    pub fn new(
        resampler: &'a Resampler,
        search: &dyn Search,
        space: &'a Space,
        settings: Settings,
        replicates: &'a [usize],
    ) -> Self {
        let (problem, count) = (search.problem(), replicates.len());
        let model_cost = problem.model_cost() + resampler.cost() / problem.n_models;
        let size = (BATCH_CELLS / space.n_columns as f64).min(BATCH_COST / model_cost).max(1.0);
        let step = ((size / problem.n_models) as usize).max(1);
        let queue = (0..count).step_by(step).map(|first| Task::Replicates(first..count.min(first + step)));
        let shard_size = Some(BATCH_CELLS / space.n_columns as f64).filter(|&size| problem.n_models > size);
        let p = space.n_columns;
        let identity: Vec<f64> = (0..p * p).map(|at| f64::from(at / p == at % p)).collect();
        let coefficients = Combinations::new(&identity, p, &vec![0.0; p], Detail::Values);
        Self { resampler, space, settings, replicates, shard_size, coefficients, queue: queue.collect() }
    }

    /// Up to `count` more batches, some of which may be empty. There are none once all is done.
    pub fn next(&mut self, count: usize, job: &Job) -> Result<Vec<Models>> {
        let tasks: Vec<Task> = self.queue.drain(..count.min(self.queue.len())).collect();
        let (batches, later): (_, Vec<_>) =
            job.map(tasks.into_iter(), |_, task| self.run(task, job))?.into_iter().unzip();
        later.into_iter().flatten().rev().for_each(|task| self.queue.push_front(task));
        Ok(batches)
    }

    /// A batch, and the tasks that are left over.
    fn run(&self, task: Task, job: &Job) -> Result<(Models, Vec<Task>)> {
        let (mut models, mut later) = (Models::default(), Vec::new());
        let mut visit = |refit: &Refit, shard: usize| {
            refit.search.visit(
                shard,
                &mut ModelSink { refit, coefficients: &self.coefficients, models: &mut models },
                job,
            )
        };
        match task {
            Task::Shard(refit, shard) => visit(&refit, shard)?,
            Task::Replicates(owners) => {
                for owner in owners {
                    let Some(refit) = self.plan(owner, job)?.map(Arc::new) else { continue };
                    for shard in 0..refit.search.n_shards() {
                        match self.shard_size {
                            Some(_) => later.push(Task::Shard(refit.clone(), shard)),
                            None => visit(&refit, shard)?,
                        }
                    }
                }
            }
        }
        Ok((models, later))
    }

    fn plan(&self, owner: usize, job: &Job) -> Result<Option<Refit>> {
        let Some(mut search) =
            self.resampler.search(self.replicates[owner], self.space, self.settings, job)?
        else {
            return Ok(None);
        };
        if let Some(size) = self.shard_size {
            search = search.divided(size, MOST_SHARDS, job)?;
        }
        if search.n_shards() >= MOST_SHARDS {
            return Err(Error::Refused(
                "this needs each model's own estimates, and too many models matter in a replicate: drop terms, \
                 or put some in `keep`"
                    .into(),
            ));
        }
        let layout = between(&self.resampler.layout(&*search.problem().model), self.resampler.model.layout());
        Ok(Some(Refit { owner, search, layout }))
    }
}

/// A layout whose `to_user` turns the working coefficients of `from` into those of `to`. It skips the user's
/// intercept, which would cancel if a predictor's mean dwarfed its spread.
fn between(from: &Layout, to: &Layout) -> Layout {
    let mut layout = from.clone();
    for j in (0..to.n_coefficients()).filter(|&j| to.unit[j] > 0.0) {
        layout.unit[j] = from.unit[j] / to.unit[j];
        layout.origin[j] = (from.origin[j] - to.origin[j]) / to.unit[j];
        layout.center[j] =
            to.intercept.map_or(0.0, |ones| (from.center[j] - to.center[j]) * (to.unit[j] / to.unit[ones]));
    }
    layout
}
