//! The linear walk: every model in constant time, with independent problems of one shape in the lanes.
//!
//! A node holds the triangular factor of its `d` undecided columns and the response, free of square
//! roots: row by row, a squared pivot and then the row's entries over its pivot. The last row is just
//! the residual sum of squares of the largest model below. Including the first column drops its row.
//! Excluding it folds that row into the others, by Gentleman's rotations.
//!
//! No leaf solves for its coefficients. A subtree returns its total weight, its mean error variance,
//! and the moments of its undecided coefficients, last column first. An included column's moments
//! follow from those and its row. With `SPREAD` they are means and covariances; without, weighted sums.

use std::marker::PhantomData;

use crate::linalg::triangle;
use crate::simd::{Mask, Pack, Simd};
use crate::space::{Cursor, Space};
use crate::threads::Job;

pub type Lanes<S> = Pack<S, 4>;

/// Penalties and priors may spread the log weights this far. Likelihood ratios are cut off at twice it,
/// where they cannot matter, so that no arithmetic is ever subnormal.
pub const LOG_RANGE: f64 = 200.0;

/// The last levels, where nearly all nodes are, have their own unrolled code.
type Tail = Level<Level<Level<Leaf>>>;
const TAIL: usize = 3;

/// The entries of a factor with `d` columns and the response.
#[inline(always)]
pub const fn factor_len(d: usize) -> usize {
    triangle(d + 1)
}

/// The entries of the moments of `d` columns, and so where those of the next one start.
#[inline(always)]
pub const fn moments_len<const SPREAD: bool>(d: usize) -> usize {
    if SPREAD { 2 + d + triangle(d) } else { 2 + d }
}

/// Turns a triangle R of `d` columns and the response, given row by row, into a factor.
#[inline(always)]
pub fn remove_roots<S: Simd>(d: usize, triangle: &mut [Lanes<S>]) {
    for left in 0..=d {
        let row = &mut triangle[factor_len(d) - factor_len(left)..][..=left];
        let reciprocal = row[0].recip();
        row[0] = row[0] * row[0];
        for entry in &mut row[1..] {
            *entry = *entry * reciprocal;
        }
    }
}

/// Drops the first `width` of `d` columns, into `folded`. `row` is scratch space.
#[inline(always)]
pub fn exclude<S: Simd>(
    d: usize,
    width: usize,
    factor: &[Lanes<S>],
    folded: &mut [Lanes<S>],
    row: &mut [Lanes<S>],
) {
    let rest = d - width;
    let (folded, row) = (&mut folded[..factor_len(rest)], &mut row[..=rest]);
    folded.copy_from_slice(&factor[factor_len(d) - factor_len(rest)..factor_len(d)]);
    for dropped in 0..width {
        let start = factor_len(d) - factor_len(d - dropped);
        let mut weight = factor[start];
        row.copy_from_slice(&factor[start + width - dropped..][..=rest]);
        for i in 0..rest {
            let target = &mut folded[factor_len(rest) - factor_len(rest - i)..][..=rest - i];
            let (lead, scaled) = (row[i], weight * row[i]);
            let pivot = scaled.mul_add(lead, target[0]);
            let reciprocal = pivot.recip();
            let (cosine, sine) = (target[0] * reciprocal, scaled * reciprocal);
            (target[0], weight) = (pivot, weight * cosine);
            for j in 1..=rest - i {
                (row[i + j], target[j]) =
                    ((-lead).mul_add(target[j], row[i + j]), sine.mul_add(row[i + j], cosine * target[j]));
            }
        }
        let rss = &mut folded[factor_len(rest) - 1];
        *rss = (weight * row[rest]).mul_add(row[rest], *rss);
    }
}

