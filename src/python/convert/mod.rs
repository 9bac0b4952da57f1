//! What every binding needs to cross between Python and Rust.

mod arrays;
mod batch;
mod bytes;
mod criterion;
mod data;
mod errors;
mod run;
mod settings;

pub use arrays::{In, Out, Vector, fill, optional, shaped, sized, slice};
pub use batch::batch_fields;
pub use bytes::{packed, unpacked};
pub use criterion::NamedCriterion;
pub use data::Data;
pub use errors::{BadScores, PerfectFit, TooLong, ensure, known, refuse_with};
pub use run::run;
pub use settings::Settings;
