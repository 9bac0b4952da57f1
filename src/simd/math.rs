//! Elementary functions on packs. The polynomials are Chebyshev fits.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::prelude::*;

use super::pack::{Pack, each};

/// ln 2 in two parts. The first is short, so that its multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3FE6_2E42_FEE0_0000);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this rounds to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// This minus half the bits of x is about the bits of 1 / sqrt(x).
const INVERSE_ROOT_BITS: u64 = 0x5FE6_EB50_C7B5_37A9;

/// e^x is a normal number between the first two of these, and rounds to zero below the third.
const LEAST_EXPONENT: f64 = -708.0;
const MOST_EXPONENT: f64 = 709.0;
const UNDERFLOW_EXPONENT: f64 = -745.2;

/// 2^64. Relative likelihoods are held times this, which keeps even the smallest a normal number.
pub const LIFT: f64 = (1u128 << 64) as f64;

/// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
const EXP: [f64; 10] = [
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
];
/// (2 atanh(s) / s - 2) / s^2, in s^2, for |s| <= 0.1716.
const ATANH: [f64; 7] = [
    0.666666666666667,
    0.39999999999899444,
    0.2857142862600327,
    0.22222211130259878,
    0.18182889455674947,
    0.15331710618210773,
    0.14616585424888623,
];
/// (z + 5) P(Z > z) e^(z^2 / 2), in (z - 5) / (z + 5), for z >= 0.
const NORMAL_TAIL: [f64; 22] = [
    0.7691930497500625,
    -0.665382502890057,
    0.4953056159700742,
    -0.3135331566712685,
    0.16502036616646917,
    -0.06911863870764244,
    0.02079506686107183,
    -0.0029933767497392827,
    -0.0007978698884942293,
    0.0005448988931801902,
    -5.9373446030001774e-05,
    -4.976197383820404e-05,
    1.6674640405053948e-05,
    3.978326243548211e-06,
    -2.757305876450245e-06,
    -3.3160315902947177e-07,
    4.196236622315215e-07,
    3.6240290289174393e-08,
    -5.711796434984854e-08,
    -5.2025032250268085e-09,
    4.947336669721597e-09,
    5.392100173719371e-10,
];

