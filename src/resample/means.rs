//! Averages the values of a quantity over each replicate's models, as their batches arrive.

use std::ops::Range;

use super::refits::Models;
use crate::linalg::add_scaled;

/// No log weight counts as lower than this, since a weight of zero would turn an infinite value into NaN.
const LEAST_LOG_WEIGHT: f64 = -700.0;

/// For each replicate, the weighted mean over its models of a vector of values.
pub struct Means {
    size: usize,
    /// By replicate: the largest log weight so far, and the total weight and sums in units of that weight.
    log_units: Vec<f64>,
    totals: Vec<f64>,
    sums: Vec<f64>,
}

impl Means {
    pub fn new(replicates: usize, size: usize) -> Self {
        let (log_units, totals) = (vec![f64::NEG_INFINITY; replicates], vec![0.0; replicates]);
        Self { size, log_units, totals, sums: vec![0.0; replicates * size] }
    }

    /// `values` has a row for each of these `rows` of `models`.
    pub fn add(&mut self, models: &Models, rows: Range<usize>, values: &[f64]) {
        let weight_of = |log_weight: f64| log_weight.max(LEAST_LOG_WEIGHT).exp();
        for (i, row) in rows.enumerate() {
            let (owner, log_weight) = (models.owners[row], models.log_weights[row]);
            let sums = &mut self.sums[owner * self.size..][..self.size];
            if log_weight > self.log_units[owner] {
                let shrink =
                    weight_of(std::mem::replace(&mut self.log_units[owner], log_weight) - log_weight);
                sums.iter_mut().chain([&mut self.totals[owner]]).for_each(|sum| *sum *= shrink);
            }
            let weight = weight_of(log_weight - self.log_units[owner]);
            self.totals[owner] += weight;
            add_scaled(sums, weight, &values[i * self.size..]);
        }
    }

    /// A row for each replicate, which is NaN if it had no models.
    pub fn finish(mut self) -> Vec<f64> {
        for (sums, total) in self.sums.chunks_exact_mut(self.size.max(1)).zip(self.totals) {
            sums.iter_mut().for_each(|sum| *sum /= total);
        }
        self.sums
    }
}
