//! The forward selection that prepares pruning.
//!
//! Pruning needs a weight that some model reaches with each term (F in `prune`). Terms are tried twice over,
//! strongest first, and kept if they raise the weight. A poor F costs speed, never accuracy.

use super::order::strongest_first;
use super::problem::Problem;
use super::prune::{Bounds, Pruning};
use super::walk::Walk;
use crate::accumulate::{Needs, Scores, Sink};
use crate::error::Result;
use crate::space::{Cursor, Term};
use crate::threads::Job;

/// If the largest and smallest models' log-likelihoods differ by less, no subtree is as light as the rounding
/// unit, e^-37.
const LEAST_PRUNABLE_GAP: f64 = 40.0;

/// Keeps the log weight of the last model.
struct LastWeight(f64);

impl Sink for LastWeight {
    fn needs(&self) -> Needs {
        Needs::Scores
    }

    fn add_scores(&mut self, models: &Scores) {
        self.0 = models.log_weights[0];
    }
}

/// None if no subtree could be pruned.
pub fn plan_pruning(problem: &Problem, bounds: &Bounds, job: &Job) -> Result<Option<Pruning>> {
    let (Problem { space, scorer, collinearity, worst_vif, .. }, mut walk) =
        (problem, Walk::new(problem, bounds, None, job));
    let count = space.terms.len();
    let (mut best_by_term, mut cursor) = (vec![f64::NEG_INFINITY; count], Cursor::new(space));
    let mut weigh = |by_id: &[bool]| -> Result<f64> {
        let path: Vec<bool> = space.terms.iter().map(|term| by_id[term.id]).collect();
        let mut weight = LastWeight(f64::NEG_INFINITY);
        cursor.rewind(0);
        if cursor.follow(&path) {
            walk.leaf(&cursor.chosen, &mut weight)?;
            cursor.chosen.iter().for_each(|&depth| best_by_term[depth] = best_by_term[depth].max(weight.0));
        }
        Ok(weight.0)
    };
    let (mut current, largest) = (vec![false; count], weigh(&vec![true; count])?);
    let mut best = weigh(&current)?;
    let penalties = scorer.penalty(space.n_columns) - scorer.penalty(space.kept.len());
    if best.is_finite() && largest.is_finite() && largest + penalties - best < LEAST_PRUNABLE_GAP {
        return Ok(None);
    }
    let mut strongest: Vec<&Term> = space.terms.iter().collect();
    strongest.sort_by_cached_key(|term| strongest_first(term, &collinearity.partial_ss));
    for term in strongest.iter().chain(&strongest) {
        if !current[term.id] {
            let trial = space.rules.extended(&current, term.id);
            let weight = weigh(&trial)?;
            if weight > best {
                (current, best) = (trial, weight);
            }
        }
    }
    Ok(Some(Pruning::new(
        best_by_term.into_iter().fold(f64::INFINITY, f64::min),
        *worst_vif,
        scorer.n,
        count,
    )))
}
