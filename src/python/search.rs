//! Searches over a model's candidates.

use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{
    Data, In, NamedCriterion, Out, Settings, Vector, batch_fields, ensure, run, shaped, sized, slice,
};
use super::model::Model;
use super::moments::Moments;
use super::space::Space;
use crate::model::{Combinations, Design, Detail};
use crate::search::{self, Method};
use crate::threads::Job;

/// About how many nanoseconds the lanes take for one figure of one model.
const FIGURE_COST: f64 = 1.5;
/// Planning a walk, or bounding one of its shards, takes about so many fits.
const PLANNING_FITS: f64 = 10.0;
/// A sandwich's meat takes about so many times as long as reducing the design.
const MEAT_PASSES: f64 = 3.0;
/// Most models are taken a subtree at a time if the walk costs less than this share of fitting each.
const SUBTREE_COST_SHARE: f64 = 0.5;

#[pyclass(frozen, module = "akaike._core")]
pub struct Search {
    pub inner: Arc<dyn search::Search>,
    pub model: Py<Model>,
    /// As the user gave them, but with the method that was chosen.
    pub settings: search::Settings,
    pub threads: Option<usize>,
}

impl Search {
    fn with(&self, py: Python, inner: Arc<dyn search::Search>) -> Self {
        Self { inner, model: self.model.clone_ref(py), settings: self.settings, threads: self.threads }
    }

    /// About how many nanoseconds it takes to fit every candidate on its own.
    fn separate_cost(&self) -> f64 {
        self.inner.problem().n_models * self.model_cost()
    }
}

#[pymethods]
impl Search {
    #[new]
    fn new(py: Python, model: Py<Model>, space: &Space, settings: Settings) -> PyResult<Self> {
        let (fitted, threads, mut settings) = (model.get(), settings.threads, settings.for_core());
        ensure(fitted.inner.design().n_columns == space.inner.n_columns, "the space is for other data")?;
        let needs_rows = settings.optimal.is_some() || settings.covariance.is_some();
        let arrays: Option<Data> = needs_rows.then(|| fitted.data.extract(py)).transpose()?;
        let data = arrays.as_ref().map(Data::borrow).transpose()?;
        let (cost, largest) = (
            search::walk_cost(&*fitted.inner, &space.inner, space.count, space.inner.n_free_terms()),
            fitted.largest_cost(),
        );
        // Planning takes a few fits, unless it fits every candidate.
        let (planning, planners) = match &data {
            // The meat takes a pass over the rows, and a search for the best model if the largest is of no use.
            Some(data) if settings.optimal.is_none() => {
                (cost + largest + MEAT_PASSES * Design::cost(data), threads)
            }
            Some(data) => (cost + space.count * data.x.len() as f64, Some(1)),
            None if fitted.inner.bounds_submodels() => (largest + cost.min(PLANNING_FITS * largest), Some(1)),
            None => (cost, threads),
        };
        let plan = |job: &_| search::plan(fitted.inner.clone(), data.as_ref(), &space.inner, settings, job);
        let inner = run(py, planning, planners, None, plan)?;
        settings.method = if inner.is_exact() { Method::Exact } else { Method::Sample };
        Ok(Self { inner, model, settings, threads })
    }

    #[getter]
    fn c_hat(&self) -> Option<f64> {
        self.inner.problem().scorer.criterion.c_hat
    }

    #[getter]
    fn cost(&self) -> f64 {
        self.inner.cost()
    }

    #[getter]
    fn model_cost(&self) -> f64 {
        self.inner.problem().model_cost() * self.inner.problem().slowdown()
    }

    #[getter]
    fn is_exact(&self) -> bool {
        self.inner.is_exact()
    }

    #[getter]
    fn n_shards(&self) -> usize {
        self.inner.n_shards()
    }

    #[getter]
    fn n_visited(&self) -> f64 {
        (0..self.n_shards()).map(|shard| self.inner.n_models(shard)).sum()
    }

    #[getter]
    fn has_every_fit(&self) -> bool {
        self.settings.optimal.is_some() || self.inner.problem().fitters.has_every_fit()
    }

    #[getter]
    fn takes_subtrees(&self) -> bool {
        let problem = self.inner.problem();
        let is_walk =
            self.is_exact() && self.settings.optimal.is_none() && problem.space.rules.listed.is_none();
        is_walk && problem.model.takes_subtrees() && self.cost() < SUBTREE_COST_SHARE * self.separate_cost()
    }

    #[getter]
    fn dependencies(&self) -> Vec<Vec<usize>> {
        let (problem, intercept) = (self.inner.problem(), self.model.get().inner.layout().intercept);
        let predictors = |entries: &Vec<(usize, f64)>| {
            entries.iter().map(|entry| entry.0).filter(|&column| Some(column) != intercept).collect()
        };
        problem.collinearity.dependencies.iter().map(predictors).collect()
    }

    fn is_saturated(&self, moments: &Moments) -> bool {
        self.settings.optimal.is_none() && self.inner.problem().is_saturated(&moments.0)
    }

    fn pearson_dispersion(&self, py: Python) -> PyResult<Option<(f64, f64)>> {
        run(py, self.model.get().largest_cost(), Some(1), None, |job| {
            Ok(self.inner.problem().pearson_dispersion(job))
        })
    }

