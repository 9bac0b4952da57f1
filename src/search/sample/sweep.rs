//! The sweep operator (Goodnight 1979), which keeps a least-squares fit as columns enter and leave.
//!
//! Once the model's columns M are swept, the symmetric matrix of cross-products A has become
//!
//! ```text
//! S_MM = -A_MM^-1      S_MO = A_MM^-1 A_MO      S_OO = A_OO - A_OM A_MM^-1 A_MO
//! ```
//!
//! for the other columns O, the response y among them. Adding or dropping the columns C then changes the residual
//! sum of squares S_yy by -S_yC S_CC^-1 S_Cy. Only the model's rows, the diagonal and the response's row are stored.

use crate::linalg::{Columns, add_multiple, symmetric, triangle};
use crate::model::Quadratic;
use crate::simd::{Aligned, Simd, with_simd};

/// A column is dependent if less than this much of its sum of squares is outside the model's span.
pub const LEAST_PIVOT: f64 = 1e-10;
/// Dropping a column whose variance inflation factor is larger leaves too much rounding behind.
const MOST_DROPPED_VIF: f64 = 1e5;
/// Rounding builds up, so the rows are rebuilt after this many changes for each column in the model, and so many more.
const CHANGES_PER_COLUMN: usize = 50;
const LEAST_CHANGES: usize = 500;
const OUTSIDE: usize = usize::MAX;

/// A `Quadratic`, as a square matrix with a unit diagonal for the columns.
pub struct Gram {
    rows: Columns,
    pub n_columns: usize,
    profiled_n: Option<f64>,
    pub is_exact: bool,
}

impl Gram {
    /// None if some sum has overflowed.
    pub fn new(Quadratic { sums, profiled_n, is_exact }: Quadratic, p: usize) -> Option<Self> {
        if !sums.iter().all(|sum| sum.is_finite()) {
            return None;
        }
        let scale = |j: usize| match sums[symmetric(j, j)] {
            _ if j == p => 1.0,
            square if square > 0.0 => square.sqrt().recip(),
            _ => 0.0,
        };
        let (scales, mut rows): (Vec<f64>, _) = ((0..=p).map(scale).collect(), Columns::zeros(p + 1, p + 1));
        for (i, own) in scales.iter().enumerate() {
            let entries = rows.column_mut(i).iter_mut().zip(&scales).enumerate();
            entries.for_each(|(j, (entry, other))| *entry = sums[symmetric(i, j)] * own * other);
        }
        Some(Self { rows, n_columns: p, profiled_n, is_exact })
    }

    /// The log-likelihood at this residual sum of squares, up to a constant.
    #[inline]
    pub fn loglik(&self, rss: f64) -> f64 {
        self.profiled_n.map_or(-0.5 * rss, |n| -0.5 * n * rss.max(f64::MIN_POSITIVE).ln())
    }

    pub fn total_squares(&self) -> f64 {
        self.rows.column(self.n_columns)[self.n_columns]
    }
}

pub struct Sweep<'a> {
    pub gram: &'a Gram,
    /// The model's columns, and their rows of S in the same order.
    columns: Vec<usize>,
    rows: Vec<Aligned>,
    /// By column: its place in those, or `OUTSIDE`.
    places: Vec<usize>,
    diagonal: Vec<f64>,
    response: Vec<f64>,
    pivot_row: Aligned,
    changes: usize,
    block: Vec<f64>,
}

impl<'a> Sweep<'a> {
    /// With no column swept.
    pub fn new(gram: &'a Gram) -> Self {
        let (p, stride) = (gram.n_columns, gram.rows.stride);
        let [diagonal, response, block] = [vec![0.0; stride], vec![0.0; stride], Vec::new()];
        let (places, pivot_row) = (vec![OUTSIDE; p], Aligned::zeros(stride));
        let mut sweep = Self {
            gram,
            columns: Vec::new(),
            rows: Vec::new(),
            places,
            diagonal,
            response,
            pivot_row,
            changes: 0,
            block,
        };
        sweep.reset(&[]);
        sweep
    }

    /// Starts afresh with these columns. False if some are dependent, and so left out.
    pub fn reset(&mut self, columns: &[usize]) -> bool {
        let p = self.gram.n_columns;
        self.columns.drain(..).for_each(|column| self.places[column] = OUTSIDE);
        (0..=p).for_each(|j| self.diagonal[j] = self.gram.rows.column(j)[j]);
        self.response.copy_from_slice(self.gram.rows.column(p));
        self.changes = 0;
        columns.iter().filter(|&&column| !self.try_add(column)).count() == 0
    }

    pub fn try_add(&mut self, column: usize) -> bool {
        let is_independent = self.diagonal[column] > LEAST_PIVOT;
        if is_independent {
            with_simd!(simd => self.sweep(simd, column));
        }
        is_independent
    }

    #[inline]
    pub fn has(&self, column: usize) -> bool {
        self.places[column] != OUTSIDE
    }

