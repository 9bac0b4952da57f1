//! Linear models: one at a time by QR, or a free subtree at once on the lanes.

pub mod lanes;
pub mod limit_law;
pub mod steps;

use super::{Fit, Fitter, Regression, Scorer, Skip, SubsetQr};
use crate::accumulate::Moments;
use crate::linalg::{add_product, add_scaled, dot, packed_column, symmetric, triangle};
use crate::simd::{Simd, with_simd};
use crate::space::{Cursor, Rules, Space, Term, subsets};
use crate::threads::Job;
use lanes::{LOG_RANGE, LaneWalk, Likelihood};
use steps::{Lanes, factor_len, moments_len};

/// The numbers of open terms for which a subtree goes to the lanes. They do not prune.
pub const LANE_TERMS: std::ops::RangeInclusive<usize> = 5..=17;
const LANE_COLUMNS: usize = 100;
/// The lanes pass covariances up the tree, which loses as many digits as this has.
pub const LANE_INFLATION: f64 = 1e5;

pub struct LinearFitter<'a> {
    data: &'a Regression,
    qr: SubsetQr<'a>,
    /// Turns a working log-likelihood into the user's.
    jacobian: f64,
}

/// The models of a subtree, in its open columns.
struct Subtree {
    /// Relative to the likelihood of the largest model and the penalty of the smallest, like `best`.
    total: f64,
    error_variance: f64,
    mean: Vec<f64>,
    covariance: Vec<f64>,
    /// For each column, the shares of the weight with and without it.
    shares: Vec<(f64, f64)>,
    /// A weight, and a bit for each open term.
    best: (f64, u64),
}

impl Subtree {
    /// With the largest model among the candidates this always holds: each term has weight far above the
    /// cutoffs, and its variance over the models that contain it does not cancel.
    fn is_sound(&self) -> bool {
        self.shares.iter().zip(&self.mean).enumerate().all(|(i, (&(with, without), mean))| {
            let between = without * mean * mean / with;
            (with * self.total).ln() > 60.0 - LOG_RANGE
                && between < (1.0 - 1e-4) * self.covariance[triangle(i) + i]
        })
    }
}

impl<'a> LinearFitter<'a> {
    pub fn new(data: &'a Regression, widest: usize, job: &'a Job) -> Self {
        Self {
            data,
            qr: SubsetQr::new(data, data.n_columns.min(widest + LANE_TERMS.end()), job),
            jacobian: -data.n * data.response_scale().1.ln(),
        }
    }

    fn loglik(&self, k: usize) -> f64 {
        self.data.likelihood.complete(-0.5 * self.qr.rss[k]) + self.jacobian
    }

