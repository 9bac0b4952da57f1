//! Linear mixed models. The coefficients' covariance is (X'V^-1 X)^-1 r / n, as in lme4.
//!
//! V and the residual sum of squares r are as in `profiled`. The likelihood comes from the rows or, where there are
//! enough candidates to repay it, from the table of `tabulated`.

use std::sync::{Arc, OnceLock};

use rand_chacha::ChaCha8Rng;

use super::cells::Reduced;
use super::chebyshev::{Interpolation, MOST_VARIANCES, NODES};
use super::climb::{Climber, Marginal, Origin};
use super::profiled::{Direct, Profiled};
use super::starts::{extra_evaluations, find_highest, is_highest, likely_models};
use super::tabulated::Tabulated;
use super::terms::{RandomTerms, repeat_clusters};
use crate::error::{Error, Result};
use crate::family::{Constants, Distribution, Family};
use crate::linalg::{Columns, add_scaled, symmetric};
use crate::model::solution::Solution;
use crate::model::warm::{Iterative, Solver, Start, WarmFitters};
use crate::model::{
    Data, Design, Estimate, Fit, Fitters, Layout, Model, Plan, Quadratic, Restricted, Skip, Truth, glm,
};
use crate::threads::Job;

/// A table holds cross-products, and so loses the digits of the worst variance inflation factor, and those of the
/// response's sum of squares over the least that any model can leave.
const MOST_TABLED_LOSS: f64 = 1e6;
/// In one cell of the table, which bounds its memory.
const MOST_TABLE_ENTRIES: f64 = 1e7;
/// About so many evaluations find a maximum from the parent's.
const EVALUATIONS: f64 = 4.0;
/// The candidates' maxima lie in about so many of a table's cells.
const CELLS: f64 = 2.0;
/// Climbs from other starts cross about so many along each variance.
const CELLS_CROSSED: f64 = 6.0;
/// With fewer rows, maxima can lie too close for a parent to tell them apart, so each candidate tries every start.
const FEW_ROWS: f64 = 30.0;
/// A residual standard deviation this small beside the response's size is rounding.
const PERFECT_FIT: f64 = 1e-13;
/// A perfect fit leaves far less than this share of the response's sum of squares within cells.
const NEGLIGIBLE_SHARE: f64 = 1e-14;
/// Beyond this, the residuals are so small beside the groups' effects that rounding decides the gradient.
const LARGEST_THETA: f64 = 3e5;
/// For the covariance's derivatives, in standard errors of theta.
const DIFFERENCE: f64 = 1e-3;

pub struct LinearMixed {
    design: Design,
    layout: Layout,
    random: RandomTerms,
    rows: Reduced,
    constants: Constants,
    n: f64,
    n_effects: usize,
    /// Whether all the columns together fit the response within cells, without which no candidate is a perfect fit.
    fits_within_cells: bool,
    /// Made when a search is planned, if that has enough candidates to repay it.
    table: OnceLock<Table>,
}

struct Table {
    sums: Interpolation,
    /// Whether the climbs from other starts use it too. They pass through many cells, each of which must be filled.
    serves_all_starts: bool,
}

