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

/// Two reciprocals for one division, which is what limits the speed of `student`.
#[inline(always)]
fn reciprocals<S: Simd>([a, b]: [Pack<S, 1>; 2]) -> [Pack<S, 1>; 2] {
    let both = (a * b).recip();
    [b * both, a * both]
}

/// For each of two vectors: P(T > z), the density f(z), and -f'(z) / f(z). `at_zero` is `density_at_zero(df)`.
#[inline(always)]
pub fn student<S: Simd>(mut z: [Pack<S, 1>; 2], df: f64, at_zero: f64) -> [[Pack<S, 1>; 3]; 2] {
    let (per_df, mut ratio) = (df.recip(), z);
    for i in 0..2 {
        z[i] = z[i].max(-LARGEST_DEVIATE).min(LARGEST_DEVIATE);
        ratio[i] = z[i] * z[i] * per_df;
    }
    let reciprocal_1p = reciprocals([ratio[0] + 1.0, ratio[1] + 1.0]);
    let (mut log, mut density, mut term, mut terms) = (z, z, z, [z[0].constant(0.0); 2]);
    for i in 0..2 {
        // The last term puts back what adding 1 rounded away.
        let sum = ratio[i] + 1.0;
        log[i] = (ratio[i] - (sum - 1.0)).mul_add(reciprocal_1p[i], sum.ln());
        density[i] = (log[i] * (-0.5 * (df + 1.0))).exp() * at_zero;
        term[i] = density[i] * z[i].abs() * per_df;
    }
    // At a fixed `ratio`, each two more degrees of freedom take one term from the tail.
    let mut raised_df = df;
    while raised_df < MANY_DF {
        for i in 0..2 {
            terms[i] += term[i];
            term[i] = term[i] * reciprocal_1p[i] * ((raised_df + 1.0) / (raised_df + 2.0));
        }
        raised_df += 2.0;
    }
    // Hill's expansion, with his names for its terms.
    let (y, b) = ([log[0] * (raised_df - 0.5), log[1] * (raised_df - 0.5)], 48.0 * (raised_df - 0.5).powi(2));
    let per_divisor =
        reciprocals([(y[0] * y[0]).mul_add(0.8, 100.0 + b), (y[1] * y[1]).mul_add(0.8, 100.0 + b)]);
    let mut figures = [[z[0]; 3]; 2];
    for i in 0..2 {
        let correction = y[i].polynomial(&[-85.5, -24.0, -3.3, -0.4]).mul_add(per_divisor[i], y[i] + 3.0);
        let deviate = correction.mul_add(b.recip(), 1.0) * y[i].sqrt();
        let tail = deviate.scaled_normal_tail().mul_add((deviate * deviate * -0.5).exp(), terms[i]);
        let decay = z[i] * reciprocal_1p[i] * (1.0 + per_df);
        figures[i] = [z[i].gt(0.0).select(tail, -tail + 1.0), density[i], decay];
    }
    figures
}
