//! A systematic sample of the models, with probabilities proportional to r_m, the square roots of their
//! weights.
//!
//! A first walk totals r_m over all the models, and over those with each term. In a second, a model's
//! inclusion probability is p_m = min(1, size r_m / T), where T is the least of the totals that it counts in.
//! So the sample represents the models with any term, however light they are. A model is drawn whenever the
//! running sum of p_m passes a whole number, and gets the Horvitz-Thompson weight r_m / p_m. Raking
//! (iterative proportional fitting) then gives each term its exact share.

use super::mass::Mass;
use super::sink::{Needs, Scores, Sink};
use crate::simd::{Pack, Simd, with_simd};

/// Terms with a share outside this range are not raked, since few sampled models would bear the adjustment.
const RAKED_SHARES: std::ops::Range<f64> = 0.01..0.998;
const RAKING_SWEEPS: usize = 4;

/// A model, by the depths of its terms, with a weight that was given to it.
#[derive(Clone)]
pub struct Weighted {
    pub depths: Vec<usize>,
    pub log_weight: f64,
}

/// Replaces each x by e^(`scale` x + `shift`), which is 0 where x is -inf.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, values: &mut [f64], scale: f64, shift: f64) {
    for chunk in values.chunks_mut(Pack::<S, 2>::LEN) {
        let logs = Pack::<S, 2>::load_or(simd, chunk, 0.0);
        logs.gt(f64::NEG_INFINITY).select(logs.mul_add(scale, shift).exp(), 0.0).store(chunk);
    }
}

/// The first walk's sink: the totals of r_m.
pub struct RootWeightTotals {
    total: Mass,
    by_depth: Vec<Mass>,
    roots: Vec<f64>,
}

impl RootWeightTotals {
    pub fn new(n_terms: usize) -> Self {
        Self { total: Mass::ZERO, by_depth: vec![Mass::ZERO; n_terms], roots: Vec::new() }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.total.add(other.total);
        self.by_depth.iter_mut().zip(other.by_depth).for_each(|(mine, theirs)| mine.add(theirs));
        self
    }

    /// Normalises a sample's weights, and adjusts them so that each term has its exact share.
    pub fn rake(&self, sample: &mut [Weighted]) {
        sample.iter_mut().for_each(|model| model.log_weight -= self.total.log());
        let shares = self.by_depth.iter().map(|mass| (mass.log() - self.total.log()).exp()).enumerate();
        let with_term = |(depth, share): (usize, f64)| {
            (share, sample.iter().map(|model| model.depths.binary_search(&depth).is_ok()).collect::<Vec<_>>())
        };
        let terms: Vec<_> = shares.filter(|(_, share)| RAKED_SHARES.contains(share)).map(with_term).collect();
        let weights: Vec<f64> = sample.iter().map(|model| model.log_weight.exp()).collect();
        let mut factors = vec![1.0; sample.len()];
        for (share, has_term) in terms.iter().cycle().take(RAKING_SWEEPS * terms.len()) {
            let mut sums = [0.0; 2];
            (0..sample.len()).for_each(|m| sums[usize::from(has_term[m])] += weights[m] * factors[m]);
            let changes = [(1.0 - share) / sums[0], share / sums[1]];
            if changes.iter().all(|change| change.is_finite()) {
                factors
                    .iter_mut()
                    .zip(has_term)
                    .for_each(|(factor, &has)| *factor *= changes[usize::from(has)]);
            }
        }
        sample.iter_mut().zip(factors).for_each(|(model, factor)| model.log_weight += f64::ln(factor));
    }
}

impl Sink for RootWeightTotals {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        let scale = 0.5 * models.log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        models.log_weights.clone_into(&mut self.roots);
        with_simd!(simd => exponentiate(simd, &mut self.roots, 0.5, -scale));
        // The upper half of the subsets have the last term. Adding it to the lower half sums that term out.
        for (bit, &depth) in models.open.iter().enumerate().rev() {
            let (without, with) = self.roots[..2 << bit].split_at_mut(1 << bit);
            self.by_depth[depth].add(Mass::from_log(scale + with.iter().sum::<f64>().ln()));
            without.iter_mut().zip(with).for_each(|(sum, root)| *sum += *root);
        }
        let total = Mass::from_log(scale + self.roots[0].ln());
        self.total.add(total);
        models.chosen.iter().for_each(|&depth| self.by_depth[depth].add(total));
    }
}

/// The second walk's sink, which draws the models.
pub struct SystematicSink {
    /// The log of the r_m from which p_m is 1: for any model, and for one with each term.
    certain: f64,
    certain_by_depth: Vec<f64>,
    /// The fractional part of the running sum of p_m.
    position: f64,
    log_probabilities: Vec<f64>,
    probabilities: Vec<f64>,
    pub drawn: Vec<Weighted>,
}

impl SystematicSink {
    /// Draws about `size` models in all and, with `by_term`, as many for each term. An infinite size takes
    /// every model. `start` is from 0 to 1.
    pub fn new(totals: &RootWeightTotals, size: f64, by_term: bool, start: f64) -> Self {
        let certain = |mass: &Mass| (if by_term { mass.log() } else { totals.total.log() }) - size.ln();
        Self {
            certain: certain(&totals.total),
            certain_by_depth: totals.by_depth.iter().map(certain).collect(),
            position: start,
            log_probabilities: Vec::new(),
            probabilities: Vec::new(),
            drawn: Vec::new(),
        }
    }
}

impl Sink for SystematicSink {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        let logs = &mut self.log_probabilities;
        logs.clear();
        logs.push(
            models.chosen.iter().map(|&depth| self.certain_by_depth[depth]).fold(self.certain, f64::min),
        );
        for (bit, &depth) in models.open.iter().enumerate() {
            logs.extend_from_within(..);
            logs[1 << bit..]
                .iter_mut()
                .for_each(|certain| *certain = certain.min(self.certain_by_depth[depth]));
        }
        for (log, &log_weight) in logs.iter_mut().zip(models.log_weights) {
            *log = if log_weight.is_finite() { (0.5 * log_weight - *log).min(0.0) } else { log_weight };
        }
        logs.clone_into(&mut self.probabilities);
        with_simd!(simd => exponentiate(simd, &mut self.probabilities, 1.0, 0.0));
        for (subset, probability) in self.probabilities.iter().enumerate() {
            self.position += probability;
            if self.position >= 1.0 {
                self.position -= 1.0;
                let log_weight = 0.5 * models.log_weights[subset] - logs[subset];
                self.drawn.push(Weighted { depths: models.depths(subset).collect(), log_weight });
            }
        }
    }
}
