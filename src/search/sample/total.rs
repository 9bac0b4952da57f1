//! The total weight of all the candidates, by Chib's (1995) method.
//!
//! The best model's share of it is a product over blocks of terms: the probability that a block agrees with that
//! model, given that the earlier blocks do. Each factor comes from a chain in which the earlier blocks are held.

use super::outcome::Outcome;
use super::plan::{Plan, Purpose};
use super::rounds::CHAINS;
use super::target::State;
use crate::error::Result;
use crate::threads::Job;

/// A block ends once its terms, if independent, would agree with at most this probability.
const AGREEMENT: f64 = 0.5;
/// Each block's chain drops the first number of sweeps, and then makes at least the second.
const SWEEPS: [usize; 2] = [16, 256];
/// All the blocks together take this share of the main run's sweeps.
const EFFORT: f64 = 0.5;
/// On cross-products, where sweeps are cheap, each block tries at least so many single changes.
const LEAST_CHANGES: usize = 200_000;

/// Its log.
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
    let (mut edges, mut product) = (vec![0], 1.0);
    for (at, term) in order.iter().enumerate() {
        product *= agreement(term);
        if product <= AGREEMENT || at + 1 == order.len() {
            edges.push(at + 1);
            product = 1.0;
        }
    }

    let gram = plan.gram.as_ref().filter(|_| !outcome.round.fits_exactly);
    let at_best = || {
        let mut state = State::new(&plan.target, gram, job);
        state.place(&best).map(|()| state)
    };
    let sweeps = SWEEPS[1]
        .max((EFFORT * outcome.sweeps * CHAINS as f64) as usize / edges.len())
        .max(gram.map_or(0, |_| LEAST_CHANGES / order.len()));
    let log_shares = job.map(edges.windows(2), |number, block| {
        let mut chain =
            plan.chain(at_best()?, &order[block[0]..], &outcome.round.jumps, Purpose::Total, number as u64);
        // The start counts, so that the share is never 0.
        let mut agreed = 1.0;
        for sweep in 0..SWEEPS[0] + sweeps {
            job.check().and_then(|()| chain.sweep())?;
            let agrees =
                order[block[0]..block[1]].iter().all(|&term| chain.state.included[term] == in_best[term]);
            agreed += f64::from(agrees && sweep >= SWEEPS[0]);
        }
        Ok((agreed / (sweeps + 1) as f64).ln())
    })?;
    let state = at_best()?;
    let log_best = if state.is_approximate() {
        state.log_weight + plan.log_ratio + outcome.log_mean_ratio
    } else {
        *log_best
    };
    Ok(log_best - log_shares.iter().sum::<f64>())
}
