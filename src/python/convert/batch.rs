//! A batch of models, as NumPy arrays.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::shaped;
use crate::accumulate::Batch;

/// The fields of the Python class `Batch`.
pub fn batch_fields(py: Python<'_>, batch: Batch) -> PyResult<Bound<'_, PyDict>> {
    let (fields, models, p) = (PyDict::new(py), batch.loglik.len(), batch.n_columns);
    fields.set_item("included", shaped(py, batch.included, &[models, batch.n_terms])?)?;
    fields.set_item("loglik", PyArray1::from_vec(py, batch.loglik))?;
    fields.set_item("k", PyArray1::from_vec(py, batch.k))?;
    fields.set_item("score", PyArray1::from_vec(py, batch.score))?;
    fields.set_item("log_weight", PyArray1::from_vec(py, batch.log_weight))?;
    fields.set_item("df_resid", PyArray1::from_vec(py, batch.df_resid))?;
    fields.set_item("params", shaped(py, batch.params, &[models, p])?)?;
    fields.set_item("auxiliary", shaped(py, batch.auxiliary, &[models, batch.n_auxiliary])?)?;
    fields.set_item("se", shaped(py, batch.se, &[models, p])?)?;
    fields.set_item("factors", shaped(py, batch.factors, &[models, batch.n_directions, p])?)?;
    fields.set_item("unbounded", shaped(py, batch.unbounded, &[models, batch.n_directions])?)?;
    Ok(fields)
}
