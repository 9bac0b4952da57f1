//! Cox's proportional hazards model, with Efron's rule for ties, strata, and late entry.
//!
//! The response is the time at which a row ends. Its roles are `status`, and optionally `start` and `strata`. With
//! risks r = exp(eta), an event time with d events has d denominators: the sum of r over the rest of the risk
//! set, plus m / d of its sum over the events, for m from 1 to d. The partial log-likelihood is the events' sum
//! of eta, less the logs of all those denominators.
//!
//! Rows are laid out from the last time to the first, and a row that enters late comes again with its risk negated.
//! Once the risks of tied events are replaced by their mean, the running sum at an event's place is its
//! denominator. Call that linear map L, and let s = L r and c = r * L'(event / s). Then
//!
//! ```text
//! gradient = X'(event - c)       information = X' diag(c) X - M' diag(event / s^2) M,   M = L diag(r) X
//! ```
//!
//! That takes one pass forwards and one back, each a `Segment` at a time so that it works within the cache.
//!
//! The differences cancel when one row dominates a risk set, as under a monotone likelihood. `Cox::sum_stably`
//! then merges the risk sets' moments instead, which is exact but slower.

mod scores;

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;

use super::design::{ROUNDING_ULPS, rough_median};
use super::newton::{self, Expansion, Objective, ROUNDING, Solution, Stage, TOLERANCE};
use super::separation::{Contrast, Separable};
use super::warm::{Iterative, Solver, Start, WarmFitters};
use super::{Data, Design, Estimate, Fitters, Layout, Model, Plan, Quadratic, RowScores, Skip, Truth};
use crate::error::{Error, Result};
use crate::linalg::{
    BLOCK, Columns, InverseFactor, Products, add_combination, add_scaled, dot, log_add, multiply, triangle,
};
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

/// The rows of a segment, unless it must go on to the end of a tie.
const SEGMENT: usize = 1024;
/// A running sum is cut into so many stretches, which the lanes add up side by side.
const STRETCHES: usize = 16;
/// Risks whose logs are within this of zero can be summed and squared.
const LARGEST_ETA: f64 = 150.0;
/// A difference that is this small beside its terms has lost too many digits.
const CANCELLED: f64 = 1e-5;
/// A step is at most this long, in working units, or twice as long as the coefficients are.
const LONGEST_STEP: f64 = 5.0;
/// The likelihood is at its supremum once it can rise by no more than this, or this much for each event.
const NEGLIGIBLE_RISE: [f64; 2] = [1e-9, 1e-12];
/// A row whose eta is then this far below another's in its risk set is on its way to having no risk.
const VANISHING_GAP: f64 = 16.0;
/// Without those rows, a pivot this small beside its terms is a flat direction.
const FLAT_PIVOT: f64 = 1e-12;
/// Late entry can need a contrast for every row and time. Past about so many, an infinite estimate may lose its sign.
const MOST_CONTRASTS: usize = 1 << 22;

/// One event, or a row that is censored. Event times are numbered by stratum, and from the last to the first.
struct Subject {
    /// In the data.
    row: usize,
    /// In the working columns.
    place: usize,
    /// The event times at which it is at risk. An event happens at the first of them.
    times: Range<usize>,
    weight: f64,
    is_event: bool,
}

struct EventTime {
    stratum: f64,
    time: f64,
    /// Of the times that are joined by rows at risk at both. Nothing is learnt by comparing two such groups.
    group: usize,
}

pub struct Cox {
    design: Design,
    layout: Layout,
    n_events: f64,
    times: Vec<EventTime>,
    /// By first time, with the events last.
    subjects: Vec<Subject>,
    /// For each group of times, what was taken from each column and then from the offset.
    centers: Vec<Vec<f64>>,
    /// By place, with zeros for padding. A weight is negative where a row leaves the risk set.
    x: Columns,
    offset: Aligned,
    weights: Aligned,
    events: Aligned,
    segments: Vec<Segment>,
}

/// Consecutive rows, among which every tie is whole.
struct Segment {
    places: Range<usize>,
    /// Within groups of times, forwards and backwards.
    running: [RunningSum; 2],
    /// The same within ties, and 1 / d at the last of d tied events. None if there are no ties.
    ties: Option<([RunningSum; 2], Aligned)>,
}

