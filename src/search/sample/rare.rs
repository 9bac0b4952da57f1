//! Models for the terms that the chains seldom drew, whose coefficients would otherwise rest on a handful.
//!
//! A rare term gets chains of its own, in which it is held. With too many rare terms for that, it is forced into
//! drawn models instead, each weighted by what that does to its weight. A model can then come from several of
//! these samples, so its weight is divided by their total density (the balance heuristic of Veach and Guibas 1995).

use super::drawn::{Drawn, members, thin};
use super::plan::{Plan, Purpose};
use super::rounds::{CHAINS, Run};
use super::target::State;
use crate::error::Result;
use crate::linalg::log_add;
use crate::threads::Job;

/// A term is rare if it is in fewer models of the list than this.
const FEW_MEMBERS: usize = 256;
/// The most models that are added for one term.
const MOST_ADDED_MEMBERS: usize = 1024;
/// All those added are at most this share of the list, or as many as take so many nanoseconds to fit.
const MOST_ADDED: f64 = 0.5;
const ADDED_COST: f64 = 2e7;
/// The rare terms' chains together make at most this share of the main run's sweeps.
const EFFORT: f64 = 0.5;
/// The sweeps that are dropped at a chain's start.
const BURN_IN: usize = 4;
/// A chain is not worth running for fewer sweeps.
const LEAST_SWEEPS: usize = 16;
/// Forced models always count a little, so that their term has an estimate.
const LEAST_TRUST: f64 = 1e-6;
/// No importance is taken to be nearer to 0.
pub const LEAST_IMPORTANCE: f64 = 1e-250;

/// The depths of a model's terms, and its log weight.
type Weighed = (Vec<usize>, f64);

/// The `bases` with `term` forced in. Each base comes with the log of its share of the sample over its own weight, so
/// that the weights of the results add up to about the term's importance.
fn forced_into(bases: &[Weighed], term: usize, state: &mut State, job: &Job) -> Result<Vec<Weighed>> {
    let (rules, mut forced) = (&state.target.problem.space.rules, Vec::new());
    for (i, (base, log_ratio)) in bases.iter().enumerate() {
        job.check()?;
        // At a limit on size, a different term gives way each time.
        let others = base.iter().copied().cycle().skip(i).take(base.len());
        let Some(depths) = state.target.moves.forcing(term, others, rules.max_size) else { break };
        state.place(&depths)?;
        let log_weight = state.log_weight + log_ratio;
        forced.extend(
            (depths.len() >= rules.min_size && log_weight.is_finite()).then_some((depths, log_weight)),
        );
    }
    Ok(forced)
}

/// The models of chains in which `term` is held, with their importance weights. The `starts` share the `sweeps`.
fn held(
    plan: &Plan,
    run: &Run,
    term: usize,
    starts: &[Drawn],
    sweeps: usize,
    job: &Job,
) -> Result<Vec<Weighed>> {
    let state = State::new(&plan.target, plan.gram_unless(run.round.fits_exactly), job);
    let others: Vec<usize> = (0..state.included.len()).filter(|&other| other != term).collect();
    let (mut chain, mut models) =
        (plan.chain(state, &others, &run.round.jumps, Purpose::Rare, term as u64), Vec::new());
    for start in starts {
        chain.state.place(&start.depths)?;
        if !chain.state.log_weight.is_finite() {
            continue;
        }
        for sweep in 0..BURN_IN + sweeps / starts.len() {
            job.check().and_then(|()| chain.sweep())?;
            let state = &mut chain.state;
            if sweep >= BURN_IN {
                let log_ratio =
                    if state.is_approximate() { state.exact_log_weight()? - state.log_weight } else { 0.0 };
                models.extend(log_ratio.is_finite().then(|| (state.depths(), log_ratio + start.weight.ln())));
            }
        }
    }
    Ok(models)
}

fn log_sum(models: &[Weighed]) -> f64 {
    models.iter().fold(f64::NEG_INFINITY, |sum, model| log_add(sum, model.1))
}

