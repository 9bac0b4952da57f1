//! The sink that keeps the models of most weight. The worst of those is the threshold for branch and bound.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::sink::{Needs, Scores, Sink};

/// A bound and a fit round differently, so the shared threshold is lowered by this much of its size.
const MARGIN: f64 = 1e-9;

/// Sorts best first. Ties go to fewer terms and then to earlier ones, so that the order is unique.
#[derive(Clone, PartialEq)]
pub struct Ranked {
    pub log_weight: f64,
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

/// A model whose terms' ids, in any order, are a range of `Best::ids`.
struct Entry {
    log_weight: f64,
    loglik: f64,
    ids: Range<usize>,
}

pub struct Best {
    capacity: usize,
    entries: Vec<Entry>,
    ids: Vec<u32>,
    /// The log weight below which no model gets in.
    threshold: f64,
}

impl Best {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Vec::new(), ids: Vec::new(), threshold: f64::NEG_INFINITY }
    }

    /// The order of `Ranked`.
    #[inline]
    fn compare(ids: &[u32], a: &Entry, b: &Entry) -> Ordering {
        let ranked = |entry: &Entry| {
            let mut terms: Vec<usize> = ids[entry.ids.clone()].iter().map(|&id| id as usize).collect();
            terms.sort_unstable();
            Ranked { log_weight: entry.log_weight, terms }
        };
        b.log_weight.total_cmp(&a.log_weight).then_with(|| ranked(a).cmp(&ranked(b)))
    }

    fn push(&mut self, log_weight: f64, loglik: f64, ids: impl Iterator<Item = u32>) {
        let start = self.ids.len();
        self.ids.extend(ids);
        self.entries.push(Entry { log_weight, loglik, ids: start..self.ids.len() });
    }

    /// Drops the surplus, once it is large enough that doing so takes constant time for each model.
    fn trim(&mut self) {
        let surplus = if self.threshold == f64::NEG_INFINITY { 0 } else { self.capacity / 2 + 1 };
        if self.capacity > 0 && self.entries.len() >= self.capacity.saturating_add(surplus) {
            let (ids, mut entries) = (std::mem::take(&mut self.ids), std::mem::take(&mut self.entries));
            let (_, worst, _) =
                entries.select_nth_unstable_by(self.capacity - 1, |a, b| Self::compare(&ids, a, b));
            self.threshold = worst.log_weight;
            for entry in entries.drain(..self.capacity) {
                self.push(entry.log_weight, entry.loglik, ids[entry.ids].iter().copied());
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.threshold = self.threshold.max(other.threshold);
        for entry in other.entries {
            if entry.log_weight >= self.threshold {
                self.push(entry.log_weight, entry.loglik, other.ids[entry.ids].iter().copied());
            }
        }
        self.trim();
        self
    }

    /// Raises a threshold that shards share, held as the bits of an f64.
    pub fn share_threshold(&self, shared: &AtomicU64) {
        let raise = |bits| (self.threshold > f64::from_bits(bits)).then(|| self.threshold.to_bits());
        let _ = shared.fetch_update(Relaxed, Relaxed, raise);
    }

    /// Best first: each model's log weight, its log-likelihood and its terms' ids.
    pub fn sorted(&mut self) -> impl Iterator<Item = (f64, f64, &[u32])> {
        self.entries.sort_unstable_by(|a, b| Self::compare(&self.ids, a, b));
        let best = self.entries.iter().take(self.capacity);
        best.map(|entry| (entry.log_weight, entry.loglik, &self.ids[entry.ids.clone()]))
    }
}

pub struct RankingSink<'a> {
    pub best: Best,
    /// The highest threshold in any shard. Sharing it changes the work done, not the result.
    pub threshold: &'a AtomicU64,
}

impl Sink for RankingSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        let shared = self.threshold();
        for (subset, (&log_weight, &loglik)) in models.log_weights.iter().zip(models.logliks).enumerate() {
            if log_weight > shared {
                let ids = models.depths(subset).map(|depth| models.space.terms[depth].id as u32);
                self.best.push(log_weight, loglik, ids);
            }
        }
        self.best.trim();
        self.best.share_threshold(self.threshold);
    }

    fn threshold(&self) -> f64 {
        let threshold = f64::from_bits(self.threshold.load(Relaxed));
        threshold - MARGIN * (1.0 + threshold.abs())
    }
}
