//! Storage that is aligned for vector loads.

use std::ops::{Deref, DerefMut};

/// The bytes in a cache line, and the most numbers that can lie before the start of one.
const CACHE_LINE: usize = 64;
const MOST_PADDING: usize = CACHE_LINE / size_of::<f64>() - 1;

/// Numbers that start on a cache line, so that no vector load straddles two.
pub struct Aligned {
    buffer: Vec<f64>,
    start: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        let mut buffer = vec![0.0; len + MOST_PADDING];
        let start = buffer.as_ptr().align_offset(CACHE_LINE).min(MOST_PADDING);
        buffer.truncate(start + len);
        Self { buffer, start }
    }

    pub fn from_fn(len: usize, value: impl Fn(usize) -> f64) -> Self {
        let mut numbers = Self::zeros(len);
        numbers.iter_mut().enumerate().for_each(|(i, slot)| *slot = value(i));
        numbers
    }
}

/// A copy of the buffer alone would lose its alignment.
impl Clone for Aligned {
    fn clone(&self) -> Self {
        Self::from_fn(self.len(), |i| self[i])
    }
}

impl Deref for Aligned {
    type Target = [f64];
    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.buffer[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..]
    }
}
