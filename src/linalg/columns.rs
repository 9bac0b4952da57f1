//! A matrix stored by columns, and its QR factorisation.

use std::ops::Range;

use super::{add_combination, normalise, packed_column, project_out};
use crate::error::Result;
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

/// Columns are padded with zeros to a multiple of this.
pub const PADDING: usize = 8;
/// So many entries stay in the cache while `into_triangle` works on them.
const PANEL_ENTRIES: usize = 16_384;

/// How many rows of a tall matrix to reduce at once: few enough for the cache, and enough that merging the blocks'
/// triangles costs little.
pub fn block_rows(columns: usize) -> usize {
    (8 * columns).max(256)
}

/// A matrix stored by padded columns.
#[derive(Clone)]
pub struct Columns {
    values: Aligned,
    /// The length of a column, padding included.
    pub stride: usize,
}

impl Columns {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = rows.next_multiple_of(PADDING).max(PADDING);
        Self { values: Aligned::zeros(stride * columns), stride }
    }

    /// For long columns that are read side by side. An extra cache line in each stops them from evicting one
    /// another when their length is a power of two.
    pub fn staggered(rows: usize, columns: usize) -> Self {
        Self::zeros(rows + PADDING, columns)
    }

    /// X T, for columns `x` of so many rows and a packed upper triangle T.
    pub fn times_triangle(x: &[&[f64]], rows: usize, upper: &[f64]) -> Self {
        let mut product = Self::zeros(rows, x.len());
        (0..x.len()).for_each(|j| add_combination(product.column_mut(j), x, packed_column(upper, j)));
        product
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

    /// A vector of column `j`, from row `at`.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, at: usize, j: usize) -> Pack<S, 1> {
        Pack::load(simd, &self.values[j * self.stride + at..])
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: Pack<S, 1>, at: usize, j: usize) {
        vector.store(&mut self.values[j * self.stride + at..][..Pack::<S, 1>::LEN]);
    }

    pub fn fill(&mut self, value: f64) {
        self.values.fill(value);
    }

    pub fn all(&self) -> Vec<&[f64]> {
        self.values.chunks_exact(self.stride).collect()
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
        let panel = (PANEL_ENTRIES / stride).max(4);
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

    /// `into_triangle` for a tall matrix that is never held whole: `block` gives any range of its rows.
    pub fn triangle_by_blocks(
        [rows, columns]: [usize; 2],
        block: impl Fn(Range<usize>) -> Self + Sync,
        job: &Job,
    ) -> Result<Self> {
        let size = block_rows(columns);
        let triangle = |i: usize| Ok(block(i * size..rows.min((i + 1) * size)).into_triangle(job));
        job.reduce(0..rows.div_ceil(size), &triangle, &|a, b| a.merge_triangles(b, job))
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
