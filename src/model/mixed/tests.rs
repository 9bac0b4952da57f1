//! Each piece against plain arithmetic, on every instruction set. The Python tests compare with other software.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cells::Reduced;
use super::chebyshev::Interpolation;
use super::climb::Marginal;
use super::envelope::Envelope;
use super::generalised::GeneralisedMixed;
use super::laplace::{Candidate, Laplace};
use super::profiled::{Direct, Profiled};
use super::tabulated::Tabulated;
use super::terms::RandomTerms;
use crate::family::{Distribution, Family, Link};
use crate::linalg::{dot, symmetric};
use crate::model::solution::Solution;
use crate::model::warm::Iterative;
use crate::model::{Data, Design, Kind, Model};
use crate::simd::testing::on_each_level;
use crate::simd::with_simd;
use crate::threads::Job;

const ROWS: usize = 150;
const COLUMNS: usize = 3;

/// Each term's number of groups and of columns. A row's group is its code's remainder, so 4 groups nest 12.
type Terms = &'static [(u32, usize)];
const INTERCEPT: Terms = &[(11, 1)];
const UNCORRELATED: Terms = &[(12, 1), (12, 0)];
const NESTED: Terms = &[(12, 1), (4, 1)];
const CROSSED: Terms = &[(11, 1), (7, 1)];
const ALL_KINDS: [Terms; 7] =
    [INTERCEPT, UNCORRELATED, NESTED, CROSSED, &[(11, 2)], &[(9, 3)], &[(24, 2), (12, 1), (4, 2), (7, 1)]];

/// A term with no columns stands for a slope without an intercept.
fn data(family: Family, terms: Terms) -> Data<'static> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let x: Vec<f64> =
        (0..ROWS * COLUMNS).map(|at| if at % COLUMNS == 0 { 1.0 } else { rng.random() }).collect();
    let codes: Vec<u32> = (0..ROWS).map(|_| rng.random_range(0..10_000)).collect();
    let response = |_| match (family.distribution, rng.random_range(0.1..3.0f64)) {
        (Distribution::Binomial, level) => f64::from(level > 1.5),
        (Distribution::Gaussian, level) => level,
        (_, level) => (level * level).floor(),
    };
    let (y, mut roles) = ((0..ROWS).map(response).collect(), Vec::new());
    for (t, &(n_groups, width)) in terms.iter().enumerate() {
        roles.push((
            format!("group {t}").into(),
            codes.iter().map(|code| f64::from(code % n_groups)).collect(),
        ));
        for (c, column) in if width == 0 { 1..2 } else { 0..width }.enumerate() {
            roles.push((format!("z {t} {c}").into(), x[column..].iter().step_by(COLUMNS).copied().collect()));
        }
    }
    Data {
        kind: Kind::Glm(family),
        roles,
        x: x.into(),
        n_columns: COLUMNS,
        intercept: Some(0),
        y,
        offset: None,
        trials: None,
        var_weights: None,
        freq_weights: None,
    }
}

/// A linear model's reduced rows, and the length of its theta.
fn reduce(terms: Terms) -> (Reduced, usize) {
    let (data, job, n) = (data(Family::LINEAR, terms), Job::default(), ROWS as f64);
    let design = Design::new(&data, &data.y, n - 1.0, &job).unwrap();
    let (random, groupings) = RandomTerms::new(&data, 1.0, n).unwrap();
    (Reduced::new(&data, &data.y, &design, &groupings, &job).unwrap(), random.theta.entries.len())
}

/// Theta, and then the coefficients.
fn point(m: usize) -> Vec<f64> {
    (0..m + COLUMNS).map(|i| (1.0 + i as f64).sin() * if i < m { 1.5 } else { 0.3 }).collect()
}

/// The value, the gradient and the solution at a point.
fn evaluate<M: Marginal>(marginal: &mut M, point: &[f64]) -> (f64, Vec<f64>, Solution) {
    let (theta, params) = point.split_at(point.len() - COLUMNS);
    let mut solution = Solution::at(params.to_vec(), theta.to_vec());
    let mut gradient = vec![0.0; if M::IS_PROFILED { theta.len() } else { point.len() }];
    (marginal.evaluate(&mut solution, &mut gradient, 0.0).unwrap(), gradient, solution)
}

/// The derivatives of the value and of the gradient by parameter `i`, by central differences.
fn difference(marginal: &mut impl Marginal, point: &[f64], i: usize) -> (f64, Vec<f64>) {
    let width = 1e-5;
    let [ahead, behind] = [width, -width].map(|step| {
        let mut moved = point.to_vec();
        moved[i] += step;
        evaluate(marginal, &moved)
    });
    let slope = |(ahead, behind): (&f64, &f64)| (ahead - behind) / (2.0 * width);
    (slope((&ahead.0, &behind.0)), ahead.1.iter().zip(&behind.1).map(slope).collect())
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * (1.0 + expected.abs()), "{found} {expected}");
}

fn check_gradient(marginal: &mut impl Marginal, point: &[f64]) {
    for (i, &slope) in evaluate(marginal, point).1.iter().enumerate() {
        assert_close(slope, difference(marginal, point, i).0, 1e-6);
    }
}

