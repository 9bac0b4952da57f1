//! A QR factorisation that can gain and lose columns (Daniel, Gragg, Kaufman and Stewart 1976).

use super::tolerances::ROUNDING;
use crate::linalg::{add_scaled, dot, norm, normalise, project_out};
use crate::simd::with_simd;

/// Both factors are stored by columns.
#[derive(Default)]
pub struct UpdatedQr {
    pub q: Vec<Vec<f64>>,
    r: Vec<Vec<f64>>,
}

impl UpdatedQr {
    /// Appends a padded column. A dependent one gets a zero in Q, and a pivot the size of its rounding.
    pub fn push(&mut self, column: &[f64]) {
        let (mut rest, mut parts) = (column.to_vec(), vec![0.0; self.q.len()]);
        let pivot = with_simd!(simd => {
            // A second sweep leaves even a tiny rest orthogonal.
            for _ in 0..2 {
                for (part, direction) in parts.iter_mut().zip(&self.q) {
                    *part += project_out(simd, &mut rest, direction);
                }
            }
            normalise(simd, &mut rest)
        });
        let least = ROUNDING * norm(&parts);
        if pivot < least {
            rest.fill(0.0);
        }
        parts.push(pivot.max(least));
        self.q.push(rest);
        self.r.push(parts);
    }

    /// Deletes a column, and makes R triangular again by Givens rotations.
    pub fn remove(&mut self, column: usize) {
        self.r.remove(column);
        for j in column..self.r.len() {
            let length = self.r[j][j].hypot(self.r[j][j + 1]);
            let (cos, sin) = (self.r[j][j] / length, self.r[j][j + 1] / length);
            let rotate = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
            for r in &mut self.r[j..] {
                (r[j], r[j + 1]) = rotate(r[j], r[j + 1]);
            }
            self.r[j].pop();
            let (left, right) = self.q.split_at_mut(j + 1);
            left[j].iter_mut().zip(&mut right[0]).for_each(|(a, b)| (*a, *b) = rotate(*a, *b));
        }
        self.q.pop();
    }

    /// Solves R x = b.
    pub fn solve(&self, mut b: Vec<f64>) -> Vec<f64> {
        for (j, column) in self.r.iter().enumerate().rev() {
            let x = b[j] / column[j];
            add_scaled(&mut b[..j], -x, column);
            b[j] = x;
        }
        b
    }

    /// Solves R'x = b.
    pub fn solve_transposed(&self, mut b: Vec<f64>) -> Vec<f64> {
        for (j, column) in self.r.iter().enumerate() {
            b[j] = (b[j] - dot(&b[..j], column)) / column[j];
        }
        b
    }
}
