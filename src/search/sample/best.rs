//! The best models that can be reached from a sample: each one's neighbours are weighed until no more get in.

use std::collections::{BTreeSet, HashSet};

use super::plan::Plan;
use super::target::State;
use crate::accumulate::Ranked;
use crate::error::Result;
use crate::threads::Job;

/// At least so many models are kept and expanded, so that the search can cross shallow valleys.
const LEAST_KEPT: usize = 32;
/// The search starts from at most so many models of the sample, evenly spaced, or as many as are wanted.
const SEEDS: usize = 512;
/// A neighbour is fitted if approximate cross-products put it within this of getting in.
const MARGIN: f64 = 2.0;

/// The depths and log weights of `count` models, best first. There is at least one if a seed has a fit.
pub fn best<'a>(
    plan: &Plan,
    fits_exactly: bool,
    seeds: impl ExactSizeIterator<Item = &'a [usize]>,
    count: usize,
    job: &Job,
) -> Result<Vec<(Vec<usize>, f64)>> {
    let gram = plan.gram_unless(fits_exactly);
    let (mut state, mut exact) = (State::new(&plan.target, gram, job), State::new(&plan.target, None, job));
    let (capacity, margin) = (count.max(LEAST_KEPT), if state.is_approximate() { MARGIN } else { 0.0 });
    let trusts_state = !state.is_approximate();
    let (mut kept, mut waiting, mut seen) = (BTreeSet::<Ranked>::new(), BTreeSet::new(), HashSet::new());
    let threshold = |kept: &BTreeSet<Ranked>| {
        kept.last().filter(|_| kept.len() == capacity).map_or(f64::NEG_INFINITY, |worst| worst.log_weight)
    };
    let mut offer = |terms: Vec<usize>,
                     known: Option<f64>,
                     kept: &mut BTreeSet<Ranked>,
                     waiting: &mut BTreeSet<Ranked>| {
        if seen.insert(terms.clone()) {
            let log_weight = known.map_or_else(|| exact.place(&terms).map(|()| exact.log_weight), Ok)?;
            if log_weight > threshold(kept) {
                let model = Ranked { log_weight, terms };
                waiting.insert(model.clone());
                kept.insert(model);
                if kept.len() > capacity
                    && let Some(worst) = kept.pop_last()
                {
                    waiting.remove(&worst);
                }
            }
        }
        job.check()
    };
    let spacing = seeds.len().div_ceil(SEEDS.max(count)).max(1);
    seeds.step_by(spacing).try_for_each(|depths| offer(depths.to_vec(), None, &mut kept, &mut waiting))?;

    let (all, mut near) = (0..state.included.len(), Vec::new());
    while let Some(model) = waiting.pop_first() {
        state.place(&model.terms)?;
        let (shift, least) = (model.log_weight - state.log_weight, threshold(&kept) - margin);
        let mut weigh = |state: &mut State, changed: &[usize]| -> Result<()> {
            let log_weight = state.log_weight_after(changed)? + shift;
            if log_weight > least {
                near.push((
                    log_weight,
                    all.clone().filter(|&term| state.included[term] != changed.contains(&term)).collect(),
                ));
            }
            Ok(())
        };
        if !shift.is_finite() {
            continue;
        }
        for term in all.clone() {
            let changed = if state.included[term] { vec![term] } else { state.lacking(term) };
            weigh(&mut state, &changed)?;
            if state.included[term] {
                continue;
            }
            for &inside in &model.terms {
                // With exact fits, only rivals are worth swapping.
                if gram.is_some()
                    || plan.target.moves.pairs.binary_search(&[inside.min(term), inside.max(term)]).is_ok()
                {
                    weigh(&mut state, &[inside, term])?;
                }
            }
        }
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (log_weight, terms) in near.drain(..) {
            if log_weight > threshold(&kept) - margin {
                offer(terms, trusts_state.then_some(log_weight), &mut kept, &mut waiting)?;
            }
        }
    }
    // Cross-products lose digits, so the weights that are reported come from exact fits.
    let refit =
        |model: Ranked| exact.place(&model.terms).map(|()| Ranked { log_weight: exact.log_weight, ..model });
    let kept = kept.into_iter().map(refit).collect::<Result<BTreeSet<_>>>()?;
    Ok(kept
        .into_iter()
        .filter(|model| model.log_weight.is_finite())
        .take(count)
        .map(|model| (model.terms, model.log_weight))
        .collect())
}
