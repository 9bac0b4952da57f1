//! X'v and X'WX, summed a block of rows at a time.
//!
//! Each entry has a vector of partial sums, so lanes are added together only once, at the end.

use super::triangle;
use crate::simd::{Aligned, Pack, Simd, WIDEST, with_simd};

/// The rows whose products are summed together. Callers pad their rows to a multiple of this.
pub const BLOCK: usize = WIDEST;
/// So many rows of a model's columns stay in the nearest cache.
pub const CHUNK: usize = 4 * BLOCK;
/// The most lanes in one vector.
const LANES: usize = 8;
/// The most columns in a `Tile`, beside its pair.
const TILE: usize = 6;

/// The partial sums of X'v, and then of X'WX.
pub struct Products(Aligned);

impl Products {
    pub fn new(columns: usize) -> Self {
        Self(Aligned::zeros(LANES * (columns + triangle(columns))))
    }

    /// Starts new sums of X'v for `k` columns and, if `with_matrix`, of X'WX.
    #[inline(always)]
    pub fn clear<S: Simd>(&mut self, k: usize, with_matrix: bool) {
        self.0[..Pack::<S, 1>::LEN * (k + if with_matrix { triangle(k) } else { 0 })].fill(0.0);
    }

    /// Adds to X'v the whole blocks of rows from `at` for which `v` has the values.
    #[inline(always)]
    pub fn add_vector<S: Simd>(&mut self, simd: S, x: &[&[f64]], mut at: usize, v: &[f64]) {
        let half = Pack::<S, 4>::LEN;
        for v in v.chunks_exact(2 * half) {
            let v = [Pack::<S, 4>::load(simd, v), Pack::load(simd, &v[half..])];
            for (column, slot) in x.iter().zip(self.0.chunks_exact_mut(Pack::<S, 1>::LEN)) {
                let column = &column[at..at + 2 * half];
                let products =
                    Pack::load(simd, column).mul_add(v[0], Pack::load(simd, &column[half..]) * v[1]);
                (Pack::load(simd, slot) + products.narrowed()).store(slot);
            }
            at += 2 * half;
        }
    }

    /// Adds to X'WX the block of rows from `at`, which have these `weights`.
    #[inline(always)]
    pub fn add_matrix<S: Simd>(&mut self, simd: S, x: &[&[f64]], at: usize, weights: &[f64]) {
        self.add_blocks(simd, x, at, &weights[..BLOCK]);
    }

    /// The same for as many whole blocks as there are weights for.
    #[inline(always)]
    pub fn add_blocks<S: Simd>(&mut self, simd: S, x: &[&[f64]], at: usize, weights: &[f64]) {
        let (k, sums) = (x.len(), &mut self.0[Pack::<S, 1>::LEN * x.len()..]);
        // Two rows of the triangle at a time; with an odd number, the first is paired with itself.
        for count in 0..k.div_ceil(2) {
            let upper = 2 * count + 1 - k % 2;
            let pair = [upper.saturating_sub(1), upper];
            for first in (0..upper / TILE + 1).map(|tile| TILE * tile) {
                let tile = Tile { x, at, pair, first, weights };
                match upper + 1 - first {
                    1 => tile.add::<S, 1>(simd, sums),
                    2 => tile.add::<S, 2>(simd, sums),
                    3 => tile.add::<S, 3>(simd, sums),
                    4 => tile.add::<S, 4>(simd, sums),
                    5 => tile.add::<S, 5>(simd, sums),
                    _ => tile.add::<S, TILE>(simd, sums),
                }
            }
        }
    }

    /// Sets `out` to X'v.
    #[inline(always)]
    pub fn vector<S: Simd>(&self, simd: S, k: usize, out: &mut Vec<f64>) {
        self.totals(simd, 0..k, out);
    }

