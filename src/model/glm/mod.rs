//! Generalised linear models, by Newton's method.
//!
//! The log-likelihood is a weighted sum over rows of a function of eta = X beta + offset. The coefficients'
//! covariance is the inverse expected information, times Pearson's dispersion in the families that have one.
//!
//! `solver` fits a candidate. `starts` gives it a first point, from which `interior` maximises, or `constrained` if
//! the maximum may lie on the `edge` of the mean's range. `multistart` deals with several maxima, and `supremum`
//! with none. All work on a `Likelihood`, whose sums come from a `Pass` over the `Observations`.

mod by_row;
mod constrained;
mod deviance;
mod edge;
mod interior;
mod likelihood;
mod multistart;
mod observations;
mod pass;
mod solver;
mod starts;
mod supremum;

use std::sync::Arc;

use likelihood::{Likelihood, alpha};
pub use observations::Observations;
use pass::Pass;
use rand_chacha::ChaCha8Rng;
use solver::GlmSolver;

use super::separation::{Contrast, Separable};
use super::solution::Solution;
use super::warm::{Iterative, Solver, WarmFitters};
use super::{Data, Design, Estimate, Fitters, Layout, Model, Plan, Quadratic, RowScores, Truth};
use crate::error::Result;
use crate::family::{Constants, Distribution, Family};
use crate::linalg::Columns;
use crate::threads::Job;

/// A fit from several starts takes about as long as this many warm-started ones.
const SEVERAL_STARTS: f64 = 30.0;
/// The same for a fit whose maximum may lie on the edge of the mean's range: if the largest model's does, if it
/// does not, and if that is unknown.
const ON_EDGE: f64 = 8.0;
const OFF_EDGE: f64 = 1.5;
const PERHAPS_ON_EDGE: f64 = 4.0;
/// With more columns the largest model is not fitted to find that out, as it may dwarf every candidate.
const MOST_PROBED_COLUMNS: usize = 32;

pub struct Glm {
    family: Family,
    design: Design,
    layout: Layout,
    rows: Observations,
    constants: Constants,
    n: f64,
    is_table: bool,
    /// A typical fit's time, in warm-started fits of a concave likelihood.
    effort: f64,
}

impl Glm {
    pub fn new(data: &Data, family: Family, job: &Job) -> Result<Self> {
        let (n, responses) = (data.n(), (0..data.n_rows()).map(|i| data.response(i)));
        let is_table = match family.distribution {
            Distribution::Binomial => responses.clone().any(|row| row.trials > 1.0),
            distribution => distribution == Distribution::Poisson,
        };
        let means: Vec<f64> = responses.clone().map(|row| row.y / row.trials).collect();
        let design = Design::new(data, &means, n - f64::from(!is_table), job)?;
        drop(means);
        let mut model = Self {
            family,
            layout: Layout::new(&design, family.n_auxiliary(), family.has_dispersion()),
            rows: Observations::new(data, family, &design),
            constants: Constants::new(family.distribution, n, responses),
            design,
            n,
            is_table,
            effort: 1.0,
        };
        model.effort = model.typical_effort(job);
        job.check().map(|()| model)
    }

    fn typical_effort(&self, job: &Job) -> f64 {
        let (x, mut largest) = (self.rows.x.all(), Solution::default());
        if !self.family.is_concave() {
            SEVERAL_STARTS
        } else if !self.rows.edge.as_ref().is_some_and(|edge| edge.has_constraints()) {
            1.0
        } else if x.len() > MOST_PROBED_COLUMNS
            || self.likelihood(x.len(), job).maximise_cold(&x, &mut largest).is_err()
        {
            PERHAPS_ON_EDGE
        } else if largest.is_on_edge {
            ON_EDGE
        } else {
            OFF_EDGE
        }
    }

    pub fn rows(&self) -> &Observations {
        &self.rows
    }

    /// The log-likelihood, from the rows' sum without its constants.
    pub fn complete(&self, kernel: f64) -> f64 {
        self.constants.complete(kernel)
    }

    fn likelihood<'a>(&'a self, widest: usize, job: &'a Job) -> Likelihood<'a> {
        Likelihood::new(self.family, &self.rows, self.n, widest, job)
    }
}

