//! What the entries of theta stand for.

use std::ops::Range;

use crate::linalg::dot;

/// A diagonal entry this small is taken for a variance of 0, or a correlation of 1.
const SINGULAR: f64 = 0.05;
/// Two covariance matrices are near if their entries differ by this share of the variances.
const NEAR: f64 = 0.1;
/// Added to those variances, so that all small ones are alike.
const SMALL_VARIANCE: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct Entry {
    /// Its place in Lambda.
    pub row: usize,
    pub column: usize,
    /// Its value when its effects have a standard deviation of 1.
    pub typical: f64,
    /// Kish's effective number of groups, (sum of sizes)^2 / (sum of squared sizes).
    pub effective_groups: f64,
    /// That over the number of groups, which is 1 if they are equal.
    pub balance: f64,
}

impl Entry {
    pub fn is_diagonal(&self) -> bool {
        self.row == self.column
    }
}

#[derive(Clone, Default)]
pub struct Theta {
    /// Row by row.
    pub entries: Vec<Entry>,
    /// Where each row of Lambda is among them.
    rows: Vec<Range<usize>>,
    /// The standard deviation of eta beyond which the likelihood's approximation is not to be trusted, if any.
    pub largest_trusted_sd: Option<f64>,
}

impl Theta {
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
        if entry.is_diagonal() {
            self.rows.push(self.rows.last().map_or(0, |row| row.end)..self.entries.len());
        }
    }

    pub fn is_singular(&self, values: &[f64]) -> bool {
        self.rows.iter().any(|row| values[row.end - 1].abs() < SINGULAR)
    }

    /// Whether the effects together vary by more than is trusted.
    pub fn is_inflated(&self, values: &[f64]) -> bool {
        let variances = self.entries.iter().zip(values).map(|(entry, value)| (value / entry.typical).powi(2));
        self.largest_trusted_sd.is_some_and(|sd| variances.sum::<f64>() > sd * sd)
    }

    /// An entry of Lambda Lambda', within one term.
    fn covariance(&self, values: &[f64], i: usize, j: usize) -> f64 {
        dot(&values[self.rows[i].clone()], &values[self.rows[j].clone()])
    }

    /// Sets each entry's size: the length of its row of Lambda, but at least 1.
    pub fn set_sizes(&self, values: &[f64], sizes: &mut Vec<f64>) {
        sizes.resize(values.len(), 0.0);
        for (i, row) in self.rows.iter().enumerate() {
            sizes[row.clone()].fill(self.covariance(values, i, i).sqrt().max(1.0));
        }
    }

    /// Whether two points give nearly the same covariances, and the same variances given the earlier effects.
    pub fn are_near(&self, a: &[f64], b: &[f64]) -> bool {
        let variance = |i| self.covariance(a, i, i).max(self.covariance(b, i, i)) + SMALL_VARIANCE;
        self.entries.iter().enumerate().all(|(at, entry @ &Entry { row, column, .. })| {
            let gap = self.covariance(a, row, column) - self.covariance(b, row, column);
            let (own, other) = (a[at] * a[at], b[at] * b[at]);
            gap.abs() < NEAR * (variance(row) * variance(column)).sqrt()
                && (!entry.is_diagonal() || (own - other).abs() < NEAR * (own.max(other) + SMALL_VARIANCE))
        })
    }
}
