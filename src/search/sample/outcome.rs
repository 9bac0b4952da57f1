//! From the chains to a weighted list of models, which stands for all the candidates.
//!
//! The recorded models are thinned to the sample's size. Their weights are then raked (Deming and Stephan 1940), so
//! that each term has the importance that all the sweeps gave it. Every average comes from exact fits of that one
//! list, and so they agree with each other as an exact search's do.

use std::collections::{BTreeMap, BTreeSet};

use super::best::best;
use super::drawn::{Drawn, members, thin};
use super::plan::Plan;
use super::rare::{LEAST_IMPORTANCE, represent_rare_terms};
use super::rounds::{CHAINS, Round, Run};
use super::trace::mean_and_error;
use crate::accumulate::{Tally, Weighted};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::model::Skip;
use crate::threads::Job;

const RAKING_PASSES: usize = 20;
/// No importance is taken to be nearer to 1.
const MOST_IMPORTANCE: f64 = 1.0 - 1e-12;

pub struct Outcome {
    /// The list, whose weights are scaled to add up to the best model's.
    pub models: Vec<Weighted>,
    pub tally: Tally,
    /// Monte Carlo standard errors: by term id, and by the user's coefficient.
    pub importance_errors: Vec<f64>,
    pub param_errors: Vec<f64>,
    /// The share of the weight on models of the largest size allowed.
    pub share_at_limit: f64,
    /// As in `Run`.
    pub round: Round,
    pub sweeps: f64,
    pub log_mean_ratio: f64,
}

/// Adjusts the weights so that they add up to 1, and each term has its `importance`.
fn rake(sample: &mut [Drawn], importance: &[f64]) {
    let (members, mut weights) =
        (members(sample, importance.len()), sample.iter().map(|model| model.weight).collect::<Vec<_>>());
    for pass in 0..=RAKING_PASSES {
        let sum: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= sum);
        if pass == RAKING_PASSES {
            break;
        }
        let mut total = 1.0;
        for (members, &wanted) in members.iter().zip(importance) {
            let with: f64 = members.iter().map(|&at| weights[at]).sum();
            if with > 0.0 && with < MOST_IMPORTANCE * total && members.len() < weights.len() {
                let ratio = wanted / (1.0 - wanted) * (total - with) / with;
                members.iter().for_each(|&at| weights[at] *= ratio);
                total += (ratio - 1.0) * with;
            }
        }
    }
    sample.iter_mut().zip(weights).for_each(|(model, weight)| model.weight = weight);
}

