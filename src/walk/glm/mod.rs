//! GLMs in the order of a walk, each started from the last fitted model that contains it.

mod by_row;
mod edge;
mod maxima;
mod newton;
pub mod pass;
mod separation;
mod starts;
mod supremum;

pub use maxima::{MOST_MAXIMA, Maxima};
pub use separation::{Separation, limit_signs};

use super::{Fit, Fitter, Regression, Skip, SubsetQr};
use crate::linalg::{add_product, add_scaled, packed_column, symmetric, triangle};
use crate::threads::Job;
use newton::{Newton, ROUNDING, Solution};
use pass::Rows;
use starts::Point;

/// Newton's method squares a model's condition number. Past this variance inflation, the model is
/// fitted on orthonormal columns instead.
pub const PLAIN_INFLATION: f64 = 1e6;

/// A fitted model, or a failed one.
#[derive(Default, Clone)]
pub struct Fitted {
    columns: Vec<usize>,
    solution: Solution,
    loglik: Option<Result<f64, Skip>>,
    /// Whether its quadratic approximation is a good guide to its submodels.
    guides: bool,
}

pub struct GlmFitter<'a> {
    data: &'a Regression,
    rows: &'a Rows,
    newton: Newton<'a>,
    /// Absent if the largest model is so well conditioned that no other needs checking.
    qr: Option<SubsetQr<'a>>,
    /// Those found so far, if the likelihood is not concave.
    pub maxima: Option<&'a Maxima>,
    /// The first `depth` are a chain of models, each inside the one before. The rest are spare.
    chain: Vec<Fitted>,
    depth: usize,
    x: Vec<&'a [f64]>,
    /// Where the model's columns are in its parent's.
    places: Vec<usize>,
    in_model: Vec<bool>,
}

impl<'a> GlmFitter<'a> {
    pub fn new(
        data: &'a Regression,
        rows: &'a Rows,
        widest: usize,
        well_conditioned: bool,
        largest: Option<&Fitted>,
        job: &'a Job,
    ) -> Self {
        Self {
            data,
            rows,
            newton: Newton::new(data.family, rows, widest.min(data.n_rows), job),
            qr: (!well_conditioned).then(|| SubsetQr::new(data, widest, job)),
            maxima: None,
            chain: largest.into_iter().cloned().collect(),
            depth: usize::from(largest.is_some()),
            x: Vec::new(),
            places: Vec::new(),
            in_model: Vec::new(),
        }
    }

    /// The last model asked for.
    pub fn into_last(mut self) -> Option<Fitted> {
        self.chain.truncate(self.depth);
        self.chain.pop()
    }

    /// The maximum of the last model asked for.
    fn last_point(&self) -> Point {
        let solution = &self.chain[self.depth - 1].solution;
        Point { params: solution.params.clone(), alpha: solution.alpha }
    }

    /// None if this model has no fit, or no residuals.
    pub fn dispersion(&mut self, columns: &[usize]) -> Option<Dispersion> {
        let df = Some(self.data.n - columns.len() as f64).filter(|&df| df > 0.0)?;
        self.fit(columns).ok()?;
        let (x, solution) = (self.rows.columns(columns), &self.chain[self.depth - 1].solution);
        Some(Dispersion { pearson: self.newton.pearson(&x, solution) / df, df, alpha: solution.alpha })
    }

    /// A model's fitted means, by row.
    pub fn means(&mut self, columns: &[usize]) -> Option<Vec<f64>> {
        self.fit(columns).ok()?;
        let mut means = self.newton.predictors(&self.rows.columns(columns), &self.last_point().params);
        means.truncate(self.rows.count);
        self.data.family.link.invert_all(&mut means, false);
        Some(means)
    }

    /// Shortens the chain to a model that has `columns` in this order, and fills `places`.
    fn find_parent(&mut self, columns: &[usize]) {
        while let Some(parent) = self.chain[..self.depth].last() {
            let mut remaining = parent.columns.iter().enumerate();
            self.places.clear();
            let place =
                |column: &usize| remaining.find(|(_, other)| *other == column).map(|(place, _)| place);
            self.places.extend(columns.iter().map_while(place));
            if self.places.len() == columns.len() {
                return;
            }
            self.depth -= 1;
        }
    }

