//! The quadratic programme behind Mallows and jackknife weights: of the w >= 0 with sum 1 that minimise
//! |sum w_m e_m|^2 + c . w, the one of least norm.
//!
//! One minimiser comes from the active-set method of Wolfe (1976, Mathematical Programming 11, 128-149),
//! here with a linear term. The model of least slope joins the active set, and the weights move towards the
//! minimiser on that set's affine hull, dropping each model whose weight reaches zero on the way. Other
//! minimisers use only models that tie in slope, and have the same sum w_m e_m and c . w. The shortest comes
//! from Newton's method on the dual (Mangasarian 2004, J. Optimization Theory and Applications 121, 1-18),
//! whose unknowns number only the rank of the tied models. In an orthogonal design, thousands can tie.

use crate::error::{Error, Result};
use crate::linalg::{
    Columns, InverseFactor, PADDING, add_scaled, dot, long_dot, norm, normalise, project_out,
};
use crate::simd::with_simd;
use crate::threads::Job;

#[cfg(test)]
mod tests;

/// The relative rounding error of a projection.
const ROUNDING: f64 = 1e-14;
/// Relative slopes and weights below this are taken as zero. It must be well above `ROUNDING`.
const NEGLIGIBLE: f64 = 1e-13;
/// Slopes this close, for their size, differ only by the rounding of the models' fits.
const TIE: f64 = 1e-10;
/// The same for a model's distance from the span of others, in which their rounding errors add up.
const DEPENDENT: f64 = 1e-9;
/// A model with residuals this many times the best one's holds too little weight to be worth sharing out.
const LARGEST_NORM_RATIO: f64 = 1e5;
/// Keeps the dual's Hessian, whose eigenvalues lie between 0 and 1, positive definite despite rounding.
const RIDGE: f64 = 1e-13;
/// Both methods take a few steps for each dimension. This many means that rounding has made them cycle.
const STEPS_PER_DIMENSION: usize = 100;

/// `residuals` holds each model's e_m in turn, and `linear` is c. Unused models get exactly zero.
pub fn least_norm_minimiser(
    residuals: &[f64],
    n_models: usize,
    linear: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    if n_models == 0 {
        return Ok(Vec::new());
    }
    let programme = Programme::new(residuals, &linear[..n_models], job)?;
    let (mut weights, slopes) = programme.any_minimiser(job)?;
    let is_tied = |m: usize| weights[m] > 0.0 || slopes[m] <= TIE;
    let tied: Vec<usize> = (0..n_models)
        .filter(|&m| is_tied(m) && programme.norms[m] < LARGEST_NORM_RATIO * programme.unit)
        .collect();
    // The models in use are affinely independent, so any other minimiser needs one more.
    if tied.iter().any(|&m| weights[m] == 0.0) {
        let start: Vec<f64> = tied.iter().map(|&m| weights[m]).collect();
        let shortest = least_norm(&programme.row_space(&tied, job)?, &start, job)?;
        tied.iter().zip(shortest).for_each(|(&m, weight)| weights[m] = weight);
    }
    let total: f64 = weights.iter().sum();
    Ok(weights.iter().map(|weight| weight / total).collect())
}

/// Minimise |A w|^2 + c . w. A's first row is constant, which makes affine independence linear independence.
struct Programme {
    points: Columns,
    linear: Vec<f64>,
    /// The lengths of A's columns.
    norms: Vec<f64>,
    /// The entry of the first row: the root of the least positive score, so that it is on the answer's scale.
    unit: f64,
    /// The model with the least score.
    best: usize,
}

