//! Generalised linear mixed models. The coefficients' covariance is their block of the whole inverse Hessian.
//!
//! A direction that separates the rows in the GLM without random effects does so here too. The supremum is then
//! the maximum for the other rows, over the columns that those rows can tell apart.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;

use super::canonical::CanonicalBasis;
use super::climb::Climber;
use super::grouped::GroupedGlm;
use super::laplace::{Candidate, Laplace};
use super::starts::{extra_evaluations, find_highest, likely_models};
use super::structure::Structure;
use super::terms::{RandomTerms, repeat_clusters};
use super::theta::{Entry, Theta};
use crate::error::Result;
use crate::family::{Distribution, Family};
use crate::linalg::{BLOCK, Columns, add_combination, packed_column, triangle};
use crate::model::glm::{self, Glm};
use crate::model::separation::flat_product;
use crate::model::solution::Solution;
use crate::model::warm::{Iterative, Solver, Start, WarmFitters};
use crate::model::{Data, Design, Estimate, Fitters, Layout, Model, Plan, Quadratic, Separable, Skip, Truth};
use crate::threads::Job;

/// About so many evaluations find a maximum from the parent's.
const EVALUATIONS: f64 = 4.0;
/// A binomial sample with fewer trials often has several maxima. So that the order of the terms does not choose
/// among them, every candidate climbs from the same starts, and none from its parent.
const FEW_TRIALS: f64 = 100.0;
/// Effects that vary more put nearly every probability at 0 or 1. A group's integrand is then cut off sharply, and
/// nothing like the normal curve of Laplace's approximation.
const LARGEST_TRUSTED_SD: f64 = 10.0;

pub struct GeneralisedMixed {
    pub glm: GroupedGlm,
    layout: Layout,
    random: RandomTerms,
    /// The random terms' entries, and then any for alpha.
    theta: Theta,
}

impl GeneralisedMixed {
    pub fn new(data: &Data, family: Family, job: &Job) -> Result<Self> {
        let sum =
            |term: &dyn Fn(usize) -> f64| (0..data.n_rows()).map(|i| data.weight(i) * term(i)).sum::<f64>();
        let total_weight = sum(&|_| 1.0);
        // Half an observation keeps the mean away from the ends of its range.
        let mean = (sum(&|i| data.y[i] / data.response(i).trials) + 0.5) / (total_weight + 1.0);
        let information = match family.distribution {
            Distribution::Binomial => mean * (1.0 - mean),
            Distribution::NegativeBinomial => mean / (1.0 + mean),
            _ => mean,
        };
        let (random, groupings) = RandomTerms::new(data, information, information * total_weight)?;
        let structure = Structure::new(&groupings, BLOCK)?;
        let mut arranged = data.take(&structure.sources().map(|row| row.unwrap_or(0)).collect::<Vec<_>>());
        arranged.freq_weights =
            Some(structure.sources().map(|row| row.map_or(0.0, |i| data.response(i).frequency)).collect());
        let fixed = Glm::new(&arranged, family, job)?;

        let (mut theta, alpha_unit) = (random.theta.clone(), (1.0 + mean).recip());
        if family.n_auxiliary() > 0 {
            // Overdispersion is like a random effect for each row.
            let (row, typical) = (structure.z.count(), alpha_unit.sqrt().recip());
            theta.push(Entry { row, column: row, typical, effective_groups: data.n(), balance: 1.0 });
        }
        let z = &groupings[0].z[0];
        let has_one_intercept =
            family.is_canonical() && theta.entries.len() == 1 && z.iter().all(|value| *value == z[0]);
        let layout = Layout::new(fixed.design(), theta.entries.len(), false);
        let total_information = information * total_weight;
        let trials = (0..data.n_rows()).map(|i| data.response(i)).map(|row| row.frequency * row.trials);
        let is_small_binomial =
            family.distribution == Distribution::Binomial && trials.sum::<f64>() < FEW_TRIALS;
        theta.largest_trusted_sd = is_small_binomial.then_some(LARGEST_TRUSTED_SD);
        let glm = GroupedGlm {
            family,
            fixed,
            structure,
            alpha_unit,
            total_information,
            has_one_intercept,
            is_small_binomial,
        };
        Ok(Self { glm, layout, random, theta })
    }

