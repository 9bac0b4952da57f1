//! The loops of the interval methods, over each model's own estimates and standard errors.

mod limit;
mod standard_errors;
mod student;
mod tails;

pub use standard_errors::combination_errors;
pub use tails::{MOST_ERROR_RATIO, ModelEstimates, TailAreas};
