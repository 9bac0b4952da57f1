//! What a walk can collect: moments, the best models, or the models themselves.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::glm::Separation;
use super::tree::Bound;
use super::{Fit, Regression, Scorer, Skip};
use crate::accumulate::{Best, Moments, Ranked};
use crate::linalg::{dot, packed_column};
use crate::space::Space;

pub struct Scored<'a> {
    pub space: &'a Space,
    pub depths: &'a [usize],
    pub columns: &'a [usize],
    pub fit: Fit<'a>,
    pub log_weight: f64,
}

impl Scored<'_> {
    /// A direction's component along each of the user's parameters, in working units.
    fn as_user(&self, data: &Regression, direction: &[f64]) -> Vec<f64> {
        let mut components = direction.to_vec();
        components.resize(self.columns.len(), 0.0);
        if data.intercept {
            components[0] -=
                self.columns.iter().zip(direction).map(|(&j, value)| data.lever(j) * value).sum::<f64>();
        }
        components
    }

    /// The places in `columns` of the user's parameters that have no finite estimate.
    fn divergent(&self, data: &Regression) -> Vec<usize> {
        let flat: Vec<_> = self.fit.flat().map(|direction| self.as_user(data, direction)).collect();
        (0..self.columns.len()).filter(|&i| flat.iter().any(|direction| direction[i].abs() > 1e-7)).collect()
    }
}

pub trait Sink {
    fn add(&mut self, model: &Scored);

    fn skip(&mut self, _reason: Skip, _count: f64, _example: &[usize]) {}

    /// Takes a model whose score is unknown.
    fn unconverged(&mut self, _space: &Space, _depths: &[usize]) {}

    /// Whether no model under this bound could change the result.
    fn ignores(&self, _bound: Bound) -> bool {
        false
    }

    /// The tally, if this sink needs nothing else, and so can take a subtree at once.
    fn tally(&mut self) -> Option<&mut Tally> {
        None
    }
}

/// Decides which subtrees are too light to change a mean or a variance, full or scaled, in double precision.
pub struct Pruning {
    /// Every term is in some model with at least this log weight.
    pub floor: f64,
    /// Of the largest variance inflation factor.
    pub log_inflation: f64,
    pub n: f64,
    /// By the number of terms excluded: the log of how many ways the allowed error is shared.
    pub sharing: Vec<f64>,
}

impl Pruning {
    pub fn sharing(n_terms: usize) -> Vec<f64> {
        let mut log = (n_terms as f64 + 1.0).ln();
        let step = |excluded: usize| {
            let current = log;
            log += ((n_terms - excluded) as f64 / (excluded + 1) as f64).ln();
            current
        };
        (0..=n_terms).map(step).collect()
    }

    pub fn ignores(&self, bound: Bound) -> bool {
        let deficit = self.floor - bound.total;
        // A model that fits much worse can have estimates, and a variance, that are larger by this much.
        let reach = || self.log_inflation + (2.0 * deficit).min(self.n).ln() + 2.0 * deficit / self.n;
        let digits = -(0.5 * f64::EPSILON).ln();
        deficit > digits && deficit - reach() > digits + self.sharing[bound.excluded]
    }
}

const UP: u8 = 1;
const DOWN: u8 = 2;

/// Everything that an average reports.
#[derive(Clone)]
pub struct Tally {
    pub moments: Moments,
    /// By `Skip`: how many models, and the term ids of the smallest.
    pub skipped: [(f64, Vec<usize>); 4],
    /// The log of a bound on the total weight of the models that did not converge.
    pub log_unconverged: f64,
    /// How many models have fitted means at the end of their range.
    pub n_on_edge: f64,
    /// By column: whether it can diverge `UP`, `DOWN` or both, in some model.
    pub divergence: Vec<u8>,
    /// A log weight and term ids.
    pub best: (f64, Vec<usize>),
}

impl Tally {
    pub fn new(n_columns: usize) -> Self {
        let (moments, best) = (Moments::new(n_columns), (f64::NEG_INFINITY, Vec::new()));
        let (skipped, divergence) = (Default::default(), vec![0; n_columns]);
        Self { moments, skipped, log_unconverged: f64::NEG_INFINITY, n_on_edge: 0.0, divergence, best }
    }

    pub fn propose(&mut self, log_weight: f64, terms: impl FnOnce() -> Vec<usize>) {
        if log_weight > self.best.0 {
            self.best = (log_weight, terms());
        }
    }

