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
//! Those differences cancel when one row dominates a risk set, as under a monotone likelihood. `Cox::sum_stably`
//! then merges the risk sets' moments instead, which is exact but slower.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;

use super::design::rough_median;
use super::newton::{self, Expansion, Objective, ROUNDING, Solution, Stage, TOLERANCE};
use super::separation::{Contrast, Separable};
use super::warm::{Iterative, Solver, Start, WarmFitters};
use super::{Data, Design, Estimate, Fitters, Layout, Model, Plan, Skip, Truth};
use crate::error::{Error, Result};
use crate::linalg::{BLOCK, Columns, InverseFactor, Products, add_scaled, dot, log_add, multiply, triangle};
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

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

/// One event, or a row that is censored. Event times are numbered by stratum, and from the last to the first.
struct Subject {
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
    offset: Vec<f64>,
    weights: Vec<f64>,
    events: Vec<f64>,
    /// Within groups of times, forwards and backwards.
    running: [RunningSum; 2],
    /// The same within ties, and 1 / d at the last of d tied events. None if there are no ties.
    ties: Option<([RunningSum; 2], Vec<f64>)>,
}

/// Where the i-th of `len` values is stored, so that a vector holds one from each stretch.
fn place(i: usize, len: usize) -> usize {
    i % (len / STRETCHES) * STRETCHES + i / (len / STRETCHES)
}

/// Running sums that start again at given places.
struct RunningSum {
    is_backward: bool,
    /// By place: 1 if the sum goes on from the value before, and 1 if it has done so all through its stretch.
    continues: Vec<f64>,
    unbroken: Vec<f64>,
}

impl RunningSum {
    /// Forwards and backwards, where `joins(i)` says whether value i is summed with value i - 1.
    fn pair(len: usize, joins: impl Fn(usize) -> bool) -> [Self; 2] {
        [false, true].map(|is_backward| {
            let (mut continues, mut unbroken, mut so_far) = (vec![0.0; len], vec![0.0; len], true);
            for step in 0..len {
                let i = if is_backward { len - 1 - step } else { step };
                let goes_on = step > 0 && joins(i + usize::from(is_backward));
                so_far = goes_on && (so_far || step % (len / STRETCHES) == 0);
                (continues[place(i, len)], unbroken[place(i, len)]) = (goes_on.into(), so_far.into());
            }
            Self { is_backward, continues, unbroken }
        })
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, values: &mut [f64]) {
        let (len, width) = (self.continues.len(), Pack::<S, 2>::LEN);
        let turned = |at: usize, last: usize| if self.is_backward { last - at } else { at };
        for lane in (0..STRETCHES).step_by(width) {
            let mut sum = Pack::<S, 2>::splat(simd, 0.0);
            for step in 0..len / STRETCHES {
                let at = turned(step * STRETCHES, len - STRETCHES) + lane;
                sum = sum.mul_add(Pack::load(simd, &self.continues[at..]), Pack::load(simd, &values[at..]));
                sum.store(&mut values[at..at + width]);
            }
        }
        // Each stretch still lacks what those before it carry over.
        let (end, mut carried, mut carry) = (turned(len - STRETCHES, len - STRETCHES), [0.0; STRETCHES], 0.0);
        for stretch in (0..STRETCHES).map(|step| turned(step, STRETCHES - 1)) {
            carried[stretch] = carry;
            carry = values[end + stretch] + self.unbroken[end + stretch] * carry;
        }
        for (values, unbroken) in
            values.chunks_exact_mut(STRETCHES).zip(self.unbroken.chunks_exact(STRETCHES))
        {
            for lane in (0..STRETCHES).step_by(width) {
                let carried = Pack::<S, 2>::load(simd, &carried[lane..]);
                carried
                    .mul_add(Pack::load(simd, &unbroken[lane..]), Pack::load(simd, &values[lane..]))
                    .store(&mut values[lane..]);
            }
        }
    }
}

/// What happens to the risk set at an event time, in the order in which it is laid out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Leaves,
    Censored,
    Event,
}

