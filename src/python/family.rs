//! What Python needs to know of the families.

use pyo3::prelude::*;

use super::convert::{Out, fill, known};
use crate::family::{Family, Link};

#[pyfunction]
pub fn links_by_family() -> Vec<(&'static str, Vec<&'static str>)> {
    Family::names()
}

#[pyfunction]
pub fn mean_range(family: &str, link: &str) -> PyResult<(f64, f64)> {
    Ok(known(Family::named(family, link), "family")?.range())
}

#[pyfunction]
pub fn invert_link(link: &str, values: Out, derivative: bool) -> PyResult<()> {
    let (link, py) = (known(Link::named(link), "link")?, values.py());
    fill(&values, |values| {
        py.detach(|| link.invert_all(values, derivative));
        Ok(())
    })
}
