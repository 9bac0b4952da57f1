//! The derivatives by theta of log|H| and of products with U. L, B and N are as in `factor`.

use super::System;
use crate::linalg::{add_multiple, add_products, long_dot, multiply, symmetric, triangle};
use crate::model::mixed::by_group::Base;
use crate::model::mixed::structure::Structure;
use crate::simd::{Simd, with_simd};

impl System<'_> {
    /// Sets `leverages` to the diagonal of U H^-1 U', and adds to `gradient` the derivatives of -log|H| / 2
    /// by theta at fixed weights, which are -tr(H^-1 U'W Z dLambda).
    pub fn differentiate(&mut self, weights: &[f64], leverages: &mut [f64], gradient: &mut [f64]) {
        with_simd!(simd => {
            let structure = self.structure;
            if structure.others.is_empty() {
                self.whiten(simd);
            } else {
                self.solve_rows_through_others(simd);
            }
            for b in 0..structure.width {
                let term = |i: usize| (self.whitened.column(b + i), self.inverse_root.column(triangle(b + i) + b));
                let solved = self.solved.column_mut(b);
                structure.combine_by_group(simd, solved, Base::Zero, (structure.width - b, term), 1.0);
            }
            multiply(simd, leverages, self.u.column(0), self.solved.column(0));
            for c in 1..self.u.count() {
                add_products(simd, leverages, self.u.column(c), self.solved.column(c));
            }
            let mut last_row = None;
            for (slope, &(a, b)) in gradient.iter_mut().zip(&structure.entries) {
                // Theta has Lambda's entries row by row, so `weighted` serves a run of them.
                if last_row.replace(a) != Some(a) {
                    multiply(simd, &mut self.weighted, weights, structure.z.column(a));
                }
                *slope -= long_dot(simd, &self.weighted, self.solved.column(b));
            }
        });
    }

    /// With C the inverse of N N', and v and u a row's whitened and other columns: sets the other columns of
    /// `solved` to C (u - B'v), and takes B times that from `whitened`.
    #[inline(always)]
    fn solve_rows_through_others<S: Simd>(&mut self, simd: S) {
        let Structure { lanes, width, ref others, ref envelope, ref linked, ref link_starts, .. } =
            *self.structure;
        self.solved.fill(0.0);
        envelope.invert(simd, &self.other_root, &mut self.other_inverse, self.job);
        // C B' for each link, and B C B' for each group.
        for (lane, span) in link_starts.windows(2).enumerate() {
            let (effects, links) = (&linked[span[0]..span[1]], span[0] * width..span[1] * width);
            let (coupling, products) = (&self.coupling[links.clone()], &mut self.by_link[links]);
            for a in 0..width {
                for (i, &effect) in effects.iter().enumerate() {
                    let (row, own) = (envelope.row_origin(effect as usize), coupling[i * width + a]);
                    let mut sum = own * self.other_inverse[row.wrapping_add(effect as usize)];
                    for (j, &other) in effects[..i].iter().enumerate() {
                        let entry = self.other_inverse[row.wrapping_add(other as usize)];
                        sum += entry * coupling[j * width + a];
                        products[j * width + a] += entry * own;
                    }
                    products[i * width + a] = sum;
                }
                for b in 0..=a {
                    let pairs = products.chunks_exact(width).zip(coupling.chunks_exact(width));
                    self.by_group[(triangle(a) + b) * lanes + lane] = pairs.map(|(p, c)| p[a] * c[b]).sum();
                }
            }
        }
        // The leading columns of `solved` are free to hold the change to `whitened`.
        for a in 0..width {
            let term = |b: usize| (self.whitened.column(b), &self.by_group[symmetric(a, b) * lanes..]);
            self.structure.combine_by_group(simd, self.solved.column_mut(a), Base::Zero, (width, term), 1.0);
        }
        for (c, other) in others.iter().enumerate() {
            for (d, second) in others.iter().enumerate() {
                let places = other.effect.iter().zip(&second.effect);
                let rows = self.solved.column_mut(width + c).iter_mut().zip(self.u.column(width + d));
                for ((solved, u), (&i, &j)) in rows.zip(places) {
                    *solved += u * self.other_inverse[envelope.at(i as usize, j as usize)];
                }
            }
            for a in 0..width {
                for (product, &link) in self.weighted.iter_mut().zip(&other.link) {
                    *product = -self.by_link[link as usize * width + a];
                }
                add_products(
                    simd,
                    self.solved.column_mut(width + c),
                    &self.weighted,
                    self.whitened.column(a),
                );
                add_products(simd, self.solved.column_mut(a), &self.weighted, self.u.column(width + c));
            }
        }
        for a in 0..width {
            add_multiple(simd, self.whitened.column_mut(a), 1.0, self.solved.column(a));
        }
    }

    /// Adds to `gradient`, for each parameter in theta, `scale` times `rows`' Z dLambda `effects`.
    #[inline(always)]
    pub fn add_slopes<S: Simd>(
        &mut self,
        simd: S,
        rows: &[f64],
        effects: &[f64],
        scale: f64,
        gradient: &mut [f64],
    ) {
        let Structure { lanes, width, ref z, ref others, ref entries, .. } = *self.structure;
        self.structure.sum_by_group(simd, z, width, rows, &mut self.by_group);
        for (slope, &(a, b)) in gradient.iter_mut().zip(entries) {
            *slope += scale
                * if b < width {
                    long_dot(simd, &self.by_group[a * lanes..][..lanes], &effects[b * lanes..])
                } else {
                    let effects = &effects[width * lanes..];
                    for ((slot, z), &effect) in
                        self.weighted.iter_mut().zip(z.column(a)).zip(&others[b - width].effect)
                    {
                        *slot = z * effects[effect as usize];
                    }
                    long_dot(simd, &self.weighted, rows)
                };
        }
    }
}
