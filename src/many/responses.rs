//! Linear models of many responses on one design.
//!
//! X is factored once, as QR. Each lane takes a response y, for which the walk over the subsets needs only Q'y and
//! the residual sum of squares.

use std::ops::Range;

use super::{FigureRows, Figures};
use crate::error::Result;
use crate::linalg::{Columns, normalise, project_out};
use crate::model::linear::lanes::{LOG_RANGE, LaneWalk, LikelihoodRatio};
use crate::model::linear::steps::{Lanes, factor_len, moments_len, remove_roots};
use crate::model::linear::subtree::{LANE_VIF, within_range};
use crate::model::{Collinearity, Data, Design, Layout};
use crate::scorer::Scorer;
use crate::search::{Method, Settings};
use crate::simd::{Aligned, Simd, WIDEST, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// With more terms, pruning can save more than the lanes do, and each response fills lanes of its own.
const MOST_TERMS: usize = 16;
/// A task has about so many models, within these limits on its responses.
const TASK_MODELS: usize = 1 << 20;
const TASK_RESPONSES: [usize; 2] = [32, 4096];
/// So that a few threads have work.
const LEAST_TASKS: usize = 8;
/// Rows read together: few, so that a task's pieces of them stay in the cache.
const BLOCK: usize = 12;
/// The same where each response's rows lie together.
const COLUMN_BLOCK: usize = 128;
/// Columns of Q whose sums stay in registers.
const GROUP: usize = 4;
/// With a smaller share of the sum of squares left over, subtraction would lose too many digits of it.
const LEAST_SHARE: f64 = 1e-3;
/// Residuals this small beside the response may be rounding, and sums outside this range may have overflowed.
const LEAST_RESIDUAL: f64 = 1e-11;
const SQUARES: Range<f64> = 1e-200..1e200;
/// Every term's log weight must be this far above the lanes' cutoff.
const LEAST_LOG_MARGIN: f64 = 50.0;

/// A matrix with a column for each response.
#[derive(Clone, Copy)]
pub struct Responses<'a> {
    pub values: &'a [f64],
    pub count: usize,
    pub is_by_column: bool,
}

/// What the walk needs of the responses from `first` on, one in each lane.
struct Projection<S: Simd> {
    first: usize,
    /// Taken off each response, since a far origin would cost digits.
    origin: Lanes<S>,
    /// y'y and Q'y.
    squares: Lanes<S>,
    effects: Vec<[Lanes<S>; GROUP]>,
}

pub struct SharedDesign<'a> {
    space: &'a Space,
    scorer: Scorer,
    layout: Layout,
    /// In the order of the walk.
    columns: Vec<usize>,
    /// Each row's offset, and the root of its weight.
    rows: Vec<[f64; 2]>,
    /// Q by groups of columns, padded with zeros, and then by rows; and R by columns.
    q: Vec<[f64; GROUP]>,
    r: Columns,
}

impl<'a> SharedDesign<'a> {
    /// For a linear model, whose own response is ignored. None unless the lanes can take all its candidates.
    pub fn new(data: &Data, space: &'a Space, settings: Settings, job: &Job) -> Result<Option<Self>> {
        let (n, p, mut columns) = (data.n_rows(), data.n_columns, Vec::new());
        let (design, scorer) =
            (Design::new(data, &data.y, f64::INFINITY, job)?, Scorer::new(settings.criterion, data.n(), 1));
        space.columns_into(0..space.terms.len(), &mut columns);
        let suits = space.terms.len() <= MOST_TERMS
            && settings.optimal.is_none()
            && settings.covariance.is_none()
            && settings.method != Method::Sample
            && space.rules.size_priors.is_empty()
            && !scorer.is_saturated(p)
            && within_range(&scorer, space.terms.iter(), space.kept.len(), p)
            && Collinearity::new(&design, &columns, job).vif.iter().all(|&vif| vif < LANE_VIF);
        if !suits {
            return Ok(None);
        }

        let (x, roots) = (
            design.working_columns(data, n, |i| i),
            (0..n).map(|i| data.weight(i).sqrt()).collect::<Vec<_>>(),
        );
        let (mut q, mut r) = (Columns::zeros(n, p), Columns::zeros(p, p));
        with_simd!(simd => for (j, &column) in columns.iter().enumerate() {
            let (earlier, own) = q.split(j);
            own.iter_mut().zip(x.column(column).iter().zip(&roots)).for_each(|(slot, (x, root))| *slot = x * root);
            // Gram-Schmidt twice over, so that Q is orthonormal to rounding.
            for (i, direction) in earlier.chunks_exact(own.len()).enumerate().cycle().take(2 * j) {
                r.column_mut(j)[i] += project_out(simd, own, direction);
            }
            r.column_mut(j)[j] = normalise(simd, own);
        });
        let entry = |i: usize, j: usize| if j < p { q.column(j)[i] } else { 0.0 };
        let q = (0..n * p.div_ceil(GROUP))
            .map(|at| std::array::from_fn(|j| entry(at % n, at / n * GROUP + j)))
            .collect();
        let rows = roots.iter().enumerate().map(|(i, &root)| [data.offset(i), root]).collect();
        Ok(Some(Self { space, scorer, layout: Layout::new(&design, 0, true), columns, rows, q, r }))
    }

