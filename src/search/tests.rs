//! Every instruction set against plain arithmetic. The Python tests compare with other software.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use super::sample::Sampling;
use super::{Method, Search, Settings, plan};
use crate::criterion::{Criterion, Penalty};
use crate::family::{Distribution, Family, Link};
use crate::linalg::dot;
use crate::model::{self, Covariance, Data, Kind};
use crate::simd::testing::on_each_level;
use crate::space::{Rules, Space, Term};
use crate::threads::Job;

const ROWS: usize = 151;

fn data(family: Family, n_columns: usize) -> Data<'static> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let x: Vec<f64> =
        (0..ROWS * n_columns).map(|at| if at % n_columns == 0 { 1.0 } else { rng.random() }).collect();
    let response = |row: &[f64]| match (family.distribution, (0.5 + row[1]) * rng.random_range(0.1..3.0f64)) {
        (Distribution::Binomial, level) => f64::from(level > 1.5),
        (Distribution::Poisson | Distribution::NegativeBinomial, level) => (level * level).floor(),
        (_, level) => level,
    };
    let y = x.chunks(n_columns).map(response).collect();
    let (x, intercept) = (x.into(), Some(0));
    Data {
        kind: Kind::Glm(family),
        roles: Vec::new(),
        x,
        n_columns,
        intercept,
        y,
        offset: None,
        trials: None,
        var_weights: None,
        freq_weights: None,
    }
}

fn exact_search(data: &Data, space: &Space) -> Arc<dyn Search> {
    search_with(data, space, None)
}

fn search_with(data: &Data, space: &Space, covariance: Option<Covariance>) -> Arc<dyn Search> {
    let job = Job::default();
    let model = model::build(data, &job).unwrap();
    let criterion = Criterion { penalty: Penalty::Aicc, c_hat: None };
    plan(
        model,
        Some(data),
        space,
        Settings {
            criterion,
            estimate_c_hat: false,
            optimal: None,
            covariance,
            prune: true,
            method: Method::Exact,
            sampling: Sampling { tolerance: 0.01, seed: 0 },
            most_cost: f64::INFINITY,
        },
        &job,
    )
    .unwrap()
}

/// The log of the total weight, the working covariance, and the user's coefficients.
fn average(data: &Data, rules: Rules) -> (f64, Vec<f64>, Vec<f64>) {
    let (job, p) = (Job::default(), data.n_columns);
    let terms = (1..p).map(|j| Term { id: j - 1, columns: j..j + 1, log_odds: 0.1 * j as f64 }).collect();
    let search = exact_search(data, &Space::new(p, terms, rules));
    let tally = search.average(0..search.n_shards(), &job, &|| ()).unwrap();
    assert!(tally.skipped.is_empty());
    let mut params = tally.moments.mean();
    search.problem().model.layout().to_user(&mut params);
    (tally.moments.log_total(), tally.moments.covariance(), params)
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < tolerance, "{found} against {expected}, at {at}");
    }
}

#[test]
fn the_lanes_match_fitting_each_model() {
    for terms in [5, 8, 12] {
        let data = data(Family { distribution: Distribution::Gaussian, link: Link::Identity }, terms + 1);
        let subset = |bits: usize| (0..terms).filter(|term| bits >> term & 1 == 1).collect();
        let listed = Some((0..1 << terms).map(subset).collect());
        let expected = average(&data, Rules { listed, ..Rules::default() });
        on_each_level(|| {
            let found = average(&data, Rules { max_size: terms, ..Rules::default() });
            assert_close(&[found.0], &[expected.0], 1e-11);
            assert_close(&found.1, &expected.1, 1e-14);
            assert_close(&found.2, &expected.2, 1e-12);
        });
    }
}

#[test]
fn sandwiches_on_the_lanes_match_those_of_each_model() {
    let job = Job::default();
    for space in (0..32).map(random_space).filter(|space| space.count().unwrap() > 0.0) {
        let search = search_with(&data(Family::LINEAR, space.n_columns), &space, Some(Covariance::Hc3));
        let (problem, mut columns) = (search.problem(), Vec::new());
        let (mut sink, mut fitter) = (problem.average_sink(), problem.fitter(&job));
        for model in problem.space.models() {
            let is_included = |depth: &usize| model.contains(&problem.space.terms[*depth].columns.start);
            let depths: Vec<usize> = (0..space.terms.len()).filter(is_included).collect();
            problem.fit_into(&mut *fitter, &depths, None, &mut columns, &mut sink).unwrap();
        }
        on_each_level(|| {
            let found = search.average(0..search.n_shards(), &job, &|| ()).unwrap();
            assert_close(&found.moments.covariance(), &sink.tally.moments.covariance(), 1e-13);
        });
    }
}

