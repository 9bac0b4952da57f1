//! Model-averaged tail area intervals (Turek and Fletcher 2012).
//!
//! For a quantity with estimates b_m and standard errors s_m, the lower confidence limit x solves
//!
//! ```text
//! sum w_m P(T_m > (b_m - x) / s_m) = alpha / 2
//! ```
//!
//! where T_m has Student's distribution on the model's degrees of freedom, and the upper limit is alike.
//! Models in which the quantity is constant (s_m = 0) are left out. The models are streamed: a first pass
//! finds a start and a bracket, and each later one makes a step of Halley's method. Each *entry* of a vector
//! quantity has its own lane.
//!
//! The `mixture` interval differs in two ways, since the models with small s_m tend to be those that omit a
//! weak effect. It also solves the equation with weights w_m s_m^2, and takes the outer limit. And if the
//! constant models hold over alpha / 2 of the weight, the interval is extended to their constant.
//!
//! A p-value reads the same equation the other way: x is the null, and alpha is the unknown.

use super::limit::ConfidenceLimit;
use super::student::{MOST_DF, density_at_zero, student};
use crate::simd::{Pack, Simd, with_simd};

/// Halley's method cubes its error, so a step this small, in standard errors, leaves about 1e-12.
const LAST_STEP: f64 = 1e-4;
/// This one leaves about 1e-4, which is far below the error of a sample of the models.
const LAST_STEP_OF_SAMPLE: f64 = 0.05;
/// Enough for bisection alone to converge.
const MAX_PASSES: usize = 200;
/// In the weights w_m s_m^2, a standard error counts as at most this many times their geometric mean, so that
/// no light model takes over.
pub const MOST_ERROR_RATIO: f64 = 3.0;
/// A model moves no limit if its weight is below alpha e^-NEGLIGIBLE times the highest for its entry.
const NEGLIGIBLE: f64 = 42.0;
/// So many models' rows stay in the cache while each vector of entries is read.
const MODELS_AT_ONCE: usize = 128;
/// Some models, with a row of values and of standard errors each, for a run of `width` entries from the `first`.
#[derive(Clone, Copy)]
pub struct ModelEstimates<'a> {
    pub first: usize,
    pub width: usize,
    pub log_weights: &'a [f64],
    pub df: &'a [f64],
    pub values: &'a [f64],
    pub se: &'a [f64],
}

/// What the first pass finds of one entry. The sums are weighted, and over the models in which it varies.
#[derive(Clone, Copy)]
struct EntrySums {
    /// The highest log weight of those models, and the unit of the sums.
    scale: f64,
    mass: f64,
    /// The sums of b_m - origin, and of (b_m - origin)^2 + s_m^2.
    deviation: f64,
    square: f64,
    /// The sums of s_m^-3, 1 / df and log s_m.
    per_se_cubed: f64,
    per_df: f64,
    log_se: f64,
    /// Every model's own limits lie within these.
    bracket: [f64; 2],
    /// The weight of the other models, and their least and greatest constant.
    constant_mass: f64,
    constants: [f64; 2],
}

impl EntrySums {
    const EMPTY: Self = Self {
        scale: f64::NEG_INFINITY,
        mass: 0.0,
        deviation: 0.0,
        square: 0.0,
        per_se_cubed: 0.0,
        per_df: 0.0,
        log_se: 0.0,
        bracket: [f64::INFINITY, f64::NEG_INFINITY],
        constant_mass: 0.0,
        constants: [f64::INFINITY, f64::NEG_INFINITY],
    };
}

/// Give every model to `add`, and do so again for as long as `next_pass` says.
pub struct TailAreas {
    alpha: f64,
    /// The normal distribution's two-sided quantile.
    z: f64,
    is_mixture: bool,
    /// Whether the tails are only measured at the origins, for p-values, and no limit is solved for.
    is_at_origins: bool,
    origins: Vec<f64>,
    entry_sums: Vec<EntrySums>,
    /// The weight of all the models, for the mixture interval.
    total: f64,
    /// Empty during the first pass.
    limits: Vec<[ConfidenceLimit; 2]>,
    /// By entry: the total of the weights times the variance.
    variance_masses: Vec<f64>,
    passes: usize,
}

