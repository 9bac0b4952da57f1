//! Linear models: one at a time by QR, or a whole subtree of the candidates at once on the lanes.
//!
//! The log-likelihood is -n (log(2 pi RSS / n) + 1) / 2, and the covariance is (X'X)^-1 RSS / (n - k).
//!
//! | files | job |
//! |---|---|
//! | `steps`, `lanes`, `rules` | the walk over all subsets, with an independent problem in each SIMD lane |
//! | `subtree`, `combinations`, `sandwiches` | a subtree's moments, its models' own estimates, and its sandwiches |
//! | `limit_law`, `givens`, `shortfall` | draws from the limit law of the average, and of the gap to the best model |
//! | `residuals` | one fit's residuals and leverages |

mod combinations;
mod givens;
pub mod lanes;
pub mod limit_law;
pub mod residuals;
mod rules;
mod sandwiches;
mod shortfall;
pub mod steps;
pub mod subtree;

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use subtree::{LANE_TERMS, Subtree};

use super::fit::Dispersion;
use super::subset_qr::SubsetQr;
use super::{
    Combinations, Data, Design, Estimate, Fit, Fitter, Fitters, Layout, Model, Plan, PooledMoments,
    Quadratic, RowScores, Sandwich, Skip, Truth, Values, glm,
};
use crate::error::Result;
use crate::family::{Constants, Distribution, Family};
use crate::linalg::add_combination;
use crate::scorer::Scorer;
use crate::space::Cursor;
use crate::threads::Job;

pub struct Linear {
    design: Design,
    layout: Layout,
    constants: Constants,
    n: f64,
}

impl Linear {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (n, rows) = (data.n(), 0..data.n_rows());
        let y: Values = match &data.offset {
            Some(offset) => rows.clone().map(|i| data.y[i] - offset[i]).collect(),
            None => data.y[..].into(),
        };
        let design = Design::new(data, &y, n - 1.0, job)?;
        // Only variance weights add to a Gaussian likelihood's constant.
        let responses = rows.take(data.var_weights.as_ref().map_or(0, |weights| weights.len()));
        let constants = Constants::new(Distribution::Gaussian, n, responses.map(|i| data.response(i)));
        Ok(Self { layout: Layout::of_working_response(&design, 0), design, constants, n })
    }
}

impl Model for Linear {
    fn design(&self) -> &Design {
        &self.design
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn nobs(&self) -> f64 {
        self.n
    }

    fn cost(&self, columns: f64) -> f64 {
        self.design.fit_cost(columns)
    }

    fn takes_subtrees(&self) -> bool {
        true
    }

    fn quadratic(&self, _: &Estimate, _: &Job) -> Option<Quadratic> {
        Some(Quadratic::of_columns(&self.design.reduced, self.n))
    }

    fn row_scores(&self, data: &Data, estimate: &Estimate) -> Option<RowScores> {
        let (n, p, scaling) = (data.n_rows(), data.n_columns, &self.design.scaling);
        let (x, mut fitted) = (self.design.working_columns(data, n, |i| i), vec![0.0; n]);
        add_combination(&mut fitted, &x.all(), estimate.params);
        let weights: Vec<f64> = (0..n).map(|i| data.weight(i)).collect();
        let y = |i: usize| (data.y[i] - data.offset(i) - scaling.center[p]) * scaling.scale[p];
        let residuals = (0..n).map(|i| weights[i] * (y(i) - fitted[i])).collect();
        Some(RowScores { x, residuals, weights, centered: None, excess: None })
    }

    fn fitters(self: Arc<Self>, _: &Plan, _: &Job) -> Result<Arc<dyn Fitters>> {
        Ok(self)
    }

    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        glm::simulate(Family::LINEAR, data, truth, rng)
    }
}

impl Fitters for Linear {
    fn fitter<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Fitter + 'a> {
        let (design, p) = (&self.design, self.design.n_columns);
        let qr = SubsetQr::new(design, p.min(widest + LANE_TERMS.end()), job);
        Box::new(LinearFitter {
            model: self,
            qr,
            jacobian: self.n * design.scaling.scale[p].ln(),
            loglik: 0.0,
        })
    }
}

struct LinearFitter<'a> {
    model: &'a Linear,
    qr: SubsetQr<'a>,
    /// Turns a log-likelihood of the working response into the user's.
    jacobian: f64,
    /// The last fit's.
    loglik: f64,
}

impl Fitter for LinearFitter<'_> {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip> {
        let k = columns.len();
        self.qr.factor(columns)?;
        if self.qr.fits_perfectly(k) {
            return Err(Skip::PerfectFit);
        }
        let (rss, df) = (self.qr.rss[k], self.model.n - k as f64);
        self.loglik = self.model.constants.complete(-0.5 * rss) + self.jacobian;
        let (params, dispersion) = (self.qr.params(k), Some(Dispersion { value: rss / df, df }));
        Ok(Fit { loglik: self.loglik, params, dispersion, factor: &self.qr.inverse, ..Fit::default() })
    }

    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip> {
        self.qr.factor(columns)
    }

    fn subtree_moments(
        &mut self,
        cursor: &Cursor,
        scorer: &Scorer,
        sandwich: Option<&Sandwich>,
    ) -> Option<PooledMoments> {
        Subtree { cursor, qr: &self.qr, n: self.model.n }.moments(scorer, sandwich, self.loglik)
    }

    fn subtree_logliks(&mut self, cursor: &Cursor, logliks: &mut Vec<f64>) {
        Subtree { cursor, qr: &self.qr, n: self.model.n }.logliks(self.loglik, logliks);
    }

    fn subtree_combinations(
        &self,
        cursor: &Cursor,
        wanted: &Combinations,
        emit: &mut dyn FnMut(usize, &[f64]),
    ) {
        Subtree { cursor, qr: &self.qr, n: self.model.n }.combinations(wanted, emit);
    }
}
