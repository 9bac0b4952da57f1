//! Linear combinations of the coefficients that are wanted of every model.

use crate::linalg::{sum_abs, triangle};

/// What is wanted of each combination. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Values,
    Errors,
    Correlations,
}

/// The models' figures form a matrix with a column for each model. Its rows are the residual degrees of freedom,
/// each combination's value, each one's standard error, and each one's correlations with those before it.
pub struct Combinations {
    pub detail: Detail,
    /// Of the working coefficients, each divided by its unit so that no square overflows.
    rows: Vec<f64>,
    units: Vec<f64>,
    offsets: Vec<f64>,
}

impl Combinations {
    /// The row of the degrees of freedom.
    pub const DF: usize = 0;

    /// `rows` has `n_columns` numbers for each of the `offsets`.
    pub fn new(rows: &[f64], n_columns: usize, offsets: &[f64], detail: Detail) -> Self {
        let units: Vec<f64> = rows.chunks_exact(n_columns).map(sum_abs).collect();
        let scaled =
            |(i, &entry): (usize, &f64)| if entry == 0.0 { 0.0 } else { entry / units[i / n_columns] };
        Self { detail, rows: rows.iter().enumerate().map(scaled).collect(), units, offsets: offsets.to_vec() }
    }

    /// Each combination as `offset + unit * row'beta`: its row, offset and unit.
    pub fn entries(&self) -> impl Iterator<Item = (&[f64], f64, f64)> {
        let rows = self.rows.chunks_exact((self.rows.len() / self.units.len().max(1)).max(1));
        rows.zip(&self.offsets).zip(&self.units).map(|((row, &offset), &unit)| (row, offset, unit))
    }

    pub fn value_row(&self, entry: usize) -> usize {
        1 + entry
    }

    pub fn error_row(&self, entry: usize) -> usize {
        1 + self.units.len() + entry
    }

    /// For `other < entry`.
    pub fn correlation_row(&self, entry: usize, other: usize) -> usize {
        1 + 2 * self.units.len() + triangle(entry) - entry + other
    }

    pub fn n_rows(&self) -> usize {
        match self.detail {
            Detail::Values => self.error_row(0),
            Detail::Errors => self.correlation_row(0, 0),
            Detail::Correlations => self.correlation_row(self.units.len(), 0),
        }
    }
}
