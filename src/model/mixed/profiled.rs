//! A linear mixed model's log-likelihood of theta, with the coefficients and the residual variance profiled out.
//!
//! With V = I + U U' and M = [X y]'V^-1 [X y], let r be the residual sum of squares that M gives. Then
//!
//! ```text
//! ML      -(log|V| + n log r) / 2
//! REML    -(log|V| + log|X'V^-1 X| + (n - k) log r) / 2
//! ```
//!
//! up to a constant. For a column x with modes u = H^-1 U'x and residuals e = x - U u, x'V^-1 x is |e|^2 + |u|^2, in
//! which nothing cancels, and its derivative by an entry of theta is -2 e'Z dLambda u.

use super::cells::Reduced;
use super::climb::Marginal;
use super::effects::System;
use crate::linalg::{
    Columns, PADDING, add_multiple, add_scaled, long_dot, normalise, packed_column, project_out, symmetric,
    triangle,
};
use crate::model::fit::Dispersion;
use crate::model::solution::{ROUNDING, Solution};
use crate::simd::{Pack, Simd, with_simd};
use crate::threads::Job;

/// Columns and their coefficients.
type Fitted<'a> = (&'a [&'a [f64]], &'a [f64]);

/// Works out M from the reduced rows, rather than from a table.
pub struct Direct<'a> {
    rows: &'a Reduced,
    system: System<'a>,
    ones: Vec<f64>,
    leverages: Vec<f64>,
    /// For each column and then the response: its residuals, and below them its modes.
    stacked: Columns,
    /// M, packed.
    sums: Vec<f64>,
}

/// From the packed M, sets the inverse information and `step` to the coefficients. Returns r.
#[inline(always)]
pub fn regress(sums: &[f64], k: usize, solution: &mut Solution) -> Option<f64> {
    if !solution.inverse.compute(sums, k, ROUNDING) || !solution.inverse.null.is_empty() {
        return None;
    }
    Some(sums[symmetric(k, k)] - solution.set_step(&sums[triangle(k)..][..k]))
}

impl<'a> Direct<'a> {
    pub fn new(rows: &'a Reduced, widest: usize, job: &'a Job) -> Self {
        let structure = &rows.structure;
        let (ones, leverages) = (vec![1.0; structure.len], vec![0.0; structure.len]);
        let stacked = Columns::zeros(rows.y.len() + structure.n_effects(), widest + 2);
        Self { rows, system: System::new(structure, job), ones, leverages, stacked, sums: Vec::new() }
    }

    /// Sets M for these columns and for the response less a `fitted` part. Returns log|V|.
    fn sum(&mut self, x: &[&[f64]], fitted: Fitted, theta: &[f64]) -> f64 {
        self.system.set_theta(theta);
        let log_determinant = self.system.factor(&self.ones);
        with_simd!(simd => self.sum_columns(simd, x, fitted));
        log_determinant
    }

    #[inline(always)]
    fn sum_columns<S: Simd>(&mut self, simd: S, x: &[&[f64]], fitted: Fitted) {
        let y = &self.rows.y[..];
        for (j, source) in x.iter().chain([&y]).enumerate() {
            self.stacked.column_mut(j)[..y.len()].copy_from_slice(&source[..y.len()]);
        }
        for (column, value) in fitted.0.iter().zip(fitted.1) {
            add_multiple(simd, &mut self.stacked.column_mut(x.len())[..y.len()], -value, column);
        }
        self.system.remove_effects(simd, &mut self.stacked, x.len() + 1, y.len());
        self.sums.clear();
        for j in 0..=x.len() {
            for first in (0..=j).step_by(4) {
                match j + 1 - first {
                    1 => self.push_products::<S, 1>(simd, j, first),
                    2 => self.push_products::<S, 2>(simd, j, first),
                    3 => self.push_products::<S, 3>(simd, j, first),
                    _ => self.push_products::<S, 4>(simd, j, first),
                }
            }
        }
    }

    /// Extends M by the products of column `j` with `N` columns from the `first`, in one pass.
    #[inline(always)]
    fn push_products<S: Simd, const N: usize>(&mut self, simd: S, j: usize, first: usize) {
        let own = self.stacked.column(j).as_chunks::<PADDING>().0;
        let (mut others, mut totals) = ([own; N], [Pack::<S, 1>::splat(simd, 0.0); N]);
        for (i, other) in others.iter_mut().enumerate() {
            *other = &self.stacked.column(first + i).as_chunks().0[..own.len()];
        }
        for (row, own) in own.iter().enumerate() {
            for lane in (0..PADDING).step_by(Pack::<S, 1>::LEN) {
                for (total, other) in totals.iter_mut().zip(others) {
                    *total =
                        Pack::load(simd, &other[row][lane..]).mul_add(Pack::load(simd, &own[lane..]), *total);
                }
            }
        }
        for total in totals {
            self.sums.push(total.sum());
        }
    }

