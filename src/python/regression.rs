//! A regression's data, and searches over its candidates.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::convert::{self, CriterionTuple, In, Out, ensure, optional, run, shaped, sized, slice};
use super::moments::Moments;
use super::space::Space;
use crate::space::Shard;
use crate::walk::{self, Batch, SubsetQr, largest_dispersion};

/// `Sample` in the Python layer.
#[derive(FromPyObject)]
pub struct Sample<'py>(
    String,
    String,
    bool,
    In<'py>,
    In<'py>,
    Option<In<'py>>,
    Option<In<'py>>,
    Option<In<'py>>,
    Option<In<'py>>,
);

impl Sample<'_> {
    pub fn borrow(&self) -> PyResult<walk::Sample<'_>> {
        let Self(family, link, intercept, x, y, offset, trials, var_weights, freq_weights) = self;
        ensure(x.ndim() == 2 && !x.is_empty(), "x must be a matrix")?;
        let (n, n_columns) = (x.shape()[0], x.shape()[1]);
        let by_row = |values| PyResult::Ok(optional(values, n)?.map(Cow::Borrowed));
        Ok(walk::Sample {
            family: convert::family(family, link)?,
            x: slice(x)?.into(),
            n_columns,
            intercept: *intercept,
            y: sized(y, n)?.into(),
            offset: by_row(offset)?,
            trials: by_row(trials)?,
            var_weights: by_row(var_weights)?,
            freq_weights: by_row(freq_weights)?,
        })
    }
}

#[pyclass(frozen, module = "akaike._core")]
pub struct Regression(Arc<walk::Regression>);

#[pymethods]
impl Regression {
    #[new]
    fn new(py: Python, sample: Sample, threads: Option<usize>) -> PyResult<Self> {
        let sample = sample.borrow()?;
        let data = run(py, walk::Regression::cost(&sample), threads, None, |job| {
            walk::Regression::new(&sample, job)
        })?;
        Ok(Self(Arc::new(data)))
    }

    #[getter]
    fn nobs(&self) -> u64 {
        self.0.n as u64
    }

    fn coordinates<'py>(&self, py: Python<'py>) -> [Bound<'py, PyArray1<f64>>; 3] {
        let (data, columns) = (&self.0, 0..self.0.n_columns);
        [
            PyArray1::from_slice(py, &data.scaling.center[columns.clone()]),
            PyArray1::from_iter(py, columns.clone().map(|j| data.unit(j))),
            PyArray1::from_iter(py, columns.map(|j| if j == 0 { data.response_scale().0 } else { 0.0 })),
        ]
    }

    fn full_average<'py>(&self, py: Python<'py>, moments: &Moments) -> Bound<'py, PyArray1<f64>> {
        let mut params = moments.0.moments.mean();
        self.0.to_user(&mut params);
        PyArray1::from_vec(py, params)
    }

    fn costs(&self, space: &Space) -> (f64, f64) {
        (
            walk::Search::cost(&self.0, &space.inner, space.count, space.inner.free_tail()),
            walk::Search::model_cost(&self.0, &space.inner),
        )
    }

    fn dependencies(&self, py: Python) -> PyResult<Vec<Vec<usize>>> {
        let profile = run(py, self.largest_cost(), Some(1), None, |job| Ok(SubsetQr::profile(&self.0, job)))?;
        let predictors = |entries: Vec<(usize, f64)>| {
            entries.into_iter().map(|entry| entry.0).filter(|&j| j > 0 || !self.0.intercept).collect()
        };
        Ok(profile.dependencies.into_iter().map(predictors).collect())
    }

    #[getter]
    fn is_table(&self) -> bool {
        self.0.is_table
    }

    #[getter]
    fn largest_cost(&self) -> f64 {
        let rows = self.0.rows.as_ref().map_or(0, |rows| 3 * rows.len) + self.0.reduced.stride;
        rows as f64 * (10.0 + 0.3 * (self.0.n_columns as f64).powi(2))
    }

    fn estimate_c_hat(&self, py: Python) -> PyResult<Option<f64>> {
        let found = run(py, self.largest_cost(), Some(1), None, |job| Ok(largest_dispersion(&self.0, job)))?;
        Ok(found.map(|dispersion| dispersion.c_hat()))
    }

    fn limit_signs<'py>(
        &self,
        py: Python<'py>,
        factors: In,
        unbounded: In<bool>,
        rows: In,
        wanted: In<bool>,
    ) -> PyResult<Out<'py>> {
        ensure(unbounded.ndim() == 2 && rows.ndim() == 2, "unbounded and rows must be matrices")?;
        let (models, directions) = (unbounded.shape()[0], unbounded.shape()[1]);
        let (p, count, unbounded) = (self.0.n_columns, rows.shape()[0], slice(&unbounded)?);
        let factors = sized(&factors, models * directions * p)?;
        let (rows, wanted) = (sized(&rows, count * p)?, sized(&wanted, models * count)?);
        let flat = |model: usize| {
            let places = (model * directions..(model + 1) * directions).filter(|&at| unbounded[at]);
            places.map(|at| &factors[at * p..][..p]).collect()
        };
        let flat: Vec<_> = (0..models).map(flat).collect();
        let cost = models as f64 * (self.largest_cost() + 1e3 * rows.len() as f64);
        let signs = run(py, cost, Some(1), None, |job| walk::limit_signs(&self.0, &flat, rows, wanted, job))?;
        shaped(py, signs, &[models, count])
    }
}

#[pyclass(frozen, get_all, module = "akaike._core")]
pub struct Dispersion {
    pearson: f64,
    df: f64,
    alpha: f64,
}

