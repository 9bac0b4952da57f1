//! From the chains to a weighted list of models, which stands for all the candidates.
//!
//! The recorded models are thinned to the sample's size. Their weights are then raked (Deming and Stephan 1940), so
//! that each term has the importance that all the sweeps gave it. Every average comes from exact fits of that one
//! list, and so they agree with each other as an exact search's do.

use super::best::best;
use super::plan::Plan;
use super::rounds::{CHAINS, Round, Run};
use super::target::State;
use super::trace::mean_and_error;
use crate::accumulate::{AverageSink, Tally, Weighted};
use crate::error::Result;
use crate::linalg::{add_scaled, log_add};
use crate::model::Skip;
use crate::threads::Job;

/// A term that is in fewer models of the list than the first number gets up to the second added.
const MEMBERS: [usize; 2] = [256, 1024];
/// All those added are at most this share of the list, or as many as take so many nanoseconds to fit.
const MOST_ADDED: f64 = 0.5;
const ADDED_COST: f64 = 2e7;
const RAKING_PASSES: usize = 20;
/// No importance is taken to be nearer to 0 or to 1.
const LEAST_IMPORTANCE: f64 = 1e-250;
const MOST_IMPORTANCE: f64 = 1.0 - 1e-12;

pub struct Outcome {
    /// Their weights add up to that of the best model.
    pub models: Vec<Weighted>,
    pub tally: Tally,
    /// Monte Carlo standard errors: by term id, and by the user's coefficient.
    pub importance_errors: Vec<f64>,
    pub param_errors: Vec<f64>,
    /// The share of the weight on models of the largest size allowed.
    pub share_at_limit: f64,
    pub round: Round,
    pub sweeps: f64,
    pub log_mean_ratio: f64,
}

struct Drawn {
    chain: usize,
    depths: Vec<usize>,
    weight: f64,
}

/// At most `size` of one chain's models by systematic sampling, with repeats merged.
fn thin(chain: usize, models: &[(Vec<usize>, f64)], size: usize) -> Vec<Drawn> {
    let step = models.iter().map(|model| model.1).sum::<f64>() / size as f64;
    let (mut drawn, mut reached) = (Vec::new(), 0.5);
    for (depths, weight) in models {
        reached += weight / step;
        let weight = if models.len() <= size { *weight } else { step * reached.floor() };
        reached = reached.fract();
        drawn.extend((weight > 0.0).then(|| Drawn { chain, depths: depths.clone(), weight }));
    }
    drawn.sort_by(|a, b| a.depths.cmp(&b.depths));
    drawn.dedup_by(|later, first| {
        first.weight += if later.depths == first.depths { later.weight } else { 0.0 };
        later.depths == first.depths
    });
    drawn
}

fn members(sample: &[Drawn], n_terms: usize) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); n_terms];
    sample
        .iter()
        .enumerate()
        .for_each(|(at, model)| model.depths.iter().for_each(|&term| members[term].push(at)));
    members
}

