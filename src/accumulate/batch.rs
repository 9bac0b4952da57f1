//! The sink that keeps each model's own figures, as the rows of matrices.

use super::sink::{Needs, Scored, Sink};
use crate::linalg::{dot, packed_column};
use crate::model::{Fit, Layout, Sandwich};
use crate::scorer::Scorer;
use crate::space::Space;

/// Has the fields of the Python class of this name.
#[derive(Default, Clone)]
pub struct Batch {
    pub n_terms: usize,
    /// Zero if the models come without estimates.
    pub n_columns: usize,
    pub n_auxiliary: usize,
    /// The rows in each model's factor F, where F'F is its covariance. Zero if the models come without
    /// factors.
    pub n_directions: usize,
    pub included: Vec<bool>,
    pub loglik: Vec<f64>,
    pub k: Vec<f64>,
    pub score: Vec<f64>,
    pub log_weight: Vec<f64>,
    pub df_resid: Vec<f64>,
    pub params: Vec<f64>,
    pub auxiliary: Vec<f64>,
    pub se: Vec<f64>,
    pub factors: Vec<f64>,
    /// By model and row of its factor: whether the likelihood is flat in that direction.
    pub unbounded: Vec<bool>,
}

/// Adds a row of `len` defaults, and returns it.
fn new_row<T: Clone + Default>(matrix: &mut Vec<T>, len: usize) -> &mut [T] {
    let start = matrix.len();
    matrix.resize(start + len, T::default());
    &mut matrix[start..]
}

impl Batch {
    /// Adds a model with the terms of these ids and `k` parameters, without its estimates.
    pub fn push_score(
        &mut self,
        scorer: &Scorer,
        ids: impl Iterator<Item = usize>,
        k: usize,
        [loglik, log_weight, df]: [f64; 3],
    ) {
        let included = new_row(&mut self.included, self.n_terms);
        ids.for_each(|id| included[id] = true);
        self.loglik.push(loglik);
        self.k.push(k as f64);
        self.score.push(-2.0 * scorer.penalised_loglik(loglik, k - scorer.nuisance_parameters));
        self.log_weight.push(log_weight);
        self.df_resid.push(df);
    }

    /// Adds the model with the terms at these depths to a ranking, which has no estimates or degrees of freedom.
    pub fn push_ranked(
        &mut self,
        scorer: &Scorer,
        space: &Space,
        depths: &[usize],
        loglik: f64,
        log_weight: f64,
    ) {
        let (ids, k) = (space.ids(depths).into_iter(), space.width_at(depths) + scorer.nuisance_parameters);
        self.push_score(scorer, ids, k, [loglik, log_weight, f64::NAN]);
    }
}

pub struct BatchSink<'a> {
    layout: &'a Layout,
    scorer: &'a Scorer,
    sandwich: Option<&'a Sandwich>,
    pub batch: Batch,
    variances: Vec<f64>,
    /// The user's intercept, in its working units, as a combination of a model's working coefficients.
    intercept_row: Vec<f64>,
}

impl<'a> BatchSink<'a> {
    /// Reserves memory for this many `models`.
    pub fn new(
        layout: &'a Layout,
        scorer: &'a Scorer,
        sandwich: Option<&'a Sandwich>,
        n_terms: usize,
        n_directions: usize,
        models: usize,
    ) -> Self {
        let (n_columns, n_auxiliary) = (layout.n_coefficients(), layout.n_auxiliary);
        let mut batch = Batch { n_terms, n_columns, n_auxiliary, n_directions, ..Batch::default() };
        batch.params.reserve(models * n_columns);
        batch.se.reserve(models * n_columns);
        batch.factors.reserve(models * n_columns * n_directions);
        Self { layout, scorer, sandwich, batch, variances: Vec::new(), intercept_row: Vec::new() }
    }

    /// The standard errors of the user's parameters.
    fn push_errors(&mut self, model: &Scored, fit: &Fit, scale: f64) {
        let (layout, columns) = (self.layout, model.columns);
        self.variances.clear();
        self.variances.resize(columns.len(), 0.0);
        self.intercept_row.clear();
        let entry = |&j: &usize| if Some(j) == layout.intercept { 1.0 } else { -layout.intercept_shift(j) };
        self.intercept_row.extend(columns.iter().map(entry));
        let mut intercept_variance = 0.0;
        for direction in fit.bounded() {
            self.variances.iter_mut().zip(direction).for_each(|(variance, value)| *variance += value * value);
            intercept_variance += dot(&self.intercept_row, direction).powi(2);
        }
        let se = new_row(&mut self.batch.se, layout.n_coefficients());
        for (&column, variance) in columns.iter().zip(&self.variances) {
            se[column] = (scale * variance).sqrt() * layout.unit[column];
        }
        if let Some(ones) = layout.intercept {
            se[ones] = (scale * intercept_variance).sqrt() * layout.unit[ones];
        }
        if !model.fit.unbounded.is_empty() {
            model.divergent(layout).into_iter().for_each(|column| se[column] = f64::INFINITY);
        }
    }
}

impl Sink for BatchSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Fits
    }

    fn add(&mut self, model: &Scored) {
        let (fit, columns, scorer) = (&model.fit, model.columns, self.scorer);
        // With c_hat, intervals use t on the residual degrees of freedom. A saturated model has none, so
        // its c_hat comes from elsewhere and is taken as known.
        let with_c_hat =
            scorer.criterion.c_hat.map(|_| scorer.n - columns.len() as f64).filter(|&df| df > 0.0);
        let df = fit.dispersion.map(|dispersion| dispersion.df).or(with_c_hat).unwrap_or(f64::INFINITY);
        let df = self.sandwich.and_then(|sandwich| sandwich.df).unwrap_or(df);
        let ids = model.depths.iter().map(|&depth| model.space.terms[depth].id);
        self.batch.push_score(scorer, ids, fit.k(), [fit.loglik, model.log_weight, df]);
        // A sandwich measures the scatter itself, and so takes no dispersion.
        let sandwich = self.sandwich.map(|sandwich| sandwich.factor(columns, fit));
        let scale = if sandwich.is_some() { 1.0 } else { fit.scale() * scorer.c_hat() };
        let fit = &fit.with_factor(sandwich.as_deref().unwrap_or(fit.factor));
        self.push_errors(model, fit, scale);

        let (p, batch) = (self.batch.n_columns, &mut self.batch);
        let params = new_row(&mut batch.params, p);
        columns.iter().zip(fit.params).for_each(|(&column, &value)| params[column] = value);
        batch.auxiliary.extend(fit.auxiliary);
        if batch.n_directions > 0 {
            let factors = new_row(&mut batch.factors, batch.n_directions * p);
            let unbounded = new_row(&mut batch.unbounded, batch.n_directions);
            fit.unbounded.iter().for_each(|&j| unbounded[j] = true);
            for (j, row) in factors.chunks_exact_mut(p).take(columns.len()).enumerate() {
                let root = if unbounded[j] { 1.0 } else { scale.sqrt() };
                columns
                    .iter()
                    .zip(packed_column(fit.factor, j))
                    .for_each(|(&column, value)| row[column] = root * value);
            }
        }
    }
}