    fn count_skipped(&mut self, reason: usize, count: f64, example: &[usize]) {
        let (total, smallest) = &mut self.skipped[reason];
        if count > 0.0 && (*total == 0.0 || example.len() < smallest.len()) {
            example.clone_into(smallest);
        }
        *total += count;
    }

    /// How many candidates are no models on these data, as against those that did not converge.
    pub fn n_impossible(&self) -> f64 {
        self.skipped[..Skip::NotConverged as usize].iter().map(|skipped| skipped.0).sum()
    }

    pub fn add_unconverged(&mut self, log_bound: f64) {
        let (low, high) = (self.log_unconverged.min(log_bound), self.log_unconverged.max(log_bound));
        self.log_unconverged = if high.is_finite() { high + (low - high).exp().ln_1p() } else { high };
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (reason, (count, example)) in other.skipped.iter().enumerate() {
            self.count_skipped(reason, *count, example);
        }
        self.divergence.iter_mut().zip(other.divergence).for_each(|(mine, theirs)| *mine |= theirs);
        self.add_unconverged(other.log_unconverged);
        self.n_on_edge += other.n_on_edge;
        self.propose(other.best.0, || other.best.1);
        Self { moments: self.moments.merge(other.moments), ..self }
    }
}

/// What the sinks of one search share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub data: &'a Regression,
    pub scorer: &'a Scorer,
    pub pruning: Option<&'a Pruning>,
}

impl Context<'_> {
    pub fn ignores(&self, bound: Bound) -> bool {
        self.pruning.is_some_and(|pruning| pruning.ignores(bound))
    }
}

pub struct Averaging<'a> {
    pub context: Context<'a>,
    pub tally: Tally,
    pub covariance: Vec<f64>,
    /// The depths of each model that did not converge.
    pub unconverged: Vec<Vec<usize>>,
}

impl Averaging<'_> {
    fn add_divergence(&mut self, model: &Scored) {
        let (data, mut separation) = (self.context.data, None);
        let Some(rows) = &data.rows else { return };
        for column in model.divergent(data).into_iter().map(|place| model.columns[place]) {
            let ways = &mut self.tally.divergence[column];
            if *ways != UP | DOWN {
                let is_intercept = data.intercept && column == 0;
                let sign = separation
                    .get_or_insert_with(|| Separation::new(data, rows, model.columns, model.fit.flat()))
                    .sign(|j| f64::from(j == column) - if is_intercept { data.lever(j) } else { 0.0 });
                *ways |= match sign {
                    1.0 => UP,
                    -1.0 => DOWN,
                    _ => UP | DOWN,
                };
            }
        }
    }
}

impl Sink for Averaging<'_> {
    fn add(&mut self, model: &Scored) {
        model.fit.covariance_into(self.context.scorer.inflation(), &mut self.covariance);
        self.tally.moments.add_model(model.log_weight, model.columns, model.fit.params, &self.covariance);
        self.tally.propose(model.log_weight, || model.space.ids(model.depths));
        self.tally.n_on_edge += f64::from(model.fit.is_on_edge);
        if !model.fit.unbounded.is_empty() {
            self.add_divergence(model);
        }
    }

    fn skip(&mut self, reason: Skip, count: f64, example: &[usize]) {
        self.tally.count_skipped(reason as usize, count, example);
    }

    fn unconverged(&mut self, space: &Space, depths: &[usize]) {
        self.skip(Skip::NotConverged, 1.0, &space.ids(depths));
        self.unconverged.push(depths.to_vec());
    }

    fn ignores(&self, bound: Bound) -> bool {
        self.context.ignores(bound)
    }

    fn tally(&mut self) -> Option<&mut Tally> {
        Some(&mut self.tally)
    }
}

pub struct Ranking<'a> {
    pub best: Best,
    /// The bits of the highest floor in any shard. Sharing it changes the work done, not the result.
    pub floor: &'a AtomicU64,
}

impl Ranking<'_> {
    fn rules_out(&self, log_weight: f64) -> bool {
        // The margin covers the rounding between a bound and a fit.
        log_weight + 1e-9 * (1.0 + log_weight.abs()) < f64::from_bits(self.floor.load(Relaxed))
    }
}

impl Sink for Ranking<'_> {
    fn add(&mut self, model: &Scored) {
        if !self.rules_out(model.log_weight) {
            let terms = model.space.ids(model.depths);
            self.best.add(Ranked { log_weight: model.log_weight, loglik: model.fit.loglik, terms });
            let raise =
                |bits| (self.best.floor() > f64::from_bits(bits)).then(|| self.best.floor().to_bits());
            let _ = self.floor.fetch_update(Relaxed, Relaxed, raise);
        }
    }

    fn ignores(&self, bound: Bound) -> bool {
        self.rules_out(bound.each)
    }
}

