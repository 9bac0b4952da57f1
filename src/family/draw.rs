//! Random responses, for the parametric bootstrap.
//!
//! Overdispersed counts are gamma mixtures of Poissons, and overdispersed binomials are beta-binomial.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Binomial, Distribution as _, Gamma, InverseGaussian, Poisson, StandardNormal};

use super::distribution::{Distribution, Response};

/// A beta distribution whose parameters add up to less gives almost only 0 and 1.
const LEAST_BETA_SIZE: f64 = 0.05;

impl Distribution {
    /// A response with this mean, and the trials and weight of `row`. For the negative binomial `dispersion`
    /// is alpha, and for the binomial and Poisson it is the factor on the variance. None if the mean is out
    /// of range.
    pub fn draw(self, row: Response, mean: f64, dispersion: f64, rng: &mut ChaCha8Rng) -> Option<f64> {
        let Response { trials, weight, .. } = row;
        let gamma =
            |shape: f64, rng: &mut ChaCha8Rng| Some(Gamma::new(shape, mean / shape).ok()?.sample(rng));
        let poisson = |rate: f64, rng: &mut ChaCha8Rng| match rate {
            0.0 => Some(0.0),
            _ => Some(Poisson::new(rate).ok()?.sample(rng)),
        };
        match self {
            Distribution::Gaussian => {
                Some(mean + (dispersion / weight).sqrt() * rng.sample::<f64, _>(StandardNormal))
            }
            Distribution::Gamma => Some(gamma(weight / dispersion, rng)?.max(f64::MIN_POSITIVE)),
            Distribution::InverseGaussian => {
                Some(InverseGaussian::new(mean, weight / dispersion).ok()?.sample(rng)).filter(|&y| y > 0.0)
            }
            Distribution::NegativeBinomial if dispersion > 0.0 => {
                poisson(gamma(dispersion.recip(), rng)?, rng)
            }
            Distribution::Poisson if dispersion > 1.0 => poisson(gamma(mean / (dispersion - 1.0), rng)?, rng),
            Distribution::Poisson | Distribution::NegativeBinomial => poisson(mean, rng),
            Distribution::Binomial => {
                let mut probability = mean;
                if dispersion > 1.0 && trials > 1.0 && mean > 0.0 && mean < 1.0 {
                    // A beta-binomial with this factor on its variance, or as near as the trials allow.
                    let size = ((trials - dispersion) / (dispersion - 1.0)).max(LEAST_BETA_SIZE);
                    probability = Beta::new(size * mean, size * (1.0 - mean)).ok()?.sample(rng);
                }
                Some(Binomial::new(trials as u64, probability).ok()?.sample(rng) as f64)
            }
        }
    }
}