impl TailAreas {
    /// `origins` are finite values near the averages. With `is_mixture`, no weight may exceed 1.
    pub fn new(origins: Vec<f64>, alpha: f64, z: f64, is_mixture: bool) -> Self {
        let (entry_sums, variance_masses) = (vec![EntrySums::EMPTY; origins.len()], vec![0.0; origins.len()]);
        Self {
            alpha,
            z,
            is_mixture,
            is_at_origins: false,
            origins,
            entry_sums,
            total: 0.0,
            limits: Vec::new(),
            variance_masses,
            passes: 0,
        }
    }

    /// For the `levels` of the mixture interval at these nulls.
    pub fn at(nulls: Vec<f64>) -> Self {
        Self { is_at_origins: true, ..Self::new(nulls, 1.0, 0.0, true) }
    }

    pub fn entries(&self) -> usize {
        self.origins.len()
    }

    pub fn add(&mut self, models: ModelEstimates) {
        // Log gammas are slow, and many models share their degrees of freedom.
        let mut known: Vec<(f64, f64)> = Vec::new();
        for first in (0..models.df.len()).step_by(MODELS_AT_ONCE) {
            let (range, start) = (first..models.df.len().min(first + MODELS_AT_ONCE), first * models.width);
            let (log_weights, df) = (&models.log_weights[range.clone()], &models.df[range]);
            let models = ModelEstimates {
                log_weights,
                df,
                values: &models.values[start..],
                se: &models.se[start..],
                ..models
            };
            if self.passes == 0 {
                with_simd!(simd => self.add_first_pass(simd, models));
                continue;
            }
            let mut at_zero = |df: f64| {
                if let Some(&(_, density)) = known.iter().find(|entry| entry.0 == df) {
                    return density;
                }
                let density = density_at_zero(df);
                known.truncate(MODELS_AT_ONCE);
                known.push((df, density));
                density
            };
            let densities_at_zero: Vec<f64> = df.iter().map(|df| at_zero(df.min(MOST_DF))).collect();
            with_simd!(simd => self.add_tails(simd, models, &densities_at_zero));
        }
    }

    /// Lanes past the last entry read the next model's row, and are ignored.
    #[inline(always)]
    fn add_first_pass<S: Simd>(&mut self, simd: S, models: ModelEstimates) {
        let (first, entries, zero) = (models.first, models.width, Pack::<S, 1>::splat(simd, 0.0));
        let plain_weights: Vec<f64> =
            models.log_weights.iter().map(|log| if self.is_mixture { log.exp() } else { 0.0 }).collect();
        if first == 0 {
            self.total += plain_weights.iter().sum::<f64>();
        }
        // No quantile of Student's distribution is further out.
        let furthest = self.alpha.powf(-1.0 / models.df.iter().copied().fold(1.0, f64::min));
        for (at, entry_sums) in (0..)
            .step_by(Pack::<S, 1>::LEN)
            .zip(self.entry_sums[first..][..entries].chunks_mut(Pack::<S, 1>::LEN))
        {
            let mut scale =
                Pack::<S, 1>::from_fn(simd, |lane| entry_sums.get(lane).map_or(0.0, |entry| entry.scale));
            for (model, &log_weight) in models.log_weights.iter().enumerate() {
                let varies = Pack::<S, 1>::load_or(simd, &models.se[model * entries + at..], 0.0).gt(0.0);
                scale = varies.select(scale.max(log_weight), scale);
            }
            let (origin, infinity) =
                (Pack::load_or(simd, &self.origins[first + at..], 0.0), zero + f64::INFINITY);
            // `sums` are those of `EntrySums`, in its order. The ends are those of `bracket`, and then of `constants`.
            let (mut sums, mut lows, mut highs) = ([zero; 7], [infinity; 2], [-infinity; 2]);
            for (model, &log_weight) in models.log_weights.iter().enumerate() {
                let value = Pack::<S, 1>::load_or(simd, &models.values[model * entries + at..], 0.0);
                let se = Pack::<S, 1>::load_or(simd, &models.se[model * entries + at..], 0.0);
                let (varies, deviation) = (se.gt(0.0), value - origin);
                let (weight, safe_se) =
                    (varies.select((-scale + log_weight).exp(), 0.0), varies.select(se, 1.0));
                sums[0] += weight;
                sums[1] += weight * deviation;
                sums[2] += weight * deviation.mul_add(deviation, se * se);
                sums[3] += weight / (safe_se * safe_se * safe_se);
                sums[4] += weight * models.df[model].recip();
                lows[0] = varies.select(lows[0].min(se.mul_add(-furthest, value)), lows[0]);
                let high = se.lt(f64::INFINITY).select(se.mul_add(furthest, value), se);
                highs[0] = varies.select(highs[0].max(high), highs[0]);
                if self.is_mixture {
                    sums[5] += weight * safe_se.ln();
                    sums[6] += varies.select(zero, plain_weights[model]);
                    (lows[1], highs[1]) = (
                        varies.select(lows[1], lows[1].min(value)),
                        varies.select(highs[1], highs[1].max(value)),
                    );
                }
            }
            for (lane, entry) in entry_sums.iter_mut().enumerate() {
                let rescale = if entry.mass > 0.0 { (entry.scale - scale.lane(lane)).exp() } else { 0.0 };
                let EntrySums {
                    mass,
                    deviation,
                    square,
                    per_se_cubed,
                    per_df,
                    log_se,
                    bracket,
                    constants,
                    ..
                } = entry;
                for (sum, part) in
                    [mass, deviation, square, per_se_cubed, per_df, log_se].into_iter().zip(&sums)
                {
                    *sum = rescale * *sum + part.lane(lane);
                }
                for (i, ends) in [bracket, constants].into_iter().enumerate() {
                    *ends = [ends[0].min(lows[i].lane(lane)), ends[1].max(highs[i].lane(lane))];
                }
                entry.scale = scale.lane(lane);
                entry.constant_mass += sums[6].lane(lane);
            }
        }
    }

