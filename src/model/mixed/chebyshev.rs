//! Piecewise Chebyshev interpolation of many functions of one or two variances at once.
//!
//! A linear mixed model's sums [X y]'V^-1 [X y] and log|V| depend on theta but not on the candidate, so all
//! candidates can share one table of them. In t = log(theta^2 + c), with c small enough that V less c Z Z' is
//! still positive definite, they are analytic within pi / 2 of the real line. The error on a cell of unit
//! width thus falls by a factor of at least 6, and typically 12, with each degree.

use std::collections::HashMap;
use std::f64::consts::PI;
use std::sync::{Arc, Mutex, PoisonError};

use crate::linalg::{Columns, dot};

/// Along each variance, in each cell.
pub const NODES: usize = 11;
pub const MOST_VARIANCES: usize = 2;

/// Once filled, a column of coefficients for each function.
type Cell = Mutex<Option<Arc<Columns>>>;
pub type CellIndex = [i32; MOST_VARIANCES];

/// Cells are filled when first needed. Their contents depend on their place alone, not on who asks.
pub struct Interpolation {
    /// c, for each variance.
    shifts: Vec<f64>,
    cells: Mutex<HashMap<CellIndex, Arc<Cell>>>,
}

impl Interpolation {
    /// `largest_groups` has, for each variance, the largest eigenvalue of its Z'Z.
    pub fn new(largest_groups: &[f64]) -> Self {
        let shifts = largest_groups.iter().map(|size| (size * largest_groups.len() as f64).recip()).collect();
        Self { shifts, cells: Mutex::default() }
    }

    /// For `locate` to fill.
    pub fn new_basis(&self) -> Columns {
        Columns::zeros(self.size(), 1 + self.shifts.len())
    }

    /// The coefficients in a cell, for each function.
    fn size(&self) -> usize {
        NODES.pow(self.shifts.len() as u32)
    }

    /// The cell that holds `theta`. Fills the first column of `basis` with the polynomials' values there, and
    /// the next ones with their derivatives by each parameter.
    pub fn locate(&self, theta: &[f64], basis: &mut Columns) -> CellIndex {
        let mut index = CellIndex::default();
        let (mut values, mut slopes) = ([[0.0; NODES]; MOST_VARIANCES], [[0.0; NODES]; MOST_VARIANCES]);
        values[1][0] = 1.0;
        for (i, (theta, shift)) in theta.iter().zip(&self.shifts).enumerate() {
            let t = (theta * theta / shift).ln_1p();
            index[i] = t as i32;
            let (x, by_theta) = (2.0 * t.fract() - 1.0, 4.0 * theta / (theta * theta + shift));
            let (values, slopes) = (&mut values[i], &mut slopes[i]);
            (values[0], values[1], slopes[1]) = (1.0, x, by_theta);
            for j in 2..NODES {
                values[j] = 2.0 * x * values[j - 1] - values[j - 2];
                slopes[j] = 2.0 * (by_theta * values[j - 1] + x * slopes[j - 1]) - slopes[j - 2];
            }
        }
        let factors = [(&values[0], &values[1]), (&slopes[0], &values[1]), (&values[0], &slopes[1])];
        for (column, (first, second)) in factors.into_iter().take(theta.len() + 1).enumerate() {
            for (row, b) in basis.column_mut(column)[..self.size()].chunks_exact_mut(NODES).zip(second) {
                row.iter_mut().zip(first).for_each(|(slot, a)| *slot = a * b);
            }
        }
        index
    }

    /// A cell, filled if need be from `functions`, which gives all their values at a theta. If that fails, the
    /// cell stays empty.
    pub fn cell(
        &self,
        index: CellIndex,
        functions: impl FnMut(&[f64]) -> Option<Vec<f64>>,
    ) -> Option<Arc<Columns>> {
        let cell =
            self.cells.lock().unwrap_or_else(PoisonError::into_inner).entry(index).or_default().clone();
        let mut filled = cell.lock().unwrap_or_else(PoisonError::into_inner);
        if filled.is_none() {
            *filled = self.coefficients(index, functions).map(Arc::new);
        }
        filled.clone()
    }

    fn coefficients(
        &self,
        index: CellIndex,
        mut functions: impl FnMut(&[f64]) -> Option<Vec<f64>>,
    ) -> Option<Columns> {
        let angle = |node: usize| PI * (node as f64 + 0.5) / NODES as f64;
        let mut table: Option<Columns> = None;
        for point in 0..self.size() {
            let theta = |(i, shift): (usize, &f64)| {
                let x = angle(point / NODES.pow(i as u32) % NODES).cos();
                (shift * (f64::from(index[i]) + 0.5 * (x + 1.0)).exp_m1()).sqrt()
            };
            let values = functions(&self.shifts.iter().enumerate().map(theta).collect::<Vec<_>>())?;
            let table = table.get_or_insert_with(|| Columns::zeros(self.size(), values.len()));
            values.iter().enumerate().for_each(|(j, &value)| table.column_mut(j)[point] = value);
        }
        // The discrete cosine transform, along each variance in turn.
        let weight = |degree: usize| if degree == 0 { 1.0 } else { 2.0 } / NODES as f64;
        let cosines: [[f64; NODES]; NODES] = std::array::from_fn(|degree| {
            std::array::from_fn(|node| weight(degree) * (degree as f64 * angle(node)).cos())
        });
        let mut table = table?;
        for j in 0..table.count() {
            let column = &mut table.column_mut(j)[..self.size()];
            for stride in (0..self.shifts.len()).map(|i| NODES.pow(i as u32)) {
                for start in (0..column.len()).filter(|start| start / stride % NODES == 0) {
                    let values: [f64; NODES] = std::array::from_fn(|node| column[start + node * stride]);
                    (0..NODES)
                        .for_each(|degree| column[start + degree * stride] = dot(&cosines[degree], &values));
                }
            }
        }
        Some(table)
    }
}