/// Adds models with the rare terms to `sample`, and gives an importance to each term that the chains never offered.
/// `best` has the depths of the best model's terms, and `per_model` is one model's share of the list.
pub fn represent_rare_terms(
    plan: &Plan,
    run: &Run,
    sample: &mut Vec<Drawn>,
    importance: &mut [f64],
    best: &[usize],
    per_model: f64,
    job: &Job,
) -> Result<()> {
    let (total, members) =
        (sample.iter().map(|model| model.weight).sum::<f64>(), members(sample, importance.len()));
    let is_rare = |term: &usize| {
        members[*term].len() < FEW_MEMBERS && importance[*term] < FEW_MEMBERS as f64 * per_model
    };
    let rare: Vec<usize> = (0..importance.len()).filter(is_rare).collect();
    if rare.is_empty() {
        return Ok(());
    }
    let most_added = (MOST_ADDED / per_model).max(ADDED_COST / plan.target.problem.model_cost());
    let count = (most_added as usize / rare.len()).clamp(1, MOST_ADDED_MEMBERS);
    let sweeps = count.min((EFFORT * run.sweeps) as usize * CHAINS / rare.len());
    let has_chains = sweeps >= LEAST_SWEEPS;

    let drawn: Vec<_> = sample.iter().map(|model| (model.depths.clone(), model.weight)).collect();
    let mut state = State::new(&plan.target, None, job);
    let weigh = |base: Drawn| {
        state.place(&base.depths).map(|()| (base.depths, (base.weight / total).ln() - state.log_weight))
    };
    let bases = thin(0, &drawn, if has_chains { LEAST_SWEEPS } else { count });
    let bases = bases.into_iter().map(weigh).collect::<Result<Vec<_>>>()?;
    state.place(best)?;
    let log_best = state.log_weight;

    let added = job.map(rare.iter(), |_, &term| {
        let mut state = State::new(&plan.target, None, job);
        let mut models = forced_into(&bases, term, &mut state, job)?;
        if models.is_empty() {
            // The term may depend on those that it was put with.
            let order: Vec<usize> = [term].iter().chain(best).copied().chain(0..members.len()).collect();
            if state.grow(&order, best.len().max(1))? && state.included[term] {
                models.push((state.depths(), state.log_weight - log_best));
            }
        }
        let rough_importance = log_sum(&models).exp().min(per_model);
        if let Some(start) = models.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| has_chains) {
            // Drawn models are the better starts, as the term may belong to a mode of its own.
            let mut starts: Vec<_> = members[term].iter().map(|&at| drawn[at].clone()).collect();
            starts.extend(starts.is_empty().then(|| (start.0.clone(), 1.0)));
            let sampled = held(plan, run, term, &thin(0, &starts, sweeps / LEAST_SWEEPS), sweeps, job)?;
            if !sampled.is_empty() {
                return Ok((sampled, rough_importance, 1.0));
            }
        }
        // Forcing cannot reach such a mode, so its models count only as far as they explain the importance.
        let trust = (log_sum(&models).exp() / importance[term].max(LEAST_IMPORTANCE)).clamp(LEAST_TRUST, 1.0);
        Ok((models, rough_importance, trust))
    })?;
    // By term: how many times more densely than by weight its own models sample those that have it.
    let mut densities = vec![0.0; members.len()];
    for (term, (models, rough_importance, trust)) in rare.into_iter().zip(added) {
        if importance[term] <= 0.0 {
            importance[term] = rough_importance;
        }
        // On the scale of the drawn models, each of which counts for `per_model` of the total.
        let (share, log_sum) = (trust * models.len() as f64 * per_model, log_sum(&models));
        densities[term] = share / importance[term].max(LEAST_IMPORTANCE);
        sample.extend(models.into_iter().enumerate().map(|(i, (depths, log_weight))| Drawn {
            chain: (term + i) % CHAINS,
            depths,
            weight: total * share * (log_weight - log_sum).exp(),
        }));
    }
    for model in sample {
        model.weight /= 1.0 + model.depths.iter().map(|&term| densities[term]).sum::<f64>();
    }
    Ok(())
}
