//! Chooses the instruction set at run time.

use fearless_simd::Level;

#[cfg(not(test))]
#[inline(always)]
pub fn level() -> Level {
    Level::new()
}

#[cfg(test)]
pub use testing::level;

/// Runs the body with the best instructions that this processor has.
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}
pub(crate) use with_simd;

#[cfg(test)]
pub mod testing {
    use super::*;

    thread_local!(static LEVEL: std::cell::Cell<Level> = std::cell::Cell::new(Level::new()));

    pub fn level() -> Level {
        LEVEL.get()
    }

    /// Runs `test` on each instruction set that this processor has.
    pub fn on_each_level(mut test: impl FnMut()) {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let lower = [
            best.as_sse2().map(Level::Sse2),
            best.as_sse4_2().map(Level::Sse4_2),
            best.as_avx512().and(best.as_avx2()).map(Level::Avx2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let lower = [None];
        for level in lower.into_iter().flatten().chain([best]) {
            LEVEL.set(level);
            test();
        }
    }
}
