//! The limits of linear combinations of a separated model's coefficients.
//!
//! The likelihood nears its supremum along any flat direction that sends each separated row towards its own
//! response. By Farkas' lemma, a combination rises along all those directions exactly if, on the flat
//! directions, it is a non-negative combination of the separated rows, each signed by the way that it goes.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::pass::Rows;
use crate::cone::Cone;
use crate::error::Result;
use crate::family::Family;
use crate::linalg::{dot, norm};
use crate::threads::Job;
use crate::walk::Regression;

/// A product with a flat direction that is this small beside its terms is rounding.
const CANCELLED: f64 = 1e-6;
/// A combination this near the cone, for its length, is in it.
const IN_CONE: f64 = 1e-9;
/// Past this many, checking the known separating directions costs more than finding another.
const MOST_WITNESSES: usize = 256;

pub struct Separation {
    /// The flat directions' entries that are not zero, by column.
    flat: Vec<Vec<(usize, f64)>>,
    cone: Cone,
    /// Unit separating directions found so far. Each rules out one sign of most combinations.
    witnesses: Vec<Vec<f64>>,
}

/// The way that a row's linear predictor goes if the row is separated, or NaN if it cannot be.
pub fn side(family: Family, y: f64) -> f64 {
    match y {
        _ if !family.is_boundary(y) => f64::NAN,
        0.0 => -1.0,
        _ => 1.0,
    }
}

/// The product with a flat direction that has these terms.
pub fn along(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
    if sum.abs() > CANCELLED * size { sum } else { 0.0 }
}

fn sparse_product(direction: &[(usize, f64)], entry: impl Fn(usize) -> f64) -> f64 {
    along(direction.iter().map(|&(column, value)| value * entry(column)))
}

impl Separation {
    /// Each of the `flat` directions has an entry for each of the first of `columns`.
    pub fn new<'a>(
        data: &Regression,
        rows: &Rows,
        columns: &[usize],
        flat: impl Iterator<Item = &'a [f64]>,
    ) -> Self {
        let sparse = |direction: &[f64]| -> Vec<(usize, f64)> {
            columns.iter().copied().zip(direction.iter().copied()).filter(|entry| entry.1 != 0.0).collect()
        };
        let mut flat: Vec<_> = flat.map(sparse).collect();
        let separable: Vec<usize> =
            (0..data.n_rows).filter(|&i| !side(data.family, rows.y[i]).is_nan()).collect();
        let product =
            |direction: &[(usize, f64)], i: usize| sparse_product(direction, |j| rows.x.column(j)[i]);
        // In units of the median row, an extreme one does not squash the others together.
        for direction in &mut flat {
            let sizes = separable.iter().map(|&i| product(direction, i).abs());
            let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
            if let middle @ 1.. = sizes.len() / 2 {
                let median = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
                direction.iter_mut().for_each(|entry| entry.1 /= median);
            }
        }
        let (mut cone, mut generator) = (Cone::new(flat.len()), Vec::new());
        for i in separable {
            generator.clear();
            generator
                .extend(flat.iter().map(|direction| side(data.family, rows.y[i]) * product(direction, i)));
            cone.push(&generator);
        }
        Self { flat, cone, witnesses: Vec::new() }
    }

    /// The sign of the limit of the combination with this `entry` for each column; NaN if it has none.
    pub fn sign(&mut self, entry: impl Fn(usize) -> f64) -> f64 {
        let up: Vec<f64> = self.flat.iter().map(|direction| sparse_product(direction, &entry)).collect();
        let down: Vec<f64> = up.iter().map(|value| -value).collect();
        match (self.always_rises(&up), self.always_rises(&down)) {
            (true, false) => 1.0,
            (false, true) => -1.0,
            _ => f64::NAN,
        }
    }

    fn always_rises(&mut self, combination: &[f64]) -> bool {
        let tolerance = IN_CONE * norm(combination);
        if self.witnesses.iter().any(|witness| dot(witness, combination) < -tolerance) {
            return false;
        }
        let residual = self.cone.residual(combination);
        let distance = norm(&residual);
        if distance > tolerance && self.witnesses.len() < MOST_WITNESSES {
            self.witnesses.push(residual.iter().map(|value| -value / distance).collect());
        }
        distance <= tolerance
    }
}

/// By model and combination, the sign of each `wanted` limit, and otherwise NaN. Each model is given by its
/// flat directions. They and the combinations have an entry for every column.
pub fn limit_signs(
    data: &Regression,
    models: &[Vec<&[f64]>],
    combinations: &[f64],
    wanted: &[bool],
    job: &Job,
) -> Result<Vec<f64>> {
    let (p, mut signs) = (data.n_columns, vec![f64::NAN; wanted.len()]);
    let (Some(rows), count @ 1..) = (&data.rows, combinations.len() / p) else { return Ok(signs) };
    // A fitted row needs no search, since it goes towards its own response. Adding 0 makes -0 into 0.
    let key = |row: &mut dyn Iterator<Item = f64>| row.map(|x| (x + 0.0).to_bits()).collect::<Vec<_>>();
    let row = |i: usize| (0..p).map(move |j| rows.x.column(j)[i]);
    let index = LazyCell::new(|| (0..data.n_rows).map(|i| (key(&mut row(i)), i)).collect::<HashMap<_, _>>());
    let find = |(j, combination): (usize, &[f64])| {
        let mut entries = combination.iter().copied();
        if j < data.n_rows && row(j).eq(entries.clone()) {
            return Some(j);
        }
        // Contrasts have no intercept, and so are no rows.
        let possible =
            (!data.intercept || combination[0] == 1.0) && wanted[j..].iter().step_by(count).any(|&w| w);
        possible.then(|| index.get(&key(&mut entries)).copied()).flatten()
    };
    let fitted: Vec<Option<usize>> = combinations.chunks_exact(p).enumerate().map(find).collect();

    let columns: Vec<usize> = (0..p).collect();
    for ((flat, signs), wanted) in models.iter().zip(signs.chunks_mut(count)).zip(wanted.chunks(count)) {
        let mut separation = None;
        for j in (0..count).filter(|&j| wanted[j]) {
            job.check()?;
            signs[j] = match fitted[j] {
                Some(i) => side(data.family, rows.y[i]),
                None => separation
                    .get_or_insert_with(|| Separation::new(data, rows, &columns, flat.iter().copied()))
                    .sign(|column| combinations[j * p + column]),
            };
        }
    }
    Ok(signs)
}
