//! A GLM family, which is a distribution with a link, and the facts about it that fitting needs.

use super::link::Link;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Distribution {
    Gaussian,
    Binomial,
    Poisson,
    NegativeBinomial,
    Gamma,
    InverseGaussian,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Family {
    pub distribution: Distribution,
    pub link: Link,
}

/// One row's response.
#[derive(Clone, Copy)]
pub struct Response {
    /// For a binomial, the successes.
    pub y: f64,
    pub trials: f64,
    /// The variance weight, which divides the variance.
    pub weight: f64,
    /// The number of such rows.
    pub frequency: f64,
}

const DISTRIBUTIONS: [(&str, Distribution, &[Link]); 6] = [
    ("gaussian", Distribution::Gaussian, &[Link::Identity, Link::Log, Link::Inverse]),
    ("binomial", Distribution::Binomial, &[Link::Logit, Link::Probit, Link::Cloglog, Link::Log]),
    ("poisson", Distribution::Poisson, &[Link::Log, Link::Identity]),
    ("negative_binomial", Distribution::NegativeBinomial, &[Link::Log, Link::Identity]),
    ("gamma", Distribution::Gamma, &[Link::Log, Link::Inverse, Link::Identity]),
    ("inverse_gaussian", Distribution::InverseGaussian, &[Link::Log, Link::Inverse, Link::Identity]),
];

impl Family {
    pub const LINEAR: Self = Self { distribution: Distribution::Gaussian, link: Link::Identity };
    pub const LOGISTIC: Self = Self { distribution: Distribution::Binomial, link: Link::Logit };
    pub const PROBIT: Self = Self { distribution: Distribution::Binomial, link: Link::Probit };
    pub const POISSON: Self = Self { distribution: Distribution::Poisson, link: Link::Log };

    /// Each family's name with its links' names, the default first.
    pub fn names() -> Vec<(&'static str, Vec<&'static str>)> {
        DISTRIBUTIONS.map(|(name, _, links)| (name, links.iter().map(|link| link.name()).collect())).into()
    }

    pub fn named(family: &str, link: &str) -> Option<Self> {
        let &(_, distribution, _) = DISTRIBUTIONS.iter().find(|entry| entry.0 == family)?;
        Some(Self { distribution, link: Link::named(link)? })
    }

    /// The least and the greatest mean.
    pub fn range(self) -> (f64, f64) {
        match self.distribution {
            Distribution::Binomial => (0.0, 1.0),
            _ if self.is_linear() => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (0.0, f64::INFINITY),
        }
    }

    pub fn is_linear(self) -> bool {
        self == Self::LINEAR
    }

    /// Whether observed and expected information are the same.
    pub fn is_canonical(self) -> bool {
        matches!(self, Self::LOGISTIC | Self::POISSON)
    }

    /// Whether covariances are scaled by a dispersion that is estimated from residuals.
    pub fn has_dispersion(self) -> bool {
        use Distribution::*;
        matches!(self.distribution, Gaussian | Gamma | InverseGaussian)
    }

    /// The parameters that are estimated along with the coefficients: the negative binomial's
    /// alpha = 1 / theta.
    pub fn n_auxiliary(self) -> usize {
        usize::from(self.distribution == Distribution::NegativeBinomial)
    }

    /// Whether the likelihood is concave in the coefficients, so that a local maximum is the highest.
    pub fn is_concave(self) -> bool {
        use {Distribution::*, Link::*};
        !matches!(
            (self.distribution, self.link),
            (Gaussian, Log | Inverse)
                | (InverseGaussian, Log)
                | (NegativeBinomial | Gamma | InverseGaussian, Identity)
        )
    }

    /// If the mean's range ends at a linear predictor of zero, the sign of the predictors that are in it.
    pub fn sign_in_range(self) -> Option<f64> {
        match self.link {
            Link::Identity | Link::Inverse if !self.is_linear() => Some(1.0),
            Link::Log if self.distribution == Distribution::Binomial => Some(-1.0),
            _ => None,
        }
    }

    /// Whether this response's likelihood stays finite as its linear predictor goes to zero, where the range
    /// ends.
    pub fn is_finite_at_edge(self, y: f64) -> bool {
        use {Distribution::*, Link::*};
        match (self.distribution, self.link) {
            (Binomial, Log) => y == 1.0,
            (Poisson | NegativeBinomial, Identity) => y == 0.0,
            pair => pair == (InverseGaussian, Inverse),
        }
    }

    /// Whether a fitted mean could tend to this response only as the linear predictor diverges.
    pub fn needs_infinite_eta(self, y: f64) -> bool {
        let to_one = self.distribution == Distribution::Binomial && self.link != Link::Log;
        !self.has_dispersion() && self.link != Link::Identity && (y == 0.0 || to_one && y == 1.0)
    }
}
