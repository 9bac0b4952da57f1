//! The solver, against its optimality conditions and against closed forms.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::least_norm_minimiser;
use crate::error::Error;
use crate::linalg::{Cone, add_scaled, dot, norm};
use crate::threads::Job;

/// Each model's residuals, and the linear term.
struct Case(Vec<Vec<f64>>, Vec<f64>);

impl Case {
    fn solve(&self) -> Vec<f64> {
        least_norm_minimiser(&self.0.concat(), self.0.len(), &self.1, &Job::default()).unwrap()
    }

    /// No model has a lower slope than the average, and those in use have the same.
    fn assert_optimal(&self, weights: &[f64]) {
        let Self(models, linear) = self;
        assert!(weights.iter().all(|&weight| weight >= 0.0));
        assert!((weights.iter().sum::<f64>() - 1.0).abs() < 1e-14);
        let mut average = vec![0.0; models[0].len()];
        models.iter().zip(weights).for_each(|(model, &weight)| add_scaled(&mut average, weight, model));
        let slopes: Vec<f64> = models.iter().zip(linear).map(|(e, c)| 2.0 * dot(e, &average) + c).collect();
        let level = dot(&slopes, weights);
        for m in 0..models.len() {
            // The average can be zero, and every case has entries of order 1.
            let excess = (slopes[m] - level) / (norm(&models[m]) * norm(&average) + linear[m]).max(1.0);
            assert!(excess > -1e-9 && (weights[m] == 0.0 || excess < 1e-9), "model {m}: {excess:e}");
        }
    }

    /// The weights are a combination of what all minimisers share, plus a multiplier for each zero.
    fn assert_least_norm(&self, weights: &[f64]) {
        let (Self(models, linear), count) = (self, weights.len());
        let mut cone = Cone::new(count);
        let rows = (0..models[0].len()).map(|i| models.iter().map(|model| model[i]).collect());
        for row in rows.chain([linear.clone(), vec![1.0; count]]) {
            cone.push(&row);
            cone.push(&row.iter().map(|value| -value).collect::<Vec<_>>());
        }
        for m in (0..count).filter(|&m| weights[m] == 0.0) {
            cone.push(&(0..count).map(|j| f64::from(j == m)).collect::<Vec<_>>());
        }
        assert!(norm(&cone.residual(weights)) < 1e-9);
    }
}

fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected}");
    }
}

fn normals(rng: &mut ChaCha8Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

/// All subsets of some terms. A model's residuals are `noise` plus the effects of the terms that it omits.
fn all_subsets(effects: &[Vec<f64>], noise: &[f64], penalty: f64) -> Case {
    let model = |bits: usize| {
        let mut residuals = noise.to_vec();
        let omitted = (0..effects.len()).filter(|j| bits >> j & 1 == 0);
        omitted.for_each(|j| add_scaled(&mut residuals, 1.0, &effects[j]));
        (residuals, penalty * f64::from(bits.count_ones()))
    };
    let (models, linear) = (0..1 << effects.len()).map(model).unzip();
    Case(models, linear)
}

/// Odd seeds have a linear term.
fn random_case(seed: u64) -> Case {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (rows, count) = (rng.random_range(1..40), rng.random_range(2..100));
    let shared = normals(rng, rows);
    let mut models: Vec<_> = (0..count).map(|_| normals(rng, rows)).collect();
    models.iter_mut().for_each(|model| add_scaled(model, (seed % 3) as f64, &shared));
    Case(models, (0..count).map(|_| rng.random::<f64>() * (seed % 2) as f64).collect())
}

#[test]
fn random_problems_meet_the_optimality_conditions() {
    for case in (0..300).map(random_case) {
        let weights = case.solve();
        case.assert_optimal(&weights);
        case.assert_least_norm(&weights);
    }
}

#[test]
fn residuals_may_differ_by_many_orders_of_magnitude() {
    for seed in 0..20 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        for strongest in [1e3, 1e6, 1e12] {
            let mut effect = |size: f64| normals(rng, 60).iter().map(|value| size * value).collect();
            let effects = [strongest, 0.2, 0.05, strongest, 0.2, 0.05].map(&mut effect);
            let case = all_subsets(&effects, &normals(rng, 60), 2.0 * (seed % 2) as f64);
            case.assert_optimal(&case.solve());
        }
    }
}

