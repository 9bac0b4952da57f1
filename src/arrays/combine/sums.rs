//! The weighted sums behind an average, with one average in each lane.
//!
//! The average is b = sum w_m b_m. With standard errors s_m, its own is one of
//!
//! ```text
//! revised (Burnham and Anderson 2004)    sqrt(sum w_m (s_m^2 + (b_m - b)^2))
//! Buckland et al. (1997)                 sum w_m sqrt(s_m^2 + (b_m - b)^2)
//! ```

use crate::simd::{Mask, Pack, Simd};

pub type Vector<S> = Pack<S, 1>;

/// What a pass sums, with `deviation` an estimate's distance from a given origin.
#[derive(Clone, Copy, PartialEq)]
pub enum Summands {
    /// Weight and deviation.
    Mean,
    /// Weight, deviation and deviation^2 + se^2.
    Revised,
    /// sqrt(deviation^2 + se^2) alone.
    Buckland,
}

#[derive(Clone, Copy)]
pub struct Sums<S: Simd> {
    /// The weights of the models that omit the quantity, and of those that include it.
    without: Vector<S>,
    with: Vector<S>,
    deviations: Vector<S>,
    /// Of deviation^2 + se^2 or, for `Buckland`, of its root.
    squares: Vector<S>,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        let zero = Vector::splat(simd, 0.0);
        Self { without: zero, with: zero, deviations: zero, squares: zero }
    }

    /// Adds one model. Lanes outside `counts` omit the quantity or have no weight, and may hold NaN.
    ///
    /// Buckland's pass waits on the processor's square root unit. So the model in every fourth `place` takes its root
    /// by multiplications instead.
    #[inline(always)]
    pub fn add(
        &mut self,
        summands: Summands,
        place: usize,
        weight: Vector<S>,
        [mut deviation, se]: [Vector<S>; 2],
        counts: Option<Mask<S, 1>>,
    ) {
        let (mut square, mut share) = (se.mul_add(se, deviation * deviation), weight);
        if let Some(counts) = counts {
            (deviation, square) = (counts.select(deviation, 0.0), counts.select(square, 0.0));
            share = counts.select(weight, 0.0);
        }
        if summands != Summands::Buckland {
            self.with += share;
            self.deviations = deviation.mul_add(weight, self.deviations);
            if counts.is_some() {
                self.without += weight - share;
            }
        }
        match summands {
            Summands::Mean => {}
            Summands::Revised => self.squares = square.mul_add(weight, self.squares),
            Summands::Buckland => {
                let root = if place.is_multiple_of(4) { square.sqrt_by_series() } else { square.sqrt() };
                self.squares = root.mul_add(weight, self.squares);
            }
        }
    }

    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        self.without += other.without;
        self.with += other.with;
        self.deviations += other.deviations;
        self.squares += other.squares;
    }

    /// Where the lanes held different models of one average: their total, in every lane.
    #[inline(always)]
    pub fn across_lanes(self) -> Self {
        Self {
            without: self.without.constant(self.without.sum()),
            with: self.with.constant(self.with.sum()),
            deviations: self.deviations.constant(self.deviations.sum()),
            squares: self.squares.constant(self.squares.sum()),
        }
    }

    /// The average, its revised standard error and the importance. A full average is a mixture of the scaled one
    /// and zero.
    #[inline(always)]
    pub fn figures(&self, origin: Vector<S>, scaled: bool) -> [Vector<S>; 3] {
        let total = self.with + self.without;
        let (with, deviation) = (self.with / total, self.deviations / self.with);
        let (mean, variance) = (origin + deviation, (self.squares / self.with - deviation * deviation).abs());
        if scaled {
            return [mean, variance.sqrt(), with];
        }
        let (variance, is_included) = (with * (variance + self.without / total * mean * mean), with.gt(0.0));
        [is_included.select(with * mean, 0.0), is_included.select(variance.sqrt(), 0.0), with]
    }

    /// Buckland's standard error, given a second pass's `distances` from the average `mean`.
    #[inline(always)]
    pub fn buckland(&self, distances: &Self, mean: Vector<S>, scaled: bool) -> Vector<S> {
        match scaled {
            true => distances.squares / self.with,
            false => (distances.squares + self.without * mean.abs()) / (self.with + self.without),
        }
    }
}
