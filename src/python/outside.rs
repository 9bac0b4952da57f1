//! Calculations for models that the core did not fit.

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Vector, ensure, known, run, sized, slice};
use crate::family::Family;
use crate::outside::{self, diverging, null_space};

/// The Python class of this name.
#[derive(FromPyObject)]
pub struct FittedMeans<'py> {
    y: In<'py>,
    mean: In<'py>,
    trials: In<'py>,
    var_weights: In<'py>,
    freq_weights: In<'py>,
}

#[pyfunction]
pub fn loglik(family: &str, fitted: FittedMeans, alpha: f64) -> PyResult<f64> {
    let (family, y) = (known(Family::named(family, "log"), "family")?, slice(&fitted.y)?);
    let fitted = outside::FittedMeans {
        y,
        means: sized(&fitted.mean, y.len())?,
        trials: sized(&fitted.trials, y.len())?,
        weights: sized(&fitted.var_weights, y.len())?,
        frequencies: sized(&fitted.freq_weights, y.len())?,
    };
    Ok(outside::loglik(family, fitted, alpha))
}

#[pyfunction]
pub fn independent_columns(x: In<'_>, intercept: Option<usize>) -> PyResult<Bound<'_, PyArray1<bool>>> {
    ensure(x.ndim() == 2 && intercept.is_none_or(|ones| ones < x.shape()[1]), "x must be a matrix")?;
    let (py, p, values) = (x.py(), x.shape()[1], slice(&x)?);
    let mut independent = vec![!values.is_empty(); p];
    if !values.is_empty() {
        let cost = (values.len() * p) as f64;
        for vector in run(py, cost, Some(1), None, |job| null_space(values, p, intercept, job))? {
            independent[vector[vector.len() - 1].0] = false;
        }
    }
    Ok(PyArray1::from_vec(py, independent))
}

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
