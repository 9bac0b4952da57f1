//! Fitters for models that are solved by iteration.
//!
//! A walk down the tree fits a model before its submodels, so each starts from the last fit that contains it.
//! Newton's method squares a model's condition number, so collinear columns are first made orthonormal.

use std::sync::Arc;

use super::maxima::{MOST_MAXIMA, Maxima};
use super::solution::Solution;
use super::subset_qr::SubsetQr;
use super::{Fit, Fitter, Fitters, Model, Plan, Skip};
use crate::error::Result;
use crate::linalg::{Columns, add_product, triangle};
use crate::threads::Job;

/// Past this variance inflation factor, a model is fitted on orthonormal columns.
const COLLINEAR_VIF: f64 = 1e6;

/// A model whose candidates are fitted by a `Solver`.
pub trait Iterative: Model {
    /// The working X, in the order of rows that the solver expects.
    fn columns(&self) -> &Columns;

    /// For models of up to `widest` columns.
    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a>;

    /// Whether one start finds the highest maximum. If not, each model also starts from its best submodel.
    fn is_concave(&self) -> bool {
        true
    }
}

/// Maximises one candidate's likelihood after another, on one thread.
pub trait Solver {
    /// Fits the model with the columns `x` into `solution`, and returns its log-likelihood.
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip>;

    /// The same, where `x` holds these `columns` of the design itself.
    fn solve_columns(
        &mut self,
        _columns: &[usize],
        x: &[&[f64]],
        start: Start,
        solution: &mut Solution,
    ) -> Result<f64, Skip> {
        self.solve(x, start, solution)
    }
}

/// What is known of a model's maximum before its fit.
pub enum Start<'a> {
    /// Nothing.
    Cold,
    /// A fit with a finite, interior maximum, which has this model's columns at `places`.
    Parent { parent: &'a Solution, places: &'a [usize] },
    /// The maximum that an earlier fit found.
    Known(Solution),
    /// That of the best model inside this one.
    Submodel(Solution),
}

/// A fitted model, or a failed one.
#[derive(Default, Clone)]
struct Ancestor {
    columns: Vec<usize>,
    solution: Solution,
    loglik: Option<Result<f64, Skip>>,
    /// Whether its quadratic approximation gives its submodels a good start.
    is_regular: bool,
}

pub struct WarmFitters {
    model: Arc<dyn Iterative>,
    is_well_conditioned: bool,
    /// The model with every term, from which each fitter starts.
    largest: Option<Ancestor>,
    /// Every candidate's, if the likelihood is not concave and they are not too many.
    maxima: Option<Maxima>,
}

impl WarmFitters {
    pub fn prepare(model: Arc<dyn Iterative>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        let is_well_conditioned = plan.worst_vif <= COLLINEAR_VIF;
        let mut fitters = Self { model, is_well_conditioned, largest: None, maxima: None };
        let (space, p) = (plan.space, plan.space.n_columns);
        // The model with every term may be far larger than any candidate, and so not be worth its fit.
        let largest_repays = (p as f64 / space.widest_model().max(1) as f64).powi(2) < plan.n_models;
        if !fitters.model.is_concave() {
            let fitters_with = |maxima: &Maxima, models: &[Vec<usize>]| {
                let mut chain = fitters.chain(models[0].len(), Some(maxima), job);
                let fit = |columns: &Vec<usize>| {
                    let fit = chain.fit(columns)?;
                    Ok((fit.loglik, [fit.params.to_vec(), fit.auxiliary.to_vec()]))
                };
                models.iter().map(fit).collect()
            };
            let maxima = (plan.n_models <= MOST_MAXIMA).then(|| Maxima::new(space, fitters_with, job));
            fitters.maxima = maxima.transpose()?;
        } else if is_well_conditioned && largest_repays {
            let (mut chain, mut columns) = (fitters.chain(p, None, job), Vec::new());
            space.columns_into(0..space.terms.len(), &mut columns);
            let largest = chain.fit(&columns).is_ok().then(|| chain.ancestors.pop()).flatten();
            drop(chain);
            fitters.largest = largest;
        }
        Ok(Arc::new(fitters))
    }

    fn chain<'a>(&'a self, widest: usize, maxima: Option<&'a Maxima>, job: &'a Job) -> WarmFitter<'a> {
        let (model, design) = (&*self.model, self.model.design());
        WarmFitter {
            model,
            solver: model.solver(widest.min(design.n_rows), job),
            qr: (!self.is_well_conditioned).then(|| SubsetQr::new(design, widest, job)),
            maxima,
            ancestors: self.largest.iter().cloned().collect(),
            depth: usize::from(self.largest.is_some()),
            x: Vec::new(),
            places: Vec::new(),
        }
    }
}

