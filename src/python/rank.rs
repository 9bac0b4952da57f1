//! The rank of a matrix, judged as that of a model's design is.

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, ensure, run, slice};
use crate::error::Result;
use crate::family::Family;
use crate::model::{Collinearity, Data, Design, Kind};
use crate::threads::Job;

/// A basis of the null space of `x`, which has `p` columns and at least one row. Each vector is a list of
/// columns and their multiples, and ends with a column that earlier ones span. The intercept counts as first.
pub fn null_space(
    x: &[f64],
    p: usize,
    intercept: Option<usize>,
    job: &Job,
) -> Result<Vec<Vec<(usize, f64)>>> {
    let data = Data {
        kind: Kind::Glm(Family::LINEAR),
        x: x.into(),
        n_columns: p,
        intercept,
        y: vec![0.0; x.len() / p].into(),
        offset: None,
        trials: None,
        var_weights: None,
        freq_weights: None,
        roles: Vec::new(),
    };
    let design = Design::new(&data, &data.y, f64::INFINITY, job)?;
    let order: Vec<usize> = intercept.into_iter().chain((0..p).filter(|&j| Some(j) != intercept)).collect();
    let mut basis = Collinearity::new(&design, &order, job).dependencies;
    job.check()?;
    // From working columns to centred ones. A column of zeros has no scale.
    for (column, multiple) in basis.iter_mut().flatten().filter(|entry| design.scaling.scale[entry.0] > 0.0) {
        *multiple *= design.scaling.scale[*column];
    }
    Ok(basis)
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
