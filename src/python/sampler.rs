//! The sampled search's own calls. Rounds and traces cross as bytes, which pickle.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::convert::{known, packed, run, unpacked};
use super::moments::Moments;
use super::search::Search;
use crate::error::Error;
use crate::search::as_sampler;
use crate::search::sample::{self, CHAINS, Round, STEPS, Trace};
use crate::threads::Job;

/// The fields of the Python class of this name.
#[derive(IntoPyObject)]
struct Sampling {
    importance_errors: Vec<f64>,
    param_errors: Vec<f64>,
    share_at_limit: f64,
    n_sweeps: f64,
}

#[pyclass(frozen, module = "akaike._core")]
pub struct Sampler(Py<Search>);

impl Sampler {
    fn inner(&self) -> PyResult<&sample::Sampler> {
        known(as_sampler(&*self.0.get().inner), "sampler")
    }

    fn run<T: Send>(
        &self,
        py: Python,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&sample::Sampler, &Job) -> crate::error::Result<T> + Send,
    ) -> PyResult<T> {
        let sampler = self.inner()?;
        // However short a run should be, it can always be interrupted.
        run(py, f64::INFINITY, self.0.get().threads, progress, |job| work(sampler, job))
    }
}

#[pymethods]
impl Sampler {
    #[classattr]
    const CHAINS: usize = CHAINS;
    #[classattr]
    const STEPS: u64 = STEPS;

    #[new]
    fn new(search: Py<Search>) -> Self {
        Self(search)
    }

    fn sample(
        &self,
        py: Python,
        runner: Option<Py<PyAny>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Moments, Sampling)> {
        // The core's errors cannot hold a Python exception, so the runner's waits here.
        let raised = Mutex::new(None);
        let elsewhere = |round: &Round| {
            let call = |py: Python| -> PyResult<Vec<Trace>> {
                let parts: Vec<PyBackedBytes> =
                    known(runner.as_ref(), "runner")?.call1(py, (packed(round)?,))?.extract(py)?;
                Ok(parts.iter().map(|part| unpacked(part)).collect::<PyResult<Vec<Vec<Trace>>>>()?.concat())
            };
            Python::attach(call).map_err(|error| {
                *raised.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
                Error::Interrupted
            })
        };
        let runner = runner.is_some().then_some(&elsewhere as sample::Runner);
        let outcome = self.run(py, progress, |sampler, job| sampler.sample(runner, job).cloned());
        let outcome = raised.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(outcome, Err)?;
        let sampling = Sampling {
            importance_errors: outcome.importance_errors.clone(),
            param_errors: outcome.param_errors.clone(),
            share_at_limit: outcome.share_at_limit,
            n_sweeps: outcome.sweeps * CHAINS as f64,
        };
        Ok((Moments(outcome.tally.clone()), sampling))
    }

    fn run_chains(&self, py: Python, round: &[u8], start: usize, stop: usize) -> PyResult<Vec<u8>> {
        let round: Round = unpacked(round)?;
        packed(&self.run(py, None, |sampler, job| sampler.run_chains(&round, start..stop.min(CHAINS), job))?)
    }

    fn log_total(&self, py: Python) -> PyResult<f64> {
        self.run(py, None, |sampler, job| sampler.log_total(job))
    }
}
