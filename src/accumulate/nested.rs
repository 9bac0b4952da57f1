//! Pools nested linear models, for about the cost of the largest one's covariance.
//!
//! Each model's factor is the first columns f_j of the largest's. So the weighted sum of their covariances is
//! sum_j c_j f_j f_j', where c_j adds up weight times dispersion over the models that have column j. The part between
//! models is a sum of outer products too, by Welford's update from the smallest model up.
//!
//! With sandwiches the first sum is sum_ij c_ij f_i f_j', where c_ij is f_i' M f_j times the weight of the models
//! that have both columns.

use super::sink::{Needs, Scored, Sink};
use crate::linalg::{add_multiple, add_scaled, congruent, packed_column, triangle};
use crate::model::{PooledMoments, Sandwich, Skip};
use crate::simd::with_simd;
use crate::space::Space;

/// Models are pooled until one's log weight is this far above the first's, whose share must not underflow.
const LOG_RANGE: f64 = 500.0;
/// A pool also ends at a model whose dispersion is this many times the first's. The coefficients that it omits are then
/// so far from 0, in standard errors, that their variances would cancel in the pool.
const DISPERSION_RANGE: f64 = 16.0;

struct Member {
    log_weight: f64,
    dispersion: f64,
    params: Vec<f64>,
}

/// Takes the models from the largest down, and hands them on in groups. Call `flush` after the last.
pub struct NestedSink<'a> {
    space: &'a Space,
    sandwich: Option<&'a Sandwich>,
    sink: &'a mut dyn Sink,
    members: Vec<Member>,
    /// The columns and factor of the first member, which is the largest.
    columns: Vec<usize>,
    factor: Vec<f64>,
    /// As in `PooledMoments`.
    best: (f64, Vec<usize>),
}

impl<'a> NestedSink<'a> {
    pub fn new(space: &'a Space, sandwich: Option<&'a Sandwich>, sink: &'a mut dyn Sink) -> Self {
        let (members, columns, factor, best) = Default::default();
        Self { space, sandwich, sink, members, columns, factor, best }
    }

    /// Hands on the models that have been added, as one mixture.
    pub fn flush(&mut self) {
        let Some(in_all) = self.members.last().map(|smallest| smallest.params.len()) else { return };
        let weight = |member: &Member| (member.log_weight - self.best.0).exp();
        let (k, total) = (self.columns.len(), self.members.iter().map(weight).sum::<f64>());
        let (mut mean, mut shares, mut within) = (vec![0.0; k], vec![(0.0, 0.0); k], vec![0.0; k]);
        let (mut deviations, mut before) = (Vec::new(), 0.0);
        for member in self.members.iter().rev() {
            let (share, width) = (weight(member) / total, member.params.len());
            shares[..width].iter_mut().for_each(|shares| shares.0 += share);
            shares[width..].iter_mut().for_each(|shares| shares.1 += share);
            within[..width].iter_mut().for_each(|sum| *sum += share * member.dispersion);
            if share > 0.0 {
                let deviation: Vec<f64> =
                    member.params.iter().zip(&mean).map(|(own, mean)| own - mean).collect();
                let (old, new) = (before / (before + share), share / (before + share));
                mean.iter_mut().zip(&member.params).for_each(|(mean, own)| *mean = old * *mean + new * own);
                deviations.push((old * share, deviation));
                before += share;
            }
        }
        if self.sandwich.is_some() {
            within.clear();
        }
        let directions =
            within.iter().enumerate().map(|(j, &multiple)| (multiple, packed_column(&self.factor, j)));
        let vectors: Vec<_> =
            directions.chain(deviations.iter().map(|(multiple, vector)| (*multiple, &vector[..]))).collect();
        let mut covariance = outer_products(&vectors, k);
        if let Some(sandwich) = self.sandwich {
            let mut meat = sandwich.whitened_meat(&self.columns, &self.factor);
            (0..k).for_each(|j| meat[triangle(j)..][..=j].iter_mut().for_each(|entry| *entry *= shares[j].0));
            add_scaled(&mut covariance, 1.0, &congruent(&self.factor, &meat, k));
        }
        shares.drain(..in_all);
        let (columns, best) = (std::mem::take(&mut self.columns), std::mem::take(&mut self.best));
        let models =
            PooledMoments { log_weight: best.0 + total.ln(), columns, mean, covariance, shares, best };
        self.sink.add_mixture(self.space, &models);
        self.members.clear();
    }
}

/// The packed sum of multiple times v v', for vectors v that end in zeros which are left off.
fn outer_products(vectors: &[(f64, &[f64])], k: usize) -> Vec<f64> {
    /// So many vectors stay in the cache while each row takes its part of them.
    const AT_ONCE: usize = 8;
    let mut sum = vec![0.0; triangle(k)];
    with_simd!(simd => for vectors in vectors.chunks(AT_ONCE) {
        for i in 0..k {
            for &(multiple, vector) in vectors {
                if i < vector.len() {
                    add_multiple(simd, &mut sum[triangle(i)..][..=i], multiple * vector[i], vector);
                }
            }
        }
    });
    sum
}

impl Sink for NestedSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Fits
    }

    fn add(&mut self, Scored { depths, columns, fit, log_weight, .. }: &Scored) {
        let is_far = |first: &Member| {
            log_weight - first.log_weight > LOG_RANGE || fit.scale() > DISPERSION_RANGE * first.dispersion
        };
        if self.members.first().is_some_and(is_far) {
            self.flush();
        }
        if self.members.is_empty() {
            (self.columns, self.factor) = (columns.to_vec(), fit.factor[..triangle(columns.len())].to_vec());
        }
        if self.members.is_empty() || *log_weight > self.best.0 {
            self.best = (*log_weight, depths.to_vec());
        }
        self.members.push(Member {
            log_weight: *log_weight,
            dispersion: fit.scale(),
            params: fit.params.to_vec(),
        });
    }

    fn skip(&mut self, space: &Space, depths: &[usize], reason: Skip, count: f64) {
        self.sink.skip(space, depths, reason, count);
    }
}
