//! Ways to draw a new data set. Each replicate has its own random stream, so none depends on another.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{
    Beta, Binomial, Distribution as _, Gamma, InverseGaussian, Poisson, StandardNormal, Uniform,
};

use crate::family::Distribution;
use crate::walk::Sample;

pub enum Scheme {
    Pairs,
    /// From the family, at these means. For the negative binomial `dispersion` is 1 / theta, and for the
    /// binomial and Poisson it is the factor on the variance.
    Parametric {
        means: Vec<f64>,
        dispersion: f64,
    },
    /// `residuals` are for unit variance weight.
    Residual {
        means: Vec<f64>,
        residuals: Vec<f64>,
    },
    Wild {
        means: Vec<f64>,
        residuals: Vec<f64>,
    },
}

pub struct Resampler {
    pub sample: Sample<'static>,
    pub scheme: Scheme,
    /// Each row's cluster, and the number of clusters.
    pub groups: Option<(Vec<usize>, usize)>,
    pub seed: [u8; 32],
}

impl Resampler {
    /// None if the family cannot be simulated at these means.
    pub fn draw(&self, replicate: usize) -> Option<Sample<'_>> {
        let mut rng = ChaCha8Rng::from_seed(self.seed);
        rng.set_stream(replicate as u64);
        let (sample, rows) = (&self.sample, 0..self.sample.y.len());
        let spread = |i: usize| sample.response(i)[2].sqrt().recip();
        let y = match &self.scheme {
            Scheme::Pairs => return Some(self.weighted(&self.multiplicities(&mut rng)?)),
            Scheme::Parametric { means, dispersion } => {
                let draw = |i: usize| simulate(sample, i, means[i], *dispersion, &mut rng);
                rows.map(draw).collect::<Option<_>>()?
            }
            Scheme::Residual { means, residuals } => {
                rows.map(|i| means[i] + spread(i) * residuals[rng.random_range(0..residuals.len())]).collect()
            }
            Scheme::Wild { means, residuals } => {
                let signs: Vec<f64> =
                    (0..self.units()).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
                rows.map(|i| means[i] + spread(i) * residuals[i] * signs[self.unit_of(i)]).collect()
            }
        };
        let (offset, trials) = (borrow(&sample.offset), borrow(&sample.trials));
        let (var_weights, freq_weights) = (borrow(&sample.var_weights), borrow(&sample.freq_weights));
        Some(Sample { x: Cow::Borrowed(&sample.x), y, offset, trials, var_weights, freq_weights, ..*sample })
    }

    /// Whether every replicate has the same n, which a draw of clusters need not.
    pub fn has_fixed_size(&self) -> bool {
        self.groups.is_none() || !matches!(self.scheme, Scheme::Pairs)
    }

    /// The number of things drawn: clusters, or else rows.
    fn units(&self) -> usize {
        self.groups.as_ref().map_or(self.sample.y.len(), |groups| groups.1)
    }

    fn unit_of(&self, row: usize) -> usize {
        self.groups.as_ref().map_or(row, |groups| groups.0[row])
    }

    /// How often a resample of pairs has each row.
    fn multiplicities(&self, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        if let (Some(frequencies), None) = (&self.sample.freq_weights, &self.groups) {
            // A multinomial, as a chain of binomials.
            let mut mass: f64 = frequencies.iter().sum();
            let mut draws = mass as u64;
            let draw = |frequency: &f64| {
                let count = Binomial::new(draws, (frequency / mass).min(1.0)).ok()?.sample(rng);
                (draws, mass) = (draws - count, mass - frequency);
                Some(count as f64)
            };
            return frequencies.iter().map(draw).collect();
        }
        let mut counts = vec![0.0; self.units()];
        let units = Uniform::new(0, u32::try_from(counts.len()).ok()?).ok()?;
        for _ in 0..counts.len() {
            counts[units.sample(rng) as usize] += 1.0;
        }
        if self.groups.is_none() {
            return Some(counts);
        }
        Some((0..self.sample.y.len()).map(|i| counts[self.unit_of(i)] * self.sample.response(i)[3]).collect())
    }

    /// The rows that were drawn, each once, with its multiplicity as a frequency weight.
    fn weighted(&self, multiplicities: &[f64]) -> Sample<'static> {
        let sample = &self.sample;
        // Whether a row was drawn is a coin toss, so this avoids branching on it.
        let (mut rows, mut drawn) = (vec![0; multiplicities.len()], 0);
        for (row, &count) in multiplicities.iter().enumerate() {
            rows[drawn] = row;
            drawn += usize::from(count > 0.0);
        }
        rows.truncate(drawn);
        let take = |values: &[f64]| -> Cow<[f64]> { rows.iter().map(|&row| values[row]).collect() };
        let mut x = Vec::with_capacity(drawn * sample.n_columns);
        rows.iter().for_each(|&row| x.extend_from_slice(sample.row(row)));
        Sample {
            x: x.into(),
            y: take(&sample.y),
            offset: sample.offset.as_deref().map(take),
            trials: sample.trials.as_deref().map(take),
            var_weights: sample.var_weights.as_deref().map(take),
            freq_weights: Some(take(multiplicities)),
            ..*sample
        }
    }
}

fn borrow<'a>(values: &'a Option<Cow<[f64]>>) -> Option<Cow<'a, [f64]>> {
    values.as_deref().map(Cow::Borrowed)
}

fn simulate(sample: &Sample, row: usize, mean: f64, dispersion: f64, rng: &mut ChaCha8Rng) -> Option<f64> {
    let [_, trials, weight, _] = sample.response(row);
    let gamma = |shape: f64, rng: &mut ChaCha8Rng| Some(Gamma::new(shape, mean / shape).ok()?.sample(rng));
    let poisson = |rate: f64, rng: &mut ChaCha8Rng| match rate {
        0.0 => Some(0.0),
        _ => Some(Poisson::new(rate).ok()?.sample(rng)),
    };
    match sample.family.distribution {
        Distribution::Gaussian => {
            Some(mean + (dispersion / weight).sqrt() * rng.sample::<f64, _>(StandardNormal))
        }
        Distribution::Gamma => Some(gamma(weight / dispersion, rng)?.max(f64::MIN_POSITIVE)),
        Distribution::InverseGaussian => {
            Some(InverseGaussian::new(mean, weight / dispersion).ok()?.sample(rng)).filter(|&y| y > 0.0)
        }
        Distribution::NegativeBinomial if dispersion > 0.0 => poisson(gamma(dispersion.recip(), rng)?, rng),
        Distribution::Poisson if dispersion > 1.0 => poisson(gamma(mean / (dispersion - 1.0), rng)?, rng),
        Distribution::Poisson | Distribution::NegativeBinomial => poisson(mean, rng),
        Distribution::Binomial => {
            let mut chance = mean;
            if dispersion > 1.0 && trials > 1.0 && mean > 0.0 && mean < 1.0 {
                // A beta-binomial with this factor on its variance, or as near as the trials allow.
                let size = ((trials - dispersion) / (dispersion - 1.0)).max(0.05);
                chance = Beta::new(size * mean, size * (1.0 - mean)).ok()?.sample(rng);
            }
            Some(Binomial::new(trials as u64, chance).ok()?.sample(rng) as f64)
        }
    }
}
