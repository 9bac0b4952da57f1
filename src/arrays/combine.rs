//! Averages a matrix of estimates b_m, with a row for each model, by the weights w_m from the models' scores.
//!
//! The average is b = sum w_m b_m. With standard errors s_m, its own is one of
//!
//! ```text
//! revised (Burnham and Anderson 2004)    sqrt(sum w_m (s_m^2 + (b_m - b)^2))
//! Buckland et al. (1997)                 sum w_m sqrt(s_m^2 + (b_m - b)^2)
//! ```

use super::weights::{LEAST_TOTAL_WEIGHT, Output, finite, first_pass, least};
use crate::error::Result;
use crate::simd::{LIFT, Pack, Simd, with_simd};
use crate::threads::Job;

/// Models in one task. Fixed, so that sums do not depend on the threads.
const TASK: usize = 1 << 13;
/// Models whose weights are worked out together.
const BLOCK: usize = 128;
/// Rows summed in registers. Few, so that memory is read nearly in order.
const ROWS: usize = 4;
/// A model whose score is this near the best is as good an origin, which ends most searches at once.
const NEAR_BEST: f64 = 10.0;
/// A model must improve on some origin by this much score to be worth reading.
const LEAST_GAIN: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct EstimateMatrix<'a> {
    pub scores: &'a [f64],
    pub estimates: &'a [f64],
    pub se: Option<&'a [f64]>,
    pub included: Option<&'a [u8]>,
    pub quantities: usize,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub scaled: bool,
    pub buckland: bool,
}

/// What a pass sums for each quantity, with `deviation` an estimate's distance from a given origin.
#[derive(Clone, Copy, PartialEq)]
enum Summands {
    /// Weight and deviation.
    Mean,
    /// Weight, deviation and deviation^2 + se^2.
    Revised,
    /// sqrt(deviation^2 + se^2) alone.
    Buckland,
}

/// Weighted sums for each quantity.
struct WeightedSums {
    total: f64,
    /// The weights of the models that omit it, and of those that include it.
    without: Vec<f64>,
    with: Vec<f64>,
    deviation: Vec<f64>,
    /// Of deviation^2 + se^2 or, for `Buckland`, of its root.
    squares: Vec<f64>,
}

impl WeightedSums {
    fn merge(mut self, other: Self) -> Self {
        self.total += other.total;
        let mine = [&mut self.without, &mut self.with, &mut self.deviation, &mut self.squares];
        for (mine, theirs) in
            mine.into_iter().zip([other.without, other.with, other.deviation, other.squares])
        {
            mine.iter_mut().zip(theirs).for_each(|(sum, part)| *sum += part);
        }
        self
    }
}

