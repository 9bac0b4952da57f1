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
    /// Of the item that is most clearly overdispersed, where that has a meaning.
    pub dispersion: Option<Dispersion>,
}

/// Some items' rows of `Figures`.
struct FigureRows<'a> {
    params: &'a mut [f64],
    se: &'a mut [f64],
    importance: &'a mut [f64],
    best: &'a mut [bool],
    nobs: &'a mut [f64],
    df: &'a mut [f64],
}

/// Of one item's largest model.
pub struct Dispersion {
    pub item: usize,
    pub pearson: f64,
    pub df: f64,
    pub params: Vec<f64>,
}

impl Dispersion {
    /// About how many standard errors it is above 1, up to a constant factor.
    pub fn excess(&self) -> f64 {
        (self.pearson - 1.0) * self.df.sqrt()
    }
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
            dispersion: None,
        }
    }

    /// Its rows, `size` at a time.
    fn split(&mut self, size: usize) -> impl Iterator<Item = FigureRows<'_>> {
        let items = self.nobs.len().max(1);
        let (p, q) = (self.params.len() / items, self.best.len() / items);
        let (mut params, mut se) = (&mut self.params[..], &mut self.se[..]);
        let (mut importance, mut best) = (&mut self.importance[..], &mut self.best[..]);
        self.nobs.chunks_mut(size).zip(self.df.chunks_mut(size)).map_while(move |(nobs, df)| {
            Some(FigureRows {
                params: params.split_off_mut(..nobs.len() * p)?,
                se: se.split_off_mut(..nobs.len() * p)?,
                importance: importance.split_off_mut(..nobs.len() * q)?,
                best: best.split_off_mut(..nobs.len() * q)?,
                nobs,
                df,
            })
        })
    }

    fn joined(mut parts: Vec<Self>) -> Self {
        let (mut dispersion, mut first) = (None::<Dispersion>, 0);
        for part in &mut parts {
            if let Some(own) = part.dispersion.take()
                && dispersion.as_ref().is_none_or(|most| own.excess() > most.excess())
            {
                dispersion = Some(Dispersion { item: first + own.item, ..own });
            }
            first += part.nobs.len();
        }
        fn join<T: Copy>(parts: &[Figures], field: fn(&Figures) -> &[T]) -> Vec<T> {
            parts.iter().map(field).collect::<Vec<_>>().concat()
        }
        Self {
            params: join(&parts, |part| &part.params),
            se: join(&parts, |part| &part.se),
            importance: join(&parts, |part| &part.importance),
            best: join(&parts, |part| &part.best),
            nobs: join(&parts, |part| &part.nobs),
            df: join(&parts, |part| &part.df),
            dispersion,
        }
    }
}

/// Each item has data of its own.
pub fn average_each(items: &[Data], space: &Space, settings: Settings, job: &Job) -> Result<Figures> {
    job.map(items.iter(), |_, data| figures_of(data, space, settings, job)).map(Figures::joined)
}

/// Each item has some of the rows of a GLM's `data`.
pub fn average_groups(
    data: &Data,
    groups: &[&[usize]],
    space: &Space,
    settings: Settings,
    job: &Job,
) -> Result<Figures> {
    let proportion = |&row: &usize| data.y[row] / data.response(row).trials;
    let figures = |_, rows: &&[usize]| {
        // The caller checked the response as a whole, but one group's may be constant.
        match rows.iter().all(|row| proportion(row) == proportion(&rows[0])) {
            true => Ok(Figures::unknown(1, space)),
            false => figures_of(&data.take(rows), space, settings, job),
        }
    };
    job.map(groups.iter(), figures).map(Figures::joined)
}

fn figures_of(data: &Data, space: &Space, settings: Settings, job: &Job) -> Result<Figures> {
    match average(data, space, settings, job) {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        found => Ok(found.ok().flatten().unwrap_or_else(|| Figures::unknown(1, space))),
    }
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
    }
    if problem.model.is_table()
        && problem.scorer.criterion.c_hat.is_none()
        && let (Some((pearson, df)), Ok(largest)) = (problem.pearson_dispersion(job), problem.largest(job))
    {
        let mut params = largest.fit.params.to_vec();
        layout.to_user(&mut params);
        figures.dispersion = Some(Dispersion { item: 0, pearson, df, params });
    }
    Ok(Some(figures))
}
