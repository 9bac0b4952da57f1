//! Log weights for one data set: log w = -score / 2 + the log prior odds of each included term.
//!
//! They are not normalised. Penalties here are on the scale of log weights, and so half those of a score.

use crate::criterion::Criterion;
use crate::space::{Cursor, Space};

#[derive(Clone)]
pub struct Scorer {
    pub criterion: Criterion,
    pub n: f64,
    pub nuisance_parameters: usize,
    /// The least that one more column lowers a log weight.
    pub per_column: f64,
}

/// Takes all weight from the subsets at some positions.
#[inline]
fn bar(log_weights: &mut [f64], is_barred: impl Fn(usize) -> bool) {
    for (subset, log_weight) in log_weights.iter_mut().enumerate() {
        *log_weight = if is_barred(subset) { f64::NEG_INFINITY } else { *log_weight };
    }
}

impl Scorer {
    pub fn new(criterion: Criterion, n: f64, nuisance_parameters: usize) -> Self {
        Self { criterion, n, nuisance_parameters, per_column: 0.5 * criterion.per_parameter(n) }
    }

    /// Half the penalty of a model with this many columns. Infinite where the criterion is undefined.
    #[inline]
    pub fn penalty(&self, columns: usize) -> f64 {
        0.5 * self.criterion.penalty_term(
            (columns + self.nuisance_parameters) as f64,
            self.n,
            2.0 * self.per_column,
        )
    }

    /// What a unit of log-likelihood adds to a log weight: 1 / c_hat.
    #[inline]
    pub fn per_loglik(&self) -> f64 {
        -0.5 * self.criterion.fit_term(1.0)
    }

    /// Minus half the score.
    #[inline]
    pub fn penalised_loglik(&self, loglik: f64, columns: usize) -> f64 {
        -0.5 * self.criterion.fit_term(loglik) - self.penalty(columns)
    }

    /// The log weight of the model with the terms at these depths, if it had this log-likelihood.
    #[inline]
    pub fn log_weight(&self, loglik: f64, space: &Space, depths: &[usize]) -> f64 {
        self.penalised_loglik(loglik, space.width_at(depths)) + space.log_prior(depths)
    }

    /// Sets `log_weights` for the subsets of the open terms, each added to the chosen ones. Bit j of an
    /// index into `logliks` stands for the j-th open term. Models that are no candidates get -inf.
    pub fn subset_log_weights(&self, cursor: &Cursor, logliks: &[f64], log_weights: &mut Vec<f64>) {
        let (space, chosen, rules) = (cursor.space, &cursor.chosen, cursor.open_rules());
        let (fixed, mut widths) = (space.width_at(chosen), Vec::with_capacity(logliks.len()));
        widths.push(0);
        log_weights.clear();
        log_weights.push(chosen.iter().map(|&depth| space.terms[depth].log_odds).sum());
        for (bit, term) in cursor.open_terms().map(|depth| &space.terms[depth]).enumerate() {
            // Each term doubles the subsets: the first half lack it, and the second have it.
            let without = widths.len();
            widths.extend_from_within(..);
            log_weights.extend_from_within(..);
            widths[without..].iter_mut().for_each(|width| *width += term.columns.len());
            log_weights[without..].iter_mut().for_each(|log_prior| *log_prior += term.log_odds);
            for (half, [barred, needed]) in
                rules.masks(bit).into_iter().enumerate().filter(|half| half.1 != [0; 2])
            {
                let breaks_rule = |subset: usize| subset & barred != 0 || !subset & needed != 0;
                bar(&mut log_weights[half * without..][..without], |earlier| {
                    breaks_rule(earlier | half << bit)
                });
            }
        }
        let penalties: Vec<f64> =
            (0..=widths[widths.len() - 1]).map(|width| self.penalty(fixed + width)).collect();
        let per_loglik = self.per_loglik();
        for ((log_weight, loglik), width) in log_weights.iter_mut().zip(logliks).zip(widths) {
            *log_weight += per_loglik * loglik - penalties[width];
        }
        if !space.rules.size_priors.is_empty() {
            for (subset, log_weight) in log_weights.iter_mut().enumerate() {
                *log_weight += space.size_prior(chosen.len() + subset.count_ones() as usize);
            }
        }
        if rules.min_size > 0 || rules.max_size < cursor.n_open() {
            let sizes = rules.min_size..=rules.max_size;
            bar(log_weights, |subset| !sizes.contains(&(subset.count_ones() as usize)));
        }
    }

    /// Whether a model with this many columns has nuisance parameters and n <= k + 1, so that AICc is
    /// undefined.
    pub fn is_saturated(&self, columns: usize) -> bool {
        self.nuisance_parameters > 0 && self.n <= (columns + self.nuisance_parameters + 1) as f64
    }

    /// What every covariance is multiplied by.
    pub fn c_hat(&self) -> f64 {
        self.criterion.c_hat.unwrap_or(1.0)
    }
}
