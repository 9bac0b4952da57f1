//! A basis for a candidate's columns that depends only on their span.
//!
//! Where a likelihood has many maxima, small things decide which one a climb reaches: the limit on a step, a ridge,
//! the error of a finite difference. All of them change with the columns' order and centres. In this basis they
//! do not. Its first column is the projection of the row with the most leverage, and each later one is found in the
//! same way from what the earlier ones leave.

use crate::linalg::{Columns, InverseFactor, add_combination, add_scaled, cross_product, dot, symmetric};
use crate::model::solution::Solution;

pub struct CanonicalBasis {
    /// Orthogonal under the weights, and within [-1, 1] in the rows that have any.
    pub columns: Columns,
    /// Each of those as a combination of the columns given.
    combinations: Vec<Vec<f64>>,
    /// Each one's coefficient as a combination of the coefficients of the columns given.
    coordinates: Vec<Vec<f64>>,
}

impl CanonicalBasis {
    /// None if the columns are dependent in the rows that have weight.
    pub fn new(x: &[&[f64]], weights: &[f64]) -> Option<Self> {
        let (k, mut inverse) = (x.len(), InverseFactor::default());
        let used = || (0..weights.len()).filter(|&i| weights[i] > 0.0);
        let gram = cross_product(x, weights);
        if !inverse.compute(&gram, k, 0.0) || !inverse.null.is_empty() {
            return None;
        }
        // The rows in orthonormal columns, where a row's squared length is its leverage at unit weight.
        let mut rows: Vec<Vec<f64>> =
            used().map(|i| inverse.whiten(&x.iter().map(|column| column[i]).collect::<Vec<_>>())).collect();
        let mut basis =
            Self { columns: Columns::zeros(weights.len(), k), combinations: vec![], coordinates: vec![] };
        for j in 0..k {
            let pivot = rows.iter().max_by(|a, b| dot(a, a).total_cmp(&dot(b, b)))?.clone();
            let leverage = dot(&pivot, &pivot);
            for row in &mut rows {
                let along = dot(row, &pivot) / leverage;
                add_scaled(row, -along, &pivot);
            }
            let mut combination = inverse.unwhiten(&pivot);
            basis
                .coordinates
                .push((0..k).map(|a| (0..k).map(|b| gram[symmetric(a, b)] * combination[b]).sum()).collect());
            combination.iter_mut().for_each(|multiple| *multiple /= leverage);
            add_combination(&mut basis.columns.column_mut(j)[..weights.len()], x, &combination);
            basis.combinations.push(combination);
        }
        Some(basis)
    }

    /// The coefficients in this basis that give the same predictor as `params` do in the columns given.
    pub fn coefficients(&self, params: &[f64]) -> Vec<f64> {
        self.coordinates.iter().map(|coordinate| dot(coordinate, params)).collect()
    }

    /// Takes a maximum's coefficients and information back to the columns given. False if that is singular.
    pub fn restore(&self, solution: &mut Solution) -> bool {
        let k = self.combinations.len();
        let found = std::mem::replace(&mut solution.params, vec![0.0; k]);
        for (combination, value) in self.combinations.iter().zip(found) {
            add_scaled(&mut solution.params, value, combination);
        }
        let mut products = vec![vec![0.0; k]; k];
        for (i, j) in (0..k).flat_map(|i| (0..k).map(move |j| (i, j))) {
            add_scaled(&mut products[i], solution.information[symmetric(i, j)], &self.coordinates[j]);
        }
        let entry = |(a, b): (usize, usize)| (0..k).map(|i| self.coordinates[i][a] * products[i][b]).sum();
        solution.information = (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))).map(entry).collect();
        solution.inverse.compute(&solution.information, k, 0.0) && solution.inverse.null.is_empty()
    }
}