impl Segment {
    /// For `changes[range]`, which are stored from place `first`.
    fn new(changes: &[Change], range: Range<usize>, first: usize, times: &[EventTime]) -> Self {
        let len = range.len().next_multiple_of(BLOCK);
        // Padding belongs with the row after it, so that sums carry across.
        let at = |i: usize| range.end.min(range.start + i);
        let is_in_group = |i: usize| {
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
        Self { places: first..first + len, running: RunningSum::pair(len, is_in_group), ties }
    }

    #[inline(always)]
    fn average_ties<S: Simd>(&self, simd: S, values: &mut [f64]) {
        if let Some(([forward, backward], shares)) = &self.ties {
            forward.apply(simd, values, None, &mut 0.0);
            backward.apply(simd, values, Some(shares), &mut 0.0);
        }
    }
}

/// Where the i-th of a segment's `len` values is stored, so that a vector holds one from each stretch.
fn place(i: usize, len: usize) -> usize {
    i % (len / STRETCHES) * STRETCHES + i / (len / STRETCHES)
}

/// Running sums that start again at given places.
struct RunningSum {
    is_backward: bool,
    /// By place: 1 if the sum goes on from the value before, and 1 if it has done so all through its stretch.
    /// None if it always does.
    continues: Option<[Aligned; 2]>,
}

impl RunningSum {
    /// Forwards and backwards, where `joins(i)` says whether value i is summed with value i - 1.
    fn pair(len: usize, joins: impl Fn(usize) -> bool) -> [Self; 2] {
        let (joins, steps): (Vec<bool>, _) = ((0..=len).map(joins).collect(), len / STRETCHES);
        [false, true].map(|is_backward| {
            let continues = joins.contains(&false).then(|| {
                let [mut continues, mut unbroken] = [(); 2].map(|()| Aligned::zeros(len));
                for stretch in 0..STRETCHES {
                    let mut so_far = true;
                    for step in (0..steps).map(|step| if is_backward { steps - 1 - step } else { step }) {
                        let goes_on = joins[stretch * steps + step + usize::from(is_backward)];
                        so_far &= goes_on;
                        let at = step * STRETCHES + stretch;
                        (continues[at], unbroken[at]) = (goes_on.into(), so_far.into());
                    }
                }
                [continues, unbroken]
            });
            Self { is_backward, continues }
        })
    }

    /// Sums the `values`, times any `factors`. `carry` is the sum so far, before and after.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, values: &mut [f64], factors: Option<&[f64]>, carry: &mut f64) {
        let (len, width) = (values.len(), Pack::<S, 2>::LEN);
        let (continues, unbroken) = self.continues.as_ref().map(|[a, b]| (&a[..len], &b[..len])).unzip();
        let turned = |at: usize, last: usize| if self.is_backward { last - at } else { at };
        for lane in (0..STRETCHES).step_by(width) {
            let mut sum = Pack::<S, 2>::splat(simd, 0.0);
            for step in 0..len / STRETCHES {
                let at = turned(step * STRETCHES, len - STRETCHES) + lane;
                let values = &mut values[at..at + width];
                let term = Pack::load(simd, values) * load_or_ones(simd, factors, at);
                sum = sum.mul_add(load_or_ones(simd, continues, at), term);
                sum.store(values);
            }
        }
        // Each stretch still lacks what those before it carry over.
        let (end, mut carried) = (turned(len - STRETCHES, len - STRETCHES), [0.0; STRETCHES]);
        for stretch in (0..STRETCHES).map(|step| turned(step, STRETCHES - 1)) {
            carried[stretch] = *carry;
            *carry =
                values[end + stretch] + unbroken.map_or(1.0, |unbroken| unbroken[end + stretch]) * *carry;
        }
        for (step, values) in values.chunks_exact_mut(STRETCHES).enumerate() {
            for lane in (0..STRETCHES).step_by(width) {
                Pack::<S, 2>::load(simd, &carried[lane..])
                    .mul_add(
                        load_or_ones(simd, unbroken, step * STRETCHES + lane),
                        Pack::load(simd, &values[lane..]),
                    )
                    .store(&mut values[lane..]);
            }
        }
    }
}

#[inline(always)]
fn load_or_ones<S: Simd>(simd: S, values: Option<&[f64]>, at: usize) -> Pack<S, 2> {
    match values {
        Some(values) => Pack::load(simd, &values[at..at + Pack::<S, 2>::LEN]),
        None => Pack::splat(simd, 1.0),
    }
}

/// How a row changes the risk set as time runs backwards. At one time, the changes come in this order.
#[derive(Clone, Copy, PartialEq)]
enum Move {
    Leaves,
    Censored,
    Event,
}

#[derive(Clone, Copy)]
struct Change {
    /// The first event time that it affects.
    time: usize,
    kind: Move,
    row: usize,
}

