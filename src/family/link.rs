//! Link functions eta = g(mu), and their inverses in forms that are accurate far into the tails.

use crate::simd::{Pack, Simd, with_simd};

pub const NORMAL_DENSITY_AT_ZERO: f64 = 0.398_942_280_401_432_7;
/// Past this, e^eta overflows.
const OVERFLOW_ETA: f64 = 709.0;
/// A probit is about this multiple of a logit.
const PROBIT_PER_LOGIT: f64 = 0.6;
/// Clamps that keep the arithmetic finite, far past where the probabilities round to 0 and 1.
const LARGEST_PROBIT: f64 = 1e150;
const LARGEST_CLOGLOG: f64 = 300.0;
/// Below this hazard h, 1 - e^-h would cancel, and comes from its Taylor series.
const SMALL_HAZARD: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    Identity,
    Log,
    Inverse,
    Logit,
    Probit,
    Cloglog,
}

const LINKS: [(&str, Link); 6] = [
    ("identity", Link::Identity),
    ("log", Link::Log),
    ("inverse", Link::Inverse),
    ("logit", Link::Logit),
    ("probit", Link::Probit),
    ("cloglog", Link::Cloglog),
];

impl Link {
    pub fn named(name: &str) -> Option<Self> {
        LINKS.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub fn name(self) -> &'static str {
        LINKS[self as usize].0
    }

    /// g(`mean`), to start an iteration from. For the probit it is only approximate.
    pub fn start(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Log => mean.ln(),
            Self::Inverse => mean.recip(),
            Self::Logit => (mean / (1.0 - mean)).ln(),
            Self::Probit => PROBIT_PER_LOGIT * Self::Logit.start(mean),
            Self::Cloglog => (-(-mean).ln_1p()).ln(),
        }
    }

    /// The mean and its derivative.
    #[inline(always)]
    fn invert<S: Simd, const K: usize>(self, eta: Pack<S, K>) -> [Pack<S, K>; 2] {
        match self {
            Self::Identity => [eta, eta.constant(1.0)],
            Self::Log => [eta.lt(OVERFLOW_ETA).select(eta.exp(), f64::INFINITY); 2],
            Self::Inverse => [eta.recip(), -(eta * eta).recip()],
            Self::Logit => {
                let ([success, failure], _) = logistic(eta);
                [success, success * failure]
            }
            Self::Probit => {
                let (tail, density) = normal_tail(eta);
                [eta.lt(0.0).select(tail, -tail + 1.0), density]
            }
            Self::Cloglog => {
                let (hazard, success, failure) = cloglog(eta);
                [success, hazard * failure]
            }
        }
    }

    /// Replaces each linear predictor by its mean, or by the mean's derivative. NaN stays NaN.
    pub fn invert_all(self, values: &mut [f64], derivative: bool) {
        with_simd!(simd => self.invert_slice(simd, values, usize::from(derivative)));
    }

    #[inline(always)]
    fn invert_slice<S: Simd>(self, simd: S, values: &mut [f64], which: usize) {
        for chunk in values.chunks_mut(Pack::<S, 4>::LEN) {
            let eta = Pack::<S, 4>::load_or(simd, chunk, 1.0);
            eta.abs().gt(-1.0).select(self.invert(eta)[which], f64::NAN).store(chunk);
        }
    }
}

/// The probabilities of success and failure, and e^-|eta|.
#[inline(always)]
pub fn logistic<S: Simd, const K: usize>(eta: Pack<S, K>) -> ([Pack<S, K>; 2], Pack<S, K>) {
    let odds = (-eta.abs()).exp();
    let likelier = (odds + 1.0).recip();
    let (rarer, positive) = (odds * likelier, eta.gt(0.0));
    ([positive.select(likelier, rarer), positive.select(rarer, likelier)], odds)
}

/// The smaller normal tail, and the density.
#[inline(always)]
fn normal_tail<S: Simd, const K: usize>(eta: Pack<S, K>) -> (Pack<S, K>, Pack<S, K>) {
    let gaussian = (eta * eta * -0.5).exp();
    (eta.abs().min(LARGEST_PROBIT).scaled_normal_tail() * gaussian, gaussian * NORMAL_DENSITY_AT_ZERO)
}

/// e^eta, and the probabilities of success and failure under the complementary log-log link.
#[inline(always)]
pub fn cloglog<S: Simd, const K: usize>(eta: Pack<S, K>) -> (Pack<S, K>, Pack<S, K>, Pack<S, K>) {
    let hazard = eta.min(LARGEST_CLOGLOG).exp();
    let failure = (-hazard).exp();
    let series =
        hazard * hazard.polynomial(&[1.0, -1.0 / 2.0, 1.0 / 6.0, -1.0 / 24.0, 1.0 / 120.0, -1.0 / 720.0]);
    (hazard, hazard.lt(SMALL_HAZARD).select(series, -failure + 1.0), failure)
}
