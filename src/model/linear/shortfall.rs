//! How far one model's log weight is below the best one's, in draws from the limit law of `limit_law`.
//!
//! A model's *loss* is Q_m / 2 + per_column * columns - its log prior, and branch and bound finds the least. All
//! the draws share the design R, so each Givens rotation is found once and applied to a whole block of draws.
//!
//! Let the largest model below a node have the t statistics t, with correlations C. Dropping a set of its columns
//! raises Q by at least the sum of their t_j^2 / sum_k |C_jk|, as the diagonal matrix of those sums exceeds C
//! (Gershgorin). Each undecided term thus adds at least the lesser of its share of that and its *price*, which is
//! its penalty less its log prior odds.

use super::givens::{BOTTOM, Draws, Rotation, Triangle, n_bottom_rotations, rotate};
use super::limit_law::LimitLaw;
use crate::error::Result;
use crate::simd::{Simd, with_simd};
use crate::space::{Cursor, Term};
use crate::threads::Job;

/// Draws in one task: enough to repay finding the rotations, and few enough to stay in the cache.
const TASK: usize = 2048;

/// Vectors whose bounds are worked out together, so that no sum waits on its last term.
const GROUP: usize = 4;

/// The least that one free term adds to a loss, given its price.
#[inline(always)]
fn least_of_1<S: Simd>(z: &[Draws<S>], _: &[Rotation], prices: &[f64]) -> Draws<S> {
    (z[0] * z[0]).min(prices[0])
}

/// The same for more terms. Each size has its own function, so that all are inlined.
macro_rules! least_of {
    ($($name:ident $d:literal $below:ident),*) => {$(
        #[inline(always)]
        fn $name<S: Simd>(z: &[Draws<S>], rotations: &[Rotation], prices: &[f64]) -> Draws<S> {
            let (own, below) = rotations[..n_bottom_rotations($d)].split_at($d - 1);
            let ((with, without), mut rotated) = (below.split_at(below.len() / 2), [z[0]; $d - 1]);
            let residual = rotate(&z[..$d], own, &mut rotated);
            let included = $below(&z[1..$d], with, &prices[1..$d]) + prices[0];
            included.min(residual.mul_add(residual, $below(&rotated, without, &prices[1..$d])))
        }
    )*};
}
least_of!(least_of_2 2 least_of_1, least_of_3 3 least_of_2, least_of_4 4 least_of_3, least_of_5 5 least_of_4);

/// The draws that are still in question at a node.
#[derive(Clone, Copy)]
struct Node<'a, S: Simd> {
    /// For each vector of draws: the loss so far, and then a response whose last entries are the undecided columns'.
    vectors: &'a [Draws<S>],
    stride: usize,
    /// For each live one: its place among those, and among all the task's.
    live: &'a [[usize; 2]],
    triangle: Triangle<'a>,
    /// The part of the loss that all the draws share.
    price: f64,
}

impl<'a, S: Simd> Node<'a, S> {
    /// The loss so far and the undecided response of the vector at this place.
    #[inline(always)]
    fn vector(&self, place: usize) -> (Draws<S>, &'a [Draws<S>]) {
        let vector = &self.vectors[place * self.stride..][..self.stride];
        (vector[0], &vector[self.stride - self.triangle.d..])
    }
}

struct Walk<'a, S: Simd> {
    simd: S,
    cursor: Cursor<'a>,
    job: &'a Job,
    /// By depth: whether the chosen model has the term, and what the term adds to a loss.
    chosen: &'a [bool],
    prices: Vec<f64>,
    /// Whether to visit the other models, or only the chosen one.
    is_searching: bool,
    /// By vector: the least loss yet. One below its floor becomes -inf, which ends that draw's search.
    least: Vec<Draws<S>>,
    floors: Vec<Draws<S>>,
    spare: Vec<Vec<Draws<S>>>,
}