impl Programme {
    fn new(residuals: &[f64], linear: &[f64], job: &Job) -> Result<Self> {
        let (n_models, n_rows) = (linear.len(), residuals.len() / linear.len());
        let model = |m: usize| &residuals[m * n_rows..][..n_rows];
        // What all models share cannot move the minimiser, and would only cost digits.
        let rows: Vec<usize> =
            (0..n_rows).filter(|&i| (1..n_models).any(|m| model(m)[i] != model(0)[i])).collect();
        let least = linear.iter().copied().fold(f64::INFINITY, f64::min);
        // Scaled so that squares stay in range.
        let roots = linear.iter().map(|c| (c - least).sqrt());
        let largest = residuals.iter().map(|e| e.abs()).chain(roots).fold(0.0, f64::max);
        let scale = if largest.is_normal() { largest.recip() } else { 1.0 };
        let linear: Vec<f64> = linear.iter().map(|c| (c - least) * scale * scale).collect();

        let (mut points, mut squares) = (Columns::zeros(1 + rows.len(), n_models), Vec::new());
        for m in 0..n_models {
            job.check()?;
            let (point, residual) = (points.column_mut(m), model(m));
            point[1..].iter_mut().zip(&rows).for_each(|(entry, &i)| *entry = scale * residual[i]);
            squares.push(with_simd!(simd => long_dot(simd, point, point)));
        }
        let scores: Vec<f64> = squares.iter().zip(&linear).map(|(square, c)| square + c).collect();
        if !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::OutOfRange);
        }
        let unit =
            scores.iter().copied().filter(|score| score.is_normal()).reduce(f64::min).map_or(1.0, f64::sqrt);
        (0..n_models).for_each(|m| points.column_mut(m)[0] = unit);
        let norms = squares.iter().map(|square| (square + unit * unit).sqrt()).collect();
        Ok(Self { points, linear, norms, unit, best: argmin(&scores) })
    }

    /// Wolfe's method. Returns the weights and their `slopes`.
    fn any_minimiser(&self, job: &Job) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut weights, mut slopes) = (vec![0.0; self.norms.len()], Vec::new());
        let (mut active, mut qr, mut entering) = (Vec::new(), UpdatedQr::default(), self.best);
        for _ in 0..STEPS_PER_DIMENSION * self.points.stride.min(weights.len()) {
            active.push(entering);
            qr.push(self.points.column(entering));
            loop {
                job.check()?;
                let target = self.affine_minimiser(&active, &qr);
                let negative = active.iter().zip(&target).enumerate().filter(|(_, (_, new))| **new < 0.0);
                let steps = negative.map(|(j, (&m, new))| (weights[m] / (weights[m] - new), j));
                let blocking = steps.min_by(|a, b| a.0.total_cmp(&b.0));
                let step = blocking.map_or(1.0, |(step, _)| step);
                for (&m, new) in active.iter().zip(&target) {
                    weights[m] = ((1.0 - step) * weights[m] + step * new).max(0.0);
                }
                let Some((_, leaving)) = blocking else { break };
                weights[active.remove(leaving)] = 0.0;
                qr.remove(leaving);
            }
            slopes = self.slopes(&active, &weights);
            // But for rounding, the active models' slopes are zero and the one that entered stays.
            let noise = active.iter().map(|&m| slopes[m].abs()).fold(0.0, f64::max);
            let stayed = active.last() == Some(&entering);
            entering = argmin(&slopes);
            if !stayed || slopes[entering] >= -(NEGLIGIBLE + noise) {
                break;
            }
        }
        let least = NEGLIGIBLE * dot(&weights, &self.norms);
        for m in active {
            if weights[m] * self.norms[m] <= least {
                weights[m] = 0.0;
            }
        }
        Ok((weights, slopes))
    }

    /// The best weights of any sign for the active models: R w = lambda u - v, with R'u = 1 and R'v = c / 2.
    /// If the last model depends on the others, these lie very far along the line on which only c . w falls.
    fn affine_minimiser(&self, active: &[usize], qr: &UpdatedQr) -> Vec<f64> {
        let u: Vec<f64> = qr.q.iter().map(|direction| direction[0] / self.unit).collect();
        let v = qr.solve_transposed(active.iter().map(|&m| self.linear[m] / 2.0).collect());
        let lambda = (1.0 + dot(&u, &v)) / dot(&u, &u);
        qr.solve(u.iter().zip(&v).map(|(u, v)| lambda * u - v).collect())
    }

    /// The objective's slope from `weights` towards each model, relative to the size of its terms.
    fn slopes(&self, active: &[usize], weights: &[f64]) -> Vec<f64> {
        let (mut average, mut gradient) = (vec![0.0; self.points.stride], self.linear.clone());
        with_simd!(simd => {
            for &m in active {
                add_scaled(&mut average, weights[m], self.points.column(m));
            }
            for (m, entry) in gradient.iter_mut().enumerate() {
                *entry += 2.0 * long_dot(simd, self.points.column(m), &average);
            }
        });
        let mean = |values: &[f64]| active.iter().map(|&m| weights[m] * values[m]).sum::<f64>();
        let (level, size) = (mean(&gradient), mean(&self.norms));
        gradient.iter().zip(&self.norms).map(|(entry, norm)| (entry - level) / (size * norm)).collect()
    }

    /// An orthonormal basis for the rows of A and c among these models, by Gram-Schmidt with column pivoting.
    fn row_space(&self, models: &[usize], job: &Job) -> Result<Vec<Vec<f64>>> {
        let with_linear = |&m: &usize| {
            let mut last_rows = [0.0; PADDING];
            last_rows[0] = self.linear[m] / self.unit;
            [self.points.column(m), &last_rows].concat()
        };
        let mut rests: Vec<Vec<f64>> = models.iter().map(with_linear).collect();
        let mut lengths: Vec<f64> = models.iter().map(|&m| self.norms[m]).collect();
        let (mut basis, mut row) = (UpdatedQr::default(), Columns::zeros(models.len(), 1));
        loop {
            job.check()?;
            let independent = (0..models.len()).filter(|&j| lengths[j] > DEPENDENT * self.norms[models[j]]);
            let Some(pivot) = independent.max_by(|&i, &j| lengths[i].total_cmp(&lengths[j])) else {
                return Ok(basis.q);
            };
            let mut direction = rests[pivot].clone();
            with_simd!(simd => {
                normalise(simd, &mut direction);
                for (j, rest) in rests.iter_mut().enumerate() {
                    row.column_mut(0)[j] = project_out(simd, rest, &direction);
                    lengths[j] = long_dot(simd, rest, rest).sqrt();
                }
            });
            basis.push(row.column(0));
        }
    }
}

