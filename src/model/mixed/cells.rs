//! A linear mixed model's rows, reduced once so that no fit reads them again.
//!
//! Rows that share all their groups form a cell. Givens rotations, which change no likelihood, leave a cell with at
//! most one row for each column of Z. Its other rows have no random effects, and those of all cells are reduced
//! to one triangle.

use super::structure::{Grouping, Structure};
use crate::error::Result;
use crate::linalg::{Columns, PADDING, block_rows, dot};
use crate::model::{Data, Design};
use crate::threads::Job;

/// What a rotation leaves of an entry of Z is rounding if it is this small beside the entry.
const ROUNDING: f64 = 1e-13;

pub struct Reduced {
    pub structure: Structure,
    /// The working [X y]: the structure's rows, and then those without random effects.
    pub x: Columns,
    pub y: Vec<f64>,
    /// For each column of Z, the largest sum of squares in one group.
    pub largest_groups: Vec<f64>,
    /// The number of the structure's rows, without its padding.
    pub n_grouped: usize,
}

/// The rows in order of their groups, by a counting sort on each grouping.
fn sort_by_cell(groupings: &[Grouping]) -> Vec<u32> {
    let mut rows: Vec<u32> = (0..groupings[0].groups.len() as u32).collect();
    for Grouping { groups, n_groups, .. } in groupings.iter().rev() {
        let (mut next, mut sorted) = (vec![0; n_groups + 1], vec![0; rows.len()]);
        groups.iter().for_each(|&group| next[group as usize + 1] += 1);
        (0..*n_groups).for_each(|group| next[group + 1] += next[group]);
        for &row in &rows {
            let place = &mut next[groups[row as usize] as usize];
            sorted[*place] = row;
            *place += 1;
        }
        rows = sorted;
    }
    rows
}

/// Rotates `row` into the rows of `triangle`, until it has zeros in their pivots' columns.
fn absorb(triangle: &mut [f64], row: &mut [f64], sizes: &[f64]) {
    for (j, (kept, size)) in triangle.chunks_exact_mut(row.len()).zip(sizes).enumerate() {
        if row[j].abs() > ROUNDING * size {
            let length = (kept[j] * kept[j] + row[j] * row[j]).sqrt();
            let (cosine, sine) = (kept[j] / length, row[j] / length);
            for (kept, value) in kept[j..].iter_mut().zip(&mut row[j..]) {
                (*kept, *value) = (cosine * *kept + sine * *value, cosine * *value - sine * *kept);
            }
        }
    }
}

impl Reduced {
    pub fn new(data: &Data, y: &[f64], design: &Design, groupings: &[Grouping], job: &Job) -> Result<Self> {
        let z: Vec<&Vec<f64>> = groupings.iter().flat_map(|grouping| &grouping.z).collect();
        let (q, p, scaling) = (z.len(), data.n_columns, &design.scaling);
        let (width, block_rows) = (q + p + 1, block_rows(p));
        let (mut row, mut sizes, mut triangle) = (vec![0.0; width], vec![0.0; q], vec![0.0; q * width]);
        let (mut kept, mut examples) = (Vec::new(), Vec::new());
        let (mut rest, mut block, mut filled) =
            (Columns::zeros(p + 1, p + 1), Columns::zeros(block_rows, p + 1), 0);

        let same_cell = |a: &u32, b: &u32| {
            groupings.iter().all(|each| each.groups[*a as usize] == each.groups[*b as usize])
        };
        for cell in sort_by_cell(groupings).chunk_by(same_cell) {
            triangle.fill(0.0);
            for i in cell.iter().map(|&i| i as usize) {
                let root = data.weight(i).sqrt();
                (0..q).for_each(|c| (row[c], sizes[c]) = (root * z[c][i], (root * z[c][i]).abs()));
                for (j, value) in data.row(i).iter().chain([&y[i]]).enumerate() {
                    row[q + j] = root * (value - scaling.center[j]) * scaling.scale[j];
                }
                absorb(&mut triangle, &mut row, &sizes);
                row[q..].iter().enumerate().for_each(|(j, &value)| block.column_mut(j)[filled] = value);
                filled += 1;
                if filled == block_rows {
                    let full = std::mem::replace(&mut block, Columns::zeros(block_rows, p + 1));
                    (rest, filled) = (rest.merge_triangles(full.into_triangle(job), job), 0);
                    job.check()?;
                }
            }
            for (_, reduced) in
                triangle.chunks_exact(width).enumerate().filter(|(j, reduced)| reduced[*j] != 0.0)
            {
                kept.extend_from_slice(reduced);
                examples.push(cell[0] as usize);
            }
        }
        let rest = rest.merge_triangles(block.into_triangle(job), job);

        let (mut columns, mut largest_groups) = (0..q, Vec::new());
        let reduce = |grouping: &Grouping| {
            let groups: Vec<u32> = examples.iter().map(|&i| grouping.groups[i]).collect();
            let column = |c: usize| kept[c..].iter().step_by(width).copied().collect();
            let z: Vec<Vec<f64>> = columns.by_ref().take(grouping.z.len()).map(column).collect();
            for values in &z {
                let mut squares = vec![0.0; grouping.n_groups];
                values
                    .iter()
                    .zip(&groups)
                    .for_each(|(value, &group)| squares[group as usize] += value * value);
                largest_groups.push(squares.into_iter().fold(0.0, f64::max));
            }
            Grouping { groups, n_groups: grouping.n_groups, z, entries: grouping.entries.clone() }
        };
        let structure = Structure::new(&groupings.iter().map(reduce).collect::<Vec<_>>(), PADDING)?;
        let mut x = Columns::zeros(structure.len + p + 1, p);
        let mut y = vec![0.0; x.stride];
        for j in 0..=p {
            let (grouped, others) =
                (if j < p { x.column_mut(j) } else { &mut y }).split_at_mut(structure.len);
            structure.arrange(grouped, |i| kept[i * width + q + j]);
            others[..=p].copy_from_slice(&rest.column(j)[..=p]);
        }
        Ok(Self { structure, x, y, largest_groups, n_grouped: examples.len() })
    }

    /// The share of the response's sum of squares that all the columns leave within cells. No model leaves less.
    pub fn least_share(&self) -> f64 {
        self.y[self.structure.len + self.x.count()].powi(2) / dot(&self.y, &self.y)
    }
}
