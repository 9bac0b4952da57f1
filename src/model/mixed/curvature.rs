//! An ascending step from a matrix of curvatures that need not be positive definite.
//!
//! The matrix is the negated Hessian, packed, with theta before the coefficients. Where theta's block is not
//! clearly positive definite, its eigenvalues are replaced by their sizes, as in Nocedal and Wright (2006, 3.4).

use crate::linalg::{InverseFactor, add_scaled, dot, packed_column, symmetric, triangle};
use crate::model::solution::{ROUNDING, Solution};

/// At a unit diagonal, a smaller eigenvalue is within the error of a Hessian by differences.
const FLAT: f64 = 1e-4;
/// Jacobi's method has converged once no entry off the diagonal is larger.
const DIAGONALISED: f64 = 1e-10;
const MOST_SWEEPS: usize = 30;
/// The multiples of its diagonal that are added, in turn, to a coefficients' block that is not positive definite.
const RIDGES: [f64; 6] = [0.0, 1e-6, 1e-3, 1.0, 1e2, 1e4];

#[derive(Default)]
pub struct Curvature {
    root: InverseFactor,
    /// Directions of theta, one after another, whose outer products add up to the inverse of theta's block.
    pub directions: Vec<f64>,
    /// The direction of theta along which the likelihood is most convex, if there is one.
    pub convex: Option<Vec<f64>>,
    /// Whether the coefficients' information, given that theta is estimated, was positive definite.
    pub is_informative: bool,
    /// The block between the coefficients and theta, times each direction.
    couplings: Vec<f64>,
    gradient: Vec<f64>,
}

/// The eigenvectors, as rows, of a symmetric matrix, which ends with its eigenvalues on the diagonal.
fn jacobi(matrix: &mut [f64], m: usize) -> Vec<Vec<f64>> {
    let mut vectors: Vec<Vec<f64>> = (0..m).map(|i| (0..m).map(|j| f64::from(i == j)).collect()).collect();
    for (p, q) in (0..MOST_SWEEPS).flat_map(|_| (1..m).flat_map(|q| (0..q).map(move |p| (p, q)))) {
        let (pp, qq, off) = (symmetric(p, p), symmetric(q, q), matrix[symmetric(p, q)]);
        if off.abs() > DIAGONALISED {
            let ratio = (matrix[qq] - matrix[pp]) / (2.0 * off);
            let tangent = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
            let cosine = tangent.hypot(1.0).recip();
            let rotated = |a: f64, b: f64| (cosine * (a - tangent * b), cosine * (b + tangent * a));
            let (earlier, later) = vectors.split_at_mut(q);
            earlier[p].iter_mut().zip(&mut later[0]).for_each(|(a, b)| (*a, *b) = rotated(*a, *b));
            for r in (0..m).filter(|&r| r != p && r != q) {
                let (rp, rq) = (symmetric(r, p), symmetric(r, q));
                (matrix[rp], matrix[rq]) = rotated(matrix[rp], matrix[rq]);
            }
            (matrix[pp], matrix[qq], matrix[symmetric(p, q)]) =
                (matrix[pp] - tangent * off, matrix[qq] + tangent * off, 0.0);
        }
    }
    vectors
}

