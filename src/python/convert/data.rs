//! A data set, from Python's arrays and back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use super::arrays::{In, shaped, sized, slice};
use super::errors::{ensure, known};
use crate::model::{self, Kind};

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
