//! A model, its candidates and a criterion: all that is needed to fit and score any one candidate.

use std::sync::{Arc, OnceLock};

use super::cost::{model_cost, sandwich_slowdown, walk_cost};
use super::order::order;
use crate::accumulate::{AverageSink, Batch, BatchSink, Scored, Sink, Tally};
use crate::criterion::Criterion;
use crate::error::{Error, Result};
use crate::model::{Collinearity, Covariance, Data, Estimate, Fitter, Fitters, Model, Plan, Sandwich, Skip};
use crate::scorer::Scorer;
use crate::space::Space;
use crate::threads::Job;

/// Searches of fewer nanoseconds do not repay ordering and pruning.
const WORTH_PLANNING: f64 = 5e4;

pub struct Problem {
    pub model: Arc<dyn Model>,
    /// With its terms in the order of the walk.
    pub space: Space,
    pub n_models: f64,
    /// Whether the terms were sorted for speed, as they are for all but short walks.
    pub is_ordered: bool,
    pub scorer: Scorer,
    /// Of the model with every column.
    pub collinearity: Arc<Collinearity>,
    /// No candidate has a larger variance inflation factor. Infinite if some may be rank-deficient.
    pub worst_vif: f64,
    pub fitters: Arc<dyn Fitters>,
    /// If given, it replaces every candidate's own covariance.
    pub sandwich: Option<Arc<Sandwich>>,
    largest: OnceLock<Result<Union, Skip>>,
}

/// For each column left out, a direction in working coordinates that changes no fitted value.
type Aliases = Vec<Vec<(usize, f64)>>;

/// The fit of a set of terms, without its aliased columns: those that earlier ones span.
#[derive(Clone)]
pub struct Union {
    /// A batch of one model, with the factor of its covariance.
    pub fit: Batch,
    pub aliases: Aliases,
    /// For a REML fit, the slopes of `Restricted`.
    pub covariance_slopes: Vec<f64>,
}

impl Problem {
    /// Unless it `may_walk`, the candidates will be sampled, so the fitters must not prepare each one in advance.
    pub fn new(
        model: Arc<dyn Model>,
        space: &Space,
        criterion: Criterion,
        may_walk: bool,
        job: &Job,
    ) -> Result<Self> {
        let (n_models, design) = (space.count()?, model.design());
        let collinearity = Collinearity::new(design, &(0..design.n_columns).collect::<Vec<_>>(), job);
        let is_ordered = space.rules.listed.is_none()
            && walk_cost(&*model, space, n_models, space.n_free_terms()) > WORTH_PLANNING;
        let space = if is_ordered {
            order(space, &collinearity)
        } else {
            space.as_nested().unwrap_or_else(|| space.clone())
        };
        let least_vif = if design.n_columns as f64 <= design.most_columns { 1.0 } else { f64::INFINITY };
        let worst_vif = collinearity.vif.iter().copied().fold(least_vif, f64::max);
        Ok(Self {
            fitters: model.clone().fitters(
                &Plan { space: &space, n_models: if may_walk { n_models } else { f64::INFINITY }, worst_vif },
                job,
            )?,
            scorer: Scorer::new(criterion, model.nobs(), model.layout().n_nuisance()),
            collinearity: Arc::new(collinearity),
            sandwich: None,
            largest: OnceLock::new(),
            model,
            space,
            n_models,
            is_ordered,
            worst_vif,
        })
    }

    /// The same candidates under another criterion, with or without their prior.
    pub fn rescored(&self, criterion: Criterion, with_prior: bool) -> Self {
        let mut space = self.space.clone();
        if !with_prior {
            space.terms.iter_mut().for_each(|term| term.log_odds = 0.0);
            space.rules.size_priors.clear();
        }
        Self {
            scorer: Scorer::new(criterion, self.scorer.n, self.scorer.nuisance_parameters),
            model: self.model.clone(),
            collinearity: self.collinearity.clone(),
            fitters: self.fitters.clone(),
            sandwich: self.sandwich.clone(),
            largest: OnceLock::new(),
            space,
            ..*self
        }
    }

