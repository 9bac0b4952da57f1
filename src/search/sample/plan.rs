//! What is settled before any chain runs: the approximation to sample from, and the starts.

use std::sync::Arc;

use super::chain::Chain;
use super::moves::Moves;
use super::sweep::{Gram, LEAST_PIVOT, Sweep};
use super::target::{State, Target};
use crate::error::{Error, Result};
use crate::model::{Estimate, Quadratic};
use crate::search::problem::Problem;
use crate::threads::Job;

/// With more columns for each observation, models that nearly interpolate trap the chains.
pub const MOST_COLUMNS_PER_ROW: f64 = 0.9;
/// Cross-products lose too many digits in a model with a larger variance inflation factor, or in one that leaves a
/// smaller share of the response's sum of squares.
const MOST_VIF: f64 = 0.01 / LEAST_PIVOT;
const LEAST_RESIDUAL: f64 = 1e-8;
/// A chain that starts from a large model starts with at most so many terms.
const LARGEST_START: usize = 128;
/// The quadratic approximation is made so many times, each time about the mean of the fits that the last one led to.
const EXPANSIONS: usize = 4;
/// Those fits are so many from each kind of start, after so many sweeps that are dropped.
const FITS_PER_EXPANSION: usize = 16;
const BURN_IN: usize = 4;
/// The approximation is checked by chains of so many sweeps with exact fits.
const PROBE_SWEEPS: usize = 3;
/// It is given up if it puts the log weight of a model that they visit this much too low.
const UNDERVALUED: f64 = 2.0;
/// That check ignores a model whose log weight is this far below a typical one's.
const NEGLIGIBLE: f64 = 8.0;
/// Random orders are tried so many times for a start that has enough terms.
const START_ATTEMPTS: u64 = 20;

pub struct Plan {
    pub target: Target,
    pub seed: u64,
    /// None if every weight must come from an exact fit.
    pub gram: Option<Gram>,
    /// The log of a typical model's exact weight over its approximate one.
    pub log_ratio: f64,
    /// The terms that a start from a large model tries first.
    strongest: Vec<usize>,
}

/// The random streams are numbered by their purpose, and then within it.
#[derive(Clone, Copy)]
pub enum Purpose {
    Start,
    Expansion,
    Round,
    Pilot,
    Total,
    Rare,
    Probe,
}

impl Plan {
    pub fn new(problem: Arc<Problem>, power: f64, seed: u64, job: &Job) -> Result<Self> {
        let (space, model, p) = (&problem.space, &*problem.model, problem.space.n_columns);
        let most_columns = (MOST_COLUMNS_PER_ROW * model.nobs()).floor();
        if space.widest_model() as f64 > most_columns {
            return Err(Error::Refused(format!(
                "a sampled search needs models of at most {most_columns:.0} columns for these {} observations, as larger ones fit by chance: pass candidates=Subsets(max_size=...), and consider prior=\"beta-binomial\"",
                model.nobs()
            )));
        }
        let design = Gram::new(Quadratic::of_columns(&model.design().reduced, model.nobs()), p)
            .ok_or(Error::OutOfRange)?;
        let is_conditioned =
            problem.collinearity.vif.iter().all(|&vif| vif < MOST_VIF || vif == f64::INFINITY);
        let target = Target::new(problem.clone(), Moves::new(space, &design), power);
        let mut plan =
            Self { target, seed, gram: None, log_ratio: 0.0, strongest: (0..space.terms.len()).collect() };
        if is_conditioned {
            plan.approximate(job)?;
        }
        job.check().map(|()| plan)
    }

    /// The cross-products that weights come from, unless every weight is to come from an exact fit.
    pub fn gram_unless(&self, fits_exactly: bool) -> Option<&Gram> {
        self.gram.as_ref().filter(|_| !fits_exactly)
    }