/// Whether change i is an event at the same time as the one before.
fn is_tied(changes: &[Change], i: usize) -> bool {
    matches!(changes.get(i.wrapping_sub(1)..=i), Some([a, b]) if a.kind == Move::Event && a.time == b.time)
}

impl Cox {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (times, spans, changes) = lay_out(data)?;
        let entering = changes.iter().filter(|change| change.kind != Move::Leaves);
        let mut entering: Vec<&Change> = entering.collect();
        entering.dedup_by_key(|change| change.row);
        let rows: Vec<usize> = entering.iter().map(|change| change.row).collect();
        let (centered, centers) = center_in_groups(data.take(&rows), |i| times[entering[i].time].group);
        let earliness = |change: &&Change| if change.kind == Move::Event { change.time as f64 } else { 0.0 };
        let design =
            Design::new(&centered, &entering.iter().map(earliness).collect::<Vec<_>>(), f64::INFINITY, job)?;

        let (mut segments, mut places, mut len) = (Vec::new(), Vec::with_capacity(changes.len()), 0);
        while places.len() < changes.len() {
            let end = (places.len() + SEGMENT..changes.len()).find(|&i| !is_tied(&changes, i));
            let range = places.len()..end.unwrap_or(changes.len());
            let segment = Segment::new(&changes, range.clone(), len, &times);
            places.extend((0..range.len()).map(|i| len + place(i, segment.places.len())));
            len = segment.places.end;
            segments.push(segment);
        }

        let mut position = vec![0; data.n_rows()];
        rows.iter().enumerate().for_each(|(i, &row)| position[row] = i);
        let [mut offset, mut weights, mut events] = [(); 3].map(|()| Aligned::zeros(len));
        let (mut source, mut subjects) = (vec![0; len], Vec::with_capacity(rows.len()));
        for (&Change { kind, row, .. }, place) in changes.iter().zip(places) {
            let (i, is_event) = (position[row], kind == Move::Event);
            let weight = if is_event { 1.0 } else { centered.response(i).frequency };
            (source[place], offset[place], events[place]) = (i, centered.offset(i), is_event.into());
            weights[place] = if kind == Move::Leaves { -weight } else { weight };
            subjects.extend((kind != Move::Leaves).then(|| Subject {
                row,
                place,
                times: spans[row].clone(),
                weight,
                is_event,
            }));
        }
        Ok(Self {
            layout: Layout::new(&design, 0, false),
            x: design.working_columns(&centered, len, |place| source[place]),
            n_events: events.iter().sum(),
            design,
            times,
            subjects,
            centers,
            offset,
            weights,
            events,
            segments,
        })
    }

    /// Sums the likelihood by merging the moments of parts of each risk set. A part is left out where
    /// its largest eta is more than `gap` below the other's. Derivatives are for the first `k` coefficients.
    fn sum_stably(&self, x: &[&[f64]], params: &[f64], k: usize, gap: f64) -> Sums {
        let mut eta = self.offset.to_vec();
        add_combination(&mut eta, x, params);
        let (x, eta, log_hazards) = (&x[..k], &eta[..], vec![f64::NEG_INFINITY; self.times.len()]);
        let mut sums =
            Sums { loglik: 0.0, gradient: vec![0.0; k], information: vec![0.0; triangle(k)], log_hazards };
        let subjects: Vec<&Subject> = self.subjects.iter().collect();
        StableSum { x, eta, gap, sums: &mut sums }.add(0..self.times.len(), &subjects, RiskSet::empty(k));
        sums
    }
}

fn is_event(data: &Data, row: usize) -> bool {
    data.role("status").is_some_and(|status| status[row] != 0.0)
}

/// The event times; for each row those at which it is at risk; and the changes to the risk set, in order.
type RiskSets = (Vec<EventTime>, Vec<Range<usize>>, Vec<Change>);

fn lay_out(data: &Data) -> Result<RiskSets> {
    let (n, strata, starts) = (data.n_rows(), data.role("strata"), data.role("start"));
    let stratum = |row: usize| strata.map_or(0, |strata| strata[row] as u32);
    let ends = |row: usize| if is_event(data, row) { Move::Event } else { Move::Censored };
    let mut moves: Vec<_> = (0..n).map(|row| (stratum(row), data.y[row], ends(row), row)).collect();
    let starts = starts.unwrap_or_default().iter().enumerate();
    moves.extend(starts.map(|(row, &start)| (stratum(row), start, Move::Leaves, row)));
    // No time is negative, so their bits are in the same order as they are.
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

    changes.retain(|change| {
        let span = &spans[change.row];
        let is_in_group = || times.get(span.end).is_some_and(|next| next.group == times[span.start].group);
        !span.is_empty() && (change.kind != Move::Leaves || is_in_group())
    });
    if let Some(frequencies) = &data.freq_weights {
        // Efron's rule needs each of the events that a row stands for.
        let count =
            |change: Change| if change.kind == Move::Event { frequencies[change.row] as usize } else { 1 };
        changes = changes.into_iter().flat_map(|change| std::iter::repeat_n(change, count(change))).collect();
    }
    Ok((times, spans, changes))
}

