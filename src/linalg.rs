//! Factorisations that grow a column at a time, as models do.
//!
//! Triangular matrices are packed: column `j` of an upper one holds its first `j + 1` entries.

use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

/// Columns are padded with zeros to a multiple of this.
pub const PADDING: usize = 8;

/// Where column `j` of a packed triangle starts.
#[inline(always)]
pub const fn triangle(j: usize) -> usize {
    j * (j + 1) / 2
}

/// Where a packed symmetric matrix holds entry `(i, j)`.
#[inline(always)]
pub fn symmetric(i: usize, j: usize) -> usize {
    triangle(i.max(j)) + i.min(j)
}

#[inline(always)]
pub fn packed_column(matrix: &[f64], j: usize) -> &[f64] {
    &matrix[triangle(j)..][..=j]
}

/// For short vectors; the shorter decides the length.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn norm(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

/// `target += factor * source`, as far as the shorter goes.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source;
    }
}

/// Adds `scale * upper * vector` to `out`.
#[inline(always)]
pub fn add_product(out: &mut [f64], upper: &[f64], vector: &[f64], scale: f64) {
    for (j, value) in vector.iter().enumerate() {
        add_scaled(out, scale * value, packed_column(upper, j));
    }
}

/// Extends the inverse of an upper triangle by its next column, whose entries are `above` and `pivot`.
#[inline(always)]
pub fn extend_inverse(inverse: &mut [f64], above: &[f64], pivot: f64) {
    let (known, new) = inverse.split_at_mut(triangle(above.len()));
    let (new, reciprocal) = (&mut new[..=above.len()], 1.0 / pivot);
    new.fill(0.0);
    add_product(new, known, above, -reciprocal);
    new[above.len()] = reciprocal;
}

/// The dot product of two padded columns.
#[inline(always)]
pub fn long_dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (wide, narrow) = (Pack::<S, 4>::LEN, Pack::<S, 1>::LEN);
    let (a, b) = (a.chunks_exact(wide), b.chunks_exact(wide));
    let mut tail = Pack::<S, 1>::splat(simd, 0.0);
    for (a, b) in a.remainder().chunks_exact(narrow).zip(b.remainder().chunks_exact(narrow)) {
        tail = Pack::load(simd, a).mul_add(Pack::load(simd, b), tail);
    }
    let mut total = Pack::<S, 4>::splat(simd, 0.0);
    for (a, b) in a.zip(b) {
        total = Pack::load(simd, a).mul_add(Pack::load(simd, b), total);
    }
    (total.narrowed() + tail).sum()
}

#[inline(always)]
fn add_multiple<S: Simd, const K: usize>(simd: S, target: &mut [f64], factor: f64, source: &[f64]) {
    let width = Pack::<S, K>::LEN;
    for (target, source) in target.chunks_exact_mut(width).zip(source.chunks_exact(width)) {
        Pack::<S, K>::load(simd, source).mul_add(factor, Pack::load(simd, target)).store(target);
    }
}

/// Removes from a padded `column` its part along the unit vector `direction`, and returns that part.
#[inline(always)]
pub fn project_out<S: Simd>(simd: S, column: &mut [f64], direction: &[f64]) -> f64 {
    let along = long_dot(simd, column, direction);
    let wide = column.len() / Pack::<S, 4>::LEN * Pack::<S, 4>::LEN;
    let (head, tail) = column.split_at_mut(wide);
    add_multiple::<S, 4>(simd, head, -along, direction);
    add_multiple::<S, 1>(simd, tail, -along, &direction[wide..]);
    along
}

/// Scales a padded `column` to unit length, unless it is zero, and returns the length it had.
#[inline(always)]
pub fn normalise<S: Simd>(simd: S, column: &mut [f64]) -> f64 {
    let length = long_dot(simd, column, column).sqrt();
    let scale = if length > 1e-140 { 1.0 / length } else { 0.0 };
    for value in column {
        *value *= scale;
    }
    length
}

/// A matrix stored by padded columns.
pub struct Columns {
    values: Aligned,
    pub stride: usize,
}

