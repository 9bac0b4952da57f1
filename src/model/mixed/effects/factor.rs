//! Factors H = I + U'WU, and solves with it.
//!
//! In blocks, the leading factor's effects first, its Cholesky factor is
//!
//! ```text
//! [ L   0 ]      L L' = H11, a small matrix for each group
//! [ B'  N ]      B = L^-1 H12,  N N' = H22 - B'B
//! ```
//!
//! The groups' small matrices are worked out side by side in the lanes, and N within its envelope.

use super::System;
use crate::linalg::{multiply, triangle};
use crate::model::mixed::by_group::Base;
use crate::model::mixed::structure::Structure;
use crate::simd::{Pack, Simd, with_simd};

impl System<'_> {
    /// Factors H for these weights, and returns its log determinant.
    pub fn factor(&mut self, weights: &[f64]) -> f64 {
        let leading = with_simd!(simd => self.factor_leading(simd, weights));
        if self.structure.others.is_empty() {
            return leading;
        }
        leading + with_simd!(simd => self.factor_others(simd, weights))
    }

    /// Sets each group's L^-1, and returns the log determinant of H11.
    #[inline(always)]
    fn factor_leading<S: Simd>(&mut self, simd: S, weights: &[f64]) -> f64 {
        let Structure { lanes, width, .. } = *self.structure;
        for a in 0..width {
            multiply(simd, &mut self.weighted, weights, self.u.column(a));
            let sums = &mut self.by_group[triangle(a) * lanes..];
            self.structure.sum_by_group(simd, &self.u, a + 1, &self.weighted, sums);
        }
        let (block, inverse) = (&mut self.by_group[..], &mut self.inverse_root);
        let mut log_determinant = Pack::<S, 1>::splat(simd, 0.0);
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            let mut determinant = log_determinant.constant(1.0);
            let place = |a: usize, b: usize| (triangle(a) + b) * lanes + at;
            for a in 0..width {
                // Row a of L is L^-1, as far as it is known, times the block's row. It replaces that row.
                let mut pivot = Pack::<S, 1>::load(simd, &block[place(a, a)..]) + 1.0;
                for b in (0..a).rev() {
                    let mut entry = pivot.constant(0.0);
                    for c in 0..=b {
                        entry +=
                            inverse.load(simd, at, triangle(b) + c) * Pack::load(simd, &block[place(a, c)..]);
                    }
                    entry.store(&mut block[place(a, b)..]);
                    pivot = pivot - entry * entry;
                }
                determinant = determinant * pivot;
                let reciprocal = pivot.sqrt().recip();
                inverse.store(reciprocal, at, triangle(a) + a);
                for c in 0..a {
                    let mut entry = pivot.constant(0.0);
                    for b in c..a {
                        entry +=
                            Pack::load(simd, &block[place(a, b)..]) * inverse.load(simd, at, triangle(b) + c);
                    }
                    inverse.store(-entry * reciprocal, at, triangle(a) + c);
                }
            }
            log_determinant += determinant.gt(0.0).select(determinant.ln(), f64::NAN);
        }
        log_determinant.sum()
    }

    /// Sets `whitened`.
    #[inline(always)]
    pub(super) fn whiten<S: Simd>(&mut self, simd: S) {
        for a in 0..self.structure.width {
            let term = |b: usize| (self.u.column(b), self.inverse_root.column(triangle(a) + b));
            self.structure.combine_by_group(
                simd,
                self.whitened.column_mut(a),
                Base::Zero,
                (a + 1, term),
                1.0,
            );
        }
    }

    /// Sets B and N, and returns the log determinant of N N'.
    #[inline(always)]
    fn factor_others<S: Simd>(&mut self, simd: S, weights: &[f64]) -> f64 {
        let Structure { width, ref others, ref envelope, ref linked, .. } = *self.structure;
        self.whiten(simd);
        self.coupling.fill(0.0);
        envelope.set_identity(&mut self.other_root);
        for (c, other) in others.iter().enumerate() {
            multiply(simd, &mut self.weighted, weights, self.u.column(width + c));
            for a in 0..width {
                for ((weighted, v), &link) in
                    self.weighted.iter().zip(self.whitened.column(a)).zip(&other.link)
                {
                    self.coupling[link as usize * width + a] += weighted * v;
                }
            }
            for (d, earlier) in others[..=c].iter().enumerate() {
                let places = other.effect.iter().zip(&earlier.effect);
                for ((weighted, u), (&i, &j)) in
                    self.weighted.iter().zip(self.u.column(width + d)).zip(places)
                {
                    self.other_root[envelope.at(i as usize, j as usize)] += weighted * u;
                }
            }
        }
        for span in self.structure.link_starts.windows(2) {
            for link in span[0]..span[1] {
                let row = envelope.row_origin(linked[link] as usize);
                for a in 0..width {
                    let (own, theirs) =
                        (self.coupling[link * width + a], &self.coupling[span[0] * width + a..]);
                    for (&j, other) in linked[span[0]..=link].iter().zip(theirs.iter().step_by(width)) {
                        self.other_root[row.wrapping_add(j as usize)] -= own * other;
                    }
                }
            }
        }
        envelope.factor(simd, &mut self.other_root, self.job)
    }

    /// Multiplies `effects` by H^-1.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, effects: &mut [f64]) {
        // The commonest widths get copies whose loops unroll.
        match self.structure.width {
            1 => self.solve_with_width(simd, 1, effects),
            2 => self.solve_with_width(simd, 2, effects),
            width => self.solve_with_width(simd, width, effects),
        }
    }

    #[inline(always)]
    fn solve_with_width<S: Simd>(&self, simd: S, width: usize, effects: &mut [f64]) {
        let lanes = self.structure.lanes;
        let (leading, others) = effects.split_at_mut(width * lanes);
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            for a in (0..width).rev() {
                let mut sum = Pack::<S, 1>::splat(simd, 0.0);
                for b in 0..=a {
                    sum += self.inverse_root.load(simd, at, triangle(a) + b)
                        * Pack::load(simd, &leading[b * lanes + at..]);
                }
                sum.store(&mut leading[a * lanes + at..]);
            }
        }
        if !others.is_empty() {
            self.solve_others(leading, others);
        }
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            for b in 0..width {
                let mut sum = Pack::<S, 1>::splat(simd, 0.0);
                for a in b..width {
                    sum += self.inverse_root.load(simd, at, triangle(a) + b)
                        * Pack::load(simd, &leading[a * lanes + at..]);
                }
                sum.store(&mut leading[b * lanes + at..]);
            }
        }
    }

    /// The steps of `solve` between those by L^-1 and by its transpose.
    fn solve_others(&self, leading: &mut [f64], others: &mut [f64]) {
        let Structure { lanes, width, ref link_starts, ref linked, ref envelope, .. } = *self.structure;
        let links = |a: usize, lane: usize| {
            (link_starts[lane]..link_starts[lane + 1])
                .map(move |link| (linked[link] as usize, self.coupling[link * width + a]))
        };
        for (a, leading) in leading.chunks_exact(lanes).enumerate() {
            for (lane, value) in leading.iter().enumerate() {
                links(a, lane).for_each(|(effect, coupling)| others[effect] -= coupling * value);
            }
        }
        with_simd!(simd => envelope.solve(simd, &self.other_root, others));
        for (a, leading) in leading.chunks_exact_mut(lanes).enumerate() {
            for (lane, value) in leading.iter_mut().enumerate() {
                *value -= links(a, lane).map(|(effect, coupling)| coupling * others[effect]).sum::<f64>();
            }
        }
    }
}
