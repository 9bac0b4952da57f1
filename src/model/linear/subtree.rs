//! The moments or log-likelihoods of all the linear models below a node of the tree, at once.
//!
//! The *fixed* columns are in every such model, and the *open* ones in only some. With the fixed columns
//! projected out, each lane takes one choice of the first few open terms, and `lanes` walks the rest. The
//! fixed coefficients are linear in the open ones, beta_f = R_ff^-1 (Q_f'y - R_fo beta_o), which gives their
//! moments.

use std::ops::{Range, RangeInclusive};

use super::lanes::{LOG_RANGE, LaneWalk, LikelihoodRatio};
use super::rules::{LaneRules, Penalties};
use super::steps::{self, Lanes, factor_len, moments_len};
use crate::linalg::{add_product, add_scaled, dot, packed_column, symmetric, triangle};
use crate::model::Sandwich;
use crate::model::fit::{Dispersion, Fit, PooledMoments};
use crate::model::subset_qr::SubsetQr;
use crate::scorer::Scorer;
use crate::simd::{Simd, with_simd};
use crate::space::{Cursor, Rules, Space, Term};
use crate::threads::Job;

/// The numbers of open terms for which a subtree goes to the lanes. Fewer do not repay the set-up, and more
/// could be pruned.
pub const LANE_TERMS: RangeInclusive<usize> = 5..=17;
/// The most open columns in such a subtree.
const LANE_COLUMNS: usize = 100;
/// The lanes pass covariances up the tree, which loses as many digits as this variance inflation factor has.
pub const LANE_VIF: f64 = 1e5;
/// A term's weight is accurate if its log is this far above the lanes' cutoff.
const ABOVE_CUTOFF: f64 = 60.0;
/// Its variance is accurate if subtracting the part between models leaves this share.
const UNCANCELLED: f64 = 1e-4;

/// The models of a subtree, in its open columns.
struct OpenMoments {
    /// The total weight. Like `best`, it is relative to the likelihood of the largest model and the penalty
    /// of the smallest.
    total: f64,
    error_variance: f64,
    mean: Vec<f64>,
    covariance: Vec<f64>,
    /// For each column, the shares of the weight with and without it.
    shares: Vec<(f64, f64)>,
    /// The best model's weight, and a bit for each of its open terms.
    best: (f64, u64),
}

impl OpenMoments {
    /// Whether each term's weight is far above the cutoff, and its variance over the models that contain it
    /// does not cancel. This can fail only if some models are barred. `variance` gives each column's over all the models.
    fn is_accurate(&self, variance: impl Fn(usize) -> f64) -> bool {
        self.shares.iter().zip(&self.mean).enumerate().all(|(i, (&(with, without), mean))| {
            let between = without * mean * mean / with;
            (with * self.total).ln() > ABOVE_CUTOFF - LOG_RANGE && between < (1.0 - UNCANCELLED) * variance(i)
        })
    }
}

/// The models below `cursor`, given a factorisation of the largest.
pub struct Subtree<'a> {
    pub cursor: &'a Cursor<'a>,
    pub qr: &'a SubsetQr<'a>,
    pub n: f64,
}

