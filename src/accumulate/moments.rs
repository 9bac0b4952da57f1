//! Weighted means and covariances of the models' parameters.

use super::mass::Mass;
use crate::linalg::{symmetric, triangle};

/// The origin moves to any model whose log weight is this much above its own.
const MOVE_ORIGIN: f64 = 3.0;

/// One parameter over the models that contain it. It has a scale of its own, so it stays right when
/// all those models underflow beside the best one.
#[derive(Clone, Copy)]
struct Conditional {
    mass: Mass,
    mean: f64,
    variance: f64,
}

impl Conditional {
    #[inline]
    fn absorb(&mut self, other: Self) {
        let (old, new) = self.mass.absorb(other.mass);
        let gap = other.mean - self.mean;
        self.mean = if old > new { self.mean + new * gap } else { other.mean - old * gap };
        self.variance = old * (self.variance + new * gap * gap) + new * other.variance;
    }
}

/// Moments about a model of nearly the best weight. About that origin nothing cancels, however strong
/// or unimportant a term is, and adding a model touches only its own columns and the origin's.
#[derive(Clone)]
pub struct Moments {
    /// The origin's log weight, and the unit of `total`, `first` and `second`.
    scale: f64,
    total: f64,
    origin: Vec<f64>,
    first: Vec<f64>,
    /// Packed. Empty until a model comes.
    second: Vec<f64>,
    conditional: Vec<Conditional>,
    /// Where `origin` is not zero.
    support: Vec<usize>,
    gaps: Vec<(usize, f64)>,
    seen: Vec<bool>,
}

impl Moments {
    pub fn new(n_columns: usize) -> Self {
        Self {
            scale: f64::NEG_INFINITY,
            total: 0.0,
            origin: vec![0.0; n_columns],
            first: vec![0.0; n_columns],
            second: Vec::new(),
            conditional: vec![Conditional { mass: Mass::ZERO, mean: 0.0, variance: 0.0 }; n_columns],
            support: Vec::new(),
            gaps: Vec::new(),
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

        if log_weight > self.scale + MOVE_ORIGIN {
            let mut origin = vec![0.0; self.origin.len()];
            columns.iter().zip(mean).for_each(|(&column, &value)| origin[column] = value);
            self.move_origin(log_weight, origin);
        }
        let weight = (log_weight - self.scale).exp();
        self.total += weight;
        self.gaps.clear();
        for (&column, value) in columns.iter().zip(mean) {
            self.seen[column] = true;
            self.gaps.push((column, value - self.origin[column]));
        }
        let omitted = self.support.iter().filter(|&&column| !self.seen[column]);
        self.gaps.extend(omitted.map(|&column| (column, -self.origin[column])));
        for (i, &(column, gap)) in self.gaps.iter().enumerate() {
            self.seen[column] = false;
            self.first[column] += weight * gap;
            let within = covariance.get(triangle(i)..).unwrap_or_default();
            for (j, &(other, other_gap)) in self.gaps[..=i].iter().enumerate() {
                let moment = gap * other_gap + within.get(j).unwrap_or(&0.0);
                self.second[symmetric(column, other)] += weight * moment;
            }
        }
    }

    fn move_origin(&mut self, scale: f64, origin: Vec<f64>) {
        let shrink = (self.scale - scale).exp();
        self.second.resize(triangle(origin.len()), 0.0);
        let shift: Vec<f64> = self.origin.iter().zip(&origin).map(|(old, new)| old - new).collect();
        for i in 0..origin.len() {
            let moved = self.first[i] + self.total * shift[i];
            for (j, second) in self.second[triangle(i)..][..=i].iter_mut().enumerate() {
                *second = shrink * (*second + shift[i] * self.first[j] + moved * shift[j]);
            }
        }
        for (first, shift) in self.first.iter_mut().zip(shift) {
            *first = shrink * (*first + self.total * shift);
        }
        self.support = (0..origin.len()).filter(|&column| origin[column] != 0.0).collect();
        (self.scale, self.total, self.origin) = (scale, shrink * self.total, origin);
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        if other.scale > self.scale {
            std::mem::swap(&mut self, &mut other);
        }
        if other.total > 0.0 {
            other.move_origin(self.scale, self.origin.clone());
            self.total += other.total;
            self.first.iter_mut().zip(other.first).for_each(|(sum, part)| *sum += part);
            self.second.iter_mut().zip(other.second).for_each(|(sum, part)| *sum += part);
            for (sum, part) in self.conditional.iter_mut().zip(other.conditional) {
                if part.mass.value > 0.0 {
                    sum.absorb(part);
                }
            }
        }
        self
    }

    pub fn log_total(&self) -> f64 {
        self.scale + self.total.ln()
    }

    /// Of the share of the weight that is on models with this column.
    pub fn log_importance(&self, column: usize) -> f64 {
        (self.conditional[column].mass.log() - self.log_total()).min(0.0)
    }

    /// A column's mean and variance over the models that contain it; NaN if none does.
    pub fn scaled(&self, column: usize) -> (f64, f64) {
        let part = self.conditional[column];
        if part.mass.value > 0.0 { (part.mean, part.variance) } else { (f64::NAN, f64::NAN) }
    }

    pub fn mean(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.first).map(|(origin, first)| origin + first / self.total).collect()
    }

    /// Within and between models, row by row.
    pub fn covariance(&self) -> Vec<f64> {
        let gaps: Vec<f64> = self.first.iter().map(|first| first / self.total).collect();
        let second = |i, j| self.second.get(symmetric(i, j)).unwrap_or(&f64::NAN) / self.total;
        let n = gaps.len();
        (0..n * n).map(|at| second(at / n, at % n) - gaps[at / n] * gaps[at % n]).collect()
    }

    /// Everything, for another process.
    pub fn to_numbers(&self) -> Vec<f64> {
        let mut numbers = vec![self.origin.len() as f64, self.scale, self.total];
        for (i, part) in self.conditional.iter().enumerate() {
            let Conditional { mass, mean, variance } = *part;
            numbers.extend([self.origin[i], self.first[i], mass.level, mass.value, mean, variance]);
        }
        numbers.extend(&self.second);
        numbers
    }

    pub fn from_numbers(numbers: &[f64]) -> Self {
        let mut moments = Self::new(numbers[0] as usize);
        (moments.scale, moments.total) = (numbers[1], numbers[2]);
        let (columns, second) = numbers[3..].split_at(6 * moments.origin.len());
        for (i, &[origin, first, level, value, mean, variance]) in columns.as_chunks().0.iter().enumerate() {
            (moments.origin[i], moments.first[i]) = (origin, first);
            moments.conditional[i] = Conditional { mass: Mass { level, value }, mean, variance };
            moments.support.extend((origin != 0.0).then_some(i));
        }
        moments.second = second.to_vec();
        moments
    }
}
