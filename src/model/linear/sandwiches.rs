//! The weighted sum of the sandwich covariances of a subtree's models, in constant time for each model.
//!
//! A node has the information A and the meat M of its undecided columns, given those included. Excluding a column
//! drops its row of each. Including column 0, with a = A_00 and u = A_.0 / a, sweeps it out of the others:
//!
//! ```text
//! A' = A - a u u'        c = M_.0 - M_00 u        M' = M - u M_0. - c u'
//! ```
//!
//! Its coefficient is then its score over a, less u' times the other coefficients. So the total weight t and the
//! weighted sums B' of the breads and V' of the sandwiches below the node extend to that column. With h = B' c / a,
//!
//! ```text
//! B_.0 = -B' u           B_00 = t / a - u' B_.0
//! V_.0 = h - V' u        V_00 = t M_00 / a^2 - u' (h + V_.0)
//! ```
//!
//! Columns are held in the reverse of their order of decision, so that those undecided are a packed prefix.

use super::steps::Lanes;
use super::subtree::{Subtree, has_bit};
use crate::linalg::{add_product, add_scaled, congruent, dot, packed_column, symmetric, triangle};
use crate::model::Sandwich;
use crate::scorer::Scorer;
use crate::simd::{Simd, with_simd};

/// No weight's log counts as further below the best one's, so that no arithmetic is subnormal.
const LEAST_LOG_WEIGHT: f64 = -500.0;

#[derive(Clone, Copy)]
struct Column<S: Simd> {
    /// 1 in the lanes that may include it.
    lanes: Lanes<S>,
    /// Whether the walk chooses. If not, the column follows the one decided before it, or the lanes.
    is_choice: bool,
    /// How far including it moves a model's place among the weights.
    step: usize,
}

/// An entry of A and M, of B and V, or of u and c. Sums start with a pair whose first half is t.
type Pair<S> = [Lanes<S>; 2];

/// The pairs that a node of `d` columns works on.
const fn node_len(d: usize) -> usize {
    2 * triangle(d) + 1 + d
}

struct Walk<'a, S: Simd> {
    simd: S,
    columns: &'a [Column<S>],
    log_weights: &'a [f64],
    best: f64,
}

impl<S: Simd> Walk<'_, S> {
    /// Adds to `sums` the models below a node of `d` undecided columns. The one that has none of them is at `place`.
    fn add(&self, d: usize, place: usize, node: &[Pair<S>], sums: &mut [Pair<S>], scratch: &mut [Pair<S>]) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                if d > 0 && !self.columns[d - 1].is_choice {
                    return self.include(d - 1, place, node, sums, scratch);
                }
                sums[0][0] += self.weight(place);
                // The last columns have nearly all the nodes, and constants let their loops unroll.
                for j in (0..d).filter(|&j| self.columns[j].is_choice) {
                    match j {
                        0 => self.include(0, place, node, sums, scratch),
                        1 => self.include(1, place, node, sums, scratch),
                        2 => self.include(2, place, node, sums, scratch),
                        _ => self.include(j, place, node, sums, scratch),
                    }
                }
            },
        )
    }

    #[inline(always)]
    fn weight(&self, place: usize) -> Lanes<S> {
        (Lanes::load(self.simd, &self.log_weights[place..]) - self.best).max(LEAST_LOG_WEIGHT).exp()
    }

    /// Adds the models whose next column is the one at `j`.
    #[inline(always)]
    fn include(
        &self,
        j: usize,
        place: usize,
        node: &[Pair<S>],
        sums: &mut [Pair<S>],
        scratch: &mut [Pair<S>],
    ) {
        let (own, zero) = (&node[triangle(j)..][..=j], Lanes::splat(self.simd, 0.0));
        let ([pivot, meat], place) = (own[j], place + self.columns[j].step);
        let reciprocal = self.columns[j].lanes / pivot;
        let (swept, scratch) = scratch.split_at_mut(triangle(j));
        let (below, scratch) = scratch.split_at_mut(1 + triangle(j));
        let (slopes, scratch) = scratch.split_at_mut(j);
        for r in 0..j {
            let u = own[r][0] * reciprocal;
            let c = (-meat).mul_add(u, own[r][1]);
            slopes[r] = [u, c];
            for s in 0..=r {
                let [a, m] = node[triangle(r) + s];
                swept[triangle(r) + s] =
                    [(-u).mul_add(own[s][0], a), (-c).mul_add(slopes[s][0], (-u).mul_add(own[s][1], m))];
            }
        }
        if j == 0 {
            below[0][0] = self.weight(place);
        } else {
            below.fill([zero; 2]);
            self.add(j, place, swept, below, scratch);
        }

        let (total, (sums, added)) = (below[0][0], sums.split_at_mut(1 + triangle(j)));
        sums[0][0] += total;
        for (sum, part) in sums[1..].iter_mut().zip(&below[1..]) {
            *sum = [sum[0] + part[0], sum[1] + part[1]];
        }
        let mut diagonal = [total * reciprocal, total * reciprocal * meat * reciprocal];
        for r in 0..j {
            let [mut bread, mut sandwich, mut h] = [zero; 3];
            for (s, &[u, c]) in slopes.iter().enumerate() {
                let [b, v] = below[1 + symmetric(r, s)];
                (bread, sandwich, h) = ((-u).mul_add(b, bread), (-u).mul_add(v, sandwich), b.mul_add(c, h));
            }
            let (u, h) = (slopes[r][0], h * reciprocal);
            sandwich += h;
            added[r] = [added[r][0] + bread, added[r][1] + sandwich];
            diagonal = [(-u).mul_add(bread, diagonal[0]), (-u).mul_add(sandwich + h, diagonal[1])];
        }
        added[j] = [added[j][0] + diagonal[0], added[j][1] + diagonal[1]];
    }
}

