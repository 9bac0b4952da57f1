//! How one candidate is fitted.
//!
//! A `Model` is one kind of regression on one data set. A search asks it for `Fitters`, and gives each thread a
//! `Fitter`, which turns a list of columns into a `Fit`. A search never asks which kind it has.
//!
//! # Adding a model
//!
//! A model that is fitted by iteration implements `Model`, `warm::Iterative` and `warm::Solver`, and its solver
//! hands a `newton::Objective` to `newton::maximise`. Rank, warm starts, collinear columns and the signs of
//! infinite estimates then come from the files here. `cox/` is a whole example: start at its `mod.rs` and
//! `solver.rs`. Then add the model to `Kind`, to `Kind::named` and to `build`.

mod collinearity;
mod combinations;
mod cox;
mod data;
mod design;
mod fit;
mod glm;
mod interface;
mod kind;
mod layout;
pub mod linear;
mod maxima;
mod mixed;
mod newton;
mod quadratic;
mod sandwich;
mod separation;
mod solution;
mod subset_qr;
mod warm;

use std::sync::Arc;

pub use collinearity::Collinearity;
pub use combinations::{Combinations, Detail};
pub use data::{Data, Values};
pub use design::Design;
pub use fit::{Fit, PooledMoments, Skip};
pub use interface::{Estimate, Fitter, Fitters, Model, Plan, Restricted, Truth};
pub use kind::Kind;
pub use layout::Layout;
pub use mixed::has_random_terms;
pub use quadratic::Quadratic;
pub use sandwich::{Covariance, RowScores, Sandwich};
pub use separation::{Contrast, Separable, Separation, flat_product, separating_direction};

use crate::error::Result;
use crate::threads::Job;

/// The model that `data` calls for, ready to fit any of its candidates.
pub fn build(data: &Data, job: &Job) -> Result<Arc<dyn Model>> {
    Ok(match data.kind {
        Kind::Glm(family) if has_random_terms(data) => mixed::build(data, family, job)?,
        Kind::Glm(family) if family.is_linear() => Arc::new(linear::Linear::new(data, job)?),
        Kind::Glm(family) => Arc::new(glm::Glm::new(data, family, job)?),
        Kind::Cox => Arc::new(cox::Cox::new(data, job)?),
    })
}
