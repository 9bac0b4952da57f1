//! Which candidates are visited.
//!
//! A `Search` feeds any model's fits to any sink, a shard at a time. Shards depend on the problem alone and
//! merge in a fixed order, so results are the same on any number of threads or processes.

mod choose;
mod cost;
mod enumerate;
mod forecast;
mod greedy;
mod interface;
mod optimal;
mod order;
mod problem;
mod prune;
pub mod sample;
mod settings;
mod systematic;
#[cfg(test)]
mod tests;
mod walk;
mod weighted_list;

pub use choose::{as_sampler, plan, rescored, restricted, root_sample};
pub use cost::walk_cost;
pub use interface::Search;
pub use optimal::Optimal;
pub use problem::Problem;
pub use settings::{LEAST_LANE_LOG_WEIGHT, Method, Settings};
