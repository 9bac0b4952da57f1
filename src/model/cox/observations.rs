//! A Cox model's data, laid out for passes over its rows.
//!
//! The working columns have a *place* for each change to the risk set, so a row that enters late has two.

use std::ops::Range;

use super::centering::center_in_groups;
use super::risk_sets::{Change, EventTime, Move, RiskSets};
use super::segment::{Segment, split_into_segments};
use crate::error::Result;
use crate::linalg::{Columns, add_combination};
use crate::model::{Data, Design};
use crate::simd::Aligned;
use crate::threads::Job;

/// One event, or a row that is censored.
pub struct Subject {
    /// Its row in the data.
    pub row: usize,
    /// Its place in the working columns.
    pub place: usize,
    /// The event times at which it is at risk. An event happens at the first of them.
    pub times: Range<usize>,
    /// A censored row's frequency weight, and 1 for an event.
    pub weight: f64,
    pub is_event: bool,
}

pub struct Observations {
    pub n_events: f64,
    pub times: Vec<EventTime>,
    /// In the order of their first times. Within one time, the events come last.
    pub subjects: Vec<Subject>,
    /// For each group of times: what was subtracted from each column, and then from the offset.
    pub centers: Vec<Vec<f64>>,
    /// These four go by place.
    pub x: Columns,
    pub offset: Aligned,
    /// Negative where a row leaves the risk set, and zero for padding.
    pub weights: Aligned,
    /// 1 for an event, and otherwise 0.
    pub events: Aligned,
    pub segments: Vec<Segment>,
}

impl Observations {
    /// Also returns the design, which has only the rows that are ever at risk.
    pub fn new(data: &Data, job: &Job) -> Result<(Self, Design)> {
        let RiskSets { times, spans, changes } = RiskSets::new(data)?;
        let mut joining: Vec<&Change> = changes.iter().filter(|change| change.kind != Move::Leaves).collect();
        joining.dedup_by_key(|change| change.row);
        let rows: Vec<usize> = joining.iter().map(|change| change.row).collect();
        let (centered, centers) = center_in_groups(data.take(&rows), |i| times[joining[i].time].group);
        // The search ranks the terms by a rough response: how early a row's event is, if it has one.
        let earliness = |change: &&Change| if change.kind == Move::Event { change.time as f64 } else { 0.0 };
        let response: Vec<f64> = joining.iter().map(earliness).collect();
        let design = Design::new(&centered, &response, f64::INFINITY, job)?;

        let (segments, places) = split_into_segments(&changes, &times);
        let len = segments.last().map_or(0, |segment| segment.places.end);
        let mut position = vec![0; data.n_rows()];
        rows.iter().enumerate().for_each(|(i, &row)| position[row] = i);
        let [mut offset, mut weights, mut events] = [(); 3].map(|()| Aligned::zeros(len));
        let (mut source, mut subjects) = (vec![0; len], Vec::with_capacity(rows.len()));
        for (&Change { kind, row, .. }, place) in changes.iter().zip(places) {
            let (i, is_event) = (position[row], kind == Move::Event);
            let weight = if is_event { 1.0 } else { centered.response(i).frequency };
            (source[place], offset[place], events[place]) = (i, centered.offset(i), is_event.into());
            weights[place] = if kind == Move::Leaves { -weight } else { weight };
            if kind != Move::Leaves {
                subjects.push(Subject { row, place, times: spans[row].clone(), weight, is_event });
            }
        }
        let (x, n_events) =
            (design.working_columns(&centered, len, |place| source[place]), events.iter().sum());
        Ok((Self { n_events, times, subjects, centers, x, offset, weights, events, segments }, design))
    }

    /// The linear predictors, offset + X `params`, by place.
    pub fn eta(&self, x: &[&[f64]], params: &[f64]) -> Vec<f64> {
        let mut eta = self.offset.to_vec();
        add_combination(&mut eta, x, params);
        eta
    }
}
