//! The ML likelihood of `profiled.rs`, with log|V| and M read from a table that all candidates share.

use std::sync::Arc;

use super::cells::Reduced;
use super::chebyshev::{CellIndex, Interpolation, NODES};
use super::climb::Marginal;
use super::profiled::{Direct, regress};
use crate::linalg::{Columns, PADDING, symmetric};
use crate::model::fit::Dispersion;
use crate::model::solution::Solution;
use crate::simd::{Pack, Simd, with_simd};
use crate::threads::Job;

pub struct Tabulated<'a> {
    table: &'a Interpolation,
    rows: &'a Reduced,
    n: f64,
    job: &'a Job,
    /// The cell last used. Its functions are the packed M of all the columns, and then log|V|.
    cell: Option<(CellIndex, Arc<Columns>)>,
    /// The polynomials, and their derivatives by each entry of theta.
    basis: Columns,
    /// The functions that the candidate needs, their values, and the likelihood's derivatives by them.
    functions: Vec<usize>,
    values: Vec<f64>,
    slopes: Vec<f64>,
}

impl<'a> Tabulated<'a> {
    pub fn new(table: &'a Interpolation, rows: &'a Reduced, n: f64, job: &'a Job) -> Self {
        let (functions, values, slopes) = Default::default();
        Self { table, rows, n, job, cell: None, basis: table.new_basis(), functions, values, slopes }
    }

    /// Turns to the candidate with these columns.
    pub fn choose(&mut self, columns: &[usize]) {
        let response = self.rows.x.count();
        self.functions.clear();
        for (count, &i) in columns.iter().enumerate() {
            self.functions.extend(columns[..=count].iter().map(|&j| symmetric(i, j)));
        }
        self.functions.extend(columns.iter().map(|&j| symmetric(response, j)));
        self.functions.extend([symmetric(response, response), symmetric(response, response) + 1]);
        self.values.resize(self.functions.len(), 0.0);
        self.slopes.resize(self.functions.len(), 0.0);
    }

    /// `SIZE` is the padded length of a column of coefficients, a constant so that the loops over it unroll.
    #[inline(always)]
    fn read<S: Simd, const SIZE: usize>(
        &mut self,
        simd: S,
        solution: &mut Solution,
        gradient: &mut [f64],
    ) -> Option<f64> {
        type Strip<S> = Pack<S, 2>;
        let (cell, k, n) = (&*self.cell.as_ref()?.1, solution.params.len(), self.n);
        let (basis, zero) = (&self.basis.column(0)[..SIZE], Strip::splat(simd, 0.0));
        for (value, &function) in self.values.iter_mut().zip(&self.functions) {
            let (coefficients, mut sum) = (&cell.column(function)[..SIZE], zero);
            for at in (0..SIZE / Strip::<S>::LEN).map(|strip| strip * Strip::<S>::LEN) {
                sum = Strip::load(simd, &coefficients[at..]).mul_add(Strip::load(simd, &basis[at..]), sum);
            }
            *value = sum.sum();
        }
        let r = regress(&self.values, k, solution)?;
        solution.params.copy_from_slice(&solution.step);
        solution.dispersion = Some(Dispersion { value: r / n, df: n - k as f64 });

        // With b = [beta, -1], r is b'M b. It is least at beta, so beta's own change adds nothing.
        let (params, by_r, mut start) = (&solution.params, -0.5 * n / r, 0);
        for (i, b) in params.iter().chain(&[-1.0]).enumerate() {
            let row = &mut self.slopes[start..=start + i];
            row.iter_mut().zip(params).for_each(|(slope, other)| *slope = 2.0 * by_r * b * other);
            (row[i], start) = (by_r * b * b, start + i + 1);
        }
        self.slopes[start] = -0.5;
        gradient.fill(0.0);
        for at in (0..SIZE).step_by(Strip::<S>::LEN) {
            let mut sum = zero;
            for (&slope, &function) in self.slopes.iter().zip(&self.functions) {
                sum = Strip::load(simd, &cell.column(function)[at..]).mul_add(slope, sum);
            }
            for (i, slope) in gradient.iter_mut().enumerate() {
                *slope += (sum * Strip::load(simd, &self.basis.column(1 + i)[at..])).sum();
            }
        }
        Some(-0.5 * (self.values[start] + n * r.ln())).filter(|value| value.is_finite())
    }
}

impl Marginal for Tabulated<'_> {
    const IS_PROFILED: bool = true;

    fn evaluate(&mut self, solution: &mut Solution, gradient: &mut [f64], _: f64) -> Option<f64> {
        let index = self.table.locate(&solution.auxiliary, &mut self.basis);
        if self.cell.as_ref().is_none_or(|cell| cell.0 != index) {
            let (x, mut direct) = (self.rows.x.all(), None);
            let functions = |theta: &[f64]| {
                let direct = direct.get_or_insert_with(|| Direct::new(self.rows, x.len(), self.job));
                let functions = direct.sums_and_log_determinant(&x, theta);
                self.job.check().ok().map(|()| functions)
            };
            self.cell = Some((index, self.table.cell(index, functions)?));
        }
        match gradient.len() {
            1 => with_simd!(simd => self.read::<_, { padded_size(1) }>(simd, solution, gradient)),
            _ => with_simd!(simd => self.read::<_, { padded_size(2) }>(simd, solution, gradient)),
        }
    }
}

const fn padded_size(n_variances: u32) -> usize {
    NODES.pow(n_variances).next_multiple_of(PADDING)
}
