//! The candidate space: which sets of terms are models.

mod count;
mod cursor;
mod list;
mod shards;
mod tree;

pub use count::{Counter, subsets};
pub use cursor::Cursor;
pub use shards::Shard;
pub use tree::{Rules, Space, Term};