    /// The approximation at this fit, with its modes found.
    fn laplace_at<'a>(&'a self, estimate: &Estimate, job: &'a Job) -> Option<Laplace<'a>> {
        let mut laplace = Laplace::new(&self.glm, 0, job);
        laplace.find_modes(&self.columns().all(), estimate.params, estimate.auxiliary, 0.0).map(|_| laplace)
    }
}

struct GeneralisedSolver<'a> {
    model: &'a GeneralisedMixed,
    laplace: Laplace<'a>,
    climber: Climber<'a>,
    fixed: Box<dyn Solver + 'a>,
}

impl GeneralisedSolver<'_> {
    /// Finds the maximum with no help from a parent. `cold` has the coefficients without random effects.
    fn solve_cold(&mut self, x: &[&[f64]], cold: Vec<f64>, solution: &mut Solution) -> bool {
        let Self { model, laplace, climber, .. } = self;
        if !model.glm.is_small_binomial {
            return find_highest(climber, &mut Candidate { laplace, x }, solution, false, || cold);
        }
        let Some(basis) = CanonicalBasis::new(x, &laplace.weights) else { return false };
        // Not even the modes start from the last candidate's.
        laplace.is_current = false;
        let mut candidate = Candidate { laplace, x: &basis.columns.all() };
        find_highest(climber, &mut candidate, solution, false, || basis.coefficients(&cold))
            && basis.restore(solution)
    }

    /// `solution` starts as the separated fit without random effects. Its flat directions are kept, the rows that
    /// they move lose their weight, and the other coefficients are fitted again.
    fn solve_separated(&mut self, x: &[&[f64]], solution: &mut Solution) -> bool {
        solution.tidy_flat_directions();
        let (rows, null) = (self.model.glm.fixed.rows(), solution.inverse.null.clone());
        let free: Vec<usize> = (0..x.len()).filter(|j| !null.contains(j)).collect();
        let held: Vec<f64> =
            (0..x.len()).map(|j| f64::from(null.contains(&j)) * solution.params[j]).collect();
        add_combination(self.laplace.offset.to_mut(), x, &held);
        for (i, weight) in self.laplace.weights.to_mut().iter_mut().enumerate() {
            let moves = |&j: &usize| {
                let direction = packed_column(&solution.inverse.factor, j);
                flat_product(direction.iter().zip(x).map(|(entry, column)| entry * column[i])) != 0.0
            };
            *weight *= f64::from(!null.iter().any(moves));
        }
        let has_rows = self.laplace.weights.iter().any(|&weight| weight > 0.0);
        let (columns, mut reduced): (Vec<&[f64]>, _) =
            (free.iter().map(|&j| x[j]).collect(), Solution::default());
        let cold = free.iter().map(|&j| solution.params[j]).collect();
        let converged = !has_rows || self.solve_cold(&columns, cold, &mut reduced);
        // With every row fitted perfectly, the supremum is 0 and needs no random effects.
        reduced.auxiliary.resize(self.model.theta.entries.len(), 0.0);
        (self.laplace.offset, self.laplace.weights) = (rows.offset[..].into(), rows.weights[..].into());
        for (place, &j) in free.iter().enumerate().filter(|_| converged && has_rows) {
            solution.params[j] = reduced.params[place];
            let direction = &mut solution.inverse.factor[triangle(j)..][..=j];
            direction.fill(0.0);
            free.iter()
                .zip(packed_column(&reduced.inverse.factor, place))
                .for_each(|(&i, &entry)| direction[i] = entry);
        }
        (solution.auxiliary, solution.value) = (reduced.auxiliary, reduced.value);
        converged
    }
}

