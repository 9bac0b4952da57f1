//! How a model's columns stand to each other and to the response, from one least-squares fit.
//!
//! With v_j the j-th diagonal entry of (X'X)^-1, column j has the variance inflation factor
//! v_j |x_j - mean|^2, and the partial sum of squares beta_j^2 / v_j.

use super::design::Design;
use super::subset_qr::SubsetQr;
use crate::linalg::{add_product, packed_column};
use crate::simd::with_simd;
use crate::threads::Job;

/// A column takes part in a dependency if it supplies this much of the dependent one's length.
const INVOLVED: f64 = 1e-7;

pub struct Collinearity {
    /// Variance inflation factors; infinite for the columns in a dependency.
    pub vif: Vec<f64>,
    /// The rise in the residual sum of squares without each column.
    pub partial_ss: Vec<f64>,
    /// For each column that earlier ones span, a combination that is zero in every row, as pairs of a column
    /// and its multiple.
    pub dependencies: Vec<Vec<(usize, f64)>>,
}

impl Collinearity {
    /// For the model with these columns, less those that earlier ones span.
    pub fn new(design: &Design, columns: &[usize], job: &Job) -> Self {
        let (p, mut qr) = (design.n_columns, SubsetQr::new(design, columns.len(), job));
        let mut dependencies = Vec::new();
        for &column in columns.iter().take_while(|_| job.check().is_ok()) {
            if !with_simd!(simd => qr.push(simd, column)) {
                let k = qr.columns.len();
                let mut multiples = vec![0.0; k];
                add_product(&mut multiples, &qr.inverse, &packed_column(&qr.r, k)[..k], 1.0);
                let involved = |&(&other, multiple): &(&usize, f64)| {
                    multiple.abs() * design.lengths[other] > INVOLVED * design.lengths[column]
                };
                let others = qr.columns.iter().zip(multiples).filter(involved);
                let others = others.map(|(&other, multiple)| (other, -multiple));
                dependencies.push(others.chain([(column, 1.0)]).collect::<Vec<_>>());
            }
        }
        let (k, is_predictor) = (qr.columns.len(), |column: usize| Some(column) != design.intercept);
        let (mut vif, mut partial_ss) = (vec![1.0; p], vec![0.0; p]);
        for (i, &column) in qr.columns.iter().enumerate().filter(|(_, column)| is_predictor(**column)) {
            vif[column] = qr.variance(i, k) * design.lengths[column].powi(2);
            partial_ss[column] = qr.params(k)[i].powi(2) / qr.variance(i, k);
        }
        for &(column, _) in dependencies.iter().flatten().filter(|entry| is_predictor(entry.0)) {
            vif[column] = f64::INFINITY;
        }
        Self { vif, partial_ss, dependencies }
    }
}
