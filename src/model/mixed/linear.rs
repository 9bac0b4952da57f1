//! Linear mixed models. The coefficients' covariance is (X'V^-1 X)^-1 r / n, as in lme4.

use std::sync::{Arc, OnceLock};

use rand_chacha::ChaCha8Rng;

use super::cells::Reduced;
use super::chebyshev::{Interpolation, MOST_VARIANCES, NODES};
use super::climb::{Climber, Marginal};
use super::profiled::{Direct, Profiled};
use super::tabulated::Tabulated;
use super::terms::{RandomTerms, repeat_clusters};
use crate::error::Result;
use crate::family::{Constants, Distribution, Family};
use crate::linalg::{Columns, add_scaled, dot};
use crate::model::newton::Solution;
use crate::model::warm::{Iterative, Solver, Start, WarmFitters};
use crate::model::{
    Data, Design, Estimate, Fit, Fitters, Layout, Model, Plan, Quadratic, Replication, Restricted, Skip,
    Truth, glm,
};
use crate::threads::Job;

/// A table holds cross-products, and so loses the digits of the worst variance inflation factor, and those of the
/// response's sum of squares over the least that any model can leave.
const MOST_TABLED_LOSS: f64 = 1e6;
const MOST_TABLE_ENTRIES: f64 = 1e7;
/// About so many evaluations find a maximum, and a table has about so many cells.
const EVALUATIONS: f64 = 5.0;
const CELLS: f64 = 2.0;
/// A residual standard deviation this small beside the response's size is rounding.
const PERFECT_FIT: f64 = 1e-13;
/// For the covariance's derivatives, in standard errors of theta.
const DIFFERENCE: f64 = 1e-3;

pub struct LinearMixed {
    design: Design,
    layout: Layout,
    random: RandomTerms,
    rows: Reduced,
    constants: Constants,
    n: f64,
    /// Made when a search is planned, if that has enough candidates to repay it.
    table: OnceLock<Interpolation>,
}

impl LinearMixed {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (n, all) = (data.n(), 0..data.n_rows());
        let y: Vec<f64> = all.clone().map(|i| data.y[i] - data.offset(i)).collect();
        let design = Design::new(data, &y, n - 1.0, job)?;
        let (random, groupings) = RandomTerms::new(data, 1.0, n)?;
        Ok(Self {
            rows: Reduced::new(data, &y, &design, &groupings, job)?,
            layout: Layout::of_working_response(&design, random.variances.len()),
            constants: Constants::new(Distribution::Gaussian, n, all.map(|i| data.response(i))),
            table: OnceLock::new(),
            design,
            random,
            n,
        })
    }

    /// The nodes in a cell of the table, if there can be one.
    fn table_nodes(&self) -> Option<f64> {
        let (variances, p) = (&self.random.variances, self.design.n_columns);
        let nodes = (NODES as f64).powi(variances.len() as i32);
        // No model leaves less than the regression on all the columns does within cells.
        let (y, least) = (&self.rows.y, self.rows.y[self.rows.structure.len + p].powi(2));
        let is_accurate = dot(y, y) < MOST_TABLED_LOSS * least;
        (variances.len() <= MOST_VARIANCES && is_accurate && nodes * (p * p) as f64 <= MOST_TABLE_ENTRIES)
            .then_some(nodes)
    }

    /// About how many nanoseconds one evaluation from the rows takes.
    fn direct_cost(&self, k: f64) -> f64 {
        let structure = &self.rows.structure;
        500.0
            + (structure.len * structure.z.count()) as f64 * (2.0 + k + 0.1 * k * k)
            + 0.5 * structure.multiplications()
    }

    fn climber<'a>(&'a self, job: &'a Job) -> Climber<'a> {
        Climber::new(&self.random.variances, self.random.fewest_groups, job)
    }

    /// The log-likelihood of the user's response, from the maximum that was or was not found.
    fn loglik(&self, solution: &Solution, converged: bool) -> Result<f64, Skip> {
        let (scaling, p) = (&self.design.scaling, self.design.n_columns);
        let least = (PERFECT_FIT * scaling.magnitude[p] * self.design.unit_length).powi(2);
        if solution.dispersion.is_some_and(|dispersion| dispersion.value * self.n <= least) {
            return Err(Skip::PerfectFit);
        }
        // The constants give the log-likelihood at r = 1.
        let constant = self.constants.complete(-0.5) + self.n * scaling.scale[p].ln();
        converged.then_some(solution.value + constant).ok_or(Skip::NotConverged)
    }
}

struct LinearSolver<'a> {
    model: &'a LinearMixed,
    widest: usize,
    climber: Climber<'a>,
    direct: Option<Direct<'a>>,
    tabulated: Option<Tabulated<'a>>,
    job: &'a Job,
}

fn maximise<M: Marginal>(
    climber: &mut Climber,
    marginal: &mut M,
    k: usize,
    start: Start,
    solution: &mut Solution,
) -> bool {
    let mut is_warm = false;
    solution.dispersion = None;
    if let Start::Parent { parent, places } = start {
        climber.inherit::<M>(parent, places, solution);
        is_warm = true;
    }
    climber.maximise(marginal, solution, is_warm, || vec![0.0; k])
}

