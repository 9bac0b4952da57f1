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
    /// With clusters, the degrees of freedom of every interval.
    pub df: Option<f64>,
}

impl Sandwich {
    /// F' M F, packed, for the packed upper triangle F of a model with these columns.
    pub fn whitened_meat(&self, columns: &[usize], factor: &[f64]) -> Vec<f64> {
        let mut scores = Columns::zeros(self.root.stride, columns.len());
        let mut meat = Vec::with_capacity(triangle(columns.len()));
        with_simd!(simd => for j in 0..columns.len() {
            for (&column, &multiple) in columns.iter().zip(packed_column(factor, j)) {
                add_multiple(simd, scores.column_mut(j), multiple, self.root.column(column));
            }
            for i in 0..=j {
                meat.push(long_dot(simd, scores.column(i), scores.column(j)));
            }
        });
        meat
    }

    /// What replaces a fit's factor: a packed upper triangle G with G G' = B M B, and the same flat directions.
    pub fn factor(&self, columns: &[usize], fit: &Fit) -> Vec<f64> {
        let (k, mut bounded) = (columns.len(), fit.factor[..triangle(columns.len())].to_vec());
        fit.unbounded.iter().for_each(|&j| bounded[triangle(j)..][..=j].fill(0.0));
        let mut meat = self.whitened_meat(columns, &bounded);
        if let Some(bread) = self.whitened_bread(columns, &bounded) {
            // With the bread as H H', this is H (H' meat H) H'.
            meat = congruent(&bread, &whitened(&bread, |i, j| meat[symmetric(i, j)], k), k);
        }
        into_upper_root(&mut meat, k);
        fit.unbounded.iter().for_each(|&j| meat[triangle(j) + j] = 1.0);
        let mut factor = bounded;
        factor.fill(0.0);
        for j in 0..k {
            add_product(&mut factor[triangle(j)..][..=j], fit.factor, packed_column(&meat, j), 1.0);
        }
        factor
    }

    /// A packed upper triangle H, with H H' the inverse of the observed information where F makes the expected one
    /// the identity. None if the expected one serves.
    fn whitened_bread(&self, columns: &[usize], factor: &[f64]) -> Option<Vec<f64>> {
        let (excess, k, mut inverse) = (self.excess.as_ref()?, columns.len(), InverseFactor::default());
        let mut information = whitened(factor, |i, j| excess[symmetric(columns[i], columns[j])], k);
        (0..k).for_each(|j| information[triangle(j) + j] += 1.0);
        (inverse.compute(&information, k, LEAST_INFORMATION) && inverse.null.is_empty())
            .then_some(inverse.factor)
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
