//! One pass over a GLM's rows, which gives all that a Newton step needs.
//!
//! With eta = offset + X beta, weights w, and each row's log-likelihood l, score u and information v,
//!
//! ```text
//! log-likelihood = sum w l        gradient = X'(w u)        information = X' diag(w v) X
//! ```

use super::observations::Observations;
use crate::family::{Distribution, Family};
use crate::linalg::{CHUNK, Products};
use crate::simd::{Aligned, Pack, Simd, with_simd};

/// The rows whose derivatives are worked out together.
type Strip<S> = Pack<S, 4>;
/// Each row multiplies a lane of the product by at most 2, so it cannot overflow within so many.
const FACTORS_PER_LOGARITHM: usize = 512;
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

/// What a pass carries from one chunk of rows to the next.
#[derive(Clone, Copy)]
struct Running<S: Simd> {
    /// The log-likelihood, the unitless information, Pearson's statistic and the derivatives by alpha.
    totals: [Pack<S, 1>; 5],
    /// For the logit link, sum ln(1 + odds) is taken as the logarithm of a product, which is much cheaper.
    product: Pack<S, 1>,
}

/// A pass's working memory.
pub struct Scratch {
    products: Products,
    /// A chunk's linear predictors, weighted scores and weighted curvatures.
    chunk: Aligned,
}

impl Scratch {
    pub fn new(widest: usize) -> Self {
        Self { products: Products::new(widest), chunk: Aligned::zeros(3 * CHUNK) }
    }
}

