//! The random terms in working coordinates, and the way back to the user's.
//!
//! A term's columns are made orthogonal, which changes no likelihood, and scaled so that a typical group has unit
//! information about each effect. An entry of theta near 1 then shrinks the groups' estimates by about half.

use std::cmp::Reverse;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::structure::Grouping;
use super::theta::{Entry, Theta};
use crate::error::{Error, Result};
use crate::linalg::{add_scaled, dot, max_abs};
use crate::model::Data;

/// A column is dependent if less than this much of its length is outside the span of the earlier ones.
const RANK_TOLERANCE: f64 = 1e-10;

struct Term {
    /// Where its columns start among all those of Z, and its entries in theta.
    first_column: usize,
    first_entry: usize,
    /// Each working column as a combination of the user's.
    basis: Vec<Vec<f64>>,
}

pub struct RandomTerms {
    /// In the user's order.
    terms: Vec<Term>,
    pub theta: Theta,
}

/// Each random term's groups and columns.
fn roles<'a>(data: &'a Data) -> impl Iterator<Item = (&'a [f64], Vec<&'a [f64]>)> {
    let columns = |t: usize| (0..).map_while(|c| data.role(&format!("z {t} {c}"))).collect();
    (0..).map_while(move |t| Some((data.role(&format!("group {t}"))?, columns(t))))
}

fn n_codes(codes: &[f64]) -> usize {
    max_abs(codes) as usize + 1
}

/// The codes without gaps, such as a resample leaves, and their number.
fn compact(codes: &[f64]) -> (Vec<u32>, usize) {
    let (mut places, mut count) = (vec![0; n_codes(codes)], 0);
    codes.iter().for_each(|&code| places[code as usize] = 1);
    for place in &mut places {
        let is_used = std::mem::replace(place, count);
        count += is_used;
    }
    (codes.iter().map(|&code| places[code as usize]).collect(), count as usize)
}

/// By Gram-Schmidt: orthogonal columns with this weighted `length`, and each as a combination of those given.
fn orthogonalise(columns: &[&[f64]], weights: &[f64], length: f64) -> Option<[Vec<Vec<f64>>; 2]> {
    let product =
        |a: &[f64], b: &[f64]| a.iter().zip(b).zip(weights).map(|((a, b), w)| a * b * w).sum::<f64>();
    let (mut working, mut basis): (Vec<Vec<f64>>, Vec<Vec<f64>>) = (Vec::new(), Vec::new());
    for (j, column) in columns.iter().enumerate() {
        let (largest, mut multiples) = (max_abs(column), vec![0.0; columns.len()]);
        let mut column: Vec<f64> = column.iter().map(|z| z / largest).collect();
        multiples[j] = largest.recip();
        let before = product(&column, &column).sqrt();
        for (earlier, combination) in working.iter().zip(&basis) {
            let along = product(&column, earlier) / (length * length);
            add_scaled(&mut column, -along, earlier);
            add_scaled(&mut multiples, -along, combination);
        }
        let after =
            Some(product(&column, &column).sqrt()).filter(|&after| after > RANK_TOLERANCE * before)?;
        column.iter_mut().chain(&mut multiples).for_each(|value| *value *= length / after);
        working.push(column);
        basis.push(multiples);
    }
    Some([working, basis])
}

