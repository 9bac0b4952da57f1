//! Projection on the cone of non-negative combinations of some vectors.
//!
//! This is non-negative least squares by the active-set method of Lawson and Hanson. It suits very many
//! generators in few dimensions, since those used in earlier projections are tried first.

use super::{add_product, add_scaled, dot, extend_inverse, norm, triangle};

/// A generator whose cosine with the residual is below this would only fit rounding.
const LEAST_COSINE: f64 = 1e-11;
/// A residual this small beside the target is rounding.
const ROUNDING: f64 = 1e-14;
/// The method takes about two steps for each dimension. This many means that rounding has made it cycle.
const STEPS_PER_DIMENSION: usize = 20;

pub struct Cone {
    dimension: usize,
    /// One after another, each of unit length.
    generators: Vec<f64>,
    /// The generators that have entered some projection.
    used: Vec<usize>,
}

impl Cone {
    pub fn new(dimension: usize) -> Self {
        Self { dimension, generators: Vec::new(), used: Vec::new() }
    }

    pub fn push(&mut self, generator: &[f64]) {
        let length = norm(generator);
        if length > 0.0 {
            self.generators.extend(generator.iter().map(|value| value / length));
        }
    }

    fn generator(&self, i: usize) -> &[f64] {
        &self.generators[i * self.dimension..][..self.dimension]
    }

    /// A generator that would shorten the residual, if there is one.
    fn entering(&mut self, residual: &[f64]) -> Option<usize> {
        let least = LEAST_COSINE * norm(residual);
        let steepest = |among: &mut dyn Iterator<Item = usize>| {
            let gains = among.map(|i| (dot(self.generator(i), residual), i)).filter(|gain| gain.0 > least);
            gains.max_by(|a, b| a.0.total_cmp(&b.0)).map(|gain| gain.1)
        };
        if let Some(known) = steepest(&mut self.used.iter().copied()) {
            return Some(known);
        }
        let new = steepest(&mut (0..self.generators.len() / self.dimension))?;
        self.used.push(new);
        Some(new)
    }

    /// `target` less its nearest point in the cone. No generator has a positive product with the result.
    pub fn residual(&mut self, target: &[f64]) -> Vec<f64> {
        let (mut active, mut weights, mut basis) = (Vec::new(), Vec::new(), Basis::default());
        let mut residual = target.to_vec();
        for _ in 0..STEPS_PER_DIMENSION * self.dimension {
            if norm(&residual) <= ROUNDING * norm(target) {
                residual.fill(0.0);
                break;
            }
            let Some(entering) = self.entering(&residual) else { break };
            active.push(entering);
            weights.push(0.0);
            loop {
                active[basis.vectors.len()..].iter().for_each(|&i| basis.push(self.generator(i)));
                residual.copy_from_slice(target);
                let (effects, mut solution) = (basis.project_out(&mut residual), vec![0.0; active.len()]);
                add_product(&mut solution, &basis.inverse, &effects, 1.0);
                // Move towards the least-squares weights until one reaches zero, and drop its generator.
                let negative = (0..active.len()).filter(|&j| solution[j] < 0.0);
                let shares = negative.map(|j| (weights[j] / (weights[j] - solution[j]), j));
                let Some((share, leaving)) = shares.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                    weights = solution;
                    break;
                };
                weights.iter_mut().zip(solution).for_each(|(old, new)| *old += share * (new - *old));
                active.remove(leaving);
                weights.remove(leaving);
                basis.vectors.truncate(leaving);
            }
        }
        residual
    }
}

/// The Q and the packed inverse of R, in a QR factorisation.
#[derive(Default)]
struct Basis {
    vectors: Vec<Vec<f64>>,
    inverse: Vec<f64>,
}

impl Basis {
    /// Removes and returns the parts along the basis. A second sweep leaves even a tiny rest orthogonal.
    fn project_out(&self, vector: &mut [f64]) -> Vec<f64> {
        let mut parts = vec![0.0; self.vectors.len()];
        for _ in 0..2 {
            for (part, direction) in parts.iter_mut().zip(&self.vectors) {
                let along = dot(direction, vector);
                add_scaled(vector, -along, direction);
                *part += along;
            }
        }
        parts
    }

    fn push(&mut self, vector: &[f64]) {
        let mut rest = vector.to_vec();
        let (parts, length) = (self.project_out(&mut rest), norm(&rest));
        self.inverse.resize(triangle(parts.len() + 1), 0.0);
        extend_inverse(&mut self.inverse, &parts, length);
        self.vectors.push(rest.iter().map(|value| value / length).collect());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The squared distance to the cone, as the least over every face on which the weights are not negative.
    fn by_brute_force(generators: &[Vec<f64>], target: &[f64]) -> f64 {
        let face = |bits: usize| {
            let (mut basis, mut rest) = (Basis::default(), target.to_vec());
            (0..generators.len()).filter(|i| bits >> i & 1 == 1).for_each(|i| basis.push(&generators[i]));
            let mut weights = vec![0.0; basis.vectors.len()];
            add_product(&mut weights, &basis.inverse, &basis.project_out(&mut rest), 1.0);
            weights.iter().all(|&weight| weight >= 0.0).then(|| dot(&rest, &rest))
        };
        let faces = (0..1usize << generators.len()).filter(|bits| bits.count_ones() as usize <= target.len());
        faces.filter_map(face).fold(f64::INFINITY, f64::min)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn finds_the_nearest_face(
            generators in prop::collection::vec(prop::collection::vec(-1.0..1.0, 4), 0..9),
            targets in prop::collection::vec(prop::collection::vec(-1.0..1.0, 4), 3),
        ) {
            let mut cone = Cone::new(4);
            generators.iter().for_each(|generator| cone.push(generator));
            for target in targets {
                let residual = cone.residual(&target);
                prop_assert!((dot(&residual, &residual) - by_brute_force(&generators, &target)).abs() < 1e-12);
            }
        }
    }
}
