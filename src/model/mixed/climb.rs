//! The search for a mixed model's highest maximum.
//!
//! A candidate starts from its parent's estimates and Hessian, which the BFGS formula updates after each step.
//! Differences of the gradient replace that Hessian if an update fails, and where it has to be right: for a
//! covariance, and to tell a maximum from a saddle at a variance of 0. With few groups the likelihood can have
//! several maxima, so other starts are tried too.

use super::curvature::Curvature;
use crate::linalg::{add_scaled, dot, symmetric, triangle};
use crate::model::newton::{self, Expansion, Objective, Solution, Stage};
use crate::threads::Job;

/// The decrement at convergence, in units of log-likelihood.
const TOLERANCE: f64 = 1e-9;
/// A value may fall by this much, as the modes or an interpolation leave it a little uncertain.
const VALUE_ERROR: f64 = 1e-7;
/// For a difference, in working units, or relative to an entry of theta that is above 1.
const DIFFERENCE: f64 = 1e-5;
/// A step changes an entry of theta by at most this much of its size, and eta by at most so much.
const LONGEST_THETA_STEP: f64 = 0.5;
const LONGEST_ETA_STEP: f64 = 5.0;
/// Zero is always stationary, so no diagonal entry starts nearer to it.
const LEAST_START: f64 = 0.4;
/// A diagonal entry this small is a variance of 0, or a correlation of 1.
const SINGULAR: f64 = 0.05;
/// A decrement this small where the likelihood is convex marks a saddle. A step then goes so far along the convex
/// direction, for theta's size, but only so many times.
const AT_SADDLE: f64 = 1e-4;
const ESCAPE: f64 = 0.05;
const MOST_ESCAPES: usize = 3;
/// An updated Hessian is replaced after so many updates, plus one for each parameter.
const MOST_UPDATES: usize = 5;
/// Other starts are tried if some factor has fewer groups.
const FEW_GROUPS: usize = 20;
/// Starts for the standard deviations, in units of the residual's or of eta. The two alternate among them.
const STARTS: [[f64; 2]; 5] = [[0.5, 0.5], [0.0, 0.0], [3.0, 3.0], [2.0, 0.0], [0.0, 2.0]];

/// One auxiliary parameter.
#[derive(Clone, Copy)]
pub struct Variance {
    /// The row of Lambda that it is in.
    pub row: usize,
    pub is_diagonal: bool,
    /// Its value when its effects have a standard deviation of 1.
    pub typical: f64,
}

/// A log-likelihood of theta and the coefficients. Gradients and Hessians have theta first.
pub trait Marginal {
    /// Whether `evaluate` maximises over the coefficients itself, and sets them with their inverse information.
    const IS_PROFILED: bool;

    /// The value, with its gradient. Any inner iteration stops once its decrement is within `tolerance`.
    fn evaluate(&mut self, solution: &mut Solution, gradient: &mut [f64], tolerance: f64) -> Option<f64>;

    /// Sets the negated Hessian at the point last evaluated, if there is a formula for it.
    fn set_curvature(&mut self, _solution: &mut Solution) -> bool {
        false
    }
}

pub struct Climber<'a> {
    variances: &'a [Variance],
    has_few_groups: bool,
    job: &'a Job,
    pub curvature: Curvature,
    /// For each entry of theta, the length of its row of Lambda, but at least 1.
    sizes: Vec<f64>,
    gradient: Vec<f64>,
    /// The last point with its gradient, and scratch space.
    last: [Vec<f64>; 3],
    updates: usize,
    escapes: usize,
    other: Solution,
}

impl<'a> Climber<'a> {
    pub fn new(variances: &'a [Variance], fewest_groups: usize, job: &'a Job) -> Self {
        let (curvature, sizes, gradient, last, other) = Default::default();
        let has_few_groups = fewest_groups < FEW_GROUPS;
        Self {
            variances,
            has_few_groups,
            job,
            curvature,
            sizes,
            gradient,
            last,
            updates: 0,
            escapes: 0,
            other,
        }
    }

    /// About how many warm starts' work a fit takes.
    pub fn effort(&self) -> f64 {
        if self.has_few_groups { 3.0 * STARTS.len() as f64 } else { 1.0 }
    }

    fn is_singular(&self, theta: &[f64]) -> bool {
        self.variances
            .iter()
            .zip(theta)
            .any(|(variance, value)| variance.is_diagonal && value.abs() < SINGULAR)
    }

    fn set_sizes(&mut self, theta: &[f64]) {
        self.sizes.clear();
        for row in self.variances.chunk_by(|a, b| a.row == b.row) {
            let entries = &theta[self.sizes.len()..][..row.len()];
            self.sizes.extend(std::iter::repeat_n(dot(entries, entries).sqrt().max(1.0), row.len()));
        }
    }