/// Models by rows, with the fields of the Python class of this name.
#[derive(Default)]
pub struct Batch {
    pub n_terms: usize,
    /// Zero if the models come without estimates.
    pub n_columns: usize,
    /// Zero if they come without factors.
    pub n_directions: usize,
    pub included: Vec<bool>,
    /// Log-likelihood, k, score, log weight and degrees of freedom.
    pub figures: [Vec<f64>; 5],
    pub params: Vec<f64>,
    pub se: Vec<f64>,
    pub factors: Vec<f64>,
    pub unbounded: Vec<bool>,
}

/// Adds a row of `len` defaults, and returns it.
fn new_row<T: Clone + Default>(matrix: &mut Vec<T>, len: usize) -> &mut [T] {
    let start = matrix.len();
    matrix.resize(start + len, T::default());
    &mut matrix[start..]
}

impl Batch {
    pub fn push_figures(
        &mut self,
        context: Context,
        terms: impl Iterator<Item = usize>,
        columns: usize,
        [loglik, log_weight]: [f64; 2],
    ) {
        let scorer = context.scorer;
        let included = new_row(&mut self.included, self.n_terms);
        terms.for_each(|id| included[id] = true);
        let estimated = context.data.family.has_dispersion() || scorer.criterion.c_hat.is_some();
        // A saturated table has no degrees of freedom of its own, and takes the widest t law for a given c_hat.
        let df = if estimated { (scorer.n - columns as f64).max(1.0) } else { f64::INFINITY };
        let k = (columns + scorer.nuisance_parameters) as f64;
        let figures = [loglik, k, -2.0 * scorer.support(loglik, columns), log_weight, df];
        self.figures.iter_mut().zip(figures).for_each(|(list, figure)| list.push(figure));
    }
}

pub struct Collecting<'a> {
    pub context: Context<'a>,
    pub batch: Batch,
    pub variances: Vec<f64>,
    pub levers: Vec<f64>,
    /// `Regression::lever` and `Regression::unit`, by column.
    pub scales: Vec<[f64; 2]>,
}

impl Sink for Collecting<'_> {
    fn add(&mut self, model: &Scored) {
        let (batch, data, fit, columns) = (&mut self.batch, self.context.data, &model.fit, model.columns);
        let (p, terms) = (batch.n_columns, model.depths.iter().map(|&depth| model.space.terms[depth].id));
        batch.push_figures(self.context, terms, columns.len(), [fit.loglik, model.log_weight]);
        let params = new_row(&mut batch.params, p);
        columns.iter().zip(fit.params).for_each(|(&column, &value)| params[column] = value);

        self.variances.clear();
        self.variances.resize(columns.len(), 0.0);
        self.levers.clear();
        self.levers.extend(columns.iter().map(|&column| self.scales[column][0]));
        let mut first = 0.0;
        for direction in fit.bounded() {
            self.variances.iter_mut().zip(direction).for_each(|(variance, value)| *variance += value * value);
            first += (direction[0] - dot(&self.levers, direction)).powi(2);
        }
        self.variances.iter_mut().take(1).for_each(|variance| *variance = first);
        let (dispersion, se) = (fit.dispersion * self.context.scorer.inflation(), new_row(&mut batch.se, p));
        for (&column, variance) in columns.iter().zip(&self.variances) {
            se[column] = (dispersion * variance).sqrt() * self.scales[column][1];
        }
        if !fit.unbounded.is_empty() {
            model.divergent(data).into_iter().for_each(|i| se[columns[i]] = f64::INFINITY);
        }

        if batch.n_directions > 0 {
            let factors = new_row(&mut batch.factors, batch.n_directions * p);
            let unbounded = new_row(&mut batch.unbounded, batch.n_directions);
            fit.unbounded.iter().for_each(|&j| unbounded[j] = true);
            for (j, row) in factors.chunks_exact_mut(p).take(columns.len()).enumerate() {
                let scale = if unbounded[j] { 1.0 } else { dispersion.sqrt() };
                columns
                    .iter()
                    .zip(packed_column(fit.factor, j))
                    .for_each(|(&column, value)| row[column] = scale * value);
            }
        }
    }

    fn ignores(&self, bound: Bound) -> bool {
        self.context.ignores(bound)
    }
}

/// Keeps the log weight of the last model.
pub struct Weighing(pub f64);

impl Sink for Weighing {
    fn add(&mut self, model: &Scored) {
        self.0 = model.log_weight;
    }
}
