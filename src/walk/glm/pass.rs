//! One fused pass over a GLM's rows: linear predictor, likelihood, gradient and information.

use super::edge::Edge;
use crate::family::{Distribution, Family, Overdispersion};
use crate::linalg::{Columns, triangle};
use crate::simd::{Aligned, Pack, Simd, WIDEST, with_simd};
use crate::walk::regression::{Sample, Scaling};

/// The rows whose derivatives are worked out together.
type Strip<S> = Pack<S, 4>;
/// The rows whose products are then summed together.
const BLOCK: usize = WIDEST;

/// A GLM's rows, padded to `len` with copies of the first one that have no weight.
pub struct Rows {
    pub count: usize,
    pub len: usize,
    pub x: Columns,
    /// A proportion, for the binomial.
    pub y: Vec<f64>,
    pub log_y: Vec<f64>,
    pub offset: Vec<f64>,
    has_offset: bool,
    pub weights: Vec<f64>,
    /// The number of rows if every weight is one, so that a pass's are one or zero; else zero.
    pub unit_rows: usize,
    pub total_weight: f64,
    pub least_weight: f64,
    /// The responses' mean size.
    pub mean: f64,
    pub edge: Option<Edge>,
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
        let (total_weight, least_weight): (f64, _) =
            (weights.iter().sum(), weights.iter().copied().fold(1.0, f64::min));
        let negative_binomial = family.distribution == Distribution::NegativeBinomial;
        let counts = negative_binomial || family.distribution == Distribution::Poisson;
        let overdispersion =
            negative_binomial.then(|| Overdispersion::new(y.iter().copied().zip(weights.iter().copied())));
        let unit_rows = if weights.iter().all(|&weight| weight == 1.0) { n } else { 0 };
        let mean = y.iter().zip(&weights).map(|(y, weight)| y.abs() * weight).sum::<f64>() / total_weight;
        weights.resize(len, 0.0);
        Self {
            count: n,
            len,
            x,
            // Zeros that are never written take no memory.
            log_y: if counts { padded(&|i| y[i].max(1.0).ln()) } else { vec![0.0; len] },
            offset: if sample.offset.is_some() { padded(&|i| sample.offset(i)) } else { vec![0.0; len] },
            has_offset: sample.offset.is_some(),
            weights,
            unit_rows,
            total_weight,
            least_weight,
            mean,
            edge: Edge::new(family, &y[..n], mean),
            has_boundary: y.iter().any(|&y| family.is_boundary(y)),
            overdispersion,
            y,
        }
    }

    pub fn columns(&self, columns: &[usize]) -> Vec<&[f64]> {
        columns.iter().map(|&column| self.x.column(column)).collect()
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
    /// So many of the first weights are one.
    pub leading_ones: usize,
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
        // The commonest passes get copies of the kernel with their options as constants.
        let plain = self.start.is_none() && !self.with_pearson && !self.observed;
        let fixed = |family| Self { family, start: None, observed: false, with_pearson: false, ..*self };
        match self.family {
            Family::LOGISTIC if plain => {
                with_simd!(simd => fixed(Family::LOGISTIC).sum(simd, params, alpha, sums, scratch))
            }
            Family::POISSON if plain => {
                with_simd!(simd => fixed(Family::POISSON).sum(simd, params, alpha, sums, scratch))
            }
            _ => with_simd!(simd => self.sum(simd, params, alpha, sums, scratch)),
        }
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

        let (mut scores, mut curvatures) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (count, at) in (0..rows.len).step_by(Strip::<S>::LEN).enumerate() {
            // Values that are constant or unused are read from the first strip, which stays in the cache.
            let mut linear = Strip::load(simd, &rows.offset[if rows.has_offset { at } else { 0 }..]);
            for (column, &value) in self.x.iter().zip(params) {
                linear = Strip::load(simd, &column[at..]).mul_add(value, linear);
            }
            let eta = if let Some(start) = self.start { Strip::load(simd, &start[at..]) } else { linear };
            let response = [
                Strip::load(simd, &rows.y[at..]),
                Strip::load(simd, &rows.log_y[if self.with_loglik { at } else { 0 }..]),
            ];
            let mut fit = self.family.rows(eta, response, alpha, self.with_loglik);
            let weight =
                Strip::load(simd, &self.weights[if at + BLOCK <= self.leading_ones { 0 } else { at }..]);
            if let Some(excess) = fit.excess.filter(|_| self.with_loglik) {
                if rows.unit_rows > 0 {
                    excess.mul_add(weight, 1.0).multiply_into(&mut product);
                    if count % 100 == 99 {
                        (totals[0], product) = (totals[0] - product.ln(), product.constant(1.0));
                    }
                } else {
                    fit.loglik = fit.loglik - (excess + 1.0).ln();
                }
            }
            totals[0] += (weight * fit.loglik).narrowed();
            totals[1] += (weight * fit.precision).narrowed();
            if with_pearson {
                totals[2] += (weight * fit.score * fit.score / fit.expected.max(1e-300)).narrowed();
            }
            if self.family.distribution == Distribution::NegativeBinomial {
                totals[3] += (weight * fit.by_alpha[0]).narrowed();
                totals[4] += (weight * fit.by_alpha[1]).narrowed();
            }
            if self.start.is_some() {
                fit.score = fit.expected.mul_add(eta - linear, fit.score);
            }
            (weight * fit.score).store(&mut scores[at % BLOCK..]);
            (weight * if self.observed { fit.observed } else { fit.expected })
                .store(&mut curvatures[at % BLOCK..]);
            if (at + Strip::<S>::LEN).is_multiple_of(BLOCK) {
                self.add_block(simd, at / BLOCK * BLOCK, [&scores, &curvatures], scratch);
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

    /// Adds a block's products to the gradient and the information, which have a vector for each entry.
    #[inline(always)]
    fn add_block<S: Simd>(
        &self,
        simd: S,
        at: usize,
        [scores, curvatures]: [&[f64; BLOCK]; 2],
        slots: &mut [f64],
    ) {
        let (k, native) = (self.x.len(), Pack::<S, 1>::LEN);
        let (gradient, information) = slots.split_at_mut(native * k);
        for (column, slot) in self.x.iter().zip(gradient.chunks_exact_mut(native)) {
            let (column, mut total) = (&column[at..at + BLOCK], Pack::<S, 1>::load(simd, slot));
            let mut products = Strip::load(simd, column) * Strip::load(simd, scores);
            for row in (0..BLOCK).step_by(Strip::<S>::LEN).skip(1) {
                products =
                    Strip::load(simd, &column[row..]).mul_add(Strip::load(simd, &scores[row..]), products);
            }
            total += products.narrowed();
            total.store(slot);
        }
        if !self.with_information {
            return;
        }
        // Two rows of the triangle at a time; with an odd number, the first is paired with itself.
        for upper in (1 - k % 2..k).step_by(2) {
            let pair = [upper.saturating_sub(1), upper];
            for first in (0..=upper).step_by(6) {
                let tile = Tile { x: self.x, at, pair, first, curvatures };
                match upper + 1 - first {
                    1 => tile.add::<S, 1>(simd, information),
                    2 => tile.add::<S, 2>(simd, information),
                    3 => tile.add::<S, 3>(simd, information),
                    4 => tile.add::<S, 4>(simd, information),
                    5 => tile.add::<S, 5>(simd, information),
                    _ => tile.add::<S, 6>(simd, information),
                }
            }
        }
    }
}

/// The weighted products of a pair of columns with a few others, over one block. Their sums fit the registers.
struct Tile<'a> {
    x: &'a [&'a [f64]],
    at: usize,
    pair: [usize; 2],
    first: usize,
    curvatures: &'a [f64; BLOCK],
}

