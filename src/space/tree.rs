//! The candidates as a binary tree, which decides one optional term at each depth: in or out.
//!
//! A term thus has two numbers: its *id*, in the order that the user wrote, and its *depth*, in the order
//! decided. At a node, the terms included so far are *chosen*, and the undecided ones that no rule blocks are
//! *open*.

use std::cmp::Reverse;
use std::ops::Range;

/// Ends each listed model, so that sorting puts a model after its extensions, as a walk meets them.
pub const END: usize = usize::MAX;

/// An optional term.
#[derive(Clone)]
pub struct Term {
    /// Its place among the optional terms as the user wrote them.
    pub id: usize,
    pub columns: Range<usize>,
    /// The log prior odds of its inclusion.
    pub log_odds: f64,
}

/// Which sets of terms are candidates. Terms are named by `Term::id`.
#[derive(Clone, Default)]
pub struct Rules {
    /// A model with the first must have the second.
    pub requires: Vec<(usize, usize)>,
    /// No model has both. A term paired with itself is in no model.
    pub exclusive: Vec<(usize, usize)>,
    pub min_size: usize,
    pub max_size: usize,
    /// Exactly these models. No other rule applies.
    pub listed: Option<Vec<Vec<usize>>>,
    /// By number of terms, a convex log prior that is added to the terms' own. Empty if there is none.
    pub size_priors: Vec<f64>,
}

impl Rules {
    /// The rules between `term` and earlier ones, as bit masks in which bit j stands for term j.
    ///
    /// The first pair is for a subset without `term`, and the second for one with it. Each holds the terms that are then
    /// barred, and those that are needed.
    pub fn masks(&self, term: usize) -> [[usize; 2]; 2] {
        let mut masks = [[0; 2]; 2];
        for &(a, b) in self.exclusive.iter().filter(|&&(a, b)| a.max(b) == term) {
            masks[1][0] |= 1 << a.min(b);
        }
        for &(a, b) in self.requires.iter().filter(|&&(a, b)| a.max(b) == term) {
            if a == term { masks[1][1] |= 1 << b } else { masks[0][0] |= 1 << a }
        }
        masks
    }

    /// `model` with `term` and all that it needs, less what those exclude. It may still break a rule.
    pub fn extended(&self, model: &[bool], term: usize) -> Vec<bool> {
        let (mut model, mut pending) = (model.to_vec(), vec![term]);
        let mut added = vec![false; model.len()];
        while let Some(term) = pending.pop() {
            if !std::mem::replace(&mut added[term], true) {
                pending.extend(self.requires.iter().filter(|pair| pair.0 == term).map(|pair| pair.1));
                for &(a, b) in self.exclusive.iter().filter(|pair| pair.0 == term || pair.1 == term) {
                    (model[a], model[b]) = (false, false);
                }
                model[term] = true;
            }
        }
        model
    }
}

/// What deciding a term does to later terms.
#[derive(Clone, Default)]
pub(super) struct Effects {
    pub including_forces: Vec<usize>,
    pub including_blocks: Vec<usize>,
    pub excluding_blocks: Vec<usize>,
    /// From this depth on, no undecided term has a rule in common with this one.
    pub settled_at: usize,
}

/// The tree. Rules cut its branches, so that barred models cost nothing.
#[derive(Clone)]
pub struct Space {
    pub n_columns: usize,
    /// The columns in every model.
    pub kept: Vec<usize>,
    /// In the order decided.
    pub terms: Vec<Term>,
    pub rules: Rules,
    pub(super) effects: Vec<Effects>,
    /// By depth: 1 for a term that is in no model.
    pub(super) barred: Vec<i32>,
    /// `Rules::listed` as depths, each model closed by `END`, in the order of a walk.
    pub(super) listed: Option<Vec<Vec<usize>>>,
    /// From this depth on, no rule joins two undecided terms.
    pub(super) unlinked_at: usize,
    /// From this depth on, no two undecided terms exclude each other.
    pub(super) compatible_at: usize,
}

impl Space {
    pub fn new(n_columns: usize, terms: Vec<Term>, rules: Rules) -> Self {
        let mut optional = vec![false; n_columns];
        let mut depth_of = vec![0; terms.len()];
        for (depth, term) in terms.iter().enumerate() {
            optional[term.columns.clone()].fill(true);
            depth_of[term.id] = depth;
        }
        let mut effects = vec![Effects::default(); terms.len()];
        let (mut unlinked_at, mut compatible_at) = (0, 0);
        let mut barred = vec![0; terms.len()];
        rules.exclusive.iter().filter(|(a, b)| a == b).for_each(|&(a, _)| barred[depth_of[a]] = 1);
        for (pairs, exclusive) in [(&rules.requires, false), (&rules.exclusive, true)] {
            for &(a, b) in pairs.iter().filter(|(a, b)| a != b) {
                let (a, b) = (depth_of[a], depth_of[b]);
                let (first, second) = (a.min(b), a.max(b));
                if exclusive {
                    effects[first].including_blocks.push(second);
                    compatible_at = compatible_at.max(first + 1);
                } else if a < b {
                    effects[a].including_forces.push(b);
                } else {
                    effects[b].excluding_blocks.push(a);
                }
                for term in [first, second] {
                    effects[term].settled_at = effects[term].settled_at.max(first + 1);
                }
                unlinked_at = unlinked_at.max(first + 1);
            }
        }
        let listed = rules.listed.as_ref().map(|models| {
            let by_depth = |model: &Vec<usize>| {
                let mut depths: Vec<_> = model.iter().map(|&id| depth_of[id]).chain([END]).collect();
                depths.sort_unstable();
                depths.dedup();
                depths
            };
            let mut models: Vec<_> = models.iter().map(by_depth).collect();
            models.sort_unstable();
            models.dedup();
            models
        });
        let kept = (0..n_columns).filter(|&column| !optional[column]).collect();
        Self { n_columns, kept, terms, rules, effects, barred, listed, unlinked_at, compatible_at }
    }