impl Subtree<'_> {
    /// The open terms, and their columns' positions in the factorisation.
    pub(super) fn open(&self) -> (Vec<&Term>, Range<usize>) {
        let space = self.cursor.space;
        let terms: Vec<&Term> = self.cursor.open_terms().map(|depth| &space.terms[depth]).collect();
        let fixed = space.width_at(&self.cursor.chosen);
        let k = fixed + terms.iter().map(|term| term.columns.len()).sum::<usize>();
        (terms, fixed..k)
    }

    /// `loglik` is the largest model's. None if the lanes would lose accuracy.
    pub fn moments(
        &self,
        scorer: &Scorer,
        sandwich: Option<&Sandwich>,
        loglik: f64,
    ) -> Option<PooledMoments> {
        let (cursor, (terms, Range { start: fixed, end: k })) = (self.cursor, self.open());
        let collinear = |i: usize| {
            let own = &packed_column(&self.qr.r, i)[fixed..];
            self.qr.variance(i, k) * dot(own, own) > LANE_VIF
        };
        let priors: f64 = terms.iter().map(|term| term.log_odds.abs()).sum();
        let spread = scorer.per_column * (k - fixed) as f64 + priors;
        if k - fixed > LANE_COLUMNS || spread > LOG_RANGE || (fixed..k).any(collinear) {
            return None;
        }

        let (rules, penalties) = (cursor.open_rules(), Penalties::new(cursor, &terms, scorer));
        // Sandwiches replace the covariances within models, which the walk then leaves out.
        let within = f64::from(sandwich.is_none());
        let subtree = with_simd!(simd => self.walk(simd, &terms, fixed..k, &rules, &penalties, within))?;
        let (mean, mut covariance) = self.complete(&subtree, fixed, k);
        if let Some(sandwich) = sandwich {
            add_scaled(&mut covariance, 1.0, &self.mean_sandwich(sandwich, scorer, loglik));
        }
        let variance = |i: usize| covariance[symmetric(fixed + i, fixed + i)];
        if (penalties.has_bars || !cursor.is_unlinked()) && !subtree.is_accurate(variance) {
            return None;
        }
        let scale = scorer.log_weight(loglik, cursor.space, &cursor.chosen);
        let best = cursor.open_terms().enumerate().filter(|(bit, _)| subtree.best.1 >> bit & 1 == 1);
        let best = cursor.chosen.iter().copied().chain(best.map(|(_, depth)| depth));
        Some(PooledMoments {
            log_weight: scale + subtree.total.ln(),
            columns: self.qr.columns[..k].to_vec(),
            mean,
            covariance,
            best: (scale + subtree.best.0.ln(), best.collect()),
            shares: subtree.shares,
        })
    }

    /// Each model's log-likelihood, given the largest one's, as `Fitter::subtree_logliks` orders them.
    pub fn logliks(&self, largest: f64, logliks: &mut Vec<f64>) {
        with_simd!(simd => self.descend(simd, largest, logliks));
    }

    /// Goes down the tree a level at a time, until each node is one model's residual sum of squares.
    #[inline(always)]
    fn descend<S: Simd>(&self, simd: S, largest: f64, logliks: &mut Vec<f64>) {
        let ((terms, columns), zero) = (self.open(), Lanes::splat(simd, 0.0));
        let (lane_terms, walked_terms) = terms.split_at(Lanes::<S>::LEN.ilog2() as usize);
        let mut d: usize = walked_terms.iter().map(|term| term.columns.len()).sum();
        let mut nodes = factor_by_lane(simd, self.qr, columns.clone(), lane_terms);
        nodes.drain(..nodes.len() - factor_len(d));
        let (mut next, mut row) = (Vec::new(), vec![zero; d + 1]);
        for width in walked_terms.iter().map(|term| term.columns.len()) {
            steps::branch_all(d, width, &nodes, &mut next, &mut row);
            std::mem::swap(&mut nodes, &mut next);
            d -= width;
        }
        logliks.resize(1 << terms.len(), 0.0);
        let per_least = self.qr.rss[columns.end].recip();
        for (&rss, out) in nodes.iter().zip(logliks.chunks_exact_mut(Lanes::<S>::LEN)) {
            (rss * per_least).ln().mul_add(-0.5 * self.n, largest).store(out);
        }
    }

    /// Walks the subsets of `terms`, which have these columns. The lanes take one choice each of the first few terms,
    /// and walk the rest together. None if the rules do not allow that. Each model's covariance counts `within` times.
    #[inline(always)]
    fn walk<S: Simd>(
        &self,
        simd: S,
        terms: &[&Term],
        Range { start: fixed, end: k }: Range<usize>,
        rules: &Rules,
        penalties: &Penalties,
        within: f64,
    ) -> Option<OpenMoments> {
        let (d, n, zero) = (k - fixed, self.n, Lanes::splat(simd, 0.0));
        let (lane_terms, walked_terms) = terms.split_at(Lanes::<S>::LEN.ilog2() as usize);
        let LaneRules { walked, allowed, allowed_by_term } = LaneRules::new(rules, lane_terms.len())?;
        let space = packed_space(walked_terms, walked);
        let factor = factor_by_lane(simd, self.qr, fixed..k, lane_terms);
        let mut buffer = vec![zero; moments_len::<true>(d)];
        let (moments, mut left, mut keys, mut log_prior) = (&mut buffer[..], d, zero, zero);
        let has = |bit: usize| has_bit(simd, bit);
        for (bit, term) in lane_terms.iter().enumerate() {
            let (key, has) = (penalties.key(term) as f64, has(bit));
            (left, keys, log_prior) =
                (left - term.columns.len(), keys + has * key, log_prior + has * term.log_odds);
        }

        let (prior, job) = (log_prior.exp(), Job::default());
        let mut walk = LaneWalk::<S, true>::keyed(simd, &space, &job, |term| penalties.key(term));
        for key in 0..=walked_terms.iter().map(|term| penalties.key(term)).sum() {
            let entry = |lane: usize| penalties.by_key[keys.lane(lane) as usize + key];
            let (factor, columns) =
                (Lanes::from_fn(simd, |lane| entry(lane).0), Lanes::from_fn(simd, |lane| entry(lane).1));
            walk.by_size.push([factor * prior, (-columns + n).recip() * within]);
        }
        let barred = (-LOG_RANGE).exp();
        let cap = |allowed: u32, lane: usize| if allowed >> lane & 1 == 1 { f64::INFINITY } else { barred };
        walk.cap = Lanes::from_fn(simd, |lane| cap(allowed, lane));
        for allowed in allowed_by_term {
            walk.caps.push(Lanes::from_fn(simd, |lane| cap(allowed, lane)));
        }

        let likelihood = LikelihoodRatio::power(zero + self.qr.rss[k], n);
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
            let [with, without] = match i.checked_sub(lane_terms.len()) {
                Some(i) => walk.masses[i],
                None => [moments[0] * has(i), moments[0] * (-has(i) + 1.0)],
            };
            shares.resize(shares.len() + term.columns.len(), (with.sum() / total, without.sum() / total));
        }
        let lane = (0..Lanes::<S>::LEN).fold(0, |best, lane| {
            if walk.best_weight.lane(lane) > walk.best_weight.lane(best) { lane } else { best }
        });
        let best =
            (walk.best_weight.lane(lane), (walk.best_id.lane(lane) as u64) << lane_terms.len() | lane as u64);
        Some(OpenMoments {
            total,
            error_variance: (share * moments[1]).sum(),
            mean,
            covariance,
            shares,
            best,
        })
    }

    /// The mean and covariance of all `k` columns. The fixed ones come by back-substitution, which stays
    /// accurate however collinear they are.
    fn complete(&self, subtree: &OpenMoments, fixed: usize, k: usize) -> (Vec<f64>, Vec<f64>) {
        let (d, params, factor) = (k - fixed, self.qr.params(fixed), &self.qr.inverse[..]);
        let mut covariance = Vec::with_capacity(triangle(k));
        let dispersion = Some(Dispersion { value: subtree.error_variance, df: f64::NAN });
        let alone = Fit { params, factor, dispersion, ..Fit::default() };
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

/// 1 in the lanes whose number has this bit, and 0 in the others.
#[inline(always)]
pub(super) fn has_bit<S: Simd>(simd: S, bit: usize) -> Lanes<S> {
    Lanes::from_fn(simd, move |lane| (lane >> bit & 1) as f64)
}

/// The factor of these columns, in which each lane has made its own choice of the first terms.
#[inline(always)]
pub(super) fn factor_by_lane<S: Simd>(
    simd: S,
    qr: &SubsetQr,
    columns: Range<usize>,
    first: &[&Term],
) -> Vec<Lanes<S>> {
    let (d, mut left) = (columns.len(), columns.len());
    let mut factor: Vec<_> = qr.triangle_rows(columns).map(|entry| Lanes::splat(simd, entry)).collect();
    let mut scratch = vec![Lanes::splat(simd, 0.0); factor_len(d)];
    steps::remove_roots(d, &mut factor);
    for (bit, term) in first.iter().enumerate() {
        let rest = &mut factor[factor_len(d) - factor_len(left)..];
        steps::decide_by_lane(left, term.columns.len(), has_bit(simd, bit).gt(0.0), rest, &mut scratch);
        left -= term.columns.len();
    }
    factor
}

/// The subsets of terms with these widths and priors that the `rules` allow.
fn packed_space(terms: &[&Term], rules: Rules) -> Space {
    let mut end = 0;
    let packed = |(id, term): (usize, &&Term)| {
        end += term.columns.len();
        Term { id, columns: end - term.columns.len()..end, log_odds: term.log_odds }
    };
    let terms = terms.iter().enumerate().map(packed).collect();
    Space::new(end, terms, rules)
}

/// Whether the penalties and priors of the models with `fixed` to `k` columns stay within `LOG_RANGE`.
pub fn within_range<'a>(
    scorer: &Scorer,
    terms: impl Iterator<Item = &'a Term>,
    fixed: usize,
    k: usize,
) -> bool {
    let priors: f64 = terms.map(|term| term.log_odds.abs()).sum();
    k - fixed <= LANE_COLUMNS && (scorer.penalty(k) - scorer.penalty(fixed)).abs() + priors <= LOG_RANGE
}
