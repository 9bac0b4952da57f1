//! A model's parameters, and the one map between its working coordinates and the user's.
//!
//! Fits stay centred and scaled, so that a predictor's origin and units cost no accuracy. The user's
//! coefficient j is `origin[j] + unit[j] * working[j]`, and the intercept also loses `center[j] * unit[j] *
//! working[j]` for each j.

use super::design::Design;
use crate::linalg::dot;

/// The blocks are the coefficients, then the auxiliary parameters, then any dispersion. Only the
/// coefficients are averaged, but all count in k.
#[derive(Clone)]
pub struct Layout {
    pub intercept: Option<usize>,
    pub center: Vec<f64>,
    pub unit: Vec<f64>,
    pub origin: Vec<f64>,
    /// What a unit of the working response is to the user.
    pub response_unit: f64,
    /// Parameters that are estimated along with the coefficients, such as a negative binomial's overdispersion.
    pub n_auxiliary: usize,
    /// Whether a dispersion is estimated from the residuals.
    pub has_dispersion: bool,
}

impl Layout {
    /// For a model whose linear predictor is not on the response's scale.
    pub fn new(design: &Design, n_auxiliary: usize, has_dispersion: bool) -> Self {
        let (p, intercept) = (design.n_columns, design.intercept);
        let (center, unit) = (design.scaling.center[..p].to_vec(), design.scaling.scale[..p].to_vec());
        Self {
            intercept,
            center,
            unit,
            origin: vec![0.0; p],
            response_unit: 1.0,
            n_auxiliary,
            has_dispersion,
        }
    }

    /// For a model that is fitted to the design's own working response.
    pub fn of_working_response(design: &Design, n_auxiliary: usize) -> Self {
        let (mut layout, p) = (Self::new(design, n_auxiliary, true), design.n_columns);
        layout.response_unit = design.scaling.scale[p].recip();
        layout.unit.iter_mut().for_each(|unit| *unit *= layout.response_unit);
        if let Some(ones) = layout.intercept {
            layout.origin[ones] = design.scaling.center[p];
        }
        layout
    }

    /// For parameters that were estimated elsewhere, and are held as distances from their null values.
    pub fn shifted(origin: Vec<f64>) -> Self {
        let (center, unit) = (vec![0.0; origin.len()], vec![1.0; origin.len()]);
        Self {
            intercept: None,
            center,
            unit,
            origin,
            response_unit: 1.0,
            n_auxiliary: 0,
            has_dispersion: false,
        }
    }

    pub fn n_coefficients(&self) -> usize {
        self.unit.len()
    }

    /// The parameters beside the coefficients.
    pub fn n_nuisance(&self) -> usize {
        self.n_auxiliary + usize::from(self.has_dispersion)
    }

    /// How far a unit of working coefficient j lowers the user's intercept, in the intercept's working units.
    #[inline]
    pub fn intercept_shift(&self, j: usize) -> f64 {
        self.intercept.map_or(0.0, |ones| self.center[j] * (self.unit[j] / self.unit[ones]))
    }

    /// Turns a change in all the working coefficients into that in the user's.
    pub fn direction_to_user(&self, values: &mut [f64]) {
        values.iter_mut().zip(&self.unit).for_each(|(value, unit)| *value *= unit);
        if let Some(ones) = self.intercept {
            values[ones] -= dot(values, &self.center);
        }
    }

    /// Turns all the working coefficients into the user's.
    pub fn to_user(&self, params: &mut [f64]) {
        self.direction_to_user(params);
        params.iter_mut().zip(&self.origin).for_each(|(value, origin)| *value += origin);
    }

    /// Turns a linear combination of the user's coefficients into one of the working ones.
    pub fn to_working(&self, row: &mut [f64]) {
        let ones = self.intercept.map_or(0.0, |ones| row[ones]);
        for ((value, center), unit) in row.iter_mut().zip(&self.center).zip(&self.unit) {
            *value = (*value - ones * center) * unit;
        }
    }

    /// The user's coefficient `column`, as a combination of the working ones.
    pub fn working_row(&self, column: usize) -> Vec<f64> {
        let mut row = vec![0.0; self.n_coefficients()];
        row[column] = 1.0;
        self.to_working(&mut row);
        row
    }
}
