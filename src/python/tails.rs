//! Tail-area intervals.

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::convert::{In, Out, ensure, shaped, sized, slice};
use crate::intervals::{self, ModelEstimates};

/// The Python class of this name.
#[derive(FromPyObject)]
struct Values<'py> {
    log_weight: In<'py>,
    df_resid: In<'py>,
    value: In<'py>,
    se: In<'py>,
}

#[pyclass(module = "akaike._core")]
pub struct TailAreas(intervals::TailAreas);

#[pymethods]
impl TailAreas {
    #[new]
    #[pyo3(signature = (origins, *, alpha, z, is_mixture))]
    fn new(origins: In, alpha: f64, z: f64, is_mixture: bool) -> PyResult<Self> {
        Ok(Self(intervals::TailAreas::new(slice(&origins)?.to_vec(), alpha, z, is_mixture)))
    }

    #[staticmethod]
    fn at(nulls: In) -> PyResult<Self> {
        Ok(Self(intervals::TailAreas::at(slice(&nulls)?.to_vec())))
    }

    fn add(&mut self, py: Python, models: Values, first: usize) -> PyResult<()> {
        let (count, width) = (models.log_weight.len(), models.value.shape().get(1).copied().unwrap_or(0));
        ensure(first + width <= self.0.entries(), "too many entries")?;
        let cells = count * width;
        let (log_weights, df) = (slice(&models.log_weight)?, sized(&models.df_resid, count)?);
        let estimates = ModelEstimates {
            first,
            width,
            log_weights,
            df,
            values: sized(&models.value, cells)?,
            se: sized(&models.se, cells)?,
        };
        py.detach(|| self.0.add(estimates));
        Ok(())
    }

    fn next_pass(&mut self, is_sample: bool) -> bool {
        self.0.next_pass(is_sample)
    }

    fn limits<'py>(&self, py: Python<'py>, extended: bool) -> PyResult<Out<'py>> {
        shaped(py, self.0.limits(extended).flatten().collect(), &[self.0.entries(), 2])
    }

    fn levels<'py>(&self, py: Python<'py>, extended: bool) -> PyResult<Out<'py>> {
        shaped(py, self.0.levels(extended).flatten().collect(), &[self.0.entries(), 2])
    }
}
