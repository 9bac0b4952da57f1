//! Least squares on any list of columns, reusing the work on the start of the last list.

use super::{Regression, Skip};
use crate::linalg::{
    Columns, add_product, add_scaled, dot, extend_inverse, long_dot, normalise, packed_column, project_out,
    triangle,
};
use crate::simd::{Simd, with_simd};
use crate::threads::Job;

/// A column is dependent if less than this much of its length is outside the span of the earlier ones.
const RANK_TOLERANCE: f64 = 1e-10;

/// All fields hold an entry, or a packed column, for each of `columns`, so every prefix is a fitted model.
pub struct SubsetQr<'a> {
    data: &'a Regression,
    job: &'a Job,
    pub columns: Vec<usize>,
    directions: Columns,
    /// One more than `columns`: the first is the response itself.
    residuals: Columns,
    pub rss: Vec<f64>,
    pub r: Vec<f64>,
    pub inverse: Vec<f64>,
    /// Q'y.
    pub effects: Vec<f64>,
    params: Vec<f64>,
}

/// How the columns of the largest model stand to each other and to the response.
pub struct Profile {
    /// Variance inflation factors; infinite for the columns in a dependency.
    pub inflation: Vec<f64>,
    /// The rise in the residual sum of squares without each column.
    pub strength: Vec<f64>,
    /// The columns that the earlier ones do not span.
    pub independent: Vec<usize>,
    /// For each other column, a combination that is zero in every row: its columns and their multiples.
    pub dependencies: Vec<Vec<(usize, f64)>>,
}

impl<'a> SubsetQr<'a> {
    pub fn new(data: &'a Regression, widest: usize, job: &'a Job) -> Self {
        let (rows, response) = (data.reduced.stride, data.reduced.column(data.n_columns));
        let capacity = widest.min(data.n_rows + 1);
        let mut residuals = Columns::zeros(rows, capacity + 1);
        residuals.column_mut(0).copy_from_slice(response);
        Self {
            data,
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
    pub fn reach(&mut self, columns: &[usize]) -> Result<(), Skip> {
        if columns.len() as f64 >= self.data.n + f64::from(self.data.is_table) {
            return Err(Skip::NoDegreesOfFreedom);
        }
        let shared = self.columns.iter().zip(columns).take_while(|(a, b)| a == b).count();
        if shared == columns.len() {
            return Ok(());
        }
        self.columns.truncate(shared);
        with_simd!(simd => {
            for &column in &columns[shared..] {
                if self.job.check().is_err() { return Err(Skip::NotConverged); } else if !self.push(simd, column) { return Err(Skip::RankDeficient);
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn push<S: Simd>(&mut self, simd: S, column: usize) -> bool {
        let (k, stride) = (self.columns.len(), self.directions.stride);
        let (earlier, direction) = self.directions.split(k);
        direction.copy_from_slice(self.data.reduced.column(column));
        let r = &mut self.r[triangle(k)..][..=k];
        for (entry, earlier) in r.iter_mut().zip(earlier.chunks_exact(stride)) {
            *entry = project_out(simd, direction, earlier);
        }
        r[k] = normalise(simd, direction);
        if r[k] <= RANK_TOLERANCE * self.data.lengths[column] || k == self.data.n_rows {
            return false;
        }
        extend_inverse(&mut self.inverse, &r[..k], r[k]);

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
        let magnitude = &self.data.scaling.magnitude;
        let parts = self.columns.iter().zip(self.params(k)).map(|(&j, value)| value.abs() * magnitude[j]);
        let size = magnitude[self.data.n_columns] + parts.sum::<f64>();
        self.rss[k] <= (16.0 * f64::EPSILON * size * self.data.unit_length).powi(2)
    }

    /// The variance of coefficient `i` in the model with the first `k` columns, at unit dispersion.
    pub fn variance(&self, i: usize, k: usize) -> f64 {
        (i..k).map(|j| self.inverse[triangle(j) + i].powi(2)).sum()
    }

    /// The largest variance inflation factor in the model with the first `k` columns.
    pub fn worst_inflation(&self, k: usize) -> f64 {
        let inflation = |i: usize| self.variance(i, k) * self.data.lengths[self.columns[i]].powi(2);
        (usize::from(self.data.intercept)..k).map(inflation).fold(1.0, f64::max)
    }

    pub fn profile(data: &Regression, job: &Job) -> Profile {
        let p = data.n_columns;
        let mut qr = SubsetQr::new(data, p, job);
        let mut dependencies = Vec::new();
        for column in (0..p).take_while(|_| job.check().is_ok()) {
            if !with_simd!(simd => qr.push(simd, column)) {
                let k = qr.columns.len();
                let mut multiples = vec![0.0; k];
                add_product(&mut multiples, &qr.inverse, &packed_column(&qr.r, k)[..k], 1.0);
                let involved = |&(&other, multiple): &(&usize, f64)| {
                    multiple.abs() * data.lengths[other] > 1e-7 * data.lengths[column]
                };
                let others = qr.columns.iter().zip(multiples).filter(involved);
                let others = others.map(|(&other, multiple)| (other, -multiple));
                dependencies.push(others.chain([(column, 1.0)]).collect::<Vec<_>>());
            }
        }
        let k = qr.columns.len();
        let (mut inflation, mut strength) = (vec![1.0; p], vec![0.0; p]);
        for (i, &column) in qr.columns.iter().enumerate().skip(usize::from(data.intercept)) {
            inflation[column] = qr.variance(i, k) * data.lengths[column].powi(2);
            strength[column] = qr.params(k)[i].powi(2) / qr.variance(i, k);
        }
        for &(column, _) in dependencies.iter().flatten().filter(|entry| !data.intercept || entry.0 > 0) {
            inflation[column] = f64::INFINITY;
        }
        Profile { inflation, strength, independent: qr.columns, dependencies }
    }
}
