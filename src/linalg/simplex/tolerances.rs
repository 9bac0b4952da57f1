//! The tolerances of the quadratic programme, which must suit each other.

/// The relative rounding error of a projection.
pub const ROUNDING: f64 = 1e-14;
/// Relative slopes and weights below this are taken as zero. It must be well above `ROUNDING`.
pub const NEGLIGIBLE: f64 = 1e-13;
/// Slopes this close, for their size, differ only by the rounding of the models' fits.
pub const TIE: f64 = 1e-10;
/// A model this near the span of others, for its length, is in it. Their rounding errors add up, so this
/// exceeds `TIE`.
pub const DEPENDENT: f64 = 1e-9;
/// A model with residuals this many times the best one's can hold so little weight that it is left out of
/// ties.
pub const LARGEST_NORM_RATIO: f64 = 1e5;
/// Keeps the dual's Hessian, whose eigenvalues lie between 0 and 1, positive definite despite rounding.
pub const RIDGE: f64 = 1e-13;
/// Both methods take a few steps for each dimension. This many means that rounding has made them cycle.
pub const STEPS_PER_DIMENSION: usize = 100;
