//! A least-squares problem whose submodels have about the log-likelihoods of a model's own.

use crate::linalg::{Columns, dot, long_dot, symmetric};
use crate::simd::with_simd;

pub struct Quadratic {
    /// The packed cross-products of the working columns and then of a response.
    pub sums: Vec<f64>,
    /// With a residual sum of squares r, the log-likelihood is -n log(r) / 2 if this n is given, and else -r / 2.
    /// Both are up to a constant.
    pub profiled_n: Option<f64>,
    /// Whether that is no approximation.
    pub is_exact: bool,
}

impl Quadratic {
    /// For least squares on these columns, of which the last is the response.
    pub fn of_columns(columns: &Columns, n: f64) -> Self {
        let mut sums = Vec::new();
        with_simd!(simd => for i in 0..columns.count() {
            for j in 0..=i {
                sums.push(long_dot(simd, columns.column(i), columns.column(j)));
            }
        });
        Self { sums, profiled_n: Some(n), is_exact: true }
    }

    /// Takes -r / 2 to be the Taylor series with this `value`, `gradient` and packed `information` at `params`.
    pub fn about(
        params: &[f64],
        value: f64,
        gradient: &[f64],
        information: &[f64],
        profiled_n: Option<f64>,
    ) -> Self {
        let (p, mut sums) = (params.len(), information.to_vec());
        let product = |i: usize| (0..p).map(|j| information[symmetric(i, j)] * params[j]).sum::<f64>();
        sums.extend((0..p).map(|i| gradient[i] + product(i)));
        sums.push(dot(params, &sums[information.len()..]) + dot(params, gradient) - 2.0 * value);
        Self { sums, profiled_n, is_exact: false }
    }
}
