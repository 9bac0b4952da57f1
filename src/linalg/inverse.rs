//! The inverse of a positive semidefinite matrix A, as a triangular factor.
//!
//! With the Cholesky factorisation A = R'R, the factor is F = R^-1, built a column at a time. A column whose
//! pivot vanishes is kept as a null vector of A, and F F' without those columns is a generalised inverse.

use std::ops::Range;

use super::{add_product, add_scaled, dot, extend_inverse, packed_column, triangle};

/// A pivot this far below zero, relative to the terms that it is summed from, is more than rounding.
const INDEFINITE: f64 = 1e-8;

/// Evaluates the body with `$j` as a constant if it is small. Short loops then unroll, where otherwise they would
/// spend longer in starting and ending than in their arithmetic.
macro_rules! unrolled {
    ($j:ident => $body:expr) => { unrolled!($j => $body; 0 1 2 3 4 5 6 7 8 9 10 11) };
    ($j:ident => $body:expr; $($small:literal)*) => {
        match $j {
            $($small => { let $j = $small; $body })*
            _ => $body,
        }
    };
}

/// F, with its null vectors.
#[derive(Default, Clone)]
pub struct InverseFactor {
    /// Packed upper triangle.
    pub factor: Vec<f64>,
    /// Columns of `factor` that are null vectors of the matrix, and no part of its inverse.
    pub null: Vec<usize>,
    /// Scratch space for a column of R, above its diagonal.
    above: Vec<f64>,
}

impl InverseFactor {
    /// Factors a packed `matrix` of order `k`. Pivots within `tolerance` of zero, relative to their
    /// terms, become null vectors. False if the matrix is clearly indefinite.
    #[inline(always)]
    pub fn compute(&mut self, matrix: &[f64], k: usize, tolerance: f64) -> bool {
        self.compute_after(&[], matrix, 0..k, tolerance)
    }

    /// The same for these last `columns`. The earlier ones are copied from the `known` factor of a matrix that
    /// starts with the same block and has no null vector there.
    pub fn compute_after(
        &mut self,
        known: &[f64],
        matrix: &[f64],
        mut columns: Range<usize>,
        tolerance: f64,
    ) -> bool {
        self.factor.resize(triangle(columns.end), 0.0);
        self.factor[..triangle(columns.start)].copy_from_slice(&known[..triangle(columns.start)]);
        self.above.resize(columns.end, 0.0);
        self.null.clear();
        columns.all(|j| unrolled!(j => self.add_column(matrix, j, tolerance)))
    }

    #[inline(always)]
    fn add_column(&mut self, matrix: &[f64], j: usize, tolerance: f64) -> bool {
        let (matrix, factor) = (&matrix[..triangle(j + 1)], &mut self.factor[..triangle(j + 1)]);
        let (column, above) = (packed_column(matrix, j), &mut self.above[..j]);
        for (i, value) in above.iter_mut().enumerate() {
            *value = dot(packed_column(factor, i), column);
        }
        for &i in &self.null {
            above[i] = 0.0;
        }
        let pivot = column[j] - dot(above, above);
        // The pivot is the matrix's quadratic form in this direction, and rounds as its terms do.
        extend_inverse(factor, above, 1.0);
        let direction = &mut factor[triangle(j)..][..=j];
        let size: f64 =
            direction.iter().enumerate().map(|(i, v)| v * v * matrix[triangle(i) + i].abs()).sum();
        if pivot > tolerance * size {
            let scale = pivot.sqrt().recip();
            direction.iter_mut().for_each(|value| *value *= scale);
        } else if pivot >= -INDEFINITE * size {
            self.null.push(j);
        } else {
            return false;
        }
        true
    }

    /// F' times `vector`, with zeros for the null vectors.
    pub fn whiten(&self, vector: &[f64]) -> Vec<f64> {
        let along =
            |j| if self.null.contains(&j) { 0.0 } else { dot(packed_column(&self.factor, j), vector) };
        (0..vector.len()).map(along).collect()
    }

    /// F times `vector`.
    pub fn unwhiten(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; vector.len()];
        add_product(&mut product, &self.factor, vector, 1.0);
        product
    }

    /// Adds the inverse times `vector` to `out`, and returns `vector` times that product.
    pub fn solve_into(&self, vector: &[f64], out: &mut [f64]) -> f64 {
        let mut quadratic = 0.0;
        for j in (0..vector.len()).filter(|j| !self.null.contains(j)) {
            unrolled!(j => {
                let direction = packed_column(&self.factor, j);
                let along = dot(direction, &vector[..=j]);
                add_scaled(&mut out[..=j], along, direction);
                quadratic += along * along;
            });
        }
        quadratic
    }
}
