//! Scores, weights and averages from arrays that the caller already holds.

pub mod combine;
pub mod scaled;
pub mod scores;
pub mod weights;
