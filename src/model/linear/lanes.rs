//! The average over all subsets of a linear model's terms, in constant time for each model.
//!
//! A node has the triangular factor of its d undecided columns. Going down, it includes or excludes the first
//! term, and coming up it merges the moments of the two branches (see `steps`). Both take O(d^2) operations
//! for each column. Half of all nodes have d = 1, a quarter have d = 2, and so on, so the work for each model
//! is bounded. Each SIMD lane walks its own problem: a subtree, a bootstrap replicate or a draw of the limit
//! law.

use super::steps::{Lanes, exclude, factor_len, include, merge, moments_len};
use crate::simd::Simd;
use crate::space::{Cursor, Space, Term};
use crate::threads::Job;

/// Penalties and priors may spread the log weights this far. Log-likelihood ratios are cut off at twice this,
/// where they cannot matter, so that no arithmetic is subnormal.
pub const LOG_RANGE: f64 = 200.0;

/// The last levels hold nearly all the nodes. They are walked a level at a time, in unrolled loops over
/// independent nodes, where a recursion would wait on each division.
const BOTTOM_LEVELS: usize = 6;
/// In those levels, each leaf has a slot for a factor and one for moments. A node shares the slots of its
/// first leaf, which includes every term, so including a column moves nothing.
const FACTOR_SLOT: usize = factor_len(BOTTOM_LEVELS);
const MOMENTS_SLOT: usize = 4;
/// Leaves whose likelihoods are worked out together.
const GROUP: usize = 4;
/// A set of terms is held as the bits of an f64, which has this many.
const ID_BITS: usize = f64::MANTISSA_DIGITS as usize;

/// How a residual sum of squares becomes a likelihood, relative to the largest model's.
#[derive(Clone, Copy)]
pub enum LikelihoodRatio<S: Simd> {
    /// (`least` / RSS)^(n / 2), for an estimated variance. Repeated squaring is much cheaper than log and
    /// exp.
    Power { least: Lanes<S>, n: u64, cutoff: f64 },
    /// e^(-RSS / 2), for a known one.
    Exponential,
}

impl<S: Simd> LikelihoodRatio<S> {
    #[inline(always)]
    pub fn power(least: Lanes<S>, n: f64) -> Self {
        Self::Power { least, n: n as u64, cutoff: (-4.0 * LOG_RANGE / n).exp() }
    }

    #[inline(always)]
    fn of<const N: usize>(&self, mut values: [Lanes<S>; N]) -> [Lanes<S>; N] {
        let Self::Power { least, n, cutoff } = *self else {
            for rss in &mut values {
                *rss = (*rss * -0.5).exp();
            }
            return values;
        };
        for rss in &mut values {
            *rss = (least / *rss).max(cutoff);
        }
        // Binary exponentiation, from the top bit of n down. The last bit stands for a square root.
        let ratios = values;
        for bit in (0..n.max(2).ilog2()).rev() {
            if bit > 0 {
                for power in &mut values {
                    *power = *power * *power;
                }
            }
            if n >> bit & 1 == 1 {
                for (power, ratio) in values.iter_mut().zip(&ratios) {
                    *power = *power * if bit > 0 { *ratio } else { ratio.sqrt() };
                }
            }
        }
        values
    }
}

/// What a set of included terms adds to every model that has them.
#[derive(Clone, Copy)]
struct Choices {
    /// The sum of their keys, which indexes `by_size`.
    key: usize,
    prior: f64,
    /// A bit for each included term; only the first `ID_BITS` terms have one.
    id: f64,
}

impl Choices {
    const NONE: Self = Self { key: 0, prior: 1.0, id: 0.0 };

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self { key: self.key + other.key, prior: self.prior * other.prior, id: self.id + other.id }
    }
}

