//! The core of `akaike`: it fits, weighs and averages the submodels of a regression.
//!
//! Each module imports only those below it.
//!
//! | module | job |
//! |---|---|
//! | `python` | the bindings, and the only use of PyO3 |
//! | [`resample`] | bootstrap replicates |
//! | [`many`] | an average for each of many responses or groups |
//! | [`outside`] | likelihood, rank and separation of models that were fitted elsewhere |
//! | [`search`] | which candidates are visited |
//! | [`accumulate`] | what is kept of them |
//! | [`model`] | how one is fitted |
//! | [`scorer`] | the log weight of a fit |
//! | [`space`] | which candidates there are |
//! | [`intervals`] | tail areas and standard errors, from each model's own estimates |
//! | [`arrays`] | weights and averages of the caller's own fits |
//! | [`family`], [`criterion`] | GLM families and information criteria |
//! | `linalg`, `simd`, [`threads`], [`error`] | arithmetic and plumbing |
//!
//! A few words recur:
//!
//! - A *term* is a group of columns that enter a model together, and a *candidate* is an allowed set of
//!   terms.
//! - A term's *id* is its place as the user wrote it, and its *depth* is its place in the tree of candidates.
//! - A *walk* goes down the tree of candidates, and a *shard* is a subtree that can be walked apart.
//! - A *sink* receives the fits of a walk, and keeps a summary of them.
//! - *Working* coordinates are centred and scaled; the *user's* are those of the data.
//! - A *full* average counts an absent coefficient as zero. A *scaled* one is over the models that contain
//!   it.
//! - A *cost* is a rough running time on one core, in nanoseconds. It decides on threads, shards and methods.
//! - A *packed* matrix is an upper triangle, stored column by column.
//! - *Lanes* are the slots of a SIMD vector. They hold rows, or independent problems of one shape.

pub mod accumulate;
pub mod arrays;
pub mod criterion;
pub mod error;
pub mod family;
pub mod intervals;
mod linalg;
pub mod many;
pub mod model;
pub mod outside;
#[cfg(feature = "python")]
mod python;
pub mod resample;
pub mod scorer;
pub mod search;
mod simd;
pub mod space;
pub mod threads;
