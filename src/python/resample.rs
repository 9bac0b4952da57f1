//! Resampled data sets, and the bootstrap over them.

use std::borrow::Cow;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{self, CriterionTuple, In, Out, optional, run, shaped};
use super::regression::Sample;
use super::space::Space;
use crate::resample::{self, Bootstrap, Scheme};
use crate::walk;

type Vector<'py> = Bound<'py, PyArray1<f64>>;
/// The design matrix, the response, and then the optional arrays of `Sample`.
type Drawn<'py> = (Out<'py>, Vector<'py>, [Option<Vector<'py>>; 4]);

#[pyclass(frozen, module = "akaike._core")]
pub struct Resampler(resample::Resampler);

#[pymethods]
impl Resampler {
    #[new]
    fn new(
        sample: Sample,
        kind: &str,
        model: (Option<In>, Option<In>, f64),
        groups: Option<Vec<usize>>,
        seed: [u8; 32],
    ) -> PyResult<Self> {
        let sample = sample.borrow()?;
        let (n, (means, residuals, dispersion)) = (sample.y.len(), model);
        let (means, residuals) =
            (optional(&means, n)?.map(Vec::from), optional(&residuals, n)?.map(Vec::from));
        let scheme = match (kind, means, residuals) {
            ("pairs", ..) => Scheme::Pairs,
            ("parametric", Some(means), _) => Scheme::Parametric { means, dispersion },
            ("residual", Some(means), Some(residuals)) => Scheme::Residual { means, residuals },
            ("wild", Some(means), Some(residuals)) => Scheme::Wild { means, residuals },
            _ => return Err(PyValueError::new_err("unknown scheme")),
        };
        convert::ensure(
            groups.as_ref().is_none_or(|groups| groups.len() == n),
            "groups have the wrong size",
        )?;
        let groups = groups.map(|groups| {
            let count = groups.iter().max().map_or(0, |last| last + 1);
            (groups, count)
        });
        let own = |values: Cow<[f64]>| Cow::Owned(values.into_owned());
        let sample = walk::Sample {
            x: own(sample.x),
            y: own(sample.y),
            offset: sample.offset.map(own),
            trials: sample.trials.map(own),
            var_weights: sample.var_weights.map(own),
            freq_weights: sample.freq_weights.map(own),
            ..sample
        };
        Ok(Self(resample::Resampler { sample, scheme, groups, seed }))
    }

    fn draw<'py>(&self, py: Python<'py>, replicate: usize) -> PyResult<Option<Drawn<'py>>> {
        let Some(sample) = self.0.draw(replicate) else { return Ok(None) };
        let x = shaped(py, sample.x.into_owned(), &[sample.y.len(), sample.n_columns])?;
        let vector = |values: Cow<[f64]>| PyArray1::from_vec(py, values.into_owned());
        let optional = [sample.offset, sample.trials, sample.var_weights, sample.freq_weights];
        Ok(Some((x, vector(sample.y), optional.map(|values| values.map(vector)))))
    }

    fn bootstrap<'py>(
        &self,
        py: Python<'py>,
        search: (PyRef<Space>, CriterionTuple, bool, f64, f64),
        span: (usize, usize),
        cost: f64,
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Out<'py>, Out<'py, bool>)> {
        let (space, criterion, estimate_c_hat, n_impossible, log_tolerated) = search;
        let (space, criterion) = (&space.inner, convert::criterion(criterion));
        let bootstrap =
            Bootstrap { resampler: &self.0, space, criterion, estimate_c_hat, n_impossible, log_tolerated };
        let replicates = run(py, cost, threads, progress, |job| bootstrap.run(span.0..span.1, job))?;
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
