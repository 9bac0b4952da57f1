//! The mean and covariance of a mixture of models, accumulated in one pass.
//!
//! With normalised weights w_m, and estimates b_m and covariances V_m that are zero where a model omits a
//! column,
//!
//! ```text
//! mean = sum w_m b_m        covariance = sum w_m (V_m + (b_m - mean) (b_m - mean)')
//! ```
//!
//! The sums are taken about an origin: the estimates of a model of nearly the best weight. Nothing then
//! cancels, however strong or weak a term is, and adding a model touches only its own columns and the
//! origin's. Scaled averages use the weighted form of Welford's update, column by column.

use serde::{Deserialize, Serialize};

use super::mass::Mass;
use crate::linalg::{symmetric, triangle};

/// The origin moves to any model whose log weight is this much above its own. A margin keeps such moves rare.
const MOVE_ORIGIN: f64 = 3.0;

/// One parameter's moments over the models that contain it. They have their own total weight, and so stay
/// right when all those models underflow beside the best one.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Conditional {
    mass: Mass,
    mean: f64,
    variance: f64,
}

impl Conditional {
    #[inline]
    fn absorb(&mut self, other: Self) {
        let (old, new) = self.mass.absorb(other.mass);
        let deviation = other.mean - self.mean;
        self.mean = if old > new { self.mean + new * deviation } else { other.mean - old * deviation };
        self.variance = old * (self.variance + new * deviation * deviation) + new * other.variance;
    }
}

/// The running sums.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moments {
    /// The origin's log weight. `total`, `sums` and `cross_products` are in units of that weight.
    log_unit: f64,
    total: f64,
    origin: Vec<f64>,
    /// Of weight times the deviation from `origin`.
    sums: Vec<f64>,
    /// Of weight times (V_m + the deviations' outer product), packed. Empty until a model is added.
    cross_products: Vec<f64>,
    conditional: Vec<Conditional>,
    /// Where `origin` is not zero.
    origin_columns: Vec<usize>,
    /// Scratch space: one model's deviations from the origin by column, and which columns it has.
    #[serde(skip)]
    deviations: Vec<(usize, f64)>,
    seen: Vec<bool>,
}

impl Moments {
    pub fn new(n_columns: usize) -> Self {
        Self {
            log_unit: f64::NEG_INFINITY,
            total: 0.0,
            origin: vec![0.0; n_columns],
            sums: vec![0.0; n_columns],
            cross_products: Vec::new(),
            conditional: vec![Conditional { mass: Mass::ZERO, mean: 0.0, variance: 0.0 }; n_columns],
            origin_columns: Vec::new(),
            deviations: Vec::new(),
            seen: vec![false; n_columns],
        }
    }

    /// Adds one model, whose `covariance` is packed in the order of its `columns`.
    pub fn add_model(&mut self, log_weight: f64, columns: &[usize], mean: &[f64], covariance: &[f64]) {
        self.add_mixture(log_weight, columns, mean, covariance, &[]);
    }

    /// Adds one model from rows over all the columns. Its covariance is F'F, for the rows F of `factor`.
    pub fn add_dense(&mut self, log_weight: f64, present: &[bool], params: &[f64], factor: &[f64]) {
        let columns: Vec<usize> = (0..present.len()).filter(|&j| present[j]).collect();
        let mut covariance = Vec::with_capacity(triangle(columns.len()));
        for (i, &a) in columns.iter().enumerate() {
            let product =
                |&b: &usize| factor.chunks_exact(params.len()).map(|row| row[a] * row[b]).sum::<f64>();
            covariance.extend(columns[..=i].iter().map(product));
        }
        let mean: Vec<f64> = columns.iter().map(|&j| params[j]).collect();
        self.add_model(log_weight, &columns, &mean, &covariance);
    }