impl Model for Glm {
    fn design(&self) -> &Design {
        &self.design
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn nobs(&self) -> f64 {
        self.n
    }

    fn cost(&self, k: f64) -> f64 {
        let passes = 1000.0 + self.rows.len as f64 * (6.0 + 0.15 * k * k);
        self.design.fit_cost(k) + self.effort * passes
    }

    /// Without an intercept, a submodel may have no means in range.
    fn bounds_submodels(&self) -> bool {
        self.family.is_concave() && (self.design.intercept.is_some() || self.rows.edge.is_none())
    }

    fn is_table(&self) -> bool {
        self.is_table
    }

    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic> {
        let (x, point) = (self.rows.x.all(), estimate.to_solution());
        let mut likelihood = self.likelihood(x.len(), job);
        likelihood.run(likelihood.pass(&x), &point);
        let (sums, profiled_n) = (likelihood.sums, self.family.has_dispersion().then_some(self.n));
        Some(Quadratic::about(estimate.params, sums.loglik, &sums.gradient, &sums.information, profiled_n))
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        WarmFitters::prepare(self, plan, job)
    }

    fn separable(&self) -> Option<Separable<'_>> {
        let contrast = |(i, &y): (usize, &f64)| {
            self.family
                .needs_infinite_eta(y)
                .then_some(Contrast { high: (y > 0.0).then_some(i), low: (y == 0.0).then_some(i) })
        };
        let contrasts = self.rows.y[..self.rows.count].iter().enumerate().filter_map(contrast).collect();
        Some(Separable { x: &self.rows.x, contrasts })
    }

    fn pearson(&self, estimate: &Estimate) -> Option<f64> {
        let (job, x) = (Job::default(), self.rows.x.all());
        let (mut likelihood, solution) =
            (self.likelihood(x.len(), &job), Solution::at(estimate.params.into(), vec![]));
        if likelihood.constraining_edge().is_some() {
            return Some(likelihood.by_row(&x, &solution).1.pearson());
        }
        let pass =
            Pass { with_information: false, with_loglik: false, with_pearson: true, ..likelihood.pass(&x) };
        likelihood.run(pass, &solution);
        Some(likelihood.sums.pearson)
    }

    fn row_scores(&self, data: &Data, estimate: &Estimate) -> Option<RowScores> {
        let (job, x, n) = (Job::default(), self.rows.x.all(), self.rows.count);
        let solution = estimate.to_solution();
        let rows = self.likelihood(x.len(), &job).by_row(&x, &solution).1;
        let excess = rows.observed.iter().zip(&rows.expected).map(|(observed, expected)| observed - expected);
        let excess = (!self.family.is_canonical()).then(|| excess.collect());
        let x = self.design.working_columns(data, self.rows.len, |i| i.min(n - 1));
        Some(RowScores { x, residuals: rows.score, weights: rows.expected, centered: None, excess })
    }

    fn deviance_explained(&self, estimate: &Estimate, job: &Job) -> Option<f64> {
        let (x, solution) = (self.rows.x.all(), estimate.to_solution());
        let null: Vec<&[f64]> = self.design.intercept.iter().map(|&ones| x[ones]).collect();
        Some(self.likelihood(x.len(), job).deviance_explained(&x, &solution, &null))
    }

    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        simulate(self.family, data, truth, rng)
    }
}

/// `data` with responses from a family.
pub fn simulate<'a>(family: Family, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
    let mut means = truth.eta.clone();
    family.link.invert_all(&mut means, false);
    let dispersion = if family.n_auxiliary() > 0 { alpha(&truth.auxiliary) } else { truth.dispersion };
    let draw = |(i, mean)| family.distribution.draw(data.response(i), mean, dispersion, rng);
    Some(Data { y: means.into_iter().enumerate().map(draw).collect::<Option<_>>()?, ..data.borrowed() })
}

impl Iterative for Glm {
    fn columns(&self) -> &Columns {
        &self.rows.x
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        Box::new(GlmSolver { likelihood: self.likelihood(widest, job), constants: &self.constants })
    }

    fn is_concave(&self) -> bool {
        self.family.is_concave()
    }
}
