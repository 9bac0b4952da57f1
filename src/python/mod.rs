//! `akaike._core`. The Python layer checks users' input; `_core.pyi` states what each call expects.

mod arrays;
mod convert;
mod moments;
mod regression;
mod resample;
mod space;
mod tails;
mod threads;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::arrays::{combine, invert_link, scale_weights, score, weigh};
    #[pymodule_export]
    use super::convert::{BadScores, PerfectFit};
    #[pymodule_export]
    use super::moments::Moments;
    #[pymodule_export]
    use super::regression::{Dispersion, Regression, Search, Shards};
    #[pymodule_export]
    use super::resample::Resampler;
    #[pymodule_export]
    use super::space::Space;
    #[pymodule_export]
    use super::tails::{add_tails, survey_laws};
    #[pymodule_export]
    use super::threads::default_threads;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
