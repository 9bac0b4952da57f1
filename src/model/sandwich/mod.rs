//! Sandwich covariances, B M B, which hold when the model's variances are wrong or its rows are dependent.
//!
//! The *meat* M is the covariance of the total score. It is estimated once for all the columns, from the rows' scores
//! in one *reference* model, and a candidate takes the part for its own columns. The *bread* B is the inverse of the
//! candidate's information. Under a link that is not canonical, that is the observed information, whose excess
//! over the expected one is a sum of residuals and so also comes from the reference model.

mod jackknife;
mod meat;
mod reference;
mod scores;

pub use meat::Covariance;
pub use scores::RowScores;

use super::Fit;
use crate::linalg::{
    Columns, InverseFactor, add_multiple, add_product, add_scaled, congruent, dot, long_dot, packed_column,
    symmetric, triangle,
};
use crate::simd::with_simd;

/// A pivot this small beside its diagonal entry is rounding. With few clusters the meat is singular.
const ZERO_PIVOT: f64 = 1e-14;
/// Where the observed information is nearer to singular than this, the expected one is used.
const LEAST_INFORMATION: f64 = 1e-8;

pub struct Sandwich {
    /// S, with M = S'S, in working coordinates. It has no more rows than columns.
    root: Columns,
    /// The observed information less the expected, packed, if they differ.
    excess: Option<Vec<f64>>,
    /// A triangle T, for which the length of T d is how far a change d in the coefficients moves eta.
    design: Columns,
    /// With clusters, the degrees of freedom of every interval.
    pub df: Option<f64>,
}

impl Sandwich {
    /// F' M F, packed, for the packed upper triangle F of a model with these columns.
    pub fn whitened_meat(&self, columns: &[usize], factor: &[f64]) -> Vec<f64> {
        whitened_squares(&self.root, columns, factor)
    }

    /// What replaces a fit's factor: a packed upper triangle G with G G' = B M B, and the same flat directions.
    pub fn factor(&self, columns: &[usize], fit: &Fit) -> Vec<f64> {
        let (k, own) = (columns.len(), &fit.factor[..triangle(columns.len())]);
        let mut meat = self.whitened_meat(columns, own);
        let mut excess = self
            .excess
            .as_ref()
            .map(|excess| whitened(own, |i, j| excess[symmetric(columns[i], columns[j])], k));
        if !fit.unbounded.is_empty() {
            // The other directions are defined only up to multiples of the flat ones, along which the reference
            // model's scores need not be zero. Of those equivalent directions, take the ones that move eta least.
            let mut moves = whitened_squares(&self.design, columns, own);
            for &flat in fit.unbounded {
                let multiples: Vec<f64> =
                    (0..k).map(|j| moves[symmetric(j, flat)] / moves[symmetric(flat, flat)]).collect();
                for matrix in [&mut moves, &mut meat].into_iter().chain(&mut excess) {
                    subtract_direction(matrix, flat, &multiples);
                }
            }
        }
        if let Some(bread) = excess.and_then(|excess| whitened_bread(excess, k)) {
            // With the bread as H H', this is H (H' meat H) H'.
            meat = congruent(&bread, &whitened(&bread, |i, j| meat[symmetric(i, j)], k), k);
        }
        into_upper_root(&mut meat, k);
        fit.unbounded.iter().for_each(|&j| meat[triangle(j) + j] = 1.0);
        let mut factor = vec![0.0; own.len()];
        for j in 0..k {
            add_product(&mut factor[triangle(j)..][..=j], fit.factor, packed_column(&meat, j), 1.0);
        }
        factor
    }
}

/// A packed upper triangle H, with H H' the inverse of the observed information where the expected one is the
/// identity. None if the expected one serves.
fn whitened_bread(excess: Vec<f64>, k: usize) -> Option<Vec<f64>> {
    let (mut information, mut inverse) = (excess, InverseFactor::default());
    (0..k).for_each(|j| information[triangle(j) + j] += 1.0);
    (inverse.compute(&information, k, LEAST_INFORMATION) && inverse.null.is_empty()).then_some(inverse.factor)
}

/// F' S'S F, packed, for these columns of S and a packed upper triangle F.
fn whitened_squares(root: &Columns, columns: &[usize], factor: &[f64]) -> Vec<f64> {
    let mut products = Columns::zeros(root.stride, columns.len());
    let mut squares = Vec::with_capacity(triangle(columns.len()));
    with_simd!(simd => for j in 0..columns.len() {
        for (&column, &multiple) in columns.iter().zip(packed_column(factor, j)) {
            add_multiple(simd, products.column_mut(j), multiple, root.column(column));
        }
        for i in 0..=j {
            squares.push(long_dot(simd, products.column(i), products.column(j)));
        }
    });
    squares
}

/// Updates some directions' packed inner products, when each loses its multiple of the one at `flat`.
fn subtract_direction(matrix: &mut [f64], flat: usize, multiples: &[f64]) {
    let with_flat: Vec<f64> = (0..multiples.len()).map(|j| matrix[symmetric(j, flat)]).collect();
    for (j, &own) in multiples.iter().enumerate() {
        for (i, &other) in multiples[..=j].iter().enumerate() {
            let entry = &mut matrix[triangle(j) + i];
            let change = own * (other * with_flat[flat] - with_flat[i]) - other * with_flat[j];
            *entry = if i == flat || j == flat { 0.0 } else { *entry + change };
        }
    }
}

/// F' A F, packed, for a packed upper triangle F of order `k` and the symmetric A with these entries.
fn whitened(factor: &[f64], entry: impl Fn(usize, usize) -> f64, k: usize) -> Vec<f64> {
    let (mut result, mut product) = (Vec::with_capacity(triangle(k)), Vec::with_capacity(k));
    for j in 0..k {
        let direction = packed_column(factor, j).iter().enumerate();
        product.clear();
        product.extend((0..=j).map(|i| direction.clone().map(|(l, value)| entry(i, l) * value).sum::<f64>()));
        result.extend((0..=j).map(|i| dot(packed_column(factor, i), &product)));
    }
    result
}

/// Replaces a packed positive semidefinite matrix by the upper triangle U for which it is U U'. This is Cholesky's
/// factorisation, from the last column.
fn into_upper_root(matrix: &mut [f64], k: usize) {
    let diagonal: Vec<f64> = (0..k).map(|j| matrix[triangle(j) + j]).collect();
    for j in (0..k).rev() {
        let (earlier, column) = matrix[..triangle(j + 1)].split_at_mut(triangle(j));
        let scale = if column[j] > ZERO_PIVOT * diagonal[j] { column[j].sqrt().recip() } else { 0.0 };
        column.iter_mut().for_each(|entry| *entry *= scale);
        (0..j).for_each(|i| add_scaled(&mut earlier[triangle(i)..][..=i], -column[i], column));
    }
}