/// Adds to `moments` the first `width` of the factor's `d` columns, as included in every model.
#[inline(always)]
pub fn include<S: Simd, const SPREAD: bool>(
    d: usize,
    width: usize,
    factor: &[Lanes<S>],
    moments: &mut [Lanes<S>],
) {
    for new in d - width..d {
        let row = &factor[factor_len(d) - factor_len(new + 1)..][..new + 2];
        let (known, added) =
            moments[..moments_len::<SPREAD>(new + 1)].split_at_mut(moments_len::<SPREAD>(new));
        let mut mean = if SPREAD { row[new + 1] } else { row[new + 1] * known[0] };
        for r in 0..new {
            mean = (-row[new - r]).mul_add(known[moments_len::<SPREAD>(r)], mean);
        }
        added[0] = mean;
        if SPREAD {
            let mut variance = known[1] / row[0];
            for r in 0..new {
                let mut covariance = -(row[new] * known[moments_len::<SPREAD>(r) + 1]);
                for s in 1..new {
                    let entry = known[moments_len::<SPREAD>(r.max(s)) + 1 + r.min(s)];
                    covariance = (-row[new - s]).mul_add(entry, covariance);
                }
                added[1 + r] = covariance;
                variance = (-row[new - r]).mul_add(covariance, variance);
            }
            added[1 + new] = variance;
        }
    }
}

/// Merges into the `moments` of `d` columns those of a branch that has only the last `shared`.
#[inline(always)]
fn merge<S: Simd, const SPREAD: bool>(
    d: usize,
    shared: usize,
    moments: &mut [Lanes<S>],
    other: &mut [Lanes<S>],
) {
    let total = moments[0] + other[0];
    if SPREAD {
        let reciprocal = total.recip();
        let (mine, theirs) = (moments[0] * reciprocal, other[0] * reciprocal);
        moments[1] = mine.mul_add(moments[1], theirs * other[1]);
        for r in 0..d {
            let at = moments_len::<SPREAD>(r);
            let (mut gap, mut mean) = (moments[at], mine * moments[at]);
            if r < shared {
                (gap, mean) = (gap - other[at], theirs.mul_add(other[at], mean));
            }
            (other[at], moments[at]) = (gap, mean);
            let scaled = theirs * gap;
            for s in 0..=r {
                let part = mine * scaled.mul_add(other[moments_len::<SPREAD>(s)], moments[at + 1 + s]);
                moments[at + 1 + s] = if r < shared { theirs.mul_add(other[at + 1 + s], part) } else { part };
            }
        }
    } else {
        for at in 2..2 + shared {
            moments[at] += other[at];
        }
    }
    moments[0] = total;
}

/// Decides a term one way in the lanes of `included`, and the other way in the rest. Afterwards the
/// term's rows, given to `include`, add nothing in the lanes that excluded it.
#[inline(always)]
pub fn diverge<S: Simd>(
    d: usize,
    width: usize,
    included: Mask<S, 4>,
    factor: &mut [Lanes<S>],
    scratch: &mut [Lanes<S>],
) {
    let (folded, row) = scratch.split_at_mut(factor_len(d - width));
    exclude(d, width, factor, folded, row);
    let (rows, rest) = factor.split_at_mut(factor_len(d) - factor_len(d - width));
    for (entry, folded) in rest.iter_mut().zip(folded) {
        *entry = included.select(*entry, *folded);
    }
    for entry in rows.iter_mut() {
        *entry = included.select(*entry, 0.0);
    }
    for dropped in 0..width {
        let pivot = &mut rows[factor_len(d) - factor_len(d - dropped)];
        *pivot = included.select(*pivot, f64::INFINITY);
    }
}

/// How a residual sum of squares becomes a likelihood, relative to the largest model's.
#[derive(Clone, Copy)]
pub enum Likelihood<S: Simd> {
    /// (`least` / RSS)^(n / 2), for an estimated variance. Squaring is much cheaper than log and exp.
    Power { least: Lanes<S>, n: u64, cutoff: f64 },
    /// e^(-RSS / 2), for a known one.
    Exponential,
}

impl<S: Simd> Likelihood<S> {
    #[inline(always)]
    pub fn power(least: Lanes<S>, n: f64) -> Self {
        Self::Power { least, n: n as u64, cutoff: (-4.0 * LOG_RANGE / n).exp() }
    }

