//! Each model's estimates of some linear combinations of the coefficients, for a whole subtree at once.
//!
//! With a model's factor written as in `steps`, let w solve U'w = a by forward substitution. Then
//!
//! ```text
//! a'beta = sum_i w_i u_iy
//! cov(a'beta, b'beta) = s^2 sum_i w_i(a) w_i(b) / R_ii^2
//! ```
//!
//! Row i of the factor, and so w_i, depends only on the choices made before column i. Each term of these sums
//! is thus worked out once, at a node of the tree, for all the models below, and a model takes constant time
//! for each combination.

use std::ops::Range;

use super::steps::{Lanes, branch_all, factor_len};
use super::subtree::{Subtree, factor_by_lane};
use crate::linalg::{dot, packed_column};
use crate::model::{Combinations, Detail};
use crate::simd::{Simd, with_simd};

/// An open column, with a *slot* for each node at which its term is decided.
struct Column {
    slots: Range<usize>,
    /// Whether those nodes have yet to split in two, and where the ones that include the column then start.
    splits: bool,
    included_from: usize,
}

/// The factors' rows at every node of a subtree.
struct FactorRows<S: Simd> {
    columns: Vec<Column>,
    /// For each column j and then the response, by the slots of the columns i before it: -u_ij.
    multiples: Vec<Vec<Lanes<S>>>,
    /// By slot: 1 / R_ii^2.
    per_pivot: Vec<Lanes<S>>,
    /// By leaf: the residual degrees of freedom, and s^2.
    df: Vec<Lanes<S>>,
    dispersions: Vec<Lanes<S>>,
}

impl<S: Simd> FactorRows<S> {
    #[inline(always)]
    fn new(simd: S, subtree: &Subtree) -> Self {
        let ((terms, open), zero) = (subtree.open(), Lanes::splat(simd, 0.0));
        let (lane_terms, mut d) = (Lanes::<S>::LEN.ilog2() as usize, open.len());
        let mut nodes = factor_by_lane(simd, subtree.qr, open.clone(), &terms[..lane_terms]);
        let (mut columns, mut multiples, mut per_pivot) = (Vec::new(), vec![Vec::new(); d + 1], Vec::new());
        let (mut df, mut next, mut row) =
            (vec![zero + (subtree.n - open.start as f64)], Vec::new(), vec![zero; d + 1]);
        for (bit, term) in terms.iter().enumerate() {
            let (width, count, is_walked) = (term.columns.len(), df.len(), bit >= lane_terms);
            for left in (d - width + 1..=d).rev() {
                for node in nodes.chunks_exact(factor_len(d)) {
                    let row = &node[factor_len(d) - factor_len(left)..][..=left];
                    per_pivot.push(row[0].recip());
                    for (multiples, &entry) in multiples[columns.len() + 1..].iter_mut().zip(&row[1..]) {
                        multiples.push(-entry);
                    }
                }
                columns.push(Column {
                    slots: per_pivot.len() - count..per_pivot.len(),
                    splits: is_walked && left == d,
                    included_from: if is_walked { count } else { 0 },
                });
            }
            if is_walked {
                branch_all(d, width, &nodes, &mut next, &mut row);
                std::mem::swap(&mut nodes, &mut next);
                for node in 0..count {
                    df.push(df[node] - width as f64);
                }
            } else {
                nodes.drain(..nodes.len() - factor_len(d - width));
                df[0] = df[0] - Lanes::from_fn(simd, |lane| ((lane >> bit & 1) * width) as f64);
            }
            d -= width;
        }
        for (rss, &df) in nodes.iter_mut().zip(&df) {
            *rss = *rss / df;
        }
        Self { columns, multiples, per_pivot, df, dispersions: nodes }
    }

    /// For each node that follows the first `count` columns: `start`, plus a product for each that it includes.
    #[inline(always)]
    fn sum_paths(&self, count: usize, start: f64, [a, b]: [&[Lanes<S>]; 2], sums: &mut [Lanes<S>]) {
        sums[0] = sums[0].constant(start);
        for column in &self.columns[..count] {
            let products = a[column.slots.clone()].iter().zip(&b[column.slots.clone()]);
            let (without, with) = sums.split_at_mut(column.included_from);
            if column.splits {
                for ((sum, &before), (&a, &b)) in with.iter_mut().zip(&*without).zip(products) {
                    *sum = a.mul_add(b, before);
                }
            } else {
                for (sum, (&a, &b)) in with.iter_mut().zip(products) {
                    *sum = a.mul_add(b, *sum);
                }
            }
        }
    }

