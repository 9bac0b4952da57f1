//! The quadratic programme behind Mallows and jackknife weights: of the w >= 0 with sum 1 that minimise
//! |sum w_m e_m|^2 + c . w, the one of least norm.
//!
//! One minimiser comes from the active-set method of Wolfe (1976, Mathematical Programming 11, 128-149),
//! here with a linear term. The model of least slope joins the active set, and the weights move towards the
//! minimiser on that set's affine hull, dropping each model whose weight reaches zero on the way. Other
//! minimisers use only models that tie in slope, and have the same sum w_m e_m and c . w. The shortest comes
//! from Newton's method on the dual (Mangasarian 2004, J. Optimization Theory and Applications 121, 1-18),
//! whose unknowns number only the rank of the tied models. In an orthogonal design, thousands can tie.

mod least_norm;
mod qr;
#[cfg(test)]
mod tests;
mod tolerances;
mod wolfe;

use least_norm::least_norm;
use tolerances::{LARGEST_NORM_RATIO, TIE};
use wolfe::Programme;

use crate::error::Result;
use crate::threads::Job;

/// `residuals` holds each model's e_m in turn, and `linear` is c. Unused models get exactly zero.
pub fn least_norm_minimiser(
    residuals: &[f64],
    n_models: usize,
    linear: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    if n_models == 0 {
        return Ok(Vec::new());
    }
    let programme = Programme::new(residuals, &linear[..n_models], job)?;
    let (mut weights, slopes) = programme.any_minimiser(job)?;
    let is_tied = |m: usize| weights[m] > 0.0 || slopes[m] <= TIE;
    let tied: Vec<usize> = (0..n_models)
        .filter(|&m| is_tied(m) && programme.norms[m] < LARGEST_NORM_RATIO * programme.unit)
        .collect();
    // The models in use are affinely independent, so any other minimiser needs one more.
    if tied.iter().any(|&m| weights[m] == 0.0) {
        let start: Vec<f64> = tied.iter().map(|&m| weights[m]).collect();
        let shortest = least_norm(&programme.row_space(&tied, job)?, &start, job)?;
        tied.iter().zip(shortest).for_each(|(&m, weight)| weights[m] = weight);
    }
    let total: f64 = weights.iter().sum();
    Ok(weights.iter().map(|weight| weight / total).collect())
}
