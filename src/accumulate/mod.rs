//! What is kept of the fitted models. Two accumulators of a kind merge, so threads and processes share one
//! path.

mod average;
mod batch;
mod combined;
mod mass;
mod moments;
mod nested;
mod ranking;
mod sink;
mod systematic;
mod tally;

pub use average::AverageSink;
pub use batch::{Batch, BatchSink};
pub use combined::CombinationSink;
pub use moments::Moments;
pub use nested::NestedSink;
pub use ranking::{Best, Ranked, RankingSink};
pub use sink::{Needs, Scored, Scores, Sink};
pub use systematic::{RootWeightTotals, SystematicSink, Weighted};
pub use tally::Tally;