/// A walk that can be run on many factors of one shape. Without `COVARIANCE`, it finds only means.
pub struct LaneWalk<'a, S: Simd, const COVARIANCE: bool> {
    simd: S,
    cursor: Cursor<'a>,
    job: &'a Job,
    likelihood: LikelihoodRatio<S>,
    /// By the number of optional columns: the penalty's factor, and the reciprocal of the degrees of freedom.
    pub by_size: Vec<[Lanes<S>; 2]>,
    /// In each lane, the most that a model's penalty and prior may together multiply its likelihood by. A tiny
    /// cap bars the lane's models.
    pub cap: Lanes<S>,
    /// By depth, as far as any term has one: a cap on the models that include the term.
    pub caps: Vec<Lanes<S>>,
    by_term: Vec<Choices>,
    /// For each subset of the terms in the bottom levels. The last term is the lowest bit of the index.
    by_subset: Vec<Choices>,
    bottom: Vec<Lanes<S>>,
    scratch: Vec<Lanes<S>>,
    /// For each term, the weight of the models with it and, with `COVARIANCE`, without it.
    pub masses: Vec<[Lanes<S>; 2]>,
    pub best_weight: Lanes<S>,
    pub best_id: Lanes<S>,
}

impl<'a, S: Simd, const COVARIANCE: bool> LaneWalk<'a, S, COVARIANCE> {
    #[inline(always)]
    pub fn new(simd: S, space: &'a Space, job: &'a Job) -> Self {
        Self::keyed(simd, space, job, |term| term.columns.len())
    }