    /// The maximum of the parent's quadratic approximation, with the dropped coefficients at zero.
    /// Returns roughly the mean square of the change in the linear predictor.
    fn start_warm(&mut self, solution: &mut Solution) -> Option<f64> {
        let parent = self.chain[..self.depth].last().filter(|parent| parent.guides)?;
        let (parent, places) = (&parent.solution, &self.places);
        self.in_model.clear();
        self.in_model.resize(parent.params.len(), false);
        solution.information.clear();
        solution.params.clear();
        for (i, &place) in places.iter().enumerate() {
            let row = packed_column(&parent.information, place);
            solution.information.extend(places[..=i].iter().map(|&other| row[other]));
            solution.params.push(parent.params[place]);
            self.in_model[place] = true;
        }
        solution.step.clear();
        solution.step.resize(places.len(), 0.0);
        let mut change = 0.0;
        for dropped in (0..parent.params.len()).filter(|&place| !self.in_model[place]) {
            change += parent.information[symmetric(dropped, dropped)] * parent.params[dropped].powi(2);
            for (pull, &place) in solution.step.iter_mut().zip(places) {
                *pull += parent.information[symmetric(place, dropped)] * parent.params[dropped];
            }
        }
        solution.alpha = parent.alpha;
        solution.inverse.compute(&solution.information, places.len(), ROUNDING).then_some(())?;
        Some(
            (change - solution.inverse.solve_into(&solution.step, &mut solution.params)).abs()
                / parent.precision,
        )
    }

    fn solve_warm(&mut self, solution: &mut Solution) -> bool {
        let Some(change) = self.start_warm(solution) else { return false };
        // So near its parent, a model's first step can use the parent's information.
        let near = change.powi(3) * self.x.len() as f64 <= 1e-12 * self.rows.len as f64
            && self.data.family.is_canonical();
        if near {
            self.newton.nudge(&self.x, solution);
        }
        self.newton.maximise(&self.x, solution, !near)
    }

    /// Fits on the columns times the `inverse` of their triangle `r`, and maps the result back.
    fn solve_orthonormal(
        &mut self,
        [r, inverse]: [&[f64]; 2],
        mut start: Start,
        solution: &mut Solution,
    ) -> Result<(), Skip> {
        let k = self.x.len();
        let mut basis = Rows::matrix(self.rows.len, k);
        for j in 0..k {
            for (column, &multiple) in self.x.iter().zip(packed_column(inverse, j)) {
                add_scaled(basis.column_mut(j), multiple * self.data.unit_length, column);
            }
        }
        let x: Vec<_> = (0..k).map(|j| basis.column(j)).collect();
        let map = |vector: &mut [f64], matrix: &[f64], scale: f64| {
            let original = vector.to_vec();
            vector.fill(0.0);
            add_product(vector, matrix, &original, scale);
        };
        let unit = self.data.unit_length;
        if let Start::Known(point) | Start::Submodel(point) = &mut start {
            map(&mut point.params, r, unit.recip());
        }
        solve_from(&mut self.newton, &x, start, solution)?;
        map(&mut solution.params, inverse, unit);
        (0..k).for_each(|j| map(&mut solution.inverse.factor[triangle(j)..][..=j], inverse, unit));
        Ok(())
    }

    fn start(&self, columns: &[usize]) -> Result<Start, Skip> {
        let Some(maxima) = self.maxima else { return Ok(Start::Cold) };
        match maxima.get(columns) {
            Some(known) => known.map(Start::Known),
            None => Ok(maxima.best_submodel(columns).map_or(Start::Cold, Start::Submodel)),
        }
    }

