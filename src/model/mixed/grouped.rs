//! What Laplace's approximation works on: a GLM whose rows are arranged by group, and its rows' derivatives.

use super::structure::Structure;
use crate::family::Family;
use crate::model::glm::Glm;
use crate::simd::Aligned;

pub struct GroupedGlm {
    pub family: Family,
    /// The GLM without the random effects. Its rows are the structure's, with no weight on the padding.
    pub fixed: Glm,
    pub structure: Structure,
    /// The negative binomial's alpha, over the square of its auxiliary parameter.
    pub alpha_unit: f64,
    /// Roughly, the information that all the rows have about eta.
    pub total_information: f64,
    /// Whether there is just one random intercept, under a canonical link. The Hessian then has a formula.
    pub has_one_intercept: bool,
    /// Whether this is a small binomial sample, whose climbs must not depend on the order of rows or terms.
    pub is_small_binomial: bool,
}

impl GroupedGlm {
    /// The negative binomial's alpha, whose parameter follows theta; 0 in other families.
    pub fn alpha(&self, auxiliary: &[f64]) -> f64 {
        auxiliary.get(self.structure.entries.len()).map_or(0.0, |root| self.alpha_unit * root * root)
    }
}

/// The derivatives of each row's log-likelihood by eta, times its weight.
pub struct RowFigures {
    pub scores: Aligned,
    pub information: Aligned,
    /// The first and, under a canonical link, second derivatives of the information by eta.
    pub slopes: Aligned,
    pub second_slopes: Aligned,
    /// The negative binomial's derivatives of the scores and of the information by alpha.
    pub by_alpha: [Aligned; 2],
}
