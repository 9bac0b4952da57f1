//! The climb from one start to a maximum of a mixed model's likelihood.
//!
//! A candidate starts from its parent's estimates and Hessian, which the BFGS formula updates after each step.
//! A formula or differences of the gradient replace that Hessian if an update fails, and where it has to be right:
//! for a covariance, and to tell a maximum from a saddle at a variance of 0.

use super::curvature::Curvature;
use super::theta::Theta;
use crate::linalg::{add_scaled, dot, sum_abs, symmetric, triangle};
use crate::model::newton::{self, Expansion, Objective, Stage};
use crate::model::solution::Solution;
use crate::model::warm::Start;
use crate::threads::Job;

/// The decrement at convergence, in units of log-likelihood.
const TOLERANCE: f64 = 1e-9;
/// A value may fall by this much, as the modes or an interpolation leave it a little uncertain.
pub const VALUE_ERROR: f64 = 1e-7;
/// The width of a finite difference: in working units, or relative to an entry of theta that is above 1.
const DIFFERENCE: f64 = 1e-5;
/// The most that it is widened to for a large theta.
const WIDEST_DIFFERENCE: f64 = 2e-3;
/// A step changes an entry of theta by at most this share of its size.
const LONGEST_THETA_STEP: f64 = 0.5;
/// A step changes eta by at most this much, unless the coefficients are larger already.
const LONGEST_ETA_STEP: f64 = 5.0;
/// A decrement this small where the likelihood is convex marks a saddle.
const AT_SADDLE: f64 = 1e-4;
/// The step away from a saddle, as a share of theta's size. One climb takes only so many.
const ESCAPE: f64 = 0.05;
const MOST_ESCAPES: usize = 3;
/// An updated Hessian is replaced after so many updates, plus one for each parameter.
const MOST_UPDATES: usize = 5;

/// Where a climb starts, and so what `Solution::curvature` holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin<'a> {
    /// With no curvature.
    Cold,
    /// Near the maximum, with a curvature that is good for a step.
    Parent,
    /// After a maximum was found at the `known` theta. A climb that nears it, or an inflated theta, is given up.
    Rival { known: &'a [f64] },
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

/// One thread's working memory for climbs.
pub struct Climber<'a> {
    pub theta: &'a Theta,
    job: &'a Job,
    curvature: Curvature,
    /// The scale of each entry of theta, from `Theta::set_sizes`.
    sizes: Vec<f64>,
    gradient: Vec<f64>,
    /// The last point, its gradient, and scratch space.
    last: [Vec<f64>; 3],
}

impl<'a> Climber<'a> {
    pub fn new(theta: &'a Theta, job: &'a Job) -> Self {
        let (curvature, sizes, gradient, last) = Default::default();
        Self { theta, job, curvature, sizes, gradient, last }
    }

    /// Shortens the steps to their limits.
    fn limit_steps(&self, solution: &mut Solution) {
        let by_theta = solution
            .auxiliary_step
            .iter()
            .zip(&self.sizes)
            .map(|(step, size)| step.abs() / (LONGEST_THETA_STEP * size));

        let excess = by_theta
            .fold(sum_abs(&solution.step) / LONGEST_ETA_STEP.max(sum_abs(&solution.params)), f64::max);
        if excess > 1.0 {
            solution.step.iter_mut().chain(&mut solution.auxiliary_step).for_each(|step| *step /= excess);
        }
    }

    /// Moves to the maximum of the `parent`'s quadratic approximation with only the coefficients at `places`.
    fn inherit<M: Marginal>(&mut self, parent: &Solution, places: &[usize], solution: &mut Solution) {
        let m = parent.auxiliary.len();
        solution.highest_above = parent.highest_above;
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
        // The gradient once the other coefficients are set to zero.
        self.gradient.clear();
        self.gradient.resize(m + places.len(), 0.0);
        for dropped in (0..parent.params.len()).filter(|place| places.binary_search(place).is_err()) {
            for (slope, i) in self.gradient.iter_mut().zip(kept()) {
                *slope += parent.curvature[symmetric(i, m + dropped)] * parent.params[dropped];
            }
        }
        self.theta.set_sizes(&parent.auxiliary, &mut self.sizes);
        if self.curvature.set_steps(solution, &self.gradient, &self.sizes).is_some() {
            add_scaled(&mut solution.params, 1.0, &solution.step);
            for ((value, step), size) in
                solution.auxiliary.iter_mut().zip(&solution.auxiliary_step).zip(&self.sizes)
            {
                *value += step.clamp(-LONGEST_THETA_STEP * size, LONGEST_THETA_STEP * size);
            }
        }
    }

