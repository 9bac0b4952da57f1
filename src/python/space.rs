//! The candidate space, and the limit law over it.

use numpy::{PyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, Out, ensure, fill, run, sized, slice};
use crate::model::linear::limit_law::LimitLaw;
use crate::space::{self, Rules, Term};

/// About how many nanoseconds a draw of the limit law takes for each model, and for each unit of the columns cubed.
const MODEL_COST: f64 = 3.0;
const CUBE_COST: f64 = 0.05;

type Pairs = Vec<(usize, usize)>;

#[pyclass(frozen, module = "akaike._core")]
pub struct Space {
    pub inner: space::Space,
    #[pyo3(get)]
    pub count: f64,
}

#[pymethods]
impl Space {
    #[new]
    #[pyo3(signature = (n_columns, spans, *, log_odds, size_priors, requires, exclusive, sizes, listed))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        n_columns: usize,
        spans: Pairs,
        log_odds: Vec<f64>,
        size_priors: Vec<f64>,
        requires: Pairs,
        exclusive: Pairs,
        sizes: (usize, usize),
        listed: Option<In<'_, bool>>,
    ) -> PyResult<Self> {
        let ids = |models: In<'_, bool>| -> PyResult<Vec<Vec<usize>>> {
            let (count, q) = (models.shape().first().copied().unwrap_or(0), spans.len());
            let included = sized(&models, count * q)?;
            Ok((0..count).map(|model| (0..q).filter(|id| included[model * q + id]).collect()).collect())
        };
        let listed = listed.map(ids).transpose()?;
        let (min_size, max_size) = sizes;
        let paired = requires.iter().chain(&exclusive).flat_map(|(a, b)| [a, b]);
        let known = paired.copied().all(|id| id < spans.len());
        ensure(known && spans.iter().all(|&(start, end)| start < end && end <= n_columns), "unknown term")?;
        let term = |(id, (start, end))| Term {
            id,
            columns: start..end,
            log_odds: log_odds.get(id).copied().unwrap_or(0.0),
        };
        let terms = spans.into_iter().enumerate().map(term).collect();
        let inner = space::Space::new(
            n_columns,
            terms,
            Rules { requires, exclusive, min_size, max_size, listed, size_priors },
        );
        Ok(Self { count: inner.count()?, inner })
    }

    #[getter]
    fn widest_model(&self) -> usize {
        self.inner.widest_model()
    }

    fn counts_by_term(&self, py: Python) -> PyResult<Vec<f64>> {
        Ok(py.detach(|| self.inner.counts_by_term())?)
    }

    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Out<'py, bool>> {
        let matrix = PyArrayDyn::zeros(py, &[self.count as usize, self.inner.terms.len()][..], false);
        fill(&matrix, |matrix| {
            py.detach(|| self.inner.fill_matrix(matrix));
            Ok(())
        })?;
        Ok(matrix)
    }

    fn limit_law<'py>(
        &self,
        root: In<'py>,
        per_column: f64,
        draws: In<'py>,
        threads: Option<usize>,
    ) -> PyResult<Out<'py>> {
        let (py, p) = (root.py(), self.inner.n_columns);
        ensure(p > 0 && draws.shape().get(1) == Some(&p), "draws have the wrong shape")?;
        let (law, rows) =
            (LimitLaw { space: &self.inner, root: sized(&root, p * p)?, per_column }, draws.shape()[0]);
        let (draws, out) = (slice(&draws)?, PyArrayDyn::zeros(py, &[rows, law.outputs()][..], false));
        let cost = rows as f64 * (MODEL_COST * self.count + CUBE_COST * (p * p * p) as f64);
        fill(&out, |out| run(py, cost, threads, None, |job| law.simulate(draws, out, job)))?;
        Ok(out)
    }
}
