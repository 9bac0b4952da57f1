//! Accumulated results, which pickle and merge.

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Out, Vector, ensure, packed, shaped, sized, slice, unpacked};
use crate::accumulate::{self, Tally};

#[pyclass(frozen, module = "akaike._core")]
pub struct Moments(pub Tally);

impl Moments {
    fn by_column<'py>(
        &self,
        py: Python<'py>,
        value: impl Fn(&accumulate::Moments, usize) -> f64,
    ) -> Vector<'py> {
        PyArray1::from_iter(py, (0..self.0.divergence.len()).map(|column| value(&self.0.moments, column)))
    }
}

#[pymethods]
impl Moments {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        unpacked(state).map(Self)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((packed(&self.0)?,))
    }

    #[staticmethod]
    fn of_models(log_weights: In, present: In<bool>, params: In, factors: In) -> PyResult<Self> {
        ensure(factors.ndim() == 3 && !params.is_empty(), "factors must have three axes")?;
        let (models, directions, p) = (factors.shape()[0], factors.shape()[1], factors.shape()[2]);
        let (log_weights, present) = (sized(&log_weights, models)?, sized(&present, models * p)?);
        let (params, factors) = (sized(&params, models * p)?, slice(&factors)?);
        let mut tally = Tally::new(p);
        for m in (0..models).filter(|&m| log_weights[m].is_finite()) {
            let factor = &factors[m * directions * p..][..directions * p];
            tally.moments.add_dense(log_weights[m], &present[m * p..][..p], &params[m * p..][..p], factor);
        }
        Ok(Self(tally))
    }

    fn merged(&self, later: &Self) -> Self {
        Self(self.0.clone().merge(later.0.clone()))
    }

    #[getter]
    fn log_total(&self) -> f64 {
        self.0.moments.log_total()
    }

    #[getter]
    fn skipped(&self) -> [(f64, Vec<usize>); 4] {
        self.0.skipped.0.clone()
    }

    #[getter]
    fn log_unconverged(&self) -> f64 {
        self.0.log_unconverged
    }

    #[getter]
    fn n_on_edge(&self) -> f64 {
        self.0.n_on_edge
    }

    #[getter]
    fn divergence(&self) -> Vec<u8> {
        self.0.divergence.clone()
    }

    #[getter]
    fn best(&self) -> Vec<usize> {
        self.0.best.1.clone()
    }

    fn mean<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_vec(py, self.0.moments.mean())
    }

    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Out<'py>> {
        shaped(py, self.0.moments.covariance(), &[self.0.divergence.len(); 2])
    }

    fn log_importance<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.by_column(py, accumulate::Moments::log_importance)
    }

    fn scaled<'py>(&self, py: Python<'py>) -> (Vector<'py>, Vector<'py>) {
        (
            self.by_column(py, |moments, j| moments.scaled(j).0),
            self.by_column(py, |moments, j| moments.scaled(j).1),
        )
    }
}
