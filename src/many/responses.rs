//! Linear models of many responses on one design.
//!
//! Each lane takes a response, and one walk over the subsets serves them all.

use std::ops::Range;

use super::figures::{FigureRows, Figures};
use super::projection::{Projection, Qr, Responses};
use crate::error::Result;
use crate::model::linear::lanes::{LaneWalk, LikelihoodRatio};
use crate::model::linear::steps::{Lanes, factor_len, moments_len};
use crate::model::linear::subtree::{LANE_VIF, within_range};
use crate::model::{Collinearity, Data, Design, Layout};
use crate::scorer::Scorer;
use crate::search::{LEAST_LANE_LOG_WEIGHT, Settings};
use crate::simd::{Simd, WIDEST, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// A task has about so many models, within these limits on its responses.
const TASK_MODELS: usize = 1 << 20;
const LEAST_TASK_RESPONSES: usize = 32;
const MOST_TASK_RESPONSES: usize = 4096;
/// So that a few threads have work.
const LEAST_TASKS: usize = 8;
/// Residuals this small beside the response may be rounding, and sums outside this range may have overflowed.
const LEAST_RESIDUAL: f64 = 1e-11;
const SQUARES: Range<f64> = 1e-200..1e200;

pub struct SharedDesign<'a> {
    space: &'a Space,
    scorer: Scorer,
    layout: Layout,
    /// In the order of the walk.
    columns: Vec<usize>,
    qr: Qr,
}

impl<'a> SharedDesign<'a> {
    /// For a linear model, whose own response is ignored. None unless the lanes can take all its candidates.
    pub fn new(data: &Data, space: &'a Space, settings: Settings, job: &Job) -> Result<Option<Self>> {
        let (p, columns) = (data.n_columns, space.all_columns());
        let (design, scorer) =
            (Design::new(data, &data.y, f64::INFINITY, job)?, Scorer::new(settings.criterion, data.n(), 1));

        let suits = settings.allows_side_by_side(space)
            && settings.covariance.is_none()
            && !scorer.is_saturated(p)
            && within_range(&scorer, space.terms.iter(), space.kept.len(), p)
            && Collinearity::new(&design, &columns, job).vif.iter().all(|&vif| vif < LANE_VIF);
        if !suits {
            return Ok(None);
        }

        let qr = Qr::new(data, &design, &columns);
        Ok(Some(Self { space, scorer, layout: Layout::new(&design, 0, true), columns, qr }))
    }

    /// Also copies the responses into `copy`, unless that is empty. Doing so on the way saves reading them twice.
    pub fn average(&self, responses: &Responses, copy: &mut [f64], job: &Job) -> Result<Figures> {
        let (n, count) = (self.qr.n_rows(), responses.count);
        let size = (TASK_MODELS >> self.space.terms.len()).min(count / LEAST_TASKS);
        let size =
            size.clamp(LEAST_TASK_RESPONSES, MOST_TASK_RESPONSES).next_multiple_of(LEAST_TASK_RESPONSES);
        // Each task gets its piece of each row, or its columns in one piece.
        let mut pieces: Vec<Vec<&mut [f64]>> = (0..count.div_ceil(size)).map(|_| Vec::new()).collect();
        let (line, piece) = if responses.is_by_column { (n * count, n * size) } else { (count, size) };
        for line in copy.chunks_mut(line) {
            pieces.iter_mut().zip(line.chunks_mut(piece)).for_each(|(pieces, piece)| pieces.push(piece));
        }
        let mut figures = Figures::unknown(count, self.space);
        let tasks = pieces.into_iter().zip(figures.split(size));
        job.map(tasks, |task, (mut copy, mut rows)| {
            with_simd!(simd => {
                let projections = self.qr.project(simd, responses, task * size..count.min((task + 1) * size), &mut copy);
                self.fill(simd, responses, &projections, &mut rows, job)
            });
            job.check()
        })?;
        Ok(figures)
    }

