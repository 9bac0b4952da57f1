//! The signs of infinite estimates under separation.
//!
//! The likelihood nears its supremum along any flat direction d with c'd >= 0 for each of some *contrasts* c.
//! In a GLM those are the rows of X, positive for a success and negative for a zero. A combination a'beta
//! tends to +inf along all such directions if a'd >= 0 for each. By Farkas' lemma that holds exactly if,
//! within the flat directions, a is a non-negative combination of the contrasts, which a projection on their
//! cone decides.

use std::cell::LazyCell;
use std::collections::HashMap;

use crate::error::Result;
use crate::linalg::{Columns, Cone, InverseFactor, add_scaled, dot, norm};
use crate::threads::Job;

/// A product with a flat direction that is this small beside its terms is rounding.
const CANCELLED: f64 = 1e-6;
/// Without the rows that are fitted perfectly, a pivot this small beside its terms is a flat direction.
const FLAT_PIVOT: f64 = 1e-12;
/// A combination this near the cone, for its length, is in it.
const IN_CONE: f64 = 1e-9;
/// A direction whose cosine with a row is below this does not move it.
const LEAST_COSINE: f64 = 1e-7;
/// Past this many, checking the known separating directions costs more than finding another.
const MOST_KNOWN_DIRECTIONS: usize = 256;

pub struct Separation {
    /// The flat directions' entries that are not zero, by column.
    flat: Vec<Vec<(usize, f64)>>,
    cone: Cone,
    /// Unit separating directions found so far. Each rules out one sign of most combinations.
    known_directions: Vec<Vec<f64>>,
}

/// The linear predictor of row `high` less that of row `low`. Either may be absent.
#[derive(Clone, Copy)]
pub struct Contrast {
    pub high: Option<usize>,
    pub low: Option<usize>,
}

/// The contrasts that no separating direction lowers, among the rows of a working X.
pub struct Separable<'a> {
    pub x: &'a Columns,
    pub contrasts: Vec<Contrast>,
}

/// The factor of a packed `information` of order `k`, if it has null vectors.
pub fn flat_directions(information: &[f64], k: usize) -> Option<InverseFactor> {
    let mut inverse = InverseFactor::default();
    (inverse.compute(information, k, FLAT_PIVOT) && !inverse.null.is_empty()).then_some(inverse)
}

/// The sum of the `terms` of a product with a flat direction, or zero if they cancel to within rounding.
pub fn flat_product(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
    if sum.abs() > CANCELLED * size { sum } else { 0.0 }
}

fn sparse_product(direction: &[(usize, f64)], entry: impl Fn(usize) -> f64) -> f64 {
    flat_product(direction.iter().map(|&(column, value)| value * entry(column)))
}

impl Separation {
    /// Each of the `flat` directions has an entry for each of the first of `columns`.
    pub fn new<'a>(separable: &Separable, columns: &[usize], flat: impl Iterator<Item = &'a [f64]>) -> Self {
        let sparse = |direction: &[f64]| -> Vec<(usize, f64)> {
            columns.iter().copied().zip(direction.iter().copied()).filter(|entry| entry.1 != 0.0).collect()
        };
        let mut flat: Vec<_> = flat.map(sparse).collect();
        let product = |direction: &[(usize, f64)], contrast: &Contrast| {
            let entry = |row: Option<usize>, j| row.map_or(0.0, |i| separable.x.column(j)[i]);
            sparse_product(direction, |j| entry(contrast.high, j) - entry(contrast.low, j))
        };
        // Scaled by its median contrast, a direction is not dominated by one extreme row.
        for direction in &mut flat {
            let sizes = separable.contrasts.iter().map(|contrast| product(direction, contrast).abs());
            let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
            let middle = sizes.len() / 2;
            if middle > 0 {
                let median = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
                direction.iter_mut().for_each(|entry| entry.1 /= median);
            }
        }
        let (mut cone, mut generator) = (Cone::new(flat.len()), Vec::new());
        for contrast in &separable.contrasts {
            generator.clear();
            generator.extend(flat.iter().map(|direction| product(direction, contrast)));
            cone.push(&generator);
        }
        Self { flat, cone, known_directions: Vec::new() }
    }

    /// Whether no separating direction lowers the combination with this `entry` for each column, and whether
    /// none raises it.
    pub fn monotonicity(&mut self, entry: impl Fn(usize) -> f64) -> (bool, bool) {
        let up: Vec<f64> = self.flat.iter().map(|direction| sparse_product(direction, &entry)).collect();
        let down: Vec<f64> = up.iter().map(|value| -value).collect();
        (self.always_rises(&up), self.always_rises(&down))
    }

    /// The sign of the limit of the combination with this `entry` for each column; NaN if it has none.
    pub fn sign(&mut self, entry: impl Fn(usize) -> f64) -> f64 {
        match self.monotonicity(entry) {
            (true, false) => 1.0,
            (false, true) => -1.0,
            _ => f64::NAN,
        }
    }

    fn always_rises(&mut self, combination: &[f64]) -> bool {
        let tolerance = IN_CONE * norm(combination);
        if self.known_directions.iter().any(|direction| dot(direction, combination) < -tolerance) {
            return false;
        }
        let residual = self.cone.residual(combination);
        let distance = norm(&residual);
        if distance > tolerance && self.known_directions.len() < MOST_KNOWN_DIRECTIONS {
            self.known_directions.push(residual.iter().map(|value| -value / distance).collect());
        }
        distance <= tolerance
    }
}

