//! Scores, weights and averages of the caller's own arrays.

use numpy::{Element, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::{In, NamedCriterion, Out, ensure, fill, known, run, sized, slice};
use crate::arrays::combine::{Axis, Combination, Grid};
use crate::arrays::weights::{self, Output};
use crate::arrays::{scaled, scores};

/// About how many nanoseconds `combine` takes for one estimate.
const ESTIMATE_COST: f64 = 0.5;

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
            weights::weigh(outputs[output], values, layout, out, &mut [], job)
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

/// An array with no gaps, and its axes in any order in memory.
struct Dense<'a, T> {
    values: &'a [T],
    shape: &'a [usize],
    /// In bytes.
    strides: &'a [isize],
}

impl<'a, T: Element> Dense<'a, T> {
    fn new(array: &'a PyReadonlyArrayDyn<T>) -> PyResult<Self> {
        let (shape, strides) = (array.shape(), array.strides());
        let is_forwards = shape.iter().zip(strides).all(|(&len, &stride)| len == 1 || stride > 0);
        ensure(array.is_aligned() && is_forwards && !array.is_empty(), "an array cannot be read in place")?;
        Ok(Self { values: known(array.as_array().to_slice_memory_order(), "layout")?, shape, strides })
    }

    /// The length and stride of an axis, counted from the last, as broadcasting does.
    fn axis(&self, from_last: usize) -> (usize, usize) {
        match self.shape.len().checked_sub(from_last + 1) {
            Some(axis) if self.shape[axis] > 1 => {
                (self.shape[axis], self.strides[axis] as usize / size_of::<T>())
            }
            _ => (1, 0),
        }
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn combine<'py>(
    scores: PyReadonlyArrayDyn<'py, f64>,
    estimates: PyReadonlyArrayDyn<'py, f64>,
    se: Option<PyReadonlyArrayDyn<'py, f64>>,
    included: Option<PyReadonlyArrayDyn<'py, u8>>,
    axis: usize,
    scaled: bool,
    buckland: bool,
) -> PyResult<(Out<'py>, Out<'py>, bool)> {
    let (py, ndim) = (scores.py(), estimates.ndim());
    ensure(axis < ndim && scores.ndim() == ndim && scores.is_c_contiguous(), "scores do not fit estimates")?;
    let (scores, estimates) = (Dense::new(&scores)?, Dense::new(&estimates)?);
    let (se, included) =
        (se.as_ref().map(Dense::new).transpose()?, included.as_ref().map(Dense::new).transpose()?);
    let mut axes = Vec::with_capacity(ndim);
    for from_last in (0..ndim).rev() {
        // An absent array takes the estimates' strides, so that it never keeps two axes from being joined.
        let own = estimates.axis(from_last);
        let se = se.as_ref().map_or(own, |se| se.axis(from_last));
        let each =
            [scores.axis(from_last), own, se, included.as_ref().map_or(own, |mask| mask.axis(from_last))];
        let len = each.iter().fold(1, |len, each| len.max(each.0));
        ensure(each.iter().all(|each| each.0 == 1 || each.0 == len), "the arrays do not broadcast")?;
        axes.push(Axis { len, strides: each.map(|each| each.1) });
    }
    let models = axes.remove(axis);
    ensure(scores.shape[axis] == models.len, "scores do not fit estimates")?;
    let layout = (models.len, scores.shape[axis + 1..].iter().product());

    // NumPy's allocations get huge pages, which are much quicker to touch.
    let zeros = |shape: Vec<usize>| PyArrayDyn::<f64>::zeros(py, shape, false);
    let figures = zeros([3].into_iter().chain(axes.iter().map(|axis| axis.len)).collect());
    let totals = zeros([&scores.shape[..axis], &scores.shape[axis + 1..], &[2]].concat());
    let (weights, count) = (zeros(vec![scores.values.len()]), figures.len() / 3);
    let average = |weights: &mut [f64], totals: &mut [f64], figures: &mut [f64]| {
        run(py, ESTIMATE_COST * (count * models.len) as f64, None, None, |job| {
            weights::weigh(
                Output::RelativeLikelihood,
                scores.values,
                layout,
                weights,
                totals.as_chunks_mut().0,
                job,
            )?;
            let combination = Combination {
                grid: Grid::new(models, axes.into_iter()),
                weights,
                estimates: estimates.values,
                se: se.map(|se| se.values),
                included: included.map(|included| included.values),
                scaled,
                buckland,
            };
            let (estimate, rest) = figures.split_at_mut(count);
            let (se, importance) = rest.split_at_mut(count);
            combination.combine([estimate, se, importance], job)
        })
    };
    let is_sound = fill(&weights, |weights| {
        fill(&totals, |totals| fill(&figures, |figures| average(weights, totals, figures)))
    })?;
    Ok((figures, totals, is_sound))
}
