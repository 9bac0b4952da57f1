//! How far one model's log weight is below the best one's, in draws from the limit law of `limit_law`.
//!
//! A model's *loss* is Q_m / 2 + per_column * columns - its log prior. All the draws share the design R, so a
//! walk down the tree finds each Givens rotation once, and applies it to a whole block of draws.

use crate::error::Result;
use crate::simd::{Pack, Simd, with_simd};
use crate::space::Cursor;
use crate::threads::Job;

use super::limit_law::LimitLaw;

/// Draws in one task: enough to repay finding the rotations, and few enough to stay in the cache.
const TASK: usize = 1024;
/// The last terms, if they are free and have a column each, are walked in registers.
const BOTTOM: usize = 5;

type Draws<S> = Pack<S, 1>;
/// A cosine and a sine.
type Rotation = [f64; 2];

/// The triangle without its first column, given the triangle by rows of `d`. Adds the rotations that restore it.
fn drop_column(triangle: &[f64], d: usize, rotations: &mut Vec<Rotation>) -> Vec<f64> {
    let (mut carried, mut dropped) = (triangle[..d].to_vec(), vec![0.0; (d - 1) * (d - 1)]);
    for i in 1..d {
        let row = &triangle[i * d..][..d];
        let length = carried[i].hypot(row[i]);
        let [cosine, sine] = [carried[i] / length, row[i] / length];
        for j in i..d {
            dropped[(i - 1) * (d - 1) + j - 1] = cosine * carried[j] + sine * row[j];
            carried[j] = cosine * row[j] - sine * carried[j];
        }
        rotations.push([cosine, sine]);
    }
    dropped
}

/// The triangle without its first `width` rows and columns.
fn trailing(triangle: &[f64], d: usize, width: usize) -> Vec<f64> {
    (width..d).flat_map(|i| &triangle[i * d..][width..d]).copied().collect()
}

/// The rotations of every node below, each node's before those of its including and then its excluding branch.
fn bottom_rotations(triangle: &[f64], d: usize, rotations: &mut Vec<Rotation>) {
    if d > 1 {
        let dropped = drop_column(triangle, d, rotations);
        bottom_rotations(&trailing(triangle, d, 1), d - 1, rotations);
        bottom_rotations(&dropped, d - 1, rotations);
    }
}

const fn n_bottom_rotations(d: usize) -> usize {
    (1 << d) - d - 1
}

/// Rotates a response as its first column is dropped, into `rotated`. Returns its new residual.
#[inline(always)]
fn rotate<S: Simd>(z: &[Draws<S>], rotations: &[Rotation], rotated: &mut [Draws<S>]) -> Draws<S> {
    let mut carried = z[0];
    for ((&next, &[cosine, sine]), rotated) in z[1..].iter().zip(rotations).zip(rotated) {
        (*rotated, carried) = (carried.mul_add(cosine, next * sine), carried.mul_add(-sine, next * cosine));
    }
    carried
}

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

/// A block of draws at a node: for each vector of them, the loss so far and then the response, of which the last
/// `d` entries are undecided.
#[derive(Clone, Copy)]
struct Node<'a, S: Simd> {
    vectors: &'a [Draws<S>],
    stride: usize,
    triangle: &'a [f64],
    d: usize,
    /// The part of the loss that all the draws share.
    price: f64,
}

struct Walk<'a, S: Simd> {
    simd: S,
    cursor: Cursor<'a>,
    job: &'a Job,
    /// By depth: whether the chosen model has the term, and what the term adds to a loss.
    chosen: &'a [bool],
    prices: Vec<f64>,
    /// Whether no price is negative, so that a loss so far bounds all those below.
    can_prune: bool,
    /// The least loss yet, by vector of draws.
    least: Vec<Draws<S>>,
    spare: Vec<Vec<Draws<S>>>,
}

