//! A sum of weights with an extended exponent, since weights can differ by far more than a double's range.

use serde::{Deserialize, Serialize};

/// The natural log of the ratio between one level and the next.
const STEP: f64 = 256.0;

/// `value * e^(STEP * level)`. Masses on one level add with no exponential.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mass {
    level: f64,
    pub value: f64,
}

impl Mass {
    pub const ZERO: Self = Self { level: f64::NEG_INFINITY, value: 0.0 };

    pub fn from_log(log: f64) -> Self {
        let level = (log / STEP).round();
        Self { level, value: (log - STEP * level).exp() }
    }

    pub fn log(self) -> f64 {
        STEP * self.level + self.value.ln()
    }

    /// Ignores a mass that is zero, or that came from the log of zero.
    pub fn add(&mut self, other: Self) {
        if other.value > 0.0 {
            self.absorb(other);
        }
    }

    /// Adds `other`, and returns the shares of the new sum that are due to the old sum and to `other`.
    #[inline]
    pub fn absorb(&mut self, other: Self) -> (f64, f64) {
        let (mut old, mut new) = (self.value, other.value);
        if other.level > self.level {
            old *= (STEP * (self.level - other.level)).exp();
            self.level = other.level;
        } else if other.level < self.level {
            new *= (STEP * (other.level - self.level)).exp();
        }
        self.value = old + new;
        let reciprocal = 1.0 / self.value;
        (old * reciprocal, new * reciprocal)
    }
}
