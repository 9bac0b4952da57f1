//! Averages arrays of estimates along their axis of models.
//!
//! Neighbouring averages are taken together, as a *strip*. Each gets an origin near its value (`origins`), and one
//! pass over the models (`pass`) then gives its weighted sums (`sums`). Buckland's standard error takes a second pass.

mod broadcast;
mod inputs;
mod origins;
mod pass;
mod sums;
#[cfg(test)]
mod tests;

pub use broadcast::{Axis, Grid};
use broadcast::{ESTIMATES, Strip};
pub use inputs::Combination;
use inputs::{BLOCK, Readers, TILE};
use sums::{Summands, Vector};

use super::weights::LEAST_TOTAL_WEIGHT;
use crate::error::Result;
use crate::simd::{Simd, with_simd};
use crate::threads::Job;

/// Estimates in one task, if its averages have few models.
const TASK_CELLS: usize = 1 << 17;
/// The most averages in a strip, so that their sums stay in the first-level cache.
const STRIP: usize = 512;
/// With so few models, the processor fetches ahead in each one's row. Short strips let it do so during the arithmetic.
const FEW_MODELS: usize = 16;
const SHORT_STRIP: usize = 64;
/// The strip where values must be gathered. One tile then holds `BLOCK` models, which are gathered only once.
const GATHERED_STRIP: usize = TILE / BLOCK;
/// A run with fewer estimates, and fewer averages, than these is not worth a strip of its own.
const LEAST_RUN_CELLS: usize = 96;
const LEAST_RUN_AVERAGES: usize = 16;

impl Combination<'_> {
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

    /// Whether runs are so short that a strip takes several.
    fn spans_runs(&self) -> bool {
        self.grid.run.len * self.grid.models.len < LEAST_RUN_CELLS && self.grid.run.len < LEAST_RUN_AVERAGES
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
}
