//! What every binding needs to cross between Python and Rust.

mod arrays;
mod criterion;
mod errors;
mod run;

pub use arrays::{In, Out, Vector, fill, optional, shaped, sized, slice};
pub use criterion::NamedCriterion;
pub use errors::{AkaikeError, BadScores, PerfectFit, TooLong, ensure, known};
pub use run::run;
