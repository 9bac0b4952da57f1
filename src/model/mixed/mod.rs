//! Mixed models, by maximum likelihood.
//!
//! The linear predictor is X beta + Z Lambda u, where u is standard normal, and Lambda has a lower triangle for
//! each random term, the same in all its groups (Bates, Maechler, Bolker and Walker 2015). The entries of those
//! triangles, theta, are the auxiliary parameters. They are left unbounded: the likelihood depends on Lambda
//! Lambda' alone, so a variance of 0 is an ordinary stationary point.
//!
//! Random term t has the roles `group t` and, for its columns, `z t 0`, `z t 1` and so on. `Model::derive` gives the
//! residual variance or the negative binomial's alpha, each term's covariance matrix, and then for each term and
//! column its groups' conditional modes.
//!
//! | files | job |
//! |---|---|
//! | `theta`, `terms` | the random terms and their parameters |
//! | `envelope`, `structure`, `by_group`, `effects` | the sparse system for the random effects |
//! | `curvature`, `climb`, `starts` | maximise over theta |
//! | `cells`, `profiled`, `chebyshev`, `tabulated`, `linear` | linear mixed models |
//! | `grouped`, `one_intercept`, `laplace`, `canonical`, `generalised` | generalised ones |

mod by_group;
mod canonical;
mod cells;
mod chebyshev;
mod climb;
mod curvature;
mod effects;
mod envelope;
mod generalised;
mod grouped;
mod laplace;
mod linear;
mod one_intercept;
mod profiled;
mod starts;
mod structure;
mod tabulated;
mod terms;
#[cfg(test)]
mod tests;
mod theta;

use std::sync::Arc;

use super::{Data, Model};
use crate::error::Result;
use crate::family::Family;
use crate::threads::Job;

pub fn has_random_terms(data: &Data) -> bool {
    data.role("group 0").is_some()
}

pub fn build(data: &Data, family: Family, job: &Job) -> Result<Arc<dyn Model>> {
    Ok(match family.is_linear() {
        true => Arc::new(linear::LinearMixed::new(data, job)?),
        false => Arc::new(generalised::GeneralisedMixed::new(data, family, job)?),
    })
}
