//! What an average reports: its moments, its best model, and counts of what went wrong.

use serde::{Deserialize, Serialize};

use super::moments::Moments;
use crate::linalg::log_add;
use crate::model::Skip;

/// The bits of `Tally::divergence`: an estimate can tend to +inf, or to -inf.
pub const UP: u8 = 1;
pub const DOWN: u8 = 2;

/// By `Skip`: how many models, and the term ids of the smallest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Skipped(pub [(f64, Vec<usize>); 4]);

impl Skipped {
    pub fn add(&mut self, reason: Skip, count: f64, example: &[usize]) {
        self.add_at(reason as usize, count, example);
    }

    fn add_at(&mut self, reason: usize, count: f64, example: &[usize]) {
        let (total, smallest) = &mut self.0[reason];
        if count > 0.0 && (*total == 0.0 || example.len() < smallest.len()) {
            example.clone_into(smallest);
        }
        *total += count;
    }

    pub fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .enumerate()
            .for_each(|(reason, (count, example))| self.add_at(reason, *count, example));
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|skipped| skipped.0 == 0.0)
    }

    /// How many candidates cannot be fitted to these data at all, as against those that did not converge.
    pub fn n_impossible(&self) -> f64 {
        self.0[..Skip::NotConverged as usize].iter().map(|skipped| skipped.0).sum()
    }
}

/// Everything that an average reports.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub moments: Moments,
    pub skipped: Skipped,
    /// The log of a bound on the total weight of the models that did not converge.
    pub log_unconverged: f64,
    /// How many models have fitted means at the end of their range.
    pub n_on_edge: f64,
    /// By column: whether it can diverge `UP`, `DOWN` or both, in some model.
    pub divergence: Vec<u8>,
    /// The best model's log weight and term ids.
    pub best: (f64, Vec<usize>),
}

impl Tally {
    pub fn new(n_columns: usize) -> Self {
        let (moments, best) = (Moments::new(n_columns), (f64::NEG_INFINITY, Vec::new()));
        let (skipped, divergence) = (Skipped::default(), vec![0; n_columns]);
        Self { moments, skipped, log_unconverged: f64::NEG_INFINITY, n_on_edge: 0.0, divergence, best }
    }

    /// Whether some model has an infinite estimate.
    pub fn is_separated(&self) -> bool {
        self.divergence.iter().any(|&signs| signs != 0)
    }

    pub fn update_best(&mut self, log_weight: f64, terms: impl FnOnce() -> Vec<usize>) {
        if log_weight > self.best.0 {
            self.best = (log_weight, terms());
        }
    }

    pub fn add_unconverged(&mut self, log_bound: f64) {
        self.log_unconverged = log_add(self.log_unconverged, log_bound);
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.skipped.merge(&other.skipped);
        self.divergence.iter_mut().zip(other.divergence).for_each(|(mine, theirs)| *mine |= theirs);
        self.add_unconverged(other.log_unconverged);
        self.n_on_edge += other.n_on_edge;
        self.update_best(other.best.0, || other.best.1);
        Self { moments: self.moments.merge(other.moments), ..self }
    }
}
