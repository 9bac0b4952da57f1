//! A GLM's figures row by row, for the rare fits that need more than the sums of a `Pass`.

use super::observations::Observations;
use crate::family::Family;
use crate::linalg::add_combination;
use crate::simd::{Pack, Simd, with_simd};

/// The fields of `RowTerms`, times the rows' weights.
pub struct ByRow {
    pub loglik: Vec<f64>,
    pub score: Vec<f64>,
    pub observed: Vec<f64>,
    pub expected: Vec<f64>,
    /// The log-likelihood of all the rows, less its constants, like `PassSums::loglik`.
    pub loglik_kernel: f64,
    /// Its first two derivatives by the negative binomial's overdispersion.
    pub by_alpha: [f64; 2],
}

impl ByRow {
    pub fn new(family: Family, rows: &Observations, weights: &[f64], eta: &[f64], alpha: f64) -> Self {
        let [loglik_kernel, first, second] =
            rows.count_terms.as_ref().map_or([0.0; 3], |counts| counts.at(alpha));
        let [loglik, score, observed, expected] = [(); 4].map(|()| vec![0.0; rows.len]);
        let mut by_row = Self { loglik, score, observed, expected, loglik_kernel, by_alpha: [first, second] };
        with_simd!(simd => by_row.fill(simd, family, rows, [weights, eta], alpha));
        by_row
    }

    #[inline(always)]
    fn fill<S: Simd>(
        &mut self,
        simd: S,
        family: Family,
        rows: &Observations,
        [weights, eta]: [&[f64]; 2],
        alpha: f64,
    ) {
        for at in (0..rows.len).step_by(Pack::<S, 4>::LEN) {
            let weight = Pack::<S, 4>::load(simd, &weights[at..]);
            let response = [Pack::load(simd, &rows.y[at..]), Pack::load(simd, &rows.log_y[at..])];
            let mut fit = family.row_terms(Pack::load(simd, &eta[at..]), response, alpha, true);
            if let Some(odds) = fit.odds {
                fit.loglik = fit.loglik - odds.ln_1p();
            }
            (weight * fit.loglik).store(&mut self.loglik[at..]);
            (weight * fit.score).store(&mut self.score[at..]);
            (weight * fit.observed).store(&mut self.observed[at..]);
            (weight * fit.expected).store(&mut self.expected[at..]);
            self.loglik_kernel += (weight * fit.loglik).sum();
            self.by_alpha[0] += (weight * fit.by_alpha[0]).sum();
            self.by_alpha[1] += (weight * fit.by_alpha[1]).sum();
        }
    }

    /// Pearson's statistic.
    pub fn pearson(&self) -> f64 {
        let informative = self.score.iter().zip(&self.expected).filter(|(_, expected)| **expected > 0.0);
        informative.map(|(score, expected)| score * (score / expected)).sum()
    }
}

/// `base` plus these multiples of the columns.
pub fn combination(mut base: Vec<f64>, x: &[&[f64]], multiples: &[f64]) -> Vec<f64> {
    add_combination(&mut base, x, multiples);
    base
}

/// Row `i` of the matrix with the columns `x`.
pub fn row(x: &[&[f64]], i: usize) -> Vec<f64> {
    x.iter().map(|column| column[i]).collect()
}