    fn solve(&mut self, columns: &[usize], fitted: &mut Fitted) -> Result<f64, Skip> {
        self.screen(columns)?;
        let (k, solution, start) = (columns.len(), &mut fitted.solution, self.start(columns)?);
        self.x.clear();
        self.x.extend(columns.iter().map(|&column| self.rows.x.column(column)));
        let collinear = self.qr.as_ref().filter(|qr| qr.worst_inflation(k) > PLAIN_INFLATION);
        let triangles = collinear.map(|qr| [&qr.r, &qr.inverse].map(|matrix| matrix[..triangle(k)].to_vec()));
        if let Some([r, inverse]) = &triangles {
            self.solve_orthonormal([r, inverse], start, solution)?;
        } else {
            let start = if self.solve_warm(solution) { Start::Converged } else { start };
            solve_from(&mut self.newton, &self.x, start, solution)?;
        }
        if self.data.family.has_dispersion() && solution.kernel >= -1e-26 * solution.precision {
            return Err(Skip::PerfectFit);
        }
        for &j in &solution.inverse.null {
            let direction = &mut solution.inverse.factor[triangle(j)..][..=j];
            let size = direction.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
            direction
                .iter_mut()
                .for_each(|value| *value = if value.abs() > 1e-7 * size { *value / size } else { 0.0 });
        }
        let is_regular = solution.inverse.null.is_empty() && !solution.is_on_edge;
        fitted.guides = triangles.is_none() && is_regular && self.data.family.is_concave();
        Ok(self.data.likelihood.complete(solution.kernel))
    }
}

/// What is known of a model's maximum before its fit.
enum Start {
    Cold,
    /// The solution is already at a maximum, from a warm start.
    Converged,
    /// The maximum that an earlier fit found.
    Known(Point),
    /// That of the best model inside this one.
    Submodel(Point),
}

fn solve_from(newton: &mut Newton, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<(), Skip> {
    let mut outcome = match start {
        Start::Known(point) => {
            *solution = point.into();
            return newton.climb(x, solution).then_some(()).ok_or(Skip::NotConverged);
        }
        Start::Submodel(point) => return newton.highest_maximum(x, Some(point)).map(|best| *solution = best),
        Start::Cold if !newton.family.is_concave() => {
            return newton.highest_maximum(x, None).map(|best| *solution = best);
        }
        Start::Cold => newton.maximise_cold(x, solution),
        Start::Converged => Ok(()),
    };
    let may_have_stalled =
        outcome == Err(Skip::NotConverged) || outcome.is_ok() && !solution.inverse.null.is_empty();
    if may_have_stalled && newton.rows.has_boundary {
        let mut pushed = solution.clone();
        if newton.push_to_limits(x, &mut pushed) && newton.climb(x, &mut pushed) {
            (*solution, outcome) = (pushed, Ok(()));
        }
    }
    if let Some(other) = outcome.ok().and_then(|()| newton.other_maximum(x, solution)) {
        *solution = other;
    }
    outcome
}

/// How far a GLM's responses scatter about its fit.
pub struct Dispersion {
    /// Pearson's statistic over `df`.
    pub pearson: f64,
    /// The residual degrees of freedom.
    pub df: f64,
    /// The negative binomial's 1 / theta.
    pub alpha: f64,
}

impl Dispersion {
    /// Less scatter than the family's own is taken for chance, as Burnham and Anderson advise.
    pub fn c_hat(&self) -> f64 {
        self.pearson.max(1.0)
    }
}

/// Of the GLM with every column that is not aliased. None if it has no fit, or no residuals.
pub fn largest_dispersion(data: &Regression, job: &Job) -> Option<Dispersion> {
    let mut fitter = GlmFitter::new(data, data.rows.as_ref()?, data.n_columns, false, None, job);
    fitter.dispersion(&SubsetQr::profile(data, job).independent)
}

impl Fitter for GlmFitter<'_> {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip> {
        self.find_parent(columns);
        if self.chain[..self.depth].last().is_none_or(|parent| parent.columns.len() > columns.len()) {
            if self.chain.len() == self.depth {
                self.chain.push(Fitted::default());
            }
            let mut fitted = std::mem::take(&mut self.chain[self.depth]);
            fitted.guides = false;
            fitted.loglik = Some(self.solve(columns, &mut fitted));
            columns.clone_into(&mut fitted.columns);
            self.chain[self.depth] = fitted;
            self.depth += 1;
        }
        let Fitted { solution, loglik, .. } = &self.chain[self.depth - 1];
        let pearson = solution.pearson / (self.data.n - columns.len() as f64);
        Ok(Fit {
            loglik: loglik.unwrap_or(Err(Skip::NotConverged))?,
            params: &solution.params,
            factor: &solution.inverse.factor,
            dispersion: if self.data.family.has_dispersion() { pearson } else { 1.0 },
            unbounded: &solution.inverse.null,
            is_on_edge: solution.is_on_edge,
        })
    }

    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip> {
        match &mut self.qr {
            Some(qr) => qr.reach(columns),
            None => Ok(()),
        }
    }
}