    /// Climbs from the parent, if `start` has one. Returns whether that found a maximum.
    pub fn climb_from_parent<M: Marginal>(
        &mut self,
        marginal: &mut M,
        start: &Start,
        solution: &mut Solution,
    ) -> bool {
        let Start::Parent { parent, places } = start else { return false };
        self.inherit::<M>(parent, places, solution);
        self.climb(marginal, solution, Origin::Parent)
    }

    /// Climbs from `solution`, and returns whether that found a maximum.
    pub fn climb<M: Marginal>(&mut self, marginal: &mut M, solution: &mut Solution, origin: Origin) -> bool {
        let order = solution.auxiliary.len() + if M::IS_PROFILED { 0 } else { solution.params.len() };
        self.gradient.resize(order, 0.0);
        self.last[0].clear();
        let job = self.job;
        let mut climb = Climb { climber: self, marginal, origin, updates: 0, escapes: 0, is_given_up: false };
        newton::maximise(&mut climb, solution, Stage::Search, job)
    }

    /// The BFGS update. False, with nothing changed, unless there was a last step and the likelihood was concave
    /// along it.
    fn update(&mut self, solution: &mut Solution) -> bool {
        let ([step, fall, product], order) = (&mut self.last, self.gradient.len());
        if step.is_empty() {
            return false;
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
        let is_concave = found > 0.0 && expected > 0.0;
        for i in (0..order).filter(|_| is_concave) {
            let row = &mut solution.curvature[triangle(i)..][..=i];
            add_scaled(row, fall[i] / found, fall);
            add_scaled(row, -product[i] / expected, product);
        }
        is_concave
    }

    /// Sets the curvature's first `count` rows and columns by forward differences.
    fn difference<M: Marginal>(
        &mut self,
        marginal: &mut M,
        solution: &mut Solution,
        count: usize,
    ) -> Option<()> {
        let (m, order) = (solution.auxiliary.len(), self.gradient.len());
        let mut moved = Solution::at(solution.params.clone(), solution.auxiliary.clone());
        if !M::IS_PROFILED {
            // A difference needs more precise modes than a step does.
            marginal.evaluate(&mut moved, &mut self.gradient, 0.0)?;
        }
        let mut gradient = vec![0.0; order];
        solution.curvature.resize(triangle(order), 0.0);
        for i in 0..count {
            moved.auxiliary.clone_from(&solution.auxiliary);
            moved.params.clone_from(&solution.params);
            let width = DIFFERENCE * self.sizes.get(i).unwrap_or(&1.0);
            *(if i < m { &mut moved.auxiliary[i] } else { &mut moved.params[i - m] }) += width;
            marginal.evaluate(&mut moved, &mut gradient, 0.0)?;
            for (j, (new, old)) in gradient.iter().zip(&self.gradient).enumerate() {
                let (entry, slope) = (&mut solution.curvature[symmetric(i, j)], (old - new) / width);
                // An entry that is found twice gets the mean.
                *entry = if j < i { 0.5 * (*entry + slope) } else { slope };
            }
        }
        Some(())
    }

    /// The directions in which theta is uncertain by one standard error, at a maximum.
    pub fn errors<M: Marginal>(&mut self, marginal: &mut M, solution: &mut Solution) -> Option<Vec<f64>> {
        self.theta.set_sizes(&solution.auxiliary, &mut self.sizes);
        marginal.evaluate(solution, &mut self.gradient, 0.0)?;
        // Rounding in the gradient grows as theta's square, so a large theta needs a wider difference.
        let sizes = self.sizes.clone();
        self.sizes.iter_mut().for_each(|size| {
            *size *= (DIFFERENCE * *size * *size).clamp(1.0, WIDEST_DIFFERENCE / DIFFERENCE)
        });
        self.difference(marginal, solution, self.gradient.len())?;
        self.sizes = sizes;
        self.curvature.invert_theta(&mut solution.curvature, &self.sizes);
        Some(self.curvature.directions.clone())
    }
}

/// One climb, as an objective for the Newton driver.
struct Climb<'a, 'b, M> {
    climber: &'b mut Climber<'a>,
    marginal: &'b mut M,
    origin: Origin<'b>,
    /// Since the Hessian was last set in full.
    updates: usize,
    escapes: usize,
    is_given_up: bool,
}

impl<M: Marginal> Climb<'_, '_, M> {
    fn set_exact_curvature(&mut self, solution: &mut Solution) -> Option<()> {
        self.updates = 0;
        if self.marginal.set_curvature(solution) {
            return Some(());
        }
        self.climber.difference(self.marginal, solution, self.climber.gradient.len())
    }

