//! The exact Hessian of Laplace's approximation, for one random intercept and a canonical link.
//!
//! In one group let eta = x'beta + b with b = theta u, and let S, A and A1 be the sums of the scores, of the
//! information w and of its derivative w1 by eta. The mode solves theta S = u, and h = 1 + theta^2 A. With the
//! multiplier m = -theta^3 A1 / (2 h^2) for that equation, and v = w + m theta w1 + theta^2 w2 / (2 h) for each row, the
//! negated second differential of the group's term is
//!
//! ```text
//! sum v d(eta)^2 + du^2 - dh^2 / (2 h^2) + d(theta) [(A d(theta) + 2 theta dA) / h - 2 m dS - 2 c du]
//! ```
//!
//! where c = S - m theta A - theta^2 A1 / (2 h), and every differential includes the mode's own change.

use super::by_group::Base;
use super::grouped::RowFigures;
use super::structure::Structure;
use crate::linalg::{Columns, Products, symmetric, triangle};
use crate::model::solution::Solution;
use crate::simd::{Aligned, Pack, Simd, with_simd};

pub struct OneIntercept {
    products: Products,
    of_columns: Vec<f64>,
    ones: Vec<f64>,
    /// v, by row.
    weights: Aligned,
    /// By group: S, and the multiples of w1 and w2 in v.
    totals: Columns,
    /// For each of w, w1 and v: its sums by group with a column of ones, and then with each column of X.
    sums: [Columns; 3],
    /// For each parameter, the derivatives of b, u and h, and the vector that is paired with b's.
    derivatives: Columns,
    /// The lanes' partial sums of each entry.
    entries: Columns,
}

impl OneIntercept {
    pub fn new(structure: &Structure, widest: usize) -> Self {
        Self {
            products: Products::new(widest),
            of_columns: Vec::new(),
            ones: vec![1.0; structure.len],
            weights: Aligned::zeros(structure.len),
            totals: Columns::zeros(structure.lanes, 3),
            sums: [(); 3].map(|()| Columns::zeros(structure.lanes, widest + 1)),
            derivatives: Columns::zeros(1, 4 * (widest + 1)),
            entries: Columns::zeros(1, triangle(widest + 1)),
        }
    }

    pub fn set_curvature(
        &mut self,
        structure: &Structure,
        rows: &RowFigures,
        modes: &[f64],
        x: &[&[f64]],
        solution: &mut Solution,
    ) {
        // The column of Z is a constant, which is taken into theta.
        let z = structure.z.column(0)[0];
        let (theta, out) = (z * solution.auxiliary[0], &mut solution.curvature);
        with_simd!(simd => self.sum_rows(simd, structure, rows, x, theta));
        self.products.cross_product(x, &self.weights, &mut self.of_columns);
        with_simd!(simd => self.sum_groups(simd, modes, x.len(), theta, out));
        out[0] *= z * z;
        for i in 0..x.len() {
            out[triangle(i + 1)] *= z;
            (0..=i).for_each(|j| out[symmetric(i + 1, j + 1)] += self.of_columns[symmetric(i, j)]);
        }
    }

    #[inline(always)]
    fn sum_rows<S: Simd>(
        &mut self,
        simd: S,
        structure: &Structure,
        rows: &RowFigures,
        x: &[&[f64]],
        theta: f64,
    ) {
        let [of_w, of_w1, of_v] = &mut self.sums;
        let sums = [self.totals.column_mut(0), of_w.column_mut(0), of_w1.column_mut(0)];
        structure.sum_each_by_group(simd, [&rows.scores, &rows.information, &rows.slopes], &self.ones, sums);
        for at in (0..structure.lanes).step_by(Pack::<S, 1>::LEN) {
            let ratio = of_w.load(simd, at, 0).mul_add(theta * theta, 1.0).recip() * (theta * theta);
            self.totals.store(ratio * ratio * of_w1.load(simd, at, 0) * -0.5, at, 1);
            self.totals.store(ratio * 0.5, at, 2);
        }
        let terms = [(&rows.slopes[..], self.totals.column(1)), (&rows.second_slopes, self.totals.column(2))];
        structure.combine_each_by_group(simd, &mut self.weights, Base::Other(&rows.information), terms, 1.0);
        structure.sum_each_by_group(simd, [&self.weights], &self.ones, [of_v.column_mut(0)]);
        for (j, column) in x.iter().enumerate() {
            let sums = [of_w.column_mut(j + 1), of_w1.column_mut(j + 1), of_v.column_mut(j + 1)];
            structure.sum_each_by_group(simd, [&rows.information, &rows.slopes, &self.weights], column, sums);
        }
    }

    /// Sets `out` to all but X' diag(v) X.
    #[inline(always)]
    fn sum_groups<S: Simd>(&mut self, simd: S, modes: &[f64], k: usize, theta: f64, out: &mut Vec<f64>) {
        let ([of_w, of_w1, of_v], derivatives, entries) =
            (&self.sums, &mut self.derivatives, &mut self.entries);
        let zero = Pack::<S, 1>::splat(simd, 0.0);
        for entry in 0..triangle(k + 1) {
            entries.store(zero, 0, entry);
        }
        for at in (0..of_w.stride).step_by(Pack::<S, 1>::LEN) {
            let (u, s) = (Pack::<S, 1>::load(simd, &modes[at..]), self.totals.load(simd, at, 0));
            let [a, a1, v] = [of_w.load(simd, at, 0), of_w1.load(simd, at, 0), of_v.load(simd, at, 0)];
            let per_h = a.mul_add(theta * theta, 1.0).recip();
            let multiplier = per_h * per_h * a1 * (-0.5 * theta * theta * theta);
            let c = s - multiplier * a * theta - a1 * per_h * (0.5 * theta * theta);
            for i in 0..=k {
                // The sums with this parameter's column, and how theta itself changes.
                let ([wx, w1x, vx], by_theta) = match i {
                    0 => ([zero; 3], 1.0),
                    _ => ([of_w.load(simd, at, i), of_w1.load(simd, at, i), of_v.load(simd, at, i)], 0.0),
                };
                let du = ((s - a * u * theta) * by_theta - wx * theta) * per_h;
                let db = du * theta + u * by_theta;
                let (ds, da) = (-(wx + a * db), w1x + a1 * db);
                let dh = (a * (2.0 * theta * by_theta) + da * (theta * theta)) * per_h;
                let paired = vx + v * db * 0.5;
                for (which, value) in [db, du, dh, paired].into_iter().enumerate() {
                    derivatives.store(value, 0, 4 * i + which);
                }
                let with_theta = (a * (0.5 * by_theta) + da * theta) * per_h - multiplier * ds - c * du;
                for j in 0..=i {
                    let mut entry = entries.load(simd, 0, triangle(i) + j);
                    entry = paired.mul_add(derivatives.load(simd, 0, 4 * j), entry);
                    entry = du.mul_add(derivatives.load(simd, 0, 4 * j + 1), entry);
                    entry = (dh * -0.5).mul_add(derivatives.load(simd, 0, 4 * j + 2), entry);
                    entry = db.mul_add(derivatives.load(simd, 0, 4 * j + 3), entry);
                    entries.store(
                        if j == 0 { with_theta.mul_add(1.0 + by_theta, entry) } else { entry },
                        0,
                        triangle(i) + j,
                    );
                }
            }
        }
        out.clear();
        for entry in 0..triangle(k + 1) {
            out.push(entries.load(simd, 0, entry).sum());
        }
    }
}