impl RandomTerms {
    /// `information` is what a typical row of unit weight has about eta. `total_information` is what all the rows
    /// have, in units where the effects' standard deviation is expected to be near 1. Also returns the groupings,
    /// in the order that `Structure` needs.
    pub fn new(data: &Data, information: f64, total_information: f64) -> Result<(Self, Vec<Grouping>)> {
        let given: Vec<_> = roles(data).collect();
        let mut members: Vec<(Grouping, Vec<usize>)> = Vec::new();
        for (t, (codes, _)) in given.iter().enumerate() {
            let (groups, n_groups) = compact(codes);
            match members.iter_mut().find(|(known, _)| known.groups == groups) {
                Some((_, terms)) => terms.push(t),
                None => members.push((Grouping { groups, n_groups, z: vec![], entries: vec![] }, vec![t])),
            }
        }
        let effects = |(grouping, terms): &(Grouping, Vec<usize>)| {
            grouping.n_groups * terms.iter().map(|&t| given[t].1.len()).sum::<usize>()
        };
        members.sort_by_key(|member| Reverse(effects(member)));
        members[1..].sort_by_key(|(grouping, _)| Reverse(grouping.n_groups));

        let weights: Vec<f64> = (0..data.n_rows()).map(|i| information * data.weight(i)).collect();
        let (mut terms, mut theta, mut first_column) = (Vec::new(), Theta::default(), 0);
        for (grouping, own) in &mut members {
            let n_groups = grouping.n_groups as f64;
            let typical = (total_information / n_groups).sqrt();
            let mut sizes = vec![0.0; grouping.n_groups];
            grouping.groups.iter().zip(&weights).for_each(|(&group, weight)| sizes[group as usize] += weight);
            let total: f64 = sizes.iter().sum();
            let effective_groups = sizes.iter().map(|size| (size / total).powi(2)).sum::<f64>().recip();
            for &t in own.iter() {
                let [working, basis] =
                    orthogonalise(&given[t].1, &weights, n_groups.sqrt()).ok_or_else(|| {
                        Error::Refused(format!(
                            "the columns of random term {} are zero or linearly dependent: drop one",
                            t + 1
                        ))
                    })?;
                terms.push((t, Term { first_column, first_entry: theta.entries.len(), basis }));
                for (a, b) in (0..working.len()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                    grouping.entries.push((grouping.z.len() + a, grouping.z.len() + b));
                    let (row, column, balance) =
                        (first_column + a, first_column + b, effective_groups / n_groups);
                    theta.push(Entry { row, column, typical, effective_groups, balance });
                }
                first_column += working.len();
                grouping.z.extend(working);
            }
        }
        terms.sort_by_key(|(t, _)| *t);
        let groupings: Vec<Grouping> = members.into_iter().map(|(grouping, _)| grouping).collect();
        let terms: Vec<Term> = terms.into_iter().map(|(_, term)| term).collect();
        Ok((Self { terms, theta }, groupings))
    }

    /// For each term, the rows of a root of the covariance of the user's effects, times `unit`.
    fn roots(&self, theta: &[f64], unit: f64) -> Vec<Vec<Vec<f64>>> {
        let root = |term: &Term| {
            let (width, mut entries) = (term.basis.len(), theta[term.first_entry..].iter());
            let mut root = vec![vec![0.0; width]; width];
            for (a, combination) in term.basis.iter().enumerate() {
                for (b, entry) in (0..=a).zip(&mut entries) {
                    root.iter_mut()
                        .zip(combination)
                        .for_each(|(row, multiple)| row[b] += unit * entry * multiple);
                }
            }
            root
        };
        self.terms.iter().map(root).collect()
    }

    /// What `Model::derive` gives. The working `modes` are in this `unit`, and theta in `theta_unit`.
    pub fn figures(
        &self,
        dispersion: f64,
        theta: &[f64],
        theta_unit: f64,
        modes: &[Vec<f64>],
        unit: f64,
    ) -> Vec<f64> {
        let mut figures = vec![dispersion];
        for root in self.roots(theta, theta_unit) {
            figures.extend(root.iter().flat_map(|a| root.iter().map(|b| dot(a, b))));
        }
        for term in &self.terms {
            for c in 0..term.basis.len() {
                let start = figures.len();
                figures.resize(start + modes[term.first_column].len(), 0.0);
                for (combination, modes) in term.basis.iter().zip(&modes[term.first_column..]) {
                    add_scaled(&mut figures[start..], unit * combination[c], modes);
                }
            }
        }
        figures
    }

    /// `eta` plus new random effects.
    pub fn draw(&self, data: &Data, eta: &[f64], theta: &[f64], unit: f64, rng: &mut ChaCha8Rng) -> Vec<f64> {
        let mut eta = eta.to_vec();
        for ((codes, columns), root) in roles(data).zip(self.roots(theta, unit)) {
            let u: Vec<f64> = (0..n_codes(codes) * root.len()).map(|_| rng.sample(StandardNormal)).collect();
            for (z, row) in columns.iter().zip(&root) {
                for ((eta, z), &code) in eta.iter_mut().zip(*z).zip(codes) {
                    *eta += z * dot(row, &u[code as usize * root.len()..]);
                }
            }
        }
        eta
    }
}

/// Each row as often as its cluster was drawn, with groups of their own for each copy.
pub fn repeat_clusters(data: &Data, counts: &[f64]) -> Data<'static> {
    let copies =
        counts.iter().enumerate().flat_map(|(row, &count)| (0..count as usize).map(move |copy| (row, copy)));
    let (rows, copies): (Vec<usize>, Vec<usize>) = copies.unzip();
    let mut drawn = data.take(&rows);
    for (_, codes) in drawn.roles.iter_mut().filter(|role| role.0.starts_with("group")) {
        let count = n_codes(codes);
        codes.to_mut().iter_mut().zip(&copies).for_each(|(code, copy)| *code += (copy * count) as f64);
    }
    drawn
}