    #[inline(always)]
    fn of(&self, rss: Lanes<S>) -> Lanes<S> {
        match *self {
            Self::Power { least, n, cutoff } => {
                let ratio = (least / rss).max(cutoff);
                let power = ratio.powi(n / 2);
                if n % 2 == 1 { power * ratio.sqrt() } else { power }
            }
            Self::Exponential => (rss * -0.5).exp(),
        }
    }
}

/// What the decisions so far give every model below.
#[derive(Clone, Copy)]
struct Node {
    term: usize,
    columns: usize,
    prior: f64,
    /// A bit for each included term; exact for the first 53.
    id: f64,
}

pub struct LaneWalk<'a, S: Simd, const SPREAD: bool> {
    simd: S,
    cursor: Cursor<'a>,
    job: &'a Job,
    likelihood: Likelihood<S>,
    /// By the number of optional columns: the penalty's factor, and the reciprocal of the degrees of freedom.
    by_size: &'a [[Lanes<S>; 2]],
    /// Each term's prior odds and bit.
    by_term: Vec<(f64, f64)>,
    /// For each term, the weight of the models with and without it.
    pub masses: Vec<[Lanes<S>; 2]>,
    pub best_weight: Lanes<S>,
    pub best_id: Lanes<S>,
}

impl<'a, S: Simd, const SPREAD: bool> LaneWalk<'a, S, SPREAD> {
    #[inline(always)]
    pub fn new(
        simd: S,
        space: &'a Space,
        likelihood: Likelihood<S>,
        by_size: &'a [[Lanes<S>; 2]],
        job: &'a Job,
    ) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        let bit = |depth: usize| if depth < 53 { (1u64 << depth) as f64 } else { 0.0 };
        let by_term =
            space.terms.iter().enumerate().map(|(depth, term)| (term.log_odds.exp(), bit(depth))).collect();
        let masses = vec![[zero; 2]; space.terms.len()];
        Self {
            simd,
            cursor: Cursor::new(space),
            job,
            likelihood,
            by_size,
            by_term,
            masses,
            best_weight: zero,
            best_id: zero,
        }
    }

    /// The scratch space that `run` needs.
    pub fn scratch_len(space: &Space) -> usize {
        let (mut d, mut len) = (0, 0);
        for term in space.terms.iter().rev() {
            len += factor_len(d) + moments_len::<SPREAD>(d + term.columns.len());
            d += term.columns.len();
        }
        len
    }

    /// Walks the space. The factor's columns are the kept ones, and then each term's in turn.
    #[inline(always)]
    pub fn run(&mut self, factor: &[Lanes<S>], moments: &mut [Lanes<S>], scratch: &mut [Lanes<S>]) {
        let (all, kept) = (self.cursor.space.n_columns, self.cursor.space.kept.len());
        let root = Node { term: 0, columns: 0, prior: 1.0, id: 0.0 };
        self.descend(all - kept, root, &factor[factor_len(all) - factor_len(all - kept)..], moments, scratch);
        include::<S, SPREAD>(all, kept, factor, moments);
    }

    fn descend(
        &mut self,
        d: usize,
        node: Node,
        factor: &[Lanes<S>],
        moments: &mut [Lanes<S>],
        scratch: &mut [Lanes<S>],
    ) {
        let simd = self.simd;
        if d == TAIL && self.cursor.n_open() == TAIL && self.cursor.is_free() {
            simd.vectorize(
                #[inline(always)]
                || {
                    // On local arrays of known length, the compiler unrolls every loop and drops every check.
                    let zero = Lanes::splat(simd, 0.0);
                    let (mut local, mut scratch) = ([zero; moments_len::<true>(TAIL)], [zero; 40]);
                    Tail::walk(self, true, TAIL, node, &factor[..factor_len(TAIL)], &mut local, &mut scratch);
                    let len = moments_len::<SPREAD>(TAIL);
                    moments[..len].copy_from_slice(&local[..len]);
                },
            );
        } else if self.cursor.is_leaf() {
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut rss = factor[factor_len(d) - 1];
                    for left in 1..=d {
                        let row = &factor[factor_len(d) - factor_len(left)..];
                        rss = (row[0] * row[left]).mul_add(row[left], rss);
                    }
                    moments[..moments_len::<SPREAD>(d)].fill(rss.constant(0.0));
                    self.leaf(node, rss, moments);
                },
            );
        } else if self.job.check().is_ok() {
            let width = self.cursor.space.terms[node.term].columns.len();
            simd.vectorize(
                #[inline(always)]
                || self.split::<ByRules>(d, width, node, factor, moments, scratch),
            );
        }
    }

    #[inline(always)]
    fn split<Below: Branch>(
        &mut self,
        d: usize,
        width: usize,
        node: Node,
        factor: &[Lanes<S>],
        moments: &mut [Lanes<S>],
        scratch: &mut [Lanes<S>],
    ) {
        let (rest, (odds, bit)) = (d - width, self.by_term[node.term]);
        let without = Node { term: node.term + 1, ..node };
        let with =
            Node { columns: node.columns + width, prior: node.prior * odds, id: node.id + bit, ..without };
        let (folded, scratch) = scratch.split_at_mut(factor_len(rest));
        let (other, scratch) = scratch.split_at_mut(moments_len::<SPREAD>(d));

        exclude(d, width, factor, folded, other);
        Below::walk(self, true, rest, with, &factor[factor_len(d) - factor_len(rest)..], moments, scratch);
        Below::walk(self, false, rest, without, folded, other, scratch);
        include::<S, SPREAD>(d, width, factor, moments);

        let masses = &mut self.masses[node.term];
        masses[0] += moments[0];
        if SPREAD {
            masses[1] += other[0];
        }
        merge::<S, SPREAD>(d, rest, moments, other);
    }

    #[inline(always)]
    fn leaf(&mut self, node: Node, rss: Lanes<S>, moments: &mut [Lanes<S>]) {
        let [penalty, per_freedom] = &self.by_size[node.columns];
        let weight = self.likelihood.of(rss) * (*penalty * node.prior);
        self.best_id = weight.lt(self.best_weight).select(self.best_id, node.id);
        self.best_weight = self.best_weight.max(weight);
        moments[0] = weight;
        if SPREAD {
            moments[1] = rss * *per_freedom;
        }
    }
}