    /// A chain in which the `free` terms may change, on the random stream of this `purpose` and `number`.
    pub fn chain<'a>(
        &'a self,
        state: State<'a>,
        free: &[usize],
        jumps: &'a [Vec<usize>],
        purpose: Purpose,
        number: u64,
    ) -> Chain<'a> {
        Chain::new(state, free, jumps, self.seed, (purpose as u64) << 56 | number)
    }

    /// Even chains start from a smallest model, and odd ones from a largest.
    pub fn start(&self, state: State, chain: usize) -> Result<Vec<usize>> {
        let (all, mut state): (Vec<usize>, _) = ((0..state.included.len()).collect(), state);
        for attempt in 0..START_ATTEMPTS {
            let mut shuffled =
                self.chain(state, &all, &[], Purpose::Start, chain as u64 * START_ATTEMPTS + attempt);
            let starts_large = chain % 2 == 1;
            shuffled.order.sort_by_key(|term| starts_large && self.strongest.binary_search(term).is_err());
            let enough = if starts_large { self.strongest.len().min(LARGEST_START) } else { 0 };
            if shuffled.state.grow(&shuffled.order, enough)? {
                return Ok(shuffled.state.depths());
            }
            state = shuffled.state;
        }
        Err(Error::Refused(
            "a sampled search needs a fit of a smallest candidate, and found none: look for dependent columns among the kept terms, or lower min_size".into(),
        ))
    }

    /// Sets `gram`, unless the model has no approximation or fits have no ordinary maxima.
    fn approximate(&mut self, job: &Job) -> Result<()> {
        let problem = self.target.problem.clone();
        let (space, p, mut columns) = (&problem.space, problem.space.n_columns, Vec::new());
        let (mut fitter, all) = (problem.fitter(job), (0..space.terms.len()).collect::<Vec<_>>());
        // Each with its approximate log weight.
        let mut models = vec![(Vec::new(), 0.0)];
        for expansion in 0..=EXPANSIONS {
            let (mut params, mut auxiliary, share) =
                (vec![0.0; p], Vec::new(), (models.len() as f64).recip());
            self.log_ratio = 0.0;
            for (depths, log_weight) in &models {
                space.columns_into(depths.iter().copied(), &mut columns);
                let Some(fit) =
                    fitter.fit(&columns).ok().filter(|fit| fit.unbounded.is_empty() && !fit.is_on_edge)
                else {
                    self.gram = None;
                    return Ok(());
                };
                columns.iter().zip(fit.params).for_each(|(&column, value)| params[column] += share * value);
                fit.auxiliary.clone_into(&mut auxiliary);
                let prior = space.log_prior(depths);
                let exact =
                    self.target.power * problem.scorer.penalised_loglik(fit.loglik, columns.len()) + prior;
                self.log_ratio += share * (exact - log_weight);
            }
            if self.gram.as_ref().is_some_and(|gram| gram.is_exact) {
                break;
            } else if expansion == EXPANSIONS {
                let typical = self.log_ratio + share * models.iter().map(|model| model.1).sum::<f64>();
                if self.misses_a_mode(&models[0].0, typical, job)? {
                    self.gram = None;
                }
                break;
            }
            let quadratic =
                problem.model.quadratic(&Estimate { params: &params, auxiliary: &auxiliary }, job);
            self.gram = quadratic.and_then(|quadratic| Gram::new(quadratic, p));
            if expansion == 0 && !self.find_strongest(job)? {
                self.gram = None;
            }
            let Some(gram) = &self.gram else { break };
            models.clear();
            for kind in 0..if gram.is_exact { 1 } else { 2 } {
                let mut state = State::new(&self.target, Some(gram), job);
                state.place(&self.start(State::new(&self.target, Some(gram), job), kind)?)?;
                let mut chain =
                    self.chain(state, &all, &[], Purpose::Expansion, (2 * expansion + kind) as u64);
                for sweep in 0..BURN_IN + FITS_PER_EXPANSION {
                    chain.sweep()?;
                    models.extend((sweep >= BURN_IN).then(|| (chain.state.depths(), chain.state.log_weight)));
                }
            }
        }
        Ok(())
    }

    /// Whether exact fits find a model of some weight that the approximation would keep the chains from visiting.
    /// Importance weights could not make up for that. `favoured` is one of the models that it does lead to, and
    /// `typical` their mean log weight by exact fits.
    fn misses_a_mode(&self, favoured: &[usize], typical: f64, job: &Job) -> Result<bool> {
        let approximation = || State::new(&self.target, self.gram.as_ref(), job);
        let all: Vec<usize> = (0..self.target.moves.ties.len()).collect();
        let probe = |number: usize, start: Option<usize>| {
            let starts_large = start.is_some_and(|chain| chain % 2 == 1);
            let start = start.map_or(Ok(favoured.to_vec()), |chain| self.start(approximation(), chain))?;
            let (exact, free) =
                (State::new(&self.target, None, job), if starts_large { &start } else { &all });
            let (mut chain, mut approximate) =
                (self.chain(exact, free, &[], Purpose::Probe, number as u64), approximation());
            chain.state.place(&start)?;
            (0..PROBE_SWEEPS).try_for_each(|_| job.check().and_then(|()| chain.sweep()))?;
            for depths in chain.state.fits.fitted() {
                chain.state.place(&depths)?;
                if chain.state.log_weight > typical - NEGLIGIBLE {
                    approximate.place(&depths)?;
                    if chain.state.log_weight > approximate.log_weight + self.log_ratio + UNDERVALUED {
                        return Ok(true);
                    }
                }
            }
            Ok(false)
        };
        // Two probes start from large models, one from a small one, and one from `favoured`.
        Ok(job.map([Some(1), Some(3), Some(0), None].into_iter(), probe)?.contains(&true))
    }

    /// By backward elimination, which keeps terms that matter only together. False if the model with every term
    /// fits too well for cross-products.
    fn find_strongest(&mut self, job: &Job) -> Result<bool> {
        let Problem { space, model, .. } = &*self.target.problem;
        let Some(gram) =
            self.gram.as_ref().filter(|_| space.n_columns as f64 <= MOST_COLUMNS_PER_ROW * model.nobs())
        else {
            return Ok(true);
        };
        let mut sweep = Sweep::new(gram);
        for column in
            space.kept.iter().copied().chain(space.terms.iter().flat_map(|term| term.columns.clone()))
        {
            job.check()?;
            sweep.try_add(column);
        }
        let is_accurate = !gram.is_exact || sweep.rss() > LEAST_RESIDUAL * gram.total_squares();
        let columns_of = |sweep: &Sweep, term: usize| -> Vec<usize> {
            space.terms[term].columns.clone().filter(|&j| sweep.has(j)).collect()
        };
        while self.strongest.len() > LARGEST_START.min(space.rules.max_size) {
            job.check()?;
            let mut loss = |term: usize| {
                let columns = columns_of(&sweep, term);
                (sweep.rss_after(&columns).unwrap_or(0.0) - sweep.rss()) / columns.len().max(1) as f64
            };
            let losses = self.strongest.iter().map(|&term| loss(term)).enumerate();
            let weakest = losses.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |weakest| weakest.0);
            sweep.change(&columns_of(&sweep, self.strongest.remove(weakest)));
        }
        Ok(is_accurate)
    }
}
