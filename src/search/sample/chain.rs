//! One Markov chain over the candidates.
//!
//! Every move proposes that a set of terms enter or leave, and would propose the same set to go back. One that
//! multiplies the weight by e is made with probability e (1 - e / 10) if e < 1, and else 1 - 1 / (10 e). That keeps
//! detailed balance, moves nearly as often as Metropolis's rule, and unlike it never cycles. A sweep tries
//!
//! 1. each term alone, noting its probability e / (1 + e) given the others (Rao-Blackwellisation);
//! 2. for a term that rules tie to a few others, a Gibbs draw of them all in place of step 1. If there are too many, step
//!    1 is followed by a change of the term with some of its *margins*, the terms that it needs;
//! 3. swaps of *rivals* (terms that are correlated or exclude each other), and of random pairs;
//! 4. the *jumps*: sets of terms by which chains were found to differ.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::moves::LARGEST_BLOCK;
use super::target::State;
use crate::error::Result;

/// How often a move between models of equal weight is refused.
const REFUSED: f64 = 0.1;
/// A swap is tried only if the model with neither term is this far below both, in logs. Otherwise single
/// changes lead there as well.
const VALLEY: f64 = 2.0;
/// Random swaps for each term, and the same at a limit on size, where single changes are barred.
const SWAPS_PER_TERM: f64 = 0.125;
const SWAPS_PER_TERM_AT_LIMIT: f64 = 2.0;
/// A change in log weight beyond this is certain to be made or refused.
const CERTAIN: f64 = 700.0;

pub struct Chain<'a> {
    pub state: State<'a>,
    rng: ChaCha8Rng,
    /// The terms that may change, in the order tried.
    pub order: Vec<usize>,
    is_free: Vec<bool>,
    jumps: &'a [Vec<usize>],
    /// By term: the sum of its conditional probabilities.
    pub probabilities: Vec<f64>,
    /// By term: the sums of its residuals, 0 or 1 less that probability, and of their squares.
    pub residuals: [Vec<f64>; 2],
    /// Scratch space: the terms of a move, and the free terms outside and inside the model.
    terms: Vec<usize>,
    sides: [Vec<usize>; 2],
}

impl<'a> Chain<'a> {
    /// Each `stream` is independent of the others.
    pub fn new(state: State<'a>, free: &[usize], jumps: &'a [Vec<usize>], seed: u64, stream: u64) -> Self {
        let (mut rng, mut order, count) =
            (ChaCha8Rng::seed_from_u64(seed), free.to_vec(), state.included.len());
        rng.set_stream(stream);
        order.shuffle(&mut rng);
        let (mut is_free, (terms, sides)) = (vec![false; count], Default::default());
        free.iter().for_each(|&term| is_free[term] = true);
        let (probabilities, residuals) = (vec![0.0; count], [vec![0.0; count], vec![0.0; count]]);
        Self { state, rng, order, is_free, jumps, probabilities, residuals, terms, sides }
    }

    #[inline]
    fn record(&mut self, term: usize, was_included: bool, probability: f64) {
        let residual = f64::from(was_included) - probability;
        self.probabilities[term] += probability;
        self.residuals[0][term] += residual;
        self.residuals[1][term] += residual * residual;
    }

    /// Makes the change with the right probability, and returns the ratio of the weights.
    #[inline(always)]
    fn decide(&mut self, terms: &[usize], log_weight: f64) -> f64 {
        if log_weight == f64::NEG_INFINITY {
            return 0.0;
        }
        let ratio = (log_weight - self.state.log_weight).clamp(-CERTAIN, CERTAIN).exp();
        let probability = if ratio < 1.0 { ratio * (1.0 - REFUSED * ratio) } else { 1.0 - REFUSED / ratio };
        if self.rng.random::<f64>() < probability {
            self.state.change(terms, log_weight);
        }
        ratio
    }

    fn try_together(&mut self, terms: &[usize]) -> Result<()> {
        if terms.iter().all(|&term| self.is_free[term]) {
            let log_weight = self.state.log_weight_after(terms)?;
            self.decide(terms, log_weight);
        }
        Ok(())
    }

