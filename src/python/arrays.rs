//! Functions of arrays.

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::convert::{In, NamedCriterion, Out, ensure, fill, optional, run, shaped, sized, slice};
use crate::arrays::combine::{EstimateMatrix, Options};
use crate::arrays::weights::{self, Output};
use crate::arrays::{scaled, scores};

#[pyfunction]
pub fn score(criterion: NamedCriterion, loglik: In, k: In, n: In, least_n: f64, out: Out) -> PyResult<bool> {
    let (criterion, loglik) = ((&criterion).into(), sized(&loglik, out.len())?);
    let (k, n) = (sized(&k, out.len())?, slice(&n)?);
    ensure(n.len() == 1 || n.len() == k.len(), "n has the wrong size")?;
    let valid_n = n.iter().all(|n| (least_n..f64::INFINITY).contains(n));
    fill(&out, |out| Ok(valid_n && scores::score(criterion, loglik, k, n, out)))
}

#[pyfunction]
pub fn weigh(output: usize, scores: In, axis: usize, out: Out) -> PyResult<()> {
    let outputs = [Output::Delta, Output::RelativeLikelihood, Output::Weights, Output::LogWeights];
    let (py, shape, values) = (scores.py(), scores.shape(), sized(&scores, out.len())?);
    ensure(output < outputs.len() && axis < shape.len() && !values.is_empty(), "nothing to weigh")?;
    let layout = (shape[axis], shape[axis + 1..].iter().product());
    fill(&out, |out| {
        run(py, values.len() as f64, None, None, |job| {
            weights::weigh(outputs[output], values, layout, out, job)
        })
    })
}

#[pyfunction]
pub fn scale_weights(weights: In, included: In<u8>, out: Out) -> PyResult<bool> {
    let (py, models) = (weights.py(), included.shape()[0]);
    let (weights, included) = (slice(&weights)?, slice(&included)?);
    ensure(!included.is_empty() && out.len() * models == weights.len() * included.len(), "nothing to scale")?;
    fill(&out, |out| {
        let comparisons = weights.chunks(models).zip(out.chunks_mut(included.len()));
        let scale = |_, (weights, out)| Ok(scaled::scale(weights, included, out));
        let cost = (comparisons.len() * included.len()) as f64;
        Ok(!run(py, cost, None, None, |job| job.map(comparisons, scale))?.contains(&false))
    })
}

#[pyfunction]
pub fn combine<'py>(
    scores: In<'py>,
    estimates: In<'py>,
    se: Option<In<'py>>,
    included: Option<In<'py, u8>>,
    scaled: bool,
    buckland: bool,
) -> PyResult<(Out<'py>, bool)> {
    let (py, models) = (scores.py(), scores.shape().last().copied().unwrap_or(0));
    let (scores, estimates) = (slice(&scores)?, slice(&estimates)?);
    ensure(!scores.is_empty() && estimates.len() >= scores.len(), "nothing to combine")?;
    let (quantities, comparisons) = (estimates.len() / scores.len(), scores.len() / models);
    let cells = models * quantities;
    let (se, included) = (optional(&se, estimates.len())?, optional(&included, cells)?);
    let mut out = vec![[0.0; 3]; comparisons * quantities];
    let group = (20_000 / cells).max(1);
    run(py, 0.5 * estimates.len() as f64, None, None, |job| {
        job.map(out.chunks_mut(group * quantities), |task, out| {
            (task * group..).zip(out.chunks_mut(quantities)).try_for_each(|(i, out)| {
                let (scores, estimates) = (&scores[i * models..][..models], &estimates[i * cells..][..cells]);
                let se = se.map(|se| &se[i * cells..][..cells]);
                EstimateMatrix { scores, estimates, se, included, quantities }.combine(
                    Options { scaled, buckland },
                    out,
                    job,
                )
            })
        })
    })?;
    let finite = out.iter().all(|out| out[0].is_finite() && (se.is_none() || out[1].is_finite()));
    let by_field = (0..3).flat_map(|field| out.iter().map(move |out| out[field])).collect();
    Ok((shaped(py, by_field, &[3, out.len()])?, finite))
}