impl Solver for LinearSolver<'_> {
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        let direct = self.direct.get_or_insert_with(|| Direct::new(&self.model.rows, self.widest, self.job));
        let mut marginal = Profiled { direct, x, n: self.model.n, is_restricted: false };
        let converged = maximise(&mut self.climber, &mut marginal, x.len(), start, solution);
        self.model.loglik(solution, converged)
    }

    fn solve_columns(
        &mut self,
        columns: &[usize],
        x: &[&[f64]],
        start: Start,
        solution: &mut Solution,
    ) -> Result<f64, Skip> {
        let Some(tabulated) = &mut self.tabulated else { return self.solve(x, start, solution) };
        tabulated.choose(columns);
        let converged = maximise(&mut self.climber, tabulated, x.len(), start, solution);
        self.model.loglik(solution, converged)
    }
}

impl Iterative for LinearMixed {
    fn columns(&self) -> &Columns {
        &self.rows.x
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        let tabulated = self.table.get().map(|table| Tabulated::new(table, &self.rows, self.n, job));
        Box::new(LinearSolver {
            model: self,
            widest,
            climber: self.climber(job),
            direct: None,
            tabulated,
            job,
        })
    }
}

impl Model for LinearMixed {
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
        // A table's cost is spread over a thousand models.
        let by_table = |nodes: f64| 200.0 + k * k * (2.0 + 0.1 * nodes) + 1e-3 * nodes * self.direct_cost(k);
        let evaluation = self.table_nodes().map_or(self.direct_cost(k), by_table);
        self.design.fit_cost(k) + EVALUATIONS * evaluation * self.climber(&Job::default()).effort()
    }

    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic> {
        let x = self.rows.x.all();
        let mut sums = Direct::new(&self.rows, x.len(), job).sums_and_log_determinant(&x, estimate.auxiliary);
        sums.pop();
        Some(Quadratic { sums, profiled_n: Some(self.n), is_exact: false })
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        let (p, typical) = (self.design.n_columns as f64, 0.5 * plan.space.widest_model() as f64);
        let pays = |nodes: &f64| {
            CELLS * nodes * self.direct_cost(p) < plan.n_models * EVALUATIONS * self.direct_cost(typical)
        };
        if self.table_nodes().filter(pays).is_some() && plan.worst_vif < MOST_TABLED_LOSS {
            self.table.get_or_init(|| Interpolation::new(&self.rows.largest_groups));
        }
        WarmFitters::prepare(self, plan, job)
    }

    fn derive(&self, estimate: &Estimate, _: &[f64]) -> Vec<f64> {
        let (theta, unit) = (estimate.auxiliary, self.layout.response_unit);
        let (modes, squares) = Direct::modes(&self.rows, estimate.params, theta);
        let variance = squares / self.n * unit * unit;
        self.random.figures(variance, theta, variance.sqrt(), &modes, unit)
    }

    fn replications(&self) -> &[Replication] {
        &self.random.replications
    }

    fn restricted(&self, columns: &[usize], fit: &Fit, job: &Job) -> Option<Restricted> {
        let x: Vec<&[f64]> = columns.iter().map(|&column| self.rows.x.column(column)).collect();
        let (mut direct, mut climber) = (Direct::new(&self.rows, x.len(), job), self.climber(job));
        let mut marginal = Profiled { direct: &mut direct, x: &x, n: self.n, is_restricted: true };
        let mut solution = Solution::at(fit.params.to_vec(), fit.auxiliary.to_vec());
        climber.maximise(&mut marginal, &mut solution, true, || fit.params.to_vec()).then_some(())?;
        let (errors, mut gradient) = (climber.errors(&mut marginal, &mut solution)?, fit.auxiliary.to_vec());
        let mut covariance_at = |direction: &[f64], multiple: f64| {
            let (mut moved, mut covariance) = (solution.clone(), Vec::new());
            add_scaled(&mut moved.auxiliary, multiple, direction);
            marginal.evaluate(&mut moved, &mut gradient, 0.0)?;
            moved.fit(0.0).covariance_into(1.0, &mut covariance);
            Some(covariance)
        };
        let slope = |direction: &[f64]| {
            let [ahead, behind] =
                [covariance_at(direction, DIFFERENCE)?, covariance_at(direction, -DIFFERENCE)?];
            Some(ahead.iter().zip(behind).map(|(a, b)| (a - b) / (2.0 * DIFFERENCE)).collect())
        };
        let slopes = errors.chunks_exact(fit.auxiliary.len()).map(slope).collect::<Option<_>>()?;
        Some(Restricted { solution, slopes })
    }

    fn repeat_clusters(&self, data: &Data, counts: &[f64]) -> Option<Data<'static>> {
        Some(repeat_clusters(data, counts))
    }

    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        let eta = self.random.draw(data, &truth.eta, &truth.auxiliary, truth.dispersion.sqrt(), rng);
        glm::simulate(
            Family::LINEAR,
            data,
            &Truth { eta, auxiliary: Vec::new(), dispersion: truth.dispersion },
            rng,
        )
    }
}
