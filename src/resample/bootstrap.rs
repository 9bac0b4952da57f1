//! The bootstrap of a model average: each replicate refits and reweighs every candidate.
//!
//! Small linear problems run side by side, with a replicate in each lane. The others each get a search of
//! their own.

use std::ops::Range;

use super::schemes::Resampler;
use crate::error::{Error, Result};
use crate::model::Layout;
use crate::model::linear::lanes::{LaneWalk, LikelihoodRatio};
use crate::model::linear::steps::{Lanes, factor_len, remove_roots};
use crate::model::linear::subtree::within_range;
use crate::scorer::Scorer;
use crate::search::{LEAST_LANE_LOG_WEIGHT, Settings};
use crate::simd::{Simd, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// Replicates in one task on the lanes: a whole number of packs at any width.
const LANE_TASK: usize = 32;

/// By column, in the user's coordinates.
pub struct Replicate {
    pub params: Vec<f64>,
    pub scaled: Vec<f64>,
    pub importance: Vec<f64>,
    /// The best model's term ids.
    pub best: Vec<usize>,
}

impl Replicate {
    fn new(
        layout: &Layout,
        mut params: Vec<f64>,
        mut scaled: Vec<f64>,
        importance: Vec<f64>,
        best: Vec<usize>,
    ) -> Self {
        layout.to_user(&mut params);
        layout.to_user(&mut scaled);
        if let Some(ones) = layout.intercept {
            // Every model has the intercept, so its scaled average is its full one.
            scaled[ones] = params[ones];
        }
        Self { params, scaled, importance, best }
    }
}

pub struct Bootstrap<'a> {
    pub resampler: &'a Resampler,
    pub space: &'a Space,
    pub settings: Settings,
    /// How many candidates cannot be fitted to the original data. A replicate with more, as after losing a
    /// level of a factor, fails.
    pub n_impossible: f64,
    /// A replicate also fails if its unconverged models could outweigh the others by more than this log
    /// ratio.
    pub log_tolerated: f64,
}

impl Bootstrap<'_> {
    /// A result for each replicate, or None where it failed.
    pub fn run(&self, replicates: Range<usize>, job: &Job) -> Result<Vec<Option<Replicate>>> {
        let on_lanes = self.resampler.model.takes_subtrees()
            && self.settings.allows_side_by_side(self.space)
            && self.resampler.has_fixed_size()
            && self.n_impossible == 0.0;
        let size = if on_lanes { LANE_TASK } else { 1 };
        let done = job.map(replicates.clone().step_by(size), |_, first| {
            let task = first..replicates.end.min(first + size);
            let mut results: Vec<_> = task.clone().map(|_| None).collect();
            if on_lanes {
                with_simd!(simd => self.on_lanes(simd, first, &mut results, job))?;
            }
            for (result, replicate) in results.iter_mut().zip(task).filter(|(result, _)| result.is_none()) {
                *result = match self.run_one(replicate, job) {
                    Err(Error::PerfectFit(_) | Error::Refused(_)) => None,
                    other => other?,
                };
            }
            job.advance(results.len() as u64);
            Ok(results)
        });
        Ok(done?.into_iter().flatten().collect())
    }

    fn run_one(&self, replicate: usize, job: &Job) -> Result<Option<Replicate>> {
        let Some(search) = self.resampler.search(replicate, self.space, self.settings, job)? else {
            return Ok(None);
        };
        let (problem, tally) = (search.problem(), search.average(0..search.n_shards(), job, &|| ())?);
        let (moments, columns) = (&tally.moments, 0..self.space.n_columns);

        let in_doubt = tally.log_unconverged - moments.log_total() > self.log_tolerated;
        let lost_models =
            tally.skipped.n_impossible() > self.n_impossible || !moments.log_total().is_finite();
        if tally.is_separated()
            || in_doubt
            || lost_models
            || self.settings.optimal.is_none() && problem.is_saturated(&tally)
        {
            return Ok(None);
        }
        let scaled = columns.clone().map(|j| moments.scaled(j).0).collect();
        let importance = columns.map(|j| moments.log_importance(j).exp()).collect();
        let layout = self.resampler.layout(&*problem.model);
        Ok(Some(Replicate::new(&layout, moments.mean(), scaled, importance, tally.best.1)))
    }

    /// Fills the results of the replicates that are regular enough for the lanes.
    #[inline(always)]
    fn on_lanes<S: Simd>(
        &self,
        simd: S,
        first: usize,
        results: &mut [Option<Replicate>],
        job: &Job,
    ) -> Result<()> {
        let (space, p, width) = (self.space, self.space.n_columns, Lanes::<S>::LEN);
        let (zero, columns) = (Lanes::splat(simd, 0.0), space.all_columns());
        let (mut sums, mut factor) = (vec![zero; 2 + p], Vec::new());
        let mut walk = LaneWalk::<S, false>::new(simd, space, job);

        for (pack, results) in results.chunks_mut(width).enumerate() {
            let (mut entries, mut members) = (vec![1.0; factor_len(p) * width], Vec::new());
            for lane in 0..results.len() {
                let Some(model) = self.resampler.model(first + pack * width + lane, job)? else { continue };
                let scorer = Scorer::new(self.settings.criterion, model.nobs(), model.layout().n_nuisance());
                let in_range =
                    within_range(&scorer, space.terms.iter(), space.kept.len(), p) && !scorer.is_saturated(p);
                if let Some(triangle) = model.design().regular_triangle(&columns, job).filter(|_| in_range) {
                    let mut slots = entries[lane..].iter_mut().step_by(width);
                    for i in 0..=p {
                        (i..=p).zip(&mut slots).for_each(|(j, slot)| *slot = triangle.column(j)[i]);
                    }
                    members.push((lane, model, scorer));
                }
            }
            let Some((_, _, scorer)) = members.first() else { continue };
            factor.clear();
            for entry in entries.chunks_exact(width) {
                factor.push(Lanes::load(simd, entry));
            }
            remove_roots(p, &mut factor);
            walk.by_size.clear();
            for k in space.kept.len()..=p {
                walk.by_size
                    .push([zero + (scorer.penalty(space.kept.len()) - scorer.penalty(k)).exp(), zero]);
            }
            let likelihood = LikelihoodRatio::power(factor[factor_len(p) - 1], scorer.n);
            walk.run(likelihood, &factor, &mut sums);
            job.check()?;

            for (lane, model, _) in members {
                let total = sums[0].lane(lane);
                let (mut params, mut importance) = (vec![0.0; p], vec![1.0; p]);
                columns
                    .iter()
                    .zip(sums[2..].iter().rev())
                    .for_each(|(&j, sum)| params[j] = sum.lane(lane) / total);
                let mut lightest = total;
                for (term, masses) in space.terms.iter().zip(&walk.masses) {
                    importance[term.columns.clone()].fill((masses[0].lane(lane) / total).min(1.0));
                    lightest = lightest.min(masses[0].lane(lane));
                }
                // Where rules bar the largest model, all the others may lie below the cutoff.
                if lightest.ln() > LEAST_LANE_LOG_WEIGHT {
                    let scaled = params.iter().zip(&importance).map(|(full, share)| full / share).collect();
                    let id = walk.best_id.lane(lane) as u64;
                    let best: Vec<_> = (0..space.terms.len()).filter(|depth| id >> depth & 1 == 1).collect();
                    let layout = self.resampler.layout(&*model);
                    results[lane] =
                        Some(Replicate::new(&layout, params, scaled, importance, space.ids(&best)));
                }
            }
        }
        Ok(())
    }
}
