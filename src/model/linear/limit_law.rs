//! Draws from the limit law of an averaged estimator (Hjort and Claeskens 2003).
//!
//! In the limit the log-likelihood is quadratic, with information R'R. A draw z is then the response of a
//! linear model with design R and unit variance. Model m has residual sum of squares Q_m, and weight
//! proportional to exp(-Q_m / 2 - per_column * columns). The all-subsets walk averages those models, with a
//! draw in each lane.

use super::lanes::{LaneWalk, LikelihoodRatio};
use super::steps::{Lanes, factor_len, remove_roots};
use crate::error::Result;
use crate::simd::{Simd, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// Draws in one task.
const TASK: usize = 256;

/// The space's columns must be the kept ones, and then each term's in turn.
pub struct LimitLaw<'a> {
    pub space: &'a Space,
    /// The upper triangle R of the information R'R, as a square matrix by rows.
    pub root: &'a [f64],
    /// How far a column lowers a log weight.
    pub per_column: f64,
}

impl LimitLaw<'_> {
    /// The numbers for each draw: the averaged error by column, and the share of the weight by term.
    pub fn outputs(&self) -> usize {
        self.space.n_columns + self.space.terms.len()
    }

    /// Each row of `draws` is a standard normal z, for the score vector R'z.
    pub fn simulate(&self, draws: &[f64], out: &mut [f64], job: &Job) -> Result<()> {
        let tasks = draws.chunks(TASK * self.space.n_columns).zip(out.chunks_mut(TASK * self.outputs()));
        job.map(tasks, |_, (draws, out)| with_simd!(simd => self.simulate_task(simd, draws, out, job)))
            .map(drop)
    }

    #[inline(always)]
    fn simulate_task<S: Simd>(&self, simd: S, draws: &[f64], out: &mut [f64], job: &Job) -> Result<()> {
        let (p, zero) = (self.space.n_columns, Lanes::splat(simd, 0.0));
        let entries = (0..p).flat_map(|i| self.root[i * p..][i..p].iter().chain(&[0.0])).chain(&[0.0]);
        let mut factor: Vec<_> = entries.map(|&entry| Lanes::splat(simd, entry)).collect();
        remove_roots(p, &mut factor);
        let penalty = |size: usize| [Lanes::splat(simd, (-self.per_column * size as f64).exp()), zero];
        let (mut sums, mut walk) = (vec![zero; 2 + p], LaneWalk::<S, false>::new(simd, self.space, job));
        walk.by_size.extend((0..=p).map(penalty));

        let width = Lanes::<S>::LEN;
        for (draws, out) in draws.chunks(width * p).zip(out.chunks_mut(width * self.outputs())) {
            for i in 0..p {
                let z = Lanes::from_fn(simd, |lane| draws.get(lane * p + i).copied().unwrap_or(0.0));
                factor[factor_len(p) - factor_len(p - i - 1) - 1] = z / self.root[i * p + i];
            }
            walk.run(LikelihoodRatio::Exponential, &factor, &mut sums);
            job.check()?;
            for (lane, out) in out.chunks_exact_mut(self.outputs()).enumerate() {
                let per_weight = sums[0].lane(lane).recip();
                let totals = sums[2..].iter().rev().chain(walk.masses.iter().map(|masses| &masses[0]));
                out.iter_mut().zip(totals).for_each(|(out, total)| *out = total.lane(lane) * per_weight);
            }
        }
        Ok(())
    }
}
