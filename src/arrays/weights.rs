//! Weights from scores, along any axis of an array.
//!
//! With delta_m = score_m - min score, the relative likelihood is exp(-delta_m / 2), and the weight is that
//! over its sum. A *comparison* is one set of models that are weighed against each other.

use crate::error::{Error, Result};
use crate::simd::{LIFT, Pack, Simd, with_simd};
use crate::threads::Job;

/// Numbers in one task. Fixed, so that sums do not depend on the threads, and small enough for the cache.
const TASK: usize = 1 << 14;
/// Comparisons with fewer models than this go side by side in the lanes.
const SHORT: usize = 32;
/// Fewer comparisons side by side than this would leave most lanes empty.
const FEW: usize = 8;

/// Models with less total weight than this, beside the best one's, may have underflowed, and are weighed
/// again on their own.
pub const LEAST_TOTAL_WEIGHT: f64 = 1e-200;
/// A smaller factor is so near underflow that it would lose digits, so its piece is weighed again.
const LEAST_RESCALE: f64 = 1e-250;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Delta,
    RelativeLikelihood,
    Weights,
    LogWeights,
}

impl Output {
    /// The first pass: what to store for `scores`, and `LIFT` times their relative likelihoods.
    #[inline(always)]
    fn first_pass<S: Simd, const K: usize>(self, scores: Pack<S, K>, least: Pack<S, K>) -> [Pack<S, K>; 2] {
        let delta = scores - least;
        if self == Self::Delta {
            return [delta; 2];
        }
        let lifted = (delta * -0.5).lifted_exp();
        match self {
            Self::LogWeights => [delta * -0.5, lifted],
            Self::RelativeLikelihood => [lifted * LIFT.recip(), lifted],
            _ => [lifted; 2],
        }
    }

    /// The second pass, if there is one, multiplies by the first of these and adds the second.
    #[inline(always)]
    fn second_pass<S: Simd, const K: usize>(self, total: Pack<S, K>) -> Option<[Pack<S, K>; 2]> {
        match self {
            Self::Weights => Some([total.recip(), total.constant(0.0)]),
            Self::LogWeights => Some([total.constant(1.0), -(total * LIFT.recip()).ln()]),
            _ => None,
        }
    }
}

/// A comparison's least score, and the log of the sum of its relative likelihoods.
pub type Total = [f64; 2];

/// Weighs `scores`, whose shape is (anything, `models`, `inner`), along the middle axis. `totals` is empty, or
/// has room for each comparison's.
pub fn weigh(
    output: Output,
    scores: &[f64],
    (models, inner): (usize, usize),
    out: &mut [f64],
    totals: &mut [Total],
    job: &Job,
) -> Result<()> {
    if inner == 1 && models > 4 * TASK {
        let mut rows = scores.chunks(models).zip(out.chunks_mut(models)).zip(chunks_or_empty(totals, 1));
        return rows.try_for_each(|((scores, out), total)| weigh_long(output, scores, out, total, job));
    }
    // A slab is the `inner` comparisons at one place on the first axis.
    let slab = models * inner;
    let slabs = (TASK / slab).max(1);
    let tasks = scores
        .chunks(slabs * slab)
        .zip(out.chunks_mut(slabs * slab))
        .zip(chunks_or_empty(totals, slabs * inner));
    job.map(tasks, |_, ((scores, out), totals)| {
        if inner < FEW && models < SHORT && scores.len() >= FEW * models {
            return weigh_short(output, scores, (models, inner), out, totals);
        }
        let mut slabs = scores.chunks(slab).zip(out.chunks_mut(slab)).zip(chunks_or_empty(totals, inner));
        if inner >= FEW {
            with_simd!(simd => loop {
                let Some(((scores, out), totals)) = slabs.next() else { break Ok(()) };
                weigh_columns(simd, output, scores, inner, out, totals)?;
            })
        } else if inner > 1 {
            let (mut column, mut weighed) = (vec![0.0; models], vec![0.0; models]);
            for ((scores, out), totals) in slabs {
                for (j, total) in chunks_or_empty(totals, 1).take(inner).enumerate() {
                    column.iter_mut().zip(scores.chunks_exact(inner)).for_each(|(slot, row)| *slot = row[j]);
                    with_simd!(simd => weigh_row(simd, output, &column, &mut weighed, total))?;
                    weighed.iter().zip(out.chunks_exact_mut(inner)).for_each(|(value, row)| row[j] = *value);
                }
            }
            Ok(())
        } else {
            with_simd!(simd => loop {
                let Some(((scores, out), total)) = slabs.next() else { break Ok(()) };
                weigh_row(simd, output, scores, out, total)?;
            })
        }
    })
    .map(drop)
}

