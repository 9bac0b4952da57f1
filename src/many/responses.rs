//! Linear models of many responses on one design.
//!
//! X is factored once, as QR. Each lane takes a response y, for which the walk over the subsets needs only Q'y and
//! the residual sum of squares.

use std::ops::Range;

use super::Figures;
use crate::error::Result;
use crate::linalg::{Columns, normalise, project_out};
use crate::model::linear::lanes::{LOG_RANGE, LaneWalk, LikelihoodRatio};
use crate::model::linear::steps::{Lanes, factor_len, moments_len, remove_roots};
use crate::model::linear::subtree::{LANE_VIF, within_range};
use crate::model::{Collinearity, Data, Design, Layout};
use crate::scorer::Scorer;
use crate::search::{Method, Settings};
use crate::simd::{Aligned, Simd, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// With more terms, pruning can save more than the lanes do, and each response fills lanes of its own.
const MOST_TERMS: usize = 16;
/// A task has about so many models, within these limits on its responses.
const TASK_MODELS: usize = 1 << 20;
const TASK_RESPONSES: [usize; 2] = [32, 512];
/// Rows read together: few enough for the processor to fetch ahead in each.
const BLOCK: usize = 16;
/// The same where each response's rows lie together.
const COLUMN_BLOCK: usize = 8 * BLOCK;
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
    data: &'a Data<'a>,
    space: &'a Space,
    scorer: Scorer,
    layout: Layout,
    /// In the order of the walk.
    columns: Vec<usize>,
    /// The roots of the rows' weights.
    roots: Vec<f64>,
    /// Q by groups of columns, padded with zeros, and then by rows; and R by columns.
    q: Vec<[f64; GROUP]>,
    r: Columns,
}

impl<'a> SharedDesign<'a> {
    /// For a linear model, whose own response is ignored. None unless the lanes can take all its candidates.
    pub fn new(data: &'a Data<'a>, space: &'a Space, settings: Settings, job: &Job) -> Result<Option<Self>> {
        let (n, p, mut columns) = (data.n_rows(), data.n_columns, Vec::new());
        let (design, scorer) =
            (Design::new(data, &data.y, f64::INFINITY, job)?, Scorer::new(settings.criterion, data.n(), 1));
        space.columns_into(0..space.terms.len(), &mut columns);
        let suits = space.terms.len() <= MOST_TERMS
            && settings.optimal.is_none()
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
        Ok(Some(Self { data, space, scorer, layout: Layout::new(&design, 0, true), columns, roots, q, r }))
    }

    pub fn average(&self, responses: &Responses, job: &Job) -> Result<Figures> {
        let size = (TASK_MODELS >> self.space.terms.len()).clamp(TASK_RESPONSES[0], TASK_RESPONSES[1]);
        let task = |_, first: usize| {
            let count = size.min(responses.count - first);
            let mut figures = Figures::unknown(count, self.space);
            with_simd!(simd => self.fill(simd, responses, first, &mut figures, job));
            job.check().map(|()| figures)
        };
        job.map((0..responses.count).step_by(size), task).map(Figures::joined)
    }

    /// Sets `y` to some `rows` of the responses from `first` on, less the offset and `origin`, and weighted.
    #[inline(always)]
    fn load<S: Simd>(
        &self,
        responses: &Responses,
        first: usize,
        origin: Lanes<S>,
        rows: Range<usize>,
        y: &mut [f64],
    ) {
        let (Responses { values, count, is_by_column }, n) = (*responses, self.roots.len());
        let (simd, width) = (origin.simd(), Lanes::<S>::LEN);
        if is_by_column {
            for lane in (0..width).step_by(2) {
                let column = |lane: usize| &values[(first + lane).min(count - 1) * n..][rows.clone()];
                for ((row, &left), &right) in
                    y.chunks_exact_mut(width).zip(column(lane)).zip(column(lane + 1))
                {
                    row[lane..lane + 2].copy_from_slice(&[left, right]);
                }
            }
        }
        for (i, row) in rows.zip(y.chunks_exact_mut(width)) {
            // Lanes past the last response run into the next row, and are ignored.
            let raw = if is_by_column { &*row } else { &values[i * count + first..] };
            ((Lanes::load_or(simd, raw, 0.0) - self.data.offset(i) - origin) * self.roots[i]).store(row);
        }
    }