    /// Walks the subsets of `terms`, whose columns follow the `fixed` ones, with a penalty factor for each
    /// number of them. The lanes take one choice each of the first few terms, and walk the rest together.
    #[inline(always)]
    fn walk<S: Simd>(&self, simd: S, terms: &[&Term], fixed: usize, penalties: &[f64]) -> Subtree {
        let (d, zero) = (penalties.len() - 1, Lanes::splat(simd, 0.0));
        let (k, n) = (fixed + d, self.data.n);
        let (across, along) = terms.split_at(Lanes::<S>::LEN.ilog2() as usize);
        let space = free_space(along);
        let mut factor: Vec<_> =
            self.qr.triangle_rows(fixed..k).map(|entry| Lanes::splat(simd, entry)).collect();
        steps::remove_roots(d, &mut factor);

        let mut buffer = vec![zero; moments_len::<true>(d) + factor_len(d)];
        let (moments, scratch) = buffer.split_at_mut(moments_len::<true>(d));

        let (mut left, mut columns, mut log_prior) = (d, zero, zero);
        let has = |bit: usize| Lanes::from_fn(simd, move |lane| (lane >> bit & 1) as f64);
        for (bit, term) in across.iter().enumerate() {
            let (width, has) = (term.columns.len(), has(bit));
            steps::diverge(
                left,
                width,
                has.gt(0.0),
                &mut factor[factor_len(d) - factor_len(left)..],
                scratch,
            );
            (left, columns, log_prior) =
                (left - width, columns + has * width as f64, log_prior + has * term.log_odds);
        }

        let (prior, job) = (log_prior.exp(), Job::default());
        let mut walk = LaneWalk::<S, true>::new(simd, &space, &job);
        for size in 0..=left {
            let penalty = Lanes::from_fn(simd, |lane| penalties[columns.lane(lane) as usize + size]);
            walk.by_size.push([penalty * prior, (-columns + (n - (fixed + size) as f64)).recip()]);
        }

        let likelihood = Likelihood::power(zero + self.qr.rss[k], n);
        walk.run(likelihood, &factor[factor_len(d) - factor_len(left)..], moments);
        steps::include::<S, true>(d, d - left, &factor, moments);

        let total = moments[0].sum();
        let share = moments[0] / total;
        let at = |column: usize| moments_len::<true>(d - 1 - column);
        let (mut mean, mut covariance) = (Vec::with_capacity(d), Vec::with_capacity(triangle(d)));
        for i in 0..d {
            mean.push((share * moments[at(i)]).sum());
            moments[at(i)] = moments[at(i)] - mean[i];
            for j in 0..=i {
                covariance
                    .push((share * moments[at(i)].mul_add(moments[at(j)], moments[at(j) + d - i])).sum());
            }
        }
        let mut shares = Vec::with_capacity(d);
        for (i, term) in terms.iter().enumerate() {
            let [with, without] = match i.checked_sub(across.len()) {
                Some(i) => walk.masses[i],
                None => [moments[0] * has(i), moments[0] * (-has(i) + 1.0)],
            };
            shares.resize(shares.len() + term.columns.len(), (with.sum() / total, without.sum() / total));
        }
        let lane = (0..Lanes::<S>::LEN).fold(0, |best, lane| {
            if walk.best_weight.lane(lane) > walk.best_weight.lane(best) { lane } else { best }
        });
        let best =
            (walk.best_weight.lane(lane), (walk.best_id.lane(lane) as u64) << across.len() | lane as u64);
        Subtree { total, error_variance: (share * moments[1]).sum(), mean, covariance, shares, best }
    }

    /// The mean and covariance of all `k` columns. The fixed ones come by back-substitution, which stays
    /// accurate however collinear they are.
    fn complete(&self, subtree: &Subtree, fixed: usize, k: usize) -> (Vec<f64>, Vec<f64>) {
        let (d, params, factor) = (k - fixed, self.qr.params(fixed), &self.qr.inverse[..]);
        let mut covariance = Vec::with_capacity(triangle(k));
        let alone = Fit {
            loglik: 0.0,
            params,
            factor,
            dispersion: subtree.error_variance,
            unbounded: &[],
            is_on_edge: false,
        };
        alone.covariance_into(1.0, &mut covariance);
        covariance.resize(triangle(k), 0.0);
        let mut mean = [params, &subtree.mean].concat();
        // Row i: how a unit of open coefficient i moves the fixed ones.
        let mut moves = vec![0.0; d * fixed];
        for i in 0..d {
            let above = &packed_column(&self.qr.r, fixed + i)[..fixed];
            add_product(&mut moves[i * fixed..][..fixed], factor, above, -1.0);
        }
        let (among_fixed, rest) = covariance.split_at_mut(triangle(fixed));
        for i in 0..d {
            let (cross, among_open) = rest[triangle(fixed + i) - triangle(fixed)..].split_at_mut(fixed);
            among_open[..=i].copy_from_slice(packed_column(&subtree.covariance, i));
            for j in 0..d {
                add_scaled(cross, subtree.covariance[symmetric(i, j)], &moves[j * fixed..][..fixed]);
            }
            let moved = &moves[i * fixed..][..fixed];
            add_scaled(&mut mean, subtree.mean[i], moved);
            for (a, &amount) in moved.iter().enumerate() {
                add_scaled(&mut among_fixed[triangle(a)..][..=a], amount, cross);
            }
        }
        (mean, covariance)
    }
}