impl Outcome {
    pub fn new(plan: &Plan, run: Run, sample_size: usize, job: &Job) -> Result<Self> {
        let (problem, per_model) = (&*plan.target.problem, (sample_size as f64).recip());
        let (space, layout) = (&problem.space, problem.model.layout());
        let [mut importance, mut errors] = mean_and_error(&run.importance);
        let thinned = run
            .traces
            .iter()
            .enumerate()
            .map(|(chain, trace)| thin(chain, &trace.models, sample_size / CHAINS));
        let mut sample: Vec<Drawn> = thinned.flatten().collect();
        let seeds = sample.iter().map(|model| &model.depths[..]);
        let top = best(plan, run.round.fits_exactly, seeds, 1, job)?.swap_remove(0);

        let mut tally = Tally::new(space.n_columns);
        represent_rare_terms(plan, &run, &mut sample, &mut importance, &top.0, per_model, job)?;
        importance.iter_mut().for_each(|value| {
            *value = if *value < 0.0 { per_model } else { value.clamp(LEAST_IMPORTANCE, MOST_IMPORTANCE) }
        });
        rake(&mut sample, &importance);
        sample.retain(|model| model.weight > 0.0);

        let weighted =
            |model: &Drawn| Weighted { depths: model.depths.clone(), log_weight: top.1 + model.weight.ln() };
        let tallies = job.map(0..CHAINS, |_, chain| {
            let (mut sink, mut fitter, mut columns) =
                (problem.average_sink(), problem.fitter(job), Vec::new());
            for model in sample.iter().filter(|model| model.chain == chain).map(weighted) {
                job.check()?;
                problem.fit_into(
                    &mut *fitter,
                    &model.depths,
                    Some(model.log_weight),
                    &mut columns,
                    &mut sink,
                )?;
            }
            Ok(sink.tally)
        })?;
        // Each chain's log weight, and by column its mean over the models that have it, and their share.
        let by_column = |tally: &Tally| {
            (0..space.n_columns)
                .map(|j| (tally.moments.scaled(j).0, tally.moments.log_importance(j).exp()))
                .collect()
        };
        let parts: Vec<(f64, Vec<(f64, f64)>)> =
            tallies.iter().map(|tally| (tally.moments.log_total(), by_column(tally))).collect();
        tally = tallies.into_iter().fold(tally, Tally::merge);
        tally.best = (top.1, space.ids(&top.0));

        // A coefficient is its importance times its scaled average, and each chain has its own error in both.
        let scaled: Vec<f64> = (0..space.n_columns)
            .map(|j| tally.moments.scaled(j).0)
            .map(|mean| if mean.is_nan() { 0.0 } else { mean })
            .collect();
        let deviations = |chain: usize| {
            let ((log_weight, columns), importance) = (&parts[chain], &run.importance[chain]);
            let share = CHAINS as f64 * (log_weight - tally.moments.log_total()).exp();
            let own = |(&(mean, with), overall): (&(f64, f64), &f64)| {
                if with > 0.0 { share * with * (mean - overall) } else { 0.0 }
            };
            let mut deviations: Vec<f64> = columns.iter().zip(&scaled).map(own).collect();
            for (term, &importance) in space.terms.iter().zip(importance) {
                add_scaled(&mut deviations[term.columns.clone()], importance, &scaled[term.columns.clone()]);
            }
            layout.direction_to_user(&mut deviations);
            deviations
        };
        let [_, mut param_errors] = mean_and_error(&(0..CHAINS).map(deviations).collect::<Vec<_>>());
        for (j, error) in param_errors.iter_mut().enumerate() {
            let size = tally.moments.scaled(j).1.sqrt().hypot(scaled[j]) * layout.unit[j];
            *error = error.hypot(if size.is_nan() { 0.0 } else { per_model * size });
        }
        errors.iter_mut().for_each(|error| *error = error.hypot(per_model));
        let mut importance_errors = errors.clone();
        space.terms.iter().zip(errors).for_each(|(term, error)| importance_errors[term.id] = error);

        note_skipped(plan, &run, &mut tally);
        let at_limit = sample.iter().filter(|model| model.depths.len() == space.rules.max_size);
        Ok(Self {
            share_at_limit: at_limit.map(|model| model.weight).sum(),
            models: sample.iter().map(weighted).collect(),
            tally,
            importance_errors,
            param_errors,
            round: run.round,
            sweeps: run.sweeps,
            log_mean_ratio: run.log_mean_ratio,
        })
    }
}

/// Counts some of the candidates that have no fit: an unconverged one from each chain that met any, and a
/// rank-deficient one for each dependency that a candidate can have. The unconverged fits' share of all the fits is
/// taken as their weight.
fn note_skipped(plan: &Plan, run: &Run, tally: &mut Tally) {
    let (problem, ties) = (&plan.target.problem, &plan.target.moves.ties);
    let (space, fits) = (&problem.space, run.traces.iter().map(|trace| trace.fits).sum::<f64>());
    let mut examples = BTreeMap::new();
    for (count, example) in run.traces.iter().map(|trace| &trace.unconverged).filter(|failed| failed.0 > 0.0)
    {
        examples.insert(BTreeSet::from_iter(example.iter().copied()), Skip::NotConverged);
        tally.add_unconverged(tally.moments.log_total() + (count / fits).ln());
    }
    for entries in &problem.collinearity.dependencies {
        let has = |depth: &usize| entries.iter().any(|entry| space.terms[*depth].columns.contains(&entry.0));
        let with_margins = |depth: usize| ties[depth].margins.iter().copied().chain([depth]);
        let depths: BTreeSet<usize> = (0..space.terms.len()).filter(has).flat_map(with_margins).collect();
        let are_compatible =
            depths.iter().flat_map(|&term| &ties[term].excludes).all(|other| !depths.contains(other));
        if are_compatible && depths.len() <= space.rules.max_size {
            examples.insert(depths, Skip::RankDeficient);
        }
    }
    for (depths, reason) in examples {
        tally.skipped.add(reason, 1.0, &space.ids(&Vec::from_iter(depths)));
    }
}
