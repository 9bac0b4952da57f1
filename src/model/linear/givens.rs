//! Dropping columns from a triangular design by Givens rotations, for the branch and bound of `shortfall`.
//!
//! The rotations depend on the design alone, so they are recorded once and then applied to many responses.

use crate::linalg::{add_scaled, dot, norm};
use crate::simd::{Pack, Simd};

/// So many last terms, if they are free and have a column each, are walked in registers.
pub const BOTTOM: usize = 5;

/// One entry of the response, for a draw in each lane.
pub type Draws<S> = Pack<S, 1>;
/// A cosine and a sine.
pub type Rotation = [f64; 2];

fn divide(row: &mut [f64], by: f64) {
    let factor = by.recip();
    row.iter_mut().for_each(|entry| *entry *= factor);
}

/// An upper triangle of `d` columns, in a matrix whose rows are `stride` apart.
#[derive(Clone, Copy)]
pub struct Triangle<'a> {
    pub entries: &'a [f64],
    pub stride: usize,
    pub d: usize,
}

impl Triangle<'_> {
    /// From the diagonal on.
    fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * (self.stride + 1)..][..self.d - i]
    }

    /// Without the first `width` rows and columns.
    pub fn trailing(self, width: usize) -> Self {
        let entries = self.entries.get(width * (self.stride + 1)..).unwrap_or_default();
        Self { entries, d: self.d - width, ..self }
    }

    /// Without the first column, in `room` of d^2 numbers. Adds the rotations that make it a triangle again.
    pub fn drop_column<'r>(self, room: &'r mut [f64], rotations: &mut Vec<Rotation>) -> Triangle<'r> {
        let d = self.d;
        let (carried, dropped) = room.split_at_mut(d);
        carried.copy_from_slice(self.row(0));
        for i in 1..d {
            let (row, carried) = (self.row(i), &mut carried[i..]);
            let per_length = (carried[0] * carried[0] + row[0] * row[0]).sqrt().recip();
            let [cosine, sine] = [carried[0] * per_length, row[0] * per_length];
            for ((new, carried), &old) in dropped[(i - 1) * (d + 1)..].iter_mut().zip(carried).zip(row) {
                (*new, *carried) = (cosine * *carried + sine * old, cosine * old - sine * *carried);
            }
            rotations.push([cosine, sine]);
        }
        Triangle { entries: dropped, stride: d, d: d - 1 }
    }

    /// The rotations of every node below: each node's, then those of its including and its excluding branch.
    pub fn bottom_rotations(self, rotations: &mut Vec<Rotation>) {
        if self.d > 1 {
            let mut room = [0.0; BOTTOM * BOTTOM];
            let dropped = self.drop_column(&mut room, rotations);
            self.trailing(1).bottom_rotations(rotations);
            dropped.bottom_rotations(rotations);
        }
    }

    /// A square matrix whose row j turns a response into t_j over the root of sum_k |C_jk|, where t has the
    /// coefficients' t statistics and C their correlations.
    pub fn bounding_rows(self) -> Vec<f64> {
        let (d, mut rows) = (self.d, vec![0.0; self.d * self.d]);
        for i in (0..d).rev() {
            let ((row, later), own) = (rows[i * d..].split_at_mut(d), self.row(i));
            row[i] = own[0].recip();
            for (later, entry) in later.chunks_exact(d).zip(&own[1..]) {
                add_scaled(&mut row[i..], -entry / own[0], &later[i..]);
            }
        }
        rows.chunks_exact_mut(d).for_each(|row| divide(row, norm(row)));
        let mut sums = vec![1.0; d];
        for (i, j) in (0..d).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let correlation = dot(&rows[i * d..][i..d], &rows[j * d..][i..d]).abs();
            (sums[i], sums[j]) = (sums[i] + correlation, sums[j] + correlation);
        }
        rows.chunks_exact_mut(d).zip(sums).for_each(|(row, sum)| divide(row, sum.sqrt()));
        rows
    }
}

/// How many rotations `bottom_rotations` gives for `d` columns.
pub const fn n_bottom_rotations(d: usize) -> usize {
    (1 << d) - d - 1
}

/// Rotates a response as its first column is dropped, into `rotated`. Returns its new residual.
#[inline(always)]
pub fn rotate<S: Simd>(z: &[Draws<S>], rotations: &[Rotation], rotated: &mut [Draws<S>]) -> Draws<S> {
    let mut carried = z[0];
    for ((&next, &[cosine, sine]), rotated) in z[1..].iter().zip(rotations).zip(rotated) {
        (*rotated, carried) = (carried.mul_add(cosine, next * sine), carried.mul_add(-sine, next * cosine));
    }
    carried
}