/// Twelve terms, some of them wide and some with priors, under rules of every kind.
fn random_space(seed: u64) -> Space {
    let (mut rng, mut end) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), 1);
    let term = |id| {
        let start = end;
        end += if rng.random_ratio(1, 5) { rng.random_range(2..4) } else { 1 };
        Term {
            id,
            columns: start..end,
            log_odds: if seed.is_multiple_of(3) { rng.random_range(-3.0..3.0) } else { 0.0 },
        }
    };
    let terms: Vec<Term> = (0..12).map(term).collect();
    let mut pairs = |wanted: bool| -> Vec<(usize, usize)> {
        let count = if wanted { rng.random_range(1..7) } else { 0 };
        (0..count).map(|_| (rng.random_range(0..12), rng.random_range(0..12))).collect()
    };
    let (exclusive, requires) = (pairs(seed & 1 > 0), pairs(seed & 2 > 0));
    let min_size = if seed & 4 > 0 { rng.random_range(1..5) } else { 0 };
    let max_size = if seed & 8 > 0 { rng.random_range(4..11) } else { 12 };
    let size_priors = (0..=12)
        .map(|size| (f64::from(size) - 6.0).powi(2) / 6.0)
        .filter(|_| seed.is_multiple_of(5))
        .collect();
    Space::new(end, terms, Rules { exclusive, requires, min_size, max_size, size_priors, listed: None })
}

#[test]
fn the_lanes_keep_to_every_rule() {
    for seed in 0..192 {
        let (space, job) = (random_space(seed), Job::default());
        let mut data = data(Family::LINEAR, space.n_columns);
        // With so few rows, the widest models have no AICc, or no fit.
        let rows = if seed & 16 > 0 { space.n_columns + seed as usize % 4 - 1 } else { ROWS };
        (data.x, data.y) = (data.x[..rows * space.n_columns].to_vec().into(), data.y[..rows].to_vec().into());
        let sizes = space.rules.min_size..=space.rules.max_size;
        let is_model = |bits: &usize| {
            let has = |term: usize| bits >> term & 1 == 1;
            sizes.contains(&(bits.count_ones() as usize))
                && space.rules.requires.iter().all(|&(a, b)| !has(a) || has(b))
                && !space.rules.exclusive.iter().any(|&(a, b)| has(a) && has(b))
        };
        let subset = |bits: usize| (0..12).filter(|term| bits >> term & 1 == 1).collect();
        let listed = Some((0..1 << 12).filter(is_model).map(subset).collect());
        let rules = Rules { listed, size_priors: space.rules.size_priors.clone(), ..Rules::default() };
        let figures = |space: &Space| {
            let search = exact_search(&data, space);
            let tally = search.average(0..search.n_shards(), &job, &|| ()).unwrap();
            let (moments, best) = (&tally.moments, search.best(40, &job).unwrap());
            let mut figures = [moments.mean(), moments.covariance(), best.log_weight].concat();
            for j in (0..space.n_columns).filter(|&j| moments.log_importance(j).is_finite()) {
                figures.extend([moments.log_importance(j), moments.scaled(j).0, moments.scaled(j).1]);
            }
            figures.extend([
                moments.log_total(),
                tally.skipped.n_impossible(),
                tally.skipped.0[1].1.len() as f64,
            ]);
            (figures, tally.best.1, best.included)
        };
        let expected = figures(&Space::new(space.n_columns, space.terms.clone(), rules));
        on_each_level(|| {
            let found = figures(&space);
            assert_eq!(
                (found.0.len(), &found.1, &found.2),
                (expected.0.len(), &expected.1, &expected.2),
                "{seed}"
            );
            assert_close(&found.0, &expected.0, 1e-9);
        });
    }
}

#[test]
fn each_glm_solves_its_score_equations() {
    use Distribution::*;
    let families = [
        (Binomial, Link::Logit),
        (Binomial, Link::Probit),
        (Binomial, Link::Cloglog),
        (Poisson, Link::Log),
        (Gamma, Link::Inverse),
        (InverseGaussian, Link::Log),
    ];
    for (distribution, link) in families {
        let data = data(Family { distribution, link }, 9);
        let mut first = None;
        on_each_level(|| {
            let (log_total, covariance, params) =
                average(&data, Rules { min_size: 8, max_size: 8, ..Rules::default() });
            let mut scores = [0.0; 9];
            for (row, y) in data.x.chunks(9).zip(data.y.iter()) {
                let eta = dot(row, &params);
                let (mean, slope) = match link {
                    Link::Logit => (1.0 / (1.0 + (-eta).exp()), 0.5 / (1.0 + eta.cosh())),
                    Link::Probit => (0.5 * libm::erfc(-eta / 2f64.sqrt()), (-0.5 * eta * eta).exp()),
                    Link::Cloglog => (1.0 - (-eta.exp()).exp(), (eta - eta.exp()).exp()),
                    Link::Inverse => (1.0 / eta, -1.0 / (eta * eta)),
                    _ => (eta.exp(), eta.exp()),
                };
                let variance = match distribution {
                    Binomial => mean * (1.0 - mean),
                    Poisson => mean,
                    Gamma => mean.powi(2),
                    _ => mean.powi(3),
                };
                scores.iter_mut().zip(row).for_each(|(score, x)| *score += x * (y - mean) * slope / variance);
            }
            assert_close(&scores, &[0.0; 9], 1e-5);
            let figures = [&[log_total], &covariance[..]].concat();
            assert_close(&figures, first.get_or_insert_with(|| figures.clone()), 1e-10);
        });
    }
}
