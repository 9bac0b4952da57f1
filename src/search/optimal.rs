//! Weights for linear models that minimise an estimate of the average's squared error.
//!
//! With residuals e_m, leverages h_m, p_m columns and the largest model's variance s^2, the criteria are
//!
//! ```text
//! Mallows (Hansen 2007)                 |sum w_m e_m|^2 + 2 s^2 sum w_m p_m
//! jackknife (Hansen and Racine 2012)    |sum w_m e_m / (1 - h_m)|^2
//! ```
//!
//! Both have the form |sum w_m v_m|^2 + c . w, which `least_norm_minimiser` minimises over w >= 0 with sum 1.

use super::enumerate::Enumeration;
use super::interface::Search;
use super::weighted_list::{Unscored, WeightedList};
use crate::accumulate::{Batch, Needs, Scored, Sink, Weighted};
use crate::error::{Error, Result};
use crate::linalg::{add_scaled, dot, least_norm_minimiser};
use crate::model::linear::residuals::Residuals;
use crate::model::{Data, Design, Skip};
use crate::space::Space;
use crate::threads::Job;

#[derive(Clone, Copy, PartialEq)]
pub enum Optimal {
    Mallows,
    Jackknife,
}

/// Collects each model's vector v_m: its residuals, or its leave-one-out residuals.
struct ResidualSink<'a> {
    design: &'a Design,
    /// For the jackknife, with the root of each row's frequency.
    by_row: Option<(Residuals, Vec<f64>)>,
    vectors: Vec<f64>,
    /// Each model's depths and log-likelihood.
    models: Vec<(Vec<usize>, f64)>,
    unscored: Vec<Unscored>,
}

impl Sink for ResidualSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Fits
    }

    fn add(&mut self, model: &Scored) {
        let (p, reduced) = (self.design.n_columns, &self.design.reduced);
        let start = self.vectors.len();
        match &self.by_row {
            Some((by_row, roots)) => {
                let left_out = |((residual, one_less_leverage), root): ((f64, Option<f64>), &f64)| {
                    residual / one_less_leverage.unwrap_or(f64::NAN) * root
                };
                self.vectors.extend(by_row.of(model.columns, &model.fit).zip(roots).map(left_out));
            }
            // The residuals of the design's few rows have the same inner products as those of the data.
            None => {
                self.vectors.extend_from_slice(reduced.column(p));
                let residuals = &mut self.vectors[start..];
                for (&column, value) in model.columns.iter().zip(model.fit.params) {
                    add_scaled(residuals, -value, reduced.column(column));
                }
                residuals.iter_mut().for_each(|residual| *residual /= self.design.scaling.scale[p]);
            }
        }
        if self.vectors[start..].iter().any(|residual| residual.is_nan()) {
            self.vectors.truncate(start);
            return self.skip(model.space, model.depths, Skip::NoDegreesOfFreedom, 1.0);
        }
        self.models.push((model.depths.to_vec(), model.fit.loglik));
    }

    fn skip(&mut self, _: &Space, depths: &[usize], reason: Skip, count: f64) {
        self.unscored.push((depths.to_vec(), reason, count));
    }
}

impl Optimal {
    pub fn weigh(self, candidates: &Enumeration, data: &Data, job: &Job) -> Result<WeightedList> {
        let problem = candidates.problem();
        let (space, design) = (&problem.space, problem.model.design());
        let roots = (0..data.n_rows()).map(|i| data.response(i).frequency.sqrt());
        let by_row = (self == Self::Jackknife).then(|| (Residuals::new(data, design), roots.collect()));
        let mut sink = ResidualSink { design, by_row, vectors: vec![], models: vec![], unscored: vec![] };
        (0..candidates.n_shards()).try_for_each(|shard| candidates.visit(shard, &mut sink, job))?;
        let ResidualSink { vectors, models, unscored, .. } = sink;

        let variance = if self == Self::Mallows { largest_variance(candidates, job)? } else { 0.0 };
        let linear: Vec<f64> =
            models.iter().map(|(depths, _)| 2.0 * variance * space.width_at(depths) as f64).collect();
        let weights = if models.is_empty() {
            vec![]
        } else {
            least_norm_minimiser(&vectors, models.len(), &linear, job)?
        };
        let vectors = vectors.chunks((vectors.len() / models.len().max(1)).max(1));
        let scores: Vec<f64> =
            vectors.zip(&linear).map(|(vector, linear)| dot(vector, vector) + linear).collect();

        let mut order: Vec<usize> = (0..models.len()).collect();
        order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]).then(scores[a].total_cmp(&scores[b])));
        let mut ranking = Batch { n_terms: space.terms.len(), ..Batch::default() };
        for &m in &order {
            let (depths, loglik) = &models[m];
            ranking.push_ranked(&problem.scorer, space, depths, *loglik, weights[m].ln());
        }
        ranking.score = order.iter().map(|&m| scores[m]).collect();
        let weighted = models.into_iter().zip(weights).filter(|(_, weight)| *weight > 0.0);
        let weighted = weighted.map(|((depths, _), weight)| Weighted { depths, log_weight: weight.ln() });
        let mut listing = WeightedList::new(problem.clone(), weighted.collect(), true);
        (listing.ranking, listing.unscored) = (ranking, unscored);
        Ok(listing)
    }
}

fn largest_variance(candidates: &Enumeration, job: &Job) -> Result<f64> {
    let problem = candidates.problem();
    let columns = problem.space.all_columns();
    let mut fitter = problem.fitters.fitter(columns.len(), job);
    let fit = fitter.fit(&columns).map_err(|reason| {
        let reason = reason.describe();
        Error::Refused(format!(
            "Mallows weights need the variance from the largest model, which {reason}: use \"jackknife\""
        ))
    })?;
    Ok(fit.scale() * problem.model.layout().response_unit.powi(2))
}
