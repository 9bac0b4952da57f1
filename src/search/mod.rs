//! Which candidates are visited.
//!
//! A `Search` feeds any model's fits to any sink, a shard at a time. Shards depend on the problem alone and
//! merge in a fixed order, so results are the same on any number of threads or processes.

mod cost;
mod enumerate;
mod greedy;
mod interface;
mod optimal;
mod order;
mod problem;
mod prune;
mod systematic;
#[cfg(test)]
mod tests;
mod walk;
mod weighted_list;

use std::sync::Arc;

pub use cost::walk_cost;
pub use enumerate::Enumeration;
pub use interface::Search;
pub use optimal::Optimal;
pub use problem::Problem;

use crate::criterion::Criterion;
use crate::error::Result;
use crate::model::{Data, Model};
use crate::space::Space;
use crate::threads::Job;

/// How the candidates are to be weighted.
#[derive(Clone, Copy)]
pub struct Settings {
    pub criterion: Criterion,
    /// Whether `c_hat` is to be the largest model's Pearson dispersion.
    pub estimate_c_hat: bool,
    /// If given, these weights replace the criterion's.
    pub optimal: Option<Optimal>,
    pub prune: bool,
}

/// The search that these settings call for. `data` is the model's own, and only optimal weights need it.
pub fn plan(
    model: Arc<dyn Model>,
    data: Option<&Data>,
    space: &Space,
    settings: Settings,
    job: &Job,
) -> Result<Arc<dyn Search>> {
    let mut problem = Problem::new(model, space, settings.criterion, job)?;
    if settings.estimate_c_hat {
        problem = problem.with_estimated_c_hat(job)?;
    }
    let enumeration = Enumeration::new(Arc::new(problem), settings.prune && settings.optimal.is_none(), job)?;
    Ok(match settings.optimal.zip(data) {
        Some((optimal, data)) => Arc::new(optimal.weigh(&enumeration, data, job)?),
        None => Arc::new(enumeration),
    })
}
