//! Runs the chains in rounds, until their spread shows each term's importance to be known well enough.
//!
//! A round's work for one chain depends on the `Round` alone, so any thread or process can do it. Where the chains
//! sample an approximation, every few sweeps' model is fitted exactly, for an importance weight w.

use serde::{Deserialize, Serialize};

use super::plan::{Plan, Purpose};
use super::target::State;
use super::trace::{Trace, estimates, mean_and_error, powers};
use crate::error::{Error, Result};
use crate::linalg::add_scaled;
use crate::threads::Job;

pub const CHAINS: usize = 16;
/// The units of progress in a whole run.
pub const STEPS: u64 = 1000;
/// The largest of many errors is about so many standard errors.
const ERRORS_PER_TOLERANCE: f64 = 2.5;
/// The sweeps that are dropped at the start, and after a change of method.
const BURN_IN: usize = 64;
/// Where the chains sample an approximation, a model is fitted exactly after so many sweeps.
const SWEEPS_PER_FIT: usize = 4;
/// The approximation is given up if the importance weights' effective sample size is below this share of the fits.
const LEAST_EFFECTIVE_SHARE: f64 = 0.2;
/// Importance weights are held within this, in logs.
const LARGEST_LOG_RATIO: f64 = 300.0;
/// Two chains are in different modes if some term's importance differs by this much.
const MODE_GAP: f64 = 0.7;
/// The terms whose importances differ by this much make up the jump between those modes.
const JUMP_GAP: f64 = 0.5;
/// A chain that already jumps spends a little time in each mode, which narrows the gaps. So a jump also has each term of
/// a chain's last model that is this many times as important there as in the other chain.
const JUMP_RATIO: f64 = 20.0;
const MOST_JUMPS: usize = 96;
/// After a new jump is found, the eight chains that start from large models start again, so many times for each known
/// mode. A further mode, as likely as those, is then missed with a chance of e^-6.
const RESTARTS_PER_MODE: f64 = 0.75;
/// The search is refused if, after so many sweeps, some term's autocorrelation time seems longer than this.
const LONG_CHAIN: f64 = 8192.0;
const LONGEST_AUTOCORRELATION: f64 = 2000.0;
/// A round is at least and at most these multiples of the sweeps so far.
const LEAST_GROWTH: f64 = 0.125;
const MOST_GROWTH: f64 = 3.0;
/// A round aims at this share of the sweeps that seem to be needed, since the largest of many noisy errors overstates
/// that.
const AIM: f64 = 0.75;

#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    number: u64,
    sweeps: usize,
    /// A model is recorded after so many sweeps.
    spacing: usize,
    /// Whether every weight comes from an exact fit.
    pub fits_exactly: bool,
    pub jumps: Vec<Vec<usize>>,
    /// By chain; none where it starts afresh.
    starts: [Option<Vec<usize>>; CHAINS],
}

impl Round {
    pub fn run(&self, plan: &Plan, number: usize, job: &Job) -> Result<Trace> {
        let state = || State::new(&plan.target, plan.gram_unless(self.fits_exactly), job);
        let start = self.starts[number].clone().map_or_else(|| plan.start(state(), number), Ok)?;
        let all: Vec<usize> = (0..plan.target.moves.ties.len()).collect();
        let mut chain = plan.chain(
            state(),
            &all,
            &self.jumps,
            Purpose::Round,
            self.number * CHAINS as u64 + number as u64,
        );
        chain.state.place(&start)?;
        if !chain.state.log_weight.is_finite() {
            // The approximation allowed a model that has no fit.
            chain.state.place(&plan.start(state(), number)?)?;
        }
        let mut trace = Trace { by_term: [vec![0.0; all.len()], vec![0.0; all.len()]], ..Trace::default() };
        for sweep in 1..=self.sweeps {
            job.check()?;
            chain.sweep()?;
            let (state, mut w) = (&mut chain.state, 1.0);
            if state.is_approximate() && sweep.is_multiple_of(SWEEPS_PER_FIT) {
                w = (state.exact_log_weight()? - state.log_weight - plan.log_ratio)
                    .min(LARGEST_LOG_RATIO)
                    .exp();
                add_scaled(&mut trace.powers, 1.0, &[1.0, w, w * w]);
                for term in all.iter().copied().filter(|&term| state.included[term]) {
                    trace.by_term[0][term] += 1.0;
                    trace.by_term[1][term] += w;
                }
            }
            if sweep.is_multiple_of(self.spacing) && w > 0.0 {
                trace.models.push((state.depths(), w * self.spacing as f64));
            }
        }
        (trace.last, trace.sweeps, trace.probabilities) =
            (chain.state.depths(), self.sweeps as f64, chain.probabilities);
        trace.residuals = chain.residuals;
        (trace.fits, trace.unconverged) = (chain.state.fits.count, chain.state.fits.unconverged);
        Ok(trace)
    }
}

