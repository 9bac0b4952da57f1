//! How the all-subsets walk applies penalties, priors and the rules between terms.
//!
//! All lanes take the same steps, so none can skip a model that is *barred* by a rule. It is walked like any other,
//! and given a negligible weight.

use super::lanes::LOG_RANGE;
use crate::scorer::Scorer;
use crate::space::{Cursor, Rules, Term};

/// What the numbers of terms and of columns that a model adds do to its weight.
///
/// The lanes carry one number for both, the sum of the terms' keys: the columns, plus `stride` for each column
/// beyond a term's first.
pub struct Penalties {
    /// Zero if the number of terms does not matter.
    stride: usize,
    /// The factor on the weight, relative to the smallest model's, and the model's number of columns.
    pub by_key: Vec<(f64, f64)>,
    /// Whether any factor stands for a smaller one, or for zero.
    pub has_bars: bool,
}

impl Penalties {
    /// For the subsets of the cursor's open `terms`.
    pub fn new(cursor: &Cursor, terms: &[&Term], scorer: &Scorer) -> Self {
        let (space, chosen, [least, most]) = (cursor.space, cursor.chosen.len(), cursor.sizes());
        let (fixed, d) =
            (space.width_at(&cursor.chosen), terms.iter().map(|term| term.columns.len()).sum::<usize>());
        let counts_terms = least > 0 || most < terms.len() || !space.rules.size_priors.is_empty();
        let stride = if counts_terms { d + 1 } else { 0 };
        // No favourable prior may lift a barred model.
        let barred = -LOG_RANGE - terms.iter().map(|term| term.log_odds.max(0.0)).sum::<f64>();
        let (mut by_key, mut has_bars) = (Vec::new(), false);
        for extra in 0..=if counts_terms { d - terms.len() } else { 0 } {
            by_key.extend((0..=d).map(|columns| {
                let size = columns.saturating_sub(extra).min(terms.len());
                let log = scorer.penalty(fixed) - scorer.penalty(fixed + columns)
                    + space.size_prior(chosen + size)
                    - space.size_prior(chosen);
                let is_barred = log < barred || !(least..=most).contains(&size);
                has_bars |= is_barred;
                (if is_barred { barred } else { log }.exp(), (fixed + columns) as f64)
            }));
        }
        Self { stride, by_key, has_bars }
    }

    #[inline]
    pub fn key(&self, term: &Term) -> usize {
        term.columns.len() + self.stride * (term.columns.len() - 1)
    }
}

/// The rules between terms, when lane i includes the j-th of the first few if i has bit j. A set of lanes has a bit
/// for each.
pub struct LaneRules {
    /// Among the other terms, which are numbered from 0.
    pub walked: Rules,
    /// The lanes whose choice keeps to the rules.
    pub allowed: u32,
    /// By other term, up to the last that shares a rule with the first few: the lanes that may include it.
    pub allowed_by_term: Vec<u32>,
}

impl LaneRules {
    /// None if one of the `first` few terms needs one of the others.
    pub fn new(rules: &Rules, first: usize) -> Option<Self> {
        let lanes_with = |term: usize| (0..1u32 << first).map(|lane| (lane >> term & 1) << lane).sum::<u32>();
        let mut split = Self {
            walked: Rules { max_size: usize::MAX, ..Rules::default() },
            allowed: u32::MAX,
            allowed_by_term: Vec::new(),
        };
        let Self { walked, allowed, allowed_by_term } = &mut split;
        let mut restrict = |term: usize, lanes: u32| match term.checked_sub(first) {
            None => *allowed &= lanes | !lanes_with(term),
            Some(term) => {
                allowed_by_term.resize(allowed_by_term.len().max(term + 1), u32::MAX);
                allowed_by_term[term] &= lanes;
            }
        };
        for (a, b) in rules.exclusive.iter().map(|&(a, b)| (a.min(b), a.max(b))) {
            if a < first {
                restrict(b, !lanes_with(a))
            } else {
                walked.exclusive.push((a - first, b - first))
            }
        }
        for &(a, b) in &rules.requires {
            if b < first {
                restrict(a, lanes_with(b))
            } else {
                walked.requires.push((a.checked_sub(first)?, b - first))
            }
        }
        Some(split)
    }
}