    /// Adds a group of models by its total weight, mean and covariance. Only some of them hold the last
    /// columns: `shares` has the fractions of the weight with and without each of those.
    pub fn add_mixture(
        &mut self,
        log_weight: f64,
        columns: &[usize],
        mean: &[f64],
        covariance: &[f64],
        shares: &[(f64, f64)],
    ) {
        let (mass, in_all) = (Mass::from_log(log_weight), columns.len() - shares.len());
        for (i, &column) in columns.iter().enumerate() {
            let mut part = Conditional { mass, mean: mean[i], variance: covariance[triangle(i) + i] };
            if i >= in_all {
                let (with, without) = shares[i - in_all];
                part.mass = Mass::from_log(log_weight + with.ln());
                part.mean /= with;
                part.variance = part.variance / with - without * part.mean * part.mean;
            }
            self.conditional[column].absorb(part);
        }

        if log_weight > self.log_unit + MOVE_ORIGIN {
            let mut origin = vec![0.0; self.origin.len()];
            columns.iter().zip(mean).for_each(|(&column, &value)| origin[column] = value);
            self.move_origin(log_weight, origin);
        }
        let weight = (log_weight - self.log_unit).exp();
        self.total += weight;
        self.deviations.clear();
        for (&column, value) in columns.iter().zip(mean) {
            self.seen[column] = true;
            self.deviations.push((column, value - self.origin[column]));
        }
        let omitted = self.origin_columns.iter().filter(|&&column| !self.seen[column]);
        self.deviations.extend(omitted.map(|&column| (column, -self.origin[column])));
        for (i, &(column, deviation)) in self.deviations.iter().enumerate() {
            self.seen[column] = false;
            self.sums[column] += weight * deviation;
            let within = covariance.get(triangle(i)..).unwrap_or_default();
            for (j, &(other, other_deviation)) in self.deviations[..=i].iter().enumerate() {
                let moment = deviation * other_deviation + within.get(j).unwrap_or(&0.0);
                self.cross_products[symmetric(column, other)] += weight * moment;
            }
        }
    }

    /// Takes the sums about a new origin, and in units of a new weight.
    fn move_origin(&mut self, log_unit: f64, origin: Vec<f64>) {
        let rescale = (self.log_unit - log_unit).exp();
        self.cross_products.resize(triangle(origin.len()), 0.0);
        let shift: Vec<f64> = self.origin.iter().zip(&origin).map(|(old, new)| old - new).collect();
        for i in 0..origin.len() {
            let moved = self.sums[i] + self.total * shift[i];
            for (j, cross_products) in self.cross_products[triangle(i)..][..=i].iter_mut().enumerate() {
                *cross_products = rescale * (*cross_products + shift[i] * self.sums[j] + moved * shift[j]);
            }
        }
        for (sums, shift) in self.sums.iter_mut().zip(shift) {
            *sums = rescale * (*sums + self.total * shift);
        }
        self.origin_columns = (0..origin.len()).filter(|&column| origin[column] != 0.0).collect();
        (self.log_unit, self.total, self.origin) = (log_unit, rescale * self.total, origin);
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        if other.log_unit > self.log_unit {
            std::mem::swap(&mut self, &mut other);
        }
        if other.total > 0.0 {
            other.move_origin(self.log_unit, self.origin.clone());
            self.total += other.total;
            self.sums.iter_mut().zip(other.sums).for_each(|(sum, part)| *sum += part);
            self.cross_products.iter_mut().zip(other.cross_products).for_each(|(sum, part)| *sum += part);
            for (sum, part) in self.conditional.iter_mut().zip(other.conditional) {
                if part.mass.value > 0.0 {
                    sum.absorb(part);
                }
            }
        }
        self
    }

    pub fn log_total(&self) -> f64 {
        self.log_unit + self.total.ln()
    }

    /// The log of the share of the weight that is on models with this column.
    pub fn log_importance(&self, column: usize) -> f64 {
        (self.conditional[column].mass.log() - self.log_total()).min(0.0)
    }

    /// A column's mean and variance over the models that contain it; NaN if none does.
    pub fn scaled(&self, column: usize) -> (f64, f64) {
        let part = self.conditional[column];
        if part.mass.value > 0.0 { (part.mean, part.variance) } else { (f64::NAN, f64::NAN) }
    }

    pub fn mean(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.sums).map(|(origin, sums)| origin + sums / self.total).collect()
    }

    /// The covariance within and between models, as a square matrix.
    pub fn covariance(&self) -> Vec<f64> {
        let deviations: Vec<f64> = self.sums.iter().map(|sums| sums / self.total).collect();
        let cross_products =
            |i, j| self.cross_products.get(symmetric(i, j)).unwrap_or(&f64::NAN) / self.total;
        let n = deviations.len();
        (0..n * n)
            .map(|at| cross_products(at / n, at % n) - deviations[at / n] * deviations[at % n])
            .collect()
    }
}
