//! The main figures of many averages at once.
//!
//! Only *ordinary* items get them: those whose candidates all have a finite maximum, in an exact search. Any other
//! needs a warning or an error, and is left to the caller's own single average.

mod responses;

pub use responses::{Responses, SharedDesign};

use crate::error::{Error, Result};
use crate::linalg::dot;
use crate::model::{self, Data};
use crate::search::{self, Settings};
use crate::space::Space;
use crate::threads::Job;

/// Past this, rounding would decide the weights.
const LARGEST_LOG_WEIGHT: f64 = 1e13;

/// Has a row for each item.
#[derive(Default)]
pub struct Figures {
    /// By the user's coefficient.
    pub params: Vec<f64>,
    pub se: Vec<f64>,
    /// By term id.
    pub importance: Vec<f64>,
    pub best: Vec<bool>,
    /// NaN unless the item is ordinary.
    pub nobs: Vec<f64>,
    /// The residual degrees of freedom, if there is only one candidate.
    pub df: Vec<f64>,
    /// How far Pearson's dispersion is above 1, times the root of its degrees of freedom, where that has a meaning.
    pub excess: Vec<f64>,
}

impl Figures {
    /// With no item ordinary.
    pub fn unknown(items: usize, space: &Space) -> Self {
        let (p, q, nan) = (space.n_columns, space.terms.len(), |width: usize| vec![f64::NAN; items * width]);
        Self {
            params: nan(p),
            se: nan(p),
            importance: nan(q),
            best: vec![false; items * q],
            nobs: nan(1),
            df: nan(1),
            excess: nan(1),
        }
    }

    fn joined(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.params.extend(part.params);
            all.se.extend(part.se);
            all.importance.extend(part.importance);
            all.best.extend(part.best);
            all.nobs.extend(part.nobs);
            all.df.extend(part.df);
            all.excess.extend(part.excess);
        }
        all
    }
}

/// Each item has data of its own.
pub fn average_each(items: &[Data], space: &Space, settings: Settings, job: &Job) -> Result<Figures> {
    let figures = |_, data| match average(data, space, settings, job) {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        found => Ok(found.ok().flatten().unwrap_or_else(|| Figures::unknown(1, space))),
    };
    job.map(items.iter(), figures).map(Figures::joined)
}

fn average(data: &Data, space: &Space, settings: Settings, job: &Job) -> Result<Option<Figures>> {
    let search = search::plan(model::build(data, job)?, Some(data), space, settings, job)?;
    if !search.is_exact() {
        return Ok(None);
    }
    let (problem, tally) = (search.problem(), search.average(0..search.n_shards(), job, &|| ())?);
    let (moments, layout, p) = (&tally.moments, problem.model.layout(), space.n_columns);
    let is_ordinary = tally.skipped.0.iter().all(|skipped| skipped.0 == 0.0)
        && tally.divergence.iter().all(|&signs| signs == 0)
        && tally.n_on_edge == 0.0
        && moments.log_total().abs() < LARGEST_LOG_WEIGHT
        && !problem.is_saturated(&tally);
    if !is_ordinary {
        return Ok(None);
    }

    let (mut figures, covariance) = (Figures::unknown(1, space), moments.covariance());
    figures.params = moments.mean();
    layout.to_user(&mut figures.params);
    (0..p).for_each(|j| figures.se[j] = covariance[j * p + j].abs().sqrt() * layout.unit[j]);
    if let Some(ones) = layout.intercept {
        let row = layout.working_row(ones);
        figures.se[ones] = covariance
            .chunks_exact(p)
            .zip(&row)
            .map(|(own, entry)| entry * dot(own, &row))
            .sum::<f64>()
            .sqrt();
    }
    space
        .terms
        .iter()
        .for_each(|term| figures.importance[term.id] = moments.log_importance(term.columns.start).exp());
    tally.best.1.iter().for_each(|&id| figures.best[id] = true);
    figures.nobs[0] = problem.model.nobs();
    if space.terms.is_empty() {
        figures.df[0] = problem.largest(job).map_or(f64::NAN, |largest| largest.fit.df_resid[0]);
    } else if problem.model.is_table() && problem.scorer.criterion.c_hat.is_none() {
        figures.excess[0] =
            problem.pearson_dispersion(job).map_or(f64::NAN, |(pearson, df)| (pearson - 1.0) * df.sqrt());
    }
    Ok(Some(figures))
}
