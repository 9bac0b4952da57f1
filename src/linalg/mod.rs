//! Linear algebra for the small matrices of one model, and for long columns of data.
//!
//! Triangular and symmetric matrices are packed: column `j` of an upper one holds its first `j + 1` entries.

mod columns;
mod cone;
mod inverse;
mod products;
mod simplex;
mod small;
mod vectors;

pub use columns::{Columns, PADDING, block_rows};
pub use cone::Cone;
pub use inverse::InverseFactor;
pub use products::{BLOCK, CHUNK, Products, cross_product};
pub use simplex::least_norm_minimiser;
pub use small::*;
pub use vectors::*;
