//! A criterion, made ready for one data set.

use super::Regression;
use crate::criterion::Criterion;
use crate::space::Space;

#[derive(Clone)]
pub struct Scorer {
    pub criterion: Criterion,
    pub n: f64,
    pub nuisance_parameters: usize,
    /// The least that one more column lowers a log weight.
    pub per_column: f64,
}

impl Scorer {
    pub fn new(criterion: Criterion, data: &Regression) -> Self {
        let nuisance_parameters = data.family.nuisance_parameters();
        Self { criterion, n: data.n, nuisance_parameters, per_column: 0.5 * criterion.per_parameter(data.n) }
    }

    /// How far so many columns lower a log weight. Infinite where the criterion is undefined.
    #[inline]
    pub fn penalty(&self, columns: usize) -> f64 {
        0.5 * self.criterion.cost((columns + self.nuisance_parameters) as f64, self.n, 2.0 * self.per_column)
    }

    /// Minus half the score.
    #[inline]
    pub fn support(&self, loglik: f64, columns: usize) -> f64 {
        -0.5 * self.criterion.misfit(loglik) - self.penalty(columns)
    }

    /// The log weight of a likelihood with the penalty and prior of the terms at these depths.
    #[inline]
    pub fn log_weight(&self, loglik: f64, space: &Space, depths: &[usize]) -> f64 {
        let (mut columns, mut log_prior) = (space.kept.len(), 0.0);
        for &depth in depths {
            columns += space.terms[depth].columns.len();
            log_prior += space.terms[depth].log_odds;
        }
        self.support(loglik, columns) + log_prior
    }

    /// Whether so many columns leave a dispersion to be estimated from too few rows for AICc to be defined.
    pub fn is_saturated(&self, columns: usize) -> bool {
        self.nuisance_parameters > 0 && self.n <= (columns + self.nuisance_parameters + 1) as f64
    }

    /// What every covariance is multiplied by.
    pub fn inflation(&self) -> f64 {
        self.criterion.c_hat.unwrap_or(1.0)
    }
}
