//! One pass over the models, which gives the weighted sums of a strip of averages.
//!
//! The lanes hold neighbouring averages or, where an average's many models lie side by side, those models.

use std::ops::Range;

use super::broadcast::{ESTIMATES, INCLUDED, SE, Strip, Tile, WEIGHTS};
use super::inputs::{BLOCK, Combination, ROWS, Readers, blocks, refill};
use super::sums::{Summands, Sums, Vector};
use crate::error::Result;
use crate::simd::Simd;
use crate::threads::Job;

/// Models in one task. Fixed, so that sums do not depend on the threads.
const TASK_MODELS: usize = 1 << 13;

/// Calls `$kernel` with `$summands` and the flags as constants, so that each case is compiled on its own.
macro_rules! specialise {
    ($summands:ident, [$flag:ident $($flags:ident)*] [$($known:tt)*], $kernel:ident $arguments:tt) => {
        match $flag {
            false => specialise!($summands, [$($flags)*] [$($known)* false], $kernel $arguments),
            true => specialise!($summands, [$($flags)*] [$($known)* true], $kernel $arguments),
        }
    };
    ($summands:ident, [] [$($known:tt)*], $kernel:ident ($($argument:expr),*)) => {
        match $summands {
            Summands::Mean => $kernel::<S, $($known),*>(Summands::Mean, $($argument),*),
            Summands::Revised => $kernel::<S, $($known),*>(Summands::Revised, $($argument),*),
            Summands::Buckland => $kernel::<S, $($known),*>(Summands::Buckland, $($argument),*),
        }
    };
}

impl Combination<'_> {
    /// One pass over the models, into `sums`.
    #[inline(always)]
    pub(super) fn sum<S: Simd>(
        &self,
        summands: Summands,
        strip: &Strip,
        readers: &mut Readers,
        origins: &[Vector<S>],
        sums: &mut Vec<Sums<S>>,
        job: &Job,
    ) -> Result<()> {
        let (simd, models) = (origins[0].simd(), self.grid.models.len);
        if models <= TASK_MODELS {
            self.sum_models(summands, strip, readers, 0..models, origins, sums);
            return Ok(());
        }
        let task = |task: usize| {
            let (models, mut sums) = (task * TASK_MODELS..models.min((task + 1) * TASK_MODELS), Vec::new());
            self.sum_models(summands, strip, &mut self.readers(), models, origins, &mut sums);
            Ok(sums)
        };
        let merge = |mut sums: Vec<Sums<S>>, others: Vec<Sums<S>>| {
            simd.vectorize(
                #[inline(always)]
                || {
                    for (sums, other) in sums.iter_mut().zip(&others) {
                        sums.merge(other);
                    }
                },
            );
            sums
        };
        *sums = job.reduce(0..models.div_ceil(TASK_MODELS), &task, &merge)?;
        Ok(())
    }

    fn sum_models<S: Simd>(
        &self,
        summands: Summands,
        strip: &Strip,
        readers: &mut Readers,
        models: Range<usize>,
        origins: &[Vector<S>],
        sums: &mut Vec<Sums<S>>,
    ) {
        let (simd, is_masked) = (origins[0].simd(), self.included.is_some());
        simd.vectorize(
            #[inline(always)]
            || {
                refill(sums, origins.len(), Sums::zero(simd));
                if self.has_models_in_lanes() {
                    let origin = origins[0].constant(origins[0].lane(0));
                    sums[0] = specialise!(summands, [is_masked] [], sum_along(self, strip, models, origin));
                } else {
                    let is_shared = strip.shares(WEIGHTS);
                    specialise!(summands, [is_masked is_shared] [], sum_across(self, strip, readers, models, origins, sums));
                }
            },
        );
    }
}

