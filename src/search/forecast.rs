//! How long a pruned walk will take, by stratified sampling of its tree (Knuth 1975; Chen 1992).
//!
//! The tree is descended a level at a time. When a level has too many nodes, an evenly spaced few stand for them all.

use super::cost::walk_cost;
use super::enumerate::{Enumeration, LEAST_SHARD_SIZE, MOST_SHARDS};
use super::order::n_lane_terms;
use super::systematic::evenly_spread;
use crate::error::Result;
use crate::model::linear::subtree::LANE_TERMS;
use crate::space::{Counter, Cursor};
use crate::threads::Job;

/// The nodes that stand for a level.
const WIDTH: usize = 48;
/// The same in a first, rough forecast.
const FIRST_WIDTH: usize = 4;
/// That one settles the matter if it is so many times too long. It is unbiased, so by Markov's inequality it is that far
/// too high in at most one of so many problems.
const FAR_TOO_LONG: f64 = 1e4;
/// A subtree with so few open terms is counted, and not descended.
const FEW_TERMS: usize = 2;

impl Enumeration {
    /// Lowers the cost to the forecast. If that is within `limit`, splits what pruning leaves into new shards.
    pub fn allow_for_pruning(&mut self, limit: f64, job: &Job) -> Result<()> {
        if self.pruning.is_some() {
            let far_too_long = FAR_TOO_LONG * limit;
            let first =
                if self.cost > far_too_long { self.forecast(FIRST_WIDTH, far_too_long, job)? } else { 0.0 };
            self.cost =
                self.cost.min(if first > far_too_long { first } else { self.forecast(WIDTH, limit, job)? });
            if self.cost <= limit {
                self.shards = self.split(LEAST_SHARD_SIZE, MOST_SHARDS, true, job)?;
            }
        }
        Ok(())
    }

    /// In nanoseconds. It stops early with some figure that is above `limit`.
    fn forecast(&self, width: usize, limit: f64, job: &Job) -> Result<f64> {
        let (problem, space) = (&*self.problem, &self.problem.space);
        let (mut walk, mut cursor, mut counter) =
            (self.walk(self.pruning.as_ref(), job), Cursor::new(space), Counter::default());
        let lane_terms = n_lane_terms(space, &problem.collinearity, problem.scorer.per_column);
        let is_on_lanes = problem.model.takes_subtrees() && lane_terms >= *LANE_TERMS.start();
        // Below this, a subtree is taken whole.
        let last_terms = if is_on_lanes { lane_terms.min(*LANE_TERMS.end()) } else { FEW_TERMS };
        // Each path stands for `copies` nodes of its level.
        let (mut paths, mut copies, mut cost) = (vec![Vec::new()], 1.0, 0.0);
        while !paths.is_empty() && cost <= limit {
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
            // An uneven spacing stays out of step with the tree's own pattern.
            let place = |i: usize| ((i as f64 + evenly_spread(i + below[0].len())) * step) as usize;
            paths = (0..count.min(width)).map(|i| below[place(i).min(count - 1)].clone()).collect();
            copies *= step;
        }
        Ok(cost)
    }
}
