//! The partial likelihood and its derivatives, by running sums over the rows.
//!
//! Rows are laid out from the last time to the first, and one that enters late comes again with its risk r negated.
//! Once the risks of tied events are replaced by their mean, the running sum at an event's place is its
//! denominator. Call that linear map L. The denominators are then s = L r, the rows' expected numbers of events
//! are c = r * L'(event / s), and
//!
//! ```text
//! gradient = X'(event - c)       information = X' diag(c) X - M' diag(event / s^2) M,   M = L diag(r) X
//! ```
//!
//! That takes one pass forwards and one back, each a `Segment` at a time so that it works within the cache.
//!
//! The differences cancel when one row dominates a risk set, as under a monotone likelihood. A pass reports that,
//! and the caller turns to `stable`.

use super::observations::Observations;
use super::stable::Sums;
use crate::linalg::{BLOCK, Columns, Products, add_scaled, multiply, symmetric};
use crate::simd::{Aligned, Pack, Simd};

/// Risks whose logs are within this of zero can be summed and squared.
const LARGEST_ETA: f64 = 150.0;
/// A difference that is this small beside its terms has lost too many digits.
const CANCELLED: f64 = 1e-5;

/// A pass's results and working memory.
pub struct Pass<'a> {
    rows: &'a Observations,
    pub sums: Sums,
    /// By place: event / s, which is the event's part of the baseline hazard.
    pub hazards: Aligned,
    /// By place: r.
    risks: Aligned,
    products: Products,
    /// For one segment: in turn eta, event / s^2 and c.
    scratch: Aligned,
    /// One segment's rows of M.
    risk_sums: Columns,
    /// By column: the running sum of r x over the segments so far.
    carried: Vec<f64>,
    /// M' diag(event / s^2) M, packed.
    between: Vec<f64>,
}

impl<'a> Pass<'a> {
    /// For models of up to `widest` columns.
    pub fn new(rows: &'a Observations, widest: usize) -> Self {
        let longest = rows.segments.iter().map(|segment| segment.places.len()).max().unwrap_or(0);
        Self {
            rows,
            sums: Sums::default(),
            products: Products::new(widest),
            risks: Aligned::zeros(rows.events.len()),
            hazards: Aligned::zeros(rows.events.len()),
            scratch: Aligned::zeros(longest),
            risk_sums: Columns::staggered(longest, widest),
            carried: vec![0.0; widest],
            between: Vec::new(),
        }
    }

    /// Sets event / s, the log-likelihood, and its derivatives for the first `k` coefficients. False if they
    /// cannot be trusted.
    #[inline(always)]
    pub fn sum<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64], k: usize) -> bool {
        if !(self.sum_forwards(simd, x, params, k) && self.sum_backwards(simd, &x[..k])) {
            return false;
        }
        add_scaled(&mut self.sums.information, -1.0, &self.between);
        (0..k).all(|j| self.sums.information[symmetric(j, j)] > CANCELLED * self.between[symmetric(j, j)])
    }

    /// Sets r, event / s, the log-likelihood and `between`. False if a risk is out of range.
    #[inline(always)]
    fn sum_forwards<S: Simd>(&mut self, simd: S, x: &[&[f64]], params: &[f64], k: usize) -> bool {
        let (rows, width, zero) = (self.rows, Pack::<S, 4>::LEN, Pack::<S, 4>::splat(simd, 0.0));
        let (mut largest, mut loglik, mut total_risk) = (zero, zero, 0.0);
        self.products.clear::<S>(k, true);
        self.carried.fill(0.0);
        for segment in &rows.segments {
            let (places, first, len) = (&segment.places, segment.places.start, segment.places.len());
            let (risks, hazards) = (&mut self.risks[places.clone()], &mut self.hazards[places.clone()]);
            let (scratch, events) = (&mut self.scratch[..len], &rows.events[places.clone()]);
            for at in (0..len).step_by(width) {
                let mut eta = Pack::<S, 4>::load(simd, &rows.offset[first + at..]);
                for (column, &value) in x.iter().zip(params) {
                    eta = Pack::load(simd, &column[first + at..]).mul_add(value, eta);
                }
                largest = largest.max(eta.abs());
                eta.store(&mut scratch[at..at + width]);
                let risk = eta.exp() * Pack::load(simd, &rows.weights[first + at..]);
                risk.store(&mut risks[at..at + width]);
                risk.store(&mut hazards[at..at + width]);
            }
            segment.average_ties(simd, hazards);
            segment.forwards.apply(simd, hazards, None, &mut total_risk);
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
                let sums = &mut self.risk_sums.column_mut(j)[..len];
                multiply(simd, sums, risks, &column[first..]);
                segment.average_ties(simd, sums);
                segment.forwards.apply(simd, sums, None, &mut self.carried[j]);
            }
            let risk_sums = self.risk_sums.all();
            for at in (0..len).step_by(BLOCK) {
                self.products.add_matrix(simd, &risk_sums[..k], at, &scratch[at..]);
            }
        }
        self.products.matrix(simd, k, &mut self.between);
        self.sums.loglik = loglik.sum();
        (-largest).smallest() > -LARGEST_ETA
    }

    /// After `sum_forwards`, sets the gradient and X' diag(c) X. False if the rows that leave cancel too much.
    #[inline(always)]
    fn sum_backwards<S: Simd>(&mut self, simd: S, x: &[&[f64]]) -> bool {
        let (rows, width) = (self.rows, Pack::<S, 4>::LEN);
        let (mut gross, mut total_hazard, mut residuals) =
            (Pack::<S, 4>::splat(simd, 0.0), 0.0, [0.0; BLOCK]);
        self.products.clear::<S>(x.len(), true);
        for segment in rows.segments.iter().rev() {
            let expected = &mut self.scratch[..segment.places.len()];
            expected.copy_from_slice(&self.hazards[segment.places.clone()]);
            segment.backwards.apply(simd, expected, None, &mut total_hazard);
            segment.average_ties(simd, expected);
            for (first, expected) in
                segment.places.clone().step_by(BLOCK).zip(expected.chunks_exact_mut(BLOCK))
            {
                for at in (0..BLOCK).step_by(width) {
                    let c = Pack::<S, 4>::load(simd, &expected[at..])
                        * Pack::load(simd, &self.risks[first + at..]);
                    gross += c.abs();
                    c.store(&mut expected[at..]);
                    (Pack::load(simd, &rows.events[first + at..]) - c).store(&mut residuals[at..]);
                }
                self.products.add_vector(simd, x, first, &residuals);
                self.products.add_matrix(simd, x, first, expected);
            }
        }
        self.products.vector(simd, x.len(), &mut self.sums.gradient);
        self.products.matrix(simd, x.len(), &mut self.sums.information);
        // The c add up to the number of events, so any excess in their sizes has cancelled.
        CANCELLED * gross.sum() < rows.n_events
    }
}
