//! One minimiser of a convex quadratic on the simplex, by Wolfe's (1976) active-set method.

use super::qr::UpdatedQr;
use super::tolerances::{DEPENDENT, NEGLIGIBLE, STEPS_PER_DIMENSION};
use crate::error::{Error, Result};
use crate::linalg::{Columns, PADDING, add_scaled, dot, long_dot, normalise, project_out};
use crate::simd::with_simd;
use crate::threads::Job;

/// Minimise |A w|^2 + c . w. A's first row is constant, which makes affine independence linear independence.
pub struct Programme {
    points: Columns,
    linear: Vec<f64>,
    /// The lengths of A's columns.
    pub norms: Vec<f64>,
    /// The entry of the first row: the root of the least positive score, so that it is on the answer's scale.
    pub unit: f64,
    /// The model with the least score.
    best: usize,
}

impl Programme {
    pub fn new(residuals: &[f64], linear: &[f64], job: &Job) -> Result<Self> {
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
    pub fn any_minimiser(&self, job: &Job) -> Result<(Vec<f64>, Vec<f64>)> {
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
    pub fn row_space(&self, models: &[usize], job: &Job) -> Result<Vec<Vec<f64>>> {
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

fn argmin(values: &[f64]) -> usize {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    values.iter().position(|&value| value == least).unwrap_or(0)
}