/// New sets of terms by which pairs of chains differ, commonest first, and no more than connect all the chains.
fn differences(traces: &[Trace], known: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut sets = Vec::new();
    for (i, j) in (0..traces.len()).flat_map(|i| (0..i).map(move |j| (i, j))) {
        let (a, b) = (&traces[i], &traces[j]);
        let gap = |term: usize| (a.probabilities[term] - b.probabilities[term]).abs() / a.sweeps;
        let is_own = |term: usize, own: &Trace, other: &Trace| {
            own.probabilities[term] > JUMP_RATIO * other.probabilities[term]
                && own.last.binary_search(&term).is_ok()
        };
        let differs = |&term: &usize| gap(term) > JUMP_GAP || is_own(term, a, b) || is_own(term, b, a);
        let terms: Vec<usize> = (0..a.probabilities.len()).filter(differs).collect();
        let is_jump = terms.len() > 1 && terms.iter().any(|&term| gap(term) > MODE_GAP);
        sets.extend((is_jump && !known.contains(&terms)).then_some((terms, i, j)));
    }
    sets.sort_unstable();
    let mut runs: Vec<_> = sets.chunk_by(|a, b| a.0 == b.0).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
    // Chains that the jumps kept so far connect are in one group.
    let mut groups: Vec<usize> = (0..traces.len()).collect();
    runs.retain(|run| {
        let connects = run.iter().any(|&(_, i, j)| groups[i] != groups[j]);
        for &(_, i, j) in *run {
            let (from, to) = (groups[i], groups[j]);
            groups.iter_mut().filter(|group| **group == from).for_each(|group| *group = to);
        }
        connects
    });
    runs.into_iter().map(|run| run[0].0.clone()).collect()
}

/// The chains once they agree.
pub struct Run {
    pub round: Round,
    pub traces: Vec<Trace>,
    /// By chain and term.
    pub importance: Vec<Vec<f64>>,
    pub sweeps: f64,
    /// The log of the mean importance weight, before `Plan::log_ratio`.
    pub log_mean_ratio: f64,
}

/// Gives every chain's trace for a round.
pub type Runner<'a> = &'a (dyn Fn(&Round) -> Result<Vec<Trace>> + Sync);

/// Records at least `sample_size` models. An importance's error is never put below one of them.
pub fn run(plan: &Plan, tolerance: f64, sample_size: usize, runner: Runner, job: &Job) -> Result<Run> {
    let wanted = ((tolerance / ERRORS_PER_TOLERANCE).powi(2) - (sample_size as f64).powi(-2)).sqrt();
    let fits_exactly = plan.gram.is_none();
    let mut round = Round {
        number: 0,
        sweeps: BURN_IN,
        spacing: BURN_IN,
        fits_exactly,
        jumps: vec![],
        starts: Default::default(),
    };
    let (mut totals, mut is_burn_in, mut steps, mut restarts) = (Vec::<Trace>::new(), true, 0, 0);
    loop {
        let traces = runner(&round)?;
        (round.number, round.starts) =
            (round.number + 1, std::array::from_fn(|chain| Some(traces[chain].last.clone())));
        let mut jumps = differences(&traces, &round.jumps);
        jumps.truncate(MOST_JUMPS - round.jumps.len());
        totals.resize(CHAINS, Trace::default());
        totals.iter_mut().zip(traces).for_each(|(total, trace)| total.extend(trace));
        let [fits, weight, squares] = powers(&totals);
        let is_poor = !is_burn_in && fits > 0.0 && weight * weight <= LEAST_EFFECTIVE_SHARE * fits * squares;
        if !jumps.is_empty() {
            restarts = (RESTARTS_PER_MODE * (round.jumps.len() + jumps.len() + 1) as f64) as usize;
        }
        if is_poor || restarts > 0 {
            // Where there are two modes there may be more, so the chains from large models start again.
            restarts = restarts.saturating_sub(1);
            round.starts.iter_mut().skip(1).step_by(2).for_each(|start| *start = None);
            round.jumps.extend(jumps);
            (round.fits_exactly, round.sweeps, is_burn_in) = (round.fits_exactly || is_poor, BURN_IN, true);
            totals.clear();
            continue;
        }

        let (per_record, records) =
            (if fits > 0.0 { SWEEPS_PER_FIT } else { 1 }, sample_size.div_ceil(CHAINS));
        let least = (per_record * records) as f64;
        let (sweeps, share) = if std::mem::take(&mut is_burn_in) {
            totals.clear();
            // A short round finds a poor approximation early.
            (if fits > 0.0 { least / MOST_GROWTH } else { least }, 0.0)
        } else {
            let (importance, done) = (estimates(&totals), totals[0].sweeps);
            let error = mean_and_error(&importance)[1].iter().copied().fold(0.0, f64::max);
            let needed = least.max(done * (error / wanted).powi(2));
            if needed <= done {
                let log_mean_ratio = if fits > 0.0 { (weight / fits).ln() } else { 0.0 };
                return Ok(Run { round, traces: totals, importance, sweeps: done, log_mean_ratio });
            }
            // Independent draws of a term would have a variance of at most 1 / 4.
            if done >= LONG_CHAIN && 4.0 * error * error * done * CHAINS as f64 > LONGEST_AUTOCORRELATION {
                return Err(Error::Refused(format!(
                    "the sampled search's chains disagree: after {done:.0} sweeps each, some importance is uncertain by {error:.2}. Some terms may matter only together, or rival one another: `keep` or drop those, lower `max_size`, or use search=\"exact\" on fewer terms"
                )));
            }
            ((least.max(AIM * needed) - done).clamp(LEAST_GROWTH * done, MOST_GROWTH * done), done / needed)
        };
        round.spacing = per_record * (sweeps / least).max(1.0) as usize;
        round.sweeps = (sweeps as usize).next_multiple_of(round.spacing);
        let reached = steps.max((share * STEPS as f64) as u64);
        job.advance(reached - std::mem::replace(&mut steps, reached));
    }
}
