//! The clusters' scores when each is left out of the fit, for the cluster jackknife (CR3; Bell and McCaffrey 2002).
//!
//! A fit leans towards each of its clusters, so with few of them their scores are too small. Let H be the
//! information, and H_g and U_g the information and score of one cluster. Without it, one step of Newton's method
//! moves the estimates by -d, where d = (H - H_g)^-1 U_g, and its score becomes U_g + H_g d. For a linear model that is
//! exact.

use super::scores::RowScores;
use crate::error::Result;
use crate::linalg::{Columns, InverseFactor, add_product, add_scaled, dot, packed_column, triangle};
use crate::model::Fit;
use crate::threads::Job;

/// A cluster with less leverage than this takes d = H^-1 U_g, whose error in the score is of its square. That
/// bounds the systems to be solved, however many clusters there are.
const SMALL_LEVERAGE: f64 = 1e-3;
/// This share of H is added to H - H_g, so that d has no part that only the cluster itself could estimate.
const RIDGE: f64 = 1e-7;

/// Adds H_g d to each of the clusters' `totals`. `clusters` numbers each row's.
pub fn leave_out(
    totals: &mut Columns,
    clusters: &[usize],
    scores: &RowScores,
    (columns, fit): (&[usize], &Fit),
    job: &Job,
) -> Result<()> {
    let (x, k) = (scores.centered.as_ref().unwrap_or(&scores.x).all(), columns.len());
    let mut order: Vec<usize> = (0..clusters.len()).collect();
    order.sort_by_key(|&row| clusters[row]);
    // In these coordinates, H is the identity.
    let whiten = |vector: Vec<f64>| -> Vec<f64> { fit.bounded().map(|f| dot(f, &vector)).collect() };
    let mut inverse = InverseFactor::default();
    for rows in order.chunk_by(|&a, &b| clusters[a] == clusters[b]) {
        job.check()?;
        let (cluster, mut rest) = (clusters[rows[0]], vec![0.0; triangle(k)]);
        for &row in rows {
            let z = whiten(columns.iter().map(|&j| x[j][row]).collect());
            (0..k).for_each(|j| add_scaled(&mut rest[triangle(j)..][..=j], -scores.weights[row] * z[j], &z));
        }
        let leverage = -(0..k).map(|j| packed_column(&rest, j)[j]).sum::<f64>();
        (0..k).for_each(|j| rest[triangle(j) + j] += 1.0 + RIDGE);
        let mut whitened = whiten(columns.iter().map(|&j| totals.column(j)[cluster]).collect());
        if leverage > SMALL_LEVERAGE && inverse.compute(&rest, k, f64::EPSILON) {
            whitened = inverse.unwhiten(&inverse.whiten(&whitened));
        }
        let mut step = vec![0.0; k];
        add_product(&mut step, fit.factor, &whitened, 1.0);
        for &row in rows {
            let change: f64 = columns.iter().zip(&step).map(|(&j, step)| x[j][row] * step).sum();
            for (j, column) in x.iter().enumerate() {
                totals.column_mut(j)[cluster] += scores.weights[row] * change * column[row];
            }
        }
    }
    Ok(())
}
