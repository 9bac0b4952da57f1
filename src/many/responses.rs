//! Linear models of many responses on one design.
//!
//! X is factored once, as QR. Each lane takes a response y, for which the walk over the subsets needs only Q'y and
//! the residual sum of squares.

use super::Figures;
use crate::error::Result;
use crate::linalg::{Columns, normalise, project_out};
use crate::model::linear::lanes::{LOG_RANGE, LaneWalk, LikelihoodRatio};
use crate::model::linear::steps::{Lanes, factor_len, moments_len, remove_roots};
use crate::model::linear::subtree::{LANE_VIF, within_range};
use crate::model::{Collinearity, Data, Design, Layout};
use crate::scorer::Scorer;
use crate::search::{Method, Settings};
use crate::simd::{Simd, with_simd};
use crate::space::Space;
use crate::threads::Job;

/// With more terms, pruning can save more than the lanes do, and each response fills lanes of its own.
const MOST_TERMS: usize = 16;
/// The responses in one task: a whole number of packs at any width.
const TASK: usize = 256;
/// Residuals this small beside the response may be rounding, and sums outside this range may have overflowed.
const LEAST_RESIDUAL: f64 = 1e-11;
const SQUARES: std::ops::Range<f64> = 1e-200..1e200;
/// Every term's log weight must be this far above the lanes' cutoff.
const LEAST_LOG_MARGIN: f64 = 50.0;

/// A matrix with a column for each response.
#[derive(Clone, Copy)]
pub struct Responses<'a> {
    pub values: &'a [f64],
    pub count: usize,
    pub is_by_column: bool,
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
    /// Q by rows, and R by columns.
    q: Vec<f64>,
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
        let q = (0..n * p).map(|at| q.column(at % p)[at / p]).collect();
        Ok(Some(Self { data, space, scorer, layout: Layout::new(&design, 0, true), columns, roots, q, r }))
    }

    pub fn average(&self, responses: &Responses, job: &Job) -> Result<Figures> {
        let task = |_, first: usize| {
            let count = TASK.min(responses.count - first);
            let mut figures = Figures::unknown(count, self.space);
            with_simd!(simd => self.fill(simd, responses, first, &mut figures, job));
            job.check().map(|()| figures)
        };
        job.map((0..responses.count).step_by(TASK), task).map(Figures::joined)
    }

    /// Sets `y` to the weighted responses from `first` on, less the offset and what is returned.
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, responses: &Responses, first: usize, y: &mut [Lanes<S>]) -> Lanes<S> {
        let (Responses { values, count, is_by_column }, n) = (*responses, y.len());
        for (i, y) in y.iter_mut().enumerate() {
            *y = match is_by_column {
                true => Lanes::from_fn(simd, |lane| values[(first + lane).min(count - 1) * n + i]),
                false => Lanes::load_or(simd, &values[i * count + first..(i + 1) * count], 0.0),
            } - self.data.offset(i);
        }
        // A far origin would cost digits.
        let origin = if self.layout.intercept.is_some() { y[0] } else { y[0].constant(0.0) };
        for (y, &root) in y.iter_mut().zip(&self.roots) {
            *y = (*y - origin) * root;
        }
        origin
    }

    /// Sets the walk's factor for the responses `y`. Returns their sums of squares.
    #[inline(always)]
    fn factor<S: Simd>(
        &self,
        y: &[Lanes<S>],
        effects: &mut [Lanes<S>],
        factor: &mut Vec<Lanes<S>>,
    ) -> Lanes<S> {
        let (p, zero) = (effects.len(), y[0].constant(0.0));
        let (mut rss, mut total) = (zero, zero);
        for (j, effect) in effects.iter_mut().enumerate() {
            let mut sums = [zero; 2];
            for (y, q) in y.chunks(2).zip(self.q.chunks(2 * p)) {
                sums[0] = y[0].mul_add(q[j], sums[0]);
                sums[1] =
                    if let Some(second) = y.get(1) { second.mul_add(q[p + j], sums[1]) } else { sums[1] };
            }
            *effect = sums[0] + sums[1];
        }
        for (&y, q) in y.iter().zip(self.q.chunks_exact(p)) {
            let mut residual = y;
            for (effect, &entry) in effects.iter().zip(q) {
                residual = effect.mul_add(-entry, residual);
            }
            (rss, total) = (residual.mul_add(residual, rss), y.mul_add(y, total));
        }
        factor.clear();
        for (i, &effect) in effects.iter().enumerate() {
            for j in i..p {
                factor.push(zero + self.r.column(j)[i]);
            }
            factor.push(effect);
        }
        factor.push(rss.sqrt());
        remove_roots(p, factor);
        total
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
        let (mut y, mut effects, mut factor) = (vec![zero; self.roots.len()], vec![zero; p], Vec::new());
        let (mut moments, mut user) = (vec![zero; moments_len::<true>(p)], vec![[zero; 2]; p]);
        let intercept_row = layout.intercept.map(|ones| (ones, layout.working_row(ones)));

        for start in (0..figures.nobs.len()).step_by(Lanes::<S>::LEN) {
            let origin = self.load(simd, responses, first + start, &mut y);
            let squares = self.factor(&y, &mut effects, &mut factor) + origin * origin * total_weight;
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
