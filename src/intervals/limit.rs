//! Solves for one confidence limit by Halley's method, with bisection where a step would leave the bracket.

/// Halley's step is Newton's over a correction, which is kept in this range so that it helps far from the
/// root too.
const HALLEY_CORRECTION: [f64; 2] = [0.5, 2.0];
/// A bracket this many units in the last place wide cannot be narrowed.
const BRACKET_ULPS: f64 = 4.0;

/// The search for one limit, with the upper one negated so that both are lower limits.
#[derive(Clone, Copy, Default)]
pub struct ConfidenceLimit {
    pub at: f64,
    pub bracket: [f64; 2],
    pub is_settled: bool,
    /// Under the plain weights and under those times the variance: the tail, the density and its slope.
    pub sums: [[f64; 3]; 2],
}

impl ConfidenceLimit {
    /// Steps towards the outermost of the points at which each weighting's tail is `target`. `masses` are the
    /// weightings' totals. A step no longer than `last_step` settles the limit.
    pub fn step(&mut self, masses: &[f64], target: f64, last_step: f64) {
        let (mut step, mut is_inside) = (f64::NEG_INFINITY, false);
        for (sums, mass) in std::mem::take(&mut self.sums).into_iter().zip(masses) {
            let [tail, density, slope] = sums.map(|sum| sum / mass);
            let newton = (tail - target) / density;
            // Unlike `clamp`, `max` drops the NaN that a vanished density gives.
            let [least, most] = HALLEY_CORRECTION;
            step = step.max(newton / (1.0 - newton * slope / (2.0 * density)).max(least).min(most));
            is_inside |= tail >= target;
        }
        self.bracket[usize::from(is_inside)] = self.at;
        let [low, high] = self.bracket;
        self.is_settled =
            step.abs() <= last_step || high - low <= BRACKET_ULPS * f64::EPSILON * self.at.abs();
        if (low..=high).contains(&(self.at - step)) {
            self.at -= step;
        } else if !self.is_settled {
            self.at = 0.5 * (low + high);
        }
    }
}