impl Solver for GeneralisedSolver<'_> {
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        let start = if self.model.glm.is_small_binomial { Start::Cold } else { start };
        let mut fit_fixed = || {
            let mut fixed = Solution::default();
            self.fixed.solve(x, Start::Cold, &mut fixed).ok().map(|_| fixed)
        };
        // A parent has a finite maximum, and so do its submodels.
        let is_finite = matches!(start, Start::Parent { .. });
        let fixed = if is_finite { None } else { Some(fit_fixed().ok_or(Skip::NotConverged)?) };
        let converged = match fixed {
            Some(fixed) if !fixed.inverse.null.is_empty() => {
                *solution = fixed;
                self.solve_separated(x, solution)
            }
            Some(fixed) => self.solve_cold(x, fixed.params, solution),
            None => {
                let mut candidate = Candidate { laplace: &mut self.laplace, x };
                let has_maximum = self.climber.climb_from_parent(&mut candidate, &start, solution);
                let cold = || fit_fixed().map_or(vec![0.0; x.len()], |fixed| fixed.params);
                find_highest(&mut self.climber, &mut candidate, solution, has_maximum, cold)
            }
        };
        converged.then(|| self.model.glm.fixed.complete(solution.value)).ok_or(Skip::NotConverged)
    }
}

impl Iterative for GeneralisedMixed {
    fn columns(&self) -> &Columns {
        self.glm.fixed.columns()
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        let climber = Climber::new(&self.theta, job);
        let (laplace, fixed) = (Laplace::new(&self.glm, widest, job), self.glm.fixed.solver(widest, job));
        Box::new(GeneralisedSolver { model: self, laplace, climber, fixed })
    }
}

impl Model for GeneralisedMixed {
    fn design(&self) -> &Design {
        self.glm.fixed.design()
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn nobs(&self) -> f64 {
        self.glm.fixed.nobs()
    }

    fn cost(&self, k: f64) -> f64 {
        // Without a formula, the Hessian takes an evaluation for each parameter.
        let for_hessian = if self.glm.has_one_intercept { 0.0 } else { k + self.theta.entries.len() as f64 };
        let sharing_starts = if self.glm.is_small_binomial { 1.0 } else { likely_models(self.design()) };
        let for_starts = extra_evaluations(&self.theta, sharing_starts);
        (EVALUATIONS + for_hessian + for_starts) * self.glm.structure.cost(3.0 + 0.15 * k)
    }

    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic> {
        let (gradient, information) = self.laplace_at(estimate, job)?.at_fixed_theta(&self.columns().all());
        Some(Quadratic::about(estimate.params, 0.0, &gradient, &information, None))
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        WarmFitters::prepare(self, plan, job)
    }

    /// A submodel with only an inflated maximum can score above a model with an ordinary one.
    fn bounds_submodels(&self) -> bool {
        !self.glm.is_small_binomial
    }

    fn separable(&self) -> Option<Separable<'_>> {
        self.glm.fixed.separable()
    }

    fn is_table(&self) -> bool {
        self.glm.fixed.is_table()
    }

    /// With the random effects at their modes.
    fn pearson(&self, estimate: &Estimate) -> Option<f64> {
        let (mut means, rows) =
            (self.laplace_at(estimate, &Job::default())?.eta.to_vec(), self.glm.fixed.rows());
        self.glm.family.link.invert_all(&mut means, false);
        let variance = |mean: f64| {
            if self.glm.family.distribution == Distribution::Binomial { mean * (1.0 - mean) } else { mean }
        };
        let term = |(i, &mean): (usize, &f64)| rows.weights[i] * (rows.y[i] - mean).powi(2) / variance(mean);
        Some(means.iter().enumerate().map(term).filter(|term| term.is_finite()).sum())
    }

    fn derive(&self, estimate: &Estimate, _: &[f64]) -> Vec<f64> {
        let (theta, unknown) = (estimate.auxiliary, vec![f64::NAN; self.glm.structure.n_effects()]);
        let modes = self.glm.structure.modes(
            theta,
            &self.laplace_at(estimate, &Job::default()).map_or(unknown, |laplace| laplace.modes),
        );
        self.random.figures(self.glm.alpha(theta), theta, 1.0, &modes, 1.0)
    }

    fn repeat_clusters(&self, data: &Data, counts: &[f64], _: &[usize]) -> Option<Data<'static>> {
        Some(repeat_clusters(data, counts))
    }

    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        let eta = self.random.draw(data, &truth.eta, &truth.auxiliary, 1.0, rng);
        let auxiliary = vec![self.glm.alpha(&truth.auxiliary)];
        glm::simulate(self.glm.family, data, &Truth { eta, auxiliary, dispersion: truth.dispersion }, rng)
    }
}
