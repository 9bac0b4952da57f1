//! Ways to draw a new data set. Each replicate has its own random stream, so none depends on another.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Binomial, Distribution as _, Uniform};

use super::condensed::{Condensed, Rows};
use crate::error::{Error, Result};
use crate::family::Family;
use crate::linalg::{add_scaled, dot};
use crate::model::linear::residuals::Residuals;
use crate::model::{self, Data, Design, Kind, Layout, Model, Truth};
use crate::search::{self, Problem, Search, Settings};
use crate::space::Space;
use crate::threads::Job;

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    /// Draws rows, or whole clusters.
    Pairs,
    /// Simulates from the largest model.
    Parametric,
    /// Adds to the largest linear model's fitted values its residuals, drawn at random.
    Residual,
    /// The same, with each residual in its own row and with a random sign.
    Wild,
}

pub struct Resampler {
    pub model: Arc<dyn Model>,
    data: Data<'static>,
    scheme: Scheme,
    truth: Truth,
    /// Adjusted for leverage, and for unit variance weight.
    residuals: Vec<f64>,
    /// Each row's cluster, and the number of clusters.
    groups: Option<(Vec<usize>, usize)>,
    seed: [u8; 32],
    /// Draws the same replicates in fewer rows, and about the original centres.
    condensed: Option<Box<Self>>,
}

impl Resampler {
    /// `params` replace the largest model's coefficients, in the user's coordinates.
    pub fn new(
        problem: &Problem,
        data: &Data,
        scheme: Scheme,
        groups: Option<Vec<usize>>,
        params: Option<&[f64]>,
        seed: [u8; 32],
        job: &Job,
    ) -> Result<Self> {
        // A new response is drawn for each of the observations that a row stands for.
        let copies = |i: usize| if scheme == Scheme::Pairs { 1 } else { data.response(i).frequency as usize };
        let rows: Vec<usize> = (0..data.n_rows()).flat_map(|i| std::iter::repeat_n(i, copies(i))).collect();
        let count = |groups: &[usize]| groups.iter().max().map_or(0, |last| last + 1);
        let groups = groups.map(|groups| (rows.iter().map(|&i| groups[i]).collect(), count(&groups)));
        let (model, truth, residuals) = (problem.model.clone(), Truth::default(), Vec::new());
        let mut resampler =
            Self { model, data: data.take(&rows), scheme, truth, residuals, groups, seed, condensed: None };
        if scheme != Scheme::Pairs {
            resampler.data.freq_weights = None;
            resampler.take_largest(problem, params, job)?;
        }
        Ok(resampler)
    }

    /// Prepares a linear model's clusters for fits that need only their sums of squares and products.
    pub fn condense(&mut self, job: &Job) -> Result<()> {
        let (data, scheme, seed) = (&self.data, self.scheme, self.seed);
        let is_linear = data.kind == Kind::Glm(Family::LINEAR) && !model::has_random_terms(data);
        let (y, (clusters, count)) = match (scheme, &self.groups) {
            (Scheme::Pairs, Some(groups)) if is_linear => (&data.y[..], groups),
            (Scheme::Wild, Some(groups)) if is_linear => (&self.truth.eta[..], groups),
            _ => return Ok(()),
        };
        let rows = Rows { data, design: self.model.design(), y, errors: &self.residuals };
        self.condensed = rows.condense(clusters, *count, job)?.map(|Condensed { data, errors, clusters }| {
            let (model, groups) = (self.model.clone(), Some((clusters, *count)));
            let truth = Truth { eta: data.y.to_vec(), ..Truth::default() };
            Box::new(Self { model, data, scheme, truth, residuals: errors, groups, seed, condensed: None })
        });
        Ok(())
    }

    /// Sets `truth` and `residuals` from the largest model, whose coefficients may be `replaced`.
    fn take_largest(&mut self, problem: &Problem, replaced: Option<&[f64]>, job: &Job) -> Result<()> {
        let (data, layout, columns) = (&self.data, self.model.layout(), problem.space.all_columns());
        let mut fitter = problem.fitters.fitter(columns.len(), job);
        let fit = fitter
            .fit(&columns)
            .map_err(|reason| Error::Refused(format!("the largest model {}", reason.describe())))?;
        let mut working = vec![0.0; columns.len()];
        columns.iter().zip(fit.params).for_each(|(&column, &value)| working[column] = value);
        // Fitted values come from the working coefficients, which a far origin does not spoil.
        let (mut shift, mut user) = (layout.origin.clone(), working.clone());
        layout.to_user(&mut user);
        for ((shift, new), old) in shift.iter_mut().zip(replaced.unwrap_or(&user)).zip(&user) {
            *shift += new - old;
        }
        let mut row = vec![0.0; data.n_columns];
        let eta = |i: usize| {
            row.copy_from_slice(data.row(i));
            layout.to_working(&mut row);
            dot(&row, &working) + dot(data.row(i), &shift) + data.offset(i)
        };
        let dispersion = fit.scale() * layout.response_unit.powi(2) * problem.scorer.c_hat();
        self.truth =
            Truth { eta: (0..data.n_rows()).map(eta).collect(), auxiliary: fit.auxiliary.into(), dispersion };
        if self.scheme != Scheme::Parametric {
            let adjusted = |(residual, one_less_leverage): (f64, Option<f64>)| {
                one_less_leverage.map_or(0.0, |share| residual / share.sqrt())
            };
            self.residuals =
                Residuals::new(data, self.model.design()).of(&columns, &fit).map(adjusted).collect();
        }
        if self.scheme == Scheme::Residual {
            let mean = self.residuals.iter().sum::<f64>() / self.residuals.len() as f64;
            self.residuals.iter_mut().for_each(|residual| *residual -= mean);
        }
        Ok(())
    }

