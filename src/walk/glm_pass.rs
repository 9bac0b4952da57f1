//! One fused pass over a GLM's rows: linear predictor, likelihood, gradient and information.

use super::regression::{Sample, Scaling};
use crate::family::{Distribution, Family, Overdispersion};
use crate::linalg::{Columns, triangle};
use crate::simd::{Aligned, Pack, Simd, WIDEST, with_simd};

/// Rows whose derivatives are worked out together, and twice as many whose products are summed together.
type Narrow<S> = Pack<S, 4>;
type Wide<S> = Pack<S, 8>;

/// A GLM's rows, padded to `len` with copies of the first one that have no weight.
pub struct Rows {
    pub len: usize,
    pub x: Columns,
    /// A proportion, for the binomial.
    pub y: Vec<f64>,
    log_y: Vec<f64>,
    pub offset: Vec<f64>,
    pub weights: Vec<f64>,
    pub total_weight: f64,
    pub least_weight: f64,
    /// Whether separation is possible.
    pub has_boundary: bool,
    pub overdispersion: Option<Overdispersion>,
}

impl Rows {
    pub fn new(sample: &Sample, scaling: &Scaling) -> Self {
        let (n, family) = (sample.y.len(), sample.family);
        let len = n.next_multiple_of(WIDEST);
        let padded = |value: &dyn Fn(usize) -> f64| -> Vec<f64> {
            (0..len).map(|i| value(if i < n { i } else { 0 })).collect()
        };
        let mut x = Self::matrix(len, sample.n_columns);
        for first in (0..len).step_by(WIDEST) {
            for j in 0..sample.n_columns {
                for (i, slot) in (first..).zip(&mut x.column_mut(j)[first..first + WIDEST]) {
                    *slot = (sample.row(if i < n { i } else { 0 })[j] - scaling.center[j]) * scaling.scale[j];
                }
            }
        }
        let y = padded(&|i| sample.y[i] / sample.response(i)[1]);
        let mut weights: Vec<f64> = (0..n).map(|i| sample.weight(i)).collect();
        let (total_weight, least_weight) =
            (weights.iter().sum(), weights.iter().copied().fold(1.0, f64::min));
        let negative_binomial = family.distribution == Distribution::NegativeBinomial;
        let overdispersion =
            negative_binomial.then(|| Overdispersion::new(y.iter().copied().zip(weights.iter().copied())));
        weights.resize(len, 0.0);
        Self {
            len,
            x,
            log_y: padded(&|i| if y[i] > 0.0 && y[i] != 1.0 { y[i].ln() } else { 0.0 }),
            offset: padded(&|i| sample.offset(i)),
            weights,
            total_weight,
            least_weight,
            has_boundary: y.iter().any(|&y| family.is_boundary(y)),
            overdispersion,
            y,
        }
    }

    /// The extra cache line keeps the columns of a block out of each other's cache sets.
    pub fn matrix(len: usize, columns: usize) -> Columns {
        Columns::zeros(len + 8, columns)
    }
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub family: Family,
    pub rows: &'a Rows,
    pub x: &'a [&'a [f64]],
    pub weights: &'a [f64],
    /// Linear predictors to expand about, in place of the parameters'. The step is then a first estimate.
    pub start: Option<&'a [f64]>,
    pub observed: bool,
    pub with_loglik: bool,
    pub with_pearson: bool,
}

/// Weighted sums of the fields of `RowFit`.
#[derive(Default)]
pub struct Sums {
    pub loglik: f64,
    pub precision: f64,
    pub pearson: f64,
    pub by_alpha: [f64; 2],
    pub gradient: Vec<f64>,
    /// Packed.
    pub information: Vec<f64>,
}

