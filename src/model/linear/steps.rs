//! The steps of the all-subsets walk, on independent problems of one shape, one in each lane.
//!
//! A node holds the *factor* of its d undecided columns and the response: the R of their QR factorisation,
//! free of square roots. Row i has R_ii^2 and then u_ij = R_ij / R_ii. The last row is just the residual sum
//! of squares of the largest model below. Including the first column drops its row. Excluding it folds that
//! row into the others, by Gentleman's square-root-free Givens rotations.
//!
//! No leaf solves for its coefficients. Back-substitution, beta_i = u_iy - sum_j u_ij beta_j, is linear and
//! the same for every model that includes column i at this node. So it applies to the whole subtree's
//! moments:
//!
//! ```text
//! E beta_i = u_iy - sum_j u_ij E beta_j
//! cov(beta_i, beta_r) = -sum_j u_ij cov(beta_j, beta_r)
//! var beta_i = E s^2 / R_ii^2 - sum_j u_ij cov(beta_i, beta_j)
//! ```
//!
//! A subtree's *moments* are its total weight, its mean error variance E s^2, and then each column's entries,
//! last column first. With `COVARIANCE` those are a mean and covariances; without, just the weighted sum.

use crate::linalg::triangle;
use crate::simd::{Mask, Pack, Simd};

const VECTORS: usize = 2;
pub type Lanes<S> = Pack<S, VECTORS>;

/// The entries of a factor with `d` columns and the response.
#[inline(always)]
pub const fn factor_len(d: usize) -> usize {
    triangle(d + 1)
}

/// The entries of the moments of `d` columns, and so where those of the next one start.
#[inline(always)]
pub const fn moments_len<const COVARIANCE: bool>(d: usize) -> usize {
    if COVARIANCE { 2 + d + triangle(d) } else { 2 + d }
}

/// Turns a triangle R of `d` columns and the response, given row by row, into a factor.
#[inline(always)]
pub fn remove_roots<S: Simd>(d: usize, triangle: &mut [Lanes<S>]) {
    for left in 0..=d {
        let row = &mut triangle[factor_len(d) - factor_len(left)..][..=left];
        let reciprocal = row[0].recip();
        row[0] = row[0] * row[0];
        for entry in &mut row[1..] {
            *entry = *entry * reciprocal;
        }
    }
}

/// Drops the first `width` of `d` columns, into `folded`. `row` is scratch space.
#[inline(always)]
pub fn exclude<S: Simd>(
    d: usize,
    width: usize,
    factor: &[Lanes<S>],
    folded: &mut [Lanes<S>],
    row: &mut [Lanes<S>],
) {
    let rest = d - width;
    let (folded, row) = (&mut folded[..factor_len(rest)], &mut row[..=rest]);
    let kept = &factor[factor_len(d) - factor_len(rest)..factor_len(d)];
    for dropped in 0..width {
        let start = factor_len(d) - factor_len(d - dropped);
        let (mut weight, original) = (factor[start], &factor[start + width - dropped..][..=rest]);
        // Each value is read from its source the first time, which saves copying.
        for i in 0..=rest {
            let at = factor_len(rest) - factor_len(rest - i);
            let lead = if i == 0 { original[0] } else { row[i] };
            let (scaled, old) = (weight * lead, if dropped == 0 { kept[at] } else { folded[at] });
            folded[at] = scaled.mul_add(lead, old);
            if i < rest {
                let reciprocal = folded[at].recip();
                let (cosine, sine) = (old * reciprocal, scaled * reciprocal);
                weight = weight * cosine;
                for j in 1..=rest - i {
                    let entry = if i == 0 { original[j] } else { row[i + j] };
                    let old = if dropped == 0 { kept[at + j] } else { folded[at + j] };
                    row[i + j] = (-lead).mul_add(old, entry);
                    folded[at + j] = sine.mul_add(entry, cosine * old);
                }
            }
        }
    }
}