/// `totals` in chunks, and then empty ones without end.
fn chunks_or_empty(totals: &mut [Total], size: usize) -> impl Iterator<Item = &mut [Total]> {
    totals.chunks_mut(size).chain(std::iter::repeat_with(Default::default))
}

/// One comparison, whose scores lie side by side.
#[inline(always)]
fn weigh_row<S: Simd>(
    simd: S,
    output: Output,
    scores: &[f64],
    out: &mut [f64],
    total: &mut [Total],
) -> Result<()> {
    let least = finite(least(simd, scores))?;
    let sum = first_pass(simd, output, scores, least, out);
    second_pass(simd, output, sum, 1.0, out);
    if let [total] = total {
        *total = [least, (sum / LIFT).ln()];
    }
    Ok(())
}

fn finite(least: f64) -> Result<f64> {
    if least.is_finite() { Ok(least) } else { Err(Error::BadScores) }
}

/// The lowest score; -inf if any is NaN.
#[inline(always)]
fn least<S: Simd>(simd: S, scores: &[f64]) -> f64 {
    let (width, len) = (Pack::<S, 4>::LEN, scores.len());
    // The last pack overlaps the one before it, which is quicker than padding.
    let mut least = no_nan(Pack::<S, 4>::load_or(simd, &scores[len.saturating_sub(width)..], f64::INFINITY));
    for chunk in scores.chunks_exact(width) {
        least = least.min(no_nan(Pack::load(simd, chunk)));
    }
    least.smallest()
}

/// With -inf for NaN, which a vector minimum might drop.
#[inline(always)]
fn no_nan<S: Simd, const K: usize>(scores: Pack<S, K>) -> Pack<S, K> {
    scores.gt(f64::NEG_INFINITY).select(scores, f64::NEG_INFINITY)
}

/// The first pass along one comparison. Returns `LIFT` times the sum of the relative likelihoods.
#[inline(always)]
fn first_pass<S: Simd>(simd: S, output: Output, scores: &[f64], least: f64, out: &mut [f64]) -> f64 {
    let (least, mut total) = (Pack::<S, 4>::splat(simd, least), Pack::splat(simd, 0.0));
    let (width, len) = (Pack::<S, 4>::LEN, scores.len());
    for (scores, out) in scores.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
        let [value, likelihood] = output.first_pass(Pack::load(simd, scores), least);
        value.store(out);
        total += likelihood;
    }
    if len % width > 0 {
        // The last pack overlaps the one before it, whose lanes must not count twice.
        let start = len.saturating_sub(width);
        let [value, likelihood] =
            output.first_pass(Pack::load_or(simd, &scores[start..], f64::INFINITY), least);
        value.store(&mut out[start..]);
        total += Pack::lane_numbers(simd)
            .lt((len - len % width - start) as f64)
            .select(total.constant(0.0), likelihood);
    }
    total.sum()
}

#[inline(always)]
fn second_pass<S: Simd>(simd: S, output: Output, total: f64, rescale: f64, out: &mut [f64]) {
    if let Some([factor, shift]) = output.second_pass(Pack::<S, 1>::splat(simd, total)) {
        let (factor, shift) = (factor.lane(0) * rescale, shift.lane(0));
        out.iter_mut().for_each(|value| *value = *value * factor + shift);
    }
}

