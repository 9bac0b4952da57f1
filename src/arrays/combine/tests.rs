use super::*;
use crate::simd::testing::on_each_level;

#[test]
fn scaled_averages_match_plain_arithmetic() {
    let wave = |len: usize, rate: f64| (0..len).map(|i| 2.0 + (rate * i as f64).sin()).collect::<Vec<_>>();
    let shapes = [(1, 301, 11), (3, 8195, 1), (70, 9, 1), (50, 9, 3), (2, 9, 600)];
    for ((outer, models, inner), variant) in shapes.into_iter().flat_map(|s| (0..4).map(move |v| (s, v))) {
        let (buckland, is_shared, cells) = (variant & 1 == 1, variant & 2 == 2, outer * models * inner);
        let weights: Vec<f64> = wave(cells, 1.0).iter().map(|value| value / 3.0).collect();
        let (estimates, se) = (wave(cells, 2.0), wave(cells, 3.0));
        let included: Vec<u8> = wave(cells, 5.0).iter().map(|&value| u8::from(value > 1.3)).collect();
        let axis = |len, stride, shared| Axis {
            len,
            strides: [if is_shared { shared } else { stride }, stride, stride, stride],
        };
        let others = [axis(outer, models * inner, 0), axis(inner, 1, 0)];
        let combination = Combination {
            grid: Grid::new(axis(models, inner, 1), others.into_iter()),
            weights: &weights,
            estimates: &estimates,
            se: Some(&se),
            included: Some(&included),
            scaled: true,
            buckland,
        };
        on_each_level(|| {
            let [mut means, mut errors, mut importance] = [0; 3].map(|_| vec![0.0; outer * inner]);
            combination.combine([&mut means, &mut errors, &mut importance], &Job::default()).unwrap();
            for (j, (&mean, &error)) in means.iter().zip(&errors).enumerate() {
                let places = (0..models).map(|m| (j / inner * models + m) * inner + j % inner);
                let cells = || places.clone().filter(|&at| included[at] == 1);
                let weight = |at: usize| weights[if is_shared { at / inner % models } else { at }];
                let mean_of = |value: &dyn Fn(usize) -> f64| {
                    cells().map(|at| weight(at) * value(at)).sum::<f64>() / cells().map(weight).sum::<f64>()
                };
                let distance = |at: usize| se[at].hypot(estimates[at] - mean);
                let expected =
                    if buckland { mean_of(&distance) } else { mean_of(&|at| distance(at).powi(2)).sqrt() };
                assert!(
                    (mean - mean_of(&|at| estimates[at])).abs() < 1e-13 && (error - expected).abs() < 1e-13
                );
            }
        });
    }
}