#[test]
fn the_scale_changes_nothing() {
    for case in (0..10).map(random_case) {
        for scale in [1e-120, 1e-9, 1e9, 1e120] {
            let models = case.0.iter().map(|model| model.iter().map(|e| e * scale).collect());
            let scaled = Case(models.collect(), case.1.iter().map(|c| c * scale * scale).collect());
            assert_close(&scaled.solve(), &case.solve(), 1e-9);
        }
    }
}

#[test]
fn repeated_models_share_their_weight_equally() {
    for case in (0..50).map(random_case) {
        let expected = case.solve().iter().map(|weight| weight / 3.0).collect::<Vec<_>>().repeat(3);
        let tripled = Case([&case.0[..]; 3].concat(), case.1.repeat(3)).solve();
        assert_close(&tripled, &expected, 1e-10);
        assert!(tripled.iter().zip(&expected).all(|(&a, &b)| (a == 0.0) == (b == 0.0)));
    }
}

#[test]
fn an_orthogonal_design_shrinks_each_effect_as_theory_says() {
    for (p, strongest) in [(2, 2.0), (5, 3.0), (8, 30.0), (12, 2.0), (6, 1e6)] {
        let rng = &mut ChaCha8Rng::seed_from_u64(p as u64);
        let sizes: Vec<f64> = (1..p).map(|_| rng.random_range(0.8..3.0)).chain([strongest]).collect();
        let axis = |j: usize, size: f64| (0..=p).map(|i| if i == j { size } else { 0.0 }).collect::<Vec<_>>();
        let effects: Vec<_> = (0..p).map(|j| axis(j, sizes[j])).collect();
        let case = all_subsets(&effects, &axis(p, 1e3), 2.0);
        let weights = case.solve();
        for (j, size) in sizes.iter().enumerate() {
            let included = (0..1 << p).filter(|bits| bits >> j & 1 == 1).map(|bits| weights[bits]);
            assert_close(&[included.sum()], &[(1.0 - size.powi(-2)).max(0.0)], 1e-9);
        }
        // The check takes a time cubic in the number of models.
        if p <= 8 {
            case.assert_least_norm(&weights);
        }
    }
}

#[test]
fn degenerate_lattices_get_the_least_norm() {
    for seed in 0..2000 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (rows, count) = (rng.random_range(1..5), rng.random_range(2..30));
        let models = (0..count).map(|_| (0..rows).map(|_| f64::from(rng.random_range(-1..3))).collect());
        let case =
            Case(models.collect(), (0..count).map(|_| rng.random_range(0..=seed % 2) as f64).collect());
        let weights = case.solve();
        case.assert_optimal(&weights);
        case.assert_least_norm(&weights);
    }
}

#[test]
fn the_smallest_problems() {
    let solve = |residuals: &[f64], linear: &[f64]| {
        least_norm_minimiser(residuals, linear.len(), linear, &Job::default())
    };
    assert_eq!(solve(&[], &[]), Ok(vec![]));
    assert_eq!(solve(&[1.0; 3], &[1.0]), Ok(vec![1.0]));
    assert_eq!(solve(&[0.0; 12], &[0.0; 4]), Ok(vec![0.25; 4]));
    assert_eq!(solve(&[1.0; 6], &[2.0, 1.0]), Ok(vec![0.0, 1.0]));
    assert_eq!(solve(&[0.0, 1.0], &[0.0; 2]), Ok(vec![1.0, 0.0]));
    assert_eq!(solve(&[], &[1.0, 2.0, 1.0]), Ok(vec![0.5, 0.0, 0.5]));
    for bad in [f64::NAN, f64::INFINITY] {
        assert_eq!(solve(&[1.0, bad], &[0.0; 2]), Err(Error::OutOfRange));
        assert_eq!(solve(&[1.0, 2.0], &[0.0, bad]), Err(Error::OutOfRange));
    }
}