    /// Shortens the steps to their limits.
    fn limit_steps(&self, solution: &mut Solution) {
        let by_theta = solution
            .auxiliary_step
            .iter()
            .zip(&self.sizes)
            .map(|(step, size)| step.abs() / (LONGEST_THETA_STEP * size));
        let length = |vector: &[f64]| vector.iter().map(|value| value.abs()).sum::<f64>();
        let excess =
            by_theta.fold(length(&solution.step) / LONGEST_ETA_STEP.max(length(&solution.params)), f64::max);
        if excess > 1.0 {
            solution.step.iter_mut().chain(&mut solution.auxiliary_step).for_each(|step| *step /= excess);
        }
    }

    /// Moves to the maximum of the `parent`'s quadratic approximation with only the coefficients at `places`.
    pub fn inherit<M: Marginal>(&mut self, parent: &Solution, places: &[usize], solution: &mut Solution) {
        let m = self.variances.len();
        solution.auxiliary.clone_from(&parent.auxiliary);
        solution.params.clear();
        solution.params.extend(places.iter().map(|&place| parent.params[place]));
        if M::IS_PROFILED {
            return solution.curvature.clone_from(&parent.curvature);
        }
        let kept = || (0..m).chain(places.iter().map(|place| m + place));
        solution.curvature.clear();
        for (count, i) in kept().enumerate() {
            solution.curvature.extend(kept().take(count + 1).map(|j| parent.curvature[symmetric(i, j)]));
        }
        self.gradient.clear();
        self.gradient.resize(m + places.len(), 0.0);
        for dropped in (0..parent.params.len()).filter(|place| places.binary_search(place).is_err()) {
            for (slope, i) in self.gradient.iter_mut().zip(kept()) {
                *slope += parent.curvature[symmetric(i, m + dropped)] * parent.params[dropped];
            }
        }
        self.set_sizes(&parent.auxiliary);
        if self.curvature.set_steps(solution, &self.gradient, &self.sizes).is_some() {
            add_scaled(&mut solution.params, 1.0, &solution.step);
            for ((value, step), size) in
                solution.auxiliary.iter_mut().zip(&solution.auxiliary_step).zip(&self.sizes)
            {
                *value += step.clamp(-LONGEST_THETA_STEP * size, LONGEST_THETA_STEP * size);
            }
        }
    }

    /// Finds the highest maximum, starting from `solution` if it `is_warm`. Other starts take their coefficients
    /// from `cold`, which is called only if it is needed.
    pub fn maximise<M: Marginal>(
        &mut self,
        marginal: &mut M,
        solution: &mut Solution,
        is_warm: bool,
        cold: impl FnOnce() -> Vec<f64>,
    ) -> bool {
        let mut converged = is_warm && self.climb(marginal, solution);
        let n_diagonal = self.variances.iter().filter(|variance| variance.is_diagonal).count();
        let (mut other, cold) = (std::mem::take(&mut self.other), std::cell::LazyCell::new(cold));
        for (attempt, start) in
            STARTS.iter().filter(|start| n_diagonal > 1 || start[0] == start[1]).enumerate()
        {
            let is_in_doubt = self.has_few_groups
                || attempt == 0 && n_diagonal > 1 && self.is_singular(&solution.auxiliary);
            if converged && !is_in_doubt {
                break;
            }
            other.params.clone_from(if converged { &solution.params } else { &cold });
            other.curvature.clear();
            other.auxiliary.clear();
            let entry = |variance: &Variance| {
                f64::from(variance.is_diagonal) * variance.typical * start[variance.row % 2]
            };
            other.auxiliary.extend(self.variances.iter().map(entry));
            if self.climb(marginal, &mut other) && !(converged && other.value <= solution.value + VALUE_ERROR)
            {
                std::mem::swap(solution, &mut other);
                converged = true;
            }
        }
        self.other = other;
        converged
    }

    fn climb<M: Marginal>(&mut self, marginal: &mut M, solution: &mut Solution) -> bool {
        for (variance, value) in self.variances.iter().zip(&mut solution.auxiliary) {
            if variance.is_diagonal && value.abs() < LEAST_START {
                *value = LEAST_START;
            }
        }
        self.gradient
            .resize(self.variances.len() + if M::IS_PROFILED { 0 } else { solution.params.len() }, 0.0);
        self.last[0].clear();
        (self.updates, self.escapes) = (0, 0);
        let job = self.job;
        newton::maximise(&mut Climb { climber: self, marginal }, solution, Stage::Search, job)
    }

