//! Centres the columns and the offset within each group of event times.
//!
//! A shift that is the same for a whole group changes no partial likelihood. Removing it keeps the risks in range,
//! and turns a column that is constant within groups into zeros, so that the test of rank finds it.

use std::ops::Range;

use crate::model::Data;
use crate::model::design::{ROUNDING_ULPS, SAMPLE_TENTHS, rough_median};

/// Subtracts from each row a typical row of its `group`, and also returns those typical rows. Each group's rows
/// must be consecutive. Subtracting each column's own median would not keep the dependencies among columns.
pub fn center_in_groups(mut data: Data, group: impl Fn(usize) -> usize) -> (Data, Vec<Vec<f64>>) {
    let (n, p, mut centers, mut first) = (data.n_rows(), data.n_columns, Vec::new(), 0);
    let mut varies = vec![false; p];
    for end in (1..=n).filter(|&end| end == n || group(end) != group(end - 1)) {
        let offset = rough_median(end - first, |i| data.offset(first + i));
        let center = [data.row(typical_row(&data, first..end)), &[offset]].concat();
        for i in first..end {
            for ((value, center), varies) in data.x.to_mut()[i * p..].iter_mut().zip(&center).zip(&mut varies)
            {
                *value -= center;
                *varies |= value.abs() > ROUNDING_ULPS * f64::EPSILON * center.abs();
            }
            data.offset.iter_mut().for_each(|offsets| offsets.to_mut()[i] -= offset);
        }
        first = end;
        centers.push(center);
    }
    // A column that varies only by rounding is constant.
    for j in (0..p).filter(|&j| !varies[j]) {
        data.x.to_mut()[j..].iter_mut().step_by(p).for_each(|value| *value = 0.0);
    }
    (data, centers)
}

/// Of five rows, the one that stands out least in any column. Subtracting an extreme row would lose digits.
fn typical_row(data: &Data, rows: Range<usize>) -> usize {
    let (sample, mut remoteness) =
        (SAMPLE_TENTHS.map(|tenth| rows.start + rows.len() * tenth / 10), [0.0; 5]);
    for j in 0..data.n_columns {
        let median = rough_median(sample.len(), |i| data.row(sample[i])[j]);
        let gaps = sample.map(|row| (data.row(row)[j] - median).abs());
        let mut sorted = gaps;
        sorted.sort_unstable_by(f64::total_cmp);
        // Gaps are measured by the second largest, so that one extreme row does not set the scale.
        let unit = if sorted[3] > 0.0 { sorted[3] } else { sorted[4] };
        remoteness.iter_mut().zip(gaps).for_each(|(most, gap)| *most = f64::max(*most, gap / unit));
    }
    sample[(1..5).fold(0, |best, i| if remoteness[i] < remoteness[best] { i } else { best })]
}
