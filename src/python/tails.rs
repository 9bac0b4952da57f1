//! The sums behind tail-area intervals.

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::convert::{In, Out, ensure, fill, sized, slice};
use crate::accumulate::Laws;

/// `Values` in the Python layer.
#[derive(FromPyObject)]
pub struct Values<'py>(In<'py>, In<'py>, In<'py>, In<'py>);

impl Values<'_> {
    fn laws(&self, entries: usize) -> PyResult<Laws<'_>> {
        let (Self(log_weights, df, values, se), models) = (self, self.0.len());
        let (values, se) = (sized(values, models * entries)?, sized(se, models * entries)?);
        Ok(Laws { log_weights: slice(log_weights)?, df: sized(df, models)?, values, se })
    }
}

#[pyfunction]
pub fn survey_laws(py: Python, values: Values, origin: In, reach: f64, surveys: Out) -> PyResult<()> {
    let (laws, origin) = (values.laws(origin.len())?, slice(&origin)?);
    ensure(surveys.len() == 8 * origin.len(), "surveys have the wrong size")?;
    fill(&surveys, |surveys| {
        py.detach(|| laws.survey(origin, reach, surveys.as_chunks_mut().0));
        Ok(())
    })
}

#[pyfunction]
pub fn add_tails(py: Python, values: Values, points: In, sums: Out) -> PyResult<()> {
    let points = slice(&points)?.as_chunks().0;
    let laws = values.laws(points.len())?;
    ensure(sums.len() == 6 * points.len(), "sums have the wrong size")?;
    fill(&sums, |sums| {
        py.detach(|| laws.add_tails(points, sums.as_chunks_mut().0.as_chunks_mut().0));
        Ok(())
    })
}
