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
use crate::linalg::add_multiple;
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

type Chunk<S> = Pack<S, 2>;

/// e^x, and 0 where x is -inf or NaN.
#[inline(always)]
fn exp_or_zero<S: Simd>(logs: Chunk<S>) -> Chunk<S> {
    logs.gt(f64::NEG_INFINITY).select(logs.exp(), 0.0)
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

    #[inline(always)]
    fn add_roots<S: Simd>(&mut self, simd: S, models: &Scores) {
        let (width, mut lowest) = (Chunk::<S>::LEN, Chunk::splat(simd, f64::INFINITY));
        for chunk in models.log_weights.chunks(width) {
            lowest = lowest.min(-Chunk::load_or(simd, chunk, f64::NEG_INFINITY));
        }
        let scale = -0.5 * lowest.smallest();
        self.roots.resize(models.log_weights.len(), 0.0);
        for (roots, chunk) in self.roots.chunks_mut(width).zip(models.log_weights.chunks(width)) {
            exp_or_zero(Chunk::load_or(simd, chunk, 0.0).mul_add(0.5, -scale)).store(roots);
        }
        // The upper half of the subsets have the last term. Adding it to the lower half sums that term out.
        for (bit, &depth) in models.open.iter().enumerate().rev() {
            let ((without, with), mut sum) =
                (self.roots[..2 << bit].split_at_mut(1 << bit), lowest.constant(0.0));
            for chunk in with.chunks(width) {
                sum += Chunk::load_or(simd, chunk, 0.0);
            }
            self.by_depth[depth].add(Mass::from_log(scale + sum.sum().ln()));
            add_multiple(simd, without, 1.0, with);
        }
        let total = Mass::from_log(scale + self.roots[0].ln());
        self.total.add(total);
        models.chosen.iter().for_each(|&depth| self.by_depth[depth].add(total));
    }

    /// Normalises a sample's weights, and adjusts them so that each term has its exact share.
    pub fn rake(&self, sample: &mut [Weighted]) {
        sample.iter_mut().for_each(|model| model.log_weight -= self.total.log());
        let shares = self.by_depth.iter().map(|mass| (mass.log() - self.total.log()).exp());
        let mut has_term = vec![vec![false; sample.len()]; self.by_depth.len()];
        for (at, model) in sample.iter().enumerate() {
            model.depths.iter().for_each(|&depth| has_term[depth][at] = true);
        }
        let terms: Vec<_> = shares.zip(has_term).filter(|(share, _)| RAKED_SHARES.contains(share)).collect();
        let weights: Vec<f64> = sample.iter().map(|model| model.log_weight.exp()).collect();
        let mut factors = vec![1.0; sample.len()];
        for (share, has_term) in terms.iter().cycle().take(RAKING_SWEEPS * terms.len()) {
            let mut sums = [0.0; 2];
            for ((weight, factor), &has) in weights.iter().zip(&factors).zip(has_term) {
                let has = f64::from(has);
                sums = [sums[0] + (1.0 - has) * weight * factor, sums[1] + has * weight * factor];
            }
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
        with_simd!(simd => self.add_roots(simd, models));
    }
}

/// The second walk's sink, which draws the models.
pub struct SystematicSink {
    /// The log of the r_m from which p_m is 1: for any model, and for one with each term.
    certain: f64,
    certain_by_depth: Vec<f64>,
    /// The fractional part of the running sum of p_m.
    position: f64,
    /// Scratch space for `certain`, by model.
    certain_by_model: Vec<f64>,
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
            certain_by_model: Vec::new(),
            drawn: Vec::new(),
        }
    }

    #[inline(always)]
    fn draw<S: Simd>(&mut self, simd: S, models: &Scores) {
        let (certain, width) = (&mut self.certain_by_model, Chunk::<S>::LEN);
        certain.resize(models.log_weights.len(), 0.0);
        certain[0] =
            models.chosen.iter().map(|&depth| self.certain_by_depth[depth]).fold(self.certain, f64::min);
        for (bit, own) in models.open.iter().map(|&depth| self.certain_by_depth[depth]).enumerate() {
            let (without, with) = certain.split_at_mut(1 << bit);
            for (with, &without) in with.iter_mut().zip(&*without) {
                *with = if own < without { own } else { without };
            }
        }
        for (chunk, (log_weights, certain)) in
            models.log_weights.chunks(width).zip(certain.chunks(width)).enumerate()
        {
            let log_roots = Chunk::load_or(simd, log_weights, f64::NEG_INFINITY) * 0.5;
            let logs = log_roots - Chunk::load_or(simd, certain, 0.0);
            let logs = logs.gt(0.0).select(logs.constant(0.0), logs);
            let probabilities = exp_or_zero(logs);
            let end = self.position + probabilities.sum();
            if end < 1.0 {
                self.position = end;
                continue;
            }
            for lane in 0..log_weights.len() {
                self.position += probabilities.lane(lane);
                if self.position >= 1.0 {
                    self.position -= 1.0;
                    let depths = models.depths(chunk * width + lane).collect();
                    self.drawn.push(Weighted { depths, log_weight: log_roots.lane(lane) - logs.lane(lane) });
                }
            }
        }
    }
}

impl Sink for SystematicSink {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        with_simd!(simd => self.draw(simd, models));
    }
}
