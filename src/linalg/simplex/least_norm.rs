//! The shortest of the tied minimisers, by Newton's method on the dual problem (Mangasarian 2004).

use super::tolerances::{NEGLIGIBLE, RIDGE, ROUNDING, STEPS_PER_DIMENSION};
use crate::error::Result;
use crate::linalg::{InverseFactor, add_scaled, dot, long_dot, norm};
use crate::simd::with_simd;
use crate::threads::Job;

/// The shortest w >= 0 with B'w = B'start, for an orthonormal, padded `basis` B.
/// It is max(0, x) at the x = B y that minimises the dual, |max(0, x)|^2 / 2 - start . x.
pub fn least_norm(basis: &[Vec<f64>], start: &[f64], job: &Job) -> Result<Vec<f64>> {
    let combine = |y: &[f64]| {
        let mut sum = vec![0.0; basis[0].len()];
        basis.iter().zip(y).for_each(|(column, &y)| add_scaled(&mut sum, y, column));
        sum
    };
    let mut x = combine(&basis.iter().map(|column| dot(column, start)).collect::<Vec<_>>());
    let (mut hessian, mut inverse) = (Vec::new(), InverseFactor::default());
    for _ in 0..STEPS_PER_DIMENSION * basis.len() {
        let gap: Vec<f64> = start.iter().zip(&x).map(|(start, x)| start - x.max(0.0)).collect();
        let descent: Vec<f64> = basis.iter().map(|column| dot(column, &gap)).collect();
        if norm(&descent) <= ROUNDING {
            return Ok(x[..start.len()].iter().map(|&x| if x > NEGLIGIBLE { x } else { 0.0 }).collect());
        }
        hessian.clear();
        for (j, column) in basis.iter().enumerate() {
            job.check()?;
            let masked: Vec<f64> =
                column.iter().zip(&x).map(|(&b, &x)| if x >= 0.0 { b } else { 0.0 }).collect();
            with_simd!(simd => for (i, other) in basis[..=j].iter().enumerate() {
                hessian.push(long_dot(simd, other, &masked) + if i == j { RIDGE } else { 0.0 });
            });
        }
        if !inverse.compute(&hessian, basis.len(), 0.0) {
            break;
        }
        let mut newton = vec![0.0; basis.len()];
        let decrease = inverse.solve_into(&descent, &mut newton);
        let direction = combine(&newton);
        let step = line_search(&x, &direction, -decrease);
        add_scaled(&mut x, step, &direction);
    }
    // Still a minimiser, if not the shortest.
    Ok(start.to_vec())
}

/// The step of at most 1 that minimises the dual, whose slope starts at `slope` and is piecewise linear.
fn line_search(x: &[f64], direction: &[f64], mut slope: f64) -> f64 {
    let (mut step, mut curvature, mut knots) = (0.0, 0.0, vec![(1.0, 0.0)]);
    for (&x, &d) in x.iter().zip(direction) {
        if x >= 0.0 {
            curvature += d * d;
        }
        if (x >= 0.0) != (x + d >= 0.0) {
            knots.push((-x / d, d * d.abs()));
        }
    }
    knots.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    for (knot, change) in knots {
        let next = slope + (knot - step) * curvature;
        if next > 0.0 {
            return step - slope / curvature;
        }
        (step, slope, curvature) = (knot, next, curvature + change);
    }
    step
}
