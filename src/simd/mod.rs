//! Vector (SIMD) arithmetic, so that each loop is written once for every processor.
//!
//! A `Pack` holds several numbers, its *lanes*, and each operation acts on all of them at once. Anything that
//! touches a `Pack` must be inlined into `with_simd!`, or it loses the processor's features and runs many
//! times slower.

mod aligned;
mod dispatch;
mod math;
mod pack;

pub use aligned::Aligned;
pub use dispatch::level;
#[cfg(test)]
pub use dispatch::testing;
pub(crate) use dispatch::with_simd;
pub use fearless_simd::Simd;
pub use math::LIFT;
pub use pack::{Mask, Pack, WIDEST};
