//! Student's t law, in the lanes.

use std::f64::consts::PI;

use crate::simd::{Pack, Simd};

/// From here on, Hill's (1970) expansion of the equivalent normal deviate gives the tail to 1e-12.
const MANY_DF: f64 = 40.0;
/// Stands for the normal law.
pub const MOST_DF: f64 = 1e15;

/// The density at zero.
pub fn student_peak(df: f64) -> f64 {
    // The difference of two large log gammas would cancel.
    let log_ratio = if df > 1e4 {
        0.5 * (0.5 * df).ln() - 0.25 / df
    } else {
        libm::lgamma(0.5 * df + 0.5) - libm::lgamma(0.5 * df)
    };
    log_ratio.exp() / (PI * df).sqrt()
}

/// The upper tail, the density, and the rate at which the density decays.
#[inline(always)]
pub fn student<S: Simd, const K: usize>(z: Pack<S, K>, df: f64, peak: f64) -> [Pack<S, K>; 3] {
    let z = z.max(-1e30).min(1e30);
    let excess = z * z * df.recip();
    let (log, shrink) = (excess.ln_1p(), (excess + 1.0).recip());
    let density = (log * (-0.5 * (df + 1.0))).exp() * peak;
    // At a fixed `excess`, each two more degrees of freedom take one term from the tail.
    let (mut raised, mut term, mut beyond) = (df, density * z.abs() * df.recip(), z.constant(0.0));
    while raised < MANY_DF {
        beyond += term;
        term = term * shrink * ((raised + 1.0) / (raised + 2.0));
        raised += 2.0;
    }
    let (y, b) = (log * (raised - 0.5), 48.0 * (raised - 0.5).powi(2));
    let correction = y.polynomial(&[-85.5, -24.0, -3.3, -0.4]) / (y * y).mul_add(0.8, 100.0 + b) + y + 3.0;
    let deviate = correction.mul_add(b.recip(), 1.0) * y.sqrt();
    let tail = deviate.scaled_normal_tail().mul_add((deviate * deviate * -0.5).exp(), beyond);
    [z.gt(0.0).select(tail, -tail + 1.0), density, z * shrink * ((df + 1.0) / df)]
}
