//! The sink that keeps each linear model's estimates of some combinations of the coefficients.

use super::sink::{Needs, Scored, Scores, Sink};
use crate::linalg::dot;
use crate::model::{Combinations, Detail, Fitter};
use crate::space::Cursor;

pub struct CombinationSink<'a> {
    wanted: &'a Combinations,
    log_weights: Vec<f64>,
    /// The rows that `wanted` describes, each with room for `capacity` models.
    figures: Vec<f64>,
    capacity: usize,
    /// Scratch space: the positions of a subtree's candidates, and one model's figures.
    candidates: Vec<usize>,
    row: Vec<f64>,
    loadings: Vec<f64>,
    norms: Vec<f64>,
}

impl<'a> CombinationSink<'a> {
    /// For at most `capacity` models.
    pub fn new(wanted: &'a Combinations, capacity: usize) -> Self {
        Self {
            wanted,
            log_weights: Vec::with_capacity(capacity),
            figures: vec![0.0; capacity * wanted.n_rows()],
            capacity,
            candidates: Vec::new(),
            row: Vec::new(),
            loadings: Vec::new(),
            norms: Vec::new(),
        }
    }

    /// The models' log weights, and the matrix of their figures.
    pub fn finish(mut self) -> (Vec<f64>, Vec<f64>) {
        let (count, rows) = (self.log_weights.len(), self.wanted.n_rows());
        if count < self.capacity {
            for row in 1..rows {
                self.figures.copy_within(row * self.capacity..row * self.capacity + count, row * count);
            }
        }
        self.figures.truncate(rows * count);
        (self.log_weights, self.figures)
    }
}

impl Sink for CombinationSink<'_> {
    fn needs(&self) -> Needs {
        Needs::Combinations
    }

    fn add(&mut self, Scored { fit, columns, log_weight, .. }: &Scored) {
        let (wanted, model, k) = (self.wanted, self.log_weights.len(), columns.len());
        let mut set = |row: usize, figure: f64| self.figures[row * self.capacity + model] = figure;
        self.log_weights.push(*log_weight);
        set(Combinations::DF, fit.dispersion.map_or(f64::INFINITY, |dispersion| dispersion.df));
        self.loadings.clear();
        self.norms.clear();
        for (entry, (row, offset, unit)) in wanted.entries().enumerate() {
            self.row.clear();
            self.row.extend(columns.iter().map(|&column| row[column]));
            set(wanted.value_row(entry), offset + unit * dot(&self.row, fit.params));
            if wanted.detail == Detail::Values {
                continue;
            }
            self.loadings.extend(fit.bounded().map(|direction| dot(direction, &self.row)));
            let own = &self.loadings[entry * k..];
            self.norms.push(dot(own, own).sqrt());
            set(wanted.error_row(entry), unit * fit.scale().sqrt() * self.norms[entry]);
            if wanted.detail != Detail::Correlations {
                continue;
            }
            for other in 0..entry {
                let product = self.norms[entry] * self.norms[other];
                if product > 0.0 {
                    set(
                        wanted.correlation_row(entry, other),
                        dot(own, &self.loadings[other * k..]) / product,
                    );
                }
            }
        }
    }

    fn add_subtree(&mut self, models: &Scores, cursor: &Cursor, fitter: &dyn Fitter) {
        let (first, all) = (self.log_weights.len(), models.log_weights);
        self.candidates.clear();
        if all.iter().fold(true, |finite, log_weight| finite & log_weight.is_finite()) {
            self.log_weights.extend(all);
        } else {
            self.candidates.extend((0..all.len()).filter(|&subset| all[subset].is_finite()));
            self.log_weights.extend(self.candidates.iter().map(|&subset| all[subset]));
        }
        let count = self.log_weights.len() - first;
        fitter.subtree_combinations(cursor, self.wanted, &mut |row, figures| {
            let out = &mut self.figures[row * self.capacity..][..self.capacity][first..first + count];
            if count == all.len() {
                out.copy_from_slice(figures);
            } else {
                out.iter_mut().zip(&self.candidates).for_each(|(out, &subset)| *out = figures[subset]);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::family::Family;
    use crate::model::{self, Data, Kind, Plan};
    use crate::simd::testing::on_each_level;
    use crate::space::{Rules, Space, Term};
    use crate::threads::Job;

    #[test]
    fn a_subtree_matches_fitting_each_model() {
        let (n, p, edges, job) = (40, 12, [2, 4, 5, 6, 7, 9, 10, 12], Job::default());
        let noise = |at: usize| ((at * at) as f64).sin();
        let data = Data {
            kind: Kind::Glm(Family::LINEAR),
            roles: Vec::new(),
            x: (0..n * p).map(noise).collect(),
            n_columns: p,
            intercept: None,
            y: (n * p..n * p + n).map(noise).collect(),
            offset: None,
            trials: None,
            var_weights: None,
            freq_weights: None,
        };
        let terms = (0..7).map(|id| Term { id, columns: edges[id]..edges[id + 1], log_odds: 0.0 }).collect();
        let space = &Space::new(p, terms, Rules { max_size: 7, ..Rules::default() });
        let plan = Plan { space, n_models: 128.0, worst_vif: 1.0 };
        let fitters = model::build(&data, &job).unwrap().fitters(&plan, &job).unwrap();
        let rows: Vec<f64> = (0..3 * p).map(noise).collect();
        let wanted = Combinations::new(&rows, p, &[0.0, 1.0, 2.0], Detail::Correlations);
        let (open, zeros) = (&[0, 1, 2, 3, 4, 5, 6], &[0.0; 128]);
        let models = Scores { space, chosen: &[], open, logliks: zeros, log_weights: zeros };

        let (mut fitter, mut columns) = (fitters.fitter(p, &job), Vec::new());
        let mut alone = CombinationSink::new(&wanted, 128);
        for depths in (0..128).map(|subset| models.depths(subset).collect::<Vec<_>>()) {
            space.columns_into(depths.iter().copied(), &mut columns);
            let fit = fitter.fit(&columns).unwrap();
            alone.add(&Scored { space, depths: &depths, columns: &columns, fit, log_weight: 0.0 });
        }
        let expected = alone.finish().1;
        on_each_level(|| {
            let mut together = CombinationSink::new(&wanted, 200);
            together.add_subtree(&models, &Cursor::new(space), &*fitter);
            let found = together.finish().1;
            assert_eq!(found.len(), expected.len());
            assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-12));
        });
    }
}
