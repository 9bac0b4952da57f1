//! Many averages at once.

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::convert::{Data, In, Out, Settings, ensure, fill, run, shaped, sized, slice};
use super::space::Space;
use crate::many::{self, Figures, Responses, SharedDesign};

/// About how many nanoseconds it takes to set up an item's search, to read a cell of its design, and to weigh a model.
const ITEM_COST: f64 = 1e4;
const CELL_COST: f64 = 1.0;
const MODEL_COST: f64 = 10.0;

/// Of an item that has its own search, and a design of so many cells.
fn cost(cells: usize, space: &Space) -> f64 {
    ITEM_COST + (CELL_COST * cells as f64 + MODEL_COST) * space.count
}

/// The fields of the Python classes `Figures` and `Dispersion`.
fn fields<'py>(py: Python<'py>, figures: Figures, space: &Space) -> PyResult<Bound<'py, PyTuple>> {
    let (fields, count, p, q) =
        (PyDict::new(py), figures.nobs.len(), space.inner.n_columns, space.inner.terms.len());
    fields.set_item("params", shaped(py, figures.params, &[count, p])?)?;
    fields.set_item("se", shaped(py, figures.se, &[count, p])?)?;
    fields.set_item("importance", shaped(py, figures.importance, &[count, q])?)?;
    fields.set_item("best", shaped(py, figures.best, &[count, q])?)?;
    fields.set_item("nobs", PyArray1::from_vec(py, figures.nobs))?;
    fields.set_item("df", PyArray1::from_vec(py, figures.df))?;
    let dispersion = figures
        .dispersion
        .map(|own| (own.excess(), own.item, own.pearson, own.df, PyArray1::from_vec(py, own.params)));
    (fields, dispersion).into_pyobject(py)
}

#[pyfunction]
pub fn average_each<'py>(
    py: Python<'py>,
    items: Vec<Data<'py>>,
    space: &Space,
    settings: Settings,
) -> PyResult<Bound<'py, PyTuple>> {
    let items = items.iter().map(Data::borrow).collect::<PyResult<Vec<_>>>()?;
    ensure(items.iter().all(|data| data.n_columns == space.inner.n_columns), "the space is for other data")?;
    let cost = items.iter().map(|data| cost(data.x.len(), space)).sum();
    let chosen = settings.for_core();
    fields(
        py,
        run(py, cost, settings.threads, None, |job| many::average_each(&items, &space.inner, chosen, job))?,
        space,
    )
}

#[pyfunction]
pub fn average_groups<'py>(
    data: Data<'py>,
    rows: In<'py, i64>,
    sizes: Vec<usize>,
    space: &Space,
    settings: Settings,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, data, chosen) = (rows.py(), data.borrow()?, settings.for_core());
    let rows: Vec<usize> = sized(&rows, sizes.iter().sum())?.iter().map(|&row| row as usize).collect();
    ensure(data.n_columns == space.inner.n_columns, "the space is for other data")?;
    ensure(rows.iter().all(|&row| row < data.n_rows()), "a row is out of range")?;
    let mut rest = &rows[..];
    let groups: Vec<&[usize]> = sizes.iter().filter_map(|&size| rest.split_off(..size)).collect();
    let cost = sizes.iter().map(|size| cost(size * data.n_columns, space)).sum();
    let average = |job: &_| many::average_groups(&data, &groups, &space.inner, chosen, job);
    fields(py, run(py, cost, settings.threads, None, average)?, space)
}

#[pyfunction]
pub fn average_responses<'py>(
    data: Data<'py>,
    responses: In<'py>,
    is_by_column: bool,
    copy: Option<Out<'py>>,
    space: &Space,
    settings: Settings,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, data, chosen) = (responses.py(), data.borrow()?, settings.for_core());
    ensure(data.n_columns == space.inner.n_columns, "the space is for other data")?;
    ensure(
        responses.ndim() == 2 && responses.shape()[usize::from(is_by_column)] == data.n_rows(),
        "responses have the wrong shape",
    )?;
    let responses =
        Responses { values: slice(&responses)?, count: responses.len() / data.n_rows(), is_by_column };
    ensure(
        copy.as_ref().is_none_or(|copy| copy.len() == responses.values.len()),
        "the copy has the wrong size",
    )?;
    let cost = responses.count as f64 * (CELL_COST * data.x.len() as f64 + MODEL_COST * space.count);
    let average = |copy: &mut [f64]| {
        run(py, cost, settings.threads, None, |job| {
            match SharedDesign::new(&data, &space.inner, chosen, job)? {
                Some(design) => design.average(&responses, copy, job),
                None => {
                    copy.copy_from_slice(&responses.values[..copy.len()]);
                    Ok(Figures::unknown(responses.count, &space.inner))
                }
            }
        })
    };
    fields(py, copy.map_or_else(|| average(&mut []), |copy| fill(&copy, average))?, space)
}