    /// The packed M, and then log|V|.
    pub fn sums_and_log_determinant(&mut self, x: &[&[f64]], theta: &[f64]) -> Vec<f64> {
        let log_determinant = self.sum(x, (&[], &[]), theta);
        [&self.sums[..], &[log_determinant]].concat()
    }

    /// r by Gram-Schmidt, which stays accurate where a large theta leaves M nearly singular.
    pub fn residual_squares(&mut self, x: &[&[f64]], theta: &[f64]) -> f64 {
        self.sum(x, (&[], &[]), theta);
        let mut length = 0.0;
        with_simd!(simd => for j in 0..=x.len() {
            let (earlier, column) = self.stacked.split(j);
            for direction in earlier.chunks_exact(column.len()) {
                project_out(simd, column, direction);
            }
            length = normalise(simd, column);
        });
        length * length
    }

    /// The modes of a fit, by column of Z, and its r.
    pub fn modes(rows: &Reduced, params: &[f64], theta: &[f64]) -> (Vec<Vec<f64>>, f64) {
        let job = Job::default();
        let (mut direct, x) = (Direct::new(rows, 0, &job), rows.x.all());
        direct.sum(&[], (&x, params), theta);
        (rows.structure.modes(theta, &direct.stacked.column(0)[rows.y.len()..]), direct.sums[0])
    }

    /// Takes from column `target` these multiples of the first columns, and returns its sum of squares.
    #[inline(always)]
    fn combine<S: Simd>(&mut self, simd: S, target: usize, multiples: &[f64]) -> f64 {
        let (earlier, column) = self.stacked.split(target);
        for (other, multiple) in earlier.chunks_exact(column.len()).zip(multiples) {
            add_multiple(simd, column, -multiple, other);
        }
        long_dot(simd, column, column)
    }

    /// Adds to `gradient` the derivative of this column's sum of squares, times -`scale` / 2.
    #[inline(always)]
    fn add_slopes<S: Simd>(&mut self, simd: S, column: usize, scale: f64, gradient: &mut [f64]) {
        let (residuals, modes) = self.stacked.column(column).split_at(self.rows.y.len());
        self.system.add_slopes(simd, &residuals[..self.rows.structure.len], modes, scale, gradient);
    }
}

/// The likelihood of the candidate with the columns `x`: REML if `is_restricted`, and otherwise ML.
pub struct Profiled<'a, 'b> {
    pub direct: &'b mut Direct<'a>,
    pub x: &'b [&'b [f64]],
    pub n: f64,
    pub is_restricted: bool,
}

impl Marginal for Profiled<'_, '_> {
    const IS_PROFILED: bool = true;

    fn evaluate(&mut self, solution: &mut Solution, gradient: &mut [f64], _: f64) -> Option<f64> {
        let (direct, k) = (&mut *self.direct, self.x.len());
        // The response is taken less its last fitted values, so that a close fit loses no digits.
        let mut log_determinant = direct.sum(self.x, (self.x, &solution.params), &solution.auxiliary);
        regress(&direct.sums, k, solution)?;
        add_scaled(&mut solution.params, 1.0, &solution.step);
        gradient.fill(0.0);
        direct.system.differentiate(&direct.ones, &mut direct.leverages, gradient);
        let df = self.n - k as f64;
        let n = if self.is_restricted { df } else { self.n };
        let squares = with_simd!(simd => {
            let squares = direct.combine(simd, k, &solution.step);
            direct.add_slopes(simd, k, n / squares, gradient);
            for j in (0..k).filter(|_| self.is_restricted) {
                let direction = packed_column(&solution.inverse.factor, j);
                log_determinant -= 2.0 * direction[j].ln();
                direct.stacked.column_mut(k + 1).fill(0.0);
                direct.combine(simd, k + 1, direction);
                direct.add_slopes(simd, k + 1, 1.0, gradient);
            }
            squares
        });
        solution.dispersion = Some(Dispersion { value: squares / n, df });
        Some(-0.5 * (log_determinant + n * squares.ln())).filter(|value| value.is_finite())
    }
}
