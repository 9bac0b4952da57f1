//! Many averages of any kind of model, with a search for each.

use super::figures::{Dispersion, Figures};
use crate::error::{Error, Result};
use crate::linalg::dot;
use crate::model::{self, Data};
use crate::search::{self, Settings};
use crate::space::Space;
use crate::threads::Job;

/// Past this, rounding would decide the weights.
const LARGEST_LOG_WEIGHT: f64 = 1e13;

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

/// None unless the item is ordinary.
fn average(data: &Data, space: &Space, settings: Settings, job: &Job) -> Result<Option<Figures>> {
    let search = search::plan(model::build(data, job)?, Some(data), space, settings, job)?;
    if !search.is_exact() {
        return Ok(None);
    }
    let (problem, tally) = (search.problem(), search.average(0..search.n_shards(), job, &|| ())?);
    let (moments, layout, p) = (&tally.moments, problem.model.layout(), space.n_columns);
    let is_ordinary = tally.skipped.is_empty()
        && !tally.is_separated()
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