impl<S: Simd> Walk<'_, S> {
    /// Lowers `least` to the losses of the models below.
    fn descend(&mut self, node: Node<S>) {
        let simd = self.simd;
        if self.job.check().is_ok() {
            simd.vectorize(
                #[inline(always)]
                || self.visit(node),
            );
        }
    }

    #[inline(always)]
    fn record(&mut self, id: usize, loss: Draws<S>) {
        let least = self.least[id].min(loss);
        self.least[id] = least.lt(self.floors[id]).select(least.constant(f64::NEG_INFINITY), least);
    }

    #[inline(always)]
    fn visit(&mut self, node: Node<S>) {
        let (d, depth) = (node.triangle.d, self.cursor.depth());
        if self.cursor.is_leaf() {
            for &[place, id] in node.live {
                let (mut loss, response) = node.vector(place);
                for &z in response {
                    loss = z.mul_add(z, loss);
                }
                self.record(id, loss + node.price);
            }
            return;
        }
        let live = if self.is_searching && d >= BOTTOM { &self.unbeaten(node) } else { node.live };
        if live.is_empty() {
            return;
        } else if self.is_searching && d == BOTTOM && self.cursor.n_open() == d && self.cursor.is_free() {
            let mut rotations = Vec::with_capacity(n_bottom_rotations(BOTTOM));
            node.triangle.bottom_rotations(&mut rotations);
            for &[place, id] in live {
                let (loss, z) = node.vector(place);
                self.record(id, loss + node.price + least_of_5(z, &rotations, &self.prices[depth..]));
            }
            return;
        }
        // The chosen model's neighbours come first, as they are the likeliest to beat it.
        let (width, chosen) = (self.cursor.space.terms[depth].columns.len(), self.chosen[depth]);
        for &include in &[chosen, !chosen][..1 + usize::from(self.is_searching)] {
            if !self.cursor.decide(include) {
                continue;
            } else if include {
                let (triangle, price) = (node.triangle.trailing(width), node.price + self.prices[depth]);
                self.descend(Node { live, triangle, price, ..node });
            } else {
                self.exclude(Node { live, ..node }, width);
            }
            self.cursor.rewind(depth);
        }
    }

    /// The live vectors in which some draw's bound is below its least loss.
    #[inline(always)]
    fn unbeaten(&self, node: Node<S>) -> Vec<[usize; 2]> {
        let (d, depth, rows) = (node.triangle.d, self.cursor.depth(), node.triangle.bounding_rows());
        let (terms, zero) = (&self.cursor.space.terms[depth..], Draws::splat(self.simd, 0.0));
        let mut unbeaten = Vec::with_capacity(node.live.len());
        for group in node.live.chunks(GROUP) {
            let (mut bounds, mut responses, mut j) = ([zero; GROUP], [node.vector(group[0][0]).1; GROUP], 0);
            for (i, &[place, id]) in group.iter().enumerate() {
                (bounds[i], responses[i]) = node.vector(place);
                bounds[i] = bounds[i] + node.price - self.least[id];
            }
            for (term, &price) in terms.iter().zip(&self.prices[depth..]) {
                let mut rises = [zero; GROUP];
                for _ in term.columns.clone() {
                    let (row, mut t) = (&rows[j * d..][..d], [zero; GROUP]);
                    for k in j..d {
                        for i in 0..GROUP {
                            t[i] = responses[i][..d][k].mul_add(row[k], t[i]);
                        }
                    }
                    for i in 0..GROUP {
                        rises[i] = t[i].mul_add(t[i], rises[i]);
                    }
                    j += 1;
                }
                for i in 0..GROUP {
                    bounds[i] += rises[i].min(price);
                }
            }
            for (&vector, bound) in group.iter().zip(bounds) {
                if bound.smallest() < 0.0 {
                    unbeaten.push(vector);
                }
            }
        }
        unbeaten
    }

    /// Drops the first `width` columns, and walks on.
    #[inline(always)]
    fn exclude(&mut self, node: Node<S>, width: usize) {
        let (d, mut rotations) = (node.triangle.d, Vec::with_capacity(width * node.triangle.d));
        let (mut room, mut triangle) = (vec![0.0; width * d * d], node.triangle);
        for room in room.chunks_exact_mut(d * d) {
            triangle = triangle.drop_column(room, &mut rotations);
        }
        let (mut vectors, mut partial) = (self.spare.pop().unwrap_or_default(), Vec::new());
        vectors.resize(vectors.len().max(d * node.live.len()), node.vectors[0]);
        for (&[place, _], new) in node.live.iter().zip(vectors.chunks_exact_mut(d)) {
            let ((mut loss, z), mut done) = (node.vector(place), 0);
            for dropped in 0..width {
                if dropped > 0 {
                    new[dropped..].clone_into(&mut partial);
                }
                let z = if dropped > 0 { &partial } else { z };
                let residual = rotate(z, &rotations[done..], &mut new[dropped + 1..]);
                (loss, done) = (residual.mul_add(residual, loss), done + d - dropped - 1);
            }
            new[0] = loss;
        }
        let live: Vec<_> = node.live.iter().enumerate().map(|(place, &[_, id])| [place, id]).collect();
        self.descend(Node { vectors: &vectors, stride: d, live: &live, triangle, price: node.price });
        self.spare.push(vectors);
    }
}

