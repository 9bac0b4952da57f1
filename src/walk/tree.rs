//! The walk itself: down the candidate tree, fitting, pruning and reporting to a sink.

use super::sinks::{Scored, Sink};
use super::{Fitter, Scorer, Skip};
use crate::error::{Error, Result};
use crate::space::{Counter, Cursor, Space};
use crate::threads::Job;

/// Smaller subtrees are cheaper to walk than to examine.
const WORTH_EXAMINING: usize = 3;

/// Upper bounds on the log weights below a node.
pub struct Bounds {
    /// By depth: the most that the later terms can add to a model's log weight, beyond its likelihood,
    /// and the log of the sum of those factors over all their subsets.
    headroom: Vec<[f64; 2]>,
    /// Whether each fit is its model's highest, so that none of its submodels can exceed it.
    hold: bool,
}

#[derive(Clone, Copy)]
pub struct Bound {
    /// On any one model.
    pub each: f64,
    /// On all of them together.
    pub total: f64,
    /// How many terms the path to the node excludes.
    pub excluded: usize,
}

impl Bounds {
    pub fn new(space: &Space, scorer: &Scorer, hold: bool) -> Self {
        let mut headroom = vec![[0.0; 2]; space.terms.len() + 1];
        for (depth, term) in space.terms.iter().enumerate().rev() {
            let gain = term.log_odds - scorer.per_column * term.columns.len() as f64;
            let [each, total] = headroom[depth + 1];
            headroom[depth] = [each + gain.max(0.0), total + gain.max(0.0) + (-gain.abs()).exp().ln_1p()];
        }
        Self { headroom, hold }
    }
}

pub struct Walk<'a> {
    pub fitter: Box<dyn Fitter + 'a>,
    pub scorer: &'a Scorer,
    pub bounds: &'a Bounds,
    pub job: &'a Job,
    pub columns: Vec<usize>,
    pub counter: Counter,
}

impl Walk<'_> {
    /// Reports every model below `cursor` that matters to `sink`.
    pub fn visit(&mut self, cursor: &mut Cursor, sink: &mut dyn Sink) -> Result<()> {
        let start = cursor.depth();
        loop {
            self.job.check()?;
            if cursor.is_leaf() {
                self.leaf(cursor.space, &cursor.chosen, sink)?;
                break;
            } else if cursor.n_open() >= WORTH_EXAMINING
                && (cursor.has_largest() || self.fitter.wants_subtree(cursor))
                && self.settle(cursor, sink)?
            {
                break;
            }
            let depth = cursor.depth();
            if cursor.decide(true) {
                self.visit(cursor, sink)?;
                cursor.rewind(depth);
            }
            if !cursor.decide(false) {
                break;
            }
        }
        cursor.rewind(start);
        Ok(())
    }

    pub fn leaf(&mut self, space: &Space, depths: &[usize], sink: &mut dyn Sink) -> Result<()> {
        space.columns_into(depths.iter().copied(), &mut self.columns);
        self.report(space, depths, true, sink)
    }

    /// Reports the model with the terms at these depths, whose `columns` are set.
    pub fn report(
        &mut self,
        space: &Space,
        depths: &[usize],
        needs_score: bool,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let fit = match !needs_score || self.scorer.penalty(self.columns.len()).is_finite() {
            true => self.fitter.fit(&self.columns),
            false => Err(Skip::NoDegreesOfFreedom),
        };
        match fit {
            Ok(fit) => {
                let log_weight = self.scorer.log_weight(fit.loglik, space, depths);
                if log_weight.is_finite() || !needs_score {
                    sink.add(&Scored { space, depths, columns: &self.columns, fit, log_weight });
                } else {
                    sink.unconverged(space, depths);
                }
            }
            Err(Skip::PerfectFit) => return Err(Error::PerfectFit(space.ids(depths))),
            Err(Skip::NotConverged) => sink.unconverged(space, depths),
            Err(reason) => sink.skip(reason, 1.0, &space.ids(depths)),
        }
        Ok(())
    }

    /// From the likelihood of the largest model below, which no other there exceeds. None unless that
    /// model, and so every one below, has the rank and degrees of freedom to be scored.
    pub fn bound(&mut self, cursor: &Cursor) -> Option<Bound> {
        let space = self.bounds.hold.then_some(cursor.space)?;
        space.columns_into(cursor.chosen.iter().copied().chain(cursor.open_terms()), &mut self.columns);
        self.scorer.penalty(self.columns.len()).is_finite().then_some(())?;
        let loglik = self.fitter.fit(&self.columns).ok()?.loglik;
        let base = self.scorer.log_weight(loglik, space, &cursor.chosen);
        let [each, total] = self.bounds.headroom[cursor.depth()];
        Some(Bound { each: base + each, total: base + total, excluded: cursor.depth() - cursor.chosen.len() })
    }

    /// Deals with a whole subtree at once, if it can.
    fn settle(&mut self, cursor: &mut Cursor, sink: &mut dyn Sink) -> Result<bool> {
        let Some(bound) = self.bound(cursor) else {
            cursor.space.columns_into(cursor.chosen.iter().copied(), &mut self.columns);
            let Err(reason) = self.fitter.screen(&self.columns) else { return Ok(false) };
            sink.skip(reason, self.counter.count(cursor)?, &cursor.space.ids(&cursor.chosen));
            return Ok(true);
        };
        if sink.ignores(bound) {
            return Ok(true);
        }
        let Some(tally) = sink.tally().filter(|_| self.fitter.wants_subtree(cursor)) else {
            return Ok(false);
        };
        let Some((log_weight, best)) = self.fitter.add_subtree(cursor, self.scorer, &mut tally.moments)
        else {
            return Ok(false);
        };
        tally.propose(log_weight, || cursor.space.ids(&best));
        Ok(true)
    }
}
