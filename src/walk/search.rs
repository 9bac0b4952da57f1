//! Plans the walks over one regression's candidates: their order, pruning and shards.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::glm::{Dispersion, Fitted, GlmFitter, MOST_MAXIMA, Maxima, PLAIN_INFLATION};
use super::linear::lanes::LOG_RANGE;
use super::linear::{LANE_INFLATION, LANE_TERMS, LinearFitter};
use super::sinks::{Averaging, Batch, Collecting, Context, Pruning, Ranking, Sink, Tally, Weighing};
use super::subset_qr::Profile;
use super::tree::{Bounds, Walk};
use super::{Fitter, Regression, Scorer, SubsetQr};
use crate::accumulate::Best;
use crate::criterion::Criterion;
use crate::error::Result;
use crate::space::{Cursor, Shard, Space, Term};
use crate::threads::Job;

/// The nanoseconds of work in a shard, unless that would make too many.
const SHARD_COST: f64 = 1e6;
const MOST_SHARDS: usize = 256;
/// Searches of fewer nanoseconds do not repay ordering and pruning.
const WORTH_PLANNING: f64 = 5e4;
/// A fit from several starts takes about as long as so many warm ones.
const SEVERAL_STARTS: f64 = 30.0;

pub struct Search {
    pub data: Arc<Regression>,
    /// In the order walked.
    space: Space,
    scorer: Scorer,
    bounds: Bounds,
    pruning: Option<Pruning>,
    /// The largest variance inflation factor of any candidate is at most this.
    inflation: f64,
    /// As in `Profile`.
    pub dependencies: Vec<Vec<(usize, f64)>>,
    /// A GLM with every term, from which each shard starts.
    largest: Option<Fitted>,
    /// Every candidate's, if the likelihood is not concave and they are not too many.
    pub maxima: Option<Maxima>,
    /// About how many nanoseconds the average takes.
    pub cost: f64,
    pub shards: Vec<Shard>,
}

impl Search {
    /// About how many nanoseconds a fit of one model takes, on its own.
    pub fn model_cost(data: &Regression, space: &Space) -> f64 {
        let k = 0.6 * space.widest_model() as f64;
        let passes = data.rows.as_ref().map_or(0.0, |rows| 1000.0 + rows.len as f64 * (6.0 + 0.15 * k * k));
        let passes = if data.family.is_concave() { passes } else { SEVERAL_STARTS * passes };
        200.0 + 0.3 * k * data.reduced.stride as f64 + 0.1 * k * k * k + passes
    }

    /// About how many nanoseconds averaging `count` models takes, without pruning.
    /// The lanes can take the last `tail` terms.
    pub fn cost(data: &Regression, space: &Space, count: f64, tail: usize) -> f64 {
        let alone = Self::model_cost(data, space);
        let on_lanes =
            data.family.is_linear() && tail >= *LANE_TERMS.start() && data.n > data.n_columns as f64 + 2.0;
        count
            * if on_lanes { 3.0 + 20.0 * alone / (tail.min(*LANE_TERMS.end()) as f64).exp2() } else { alone }
    }

    pub fn new(
        data: Arc<Regression>,
        space: &Space,
        criterion: Criterion,
        prune: bool,
        job: &Job,
    ) -> Result<Self> {
        let count = space.count()?;

        let Profile { inflation, strength, dependencies, .. } = SubsetQr::profile(&data, job);
        let planned = Self::cost(&data, space, count, space.free_tail()) > WORTH_PLANNING
            && space.rules.listed.is_none();
        let space = if planned { order(space, &inflation, &strength) } else { space.clone() };
        let scorer = Scorer::new(criterion, &data);
        let mut columns = 0;
        let fits_lanes = |term: &&Term| {
            columns += term.columns.len();
            scorer.per_column * columns as f64 <= LOG_RANGE && !is_collinear(term, &inflation)
        };
        let cost = Self::cost(
            &data,
            &space,
            count,
            space.terms.iter().rev().take(space.free_tail()).take_while(fits_lanes).count(),
        );
        let concave = data.family.is_concave();
        let (bounds, has_freedom) = (Bounds::new(&space, &scorer, concave), data.n > data.n_columns as f64);
        let inflation = inflation.into_iter().fold(if has_freedom { 1.0 } else { f64::INFINITY }, f64::max);
        let mut search = Self {
            data,
            space,
            scorer,
            bounds,
            pruning: None,
            inflation,
            dependencies,
            largest: None,
            maxima: None,
            cost,
            shards: Vec::new(),
        };

        if concave {
            search.largest = search.fit_largest_glm(count, job);
        } else if count <= MOST_MAXIMA {
            search.maxima =
                Some(Maxima::new(&search.data, &search.space, inflation <= PLAIN_INFLATION, job)?);
        }
        // Without an intercept a submodel may have no means in range, and must be tried to be counted.
        let all_in_range = search.data.intercept || search.data.family.sign_in_range().is_none();
        if planned && prune && concave && all_in_range && search.space.free_tail() > 0 {
            search.pruning = search.plan_pruning(&strength, job)?;
        }
        // A GLM's bound costs a whole fit, which is better left to the shard.
        let pruning = search.pruning.as_ref().filter(|_| search.data.family.is_linear());
        let mut walk = pruning.map(|pruning| (pruning, search.walk(job)));
        let wanted = |cursor: &Cursor| match &mut walk {
            Some((pruning, walk)) if cursor.has_largest() => {
                !walk.bound(cursor).is_some_and(|bound| pruning.ignores(bound))
            }
            _ => true,
        };
        // Merging two shards takes time for each pair of columns.
        let merging = 100.0 * (search.data.n_columns as f64).powi(2);
        // A GLM's shard starts far from any fit, which costs as much as a few models.
        let size = (count * SHARD_COST.max(merging) / cost).max((count / 8.0).min(128.0));
        let shards = search.space.shards(size, MOST_SHARDS, wanted)?;
        drop(walk);
        Ok(Self { shards, ..search })
    }