    /// Sets `w`, by slot, for a combination of the open columns. `sums` is scratch space.
    #[inline(always)]
    fn substitute(&self, combination: &[f64], w: &mut [Lanes<S>], sums: &mut [Lanes<S>]) {
        for (j, column) in self.columns.iter().enumerate() {
            self.sum_paths(j, combination[j], [w, &self.multiples[j]], sums);
            let from = if column.splits { 0 } else { column.included_from };
            w[column.slots.clone()].copy_from_slice(&sums[from..][..column.slots.len()]);
        }
    }
}

/// What a combination's correlations with later ones need of it.
struct Earlier<S: Simd> {
    loadings: Vec<f64>,
    w: Vec<Lanes<S>>,
    errors: Vec<Lanes<S>>,
}

impl Subtree<'_> {
    /// As `Fitter::subtree_combinations`.
    pub fn combinations(&self, wanted: &Combinations, emit: &mut dyn FnMut(usize, &[f64])) {
        with_simd!(simd => self.combine(simd, wanted, emit));
    }

    /// Substitutes through the fixed columns. Sets their w_i / R_ii, and returns what is left for the open ones.
    fn substitute_fixed(&self, row: &[f64], open: Range<usize>, loadings: &mut [f64]) -> Vec<f64> {
        let mut left: Vec<f64> = self.qr.columns[..open.end].iter().map(|&column| row[column]).collect();
        for (i, loading) in loadings.iter_mut().enumerate() {
            *loading = dot(packed_column(&self.qr.inverse, i), &left);
        }
        for j in open.clone() {
            left[j] -= dot(&packed_column(&self.qr.r, j)[..open.start], loadings);
        }
        left.drain(..open.start);
        left
    }

    #[inline(always)]
    fn combine<S: Simd>(&self, simd: S, wanted: &Combinations, emit: &mut dyn FnMut(usize, &[f64])) {
        let (rows, open, zero) = (FactorRows::new(simd, self), self.open().1, Lanes::splat(simd, 0.0));
        let (width, d, leaves) = (Lanes::<S>::LEN, open.len(), rows.df.len());
        let (mut sums, mut out) = (vec![zero; leaves], vec![0.0; leaves * width]);
        for (df, out) in rows.df.iter().zip(out.chunks_exact_mut(width)) {
            df.store(out);
        }
        emit(Combinations::DF, &out);

        let (mut w, mut scaled) = (vec![zero; rows.per_pivot.len()], vec![zero; rows.per_pivot.len()]);
        let (mut loadings, mut errors) = (vec![0.0; open.start], vec![zero; leaves]);
        let mut earlier: Vec<Earlier<S>> = Vec::new();
        for (entry, (row, offset, unit)) in wanted.entries().enumerate() {
            rows.substitute(&self.substitute_fixed(row, open.clone(), &mut loadings), &mut w, &mut sums);
            let start = dot(&loadings, &self.qr.effects);
            rows.sum_paths(d, -start, [&w, &rows.multiples[d]], &mut sums);
            for (negated, out) in sums.iter().zip(out.chunks_exact_mut(width)) {
                negated.mul_add(-unit, offset).store(out);
            }
            emit(wanted.value_row(entry), &out);
            if wanted.detail == Detail::Values {
                continue;
            }

            for ((scaled, &w), &per_pivot) in scaled.iter_mut().zip(&w).zip(&rows.per_pivot) {
                *scaled = w * per_pivot;
            }
            rows.sum_paths(d, dot(&loadings, &loadings), [&w, &scaled], &mut errors);
            for ((error, &s2), out) in
                errors.iter_mut().zip(&rows.dispersions).zip(out.chunks_exact_mut(width))
            {
                *error = (*error * s2).sqrt();
                (*error * unit).store(out);
            }
            emit(wanted.error_row(entry), &out);

            for (other, theirs) in earlier.iter().enumerate() {
                rows.sum_paths(d, dot(&loadings, &theirs.loadings), [&theirs.w, &scaled], &mut sums);
                for (leaf, out) in out.chunks_exact_mut(width).enumerate() {
                    let product = errors[leaf] * theirs.errors[leaf];
                    product.gt(0.0).select(sums[leaf] * rows.dispersions[leaf] / product, 0.0).store(out);
                }
                emit(wanted.correlation_row(entry, other), &out);
            }
            if wanted.detail == Detail::Correlations {
                earlier.push(Earlier { loadings: loadings.clone(), w: w.clone(), errors: errors.clone() });
            }
        }
    }
}