impl Columns {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = rows.next_multiple_of(PADDING).max(PADDING);
        Self { values: Aligned::zeros(stride * columns), stride }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.stride
    }

    #[inline(always)]
    pub fn column(&self, j: usize) -> &[f64] {
        &self.values[j * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn column_mut(&mut self, j: usize) -> &mut [f64] {
        &mut self.values[j * self.stride..][..self.stride]
    }

    /// Column `j`, with all the columns before it.
    #[inline(always)]
    pub fn split(&mut self, j: usize) -> (&[f64], &mut [f64]) {
        let (before, rest) = self.values.split_at_mut(j * self.stride);
        (before, &mut rest[..self.stride])
    }

    /// The R of this matrix's QR factorisation. Modified Gram-Schmidt gives it as accurately as
    /// Householder reflections do, whatever the rank.
    /// If the job is stopped, the result is unfinished.
    pub fn into_triangle(mut self, job: &Job) -> Self {
        let (count, stride) = (self.count(), self.stride);
        let mut r = Self::zeros(count, count);
        // A panel of columns stays in cache while the earlier directions stream past it.
        let panel = (16_384 / stride).max(4);
        with_simd!(simd => for first in (0..count).step_by(panel).take_while(|_| job.check().is_ok()) {
            let end = count.min(first + panel);
            for i in 0..end {
                if i >= first {
                    r.column_mut(i)[i] = normalise(simd, self.column_mut(i));
                }
                for j in first.max(i + 1)..end {
                    let (before, column) = self.split(j);
                    r.column_mut(j)[i] = project_out(simd, column, &before[i * stride..][..stride]);
                }
            }
        });
        r
    }

    /// The triangle of two triangles, one on top of the other.
    pub fn merge_triangles(self, other: Self, job: &Job) -> Self {
        let count = self.count();
        let mut both = Self::zeros(2 * count, count);
        for j in 0..count {
            let (top, bottom) = both.column_mut(j).split_at_mut(count);
            top.copy_from_slice(&self.column(j)[..count]);
            bottom[..count].copy_from_slice(&other.column(j)[..count]);
        }
        both.into_triangle(job)
    }
}

/// A factor F of a symmetric matrix's inverse, F F', by Cholesky's method.
#[derive(Default, Clone)]
pub struct InverseFactor {
    /// Packed upper triangle.
    pub factor: Vec<f64>,
    /// Columns of `factor` that are null vectors of the matrix, and no part of its inverse.
    pub null: Vec<usize>,
    above: Vec<f64>,
}

impl InverseFactor {
    /// Factors a packed `matrix` of order `k`. Pivots within `tolerance` of zero, relative to their
    /// terms, become null vectors. False if the matrix is clearly indefinite.
    #[inline(always)]
    pub fn compute(&mut self, matrix: &[f64], k: usize, tolerance: f64) -> bool {
        self.factor.resize(triangle(k), 0.0);
        self.above.resize(k, 0.0);
        self.null.clear();
        for j in 0..k {
            let (column, above) = (packed_column(matrix, j), &mut self.above[..j]);
            for (i, value) in above.iter_mut().enumerate() {
                *value = dot(packed_column(&self.factor, i), column);
            }
            for &i in &self.null {
                above[i] = 0.0;
            }
            let pivot = column[j] - dot(above, above);
            // The pivot is the matrix's quadratic form in this direction, and rounds as its terms do.
            extend_inverse(&mut self.factor, above, 1.0);
            let direction = &mut self.factor[triangle(j)..][..=j];
            let size: f64 =
                direction.iter().enumerate().map(|(i, v)| v * v * matrix[triangle(i) + i].abs()).sum();
            if pivot > tolerance * size {
                let scale = pivot.sqrt().recip();
                direction.iter_mut().for_each(|value| *value *= scale);
            } else if pivot >= -1e-8 * size {
                self.null.push(j);
            } else {
                return false;
            }
        }
        true
    }

    /// F' times `vector`, with zeros for the null vectors.
    pub fn whiten(&self, vector: &[f64]) -> Vec<f64> {
        let along =
            |j| if self.null.contains(&j) { 0.0 } else { dot(packed_column(&self.factor, j), vector) };
        (0..vector.len()).map(along).collect()
    }

    /// F times `vector`.
    pub fn unwhiten(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; vector.len()];
        add_product(&mut product, &self.factor, vector, 1.0);
        product
    }

    /// Adds the inverse times `vector` to `out`, and returns `vector` times that product.
    #[inline(always)]
    pub fn solve_into(&self, vector: &[f64], out: &mut [f64]) -> f64 {
        let mut quadratic = 0.0;
        for j in (0..vector.len()).filter(|j| !self.null.contains(j)) {
            let direction = packed_column(&self.factor, j);
            let along = dot(direction, vector);
            add_scaled(out, along, direction);
            quadratic += along * along;
        }
        quadratic
    }
}
