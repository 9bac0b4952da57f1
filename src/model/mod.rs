//! How one candidate is fitted.
//!
//! A `Model` is one kind of regression on one data set. A search asks it for `Fitters`, and gives each thread a
//! `Fitter`, which turns a list of columns into a `Fit`. Nothing outside this folder knows the kinds apart.
//!
//! # Adding a model
//!
//! A model that is fitted by iteration implements `Model`, `warm::Iterative` and `warm::Solver`, and its solver
//! hands a `newton::Objective` to `newton::maximise`. Rank, warm starts, collinear columns and the signs of
//! infinite estimates then come from the files here. `cox/mod.rs` is a whole example. Add it to `Kind`.

mod collinearity;
mod combinations;
mod cox;
mod data;
mod design;
mod fit;
mod glm;
mod interface;
mod layout;
pub mod linear;
mod maxima;
mod mixed;
mod newton;
mod quadratic;
mod sandwich;
mod separation;
mod subset_qr;
mod warm;

use std::sync::Arc;

pub use collinearity::Collinearity;
pub use combinations::{Combinations, Detail};
pub use data::{Data, Kind, Values};
pub use design::Design;
pub use fit::{Fit, PooledMoments, Skip};
pub use glm::separating_direction;
pub use interface::{Estimate, Fitter, Fitters, Model, Plan, Restricted, Truth};
pub use layout::Layout;
pub use mixed::has_random_terms;
pub use quadratic::Quadratic;
pub use sandwich::{Covariance, RowScores, Sandwich};
pub use separation::{Contrast, Separable, Separation, flat_product};

use crate::error::Result;
use crate::threads::Job;

pub fn build(data: &Data, job: &Job) -> Result<Arc<dyn Model>> {
    Ok(match data.kind {
        Kind::Glm(family) if has_random_terms(data) => mixed::build(data, family, job)?,
        Kind::Glm(family) if family.is_linear() => Arc::new(linear::Linear::new(data, job)?),
        Kind::Glm(family) => Arc::new(glm::Glm::new(data, family, job)?),
        Kind::Cox => Arc::new(cox::Cox::new(data, job)?),
    })
}
