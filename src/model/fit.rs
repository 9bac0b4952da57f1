//! What fitting gives.

use crate::linalg::{add_combination, add_scaled, packed_column, triangle};

/// Why a candidate has no score.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skip {
    RankDeficient,
    NoDegreesOfFreedom,
    /// No coefficients keep every mean in the family's range.
    OutOfRange,
    NotConverged,
    /// Ends the search: such a model would take all the weight, by an amount that rounding decides.
    PerfectFit,
}

impl Skip {
    /// The end of a sentence that starts with "the model".
    pub fn describe(self) -> &'static str {
        match self {
            Self::RankDeficient => "is rank-deficient",
            Self::NoDegreesOfFreedom => "has no residual degrees of freedom",
            Self::OutOfRange => "cannot keep every mean in the family's range",
            Self::NotConverged => "did not converge",
            Self::PerfectFit => "is a perfect fit",
        }
    }
}

/// One model's fit in working coordinates, in the order of its columns.
#[derive(Default)]
pub struct Fit<'a> {
    pub loglik: f64,
    pub params: &'a [f64],
    pub auxiliary: &'a [f64],
    /// Estimated from the residuals, with its degrees of freedom; None if the model fixes it at 1.
    pub dispersion: Option<Dispersion>,
    /// A packed upper triangle F. The covariance is the dispersion times F F', less the `unbounded` columns.
    pub factor: &'a [f64],
    /// Under separation, the columns of `factor` along which the likelihood is flat.
    pub unbounded: &'a [usize],
    /// Whether some fitted means are at the end of their range.
    pub is_on_edge: bool,
}

#[derive(Clone, Copy)]
pub struct Dispersion {
    pub value: f64,
    pub df: f64,
}

impl Fit<'_> {
    /// The number of estimated parameters.
    pub fn k(&self) -> usize {
        self.params.len() + self.auxiliary.len() + usize::from(self.dispersion.is_some())
    }

    /// With the covariance G G' in place of its own, for a packed upper triangle G.
    pub fn with_factor<'b>(&'b self, factor: &'b [f64]) -> Fit<'b> {
        Fit { factor, dispersion: None, ..*self }
    }

    /// What F F' is multiplied by.
    pub fn scale(&self) -> f64 {
        self.dispersion.map_or(1.0, |dispersion| dispersion.value)
    }

    /// The directions that add variance.
    pub fn bounded(&self) -> impl Iterator<Item = &[f64]> {
        let bounded = (0..self.params.len()).filter(|j| !self.unbounded.contains(j));
        bounded.map(|j| packed_column(self.factor, j))
    }

    /// The directions along which the likelihood is flat.
    pub fn flat(&self) -> impl Iterator<Item = &[f64]> {
        self.unbounded.iter().map(|&j| packed_column(self.factor, j))
    }

    /// x_i' F F' x_i for each of the `rows` of its columns `x`: the fitted value's variance at unit dispersion.
    pub fn unit_variances(&self, x: &[&[f64]], rows: usize) -> Vec<f64> {
        /// So many rows stay in the cache for all the directions.
        const AT_ONCE: usize = 1024;
        let (mut variances, mut loadings) = (vec![0.0; rows], Vec::new());
        for (block, variances) in variances.chunks_mut(AT_ONCE).enumerate() {
            let x: Vec<&[f64]> = x.iter().map(|column| &column[block * AT_ONCE..]).collect();
            for direction in self.bounded() {
                loadings.clear();
                loadings.resize(variances.len(), 0.0);
                add_combination(&mut loadings, &x, direction);
                variances
                    .iter_mut()
                    .zip(&loadings)
                    .for_each(|(variance, loading)| *variance += loading * loading);
            }
        }
        variances
    }

    /// The packed covariance, times `c_hat`.
    pub fn covariance_into(&self, c_hat: f64, covariance: &mut Vec<f64>) {
        covariance.clear();
        covariance.resize(triangle(self.params.len()), 0.0);
        for direction in self.bounded() {
            for (i, value) in direction.iter().enumerate() {
                let row = &mut covariance[triangle(i)..][..=i];
                add_scaled(row, c_hat * self.scale() * value, direction);
            }
        }
    }
}

/// Many models' fits, as their weighted mean and covariance.
pub struct PooledMoments {
    /// Of all the models together.
    pub log_weight: f64,
    /// Those of every model first, then those of only some.
    pub columns: Vec<usize>,
    pub mean: Vec<f64>,
    /// Within and between models, packed.
    pub covariance: Vec<f64>,
    /// For each of the last columns, the shares of the weight with and without it.
    pub shares: Vec<(f64, f64)>,
    /// The best model's log weight, and the depths of its terms.
    pub best: (f64, Vec<usize>),
}
