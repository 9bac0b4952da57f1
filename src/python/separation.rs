//! Which estimates are infinite, for a likelihood that is given by its contrasts.

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Vector, ensure, run, sized, slice};
use super::rank::null_space;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled};
use crate::model::{Contrast, Separable, Separation, flat_product, separating_direction};
use crate::threads::Job;

#[pyfunction]
pub fn separation<'py>(
    contrasts: In<'py>,
    rising: In<bool>,
    to_params: In,
) -> PyResult<(Vector<'py>, Vector<'py>)> {
    ensure(contrasts.ndim() == 2 && !contrasts.is_empty(), "contrasts must be a matrix")?;
    let (py, p, values) = (contrasts.py(), contrasts.shape()[1], slice(&contrasts)?);
    let rows = values.chunks_exact(p).zip(sized(&rising, values.len() / p)?);
    let pick = |wanted: bool| rows.clone().filter(move |row| *row.1 == wanted).map(|row| row.0);
    let rising: Vec<&[f64]> = pick(true).collect();
    // The row of zeros is there in case no contrast is fixed.
    let fixed: Vec<f64> = pick(false).flatten().copied().chain(vec![0.0; p]).collect();
    ensure(!rising.is_empty(), "no contrast rises")?;
    let to_params = sized(&to_params, p * p)?;
    let cost = (values.len() * p) as f64;
    let (divergence, direction) =
        run(py, cost, Some(1), None, |job| diverging(&rising, &fixed, to_params, job))?;
    Ok((PyArray1::from_vec(py, divergence), PyArray1::from_vec(py, direction)))
}

/// The limit of each row of `to_params` times the coefficients (0 if it stays finite), and a separating direction.
fn diverging(rising: &[&[f64]], fixed: &[f64], to_params: &[f64], job: &Job) -> Result<(Vec<f64>, Vec<f64>)> {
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
