//! Each row's log-likelihood l, and its derivatives by the linear predictor eta.
//!
//! With mean mu and variance function V, the score is dl / d eta = (y - mu) mu' / V(mu), the observed
//! information is -d^2 l / d eta^2, and the expected information is mu'^2 / V(mu). They are computed from eta
//! rather than from mu, so that they stay finite where mu rounds to the end of its range.

use super::distribution::{Distribution, Family};
use super::link::{Link, NORMAL_DENSITY_AT_ZERO, cloglog, logistic};
use crate::simd::{Pack, Simd};

/// Within this of zero, e^eta neither overflows nor underflows.
const LARGEST_ETA: f64 = 700.0;
/// Below this x, the derivatives of ln(1 + x) / x would cancel, and come from their Taylor series.
const SERIES_BELOW: f64 = 1e-3;
/// Below this x, ln(1 + x) / x is 1, and the division could be 0 / 0.
const ZERO_BELOW: f64 = 1e-100;

/// For unit weight and dispersion. Derivatives are by the linear predictor.
#[derive(Clone, Copy)]
pub struct RowTerms<S: Simd, const K: usize> {
    /// Up to a term that no model changes; -inf where the mean is out of range.
    pub loglik: Pack<S, K>,
    /// For the logit link, the odds of the rarer outcome, e^-|eta|. The caller must subtract ln(1 + `odds`) from
    /// `loglik`, and can save logarithms by multiplying several rows first.
    pub odds: Option<Pack<S, K>>,
    pub score: Pack<S, K>,
    pub observed: Pack<S, K>,
    pub expected: Pack<S, K>,
    /// The expected information about log mu, or about eta under a link for probabilities. It is free of the
    /// link's units, and so sets the scale of tolerances.
    pub unitless_information: Pack<S, K>,
    /// The log-likelihood's first two derivatives by the negative binomial's alpha.
    pub by_alpha: [Pack<S, K>; 2],
}

/// ln(1 + x) / x and its first two derivatives, given ln(1 + x) and 1 / (1 + x), for x >= 0.
#[inline(always)]
pub fn log_ratio<S: Simd, const K: usize>(
    x: Pack<S, K>,
    log: Pack<S, K>,
    reciprocal_1p: Pack<S, K>,
) -> [Pack<S, K>; 3] {
    let (small, reciprocal) = (x.lt(SERIES_BELOW), x.recip());
    let value = x.lt(ZERO_BELOW).select(x.constant(1.0), log * reciprocal);
    let series = x.polynomial(&[-1.0 / 2.0, 2.0 / 3.0, -3.0 / 4.0, 4.0 / 5.0, -5.0 / 6.0]);
    let slope = small.select(series, (reciprocal_1p - value) * reciprocal);
    let series = x.polynomial(&[2.0 / 3.0, -3.0 / 2.0, 12.0 / 5.0]);
    [value, slope, small.select(series, -reciprocal_1p.mul_add(reciprocal_1p, slope * 2.0) * reciprocal)]
}

