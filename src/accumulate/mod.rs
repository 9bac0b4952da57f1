//! What is kept of the fitted models. Two accumulators of a kind merge, so threads and processes share one path.

mod average;
mod batch;
mod mass;
mod moments;
mod ranking;
mod sink;
mod student;
mod systematic;
mod tails;

pub use average::{Averaging, Skipped, Tally};
pub use batch::{Batch, Collecting};
pub use moments::Moments;
pub use ranking::{Best, Ranked, Ranking};
pub use sink::{Needs, Scored, Scores, Sink};
pub use systematic::{Systematic, TermMasses, Weighted};
pub use tails::{Laws, MOST_ERROR_RATIO, TailAreas};