    /// Averages the models of each pack of responses, and writes their rows of `figures`.
    #[inline(always)]
    fn fill<S: Simd>(
        &self,
        simd: S,
        responses: &Responses,
        projections: &[Projection<S>],
        figures: &mut FigureRows,
        job: &Job,
    ) {
        let (space, scorer, layout, zero) = (self.space, &self.scorer, &self.layout, Lanes::splat(simd, 0.0));
        let (p, q, kept, total_weight) =
            (space.n_columns, space.terms.len(), space.kept.len(), self.qr.total_weight());
        let mut walk = LaneWalk::<S, true>::new(simd, space, job);
        for k in kept..=p {
            walk.by_size.push([
                zero + (scorer.penalty(kept) - scorer.penalty(k)).exp(),
                zero + (scorer.n - k as f64).recip(),
            ]);
        }
        let mut factor = Vec::new();
        let (mut moments, mut user) = (vec![zero; moments_len::<true>(p)], vec![[zero; 2]; p]);
        let intercept_row = layout.intercept.map(|ones| (ones, layout.working_row(ones)));

        for (start, projection) in (0..).step_by(Lanes::<S>::LEN).zip(projections) {
            let origin = projection.origin;
            let squares = projection.squares + origin * origin * total_weight;
            self.qr.factor(projection, self.qr.residual_squares(responses, projection), &mut factor);
            let rss = factor[factor_len(p) - 1];
            walk.run(LikelihoodRatio::power(rss, scorer.n), &factor, &mut moments);

            // The moments have the last column first.
            let at = |place: usize| moments_len::<true>(p - 1 - place);
            for (i, &column) in self.columns.iter().enumerate() {
                user[column] = [
                    moments[at(i)] * layout.unit[column],
                    moments[at(i) + p - i].sqrt() * layout.unit[column],
                ];
            }
            if let Some((ones, row)) = &intercept_row {
                let (mut mean, mut variance) = (origin, zero);
                for (i, &column) in self.columns.iter().enumerate() {
                    mean = moments[at(i)].mul_add(row[column], mean);
                    for (j, &other) in self.columns.iter().enumerate().skip(i) {
                        let product = row[column] * row[other] * if i == j { 1.0 } else { 2.0 };
                        variance = moments[at(i) + p - j].mul_add(product, variance);
                    }
                }
                user[*ones] = [mean, variance.sqrt()];
            }

            let (items, total) = (start..figures.nobs.len().min(start + Lanes::<S>::LEN), moments[0]);
            let (mut lightest, mut sum_of_errors) = (total, zero);
            for (term, masses) in space.terms.iter().zip(&walk.masses) {
                scatter((masses[0] / total).min(1.0), &mut figures.importance[items.start * q..], term.id, q);
                lightest = lightest.min(masses[0]);
            }
            for (j, &[estimate, se]) in user.iter().enumerate() {
                scatter(estimate, &mut figures.params[items.start * p..], j, p);
                scatter(se, &mut figures.se[items.start * p..], j, p);
                sum_of_errors += se;
            }
            for (lane, item) in items.enumerate() {
                let (rss, id) = (rss.lane(lane), walk.best_id.lane(lane) as u64);
                for (depth, term) in space.terms.iter().enumerate() {
                    figures.best[item * q + term.id] = id >> depth & 1 == 1;
                }
                let is_ordinary = SQUARES.contains(&rss)
                    && rss > LEAST_RESIDUAL * LEAST_RESIDUAL * squares.lane(lane)
                    && lightest.lane(lane) > LEAST_LANE_LOG_WEIGHT.exp()
                    && sum_of_errors.lane(lane).is_finite();
                if is_ordinary {
                    (figures.nobs[item], figures.df[item]) = (scorer.n, scorer.n - p as f64);
                }
            }
        }
    }
}

/// Writes the lanes down a `column` of the first `rows`, which have `width` entries each.
#[inline(always)]
fn scatter<S: Simd>(values: Lanes<S>, rows: &mut [f64], column: usize, width: usize) {
    let mut lanes = [0.0; WIDEST];
    values.store(&mut lanes);
    for (slot, &value) in rows[column..].iter_mut().step_by(width).zip(&lanes[..Lanes::<S>::LEN]) {
        *slot = value;
    }
}
