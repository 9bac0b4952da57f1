//! The bootstrap: draws data sets, and averages every candidate on each.

mod bootstrap;
mod schemes;

pub use bootstrap::Bootstrap;
pub use schemes::{Resampler, Scheme};
