//! One pass over a GLM's rows, which gives all that a Newton step needs.
//!
//! With eta = offset + X beta, weights w, and each row's log-likelihood l, score u and information v,
//!
//! ```text
//! log-likelihood = sum w l        gradient = X'(w u)        information = X' diag(w v) X
//! ```

use super::observations::Observations;
use crate::family::{Distribution, Family};
use crate::linalg::{BLOCK, Products};
use crate::simd::{Pack, Simd, with_simd};

/// The rows whose derivatives are worked out together.
type Strip<S> = Pack<S, 4>;
/// Each strip multiplies a lane of the product by at most 16, so it cannot overflow within so many.
const STRIPS_PER_LOGARITHM: usize = 100;
/// Stands in for an expected information that has underflowed.
const LEAST_INFORMATION: f64 = 1e-300;

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub family: Family,
    pub rows: &'a Observations,
    pub x: &'a [&'a [f64]],
    pub weights: &'a [f64],
    /// Whether every weight is 1, apart from the zeros that pad the rows.
    pub is_unweighted: bool,
    /// If given, the expansion is about these linear predictors, as in the first step of iteratively
    /// reweighted least squares.
    pub start: Option<&'a [f64]>,
    /// Whether the information is the observed one, rather than the expected.
    pub observed: bool,
    pub with_information: bool,
    pub with_loglik: bool,
    pub with_pearson: bool,
}

/// Weighted sums of the fields of `RowTerms`.
#[derive(Default)]
pub struct PassSums {
    pub loglik: f64,
    pub unitless_information: f64,
    pub pearson: f64,
    pub by_alpha: [f64; 2],
    pub gradient: Vec<f64>,
    /// Packed.
    pub information: Vec<f64>,
}

impl Pass<'_> {
    pub fn run(&self, params: &[f64], alpha: f64, sums: &mut PassSums, products: &mut Products) {
        // The commonest passes get copies of the kernel with their options as constants.
        let plain = self.start.is_none() && !self.with_pearson && !self.observed;
        let fixed = |family| Self { family, start: None, observed: false, with_pearson: false, ..*self };
        match self.family {
            Family::LOGISTIC if plain => {
                with_simd!(simd => fixed(Family::LOGISTIC).sum(simd, params, alpha, sums, products))
            }
            Family::POISSON if plain => {
                with_simd!(simd => fixed(Family::POISSON).sum(simd, params, alpha, sums, products))
            }
            _ => with_simd!(simd => self.sum(simd, params, alpha, sums, products)),
        }
        if let Some(counts) = &self.rows.count_terms {
            let [value, first, second] = counts.at(alpha);
            sums.loglik += value;
            sums.by_alpha = [sums.by_alpha[0] + first, sums.by_alpha[1] + second];
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(
        &self,
        simd: S,
        params: &[f64],
        alpha: f64,
        sums: &mut PassSums,
        products: &mut Products,
    ) {
        let (k, rows) = (params.len(), self.rows);
        products.clear::<S>(k, self.with_information);
        let mut totals = [Pack::<S, 1>::splat(simd, 0.0); 5];
        let with_pearson = self.with_pearson && !self.observed;
        // For the logit link, sum ln(1 + excess) is taken as the logarithm of a product, which is much
        // cheaper.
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
            let mut fit = self.family.row_terms(eta, response, alpha, self.with_loglik);
            let weight = Strip::load(
                simd,
                &self.weights[if self.is_unweighted && at + BLOCK <= rows.count { 0 } else { at }..],
            );
            if let Some(excess) = fit.excess.filter(|_| self.with_loglik) {
                if self.is_unweighted {
                    excess.mul_add(weight, 1.0).multiply_into(&mut product);
                    if (count + 1).is_multiple_of(STRIPS_PER_LOGARITHM) {
                        (totals[0], product) = (totals[0] - product.ln(), product.constant(1.0));
                    }
                } else {
                    fit.loglik = fit.loglik - (excess + 1.0).ln();
                }
            }
            totals[0] += (weight * fit.loglik).narrowed();
            totals[1] += (weight * fit.unitless_information).narrowed();
            if with_pearson {
                totals[2] +=
                    (weight * fit.score * fit.score / fit.expected.max(LEAST_INFORMATION)).narrowed();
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
                products.add_vector(simd, self.x, at / BLOCK * BLOCK, &scores);
                if self.with_information {
                    products.add_matrix(simd, self.x, at / BLOCK * BLOCK, &curvatures);
                }
            }
        }

        totals[0] = totals[0] - product.ln();
        products.vector(simd, k, &mut sums.gradient);
        if self.with_information {
            products.matrix(simd, k, &mut sums.information);
        }
        (sums.loglik, sums.unitless_information, sums.pearson) =
            (totals[0].sum(), totals[1].sum(), totals[2].sum());
        sums.by_alpha = [totals[3].sum(), totals[4].sum()];
    }
}