fn number_groups(times: &mut [EventTime], spans: &[Range<usize>]) {
    let mut ends = vec![0; times.len()];
    spans
        .iter()
        .filter(|span| !span.is_empty())
        .for_each(|span| ends[span.start] = ends[span.start].max(span.end));
    let (mut group, mut joined_until) = (0, 1);
    for (t, time) in times.iter_mut().enumerate() {
        group += usize::from(t >= joined_until);
        (joined_until, time.group) = (joined_until.max(ends[t]), group);
    }
}

/// The rows, which come group by group, less a typical row of their group; and those typical rows. The columns
/// then have the model's own rank, as they would not if each were centred at its own median.
fn center_in_groups(mut data: Data, group: impl Fn(usize) -> usize) -> (Data, Vec<Vec<f64>>) {
    let (n, p, mut centers, mut first) = (data.n_rows(), data.n_columns, Vec::new(), 0);
    let mut varies = vec![false; p];
    for end in (1..=n).filter(|&end| end == n || group(end) != group(end - 1)) {
        let offset = rough_median(end - first, |i| data.offset(first + i));
        let center = [data.row(typical_row(&data, first..end)), &[offset]].concat();
        for i in first..end {
            for ((value, center), varies) in data.x.to_mut()[i * p..].iter_mut().zip(&center).zip(&mut varies)
            {
                *value -= center;
                *varies |= value.abs() > ROUNDING_ULPS * f64::EPSILON * center.abs();
            }
            data.offset.iter_mut().for_each(|offsets| offsets.to_mut()[i] -= offset);
        }
        first = end;
        centers.push(center);
    }
    for j in (0..p).filter(|&j| !varies[j]) {
        data.x.to_mut()[j..].iter_mut().step_by(p).for_each(|value| *value = 0.0);
    }
    (data, centers)
}

/// Of five rows, the one that stands out least in any column. Subtracting an extreme row would lose digits.
fn typical_row(data: &Data, rows: Range<usize>) -> usize {
    let (sample, mut remoteness) =
        ([1, 3, 5, 7, 9].map(|tenth| rows.start + rows.len() * tenth / 10), [0.0; 5]);
    for j in 0..data.n_columns {
        let median = rough_median(sample.len(), |i| data.row(sample[i])[j]);
        let gaps = sample.map(|row| (data.row(row)[j] - median).abs());
        let mut sorted = gaps;
        sorted.sort_unstable_by(f64::total_cmp);
        let unit = if sorted[3] > 0.0 { sorted[3] } else { sorted[4] };
        remoteness.iter_mut().zip(gaps).for_each(|(most, gap)| *most = f64::max(*most, gap / unit));
    }
    sample[(1..5).fold(0, |best, i| if remoteness[i] < remoteness[best] { i } else { best })]
}

#[derive(Default)]
struct Sums {
    loglik: f64,
    gradient: Vec<f64>,
    information: Vec<f64>,
    /// By event time: the log of the sum of its reciprocal denominators. Only `sum_stably` gives them.
    log_hazards: Vec<f64>,
}

/// The total risk of some rows, and the mean and covariance of their columns when weighted by risk.
#[derive(Clone)]
struct RiskSet {
    /// The largest eta, and the total in units of its risk.
    top: f64,
    total: f64,
    mean: Vec<f64>,
    covariance: Vec<f64>,
}

impl RiskSet {
    fn empty(k: usize) -> Self {
        Self { top: f64::NEG_INFINITY, total: 0.0, mean: vec![0.0; k], covariance: vec![0.0; triangle(k)] }
    }

    /// Adds rows with these moments. A single row has no `covariance`.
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

    fn with(&self, mut set: RiskSet, subjects: &[&Subject]) -> RiskSet {
        subjects.iter().for_each(|subject| {
            set.merge([self.eta[subject.place], subject.weight], &self.row(subject), &[], self.gap)
        });
        set
    }

