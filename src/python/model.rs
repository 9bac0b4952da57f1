//! A model of one data set.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use super::convert::{In, Out, ensure, known, run, shaped, sized, slice};
use super::layout::Layout;
use crate::model::{self, Design, Estimate, Kind};

/// The Python class of this name.
#[derive(FromPyObject)]
pub struct Data<'py> {
    family: PyBackedStr,
    link: PyBackedStr,
    x: In<'py>,
    intercept: Option<usize>,
    roles: BTreeMap<PyBackedStr, In<'py>>,
}

impl Data<'_> {
    pub fn borrow(&self) -> PyResult<model::Data<'_>> {
        ensure(self.x.ndim() == 2 && !self.x.is_empty(), "x must be a matrix")?;
        let (n, n_columns) = (self.x.shape()[0], self.x.shape()[1]);
        let mut roles = BTreeMap::new();
        for (name, values) in &self.roles {
            roles.insert(&**name, Cow::Borrowed(sized(values, n)?));
        }
        Ok(model::Data {
            kind: known(Kind::named(&self.family, &self.link), "family")?,
            x: slice(&self.x)?.into(),
            n_columns,
            intercept: self.intercept.filter(|&ones| ones < n_columns),
            y: known(roles.remove("y"), "response")?,
            offset: roles.remove("offset"),
            trials: roles.remove("trials"),
            var_weights: roles.remove("var_weights"),
            freq_weights: roles.remove("freq_weights"),
            roles: roles.into_iter().map(|(name, values)| (name.into(), values)).collect(),
        })
    }

    /// The `x` and `roles` of the Python class.
    pub fn fields<'py>(py: Python<'py>, data: model::Data) -> PyResult<Bound<'py, PyDict>> {
        let (fields, roles, shape) = (PyDict::new(py), PyDict::new(py), [data.n_rows(), data.n_columns]);
        let optional = [data.offset, data.trials, data.var_weights, data.freq_weights];
        let optional = ["offset", "trials", "var_weights", "freq_weights"].into_iter().zip(optional);
        let named = optional.filter_map(|(name, values)| Some((name.into(), values?)));
        for (name, values) in named.chain([("y".into(), data.y)]).chain(data.roles) {
            roles.set_item(&*name, PyArray1::from_vec(py, values.into_owned()))?;
        }
        fields.set_item("x", shaped(py, data.x.into_owned(), &shape)?)?;
        fields.set_item("roles", roles)?;
        Ok(fields)
    }
}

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
        // A fit from a cold start takes a few times as long as a warm one.
        3.0 * self.inner.cost(self.inner.design().n_columns as f64)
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
        let cost = models as f64 * (self.largest_cost() + 1e3 * rows.len() as f64);
        let signs = run(py, cost, Some(1), None, |job| separable.limit_signs(&flat, rows, wanted, job))?;
        shaped(py, signs, &[models, count])
    }

    fn deviance_explained(
        &self,
        params: In,
        auxiliary: In,
        threads: Option<usize>,
    ) -> PyResult<Option<Vec<f64>>> {
        let (py, layout) = (params.py(), self.inner.layout());
        let (p, m, models) =
            (layout.n_coefficients(), layout.n_auxiliary, params.len() / layout.n_coefficients());
        let (params, auxiliary) = (sized(&params, models * p)?, sized(&auxiliary, models * m)?);
        let shares = run(py, models as f64 * self.inner.cost(1.0), threads, None, |job| {
            job.map(params.chunks(p), |i, params| {
                Ok(self
                    .inner
                    .deviance_explained(&Estimate { params, auxiliary: &auxiliary[i * m..][..m] }, job))
            })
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
        let (py, layout, at) = (params.py(), self.inner.layout(), slice(&at)?);
        let (p, m, models) =
            (layout.n_coefficients(), layout.n_auxiliary, params.len() / layout.n_coefficients());
        let (params, auxiliary) = (sized(&params, models * p)?, sized(&auxiliary, models * m)?);
        let derive = |i: usize, params| {
            Ok(self.inner.derive(&Estimate { params, auxiliary: &auxiliary[i * m..][..m] }, at))
        };
        let cost = models as f64 * self.inner.cost(1.0);
        let figures = run(py, cost, threads, None, |job| job.map(params.chunks_exact(p), derive))?.concat();
        let count = figures.len() / models.max(1);
        shaped(py, figures, &[models, count])
    }
}
