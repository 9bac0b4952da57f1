//! `akaike._core`. The Python layer checks users' input; `_core.pyi` states what each call expects.

mod arrays;
mod convert;
mod family;
mod layout;
mod many;
mod model;
mod moments;
mod outside;
mod passes;
mod resample;
mod sampler;
mod search;
mod space;
mod tails;
mod threads;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::arrays::{combine, scale_weights, score, weigh};
    #[pymodule_export]
    use super::convert::{BadScores, PerfectFit, TooLong, refuse_with};
    #[pymodule_export]
    use super::family::{invert_link, links_by_family, mean_range};
    #[pymodule_export]
    use super::layout::Layout;
    #[pymodule_export]
    use super::many::{average_each, average_groups, average_responses};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::moments::Moments;
    #[pymodule_export]
    use super::outside::{independent_columns, loglik, separation};
    #[pymodule_export]
    use super::passes::{combination_errors, shortfalls};

    #[pymodule_export]
    use super::resample::Resampler;
    #[pymodule_export]
    use super::sampler::Sampler;
    #[pymodule_export]
    use super::search::Search;

    #[pymodule_export]
    use super::space::Space;
    #[pymodule_export]
    use super::tails::TailAreas;
    #[pymodule_export]
    use super::threads::default_threads;

    #[pymodule_export]
    const LEAST_TOTAL_WEIGHT: f64 = crate::arrays::weights::LEAST_TOTAL_WEIGHT;
    #[pymodule_export]
    const MOST_ERROR_RATIO: f64 = crate::intervals::MOST_ERROR_RATIO;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