    /// Adds these times, by halving them. `set` is at risk at all of them, and each of `subjects` at some.
    /// Nothing is ever taken out of a set.
    fn add(&mut self, times: Range<usize>, subjects: &[&Subject], set: RiskSet) {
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

    fn add_events(&mut self, time: usize, events: &[&Subject], others: &RiskSet) {
        let tied = self.with(RiskSet::empty(self.x.len()), events);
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

struct CoxSolver<'a> {
    model: &'a Cox,
    job: &'a Job,
    /// Whether only `sum_stably` is trusted.
    is_careful: bool,
    sums: Sums,
    products: Products,
    /// By place: r and event / s.
    risks: Aligned,
    hazards: Aligned,
    /// For one segment: eta, event / s^2 or c; and M.
    scratch: Aligned,
    means: Columns,
    /// By column, the running sum of r x; and M's part of the information.
    carried: Vec<f64>,
    between: Vec<f64>,
}

impl<'a> CoxSolver<'a> {
    fn new(model: &'a Cox, widest: usize, job: &'a Job) -> Self {
        let longest = model.segments.iter().map(|segment| segment.places.len()).max().unwrap_or(0);
        Self {
            model,
            job,
            is_careful: false,
            sums: Sums::default(),
            products: Products::new(widest),
            risks: Aligned::zeros(model.events.len()),
            hazards: Aligned::zeros(model.events.len()),
            scratch: Aligned::zeros(longest),
            means: Columns::staggered(longest, widest),
            carried: vec![0.0; widest],
            between: Vec::new(),
        }
    }

    /// Sets event / s, the log-likelihood, and its derivatives for the first `k` coefficients. False if they
    /// cannot be trusted.
    #[inline(always)]
    fn sum<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64], k: usize) -> bool {
        if !(self.sum_forwards(simd, x, params, k) && self.sum_backwards(simd, &x[..k])) {
            return false;
        }
        add_scaled(&mut self.sums.information, -1.0, &self.between);
        (0..k).all(|j| self.sums.information[triangle(j) + j] > CANCELLED * self.between[triangle(j) + j])
    }

    /// Sets r, event / s, the log-likelihood and `between`. False if a risk is out of range.
    #[inline(always)]
    fn sum_forwards<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64], k: usize) -> bool {
        let (model, width, zero) = (self.model, Pack::<S, 4>::LEN, Pack::<S, 4>::splat(simd, 0.0));
        let (mut largest, mut loglik, mut total_risk) = (zero, zero, 0.0);
        self.products.clear::<S>(k, true);
        self.carried.fill(0.0);
        for segment in &model.segments {
            let (places, first, len) = (&segment.places, segment.places.start, segment.places.len());
            let (risks, hazards) = (&mut self.risks[places.clone()], &mut self.hazards[places.clone()]);
            let (scratch, events) = (&mut self.scratch[..len], &model.events[places.clone()]);
            for at in (0..len).step_by(width) {
                let mut eta = Pack::<S, 4>::load(simd, &model.offset[first + at..]);
                for (column, &value) in x.iter().zip(params) {
                    eta = Pack::load(simd, &column[first + at..]).mul_add(value, eta);
                }
                largest = largest.max(eta.abs());
                eta.store(&mut scratch[at..at + width]);
                let risk = eta.exp() * Pack::load(simd, &model.weights[first + at..]);
                risk.store(&mut risks[at..at + width]);
                risk.store(&mut hazards[at..at + width]);
            }
            segment.average_ties(simd, hazards);
            segment.running[0].apply(simd, hazards, None, &mut total_risk);
            for at in (0..len).step_by(width) {
                let (event, sum) =
                    (Pack::<S, 4>::load(simd, &events[at..]), Pack::load(simd, &hazards[at..]));
                let denominator = event.gt(0.0).select(sum.max(f64::MIN_POSITIVE), 1.0);
                loglik += event * (Pack::load(simd, &scratch[at..]) - denominator.ln());
                let hazard = event / denominator;
                hazard.store(&mut hazards[at..at + width]);
                (hazard * hazard).store(&mut scratch[at..at + width]);
            }
            for (j, column) in x[..k].iter().enumerate() {
                let sums = &mut self.means.column_mut(j)[..len];
                multiply(simd, sums, risks, &column[first..]);
                segment.average_ties(simd, sums);
                segment.running[0].apply(simd, sums, None, &mut self.carried[j]);
            }
            let means = self.means.all();
            for at in (0..len).step_by(BLOCK) {
                self.products.add_matrix(simd, &means[..k], at, &scratch[at..]);
            }
        }
        self.products.matrix(simd, k, &mut self.between);
        self.sums.loglik = loglik.sum();
        (-largest).smallest() > -LARGEST_ETA
    }

    /// Then sets the gradient and X' diag(c) X. False if the rows that leave cancel too much.
    #[inline(always)]
    fn sum_backwards<S: Simd>(&mut self, simd: S, x: &[&[f64]]) -> bool {
        let (model, width) = (self.model, Pack::<S, 4>::LEN);
        let (mut gross, mut total_hazard, mut residuals) =
            (Pack::<S, 4>::splat(simd, 0.0), 0.0, [0.0; BLOCK]);
        self.products.clear::<S>(x.len(), true);
        for segment in model.segments.iter().rev() {
            let expected = &mut self.scratch[..segment.places.len()];
            expected.copy_from_slice(&self.hazards[segment.places.clone()]);
            segment.running[1].apply(simd, expected, None, &mut total_hazard);
            segment.average_ties(simd, expected);
            for (first, expected) in
                segment.places.clone().step_by(BLOCK).zip(expected.chunks_exact_mut(BLOCK))
            {
                for at in (0..BLOCK).step_by(width) {
                    let c = Pack::<S, 4>::load(simd, &expected[at..])
                        * Pack::load(simd, &self.risks[first + at..]);
                    gross += c.abs();
                    c.store(&mut expected[at..]);
                    (Pack::load(simd, &model.events[first + at..]) - c).store(&mut residuals[at..]);
                }
                self.products.add_vector(simd, x, first, &residuals);
                self.products.add_matrix(simd, x, first, expected);
            }
        }
        self.products.vector(simd, x.len(), &mut self.sums.gradient);
        self.products.matrix(simd, x.len(), &mut self.sums.information);
        // The c add up to the number of events.
        CANCELLED * gross.sum() < model.n_events
    }
}