    /// Gives the point just evaluated a curvature that is good for a step. Returns whether it is exact.
    fn follow_curvature(&mut self, solution: &mut Solution) -> Option<bool> {
        let (m, order) = (solution.auxiliary.len(), self.climber.gradient.len());
        let is_first = self.climber.last[0].is_empty();
        if self.origin == Origin::Parent && is_first {
            return Some(false);
        } else if self.marginal.set_curvature(solution) {
            return Some(true);
        }
        self.updates += 1;
        let is_usable = !solution.curvature.is_empty() && self.updates <= MOST_UPDATES + order;
        // A rival often crosses a convex stretch, where the last curvature serves as well as a new one.
        let is_crossing = matches!(self.origin, Origin::Rival { .. }) && !is_first;
        if is_usable && (self.climber.update(solution) || is_crossing) {
            Some(false)
        } else if is_usable && m < order {
            // The coefficients' block changes slowly, and has most of the rows.
            self.climber.difference(self.marginal, solution, m).map(|()| false)
        } else {
            self.set_exact_curvature(solution).map(|()| true)
        }
    }

    fn set_steps(&mut self, solution: &mut Solution) -> Option<f64> {
        let Climber { curvature, gradient, sizes, .. } = self.climber;
        curvature.set_steps(solution, gradient, sizes)
    }
}

impl<M: Marginal> Objective for Climb<'_, '_, M> {
    const MAX_EXPANSIONS: usize = 400;

    fn halves_steps(&self) -> bool {
        !self.is_given_up
    }

    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let theta = self.climber.theta;
        self.is_given_up = matches!(self.origin, Origin::Rival { known } if theta.are_near(known, &solution.auxiliary) || theta.is_inflated(&solution.auxiliary));
        if self.is_given_up {
            return None;
        }
        let value = self
            .marginal
            .evaluate(solution, &mut self.climber.gradient, TOLERANCE)
            .filter(|&value| value >= floor - VALUE_ERROR)?;
        theta.set_sizes(&solution.auxiliary, &mut self.climber.sizes);
        let is_exact = self.follow_curvature(solution)?;
        let mut decrement = self.set_steps(solution)?;
        if decrement <= TOLERANCE && !is_exact && (!M::IS_PROFILED || theta.is_singular(&solution.auxiliary))
        {
            self.set_exact_curvature(solution)?;
            decrement = self.set_steps(solution)?;
        }
        let climber = &mut *self.climber;
        let is_stalled = decrement < AT_SADDLE && self.escapes < MOST_ESCAPES;
        let escape = climber.curvature.convex.as_ref().filter(|_| is_stalled);
        if let Some(direction) = escape {
            let shares = direction.iter().zip(&climber.sizes).map(|(entry, size)| entry.abs() / size);
            let multiple = (ESCAPE / shares.fold(0.0, f64::max)).copysign(dot(direction, &climber.gradient));
            add_scaled(&mut solution.auxiliary_step, multiple, direction);
            self.escapes += 1;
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
