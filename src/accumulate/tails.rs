//! Sums over the models' Student laws, from which tail-area intervals are solved.

use std::f64::consts::PI;

use crate::simd::{Pack, Simd, with_simd};

/// From here on, Hill's (1970) expansion of the equivalent normal deviate gives the tail to 1e-12.
const MANY_DF: f64 = 40.0;
/// Stands for the normal law.
const MOST_DF: f64 = 1e15;
/// Models lighter than this, beside the best for their entry, cannot move a tail area.
const NEGLIGIBLE: f64 = -45.0;

/// Some models, with a row of values and standard errors each. Entries of no variance do not count.
pub struct Laws<'a> {
    pub log_weights: &'a [f64],
    pub df: &'a [f64],
    pub values: &'a [f64],
    pub se: &'a [f64],
}

impl Laws<'_> {
    /// A model's entries that vary: position, value and standard error.
    #[inline(always)]
    fn row(&self, model: usize, entries: usize) -> impl Iterator<Item = (usize, f64, f64)> {
        let (values, se) =
            (&self.values[model * entries..][..entries], &self.se[model * entries..][..entries]);
        values
            .iter()
            .zip(se)
            .enumerate()
            .filter(|(_, (_, se))| **se > 0.0)
            .map(|(j, (value, se))| (j, *value, *se))
    }

    /// Updates, for each entry: the highest log weight; relative to it, the weighted sums of 1, the gap
    /// from `origin`, its square plus the variance, se^-3 and 1 / df; and the least and greatest of
    /// value -+ `reach` se.
    pub fn survey(&self, origin: &[f64], reach: f64, surveys: &mut [[f64; 8]]) {
        // Most entries share their best model, and so their weights.
        let mut last = (f64::NAN, 0.0);
        for (model, (&log_weight, df)) in self.log_weights.iter().zip(self.df).enumerate() {
            for (j, value, se) in self.row(model, origin.len()) {
                let [scale, sums @ .., low, high] = &mut surveys[j];
                if log_weight > *scale {
                    let shrink = (std::mem::replace(scale, log_weight) - log_weight).exp();
                    sums.iter_mut().for_each(|sum| *sum *= shrink);
                }
                if log_weight - *scale != last.0 {
                    last = (log_weight - *scale, (log_weight - *scale).exp());
                }
                let gap = value - origin[j];
                let terms = [1.0, gap, gap * gap + se * se, se.powi(-3), df.recip()];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += last.1 * term);
                let top = if se.is_finite() { value + reach * se } else { se };
                (*low, *high) = (low.min(value - reach * se), high.max(top));
            }
        }
    }

    /// Adds, for each entry and for its lower and upper limit: the weighted tail beyond the limit, the
    /// density there and its slope. An entry's `points` are its highest log weight and its two limits.
    pub fn add_tails(&self, points: &[[f64; 3]], sums: &mut [[[f64; 3]; 2]]) {
        with_simd!(simd => self.add_tails_with(simd, points, sums));
    }

    #[inline(always)]
    fn add_tails_with<S: Simd>(&self, simd: S, points: &[[f64; 3]], sums: &mut [[[f64; 3]; 2]]) {
        let (width, mut peaks) = (Pack::<S, 2>::LEN, Vec::<(f64, f64)>::new());
        let padded = (2 * points.len()).next_multiple_of(width);
        let (mut places, [mut outward, mut per_se, mut weights]) =
            (vec![0; points.len()], [(); 3].map(|()| vec![0.0; padded]));
        for (model, (&log_weight, &df)) in self.log_weights.iter().zip(self.df).enumerate() {
            let mut count = 0;
            for (j, value, se) in self.row(model, points.len()) {
                let ([scale, lower, upper], at) = (points[j], 2 * count);
                outward[at..at + 2].copy_from_slice(&[value - lower, upper - value]);
                per_se[at..at + 2].fill(se);
                weights[at..at + 2].fill(log_weight - scale);
                places[count] = j;
                count += usize::from(log_weight - scale > NEGLIGIBLE);
            }
            let df = df.min(MOST_DF);
            let peak = peaks.iter().find(|known| known.0 == df).map(|known| known.1).unwrap_or_else(|| {
                peaks.truncate(63);
                peaks.push((df, student_peak(df)));
                peaks[peaks.len() - 1].1
            });
            for at in (0..2 * count).step_by(width) {
                let reciprocal = Pack::<S, 2>::load(simd, &per_se[at..]).recip();
                let weight = Pack::load(simd, &weights[at..]).exp();
                let [tail, density, decay] = student(Pack::load(simd, &outward[at..]) * reciprocal, df, peak);
                let density = density * weight * reciprocal;
                (tail * weight).store(&mut outward[at..]);
                density.store(&mut per_se[at..]);
                (density * decay * reciprocal).store(&mut weights[at..]);
            }
            for (i, &j) in places[..count].iter().enumerate() {
                for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
                    let ([tail, density, slope], at) = (&mut sums[j][side], 2 * i + side);
                    (*tail, *density, *slope) =
                        (*tail + outward[at], *density + per_se[at], *slope + sign * weights[at]);
                }
            }
        }
    }
}

/// The density at zero.
fn student_peak(df: f64) -> f64 {
    // The difference of two large log gammas would cancel.
    let log_ratio = if df > 1e4 {
        0.5 * (0.5 * df).ln() - 0.25 / df
    } else {
        libm::lgamma(0.5 * df + 0.5) - libm::lgamma(0.5 * df)
    };
    log_ratio.exp() / (PI * df).sqrt()
}

/// The upper tail, the density, and the rate at which the density decays.
#[inline(always)]
fn student<S: Simd, const K: usize>(z: Pack<S, K>, df: f64, peak: f64) -> [Pack<S, K>; 3] {
    let z = z.max(-1e30).min(1e30);
    let excess = z * z * df.recip();
    let (log, shrink) = (excess.ln_1p(), (excess + 1.0).recip());
    let density = (log * (-0.5 * (df + 1.0))).exp() * peak;
    // At a fixed `excess`, each two more degrees of freedom take one term from the tail.
    let (mut raised, mut term, mut beyond) = (df, density * z.abs() * df.recip(), z.constant(0.0));
    while raised < MANY_DF {
        beyond += term;
        term = term * shrink * ((raised + 1.0) / (raised + 2.0));
        raised += 2.0;
    }
    let (y, b) = (log * (raised - 0.5), 48.0 * (raised - 0.5).powi(2));
    let correction = y.polynomial(&[-85.5, -24.0, -3.3, -0.4]) / (y * y).mul_add(0.8, 100.0 + b) + y + 3.0;
    let deviate = correction.mul_add(b.recip(), 1.0) * y.sqrt();
    let tail = deviate.scaled_normal_tail().mul_add((deviate * deviate * -0.5).exp(), beyond);
    [z.gt(0.0).select(tail, -tail + 1.0), density, z * shrink * ((df + 1.0) / df)]
}
