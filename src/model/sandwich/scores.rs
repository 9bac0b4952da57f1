//! What a kind of model tells a sandwich about its rows.

use crate::linalg::Columns;

/// The score of row i is `residuals[i]` times row i of `x`. All count every observation that the row stands for.
pub struct RowScores {
    /// In working coordinates.
    pub x: Columns,
    pub residuals: Vec<f64>,
    /// The rows' weights in the expected information, X'WX.
    pub weights: Vec<f64>,
    /// The X of that X'WX, if it is not `x`. A Cox model's is centred within risk sets.
    pub centered: Option<Columns>,
    /// The weights in the observed information less `weights`, if they differ. Padded with zeros to whole blocks.
    pub excess: Option<Vec<f64>>,
}
