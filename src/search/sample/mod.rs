//! The sampled search, for more candidates than can be enumerated.
//!
//! Markov chains visit the models in proportion to their weights (`chain`), on cross-products where they can
//! (`sweep`, `plan`). They run until they agree (`rounds`), and leave a weighted list of models (`outcome`), from
//! which every figure comes as in any other search.

mod best;
mod chain;
mod drawn;
mod moves;
mod outcome;
mod plan;
mod rare;
mod rounds;
mod sweep;
mod target;
mod total;
mod trace;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use outcome::Outcome;
pub use plan::MOST_COLUMNS_PER_ROW;
use plan::Plan;
pub use rounds::{CHAINS, Round, Runner, STEPS};
pub use trace::Trace;

use super::interface::Search;
use super::problem::Problem;
use super::weighted_list::WeightedList;
use crate::accumulate::{Batch, Sink, Tally};
use crate::criterion::Criterion;
use crate::error::{Error, Result};
use crate::threads::Job;

/// The list of models has this many over the square of the tolerance, within these limits.
const SAMPLE_SIZE: f64 = 0.2;
const LEAST_SAMPLE_SIZE: f64 = 2048.0;
const MOST_SAMPLE_SIZE: f64 = 65_536.0;
/// The tolerance of a sample by the square roots of the weights.
const ROOT_TOLERANCE: f64 = 0.03;
/// About so many sweeps are needed, over the square of the tolerance.
const SWEEPS: f64 = 1.0;
/// A sweep takes about so many nanoseconds for each term, and so many exact fits.
const TERM_COST: f64 = 100.0;
const FITS_PER_SWEEP: f64 = 0.1;
/// The models that chains visit seldom have more columns than this.
const TYPICAL_WIDTH: usize = 30;

#[derive(Clone, Copy)]
pub struct Sampling {
    /// About the largest error in a term's importance.
    pub tolerance: f64,
    pub seed: u64,
}

pub struct Sampler {
    problem: Arc<Problem>,
    pub sampling: Sampling,
    /// The chains sample the weights raised to this power.
    power: f64,
    plan: OnceLock<Plan>,
    outcome: OnceLock<(Arc<Outcome>, WeightedList)>,
}

impl Sampler {
    pub fn new(problem: Arc<Problem>, sampling: Sampling) -> Self {
        Self { problem, sampling, power: 1.0, plan: OnceLock::new(), outcome: OnceLock::new() }
    }

    fn plan(&self, job: &Job) -> Result<&Plan> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let plan = Plan::new(self.problem.clone(), self.power, self.sampling.seed, job)?;
        Ok(self.plan.get_or_init(|| plan))
    }

    /// These chains' traces for one round.
    pub fn run_chains(&self, round: &Round, chains: Range<usize>, job: &Job) -> Result<Vec<Trace>> {
        let plan = self.plan(job)?;
        job.map(chains, |_, chain| round.run(plan, chain, job))
    }

    /// Samples, unless that has been done. The rounds run on this job's threads unless a `runner` is given.
    pub fn sample(&self, runner: Option<Runner>, job: &Job) -> Result<&Arc<Outcome>> {
        if self.outcome.get().is_none() {
            let (plan, tolerance) = (self.plan(job)?, self.sampling.tolerance);
            let size = ((SAMPLE_SIZE / (tolerance * tolerance)).clamp(LEAST_SAMPLE_SIZE, MOST_SAMPLE_SIZE)
                as usize)
                .next_multiple_of(CHAINS);
            let here = |round: &Round| self.run_chains(round, 0..CHAINS, job);
            let run = rounds::run(plan, tolerance, size, runner.unwrap_or(&here), job)?;
            self.keep(Arc::new(Outcome::new(plan, run, size, job)?));
        }
        self.outcome.get().map(|(outcome, _)| outcome).ok_or(Error::Interrupted)
    }

    fn keep(&self, outcome: Arc<Outcome>) {
        self.outcome.get_or_init(|| {
            (outcome.clone(), WeightedList::new(self.problem.clone(), outcome.models.clone(), false))
        });
    }

    fn list(&self, job: &Job) -> Result<&WeightedList> {
        self.sample(None, job)?;
        self.outcome.get().map(|(_, list)| list).ok_or(Error::Interrupted)
    }

    /// Under another criterion and no prior. It keeps this sample, as the seeds for its best models.
    pub fn rescored(&self, criterion: Criterion, job: &Job) -> Result<Arc<dyn Search>> {
        let other = Self::new(Arc::new(self.problem.rescored(criterion, false)), self.sampling);
        other.keep(self.sample(None, job)?.clone());
        Ok(Arc::new(other))
    }

    /// A list by the square roots of another criterion's weights, which add up to 1.
    pub fn root_sample(
        problem: &Problem,
        criterion: Criterion,
        seed: u64,
        job: &Job,
    ) -> Result<WeightedList> {
        let sampling = Sampling { tolerance: ROOT_TOLERANCE, seed };
        let other = Self { power: 0.5, ..Self::new(Arc::new(problem.rescored(criterion, false)), sampling) };
        let outcome = other.sample(None, job)?;
        let mut models = outcome.models.clone();
        models.iter_mut().for_each(|model| model.log_weight -= outcome.tally.best.0);
        Ok(WeightedList::new(other.problem.clone(), models, false))
    }

    /// The log of the total weight of all the candidates.
    pub fn log_total(&self, job: &Job) -> Result<f64> {
        total::log_total(self.plan(job)?, self.sample(None, job)?, job)
    }
}

impl Search for Sampler {
    fn problem(&self) -> &Arc<Problem> {
        &self.problem
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn cost(&self) -> f64 {
        let (terms, fit) = (
            self.problem.space.terms.len() as f64,
            self.problem.model.cost(self.problem.space.widest_model().min(TYPICAL_WIDTH) as f64),
        );
        SWEEPS / self.sampling.tolerance.powi(2) * (TERM_COST * terms + FITS_PER_SWEEP * fit)
    }

    fn n_shards(&self) -> usize {
        1
    }

    fn n_models(&self, _: usize) -> f64 {
        self.outcome.get().map_or(MOST_SAMPLE_SIZE, |(_, list)| list.n_models(0))
    }

    fn visit(&self, shard: usize, sink: &mut dyn Sink, job: &Job) -> Result<()> {
        self.list(job)?.visit(shard, sink, job)
    }

    fn divided(&self, size: f64, most: usize, job: &Job) -> Result<Arc<dyn Search>> {
        self.list(job)?.divided(size, most, job)
    }

    fn average(&self, _: Range<usize>, job: &Job, _: &(dyn Fn() + Sync)) -> Result<Tally> {
        Ok(self.sample(None, job)?.tally.clone())
    }

    fn best(&self, count: usize, job: &Job) -> Result<Batch> {
        let (outcome, Problem { space, scorer, .. }) = (self.sample(None, job)?, &*self.problem);
        let found = space
            .depths(&(0..space.terms.len()).map(|id| outcome.tally.best.1.contains(&id)).collect::<Vec<_>>());
        let seeds: Vec<&[usize]> =
            [&found[..]].into_iter().chain(outcome.models.iter().map(|model| &model.depths[..])).collect();
        let mut batch = Batch { n_terms: space.terms.len(), ..Batch::default() };
        for (depths, log_weight) in
            best::best(self.plan(job)?, outcome.round.fits_exactly, seeds.into_iter(), count, job)?
        {
            let loglik = (log_weight - scorer.log_weight(0.0, space, &depths)) / scorer.per_loglik();
            batch.push_ranked(scorer, space, &depths, loglik, log_weight);
        }
        Ok(batch)
    }
}