impl LinearMixed {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (n, all) = (data.n(), 0..data.n_rows());
        let y: Vec<f64> = all.clone().map(|i| data.y[i] - data.offset(i)).collect();
        let design = Design::new(data, &y, n - 1.0, job)?;
        let (random, groupings) = RandomTerms::new(data, 1.0, n)?;
        let rows = Reduced::new(data, &y, &design, &groupings, job)?;
        let model = Self {
            n_effects: groupings.iter().map(|grouping| grouping.n_groups * grouping.z.len()).sum(),
            fits_within_cells: rows.least_share() < NEGLIGIBLE_SHARE,
            rows,
            layout: Layout::of_working_response(&design, random.theta.entries.len()),
            constants: Constants::new(Distribution::Gaussian, n, all.map(|i| data.response(i))),
            table: OnceLock::new(),
            design,
            random,
            n,
        };
        if model.screen(&[], job) == Err(Skip::NoDegreesOfFreedom) {
            return Err(Error::Refused(
                "the random terms together have an effect for every row, which leaves no residual degrees of \
                 freedom: remove a random term, or a slope from one"
                    .into(),
            ));
        }
        Ok(model)
    }

    /// The nodes in a cell of the table, if there can be one.
    fn table_nodes(&self) -> Option<f64> {
        let (variances, p) = (&self.random.theta.entries, self.design.n_columns);
        let nodes = (NODES as f64).powi(variances.len() as i32);
        let is_accurate = MOST_TABLED_LOSS * self.rows.least_share() > 1.0;
        (self.n >= FEW_ROWS
            && variances.len() <= MOST_VARIANCES
            && is_accurate
            && nodes * (p * p) as f64 <= MOST_TABLE_ENTRIES)
            .then_some(nodes)
    }

    /// About how many nanoseconds one evaluation from the rows takes.
    fn direct_cost(&self, k: f64) -> f64 {
        self.rows.structure.cost(6.0 + k + 0.05 * k * k)
    }

    /// About how many nanoseconds each of `n_models` candidates of `k` columns takes: from the rows, with a table
    /// for the climbs from parents, and with a table for all climbs.
    fn costs(&self, k: f64, n_models: f64) -> [f64; 3] {
        let (theta, direct) = (&self.random.theta, self.direct_cost(k));
        let extra = extra_evaluations(theta, if self.n < FEW_ROWS { 1.0 } else { n_models });
        let nodes = self.table_nodes().unwrap_or(f64::INFINITY);
        // A node needs no gradient, which halves its cost.
        let cell = 0.5 * nodes * self.direct_cost(self.design.n_columns as f64) / n_models;
        let lookup = 200.0 + (k * k + 1.0) * (2.0 + 0.1 * nodes);
        [
            (EVALUATIONS + extra) * direct,
            EVALUATIONS * lookup + extra * direct + CELLS * cell,
            (EVALUATIONS + extra) * lookup + CELLS_CROSSED.powi(theta.entries.len() as i32) * cell,
        ]
    }

    /// Whether these columns and the groups' effects together leave next to no residuals. As theta grows, r then
    /// falls as its inverse square, and otherwise levels off.
    fn fits_perfectly(&self, x: &[&[f64]], job: &Job) -> bool {
        let (mut direct, entries) = (Direct::new(&self.rows, x.len(), job), &self.random.theta.entries);
        let [at_tenth, at_largest] = [0.1 * LARGEST_THETA, LARGEST_THETA].map(|size| {
            let theta: Vec<f64> = entries.iter().map(|entry| f64::from(entry.is_diagonal()) * size).collect();
            direct.residual_squares(x, &theta)
        });
        // A tenfold theta divides r by 100 or by 1, and 10 is midway.
        at_largest < 0.1 * at_tenth || at_largest <= self.least_rss()
    }

    /// Rules out a candidate whose columns and effects fit every row, before a climb can end at a local maximum.
    /// As in a plain linear model, it lacks degrees of freedom if they are as many as the rows.
    fn screen(&self, x: &[&[f64]], job: &Job) -> Result<(), Skip> {
        let width = x.len() + self.n_effects;
        if self.fits_within_cells && width >= self.rows.n_grouped && self.fits_perfectly(x, job) {
            return Err(if width as f64 >= self.n { Skip::NoDegreesOfFreedom } else { Skip::PerfectFit });
        }
        Ok(())
    }

    /// A smaller r is rounding.
    fn least_rss(&self) -> f64 {
        (PERFECT_FIT * self.design.scaling.magnitude[self.design.n_columns] * self.design.unit_length).powi(2)
    }

    /// The log-likelihood of the user's response, from the maximum that was or was not found.
    fn loglik(&self, x: &[&[f64]], solution: &Solution, converged: bool, job: &Job) -> Result<f64, Skip> {
        let (scaling, p) = (&self.design.scaling, self.design.n_columns);
        let is_perfect = match solution.dispersion.filter(|_| converged) {
            Some(dispersion) => {
                dispersion.value * self.n <= self.least_rss()
                    || solution.auxiliary.iter().any(|entry| entry.abs() > LARGEST_THETA)
            }
            None => job.check().is_ok() && self.fits_perfectly(x, job),
        };
        if is_perfect {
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
    is_tabulated_for_all_starts: bool,
    job: &'a Job,
}

impl LinearSolver<'_> {
    /// Finishes a fit from the rows, after any climb from the parent that `start` offers.
    fn solve_directly(
        &mut self,
        x: &[&[f64]],
        start: &Start,
        mut has_maximum: bool,
        solution: &mut Solution,
    ) -> bool {
        let direct = self.direct.get_or_insert_with(|| Direct::new(&self.model.rows, self.widest, self.job));
        let mut marginal = Profiled { direct, x, n: self.model.n, is_restricted: false };
        has_maximum |= self.climber.climb_from_parent(&mut marginal, start, solution);
        find_highest(&mut self.climber, &mut marginal, solution, has_maximum, || vec![0.0; x.len()])
    }
}

