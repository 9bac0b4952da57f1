//! A node of the candidate tree, with moves down and back up.

use std::ops::Range;

use super::tree::{END, Rules, Space};

pub struct Cursor<'a> {
    pub space: &'a Space,
    /// The depths of the terms included so far.
    pub chosen: Vec<usize>,
    /// For each decision: whether it included the term, and the listed models that remained before it.
    decisions: Vec<(bool, Range<usize>)>,
    /// By depth: how many earlier decisions rule the term out, and how many call for it.
    pub(super) blocked: Vec<i32>,
    pub(super) forced: Vec<i32>,
    /// How many undecided terms are not blocked, and how many are forced.
    pub(super) open: usize,
    pub(super) n_forced: usize,
    /// In a space of listed models, those that agree with the decisions so far.
    pub(super) listed: Range<usize>,
}

/// Moves `counts` at these depths by `step`, and returns the change in how many are above zero.
#[inline]
fn shift_counts(counts: &mut [i32], depths: &[usize], step: i32) -> isize {
    let mut change = 0;
    for &depth in depths {
        change -= isize::from(counts[depth] > 0);
        counts[depth] += step;
        change += isize::from(counts[depth] > 0);
    }
    change
}

impl<'a> Cursor<'a> {
    pub fn new(space: &'a Space) -> Self {
        let count = space.terms.len();
        Self {
            space,
            chosen: Vec::with_capacity(count),
            decisions: Vec::with_capacity(count),
            blocked: space.barred.clone(),
            forced: vec![0; count],
            open: space.barred.iter().filter(|&&barred| barred == 0).count(),
            n_forced: 0,
            listed: 0..space.listed.as_ref().map_or(0, Vec::len),
        }
    }

    /// Takes these decisions, as far as they are allowed. True if all are.
    pub fn follow(&mut self, path: &[bool]) -> bool {
        path.iter().all(|&include| self.decide(include))
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.decisions.len()
    }

    #[inline]
    pub fn n_open(&self) -> usize {
        self.open
    }

    /// The depths of the terms that may still be included.
    pub fn open_terms(&self) -> impl Iterator<Item = usize> + Clone {
        (self.depth()..self.blocked.len()).filter(|&depth| self.blocked[depth] == 0)
    }

    /// Whether `chosen` is a model, and the only one here.
    #[inline]
    pub fn is_leaf(&self) -> bool {
        match &self.space.listed {
            Some(models) => models.get(self.listed.start).is_none_or(|m| m[self.chosen.len()] == END),
            None => self.open == 0 || self.chosen.len() == self.space.rules.max_size,
        }
    }

    /// Whether the model with every open term breaks no exclusion or limit on size. It is then worth fitting, since its
    /// likelihood bounds all those below.
    #[inline]
    pub fn has_largest(&self) -> bool {
        self.space.listed.is_none()
            && self.depth() >= self.space.compatible_at
            && self.chosen.len() + self.open <= self.space.rules.max_size
    }

    /// Whether every subset of the open terms completes a model.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.has_largest() && self.is_unlinked() && self.chosen.len() >= self.space.rules.min_size
    }

    /// The least and most of the open terms that a model may add.
    #[inline]
    pub fn sizes(&self) -> [usize; 2] {
        [self.space.rules.min_size, self.space.rules.max_size]
            .map(|size| size.saturating_sub(self.chosen.len()))
    }

    /// Whether `open_rules` describe the models below. They do not if the models are listed, or some term is forced.
    #[inline]
    pub fn has_open_rules(&self) -> bool {
        self.space.listed.is_none() && self.n_forced == 0
    }

    /// Whether every subset of the open terms that has an allowed size completes a model.
    #[inline]
    pub fn is_unlinked(&self) -> bool {
        self.has_open_rules() && self.depth() >= self.space.unlinked_at
    }

    /// How many open terms are left once no rule joins two undecided ones.
    pub fn n_unlinked(&self) -> usize {
        self.open_terms().filter(|&depth| depth >= self.space.unlinked_at).count()
    }

    /// Which subsets of the open terms complete a model. Terms are named by their places among the open ones.
    pub fn open_rules(&self) -> Rules {
        let ([min_size, max_size], Space { terms, rules, .. }) = (self.sizes(), self.space);
        let mut open = Rules { min_size, max_size, ..Rules::default() };
        if !self.is_unlinked() {
            let mut places = vec![None; terms.len()];
            self.open_terms().enumerate().for_each(|(place, depth)| places[terms[depth].id] = Some(place));
            let is_chosen = |id: usize| self.chosen.iter().any(|&depth| terms[depth].id == id);
            open.exclusive.extend(rules.exclusive.iter().filter_map(|&(a, b)| places[a].zip(places[b])));
            for &(a, b) in &rules.requires {
                match (places[a], places[b]) {
                    (Some(a), Some(b)) => open.requires.push((a, b)),
                    (Some(a), None) if !is_chosen(b) => open.exclusive.push((a, a)),
                    _ => {}
                }
            }
        }
        open
    }

    /// False where the rules clearly leave no model. A walk can still meet dead ends further down.
    #[inline]
    pub fn is_viable(&self) -> bool {
        let (size, rules) = (self.chosen.len(), &self.space.rules);
        match self.space.listed {
            Some(_) => !self.listed.is_empty(),
            None => {
                size + self.n_forced <= rules.max_size
                    && rules.max_size.min(size + self.open) >= rules.min_size
                    && self.n_forced <= self.open
            }
        }
    }

    /// Decides the next term, if the rules allow it.
    #[inline]
    pub fn decide(&mut self, include: bool) -> bool {
        let depth = self.depth();
        let objections = if include { &self.blocked } else { &self.forced };
        if objections.get(depth) != Some(&0) {
            return false;
        }
        self.decisions.push((include, self.listed.clone()));
        if let Some(models) = &self.space.listed {
            let next_is_this = |model: &Vec<usize>| model[self.chosen.len()] == depth;
            let split = self.listed.start + models[self.listed.clone()].partition_point(next_is_this);
            self.listed = if include { self.listed.start..split } else { split..self.listed.end };
        }
        if include {
            self.chosen.push(depth);
        }
        self.apply(depth, include, 1);
        let viable = self.is_viable();
        if !viable {
            self.rewind(depth);
        }
        viable
    }

    /// Takes back decisions until only `depth` remain.
    #[inline]
    pub fn rewind(&mut self, depth: usize) {
        while self.depth() > depth {
            let Some((included, listed)) = self.decisions.pop() else { return };
            self.listed = listed;
            if included {
                self.chosen.pop();
            }
            self.apply(self.depth(), included, -1);
        }
    }

    /// Applies a decision's effects with a `step` of 1, and takes them back with -1.
    #[inline]
    fn apply(&mut self, depth: usize, include: bool, step: i32) {
        let effects = &self.space.effects[depth];
        let blocks = if include { &effects.including_blocks } else { &effects.excluding_blocks };
        let forces = if include { &effects.including_forces[..] } else { &[] };
        let was_open = isize::from(self.blocked[depth] == 0) * step as isize;
        let was_forced = isize::from(self.forced[depth] > 0) * step as isize;
        self.open = self.open.wrapping_add_signed(-was_open - shift_counts(&mut self.blocked, blocks, step));
        self.n_forced =
            self.n_forced.wrapping_add_signed(-was_forced + shift_counts(&mut self.forced, forces, step));
    }
}
