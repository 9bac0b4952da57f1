//! The sink that keeps the models of most weight, in a heap whose worst member is the threshold for branch
//! and bound.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::sink::{Needs, Scores, Sink};

/// A bound and a fit round differently, so the shared threshold is lowered by this much of its size.
const MARGIN: f64 = 1e-9;

/// Sorts best first. Ties go to fewer terms and then to earlier ones, so that the order is unique.
#[derive(Clone, PartialEq)]
pub struct Ranked {
    pub log_weight: f64,
    pub loglik: f64,
    /// Term ids, ascending.
    pub terms: Vec<usize>,
}

impl Eq for Ranked {}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_weight = other.log_weight.total_cmp(&self.log_weight);
        by_weight.then_with(|| (self.terms.len(), &self.terms).cmp(&(other.terms.len(), &other.terms)))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Best {
    capacity: usize,
    /// The worst is on top.
    heap: BinaryHeap<Ranked>,
}

impl Best {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, heap: BinaryHeap::new() }
    }

    /// The log weight below which no model gets in.
    pub fn threshold(&self) -> f64 {
        let worst = self.heap.peek().filter(|_| self.heap.len() >= self.capacity);
        worst.map_or(f64::NEG_INFINITY, |worst| worst.log_weight)
    }

    pub fn add(&mut self, model: Ranked) {
        self.heap.push(model);
        if self.heap.len() > self.capacity {
            self.heap.pop();
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        other.heap.into_iter().for_each(|model| self.add(model));
        self
    }

    pub fn into_sorted(self) -> Vec<Ranked> {
        let mut models = self.heap.into_vec();
        models.sort_unstable();
        models
    }
}

pub struct RankingSink<'a> {
    pub best: Best,
    /// The highest threshold in any shard, as the bits of an f64. Sharing it changes the work done, not the
    /// result.
    pub threshold: &'a AtomicU64,
}

impl Sink for RankingSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        let shared = self.threshold();
        for (subset, (&log_weight, &loglik)) in models.log_weights.iter().zip(models.logliks).enumerate() {
            if log_weight > shared && log_weight >= self.best.threshold() {
                self.best.add(Ranked { log_weight, loglik, terms: models.space.ids(&models.depths(subset)) });
            }
        }
        let raise =
            |bits| (self.best.threshold() > f64::from_bits(bits)).then(|| self.best.threshold().to_bits());
        let _ = self.threshold.fetch_update(Relaxed, Relaxed, raise);
    }

    fn threshold(&self) -> f64 {
        let threshold = f64::from_bits(self.threshold.load(Relaxed));
        threshold - MARGIN * (1.0 + threshold.abs())
    }
}