impl EstimateMatrix<'_> {
    /// Writes each quantity's estimate, standard error and importance.
    pub fn combine(self, options: Options, out: &mut [[f64; 3]], job: &Job) -> Result<()> {
        let least = finite(with_simd!(simd => least(simd, self.scores)))?;
        let origin = self.best_estimates(least);
        let first_summands =
            if options.buckland || self.se.is_none() { Summands::Mean } else { Summands::Revised };
        let sums = self.sum(first_summands, least, &origin, job)?;
        for (j, out) in out.iter_mut().enumerate() {
            let (with, without) = (sums.with[j] / sums.total, sums.without[j] / sums.total);
            let deviation = sums.deviation[j] / sums.with[j];
            let (mean, variance) =
                (origin[j] + deviation, (sums.squares[j] / sums.with[j] - deviation * deviation).abs());
            *out = match options.scaled {
                true => [mean, variance.sqrt(), with],
                false if with == 0.0 => [0.0; 3],
                false => [with * mean, (with * (variance + without * mean * mean)).sqrt(), with],
            };
        }
        if options.buckland && self.se.is_some() {
            let means: Vec<f64> = out.iter().map(|out| out[0]).collect();
            let distances = self.sum(Summands::Buckland, least, &means, job)?.squares;
            for (j, [mean, se, _]) in out.iter_mut().enumerate() {
                *se = match options.scaled {
                    true => distances[j] / sums.with[j],
                    false => (distances[j] + sums.without[j] * mean.abs()) / sums.total,
                };
            }
        }
        for j in (0..self.quantities).filter(|&j| options.scaled && sums.with[j] < LEAST_TOTAL_WEIGHT) {
            if let Some([mean, se, _]) = self.combine_alone(j, options, job)? {
                out[j] = [mean, se, out[j][2]];
            }
        }
        Ok(())
    }

    fn includes(&self, model: usize, j: usize) -> bool {
        self.included.is_none_or(|included| included[model * self.quantities + j] != 0)
    }

    /// Each quantity in the best model that includes it. Moments about that origin do not cancel.
    fn best_estimates(&self, least: f64) -> Vec<f64> {
        let mut best = vec![(f64::INFINITY, 0.0); self.quantities];
        let mut worst_best = f64::INFINITY;
        for (block, scores) in self.scores.chunks(BLOCK).enumerate() {
            if worst_best < least + NEAR_BEST {
                break;
            }
            for (model, &score) in (block * BLOCK..).zip(scores) {
                if score < worst_best - LEAST_GAIN {
                    for (j, best) in best.iter_mut().enumerate() {
                        if score < best.0 && self.includes(model, j) {
                            *best = (score, self.estimates[model * self.quantities + j]);
                        }
                    }
                    worst_best = best.iter().fold(least, |worst, best| worst.max(best.0));
                }
            }
        }
        best.into_iter().map(|best| best.1).collect()
    }

    /// Quantity `j` among only the models that include it, if any has a finite score.
    fn combine_alone(&self, j: usize, options: Options, job: &Job) -> Result<Option<[f64; 3]>> {
        let counts = |&model: &usize| self.includes(model, j) && self.scores[model].is_finite();
        let models: Vec<usize> = (0..self.scores.len()).filter(counts).collect();
        if models.is_empty() {
            return Ok(None);
        }
        let column =
            |matrix: &[f64]| models.iter().map(|m| matrix[m * self.quantities + j]).collect::<Vec<_>>();
        let scores: Vec<f64> = models.iter().map(|&model| self.scores[model]).collect();
        let (estimates, se) = (column(self.estimates), self.se.map(column));
        let alone = EstimateMatrix {
            scores: &scores,
            estimates: &estimates,
            se: se.as_deref(),
            included: None,
            quantities: 1,
        };
        let mut out = [[0.0; 3]];
        alone.combine(options, &mut out, job)?;
        Ok(Some(out[0]))
    }

    fn sum(&self, summands: Summands, least: f64, origin: &[f64], job: &Job) -> Result<WeightedSums> {
        let task = |task: usize| {
            let models = task * TASK..self.scores.len().min((task + 1) * TASK);
            // Each arm is compiled with its own constant `summands`.
            Ok(with_simd!(simd => match summands {
                Summands::Mean => self.sum_task(simd, Summands::Mean, models, least, origin),
                Summands::Revised => self.sum_task(simd, Summands::Revised, models, least, origin),
                Summands::Buckland => self.sum_task(simd, Summands::Buckland, models, least, origin),
            }))
        };
        job.reduce(0..self.scores.len().div_ceil(TASK), &task, &WeightedSums::merge)
    }

    #[inline(always)]
    fn sum_task<S: Simd>(
        &self,
        simd: S,
        summands: Summands,
        models: std::ops::Range<usize>,
        least: f64,
        origin: &[f64],
    ) -> WeightedSums {
        let (p, width) = (self.quantities, Pack::<S, 1>::LEN);
        let zero = Pack::<S, 1>::splat(simd, 0.0);
        let mut sums = vec![[zero; 4]; p.div_ceil(width)];
        let origins: Vec<_> = origin.chunks(width).map(|origin| Pack::load_or(simd, origin, 0.0)).collect();
        let (mut weights, mut rows, mut total) = ([0.0; BLOCK], [(0, 0.0); BLOCK], 0.0);
        let mut padded = (Vec::new(), Vec::new(), Vec::new());
        // Positions within a block fit 32 bits, which spares a check for overflow.
        let block = (u32::MAX as usize / p).clamp(1, BLOCK);
        for first in models.clone().step_by(block) {
            let scores = &self.scores[first..models.end.min(first + block)];
            let weights = &mut weights[..scores.len()];
            total += first_pass(simd, Output::RelativeLikelihood, scores, least, weights) / LIFT;
            // A row's last vector runs into the next row, in lanes that nothing reads.
            let span = scores.len() * p + width;
            let estimates = window(self.estimates, first * p, span, &mut padded.0);
            let se = window(self.se.unwrap_or(self.estimates), first * p, span, &mut padded.1);
            let included = self.included.map(|included| window(included, first * p, span, &mut padded.2));
            // Models with no weight are left out, since their estimates may be NaN.
            let mut count = 0;
            for (row, &weight) in weights.iter().enumerate() {
                rows[count % BLOCK] = ((row * p) as u32, weight);
                count += usize::from(weight > 0.0);
            }
            for rows in rows[..count].chunks(ROWS) {
                for (start, (sums, &origin)) in (0..).step_by(width).zip(sums.iter_mut().zip(&origins)) {
                    let values = [&estimates[start..], &se[start..]];
                    *sums = match included {
                        Some(included) => {
                            add_rows::<S, true>(summands, rows, values, &included[start..], origin, *sums)
                        }
                        None => add_rows::<S, false>(summands, rows, values, &[], origin, *sums),
                    };
                }
            }
        }
        let unpack = |sum: usize| (0..p).map(|j| sums[j / width][sum].lane(j % width)).collect();
        WeightedSums { total, without: unpack(0), with: unpack(1), deviation: unpack(2), squares: unpack(3) }
    }
}

