//! The bootstrap: draws data sets, and averages every candidate on each.

mod bootstrap;
mod condensed;
mod means;
mod refits;
mod schemes;

pub use bootstrap::Bootstrap;
pub use means::Means;
pub use refits::Refits;
pub use schemes::{Resampler, Scheme};