    /// The depths of the terms that some candidate may have.
    pub fn used_depths(&self) -> Vec<usize> {
        let is_used = |depth: &usize| match &self.listed {
            Some(models) => models.iter().any(|model| model.binary_search(depth).is_ok()),
            None => self.barred[*depth] == 0 && self.rules.max_size > 0,
        };
        (0..self.terms.len()).filter(is_used).collect()
    }

    /// The same models, with terms decided in the order of `key`.
    pub fn sorted_by<K: Ord>(&self, key: impl Fn(&Term) -> K) -> Self {
        let mut terms = self.terms.clone();
        terms.sort_by_cached_key(key);
        Self::new(self.n_columns, terms, self.rules.clone())
    }

    /// The columns of the model with the terms at these depths.
    pub fn columns_into(&self, depths: impl IntoIterator<Item = usize>, columns: &mut Vec<usize>) {
        columns.clear();
        columns.extend_from_slice(&self.kept);
        for depth in depths {
            columns.extend(self.terms[depth].columns.clone());
        }
    }

    /// The columns of the model with every term, in the order of a walk.
    pub fn all_columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.columns_into(0..self.terms.len(), &mut columns);
        columns
    }

    /// The part of the log prior that depends only on the number of terms.
    #[inline]
    pub fn size_prior(&self, size: usize) -> f64 {
        self.rules.size_priors.get(size).copied().unwrap_or(0.0)
    }

    /// The log prior of the model with the terms at these depths.
    #[inline]
    pub fn log_prior(&self, depths: &[usize]) -> f64 {
        depths.iter().map(|&depth| self.terms[depth].log_odds).sum::<f64>() + self.size_prior(depths.len())
    }

    /// The ids of the terms at these depths, ascending.
    pub fn ids(&self, depths: &[usize]) -> Vec<usize> {
        let mut ids: Vec<_> = depths.iter().map(|&depth| self.terms[depth].id).collect();
        ids.sort_unstable();
        ids
    }

    /// The number of columns in the model whose terms have these ids, ascending.
    pub fn width(&self, ids: &[usize]) -> usize {
        let terms = self.terms.iter().filter(|term| ids.binary_search(&term.id).is_ok());
        self.kept.len() + terms.map(|term| term.columns.len()).sum::<usize>()
    }

    /// The number of columns in the model with the terms at these depths.
    pub fn width_at(&self, depths: &[usize]) -> usize {
        self.kept.len() + depths.iter().map(|&depth| self.terms[depth].columns.len()).sum::<usize>()
    }

    /// The depths of the terms for which `included`, by id, is true.
    pub fn depths(&self, included: &[bool]) -> Vec<usize> {
        (0..self.terms.len()).filter(|&depth| included[self.terms[depth].id]).collect()
    }

    /// No model has more columns than this.
    pub fn widest_model(&self) -> usize {
        let width = |depth: &usize| self.terms.get(*depth).map_or(0, |term| term.columns.len());
        let optional = match &self.listed {
            Some(models) => models.iter().map(|model| model.iter().map(width).sum()).max().unwrap_or(0),
            None => {
                let mut widths: Vec<_> = self.terms.iter().map(|term| term.columns.len()).collect();
                widths.sort_unstable();
                widths.iter().rev().take(self.rules.max_size).sum()
            }
        };
        self.kept.len() + optional
    }

    /// The same listed models in the order that makes them `is_nested`, if there is one.
    pub fn as_nested(&self) -> Option<Self> {
        self.listed.as_ref().filter(|models| models.len() <= self.terms.len() + 1)?;
        let counts = self.counts_by_term().ok()?;
        Some(self.sorted_by(|term| Reverse(counts[term.id] as u64))).filter(Self::is_nested)
    }

    /// Whether the models are listed, and each is the one before without its last terms.
    pub fn is_nested(&self) -> bool {
        let is_prefix = |pair: &[Vec<usize>]| pair[0].starts_with(&pair[1][..pair[1].len() - 1]);
        self.listed.as_ref().is_some_and(|models| models.windows(2).all(is_prefix))
    }

    /// How many of the last terms may be chosen freely, whatever was decided before them.
    pub fn n_free_terms(&self) -> usize {
        let capped = self.listed.is_some() || self.rules.max_size < self.terms.len();
        if capped { 0 } else { self.terms.len() - self.unlinked_at }
    }
}