impl Curvature {
    /// Makes theta's block positive definite, and inverts it. `sizes` are those of theta's entries.
    pub fn invert_theta(&mut self, matrix: &mut [f64], sizes: &[f64]) {
        let m = sizes.len();
        self.convex = None;
        self.directions.clear();
        self.directions.resize(m * m, 0.0);
        let is_curved = (0..m).all(|i| matrix[symmetric(i, i)] * sizes[i] * sizes[i] > FLAT);
        if is_curved && self.root.compute(matrix, m, FLAT) && self.root.null.is_empty() {
            for (j, direction) in self.directions.chunks_exact_mut(m).enumerate() {
                direction[..=j].copy_from_slice(packed_column(&self.root.factor, j));
            }
            return;
        }
        let units: Vec<f64> =
            (0..m).map(|i| matrix[symmetric(i, i)].abs().sqrt().recip().min(sizes[i])).collect();
        let pairs = || (0..m).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let mut scaled: Vec<f64> =
            pairs().map(|(i, j)| matrix[symmetric(i, j)] * units[i] * units[j]).collect();
        let (vectors, mut lowest) = (jacobi(&mut scaled, m), -FLAT);
        matrix[..triangle(m)].fill(0.0);
        for (e, (vector, direction)) in vectors.iter().zip(self.directions.chunks_exact_mut(m)).enumerate() {
            let (value, size) = (scaled[symmetric(e, e)], scaled[symmetric(e, e)].abs().max(FLAT));
            (0..m).for_each(|i| direction[i] = vector[i] * units[i] / size.sqrt());
            pairs().for_each(|(i, j)| {
                matrix[symmetric(i, j)] += size * vector[i] * vector[j] / (units[i] * units[j])
            });
            if value < lowest {
                (lowest, self.convex) = (value, Some(direction.to_vec()));
            }
        }
    }

    /// Sets the steps for this `gradient` from `solution.curvature`, and returns the decrement. If the gradient
    /// includes the coefficients, also sets their information and its inverse.
    pub fn set_steps(&mut self, solution: &mut Solution, gradient: &[f64], sizes: &[f64]) -> Option<f64> {
        let (m, k) = (sizes.len(), gradient.len() - sizes.len());
        self.invert_theta(&mut solution.curvature, sizes);
        self.is_informative = true;
        self.couplings.clear();
        if k == 0 {
            solution.step.clear();
        } else {
            self.is_informative = self.invert_information(solution, m, k);
            for ridge in RIDGES {
                if self.is_informative {
                    break;
                }
                for i in m..m + k {
                    solution.curvature[triangle(i)..][..m].fill(0.0);
                    let diagonal = &mut solution.curvature[symmetric(i, i)];
                    *diagonal = diagonal.abs() * (1.0 + ridge);
                }
                if self.invert_information(solution, m, k) {
                    break;
                }
            }
            let inverse = &solution.inverse;
            if !inverse.null.is_empty() || inverse.factor.iter().any(|entry| !entry.is_finite()) {
                return None;
            }
            self.gradient.clear();
            self.gradient.extend(&gradient[m..]);
            for (direction, coupling) in self.directions.chunks_exact(m).zip(self.couplings.chunks_exact(k)) {
                add_scaled(&mut self.gradient, -dot(direction, gradient), coupling);
            }
            solution.set_step(&self.gradient);
        }
        solution.auxiliary_step.clear();
        solution.auxiliary_step.resize(m, 0.0);
        for (j, direction) in self.directions.chunks_exact(m).enumerate() {
            let along = dot(direction, gradient) - dot(&self.couplings[j * k..], &solution.step);
            add_scaled(&mut solution.auxiliary_step, along, direction);
        }
        Some(dot(&solution.auxiliary_step, gradient) + dot(&solution.step, &gradient[m..]))
            .filter(|value| value.is_finite())
    }

    /// Inverts the Schur complement of theta's block. False unless that is positive definite.
    fn invert_information(&mut self, solution: &mut Solution, m: usize, k: usize) -> bool {
        let rows = || (m..m + k).map(|i| packed_column(&solution.curvature, i));
        self.couplings.clear();
        self.directions
            .chunks_exact(m)
            .for_each(|direction| self.couplings.extend(rows().map(|row| dot(direction, row))));
        solution.information.clear();
        for (i, row) in rows().enumerate() {
            solution.information.extend(&row[m..]);
            for coupling in self.couplings.chunks_exact(k) {
                add_scaled(&mut solution.information[triangle(i)..], -coupling[i], coupling);
            }
        }
        if !solution.inverse.compute(&solution.information, k, ROUNDING) {
            solution.inverse.null.push(0);
        }
        solution.inverse.null.is_empty()
    }
}
