//! Projects many responses on one design.
//!
//! X is factored once, as QR. Each lane takes a response y, of which a walk over the subsets needs only Q'y and the
//! residual sum of squares.

use std::ops::Range;

use crate::linalg::{Columns, normalise, project_out};
use crate::model::linear::steps::{Lanes, remove_roots};
use crate::model::{Data, Design};
use crate::simd::{Aligned, Simd, with_simd};

/// Rows read together: few, so that a task's pieces of them stay in the cache.
const BLOCK: usize = 12;
/// The same where each response's rows lie together.
const COLUMN_BLOCK: usize = 128;
/// Columns of Q whose sums stay in registers.
const GROUP: usize = 4;
/// With a smaller share of the sum of squares left over, subtraction would lose too many digits of it.
const LEAST_SHARE: f64 = 1e-3;

/// A matrix with a column for each response.
#[derive(Clone, Copy)]
pub struct Responses<'a> {
    pub values: &'a [f64],
    pub count: usize,
    pub is_by_column: bool,
}

/// What the walk needs of the responses from `first` on, one in each lane.
pub struct Projection<S: Simd> {
    first: usize,
    /// Taken off each response, since a far origin would cost digits.
    pub origin: Lanes<S>,
    /// y'y and Q'y.
    pub squares: Lanes<S>,
    effects: Vec<[Lanes<S>; GROUP]>,
}

/// The QR factorisation of the weighted design.
pub struct Qr {
    /// Each row's offset, and the root of its weight.
    rows: Vec<[f64; 2]>,
    /// Q by groups of columns, padded with zeros, and then by rows; and R by columns.
    q: Vec<[f64; GROUP]>,
    r: Columns,
    n_columns: usize,
    has_intercept: bool,
}

impl Qr {
    /// Of all the `columns`, in this order.
    pub fn new(data: &Data, design: &Design, columns: &[usize]) -> Self {
        let (n, p) = (data.n_rows(), columns.len());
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
        Self { rows, q, r, n_columns: p, has_intercept: design.intercept.is_some() }
    }

    pub fn n_rows(&self) -> usize {
        self.rows.len()
    }

    pub fn total_weight(&self) -> f64 {
        self.rows.iter().map(|[_, root]| root * root).sum()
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

    /// One pass over some responses, in nearly the order of their memory. They are written to any pieces in `copy`.
    #[inline(always)]
    pub fn project<S: Simd>(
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
                    if start == 0 && self.has_intercept {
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

    /// Adds these rows' parts of Q'y and y'y.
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
    pub fn residual_squares<S: Simd>(&self, responses: &Responses, projection: &Projection<S>) -> Lanes<S> {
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

    /// Sets `factor` to the triangle of [X y], in the form that a walk on the lanes takes.
    #[inline(always)]
    pub fn factor<S: Simd>(&self, projection: &Projection<S>, rss: Lanes<S>, factor: &mut Vec<Lanes<S>>) {
        let p = self.n_columns;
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
}