impl Pass<'_> {
    pub fn run(&self, params: &[f64], alpha: f64, sums: &mut PassSums, scratch: &mut Scratch) {
        with_simd!(simd => self.sum(simd, params, alpha, sums, scratch));
        if let Some(counts) = &self.rows.count_terms {
            let [value, first, second] = counts.at(alpha);
            sums.loglik += value;
            sums.by_alpha = [sums.by_alpha[0] + first, sums.by_alpha[1] + second];
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, params: &[f64], alpha: f64, sums: &mut PassSums, scratch: &mut Scratch) {
        let (k, Scratch { products, chunk }) = (params.len(), scratch);
        products.clear::<S>(k, self.with_information);
        let one = Pack::<S, 1>::splat(simd, 1.0);
        let mut running = Running { totals: [one.constant(0.0); 5], product: one };
        for count in 0..self.rows.len.div_ceil(CHUNK) {
            let (at, len) = (count * CHUNK, CHUNK.min(self.rows.len - count * CHUNK));
            let (linear, rest) = chunk.split_at_mut(CHUNK);
            let (scores, curvatures) = rest.split_at_mut(CHUNK);
            let (linear, scores, curvatures) =
                (&mut linear[..len], &mut scores[..len], &mut curvatures[..len]);
            self.predict(simd, params, at, linear);
            self.differentiate(alpha, at, linear, [scores, curvatures], &mut running);
            products.add_vector(simd, self.x, at, scores);
            if self.with_information {
                products.add_blocks(simd, self.x, at, curvatures);
            }
            if (count + 1).is_multiple_of(FACTORS_PER_LOGARITHM * Pack::<S, 1>::LEN / CHUNK) {
                (running.totals[0], running.product) = (running.totals[0] - running.product.ln(), one);
            }
        }

        let Running { mut totals, product } = running;
        if self.with_loglik && self.family == Family::LOGISTIC {
            totals[0] = totals[0] - product.ln();
        }
        products.vector(simd, k, &mut sums.gradient);
        if self.with_information {
            products.matrix(simd, k, &mut sums.information);
        }
        (sums.loglik, sums.unitless_information, sums.pearson) =
            (totals[0].sum(), totals[1].sum(), totals[2].sum());
        sums.by_alpha = [totals[3].sum(), totals[4].sum()];
    }

    /// Sets `linear` to the linear predictors of the rows from `at`.
    #[inline(always)]
    fn predict<S: Simd>(&self, simd: S, params: &[f64], mut at: usize, linear: &mut [f64]) {
        for out in linear.chunks_exact_mut(Pack::<S, 8>::LEN) {
            let mut sum = match self.rows.has_offset {
                true => Pack::<S, 8>::load(simd, &self.rows.offset[at..]),
                false => Pack::splat(simd, 0.0),
            };
            for (column, &value) in self.x.iter().zip(params) {
                sum = Pack::load(simd, &column[at..at + out.len()]).mul_add(value, sum);
            }
            sum.store(out);
            at += out.len();
        }
    }

    /// Sets the weighted scores and curvatures of the rows from `at`, and adds to the running sums.
    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        alpha: f64,
        at: usize,
        linear: &[f64],
        out: [&mut [f64]; 2],
        running: &mut Running<S>,
    ) {
        // The commonest passes get copies of the kernel with their options as constants. Each is a function of
        // its own, so that it has all the registers.
        let simd = running.product.simd();
        macro_rules! with {
            ($($option:ident: $value:expr),*) => {
                simd.vectorize(
                    #[inline(always)]
                    || Self { $($option: $value,)* ..*self }.by_strips(alpha, at, linear, out, running),
                )
            };
        }
        macro_rules! plain {
            ($family:expr, $observed:expr) => {
                match self.with_loglik {
                    true => with!(family: $family, observed: $observed, start: None, with_pearson: false, with_loglik: true),
                    false => with!(family: $family, observed: $observed, start: None, with_pearson: false, with_loglik: false),
                }
            };
        }
        match self.family {
            _ if self.start.is_some() || self.with_pearson => with!(),
            Family::LOGISTIC => plain!(Family::LOGISTIC, false),
            Family::POISSON => plain!(Family::POISSON, false),
            Family::PROBIT => plain!(Family::PROBIT, self.observed),
            _ => with!(),
        }
    }

    #[inline(always)]
    fn by_strips<S: Simd>(
        &self,
        alpha: f64,
        first: usize,
        linear: &[f64],
        [scores, curvatures]: [&mut [f64]; 2],
        running: &mut Running<S>,
    ) {
        let (Running { mut totals, mut product }, rows, len) = (*running, self.rows, linear.len());
        let (simd, with_pearson) = (product.simd(), self.with_pearson && !self.observed);
        // Weights that are all 1 are read from the first chunk, which stays in the cache.
        let weights =
            &self.weights[if self.is_unweighted && first + len <= rows.count { 0 } else { first }..][..len];
        let (y, log_y) = (&rows.y[first..][..len], &rows.log_y[first..][..len]);
        let (scores, curvatures) = (&mut scores[..len], &mut curvatures[..len]);
        for strip in 0..len / Strip::<S>::LEN {
            let at = strip * Strip::<S>::LEN;
            let (linear, weight) = (Strip::load(simd, &linear[at..]), Strip::load(simd, &weights[at..]));
            let eta =
                if let Some(start) = self.start { Strip::load(simd, &start[first + at..]) } else { linear };
            let response = [Strip::load(simd, &y[at..]), Strip::load(simd, &log_y[at..])];
            let mut fit = self.family.row_terms(eta, response, alpha, self.with_loglik);
            if self.with_loglik {
                match fit.odds {
                    Some(odds) if self.is_unweighted => odds.mul_add(weight, 1.0).multiply_into(&mut product),
                    Some(odds) => fit.loglik = fit.loglik - (odds + 1.0).ln(),
                    None => {}
                }
            }
            // Without the log-likelihood, its sum still shows whether the means are in range.
            if self.with_loglik || !self.family.is_canonical() {
                totals[0] += (weight * fit.loglik).narrowed();
            }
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
            (weight * fit.score).store(&mut scores[at..][..Strip::<S>::LEN]);
            (weight * if self.observed { fit.observed } else { fit.expected })
                .store(&mut curvatures[at..][..Strip::<S>::LEN]);
        }
        *running = Running { totals, product };
    }
}
