//! Every instruction set against plain arithmetic. The Python tests compare with other software.

use rand::{RngExt, SeedableRng};

use super::sample::Sampling;
use super::{Method, Settings, plan};
use crate::criterion::{Criterion, Penalty};
use crate::family::{Distribution, Family, Link};
use crate::linalg::dot;
use crate::model::{self, Data, Kind};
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

/// The log of the total weight, the working covariance, and the user's coefficients.
fn average(data: &Data, rules: Rules) -> (f64, Vec<f64>, Vec<f64>) {
    let (job, p) = (Job::default(), data.n_columns);
    let terms = (1..p).map(|j| Term { id: j - 1, columns: j..j + 1, log_odds: 0.1 * j as f64 }).collect();
    let (model, space) = (model::build(data, &job).unwrap(), Space::new(p, terms, rules));
    let criterion = Criterion { penalty: Penalty::Aicc, c_hat: None };
    let search = plan(
        model.clone(),
        None,
        &space,
        Settings {
            criterion,
            estimate_c_hat: false,
            optimal: None,
            prune: true,
            method: Method::Exact,
            sampling: Sampling { tolerance: 0.01, seed: 0 },
            most_cost: f64::INFINITY,
        },
        &job,
    )
    .unwrap();
    let tally = search.average(0..search.n_shards(), &job, &|| ()).unwrap();
    assert!(tally.skipped.0.iter().all(|skipped| skipped.0 == 0.0));
    let mut params = tally.moments.mean();
    model.layout().to_user(&mut params);
    (tally.moments.log_total(), tally.moments.covariance(), params)
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < tolerance, "{found} against {expected}");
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
