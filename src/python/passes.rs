//! Kernels for the passes over the models that follow a fit.

use numpy::{PyArray1, PyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Out, Vector, ensure, fill, run, sized, slice};
use super::space::Space;
use crate::intervals;
use crate::model::linear::limit_law::LimitLaw;

/// Nanoseconds for an entry of a factor and one combination, and for a model and one draw.
const PRODUCT_COST: f64 = 0.05;
const SHORTFALL_COST: f64 = 0.1;

#[pyfunction]
pub fn combination_errors<'py>(
    factors: In<'py>,
    rows: In<'py>,
    threads: Option<usize>,
) -> PyResult<Out<'py>> {
    let (py, shapes) = (rows.py(), [factors.shape(), rows.shape()].concat());
    ensure(factors.ndim() == 3 && shapes.len() == 5 && shapes[2] == shapes[4], "the shapes do not match")?;
    let out = PyArrayDyn::zeros(py, &[shapes[0], shapes[3]][..], false);
    if !shapes.contains(&0) {
        let (factors, rows, shape) = (slice(&factors)?, slice(&rows)?, [shapes[1], shapes[2]]);
        let cost = PRODUCT_COST * factors.len() as f64 * shapes[3] as f64;
        fill(&out, |out| {
            run(py, cost, threads, None, |job| intervals::combination_errors(factors, shape, rows, out, job))
        })?;
    }
    Ok(out)
}

#[pyfunction]
pub fn shortfalls<'py>(
    space: &Space,
    root: In<'py>,
    per_column: f64,
    chosen: Vec<bool>,
    level: f64,
    draws: In<'py>,
    threads: Option<usize>,
) -> PyResult<Vector<'py>> {
    let (py, p, terms) = (root.py(), space.inner.n_columns, &space.inner.terms);
    ensure(p > 0 && draws.shape().get(1) == Some(&p), "draws have the wrong shape")?;
    ensure(chosen.len() == terms.len(), "chosen has the wrong size")?;
    let law = LimitLaw { space: &space.inner, root: sized(&root, p * p)?, per_column };
    let (draws, chosen): (_, Vec<bool>) =
        (slice(&draws)?, terms.iter().map(|term| chosen[term.id]).collect());
    let cost = (draws.len() / p) as f64 * SHORTFALL_COST * (space.count + (p * p * p) as f64);
    let shortfalls = run(py, cost, threads, None, |job| law.shortfalls(&chosen, level, draws, job))?;
    Ok(PyArray1::from_vec(py, shortfalls))
}