struct PartialLikelihood<'a, 'b> {
    solver: &'b mut CoxSolver<'a>,
    x: &'b [&'b [f64]],
}

impl Objective for PartialLikelihood<'_, '_> {
    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let (solver, x) = (&mut *self.solver, self.x);
        if solver.is_careful || !with_simd!(simd => solver.sum(simd, x, &solution.params, x.len())) {
            solver.sums = solver.model.sum_stably(x, &solution.params, x.len(), f64::INFINITY);
        }
        let (sums, weight) = (&mut solver.sums, solver.model.n_events);
        (sums.loglik >= floor && solution.inverse.compute(&sums.information, x.len(), ROUNDING))
            .then_some(())?;
        (!solution.rises_without_curvature(&sums.gradient, weight)).then_some(())?;
        let decrement = solution.set_step(&sums.gradient);
        // Far from the maximum the likelihood is nearly linear, and Newton's step is wild.
        let length = |vector: &[f64]| vector.iter().map(|value| value.abs()).sum::<f64>();
        let shrink = (LONGEST_STEP.max(2.0 * length(&solution.params)) / length(&solution.step)).min(1.0);
        solution.step.iter_mut().for_each(|step| *step *= shrink);
        std::mem::swap(&mut solution.information, &mut sums.information);
        (solution.value, solution.weight) = (sums.loglik + 0.5 * decrement, weight);
        Some(Expansion::new(Stage::Final, sums.loglik, decrement, TOLERANCE * weight, weight))
    }

    fn negligible_rise(&self, solution: &Solution) -> Option<f64> {
        Some(NEGLIGIBLE_RISE[0].max(NEGLIGIBLE_RISE[1] * solution.weight))
    }

    fn is_at_supremum(&mut self, solution: &mut Solution) -> bool {
        let remaining =
            self.solver.model.sum_stably(self.x, &solution.params, self.x.len(), VANISHING_GAP).information;
        let mut inverse = InverseFactor::default();
        let is_flat = inverse.compute(&remaining, self.x.len(), FLAT_PIVOT) && !inverse.null.is_empty();
        is_flat.then(|| solution.inverse = inverse).is_some()
    }
}

impl Solver for CoxSolver<'_> {
    fn solve(&mut self, x: &[&[f64]], start: Start, solution: &mut Solution) -> Result<f64, Skip> {
        let job = self.job;
        let mut climb = |solution: &mut Solution, is_careful: bool| {
            self.is_careful = is_careful;
            newton::maximise(&mut PartialLikelihood { solver: self, x }, solution, Stage::Search, job)
        };
        let is_warm =
            matches!(start, Start::Parent { parent, places } if solution.restrict(parent, places).is_some());
        let converged = is_warm && climb(solution, false)
            || [false, true].into_iter().any(|is_careful| {
                *solution = Solution::at(vec![0.0; x.len()], Vec::new());
                climb(solution, is_careful)
            });
        converged.then_some(solution.value).ok_or(Skip::NotConverged)
    }
}

