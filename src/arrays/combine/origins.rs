//! The origin of each average: its estimate in a model of nearly the best weight. Moments about it do not cancel.

use super::broadcast::{Strip, Tile, WEIGHTS};
use super::inputs::{Combination, Readers, blocks, refill};
use super::sums::Vector;
use crate::simd::Simd;

/// A model with this much of the best one's weight is as good an origin, which ends most searches at once.
const NEAR_BEST: f64 = 0.007;
/// A model must have this many times an origin's weight to replace it.
const LEAST_GAIN: f64 = 3.0;

impl Combination<'_> {
    /// Sets `origins`, each from a model that includes the quantity. `heaviest` is scratch space for their weights.
    #[inline(always)]
    pub(super) fn find_origins<S: Simd>(
        &self,
        simd: S,
        strip: &Strip,
        readers: &mut Readers,
        origins: &mut Vec<Vector<S>>,
        heaviest: &mut Vec<Vector<S>>,
    ) {
        let (width, zero) = (Vector::<S>::LEN, Vector::splat(simd, 0.0));
        let (padded, is_shared) = (strip.len.next_multiple_of(width), strip.shares(WEIGHTS));
        if is_shared && self.included.is_none() {
            let near_best =
                (0..self.grid.models.len).find(|&model| self.shared_weight(strip, model) >= NEAR_BEST);
            let model = near_best.unwrap_or_default();
            let estimates = readers.estimates.tile(strip, model..model + 1, padded).row(0, padded);
            refill(origins, padded / width, zero);
            for (origin, estimates) in origins.iter_mut().zip(estimates.chunks_exact(width)) {
                *origin = Vector::load(simd, estimates);
            }
            return;
        }
        refill(origins, padded / width, zero);
        refill(heaviest, padded / width, zero);
        // The spare lanes need no origin.
        let is_used = Vector::lane_numbers(simd).lt((strip.len + width - padded) as f64);
        heaviest[padded / width - 1] = is_used.select(zero, 1.0);
        let mut lightest = 0.0;
        for models in blocks(0..self.grid.models.len, padded) {
            let weights = match is_shared {
                true => Tile::EMPTY,
                false => readers.weights.tile(strip, models.clone(), padded),
            };
            for (row, model) in models.clone().enumerate() {
                let shared = self.shared_weight(strip, model);
                if is_shared && shared <= LEAST_GAIN * lightest {
                    continue;
                }
                let estimates = readers.estimates.tile(strip, models.clone(), padded).row(row, padded);
                let included = match self.included {
                    Some(_) => readers.included.tile(strip, models.clone(), padded).row(row, padded),
                    None => &[],
                };
                let mut least = zero + 1.0;
                for (i, (origin, heaviest)) in origins.iter_mut().zip(heaviest.iter_mut()).enumerate() {
                    let mut weight = match is_shared {
                        true => zero.constant(shared),
                        false => Vector::load(simd, &weights.row(row, padded)[i * width..]),
                    };
                    if !included.is_empty() {
                        weight = Vector::nonzero(simd, &included[i * width..]).select(weight, 0.0);
                    }
                    let gains = heaviest.lt(NEAR_BEST).select(weight, 0.0).gt(*heaviest * LEAST_GAIN);
                    *origin = gains.select(Vector::load(simd, &estimates[i * width..]), *origin);
                    *heaviest = gains.select(weight, *heaviest);
                    least = least.min(*heaviest);
                }
                lightest = least.smallest();
                if lightest >= NEAR_BEST {
                    return;
                }
            }
        }
    }
}