    /// The condensed form, if there is one.
    fn cheapest(&self) -> &Self {
        self.condensed.as_deref().unwrap_or(self)
    }

    /// About how many nanoseconds a replicate takes before its search.
    pub fn cost(&self) -> f64 {
        Design::cost(&self.cheapest().data)
    }

    /// The model of one replicate. Its coefficients go with the `layout` from here, and not with its own.
    pub fn model(&self, replicate: usize, job: &Job) -> Result<Option<Arc<dyn Model>>> {
        self.cheapest().draw(replicate).map(|data| model::build(&data, job)).transpose()
    }

    /// The search of one replicate, whose model is like that from `model`.
    pub fn search(
        &self,
        replicate: usize,
        space: &Space,
        settings: Settings,
        job: &Job,
    ) -> Result<Option<Arc<dyn Search>>> {
        let plan = |data| search::plan(model::build(&data, job)?, Some(&data), space, settings, job);
        self.cheapest().draw(replicate).map(plan).transpose()
    }

    /// The map from the working coefficients of a replicate's `model` to the user's.
    pub fn layout(&self, model: &dyn Model) -> Layout {
        let (mut layout, original) = (model.layout().clone(), self.model.layout());
        if self.condensed.is_some() {
            add_scaled(&mut layout.center, 1.0, &original.center);
            add_scaled(&mut layout.origin, 1.0, &original.origin);
        }
        layout
    }

    /// None if the model cannot be simulated at its parameters.
    pub fn draw(&self, replicate: usize) -> Option<Data<'_>> {
        let mut rng = ChaCha8Rng::from_seed(self.seed);
        rng.set_stream(replicate as u64);
        let (data, residuals, rows) = (&self.data, &self.residuals, 0..self.data.n_rows());
        let response =
            |i: usize, residual: f64| self.truth.eta[i] + residual / data.response(i).weight.sqrt();
        let y = match self.scheme {
            Scheme::Pairs => return self.pairs(&mut rng),
            Scheme::Parametric => return self.model.simulate(data, &self.truth, &mut rng),
            Scheme::Residual => {
                rows.map(|i| response(i, residuals[rng.random_range(0..residuals.len())])).collect()
            }
            Scheme::Wild => {
                let signs: Vec<f64> =
                    (0..self.units()).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
                rows.map(|i| response(i, residuals[i] * signs[self.unit_of(i)])).collect()
            }
        };
        Some(Data { y, ..data.borrowed() })
    }

    fn pairs(&self, rng: &mut ChaCha8Rng) -> Option<Data<'static>> {
        let mut counts = self.multiplicities(rng)?;
        if let Some((clusters, _)) = &self.groups {
            let repeated = self.model.repeat_clusters(&self.data, &counts, clusters);
            if repeated.is_some() {
                return repeated;
            }
            counts.iter_mut().enumerate().for_each(|(i, count)| *count *= self.data.response(i).frequency);
        }
        Some(self.weighted(&counts))
    }

    /// Whether every replicate has the same n, which a draw of clusters need not.
    pub fn has_fixed_size(&self) -> bool {
        self.groups.is_none() || self.scheme != Scheme::Pairs
    }

    /// The number of things drawn: clusters, or else rows.
    fn units(&self) -> usize {
        self.groups.as_ref().map_or(self.data.y.len(), |groups| groups.1)
    }

    fn unit_of(&self, row: usize) -> usize {
        self.groups.as_ref().map_or(row, |groups| groups.0[row])
    }

    /// How often each row, or its cluster, is drawn.
    fn multiplicities(&self, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        if let (Some(frequencies), None) = (&self.data.freq_weights, &self.groups) {
            // A multinomial, as a chain of binomials.
            let mut mass: f64 = frequencies.iter().sum();
            let mut draws = mass as u64;
            let draw = |frequency: &f64| {
                let count = Binomial::new(draws, (frequency / mass).min(1.0)).ok()?.sample(rng);
                (draws, mass) = (draws - count, mass - frequency);
                Some(count as f64)
            };
            return frequencies.iter().map(draw).collect();
        }
        let mut counts = vec![0.0; self.units()];
        let units = Uniform::new(0, u32::try_from(counts.len()).ok()?).ok()?;
        for _ in 0..counts.len() {
            counts[units.sample(rng) as usize] += 1.0;
        }
        if self.groups.is_none() {
            return Some(counts);
        }
        Some((0..self.data.y.len()).map(|i| counts[self.unit_of(i)]).collect())
    }

    /// The rows that were drawn, each once, with its multiplicity as a frequency weight.
    fn weighted(&self, multiplicities: &[f64]) -> Data<'static> {
        // Whether a row was drawn is a coin toss, so this avoids branching on it.
        let (mut rows, mut drawn) = (vec![0; multiplicities.len()], 0);
        for (row, &count) in multiplicities.iter().enumerate() {
            rows[drawn] = row;
            drawn += usize::from(count > 0.0);
        }
        rows.truncate(drawn);
        Data {
            freq_weights: Some(rows.iter().map(|&row| multiplicities[row]).collect()),
            ..self.data.take(&rows)
        }
    }
}