    #[inline(always)]
    fn add_tails<S: Simd>(&mut self, simd: S, models: ModelEstimates, densities_at_zero: &[f64]) {
        let (first, entries) = (models.first, models.width);
        let (width, zero) = (Pack::<S, 1>::LEN, Pack::<S, 1>::splat(simd, 0.0));
        let negligible = if self.is_at_origins { f64::MAX } else { NEGLIGIBLE - self.alpha.ln() };
        for (at, limits) in (0..).step_by(width).zip(self.limits[first..][..entries].chunks_mut(width)) {
            if limits.iter().flatten().all(|limit| limit.is_settled) {
                continue;
            }
            let (entry_sums, last) = (&self.entry_sums[first + at..], limits.len() - 1);
            let scale =
                Pack::<S, 1>::from_fn(
                    simd,
                    |lane| if lane > last { f64::INFINITY } else { entry_sums[lane].scale },
                );
            let mean_log_se = |entry: &EntrySums| entry.log_se / entry.mass;
            let per_typical =
                (-Pack::<S, 1>::from_fn(simd, |lane| mean_log_se(&entry_sums[lane.min(last)]))).exp();
            let lower = Pack::<S, 1>::from_fn(simd, |lane| limits[lane.min(last)][0].at);
            let upper = Pack::<S, 1>::from_fn(simd, |lane| limits[lane.min(last)][1].at);
            let (mut sums, mut variance_mass) = ([[[zero; 3]; 2]; 2], zero);
            for (model, (&log_weight, &at_zero)) in
                models.log_weights.iter().zip(densities_at_zero).enumerate()
            {
                let se = Pack::<S, 1>::load_or(simd, &models.se[model * entries + at..], 0.0);
                let (varies, deficit) = (se.gt(0.0), scale - log_weight);
                if varies.select(deficit, f64::INFINITY).smallest() > negligible {
                    continue;
                }
                let value = Pack::<S, 1>::load_or(simd, &models.values[model * entries + at..], 0.0);
                let (weight, per_se) = (varies.select((-deficit).exp(), 0.0), varies.select(se, 1.0).recip());
                let ratio = (se * per_typical).min(MOST_ERROR_RATIO);
                let weights = [weight, weight * ratio * ratio];
                variance_mass += weights[1];
                let deviates = [(value - lower) * per_se, (-value - upper) * per_se];
                let sides = student(deviates, models.df[model].min(MOST_DF), at_zero);
                for (sums, [tail, density, decay]) in sums.iter_mut().zip(sides) {
                    let terms = [tail, density * per_se, density * decay * per_se * per_se];
                    for (sums, weight) in sums.iter_mut().zip(weights) {
                        for (sum, term) in sums.iter_mut().zip(terms) {
                            *sum = term.mul_add(weight, *sum);
                        }
                    }
                }
            }
            for (lane, limits) in limits.iter_mut().enumerate() {
                self.variance_masses[first + at + lane] += variance_mass.lane(lane);
                for (limit, sums) in limits.iter_mut().zip(&sums) {
                    let pairs = limit.sums.as_flattened_mut().iter_mut().zip(sums.as_flattened());
                    pairs.for_each(|(sum, part)| *sum += part.lane(lane));
                }
            }
        }
    }