/// Also makes the weights add up to 1.
fn rake(sample: &mut [Drawn], importance: &[f64]) {
    let (members, mut weights) =
        (members(sample, importance.len()), sample.iter().map(|model| model.weight).collect::<Vec<_>>());
    for pass in 0..=RAKING_PASSES {
        let sum: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= sum);
        let mut total = 1.0;
        for (members, &wanted) in members.iter().zip(importance).filter(|_| pass < RAKING_PASSES) {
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

/// Adds models with the terms that were seldom drawn. Each is a drawn model into which the term is forced, weighted
/// by what that does to its weight. Those weights also give the importance of a term that the chains never offered.
fn represent_rare_terms(
    plan: &Plan,
    sample: &mut Vec<Drawn>,
    importance: &mut [f64],
    best: &[usize],
    per_model: f64,
    job: &Job,
) -> Result<()> {
    let (rules, drawn) = (&plan.target.problem.space.rules, sample.len());
    let (total, members) =
        (sample.iter().map(|model| model.weight).sum::<f64>(), members(sample, importance.len()));
    let is_rare =
        |term: &usize| members[*term].len() < MEMBERS[0] && importance[*term] < MEMBERS[0] as f64 * per_model;
    let rare: Vec<usize> = (0..importance.len()).filter(is_rare).collect();
    let most_added = (MOST_ADDED / per_model).max(ADDED_COST / plan.target.problem.model_cost());
    let count = (most_added as usize / rare.len().max(1)).clamp(1, MEMBERS[1]);
    let bases = thin(
        0,
        &sample.iter().map(|model| (model.depths.clone(), model.weight)).collect::<Vec<_>>(),
        count.min(drawn),
    );
    let mut state = State::new(&plan.target, None, job);
    let log_bases = bases
        .iter()
        .map(|base| state.place(&base.depths).map(|()| state.log_weight))
        .collect::<Result<Vec<_>>>()?;
    state.place(best)?;
    let log_best = state.log_weight;

    for term in rare {
        let mut forced = Vec::new();
        for (i, (base, log_base)) in bases.iter().zip(&log_bases).enumerate() {
            job.check()?;
            // At a limit on size, a different term gives way each time.
            let others = base.depths.iter().copied().cycle().skip(i).take(base.depths.len());
            let Some(depths) = plan.target.moves.forcing(term, others, rules.max_size) else { break };
            state.place(&depths)?;
            let log_weight = state.log_weight - log_base + (base.weight / total).ln();
            forced.extend(
                (depths.len() >= rules.min_size && log_weight.is_finite()).then_some((depths, log_weight)),
            );
        }
        // The term may depend on those that it was put with.
        let order: Vec<usize> = [term].iter().chain(best).copied().chain(0..importance.len()).collect();
        if forced.is_empty() && state.grow(&order, best.len().max(1))? && state.included[term] {
            forced.push((state.depths(), state.log_weight - log_best));
        }
        let log_sum = forced.iter().fold(f64::NEG_INFINITY, |sum, model| log_add(sum, model.1));
        if importance[term] <= 0.0 {
            importance[term] = log_sum.exp().min(per_model);
        }
        // They share the term's weight with the drawn ones, by their numbers.
        let (share, own) =
            (forced.len() as f64 / (forced.len() + members[term].len()) as f64, &members[term]);
        own.iter().for_each(|&at| sample[at].weight *= 1.0 - share);
        let weight = total * importance[term].max(LEAST_IMPORTANCE) * share;
        for (i, (depths, log_weight)) in forced.into_iter().enumerate() {
            sample.push(Drawn {
                chain: (term + i) % CHAINS,
                depths,
                weight: weight * (log_weight - log_sum).exp(),
            });
        }
    }
    Ok(())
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
        represent_rare_terms(plan, &mut sample, &mut importance, &top.0, per_model, job)?;
        importance.iter_mut().for_each(|value| {
            *value = if *value < 0.0 { per_model } else { value.clamp(LEAST_IMPORTANCE, MOST_IMPORTANCE) }
        });
        rake(&mut sample, &importance);
        sample.retain(|model| model.weight > 0.0);

        let weighted =
            |model: &Drawn| Weighted { depths: model.depths.clone(), log_weight: top.1 + model.weight.ln() };
        let tallies = job.map(0..CHAINS, |_, chain| {
            let (mut sink, mut fitter, mut columns) =
                (AverageSink::new(&*problem.model, problem.scorer.c_hat()), problem.fitter(job), Vec::new());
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

/// Counts the unconverged fits that the chains met, with their share of all the fits as their weight, and a
/// rank-deficient model for each dependency that a candidate can have.
fn note_skipped(plan: &Plan, run: &Run, tally: &mut Tally) {
    let problem = &plan.target.problem;
    let (space, fits) = (&problem.space, run.traces.iter().map(|trace| trace.fits).sum::<f64>());
    for (count, example) in run.traces.iter().map(|trace| &trace.unconverged).filter(|failed| failed.0 > 0.0)
    {
        tally.skipped.add(Skip::NotConverged as usize, *count, &space.ids(example));
        tally.add_unconverged(tally.moments.log_total() + (count / fits).ln());
    }
    for entries in &problem.collinearity.dependencies {
        let has = |depth: &usize| entries.iter().any(|entry| space.terms[*depth].columns.contains(&entry.0));
        let depths: Vec<usize> = (0..space.terms.len()).filter(has).collect();
        let are_compatible = depths
            .iter()
            .all(|&term| plan.target.moves.ties[term].excludes.iter().all(|other| !depths.contains(other)));
        if are_compatible && depths.len() <= space.rules.max_size {
            tally.skipped.add(Skip::RankDeficient as usize, 1.0, &space.ids(&depths));
        }
    }
}
