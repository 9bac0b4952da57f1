//! How long a pruned walk will take, by stratified sampling of its tree (Knuth 1975; Chen 1992).
//!
//! The tree is descended a level at a time. When a level has too many nodes, an evenly spaced few stand for them all.

use super::cost::walk_cost;
use super::enumerate::{Enumeration, LEAST_SHARD_SIZE, MOST_SHARDS};
use super::order::n_lane_terms;
use crate::error::Result;
use crate::model::linear::subtree::LANE_TERMS;
use crate::space::{Counter, Cursor};
use crate::threads::Job;

/// The nodes that stand for a level.
const WIDTH: usize = 48;
/// A first forecast has so few nodes, and settles the matter if it is so many times too long. It is unbiased, so by
/// Markov's inequality it is that far too high at most once in so many problems.
const FIRST_WIDTH: usize = 4;
const FAR_TOO_LONG: f64 = 1e4;
/// The fractional parts of its multiples keep the spacing out of step with the tree's own pattern.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

impl Enumeration {
    /// Lowers the cost to the forecast, and spends the shards on what pruning leaves.
    pub fn allow_for_pruning(&mut self, enough: f64, job: &Job) -> Result<()> {
        if self.pruning.is_some() {
            let far_too_long = FAR_TOO_LONG * enough;
            let first =
                if self.cost > far_too_long { self.forecast(FIRST_WIDTH, far_too_long, job)? } else { 0.0 };
            self.cost =
                self.cost.min(if first > far_too_long { first } else { self.forecast(WIDTH, enough, job)? });
            if self.cost <= enough {
                self.shards = self.split(LEAST_SHARD_SIZE, MOST_SHARDS, true, job)?;
            }
        }
        Ok(())
    }

    /// In nanoseconds. It stops early with some figure that is above `enough`.
    fn forecast(&self, width: usize, enough: f64, job: &Job) -> Result<f64> {
        let (problem, space) = (&*self.problem, &self.problem.space);
        let (mut walk, mut cursor, mut counter) =
            (self.walk(self.pruning.as_ref(), job), Cursor::new(space), Counter::default());
        let lane_terms = n_lane_terms(space, &problem.collinearity, problem.scorer.per_column);
        let is_on_lanes = problem.model.takes_subtrees() && lane_terms >= *LANE_TERMS.start();
        // Below this, a subtree is taken whole.
        let last_terms = if is_on_lanes { lane_terms.min(*LANE_TERMS.end()) } else { 2 };
        let (mut paths, mut copies, mut cost) = (vec![Vec::new()], 1.0, 0.0);
        while !paths.is_empty() && cost <= enough {
            let mut below = Vec::new();
            for path in paths {
                job.check()?;
                cursor.rewind(0);
                if !cursor.follow(&path) {
                    continue;
                }
                cost += copies * problem.model_cost();
                if walk.prunes(&cursor) {
                    continue;
                } else if cursor.is_leaf() || cursor.n_open() <= last_terms {
                    cost += copies
                        * problem.slowdown()
                        * walk_cost(&*problem.model, space, counter.count(&mut cursor)?, lane_terms);
                } else {
                    below.extend([true, false].map(|include| [&path[..], &[include]].concat()));
                }
            }
            let (count, step) = (below.len(), (below.len() as f64 / width as f64).max(1.0));
            let place = |i: usize| {
                ((i as f64 + ((i + below[0].len()) as f64 * GOLDEN_RATIO).fract()) * step) as usize
            };
            paths = (0..count.min(width)).map(|i| below[place(i).min(count - 1)].clone()).collect();
            copies *= step;
        }
        Ok(cost)
    }
}
