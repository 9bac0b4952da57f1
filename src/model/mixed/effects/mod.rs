//! The random effects' system H = I + U'WU, with U = Z Lambda, for linear and generalised models alike.
//!
//! This file has its storage and the products with U. `factor` factors and solves it, and defines L, B and N.
//! `derivatives` differentiates it by theta.

mod derivatives;
mod factor;

use super::by_group::Base;
use super::structure::Structure;
use crate::linalg::{Columns, PADDING, add_multiple, triangle};
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

pub struct System<'a> {
    pub structure: &'a Structure,
    job: &'a Job,
    /// The columns of U, by row.
    u: Columns,
    /// Each leading group's L^-1, with a column for each entry of the packed triangle.
    inverse_root: Columns,
    /// The entries of B: `width` for each link.
    coupling: Vec<f64>,
    /// N, and the same entries of the inverse of N N'.
    other_root: Vec<f64>,
    other_inverse: Vec<f64>,
    /// L^-1 times each row of U's leading columns.
    whitened: Columns,
    /// H^-1 times each row of U, at that row's own effects.
    solved: Columns,
    /// Scratch space: by row, by leading group, and like `coupling`.
    weighted: Aligned,
    by_group: Aligned,
    by_link: Vec<f64>,
}

impl<'a> System<'a> {
    pub fn new(structure: &'a Structure, job: &'a Job) -> Self {
        let Structure { len, lanes, width, .. } = *structure;
        let (columns, links, size) = (structure.z.count(), structure.linked.len(), structure.envelope.size());
        Self {
            structure,
            job,
            u: Columns::zeros(len, columns),
            inverse_root: Columns::zeros(lanes, triangle(width)),
            coupling: vec![0.0; width * links],
            other_root: vec![0.0; size],
            other_inverse: vec![0.0; size],
            whitened: Columns::zeros(len, width),
            solved: Columns::zeros(len, columns),
            weighted: Aligned::zeros(len),
            by_group: Aligned::zeros(lanes * triangle(width)),
            by_link: vec![0.0; width * links],
        }
    }

    pub fn set_theta(&mut self, theta: &[f64]) {
        self.u.fill(0.0);
        with_simd!(simd => for (&(a, b), &value) in self.structure.entries.iter().zip(theta) {
            add_multiple(simd, self.u.column_mut(b), value, self.structure.z.column(a));
        });
    }

    /// Sets `rows` to `base` plus `sign` U `effects`.
    #[inline(always)]
    pub fn add_effects<S: Simd>(&self, simd: S, rows: &mut [f64], base: Base, effects: &[f64], sign: f64) {
        let Structure { lanes, width, ref others, .. } = *self.structure;
        let term = |a: usize| (self.u.column(a), &effects[a * lanes..]);
        self.structure.combine_by_group(simd, rows, base, (width, term), sign);
        let effects = &effects[width * lanes..];
        for (c, other) in others.iter().enumerate() {
            for ((row, u), &effect) in rows.iter_mut().zip(self.u.column(width + c)).zip(&other.effect) {
                *row += sign * u * effects[effect as usize];
            }
        }
    }

    /// Sets `effects` to U' `rows`.
    #[inline(always)]
    pub fn sum_rows<S: Simd>(&self, simd: S, rows: &[f64], effects: &mut [f64]) {
        let Structure { lanes, width, ref others, .. } = *self.structure;
        self.structure.sum_by_group(simd, &self.u, width, rows, effects);
        let effects = &mut effects[width * lanes..];
        if !others.is_empty() {
            effects.fill(0.0);
        }
        for (c, other) in others.iter().enumerate() {
            for ((row, u), &effect) in rows.iter().zip(self.u.column(width + c)).zip(&other.effect) {
                effects[effect as usize] += row * u;
            }
        }
    }

    /// In each of the first `count` columns, which start with the rows x: sets the modes u = H^-1 U'x from position
    /// `modes_at`, and takes U u from the rows.
    #[inline(always)]
    pub fn remove_effects<S: Simd>(&self, simd: S, columns: &mut Columns, count: usize, modes_at: usize) {
        let Structure { len, width, ref others, .. } = *self.structure;
        for j in 0..count {
            let (rows, modes) = columns.column_mut(j).split_at_mut(modes_at);
            match (width, others.is_empty()) {
                (1, true) => self.remove_by_slice::<S, 1>(simd, rows, modes),
                (2, true) => self.remove_by_slice::<S, 2>(simd, rows, modes),
                _ => {
                    self.sum_rows(simd, &rows[..len], modes);
                    self.solve(simd, modes);
                    self.add_effects(simd, &mut rows[..len], Base::Own, modes, -1.0);
                }
            }
        }
    }

    /// The same for one factor with `WIDTH` effects a group. A slice's three steps then stay in the registers.
    #[inline(always)]
    fn remove_by_slice<S: Simd, const WIDTH: usize>(&self, simd: S, rows: &mut [f64], modes: &mut [f64]) {
        let Structure { len, lanes, ref slice_ends, .. } = *self.structure;
        let (rows, zero, mut start) = (&mut rows[..len], Pack::<S, 1>::splat(simd, 0.0), 0);
        let (mut u, mut roots, step) = ([&[][..]; WIDTH], [[&[][..]; WIDTH]; WIDTH], Pack::<S, 1>::LEN);
        for a in 0..WIDTH {
            u[a] = &self.u.column(a)[..len];
            for (b, root) in roots[a][..=a].iter_mut().enumerate() {
                *root = &self.inverse_root.column(triangle(a) + b)[..lanes];
            }
        }
        for (slice, &end) in slice_ends.iter().enumerate() {
            for lane in (0..PADDING / step).map(|vector| vector * step) {
                let (group, places) = (
                    slice * PADDING + lane,
                    (start / PADDING..end / PADDING).map(|row| row * PADDING + lane),
                );
                let (mut sums, mut found) = ([zero; WIDTH], [zero; WIDTH]);
                for at in places.clone() {
                    for (a, sum) in sums.iter_mut().enumerate() {
                        *sum = Pack::load(simd, &u[a][at..]).mul_add(Pack::load(simd, &rows[at..]), *sum);
                    }
                }
                for (a, roots) in roots.iter().enumerate() {
                    let (mut row, mut whitened) = ([zero; WIDTH], zero);
                    for b in 0..=a {
                        row[b] = Pack::load(simd, &roots[b][group..]);
                        whitened = row[b].mul_add(sums[b], whitened);
                    }
                    for b in 0..=a {
                        found[b] = row[b].mul_add(whitened, found[b]);
                    }
                }
                for at in places {
                    let mut row = Pack::load(simd, &rows[at..]);
                    for (a, mode) in found.iter().enumerate() {
                        row = (-*mode).mul_add(Pack::load(simd, &u[a][at..]), row);
                    }
                    row.store(&mut rows[at..at + step]);
                }
                for (a, mode) in found.iter().enumerate() {
                    mode.store(&mut modes[a * lanes + group..][..step]);
                }
            }
            start = end;
        }
    }
}
