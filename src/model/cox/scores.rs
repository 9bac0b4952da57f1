//! Each row's part of the score, for the covariance of Lin and Wei (1989).
//!
//! Every event has a denominator s, and a mean m of the columns over it. A row with risk r gets x less the average m
//! of its time if it is an event, and loses r (x - m) / s for each denominator, in proportion to its part there.
//!
//! Its part of the information is about its expected events, the sum of those r / s, times the square of x less the
//! mean of m over them. That leaves out only the drift of m in time.

use std::ops::Range;

use super::observations::{Observations, Subject};
use crate::linalg::Columns;
use crate::model::RowScores;

impl Observations {
    /// By row of the data, of which there are `n_rows`.
    pub fn score_residuals(&self, params: &[f64], n_rows: usize) -> RowScores {
        let (eta, ties) = (self.eta(&self.x.all(), params), self.events_by_time());
        let risks: Vec<f64> = self.subjects.iter().map(|each| each.weight * eta[each.place].exp()).collect();
        let hazards: Vec<f64> = self.denominators(&ties, |i| risks[i]).into_iter().map(f64::recip).collect();
        let exposures = self.accumulated(&ties, &hazards);

        let [mut scores, mut centered] = [(); 2].map(|()| Columns::zeros(n_rows, params.len()));
        let mut weights = vec![0.0; n_rows];
        self.subjects.iter().enumerate().for_each(|(i, each)| weights[each.row] += risks[i] * exposures[i]);
        for (j, x) in self.x.all().into_iter().enumerate() {
            let mut means = self.denominators(&ties, |i| risks[i] * x[self.subjects[i].place]);
            means.iter_mut().zip(&hazards).for_each(|(sum, hazard)| *sum *= hazard);
            let weighted: Vec<f64> = means.iter().zip(&hazards).map(|(mean, hazard)| mean * hazard).collect();
            let (expected, scores) = (self.accumulated(&ties, &weighted), scores.column_mut(j));
            for (i, Subject { row, place, .. }) in self.subjects.iter().enumerate() {
                scores[*row] -= risks[i] * (x[*place] * exposures[i] - expected[i]);
                centered.column_mut(j)[*row] = x[*place] - expected[i] / exposures[i].max(f64::MIN_POSITIVE);
            }
            for events in &ties {
                let mean = means[events.clone()].iter().sum::<f64>() / events.len() as f64;
                for event in &self.subjects[events.clone()] {
                    scores[event.row] += x[event.place] - mean;
                }
            }
        }
        RowScores { x: scores, residuals: vec![1.0; n_rows], weights, centered: Some(centered), excess: None }
    }

    /// For each time, its events' positions among the subjects.
    fn events_by_time(&self) -> Vec<Range<usize>> {
        let mut events = vec![0..0; self.times.len()];
        for (i, subject) in self.subjects.iter().enumerate().filter(|(_, subject)| subject.is_event) {
            let own = &mut events[subject.times.start];
            *own = i - own.len()..i + 1;
        }
        events
    }

    /// Whether time t is in the group of the one numbered before it.
    fn continues_group(&self, t: usize) -> bool {
        matches!(self.times.get(t.wrapping_sub(1)..=t), Some([a, b]) if a.group == b.group)
    }

    /// By subject: for an event, the sum of the subjects' `value` over its denominator. For the others, 1.
    fn denominators(&self, ties: &[Range<usize>], value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut changes = vec![0.0; self.times.len()];
        for (i, Subject { times, is_event, .. }) in self.subjects.iter().enumerate() {
            if !is_event {
                changes[times.start] += value(i);
            }
            if self.continues_group(times.end) {
                changes[times.end] -= value(i);
            }
        }
        let (mut sums, mut total) = (vec![1.0; self.subjects.len()], 0.0);
        for (t, events) in ties.iter().enumerate() {
            total = changes[t] + if self.continues_group(t) { total } else { 0.0 };
            let mean = events.clone().map(&value).sum::<f64>() / events.len() as f64;
            for sum in &mut sums[events.clone()] {
                total += mean;
                *sum = total;
            }
        }
        sums
    }

    /// The transpose of `denominators`: for each subject, the events' `values` times its part in their denominators.
    fn accumulated(&self, ties: &[Range<usize>], values: &[f64]) -> Vec<f64> {
        // Over time t and the rest of its group, which are earlier.
        let mut totals = vec![0.0; self.times.len()];
        let from = |totals: &[f64], t: usize| if self.continues_group(t) { totals[t] } else { 0.0 };
        let mut sums = vec![0.0; self.subjects.len()];
        for (t, events) in ties.iter().enumerate().rev() {
            let (own, earlier) = (&values[events.clone()], from(&totals, t + 1));
            let shared: f64 = (1..).zip(own).map(|(m, value)| f64::from(m) * value).sum();
            sums[events.clone()].fill(earlier + shared / own.len() as f64);
            totals[t] = earlier + own.iter().sum::<f64>();
        }
        for (sum, Subject { times, is_event, .. }) in sums.iter_mut().zip(&self.subjects) {
            *sum = if *is_event { *sum } else { totals[times.start] } - from(&totals, times.end);
        }
        sums
    }
}