    /// One pass over `count` responses from `first` on, in nearly the order of their memory.
    #[inline(always)]
    fn project<S: Simd>(
        &self,
        simd: S,
        responses: &Responses,
        first: usize,
        count: usize,
    ) -> Vec<Projection<S>> {
        let (n, width, zero) = (self.roots.len(), Lanes::<S>::LEN, Lanes::splat(simd, 0.0));
        let (mut projections, mut y) = (Vec::new(), Aligned::zeros(COLUMN_BLOCK * width));
        for first in (first..first + count).step_by(width) {
            let mut origin = zero;
            if self.layout.intercept.is_some() {
                self.load(responses, first, zero, 0..1, &mut y);
                origin = Lanes::load(simd, &y) / self.roots[0];
            }
            let effects = vec![[zero; GROUP]; self.q.len() / n];
            projections.push(Projection { first, origin, squares: zero, effects });
        }
        let (packs, block) = if responses.is_by_column { (1, COLUMN_BLOCK) } else { (count, BLOCK) };
        for together in projections.chunks_mut(packs) {
            for start in (0..n).step_by(block) {
                let rows = start..n.min(start + block);
                for projection in together.iter_mut() {
                    let y = &mut y[..rows.len() * width];
                    self.load(responses, projection.first, projection.origin, rows.clone(), y);
                    for (group, effects) in projection.effects.iter_mut().enumerate() {
                        let (mut sums, mut squares) = (*effects, projection.squares);
                        for (y, q) in y.chunks_exact(width).zip(&self.q[group * n..][rows.clone()]) {
                            let y = Lanes::load(simd, y);
                            for (sum, &entry) in sums.iter_mut().zip(q) {
                                *sum = y.mul_add(entry, *sum);
                            }
                            if group == 0 {
                                squares = y.mul_add(y, squares);
                            }
                        }
                        (*effects, projection.squares) = (sums, squares);
                    }
                }
            }
        }
        projections
    }

    /// The largest model's residual sum of squares: y'y - |Q'y|^2, or from a second pass where that cancels.
    #[inline(always)]
    fn residual_squares<S: Simd>(&self, responses: &Responses, projection: &Projection<S>) -> Lanes<S> {
        let (n, mut difference) = (self.roots.len(), projection.squares);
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
            self.load(responses, projection.first, projection.origin, rows.clone(), &mut y);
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
    fn fill<S: Simd>(&self, simd: S, responses: &Responses, first: usize, figures: &mut Figures, job: &Job) {
        let (space, scorer, layout, zero) = (self.space, &self.scorer, &self.layout, Lanes::splat(simd, 0.0));
        let (p, q, kept, total_weight) = (
            space.n_columns,
            space.terms.len(),
            space.kept.len(),
            self.roots.iter().map(|root| root * root).sum::<f64>(),
        );
        let mut walk = LaneWalk::<S, true>::new(simd, space, job);
        for k in kept..=p {
            walk.by_size.push([
                zero + (scorer.penalty(kept) - scorer.penalty(k)).exp(),
                zero + (scorer.n - k as f64).recip(),
            ]);
        }
        let (projections, mut factor) =
            (self.project(simd, responses, first, figures.nobs.len()), Vec::new());
        let (mut moments, mut user) = (vec![zero; moments_len::<true>(p)], vec![[zero; 2]; p]);
        let intercept_row = layout.intercept.map(|ones| (ones, layout.working_row(ones)));

        for (start, projection) in (0..).step_by(Lanes::<S>::LEN).zip(&projections) {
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

            for (lane, item) in (start..figures.nobs.len()).enumerate().take(Lanes::<S>::LEN) {
                let (total, rss, id) =
                    (moments[0].lane(lane), rss.lane(lane), walk.best_id.lane(lane) as u64);
                let mut lightest = total;
                for (depth, (term, masses)) in space.terms.iter().zip(&walk.masses).enumerate() {
                    figures.importance[item * q + term.id] = (masses[0].lane(lane) / total).min(1.0);
                    figures.best[item * q + term.id] = id >> depth & 1 == 1;
                    lightest = lightest.min(masses[0].lane(lane));
                }
                let mut is_ordinary = SQUARES.contains(&rss)
                    && rss > LEAST_RESIDUAL * LEAST_RESIDUAL * squares.lane(lane)
                    && lightest > (LEAST_LOG_MARGIN - LOG_RANGE).exp();
                for (j, [estimate, se]) in user.iter().enumerate() {
                    (figures.params[item * p + j], figures.se[item * p + j]) =
                        (estimate.lane(lane), se.lane(lane));
                    is_ordinary &= se.lane(lane).is_finite();
                }
                if is_ordinary {
                    (figures.nobs[item], figures.df[item]) = (scorer.n, scorer.n - p as f64);
                }
            }
        }
    }
}
