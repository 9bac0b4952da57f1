//! The weights that chains sample from, and the model at which one stands.

use std::collections::HashMap;
use std::sync::Arc;

use super::moves::Moves;
use super::sweep::{Gram, Sweep};
use crate::error::{Error, Result};
use crate::model::{Fitter, Skip};
use crate::search::problem::Problem;
use crate::threads::Job;

/// Bounds the memory for remembered fits.
const MOST_REMEMBERED: usize = 1 << 18;

pub struct Target {
    pub problem: Arc<Problem>,
    pub moves: Moves,
    /// The weights are raised to this power.
    pub power: f64,
    /// By number of columns, times the power.
    penalties: Vec<f64>,
    per_loglik: f64,
}

impl Target {
    pub fn new(problem: Arc<Problem>, moves: Moves, power: f64) -> Self {
        let scorer = &problem.scorer;
        let penalties = (0..=problem.space.n_columns).map(|width| power * scorer.penalty(width)).collect();
        Self { per_loglik: power * scorer.per_loglik(), problem, moves, power, penalties }
    }
}

/// Gives log-likelihoods by exact fits.
pub struct Fits<'a> {
    problem: &'a Problem,
    fitter: Box<dyn Fitter + 'a>,
    known: HashMap<Vec<u16>, Result<f64, Skip>>,
    key: Vec<u16>,
    columns: Vec<usize>,
    /// How many models were asked for, how many of those did not converge, and the last that did not.
    pub count: f64,
    pub unconverged: (f64, Vec<usize>),
}

impl<'a> Fits<'a> {
    pub fn new(problem: &'a Problem, job: &'a Job) -> Self {
        let (known, key, columns, unconverged) = Default::default();
        Self { problem, fitter: problem.fitter(job), known, key, columns, count: 0.0, unconverged }
    }

    /// The depths of the terms in each model that has a fit and is still remembered, in no order.
    pub fn fitted(&self) -> Vec<Vec<usize>> {
        let fitted = self.known.iter().filter(|(_, fit)| fit.is_ok());
        fitted.map(|(key, _)| key.iter().map(|&depth| usize::from(depth)).collect()).collect()
    }

    /// Of the model with the terms at these ascending depths; -inf if it has no fit.
    pub fn loglik(&mut self, depths: impl Iterator<Item = usize>) -> Result<f64> {
        self.key.clear();
        self.key.extend(depths.map(|depth| depth as u16));
        let (space, depths) = (&self.problem.space, || self.key.iter().map(|&depth| usize::from(depth)));
        let fit = self.known.get(&self.key).copied().unwrap_or_else(|| {
            space.columns_into(depths(), &mut self.columns);
            let fit = self.fitter.fit(&self.columns).map(|fit| fit.loglik);
            if self.known.len() == MOST_REMEMBERED {
                self.known.clear();
            }
            self.known.insert(self.key.clone(), fit);
            fit
        });
        self.count += 1.0;
        match fit {
            Err(Skip::PerfectFit) => return Err(Error::PerfectFit(space.ids(&depths().collect::<Vec<_>>()))),
            Err(Skip::NotConverged) => self.unconverged = (self.unconverged.0 + 1.0, depths().collect()),
            _ => {}
        }
        Ok(fit.unwrap_or(f64::NEG_INFINITY))
    }
}

/// What a model's weight depends on, beside its likelihood.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    width: usize,
    log_odds: f64,
}

/// A model, which can weigh its neighbours and move to one.
pub struct State<'a> {
    pub target: &'a Target,
    /// If there is one, weights come from it, and otherwise from `fits`.
    sweep: Option<Sweep<'a>>,
    pub fits: Fits<'a>,
    pub included: Vec<bool>,
    extent: Extent,
    pub log_weight: f64,
    /// While a start is built, a model may have too few terms.
    min_size: usize,
    columns: Vec<usize>,
}

impl<'a> State<'a> {
    pub fn new(target: &'a Target, gram: Option<&'a Gram>, job: &'a Job) -> Self {
        let (space, fits) = (&target.problem.space, Fits::new(&target.problem, job));
        let (included, min_size) = (vec![false; space.terms.len()], space.rules.min_size);
        let (extent, columns) = Default::default();
        Self {
            target,
            sweep: gram.map(Sweep::new),
            fits,
            included,
            extent,
            log_weight: f64::NEG_INFINITY,
            min_size,
            columns,
        }
    }

    pub fn size(&self) -> usize {
        self.extent.size
    }

    pub fn depths(&self) -> Vec<usize> {
        (0..self.included.len()).filter(|&depth| self.included[depth]).collect()
    }

    #[inline]
    fn weigh(&self, loglik: f64, Extent { size, width, log_odds }: Extent) -> f64 {
        let Target { per_loglik, penalties, problem, .. } = self.target;
        per_loglik * loglik - penalties[width] + log_odds + problem.space.size_prior(size)
    }