/// The shortest w >= 0 with B'w = B'start, for an orthonormal, padded `basis` B.
/// It is max(0, x) at the x = B y that minimises the dual, |max(0, x)|^2 / 2 - start . x.
fn least_norm(basis: &[Vec<f64>], start: &[f64], job: &Job) -> Result<Vec<f64>> {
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

fn argmin(values: &[f64]) -> usize {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    values.iter().position(|&value| value == least).unwrap_or(0)
}

/// A QR factorisation, by columns, that can gain and lose them (Daniel, Gragg, Kaufman and Stewart 1976).
#[derive(Default)]
struct UpdatedQr {
    q: Vec<Vec<f64>>,
    r: Vec<Vec<f64>>,
}

impl UpdatedQr {
    /// Appends a padded column. A dependent one gets a zero in Q, and a pivot the size of its rounding.
    fn push(&mut self, column: &[f64]) {
        let (mut rest, mut parts) = (column.to_vec(), vec![0.0; self.q.len()]);
        let pivot = with_simd!(simd => {
            // A second sweep leaves even a tiny rest orthogonal.
            for _ in 0..2 {
                for (part, direction) in parts.iter_mut().zip(&self.q) {
                    *part += project_out(simd, &mut rest, direction);
                }
            }
            normalise(simd, &mut rest)
        });
        let least = ROUNDING * norm(&parts);
        if pivot < least {
            rest.fill(0.0);
        }
        parts.push(pivot.max(least));
        self.q.push(rest);
        self.r.push(parts);
    }

    /// Deletes a column, and makes R triangular again by Givens rotations.
    fn remove(&mut self, column: usize) {
        self.r.remove(column);
        for j in column..self.r.len() {
            let length = self.r[j][j].hypot(self.r[j][j + 1]);
            let (cos, sin) = (self.r[j][j] / length, self.r[j][j + 1] / length);
            let rotate = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
            for r in &mut self.r[j..] {
                (r[j], r[j + 1]) = rotate(r[j], r[j + 1]);
            }
            self.r[j].pop();
            let (left, right) = self.q.split_at_mut(j + 1);
            left[j].iter_mut().zip(&mut right[0]).for_each(|(a, b)| (*a, *b) = rotate(*a, *b));
        }
        self.q.pop();
    }

    /// Solves R x = b.
    fn solve(&self, mut b: Vec<f64>) -> Vec<f64> {
        for (j, column) in self.r.iter().enumerate().rev() {
            let x = b[j] / column[j];
            add_scaled(&mut b[..j], -x, column);
            b[j] = x;
        }
        b
    }

    /// Solves R'x = b.
    fn solve_transposed(&self, mut b: Vec<f64>) -> Vec<f64> {
        for (j, column) in self.r.iter().enumerate() {
            b[j] = (b[j] - dot(&b[..j], column)) / column[j];
        }
        b
    }
}