impl LimitLaw<'_> {
    /// For each row of `draws`, the shortfall of the model with the terms that are `chosen`, by depth. One that
    /// exceeds `level` is given as infinite.
    pub fn shortfalls(&self, chosen: &[bool], level: f64, draws: &[f64], job: &Job) -> Result<Vec<f64>> {
        // A column's scale changes no loss, and one of unit size keeps the squares in range.
        let p = self.space.n_columns;
        let root: Vec<f64> = (0..p * p).map(|at| self.root[at] / self.root[at % p * (p + 1)]).collect();
        let triangle = Triangle { entries: &root, stride: p, d: p }.trailing(self.space.kept.len());
        let task = |_, draws| {
            let shortfalls = with_simd!(simd => self.search(simd, triangle, chosen, level, draws, job));
            job.check().map(|()| shortfalls)
        };
        Ok(job.map(draws.chunks(TASK * p), task)?.concat())
    }

    #[inline(always)]
    fn search<S: Simd>(
        &self,
        simd: S,
        triangle: Triangle,
        chosen: &[bool],
        level: f64,
        draws: &[f64],
        job: &Job,
    ) -> Vec<f64> {
        let (space, width, zero) = (self.space, Draws::<S>::LEN, Draws::splat(simd, 0.0));
        let (p, stride) = (space.n_columns, triangle.d + 1);
        let (mut shortfalls, count) = (vec![0.0; draws.len() / p], draws.len().div_ceil(width * p));
        let mut vectors = Vec::with_capacity(count * stride);
        for draws in draws.chunks(width * p) {
            vectors.push(zero);
            for j in p - triangle.d..p {
                let z = Draws::from_fn(simd, |lane| draws[(lane * p).min(draws.len() - p) + j]);
                vectors.push(z * std::f64::consts::FRAC_1_SQRT_2);
            }
        }
        let price = |term: &Term| self.per_column * term.columns.len() as f64 - term.log_odds;
        let mut walk = Walk {
            simd,
            cursor: Cursor::new(space),
            job,
            chosen,
            prices: space.terms.iter().map(price).collect(),
            is_searching: false,
            least: vec![zero + f64::INFINITY; count],
            floors: vec![zero - f64::INFINITY; count],
            spare: Vec::new(),
        };
        let live: Vec<_> = (0..count).map(|id| [id, id]).collect();
        let node = Node { vectors: &vectors, stride, live: &live, triangle, price: 0.0 };
        walk.descend(node);
        let own = walk.least.clone();
        for (floor, &own) in walk.floors.iter_mut().zip(&own) {
            *floor = own - level;
        }
        walk.is_searching = true;
        walk.descend(node);
        for ((&own, &least), out) in own.iter().zip(&walk.least).zip(shortfalls.chunks_mut(width)) {
            (own - least).store(out);
        }
        shortfalls
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::simd::testing::on_each_level;
    use crate::space::{Rules, Space};

    /// With a diagonal design, each term is in or out on its own.
    #[test]
    fn orthogonal_terms_fall_short_one_by_one() {
        let (p, mut rng) = (9, rand_chacha::ChaCha8Rng::seed_from_u64(0));
        let terms = (0..p).map(|id| Term { id, columns: id..id + 1, log_odds: 0.0 }).collect();
        let space = Space::new(p, terms, Rules { max_size: p, ..Rules::default() });
        let root: Vec<f64> = (0..p * p).map(|at| if at % (p + 1) == 0 { 2.0 } else { 0.0 }).collect();
        let draws: Vec<f64> = (0..101 * p).map(|_| rng.random_range(-3.0..3.0)).collect();
        let (law, chosen): (_, Vec<bool>) =
            (LimitLaw { space: &space, root: &root, per_column: 1.0 }, (0..p).map(|j| j % 3 == 0).collect());
        let regret =
            |(z, &has): (&f64, &bool)| (if has { 1.0 } else { z * z / 2.0 }) - (z * z / 2.0).min(1.0);
        on_each_level(|| {
            let found = law.shortfalls(&chosen, f64::INFINITY, &draws, &Job::default()).unwrap();
            for (found, z) in found.iter().zip(draws.chunks(p)) {
                assert!((found - z.iter().zip(&chosen).map(regret).sum::<f64>()).abs() < 1e-12);
            }
        });
    }
}