impl Cox {
    pub fn new(data: &Data, job: &Job) -> Result<Self> {
        let (times, spans) = event_times(data)?;
        let mut changes = Vec::new();
        for (row, span) in spans.iter().enumerate().filter(|(_, span)| !span.is_empty()) {
            // Efron's rule needs each of the events that a row stands for.
            match is_event(data, row) {
                true => changes.extend(std::iter::repeat_n(
                    (span.start, Change::Event, row),
                    data.response(row).frequency as usize,
                )),
                false => changes.push((span.start, Change::Censored, row)),
            }
            if times.get(span.end).is_some_and(|next| next.group == times[span.start].group) {
                changes.push((span.end, Change::Leaves, row));
            }
        }
        changes.sort_unstable();

        let entering = changes.iter().filter(|change| change.1 != Change::Leaves);
        let mut rows: Vec<usize> = entering.map(|change| change.2).collect();
        rows.dedup();
        let (centered, centers) = center_in_groups(data, &rows, |row| times[spans[row].start].group);
        let earliness: Vec<f64> =
            rows.iter().map(|&row| if is_event(data, row) { spans[row].start as f64 } else { 0.0 }).collect();
        let design = Design::new(&centered, &earliness, f64::INFINITY, job)?;

        let (len, mut position) = (changes.len().next_multiple_of(BLOCK), vec![0; data.n_rows()]);
        rows.iter().enumerate().for_each(|(i, &row)| position[row] = i);
        let [mut offset, mut weights, mut events] = [(); 3].map(|()| vec![0.0; len]);
        let (mut source, mut subjects) = (vec![0; len], Vec::with_capacity(rows.len()));
        for (i, &(_, change, row)) in changes.iter().enumerate() {
            let (place, is_event) = (place(i, len), change == Change::Event);
            let weight = if is_event { 1.0 } else { data.response(row).frequency };
            (source[place], offset[place], events[place]) =
                (position[row], centered.offset(position[row]), is_event.into());
            weights[place] = if change == Change::Leaves { -weight } else { weight };
            subjects.extend((change != Change::Leaves).then(|| Subject {
                place,
                times: spans[row].clone(),
                weight,
                is_event,
            }));
        }

        let pair = |i: usize| changes.get(i - 1..=i).map(|pair| (pair[0], pair[1]));
        let is_tied = |i: usize| pair(i).is_some_and(|(a, b)| a.0 == b.0 && a.1 == Change::Event);
        let ties = (1..len).any(is_tied).then(|| {
            let (mut shares, mut tied) = (vec![0.0; len], 0.0);
            for i in 0..len {
                tied += 1.0;
                if !is_tied(i + 1) {
                    shares[place(i, len)] = 1.0 / std::mem::take(&mut tied);
                }
            }
            (RunningSum::pair(len, is_tied), shares)
        });
        Ok(Self {
            layout: Layout::new(&design, 0, false),
            x: design.working_columns(&centered, len, |place| source[place]),
            running: RunningSum::pair(len, |i| {
                pair(i).is_some_and(|(a, b)| times[a.0].group == times[b.0].group)
            }),
            n_events: events.iter().sum(),
            design,
            times,
            subjects,
            centers,
            offset,
            weights,
            events,
            ties,
        })
    }

    #[inline(always)]
    fn average_ties<S: Simd>(&self, simd: S, values: &mut [f64]) {
        if let Some(([forward, backward], shares)) = &self.ties {
            forward.apply(simd, values);
            values.iter_mut().zip(shares).for_each(|(value, share)| *value *= share);
            backward.apply(simd, values);
        }
    }

