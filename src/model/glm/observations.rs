//! A GLM's data, laid out for passes over its rows.

use super::edge::Edge;
use crate::family::{CountTerms, Distribution, Family};
use crate::linalg::{BLOCK, Columns};
use crate::model::{Data, Design};
use crate::simd::Aligned;

/// A GLM's rows, padded to `len` with copies of the first one that have no weight.
pub struct Observations {
    pub count: usize,
    pub len: usize,
    pub x: Columns,
    /// The column of ones, if there is one.
    pub intercept: Option<usize>,
    /// A proportion, for the binomial.
    pub y: Aligned,
    /// ln(max(y, 1)) for counts, and otherwise zero.
    pub log_y: Aligned,
    pub offset: Vec<f64>,
    pub has_offset: bool,
    pub weights: Aligned,
    /// Whether every row's weight is 1, which lets a pass skip some work.
    pub is_unweighted: bool,
    pub total_weight: f64,
    pub least_weight: f64,
    /// The weighted mean of |y|.
    pub mean: f64,
    pub edge: Option<Edge>,
    /// Whether separation is possible.
    pub can_separate: bool,
    pub count_terms: Option<CountTerms>,
}

impl Observations {
    pub fn new(data: &Data, family: Family, design: &Design) -> Self {
        let n = data.n_rows();
        let len = n.next_multiple_of(BLOCK);
        let padded =
            |value: &dyn Fn(usize) -> f64| Aligned::from_fn(len, |i| value(if i < n { i } else { 0 }));
        let x = design.working_columns(data, len, |i| if i < n { i } else { 0 });
        let y = padded(&|i| data.y[i] / data.response(i).trials);
        let weights = Aligned::from_fn(len, |i| if i < n { data.weight(i) } else { 0.0 });
        let (total_weight, least_weight): (f64, _) = (
            weights.iter().sum(),
            weights.iter().copied().filter(|&weight| weight > 0.0).fold(1.0, f64::min),
        );
        let negative_binomial = family.distribution == Distribution::NegativeBinomial;
        let counts = negative_binomial || family.distribution == Distribution::Poisson;
        let count_terms =
            negative_binomial.then(|| CountTerms::new(y[..n].iter().copied().zip(weights.iter().copied())));
        let is_unweighted = weights[..n].iter().all(|&weight| weight == 1.0);
        let mean =
            y.iter().zip(weights.iter()).map(|(y, weight)| y.abs() * weight).sum::<f64>() / total_weight;
        Self {
            count: n,
            len,
            x,
            intercept: design.intercept,
            // Zeros that are never written take no memory.
            log_y: if counts { padded(&|i| y[i].max(1.0).ln()) } else { Aligned::zeros(len) },
            offset: if data.offset.is_some() { padded(&|i| data.offset(i)).to_vec() } else { vec![0.0; len] },
            has_offset: data.offset.is_some(),
            weights,
            is_unweighted,
            total_weight,
            least_weight,
            mean,
            edge: Edge::new(family, &y[..n], mean),
            can_separate: y.iter().any(|&y| family.needs_infinite_eta(y)),
            count_terms,
            y,
        }
    }
}
