//! The order in which a walk decides the terms. It changes the speed, and the result only by rounding.
//!
//! The last terms are decided most often, so they should be ones that the lanes can take: free of rules,
//! narrow and not collinear. Among those the strong ones come first, since excluding one early prunes a large
//! subtree.

use std::cmp::Reverse;

use crate::model::Collinearity;
use crate::model::linear::lanes::LOG_RANGE;
use crate::model::linear::subtree::LANE_VIF;
use crate::space::{Space, Term};

/// A term with more columns is too wide to be decided often.
const WIDE_TERM: usize = 8;

/// How many of the last terms the lanes can take, when a column lowers a log weight by `per_column`.
pub fn n_lane_terms(space: &Space, collinearity: &Collinearity, per_column: f64) -> usize {
    let mut columns = 0;
    let fits_lanes = |term: &&Term| {
        columns += term.columns.len();
        per_column * columns as f64 <= LOG_RANGE && !is_collinear(term, &collinearity.vif)
    };
    space.terms.iter().rev().take(space.n_free_terms()).take_while(fits_lanes).count()
}

fn is_collinear(term: &Term, vif: &[f64]) -> bool {
    vif[term.columns.clone()].iter().any(|&vif| vif > LANE_VIF)
}

/// A key that sorts terms by falling partial sum of squares for each column.
pub fn strongest_first(term: &Term, partial_ss: &[f64]) -> Reverse<u64> {
    // Numbers that are not negative sort as their bits do.
    Reverse((partial_ss[term.columns.clone()].iter().sum::<f64>() / term.columns.len() as f64).to_bits())
}

/// The same candidates, with their terms in that order.
pub fn order(space: &Space, Collinearity { vif, partial_ss, .. }: &Collinearity) -> Space {
    let mut constrains = vec![false; space.terms.len()];
    space.rules.requires.iter().for_each(|&(_, needed)| constrains[needed] = true);
    space.rules.exclusive.iter().for_each(|&(a, b)| (constrains[a], constrains[b]) = (true, true));
    space.sorted_by(|term| {
        let wide = term.columns.len() > WIDE_TERM;
        // Terms that constrain others keep their written order, in which each tends to precede those that
        // need it.
        let written = if constrains[term.id] { term.id } else { usize::MAX };
        (written, !is_collinear(term, vif), !wide, term.columns.len() == 1, strongest_first(term, partial_ss))
    })
}
