//! What is kept of the fitted models. Two accumulators of a kind merge, so threads and processes share one
//! path.

mod average;
mod batch;
mod combined;
mod errors;
mod mass;
mod moments;
mod nested;
mod ranking;
mod sink;
mod student;
mod systematic;
mod tails;
mod tally;

pub use average::AverageSink;
pub use batch::{Batch, BatchSink};
pub use combined::CombinationSink;
pub use errors::combination_errors;
pub use moments::Moments;
pub use nested::NestedSink;
pub use ranking::{Best, Ranked, RankingSink};
pub use sink::{Needs, Scored, Scores, Sink};
pub use systematic::{RootWeightTotals, SystematicSink, Weighted};
pub use tails::{MOST_ERROR_RATIO, ModelEstimates, TailAreas};
pub use tally::{Skipped, Tally};