    /// Returns whether the term that is `inside` gave way to the other.
    fn try_swap(&mut self, inside: usize, outside: usize) -> Result<bool> {
        let floor = self.state.log_weight_after(&[inside])? + VALLEY;
        if floor < self.state.log_weight {
            let log_weight = self.state.log_weight_after(&[inside, outside])?;
            if floor < log_weight {
                self.decide(&[inside, outside], log_weight);
            }
        }
        Ok(self.state.included[outside])
    }

    /// Draws the `block`'s terms given all the others, by Gibbs's rule, and returns the probability of `term`.
    fn redraw(&mut self, term: usize, block: &[usize]) -> Result<f64> {
        let (mut terms, mut log_weights) =
            (std::mem::take(&mut self.terms), [self.state.log_weight; 1 << LARGEST_BLOCK]);
        let free = || block.iter().copied().filter(|&other| self.is_free[other]).enumerate();
        let list = |subset: usize, terms: &mut Vec<usize>| {
            terms.clear();
            terms.extend(free().filter(|(bit, _)| subset >> bit & 1 == 1).map(|(_, other)| other));
        };
        let log_weights = &mut log_weights[..1 << free().count()];
        for (subset, log_weight) in log_weights.iter_mut().enumerate().skip(1) {
            list(subset, &mut terms);
            *log_weight = self.state.log_weight_after(&terms)?;
        }
        let highest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let own = free().find(|&(_, other)| other == term).map_or(0, |(bit, _)| 1 << bit);
        let (mut total, mut with, mut drawn) = (0.0, 0.0, 0);
        for (subset, log_weight) in
            log_weights.iter().enumerate().filter(|(_, log_weight)| log_weight.is_finite())
        {
            let weight = (log_weight - highest).max(-CERTAIN).exp();
            total += weight;
            with += weight * f64::from(self.state.included[term] != (subset & own != 0));
            drawn = if self.rng.random::<f64>() * total < weight { subset } else { drawn };
        }
        list(drawn, &mut terms);
        self.state.change(&terms, log_weights[drawn]);
        self.terms = terms;
        Ok(with / total)
    }

    pub fn sweep(&mut self) -> Result<()> {
        let (moves, rules) = (&self.state.target.moves, &self.state.target.problem.space.rules);
        for at in 0..self.order.len() {
            let term = self.order[at];
            let (ties, was_included) = (&moves.ties[term], self.state.included[term]);
            if !ties.block.is_empty() {
                let probability = self.redraw(term, &ties.block)?;
                self.record(term, was_included, probability);
                continue;
            }
            let log_weight = self.state.log_weight_after(&[term])?;
            let ratio = self.decide(&[term], log_weight);
            self.record(term, was_included, if was_included { 1.0 } else { ratio } / (1.0 + ratio));

            if let margins @ [_, ..] = &ties.margins[..] {
                // All the margins, or a random half.
                let mut terms = std::mem::take(&mut self.terms);
                let takes_all = self.rng.random_ratio(1, 4);
                terms.clear();
                terms.extend(margins.iter().filter(|_| takes_all || self.rng.random()).chain([&term]));
                if terms.len() > 1 {
                    self.try_together(&terms)?;
                }
                self.terms = terms;
            }
        }
        for &[a, b] in &moves.pairs {
            match (self.state.included[a], self.state.included[b]) {
                _ if !(self.is_free[a] && self.is_free[b]) => false,
                (true, false) => self.try_swap(a, b)?,
                (false, true) => self.try_swap(b, a)?,
                _ => false,
            };
        }

        let size = self.state.size();
        let is_at_limit = size == rules.max_size || size == rules.min_size;
        self.sides.iter_mut().for_each(Vec::clear);
        self.order.iter().for_each(|&term| self.sides[usize::from(self.state.included[term])].push(term));
        let per_term = if is_at_limit { SWAPS_PER_TERM_AT_LIMIT } else { SWAPS_PER_TERM };
        let can_swap = !self.sides.iter().any(Vec::is_empty);
        let swaps = if can_swap { (per_term * self.order.len() as f64).ceil() as usize } else { 0 };
        for _ in 0..swaps {
            let [i, j] = [0, 1].map(|side| self.rng.random_range(0..self.sides[side].len()));
            let (outside, inside) = (self.sides[0][i], self.sides[1][j]);
            if self.try_swap(inside, outside)? {
                (self.sides[0][i], self.sides[1][j]) = (inside, outside);
            }
        }
        self.jumps.iter().try_for_each(|terms| self.try_together(terms))
    }
}