#[pyclass(frozen, module = "akaike._core")]
pub struct Shards(Vec<Shard>);

#[pymethods]
impl Shards {
    fn __len__(&self) -> usize {
        self.0.len()
    }
}

#[pyclass(frozen, module = "akaike._core")]
pub struct Search {
    inner: walk::Search,
    /// In nanoseconds: one model on its own, all the models so, and the model with every term.
    model_cost: f64,
    slow_cost: f64,
    largest_cost: f64,
    threads: Option<usize>,
}

fn batch_fields(py: Python<'_>, batch: Batch) -> PyResult<Bound<'_, PyTuple>> {
    let (models, p, directions) = (batch.figures[0].len(), batch.n_columns, batch.n_directions);
    let [loglik, k, score, log_weight, df] = batch.figures.map(|figure| PyArray1::from_vec(py, figure));
    let included = shaped(py, batch.included, &[models, batch.n_terms])?;
    let (params, se) = (shaped(py, batch.params, &[models, p])?, shaped(py, batch.se, &[models, p])?);
    let factors = shaped(py, batch.factors, &[models, directions, p])?;
    let unbounded = shaped(py, batch.unbounded, &[models, directions])?;
    (included, loglik, k, score, log_weight, df, params, se, factors, unbounded).into_pyobject(py)
}

#[pymethods]
impl Search {
    #[new]
    fn new(
        py: Python,
        data: &Regression,
        space: &Space,
        criterion: CriterionTuple,
        prune: bool,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        ensure(data.0.n_columns == space.inner.n_columns, "the space is for other data")?;
        let ((cost, model_cost), criterion) = (data.costs(space), convert::criterion(criterion));
        let (slow_cost, largest_cost) = (model_cost * space.count, data.largest_cost());
        // A likelihood that is not concave has its candidates fitted now.
        let (planning, planners) = match data.0.family.is_concave() {
            true => (largest_cost + cost.min(100.0 * model_cost), Some(1)),
            false => (cost, threads),
        };
        let plan = |job: &_| walk::Search::new(data.0.clone(), &space.inner, criterion, prune, job);
        Ok(Self {
            inner: run(py, planning, planners, None, plan)?,
            model_cost,
            slow_cost,
            largest_cost,
            threads,
        })
    }

    #[getter]
    fn cost(&self) -> f64 {
        self.inner.cost
    }

    #[getter]
    fn n_shards(&self) -> usize {
        self.inner.shards.len()
    }

    #[getter]
    fn is_fitted(&self) -> bool {
        self.inner.maxima.is_some()
    }

    fn is_saturated(&self, moments: &Moments) -> PyResult<bool> {
        Ok(self.inner.is_saturated(&moments.0)?)
    }

    fn dispersion(&self, py: Python) -> PyResult<Option<Dispersion>> {
        let found = run(py, self.largest_cost, Some(1), None, |job| Ok(self.inner.dispersion(job)))?;
        Ok(found.map(|walk::Dispersion { pearson, df, alpha }| Dispersion { pearson, df, alpha }))
    }

    fn means<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
        let means = run(py, self.largest_cost, Some(1), None, |job| Ok(self.inner.means(job)))?;
        Ok(means.map(|means| PyArray1::from_vec(py, means)))
    }

    fn average(
        &self,
        py: Python,
        start: usize,
        stop: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Moments> {
        ensure(start < stop && stop <= self.n_shards(), "no such shards")?;
        let threads = if stop - start == 1 { Some(1) } else { self.threads };
        run(py, self.inner.cost, threads, progress, |job| {
            self.inner.average(start..stop, job, || job.advance(1))
        })
        .map(Moments)
    }

    fn best<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyTuple>> {
        batch_fields(py, run(py, self.slow_cost, self.threads, None, |job| self.inner.best(count, job))?)
    }

    fn model<'py>(&self, py: Python<'py>, included: Vec<bool>) -> PyResult<Bound<'py, PyTuple>> {
        batch_fields(py, run(py, self.largest_cost, Some(1), None, |job| self.inner.model(&included, job))?)
    }

    fn largest<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyTuple>, Out<'py>)> {
        let batch = run(py, self.largest_cost, Some(1), None, |job| self.inner.largest(job))?;
        let dependencies = if batch.params.is_empty() { &[] } else { &self.inner.dependencies[..] };
        let (count, p) = (dependencies.len(), self.inner.data.n_columns);
        let mut null_space = vec![0.0; count * p];
        for (row, entries) in null_space.chunks_exact_mut(p).zip(dependencies) {
            entries.iter().for_each(|&(column, multiple)| row[column] = multiple);
        }
        Ok((batch_fields(py, batch)?, shaped(py, null_space, &[count, p])?))
    }

    fn batches(&self, py: Python, size: f64, most: usize) -> PyResult<Shards> {
        run(py, 10.0 * self.slow_cost / size, Some(1), None, |job| self.inner.batches(size, most, job))
            .map(Shards)
    }

    fn collect<'py>(
        &self,
        py: Python<'py>,
        shards: &Shards,
        start: usize,
        stop: usize,
        factors: bool,
    ) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let shards = shards.0.get(start..stop.min(shards.0.len())).unwrap_or_default();
        let cost = self.model_cost * shards.iter().map(|shard| shard.count).sum::<f64>();
        let threads = if shards.len() == 1 { Some(1) } else { self.threads };
        let collect = |job: &crate::threads::Job| {
            job.map(shards.iter(), |_, shard| self.inner.collect(shard, factors, job))
        };
        run(py, cost, threads, None, collect)?.into_iter().map(|batch| batch_fields(py, batch)).collect()
    }
}
