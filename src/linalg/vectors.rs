//! Arithmetic on long vectors, in the lanes. It is fastest on lengths that are multiples of `PADDING`.

use crate::simd::{Pack, Simd, with_simd};

/// The vectors must be equally long.
#[inline(always)]
pub fn long_dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (wide, narrow) = (Pack::<S, 4>::LEN, Pack::<S, 1>::LEN);
    let (a, b) = (a.chunks_exact(wide), b[..a.len()].chunks_exact(wide));
    let (a_rest, b_rest) = (a.remainder().chunks_exact(narrow), b.remainder().chunks_exact(narrow));
    let (last, mut tail) =
        (super::dot(a_rest.remainder(), b_rest.remainder()), Pack::<S, 1>::splat(simd, 0.0));
    for (a, b) in a_rest.zip(b_rest) {
        tail = Pack::load(simd, a).mul_add(Pack::load(simd, b), tail);
    }
    let mut total = Pack::<S, 4>::splat(simd, 0.0);
    for (a, b) in a.zip(b) {
        total = Pack::load(simd, a).mul_add(Pack::load(simd, b), total);
    }
    (total.narrowed() + tail).sum() + last
}

/// `target += factor * source`, where `source` is at least as long.
#[inline(always)]
pub fn add_multiple<S: Simd>(simd: S, target: &mut [f64], factor: f64, source: &[f64]) {
    let width = Pack::<S, 1>::LEN;
    let mut sources = source[..target.len()].chunks_exact(width);
    let mut targets = target.chunks_exact_mut(width);
    for (target, source) in (&mut targets).zip(&mut sources) {
        Pack::<S, 1>::load(simd, source).mul_add(factor, Pack::load(simd, target)).store(target);
    }
    super::add_scaled(targets.into_remainder(), factor, sources.remainder());
}

/// `out = a * b`, entry by entry, for padded vectors.
#[inline(always)]
pub fn multiply<S: Simd>(simd: S, out: &mut [f64], a: &[f64], b: &[f64]) {
    let width = Pack::<S, 1>::LEN;
    for ((out, a), b) in out.chunks_exact_mut(width).zip(a.chunks_exact(width)).zip(b.chunks_exact(width)) {
        (Pack::<S, 1>::load(simd, a) * Pack::load(simd, b)).store(out);
    }
}

/// `out += a * b`, entry by entry, for padded vectors.
#[inline(always)]
pub fn add_products<S: Simd>(simd: S, out: &mut [f64], a: &[f64], b: &[f64]) {
    let width = Pack::<S, 1>::LEN;
    for ((out, a), b) in out.chunks_exact_mut(width).zip(a.chunks_exact(width)).zip(b.chunks_exact(width)) {
        Pack::<S, 1>::load(simd, a).mul_add(Pack::load(simd, b), Pack::load(simd, out)).store(out);
    }
}

/// Removes from `column` its part along the unit vector `direction`, and returns that part.
#[inline(always)]
pub fn project_out<S: Simd>(simd: S, column: &mut [f64], direction: &[f64]) -> f64 {
    let along = long_dot(simd, column, direction);
    add_multiple(simd, column, -along, direction);
    along
}

/// A shorter vector counts as zero, since the squares of its entries are near underflow.
const LEAST_LENGTH: f64 = 1e-140;

/// Scales `column` to unit length, unless it is zero, and returns the length it had.
#[inline(always)]
pub fn normalise<S: Simd>(simd: S, column: &mut [f64]) -> f64 {
    let length = long_dot(simd, column, column).sqrt();
    let scale = if length > LEAST_LENGTH { 1.0 / length } else { 0.0 };
    for value in column {
        *value *= scale;
    }
    length
}

/// Adds X `multiples` to `target`. Columns may be longer than it.
pub fn add_combination(target: &mut [f64], x: &[&[f64]], multiples: &[f64]) {
    with_simd!(simd => for (column, &multiple) in x.iter().zip(multiples) {
        add_multiple(simd, target, multiple, column);
    });
}

/// X'v. Columns may be longer than v.
pub fn products(x: &[&[f64]], vector: &[f64]) -> Vec<f64> {
    let mut products = Vec::with_capacity(x.len());
    with_simd!(simd => for column in x {
        products.push(long_dot(simd, vector, column));
    });
    products
}