impl Tile<'_> {
    #[inline(always)]
    fn add<S: Simd, const COLUMNS: usize>(&self, simd: S, information: &mut [f64]) {
        let (native, block) = (Pack::<S, 1>::LEN, self.at..self.at + BLOCK);
        let pair = [&self.x[self.pair[0]][block.clone()], &self.x[self.pair[1]][block.clone()]];
        let mut others = [pair[0]; COLUMNS];
        for (other, column) in others.iter_mut().zip(&self.x[self.first..][..COLUMNS]) {
            *other = &column[block.clone()];
        }
        let mut totals = [[Pack::<S, 1>::splat(simd, 0.0); COLUMNS]; 2];
        for row in (0..BLOCK / native).map(|vector| vector * native) {
            let curvature = Pack::load(simd, &self.curvatures[row..]);
            let weighted = [
                Pack::load(simd, &pair[0][row..]) * curvature,
                Pack::load(simd, &pair[1][row..]) * curvature,
            ];
            for (j, other) in others.iter().enumerate() {
                let other = Pack::load(simd, &other[row..]);
                totals[0][j] = weighted[0].mul_add(other, totals[0][j]);
                totals[1][j] = weighted[1].mul_add(other, totals[1][j]);
            }
        }
        for side in usize::from(self.pair[0] == self.pair[1])..2 {
            let row = &mut information
                [native * (triangle(self.pair[side]) + self.first)..native * triangle(self.pair[side] + 1)];
            for (j, &total) in totals[side].iter().enumerate() {
                if let Some(slot) = row.get_mut(j * native..(j + 1) * native) {
                    (Pack::load(simd, slot) + total).store(slot);
                }
            }
        }
    }
}
