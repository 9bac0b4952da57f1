//! The main figures of many averages at once. An *item* is what one average is of: a response, a group or a data set.
//!
//! Only *ordinary* items get them: those whose candidates all have a finite maximum, in an exact search. Any other
//! needs a warning or an error, and is left to the caller's own single average.

mod each;
mod figures;
mod projection;
mod responses;

pub use each::{average_each, average_groups};
pub use figures::Figures;
pub use projection::Responses;
pub use responses::SharedDesign;
