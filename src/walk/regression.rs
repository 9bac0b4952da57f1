//! A regression's data, centred, scaled and reduced to what its fits need.

use std::borrow::Cow;
use std::ops::Range;

use super::glm::pass::Rows;
use crate::error::{Error, Result};
use crate::family::{Distribution, Family, Likelihood};
use crate::linalg::{Columns, PADDING, long_dot, normalise, project_out};
use crate::simd::{Pack, Simd, with_simd};
use crate::threads::Job;

/// Finite data with positive weights.
#[derive(Clone)]
pub struct Sample<'a> {
    pub family: Family,
    /// Row by row. With an intercept, the first column is ones.
    pub x: Cow<'a, [f64]>,
    pub n_columns: usize,
    pub intercept: bool,
    pub y: Cow<'a, [f64]>,
    pub offset: Option<Cow<'a, [f64]>>,
    pub trials: Option<Cow<'a, [f64]>>,
    pub var_weights: Option<Cow<'a, [f64]>>,
    pub freq_weights: Option<Cow<'a, [f64]>>,
}

impl Sample<'_> {
    /// The number of rows or, with frequency weights, their sum.
    pub fn n(&self) -> f64 {
        self.freq_weights.as_ref().map_or(self.y.len() as f64, |weights| weights.iter().sum())
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.x[i * self.n_columns..][..self.n_columns]
    }

    #[inline]
    pub fn offset(&self, i: usize) -> f64 {
        self.offset.as_ref().map_or(0.0, |offset| offset[i])
    }

    /// Response, trials, variance weight and frequency.
    #[inline(always)]
    pub fn response(&self, i: usize) -> [f64; 4] {
        let or_one = |values: &Option<Cow<[f64]>>| values.as_ref().map_or(1.0, |values| values[i]);
        [self.y[i], or_one(&self.trials), or_one(&self.var_weights), or_one(&self.freq_weights)]
    }

    #[inline(always)]
    pub fn weight(&self, i: usize) -> f64 {
        self.response(i)[1..].iter().product()
    }

    fn is_table(&self) -> bool {
        // Variance weights on proportions act as trials.
        let is_grouped = |[y, trials, ..]: [f64; 4]| trials > 1.0 || y > 0.0 && y < 1.0;
        match self.family.distribution {
            Distribution::Binomial => (0..self.y.len()).any(|i| is_grouped(self.response(i))),
            distribution => distribution == Distribution::Poisson,
        }
    }

    /// The response of the linear model. For a GLM, that model only serves to rank the terms.
    #[inline(always)]
    fn target(&self, i: usize) -> f64 {
        if self.family.is_linear() { self.y[i] - self.offset(i) } else { self.y[i] / self.response(i)[1] }
    }
}

/// A working column is `(raw - center) * scale`, which lies within [-1, 1]. The response comes last.
pub struct Scaling {
    pub center: Vec<f64>,
    pub scale: Vec<f64>,
    /// The largest raw size in working units, which bounds the rounding that the data came with.
    pub magnitude: Vec<f64>,
}

/// Some rows of the weighted [X y], centred and reduced.
struct Reduced {
    /// Their triangle, with each column over its `reach`.
    columns: Columns,
    /// The largest distance from the centre, or the least positive number.
    reach: Vec<f64>,
    weight: f64,
}

impl Reduced {
    /// A sample with no more rows than columns stays as it is.
    #[inline(always)]
    fn new<S: Simd>(simd: S, sample: &Sample, center: &[f64], rows: Range<usize>, job: &Job) -> Self {
        let (p, count, width) = (sample.n_columns, rows.len(), Pack::<S, 1>::LEN);
        let (mut block, mut roots) =
            (Columns::zeros(count, p + 1), vec![0.0; count.next_multiple_of(PADDING)]);
        for ((i, root), target) in rows.clone().zip(&mut roots).zip(block.column_mut(p)) {
            (*root, *target) = (sample.weight(i), sample.target(i) - center[p]);
        }
        roots.iter_mut().for_each(|root| *root = root.sqrt());
        let x = &sample.x[rows.start * p..rows.end * p];
        let mut reach = Vec::with_capacity(p + 1);
        for (j, &center) in center.iter().enumerate() {
            let column = block.column_mut(j);
            if j < p {
                column.iter_mut().zip(x.chunks_exact(p)).for_each(|(slot, row)| *slot = row[j] - center);
            }
            let mut furthest = Pack::<S, 1>::splat(simd, f64::MIN_POSITIVE);
            for chunk in column.chunks_exact(width) {
                furthest = furthest.max(Pack::load(simd, chunk).abs());
            }
            reach.push(-(-furthest).smallest());
            let scale = reach[j].recip();
            column.iter_mut().zip(&roots).for_each(|(value, root)| *value = *value * scale * root);
        }
        let columns = if sample.y.len() <= p { block } else { block.into_triangle(job) };
        Self { columns, reach, weight: long_dot(simd, &roots, &roots) }
    }

