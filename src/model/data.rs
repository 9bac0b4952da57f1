//! The rows that a model is fitted to.

use std::borrow::Cow;
use std::sync::Arc;

use super::kind::Kind;
use crate::family::Response;

/// A number for each row.
pub type Values<'a> = Cow<'a, [f64]>;

/// Finite numbers, with positive weights.
#[derive(Clone)]
pub struct Data<'a> {
    pub kind: Kind,
    /// Row by row.
    pub x: Cow<'a, [f64]>,
    pub n_columns: usize,
    /// The column of ones, if there is one.
    pub intercept: Option<usize>,
    pub y: Values<'a>,
    pub offset: Option<Values<'a>>,
    pub trials: Option<Values<'a>>,
    pub var_weights: Option<Values<'a>>,
    pub freq_weights: Option<Values<'a>>,
    /// The named columns that only some kinds of model read, such as a Cox model's "status".
    pub roles: Vec<(Arc<str>, Values<'a>)>,
}

impl<'a> Data<'a> {
    pub fn n_rows(&self) -> usize {
        self.y.len()
    }

    /// The number of rows or, with frequency weights, their sum.
    pub fn n(&self) -> f64 {
        self.freq_weights.as_ref().map_or(self.y.len() as f64, |weights| weights.iter().sum())
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.x[i * self.n_columns..][..self.n_columns]
    }

    #[inline]
    pub fn offset(&self, i: usize) -> f64 {
        self.offset.as_ref().map_or(0.0, |offset| offset[i])
    }

    #[inline(always)]
    pub fn response(&self, i: usize) -> Response {
        let or_one = |values: &Option<Values>| values.as_ref().map_or(1.0, |values| values[i]);
        Response {
            y: self.y[i],
            trials: or_one(&self.trials),
            weight: or_one(&self.var_weights),
            frequency: or_one(&self.freq_weights),
        }
    }

    /// What a row's information is multiplied by.
    #[inline(always)]
    pub fn weight(&self, i: usize) -> f64 {
        let response = self.response(i);
        response.trials * response.weight * response.frequency
    }

    pub fn role(&self, name: &str) -> Option<&[f64]> {
        self.roles.iter().find(|role| &*role.0 == name).map(|role| &*role.1)
    }

    pub fn role_mut(&mut self, name: &str) -> Option<&mut Values<'a>> {
        self.roles.iter_mut().find(|role| &*role.0 == name).map(|role| &mut role.1)
    }

    /// With this design matrix, and each of the other columns transformed.
    fn map<'s, 'b>(&'s self, x: Cow<'b, [f64]>, transform: impl Fn(&'s [f64]) -> Values<'b>) -> Data<'b> {
        Data {
            kind: self.kind.clone(),
            x,
            n_columns: self.n_columns,
            intercept: self.intercept,
            y: transform(&self.y),
            offset: self.offset.as_deref().map(&transform),
            trials: self.trials.as_deref().map(&transform),
            var_weights: self.var_weights.as_deref().map(&transform),
            freq_weights: self.freq_weights.as_deref().map(&transform),
            roles: self.roles.iter().map(|(name, values)| (name.clone(), transform(values))).collect(),
        }
    }

    pub fn borrowed(&self) -> Data<'_> {
        self.map(Cow::Borrowed(&self.x), Cow::Borrowed)
    }

    /// These rows, in this order.
    pub fn take(&self, rows: &[usize]) -> Data<'static> {
        let mut x = Vec::with_capacity(rows.len() * self.n_columns);
        rows.iter().for_each(|&row| x.extend_from_slice(self.row(row)));
        self.map(x.into(), |values| rows.iter().map(|&row| values[row]).collect())
    }
}