    fn fit_largest_glm(&self, count: f64, job: &Job) -> Option<Fitted> {
        let (rows, p) = (self.data.rows.as_ref()?, self.data.n_columns);
        let affordable = (p as f64 / self.space.widest_model().max(1) as f64).powi(2) < count;
        (affordable && self.inflation <= PLAIN_INFLATION).then_some(())?;
        let (mut fitter, mut columns) = (GlmFitter::new(&self.data, rows, p, true, None, job), Vec::new());
        self.space.columns_into(0..self.space.terms.len(), &mut columns);
        fitter.fit(&columns).ok()?;
        fitter.into_last()
    }

    /// Finds a good model with each term, by a greedy search. None if no subtree could be pruned.
    fn plan_pruning(&self, strength: &[f64], job: &Job) -> Result<Option<Pruning>> {
        let (space, mut walk) = (&self.space, self.walk(job));
        let count = space.terms.len();
        let (mut floors, mut cursor) = (vec![f64::NEG_INFINITY; count], Cursor::new(space));
        let mut weigh = |by_id: &[bool]| -> Result<f64> {
            let path: Vec<bool> = space.terms.iter().map(|term| by_id[term.id]).collect();
            let mut weight = Weighing(f64::NEG_INFINITY);
            cursor.rewind(0);
            if cursor.follow(&path) {
                walk.leaf(space, &cursor.chosen, &mut weight)?;
                cursor.chosen.iter().for_each(|&depth| floors[depth] = floors[depth].max(weight.0));
            }
            Ok(weight.0)
        };
        let (mut current, largest) = (vec![false; count], weigh(&vec![true; count])?);
        let mut reached = weigh(&current)?;
        let penalties = self.scorer.penalty(space.n_columns) - self.scorer.penalty(space.kept.len());
        if reached.is_finite() && largest.is_finite() && largest + penalties - reached < 40.0 {
            return Ok(None);
        }
        let mut by_strength: Vec<&Term> = space.terms.iter().collect();
        by_strength.sort_by_cached_key(|term| strongest_first(term, strength));
        for term in by_strength.iter().chain(&by_strength) {
            if !current[term.id] {
                let trial = space.rules.extended(&current, term.id);
                let weight = weigh(&trial)?;
                if weight > reached {
                    (current, reached) = (trial, weight);
                }
            }
        }
        Ok(Some(Pruning {
            floor: floors.into_iter().fold(f64::INFINITY, f64::min),
            log_inflation: self.inflation.min(1e20).ln(),
            n: self.data.n,
            sharing: Pruning::sharing(count),
        }))
    }

    fn walk<'a>(&'a self, job: &'a Job) -> Walk<'a> {
        self.walk_of_width(self.space.widest_model(), job)
    }

    fn glm_fitter<'a>(&'a self, widest: usize, job: &'a Job) -> Option<GlmFitter<'a>> {
        let (rows, plain) = (self.data.rows.as_ref()?, self.inflation <= PLAIN_INFLATION);
        let mut fitter = GlmFitter::new(&self.data, rows, widest, plain, self.largest.as_ref(), job);
        fitter.maxima = self.maxima.as_ref();
        Some(fitter)
    }

