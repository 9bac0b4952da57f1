//! Resampled data sets, and the bootstrap over them.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Data, In, Out, known, optional, run, shaped, sized};
use super::search::Search;
use super::space::Space;
use super::threads::default_threads;
use crate::model::Design;
use crate::resample::{self, Bootstrap, Means, Refits, Scheme};
use crate::search::{self, Optimal, Settings};

/// For a replicate's sampled search. Its error is then small beside the spread between replicates.
const REPLICATE_TOLERANCE: f64 = 0.03;
/// The values that one call of a Python function gives, so that they stay in the cache, and its fewest models.
const VALUES_PER_CALL: usize = 1 << 16;
const LEAST_MODELS_PER_CALL: usize = 8;
/// Each thread fits so many batches between the calls, which evens out their times.
const BATCHES_PER_THREAD: usize = 4;

#[pyclass(frozen, module = "akaike._core")]
pub struct Resampler {
    inner: resample::Resampler,
    /// Of the original data.
    search: Arc<dyn search::Search>,
    settings: Settings,
    /// In nanoseconds, for one replicate.
    #[pyo3(get)]
    cost: f64,
}

#[pymethods]
impl Resampler {
    #[new]
    #[pyo3(signature = (search, *, kind, groups, params, seed))]
    fn new(
        py: Python,
        search: &Search,
        kind: &str,
        groups: Option<In<usize>>,
        params: Option<Vec<f64>>,
        seed: [u8; 32],
    ) -> PyResult<Self> {
        let (model, problem) = (search.model.get(), search.inner.problem());
        let arrays: Data = model.data.extract(py)?;
        let data = arrays.borrow()?;
        let groups = optional(&groups, data.n_rows())?.map(<[usize]>::to_vec);
        let schemes = [
            ("pairs", Scheme::Pairs),
            ("parametric", Scheme::Parametric),
            ("residual", Scheme::Residual),
            ("wild", Scheme::Wild),
        ];
        let (_, scheme) = known(schemes.into_iter().find(|entry| entry.0 == kind), "scheme")?;
        let prepare = |job: &_| {
            let mut inner =
                resample::Resampler::new(problem, &data, scheme, groups, params.as_deref(), seed, job)?;
            // The jackknife leaves out single rows.
            if search.settings.optimal != Some(Optimal::Jackknife) {
                inner.condense(job)?;
            }
            Ok(inner)
        };
        let inner = run(py, model.largest_cost() + Design::cost(&data), Some(1), None, prepare)?;
        // A replicate gives estimates alone, and so needs no sandwich.
        let mut settings = Settings { covariance: None, ..search.settings };
        let mut cost = search.inner.cost() / if search.inner.is_exact() { problem.slowdown() } else { 1.0 };
        if !search.inner.is_exact() {
            let tolerance = settings.sampling.tolerance.max(REPLICATE_TOLERANCE);
            cost *= (std::mem::replace(&mut settings.sampling.tolerance, tolerance) / tolerance).powi(2);
        }
        Ok(Self { settings, cost: cost + inner.cost(), search: search.inner.clone(), inner })
    }

    fn draw<'py>(&self, py: Python<'py>, replicate: usize) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.inner.draw(replicate).map(|data| Data::fields(py, data)).transpose()
    }

    #[pyo3(signature = (space, span, *, n_impossible, log_tolerated, threads, progress))]
    fn bootstrap<'py>(
        &self,
        space: &Bound<'py, Space>,
        span: (usize, usize),
        n_impossible: f64,
        log_tolerated: f64,
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Out<'py>, Out<'py, bool>)> {
        let (py, space, span) = (space.py(), &space.get().inner, span.0..span.1);
        let bootstrap =
            Bootstrap { resampler: &self.inner, space, settings: self.settings, n_impossible, log_tolerated };
        let replicates =
            run(py, self.cost * span.len() as f64, threads, progress, |job| bootstrap.run(span, job))?;
        let (count, p, q) = (replicates.len(), space.n_columns, space.terms.len());
        let (mut figures, mut best) = (Vec::with_capacity(count * 3 * p), vec![false; count * q]);
        for (i, replicate) in replicates.into_iter().enumerate() {
            if let Some(replicate) = replicate {
                figures.extend([replicate.params, replicate.scaled, replicate.importance].iter().flatten());
                replicate.best.iter().for_each(|id| best[i * q + id] = true);
            }
            figures.resize((i + 1) * 3 * p, f64::NAN);
        }
        Ok((shaped(py, figures, &[count, 3, p])?, shaped(py, best, &[count, q])?))
    }

    fn means<'py>(
        &self,
        space: &Bound<'py, Space>,
        replicates: Vec<usize>,
        function: &Bound<'py, PyAny>,
        size: usize,
        threads: Option<usize>,
        progress: &Bound<'py, PyAny>,
    ) -> PyResult<Out<'py>> {
        let (py, space, threads) = (space.py(), &space.get().inner, threads.unwrap_or_else(default_threads));
        let (p, q, step) =
            (space.n_columns, space.terms.len(), (VALUES_PER_CALL / size.max(1)).max(LEAST_MODELS_PER_CALL));
        let mut refits = Refits::new(&self.inner, &*self.search, space, self.settings, &replicates);
        let (mut means, cost) = (Means::new(replicates.len(), size), self.cost * replicates.len() as f64);
        loop {
            let batches =
                run(py, cost, Some(threads), None, |job| refits.next(BATCHES_PER_THREAD * threads, job))?;
            if batches.is_empty() {
                return shaped(py, means.finish(), &[replicates.len(), size]);
            }
            for models in batches {
                for first in (0..models.owners.len()).step_by(step) {
                    let end = models.owners.len().min(first + step);
                    let params = shaped(py, models.params[first * p..end * p].to_vec(), &[end - first, p])?;
                    let included =
                        shaped(py, models.included[first * q..end * q].to_vec(), &[end - first, q])?;
                    let values: In = function.call1((params, included))?.extract()?;
                    means.add(&models, first..end, sized(&values, (end - first) * size)?);
                    progress.call1((models.owners[end - 1],))?;
                }
            }
        }
    }
}