impl Pass<'_> {
    /// `scratch` must hold `scratch_len` of the number of parameters.
    pub fn run(&self, params: &[f64], alpha: f64, sums: &mut Sums, scratch: &mut Aligned) {
        with_simd!(simd => self.sum(simd, params, alpha, sums, scratch));
        if let Some(counts) = &self.rows.overdispersion {
            let [value, first, second] = counts.at(alpha);
            sums.loglik += value;
            sums.by_alpha = [sums.by_alpha[0] + first, sums.by_alpha[1] + second];
        }
    }

    pub fn scratch_len(k: usize) -> usize {
        8 * (triangle(k) + k)
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, params: &[f64], alpha: f64, sums: &mut Sums, scratch: &mut [f64]) {
        let (k, rows, native) = (params.len(), self.rows, Pack::<S, 1>::LEN);
        let scratch = &mut scratch[..native * (triangle(k) + k)];
        scratch.fill(0.0);
        let mut totals = [Pack::<S, 1>::splat(simd, 0.0); 5];
        let with_pearson = self.with_pearson && !self.observed;
        let (mut scores, mut curvatures) = ([0.0; WIDEST], [0.0; WIDEST]);

        for block in (0..rows.len).step_by(Wide::<S>::LEN) {
            for half in (0..Wide::<S>::LEN).step_by(Narrow::<S>::LEN) {
                let at = block + half;
                let mut linear = Narrow::load(simd, &rows.offset[at..]);
                for (column, &value) in self.x.iter().zip(params) {
                    linear = Narrow::load(simd, &column[at..]).mul_add(value, linear);
                }
                let eta =
                    if let Some(start) = self.start { Narrow::load(simd, &start[at..]) } else { linear };
                let response = [Narrow::load(simd, &rows.y[at..]), Narrow::load(simd, &rows.log_y[at..])];
                let mut fit = self.family.rows(eta, response, alpha, self.with_loglik);
                let weight = Narrow::load(simd, &self.weights[at..]);
                weight.dot_into(fit.loglik, &mut totals[0]);
                weight.dot_into(fit.precision, &mut totals[1]);
                if with_pearson {
                    weight.dot_into(fit.score * fit.score / fit.expected.max(1e-300), &mut totals[2]);
                }
                if rows.overdispersion.is_some() {
                    weight.dot_into(fit.by_alpha[0], &mut totals[3]);
                    weight.dot_into(fit.by_alpha[1], &mut totals[4]);
                }
                if self.start.is_some() {
                    fit.score = fit.expected.mul_add(eta - linear, fit.score);
                }
                (weight * fit.score).store(&mut scores[half..]);
                (weight * if self.observed { fit.observed } else { fit.expected })
                    .store(&mut curvatures[half..]);
            }
            let mut slots = scratch.chunks_exact_mut(native);
            for (i, column) in self.x.iter().enumerate() {
                let column = Wide::load(simd, &column[block..]);
                add_products(column, &scores, slots.next());
                let weighted = column * Wide::load(simd, &curvatures);
                for other in &self.x[..=i] {
                    add_products(weighted, &other[block..], slots.next());
                }
            }
        }

        sums.gradient.clear();
        sums.information.clear();
        let mut slots = scratch.chunks_exact(native);
        for i in 0..k {
            for (j, slot) in slots.by_ref().take(i + 2).enumerate() {
                let list = if j == 0 { &mut sums.gradient } else { &mut sums.information };
                list.push(Pack::<S, 1>::load(simd, slot).sum());
            }
        }
        (sums.loglik, sums.precision, sums.pearson) = (totals[0].sum(), totals[1].sum(), totals[2].sum());
        sums.by_alpha = [totals[3].sum(), totals[4].sum()];
    }
}

#[inline(always)]
fn add_products<S: Simd>(a: Wide<S>, b: &[f64], slot: Option<&mut [f64]>) {
    if let Some(slot) = slot {
        let mut total = Pack::load(a.simd(), slot);
        a.dot_into(Wide::load(a.simd(), b), &mut total);
        total.store(slot);
    }
}
