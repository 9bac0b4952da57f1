//! New survival data for the bootstrap: drawn by cluster, or simulated from a fit.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;

use super::risk_sets::is_event;
use crate::model::{Data, Truth};

/// Each copy of a cluster gets its own copy of the strata that lie wholly within it. In one stratum, the
/// copies would be at risk for each other, which biases the estimates. None if there are no such strata.
pub fn repeat_clusters(data: &Data, counts: &[f64], clusters: &[usize]) -> Option<Data<'static>> {
    let strata: Vec<usize> = data.role("strata")?.iter().map(|&stratum| stratum as usize).collect();
    let n_strata = strata.iter().max()? + 1;
    let (mut cluster_of, mut is_split) = (vec![None; n_strata], vec![false; n_strata]);
    for (&stratum, &cluster) in strata.iter().zip(clusters) {
        is_split[stratum] |= *cluster_of[stratum].get_or_insert(cluster) != cluster;
    }
    if !is_split.contains(&false) {
        return None;
    }
    let (mut rows, mut codes) = (Vec::new(), Vec::new());
    for (row, (&stratum, &count)) in strata.iter().zip(counts).enumerate() {
        for copy in 0..count as usize {
            rows.push(row);
            codes.push((if is_split[stratum] { stratum } else { stratum + copy * n_strata }) as f64);
        }
    }
    let mut drawn = data.take(&rows);
    *drawn.role_mut("strata")? = codes.into();
    Some(drawn)
}

/// Keeps each stratum's times and statuses, and deals them out again from the first: an event to a remaining row
/// in proportion to its risk, and a censoring to any. None with late entry.
pub fn simulate<'a>(data: &'a Data, truth: &Truth, rng: &mut ChaCha8Rng) -> Option<Data<'a>> {
    let (n, strata) = (data.n_rows(), data.role("strata"));
    if data.role("start").is_some() {
        return None;
    }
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
    // The order in which rows are censored, and that in which they have events.
    let mut queues = [race(&vec![0.0; n]).into_iter(), race(&truth.eta).into_iter()];
    let (mut y, mut status) = (vec![f64::NAN; n], vec![0.0; n]);
    for old in sorted_by((0..n).map(|row| (data.y[row], !is_event(data, row))).collect()) {
        let row = queues[usize::from(is_event(data, old))].find(|&row| y[row].is_nan())?;
        (y[row], status[row]) = (data.y[old], is_event(data, old).into());
    }
    let mut drawn = Data { y: y.into(), ..data.borrowed() };
    *drawn.role_mut("status")? = status.into();
    Some(drawn)
}