/// One comparison that is too long for the cache, and worth splitting between threads.
fn weigh_long(
    output: Output,
    scores: &[f64],
    out: &mut [f64],
    totals: &mut [Total],
    job: &Job,
) -> Result<()> {
    // Weights can be rescaled later, so each piece may use its own least score, and is read only once.
    let overall = match output {
        Output::Weights => None,
        _ => {
            let each =
                job.map(scores.chunks(TASK), |_, scores| Ok(with_simd!(simd => least(simd, scores))))?;
            Some(finite(each.into_iter().fold(f64::INFINITY, f64::min))?)
        }
    };
    let pieces = job.map(scores.chunks(TASK).zip(out.chunks_mut(TASK)), |_, (scores, out)| {
        Ok(with_simd!(simd => {
            let least = match overall {
                Some(least) => least,
                None => least(simd, scores),
            };
            (least, first_pass(simd, output, scores, least.min(f64::MAX), out))
        }))
    })?;
    let overall = finite(pieces.iter().fold(f64::INFINITY, |least, piece| least.min(piece.0)))?;
    let rescale = |least: f64| (0.5 * (overall - least)).exp();
    let total: f64 = pieces.iter().map(|&(least, sum)| sum * rescale(least)).sum();
    totals.fill([overall, (total / LIFT).ln()]);
    // Backwards, since the last pieces are still in the cache.
    job.map(
        scores.chunks(TASK).zip(out.chunks_mut(TASK)).zip(pieces).rev(),
        |_, ((scores, out), (least, _))| {
            let mut rescale = rescale(least);
            with_simd!(simd => {
                if rescale < LEAST_RESCALE {
                    first_pass(simd, output, scores, overall, out);
                    rescale = 1.0;
                }
                second_pass(simd, output, total, rescale, out)
            });
            Ok(())
        },
    )
    .map(drop)
}

/// Many small comparisons, transposed so that they lie side by side.
fn weigh_short(
    output: Output,
    scores: &[f64],
    (models, inner): (usize, usize),
    out: &mut [f64],
    totals: &mut [Total],
) -> Result<()> {
    /// The comparisons that are transposed at once.
    const SIDE_BY_SIDE: usize = 80;
    let (slab, slabs) = (models * inner, SIDE_BY_SIDE / inner);
    let mut buffer = vec![0.0; 2 * SIDE_BY_SIDE * models];
    let (transposed, weighed) = buffer.split_at_mut(SIDE_BY_SIDE * models);
    // Where each entry of a slab goes, for the first slab. Each later one is a column further on.
    let places: Vec<usize> = (0..slab).map(|at| at / inner * SIDE_BY_SIDE + at % inner * slabs).collect();
    let mut own = [[0.0; 2]; SIDE_BY_SIDE];
    let own = if totals.is_empty() { &mut [] } else { &mut own[..] };
    let groups = scores.chunks(slabs * slab).zip(out.chunks_mut(slabs * slab));
    for ((scores, out), totals) in groups.zip(chunks_or_empty(totals, slabs * inner)) {
        for (at, &place) in places.iter().enumerate() {
            transposed[place..]
                .iter_mut()
                .zip(scores.chunks_exact(slab))
                .for_each(|(slot, row)| *slot = row[at]);
        }
        with_simd!(simd => weigh_columns(simd, output, transposed, SIDE_BY_SIDE, weighed, own))?;
        for (at, &place) in places.iter().enumerate() {
            weighed[place..].iter().zip(out.chunks_exact_mut(slab)).for_each(|(value, row)| row[at] = *value);
        }
        for (j, own) in own.chunks(slabs).take(inner).enumerate() {
            own.iter().zip(totals.chunks_exact_mut(inner)).for_each(|(total, row)| row[j] = *total);
        }
    }
    Ok(())
}