    /// Ends a pass over the models, and returns whether another is needed.
    pub fn next_pass(&mut self, is_sample: bool) -> bool {
        self.passes += 1;
        if self.passes == 1 {
            self.limits = self
                .entry_sums
                .iter()
                .zip(&self.origins)
                .map(|(entry, &origin)| self.starts(entry, origin))
                .collect();
        } else if self.is_at_origins {
            return false;
        } else {
            for ((limits, entry), variance_mass) in
                self.limits.iter_mut().zip(&self.entry_sums).zip(&mut self.variance_masses)
            {
                let masses = [entry.mass, std::mem::take(variance_mass)];
                // Where the models' distributions are narrow, only a short step is sure to be the last.
                let narrow_se = (entry.mass / entry.per_se_cubed).cbrt();
                let last_step = narrow_se * if is_sample { LAST_STEP_OF_SAMPLE } else { LAST_STEP };
                for limit in limits.iter_mut().filter(|limit| !limit.is_settled) {
                    limit.step(&masses[..1 + usize::from(self.is_mixture)], 0.5 * self.alpha, last_step);
                }
            }
        }
        self.passes < MAX_PASSES && self.limits.iter().flatten().any(|limit| !limit.is_settled)
    }

    /// The limits of one Student distribution with the mixture's mean and variance, by the Cornish-Fisher
    /// expansion.
    fn starts(&self, entry: &EntrySums, origin: f64) -> [ConfidenceLimit; 2] {
        let (deviation, [low, high]) = (entry.deviation / entry.mass, entry.bracket);
        let quantile = self.z * (1.0 + 0.25 * (self.z * self.z + 1.0) * entry.per_df / entry.mass);
        let margin = quantile * (entry.square / entry.mass - deviation * deviation).abs().sqrt();
        [(origin + deviation, [low, high], 0), (-origin - deviation, [-high, -low], 1)].map(
            |(mean, bracket, side)| {
                let is_settled = entry.mass == 0.0 || high == f64::INFINITY;
                let at = match is_settled {
                    _ if self.is_at_origins || entry.mass == 0.0 => [origin, -origin][side],
                    true => f64::NEG_INFINITY,
                    false => (mean - margin).max(bracket[0]).min(bracket[1]),
                };
                ConfidenceLimit { at, bracket, is_settled, ..ConfidenceLimit::default() }
            },
        )
    }

    /// Each entry's lower and upper limit. With `extended`, they reach the constants that hold enough weight.
    pub fn limits(&self, extended: bool) -> impl Iterator<Item = [f64; 2]> {
        self.limits.iter().zip(&self.entry_sums).map(move |([lower, upper], entry)| {
            match extended && entry.constant_mass > 0.5 * self.alpha * self.total {
                true => [lower.at.min(entry.constants[0]), (-upper.at).max(entry.constants[1])],
                false => [lower.at, -upper.at],
            }
        })
    }

    /// After `at`: the least alpha at which each entry's lower limit is above its null, and its upper below.
    /// NaN for an entry that varies in no model, unless it is extended to the null.
    pub fn levels(&self, extended: bool) -> impl Iterator<Item = [f64; 2]> {
        self.entry_sums.iter().enumerate().map(move |(i, entry)| {
            let null = self.origins[i];
            let reaches_null = [entry.constants[0] <= null, entry.constants[1] >= null];
            [0, 1].map(|side| {
                let ConfidenceLimit { is_settled, sums, .. } = self.limits[i][side];
                let tail = match is_settled {
                    true if entry.mass == 0.0 => f64::NAN,
                    // The limits are infinite.
                    true => 0.5,
                    false => (sums[0][0] / entry.mass).max(sums[1][0] / self.variance_masses[i]),
                };
                let constant_share = entry.constant_mass / self.total;
                let tail = if extended && reaches_null[side] { tail.max(constant_share) } else { tail };
                2.0 * tail
            })
        })
    }
}
