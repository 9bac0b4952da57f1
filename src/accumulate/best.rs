//! The models of most weight.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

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
    pub fn floor(&self) -> f64 {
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
