//! The total weight of all the candidates, by Chib's (1995) method.
//!
//! The best model's share of it is a product over blocks of terms: the probability that a block agrees with that
//! model, given that the earlier blocks do. Each factor comes from a chain in which the earlier blocks are held. It is
//! the mean chance that a Gibbs pass over the block would bring it to agree, which varies only as far as the terms
//! depend on each other. So blocks can be long.

use super::outcome::Outcome;
use super::plan::{Plan, Purpose};
use super::rounds::CHAINS;
use super::target::State;
use crate::error::Result;
use crate::linalg::log_add;
use crate::threads::Job;

/// A block grows while the effective sample size of a pilot chain's chances is at least this share of its sweeps.
const LEAST_EFFECTIVE_SHARE: f64 = 0.5;
const PILOT_SWEEPS: usize = 48;
const BURN_IN: usize = 8;
/// The fewest sweeps of a block's chain.
const LEAST_SWEEPS: usize = 128;
/// All the blocks together take this share of the main run's sweeps.
const EFFORT: f64 = 0.25;
/// On cross-products, where sweeps are cheap, each block tries at least so many single changes.
const LEAST_CHANGES: usize = 80_000;

/// The log of the chance that Gibbs's rule, applied to each of `terms` in turn, makes the first of them as `wanted`;
/// then the first two, and so on. The state ends where it began.
fn log_chances(state: &mut State, terms: &[usize], wanted: &[bool]) -> Result<Vec<f64>> {
    let (mut logs, mut changed) = (vec![f64::NEG_INFINITY; terms.len()], Vec::new());
    let (first, mut sum) = (state.log_weight, 0.0);
    for (log, &term) in logs.iter_mut().zip(terms) {
        let other = state.log_weight_after(&[term])?;
        let both = log_add(state.log_weight, other);
        if state.included[term] != wanted[term] {
            if other == f64::NEG_INFINITY {
                break;
            }
            state.change(&[term], other);
            changed.push(term);
        }
        sum += state.log_weight - both;
        *log = sum;
    }
    state.change(&changed, first);
    Ok(logs)
}

/// The log of the total weight.
pub fn log_total(plan: &Plan, outcome: &Outcome, job: &Job) -> Result<f64> {
    let (space, (log_best, ids)) = (&plan.target.problem.space, &outcome.tally.best);
    let in_best: Vec<bool> = space.terms.iter().map(|term| ids.contains(&term.id)).collect();
    let agreement = |&term: &usize| {
        let importance = outcome.tally.moments.log_importance(space.terms[term].columns.start).exp();
        if in_best[term] { importance } else { 1.0 - importance }
    };
    // The least certain terms come first, as they are the dearest to sample.
    let mut order: Vec<usize> = (0..in_best.len()).collect();
    let best: Vec<usize> = order.iter().copied().filter(|&term| in_best[term]).collect();
    order.sort_by(|a, b| agreement(a).total_cmp(&agreement(b)));

    let gram = plan.gram_unless(outcome.round.fits_exactly);
    let at_best = || {
        let mut state = State::new(&plan.target, gram, job);
        state.place(&best).map(|()| state)
    };
    // Runs a chain with the terms before `start` held, and gives `note` its state after each sweep that counts.
    let run = |start: usize, sweeps: usize, purpose, note: &mut dyn FnMut(&mut State) -> Result<()>| {
        let mut chain = plan.chain(at_best()?, &order[start..], &outcome.round.jumps, purpose, start as u64);
        (0..BURN_IN + sweeps).try_for_each(|sweep| {
            job.check().and_then(|()| chain.sweep())?;
            if sweep < BURN_IN { Ok(()) } else { note(&mut chain.state) }
        })
    };

    let mut edges = vec![0];
    while let Some(&start) = edges.last().filter(|&&start| start < order.len()) {
        // By the block's length, the logs of the sums of the chance and of its square.
        let mut sums = vec![[f64::NEG_INFINITY; 2]; order.len() - start];
        run(start, PILOT_SWEEPS, Purpose::Pilot, &mut |state| {
            for (sums, log) in sums.iter_mut().zip(log_chances(state, &order[start..], &in_best)?) {
                *sums = [log_add(sums[0], log), log_add(sums[1], 2.0 * log)];
            }
            Ok(())
        })?;
        let is_steady = |[sum, squares]: &&[f64; 2]| {
            (2.0 * sum - squares).exp() >= LEAST_EFFECTIVE_SHARE * PILOT_SWEEPS as f64
        };
        edges.push(start + sums.iter().take_while(is_steady).count().max(1));
    }

    let sweeps = LEAST_SWEEPS
        .max((EFFORT * outcome.sweeps * CHAINS as f64) as usize / edges.len())
        .max(gram.map_or(0, |_| LEAST_CHANGES / order.len()));
    let log_shares = job.map(edges.windows(2), |_, edge| {
        let block = &order[edge[0]..edge[1]];
        let log_chance =
            |state: &mut State| -> Result<f64> { Ok(log_chances(state, block, &in_best)?[block.len() - 1]) };
        let mut log_sum = f64::NEG_INFINITY;
        run(edge[0], sweeps, Purpose::Total, &mut |state| {
            log_chance(state).map(|log| log_sum = log_add(log_sum, log))
        })?;
        if log_sum == f64::NEG_INFINITY {
            // The start counts, so that the share is never 0.
            log_sum = log_chance(&mut at_best()?)?;
        }
        Ok(log_sum - (sweeps as f64).ln())
    })?;
    let state = at_best()?;
    let log_best = if state.is_approximate() {
        state.log_weight + plan.log_ratio + outcome.log_mean_ratio
    } else {
        *log_best
    };
    Ok(log_best - log_shares.iter().sum::<f64>())
}
