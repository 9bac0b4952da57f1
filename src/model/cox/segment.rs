//! A run of rows that is short enough to be summed within the cache, and that splits no tie.

use std::ops::Range;

use super::risk_sets::{Change, EventTime, is_tied};
use super::running_sum::{RunningSum, place};
use crate::linalg::BLOCK;
use crate::simd::{Aligned, Simd};

/// The rows of a segment, unless it must go on to the end of a tie.
const SEGMENT_ROWS: usize = 1024;

pub struct Segment {
    /// Where its rows are stored, padding included.
    pub places: Range<usize>,
    /// Running sums within each group of times: from the last time to the first, and the reverse.
    pub forwards: RunningSum,
    pub backwards: RunningSum,
    /// The same two within each tie, and 1 / d at the last of d tied events. None if there are no ties.
    ties: Option<([RunningSum; 2], Aligned)>,
}

/// The segments, and the place at which each change is stored.
pub fn split_into_segments(changes: &[Change], times: &[EventTime]) -> (Vec<Segment>, Vec<usize>) {
    let (mut segments, mut places, mut len) = (Vec::new(), Vec::with_capacity(changes.len()), 0);
    while places.len() < changes.len() {
        let end = (places.len() + SEGMENT_ROWS..changes.len()).find(|&i| !is_tied(changes, i));
        let range = places.len()..end.unwrap_or(changes.len());
        let segment = Segment::new(changes, range.clone(), len, times);
        places.extend((0..range.len()).map(|i| len + place(i, segment.places.len())));
        len = segment.places.end;
        segments.push(segment);
    }
    (segments, places)
}

impl Segment {
    /// For `changes[range]`, which are stored from place `first`.
    fn new(changes: &[Change], range: Range<usize>, first: usize, times: &[EventTime]) -> Self {
        let len = range.len().next_multiple_of(BLOCK);
        // Padding belongs with the row after it, so that sums carry across.
        let at = |i: usize| range.end.min(range.start + i);
        let continues_group = |i: usize| {
            let group = |at: usize| changes.get(at).map(|change| times[change.time].group);
            i > range.len() || at(i) == 0 || at(i) == changes.len() || group(at(i) - 1) == group(at(i))
        };
        let is_tied = |i: usize| is_tied(changes, at(i));
        let ties = (0..len).any(is_tied).then(|| {
            let (mut shares, mut tied) = (Aligned::zeros(len), 0.0);
            for i in 0..len {
                tied += 1.0;
                if !is_tied(i + 1) {
                    shares[place(i, len)] = 1.0 / std::mem::take(&mut tied);
                }
            }
            (RunningSum::pair(len, is_tied), shares)
        });
        let [forwards, backwards] = RunningSum::pair(len, continues_group);
        Self { places: first..first + len, forwards, backwards, ties }
    }

    /// Replaces the values of tied events by their mean, which gives Efron's rule.
    #[inline(always)]
    pub fn average_ties<S: Simd>(&self, simd: S, values: &mut [f64]) {
        if let Some(([forward, backward], shares)) = &self.ties {
            forward.apply(simd, values, None, &mut 0.0);
            backward.apply(simd, values, Some(shares), &mut 0.0);
        }
    }
}