/// The inverse and the log determinant, by Gauss-Jordan elimination.
fn invert_dense(mut matrix: Vec<Vec<f64>>) -> (Vec<Vec<f64>>, f64) {
    let mut log_determinant = 0.0;
    for j in 0..matrix.len() {
        let pivot = std::mem::replace(&mut matrix[j][j], 1.0);
        log_determinant += pivot.ln();
        let scaled: Vec<f64> = matrix[j].iter().map(|entry| entry / pivot).collect();
        for row in &mut matrix {
            let multiple = std::mem::take(&mut row[j]);
            row.iter_mut().zip(&scaled).for_each(|(entry, other)| *entry -= multiple * other);
        }
        matrix[j] = scaled;
    }
    (matrix, log_determinant)
}

#[test]
fn an_envelope_factors_solves_and_inverts_as_a_dense_matrix_does() {
    let (mut rng, order, job) = (ChaCha8Rng::seed_from_u64(2), 70, Job::default());
    let ragged = (0..order).map(|i| rng.random_range(0..=i)).collect();
    for first in [vec![0; order], (0..order).collect(), (0..order).map(|i| i / 5 * 5).collect(), ragged] {
        let entries = || (0..order).flat_map(|i| (first[i]..=i).map(move |j| (i, j)));
        let envelope = Envelope::new(first.clone());
        let (mut dense, mut stored) = (vec![vec![0.0; order]; order], vec![0.0; envelope.size()]);
        for (i, j) in entries() {
            let entry = rng.random_range(-1.0..1.0) + if i == j { 15.0 } else { 0.0 };
            (dense[i][j], dense[j][i], stored[envelope.at(i, j)]) = (entry, entry, entry);
        }
        let (expected, log_determinant) = invert_dense(dense);
        let vector: Vec<f64> = (0..order).map(|_| rng.random()).collect();
        on_each_level(|| {
            let (mut factor, mut inverse, mut solved) = (stored.clone(), stored.clone(), vector.clone());
            assert_close(
                with_simd!(simd => envelope.factor(simd, &mut factor, &job)),
                log_determinant,
                1e-13,
            );
            with_simd!(simd => envelope.solve(simd, &factor, &mut solved));
            with_simd!(simd => envelope.invert(simd, &factor, &mut inverse, &job));
            (0..order).for_each(|i| assert_close(solved[i], dot(&expected[i], &vector), 1e-14));
            entries().for_each(|(i, j)| assert_close(inverse[envelope.at(i, j)], expected[i][j], 1e-14));
        });
    }
}

#[test]
fn linear_gradients_match_differences() {
    for terms in ALL_KINDS {
        on_each_level(|| {
            let ((rows, m), job) = (reduce(terms), Job::default());
            let (direct, x) = (&mut Direct::new(&rows, COLUMNS, &job), &rows.x.all());
            for is_restricted in [false, true] {
                check_gradient(&mut Profiled { direct, x, n: ROWS as f64, is_restricted }, &point(m));
            }
        });
    }
}

#[test]
fn the_table_matches_the_direct_sums() {
    for terms in [INTERCEPT, UNCORRELATED, NESTED, CROSSED] {
        on_each_level(|| {
            let ((rows, m), job, n) = (reduce(terms), Job::default(), ROWS as f64);
            let (direct, x) = (&mut Direct::new(&rows, COLUMNS, &job), &rows.x.all());
            let table = Interpolation::new(&rows.largest_groups);
            let mut tabulated = Tabulated::new(&table, &rows, n, &job);
            tabulated.choose(&[0, 1, 2]);
            for scale in [0.0, 0.1, -1.0, 30.0] {
                let point: Vec<f64> = point(m).iter().map(|value| scale * value).collect();
                let expected = evaluate(&mut Profiled { direct, x, n, is_restricted: false }, &point);
                let found = evaluate(&mut tabulated, &point);
                assert_close(found.0, expected.0, 1e-10);
                (0..m).for_each(|i| assert_close(found.1[i], expected.1[i], 1e-7));
                (0..COLUMNS).for_each(|j| assert_close(found.2.params[j], expected.2.params[j], 1e-10));
            }
        });
    }
}

fn with_candidate(family: Family, terms: Terms, check: impl Fn(&mut Candidate, &[f64])) {
    on_each_level(|| {
        let job = Job::default();
        let model = GeneralisedMixed::new(&data(family, terms), family, &job).unwrap();
        let (laplace, x) = (&mut Laplace::new(&model.glm, COLUMNS, &job), &model.columns().all());
        check(&mut Candidate { laplace, x }, &point(model.layout().n_auxiliary));
    });
}

#[test]
fn laplace_gradients_match_differences() {
    let others = [
        (Distribution::Binomial, Link::Probit),
        (Distribution::Binomial, Link::Cloglog),
        (Distribution::NegativeBinomial, Link::Log),
    ];
    let others = others.map(|(distribution, link)| Family { distribution, link });
    for family in [Family::LOGISTIC, Family::POISSON].into_iter().chain(others) {
        for terms in ALL_KINDS {
            with_candidate(family, terms, |candidate, point| check_gradient(candidate, point));
        }
    }
}

#[test]
fn the_hessian_for_one_intercept_matches_differences() {
    for family in [Family::LOGISTIC, Family::POISSON] {
        with_candidate(family, INTERCEPT, |candidate, point| {
            let mut solution = evaluate(candidate, point).2;
            assert!(candidate.set_curvature(&mut solution));
            for i in 0..point.len() {
                for (j, slope) in difference(candidate, point, i).1.into_iter().enumerate() {
                    assert_close(solution.curvature[symmetric(i, j)], -slope, 1e-6);
                }
            }
        });
    }
}
