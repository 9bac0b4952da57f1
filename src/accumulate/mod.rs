//! Accumulators of fitted models. Two of a kind merge, so lanes, threads and processes share one path.

mod best;
mod mass;
mod moments;
mod tails;

pub use best::{Best, Ranked};
pub use moments::Moments;
pub use tails::Laws;