/// Weighs each column of a matrix with `inner` columns, a strip of them at a time.
#[inline(always)]
fn weigh_columns<S: Simd>(
    simd: S,
    output: Output,
    scores: &[f64],
    inner: usize,
    out: &mut [f64],
    totals: &mut [Total],
) -> Result<()> {
    /// The columns whose running figures stay in the cache.
    const STRIP: usize = 1024;
    let width = Pack::<S, 2>::LEN;
    let mut state = Vec::with_capacity(inner.min(STRIP).div_ceil(width));
    for start in (0..inner).step_by(STRIP) {
        let strip = start..inner.min(start + STRIP);
        let zero = Pack::<S, 2>::splat(simd, 0.0);
        state.clear();
        state.resize(strip.len().div_ceil(width), [zero + f64::INFINITY, zero]);
        for row in scores.chunks_exact(inner) {
            for (scores, [least, _]) in row[strip.clone()].chunks(width).zip(&mut state) {
                *least = least.min(no_nan(Pack::load_or(simd, scores, 0.0)));
            }
        }
        for [least, _] in &state {
            // This is infinite if any lane is, whatever its sign.
            finite((-least.abs()).smallest())?;
        }
        for (row, out) in scores.chunks_exact(inner).zip(out.chunks_exact_mut(inner)) {
            let pairs = row[strip.clone()].chunks(width).zip(out[strip.clone()].chunks_mut(width));
            for ((scores, out), [least, total]) in pairs.zip(&mut state) {
                let [value, likelihood] = output.first_pass(Pack::load_or(simd, scores, 0.0), *least);
                value.store(out);
                *total += likelihood;
            }
        }
        if let Some(totals) = totals.get_mut(strip.clone()) {
            for (totals, [least, total]) in totals.chunks_mut(width).zip(&state) {
                let log = (*total * LIFT.recip()).ln();
                for (lane, slot) in totals.iter_mut().enumerate() {
                    *slot = [least.lane(lane), log.lane(lane)];
                }
            }
        }
        if output.second_pass(zero).is_none() {
            continue;
        }
        for pair in &mut state {
            *pair = output.second_pass(pair[1]).unwrap_or(*pair);
        }
        for out in out.chunks_exact_mut(inner).rev() {
            for (out, [factor, shift]) in out[strip.clone()].chunks_mut(width).zip(&state) {
                Pack::load_or(simd, out, 0.0).mul_add(*factor, *shift).store(out);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::testing::on_each_level;

    #[test]
    fn every_layout_matches_plain_arithmetic() {
        let shapes = [
            (1, 3, 1),
            (100, 5, 1),
            (3, 77, 1),
            (2, 70_001, 1),
            (2, 9, 13),
            (1, 4, 1030),
            (50, 5, 3),
            (2, 40, 3),
        ];
        for (outer, models, inner) in shapes {
            let scores: Vec<f64> =
                (0..outer * models * inner).map(|i| 1e6 + 900.0 * (i as f64).sin()).collect();
            let mut exact = scores.clone();
            for comparison in 0..outer * inner {
                let first = comparison / inner * models * inner + comparison % inner;
                let places = || (0..models).map(|m| first + m * inner);
                let least = places().map(|at| scores[at]).fold(f64::INFINITY, f64::min);
                let mut terms: Vec<f64> = places().map(|at| (0.5 * (least - scores[at])).exp()).collect();
                // Smallest first, or the sum would be less accurate than what it checks.
                terms.sort_by(f64::total_cmp);
                let total: f64 = terms.iter().sum();
                places().for_each(|at| exact[at] = 0.5 * (least - scores[at]) - total.ln());
            }
            on_each_level(|| {
                let mut out = vec![0.0; scores.len()];
                weigh(Output::LogWeights, &scores, (models, inner), &mut out, &mut [], &Job::default())
                    .unwrap();
                for (found, log) in out.iter().zip(&exact) {
                    assert!((found - log).abs() < 1e-12, "{models} by {inner}: {found} against {log}");
                }
                weigh(Output::Weights, &scores, (models, inner), &mut out, &mut [], &Job::default()).unwrap();
                assert!(
                    out.iter()
                        .zip(&exact)
                        .all(|(found, log)| (found - log.exp()).abs() <= 1e-12 * found + 1e-320)
                );
            });
        }
    }
}
