//! The contrasts that decide the signs of infinite estimates, under a monotone likelihood.
//!
//! Along a direction in which the likelihood never falls, no event's eta falls below that of a row in its risk set.
//! Most of those inequalities follow from the others. If an event is also at risk at the event time before its own,
//! the two times are *chained*: whatever lies below the later event lies below the earlier one. So a row needs a
//! contrast only at the latest of its times, and wherever the chain breaks.

use std::ops::Range;

use super::observations::Observations;
use crate::model::Contrast;

/// Late entry can need a contrast for every row and time. Past about so many the rest are left out, and an infinite
/// estimate may then have no known sign.
const MOST_CONTRASTS: usize = 1 << 22;

/// As pairs of places in the working columns.
pub fn contrasts(rows: &Observations) -> Vec<Contrast> {
    let (mut event_at, mut is_chained) = (vec![0; rows.times.len()], vec![false; rows.times.len()]);
    for event in rows.subjects.iter().filter(|subject| subject.is_event) {
        event_at[event.times.start] = event.place;
        is_chained[event.times.start] |= event.times.len() > 1;
    }
    let breaks: Vec<usize> = (1..rows.times.len()).filter(|&time| !is_chained[time - 1]).collect();
    let mut contrasts = Vec::new();
    for subject in &rows.subjects {
        let Range { start, end } = subject.times;
        let below = |time: usize| Contrast { high: Some(event_at[time]), low: Some(subject.place) };
        let link = (subject.is_event && start + 1 < end).then_some(start + 1);
        let later = breaks[breaks.partition_point(|&time| time <= start)..].iter().copied();
        let later = later.take_while(|&time| time < end).take(1 + MOST_CONTRASTS / rows.subjects.len());
        contrasts.extend([start].into_iter().chain(link).chain(later).map(below));
        if subject.is_event {
            // Tied events bound each other both ways.
            contrasts.push(Contrast { high: Some(subject.place), low: Some(event_at[start]) });
        }
    }
    contrasts
}