    /// The BFGS update. False if the likelihood was not concave along the last step.
    fn update(&mut self, solution: &mut Solution) -> bool {
        let ([step, fall, product], order) = (&mut self.last, self.gradient.len());
        if step.is_empty() {
            return !solution.curvature.is_empty();
        }
        step.iter_mut()
            .zip(solution.auxiliary.iter().chain(&solution.params))
            .for_each(|(old, new)| *old = new - *old);
        add_scaled(fall, -1.0, &self.gradient);
        product.clear();
        product.extend(
            (0..order)
                .map(|i| (0..order).map(|j| solution.curvature[symmetric(i, j)] * step[j]).sum::<f64>()),
        );
        let (found, expected) = (dot(step, fall), dot(step, product));
        for i in 0..order {
            let row = &mut solution.curvature[triangle(i)..][..=i];
            add_scaled(row, fall[i] / found, fall);
            add_scaled(row, -product[i] / expected, product);
        }
        self.updates += 1;
        found > 0.0 && expected > 0.0 && self.updates <= MOST_UPDATES + order
    }

    /// Sets the curvature by forward differences.
    pub fn difference<M: Marginal>(&mut self, marginal: &mut M, solution: &mut Solution) -> Option<()> {
        let (m, order, mut moved) = (self.variances.len(), self.gradient.len(), solution.clone());
        if !M::IS_PROFILED {
            marginal.evaluate(&mut moved, &mut self.gradient, 0.0)?;
        }
        let mut gradient = vec![0.0; order];
        solution.curvature.clear();
        solution.curvature.resize(triangle(order), 0.0);
        for i in 0..order {
            moved.auxiliary.clone_from(&solution.auxiliary);
            moved.params.clone_from(&solution.params);
            let width = DIFFERENCE * self.sizes.get(i).unwrap_or(&1.0);
            *(if i < m { &mut moved.auxiliary[i] } else { &mut moved.params[i - m] }) += width;
            marginal.evaluate(&mut moved, &mut gradient, 0.0)?;
            for (j, (new, old)) in gradient.iter().zip(&self.gradient).enumerate() {
                solution.curvature[symmetric(i, j)] += (old - new) / width * if i == j { 1.0 } else { 0.5 };
            }
        }
        self.updates = 0;
        Some(())
    }

    /// The directions in which theta is uncertain by one standard error, at a maximum.
    pub fn errors<M: Marginal>(&mut self, marginal: &mut M, solution: &mut Solution) -> Option<Vec<f64>> {
        self.set_sizes(&solution.auxiliary);
        marginal.evaluate(solution, &mut self.gradient, 0.0)?;
        self.difference(marginal, solution)?;
        self.curvature.invert_theta(&mut solution.curvature, &self.sizes);
        Some(self.curvature.directions.clone())
    }
}

struct Climb<'a, 'b, M> {
    climber: &'b mut Climber<'a>,
    marginal: &'b mut M,
}

impl<M: Marginal> Objective for Climb<'_, '_, M> {
    const MAX_EXPANSIONS: usize = 400;

    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let (climber, marginal) = (&mut *self.climber, &mut *self.marginal);
        let value = marginal
            .evaluate(solution, &mut climber.gradient, TOLERANCE)
            .filter(|&value| value >= floor - VALUE_ERROR)?;
        climber.set_sizes(&solution.auxiliary);
        let mut is_exact = marginal.set_curvature(solution);
        if !is_exact && !climber.update(solution) {
            is_exact = climber.difference(marginal, solution).map(|()| true)?;
        }
        let mut decrement = climber.curvature.set_steps(solution, &climber.gradient, &climber.sizes)?;
        if decrement <= TOLERANCE
            && !is_exact
            && (!M::IS_PROFILED || climber.is_singular(&solution.auxiliary))
        {
            climber.difference(marginal, solution)?;
            decrement = climber.curvature.set_steps(solution, &climber.gradient, &climber.sizes)?;
        }
        let is_stalled = decrement < AT_SADDLE && climber.escapes < MOST_ESCAPES;
        let escape = climber.curvature.convex.as_ref().filter(|_| is_stalled);
        if let Some(direction) = escape {
            let length = direction
                .iter()
                .zip(&climber.sizes)
                .fold(0.0, |most: f64, (entry, size)| most.max(entry.abs() / size));
            add_scaled(
                &mut solution.auxiliary_step,
                (ESCAPE / length).copysign(dot(direction, &climber.gradient)),
                direction,
            );
            climber.escapes += 1;
        }
        let is_settled = escape.is_none() && climber.curvature.is_informative;
        climber.limit_steps(solution);

        let [point, gradient, _] = &mut climber.last;
        point.clear();
        point.extend(solution.auxiliary.iter().chain(&solution.params).take(climber.gradient.len()));
        gradient.clone_from(&climber.gradient);
        (solution.value, solution.weight) = (value + 0.5 * decrement, 1.0);
        Some(Expansion { is_settled, ..Expansion::new(Stage::Final, value, decrement, TOLERANCE, 1.0) })
    }
}
