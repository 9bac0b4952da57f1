//! Reads arrays that broadcast against each other, in any layout, without copying them whole.
//!
//! One axis holds the models. Each place on the other axes is one *average*, and these are numbered in C order. A
//! *strip* is a range of averages, which go side by side in the lanes.

use std::ops::Range;

/// The arrays, in the order of their strides.
pub const WEIGHTS: usize = 0;
pub const ESTIMATES: usize = 1;
pub const SE: usize = 2;
pub const INCLUDED: usize = 3;

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    /// By array; zero where it is broadcast.
    pub strides: [usize; 4],
}

pub struct Grid {
    pub models: Axis,
    /// The fastest axis of the averages. A *run* is one line along it.
    pub run: Axis,
    /// The rest, from fast to slow.
    outer: Vec<Axis>,
}

impl Grid {
    /// Joins neighbouring axes wherever every array allows it, so that runs are long.
    pub fn new(models: Axis, others: impl DoubleEndedIterator<Item = Axis>) -> Self {
        let mut axes: Vec<Axis> = Vec::new();
        for axis in others.rev().filter(|axis| axis.len > 1) {
            match axes.last_mut() {
                Some(last) if last.strides.map(|stride| stride * last.len) == axis.strides => {
                    last.len *= axis.len
                }
                _ => axes.push(axis),
            }
        }
        let run = if axes.is_empty() { Axis { len: 1, strides: [0; 4] } } else { axes.remove(0) };
        Self { models, run, outer: axes }
    }

    /// Where an average's first model is, in each array.
    fn locate(&self, mut average: usize) -> [usize; 4] {
        let mut starts = [0; 4];
        for axis in std::iter::once(&self.run).chain(&self.outer) {
            let place = average % axis.len;
            starts.iter_mut().zip(axis.strides).for_each(|(start, stride)| *start += place * stride);
            average /= axis.len;
        }
        starts
    }

    /// Points `strip` at these averages.
    pub fn select(&self, averages: Range<usize>, strip: &mut Strip) {
        let (run, len) = (self.run, averages.len());
        (strip.len, strip.starts) = (len, self.locate(averages.start));
        strip.offsets.clear();
        strip.steps = if len == 1 { [0; 4] } else { run.strides };
        let mut place = averages.start % run.len;
        if place + len <= run.len {
            return;
        }
        let mut starts = strip.starts;
        for average in averages {
            if place == run.len {
                (place, starts) = (0, self.locate(average));
            }
            strip.offsets.push(starts);
            starts.iter_mut().zip(run.strides).for_each(|(start, stride)| *start += stride);
            place += 1;
        }
    }
}

#[derive(Default)]
pub struct Strip {
    pub len: usize,
    /// By array, where the first average starts, and the step to the next.
    pub starts: [usize; 4],
    steps: [usize; 4],
    /// Where each average starts, if the strip spans several runs; otherwise empty.
    offsets: Vec<[usize; 4]>,
}

impl Strip {
    /// Whether every average reads the same entries of this array.
    pub fn shares(&self, array: usize) -> bool {
        self.offsets.is_empty() && self.steps[array] == 0
    }
}

/// One array's values for some models of a strip: row `i` starts at `i * stride`.
#[derive(Clone, Copy)]
pub struct Tile<'a, T> {
    values: &'a [T],
    stride: usize,
}

impl<'a, T> Tile<'a, T> {
    pub const EMPTY: Self = Self { values: &[], stride: 0 };

    #[inline(always)]
    pub fn row(&self, i: usize, len: usize) -> &'a [T] {
        &self.values[i * self.stride..][..len]
    }
}

/// Gives one array's tiles.
pub struct Reader<'a, T> {
    values: &'a [T],
    array: usize,
    model_stride: usize,
    copy: Vec<T>,
    /// The models in `copy`. Empty this when the strip changes.
    pub copied: Range<usize>,
}

impl<'a, T: Copy + Default> Reader<'a, T> {
    pub fn new(values: &'a [T], array: usize, grid: &Grid) -> Self {
        Self { values, array, model_stride: grid.models.strides[array], copy: Vec::new(), copied: 0..0 }
    }

    /// Rows of `padded` values. Those past the strip's own are arbitrary, and fill lanes that nothing reads.
    #[inline]
    pub fn tile(&mut self, strip: &Strip, models: Range<usize>, padded: usize) -> Tile<'_, T> {
        let (stride, start) = (self.model_stride, strip.starts[self.array]);
        let is_contiguous = strip.offsets.is_empty() && (strip.steps[self.array] == 1 || strip.len == 1);
        let span = start + models.start * stride..start + (models.end - 1) * stride + padded;
        if is_contiguous && let Some(values) = self.values.get(span) {
            return Tile { values, stride };
        }
        if self.copied != models {
            self.gather(strip, models, padded);
        }
        Tile { values: &self.copy, stride: padded }
    }

    fn gather(&mut self, strip: &Strip, models: Range<usize>, padded: usize) {
        let (array, start, step) = (self.array, strip.starts[self.array], strip.steps[self.array]);
        self.copy.resize(self.copy.len().max(models.len() * padded), T::default());
        for (model, row) in models.clone().zip(self.copy.chunks_exact_mut(padded)) {
            let (values, row) = (&self.values[model * self.model_stride..], &mut row[..strip.len]);
            if !strip.offsets.is_empty() {
                row.iter_mut().zip(&strip.offsets).for_each(|(slot, offsets)| *slot = values[offsets[array]]);
            } else if step == 1 {
                row.copy_from_slice(&values[start..][..strip.len]);
            } else {
                row.iter_mut().enumerate().for_each(|(i, slot)| *slot = values[start + i * step]);
            }
        }
        self.copied = models;
    }
}