    /// Sets `out` to X'WX, packed.
    #[inline(always)]
    pub fn matrix<S: Simd>(&self, simd: S, k: usize, out: &mut Vec<f64>) {
        self.totals(simd, k..k + triangle(k), out);
    }

    #[inline(always)]
    fn totals<S: Simd>(&self, simd: S, entries: std::ops::Range<usize>, out: &mut Vec<f64>) {
        let width = Pack::<S, 1>::LEN;
        out.resize(entries.len(), 0.0);
        for (total, slot) in out.iter_mut().zip(self.0[width * entries.start..].chunks_exact(width)) {
            *total = Pack::<S, 1>::load(simd, slot).sum();
        }
    }

    /// Sets `out` to X'WX, packed.
    pub fn cross_product(&mut self, x: &[&[f64]], weights: &[f64], out: &mut Vec<f64>) {
        with_simd!(simd => self.sum_blocks(simd, x, weights, out));
    }

    #[inline(always)]
    fn sum_blocks<S: Simd>(&mut self, simd: S, x: &[&[f64]], weights: &[f64], out: &mut Vec<f64>) {
        self.clear::<S>(x.len(), true);
        for (count, weights) in weights.chunks(CHUNK).enumerate() {
            self.add_blocks(simd, x, count * CHUNK, weights);
        }
        self.matrix(simd, x.len(), out);
    }
}

/// X'WX, packed.
pub fn cross_product(x: &[&[f64]], weights: &[f64]) -> Vec<f64> {
    let mut matrix = Vec::new();
    Products::new(x.len()).cross_product(x, weights, &mut matrix);
    matrix
}

/// The weighted products of a pair of columns with a few others, over some blocks. Their sums fit the registers.
struct Tile<'a> {
    x: &'a [&'a [f64]],
    at: usize,
    pair: [usize; 2],
    first: usize,
    weights: &'a [f64],
}

/// One vector from one block of a column. In this form the bounds are checked once for the block, or not at all.
#[inline(always)]
fn load<S: Simd>(simd: S, column: &[f64], block: usize, vector: usize) -> Pack<S, 1> {
    Pack::load(simd, &column.as_chunks::<BLOCK>().0[block][vector * Pack::<S, 1>::LEN..])
}

impl Tile<'_> {
    #[inline(always)]
    fn add<S: Simd, const COLUMNS: usize>(&self, simd: S, sums: &mut [f64]) {
        let (native, block) = (Pack::<S, 1>::LEN, self.at..self.at + self.weights.len());
        let pair = [&self.x[self.pair[0]][block.clone()], &self.x[self.pair[1]][block.clone()]];
        let mut others = [pair[0]; COLUMNS];
        for (other, column) in others.iter_mut().zip(&self.x[self.first..][..COLUMNS]) {
            *other = &column[block.clone()];
        }
        let mut totals = [[Pack::<S, 1>::splat(simd, 0.0); COLUMNS]; 2];
        for (count, weights) in self.weights.as_chunks::<BLOCK>().0.iter().enumerate() {
            for vector in 0..BLOCK / native {
                let weight = Pack::load(simd, &weights[vector * native..]);
                let weighted = [
                    load(simd, pair[0], count, vector) * weight,
                    load(simd, pair[1], count, vector) * weight,
                ];
                for (j, other) in others.iter().enumerate() {
                    let other = load(simd, other, count, vector);
                    totals[0][j] = weighted[0].mul_add(other, totals[0][j]);
                    totals[1][j] = weighted[1].mul_add(other, totals[1][j]);
                }
            }
        }
        for side in usize::from(self.pair[0] == self.pair[1])..2 {
            let row = &mut sums
                [native * (triangle(self.pair[side]) + self.first)..native * triangle(self.pair[side] + 1)];
            for (j, &total) in totals[side].iter().enumerate() {
                if let Some(slot) = row.get_mut(j * native..(j + 1) * native) {
                    (Pack::load(simd, slot) + total).store(slot);
                }
            }
        }
    }
}
