//! Cox's proportional hazards model, with Efron's rule for ties, strata, and late entry.
//!
//! The response is the time at which a row ends. Its roles are `status`, and optionally `start` and `strata`. With
//! risks r = exp(eta), an event time with d events has d denominators: the sum of r over the rest of the risk
//! set, plus m / d of its sum over the events, for m from 1 to d. The partial log-likelihood is the events' sum
//! of eta, less the logs of all those denominators.
//!
//! This file is all that the rest of the crate sees. The others, each of which imports only from those above it:
//!
//! | files | job |
//! |---|---|
//! | `risk_sets`, `centering`, `running_sum`, `segment`, `observations` | lay out the rows, once for all candidates |
//! | `stable`, `pass` | the likelihood and its derivatives: slow and safe, or fast |
//! | `solver` | maximises it for one candidate |
//! | `baseline`, `contrasts`, `scores`, `resampling` | survival curves, infinite estimates, sandwiches, the bootstrap |

mod baseline;
mod centering;
mod contrasts;
mod observations;
mod pass;
mod resampling;
mod risk_sets;
mod running_sum;
mod scores;
mod segment;
mod solver;
mod stable;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use observations::Observations;
use pass::Pass;
use rand_chacha::ChaCha8Rng;
use solver::CoxSolver;

use super::warm::{Iterative, Solver, WarmFitters};
use super::{Data, Design, Estimate, Fitters, Layout, Model, Plan, Quadratic, RowScores, Separable, Truth};
use crate::error::Result;
use crate::linalg::Columns;
use crate::simd::with_simd;
use crate::threads::Job;

pub struct Cox {
    design: Design,
    layout: Layout,
    rows: Observations,
}

impl Cox {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (rows, design) = Observations::new(data, job)?;
        // The coefficients are the only parameters: there are no auxiliary ones, and no dispersion.
        Ok(Self { layout: Layout::new(&design, 0, false), design, rows })
    }
}

impl Iterative for Cox {
    fn columns(&self) -> &Columns {
        &self.rows.x
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        Box::new(CoxSolver::new(&self.rows, widest, job))
    }
}

impl Model for Cox {
    fn design(&self) -> &Design {
        &self.design
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The events, since a censored row adds little information.
    fn nobs(&self) -> f64 {
        self.rows.n_events
    }

    fn cost(&self, k: f64) -> f64 {
        self.design.fit_cost(k) + 1000.0 + self.rows.events.len() as f64 * (8.0 + k + 0.3 * k * k)
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        WarmFitters::prepare(self, plan, job)
    }

    fn quadratic(&self, estimate: &Estimate, _: &Job) -> Option<Quadratic> {
        let (x, params) = (self.rows.x.all(), estimate.params);
        let mut pass = Pass::new(&self.rows, x.len());
        let is_accurate = with_simd!(simd => pass.sum(simd, &x, params, x.len()));
        is_accurate.then(|| Quadratic::about(params, 0.0, &pass.sums.gradient, &pass.sums.information, None))
    }

    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        resampling::simulate(data, truth, rng)
    }

    // The methods from here on are optional.

    fn separable(&self) -> Option<Separable<'_>> {
        Some(Separable { x: &self.rows.x, contrasts: contrasts::contrasts(&self.rows) })
    }

    fn row_scores(&self, data: &Data, estimate: &Estimate) -> Option<RowScores> {
        Some(self.rows.score_residuals(estimate.params, data.n_rows()))
    }

    /// The log of the cumulative baseline hazard. `at` has pairs of a stratum and a time.
    fn derive(&self, estimate: &Estimate, at: &[f64]) -> Vec<f64> {
        baseline::log_cumulative_hazards(&self.rows, &self.layout, estimate.params, at.as_chunks().0)
    }

    fn repeat_clusters(&self, data: &Data, counts: &[f64], clusters: &[usize]) -> Option<Data<'static>> {
        resampling::repeat_clusters(data, counts, clusters)
    }
}