    /// Also copies the responses into `copy`, unless that is empty. Doing so on the way saves reading them twice.
    pub fn average(&self, responses: &Responses, copy: &mut [f64], job: &Job) -> Result<Figures> {
        let (n, count) = (self.rows.len(), responses.count);
        let size = (TASK_MODELS >> self.space.terms.len()).min(count / LEAST_TASKS);
        let size = size.clamp(TASK_RESPONSES[0], TASK_RESPONSES[1]).next_multiple_of(TASK_RESPONSES[0]);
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
                let projections = self.project(simd, responses, task * size..count.min((task + 1) * size), &mut copy);
                self.fill(simd, responses, &projections, &mut rows, job)
            });
            job.check()
        })?;
        Ok(figures)
    }

    /// Sets `y` to some `rows` of a pack of responses, less the offset and origin, and weighted.
    #[inline(always)]
    fn load<S: Simd>(&self, responses: &Responses, pack: &Projection<S>, rows: Range<usize>, y: &mut [f64]) {
        let (Responses { values, count, is_by_column }, n) = (*responses, self.rows.len());
        let (simd, width, y) = (pack.origin.simd(), Lanes::<S>::LEN, &mut y[..rows.len() * Lanes::<S>::LEN]);
        if is_by_column {
            let column = |lane: usize| &values[(pack.first + lane).min(count - 1) * n..][rows.clone()];
            for lane in (0..width).step_by(4) {
                let [a, b, c, d] = [column(lane), column(lane + 1), column(lane + 2), column(lane + 3)];
                for (i, row) in y.chunks_exact_mut(width).enumerate() {
                    row[lane..lane + 4].copy_from_slice(&[a[i], b[i], c[i], d[i]]);
                }
            }
        }
        let (origin, mut at) = (pack.origin, rows.start * count + pack.first);
        for (row, &[offset, root]) in y.chunks_exact_mut(width).zip(&self.rows[rows]) {
            // Lanes past the last response run into the next row, and are ignored.
            let raw =
                if is_by_column { Lanes::load(simd, row) } else { Lanes::load_or(simd, &values[at..], 0.0) };
            ((raw - offset - origin) * root).store(row);
            at += count;
        }
    }

    /// One pass over some responses, in nearly the order of their memory.
    #[inline(always)]
    fn project<S: Simd>(
        &self,
        simd: S,
        responses: &Responses,
        items: Range<usize>,
        copy: &mut [&mut [f64]],
    ) -> Vec<Projection<S>> {
        let (Responses { values, count, is_by_column }, n) = (*responses, self.rows.len());
        let (width, zero) = (Lanes::<S>::LEN, Lanes::splat(simd, 0.0));
        let (mut packs, mut y) =
            (Vec::with_capacity(items.len().div_ceil(width)), Aligned::zeros(COLUMN_BLOCK * width));
        for first in items.clone().step_by(width) {
            let effects = vec![[zero; GROUP]; self.q.len() / n];
            packs.push(Projection { first, origin: zero, squares: zero, effects });
        }
        let (together, block) = if is_by_column { (1, COLUMN_BLOCK) } else { (packs.len(), BLOCK) };
        for packs in packs.chunks_mut(together) {
            if let (true, [copy]) = (is_by_column, &mut *copy) {
                let (first, end) = (packs[0].first, items.end.min(packs[0].first + width));
                copy[(first - items.start) * n..(end - items.start) * n]
                    .copy_from_slice(&values[first * n..end * n]);
            }
            for start in (0..n).step_by(block) {
                let rows = start..n.min(start + block);
                if !is_by_column && let Some(copy) = copy.get_mut(rows.clone()) {
                    for (i, copy) in rows.clone().zip(copy) {
                        copy.copy_from_slice(&values[i * count..][items.clone()]);
                    }
                }
                for pack in packs.iter_mut() {
                    if start == 0 && self.layout.intercept.is_some() {
                        self.load(responses, pack, 0..1, &mut y);
                        pack.origin = Lanes::load(simd, &y) / self.rows[0][1];
                    }
                    self.load(responses, pack, rows.clone(), &mut y);
                    self.add_rows(&y, rows.clone(), pack);
                }
            }
        }
        packs
    }

    #[inline(always)]
    fn add_rows<S: Simd>(&self, y: &[f64], rows: Range<usize>, pack: &mut Projection<S>) {
        let (simd, n) = (pack.origin.simd(), self.rows.len());
        for (group, effects) in pack.effects.iter_mut().enumerate() {
            let (mut sums, mut squares) = (*effects, pack.squares);
            for (y, q) in y.chunks_exact(Lanes::<S>::LEN).zip(&self.q[group * n..][rows.clone()]) {
                let y = Lanes::load(simd, y);
                for (sum, &entry) in sums.iter_mut().zip(q) {
                    *sum = y.mul_add(entry, *sum);
                }
                if group == 0 {
                    squares = y.mul_add(y, squares);
                }
            }
            (*effects, pack.squares) = (sums, squares);
        }
    }

    /// The largest model's residual sum of squares: y'y - |Q'y|^2, or from a second pass where that cancels.
    #[inline(always)]
    fn residual_squares<S: Simd>(&self, responses: &Responses, projection: &Projection<S>) -> Lanes<S> {
        let (n, mut difference) = (self.rows.len(), projection.squares);
        for &effect in projection.effects.as_flattened() {
            difference = effect.mul_add(-effect, difference);
        }
        let (cancels, zero) = (difference.lt(projection.squares * LEAST_SHARE), difference.constant(0.0));
        if cancels.select(zero + 1.0, 0.0).sum() == 0.0 {
            return difference;
        }
        let (width, mut rss) = (Lanes::<S>::LEN, zero);
        let mut y = Aligned::zeros(COLUMN_BLOCK * width);
        for start in (0..n).step_by(COLUMN_BLOCK) {
            let rows = start..n.min(start + COLUMN_BLOCK);
            self.load(responses, projection, rows.clone(), &mut y);
            for (i, y) in rows.zip(y.chunks_exact(width)) {
                let mut residual = Lanes::load(zero.simd(), y);
                for (group, effects) in projection.effects.iter().enumerate() {
                    for (effect, &entry) in effects.iter().zip(&self.q[group * n + i]) {
                        residual = effect.mul_add(-entry, residual);
                    }
                }
                rss = residual.mul_add(residual, rss);
            }
        }
        cancels.select(rss, difference)
    }

    /// Sets the walk's factor.
    #[inline(always)]
    fn factor<S: Simd>(&self, projection: &Projection<S>, rss: Lanes<S>, factor: &mut Vec<Lanes<S>>) {
        let p = self.columns.len();
        factor.clear();
        for (i, &effect) in projection.effects.as_flattened()[..p].iter().enumerate() {
            for j in i..p {
                factor.push(rss.constant(self.r.column(j)[i]));
            }
            factor.push(effect);
        }
        factor.push(rss.sqrt());
        remove_roots(p, factor);
    }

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
        let (p, q, kept, total_weight) = (
            space.n_columns,
            space.terms.len(),
            space.kept.len(),
            self.rows.iter().map(|[_, root]| root * root).sum::<f64>(),
        );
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
            self.factor(projection, self.residual_squares(responses, projection), &mut factor);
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
                    && lightest.lane(lane) > (LEAST_LOG_MARGIN - LOG_RANGE).exp()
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
