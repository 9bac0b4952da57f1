//! Cholesky's factorisation of a sparse symmetric matrix, and the entries of its inverse on the same pattern.
//!
//! Each row is stored from its first nonzero entry to the diagonal. The factor has no entries outside this
//! envelope. Nested groups, ordered with each after its members, fill a band of constant width for each level
//! of nesting, so the work is linear in their number. Crossed groups fill the triangle.

use crate::linalg::{add_multiple, long_dot};
use crate::simd::Simd;
use crate::threads::Job;

pub struct Envelope {
    /// By row: the column of its first entry.
    first: Vec<usize>,
    /// By row: where its diagonal entry is stored.
    diagonal: Vec<usize>,
}

impl Envelope {
    pub fn new(first: Vec<usize>) -> Self {
        let mut end = 0;
        let place = |(row, first): (usize, &usize)| {
            end += row - first + 1;
            end - 1
        };
        Self { diagonal: first.iter().enumerate().map(place).collect(), first }
    }

    pub fn order(&self) -> usize {
        self.first.len()
    }

    /// The number of stored entries.
    pub fn size(&self) -> usize {
        self.diagonal.last().map_or(0, |last| last + 1)
    }

    /// The multiplications in a factorisation: half the sum of the squared lengths of the columns.
    pub fn multiplications(&self) -> f64 {
        let mut starting = vec![0.0; self.order()];
        self.first.iter().for_each(|&first| starting[first] += 1.0);
        let (mut length, mut total) = (0.0, 0.0);
        for count in starting {
            length += count;
            total += 0.5 * length * length;
            length -= 1.0;
        }
        total
    }

    /// Where entry `(i, j)` is stored.
    #[inline(always)]
    pub fn at(&self, i: usize, j: usize) -> usize {
        self.diagonal[i.max(j)] - i.abs_diff(j)
    }

    /// Where entry `(i, 0)` would be stored. That can be before the start, so add `j` with `wrapping_add`.
    #[inline(always)]
    pub fn row_origin(&self, i: usize) -> usize {
        self.diagonal[i].wrapping_sub(i)
    }

    pub fn set_identity(&self, matrix: &mut [f64]) {
        matrix.fill(0.0);
        self.diagonal.iter().for_each(|&at| matrix[at] = 1.0);
    }

    /// Replaces a matrix by its lower factor L, with reciprocals on the diagonal. Returns its log determinant,
    /// or NaN if the job is stopped.
    #[inline(always)]
    pub fn factor<S: Simd>(&self, simd: S, matrix: &mut [f64], job: &Job) -> f64 {
        let mut log_determinant = 0.0;
        for (i, &first) in self.first.iter().enumerate() {
            if job.check().is_err() {
                return f64::NAN;
            }
            let (earlier, row) = matrix[..=self.diagonal[i]].split_at_mut(self.at(i, first));
            for j in first..i {
                let shared = first.max(self.first[j]);
                let other = &earlier[self.at(j, shared)..self.diagonal[j]];
                let known = long_dot(simd, &row[shared - first..j - first], other);
                row[j - first] = (row[j - first] - known) * earlier[self.diagonal[j]];
            }
            let pivot = row[i - first] - long_dot(simd, &row[..i - first], &row[..i - first]);
            log_determinant += pivot.ln();
            row[i - first] = pivot.sqrt().recip();
        }
        log_determinant
    }

    /// Multiplies `vector` by the inverse of the matrix that `factor` came from.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, factor: &[f64], vector: &mut [f64]) {
        for (i, &first) in self.first.iter().enumerate() {
            let known = long_dot(simd, &factor[self.at(i, first)..self.diagonal[i]], &vector[first..i]);
            vector[i] = (vector[i] - known) * factor[self.diagonal[i]];
        }
        for (i, &first) in self.first.iter().enumerate().rev() {
            vector[i] *= factor[self.diagonal[i]];
            let value = vector[i];
            add_multiple(simd, &mut vector[first..i], -value, &factor[self.at(i, first)..self.diagonal[i]]);
        }
    }

    /// The inverse's entries within the envelope. If the job is stopped, they are unfinished.
    ///
    /// They are the derivatives of the log determinant by the matrix's entries, so they come from running
    /// the steps of `factor` backwards with the chain rule. Until an entry is reached, `inverse` holds half
    /// the derivative by that entry of L.
    #[inline(always)]
    pub fn invert<S: Simd>(&self, simd: S, factor: &[f64], inverse: &mut [f64], job: &Job) {
        inverse.fill(0.0);
        self.diagonal.iter().for_each(|&at| inverse[at] = factor[at]);
        for (i, &first) in self.first.iter().enumerate().rev().take_while(|_| job.check().is_ok()) {
            let (start, last) = (self.at(i, first), i - first);
            let own = &factor[start..=self.diagonal[i]];
            let (earlier, row) = inverse[..=self.diagonal[i]].split_at_mut(start);
            let entry = row[last] * own[last];
            row[last] = entry;
            add_multiple(simd, &mut row[..last], -entry, &own[..last]);
            for j in (first..i).rev() {
                let shared = first.max(self.first[j]);
                let (mine, theirs) = (shared - first..j - first, self.at(j, shared)..self.diagonal[j]);
                let entry = row[j - first] * factor[self.diagonal[j]];
                row[j - first] = entry;
                add_multiple(simd, &mut row[mine.clone()], -entry, &factor[theirs.clone()]);
                add_multiple(
                    simd,
                    &mut earlier[theirs.start..=theirs.end],
                    -entry,
                    &own[mine.start..=mine.end],
                );
            }
        }
    }
}
