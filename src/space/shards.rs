//! Splits the tree of candidates into shards: subtrees that threads or processes can walk apart.

use std::collections::BinaryHeap;

use super::count::Counter;
use super::cursor::Cursor;
use super::tree::Space;
use crate::error::Result;

/// The decisions that lead to a subtree, and the number of its models.
#[derive(Clone)]
pub struct Shard {
    pub path: Vec<bool>,
    pub count: f64,
}

impl Space {
    /// Splits the biggest subtree until none has more than `size` models, or there are `most` of them.
    /// Subtrees that `wanted` rejects are left out. Shards come in the order of a walk.
    pub fn shards(
        &self,
        size: f64,
        most: usize,
        mut wanted: impl FnMut(&Cursor) -> bool,
    ) -> Result<Vec<Shard>> {
        let (mut counter, mut cursor) = (Counter::default(), Cursor::new(self));
        let mut heap = BinaryHeap::from([(counter.count(&mut cursor)? as u64, Vec::new())]);
        while heap.len() < most && heap.peek().is_some_and(|top| top.0 as f64 > size.max(1.0)) {
            let Some((_, path)) = heap.pop() else { break };
            cursor.rewind(0);
            cursor.follow(&path);
            for include in [true, false] {
                if cursor.decide(include) {
                    let count = counter.count(&mut cursor)?;
                    if count > 0.0 && wanted(&cursor) {
                        heap.push((count as u64, [&path[..], &[include]].concat()));
                    }
                    cursor.rewind(path.len());
                }
            }
        }
        let mut shards: Vec<_> =
            heap.into_iter().map(|(count, path)| Shard { path, count: count as f64 }).collect();
        shards.sort_unstable_by(|a, b| b.path.cmp(&a.path));
        Ok(shards)
    }
}
