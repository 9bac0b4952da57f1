//! Plain arithmetic on short vectors and packed matrices. `vectors` has that for long ones.

/// Where column `j` of a packed triangle starts.
#[inline(always)]
pub const fn triangle(j: usize) -> usize {
    j * (j + 1) / 2
}

/// Where a packed symmetric matrix holds entry `(i, j)`.
#[inline(always)]
pub fn symmetric(i: usize, j: usize) -> usize {
    triangle(i.max(j)) + i.min(j)
}

#[inline(always)]
pub fn packed_column(matrix: &[f64], j: usize) -> &[f64] {
    &matrix[triangle(j)..][..=j]
}

/// For short vectors; the shorter decides the length.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// log(e^a + e^b).
pub fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    if high.is_finite() { high + (low - high).exp().ln_1p() } else { high }
}

/// The sum of the entries' sizes.
#[inline]
pub fn sum_abs(vector: &[f64]) -> f64 {
    vector.iter().map(|value| value.abs()).sum()
}

/// The largest of the entries' sizes, or 0 if there are none.
#[inline]
pub fn max_abs(vector: &[f64]) -> f64 {
    vector.iter().fold(0.0, |largest, value| largest.max(value.abs()))
}

/// The Euclidean length.
pub fn norm(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

/// `target += factor * source`, as far as the shorter goes.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source;
    }
}

/// Adds `scale * upper * vector` to `out`.
#[inline(always)]
pub fn add_product(out: &mut [f64], upper: &[f64], vector: &[f64], scale: f64) {
    for (j, value) in vector.iter().enumerate() {
        add_scaled(out, scale * value, packed_column(upper, j));
    }
}

/// U A U', packed, for a packed upper triangle U and a packed symmetric A of order `k`.
pub fn congruent(upper: &[f64], matrix: &[f64], k: usize) -> Vec<f64> {
    let (mut result, mut column, mut product) = (vec![0.0; triangle(k)], vec![0.0; k], vec![0.0; k]);
    for l in 0..k {
        column.iter_mut().enumerate().for_each(|(i, entry)| *entry = matrix[symmetric(i, l)]);
        product.fill(0.0);
        add_product(&mut product, upper, &column, 1.0);
        for (j, &multiple) in packed_column(upper, l).iter().enumerate() {
            add_scaled(&mut result[triangle(j)..][..=j], multiple, &product);
        }
    }
    result
}

/// Extends the inverse of an upper triangle by its next column, whose entries are `above` and `pivot`.
#[inline(always)]
pub fn extend_inverse(inverse: &mut [f64], above: &[f64], pivot: f64) {
    let (known, new) = inverse.split_at_mut(triangle(above.len()));
    let (new, reciprocal) = (&mut new[..=above.len()], 1.0 / pivot);
    new.fill(0.0);
    add_product(new, known, above, -reciprocal);
    new[above.len()] = reciprocal;
}
