//! The one vector type, and its arithmetic.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;

/// The most lanes in any `Pack`. Arrays padded to a multiple of this need no tail loop.
pub const WIDEST: usize = 64;

/// `K` native vectors. Several independent chains hide the latency of each instruction.
#[derive(Clone, Copy)]
pub struct Pack<S: Simd, const K: usize>(pub(super) [S::f64s; K]);

/// True or false in each lane.
#[derive(Clone, Copy)]
pub struct Mask<S: Simd, const K: usize>([S::mask64s; K]);

/// Sets each vector of `$target` to `$value`. Closures such as `array::map`'s may fail to inline.
macro_rules! each {
    ($target:expr, $i:ident => $value:expr) => {{
        let mut result = $target;
        #[allow(clippy::needless_range_loop)]
        for $i in 0..K {
            result.0[$i] = $value;
        }
        result
    }};
}
pub(super) use each;

/// A pack, or a number that stands for one.
pub trait Operand<S: Simd, const K: usize>: Copy {
    fn spread(self, simd: S) -> Pack<S, K>;
}

impl<S: Simd, const K: usize> Operand<S, K> for f64 {
    #[inline(always)]
    fn spread(self, simd: S) -> Pack<S, K> {
        Pack::splat(simd, self)
    }
}

impl<S: Simd, const K: usize> Operand<S, K> for Pack<S, K> {
    #[inline(always)]
    fn spread(self, _: S) -> Self {
        self
    }
}

macro_rules! binary {
    ($($visibility:vis fn $name:ident;)*) => {$(
        #[inline(always)]
        $visibility fn $name(self, other: impl Operand<S, K>) -> Self {
            let other = other.spread(self.simd());
            each!(self, i => self.0[i].$name(other.0[i]))
        }
    )*};
}

macro_rules! comparison {
    ($($name:ident = $native:ident;)*) => {$(
        #[inline(always)]
        pub fn $name(self, other: impl Operand<S, K>) -> Mask<S, K> {
            let other = other.spread(self.simd());
            let first = self.0[0].$native(other.0[0]);
            each!(Mask::<S, K>([first; K]), i => self.0[i].$native(other.0[i]))
        }
    )*};
}

impl<S: Simd, const K: usize> Pack<S, K> {
    const NATIVE: usize = <S::f64s as SimdBase<S>>::LEN;
    pub const LEN: usize = K * Self::NATIVE;

    #[inline(always)]
    pub fn simd(self) -> S {
        self.0[0].token()
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([S::f64s::splat(simd, value); K])
    }

    /// Another pack of this shape, filled with `value`.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd(), value)
    }

    /// The first `LEN` values.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64]) -> Self {
        let values = &values[..Self::LEN];
        each!(Self::splat(simd, 0.0), i => {
            S::f64s::from_slice(simd, &values[i * Self::NATIVE..][..Self::NATIVE])
        })
    }

    /// Like `load`, with `filler` past the end of `values`.
    #[inline(always)]
    pub fn load_or(simd: S, values: &[f64], filler: f64) -> Self {
        if values.len() >= Self::LEN {
            return Self::load(simd, values);
        }
        let mut padded = [filler; WIDEST];
        padded[..values.len()].copy_from_slice(values);
        Self::load(simd, &padded)
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    pub fn store(self, out: &mut [f64]) {
        if out.len() >= Self::LEN {
            return self.store_all(out);
        }
        let mut padded = [0.0; WIDEST];
        self.store_all(&mut padded);
        out.copy_from_slice(&padded[..out.len()]);
    }

    #[inline(always)]
    fn store_all(self, out: &mut [f64]) {
        for (i, vector) in self.0.iter().enumerate() {
            vector.store_slice(&mut out[i * Self::NATIVE..][..Self::NATIVE]);
        }
    }

    #[inline(always)]
    pub fn from_fn(simd: S, mut value: impl FnMut(usize) -> f64) -> Self {
        let mut values = [0.0; WIDEST];
        for (lane, slot) in values[..Self::LEN].iter_mut().enumerate() {
            *slot = value(lane);
        }
        Self::load(simd, &values)
    }

    /// 0, 1, 2, ...
    #[inline(always)]
    pub fn lane_numbers(simd: S) -> Self {
        Self::from_fn(simd, |lane| lane as f64)
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> f64 {
        self.0[lane / Self::NATIVE][lane % Self::NATIVE]
    }

    // With a NaN, `min` and `max` give either operand.
    binary! { pub fn min; pub fn max; }
    comparison! { lt = simd_lt; gt = simd_gt; }

    /// `self * factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<S, K>, term: impl Operand<S, K>) -> Self {
        let (factor, term) = (factor.spread(self.simd()), term.spread(self.simd()));
        each!(self, i => self.0[i].mul_add(factor.0[i], term.0[i]))
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        each!(self, i => self.0[i].sqrt())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        each!(self, i => self.0[i].abs())
    }

    /// Multiplies `product` by each of the vectors.
    #[inline(always)]
    pub fn multiply_into(self, product: &mut Pack<S, 1>) {
        for vector in self.0 {
            product.0[0] *= vector;
        }
    }

    /// The sum of the vectors.
    #[inline(always)]
    pub fn narrowed(self) -> Pack<S, 1> {
        let mut total = self.0[0];
        for vector in &self.0[1..] {
            total += *vector;
        }
        Pack([total])
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.narrowed().0[0].reduce_sum()
    }

    #[inline(always)]
    pub fn smallest(self) -> f64 {
        let mut least = self.0[0];
        for vector in &self.0[1..] {
            least = least.min(*vector);
        }
        least.reduce_min()
    }
}

impl<S: Simd> Pack<S, 1> {
    /// Which of the first `LEN` bytes are not zero.
    #[inline(always)]
    pub fn nonzero(simd: S, bytes: &[u8]) -> Mask<S, 1> {
        const BYTE_OF_LANE: [u64; 8] =
            [0xFF, 0xFF << 8, 0xFF << 16, 0xFF << 24, 0xFF << 32, 0xFF << 40, 0xFF << 48, 0xFF << 56];
        let mut word = [0; 8];
        word[..Self::LEN].copy_from_slice(&bytes[..Self::LEN]);
        let own_byte = S::u64s::from_slice(simd, &BYTE_OF_LANE[..Self::LEN]) & u64::from_le_bytes(word);
        Mask([!own_byte.simd_eq(0u64)])
    }
}

impl<S: Simd, const K: usize> Mask<S, K> {
    #[inline(always)]
    pub fn select(self, yes: Pack<S, K>, no: impl Operand<S, K>) -> Pack<S, K> {
        let no = no.spread(yes.simd());
        each!(yes, i => self.0[i].select(yes.0[i], no.0[i]))
    }
}

macro_rules! operator {
    ($($trait:ident $name:ident),*) => {$(
        impl<S: Simd, const K: usize, T: Operand<S, K>> $trait<T> for Pack<S, K> {
            type Output = Self;
            #[inline(always)]
            fn $name(self, other: T) -> Self {
                let other = other.spread(self.simd());
                each!(self, i => self.0[i].$name(other.0[i]))
            }
        }
    )*};
}
operator!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const K: usize> AddAssign for Pack<S, K> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd, const K: usize> Neg for Pack<S, K> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        each!(self, i => -self.0[i])
    }
}
