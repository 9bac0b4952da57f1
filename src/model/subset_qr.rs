//! Least squares on any list of columns, by a QR factorisation that grows a column at a time.
//!
//! With X = QR, beta = R^-1 Q'y and (X'X)^-1 = R^-1 R^-T. The method is modified Gram-Schmidt on the design's
//! reduced rows. A new list of columns reuses the work on the prefix that it shares with the last one.

use super::design::Design;
use super::fit::Skip;
use crate::linalg::{
    Columns, add_scaled, dot, extend_inverse, long_dot, normalise, packed_column, project_out, triangle,
};
use crate::simd::{Simd, with_simd};
use crate::threads::Job;

/// A column is dependent if less than this much of its length is outside the span of the earlier ones.
const RANK_TOLERANCE: f64 = 1e-10;
/// Residuals within so many units in the last place of the data are rounding.
const PERFECT_ULPS: f64 = 16.0;
/// A column with less than this share of its length left is checked against the data's rounding.
const NEARLY_DEPENDENT: f64 = 1e-4;

/// All fields hold an entry, or a packed column, for each of `columns`, so every prefix is a fitted model.
pub struct SubsetQr<'a> {
    pub design: &'a Design,
    job: &'a Job,
    pub columns: Vec<usize>,
    /// Q.
    directions: Columns,
    /// Each prefix's residuals, starting with the response itself.
    residuals: Columns,
    /// Their sums of squares, so that entry k is for the first k columns.
    pub rss: Vec<f64>,
    /// R and its inverse, packed.
    pub r: Vec<f64>,
    pub inverse: Vec<f64>,
    /// Q'y.
    pub effects: Vec<f64>,
    /// Each prefix's coefficients, packed.
    params: Vec<f64>,
}

impl<'a> SubsetQr<'a> {
    pub fn new(design: &'a Design, widest: usize, job: &'a Job) -> Self {
        let (rows, response) = (design.reduced.stride, design.reduced.column(design.n_columns));
        let capacity = widest.min(design.n_rows + 1);
        let mut residuals = Columns::zeros(rows, capacity + 1);
        residuals.column_mut(0).copy_from_slice(response);
        Self {
            design,
            job,
            columns: Vec::with_capacity(capacity),
            directions: Columns::zeros(rows, capacity),
            residuals,
            rss: vec![dot(response, response); capacity + 1],
            r: vec![0.0; triangle(capacity)],
            inverse: vec![0.0; triangle(capacity)],
            effects: vec![0.0; capacity],
            params: vec![0.0; triangle(capacity)],
        }
    }

    /// Makes `columns` a prefix of the factorisation.
    pub fn factor(&mut self, columns: &[usize]) -> Result<(), Skip> {
        if columns.len() as f64 > self.design.most_columns {
            return Err(Skip::NoDegreesOfFreedom);
        }
        let shared = self.columns.iter().zip(columns).take_while(|(a, b)| a == b).count();
        if shared == columns.len() {
            return Ok(());
        }
        self.columns.truncate(shared);
        with_simd!(simd => {
            for &column in &columns[shared..] {
                self.job.check().or(Err(Skip::NotConverged))?;
                if !self.push(simd, column) {
                    return Err(Skip::RankDeficient);
                }
            }
            Ok(())
        })
    }

    /// Appends a column, unless the earlier ones span it.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, simd: S, column: usize) -> bool {
        let (k, stride) = (self.columns.len(), self.directions.stride);
        let (earlier, direction) = self.directions.split(k);
        direction.copy_from_slice(self.design.reduced.column(column));
        let r = &mut self.r[triangle(k)..][..=k];
        for (entry, earlier) in r.iter_mut().zip(earlier.chunks_exact(stride)) {
            *entry = project_out(simd, direction, earlier);
        }
        r[k] = normalise(simd, direction);
        if r[k] <= RANK_TOLERANCE * self.design.lengths[column] || k == self.design.n_rows {
            return false;
        }
        let pivot = r[k];
        extend_inverse(&mut self.inverse, &r[..k], pivot);
        if pivot < NEARLY_DEPENDENT * self.design.lengths[column] {
            // The column may differ from a combination of the others by the data's rounding alone, as x + 1e8
            // does from x. The inverse's new column is that combination divided by the difference's length.
            let parts = self.columns.iter().chain([&column]).zip(packed_column(&self.inverse, k));
            let size: f64 = parts.map(|(&j, value)| value.abs() * self.design.scaling.magnitude[j]).sum();
            if 2.0 * f64::EPSILON * size * self.design.unit_length >= 1.0 {
                return false;
            }
        }

        let (earlier, residual) = self.residuals.split(k + 1);
        residual.copy_from_slice(&earlier[k * stride..]);
        self.effects[k] = project_out(simd, residual, direction);
        self.rss[k + 1] = long_dot(simd, residual, residual);

        let (earlier, params) = self.params.split_at_mut(triangle(k));
        params[..k].copy_from_slice(&earlier[triangle(k) - k..]);
        params[k] = 0.0;
        add_scaled(params, self.effects[k], packed_column(&self.inverse, k));
        self.columns.push(column);
        true
    }

    /// The coefficients of the model with the first `k` columns.
    pub fn params(&self, k: usize) -> &[f64] {
        &self.params[triangle(k) - k..triangle(k)]
    }

    /// Row by row, the triangle of the columns in `range` and the response, given the earlier columns.
    pub fn triangle_rows(&self, range: std::ops::Range<usize>) -> impl Iterator<Item = f64> {
        let end = range.end;
        let row = move |i: usize| (i..end).map(move |j| self.r[triangle(j) + i]).chain([self.effects[i]]);
        range.flat_map(row).chain([self.rss[end].sqrt()])
    }

    /// Whether a model's residuals are no more than the rounding of its data.
    pub fn fits_perfectly(&self, k: usize) -> bool {
        let magnitude = &self.design.scaling.magnitude;
        let parts = self.columns.iter().zip(self.params(k)).map(|(&j, value)| value.abs() * magnitude[j]);
        let size = magnitude[self.design.n_columns] + parts.sum::<f64>();
        self.rss[k] <= (PERFECT_ULPS * f64::EPSILON * size * self.design.unit_length).powi(2)
    }

    /// The variance of coefficient `i` in the model with the first `k` columns, at unit dispersion.
    pub fn variance(&self, i: usize, k: usize) -> f64 {
        (i..k).map(|j| self.inverse[triangle(j) + i].powi(2)).sum()
    }

    /// The largest variance inflation factor in the model with the first `k` columns.
    pub fn worst_vif(&self, k: usize) -> f64 {
        let vif = |i: usize| self.variance(i, k) * self.design.lengths[self.columns[i]].powi(2);
        (0..k).filter(|&i| Some(self.columns[i]) != self.design.intercept).map(vif).fold(1.0, f64::max)
    }
}
