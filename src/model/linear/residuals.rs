//! A linear model's residuals e_i = y_i - x_i'beta and leverages h_i = x_i'(X'WX)^-1 x_i w_i, row by row.

use crate::linalg::{Columns, add_combination};
use crate::model::{Data, Design, Fit};

/// A row whose leverage is this near 1 has no residual.
const FULL_LEVERAGE: f64 = 1e-10;

pub struct Residuals {
    /// The working X and y, each row times the root of its variance weight.
    x: Columns,
    y: Vec<f64>,
    /// The working response's unit, in the user's.
    unit: f64,
}

impl Residuals {
    pub fn new(data: &Data, design: &Design) -> Self {
        let (rows, p) = (0..data.n_rows(), data.n_columns);
        let roots: Vec<f64> = rows.clone().map(|i| data.response(i).weight.sqrt()).collect();
        let mut x = design.working_columns(data, rows.len(), |i| i);
        (0..p).for_each(|j| x.column_mut(j).iter_mut().zip(&roots).for_each(|(value, root)| *value *= root));
        let (center, scale) = (design.scaling.center[p], design.scaling.scale[p]);
        let y = rows.map(|i| (data.y[i] - data.offset(i) - center) * scale * roots[i]).collect();
        Self { x, y, unit: scale.recip() }
    }

    /// For each row, its residual at unit variance weight, and 1 - h for one observation there, or None if h
    /// is 1.
    pub fn of(&self, columns: &[usize], fit: &Fit) -> impl Iterator<Item = (f64, Option<f64>)> {
        let x: Vec<&[f64]> = columns.iter().map(|&j| self.x.column(j)).collect();
        let (mut fitted, leverages) = (vec![0.0; self.y.len()], fit.unit_variances(&x, self.y.len()));
        add_combination(&mut fitted, &x, fit.params);
        let residuals = self.y.iter().zip(fitted).map(|(y, fitted)| (y - fitted) * self.unit);
        residuals.zip(
            leverages.into_iter().map(|leverage| Some(1.0 - leverage).filter(|&rest| rest > FULL_LEVERAGE)),
        )
    }
}