    /// The same problem, with the largest model's Pearson dispersion as c_hat. A value below 1 counts as 1,
    /// as Burnham and Anderson advise.
    pub fn with_estimated_c_hat(&self, job: &Job) -> Result<Self> {
        let Some((pearson, _)) = self.pearson_dispersion(job) else {
            job.check()?;
            return Err(Error::Refused(
                "c_hat=\"pearson\" needs the model with every term, which leaves no residual degrees of freedom or does \
                 not converge: give c_hat as a number"
                    .into(),
            ));
        };
        Ok(self.rescored(Criterion { c_hat: Some(pearson.max(1.0)), ..self.scorer.criterion }, true))
    }

    /// The same problem with sandwiches, whose meat comes from the model with the terms at these depths. Else why
    /// that model cannot give one, as the end of a sentence that starts with "the model".
    pub fn with_sandwich(
        &self,
        kind: Covariance,
        data: &Data,
        depths: &[usize],
        job: &Job,
    ) -> Result<Result<Self, &'static str>> {
        let columns = match self.independent_columns(depths, job) {
            Ok((columns, _)) => columns,
            Err(reason) => return Ok(Err(reason.describe())),
        };
        let mut fitter = self.fitters.fitter(columns.len(), job);
        let fit = fitter.fit(&columns);
        job.check()?;
        Ok(match fit {
            Err(reason) => Err(reason.describe()),
            Ok(_) if columns.len() as f64 >= data.n() => Err(Skip::NoDegreesOfFreedom.describe()),
            Ok(fit) if !fit.unbounded.is_empty() => Err("is separated"),
            Ok(fit) if fit.is_on_edge => Err("has means at the end of their range"),
            Ok(fit) => {
                let sandwich =
                    Some(Arc::new(Sandwich::new(kind, &*self.model, data, (&columns, &fit), job)?));
                Ok(Self { sandwich, ..self.rescored(self.scorer.criterion, true) })
            }
        })
    }

    /// How many times as long the candidates take for their sandwiches, if they have any.
    pub fn slowdown(&self) -> f64 {
        self.sandwich.as_ref().map_or(1.0, |_| sandwich_slowdown(&*self.model, &self.space))
    }

    /// The largest model's Pearson dispersion and residual degrees of freedom, if it has a fit and any are
    /// left.
    pub fn pearson_dispersion(&self, job: &Job) -> Option<(f64, f64)> {
        let fit = self.largest(job).ok()?.fit;
        let df = Some(self.scorer.n - fit.k[0]).filter(|&df| df > 0.0)?;
        Some((self.model.pearson(&Estimate { params: &fit.params, auxiliary: &fit.auxiliary })? / df, df))
    }

    /// About how many nanoseconds a typical candidate takes on its own.
    pub fn model_cost(&self) -> f64 {
        model_cost(&*self.model, &self.space)
    }

    pub fn fitter<'a>(&'a self, job: &'a Job) -> Box<dyn Fitter + 'a> {
        self.fitters.fitter(self.space.widest_model(), job)
    }

    pub fn average_sink(&self) -> AverageSink<'_> {
        AverageSink::new(&*self.model, self.scorer.c_hat(), self.sandwich.as_deref())
    }

    pub fn batch_sink(&self, n_directions: usize, models: usize) -> BatchSink<'_> {
        let sandwich = self.sandwich.as_deref();
        BatchSink::new(
            self.model.layout(),
            &self.scorer,
            sandwich,
            self.space.terms.len(),
            n_directions,
            models,
        )
    }

    /// Fits the candidate with the terms at these depths, and hands it to `sink`. A given log weight replaces
    /// the criterion's. `columns` is scratch space.
    pub fn fit_into(
        &self,
        fitter: &mut dyn Fitter,
        depths: &[usize],
        given_log_weight: Option<f64>,
        columns: &mut Vec<usize>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let space = &self.space;
        space.columns_into(depths.iter().copied(), columns);
        let has_score = self.scorer.penalty(columns.len()).is_finite();
        let log_weight =
            |loglik| given_log_weight.unwrap_or_else(|| self.scorer.log_weight(loglik, space, depths));
        let fit = if has_score { fitter.fit(columns) } else { Err(Skip::NoDegreesOfFreedom) };
        match fit.map(|fit| (log_weight(fit.loglik), fit)) {
            Ok((log_weight, fit)) if log_weight.is_finite() => {
                sink.add(&Scored { space, depths, columns, fit, log_weight })
            }
            Err(Skip::PerfectFit) => return Err(Error::PerfectFit(space.ids(depths))),
            failed => sink.skip(space, depths, failed.err().unwrap_or(Skip::NotConverged), 1.0),
        }
        Ok(())
    }

    /// The columns of the terms at these depths that earlier ones do not span, and the aliases of the others.
    fn independent_columns(&self, depths: &[usize], job: &Job) -> Result<(Vec<usize>, Aliases), Skip> {
        let (space, design, mut columns) = (&self.space, self.model.design(), Vec::new());
        space.columns_into(depths.iter().copied(), &mut columns);
        let mut aliases = self.collinearity.dependencies.clone();
        if !aliases.is_empty() && depths.len() < space.terms.len() {
            aliases = Collinearity::new(design, &columns, job).dependencies;
        }
        columns.retain(|&column| aliases.iter().all(|entries| entries.last() != Some(&(column, 1.0))));
        if !aliases.is_empty() && columns.len() as f64 >= self.scorer.n {
            // These columns are aliased only for want of rows.
            return Err(Skip::NoDegreesOfFreedom);
        }
        Ok((columns, aliases))
    }

    /// The model with the terms at these depths, candidate or not. By REML, if that is wanted and can be had.
    pub fn union(&self, depths: &[usize], wants_restricted: bool, job: &Job) -> Result<Union, Skip> {
        let (space, (columns, aliases)) = (&self.space, self.independent_columns(depths, job)?);
        let (mut fitter, mut sink) =
            (self.fitters.fitter(columns.len(), job), self.batch_sink(columns.len(), 1));
        let fit = fitter.fit(&columns)?;
        let log_weight = self.scorer.log_weight(fit.loglik, space, depths);
        let restricted = wants_restricted.then(|| self.model.restricted(&columns, &fit, job)).flatten();
        let covariance_slopes =
            restricted.as_ref().map_or(Vec::new(), |restricted| restricted.slopes.clone());
        let fit = restricted.as_ref().map(|restricted| restricted.fit(fit.loglik)).unwrap_or(fit);
        sink.add(&Scored { space, depths, columns: &columns, fit, log_weight });
        Ok(Union { fit: sink.batch, aliases, covariance_slopes })
    }

    /// Of the model with no column but any intercept, and with any random terms. NaN if it has no fit.
    pub fn null_loglik(&self, job: &Job) -> f64 {
        let columns = Vec::from_iter(self.model.design().intercept);
        self.fitters.fitter(1, job).fit(&columns).map_or(f64::NAN, |fit| fit.loglik)
    }

    /// The union of all the terms.
    pub fn largest(&self, job: &Job) -> Result<Union, Skip> {
        if let Some(known) = self.largest.get() {
            return known.clone();
        }
        let found = self.union(&(0..self.space.terms.len()).collect::<Vec<_>>(), false, job);
        // A fit that Ctrl-C stopped has not failed.
        if job.check().is_ok() { self.largest.get_or_init(|| found).clone() } else { found }
    }

    /// Adds to `tally` the most weight that each of these unconverged models could have. Its likelihood is at
    /// most that of any model with one more term or, if none of those has a fit, that of the largest model.
    pub fn bound_unconverged(&self, models: &[Vec<usize>], tally: &mut Tally, job: &Job) {
        let (space, mut columns) = (&self.space, Vec::new());
        // A local maximum may be too low to be a bound, so the highest is then the safest.
        let safest = if self.model.bounds_submodels() { f64::min } else { f64::max };
        for depths in models {
            let extended = |extra: usize| {
                let place = depths.binary_search(&extra).err()?;
                space.columns_into([&depths[..place], &[extra], &depths[place..]].concat(), &mut columns);
                Some(self.fitters.fitter(columns.len(), job).fit(&columns).ok()?.loglik)
            };
            let ceiling = (0..space.terms.len()).filter_map(extended).reduce(safest);
            let ceiling = ceiling.or_else(|| Some(self.largest(job).ok()?.fit.loglik[0]));
            let bound = ceiling.map(|loglik| self.scorer.log_weight(loglik, space, depths));
            tally.add_unconverged(bound.filter(|bound| bound.is_finite()).unwrap_or(f64::INFINITY));
            if tally.log_unconverged == f64::INFINITY {
                break;
            }
        }
    }

    /// Whether the best of several candidates estimates a dispersion from so few rows that it wins by chance.
    pub fn is_saturated(&self, tally: &Tally) -> bool {
        self.n_models > 1.0 && self.scorer.is_saturated(self.space.width(&tally.best.1))
    }
}
