//! The partial likelihood and its derivatives, by a slow method in which nothing cancels.
//!
//! An event adds to the gradient its row less the mean of its risk set, and to the information that set's
//! covariance, both weighted by risk. Those moments are built by merging alone, never by taking rows out. The event
//! times are halved again and again, and a row is merged in at each largest range of times that it spans.

use std::ops::Range;

use super::observations::{Observations, Subject};
use crate::linalg::{add_scaled, log_add, triangle};

/// The partial log-likelihood and its derivatives.
#[derive(Default)]
pub struct Sums {
    pub loglik: f64,
    pub gradient: Vec<f64>,
    /// Packed.
    pub information: Vec<f64>,
    /// By event time: the log of the baseline hazard's jump. Only `sum_stably` gives them.
    pub log_hazards: Vec<f64>,
}

/// The sums, with derivatives for the first `k` coefficients. A row counts as having no risk where its eta is more
/// than `gap` below that of the rows that it is merged with.
pub fn sum_stably(rows: &Observations, x: &[&[f64]], params: &[f64], k: usize, gap: f64) -> Sums {
    let (eta, log_hazards) = (rows.eta(x, params), vec![f64::NEG_INFINITY; rows.times.len()]);
    let mut sums =
        Sums { loglik: 0.0, gradient: vec![0.0; k], information: vec![0.0; triangle(k)], log_hazards };
    let subjects: Vec<&Subject> = rows.subjects.iter().collect();
    StableSum { x: &x[..k], eta: &eta, gap, sums: &mut sums }.add(
        0..rows.times.len(),
        &subjects,
        Moments::empty(k),
    );
    sums
}

/// The total risk of some rows, and the mean and covariance of their columns when weighted by risk.
#[derive(Clone)]
struct Moments {
    /// The largest eta.
    top: f64,
    /// The total risk, over exp(`top`).
    total: f64,
    mean: Vec<f64>,
    covariance: Vec<f64>,
}

impl Moments {
    fn empty(k: usize) -> Self {
        Self { top: f64::NEG_INFINITY, total: 0.0, mean: vec![0.0; k], covariance: vec![0.0; triangle(k)] }
    }

    /// Adds rows with these moments. For a single row, `covariance` may be empty.
    fn merge(&mut self, [top, total]: [f64; 2], mean: &[f64], covariance: &[f64], gap: f64) {
        let highest = self.top.max(top);
        let risk = |top: f64, total: f64| {
            if top < highest - gap || total == 0.0 { 0.0 } else { total * (top - highest).exp() }
        };
        let (old, new) = (risk(self.top, self.total), risk(top, total));
        (self.top, self.total) = (highest, old + new);
        let (old, new) = (old / self.total, new / self.total);
        for i in 0..mean.len() {
            for (j, entry) in self.covariance[triangle(i)..][..=i].iter_mut().enumerate() {
                *entry = old * (*entry + new * (mean[i] - self.mean[i]) * (mean[j] - self.mean[j]));
            }
        }
        add_scaled(&mut self.covariance, new, covariance);
        // Stepping from the heavier side's mean loses the fewest digits.
        for (mine, theirs) in self.mean.iter_mut().zip(mean) {
            *mine = if old > new { *mine + new * (theirs - *mine) } else { theirs - old * (theirs - *mine) };
        }
    }
}

struct StableSum<'a> {
    x: &'a [&'a [f64]],
    eta: &'a [f64],
    gap: f64,
    sums: &'a mut Sums,
}

impl StableSum<'_> {
    fn row(&self, subject: &Subject) -> Vec<f64> {
        self.x.iter().map(|column| column[subject.place]).collect()
    }

    /// `set` with these subjects added.
    fn with(&self, mut set: Moments, subjects: &[&Subject]) -> Moments {
        for subject in subjects {
            set.merge([self.eta[subject.place], subject.weight], &self.row(subject), &[], self.gap);
        }
        set
    }

    /// Adds the terms of these times to the sums. `set` holds rows that are at risk at all of them, and each of
    /// `subjects` is at risk at some.
    fn add(&mut self, times: Range<usize>, subjects: &[&Subject], set: Moments) {
        let outlasts = |subject: &&Subject| {
            subject.times.start + usize::from(subject.is_event) <= times.start
                && times.end <= subject.times.end
        };
        let (throughout, partly): (Vec<&Subject>, Vec<&Subject>) =
            subjects.iter().copied().partition(outlasts);
        let set = self.with(set, &throughout);
        if times.len() == 1 {
            return self.add_events(times.start, &partly, &set);
        }
        let middle = times.start + times.len() / 2;
        for half in [times.start..middle, middle..times.end] {
            let overlaps =
                |subject: &&Subject| subject.times.start < half.end && half.start < subject.times.end;
            let overlapping: Vec<&Subject> = partly.iter().copied().filter(overlaps).collect();
            self.add(half, &overlapping, set.clone());
        }
    }

    /// Adds the terms of one time, with Efron's rule for its `events`. `others` is the rest of its risk set.
    fn add_events(&mut self, time: usize, events: &[&Subject], others: &Moments) {
        let tied = self.with(Moments::empty(self.x.len()), events);
        for (m, event) in events.iter().enumerate() {
            let (mut set, share, mut row) =
                (others.clone(), (m + 1) as f64 / events.len() as f64, self.row(event));
            set.merge([tied.top, share * tied.total], &tied.mean, &tied.covariance, self.gap);
            add_scaled(&mut row, -1.0, &set.mean);
            self.sums.loglik += self.eta[event.place] - set.top - set.total.ln();
            add_scaled(&mut self.sums.gradient, 1.0, &row);
            add_scaled(&mut self.sums.information, 1.0, &set.covariance);
            self.sums.log_hazards[time] = log_add(self.sums.log_hazards[time], -set.top - set.total.ln());
        }
    }
}