    fn walk_of_width<'a>(&'a self, widest: usize, job: &'a Job) -> Walk<'a> {
        let fitter: Box<dyn Fitter> = match self.glm_fitter(widest, job) {
            Some(fitter) => Box::new(fitter),
            None => Box::new(LinearFitter::new(&self.data, widest, job)),
        };
        Walk {
            fitter,
            scorer: &self.scorer,
            bounds: &self.bounds,
            job,
            columns: Vec::new(),
            counter: Default::default(),
        }
    }

    fn context(&self) -> Context<'_> {
        Context { data: &self.data, scorer: &self.scorer, pruning: self.pruning.as_ref() }
    }

    fn visit(&self, shard: &Shard, sink: &mut dyn Sink, job: &Job) -> Result<()> {
        let mut cursor = Cursor::new(&self.space);
        if shard.count > 0.0 && cursor.follow(&shard.path) {
            self.walk(job).visit(&mut cursor, sink)?;
        }
        job.check()
    }

    /// Averages the models of these shards, calling `done` after each.
    pub fn average(&self, shards: Range<usize>, job: &Job, done: impl Fn() + Sync) -> Result<Tally> {
        let shard = |i: usize| {
            let tally = Tally::new(self.data.n_columns);
            let mut sink =
                Averaging { context: self.context(), tally, covariance: Vec::new(), unconverged: Vec::new() };
            self.visit(&self.shards[i], &mut sink, job)?;
            self.bound_unconverged(&sink.unconverged, &mut sink.tally, job);
            done();
            Ok(sink.tally)
        };
        job.reduce(shards, &shard, &Tally::merge)
    }

    /// Adds the most weight that each of these models could have. Its likelihood is at most that of any
    /// model with one more term or, if none of those has a fit, that of the largest model.
    fn bound_unconverged(&self, models: &[Vec<usize>], tally: &mut Tally, job: &Job) {
        let (space, mut columns) = (&self.space, Vec::new());
        let largest =
            LazyCell::new(|| self.largest(job).ok().and_then(|batch| batch.figures[0].first().copied()));
        for depths in models {
            let extended = |extra: usize| {
                let place = depths.binary_search(&extra).err()?;
                space.columns_into([&depths[..place], &[extra], &depths[place..]].concat(), &mut columns);
                Some(self.glm_fitter(columns.len(), job)?.fit(&columns).ok()?.loglik)
            };
            // A local maximum may be too low to be a bound, so the highest is the safest.
            let safest = if self.data.family.is_concave() { f64::min } else { f64::max };
            let ceiling = (0..space.terms.len()).filter_map(extended).reduce(safest).or_else(|| *largest);
            let bound = ceiling.map(|loglik| self.scorer.log_weight(loglik, space, depths));
            tally.add_unconverged(bound.filter(|bound| bound.is_finite()).unwrap_or(f64::INFINITY));
            if tally.log_unconverged == f64::INFINITY {
                break;
            }
        }
    }

    /// Whether the best of several candidates estimates a dispersion from so few rows that it wins by chance.
    pub fn is_saturated(&self, tally: &Tally) -> Result<bool> {
        Ok(self.scorer.is_saturated(self.space.width(&tally.best.1)) && self.space.count()? > 1.0)
    }

    /// The `count` models of most weight, without estimates, by branch and bound.
    pub fn best(&self, count: usize, job: &Job) -> Result<Batch> {
        let floor = AtomicU64::new(f64::NEG_INFINITY.to_bits());
        let size = SHARD_COST / Self::model_cost(&self.data, &self.space);
        let shards = self.space.shards(size, 64, |_| true)?;
        let shard = |i: usize| {
            let mut sink = Ranking { best: Best::new(count), floor: &floor };
            self.visit(&shards[i], &mut sink, job).map(|()| sink.best)
        };
        let mut widths = vec![0; self.space.terms.len()];
        self.space.terms.iter().for_each(|term| widths[term.id] = term.columns.len());
        let mut batch = Batch { n_terms: widths.len(), ..Batch::default() };
        for model in job.reduce(0..shards.len(), &shard, &Best::merge)?.into_sorted() {
            let columns = self.space.kept.len() + model.terms.iter().map(|&id| widths[id]).sum::<usize>();
            batch.push_figures(
                self.context(),
                model.terms.into_iter(),
                columns,
                [model.loglik, model.log_weight],
            );
        }
        Ok(batch)
    }

    /// Shards of at most `size` models that cover every model that matters, unless that takes `most`.
    pub fn batches(&self, size: f64, most: usize, job: &Job) -> Result<Vec<Shard>> {
        let mut walk = self.walk(job);
        let wanted = |cursor: &Cursor| {
            let examined = self.pruning.is_some() && cursor.has_largest();
            job.check().is_ok()
                && !(examined && walk.bound(cursor).is_some_and(|bound| self.context().ignores(bound)))
        };
        self.space.shards(size, most, wanted).and_then(|shards| job.check().map(|()| shards))
    }

    fn collector(&self, n_directions: usize, models: usize) -> Collecting<'_> {
        let (data, p) = (&self.data, self.data.n_columns);
        let mut batch =
            Batch { n_terms: self.space.terms.len(), n_columns: p, n_directions, ..Batch::default() };
        batch.params.reserve(models * p);
        batch.se.reserve(models * p);
        batch.factors.reserve(models * p * n_directions);
        let scales = (0..p).map(|j| [data.lever(j), data.unit(j)]).collect();
        Collecting { context: self.context(), batch, variances: Vec::new(), levers: Vec::new(), scales }
    }

    pub fn collect(&self, shard: &Shard, factors: bool, job: &Job) -> Result<Batch> {
        let mut sink =
            self.collector(if factors { self.space.widest_model() } else { 0 }, shard.count as usize);
        self.visit(shard, &mut sink, job).map(|()| sink.batch)
    }

    /// One model with its factors, candidate or not; no rows if it cannot be fitted.
    pub fn model(&self, included: &[bool], job: &Job) -> Result<Batch> {
        let terms = &self.space.terms;
        let depths: Vec<usize> = (0..terms.len()).filter(|&depth| included[terms[depth].id]).collect();
        let mut columns = Vec::new();
        self.space.columns_into(depths.iter().copied(), &mut columns);
        self.fit_alone(&depths, columns, job)
    }

    /// Those of every term, less the ones that earlier columns span.
    fn largest_columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.space.columns_into(0..self.space.terms.len(), &mut columns);
        let mut aliased = vec![false; columns.len()];
        self.dependencies.iter().filter_map(|entries| entries.last()).for_each(|last| aliased[last.0] = true);
        columns.retain(|&column| !aliased[column]);
        columns
    }

    /// Of the largest GLM.
    pub fn dispersion(&self, job: &Job) -> Option<Dispersion> {
        let columns = self.largest_columns();
        self.glm_fitter(columns.len(), job)?.dispersion(&columns)
    }

    /// Those that the largest GLM fits, by row.
    pub fn means(&self, job: &Job) -> Option<Vec<f64>> {
        let columns = self.largest_columns();
        self.glm_fitter(columns.len(), job)?.means(&columns)
    }

    /// The model with every term, less its aliased columns. No rows if it cannot be fitted.
    pub fn largest(&self, job: &Job) -> Result<Batch> {
        let (depths, columns): (Vec<usize>, _) =
            ((0..self.space.terms.len()).collect(), self.largest_columns());
        if columns.len() as f64 >= self.data.n && !self.dependencies.is_empty() {
            // These columns are aliased only for want of rows.
            return Ok(self.collector(0, 0).batch);
        }
        self.fit_alone(&depths, columns, job)
    }

    fn fit_alone(&self, depths: &[usize], columns: Vec<usize>, job: &Job) -> Result<Batch> {
        let mut sink = self.collector(columns.len().min(self.data.n_rows), 1);
        let mut walk = self.walk_of_width(columns.len(), job);
        walk.columns = columns;
        walk.report(&self.space, depths, false, &mut sink)?;
        job.check().map(|()| sink.batch)
    }
}

fn is_collinear(term: &Term, inflation: &[f64]) -> bool {
    inflation[term.columns.clone()].iter().any(|&inflation| inflation > LANE_INFLATION)
}

fn strongest_first(term: &Term, strength: &[f64]) -> Reverse<u64> {
    // Numbers that are not negative sort as their bits do.
    Reverse((strength[term.columns.clone()].iter().sum::<f64>() / term.columns.len() as f64).to_bits())
}

/// Terms that the lanes cannot take come first, and then the strong ones, which prune best.
fn order(space: &Space, inflation: &[f64], strength: &[f64]) -> Space {
    let mut constrains = vec![false; space.terms.len()];
    space.rules.requires.iter().for_each(|&(_, needed)| constrains[needed] = true);
    space.rules.exclusive.iter().for_each(|&(a, b)| (constrains[a], constrains[b]) = (true, true));
    space.sorted_by(|term| {
        let wide = term.columns.len() > 8;
        // Ruling terms keep their written order, in which each tends to precede those that need it.
        let written = if constrains[term.id] { term.id } else { usize::MAX };
        (
            written,
            !is_collinear(term, inflation),
            !wide,
            term.columns.len() == 1,
            strongest_first(term, strength),
        )
    })
}