impl<S: Simd, const K: usize> Pack<S, K> {
    /// Coefficients run from the constant up.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        // Even and odd powers make two chains, each half as long as Horner's one.
        let square = self * self;
        let (mut even, mut odd) =
            (self.constant(coefficients[(N - 1) / 2 * 2]), self.constant(coefficients[N / 2 * 2 - 1]));
        for i in (0..(N - 1) / 2).rev() {
            even = even.mul_add(square, coefficients[2 * i]);
        }
        for i in (0..N / 2 - 1).rev() {
            odd = odd.mul_add(square, coefficients[2 * i + 1]);
        }
        odd.mul_add(self, even)
    }

    /// e^x times 2^`boost`, which must be a normal number.
    #[inline(always)]
    fn boosted_exp(self, boost: f64) -> Self {
        let rounded = self.mul_add(LOG2_E, ROUNDER + boost);
        let power = rounded - (ROUNDER + boost);
        let r = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, self));
        let value = r.polynomial(&EXP).mul_add(r * r, r) + 1.0;
        each!(value, i => S::f64s::from_bits(value.0[i].to_bits() + (rounded.0[i].to_bits() << 52)))
    }

    /// e^x, with x clamped so that the result is finite and never subnormal.
    #[inline(always)]
    pub fn exp(self) -> Self {
        self.max(LEAST_EXPONENT).min(MOST_EXPONENT).boosted_exp(0.0)
    }

    /// `LIFT` e^x for x <= 0, and zero where e^x underflows. Subnormal arithmetic is slow on many
    /// processors, and this way only a last multiplication meets it.
    #[inline(always)]
    pub fn lifted_exp(self) -> Self {
        self.gt(UNDERFLOW_EXPONENT).select(self.boosted_exp(64.0), 0.0)
    }

    /// The natural log, for positive numbers that are not subnormal.
    #[inline(always)]
    pub fn ln(self) -> Self {
        // Splits x into 2^power times a number from sqrt(1/2) to sqrt(2).
        let root_half = FRAC_1_SQRT_2.to_bits();
        let (mut power, mut reduced) = (self, self);
        for i in 0..K {
            let bits = self.0[i].to_bits() + (1f64.to_bits() - root_half);
            power.0[i] = S::f64s::from_bits((bits >> 52) | ROUNDER.to_bits());
            reduced.0[i] = S::f64s::from_bits((bits & ((1u64 << 52) - 1)) + root_half);
        }
        let (power, f) = (power - (ROUNDER + 1023.0), reduced - 1.0);
        let s = f / (f + 2.0);
        let square = s * s;
        let small = s.mul_add(square.mul_add(square.polynomial(&ATANH), -f), power * LN_2_LOW);
        power.mul_add(LN_2_HIGH, f + small)
    }

    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let sum = self + 1.0;
        sum.ln() + (self - (sum - 1.0)) / sum
    }

    /// The square root of finite numbers, by multiplications alone. A loop that would wait on the divider can send
    /// some of its roots this way.
    #[inline(always)]
    pub fn sqrt_by_series(self) -> Self {
        // Halving and negating the exponent gives 1 / sqrt(x) to within 3.5%.
        let mut inverse = each!(self, i => {
            S::f64s::from_bits(S::u64s::splat(self.simd(), INVERSE_ROOT_BITS) - (self.0[i].to_bits() >> 1))
        });
        let mut root = self * inverse;
        // Goldschmidt's iteration, with the series of (1 - miss)^(-1/2) to the third power.
        for _ in 0..2 {
            let miss = (-root).mul_add(inverse, 1.0);
            let factor = miss.mul_add(0.3125, 0.375).mul_add(miss, 0.5).mul_add(miss, 1.0);
            (root, inverse) = (root * factor, inverse * factor);
        }
        root
    }

    /// P(Z > z) e^(z^2 / 2) for a standard normal Z and z >= 0.
    #[inline(always)]
    pub fn scaled_normal_tail(self) -> Self {
        let reciprocal = (self + 5.0).recip();
        ((self - 5.0) * reciprocal).polynomial(&NORMAL_TAIL) * reciprocal
    }
}

#[cfg(test)]
mod tests {
    use crate::simd::{LIFT, Pack, testing::on_each_level, with_simd};

    /// Compares a method with `libm` on a grid, to so many units in the last place.
    macro_rules! check {
        ($method:ident $(/ $scale:ident)?, $exact:expr, $grid:expr, $ulps:expr) => {
            on_each_level(|| {
                for x in (0..100_000).map(|i| $grid(f64::from(i) / 1e5)) {
                    let found = with_simd!(simd => Pack::<_, 1>::splat(simd, x).$method().lane(0))$( / $scale)?;
                    let exact: f64 = $exact(x);
                    assert!(found.to_bits().abs_diff(exact.to_bits()) <= $ulps, "{x}: {found} {exact}");
                }
            })
        };
    }

    #[test]
    fn exponentials() {
        check!(exp, libm::exp, |u| 1417.0 * u - 708.0, 2);
        check!(lifted_exp / LIFT, libm::exp, |u| -760.0 * u, 2);
        check!(lifted_exp / LIFT, libm::exp, |u: f64| -(800.0 * u).exp(), 2);
    }

    #[test]
    fn logarithms() {
        check!(ln, libm::log, |u: f64| (1400.0 * u - 700.0).exp(), 2);
        check!(ln, libm::log, |u| 0.5 + 1.5 * u, 2);
        check!(ln_1p, libm::log1p, |u: f64| (80.0 * u - 60.0).exp(), 2);
    }

    #[test]
    fn roots() {
        check!(sqrt_by_series, f64::sqrt, |u: f64| (1400.0 * u - 700.0).exp(), 4);
        check!(sqrt_by_series, f64::sqrt, |u| 4.0 * u, 4);
    }

    #[test]
    fn normal_tail() {
        // Rounding z / sqrt(2) and z^2 costs the reference itself about z^2 units.
        let exact = |z: f64| 0.5 * libm::erfc(z / 2f64.sqrt()) * libm::exp(z * z / 2.0);
        check!(scaled_normal_tail, exact, |u| 2.0 * u, 16);
        check!(scaled_normal_tail, exact, |u| 30.0 * u, 2000);
    }
}
