//! Every candidate's maximum, for a likelihood that is not concave.
//!
//! Which maximum a fit finds depends on its starts, and one start must be the model's best submodel. So the
//! candidates are fitted once, smallest first, and every walk then returns to the same maxima.

use std::collections::HashMap;

use super::fit::Skip;
use super::solution::Solution;
use crate::error::Result;
use crate::space::Space;
use crate::threads::Job;

/// A maximum's coefficients and auxiliary parameters.
pub type Point = [Vec<f64>; 2];

/// More models would take too much memory, and are fitted from their own starts alone.
pub const MOST_MAXIMA: f64 = 262_144.0;
const MODELS_PER_TASK: usize = 4;

#[derive(Default)]
pub struct Maxima {
    by_columns: HashMap<Vec<usize>, Result<Point, Skip>>,
    /// The fitted models, highest first: a log-likelihood and the columns.
    ranked: Vec<(f64, Vec<usize>)>,
    /// The signature of each model in `ranked`.
    signatures: Vec<u64>,
}

/// A bit for each column, modulo 64. A submodel's signature has no bit that the model's lacks, which makes a
/// quick test.
fn signature(columns: &[usize]) -> u64 {
    columns.iter().fold(0, |bits, column| bits | 1 << (column % 64))
}

impl Maxima {
    /// `fit` gives the log-likelihoods and maxima of some models of one size, given those of the smaller
    /// ones.
    pub fn new(
        space: &Space,
        fit: impl Fn(&Self, &[Vec<usize>]) -> Vec<Result<(f64, Point), Skip>> + Sync,
        job: &Job,
    ) -> Result<Self> {
        let (mut maxima, mut models) = (Self::default(), space.models());
        models.sort_by_key(Vec::len);
        for level in models.chunk_by(|a, b| a.len() == b.len()) {
            let fits = job.map(level.chunks(MODELS_PER_TASK), |_, models| Ok(fit(&maxima, models)))?;
            for (columns, fit) in level.iter().zip(fits.into_iter().flatten()) {
                maxima.ranked.extend(fit.as_ref().map(|fit| (fit.0, columns.clone())));
                maxima.by_columns.insert(columns.clone(), fit.map(|fit| fit.1));
            }
            maxima.ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            maxima.signatures = maxima.ranked.iter().map(|model| signature(&model.1)).collect();
        }
        job.check().map(|()| maxima)
    }

    /// A candidate's maximum, or why it has none.
    pub fn get(&self, columns: &[usize]) -> Option<Result<Solution, Skip>> {
        let found = self.by_columns.get(columns)?.clone();
        Some(found.map(|[params, auxiliary]| Solution::at(params, auxiliary)))
    }

    /// The highest maximum of a candidate inside this model, as a point in the model's own coefficients.
    pub fn best_submodel(&self, columns: &[usize]) -> Option<Solution> {
        let outside = !signature(columns);
        let likely = self.signatures.iter().zip(&self.ranked).filter(|(bits, _)| **bits & outside == 0);
        let inner =
            likely.map(|(_, model)| &model.1).find(|inner| inner.iter().all(|j| columns.contains(j)))?;
        let point = self.get(inner)?.ok()?;
        let value = |column| inner.iter().position(|j| j == column).map_or(0.0, |place| point.params[place]);
        Some(Solution { params: columns.iter().map(value).collect(), ..point })
    }
}
