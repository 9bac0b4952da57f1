//! What the chains record, and the estimates of importance that it gives.
//!
//! A term's importance is its mean conditional probability. Where the chains sample an approximation, the change that
//! the importance weights w make to its share of the fitted models is added.

use serde::{Deserialize, Serialize};

use crate::linalg::add_scaled;

/// Control variates are for so many terms at most, those of largest error. A term whose residuals have a smaller
/// variance seldom changes alone, and would add noise.
const MOST_CONTROLS: usize = 48;
const LEAST_VARIANCE: f64 = 0.01;
/// The terms' covariance comes from at most so many of each chain's models.
const MODELS_PER_CHAIN: usize = 256;

/// What one chain found, in one round or several.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    pub last: Vec<usize>,
    pub sweeps: f64,
    /// As in `Chain`.
    pub probabilities: Vec<f64>,
    pub residuals: [Vec<f64>; 2],
    /// The sums of 1, w and w^2 over the models that were fitted, and by term the first two over those with it.
    pub powers: [f64; 3],
    pub by_term: [Vec<f64>; 2],
    /// Each with its weight.
    pub models: Vec<(Vec<usize>, f64)>,
    /// The exact fits, those that did not converge, and the last of those.
    pub fits: f64,
    pub unconverged: (f64, Vec<usize>),
}

impl Trace {
    pub fn extend(&mut self, later: Self) {
        if self.sweeps == 0.0 {
            *self = later;
            return;
        }
        (self.sweeps, self.fits) = (self.sweeps + later.sweeps, self.fits + later.fits);
        add_scaled(&mut self.probabilities, 1.0, &later.probabilities);
        add_scaled(&mut self.powers, 1.0, &later.powers);
        self.by_term.iter_mut().zip(&later.by_term).for_each(|(sums, more)| add_scaled(sums, 1.0, more));
        self.residuals.iter_mut().zip(&later.residuals).for_each(|(sums, more)| add_scaled(sums, 1.0, more));
        self.models.extend(later.models);
        if later.unconverged.0 > 0.0 {
            self.unconverged = (self.unconverged.0 + later.unconverged.0, later.unconverged.1);
        }
    }
}

/// The sums of 1, w and w^2 over all the chains.
pub fn powers(traces: &[Trace]) -> [f64; 3] {
    [0, 1, 2].map(|power| traces.iter().map(|trace| trace.powers[power]).sum())
}

/// By chain and term, estimates of importance whose mean is the estimate, and whose spread gives its error.
pub fn estimates(traces: &[Trace]) -> Vec<Vec<f64>> {
    let [fits, weight, _] = powers(traces);
    let mut pooled = vec![0.0; traces[0].probabilities.len()];
    traces.iter().for_each(|trace| add_scaled(&mut pooled, weight.recip(), &trace.by_term[1]));
    let of_chain = |trace: &Trace| {
        let mut estimate: Vec<f64> = trace.probabilities.iter().map(|sum| sum / trace.sweeps).collect();
        if fits > 0.0 {
            let per_weight = traces.len() as f64 / weight;
            add_scaled(&mut estimate, per_weight, &trace.by_term[1]);
            add_scaled(&mut estimate, 1.0 - per_weight * trace.powers[1], &pooled);
            add_scaled(&mut estimate, -trace.powers[0].recip(), &trace.by_term[0]);
        }
        estimate
    };
    let mut estimates: Vec<Vec<f64>> = traces.iter().map(of_chain).collect();
    apply_control_variates(traces, &mut estimates);
    estimates
}

/// A term's residual has mean 0. If each conditional probability were linear in the other terms, the error in a
/// term's share of the sweeps would be exactly C D^-1 r, for the terms' covariance C, the residuals' variances D and
/// their means r (Dellaportas and Kontoyiannis 2012). That is taken off wherever it narrows the chains' spread.
fn apply_control_variates(traces: &[Trace], estimates: &mut [Vec<f64>]) {
    let [_, errors] = mean_and_error(estimates);
    let sweeps: f64 = traces.iter().map(|trace| trace.sweeps).sum();
    let variance = |term: usize| traces.iter().map(|trace| trace.residuals[1][term]).sum::<f64>() / sweeps;
    let mut terms: Vec<usize> = (0..errors.len()).filter(|&term| variance(term) > LEAST_VARIANCE).collect();
    terms.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));
    terms.truncate(MOST_CONTROLS);
    let models = traces
        .iter()
        .flat_map(|trace| trace.models.iter().step_by(trace.models.len().div_ceil(MODELS_PER_CHAIN).max(1)));
    let (mut products, mut count) = (vec![vec![0.0; terms.len()]; terms.len()], 0.0);
    for (depths, _) in models {
        let has: Vec<f64> = terms.iter().map(|term| f64::from(depths.binary_search(term).is_ok())).collect();
        products.iter_mut().zip(&has).for_each(|(row, &own)| add_scaled(row, own, &has));
        count += 1.0;
    }
    let variances: Vec<f64> = terms.iter().map(|&term| variance(term)).collect();
    for (i, &term) in terms.iter().enumerate() {
        let covariance = |j: usize| (products[i][j] - products[i][i] * products[j][j] / count) / count;
        let controlled = |(trace, estimate): (&Trace, &Vec<f64>)| {
            let residual = |term: usize| trace.residuals[0][term] / trace.sweeps;
            let error: f64 =
                (0..terms.len()).map(|j| covariance(j) * residual(terms[j]) / variances[j]).sum();
            vec![estimate[term] + residual(term) - error]
        };
        let controlled: Vec<Vec<f64>> = traces.iter().zip(&*estimates).map(controlled).collect();
        if mean_and_error(&controlled)[1][0] < errors[term] {
            estimates.iter_mut().zip(controlled).for_each(|(estimate, value)| estimate[term] = value[0]);
        }
    }
}

/// By entry, the mean over the chains and its standard error.
pub fn mean_and_error(by_chain: &[Vec<f64>]) -> [Vec<f64>; 2] {
    let (count, entries) = (by_chain.len() as f64, 0..by_chain[0].len());
    let means: Vec<f64> =
        entries.clone().map(|j| by_chain.iter().map(|chain| chain[j]).sum::<f64>() / count).collect();
    let squares = |j: usize| by_chain.iter().map(|chain| (chain[j] - means[j]).powi(2)).sum::<f64>();
    let errors = entries.map(|j| (squares(j) / (count * (count - 1.0))).sqrt()).collect();
    [means, errors]
}
