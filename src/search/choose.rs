//! Chooses the search: a walk over all the candidates where that is quick enough, and otherwise a sample.

use std::any::Any;
use std::sync::Arc;

use super::cost::walk_cost;
use super::enumerate::Enumeration;
use super::interface::Search;
use super::problem::Problem;
use super::sample::{MOST_COLUMNS_PER_ROW, Sampler};
use super::settings::{Method, Settings};
use super::weighted_list::WeightedList;
use crate::accumulate::Weighted;
use crate::criterion::Criterion;
use crate::error::{Error, Result};
use crate::model::{Data, Model};
use crate::space::Space;
use crate::threads::Job;

/// A longer walk, in nanoseconds, gives way to a sample unless it was asked for.
const LONGEST_WALK: f64 = 6e10;
/// With more terms, even finding out how much pruning would save takes long.
const MOST_PRUNED_TERMS: usize = 128;

/// The search that these settings call for. `data` is the model's own, and only optimal weights and sandwiches need it.
pub fn plan(
    model: Arc<dyn Model>,
    data: Option<&Data>,
    space: &Space,
    settings: Settings,
    job: &Job,
) -> Result<Arc<dyn Search>> {
    let unpruned = walk_cost(&*model, space, space.count()?, space.n_free_terms());
    let may_prune = settings.prune
        && model.bounds_submodels()
        && (1..=MOST_PRUNED_TERMS).contains(&space.terms.len())
        && space.n_free_terms() > 0;
    let can_sample = space.rules.listed.is_none() && settings.optimal.is_none() && !space.terms.is_empty();
    let longest_walk = match settings.method {
        // No walk is short enough.
        Method::Sample if can_sample => -1.0,
        Method::Auto if can_sample && suits_chains(&*model, space) => LONGEST_WALK,
        _ => settings.most_cost,
    };
    let must_walk = settings.method == Method::Exact || !can_sample;
    let may_walk = unpruned <= longest_walk || may_prune && longest_walk > 0.0;
    if must_walk && !may_walk {
        return Err(Error::TooLong(unpruned));
    }

    let mut problem = Problem::new(model, space, settings.criterion, may_walk, job)?;
    if settings.estimate_c_hat {
        problem = problem.with_estimated_c_hat(job)?;
    }
    let choose = |problem: Arc<Problem>| -> Result<Arc<dyn Search>> {
        if may_walk {
            let mut walk =
                Enumeration::new(problem.clone(), settings.prune && settings.optimal.is_none(), job)?;
            if walk.cost() > LONGEST_WALK {
                walk.allow_for_pruning(longest_walk, job)?;
            }
            if walk.cost() <= longest_walk {
                return Ok(match settings.optimal.zip(data) {
                    Some((optimal, data)) => Arc::new(optimal.weigh(&walk, data, job)?),
                    None => Arc::new(walk),
                });
            } else if must_walk {
                return Err(Error::TooLong(walk.cost()));
            }
        }
        let sampler = Sampler::new(problem, settings.sampling);
        if sampler.cost() > settings.most_cost {
            Err(Error::TooLong(sampler.cost()))
        } else {
            Ok(Arc::new(sampler))
        }
    };
    let problem = Arc::new(problem);
    let Some((kind, data)) = settings.covariance.zip(data) else { return choose(problem) };
    // A sandwich's residuals come from the largest model or, failing that, from the best.
    let why_not_largest = match problem.with_sandwich(kind, data, &problem.space.used_depths(), job)? {
        Ok(problem) => return choose(Arc::new(problem)),
        Err(reason) => reason,
    };
    let plain = choose(problem.clone())?;
    let best = plain.best(1, job)?;
    if best.loglik.is_empty() {
        // The caller will say why no candidate has a score.
        return Ok(plain);
    }
    match problem.with_sandwich(kind, data, &problem.space.depths(&best.included), job)? {
        Ok(problem) => choose(Arc::new(problem)),
        Err(reason) => Err(Error::Refused(format!(
            "cov_type needs the residuals of the largest model or the best one, but the largest {why_not_largest} \
             and the best {reason}: merge or drop the levels or terms at fault, try another link, \
             or use cov_type=\"nonrobust\""
        ))),
    }
}

/// A search of only these models, each with a flag for each term id and with its log weight.
pub fn restricted<'a>(
    search: &dyn Search,
    models: impl Iterator<Item = (&'a [bool], f64)>,
) -> Arc<dyn Search> {
    let problem = search.problem();
    let weighted = |(included, log_weight)| Weighted { depths: problem.space.depths(included), log_weight };
    Arc::new(WeightedList::new(problem.clone(), models.map(weighted).collect(), true))
}

pub fn as_sampler(search: &dyn Search) -> Option<&Sampler> {
    (search as &dyn Any).downcast_ref()
}

/// A search for the best of the same candidates under another criterion, and without their prior.
pub fn rescored(search: &dyn Search, criterion: Criterion, job: &Job) -> Result<Arc<dyn Search>> {
    match as_sampler(search) {
        Some(sampler) => sampler.rescored(criterion, job),
        None => {
            Ok(Arc::new(Enumeration::new(Arc::new(search.problem().rescored(criterion, false)), false, job)?))
        }
    }
}

/// A list that stands for the candidates under the square roots of that criterion's weights. With `by_term`, it
/// also stands for those with each term. Less is pruned under those weights, so chains may draw it even after an
/// exact search. A walk of more than `most_cost` nanoseconds is refused.
pub fn root_sample(
    search: &dyn Search,
    criterion: Criterion,
    by_term: bool,
    most_cost: f64,
    job: &Job,
) -> Result<Arc<dyn Search>> {
    let by_chains =
        |seed| Ok(Arc::new(Sampler::root_sample(search.problem(), criterion, seed, job)?) as Arc<dyn Search>);
    if let Some(sampler) = as_sampler(search) {
        return by_chains(sampler.sampling.seed);
    }
    let (problem, longest_walk) = (search.problem(), LONGEST_WALK.max(search.cost()));
    let can_sample = problem.space.rules.listed.is_none() && suits_chains(&*problem.model, &problem.space);
    let limit = if can_sample { longest_walk } else { most_cost };
    let mut walk = Enumeration::new(Arc::new(problem.rescored(criterion, false)), true, job)?.for_sample();
    if walk.cost() > LONGEST_WALK {
        walk.allow_for_pruning(limit, job)?;
    }
    if walk.cost() <= limit {
        Ok(Arc::new(walk.systematic_sample(by_term, job)?))
    } else if can_sample {
        by_chains(0)
    } else {
        Err(Error::TooLong(walk.cost()))
    }
}

/// Whether even the widest candidate leaves enough residuals for the chains to move freely.
fn suits_chains(model: &dyn Model, space: &Space) -> bool {
    space.widest_model() as f64 <= MOST_COLUMNS_PER_ROW * model.nobs()
}
