//! The design matrix in working coordinates, reduced to a triangle.
//!
//! Columns are centred and scaled, and [X y] is reduced by QR in blocks of rows, without forming X'X. The
//! triangle has the same inner products as the data. It gives every model's rank and collinearity, and is all
//! that a linear model needs.

use std::ops::Range;

use super::Data;
use crate::error::{Error, Result};
use crate::linalg::{BLOCK, Columns, PADDING, block_rows, long_dot, max_abs, normalise, project_out};
use crate::simd::{Pack, Simd, with_simd};
use crate::threads::Job;

/// A column that varies by no more than so many units in the last place is constant.
pub const ROUNDING_ULPS: f64 = 4.0;
/// Values and total weights beyond these could not be squared and summed.
const LARGEST_VALUE: f64 = 1e300;
const TOTAL_WEIGHTS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;
/// A pivot this large beside its column's size is far from any test of rank or of a perfect fit.
const CLEAR_PIVOT: f64 = 1e-7;
/// A centre is found from five rows, which lie so many tenths of the way through the data.
pub const SAMPLE_TENTHS: [usize; 5] = [1, 3, 5, 7, 9];

/// A working column is `(raw - center) * scale`, which lies within [-1, 1]. The response comes last.
pub struct Scaling {
    pub center: Vec<f64>,
    pub scale: Vec<f64>,
    /// The largest raw size in working units, which bounds the rounding that the data came with.
    pub magnitude: Vec<f64>,
}

/// Some rows of the weighted [X y], centred and reduced.
struct ReducedBlock {
    /// Their triangle, with each column over its `spread`.
    columns: Columns,
    /// The largest distance from the centre, or the least positive number.
    spread: Vec<f64>,
    weight: f64,
}

impl ReducedBlock {
    /// Data with no more rows than columns stay as they are.
    #[inline(always)]
    fn new<S: Simd>(simd: S, data: &Data, y: &[f64], center: &[f64], rows: Range<usize>, job: &Job) -> Self {
        let (p, count, width) = (data.n_columns, rows.len(), Pack::<S, 1>::LEN);
        let (mut block, mut roots) =
            (Columns::zeros(count, p + 1), vec![0.0; count.next_multiple_of(PADDING)]);
        for ((i, root), target) in rows.clone().zip(&mut roots).zip(block.column_mut(p)) {
            (*root, *target) = (data.weight(i), y[i] - center[p]);
        }
        roots.iter_mut().for_each(|root| *root = root.sqrt());
        let x = &data.x[rows.start * p..rows.end * p];
        let mut spread = Vec::with_capacity(p + 1);
        for (j, &center) in center.iter().enumerate() {
            let column = block.column_mut(j);
            if j < p {
                column.iter_mut().zip(x.chunks_exact(p)).for_each(|(slot, row)| *slot = row[j] - center);
            }
            let mut furthest = Pack::<S, 1>::splat(simd, f64::MIN_POSITIVE);
            for chunk in column.chunks_exact(width) {
                furthest = furthest.max(Pack::load(simd, chunk).abs());
            }
            spread.push(-(-furthest).smallest());
            let scale = spread[j].recip();
            column.iter_mut().zip(&roots).for_each(|(value, root)| *value = *value * scale * root);
        }
        let columns = if y.len() <= p { block } else { block.into_triangle(job) };
        Self { columns, spread, weight: long_dot(simd, &roots, &roots) }
    }

    fn merge(mut self, mut other: Self, job: &Job) -> Self {
        for j in 0..self.spread.len() {
            let spread = self.spread[j].max(other.spread[j]);
            for part in [&mut self, &mut other] {
                let shrink = std::mem::replace(&mut part.spread[j], spread) / spread;
                part.columns.column_mut(j).iter_mut().for_each(|value| *value *= shrink);
            }
        }
        Self {
            columns: self.columns.merge_triangles(other.columns, job),
            weight: self.weight + other.weight,
            ..self
        }
    }
}

impl Scaling {
    /// Also zeroes the columns that vary only by rounding.
    fn new(data: &Data, center: Vec<f64>, reduced: &mut ReducedBlock) -> Self {
        let largest_offset = data.offset.as_deref().map_or(0.0, max_abs);
        let (mut scale, mut magnitude) = (vec![0.0; center.len()], vec![0.0; center.len()]);
        for (j, &spread) in reduced.spread.iter().enumerate() {
            let largest = center[j].abs() + spread + if j == data.n_columns { largest_offset } else { 0.0 };
            if spread > ROUNDING_ULPS * f64::EPSILON * largest && spread > f64::MIN_POSITIVE {
                (scale[j], magnitude[j]) = (spread.recip(), largest / spread);
            } else {
                reduced.columns.column_mut(j).fill(0.0);
            }
        }
        Self { center, scale, magnitude }
    }
}