    /// Sums the likelihood from `eta` by merging the moments of parts of each risk set. A part is left out where
    /// its largest eta is more than `gap` below the other's.
    fn sum_stably(&self, x: &[&[f64]], eta: &[f64], gap: f64) -> Sums {
        let (k, log_hazards) = (x.len(), vec![f64::NEG_INFINITY; self.times.len()]);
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

/// The event times, and for each row those at which it is at risk.
fn event_times(data: &Data) -> Result<(Vec<EventTime>, Vec<Range<usize>>)> {
    let (rows, strata, starts) = (0..data.n_rows(), data.role("strata"), data.role("start"));
    let key = |row: usize, time: f64| (strata.map_or(0.0, |strata| strata[row]), -time);
    let mut keys: Vec<_> =
        rows.clone().filter(|&row| is_event(data, row)).map(|row| key(row, data.y[row])).collect();
    keys.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    keys.dedup();
    if keys.is_empty() {
        return Err(Error::Refused("there are no events, so no model has a fit".into()));
    }
    let later = |row: usize, time: f64| keys.partition_point(|other| *other < key(row, time));
    let span = |row: usize| {
        later(row, data.y[row])..later(row, starts.map_or(f64::NEG_INFINITY, |starts| starts[row]))
    };
    let spans: Vec<_> = rows.map(span).collect();

    let mut ends = vec![0; keys.len()];
    spans
        .iter()
        .filter(|span| !span.is_empty())
        .for_each(|span| ends[span.start] = ends[span.start].max(span.end));
    let (mut group, mut joined_until) = (0, 1);
    let time = |(t, &(stratum, negated)): (usize, &(f64, f64))| {
        group += usize::from(t >= joined_until);
        joined_until = joined_until.max(ends[t]);
        EventTime { stratum, time: -negated, group }
    };
    Ok((keys.iter().enumerate().map(time).collect(), spans))
}

/// These rows, which come group by group, less a typical row of their group; and those typical rows. A column
/// that is constant within groups becomes zero, so that the design has the model's own rank.
fn center_in_groups(
    data: &Data,
    rows: &[usize],
    group: impl Fn(usize) -> usize,
) -> (Data<'static>, Vec<Vec<f64>>) {
    let (p, mut centered, mut centers, mut done) = (data.n_columns, data.take(rows), Vec::new(), 0);
    for members in rows.chunk_by(|&a, &b| group(a) == group(b)) {
        let entry =
            |i: usize, j: usize| if j < p { data.row(members[i])[j] } else { data.offset(members[i]) };
        let center: Vec<f64> = (0..=p).map(|j| rough_median(members.len(), |i| entry(i, j))).collect();
        for i in done..done + members.len() {
            add_scaled(&mut centered.x.to_mut()[i * p..][..p], -1.0, &center);
            centered.offset.iter_mut().for_each(|offset| offset.to_mut()[i] -= center[p]);
        }
        done += members.len();
        centers.push(center);
    }
    (centered, centers)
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
    /// By place: eta, r, event / s and c.
    eta: Aligned,
    risks: Aligned,
    hazards: Aligned,
    expected: Aligned,
    /// M, and its part of the information.
    means: Columns,
    between: Vec<f64>,
}

impl<'a> CoxSolver<'a> {
    fn new(model: &'a Cox, widest: usize, job: &'a Job) -> Self {
        let len = model.events.len();
        let [eta, risks, hazards, expected] = [(); 4].map(|()| Aligned::zeros(len));
        let (sums, products, means) =
            (Sums::default(), Products::new(widest), Columns::staggered(len, widest));
        Self {
            model,
            job,
            is_careful: false,
            sums,
            products,
            eta,
            risks,
            hazards,
            expected,
            means,
            between: Vec::new(),
        }
    }

    /// Sets eta, r, event / s, c and the log-likelihood. False if they cannot be trusted.
    #[inline(always)]
    fn sum_risks<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64]) -> bool {
        let (model, width, zero) = (self.model, Pack::<S, 4>::LEN, Pack::<S, 4>::splat(simd, 0.0));
        let (mut largest, mut loglik, mut gross) = (zero, zero, zero);
        for at in (0..self.eta.len()).step_by(width) {
            let mut eta = Pack::<S, 4>::load(simd, &model.offset[at..]);
            for (column, &value) in x.iter().zip(params) {
                eta = Pack::load(simd, &column[at..]).mul_add(value, eta);
            }
            largest = largest.max(eta.abs());
            eta.store(&mut self.eta[at..]);
            (eta.exp() * Pack::load(simd, &model.weights[at..])).store(&mut self.risks[at..]);
        }
        self.hazards.copy_from_slice(&self.risks);
        model.average_ties(simd, &mut self.hazards);
        model.running[0].apply(simd, &mut self.hazards);
        for at in (0..self.eta.len()).step_by(width) {
            let (event, sum) =
                (Pack::<S, 4>::load(simd, &model.events[at..]), Pack::load(simd, &self.hazards[at..]));
            let denominator = event.gt(0.0).select(sum.max(f64::MIN_POSITIVE), 1.0);
            loglik += event * (Pack::load(simd, &self.eta[at..]) - denominator.ln());
            (event / denominator).store(&mut self.hazards[at..]);
        }
        self.expected.copy_from_slice(&self.hazards);
        model.running[1].apply(simd, &mut self.expected);
        model.average_ties(simd, &mut self.expected);
        for at in (0..self.eta.len()).step_by(width) {
            let expected =
                Pack::<S, 4>::load(simd, &self.expected[at..]) * Pack::load(simd, &self.risks[at..]);
            gross += expected.abs();
            expected.store(&mut self.expected[at..]);
        }
        self.sums.loglik = loglik.sum();
        // The c add up to the number of events.
        (-largest).smallest() > -LARGEST_ETA && CANCELLED * gross.sum() < model.n_events
    }

