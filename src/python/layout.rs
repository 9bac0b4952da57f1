//! The map between working coordinates and the user's.

use numpy::{PyArray1, PyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Out, Vector, ensure, fill, slice};
use crate::model;

#[pyclass(frozen, module = "akaike._core")]
pub struct Layout(pub model::Layout);

impl Layout {
    /// A copy of `values`, with `change` made along its last axis.
    fn mapped<'py>(
        &self,
        values: &In<'py>,
        change: impl Fn(&model::Layout, &mut [f64]),
    ) -> PyResult<Out<'py>> {
        let p = self.0.n_coefficients();
        ensure(p > 0 && values.shape().last() == Some(&p), "the last axis must be the coefficients")?;
        // NumPy asks for huge pages, which makes a large array much quicker to fill.
        let mapped = PyArrayDyn::zeros(values.py(), values.shape(), false);
        fill(&mapped, |mapped| {
            mapped.copy_from_slice(slice(values)?);
            mapped.chunks_exact_mut(p).for_each(|row| change(&self.0, row));
            Ok(())
        })?;
        Ok(mapped)
    }
}

#[pymethods]
impl Layout {
    #[staticmethod]
    fn shifted(origin: Vec<f64>) -> Self {
        Self(model::Layout::shifted(origin))
    }

    #[getter]
    fn intercept(&self) -> Option<usize> {
        self.0.intercept
    }

    #[getter]
    fn has_dispersion(&self) -> bool {
        self.0.has_dispersion
    }

    #[getter]
    fn unit<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.unit)
    }

    #[getter]
    fn origin<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.origin)
    }

    fn to_user<'py>(&self, params: In<'py>) -> PyResult<Out<'py>> {
        self.mapped(&params, model::Layout::to_user)
    }

    fn direction_to_user<'py>(&self, directions: In<'py>) -> PyResult<Out<'py>> {
        self.mapped(&directions, model::Layout::direction_to_user)
    }

    fn to_working<'py>(&self, rows: In<'py>) -> PyResult<Out<'py>> {
        self.mapped(&rows, model::Layout::to_working)
    }
}
