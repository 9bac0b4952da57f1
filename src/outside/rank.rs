//! The rank of a matrix, judged as that of a model's design is.

use crate::error::Result;
use crate::family::Family;
use crate::model::{Collinearity, Data, Design, Kind};
use crate::threads::Job;

/// A basis of the null space of `x`, which has `p` columns and at least one row. Each vector is a list of
/// columns and their multiples, and ends with a column that earlier ones span. The intercept counts as first.
pub fn null_space(
    x: &[f64],
    p: usize,
    intercept: Option<usize>,
    job: &Job,
) -> Result<Vec<Vec<(usize, f64)>>> {
    let data = Data {
        kind: Kind::Glm(Family::LINEAR),
        x: x.into(),
        n_columns: p,
        intercept,
        y: vec![0.0; x.len() / p].into(),
        offset: None,
        trials: None,
        var_weights: None,
        freq_weights: None,
        roles: Vec::new(),
    };
    let design = Design::new(&data, &data.y, f64::INFINITY, job)?;
    let order: Vec<usize> = intercept.into_iter().chain((0..p).filter(|&j| Some(j) != intercept)).collect();
    let mut basis = Collinearity::new(&design, &order, job).dependencies;
    job.check()?;
    // From working columns to centred ones. A column of zeros has no scale.
    for (column, multiple) in basis.iter_mut().flatten().filter(|entry| design.scaling.scale[entry.0] > 0.0) {
        *multiple *= design.scaling.scale[*column];
    }
    Ok(basis)
}
