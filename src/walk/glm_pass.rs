//! One fused pass over a GLM's rows: linear predictor, likelihood, gradient and information.

use super::regression::{Sample, Scaling};
use crate::family::{Distribution, Family, Overdispersion};
use crate::linalg::{Columns, triangle};
use crate::simd::{Aligned, Pack, Simd, WIDEST, with_simd};

/// The rows in one step of a pass.
type Block<S> = Pack<S, 8>;

/// A GLM's rows, padded to `len` with copies of the first one that have no weight.
pub struct Rows {
    pub len: usize,
    pub x: Columns,
    /// A proportion, for the binomial.
    pub y: Vec<f64>,
    log_y: Vec<f64>,
    pub offset: Vec<f64>,
    pub weights: Vec<f64>,
    /// Every row's weight is one, so a pass's are one or zero.
    unweighted: bool,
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
        let unweighted = weights.iter().all(|&weight| weight == 1.0);
        weights.resize(len, 0.0);
        Self {
            len,
            x,
            log_y: padded(&|i| if y[i] > 0.0 && y[i] != 1.0 { y[i].ln() } else { 0.0 }),
            offset: padded(&|i| sample.offset(i)),
            weights,
            unweighted,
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
    pub with_information: bool,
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
        let scratch = &mut scratch[..native * (k + if self.with_information { triangle(k) } else { 0 })];
        scratch.fill(0.0);
        let mut totals = [Pack::<S, 1>::splat(simd, 0.0); 5];
        let with_pearson = self.with_pearson && !self.observed;
        // Multiplying many normalisers, each from 1 to 2, saves all but one logarithm.
        let mut product = Pack::<S, 1>::splat(simd, 1.0);

        for (count, at) in (0..rows.len).step_by(Block::<S>::LEN).enumerate() {
            let mut linear = Block::load(simd, &rows.offset[at..]);
            for (column, &value) in self.x.iter().zip(params) {
                linear = Block::load(simd, &column[at..]).mul_add(value, linear);
            }
            let eta = if let Some(start) = self.start { Block::load(simd, &start[at..]) } else { linear };
            let response = [Block::load(simd, &rows.y[at..]), Block::load(simd, &rows.log_y[at..])];
            let mut fit = self.family.rows(eta, response, alpha, self.with_loglik);
            let weight = Block::load(simd, &self.weights[at..]);
            if let Some(excess) = fit.excess.filter(|_| self.with_loglik) {
                if rows.unweighted {
                    excess.mul_add(weight, 1.0).multiply_into(&mut product);
                    if count % 100 == 99 {
                        (totals[0], product) = (totals[0] - product.ln(), product.constant(1.0));
                    }
                } else {
                    fit.loglik = fit.loglik - (excess + 1.0).ln();
                }
            }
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
            let curvature = weight * if self.observed { fit.observed } else { fit.expected };
            let (gradient, mut information) = scratch.split_at_mut(native * k);
            add_products(weight * fit.score, self.x, at, gradient);
            for (i, column) in self.x.iter().enumerate().take(if self.with_information { k } else { 0 }) {
                let (row, later) = information.split_at_mut(native * (i + 1));
                add_products(Block::load(simd, &column[at..]) * curvature, self.x, at, row);
                information = later;
            }
        }

        totals[0] = totals[0] - product.ln();
        sums.gradient.clear();
        sums.information.clear();
        let (gradient, information) = scratch.split_at(native * k);
        for (list, slots) in [(&mut sums.gradient, gradient), (&mut sums.information, information)] {
            for slot in slots.chunks_exact(native) {
                list.push(Pack::<S, 1>::load(simd, slot).sum());
            }
        }
        (sums.loglik, sums.precision, sums.pearson) = (totals[0].sum(), totals[1].sum(), totals[2].sum());
        sums.by_alpha = [totals[3].sum(), totals[4].sum()];
    }
}

/// Adds to each vector of `slots` the products of `factor` with one column's rows from `at`.
#[inline(always)]
fn add_products<S: Simd>(factor: Block<S>, columns: &[&[f64]], at: usize, slots: &mut [f64]) {
    for (column, slot) in columns.iter().zip(slots.chunks_exact_mut(Pack::<S, 1>::LEN)) {
        let mut total = Pack::load(factor.simd(), slot);
        factor.dot_into(Block::load(factor.simd(), &column[at..at + Block::<S>::LEN]), &mut total);
        total.store(slot);
    }
}
