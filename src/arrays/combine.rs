//! Averages arrays of estimates along their axis of models, a strip of averages at a time.
//!
//! The lanes hold neighbouring averages or, where an average's many models lie side by side, those models.

use std::ops::Range;

use super::broadcast::{ESTIMATES, Grid, INCLUDED, Reader, SE, Strip, Tile, WEIGHTS};
use super::sums::{Summands, Sums, Vector};
use super::weights::LEAST_TOTAL_WEIGHT;
use crate::error::Result;
use crate::simd::{Simd, with_simd};
use crate::threads::Job;

/// Models in one task. Fixed, so that sums do not depend on the threads.
const TASK_MODELS: usize = 1 << 13;
/// Estimates in one task, if its averages have few models.
const TASK_CELLS: usize = 1 << 17;
/// The most averages in a strip and estimates in a tile, so that both stay in the first-level cache.
const STRIP: usize = 512;
const TILE: usize = 2048;
/// The processor fetches ahead in the rows of so few models, and short strips let it do so during the arithmetic.
const FEW_MODELS: usize = 16;
const SHORT_STRIP: usize = 64;
/// Where values must be gathered. One tile then holds `BLOCK` models, which are gathered only once.
const GATHERED_STRIP: usize = TILE / BLOCK;
/// The most models in a tile.
const BLOCK: usize = 64;
/// Rows summed in registers. Few, so that memory is read nearly in order.
const ROWS: usize = 4;
/// A run with fewer estimates, or an average with fewer models, is not worth setting up alone.
const LEAST_RUN: usize = 96;
const LEAST_MODELS: usize = 24;
/// A model with this much of the best one's weight is as good an origin, which ends most searches at once.
const NEAR_BEST: f64 = 0.007;
/// A model must have this many times an origin's weight to replace it.
const LEAST_GAIN: f64 = 3.0;

pub struct Combination<'a> {
    pub grid: Grid,
    /// Relative likelihoods: the largest of each average is 1.
    pub weights: &'a [f64],
    pub estimates: &'a [f64],
    pub se: Option<&'a [f64]>,
    pub included: Option<&'a [u8]>,
    pub scaled: bool,
    pub buckland: bool,
}

struct Readers<'a> {
    weights: Reader<'a, f64>,
    estimates: Reader<'a, f64>,
    se: Reader<'a, f64>,
    included: Reader<'a, u8>,
}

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

impl<'a> Combination<'a> {
    /// Writes each average's estimate, standard error and importance. False if some are not finite, or a scaled
    /// one has too little weight to be accurate.
    pub fn combine(&self, [estimate, se, importance]: [&mut [f64]; 3], job: &Job) -> Result<bool> {
        let (widest, models) = (self.widest_strip(), self.grid.models.len);
        let size = widest * (TASK_CELLS / (widest * models)).max(1);
        let tasks = estimate.chunks_mut(size).zip(se.chunks_mut(size)).zip(importance.chunks_mut(size));
        let task = |task: usize, ((estimate, se), importance)| {
            let out = [estimate, se, importance];
            with_simd!(simd => self.combine_from(simd, task * size, out, job))
        };
        Ok(!job.map(tasks, task)?.contains(&false))
    }

    fn has_models_in_lanes(&self) -> bool {
        self.grid.models.len >= LEAST_MODELS && self.grid.models.strides == [1; 4]
    }

    fn spans_runs(&self) -> bool {
        self.grid.run.len * self.grid.models.len < LEAST_RUN && self.grid.run.len < 16
    }

    fn widest_strip(&self) -> usize {
        let (run, models) = (self.grid.run, self.grid.models.len);
        if self.has_models_in_lanes() {
            1
        } else if self.spans_runs() || run.strides[ESTIMATES] > 1 {
            GATHERED_STRIP
        } else {
            run.len.min(if models <= FEW_MODELS { SHORT_STRIP } else { STRIP })
        }
    }

