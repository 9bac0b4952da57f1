//! A search's settings, from their names in Python.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::criterion::NamedCriterion;
use crate::model::Covariance;
use crate::search::sample::Sampling;
use crate::search::{self, Method, Optimal};

/// The Python class of this name.
#[derive(FromPyObject)]
pub struct Settings {
    criterion: NamedCriterion,
    estimate_c_hat: bool,
    cov_type: PyBackedStr,
    maxlags: usize,
    leaves_out_clusters: bool,
    prune: bool,
    search: PyBackedStr,
    tolerance: f64,
    seed: u64,
    most_cost: f64,
    pub threads: Option<usize>,
}

impl Settings {
    pub fn for_core(&self) -> search::Settings {
        let Self { estimate_c_hat, prune, tolerance, seed, most_cost, .. } = *self;
        let optimal = match &*self.criterion.name {
            "mallows" => Some(Optimal::Mallows),
            "jackknife" => Some(Optimal::Jackknife),
            _ => None,
        };
        let method = match &*self.search {
            "exact" => Method::Exact,
            "sample" => Method::Sample,
            _ => Method::Auto,
        };
        let covariance = match &*self.cov_type {
            "HC0" => Some(Covariance::Hc0),
            "HC1" => Some(Covariance::Hc1),
            "HC3" => Some(Covariance::Hc3),
            "cluster" if self.leaves_out_clusters => Some(Covariance::Jackknife),
            "cluster" => Some(Covariance::Cluster),
            "HAC" => Some(Covariance::Hac { lags: self.maxlags }),
            _ => None,
        };
        let (criterion, sampling) = ((&self.criterion).into(), Sampling { tolerance, seed });
        search::Settings {
            criterion,
            estimate_c_hat,
            optimal,
            covariance,
            prune,
            method,
            sampling,
            most_cost,
        }
    }
}
