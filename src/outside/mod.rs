//! Calculations for models that the core did not fit: those of other software, or of the user's own functions.

mod loglik;
mod rank;
mod separation;

pub use loglik::{FittedMeans, loglik};
pub use rank::null_space;
pub use separation::diverging;