impl Iterative for Cox {
    fn columns(&self) -> &Columns {
        &self.x
    }

    fn solver<'a>(&'a self, widest: usize, job: &'a Job) -> Box<dyn Solver + 'a> {
        Box::new(CoxSolver::new(self, widest, job))
    }
}

impl Model for Cox {
    fn design(&self) -> &Design {
        &self.design
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn nobs(&self) -> f64 {
        self.n_events
    }

    fn cost(&self, k: f64) -> f64 {
        self.design.fit_cost(k) + 1000.0 + self.events.len() as f64 * (8.0 + k + 0.3 * k * k)
    }

    fn quadratic(&self, estimate: &Estimate, job: &Job) -> Option<Quadratic> {
        let (x, params) = (self.x.all(), estimate.params);
        let mut solver = CoxSolver::new(self, x.len(), job);
        with_simd!(simd => solver.sum(simd, &x, params, x.len())).then_some(())?;
        Some(Quadratic::about(params, 0.0, &solver.sums.gradient, &solver.sums.information, None))
    }

    fn row_scores(&self, data: &Data, estimate: &Estimate) -> Option<RowScores> {
        Some(self.score_residuals(estimate.params, data.n_rows()))
    }

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        WarmFitters::prepare(self, plan, job)
    }

    /// No event may fall below a row of its risk set. An event that is at risk at the event time before its own
    /// passes its bounds on to that time, so a row needs a contrast only at its first time and where that chain breaks.
    fn separable(&self) -> Option<Separable<'_>> {
        let (mut event_at, mut is_chained) = (vec![0; self.times.len()], vec![false; self.times.len()]);
        for event in self.subjects.iter().filter(|subject| subject.is_event) {
            event_at[event.times.start] = event.place;
            is_chained[event.times.start] |= event.times.len() > 1;
        }
        let breaks: Vec<usize> = (1..self.times.len()).filter(|&time| !is_chained[time - 1]).collect();
        let mut contrasts = Vec::new();
        for subject in &self.subjects {
            let Range { start, end } = subject.times;
            let below = |time: usize| Contrast { high: Some(event_at[time]), low: Some(subject.place) };
            let link = (subject.is_event && start + 1 < end).then_some(start + 1);
            let later = breaks[breaks.partition_point(|&time| time <= start)..].iter().copied();
            let later = later.take_while(|&time| time < end).take(1 + MOST_CONTRASTS / self.subjects.len());
            contrasts.extend([start].into_iter().chain(link).chain(later).map(below));
            contrasts.extend(
                subject
                    .is_event
                    .then_some(Contrast { high: Some(subject.place), low: Some(event_at[start]) }),
            );
        }
        Some(Separable { x: &self.x, contrasts })
    }

    /// The log of the cumulative hazard where the columns and offset are zero. `at` has pairs of a stratum and a time.
    fn derive(&self, estimate: &Estimate, at: &[f64]) -> Vec<f64> {
        let job = Job::default();
        let mut solver = CoxSolver::new(self, 0, &job);
        let mut logs = if with_simd!(simd => solver.sum(simd, &self.x.all(), estimate.params, 0)) {
            let mut hazards = vec![0.0; self.times.len()];
            self.subjects
                .iter()
                .for_each(|subject| hazards[subject.times.start] += solver.hazards[subject.place]);
            hazards.into_iter().map(f64::ln).collect()
        } else {
            self.sum_stably(&self.x.all(), estimate.params, 0, f64::INFINITY).log_hazards
        };
        let mut user = [estimate.params, &[1.0]].concat();
        self.layout.to_user(&mut user);
        for (t, time) in self.times.iter().enumerate().rev() {
            let earlier = self.times.get(t + 1).filter(|earlier| earlier.stratum == time.stratum);
            logs[t] = log_add(
                logs[t] - dot(&self.centers[time.group], &user),
                earlier.map_or(f64::NEG_INFINITY, |_| logs[t + 1]),
            );
        }
        let cumulative = |&[stratum, time]: &[f64; 2]| {
            let t = self.times.partition_point(|other| (other.stratum, -other.time) < (stratum, -time));
            if self.times.get(t).is_some_and(|other| other.stratum == stratum) {
                logs[t]
            } else {
                f64::NEG_INFINITY
            }
        };
        at.as_chunks().0.iter().map(cumulative).collect()
    }

    /// Each copy of a cluster gets its own copy of the strata that lie wholly within it. In one stratum, the
    /// copies would be at risk for each other, which biases the estimates.
    fn repeat_clusters(&self, data: &Data, counts: &[f64], clusters: &[usize]) -> Option<Data<'static>> {
        let strata: Vec<usize> = data.role("strata")?.iter().map(|&stratum| stratum as usize).collect();
        let n_strata = strata.iter().max()? + 1;
        let (mut cluster_of, mut is_split) = (vec![None; n_strata], vec![false; n_strata]);
        for (&stratum, &cluster) in strata.iter().zip(clusters) {
            is_split[stratum] |= *cluster_of[stratum].get_or_insert(cluster) != cluster;
        }
        is_split.contains(&false).then_some(())?;
        let (mut rows, mut codes) = (Vec::new(), Vec::new());
        for (row, (&stratum, &count)) in strata.iter().zip(counts).enumerate() {
            for copy in 0..count as usize {
                rows.push(row);
                codes.push((if is_split[stratum] { stratum } else { stratum + copy * n_strata }) as f64);
            }
        }
        let mut drawn = data.take(&rows);
        drawn.roles.iter_mut().find(|role| &*role.0 == "strata")?.1 = codes.into();
        Some(drawn)
    }

    /// Keeps each stratum's times and statuses, and deals them out again from the first: an event to a remaining row
    /// in proportion to its risk, and a censoring to any.
    fn simulate<'a>(&self, data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
        let (n, strata) = (data.n_rows(), data.role("strata"));
        data.role("start").is_none().then_some(())?;
        let sorted_by = |keys: Vec<(f64, bool)>| {
            let mut rows: Vec<usize> = (0..n).collect();
            let key = |row: usize| (strata.map_or(0.0, |strata| strata[row]), keys[row]);
            rows.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal));
            rows
        };
        // Exponential waiting times have no memory, so the next of the remaining rows is drawn in proportion.
        let mut race = |eta: &[f64]| {
            sorted_by(eta.iter().map(|eta| (rng.sample::<f64, _>(Exp1).ln() - eta, true)).collect())
        };
        let mut queues = [race(&vec![0.0; n]).into_iter(), race(&truth.eta).into_iter()];
        let (mut y, mut status) = (vec![f64::NAN; n], vec![0.0; n]);
        for old in sorted_by((0..n).map(|row| (data.y[row], !is_event(data, row))).collect()) {
            let row = queues[usize::from(is_event(data, old))].find(|&row| y[row].is_nan())?;
            (y[row], status[row]) = (data.y[old], is_event(data, old).into());
        }
        let mut drawn = Data { y: y.into(), ..data.borrowed() };
        drawn.roles.iter_mut().find(|role| &*role.0 == "status")?.1 = status.into();
        Some(drawn)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::model::Kind;
    use crate::simd::testing::on_each_level;

    #[test]
    fn running_sums_agree_with_merged_moments() {
        let (n, p, job, mut rng) = (2500, 3, Job::default(), ChaCha8Rng::seed_from_u64(0));
        let mut draw = |len: usize, levels: f64| -> Vec<f64> {
            (0..len).map(|_| (levels * rng.random::<f64>()).floor()).collect()
        };
        for (times, strata) in [(1e9, 1.0), (40.0, 1.0), (900.0, 7.0)] {
            let start = draw(n, times);
            let y = start.iter().zip(draw(n, times)).map(|(start, length)| start + length + 1.0).collect();
            let roles = [("start", start), ("status", draw(n, 2.0)), ("strata", draw(n, strata))];
            let data = Data {
                kind: Kind::Cox,
                x: draw(n * p, 100.0).into(),
                n_columns: p,
                intercept: None,
                y,
                offset: Some(draw(n, 2.0).into()),
                trials: None,
                var_weights: None,
                freq_weights: None,
                roles: roles.map(|(name, values)| (name.into(), values.into())).into(),
            };
            let (model, params) = (Cox::new(&data, &job).unwrap(), [0.5, -1.0, 0.2]);
            let figures = |sums: Sums| [vec![sums.loglik], sums.gradient, sums.information].concat();
            let expected = figures(model.sum_stably(&model.x.all(), &params, p, f64::INFINITY));
            on_each_level(|| {
                let mut solver = CoxSolver::new(&model, p, &job);
                assert!(with_simd!(simd => solver.sum(simd, &model.x.all(), &params, p)));
                for (found, expected) in figures(solver.sums).iter().zip(&expected) {
                    assert!((found - expected).abs() < 1e-8, "{found} {expected}");
                }
            });
        }
    }
}
