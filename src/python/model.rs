//! A model of one data set.

use std::sync::Arc;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::convert::{Data, In, Out, ensure, known, run, shaped, sized, slice};
use super::layout::Layout;
use crate::model::{self, Design, Estimate};
use crate::threads::Job;

/// A fit from a cold start takes about so many times as long as a warm one.
const COLD_START: f64 = 3.0;
/// About how many nanoseconds an entry of a row takes, to find the sign of that row's limit in one model.
const SIGN_COST: f64 = 1e3;

#[pyclass(frozen, module = "akaike._core")]
pub struct Model {
    pub inner: Arc<dyn model::Model>,
    /// A `Data`.
    pub data: Py<PyAny>,
}

#[pymethods]
impl Model {
    #[new]
    fn new(data: Bound<PyAny>, threads: Option<usize>) -> PyResult<Self> {
        let arrays: Data = data.extract()?;
        let rows = arrays.borrow()?;
        let inner = run(data.py(), Design::cost(&rows), threads, None, |job| model::build(&rows, job))?;
        Ok(Self { inner, data: data.unbind() })
    }

    #[getter]
    fn nobs(&self) -> u64 {
        self.inner.nobs() as u64
    }

    #[getter]
    fn layout(&self) -> Layout {
        Layout(self.inner.layout().clone())
    }

    #[getter]
    fn is_table(&self) -> bool {
        self.inner.is_table()
    }

    #[getter]
    pub fn largest_cost(&self) -> f64 {
        COLD_START * self.inner.cost(self.inner.design().n_columns as f64)
    }

    fn limit_signs<'py>(
        &self,
        factors: In<'py>,
        unbounded: In<bool>,
        rows: In,
        wanted: In<bool>,
    ) -> PyResult<Out<'py>> {
        ensure(unbounded.ndim() == 2 && rows.ndim() == 2, "unbounded and rows must be matrices")?;
        let (py, models, directions) = (factors.py(), unbounded.shape()[0], unbounded.shape()[1]);
        let (p, count, unbounded) = (self.inner.design().n_columns, rows.shape()[0], slice(&unbounded)?);
        let factors = sized(&factors, models * directions * p)?;
        let (rows, wanted) = (sized(&rows, count * p)?, sized(&wanted, models * count)?);
        let flat = |model: usize| {
            let places = (model * directions..(model + 1) * directions).filter(|&at| unbounded[at]);
            places.map(|at| &factors[at * p..][..p]).collect()
        };
        let (flat, separable): (Vec<_>, _) =
            ((0..models).map(flat).collect(), known(self.inner.separable(), "limits")?);
        let cost = models as f64 * (self.largest_cost() + SIGN_COST * rows.len() as f64);
        let signs = run(py, cost, Some(1), None, |job| separable.limit_signs(&flat, rows, wanted, job))?;
        shaped(py, signs, &[models, count])
    }

    fn deviance_explained(
        &self,
        params: In,
        auxiliary: In,
        threads: Option<usize>,
    ) -> PyResult<Option<Vec<f64>>> {
        let shares = self.map_estimates(&params, &auxiliary, threads, |estimate, job| {
            self.inner.deviance_explained(estimate, job)
        })?;
        Ok(shares.into_iter().collect())
    }

    fn derive<'py>(
        &self,
        params: In<'py>,
        auxiliary: In,
        at: In,
        threads: Option<usize>,
    ) -> PyResult<Out<'py>> {
        let at = slice(&at)?;
        let rows =
            self.map_estimates(&params, &auxiliary, threads, |estimate, _| self.inner.derive(estimate, at))?;
        shaped(params.py(), rows.concat(), &[rows.len(), rows.first().map_or(0, Vec::len)])
    }
}

impl Model {
    /// `function` of each model's row of `params` and of `auxiliary`.
    fn map_estimates<T: Send>(
        &self,
        params: &In,
        auxiliary: &In,
        threads: Option<usize>,
        function: impl Fn(&Estimate, &Job) -> T + Sync,
    ) -> PyResult<Vec<T>> {
        let (py, p, m) = (params.py(), self.inner.layout().n_coefficients(), self.inner.layout().n_auxiliary);
        let models = params.len() / p;
        let (params, auxiliary) = (sized(params, models * p)?, sized(auxiliary, models * m)?);
        run(py, models as f64 * self.inner.cost(1.0), threads, None, |job| {
            job.map(params.chunks(p), |i, params| {
                Ok(function(&Estimate { params, auxiliary: &auxiliary[i * m..][..m] }, job))
            })
        })
    }
}
