//! Who is at risk at each event time.
//!
//! Time is read backwards, so that a risk set mostly grows: a row joins it at the time when the row ends, and
//! leaves it only if the row entered the study late. Event times are numbered in that order, stratum by stratum.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::model::Data;

pub struct EventTime {
    pub stratum: f64,
    pub time: f64,
    /// Two times are in one group if a row is at risk at both, or a chain of such rows joins them. Without late
    /// entry, the groups are the strata. The likelihood never compares rows of different groups.
    pub group: usize,
}

/// How a row changes the risk set: it leaves, or it joins as a censored row or as an event. At one time, the
/// changes come in this order.
#[derive(Clone, Copy, PartialEq)]
pub enum Move {
    Leaves,
    Censored,
    Event,
}

#[derive(Clone, Copy)]
pub struct Change {
    /// The first event time that it affects.
    pub time: usize,
    pub kind: Move,
    pub row: usize,
}

/// Whether change i is an event at the same time as the one before.
pub fn is_tied(changes: &[Change], i: usize) -> bool {
    matches!(changes.get(i.wrapping_sub(1)..=i), Some([a, b]) if a.kind == Move::Event && a.time == b.time)
}

pub fn is_event(data: &Data, row: usize) -> bool {
    data.role("status").is_some_and(|status| status[row] != 0.0)
}

pub struct RiskSets {
    pub times: Vec<EventTime>,
    /// By row: the event times at which it is at risk.
    pub spans: Vec<Range<usize>>,
    /// In order. Rows that are never at risk are left out, and an event comes once for each that it stands for.
    pub changes: Vec<Change>,
}

impl RiskSets {
    pub fn new(data: &Data) -> Result<Self> {
        let (n, strata, starts) = (data.n_rows(), data.role("strata"), data.role("start"));
        let stratum = |row: usize| strata.map_or(0, |strata| strata[row] as u32);
        let ends = |row: usize| if is_event(data, row) { Move::Event } else { Move::Censored };
        let mut moves: Vec<_> = (0..n).map(|row| (stratum(row), data.y[row], ends(row), row)).collect();
        let starts = starts.unwrap_or_default().iter().enumerate();
        moves.extend(starts.map(|(row, &start)| (stratum(row), start, Move::Leaves, row)));
        // By stratum, then latest first, then by kind. Times are not negative, so they sort as their bits do.
        moves.sort_unstable_by_key(|&(stratum, time, kind, _)| {
            u128::from(stratum) << 66 | u128::from(!time.abs().to_bits()) << 2 | kind as u128
        });

        let (mut times, mut spans) = (Vec::<EventTime>::new(), vec![0..0; n]);
        let mut changes = Vec::with_capacity(moves.len());
        for moves in moves.chunk_by(|a, b| a.0 == b.0) {
            let (first_time, first_change) = (times.len(), changes.len());
            for &(stratum, time, kind, row) in moves {
                if kind == Move::Event && times[first_time..].last().is_none_or(|last| last.time != time) {
                    times.push(EventTime { stratum: stratum.into(), time, group: 0 });
                }
                changes.push(Change { time: times.len() - usize::from(kind == Move::Event), kind, row });
            }
            for &Change { time, kind, row } in &changes[first_change..] {
                match kind {
                    Move::Leaves => spans[row].end = time,
                    _ => spans[row] = time..times.len(),
                }
            }
        }
        if times.is_empty() {
            return Err(Error::Refused("there are no events, so no model has a fit".into()));
        }
        number_groups(&mut times, &spans);

        // The running sums start again with each group, so a row need not leave at the end of its own.
        changes.retain(|change| {
            let span = &spans[change.row];
            let is_in_group =
                || times.get(span.end).is_some_and(|next| next.group == times[span.start].group);
            !span.is_empty() && (change.kind != Move::Leaves || is_in_group())
        });
        if let Some(frequencies) = &data.freq_weights {
            // Efron's rule needs each of the events that a row stands for.
            let count = |change: Change| {
                if change.kind == Move::Event { frequencies[change.row] as usize } else { 1 }
            };
            changes =
                changes.into_iter().flat_map(|change| std::iter::repeat_n(change, count(change))).collect();
        }
        Ok(Self { times, spans, changes })
    }
}

/// Sets each time's `group`. A new one starts at each time that no span joins to the time before.
fn number_groups(times: &mut [EventTime], spans: &[Range<usize>]) {
    let mut ends = vec![0; times.len()];
    for span in spans.iter().filter(|span| !span.is_empty()) {
        ends[span.start] = ends[span.start].max(span.end);
    }
    let (mut group, mut joined_until) = (0, 1);
    for (t, time) in times.iter_mut().enumerate() {
        group += usize::from(t >= joined_until);
        (joined_until, time.group) = (joined_until.max(ends[t]), group);
    }
}
