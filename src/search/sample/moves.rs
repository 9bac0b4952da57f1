//! Which sets of terms a chain tries to change together. Terms are named by their depths.

use super::sweep::{Gram, Sweep};
use crate::space::Space;

/// A term is paired with so many of its most correlated others, if they are at least so correlated.
const NEIGHBOURS: usize = 3;
const LEAST_CORRELATION: f64 = 0.5;
/// The most terms that are drawn together: enough for an interaction of three variables, with its margins.
pub const LARGEST_BLOCK: usize = 7;

/// The rules, by term.
#[derive(Clone, Default)]
pub struct Ties {
    pub needs: Vec<usize>,
    pub needed_by: Vec<usize>,
    pub excludes: Vec<usize>,
    /// All that it needs, directly or not.
    pub margins: Vec<usize>,
    /// The term itself, with its margins and those that it excludes, unless there are none or too many.
    pub block: Vec<usize>,
}

pub struct Moves {
    pub ties: Vec<Ties>,
    /// Rivals, of which one may take the other's place.
    pub pairs: Vec<[usize; 2]>,
}

impl Moves {
    pub fn new(space: &Space, design: &Gram) -> Self {
        let (count, mut depth_of) = (space.terms.len(), vec![0; space.terms.len()]);
        space.terms.iter().enumerate().for_each(|(depth, term)| depth_of[term.id] = depth);
        let (mut ties, mut pairs) = (vec![Ties::default(); count], Vec::new());
        for (a, b) in space.rules.requires.iter().map(|&(a, b)| (depth_of[a], depth_of[b])) {
            ties[a].needs.push(b);
            ties[b].needed_by.push(a);
        }
        for (a, b) in space.rules.exclusive.iter().map(|&(a, b)| (depth_of[a], depth_of[b])) {
            ties[a].excludes.push(b);
            ties[b].excludes.push(a);
            pairs.extend((a != b).then_some([a.min(b), a.max(b)]));
        }
        for term in 0..count {
            let (mut pending, mut margins) = (ties[term].needs.clone(), Vec::new());
            while let Some(other) = pending.pop() {
                if other != term && !margins.contains(&other) {
                    margins.push(other);
                    pending.extend(&ties[other].needs);
                }
            }
            let mut block: Vec<usize> =
                margins.iter().chain(&ties[term].excludes).copied().chain([term]).collect();
            block.sort_unstable();
            block.dedup();
            if !(2..=LARGEST_BLOCK).contains(&block.len()) {
                block.clear();
            }
            (ties[term].margins, ties[term].block) = (margins, block);
        }

        // Correlations are partial ones, given the columns that every model has.
        let mut kept = Sweep::new(design);
        kept.reset(&space.kept);
        let correlation =
            |i: usize, j: usize| kept.entry(i, j).abs() / (kept.entry(i, i) * kept.entry(j, j)).sqrt();
        for (a, term) in space.terms.iter().enumerate() {
            let closeness = |b: usize| {
                let entries =
                    term.columns.clone().flat_map(|i| space.terms[b].columns.clone().map(move |j| (i, j)));
                (entries.map(|(i, j)| correlation(i, j)).fold(0.0, f64::max), b)
            };
            let mut near: Vec<_> = (0..count)
                .filter(|&b| b != a)
                .map(closeness)
                .filter(|near| near.0 > LEAST_CORRELATION)
                .collect();
            near.sort_by(|x, y| y.0.total_cmp(&x.0));
            pairs.extend(near.iter().take(NEIGHBOURS).map(|&(_, b)| [a.min(b), a.max(b)]));
        }
        pairs.sort_unstable();
        pairs.dedup();
        Self { ties, pairs }
    }

    /// `term` with its margins, and as many of `others` with theirs as the rules and `max_size` then allow.
    pub fn forcing(
        &self,
        term: usize,
        others: impl Iterator<Item = usize>,
        max_size: usize,
    ) -> Option<Vec<usize>> {
        let mut model = Vec::new();
        for next in [term].into_iter().chain(others) {
            let (known, wanted) = (model.len(), self.ties[next].margins.iter().copied().chain([next]));
            for other in wanted {
                if !model.contains(&other) {
                    model.push(other);
                }
            }
            if model.len() > max_size
                || !model[known..].iter().all(|&new| self.allows(new, |other| model.contains(&other)))
            {
                if known == 0 {
                    return None;
                }
                model.truncate(known);
            }
        }
        model.sort_unstable();
        Some(model)
    }

    /// Whether the model with the `included` terms meets every rule that names `term`.
    #[inline]
    pub fn allows(&self, term: usize, included: impl Fn(usize) -> bool) -> bool {
        let Ties { needs, needed_by, excludes, .. } = &self.ties[term];
        match included(term) {
            true => {
                needs.iter().all(|&other| included(other)) && !excludes.iter().any(|&other| included(other))
            }
            false => !needed_by.iter().any(|&other| included(other)),
        }
    }
}