/// With an average in each lane. If `SHARED`, they all have the same weights.
#[inline(always)]
fn sum_across<S: Simd, const MASKED: bool, const SHARED: bool>(
    summands: Summands,
    all: &Combination,
    strip: &Strip,
    readers: &mut Readers,
    models: Range<usize>,
    origins: &[Vector<S>],
    sums: &mut [Sums<S>],
) {
    let (simd, width) = (origins[0].simd(), Vector::<S>::LEN);
    let (padded, every_row) = (origins.len() * width, std::array::from_fn::<usize, BLOCK, _>(|row| row));
    let (mut some_rows, mut their_factors) = ([0; BLOCK], [0.0; BLOCK]);
    for models in blocks(models, padded) {
        let (mut rows, mut factors) = (&every_row[..models.len()], &[][..]);
        if SHARED && all.grid.models.strides[WEIGHTS] == 1 && models.len() % ROWS == 0 {
            factors = &all.weights[strip.starts[WEIGHTS]..][models.clone()];
        }
        if factors.is_empty() || factors.iter().fold(false, |any, &weight| any | (weight == 0.0)) {
            // Models with no weight are left out, since their estimates may be NaN.
            let mut count = 0;
            for (row, model) in models.clone().enumerate() {
                let weight = if SHARED { all.shared_weight(strip, model) } else { 1.0 };
                (some_rows[count % BLOCK], their_factors[count % BLOCK]) = (row, weight);
                count += usize::from(weight > 0.0);
            }
            // The last group is filled up with a row that counts for nothing.
            while count % ROWS > 0 {
                (some_rows[count], their_factors[count]) = (some_rows[0], 0.0);
                count += 1;
            }
            (rows, factors) = (&some_rows[..count], &their_factors[..count]);
        }

        let estimates = readers.estimates.tile(strip, models.clone(), padded);
        let se = if summands == Summands::Mean {
            estimates
        } else {
            readers.se.tile(strip, models.clone(), padded)
        };
        let weights = if SHARED { estimates } else { readers.weights.tile(strip, models.clone(), padded) };
        let included = if MASKED { readers.included.tile(strip, models, padded) } else { Tile::EMPTY };
        for (group, factors) in rows.as_chunks::<ROWS>().0.iter().zip(factors.as_chunks::<ROWS>().0) {
            let mut lines = [(&[][..], &[][..], &[][..], &[][..]); ROWS];
            for (line, &row) in lines.iter_mut().zip(group) {
                let included = if MASKED { included.row(row, padded) } else { &[] };
                *line = (weights.row(row, padded), estimates.row(row, padded), se.row(row, padded), included);
            }
            for (i, (slot, &origin)) in sums.iter_mut().zip(origins).enumerate() {
                let (mut sums, lanes) = (*slot, i * width..(i + 1) * width);
                for place in 0..ROWS {
                    let ((weights, estimates, se, included), factor) = (lines[place], factors[place]);
                    let mut weight = origin.constant(factor);
                    let mut counts = None;
                    if MASKED {
                        counts = Some(Vector::nonzero(simd, &included[lanes.clone()]));
                    }
                    if !SHARED {
                        weight = weight * Vector::load(simd, &weights[lanes.clone()]);
                        counts = Some(
                            if let Some(mask) = counts { mask.select(weight, 0.0) } else { weight }.gt(0.0),
                        );
                    }
                    let deviation = Vector::load(simd, &estimates[lanes.clone()]) - origin;
                    sums.add(
                        summands,
                        place,
                        weight,
                        [deviation, Vector::load(simd, &se[lanes.clone()])],
                        counts,
                    );
                }
                *slot = sums;
            }
        }
    }
}

/// With a model in each lane, for a strip of one average.
#[inline(always)]
fn sum_along<S: Simd, const MASKED: bool>(
    summands: Summands,
    all: &Combination,
    strip: &Strip,
    models: Range<usize>,
    origin: Vector<S>,
) -> Sums<S> {
    let (simd, width, len) = (origin.simd(), Vector::<S>::LEN, models.end);
    let start = |array: usize| strip.starts[array];
    let (weights, estimates) =
        (&all.weights[start(WEIGHTS)..][..len], &all.estimates[start(ESTIMATES)..][..len]);
    let se = all.se.map_or(estimates, |se| &se[start(SE)..][..len]);
    let included = all.included.map_or(&[][..], |included| &included[start(INCLUDED)..][..len]);
    let mut sums = Sums::zero(simd);
    // The last vector overlaps the one before, and its repeated lanes get no weight.
    for next in models.step_by(width) {
        let at = next.min(len - width);
        let mut weight = Vector::load(simd, &weights[at..]);
        if at < next {
            weight = Vector::lane_numbers(simd).lt((next - at) as f64).select(origin.constant(0.0), weight);
        }
        let share = if MASKED { Vector::nonzero(simd, &included[at..]).select(weight, 0.0) } else { weight };
        let values = [Vector::load(simd, &estimates[at..]) - origin, Vector::load(simd, &se[at..])];
        sums.add(summands, next / width, weight, values, Some(share.gt(0.0)));
    }
    sums.across_lanes()
}
