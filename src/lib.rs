//! The loops of `akaike`. Imports run down this list:
//!
//! - `python`: the bindings, and the only use of PyO3
//! - `resample`: bootstrap replicates
//! - `search`: which candidates are visited
//! - `accumulate`: what is kept of them
//! - `model`: how one is fitted
//! - `scorer`, and then `space` (which candidates there are), `arrays`, `family` and `criterion`
//! - `linalg`, `simd`, `threads`, `error`

pub mod accumulate;
pub mod arrays;
pub mod criterion;
pub mod error;
pub mod family;
mod linalg;
pub mod model;
#[cfg(feature = "python")]
mod python;
pub mod resample;
pub mod scorer;
pub mod search;
mod simd;
pub mod space;
pub mod threads;
