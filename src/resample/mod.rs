//! The bootstrap: draws data sets, and averages every candidate on each.

mod bootstrap;
mod condensed;
mod refits;
mod schemes;

pub use bootstrap::Bootstrap;
pub use refits::{Means, Refits};
pub use schemes::{Resampler, Scheme};
