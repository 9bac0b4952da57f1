//! Sums within the leading factor's groups, and the reverse: spreading a value for each group over its rows.
//!
//! `Structure` interleaves the groups' rows, so both are plain vector arithmetic.

use super::structure::Structure;
use crate::linalg::{Columns, PADDING};
use crate::simd::{Pack, Simd};

/// What a combination is added to: nothing, the output's own values, or others.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    Zero,
    Own,
    Other(&'a [f64]),
}

/// Values by row, and values by leading group.
type Term<'a> = (&'a [f64], &'a [f64]);

impl Structure {
    /// For each leading group, the sum over its rows of `b` times each of the first `count` columns `a`. The
    /// sums for each column in turn go to `sums`.
    #[inline(always)]
    pub fn sum_by_group<S: Simd>(&self, simd: S, a: &Columns, count: usize, b: &[f64], sums: &mut [f64]) {
        // Two columns share a pass.
        for (pair, sums) in sums[..count * self.lanes].chunks_mut(2 * self.lanes).enumerate() {
            let (first, second) = sums.split_at_mut(self.lanes);
            if second.is_empty() {
                self.sum_each_by_group(simd, [a.column(2 * pair)], b, [first]);
            } else {
                self.sum_each_by_group(
                    simd,
                    [a.column(2 * pair), a.column(2 * pair + 1)],
                    b,
                    [first, second],
                );
            }
        }
    }

    /// For each leading group and each `a`, the sum of `a * b` over the group's rows.
    #[inline(always)]
    pub fn sum_each_by_group<S: Simd, const N: usize>(
        &self,
        simd: S,
        a: [&[f64]; N],
        b: &[f64],
        sums: [&mut [f64]; N],
    ) {
        let (b, mut start) = (self.vectors(b), 0);
        let mut columns = [b; N];
        for (column, a) in columns.iter_mut().zip(a) {
            *column = self.vectors(a);
        }
        for (slice, &end) in self.slice_ends.iter().enumerate() {
            let end = (end / PADDING).min(b.len());
            for lane in (0..PADDING).step_by(Pack::<S, 1>::LEN) {
                let mut totals = [Pack::<S, 1>::splat(simd, 0.0); N];
                for row in start..end {
                    let b = Pack::load(simd, &b[row][lane..]);
                    for i in 0..N {
                        totals[i] = Pack::load(simd, &columns[i][row][lane..]).mul_add(b, totals[i]);
                    }
                }
                for i in 0..N {
                    totals[i].store(&mut sums[i][slice * PADDING + lane..][..Pack::<S, 1>::LEN]);
                }
            }
            start = end;
        }
    }

    /// Sets `out` to `base`, or to zero, plus `sign` times the sum of `count` terms. Each term is a value for each
    /// row times one for the row's leading group. Padding after the last slice is cleared.
    #[inline(always)]
    pub fn combine_by_group<'t, S: Simd>(
        &self,
        simd: S,
        out: &mut [f64],
        base: Base,
        (count, term): (usize, impl Fn(usize) -> Term<'t>),
        sign: f64,
    ) {
        // Two terms share a pass.
        for first in (0..count).step_by(2) {
            let base = if first == 0 { base } else { Base::Own };
            if first + 1 == count {
                self.combine_each_by_group(simd, out, base, [term(first)], sign);
            } else {
                self.combine_each_by_group(simd, out, base, [term(first), term(first + 1)], sign);
            }
        }
    }

    /// One pass of `combine_by_group`, with `N` terms.
    #[inline(always)]
    pub fn combine_each_by_group<S: Simd, const N: usize>(
        &self,
        simd: S,
        out: &mut [f64],
        base: Base,
        terms: [Term; N],
        sign: f64,
    ) {
        let (out, mut start) = (&mut out.as_chunks_mut::<PADDING>().0[..self.len / PADDING], 0);
        let mut columns = [self.vectors(terms[0].0); N];
        for (column, term) in columns.iter_mut().zip(terms) {
            *column = self.vectors(term.0);
        }
        for (slice, &end) in self.slice_ends.iter().enumerate() {
            let end = (end / PADDING).min(out.len());
            for lane in (0..PADDING).step_by(Pack::<S, 1>::LEN) {
                let zero = Pack::<S, 1>::splat(simd, 0.0);
                let mut values = [zero; N];
                for (value, term) in values.iter_mut().zip(terms) {
                    *value = Pack::load(simd, &term.1[slice * PADDING + lane..]) * sign;
                }
                for row in start..end {
                    let mut sum = match base {
                        Base::Zero => zero,
                        Base::Own => Pack::load(simd, &out[row][lane..]),
                        Base::Other(other) => Pack::load(simd, &other[row * PADDING + lane..]),
                    };
                    for i in 0..N {
                        sum = values[i].mul_add(Pack::load(simd, &columns[i][row][lane..]), sum);
                    }
                    sum.store(&mut out[row][lane..]);
                }
            }
            start = end;
        }
        for row in &mut out[start..] {
            *row = [0.0; PADDING];
        }
    }

    /// A value for each row, in runs that have one row from each group of a slice.
    #[inline(always)]
    fn vectors<'v>(&self, rows: &'v [f64]) -> &'v [[f64; PADDING]] {
        &rows.as_chunks().0[..self.len / PADDING]
    }
}
