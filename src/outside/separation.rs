//! Which estimates are infinite, for a likelihood that is given by its contrasts.

use super::rank::null_space;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled};
use crate::model::{Contrast, Separable, Separation, flat_product, separating_direction};
use crate::threads::Job;

/// The limit of each row of `to_params` times the coefficients (0 if it stays finite), and a separating direction.
///
/// The likelihood rises with each of the `rising` contrasts of the coefficients, and falls if a `fixed` one moves far.
pub fn diverging(
    rising: &[&[f64]],
    fixed: &[f64],
    to_params: &[f64],
    job: &Job,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let p = rising[0].len();
    let dense = |vector: Vec<(usize, f64)>| {
        let mut direction = vec![0.0; p];
        vector.into_iter().for_each(|(column, multiple)| direction[column] = multiple);
        direction
    };
    let flat: Vec<Vec<f64>> = null_space(fixed, p, None, job)?.into_iter().map(dense).collect();
    let (mut divergence, mut direction) = (vec![0.0; p], vec![0.0; p]);
    if flat.is_empty() {
        return Ok((divergence, direction));
    }

    let mut x = Columns::zeros(rising.len(), p);
    (0..p).for_each(|j| x.column_mut(j).iter_mut().zip(rising).for_each(|(slot, row)| *slot = row[j]));
    let contrasts = (0..rising.len()).map(|i| Contrast { high: Some(i), low: None }).collect();
    let (separable, columns) = (Separable { x: &x, contrasts }, Vec::from_iter(0..p));
    let mut separation = Separation::new(&separable, &columns, flat.iter().map(Vec::as_slice));
    for (j, limit) in divergence.iter_mut().enumerate() {
        job.check()?;
        *limit = match separation.monotonicity(|column| to_params[j * p + column]) {
            (true, true) => 0.0,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            (false, false) => f64::NAN,
        };
    }

    if divergence.iter().any(|&limit| limit != 0.0) {
        let on_flat = |row: &&[f64]| {
            flat.iter().map(|flat| flat_product(flat.iter().zip(*row).map(|(a, b)| a * b))).collect()
        };
        let (multiples, _) = separating_direction(rising.iter().map(on_flat).collect());
        flat.iter().zip(multiples).for_each(|(flat, multiple)| add_scaled(&mut direction, multiple, flat));
    }
    Ok((divergence, direction))
}