impl Separable<'_> {
    /// By model and combination, the sign of each `wanted` limit, and otherwise NaN. Each model is given by
    /// its flat directions. They and the combinations have an entry for every column.
    pub fn limit_signs(
        &self,
        models: &[Vec<&[f64]>],
        combinations: &[f64],
        wanted: &[bool],
        job: &Job,
    ) -> Result<Vec<f64>> {
        let (p, mut signs) = (self.x.count(), vec![f64::NAN; wanted.len()]);
        let count = combinations.len() / p;
        if count == 0 {
            return Ok(signs);
        }
        // A combination that is itself a contrast needs no search. Adding 0 makes -0 into 0.
        let key = |row: &mut dyn Iterator<Item = f64>| row.map(|x| (x + 0.0).to_bits()).collect::<Vec<_>>();
        let signed_row = |contrast: &Contrast| {
            let (row, sign) =
                (contrast.high.xor(contrast.low)?, if contrast.high.is_some() { 1.0 } else { -1.0 });
            Some((key(&mut (0..p).map(|j| self.x.column(j)[row])), sign))
        };
        let rows = LazyCell::new(|| self.contrasts.iter().filter_map(signed_row).collect::<HashMap<_, _>>());
        let known = |(j, combination): (usize, &[f64])| {
            let is_wanted = wanted[j..].iter().step_by(count).any(|&wanted| wanted);
            is_wanted.then(|| rows.get(&key(&mut combination.iter().copied())).copied()).flatten()
        };
        let known: Vec<Option<f64>> = combinations.chunks_exact(p).enumerate().map(known).collect();

        let columns: Vec<usize> = (0..p).collect();
        for ((flat, signs), wanted) in models.iter().zip(signs.chunks_mut(count)).zip(wanted.chunks(count)) {
            let mut separation = None;
            for j in (0..count).filter(|&j| wanted[j]) {
                job.check()?;
                signs[j] = known[j].unwrap_or_else(|| {
                    separation
                        .get_or_insert_with(|| Separation::new(self, &columns, flat.iter().copied()))
                        .sign(|column| combinations[j * p + column])
                });
            }
        }
        Ok(signs)
    }
}

/// A direction that lowers none of these vectors and raises as many as possible, with the indices of those
/// raised.
pub fn separating_direction(vectors: Vec<Vec<f64>>) -> (Vec<f64>, Vec<usize>) {
    let dimension = vectors[0].len();
    let (mut cone, mut direction, mut raised) = (Cone::new(dimension), vec![0.0; dimension], Vec::new());
    vectors.iter().for_each(|vector| cone.push(vector));
    let mut waiting: Vec<usize> = (0..vectors.len()).filter(|&i| norm(&vectors[i]) > 0.0).collect();
    loop {
        // The negated residual lowers no vector, and raises the sum of those waiting if anything can.
        let mut target = vec![0.0; dimension];
        waiting.iter().for_each(|&i| add_scaled(&mut target, -1.0 / norm(&vectors[i]), &vectors[i]));
        let (residual, before) = (cone.residual(&target), raised.len());
        let length = norm(&residual);
        let rises =
            |i: &mut usize| -dot(&vectors[*i], &residual) > LEAST_COSINE * length * norm(&vectors[*i]);
        raised.extend(waiting.extract_if(.., rises));
        if raised.len() == before {
            return (direction, raised);
        }
        add_scaled(&mut direction, -1.0 / length, &residual);
    }
}
