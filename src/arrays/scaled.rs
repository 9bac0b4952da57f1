//! Scaled weights: each model's weight, normalised over only the models that include a parameter.

use super::weights::LEAST_TOTAL_WEIGHT;
use crate::simd::{Pack, Simd, with_simd};

/// By model and parameter, the scaled weight, or zero where the model omits the parameter. False if some
/// total is too small for that to be accurate.
pub fn scale(weights: &[f64], included: &[u8], out: &mut [f64]) -> bool {
    with_simd!(simd => scale_with(simd, weights, included, out))
}

#[inline(always)]
fn scale_with<S: Simd>(simd: S, weights: &[f64], included: &[u8], out: &mut [f64]) -> bool {
    let (p, width) = (included.len() / weights.len(), Pack::<S, 1>::LEN);
    // A row's last vector runs into the next row, in lanes that are ignored or written again.
    let (padded, zero) = ([included, &[0; 8]].concat(), Pack::<S, 1>::splat(simd, 0.0));
    let mut totals = vec![zero; p.div_ceil(width)];
    for (m, &weight) in weights.iter().enumerate() {
        for (group, total) in totals.iter_mut().enumerate() {
            *total +=
                Pack::nonzero(simd, &padded[m * p + group * width..]).select(zero.constant(weight), 0.0);
        }
    }
    if (0..p).any(|j| totals[j / width].lane(j % width) < LEAST_TOTAL_WEIGHT) {
        return false;
    }
    for total in &mut totals {
        *total = total.recip();
    }
    for (m, &weight) in weights.iter().enumerate() {
        for (group, &per_total) in totals.iter().enumerate() {
            let at = m * p + group * width;
            Pack::nonzero(simd, &padded[at..]).select(per_total * weight, 0.0).store(&mut out[at..]);
        }
    }
    true
}
