//! The standard errors of many linear combinations in many models: |F a|, where F'F is a model's covariance.

use crate::error::Result;
use crate::simd::{Pack, Simd, with_simd};
use crate::threads::Job;

/// With more combinations than this, the widest packs repay their idle lanes.
const FEW_ENTRIES: usize = 16;
/// So many models' factors stay in the cache while each vector of combinations is read.
const MODELS_AT_ONCE: usize = 64;

/// Sets `out`, by model and row. Each model has a factor of `directions` rows, as long as those of `rows`.
pub fn combination_errors(
    factors: &[f64],
    [directions, p]: [usize; 2],
    rows: &[f64],
    out: &mut [f64],
    job: &Job,
) -> Result<()> {
    let tasks =
        factors.chunks(MODELS_AT_ONCE * directions * p).zip(out.chunks_mut(MODELS_AT_ONCE * rows.len() / p));
    let task = |_, (factors, out)| match rows.len() / p {
        ..=FEW_ENTRIES => with_simd!(simd => fill::<_, 1>(simd, factors, [directions, p], rows, out, job)),
        _ => with_simd!(simd => fill::<_, 8>(simd, factors, [directions, p], rows, out, job)),
    };
    job.map(tasks, task).map(drop)
}

/// Each lane takes a combination.
#[inline(always)]
fn fill<S: Simd, const K: usize>(
    simd: S,
    factors: &[f64],
    [directions, p]: [usize; 2],
    rows: &[f64],
    out: &mut [f64],
    job: &Job,
) -> Result<()> {
    // A typical factor is mostly zeros: it is a triangle, in only its model's columns.
    let (mut nonzero, mut ends, mut len) = (vec![(0, 0.0); factors.len() + 1], vec![0], 0);
    for direction in factors.chunks_exact(p) {
        for (column, &value) in direction.iter().enumerate() {
            nonzero[len] = (column, value);
            len += usize::from(value != 0.0);
        }
        ends.push(len);
    }
    let (width, entries, zero) = (Pack::<S, K>::LEN, rows.len() / p, Pack::<S, K>::splat(simd, 0.0));
    let mut columns = vec![zero; p];
    for (at, rows) in (0..).step_by(width).zip(rows.chunks(width * p)) {
        job.check()?;
        // Zero, or NaN for a row with a missing value.
        let mut start = zero;
        for (j, column) in columns.iter_mut().enumerate() {
            *column = Pack::from_fn(simd, |lane| rows.get(lane * p + j).copied().unwrap_or(0.0));
            start = column.mul_add(0.0, start);
        }
        for (model, out) in out.chunks_exact_mut(entries).enumerate() {
            let mut variance = start;
            for span in ends[model * directions..][..=directions].windows(2) {
                let mut loading = zero;
                for &(column, value) in &nonzero[span[0]..span[1]] {
                    loading = columns[column].mul_add(value, loading);
                }
                variance = loading.mul_add(loading, variance);
            }
            variance.sqrt().store(&mut out[at..]);
        }
    }
    Ok(())
}
