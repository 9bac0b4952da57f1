//! An information criterion, from its name in Python.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::criterion::{Criterion, Penalty};

#[derive(FromPyObject)]
pub struct NamedCriterion {
    pub name: PyBackedStr,
    penalty: f64,
    c_hat: Option<f64>,
}

impl From<&NamedCriterion> for Criterion {
    fn from(named: &NamedCriterion) -> Self {
        let penalty = match &*named.name {
            "aicc" => Penalty::Aicc,
            "bic" => Penalty::Bic,
            "hqic" => Penalty::Hqic,
            _ => Penalty::Fixed(named.penalty),
        };
        Self { penalty, c_hat: named.c_hat }
    }
}