impl Solver for LinearSolver<'_> {
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        self.model.screen(x, self.job)?;
        let start = if self.model.n < FEW_ROWS { Start::Cold } else { start };
        let converged = self.solve_directly(x, &start, false, solution);
        self.model.loglik(x, solution, converged, self.job)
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
        let has_maximum = self.climber.climb_from_parent(tabulated, &start, solution);
        let converged = if self.is_tabulated_for_all_starts || is_highest(solution, has_maximum) {
            find_highest(&mut self.climber, tabulated, solution, has_maximum, || vec![0.0; x.len()])
        } else {
            self.solve_directly(x, &Start::Cold, has_maximum, solution)
        };
        self.model.loglik(x, solution, converged, self.job)
    }
}

impl Iterative for LinearMixed {
    fn columns(&self) -> &Columns {
        &self.rows.x
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        let table = self.table.get();
        Box::new(LinearSolver {
            model: self,
            widest,
            climber: Climber::new(&self.random.theta, job),
            direct: None,
            tabulated: table.map(|table| Tabulated::new(&table.sums, &self.rows, self.n, job)),
            is_tabulated_for_all_starts: table.is_some_and(|table| table.serves_all_starts),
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
        self.design.fit_cost(k)
            + self.costs(k, likely_models(&self.design)).into_iter().fold(f64::INFINITY, f64::min)
    }

    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic> {
        let x = self.rows.x.all();
        let mut sums = Direct::new(&self.rows, x.len(), job).sums_and_log_determinant(&x, estimate.auxiliary);
        sums.pop();
        Some(Quadratic { sums, profiled_n: Some(self.n), is_exact: false })
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        let [direct, for_parents, for_all] =
            self.costs(0.5 * plan.space.widest_model() as f64, plan.n_models);
        if for_parents.min(for_all) < direct && plan.worst_vif < MOST_TABLED_LOSS {
            let sums = Interpolation::new(&self.rows.largest_groups);
            self.table.get_or_init(|| Table { sums, serves_all_starts: for_all < for_parents });
        }
        WarmFitters::prepare(self, plan, job)
    }

    fn derive(&self, estimate: &Estimate, _: &[f64]) -> Vec<f64> {
        let (theta, unit) = (estimate.auxiliary, self.layout.response_unit);
        let (modes, squares) = Direct::modes(&self.rows, estimate.params, theta);
        let variance = squares / self.n * unit * unit;
        self.random.figures(variance, theta, variance.sqrt(), &modes, unit)
    }

    /// Works in columns that V^-1 makes orthonormal, so that collinearity costs no accuracy.
    fn restricted(&self, columns: &[usize], fit: &Fit, job: &Job) -> Option<Restricted> {
        let (x, k): (Vec<&[f64]>, _) =
            (columns.iter().map(|&column| self.rows.x.column(column)).collect(), columns.len());
        let basis_for = |factor: &[f64]| Columns::times_triangle(&x, self.rows.y.len(), factor);
        let (mut direct, mut climber) =
            (Direct::new(&self.rows, k, job), Climber::new(&self.random.theta, job));
        let basis = basis_for(fit.factor);
        let mut marginal = Profiled { direct: &mut direct, x: &basis.all(), n: self.n, is_restricted: true };
        let mut solution = Solution::at(vec![0.0; k], fit.auxiliary.to_vec());
        let has_maximum = climber.climb(&mut marginal, &mut solution, Origin::Cold);
        if !find_highest(&mut climber, &mut marginal, &mut solution, has_maximum, || vec![0.0; k]) {
            return None;
        }
        let (errors, mut gradient) = (climber.errors(&mut marginal, &mut solution)?, fit.auxiliary.to_vec());
        solution.change_basis(fit.factor);

        let (basis, variance) = (basis_for(&solution.inverse.factor), solution.dispersion?.value);
        let mut marginal = Profiled { direct: &mut direct, x: &basis.all(), n: self.n, is_restricted: true };
        let mut covariance_at = |direction: &[f64], multiple: f64| {
            let (mut moved, mut covariance) =
                (Solution::at(vec![0.0; k], solution.auxiliary.clone()), Vec::new());
            add_scaled(&mut moved.auxiliary, multiple, direction);
            marginal.evaluate(&mut moved, &mut gradient, 0.0)?;
            moved.fit(0.0).covariance_into(variance.recip(), &mut covariance);
            Some(covariance)
        };
        let mut slopes = Vec::new();
        for direction in errors.chunks_exact(fit.auxiliary.len()) {
            let [ahead, behind] =
                [covariance_at(direction, DIFFERENCE)?, covariance_at(direction, -DIFFERENCE)?];
            let entries = (0..k * k).map(|at| symmetric(at / k, at % k));
            slopes.extend(entries.map(|at| (ahead[at] - behind[at]) / (2.0 * DIFFERENCE)));
        }
        Some(Restricted { solution, slopes })
    }

    fn repeat_clusters(&self, data: &Data, counts: &[f64], _: &[usize]) -> Option<Data<'static>> {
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