    #[inline]
    pub fn rss(&self) -> f64 {
        self.diagonal[self.gram.n_columns]
    }

    #[inline]
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        match (self.places[i], self.places[j]) {
            _ if i == j => self.diagonal[i],
            (OUTSIDE, OUTSIDE) => {
                let own = self.gram.rows.column(i);
                own[j]
                    - self
                        .columns
                        .iter()
                        .zip(&self.rows)
                        .map(|(&column, row)| own[column] * row[j])
                        .sum::<f64>()
            }
            (OUTSIDE, place) => self.rows[place][i],
            (place, _) => self.rows[place][j],
        }
    }

    /// The residual sum of squares once this column has entered or left. None if it is dependent.
    #[inline]
    pub fn rss_after_one(&self, column: usize) -> Option<f64> {
        let pivot = self.diagonal[column];
        (pivot > LEAST_PIVOT || self.has(column)).then(|| self.rss() - self.response[column].powi(2) / pivot)
    }

    /// The same once one column has left and another has entered.
    #[inline]
    pub fn rss_after_swap(&self, inside: usize, outside: usize) -> Option<f64> {
        let (entry, reciprocal) = (self.rows[self.places[inside]][outside], self.diagonal[inside].recip());
        let pivot = self.diagonal[outside] - entry * entry * reciprocal;
        let response = self.response[outside] - entry * self.response[inside] * reciprocal;
        (pivot > LEAST_PIVOT)
            .then(|| self.rss() - self.response[inside].powi(2) * reciprocal - response * response / pivot)
    }

    /// The same for several columns, of which those that leave come first.
    pub fn rss_after(&mut self, columns: &[usize]) -> Option<f64> {
        let (count, mut block) = (columns.len(), std::mem::take(&mut self.block));
        block.clear();
        for (i, &column) in columns.iter().enumerate() {
            block.extend(columns[..=i].iter().map(|&other| self.entry(column, other)));
        }
        block.extend(columns.iter().map(|&column| self.response[column]).chain([self.rss()]));
        let mut is_independent = true;
        for (k, &column) in columns.iter().enumerate() {
            let pivot = block[triangle(k) + k];
            is_independent &= pivot > LEAST_PIVOT || self.has(column);
            for i in k + 1..=count {
                let multiple = block[triangle(i) + k] / pivot;
                (k + 1..=i).for_each(|j| block[triangle(i) + j] -= multiple * block[triangle(j) + k]);
            }
        }
        self.block = block;
        is_independent.then(|| self.block[triangle(count) + count])
    }

    /// Makes each of these columns enter or leave, in turn.
    pub fn change(&mut self, columns: &[usize]) {
        let mut needs_rebuilding = self.changes > CHANGES_PER_COLUMN * self.columns.len() + LEAST_CHANGES;
        for &column in columns {
            needs_rebuilding |= -self.diagonal[column] > MOST_DROPPED_VIF;
            with_simd!(simd => self.sweep(simd, column));
        }
        if needs_rebuilding {
            let model = self.columns.clone();
            self.reset(&[]);
            with_simd!(simd => for &column in &model {
                self.sweep(simd, column);
            });
            self.changes = 0;
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, j: usize) {
        let (p, enters, v) = (self.gram.n_columns, !self.has(j), &mut self.pivot_row);
        if enters {
            let own = self.gram.rows.column(j);
            v.copy_from_slice(own);
            for (&column, row) in self.columns.iter().zip(&self.rows) {
                add_multiple(simd, v, -own[column], row);
            }
            self.columns.iter().zip(&self.rows).for_each(|(&column, row)| v[column] = row[j]);
        } else {
            let place = std::mem::replace(&mut self.places[j], OUTSIDE);
            std::mem::swap(v, &mut self.rows[place]);
            self.rows.swap(place, self.columns.len() - 1);
            self.columns.swap_remove(place);
            if let Some(&moved) = self.columns.get(place) {
                self.places[moved] = place;
            }
        }
        let (reciprocal, sign) = (v[j].recip(), if enters { 1.0 } else { -1.0 });
        for (&column, row) in self.columns.iter().zip(&mut self.rows) {
            let multiple = v[column] * reciprocal;
            add_multiple(simd, row, -multiple, v);
            row[j] = sign * multiple;
        }
        self.diagonal
            .iter_mut()
            .zip(v.iter())
            .for_each(|(entry, value)| *entry -= value * value * reciprocal);
        add_multiple(simd, &mut self.response, -v[p] * reciprocal, v);
        (self.diagonal[j], self.response[j]) = (-reciprocal, sign * v[p] * reciprocal);
        if enters {
            v.iter_mut().for_each(|value| *value *= reciprocal);
            v[j] = -reciprocal;
            if self.rows.len() == self.columns.len() {
                self.rows.push(Aligned::zeros(v.len()));
            }
            std::mem::swap(v, &mut self.rows[self.columns.len()]);
            self.places[j] = self.columns.len();
            self.columns.push(j);
        }
        self.changes += 1;
    }
}