/// A way to walk one branch of a decision.
trait Branch {
    fn walk<S: Simd, const SPREAD: bool>(
        walk: &mut LaneWalk<S, SPREAD>,
        include: bool,
        d: usize,
        node: Node,
        factor: &[Lanes<S>],
        moments: &mut [Lanes<S>],
        scratch: &mut [Lanes<S>],
    );
}

macro_rules! branch {
    ($(<$below:ident>)? for $type:ty, |$walk:ident, $include:pat_param, $d:pat_param, $node:ident, $factor:ident, $moments:ident, $scratch:pat_param| $body:expr) => {
        impl$(<$below: Branch>)? Branch for $type {
            #[inline(always)]
            fn walk<S: Simd, const SPREAD: bool>(
                $walk: &mut LaneWalk<S, SPREAD>,
                $include: bool,
                $d: usize,
                $node: Node,
                $factor: &[Lanes<S>],
                $moments: &mut [Lanes<S>],
                $scratch: &mut [Lanes<S>],
            ) {
                $body
            }
        }
    };
}

/// Any subtree, as the space's rules allow.
struct ByRules;
branch!(for ByRules, |walk, include, d, node, factor, moments, scratch| {
    if walk.cursor.decide(include) {
        walk.descend(d, node, factor, moments, scratch);
        walk.cursor.rewind(node.term - 1);
    } else {
        moments[..moments_len::<SPREAD>(d)].fill(Lanes::splat(walk.simd, 0.0));
    }
});

/// A free term of one column, above `Below`.
struct Level<Below>(PhantomData<Below>);
branch!(<Below> for Level<Below>, |walk, _, d, node, factor, moments, scratch| {
    walk.split::<Below>(d, 1, node, factor, moments, scratch)
});

struct Leaf;
branch!(for Leaf, |walk, _, _, node, factor, moments, _| walk.leaf(node, factor[0], moments));
