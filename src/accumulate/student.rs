//! Student's t distribution, for a vector of deviates.
//!
//! With many degrees of freedom, the tail is the normal one at Hill's (1970) equivalent deviate. With few, a
//! recurrence first raises them two at a time, with z^2 / df held fixed.

use std::f64::consts::PI;

use crate::simd::{Pack, Simd};

/// From here on, Hill's (1970) expansion of the equivalent normal deviate gives the tail to 1e-12.
const MANY_DF: f64 = 40.0;
/// Stands for infinite degrees of freedom, and so for the normal distribution.
pub const MOST_DF: f64 = 1e15;
/// Past this, the difference of two log gammas would cancel, and its asymptotic series is used.
const SERIES_DF: f64 = 1e4;
/// Deviates are clamped to this size, so that their powers stay finite.
const LARGEST_DEVIATE: f64 = 1e30;

/// The density at zero.
pub fn density_at_zero(df: f64) -> f64 {
    let log_ratio = if df > SERIES_DF {
        0.5 * (0.5 * df).ln() - 0.25 / df
    } else {
        libm::lgamma(0.5 * df + 0.5) - libm::lgamma(0.5 * df)
    };
    log_ratio.exp() / (PI * df).sqrt()
}

/// P(T > z), the density f(z), and -f'(z) / f(z). `at_zero` is `density_at_zero(df)`.
#[inline(always)]
pub fn student<S: Simd, const K: usize>(z: Pack<S, K>, df: f64, at_zero: f64) -> [Pack<S, K>; 3] {
    let z = z.max(-LARGEST_DEVIATE).min(LARGEST_DEVIATE);
    let ratio = z * z * df.recip();
    let (log, reciprocal_1p) = (ratio.ln_1p(), (ratio + 1.0).recip());
    let density = (log * (-0.5 * (df + 1.0))).exp() * at_zero;
    // At a fixed `ratio`, each two more degrees of freedom take one term from the tail.
    let (mut raised_df, mut term, mut terms) = (df, density * z.abs() * df.recip(), z.constant(0.0));
    while raised_df < MANY_DF {
        terms += term;
        term = term * reciprocal_1p * ((raised_df + 1.0) / (raised_df + 2.0));
        raised_df += 2.0;
    }
    let (y, b) = (log * (raised_df - 0.5), 48.0 * (raised_df - 0.5).powi(2));
    let correction = y.polynomial(&[-85.5, -24.0, -3.3, -0.4]) / (y * y).mul_add(0.8, 100.0 + b) + y + 3.0;
    let deviate = correction.mul_add(b.recip(), 1.0) * y.sqrt();
    let tail = deviate.scaled_normal_tail().mul_add((deviate * deviate * -0.5).exp(), terms);
    [z.gt(0.0).select(tail, -tail + 1.0), density, z * reciprocal_1p * ((df + 1.0) / df)]
}
