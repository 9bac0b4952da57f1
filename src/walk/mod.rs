//! Fits the candidates of a regression while walking their tree.

mod glm;
pub mod linear;
mod regression;
mod scorer;
mod search;
mod sinks;
mod subset_qr;
#[cfg(test)]
mod tests;
mod tree;

pub use glm::{Dispersion, largest_dispersion, limit_signs};
pub use regression::{Regression, Sample};
pub use scorer::Scorer;
pub use search::Search;
pub use sinks::{Batch, Tally};
pub use subset_qr::SubsetQr;

use crate::accumulate::Moments;
use crate::linalg::{add_scaled, packed_column, triangle};
use crate::space::Cursor;

/// Why a candidate has no score.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skip {
    RankDeficient,
    NoDegreesOfFreedom,
    /// No coefficients keep every mean in the family's range.
    OutOfRange,
    NotConverged,
    /// Ends the walk: such a model would take all the weight, by an amount that rounding decides.
    PerfectFit,
}

/// One model's fit in working coordinates, in the order of its columns.
pub struct Fit<'a> {
    pub loglik: f64,
    pub params: &'a [f64],
    /// A packed upper triangle F. The covariance is `dispersion` F F', less the `unbounded` columns.
    pub factor: &'a [f64],
    pub dispersion: f64,
    /// Under separation, the columns of `factor` along which the likelihood is flat.
    pub unbounded: &'a [usize],
    /// Whether some fitted means are at the end of their range.
    pub is_on_edge: bool,
}

impl Fit<'_> {
    /// The directions that add variance.
    pub fn bounded(&self) -> impl Iterator<Item = &[f64]> {
        let bounded = (0..self.params.len()).filter(|j| !self.unbounded.contains(j));
        bounded.map(|j| packed_column(self.factor, j))
    }

    /// The directions along which the likelihood is flat.
    pub fn flat(&self) -> impl Iterator<Item = &[f64]> {
        self.unbounded.iter().map(|&j| packed_column(self.factor, j))
    }

    /// The packed covariance, times `inflation`.
    pub fn covariance_into(&self, inflation: f64, covariance: &mut Vec<f64>) {
        covariance.clear();
        covariance.resize(triangle(self.params.len()), 0.0);
        for direction in self.bounded() {
            for (i, value) in direction.iter().enumerate() {
                let row = &mut covariance[triangle(i)..][..=i];
                add_scaled(row, inflation * self.dispersion * value, direction);
            }
        }
    }
}

/// A source of fitted models. It is fastest when asked in the order of a walk.
trait Fitter {
    fn fit(&mut self, columns: &[usize]) -> Result<Fit<'_>, Skip>;

    /// Fails if every model with these columns would.
    fn screen(&mut self, columns: &[usize]) -> Result<(), Skip>;

    /// Whether `add_subtree` is worth trying here.
    fn wants_subtree(&self, _: &Cursor) -> bool {
        false
    }

    /// Adds all the models below `cursor` at once, if it can, and returns the best one's log weight
    /// and depths. The model with every open term has just been fitted.
    fn add_subtree(&mut self, _: &Cursor, _: &Scorer, _: &mut Moments) -> Option<(f64, Vec<usize>)> {
        None
    }
}