    fn merge(mut self, mut other: Self, job: &Job) -> Self {
        for j in 0..self.reach.len() {
            let reach = self.reach[j].max(other.reach[j]);
            for part in [&mut self, &mut other] {
                let shrink = std::mem::replace(&mut part.reach[j], reach) / reach;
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
    /// The median of five rows is near enough, and unlike the mean it ignores an extreme row.
    fn centers(sample: &Sample) -> Vec<f64> {
        let (p, rows) = (sample.n_columns, [1, 3, 5, 7, 9].map(|tenth| sample.y.len() * tenth / 10));
        let median = |j: usize| {
            let [a, b, c, d, e] = rows.map(|i| if j == p { sample.target(i) } else { sample.row(i)[j] });
            let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
            e.max(low.min(high)).min(low.max(high))
        };
        (0..=p).map(|j| if sample.intercept && j > 0 { median(j) } else { 0.0 }).collect()
    }

    /// Also zeroes the columns that vary only by rounding.
    fn new(sample: &Sample, center: Vec<f64>, reduced: &mut Reduced) -> Self {
        let offsets = sample.offset.iter().flat_map(|offset| offset.iter());
        let largest_offset = offsets.fold(0.0, |largest: f64, offset| largest.max(offset.abs()));
        let (mut scale, mut magnitude) = (vec![0.0; center.len()], vec![0.0; center.len()]);
        for (j, &reach) in reduced.reach.iter().enumerate() {
            let largest = center[j].abs() + reach + if j == sample.n_columns { largest_offset } else { 0.0 };
            if reach > 4.0 * f64::EPSILON * largest && reach > f64::MIN_POSITIVE {
                (scale[j], magnitude[j]) = (reach.recip(), largest / reach);
            } else {
                reduced.columns.column_mut(j).fill(0.0);
            }
        }
        Self { center, scale, magnitude }
    }
}

pub struct Regression {
    pub family: Family,
    pub n_columns: usize,
    pub intercept: bool,
    pub n: f64,
    pub n_rows: usize,
    /// Whether the rows are Poisson counts, or binomial with several trials. Their variance is known, and a
    /// model may have a parameter for each row.
    pub is_table: bool,
    pub scaling: Scaling,
    /// Has the inner products of the weighted working [X y], in few rows.
    pub reduced: Columns,
    /// Each column's length about its mean, against which rank is judged.
    pub lengths: Vec<f64>,
    /// The length of a column of ones.
    pub unit_length: f64,
    pub likelihood: Likelihood,
    /// For a GLM.
    pub rows: Option<Rows>,
}

impl Regression {
    /// About how many nanoseconds `new` takes.
    pub fn cost(sample: &Sample) -> f64 {
        sample.x.len() as f64 * (3.0 + 0.2 * sample.n_columns as f64)
    }

    pub fn new(sample: &Sample, job: &Job) -> Result<Self> {
        let (n_rows, p) = (sample.y.len(), sample.n_columns);
        let (center, block) = (Scaling::centers(sample), (8 * p).max(256));
        let reduce = |i: usize| {
            let rows = i * block..n_rows.min((i + 1) * block);
            Ok(with_simd!(simd => Reduced::new(simd, sample, &center, rows, job)))
        };
        let mut reduced = job.reduce(0..n_rows.div_ceil(block), &reduce, &|a, b| a.merge(b, job))?;
        job.check()?;
        if !(1e-100..=1e100).contains(&reduced.weight) || reduced.reach.iter().any(|&reach| reach > 1e300) {
            return Err(Error::OutOfRange);
        }
        let scaling = Scaling::new(sample, center, &mut reduced);
        let (unit_length, reduced) = (reduced.weight.sqrt(), reduced.columns);

        let (mut ones, mut column) = (reduced.column(0).to_vec(), vec![0.0; reduced.stride]);
        let mut lengths = vec![0.0; p];
        with_simd!(simd => {
            normalise(simd, &mut ones);
            for (j, length) in lengths.iter_mut().enumerate() {
                column.copy_from_slice(reduced.column(j));
                if sample.intercept && j > 0 {
                    project_out(simd, &mut column, &ones);
                }
                *length = normalise(simd, &mut column);
            }
        });
        let n = sample.n();
        // A Gaussian likelihood's constant comes from its variance weights alone.
        let no_constant = sample.family.is_linear() && sample.var_weights.is_none();
        let responses = (0..if no_constant { 0 } else { n_rows }).map(|i| sample.response(i));
        Ok(Self {
            family: sample.family,
            n_columns: p,
            intercept: sample.intercept,
            n,
            n_rows,
            is_table: sample.is_table(),
            reduced,
            lengths,
            unit_length,
            likelihood: Likelihood::new(sample.family.distribution, n, responses),
            rows: (!sample.family.is_linear()).then(|| Rows::new(sample, &scaling)),
            scaling,
        })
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
            triangle.column(i)[i] > 1e-7 * self.scaling.magnitude[j] * self.unit_length
        };
        (self.n_rows > self.n_columns && order().all(clear)).then_some(triangle)
    }

    /// The origin and unit of the working response. A GLM's is left as it came.
    pub fn response_scale(&self) -> (f64, f64) {
        let (center, scale) = (self.scaling.center[self.n_columns], self.scaling.scale[self.n_columns]);
        if self.family.is_linear() { (center, scale.recip()) } else { (0.0, 1.0) }
    }

    /// What a unit of a working coefficient is to the user.
    pub fn unit(&self, column: usize) -> f64 {
        self.scaling.scale[column] * self.response_scale().1
    }

    /// How far a unit of a working coefficient lowers the user's intercept, in the intercept's units.
    pub fn lever(&self, column: usize) -> f64 {
        self.scaling.center[column] * self.scaling.scale[column]
    }

    /// Turns a vector of all the working coefficients into the user's.
    pub fn to_user(&self, params: &mut [f64]) {
        if self.intercept {
            params[0] -= (1..params.len()).map(|j| self.lever(j) * params[j]).sum::<f64>();
        }
        params.iter_mut().enumerate().for_each(|(j, value)| *value *= self.unit(j));
        params[0] += self.response_scale().0;
    }
}