impl Subtree<'_> {
    /// The weighted mean of the models' sandwich covariances, packed. `loglik` is the largest model's.
    pub(super) fn mean_sandwich(&self, sandwich: &Sandwich, scorer: &Scorer, loglik: f64) -> Vec<f64> {
        let (mut logliks, mut log_weights, qr) = (Vec::new(), Vec::new(), self.qr);
        self.logliks(loglik, &mut logliks);
        scorer.subset_log_weights(self.cursor, &logliks, &mut log_weights);

        // In this basis the fixed columns are orthonormal, and the open ones are orthogonal to them. So the
        // fixed ones may be as collinear as they like.
        let std::ops::Range { start: fixed, end: k } = self.open().1;
        let (mut basis, mut information) = (qr.inverse[..triangle(k)].to_vec(), Vec::new());
        for j in fixed..k {
            let (column, (above, own)) =
                (&mut basis[triangle(j)..][..=j], packed_column(&qr.r, j).split_at(fixed));
            column.fill(0.0);
            column[j] = 1.0;
            add_product(column, &qr.inverse, above, -1.0);
            information.extend((fixed..=j).map(|i| dot(&packed_column(&qr.r, i)[fixed..], own)));
        }
        let meat = sandwich.whitened_meat(&qr.columns[..k], &basis);
        let open_meat: Vec<f64> =
            (fixed..k).flat_map(|j| &packed_column(&meat, j)[fixed..]).copied().collect();
        let open = with_simd!(simd => self.open_means(simd, [&information, &open_meat], &log_weights));

        // Among the fixed columns, the bread is the identity.
        let (mut mean, d) = (meat[..triangle(fixed)].to_vec(), k - fixed);
        mean.resize(triangle(k), 0.0);
        for j in 0..d {
            let (cross, own) = mean[triangle(fixed + j)..][..=fixed + j].split_at_mut(fixed);
            (0..d).for_each(|i| add_scaled(cross, open[symmetric(i, j)][0], packed_column(&meat, fixed + i)));
            own.iter_mut().zip(&open[triangle(j)..]).for_each(|(entry, pair)| *entry = pair[1]);
        }
        congruent(&basis, &mean, k)
    }

    /// The packed means of the bread and the sandwich, from the open columns' information and meat.
    #[inline(always)]
    fn open_means<S: Simd>(
        &self,
        simd: S,
        [information, meat]: [&[f64]; 2],
        log_weights: &[f64],
    ) -> Vec<[f64; 2]> {
        let ((terms, open), zero) = (self.open(), Lanes::splat(simd, 0.0));
        let (d, lane_terms) = (open.len(), Lanes::<S>::LEN.ilog2() as usize);
        let (follower, mut columns) = (Column { lanes: zero + 1.0, is_choice: false, step: 0 }, Vec::new());
        for (bit, term) in terms.iter().enumerate() {
            if bit < lane_terms {
                columns.resize(
                    columns.len() + term.columns.len(),
                    Column { lanes: has_bit(simd, bit), ..follower },
                );
            } else {
                columns.push(Column { is_choice: true, step: 1 << bit, ..follower });
                columns.resize(columns.len() + term.columns.len() - 1, follower);
            }
        }
        columns.reverse();
        let reversed: Vec<usize> =
            (0..d).flat_map(|j| (0..=j).map(move |i| symmetric(d - 1 - i, d - 1 - j))).collect();
        let mut node = Vec::with_capacity(triangle(d));
        for &at in &reversed {
            node.push([zero + information[at], zero + meat[at]]);
        }
        let best = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let (mut sums, mut scratch) =
            (vec![[zero; 2]; 1 + triangle(d)], vec![[zero; 2]; (0..d).map(node_len).sum()]);
        Walk { simd, columns: &columns, log_weights, best }.add(d, 0, &node, &mut sums, &mut scratch);
        let (total, mut means) = (sums[0][0].sum(), Vec::with_capacity(triangle(d)));
        for &at in &reversed {
            means.push([sums[1 + at][0].sum() / total, sums[1 + at][1].sum() / total]);
        }
        means
    }
}
