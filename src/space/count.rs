//! Counts models without listing them, by dynamic programming over the tree.
//!
//! Two nodes at one depth have equal counts if their sizes and the rules still in force agree. Where no rule
//! joins the undecided terms, the count is a sum of binomial coefficients.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::cursor::Cursor;
use super::tree::Space;
use crate::error::{Error, Result};

/// Counting stops here, far past any job that could run, and the count is then a lower bound.
const LARGEST_COUNT: f64 = 1e18;
/// About a second of counting.
const BUDGET: usize = 300_000_000;
/// What a node takes from that budget, besides one for each undecided term.
const NODE_COST: usize = 100;
/// The most counts that are remembered, which bounds the memory.
const MOST_KNOWN: usize = 100_000;

/// The number of subsets of `n` things that have `least` to `most` members.
pub fn subsets(n: usize, least: usize, most: usize) -> f64 {
    if least == 0 && most >= n {
        return (n as f64).exp2();
    }
    let (mut total, mut binomial) = (0.0, 1.0);
    for size in 0..=most.min(n) {
        total += if size >= least { binomial } else { 0.0 };
        binomial = (binomial / (size + 1) as f64 * (n - size) as f64).round();
    }
    total
}

/// Remembers the counts of subtrees that the rules cannot tell apart.
#[derive(Default)]
pub struct Counter {
    known: HashMap<Vec<u16>, f64>,
    spent: usize,
}

impl Counter {
    /// The models at or below `cursor`.
    pub fn count(&mut self, cursor: &mut Cursor) -> Result<f64> {
        self.spent = 0;
        self.below(cursor)
    }

    fn below(&mut self, cursor: &mut Cursor) -> Result<f64> {
        let (space, depth, size) = (cursor.space, cursor.depth(), cursor.chosen.len());
        if !cursor.is_viable() {
            return Ok(0.0);
        } else if space.listed.is_some() {
            return Ok(cursor.listed.len() as f64);
        } else if cursor.is_leaf() {
            return Ok(1.0);
        }
        self.spent += NODE_COST + space.terms.len() - depth;
        if self.spent > BUDGET {
            return Err(Error::Uncountable);
        }
        // Terms with no rule left to share differ only in being open or forced, so their numbers suffice.
        let capped = space.rules.min_size > 0 || space.rules.max_size < space.terms.len();
        // The key has those numbers, and each unblocked term that still shares a rule, with whether it is forced.
        let mut key =
            [depth, if capped { size } else { 0 }, cursor.open, cursor.n_forced].map(|n| n as u16).to_vec();
        for later in depth..space.terms.len() {
            match (cursor.blocked[later] > 0, cursor.forced[later] > 0) {
                (true, true) => return Ok(0.0),
                (false, forced) if space.effects[later].settled_at > depth => {
                    key.push(2 * later as u16 + u16::from(forced));
                }
                _ => {}
            }
        }
        if depth >= space.unlinked_at {
            let taken = size + cursor.n_forced;
            let least = space.rules.min_size.saturating_sub(taken);
            return Ok(subsets(cursor.open - cursor.n_forced, least, space.rules.max_size - taken));
        }
        if let Some(&count) = self.known.get(&key) {
            return Ok(count);
        }
        let mut count = 0.0;
        for include in [true, false] {
            if count < LARGEST_COUNT && cursor.decide(include) {
                count += self.below(cursor)?;
                cursor.rewind(depth);
            }
        }
        if self.known.len() < MOST_KNOWN {
            self.known.insert(key, count);
        }
        Ok(count)
    }
}

impl Cursor<'_> {
    /// How many of the models below have more than `columns` columns, and the depths of a smallest one's terms. For a
    /// node that `is_unlinked`.
    pub fn wider_than(&self, columns: usize) -> (f64, Vec<usize>) {
        let (space, [least, most]) = (self.space, self.sizes());
        let extra = |depth: usize| space.terms[depth].columns.len() - 1;
        let mut open: Vec<usize> = self.open_terms().collect();
        open.sort_by_key(|&depth| Reverse(extra(depth)));
        // The subsets by their number of terms, and then by their columns beyond one for each term.
        let stride = 1 + open.iter().map(|&depth| extra(depth)).sum::<usize>();
        let mut ways = vec![0.0; (open.len() + 1) * stride];
        ways[0] = 1.0;
        for step in open.iter().map(|&depth| stride + extra(depth)) {
            (step..ways.len()).rev().for_each(|at| ways[at] += ways[at - step]);
        }
        let (fixed, mut example) = (space.width_at(&self.chosen), self.chosen.clone());
        let counts = |at: &usize| {
            (least..=most).contains(&(at / stride)) && fixed + at / stride + at % stride > columns
        };
        let size = (0..ways.len()).find(|at| ways[*at] > 0.0 && counts(at)).map_or(0, |at| at / stride);
        example.extend(&open[..size]);
        ((0..ways.len()).filter(counts).map(|at| ways[at]).sum(), example)
    }
}

impl Space {
    pub fn count(&self) -> Result<f64> {
        Counter::default().count(&mut Cursor::new(self))
    }

    /// For each term, by id, how many models contain it.
    pub fn counts_by_term(&self) -> Result<Vec<f64>> {
        let mut counts = vec![0.0; self.terms.len()];
        if let Some(models) = &self.listed {
            for term in models.iter().flatten().filter_map(|&depth| self.terms.get(depth)) {
                counts[term.id] += 1.0;
            }
            return Ok(counts);
        }
        let mut counter = Counter::default();
        for (depth, term) in self.terms.iter().enumerate() {
            let mut cursor = Cursor::new(self);
            (cursor.forced[depth], cursor.n_forced) = (1, 1);
            counts[term.id] = if self.barred[depth] == 0 { counter.count(&mut cursor)? } else { 0.0 };
        }
        Ok(counts)
    }
}
