//! Resampled data sets, and the bootstrap over them.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Out, ensure, known, run, shaped};
use super::model::Data;
use super::search::Search;
use super::space::Space;
use crate::model::Design;
use crate::resample::{self, Bootstrap, Scheme};
use crate::search::Settings;

/// For a replicate's sampled search. Its error is then small beside the spread between replicates.
const REPLICATE_TOLERANCE: f64 = 0.03;

#[pyclass(frozen, module = "akaike._core")]
pub struct Resampler {
    inner: resample::Resampler,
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
        groups: Option<Vec<usize>>,
        params: Option<Vec<f64>>,
        seed: [u8; 32],
    ) -> PyResult<Self> {
        let (model, problem) = (search.model.get(), search.inner.problem());
        let arrays: Data = model.data.extract(py)?;
        let data = arrays.borrow()?;
        ensure(
            groups.as_ref().is_none_or(|groups| groups.len() == data.n_rows()),
            "groups have the wrong size",
        )?;
        let schemes = [
            ("pairs", Scheme::Pairs),
            ("parametric", Scheme::Parametric),
            ("residual", Scheme::Residual),
            ("wild", Scheme::Wild),
        ];
        let (_, scheme) = known(schemes.into_iter().find(|entry| entry.0 == kind), "scheme")?;
        let prepare =
            |job: &_| resample::Resampler::new(problem, &data, scheme, groups, params.as_deref(), seed, job);
        let inner = run(py, model.largest_cost(), Some(1), None, prepare)?;
        let (mut settings, mut cost) = (search.settings, search.inner.cost());
        if !search.inner.is_exact() {
            let tolerance = settings.sampling.tolerance.max(REPLICATE_TOLERANCE);
            cost *= (std::mem::replace(&mut settings.sampling.tolerance, tolerance) / tolerance).powi(2);
        }
        Ok(Self { settings, cost: cost + Design::cost(&inner.data), inner })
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
}