    /// Moves to the model with the terms at these depths, whatever the rules say.
    pub fn place(&mut self, depths: &[usize]) -> Result<()> {
        let space = &self.target.problem.space;
        self.included.fill(false);
        depths.iter().for_each(|&depth| self.included[depth] = true);
        space.columns_into(depths.iter().copied(), &mut self.columns);
        let log_odds = depths.iter().map(|&depth| space.terms[depth].log_odds).sum();
        self.extent = Extent { size: depths.len(), width: self.columns.len(), log_odds };
        let loglik = match &mut self.sweep {
            Some(sweep) => {
                if sweep.reset(&self.columns) {
                    sweep.gram.loglik(sweep.rss())
                } else {
                    f64::NEG_INFINITY
                }
            }
            None => self.fits.loglik(depths.iter().copied())?,
        };
        self.log_weight = self.weigh(loglik, self.extent);
        Ok(())
    }

    /// From the model with no optional term, adds those of `order` that it can, with their margins, until it has
    /// `enough`. False unless the result is a candidate.
    pub fn grow(&mut self, order: &[usize], enough: usize) -> Result<bool> {
        let min_size = std::mem::take(&mut self.min_size);
        self.place(&[])?;
        for &term in order {
            if self.size() < enough.max(min_size) && !self.included[term] && self.log_weight.is_finite() {
                let terms = self.lacking(term);
                let log_weight = self.log_weight_after(&terms)?;
                if log_weight.is_finite() {
                    self.change(&terms, log_weight);
                }
            }
        }
        self.min_size = min_size;
        Ok(self.log_weight.is_finite() && self.size() >= min_size)
    }

    /// `term`, which is not in the model, and those of its margins that are not.
    pub fn lacking(&self, term: usize) -> Vec<usize> {
        let margins = self.target.moves.ties[term].margins.iter().copied();
        margins.filter(|&margin| !self.included[margin]).chain([term]).collect()
    }

    #[inline]
    fn extent_after(&self, terms: &[usize]) -> Extent {
        let Extent { mut size, mut width, mut log_odds } = self.extent;
        for &depth in terms {
            let term = &self.target.problem.space.terms[depth];
            (size, width, log_odds) = match self.included[depth] {
                true => (size - 1, width - term.columns.len(), log_odds - term.log_odds),
                false => (size + 1, width + term.columns.len(), log_odds + term.log_odds),
            };
        }
        Extent { size, width, log_odds }
    }

    /// The columns of these terms, with those that would leave first.
    #[inline]
    fn list_columns(&mut self, terms: &[usize]) {
        self.columns.clear();
        for leaves in [true, false] {
            for &depth in terms.iter().filter(|&&depth| self.included[depth] == leaves) {
                self.columns.extend(self.target.problem.space.terms[depth].columns.clone());
            }
        }
    }

    /// Of the model in which each of these terms has entered or left; -inf if that is no candidate.
    #[inline(always)]
    pub fn log_weight_after(&mut self, terms: &[usize]) -> Result<f64> {
        let (extent, Target { problem, moves, penalties, .. }) = (self.extent_after(terms), self.target);
        let (space, included) = (&problem.space, &self.included);
        let after = |depth: usize| included[depth] != terms.contains(&depth);
        let is_allowed = (self.min_size..=space.rules.max_size).contains(&extent.size)
            && penalties[extent.width].is_finite()
            && (space.rules.requires.is_empty() && space.rules.exclusive.is_empty()
                || terms.iter().all(|&term| moves.allows(term, after)));
        let columns = |at: usize| &space.terms[terms[at]].columns;
        let loglik = match &self.sweep {
            _ if !is_allowed => None,
            None => Some(self.fits.loglik((0..included.len()).filter(|&depth| after(depth)))?),
            Some(sweep) if terms.len() == 1 && columns(0).len() == 1 => {
                sweep.rss_after_one(columns(0).start).map(|rss| sweep.gram.loglik(rss))
            }
            Some(sweep)
                if matches!(*terms, [inside, outside] if included[inside] && !included[outside])
                    && columns(0).len() == 1
                    && columns(1).len() == 1 =>
            {
                sweep.rss_after_swap(columns(0).start, columns(1).start).map(|rss| sweep.gram.loglik(rss))
            }
            Some(_) => {
                self.list_columns(terms);
                self.sweep
                    .as_mut()
                    .and_then(|sweep| sweep.rss_after(&self.columns).map(|rss| sweep.gram.loglik(rss)))
            }
        };
        Ok(loglik.map_or(f64::NEG_INFINITY, |loglik| self.weigh(loglik, extent)))
    }

    /// Makes that change, which gives this `log_weight`.
    pub fn change(&mut self, terms: &[usize], log_weight: f64) {
        self.list_columns(terms);
        if let Some(sweep) = &mut self.sweep {
            sweep.change(&self.columns);
        }
        (self.extent, self.log_weight) = (self.extent_after(terms), log_weight);
        terms.iter().for_each(|&depth| self.included[depth] ^= true);
    }

    /// Whether its weights are only approximate.
    pub fn is_approximate(&self) -> bool {
        self.sweep.as_ref().is_some_and(|sweep| !sweep.gram.is_exact)
    }

    /// The model's log weight by an exact fit.
    pub fn exact_log_weight(&mut self) -> Result<f64> {
        let loglik = self.fits.loglik((0..self.included.len()).filter(|&depth| self.included[depth]))?;
        Ok(self.weigh(loglik, self.extent))
    }
}
