//! Lists a space's models.

use std::cmp::Reverse;

use super::cursor::Cursor;
use super::tree::Space;

/// A block with a row for each subset of this many terms fits the cache.
const CACHED_TERMS: usize = 9;

impl Space {
    /// Fills a cleared matrix that has a row for each model and a column for each term. Rows come in
    /// binary counting order, with the first term as the lowest bit.
    pub fn fill_matrix(&self, matrix: &mut [bool]) {
        if !matrix.is_empty() {
            let reversed = self.sorted_by(|term| Reverse(term.id));
            fill(&mut Cursor::new(&reversed), matrix);
        }
    }

    /// Each model's columns, as a walk has them.
    pub fn models(&self) -> Vec<Vec<usize>> {
        let mut models = Vec::new();
        add_models(&mut Cursor::new(self), &mut models);
        models
    }
}

fn add_models(cursor: &mut Cursor, models: &mut Vec<Vec<usize>>) {
    let start = cursor.depth();
    loop {
        let depth = cursor.depth();
        if cursor.is_leaf() {
            let mut columns = Vec::new();
            cursor.space.columns_into(cursor.chosen.iter().copied(), &mut columns);
            models.push(columns);
            break;
        } else if cursor.decide(true) {
            add_models(cursor, models);
            cursor.rewind(depth);
        }
        if !cursor.decide(false) {
            break;
        }
    }
    cursor.rewind(start);
}

/// Writes the models below `cursor`, and returns the number of entries that they take.
fn fill(cursor: &mut Cursor, matrix: &mut [bool]) -> usize {
    let (terms, start) = (&cursor.space.terms, cursor.depth());
    let mut used = 0;
    // Down the branch that excludes everything, then back up through each inclusion.
    loop {
        if cursor.is_leaf() || cursor.is_free() {
            used = fill_subsets(cursor, matrix);
            break;
        } else if !cursor.decide(false) {
            let depth = cursor.depth();
            if cursor.decide(true) {
                used = fill(cursor, matrix);
                cursor.rewind(depth);
            }
            break;
        }
    }
    for depth in (start..cursor.depth().min(terms.len())).rev() {
        cursor.rewind(depth);
        if cursor.decide(true) {
            used += fill(cursor, &mut matrix[used..]);
            cursor.rewind(depth);
        }
    }
    used
}

fn fill_subsets(cursor: &Cursor, matrix: &mut [bool]) -> usize {
    let terms = &cursor.space.terms;
    for &depth in &cursor.chosen {
        matrix[terms[depth].id] = true;
    }
    let mut used = terms.len();
    if cursor.is_leaf() {
        return used;
    }
    let open: Vec<_> = cursor.open_terms().map(|depth| terms[depth].id).collect();
    // Each further term doubles the rows. Past a block that fits the cache, that block is copied instead.
    let (doubling, blockwise) = open.split_at(open.len().saturating_sub(CACHED_TERMS));
    for &id in blockwise.iter().rev() {
        matrix.copy_within(..used, used);
        matrix[used..2 * used].chunks_exact_mut(terms.len()).for_each(|row| row[id] = true);
        used *= 2;
    }
    let mut block = matrix[..used].to_vec();
    for step in 1usize..1 << doubling.len() {
        for (bit, &id) in doubling.iter().rev().enumerate().take(step.trailing_zeros() as usize + 1) {
            block.chunks_exact_mut(terms.len()).for_each(|row| row[id] = step >> bit & 1 == 1);
        }
        matrix[used..][..block.len()].copy_from_slice(&block);
        used += block.len();
    }
    used
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::space::{Rules, Space, Term};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rules_cut_the_tree_as_filtering_would(
            requires in prop::collection::vec((0..11usize, 0..11usize), 0..6),
            exclusive in prop::collection::vec((0..11usize, 0..11usize), 0..3),
            min_size in 0..4usize,
            max_size in 0..20usize,
            order in Just((0..11usize).collect::<Vec<_>>()).prop_shuffle(),
        ) {
            let has = |bits: usize, term: usize| bits >> term & 1 == 1;
            let expected: Vec<bool> = (0..1usize << 11)
                .filter(|bits| (min_size..=max_size).contains(&(bits.count_ones() as usize)))
                .filter(|&bits| requires.iter().all(|&(a, b)| !has(bits, a) || has(bits, b)))
                .filter(|&bits| exclusive.iter().all(|&(a, b)| !has(bits, a) || !has(bits, b)))
                .flat_map(|bits| (0..11).map(move |term| has(bits, term)))
                .collect();
            let terms = order.iter().map(|&id| Term { id, columns: id..id + 1, log_odds: 0.0 }).collect();
            let space = Space::new(11, terms, Rules { requires, exclusive, min_size, max_size, listed: None, size_priors: vec![] });

            let count = (expected.len() / 11) as f64;
            prop_assert_eq!(space.count().unwrap(), count);
            let mut matrix = vec![false; expected.len()];
            space.fill_matrix(&mut matrix);
            prop_assert_eq!(&matrix, &expected);
            for (term, count) in space.counts_by_term().unwrap().into_iter().enumerate() {
                prop_assert_eq!(count as usize, expected.chunks(11).filter(|row| row[term]).count());
            }
            let shards = space.shards(7.0, usize::MAX, |_| true).unwrap();
            prop_assert!(shards.iter().all(|shard| shard.count <= 7.0));
            prop_assert_eq!(shards.iter().map(|shard| shard.count).sum::<f64>(), count);
        }
    }
}