    fn readers(&self) -> Readers<'a> {
        Readers {
            weights: Reader::new(self.weights, WEIGHTS, &self.grid),
            estimates: Reader::new(self.estimates, ESTIMATES, &self.grid),
            se: Reader::new(self.se.unwrap_or_default(), SE, &self.grid),
            included: Reader::new(self.included.unwrap_or_default(), INCLUDED, &self.grid),
        }
    }

    /// `combine` for the averages from `first` on.
    #[inline(always)]
    fn combine_from<S: Simd>(
        &self,
        simd: S,
        first: usize,
        mut out: [&mut [f64]; 3],
        job: &Job,
    ) -> Result<bool> {
        let (width, widest, run) = (Vector::<S>::LEN, self.widest_strip(), self.grid.run.len);
        let (mut strip, mut readers) = (Strip::default(), self.readers());
        let (mut origins, mut heaviest, mut sums, mut distances) = (vec![], vec![], vec![], vec![]);
        let is_buckland = self.buckland && self.se.is_some();
        let summands = if is_buckland || self.se.is_none() { Summands::Mean } else { Summands::Revised };
        let mut done = 0;
        while done < out[0].len() {
            let rest_of_run = if self.spans_runs() { widest } else { run - (first + done) % run };
            let len = widest.min(rest_of_run).min(out[0].len() - done);
            self.grid.select(first + done..first + done + len, &mut strip);
            let Readers { weights, estimates, se, included } = &mut readers;
            (weights.copied, estimates.copied, se.copied, included.copied) = (0..0, 0..0, 0..0, 0..0);

            self.find_origins(simd, &strip, &mut readers, &mut origins, &mut heaviest);
            self.sum(summands, &strip, &mut readers, &origins, &mut sums, job)?;
            // A strip's last vector runs into the next strip, which is written later.
            for (i, (sums, origin)) in sums.iter().zip(&mut origins).enumerate() {
                let figures = sums.figures(*origin, self.scaled || self.included.is_none());
                for (out, figure) in out.iter_mut().zip(figures) {
                    figure.store(&mut out[done + i * width..]);
                }
                *origin = figures[0];
            }
            if is_buckland {
                self.sum(Summands::Buckland, &strip, &mut readers, &origins, &mut distances, job)?;
                for (i, (sums, distances)) in sums.iter().zip(&distances).enumerate() {
                    sums.buckland(distances, origins[i], self.scaled).store(&mut out[1][done + i * width..]);
                }
            }
            done += len;
        }
        let (least, mut is_sound) = (if self.scaled { LEAST_TOTAL_WEIGHT } else { 0.0 }, true);
        for ((estimate, se), importance) in out[0].iter().zip(&*out[1]).zip(&*out[2]) {
            is_sound &= estimate.is_finite() & (self.se.is_none() | se.is_finite()) & (*importance >= least);
        }
        Ok(is_sound)
    }

    /// Each average's estimate in nearly the best model that includes it. Moments about that origin do not cancel.
    #[inline(always)]
    fn find_origins<S: Simd>(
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

    /// A model's weight in the strip's first average.
    #[inline(always)]
    fn shared_weight(&self, strip: &Strip, model: usize) -> f64 {
        self.weights[strip.starts[WEIGHTS] + model * self.grid.models.strides[WEIGHTS]]
    }

    /// One pass over the models, into `sums`.
    #[inline(always)]
    fn sum<S: Simd>(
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

/// `Vec::resize` is not inlined, and so would write with narrow instructions.
#[inline(always)]
fn refill<T: Copy>(values: &mut Vec<T>, len: usize, value: T) {
    if values.len() != len {
        values.resize(len, value);
    }
    for slot in values {
        *slot = value;
    }
}

/// The models of each tile, whose rows have `padded` values.
#[inline(always)]
fn blocks(models: Range<usize>, padded: usize) -> impl Iterator<Item = Range<usize>> {
    let block = (TILE / padded).clamp(2 * ROWS, BLOCK);
    models.clone().step_by(block).map(move |first| first..models.end.min(first + block))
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

#[cfg(test)]
mod tests {
    use super::super::broadcast::Axis;
    use super::*;
    use crate::simd::testing::on_each_level;

    #[test]
    fn scaled_averages_match_plain_arithmetic() {
        let wave =
            |len: usize, rate: f64| (0..len).map(|i| 2.0 + (rate * i as f64).sin()).collect::<Vec<_>>();
        let shapes = [(1, 301, 11), (3, 8195, 1), (70, 9, 1), (50, 9, 3), (2, 9, 600)];
        for ((outer, models, inner), variant) in shapes.into_iter().flat_map(|s| (0..4).map(move |v| (s, v)))
        {
            let (buckland, is_shared, cells) = (variant & 1 == 1, variant & 2 == 2, outer * models * inner);
            let weights: Vec<f64> = wave(cells, 1.0).iter().map(|value| value / 3.0).collect();
            let (estimates, se) = (wave(cells, 2.0), wave(cells, 3.0));
            let included: Vec<u8> = wave(cells, 5.0).iter().map(|&value| u8::from(value > 1.3)).collect();
            let axis = |len, stride, shared| Axis {
                len,
                strides: [if is_shared { shared } else { stride }, stride, stride, stride],
            };
            let others = [axis(outer, models * inner, 0), axis(inner, 1, 0)];
            let combination = Combination {
                grid: Grid::new(axis(models, inner, 1), others.into_iter()),
                weights: &weights,
                estimates: &estimates,
                se: Some(&se),
                included: Some(&included),
                scaled: true,
                buckland,
            };
            on_each_level(|| {
                let [mut means, mut errors, mut importance] = [0; 3].map(|_| vec![0.0; outer * inner]);
                combination.combine([&mut means, &mut errors, &mut importance], &Job::default()).unwrap();
                for (j, (&mean, &error)) in means.iter().zip(&errors).enumerate() {
                    let places = (0..models).map(|m| (j / inner * models + m) * inner + j % inner);
                    let cells = || places.clone().filter(|&at| included[at] == 1);
                    let weight = |at: usize| weights[if is_shared { at / inner % models } else { at }];
                    let mean_of = |value: &dyn Fn(usize) -> f64| {
                        cells().map(|at| weight(at) * value(at)).sum::<f64>()
                            / cells().map(weight).sum::<f64>()
                    };
                    let distance = |at: usize| se[at].hypot(estimates[at] - mean);
                    let expected = if buckland {
                        mean_of(&distance)
                    } else {
                        mean_of(&|at| distance(at).powi(2)).sqrt()
                    };
                    assert!(
                        (mean - mean_of(&|at| estimates[at])).abs() < 1e-13
                            && (error - expected).abs() < 1e-13
                    );
                }
            });
        }
    }
}
