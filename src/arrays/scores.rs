//! A criterion's scores for many models.

use crate::criterion::Criterion;
use crate::simd::with_simd;

/// Writes the scores to `out`. `n` has one entry for all the models, or one for each. False if a
/// log-likelihood or a `k` is not valid.
pub fn score(criterion: Criterion, loglik: &[f64], k: &[f64], n: &[f64], out: &mut [f64]) -> bool {
    let run = if n.len() == 1 { k.len().max(1) } else { 1 };
    let mut invalid = 0;
    with_simd!(_simd => for (i, (out, &n)) in out.chunks_mut(run).zip(n).enumerate() {
        invalid |= score_at(criterion, &loglik[i * run..], &k[i * run..], n, out);
    });
    invalid == 0
}

/// Has no branches and no state in memory, so that the compiler vectorises it.
#[inline(always)]
fn score_at(criterion: Criterion, loglik: &[f64], k: &[f64], n: f64, out: &mut [f64]) -> u64 {
    let (per_parameter, mut invalid) = (criterion.per_parameter(n), 0);
    for ((out, &loglik), &k) in out.iter_mut().zip(loglik).zip(k) {
        *out = criterion.fit_term(loglik) + criterion.penalty_term(k, n, per_parameter);
        invalid |=
            1 ^ (u64::from(loglik < f64::INFINITY) & u64::from(k >= 0.0) & u64::from(k < f64::INFINITY));
    }
    invalid
}