    /// Then sets the gradient and the information. False if they cannot be trusted.
    #[inline(always)]
    fn sum_derivatives<S: Simd>(&mut self, simd: S, x: &[&[f64]]) -> bool {
        let (model, k, len) = (self.model, x.len(), self.eta.len());
        for (j, column) in x.iter().enumerate() {
            let sums = &mut self.means.column_mut(j)[..len];
            multiply(simd, sums, &self.risks, column);
            model.average_ties(simd, sums);
            model.running[0].apply(simd, sums);
        }
        self.products.clear::<S>(k, true);
        for at in (0..len).step_by(BLOCK) {
            let residuals: [f64; BLOCK] =
                std::array::from_fn(|i| model.events[at..][..BLOCK][i] - self.expected[at..][..BLOCK][i]);
            self.products.add_vector(simd, x, at, &residuals);
            self.products.add_matrix(simd, x, at, &self.expected[at..]);
        }
        self.products.vector(simd, k, &mut self.sums.gradient);
        self.products.matrix(simd, k, &mut self.sums.information);
        multiply(simd, &mut self.risks, &self.hazards, &self.hazards);
        self.products.cross_product(&self.means.all()[..k], &self.risks, &mut self.between);
        add_scaled(&mut self.sums.information, -1.0, &self.between);
        (0..k).all(|j| self.sums.information[triangle(j) + j] > CANCELLED * self.between[triangle(j) + j])
    }
}

struct PartialLikelihood<'a, 'b> {
    solver: &'b mut CoxSolver<'a>,
    x: &'b [&'b [f64]],
}

impl Objective for PartialLikelihood<'_, '_> {
    fn expand(&mut self, solution: &mut Solution, _: Stage, floor: f64) -> Option<Expansion> {
        let (solver, x) = (&mut *self.solver, self.x);
        let is_accurate = with_simd!(simd => solver.sum_risks(simd, x, &solution.params) && solver.sum_derivatives(simd, x));
        if solver.is_careful || !is_accurate {
            solver.sums = solver.model.sum_stably(x, &solver.eta, f64::INFINITY);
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
        let remaining = self.solver.model.sum_stably(self.x, &self.solver.eta, VANISHING_GAP).information;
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

    fn fitters(self: Arc<Self>, plan: &Plan, job: &Job) -> Result<Arc<dyn Fitters>> {
        WarmFitters::prepare(self, plan, job)
    }

    /// No event may fall below a row of its risk set. Without late entry, a few such pairs imply all the others.
    fn separable(&self) -> Option<Separable<'_>> {
        let mut event_at = vec![0; self.times.len()];
        self.subjects
            .iter()
            .filter(|subject| subject.is_event)
            .for_each(|event| event_at[event.times.start] = event.place);
        let mut contrasts = Vec::new();
        for subject in &self.subjects {
            let Range { start, end } = subject.times;
            let below = |time: usize| Contrast { high: Some(event_at[time]), low: Some(subject.place) };
            contrasts.extend([start, (start + 1).min(end - 1), end - 1].map(below));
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
        let mut logs = if with_simd!(simd => solver.sum_risks(simd, &self.x.all(), estimate.params)) {
            let mut hazards = vec![0.0; self.times.len()];
            self.subjects
                .iter()
                .for_each(|subject| hazards[subject.times.start] += solver.hazards[subject.place]);
            hazards.into_iter().map(f64::ln).collect()
        } else {
            self.sum_stably(&[], &solver.eta, f64::INFINITY).log_hazards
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