impl Fitters for WarmFitters {
    fn fitter<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Fitter + 'a> {
        Box::new(self.chain(widest, self.maxima.as_ref(), job))
    }

    fn has_every_fit(&self) -> bool {
        self.maxima.is_some()
    }
}

struct WarmFitter<'a> {
    model: &'a dyn Iterative,
    solver: Box<dyn Solver + 'a>,
    /// Absent if the largest model is so well conditioned that no other needs checking.
    qr: Option<SubsetQr<'a>>,
    maxima: Option<&'a Maxima>,
    /// The first `depth` are models that each lie inside the one before. The rest are spare.
    ancestors: Vec<Ancestor>,
    depth: usize,
    x: Vec<&'a [f64]>,
    /// Where the model's columns are in its parent's.
    places: Vec<usize>,
}

impl WarmFitter<'_> {
    /// Shortens the chain to a model that has `columns` in this order, and fills `places`.
    fn find_parent(&mut self, columns: &[usize]) {
        while let Some(parent) = self.ancestors[..self.depth].last() {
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

    fn solve(&mut self, columns: &[usize], ancestor: &mut Ancestor) -> Result<f64, Skip> {
        self.screen(columns)?;
        self.x.clear();
        self.x.extend(columns.iter().map(|&column| self.model.columns().column(column)));
        let collinear = self.qr.as_ref().filter(|qr| qr.worst_vif(columns.len()) > COLLINEAR_VIF);
        let parent =
            self.ancestors[..self.depth].last().filter(|parent| parent.is_regular && collinear.is_none());
        let start = match (self.maxima, parent) {
            (Some(maxima), _) => match maxima.get(columns) {
                Some(known) => Start::Known(known?),
                None => maxima.best_submodel(columns).map_or(Start::Cold, Start::Submodel),
            },
            (None, Some(parent)) => Start::Parent { parent: &parent.solution, places: &self.places },
            (None, None) => Start::Cold,
        };
        let solution = &mut ancestor.solution;
        let loglik = match collinear {
            Some(qr) => solve_orthonormal(&mut *self.solver, &self.x, qr, start, solution),
            None => self.solver.solve_columns(columns, &self.x, start, solution),
        }?;
        solution.tidy_flat_directions();
        let is_interior = solution.inverse.null.is_empty() && !solution.is_on_edge;
        ancestor.is_regular = collinear.is_none() && is_interior && self.model.is_concave();
        Ok(loglik)
    }
}

/// With X = QR, fits on the columns of Q, scaled to entries of about 1, and maps the result back.
fn solve_orthonormal(
    solver: &mut dyn Solver,
    x: &[&[f64]],
    qr: &SubsetQr,
    mut start: Start,
    solution: &mut Solution,
) -> Result<f64, Skip> {
    let (k, scale) = (x.len(), qr.design.unit_length);
    let inverse: Vec<f64> = qr.inverse[..triangle(k)].iter().map(|entry| entry * scale).collect();
    let basis = Columns::times_triangle(x, x[0].len(), &inverse);
    if let Start::Known(point) | Start::Submodel(point) = &mut start {
        let original = std::mem::replace(&mut point.params, vec![0.0; k]);
        add_product(&mut point.params, &qr.r, &original, scale.recip());
    }
    let loglik = solver.solve(&basis.all(), start, solution)?;
    solution.change_basis(&inverse);
    Ok(loglik)
}

impl Fitter for WarmFitter<'_> {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip> {
        self.find_parent(columns);
        if self.ancestors[..self.depth].last().is_none_or(|parent| parent.columns.len() > columns.len()) {
            if self.ancestors.len() == self.depth {
                self.ancestors.push(Ancestor::default());
            }
            let mut ancestor = std::mem::take(&mut self.ancestors[self.depth]);
            ancestor.is_regular = false;
            ancestor.loglik = Some(self.solve(columns, &mut ancestor));
            columns.clone_into(&mut ancestor.columns);
            self.ancestors[self.depth] = ancestor;
            self.depth += 1;
        }
        let Ancestor { solution, loglik, .. } = &self.ancestors[self.depth - 1];
        Ok(solution.fit(loglik.unwrap_or(Err(Skip::NotConverged))?))
    }

    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip> {
        self.qr.as_mut().map_or(Ok(()), |qr| qr.factor(columns))
    }
}
