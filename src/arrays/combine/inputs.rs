//! The arrays that are to be averaged, and how they are read: a *tile* of a few models at a time.

use std::ops::Range;

use super::broadcast::{ESTIMATES, Grid, INCLUDED, Reader, SE, Strip, WEIGHTS};

/// The most estimates in a tile, so that it stays in the first-level cache.
pub const TILE: usize = 2048;
/// The most models in a tile.
pub const BLOCK: usize = 64;
/// Models summed in registers. Few, so that memory is read nearly in order.
pub const ROWS: usize = 4;
/// An average with fewer models is not worth lanes of its own.
const LEAST_MODELS: usize = 24;

pub struct Combination<'a> {
    pub grid: Grid,
    /// Relative likelihoods: the largest of each average is 1.
    pub weights: &'a [f64],
    pub estimates: &'a [f64],
    pub se: Option<&'a [f64]>,
    pub included: Option<&'a [u8]>,
    pub scaled: bool,
    pub buckland: bool,
}

pub struct Readers<'a> {
    pub weights: Reader<'a, f64>,
    pub estimates: Reader<'a, f64>,
    pub se: Reader<'a, f64>,
    pub included: Reader<'a, u8>,
}

impl<'a> Combination<'a> {
    /// Whether an average's many models lie side by side in memory, and so fill the lanes.
    pub(super) fn has_models_in_lanes(&self) -> bool {
        self.grid.models.len >= LEAST_MODELS && self.grid.models.strides == [1; 4]
    }

    pub(super) fn readers(&self) -> Readers<'a> {
        Readers {
            weights: Reader::new(self.weights, WEIGHTS, &self.grid),
            estimates: Reader::new(self.estimates, ESTIMATES, &self.grid),
            se: Reader::new(self.se.unwrap_or_default(), SE, &self.grid),
            included: Reader::new(self.included.unwrap_or_default(), INCLUDED, &self.grid),
        }
    }

    /// A model's weight in the strip's first average.
    #[inline(always)]
    pub(super) fn shared_weight(&self, strip: &Strip, model: usize) -> f64 {
        self.weights[strip.starts[WEIGHTS] + model * self.grid.models.strides[WEIGHTS]]
    }
}

/// Makes `values` so many copies of `value`. `Vec::resize` alone is not inlined, and so writes with narrow
/// instructions.
#[inline(always)]
pub fn refill<T: Copy>(values: &mut Vec<T>, len: usize, value: T) {
    if values.len() != len {
        values.resize(len, value);
    }
    for slot in values {
        *slot = value;
    }
}

/// The models of each tile, whose rows have `padded` values.
#[inline(always)]
pub fn blocks(models: Range<usize>, padded: usize) -> impl Iterator<Item = Range<usize>> {
    let block = (TILE / padded).clamp(2 * ROWS, BLOCK);
    models.clone().step_by(block).map(move |first| first..models.end.min(first + block))
}
