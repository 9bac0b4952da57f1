//! Replaces each cluster of a linear model by a few rows with the same weighted sums and cross products.
//!
//! Least squares depends on the rows through those alone, so a replicate's time no longer grows with the
//! clusters' sizes. With weights w, a cluster's rows z and a point c among them, QR reduces the rows
//! sqrt(w) [1, z - c] to a triangle of m rows. A reflection then makes the triangle's first column constant.
//! Its rows are thus again of that form, with equal weights, and cross products are never formed.

use std::ops::Range;

use crate::error::Result;
use crate::linalg::Columns;
use crate::model::{Data, Design};
use crate::threads::Job;

pub struct Condensed {
    /// The predictors and the response are less their centres in the design, and there is no offset.
    pub data: Data<'static>,
    /// Further values that were condensed along with the rows, in the response's units.
    pub errors: Vec<f64>,
    pub clusters: Vec<usize>,
}

/// What is to be condensed: `data`'s predictors and weights, with a response and errors of their own.
pub struct Rows<'a> {
    pub data: &'a Data<'a>,
    pub design: &'a Design,
    pub y: &'a [f64],
    /// For unit variance weight. May be empty.
    pub errors: &'a [f64],
}

/// A row of the result: its predictors, response and error, and its two weights.
struct Row {
    values: Vec<f64>,
    weight: f64,
    frequency: f64,
}

impl Rows<'_> {
    /// None if the clusters are so small that this would not halve the rows.
    pub fn condense(&self, clusters: &[usize], count: usize, job: &Job) -> Result<Option<Condensed>> {
        let (p, most) = (self.data.n_columns, self.width() + 1);
        let mut members = vec![Vec::new(); count];
        clusters.iter().enumerate().for_each(|(row, &cluster)| members[cluster].push(row));
        if 2 * members.iter().map(|rows| rows.len().min(most)).sum::<usize>() > clusters.len() {
            return Ok(None);
        }
        let parts = job.map(members.iter(), |_, rows| match rows.len() > most {
            true => self.reduce(rows, job),
            false => Ok(rows.iter().map(|&i| self.row(i)).collect()),
        })?;
        let rows = || parts.iter().flatten();
        let data = Data {
            x: rows().flat_map(|row| &row.values[..p]).copied().collect(),
            y: rows().map(|row| row.values[p]).collect(),
            var_weights: Some(rows().map(|row| row.weight).collect()),
            freq_weights: Some(rows().map(|row| row.frequency).collect()),
            offset: None,
            roles: Vec::new(),
            ..self.data.take(&[])
        };
        let errors = rows().filter_map(|row| Some(row.values.get(p + 1)? * row.weight.sqrt())).collect();
        let clusters =
            parts.iter().enumerate().flat_map(|(cluster, rows)| vec![cluster; rows.len()]).collect();
        Ok(Some(Condensed { data, errors, clusters }))
    }

    fn width(&self) -> usize {
        self.data.n_columns + 1 + usize::from(!self.errors.is_empty())
    }

    #[inline]
    fn value(&self, i: usize, j: usize) -> f64 {
        let (p, center) = (self.data.n_columns, &self.design.scaling.center);
        match j.checked_sub(p) {
            None => self.data.x[i * p + j] - center[j],
            Some(0) => self.y[i] - self.data.offset(i) - center[p],
            Some(_) => self.errors[i] / self.data.response(i).weight.sqrt(),
        }
    }

    fn row(&self, i: usize) -> Row {
        let (values, response) =
            ((0..self.width()).map(|j| self.value(i, j)).collect(), self.data.response(i));
        Row { values, weight: response.weight, frequency: response.frequency }
    }

    fn reduce(&self, rows: &[usize], job: &Job) -> Result<Vec<Row>> {
        let (data, p, m) = (self.data, self.data.n_columns, self.width() + 1);
        // About one of its own rows, a column that is constant in the cluster stays exactly so. A light row
        // could lie far from those that matter.
        let heaviest = rows.iter().max_by(|&&a, &&b| data.weight(a).total_cmp(&data.weight(b)));
        let origin = self.row(heaviest.copied().unwrap_or_default()).values;
        let scale = |j: usize| self.design.scaling.scale[j.min(p)];
        let block = |range: Range<usize>| {
            let rows = &rows[range];
            // A cluster's rows may be scattered, so they are brought together before each column is read.
            let (block, mut columns) = (data.take(rows), Columns::zeros(rows.len(), m));
            (0..rows.len()).zip(columns.column_mut(0)).for_each(|(i, root)| *root = block.weight(i).sqrt());
            for (j, origin) in origin.iter().enumerate() {
                let ((roots, column), scale) = (columns.split(j + 1), scale(j));
                if j < p {
                    let center = self.design.scaling.center[j];
                    column
                        .iter_mut()
                        .zip(block.x.chunks_exact(p))
                        .for_each(|(slot, row)| *slot = row[j] - center);
                } else {
                    column.iter_mut().zip(rows).for_each(|(slot, &i)| *slot = self.value(i, j));
                }
                for (slot, root) in column[..rows.len()].iter_mut().zip(roots) {
                    *slot = (*slot - origin) * scale * root;
                }
            }
            columns
        };
        let triangle = Columns::triangle_by_blocks([rows.len(), m], block, job)?;

        // The reflection swaps the first axis with the unit vector whose entries all equal `share`.
        let share = (m as f64).sqrt().recip();
        let root = share * triangle.column(0)[0];
        let reflected = |i: usize, j: usize| {
            let column = &triangle.column(j + 1)[..m];
            let along = (column[0] - share * column.iter().sum::<f64>()) / (1.0 - share);
            let entry = column[i] - along * (f64::from(i == 0) - share);
            if scale(j) > 0.0 { origin[j] + entry / root / scale(j) } else { origin[j] }
        };
        // Whole frequencies keep the number of observations exact.
        let observations: f64 = rows.iter().map(|&i| data.response(i).frequency).sum();
        let row = |i: usize| {
            let frequency = if i == 0 { observations - (m - 1) as f64 } else { 1.0 };
            Row {
                values: (0..m - 1).map(|j| reflected(i, j)).collect(),
                weight: root * root / frequency,
                frequency,
            }
        };
        Ok((0..m).map(row).collect())
    }
}
