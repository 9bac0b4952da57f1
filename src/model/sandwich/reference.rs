//! Builds a sandwich from the reference model's fit.

use super::Sandwich;
use super::meat::{Covariance, reduce};
use crate::error::{Error, Result};
use crate::linalg::cross_product;
use crate::model::{Data, Estimate, Fit, Model};
use crate::threads::Job;

impl Sandwich {
    /// From the `fit` of the reference model, which has these columns.
    pub fn new(
        kind: Covariance,
        model: &dyn Model,
        data: &Data,
        (columns, fit): (&[usize], &Fit),
        job: &Job,
    ) -> Result<Self> {
        let mut params = vec![0.0; data.n_columns];
        columns.iter().zip(fit.params).for_each(|(&j, &value)| params[j] = value);
        let scores = model.row_scores(data, &Estimate { params: &params, auxiliary: fit.auxiliary });
        let scores = scores.ok_or(Error::Refused("this kind of model has no sandwich covariance".into()))?;
        let (root, df) = kind.root(&scores, data, (columns, fit), job)?;
        if !root.all().concat().iter().all(|entry| entry.is_finite()) {
            return Err(Error::OutOfRange);
        }
        let excess = scores.excess.as_ref().map(|excess| cross_product(&scores.x.all(), excess));
        // A shift of eta within a Cox model's risk set is no move at all, so its design would be the wrong measure.
        let design = match &scores.centered {
            Some(centered) => {
                let roots: Vec<f64> = scores.weights.iter().map(|weight| weight.max(0.0).sqrt()).collect();
                reduce(centered, &roots, job)?
            }
            None => model.design().reduced.clone(),
        };
        Ok(Self { root, excess, design, df })
    }
}
