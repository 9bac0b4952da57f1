//! A regression's data, centred, scaled and reduced to what its fits need.

use std::borrow::Cow;
use std::ops::Range;

use super::glm_pass::Rows;
use crate::error::Result;
use crate::family::{Family, Likelihood};
use crate::linalg::{Columns, normalise, project_out};
use crate::simd::with_simd;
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
    #[inline]
    pub fn response(&self, i: usize) -> [f64; 4] {
        let or_one = |values: &Option<Cow<[f64]>>| values.as_ref().map_or(1.0, |values| values[i]);
        [self.y[i], or_one(&self.trials), or_one(&self.var_weights), or_one(&self.freq_weights)]
    }

    #[inline]
    pub fn weight(&self, i: usize) -> f64 {
        self.response(i)[1..].iter().product()
    }

    /// The response of the linear model. For a GLM, that model only serves to rank the terms.
    #[inline]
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

impl Scaling {
    fn new(sample: &Sample) -> Self {
        let (n, p) = (sample.y.len(), sample.n_columns);
        let (mut low, mut high) = (vec![f64::INFINITY; p + 1], vec![f64::NEG_INFINITY; p + 1]);
        let mut largest_y = 0.0;
        with_simd!(_simd => for i in 0..n {
            let widen = |(low, high): (&mut f64, &mut f64), value: f64| {
                *low = if value < *low { value } else { *low };
                *high = if value > *high { value } else { *high };
            };
            low.iter_mut().zip(&mut high).zip(sample.row(i)).for_each(|(range, &x)| widen(range, x));
            widen((&mut low[p], &mut high[p]), sample.target(i));
            largest_y = sample.y[i].abs().max(largest_y);
        });
        let mut scaling =
            Self { center: vec![0.0; p + 1], scale: vec![0.0; p + 1], magnitude: vec![0.0; p + 1] };
        for j in 0..=p {
            let largest = low[j].abs().max(high[j].abs()).max(if j == p { largest_y } else { 0.0 });
            if sample.intercept && j > 0 {
                // A few rows' median is near enough, and unlike the mean it ignores an extreme row.
                let rows = [1, 3, 5, 7, 9].map(|tenth| n * tenth / 10);
                let mut some = rows.map(|i| if j == p { sample.target(i) } else { sample.row(i)[j] });
                some.sort_unstable_by(f64::total_cmp);
                scaling.center[j] = some[2];
            }
            let reach = (high[j] - scaling.center[j]).max(scaling.center[j] - low[j]);
            // A column that varies only by rounding is constant, and becomes zero.
            if reach > 4.0 * f64::EPSILON * largest && reach > f64::MIN_POSITIVE {
                scaling.scale[j] = reach.recip();
            }
            scaling.magnitude[j] = largest * scaling.scale[j];
        }
        scaling
    }

    /// The triangle of some weighted rows of [X y], or the rows themselves if they are fewer.
    fn reduce(&self, sample: &Sample, rows: Range<usize>, whole: bool) -> Columns {
        let p = sample.n_columns;
        let mut block = Columns::zeros(rows.len(), p + 1);
        let roots: Vec<f64> = rows.clone().map(|i| sample.weight(i).sqrt()).collect();
        let x = &sample.x[rows.start * p..rows.end * p];
        for j in 0..=p {
            let (center, scale) = (self.center[j], self.scale[j]);
            let slots = block.column_mut(j).iter_mut().zip(&roots);
            let set = |((slot, root), raw): ((&mut f64, &f64), f64)| *slot = (raw - center) * scale * root;
            if j < p {
                slots.zip(x.chunks_exact(p).map(|row| row[j])).for_each(set);
            } else {
                slots.zip(rows.clone().map(|i| sample.target(i))).for_each(set);
            }
        }
        if whole && rows.len() <= p { block } else { block.into_triangle() }
    }
}

pub struct Regression {
    pub family: Family,
    pub n_columns: usize,
    pub intercept: bool,
    pub n: f64,
    pub n_rows: usize,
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
        let scaling = Scaling::new(sample);
        let block = (8 * p).max(1024);
        let reduce =
            |i: usize| Ok(scaling.reduce(sample, i * block..n_rows.min((i + 1) * block), n_rows <= block));
        let reduced = job.reduce(0..n_rows.div_ceil(block), &reduce, &Columns::merge_triangles)?;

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
        let responses = (0..n_rows).map(|i| sample.response(i));
        Ok(Self {
            family: sample.family,
            n_columns: p,
            intercept: sample.intercept,
            n,
            n_rows,
            reduced,
            lengths,
            unit_length: (0..n_rows).map(|i| sample.weight(i)).sum::<f64>().sqrt(),
            likelihood: Likelihood::new(sample.family.distribution, n, responses),
            rows: (!sample.family.is_linear()).then(|| Rows::new(sample, &scaling)),
            scaling,
        })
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