/// All subsets of terms with these widths and priors.
fn free_space(terms: &[&Term]) -> Space {
    let mut end = 0;
    let packed = |(id, term): (usize, &&Term)| {
        end += term.columns.len();
        Term { id, columns: end - term.columns.len()..end, log_odds: term.log_odds }
    };
    let terms = terms.iter().enumerate().map(packed).collect();
    Space::new(end, terms, Rules { max_size: usize::MAX, ..Rules::default() })
}

/// Whether the weights of the models from `fixed` to `k` columns fit one scale.
pub fn within_range<'a>(
    scorer: &Scorer,
    terms: impl Iterator<Item = &'a Term>,
    fixed: usize,
    k: usize,
) -> bool {
    let priors: f64 = terms.map(|term| term.log_odds.abs()).sum();
    k - fixed <= LANE_COLUMNS && (scorer.penalty(k) - scorer.penalty(fixed)).abs() + priors <= LOG_RANGE
}

impl Fitter for LinearFitter<'_> {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip> {
        let k = columns.len();
        self.qr.reach(columns)?;
        if self.qr.fits_perfectly(k) {
            return Err(Skip::PerfectFit);
        }
        Ok(Fit {
            loglik: self.loglik(k),
            params: self.qr.params(k),
            factor: &self.qr.inverse,
            dispersion: self.qr.rss[k] / (self.data.n - k as f64),
            unbounded: &[],
            is_on_edge: false,
        })
    }

    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip> {
        self.qr.reach(columns)
    }

    /// Under a limit on size the lanes walk every subset, and give the larger ones next to no weight.
    /// That pays while a hundredth of them are candidates.
    fn wants_subtree(&self, cursor: &Cursor) -> bool {
        let (open, room) = (cursor.n_open(), cursor.room());
        let pays = || subsets(open, 0, room) > 40.0 + 0.01 * (1 << open) as f64;
        // The size must follow from the columns, and no prior may lift a barred model.
        let plain = |term: &Term| term.columns.len() == 1 && term.log_odds <= 0.0;
        let all_plain = || cursor.open_terms().all(|depth| plain(&cursor.space.terms[depth]));
        LANE_TERMS.contains(&open) && cursor.is_unlinked() && (open <= room || pays() && all_plain())
    }

    fn add_subtree(
        &mut self,
        cursor: &Cursor,
        scorer: &Scorer,
        moments: &mut Moments,
    ) -> Option<(f64, Vec<usize>)> {
        let space = cursor.space;
        let terms: Vec<&Term> = cursor.open_terms().map(|depth| &space.terms[depth]).collect();
        let fixed = space.kept.len()
            + cursor.chosen.iter().map(|&depth| space.terms[depth].columns.len()).sum::<usize>();
        let k = fixed + terms.iter().map(|term| term.columns.len()).sum::<usize>();
        let collinear = |i: usize| {
            let own = &packed_column(&self.qr.r, i)[fixed..];
            self.qr.variance(i, k) * dot(own, own) > LANE_INFLATION
        };
        if !within_range(scorer, terms.iter().copied(), fixed, k) || (fixed..k).any(collinear) {
            return None;
        }

        let most = if terms.len() > cursor.room() { fixed + cursor.room() } else { k };
        let penalty = |size: usize| {
            if size <= most { scorer.penalty(fixed) - scorer.penalty(size) } else { -LOG_RANGE }
        };
        let penalties: Vec<f64> = (fixed..=k).map(|size| penalty(size).exp()).collect();
        let subtree = with_simd!(simd => self.walk(simd, &terms, fixed, &penalties));
        if most < k && !subtree.is_sound() {
            return None;
        }
        let (mean, covariance) = self.complete(&subtree, fixed, k);
        let scale = scorer.log_weight(self.loglik(k), space, &cursor.chosen);
        moments.add_mixture(
            scale + subtree.total.ln(),
            &self.qr.columns[..k],
            &mean,
            &covariance,
            &subtree.shares,
        );
        let best = cursor.open_terms().enumerate().filter(|(bit, _)| subtree.best.1 >> bit & 1 == 1);
        let best = cursor.chosen.iter().copied().chain(best.map(|(_, depth)| depth));
        Some((scale + subtree.best.0.ln(), best.collect()))
    }
}