impl Family {
    /// `y` is a proportion for the binomial. `log_y` is ln(max(y, 1)) for counts, and otherwise unused.
    /// Without `with_loglik`, the result's `loglik` may be anything finite.
    #[inline(always)]
    pub fn row_terms<S: Simd, const K: usize>(
        self,
        eta: Pack<S, K>,
        [y, log_y]: [Pack<S, K>; 2],
        alpha: f64,
        with_loglik: bool,
    ) -> RowTerms<S, K> {
        match self.link {
            Link::Logit => {
                let ([success, failure], odds) = logistic(eta);
                let (score, information) = (y.mul_add(failure, (y - 1.0) * success), success * failure);
                RowTerms {
                    odds: Some(odds),
                    ..RowTerms::new(y.mul_add(eta, -eta.max(0.0)), score, information, information)
                }
            }
            Link::Probit => {
                let (size, half_square) = (eta.abs(), eta * eta * 0.5);
                let (scaled, gaussian) = (size.scaled_normal_tail(), (-half_square).exp());
                let likelier = -(scaled * gaussian) + 1.0;
                // The density over each outcome's probability.
                let ratio = (scaled * likelier).recip() * NORMAL_DENSITY_AT_ZERO;
                let (rare, common) = (ratio * likelier, ratio * scaled * gaussian);
                let positive = eta.gt(0.0);
                let (y_likelier, y_rarer) = (positive.select(y, -y + 1.0), positive.select(-y + 1.0, y));
                let mut loglik = -(y_rarer * half_square);
                if with_loglik && (y_likelier * y_rarer).sum() == 0.0 {
                    // With responses of 0 and 1, one logarithm is enough.
                    loglik += y_likelier.mul_add(likelier, y_rarer * scaled).ln();
                } else if with_loglik {
                    loglik += y_likelier * likelier.ln() + y_rarer * scaled.ln();
                }
                let outward = y_likelier * common - y_rarer * rare;
                let observed = y_likelier * common * (common + size) + y_rarer * rare * (rare - size);
                RowTerms::new(loglik, positive.select(outward, -outward), observed, rare * common)
            }
            Link::Cloglog => {
                let (hazard, success, failure) = cloglog(eta);
                let ratio = hazard / success;
                let (slope, failure_hazard) = (ratio * failure, (-y + 1.0) * hazard);
                let mut loglik = -failure_hazard;
                if with_loglik {
                    loglik += y * eta.lt(-LARGEST_ETA).select(eta, success.ln());
                }
                RowTerms::new(
                    loglik,
                    y * slope - failure_hazard,
                    y * slope * (ratio - 1.0) + failure_hazard,
                    slope * hazard,
                )
            }
            Link::Log | Link::Identity | Link::Inverse => {
                let (mean, log_mean, valid) = match self.link {
                    Link::Log => (eta.exp(), eta, eta.lt(LARGEST_ETA)),
                    Link::Identity => (eta, eta.ln(), eta.gt(0.0)),
                    _ => (eta.recip(), -eta.ln(), eta.gt(0.0)),
                };
                let mut fit = self.distribution.by_log_mean(mean, log_mean, [y, log_y], alpha);
                fit.loglik = valid.select(fit.loglik, f64::NEG_INFINITY);
                if self.link != Link::Log {
                    let sign = if self.link == Link::Identity { 1.0 } else { -1.0 };
                    let slope = eta.recip() * sign;
                    fit.observed = fit.score.mul_add(sign, fit.observed) * slope * slope;
                    (fit.score, fit.expected) = (fit.score * slope, fit.expected * slope * slope);
                }
                fit
            }
        }
    }
}

impl Distribution {
    /// Derivatives by the log of the mean. Where there is a dispersion, `loglik` is half the deviance,
    /// negated.
    #[inline(always)]
    pub fn by_log_mean<S: Simd, const K: usize>(
        self,
        mean: Pack<S, K>,
        log_mean: Pack<S, K>,
        [y, log_y]: [Pack<S, K>; 2],
        alpha: f64,
    ) -> RowTerms<S, K> {
        let residual = y - mean;
        match self {
            Self::Gaussian => {
                let (score, expected) = (residual * mean, mean * mean);
                RowTerms::new(residual * residual * -0.5, score, expected - score, expected)
            }
            Self::Binomial => {
                let failure = -mean + 1.0;
                let loglik =
                    failure.gt(0.0).select(y * log_mean + (-y + 1.0) * failure.ln(), f64::NEG_INFINITY);
                let expected = mean / failure;
                RowTerms::new(loglik, residual / failure, expected * (-y + 1.0) / failure, expected)
            }
            Self::Poisson => RowTerms::new(y.mul_add(log_mean - log_y, residual), residual, mean, mean),
            Self::NegativeBinomial => {
                let x = mean * alpha;
                let (log, reciprocal_1p) = (x.ln_1p(), (x + 1.0).recip());
                let ([ratio, slope, curvature], expected) =
                    (log_ratio(x, log, reciprocal_1p), mean * reciprocal_1p);
                let loglik = y * (log_mean - log_y - log + 1.0) - mean * ratio;
                let observed = expected * y.mul_add(alpha, 1.0) * reciprocal_1p;
                let square = mean * mean;
                let by_alpha =
                    [-(y * expected) - square * slope, y * expected * expected - square * mean * curvature];
                RowTerms { by_alpha, ..RowTerms::new(loglik, residual * reciprocal_1p, observed, expected) }
            }
            Self::Gamma => {
                let ratio = y / mean;
                RowTerms::new(ratio.ln() - (ratio - 1.0), ratio - 1.0, ratio, y.constant(1.0))
            }
            Self::InverseGaussian => {
                let expected = mean.recip();
                let score = residual * expected * expected;
                RowTerms::new(score * residual / y * -0.5, score, score.mul_add(2.0, expected), expected)
            }
        }
    }
}

impl<S: Simd, const K: usize> RowTerms<S, K> {
    #[inline(always)]
    fn new(loglik: Pack<S, K>, score: Pack<S, K>, observed: Pack<S, K>, expected: Pack<S, K>) -> Self {
        Self {
            loglik,
            odds: None,
            score,
            observed,
            expected,
            unitless_information: expected,
            by_alpha: [score.constant(0.0); 2],
        }
    }
}
