//! The meat of a sandwich, from the rows' scores u_i, of n observations and a model of k columns.
//!
//! ```text
//! HC0 (White 1980)                sum u_i u_i'
//! HC1                             that, times n / (n - k)
//! HC3 (MacKinnon and White 1985)  sum u_i u_i' / (1 - h_i)^2, for the leverages h_i
//! cluster                         sum U_g U_g' over the G clusters' totals, times G (n - 1) / ((G - 1) (n - k))
//! jackknife                       sum U_g U_g', each from a fit without its cluster, times (G - 1) / G
//! HAC (Newey and West 1987)       sum (1 - |i - j| / (L + 1)) u_i u_j', over |i - j| <= L
//! ```
//!
//! A Cox model's clusters get no factor (Lin and Wei 1989). Each meat is a sum of outer products, which for HAC are
//! those of the totals of L + 1 consecutive rows. So it is reduced to a triangle by QR, as the design is.

use std::collections::HashMap;
use std::ops::Range;

use super::jackknife::leave_out;
use super::scores::RowScores;
use crate::error::{Error, Result};
use crate::linalg::Columns;
use crate::model::{Data, Fit, Kind};
use crate::threads::Job;

/// A leverage this near 1 is 1, to the accuracy of an iterative fit.
const LEAST_RESIDUAL_SHARE: f64 = 1e-7;

#[derive(Clone, Copy, PartialEq)]
pub enum Covariance {
    Hc0,
    Hc1,
    Hc3,
    /// The role "groups" numbers the clusters, for this and the next.
    Cluster,
    Jackknife,
    Hac {
        lags: usize,
    },
}

impl Covariance {
    /// S with S'S as the meat, and any degrees of freedom that go with it.
    pub(super) fn root(
        self,
        scores: &RowScores,
        data: &Data,
        (columns, fit): (&[usize], &Fit),
        job: &Job,
    ) -> Result<(Columns, Option<f64>)> {
        let (rows, p, n) = (data.n_rows(), data.n_columns, data.n());
        let df_resid = n - columns.len() as f64;
        let by_row = |j: usize| scores.x.column(j).iter().zip(&scores.residuals[..rows]).map(|(x, e)| x * e);
        match self {
            Self::Cluster | Self::Jackknife => {
                let (clusters, count) = number_clusters(data)?;
                let df = count as f64 - 1.0;
                let mut totals = Columns::zeros(count, p);
                for j in 0..p {
                    let totals = totals.column_mut(j);
                    by_row(j).zip(&clusters).for_each(|(score, &cluster)| totals[cluster] += score);
                }
                let factor = if self == Self::Jackknife {
                    leave_out(&mut totals, &clusters, scores, (columns, fit), job)?;
                    df / (df + 1.0)
                } else if data.kind == Kind::Cox {
                    1.0
                } else {
                    (df + 1.0) / df * (n - 1.0) / df_resid
                };
                Ok((reduce(&totals, &vec![factor.sqrt(); count], job)?, Some(df)))
            }
            Self::Hac { lags } if lags >= rows => Err(Error::Refused(format!(
                "maxlags must be less than the number of rows, {rows}, but is {lags}"
            ))),
            Self::Hac { lags } => {
                let mut totals = Columns::zeros(rows + lags, p);
                for j in 0..p {
                    let (totals, mut sum) = (&mut totals.column_mut(j)[..rows + lags], 0.0);
                    by_row(j).zip(&mut *totals).for_each(|(score, total)| *total = score);
                    for total in totals.iter_mut() {
                        sum += *total;
                        *total = sum;
                    }
                    (lags + 1..rows + lags).rev().for_each(|i| totals[i] -= totals[i - lags - 1]);
                }
                Ok((reduce(&totals, &vec![(lags as f64 + 1.0).sqrt().recip(); rows + lags], job)?, None))
            }
            Self::Hc0 | Self::Hc1 | Self::Hc3 => {
                let factor = if self == Self::Hc1 { n / df_resid } else { 1.0 };
                let frequency = |i: usize| data.response(i).frequency;
                let mut multiples: Vec<f64> =
                    (0..rows).map(|i| scores.residuals[i] * (factor / frequency(i)).sqrt()).collect();
                if self == Self::Hc3 {
                    let x: Vec<&[f64]> = columns.iter().map(|&j| scores.x.column(j)).collect();
                    for (i, variance) in fit.unit_variances(&x, rows).into_iter().enumerate() {
                        let rest = 1.0 - variance * scores.weights[i] / frequency(i);
                        if rest <= LEAST_RESIDUAL_SHARE {
                            return Err(Error::Refused(
                                "cov_type=\"HC3\" is undefined where a row has leverage 1, as does the only row of \
                                 a factor's level: merge that level, drop that row, or use \"HC1\""
                                    .into(),
                            ));
                        }
                        multiples[i] /= rest;
                    }
                }
                Ok((reduce(&scores.x, &multiples, job)?, None))
            }
        }
    }
}

/// Each row's cluster, numbered without gaps, and how many there are.
fn number_clusters(data: &Data) -> Result<(Vec<usize>, usize)> {
    let codes = data.role("groups").unwrap_or_default();
    let mut numbers = HashMap::new();
    let mut number = |code: &f64| {
        let next = numbers.len();
        *numbers.entry(code.to_bits()).or_insert(next)
    };
    let clusters = codes.iter().map(&mut number).collect();
    if numbers.len() < 2 {
        return Err(Error::Refused("groups must have at least two clusters among the rows used".into()));
    }
    Ok((clusters, numbers.len()))
}

/// A matrix of few rows that has the inner products of `x`, once its rows are scaled by `multiples`.
pub(super) fn reduce(x: &Columns, multiples: &[f64], job: &Job) -> Result<Columns> {
    let (count, p) = (multiples.len(), x.count());
    let scaled = |rows: Range<usize>| {
        let mut block = Columns::zeros(rows.len(), p);
        for j in 0..p {
            let values = x.column(j)[rows.clone()].iter().zip(&multiples[rows.clone()]);
            block.column_mut(j).iter_mut().zip(values).for_each(|(slot, (x, multiple))| *slot = x * multiple);
        }
        block
    };
    if count <= p {
        return Ok(scaled(0..count));
    }
    let root = Columns::triangle_by_blocks([count, p], scaled, job)?;
    job.check().map(|()| root)
}
