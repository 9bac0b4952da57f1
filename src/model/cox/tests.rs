//! The two ways of summing against each other. The Python tests compare with other software.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::observations::Observations;
use super::pass::Pass;
use super::stable::{Sums, sum_stably};
use crate::model::{Data, Kind};
use crate::simd::testing::on_each_level;
use crate::simd::with_simd;
use crate::threads::Job;

#[test]
fn running_sums_agree_with_merged_moments() {
    let (n, p, job, mut rng) = (2500, 3, Job::default(), ChaCha8Rng::seed_from_u64(0));
    let mut draw = |len: usize, levels: f64| -> Vec<f64> {
        (0..len).map(|_| (levels * rng.random::<f64>()).floor()).collect()
    };
    for (times, strata) in [(1e9, 1.0), (40.0, 1.0), (900.0, 7.0)] {
        let start = draw(n, times);
        let y = start.iter().zip(draw(n, times)).map(|(start, length)| start + length + 1.0).collect();
        let roles = [("start", start), ("status", draw(n, 2.0)), ("strata", draw(n, strata))];
        let data = Data {
            kind: Kind::Cox,
            x: draw(n * p, 100.0).into(),
            n_columns: p,
            intercept: None,
            y,
            offset: Some(draw(n, 2.0).into()),
            trials: None,
            var_weights: None,
            freq_weights: None,
            roles: roles.map(|(name, values)| (name.into(), values.into())).into(),
        };
        let (rows, params) = (Observations::new(&data, &job).unwrap().0, [0.5, -1.0, 0.2]);
        let figures = |sums: Sums| [vec![sums.loglik], sums.gradient, sums.information].concat();
        let expected = figures(sum_stably(&rows, &rows.x.all(), &params, p, f64::INFINITY));
        on_each_level(|| {
            let mut pass = Pass::new(&rows, p);
            assert!(with_simd!(simd => pass.sum(simd, &rows.x.all(), &params, p)));
            for (found, expected) in figures(pass.sums).iter().zip(&expected) {
                assert!((found - expected).abs() < 1e-8, "{found} {expected}");
            }
        });
    }
}
