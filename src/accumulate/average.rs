//! The sink for a model average. It adds each fit to a `Tally`.

use super::sink::{Needs, Scored, Sink};
use super::tally::{DOWN, Tally, UP};
use crate::model::{Layout, Model, PooledMoments, Sandwich, Separation, Skip};
use crate::space::Space;

pub struct AverageSink<'a> {
    model: &'a dyn Model,
    c_hat: f64,
    sandwich: Option<&'a Sandwich>,
    covariance: Vec<f64>,
    pub tally: Tally,
    /// The depths of each model that did not converge.
    pub unconverged: Vec<Vec<usize>>,
}

impl<'a> AverageSink<'a> {
    pub fn new(model: &'a dyn Model, c_hat: f64, sandwich: Option<&'a Sandwich>) -> Self {
        let tally = Tally::new(model.layout().n_coefficients());
        Self { model, c_hat, sandwich, covariance: Vec::new(), tally, unconverged: Vec::new() }
    }

    /// Records which estimates of a separated model are infinite, and with which signs.
    fn add_divergence(&mut self, scored: &Scored, layout: &Layout) {
        let separation =
            || Some(Separation::new(&self.model.separable()?, scored.columns, scored.fit.flat()));
        let mut known = None;
        for column in scored.divergent(layout) {
            let signs = &mut self.tally.divergence[column];
            if *signs != UP | DOWN {
                let row = layout.working_row(column);
                let sign = known.get_or_insert_with(separation).as_mut().map(|cone| cone.sign(|j| row[j]));
                *signs |= match sign {
                    Some(1.0) => UP,
                    Some(-1.0) => DOWN,
                    _ => UP | DOWN,
                };
            }
        }
    }
}

impl Sink for AverageSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Moments
    }

    fn add(&mut self, model: &Scored) {
        match self.sandwich.map(|sandwich| sandwich.factor(model.columns, &model.fit)) {
            Some(factor) => model.fit.with_factor(&factor).covariance_into(1.0, &mut self.covariance),
            None => model.fit.covariance_into(self.c_hat, &mut self.covariance),
        }
        self.tally.moments.add_model(model.log_weight, model.columns, model.fit.params, &self.covariance);
        self.tally.update_best(model.log_weight, || model.space.ids(model.depths));
        self.tally.n_on_edge += f64::from(model.fit.is_on_edge);
        if !model.fit.unbounded.is_empty() {
            self.add_divergence(model, self.model.layout());
        }
    }

    fn add_mixture(&mut self, space: &Space, models: &PooledMoments) {
        let PooledMoments { log_weight, columns, mean, covariance, shares, best } = models;
        self.tally.moments.add_mixture(*log_weight, columns, mean, covariance, shares);
        self.tally.update_best(best.0, || space.ids(&best.1));
    }

    fn skip(&mut self, space: &Space, depths: &[usize], reason: Skip, count: f64) {
        self.tally.skipped.add(reason, count, &space.ids(depths));
        if reason == Skip::NotConverged {
            self.unconverged.push(depths.to_vec());
        }
    }
}
