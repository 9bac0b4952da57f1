//! The cumulative baseline hazard, from which survival curves come.
//!
//! At each event time it jumps by the sum of the reciprocals of that time's denominators. It is held as a logarithm,
//! since the baseline, where the columns and the offset are zero, can be far from every row.

use super::observations::Observations;
use super::pass::Pass;
use super::stable::sum_stably;
use crate::linalg::{dot, log_add};
use crate::model::Layout;
use crate::simd::with_simd;

/// For the fit with these working `params`, at each pair of a stratum and a time.
pub fn log_cumulative_hazards(
    rows: &Observations,
    layout: &Layout,
    params: &[f64],
    at: &[[f64; 2]],
) -> Vec<f64> {
    let mut logs = log_jumps(rows, params);
    // The offset follows the columns in `centers`, with a coefficient of 1.
    let mut user = [params, &[1.0]].concat();
    layout.to_user(&mut user);
    for (t, time) in rows.times.iter().enumerate().rev() {
        let has_earlier = rows.times.get(t + 1).is_some_and(|earlier| earlier.stratum == time.stratum);
        let so_far = if has_earlier { logs[t + 1] } else { f64::NEG_INFINITY };
        logs[t] = log_add(logs[t] - dot(&rows.centers[time.group], &user), so_far);
    }
    let cumulative = |&[stratum, time]: &[f64; 2]| {
        let t = rows.times.partition_point(|other| (other.stratum, -other.time) < (stratum, -time));
        if rows.times.get(t).is_some_and(|other| other.stratum == stratum) {
            logs[t]
        } else {
            f64::NEG_INFINITY
        }
    };
    at.iter().map(cumulative).collect()
}

/// By event time, for a row at the centre of that time's group.
fn log_jumps(rows: &Observations, params: &[f64]) -> Vec<f64> {
    let (mut pass, x) = (Pass::new(rows, 0), rows.x.all());
    if !with_simd!(simd => pass.sum(simd, &x, params, 0)) {
        return sum_stably(rows, &x, params, 0, f64::INFINITY).log_hazards;
    }
    let mut jumps = vec![0.0; rows.times.len()];
    for subject in &rows.subjects {
        jumps[subject.times.start] += pass.hazards[subject.place];
    }
    jumps.into_iter().map(f64::ln).collect()
}