/// The median of five rows is near enough to the centre, and unlike the mean it ignores an extreme row.
pub fn rough_median(count: usize, value: impl Fn(usize) -> f64) -> f64 {
    let [a, b, c, d, e] = SAMPLE_TENTHS.map(|tenth| value(count * tenth / 10));
    let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    e.max(low.min(high)).min(low.max(high))
}

/// What all the candidates share of the design matrix.
pub struct Design {
    pub n_columns: usize,
    pub n_rows: usize,
    /// The column of ones, if there is one. The others are then centred.
    pub intercept: Option<usize>,
    /// A model with more columns has too few observations.
    pub most_columns: f64,
    pub scaling: Scaling,
    /// Has the inner products of the weighted working [X y], in few rows.
    pub reduced: Columns,
    /// Each column's length about its mean, against which rank is judged.
    pub lengths: Vec<f64>,
    /// The length of a column of ones.
    pub unit_length: f64,
}

impl Design {
    /// About how many nanoseconds `new` takes.
    pub fn cost(data: &Data) -> f64 {
        data.x.len() as f64 * (3.0 + 0.2 * data.n_columns as f64)
    }

    /// `y` is a linear model's response. Other models pass a rough one, by which the search ranks the terms.
    pub fn new(data: &Data, y: &[f64], most_columns: f64, job: &Job) -> Result<Self> {
        let (n_rows, p, intercept) = (y.len(), data.n_columns, data.intercept);
        let center = |j: usize| match intercept {
            Some(ones) if j != ones => rough_median(n_rows, |i| if j == p { y[i] } else { data.row(i)[j] }),
            _ => 0.0,
        };
        let (center, block): (Vec<f64>, _) = ((0..=p).map(center).collect(), block_rows(p));
        let reduce = |i: usize| {
            let rows = i * block..n_rows.min((i + 1) * block);
            Ok(with_simd!(simd => ReducedBlock::new(simd, data, y, &center, rows, job)))
        };
        let mut reduced = job.reduce(0..n_rows.div_ceil(block), &reduce, &|a, b| a.merge(b, job))?;
        job.check()?;
        if !TOTAL_WEIGHTS.contains(&reduced.weight) || reduced.spread.iter().any(|&size| size > LARGEST_VALUE)
        {
            return Err(Error::OutOfRange);
        }
        let scaling = Scaling::new(data, center, &mut reduced);
        let (unit_length, reduced) = (reduced.weight.sqrt(), reduced.columns);

        let (mut ones, mut column) =
            (reduced.column(intercept.unwrap_or(0)).to_vec(), vec![0.0; reduced.stride]);
        let mut lengths = vec![0.0; p];
        with_simd!(simd => {
            normalise(simd, &mut ones);
            for (j, length) in lengths.iter_mut().enumerate() {
                column.copy_from_slice(reduced.column(j));
                if intercept.is_some_and(|ones| j != ones) {
                    project_out(simd, &mut column, &ones);
                }
                *length = normalise(simd, &mut column);
            }
        });
        Ok(Self { n_columns: p, n_rows, intercept, most_columns, scaling, reduced, lengths, unit_length })
    }

    /// About how many nanoseconds a least-squares fit of `k` columns takes, with its share of the average.
    pub fn fit_cost(&self, k: f64) -> f64 {
        200.0 + 0.3 * k * self.reduced.stride as f64 + 0.1 * k * k * k
    }

    /// The working X, with `len` rows: row i is row `source(i)` of the data.
    pub fn working_columns(&self, data: &Data, len: usize, source: impl Fn(usize) -> usize) -> Columns {
        let (mut x, Scaling { center, scale, .. }) = (Columns::staggered(len, self.n_columns), &self.scaling);
        // A block of rows stays in the cache while each of its columns is read.
        for first in (0..len).step_by(BLOCK) {
            for j in 0..self.n_columns {
                for (i, slot) in (first..).zip(&mut x.column_mut(j)[first..len.min(first + BLOCK)]) {
                    *slot = (data.row(source(i))[j] - center[j]) * scale[j];
                }
            }
        }
        x
    }

    /// The triangle of all the columns in this order, and then the response. None unless each is so far
    /// from the span of the others that no candidate is rank-deficient or a perfect fit.
    pub fn regular_triangle(&self, columns: &[usize], job: &Job) -> Option<Columns> {
        let order = || columns.iter().copied().chain([self.n_columns]).enumerate();
        let mut triangle = Columns::zeros(self.reduced.stride, self.n_columns + 1);
        order().for_each(|(i, j)| triangle.column_mut(i).copy_from_slice(self.reduced.column(j)));
        if !columns.is_sorted() {
            triangle = triangle.into_triangle(job);
        }
        let clear = |(i, j): (usize, usize)| {
            triangle.column(i)[i] > CLEAR_PIVOT * self.scaling.magnitude[j] * self.unit_length
        };
        (self.n_rows > self.n_columns && order().all(clear)).then_some(triangle)
    }
}
