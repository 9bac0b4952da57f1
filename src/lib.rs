//! The loops of `akaike`. Imports run down this list:
//!
//! - `python`: the bindings, and the only use of PyO3
//! - `resample`: bootstrap replicates
//! - `walk`: fits the candidates of a regression
//! - `arrays`, `accumulate`, `space`, `family`, `criterion`, `cone`
//! - `linalg`, `simd`, `threads`, `error`

mod accumulate;
mod arrays;
mod cone;
mod criterion;
mod error;
mod family;
mod linalg;
mod python;
mod resample;
mod simd;
mod space;
mod threads;
mod walk;