    fn average(
        &self,
        py: Python,
        start: usize,
        stop: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Moments> {
        ensure(start < stop && stop <= self.n_shards(), "no such shards")?;
        let threads = if stop - start == 1 && self.is_exact() { Some(1) } else { self.threads };
        run(py, self.cost(), threads, progress, |job| {
            self.inner.average(start..stop, job, &|| job.advance(1))
        })
        .map(Moments)
    }

    fn best<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        batch_fields(
            py,
            run(py, self.separate_cost(), self.threads, progress, |job| self.inner.best(count, job))?,
        )
    }

    fn union<'py>(
        &self,
        py: Python<'py>,
        included: Vec<bool>,
        restricted: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let problem = self.inner.problem();
        ensure(included.len() == problem.space.terms.len(), "included has the wrong size")?;
        let fit = |job: &_| match restricted || included.contains(&false) {
            true => Ok(problem.union(&problem.space.depths(&included), restricted, job)),
            false => Ok(problem.largest(job)),
        };
        let union = match run(py, self.model.get().largest_cost(), Some(1), None, fit)? {
            Ok(union) => union,
            Err(reason) => return Ok(reason.describe().into_pyobject(py)?.into_any()),
        };
        let (count, p) = (union.aliases.len(), problem.space.n_columns);
        let mut aliases = vec![0.0; count * p];
        for (row, entries) in aliases.chunks_exact_mut(p).zip(&union.aliases) {
            entries.iter().for_each(|&(column, multiple)| row[column] = multiple);
        }
        let aliases: Out = shaped(py, aliases, &[count, p])?;
        let k = union.fit.n_directions;
        let count = union.covariance_slopes.len() / (k * k).max(1);
        let slopes: Out = shaped(py, union.covariance_slopes, &[count, k, k])?;
        Ok((batch_fields(py, union.fit)?, aliases, slopes).into_pyobject(py)?.into_any())
    }

    fn rescored(&self, py: Python, criterion: NamedCriterion) -> PyResult<Self> {
        let search =
            run(py, 0.0, Some(1), None, |job| search::rescored(&*self.inner, (&criterion).into(), job))?;
        Ok(self.with(py, search))
    }

    fn root_sample(
        &self,
        py: Python,
        criterion: NamedCriterion,
        by_term: bool,
        most_cost: f64,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let sample =
            |job: &_| search::root_sample(&*self.inner, (&criterion).into(), by_term, most_cost, job);
        // The sample takes two walks.
        Ok(self.with(py, run(py, 2.0 * self.separate_cost(), self.threads, progress, sample)?))
    }

    fn restricted(&self, included: In<bool>, log_weights: In) -> PyResult<Self> {
        let (py, q, log_weights) =
            (included.py(), self.inner.problem().space.terms.len(), slice(&log_weights)?);
        let included = sized(&included, log_weights.len() * q)?;
        let models =
            log_weights.iter().enumerate().map(|(i, &log_weight)| (&included[i * q..][..q], log_weight));
        Ok(self.with(py, search::restricted(&*self.inner, models)))
    }

    fn null_loglik(&self, py: Python) -> PyResult<f64> {
        run(py, self.model_cost(), Some(1), None, |job| Ok(self.inner.problem().null_loglik(job)))
    }

    fn divided(&self, py: Python, size: f64, most: usize) -> PyResult<Self> {
        let search = run(py, PLANNING_FITS * self.separate_cost() / size, Some(1), None, |job| {
            self.inner.divided(size, most, job)
        })?;
        Ok(self.with(py, search))
    }

    fn collect<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        stop: usize,
        factors: bool,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let shards = start..stop.min(self.n_shards());
        let cost = self.model_cost() * shards.clone().map(|shard| self.inner.n_models(shard)).sum::<f64>();
        let threads = if shards.len() == 1 { Some(1) } else { self.threads };
        let collect = |job: &Job| job.map(shards, |_, shard| self.inner.collect(shard, factors, job));
        run(py, cost, threads, None, collect)?.into_iter().map(|batch| batch_fields(py, batch)).collect()
    }

    fn combine<'py>(
        &self,
        start: usize,
        stop: usize,
        rows: In<'py>,
        offsets: In<'py>,
        detail: usize,
    ) -> PyResult<Vec<(Vector<'py>, Out<'py>)>> {
        let (py, p, shards) =
            (rows.py(), self.inner.problem().space.n_columns, start..stop.min(self.n_shards()));
        ensure(self.inner.problem().model.takes_subtrees() && p > 0, "only linear models give combinations")?;
        let detail = [Detail::Values, Detail::Errors, Detail::Correlations][detail.min(2)];
        let has_sandwich = self.inner.problem().sandwich.is_some();
        ensure(detail == Detail::Values || !has_sandwich, "combinations come without sandwich errors")?;
        let wanted = Combinations::new(sized(&rows, offsets.len() * p)?, p, slice(&offsets)?, detail);
        let models: f64 = shards.clone().map(|shard| self.inner.n_models(shard)).sum();
        let cost = models * FIGURE_COST * wanted.n_rows() as f64;
        let threads = if shards.len() == 1 { Some(1) } else { self.threads };
        let combine = |job: &Job| job.map(shards, |_, shard| self.inner.combine(shard, &wanted, job));
        let arrays = |(log_weights, figures): (Vec<f64>, _)| {
            let figures = shaped(py, figures, &[wanted.n_rows(), log_weights.len()])?;
            Ok((PyArray1::from_vec(py, log_weights), figures))
        };
        run(py, cost, threads, None, combine)?.into_iter().map(arrays).collect()
    }
}