/// Sets `children` to the factors of all the `nodes` without their first `width` of `d` columns, and then to those
/// with them included. `row` is scratch space.
#[inline(always)]
pub fn branch_all<S: Simd>(
    d: usize,
    width: usize,
    nodes: &[Lanes<S>],
    children: &mut Vec<Lanes<S>>,
    row: &mut [Lanes<S>],
) {
    let (count, len) = (nodes.len() / factor_len(d), factor_len(d - width));
    children.resize(2 * count * len, nodes[0].constant(0.0));
    let (without, with) = children.split_at_mut(count * len);
    let pairs = without.chunks_exact_mut(len).zip(with.chunks_exact_mut(len));
    for (node, (without, with)) in nodes.chunks_exact(factor_len(d)).zip(pairs) {
        exclude(d, width, node, without, row);
        with.copy_from_slice(&node[node.len() - len..]);
    }
}

/// Adds to `moments` the first `width` of the factor's `d` columns, as included in every model.
#[inline(always)]
pub fn include<S: Simd, const COVARIANCE: bool>(
    d: usize,
    width: usize,
    factor: &[Lanes<S>],
    moments: &mut [Lanes<S>],
) {
    for new in d - width..d {
        let row = &factor[factor_len(d) - factor_len(new + 1)..][..new + 2];
        let (known, added) =
            moments[..moments_len::<COVARIANCE>(new + 1)].split_at_mut(moments_len::<COVARIANCE>(new));
        let mut mean = if COVARIANCE { row[new + 1] } else { row[new + 1] * known[0] };
        for r in 0..new {
            mean = (-row[new - r]).mul_add(known[moments_len::<COVARIANCE>(r)], mean);
        }
        added[0] = mean;
        if COVARIANCE {
            let mut variance = known[1] / row[0];
            for r in 0..new {
                let mut covariance = -(row[new] * known[moments_len::<COVARIANCE>(r) + 1]);
                for s in 1..new {
                    let entry = known[moments_len::<COVARIANCE>(r.max(s)) + 1 + r.min(s)];
                    covariance = (-row[new - s]).mul_add(entry, covariance);
                }
                added[1 + r] = covariance;
                variance = (-row[new - r]).mul_add(covariance, variance);
            }
            added[1 + new] = variance;
        }
    }
}

/// Merges into the `moments` of `d` columns those of a branch that has only the last `shared`.
#[inline(always)]
pub fn merge<S: Simd, const COVARIANCE: bool>(
    d: usize,
    shared: usize,
    moments: &mut [Lanes<S>],
    other: &mut [Lanes<S>],
) {
    let total = moments[0] + other[0];
    if COVARIANCE {
        let reciprocal = total.recip();
        let (mine, theirs) = (moments[0] * reciprocal, other[0] * reciprocal);
        moments[1] = mine.mul_add(moments[1], theirs * other[1]);
        for r in 0..d {
            let at = moments_len::<COVARIANCE>(r);
            let (mut difference, mut mean) = (moments[at], mine * moments[at]);
            if r < shared {
                (difference, mean) = (difference - other[at], theirs.mul_add(other[at], mean));
            }
            (other[at], moments[at]) = (difference, mean);
            let scaled = theirs * difference;
            for s in 0..=r {
                let part = mine * scaled.mul_add(other[moments_len::<COVARIANCE>(s)], moments[at + 1 + s]);
                moments[at + 1 + s] = if r < shared { theirs.mul_add(other[at + 1 + s], part) } else { part };
            }
        }
    } else {
        for at in 2..2 + shared {
            moments[at] += other[at];
        }
    }
    moments[0] = total;
}

/// Decides a term one way in the lanes of `included`, and the other way in the rest. Afterwards the
/// term's rows, given to `include`, add nothing in the lanes that excluded it.
#[inline(always)]
pub fn decide_by_lane<S: Simd>(
    d: usize,
    width: usize,
    included: Mask<S, VECTORS>,
    factor: &mut [Lanes<S>],
    scratch: &mut [Lanes<S>],
) {
    let (folded, row) = scratch.split_at_mut(factor_len(d - width));
    exclude(d, width, factor, folded, row);
    let (rows, rest) = factor.split_at_mut(factor_len(d) - factor_len(d - width));
    for (entry, folded) in rest.iter_mut().zip(folded) {
        *entry = included.select(*entry, *folded);
    }
    for entry in rows.iter_mut() {
        *entry = included.select(*entry, 0.0);
    }
    for dropped in 0..width {
        let pivot = &mut rows[factor_len(d) - factor_len(d - dropped)];
        *pivot = included.select(*pivot, f64::INFINITY);
    }
}
