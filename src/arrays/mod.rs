//! Scores, weights and averages from arrays that the caller already holds.

pub mod broadcast;
pub mod combine;
pub mod scaled;
pub mod scores;
mod sums;
pub mod weights;
