//! Response families and links, apart from any linear algebra.

mod counts;
mod distribution;
mod draw;
mod likelihood;
mod link;
mod rows;

pub use counts::CountTerms;
pub use distribution::{Distribution, Family, Response};
pub use likelihood::Constants;
pub use link::Link;