/// Adds one vector from each row, given by its position and weight, to the fields of `WeightedSums`.
#[inline(always)]
fn add_rows<S: Simd, const MASKED: bool>(
    summands: Summands,
    rows: &[(u32, f64)],
    [estimates, se]: [&[f64]; 2],
    included: &[u8],
    origin: Pack<S, 1>,
    [mut without, mut with, mut deviations, mut squares]: [Pack<S, 1>; 4],
) -> [Pack<S, 1>; 4] {
    // Slices of one length share one bounds check.
    let (simd, len, width) = (origin.simd(), estimates.len(), Pack::<S, 1>::LEN);
    let (se, included) = (&se[..len], if MASKED { &included[..len] } else { included });
    for &(at, weight) in rows {
        let (lanes, weight) = (at as usize..at as usize + width, origin.constant(weight));
        let mut deviation = Pack::load(simd, &estimates[lanes.clone()]) - origin;
        let (mut square, mut share) = (deviation * deviation, weight);
        if summands != Summands::Mean {
            let se = Pack::load(simd, &se[lanes.clone()]);
            square = se.mul_add(se, square);
        }
        if MASKED {
            let mask = Pack::nonzero(simd, &included[lanes]);
            (deviation, square, share) =
                (mask.select(deviation, 0.0), mask.select(square, 0.0), mask.select(weight, 0.0));
        }
        if summands != Summands::Buckland {
            (with, without) = (with + share, without + (weight - share));
            deviations = deviation.mul_add(weight, deviations);
        }
        match summands {
            Summands::Mean => {}
            Summands::Revised => squares = square.mul_add(weight, squares),
            Summands::Buckland => squares = square.sqrt().mul_add(weight, squares),
        }
    }
    [without, with, deviations, squares]
}

/// `span` values from `start`, copied into `spare` and padded if they run past the end.
#[inline(always)]
fn window<'a, T: Copy + Default>(
    values: &'a [T],
    start: usize,
    span: usize,
    spare: &'a mut Vec<T>,
) -> &'a [T] {
    values.get(start..start + span).unwrap_or_else(|| {
        *spare = values[start..].to_vec();
        spare.resize(span, T::default());
        spare
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::testing::on_each_level;

    #[test]
    fn scaled_averages_match_plain_arithmetic() {
        let (models, quantities) = (301, 11);
        let wave =
            |len: usize, rate: f64| (0..len).map(|i| 2.0 + (rate * i as f64).sin()).collect::<Vec<_>>();
        let (scores, estimates, se) =
            (wave(models, 1.0), wave(models * quantities, 2.0), wave(models * quantities, 3.0));
        let included: Vec<u8> =
            wave(models * quantities, 5.0).iter().map(|&value| u8::from(value > 2.0)).collect();
        let matrix = EstimateMatrix {
            scores: &scores,
            estimates: &estimates,
            se: Some(&se),
            included: Some(&included),
            quantities,
        };
        for buckland in [false, true] {
            on_each_level(|| {
                let mut out = vec![[0.0; 3]; quantities];
                matrix.combine(Options { scaled: true, buckland }, &mut out, &Job::default()).unwrap();
                for (j, [mean, error, _]) in out.into_iter().enumerate() {
                    let cells = || (j..estimates.len()).step_by(quantities).filter(|&at| included[at] == 1);
                    let weight = |at: usize| (-0.5 * scores[at / quantities]).exp();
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