    /// A walk whose `by_size` goes by the sum of each included term's `key`, rather than by the columns.
    #[inline(always)]
    pub fn keyed(simd: S, space: &'a Space, job: &'a Job, key: impl Fn(&Term) -> usize) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        let mut by_term = Vec::with_capacity(space.terms.len());
        for (depth, term) in space.terms.iter().enumerate() {
            let id = if depth < ID_BITS { (1u64 << depth) as f64 } else { 0.0 };
            by_term.push(Choices { key: key(term), prior: term.log_odds.exp(), id });
        }
        let mut by_subset = vec![Choices::NONE];
        for &term in by_term.iter().rev().take(BOTTOM_LEVELS) {
            let without = by_subset.len();
            (0..without).for_each(|subset| by_subset.push(by_subset[subset].and(term)));
        }
        let (mut d, mut scratch_len) = (0, 0);
        for width in space.terms.iter().rev().map(|term| term.columns.len()) {
            scratch_len += factor_len(d) + moments_len::<COVARIANCE>(d + width);
            d += width;
        }
        Self {
            simd,
            cursor: Cursor::new(space),
            job,
            likelihood: LikelihoodRatio::Exponential,
            by_size: Vec::with_capacity(d + 1),
            cap: zero + f64::INFINITY,
            caps: Vec::new(),
            bottom: vec![zero; (FACTOR_SLOT + MOMENTS_SLOT) * by_subset.len()],
            scratch: vec![zero; scratch_len],
            masses: vec![[zero; 2]; by_term.len()],
            by_term,
            by_subset,
            best_weight: zero,
            best_id: zero,
        }
    }

    /// The factor's columns are the space's kept ones, and then each term's in turn. Set `by_size` first.
    #[inline(always)]
    pub fn run(&mut self, likelihood: LikelihoodRatio<S>, factor: &[Lanes<S>], moments: &mut [Lanes<S>]) {
        let (all, kept) = (self.cursor.space.n_columns, self.cursor.space.kept.len());
        let (zero, mut scratch) = (Lanes::splat(self.simd, 0.0), std::mem::take(&mut self.scratch));
        (self.likelihood, self.best_weight) = (likelihood, zero);
        self.masses.fill([zero; 2]);
        let optional = &factor[factor_len(all) - factor_len(all - kept)..];
        self.descend(all - kept, Choices::NONE, optional, moments, &mut scratch);
        include::<S, COVARIANCE>(all, kept, factor, moments);
        self.scratch = scratch;
    }

    fn descend(
        &mut self,
        d: usize,
        made: Choices,
        factor: &[Lanes<S>],
        moments: &mut [Lanes<S>],
        scratch: &mut [Lanes<S>],
    ) {
        let simd = self.simd;
        if (2..=BOTTOM_LEVELS).contains(&d)
            && self.cursor.n_open() == d
            && self.cursor.is_free()
            && self.cursor.depth() >= self.caps.len()
        {
            simd.vectorize(
                #[inline(always)]
                || self.walk_bottom(d, made, factor, moments),
            );
        } else if self.cursor.is_leaf() {
            simd.vectorize(
                #[inline(always)]
                || self.walk_leaf(d, made, factor, moments),
            );
        } else if self.job.check().is_ok() {
            simd.vectorize(
                #[inline(always)]
                || self.walk_branches(d, made, factor, moments, scratch),
            );
        }
    }

    #[inline(always)]
    fn walk_branches(
        &mut self,
        d: usize,
        made: Choices,
        factor: &[Lanes<S>],
        moments: &mut [Lanes<S>],
        scratch: &mut [Lanes<S>],
    ) {
        let depth = self.cursor.depth();
        let (term, width, cap) =
            (self.by_term[depth], self.cursor.space.terms[depth].columns.len(), self.cap);
        let rest = d - width;
        let (folded, scratch) = scratch.split_at_mut(factor_len(rest));
        let (other, scratch) = scratch.split_at_mut(moments_len::<COVARIANCE>(d));
        exclude(d, width, factor, folded, other);
        let shorter = &factor[factor_len(d) - factor_len(rest)..];
        for (included, made, factor, moments) in
            [(true, made.and(term), shorter, &mut *moments), (false, made, folded, other)]
        {
            if self.cursor.decide(included) {
                if let Some(&own) = self.caps.get(depth).filter(|_| included) {
                    self.cap = cap.min(own);
                }
                self.descend(rest, made, factor, moments, scratch);
                self.cap = cap;
                self.cursor.rewind(depth);
            } else {
                moments[..moments_len::<COVARIANCE>(rest)].fill(Lanes::splat(self.simd, 0.0));
            }
        }
        Self::join(d, width, factor, [moments, other], &mut self.masses[depth]);
    }

    /// Merges the moments of the branch `without` a term into those of the branch `with` it.
    #[inline(always)]
    fn join(
        d: usize,
        width: usize,
        factor: &[Lanes<S>],
        [with, without]: [&mut [Lanes<S>]; 2],
        masses: &mut [Lanes<S>; 2],
    ) {
        masses[0] += with[0];
        if COVARIANCE {
            masses[1] += without[0];
        }
        include::<S, COVARIANCE>(d, width, factor, with);
        merge::<S, COVARIANCE>(d, d - width, with, without);
    }

    /// The model with none of the undecided columns.
    #[inline(always)]
    fn walk_leaf(&mut self, d: usize, made: Choices, factor: &[Lanes<S>], moments: &mut [Lanes<S>]) {
        let mut rss = factor[factor_len(d) - 1];
        for left in 1..=d {
            let row = &factor[factor_len(d) - factor_len(left)..];
            rss = (row[0] * row[left]).mul_add(row[left], rss);
        }
        moments[2..moments_len::<COVARIANCE>(d)].fill(rss.constant(0.0));
        self.weigh(made, rss, self.likelihood.of([rss])[0], moments);
        self.update_best(made, moments[0]);
        if COVARIANCE {
            for masses in &mut self.masses[self.cursor.depth()..] {
                masses[1] += moments[0];
            }
        }
    }

    #[inline(always)]
    fn weigh(&self, made: Choices, rss: Lanes<S>, likelihood: Lanes<S>, moments: &mut [Lanes<S>]) {
        let [penalty, per_df] = &self.by_size[made.key];
        moments[0] = likelihood * (*penalty * made.prior).min(self.cap);
        if COVARIANCE {
            moments[1] = rss * *per_df;
        }
    }

    #[inline(always)]
    fn update_best(&mut self, made: Choices, weight: Lanes<S>) {
        self.best_id = weight.lt(self.best_weight).select(self.best_id, made.id);
        self.best_weight = self.best_weight.max(weight);
    }

    /// All subsets of `d` terms of one column each.
    #[inline(always)]
    fn walk_bottom(&mut self, d: usize, made: Choices, factor: &[Lanes<S>], moments: &mut [Lanes<S>]) {
        let (leaves, mut bottom) = (1 << d, std::mem::take(&mut self.bottom));
        let (factors, slots) =
            bottom[..leaves * (FACTOR_SLOT + MOMENTS_SLOT)].split_at_mut(leaves * FACTOR_SLOT);
        factors[FACTOR_SLOT - factor_len(d)..FACTOR_SLOT].copy_from_slice(&factor[..factor_len(d)]);
        // A level above `d` has no whole node, and does nothing.
        Self::fold_level::<6>(factors, slots);
        Self::fold_level::<5>(factors, slots);
        Self::fold_level::<4>(factors, slots);
        Self::fold_level::<3>(factors, slots);
        Self::fold_level::<2>(factors, slots);
        Self::fold_level::<1>(factors, slots);

        let mut best_weight = self.best_weight;
        let groups =
            factors.chunks_exact(GROUP * FACTOR_SLOT).zip(slots.chunks_exact_mut(GROUP * MOMENTS_SLOT));
        for ((factors, slots), subsets) in groups.zip(self.by_subset[..leaves].rchunks_exact(GROUP)) {
            let mut rss = [best_weight; GROUP];
            for (leaf, rss) in rss.iter_mut().enumerate() {
                *rss = factors[(leaf + 1) * FACTOR_SLOT - 1];
            }
            let likelihoods = self.likelihood.of(rss);
            for (leaf, slot) in slots.chunks_exact_mut(MOMENTS_SLOT).enumerate() {
                self.weigh(made.and(subsets[GROUP - 1 - leaf]), rss[leaf], likelihoods[leaf], slot);
                best_weight = best_weight.max(slot[0]);
            }
        }
        if (self.best_weight - best_weight).smallest() < 0.0 {
            for (leaf, slot) in slots.chunks_exact(MOMENTS_SLOT).enumerate() {
                self.update_best(made.and(self.by_subset[leaves - 1 - leaf]), slot[0]);
            }
        }

        self.join_level::<1>(factors, slots);
        self.join_level::<2>(factors, slots);
        self.join_level::<3>(factors, slots);
        self.join_level::<4>(factors, slots);
        self.join_level::<5>(factors, slots);
        self.join_level::<6>(factors, slots);
        moments[..moments_len::<COVARIANCE>(d)].copy_from_slice(&slots[..moments_len::<COVARIANCE>(d)]);
        self.bottom = bottom;
    }

    #[inline(always)]
    fn fold_level<const D: usize>(factors: &mut [Lanes<S>], scratch: &mut [Lanes<S>]) {
        for node in factors.chunks_exact_mut(FACTOR_SLOT << D) {
            let (with, without) = node.split_at_mut(FACTOR_SLOT << (D - 1));
            let folded = &mut without[FACTOR_SLOT - factor_len(D - 1)..];
            exclude(D, 1, &with[FACTOR_SLOT - factor_len(D)..], folded, scratch);
        }
    }

    #[inline(always)]
    fn join_level<const D: usize>(&mut self, factors: &[Lanes<S>], slots: &mut [Lanes<S>]) {
        let Some(total) = self.masses.iter_mut().nth_back(D - 1) else { return };
        let mut masses = *total;
        for (node, slots) in
            factors.chunks_exact(FACTOR_SLOT << D).zip(slots.chunks_exact_mut(MOMENTS_SLOT << D))
        {
            let (with, without) = slots.split_at_mut(MOMENTS_SLOT << (D - 1));
            Self::join(D, 1, &node[FACTOR_SLOT - factor_len(D)..], [with, without], &mut masses);
        }
        *total = masses;
    }
}