impl<S: Simd> Walk<'_, S> {
    /// Lowers `least` to the losses of the models below that differ from the chosen one in at most `changes` terms.
    fn descend(&mut self, node: Node<S>, changes: usize) {
        let simd = self.simd;
        if self.job.check().is_ok() {
            simd.vectorize(
                #[inline(always)]
                || self.visit(node, changes),
            );
        }
    }

    #[inline(always)]
    fn visit(&mut self, node: Node<S>, changes: usize) {
        let (Node { stride, d, .. }, depth) = (node, self.cursor.depth());
        let vectors = node.vectors.chunks_exact(stride).zip(&mut self.least);
        if self.cursor.is_leaf() {
            for (vector, least) in vectors {
                let mut loss = vector[0] + node.price;
                for &z in &vector[stride - d..] {
                    loss = z.mul_add(z, loss);
                }
                *least = least.min(loss);
            }
            return;
        } else if d == BOTTOM && changes >= d && self.cursor.n_open() == d && self.cursor.is_free() {
            let mut rotations = Vec::with_capacity(n_bottom_rotations(BOTTOM));
            bottom_rotations(node.triangle, d, &mut rotations);
            for (vector, least) in vectors {
                let loss = vector[0] + node.price;
                if !self.can_prune || (loss - *least).smallest() < 0.0 {
                    *least = least
                        .min(loss + least_of_5(&vector[stride - d..], &rotations, &self.prices[depth..]));
                }
            }
            return;
        }
        let mut is_beaten = self.can_prune;
        for (vector, least) in vectors {
            is_beaten = is_beaten && (vector[0] + node.price - *least).smallest() >= 0.0;
        }
        let width = self.cursor.space.terms[depth].columns.len();
        for include in [true, false] {
            let Some(changes) = changes.checked_sub(usize::from(include != self.chosen[depth])) else {
                continue;
            };
            if is_beaten || !self.cursor.decide(include) {
                continue;
            } else if include {
                let (triangle, price) = (&trailing(node.triangle, d, width), node.price + self.prices[depth]);
                self.descend(Node { triangle, d: d - width, price, ..node }, changes);
            } else {
                self.exclude(node, width, changes);
            }
            self.cursor.rewind(depth);
        }
    }

    /// Drops the first `width` columns, and walks on.
    #[inline(always)]
    fn exclude(&mut self, node: Node<S>, width: usize, changes: usize) {
        let (d, mut rotations) = (node.d, Vec::with_capacity(node.d));
        let (mut vectors, mut triangle) = (self.spare.pop().unwrap_or_default(), node.triangle.to_vec());
        let len = d * self.least.len();
        vectors.resize(len.max(vectors.len()), node.vectors[0]);
        let mut response = vec![node.vectors[0]; d];
        for left in (d - width + 1..=d).rev() {
            rotations.clear();
            triangle = drop_column(&triangle, left, &mut rotations);
            for (old, new) in node.vectors.chunks_exact(node.stride).zip(vectors.chunks_exact_mut(d)) {
                let (loss, z) = if left == d {
                    (old[0], &old[node.stride - d..])
                } else {
                    response.copy_from_slice(new);
                    (response[0], &response[d - left..])
                };
                let residual = rotate(z, &rotations, &mut new[d - left + 1..]);
                new[0] = residual.mul_add(residual, loss);
            }
        }
        self.descend(
            Node { vectors: &vectors[..len], stride: d, triangle: &triangle, d: d - width, ..node },
            changes,
        );
        self.spare.push(vectors);
    }
}

impl LimitLaw<'_> {
    /// For each row of `draws`, the shortfall of the model with the terms that are `chosen`, by depth. One that
    /// exceeds `level` may be understated, though not to `level` or less.
    pub fn shortfalls(&self, chosen: &[bool], level: f64, draws: &[f64], job: &Job) -> Result<Vec<f64>> {
        let rows: Vec<&[f64]> = draws.chunks_exact(self.space.n_columns).collect();
        let lower = |rows: &[&[f64]], losses: &mut [f64], changes: usize| {
            job.map(rows.chunks(TASK).zip(losses.chunks_mut(TASK)), |_, (rows, losses)| {
                with_simd!(simd => self.lower_losses(simd, chosen, changes, rows, losses, job));
                job.check()
            })
        };
        let mut own = vec![f64::MAX; rows.len()];
        lower(&rows, &mut own, 0)?;
        // Most draws that fall short do so against a model that differs in one term.
        let mut least = own.clone();
        lower(&rows, &mut least, 1)?;
        let unsettled: Vec<usize> = (0..rows.len()).filter(|&i| own[i] - least[i] <= level).collect();
        let (rows, mut losses): (Vec<_>, Vec<_>) = unsettled.iter().map(|&i| (rows[i], least[i])).unzip();
        lower(&rows, &mut losses, usize::MAX)?;
        unsettled.into_iter().zip(losses).for_each(|(i, loss)| least[i] = loss);
        Ok(own.into_iter().zip(least).map(|(own, least)| own - least).collect())
    }

    #[inline(always)]
    fn lower_losses<S: Simd>(
        &self,
        simd: S,
        chosen: &[bool],
        changes: usize,
        rows: &[&[f64]],
        losses: &mut [f64],
        job: &Job,
    ) {
        let (space, width) = (self.space, Draws::<S>::LEN);
        let (p, kept) = (space.n_columns, space.kept.len());
        let (mut vectors, mut least) = (Vec::with_capacity(rows.len().div_ceil(width) * (p + 1)), Vec::new());
        for (rows, losses) in rows.chunks(width).zip(losses.chunks(width)) {
            vectors.push(Draws::splat(simd, 0.0));
            for j in kept..p {
                let z = Draws::from_fn(simd, |lane| rows.get(lane).map_or(0.0, |row| row[j]));
                vectors.push(z * std::f64::consts::FRAC_1_SQRT_2);
            }
            least.push(Draws::load_or(simd, losses, 0.0));
        }
        let prices: Vec<f64> = space
            .terms
            .iter()
            .map(|term| self.per_column * term.columns.len() as f64 - term.log_odds)
            .collect();
        let (cursor, can_prune) = (Cursor::new(space), prices.iter().all(|&price| price >= 0.0));
        let mut walk = Walk { simd, cursor, job, chosen, prices, can_prune, least, spare: Vec::new() };
        let (triangle, d) = (&trailing(self.root, p, kept), p - kept);
        walk.descend(Node { vectors: &vectors, stride: d + 1, triangle, d, price: 0.0 }, changes);
        for (least, losses) in walk.least.iter().zip(losses.chunks_mut(width)) {
            least.store(losses);
        }
    }
}
