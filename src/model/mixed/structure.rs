//! Where the rows and the random effects lie in memory, and which entries of Z'Z are not zero.
//!
//! The *leading* grouping factor is the one with the most effects. Its groups are sorted by size and taken
//! eight at a time, and the rows of each such slice are interleaved, so that a vector holds one row from each
//! group (the sliced ELLPACK layout). A sum within groups is then a plain vector sum. Short groups are padded
//! with rows of zeros. The effects of the other factors follow, with each group after those nested in it.

use std::cmp::Reverse;

use super::envelope::Envelope;
use crate::error::{Error, Result};
use crate::linalg::{Columns, PADDING};

/// Stands for a row of padding.
const NO_ROW: u32 = u32::MAX;
/// For one factorisation: that of about 5,000 effects that are all crossed with the leading factor's.
const MOST_MULTIPLICATIONS: f64 = 2.5e10;
/// Passes over more rows wait for memory, and take so many times as long.
const ROWS_IN_CACHE: usize = 50_000;
const MEMORY_SLOWDOWN: f64 = 3.0;

/// A grouping factor with its random terms, in the order of the rows given.
#[derive(Clone)]
pub struct Grouping {
    /// Each row's group, from 0.
    pub groups: Vec<u32>,
    pub n_groups: usize,
    /// A column for each effect that a group has.
    pub z: Vec<Vec<f64>>,
    /// The row and column of each entry of Lambda that is a parameter.
    pub entries: Vec<(usize, usize)>,
}

impl Grouping {
    /// For each group, the group of `outer` that contains it, if every one lies within a single such group.
    pub fn parents(&self, outer: &Self) -> Option<Vec<u32>> {
        let mut parents = vec![NO_ROW; self.n_groups];
        for (&group, &parent) in self.groups.iter().zip(&outer.groups) {
            let known = std::mem::replace(&mut parents[group as usize], parent);
            if known != NO_ROW && known != parent {
                return None;
            }
        }
        Some(parents)
    }
}

/// One column of Z that belongs to a factor other than the leading one.
pub struct OtherColumn {
    /// By row: its effect, counted among those of the other factors.
    pub effect: Vec<u32>,
    /// By row: the position in `Structure::linked` of that effect, for the row's leading group.
    pub link: Vec<u32>,
}

pub struct Structure {
    /// The rows, padding included.
    pub len: usize,
    /// By row: where it was among the rows given.
    source: Vec<u32>,
    /// The row at which each slice ends.
    pub slice_ends: Vec<usize>,
    /// The number of the leading factor's groups, padded to whole slices.
    pub lanes: usize,
    /// The number of effects that each of those groups has.
    pub width: usize,
    /// Each factor's columns in turn, the leading one's first.
    pub z: Columns,
    /// For each parameter in theta: the columns of `z` that are its row and column in Lambda.
    pub entries: Vec<(usize, usize)>,
    /// For each column of `z`: the position of each group's effect in a vector of all effects.
    pub positions: Vec<Vec<u32>>,
    pub others: Vec<OtherColumn>,
    /// For each leading group in turn, the other effects that share a row with it, in ascending order.
    pub linked: Vec<u32>,
    pub link_starts: Vec<usize>,
    /// The pattern of the other effects' block, once the leading effects are eliminated.
    pub envelope: Envelope,
}

impl Structure {
    /// The leading factor comes first in `groupings`, and the rest by their numbers of groups, descending.
    /// The rows are padded to this `multiple`.
    pub fn new(groupings: &[Grouping], multiple: usize) -> Result<Self> {
        let (leading, rest) = (&groupings[0], &groupings[1..]);
        let (lane_of, source, slice_ends) = slice_rows(leading, multiple);
        let (len, lanes, width) = (source.len(), slice_ends.len() * PADDING, leading.z.len());
        let firsts = order_effects(rest);
        let effects_in = |row: usize| {
            rest.iter().zip(&firsts).flat_map(move |(grouping, firsts)| {
                (0..grouping.z.len() as u32).map(move |a| firsts[grouping.groups[row] as usize] + a)
            })
        };

        let lane = |row: usize| lane_of[leading.groups[row] as usize];
        let rows = 0..leading.groups.len();
        let mut links: Vec<(u32, u32)> =
            rows.flat_map(|row| effects_in(row).map(move |effect| (lane(row), effect))).collect();
        links.sort_unstable();
        links.dedup();
        let mut link_starts = vec![0; lanes + 1];
        links.iter().for_each(|&(lane, _)| link_starts[lane as usize + 1] += 1);
        (0..lanes).for_each(|lane| link_starts[lane + 1] += link_starts[lane]);
        let linked: Vec<u32> = links.into_iter().map(|(_, effect)| effect).collect();
        // Eliminating a leading group joins all the effects that are linked to it.
        let mut first: Vec<usize> = (0..rest.iter().map(|g| g.n_groups * g.z.len()).sum()).collect();
        for joined in link_starts.windows(2).map(|span| &linked[span[0]..span[1]]) {
            joined.iter().for_each(|&i| first[i as usize] = first[i as usize].min(joined[0] as usize));
        }

        let n_others = rest.iter().map(|grouping| grouping.z.len()).sum();
        let mut others: Vec<_> =
            (0..n_others).map(|_| OtherColumn { effect: vec![0; len], link: vec![0; len] }).collect();
        for (at, &row) in source.iter().enumerate() {
            let row = if row == NO_ROW { 0 } else { row as usize };
            let span = link_starts[lane(row) as usize]..link_starts[lane(row) as usize + 1];
            for (other, effect) in others.iter_mut().zip(effects_in(row)) {
                other.effect[at] = effect;
                other.link[at] = (span.start + linked[span.clone()].partition_point(|&e| e < effect)) as u32;
            }
        }

        let shifted = |places: &[u32], by: usize| places.iter().map(|place| place + by as u32).collect();
        let mut positions: Vec<Vec<u32>> = (0..width).map(|a| shifted(&lane_of, a * lanes)).collect();
        for (grouping, firsts) in rest.iter().zip(&firsts) {
            positions.extend((0..grouping.z.len()).map(|a| shifted(firsts, width * lanes + a)));
        }
        let (mut z, mut entries, mut columns) = (Columns::zeros(len, positions.len()), Vec::new(), 0);
        for grouping in groupings {
            entries.extend(grouping.entries.iter().map(|&(a, b)| (columns + a, columns + b)));
            for values in &grouping.z {
                arrange(&source, z.column_mut(columns), |row| values[row]);
                columns += 1;
            }
        }
        let envelope = Envelope::new(first);
        let structure = Self {
            len,
            source,
            slice_ends,
            lanes,
            width,
            z,
            entries,
            positions,
            others,
            linked,
            link_starts,
            envelope,
        };
        if structure.multiplications() > MOST_MULTIPLICATIONS {
            return Err(Error::Refused(format!(
                "beside the largest grouping factor's, there are {} random effects, and where they are crossed the limit is about 5,000: drop or coarsen a factor",
                structure.envelope.order()
            )));
        }
        Ok(structure)
    }

    /// The groups' effects Lambda u, for each column of Z in turn.
    pub fn modes(&self, theta: &[f64], effects: &[f64]) -> Vec<Vec<f64>> {
        let mut modes: Vec<Vec<f64>> = self.positions.iter().map(|groups| vec![0.0; groups.len()]).collect();
        for (&(a, b), value) in self.entries.iter().zip(theta) {
            modes[a]
                .iter_mut()
                .zip(&self.positions[b])
                .for_each(|(mode, &at)| *mode += value * effects[at as usize]);
        }
        modes
    }

    /// The length of a vector of all the effects, padding included.
    pub fn n_effects(&self) -> usize {
        self.width * self.lanes + self.envelope.order().next_multiple_of(PADDING)
    }

    /// About how many multiplications it takes to factor the other effects' block.
    fn multiplications(&self) -> f64 {
        let joining = self.link_starts.windows(2).map(|span| ((span[1] - span[0]) as f64).powi(2));
        self.envelope.multiplications() + 0.5 * self.width as f64 * joining.sum::<f64>()
    }

    /// About how many nanoseconds an evaluation takes, if it spends so many on each entry of Z that is in cache.
    pub fn cost(&self, per_entry: f64) -> f64 {
        let slowdown = if self.len > ROWS_IN_CACHE { MEMORY_SLOWDOWN } else { 1.0 };
        500.0 + (self.len * self.z.count()) as f64 * per_entry * slowdown + 0.3 * self.multiplications()
    }

    /// For each row here, where it was among the rows given; None for padding.
    pub fn sources(&self) -> impl Iterator<Item = Option<usize>> + Clone {
        self.source.iter().map(|&row| (row != NO_ROW).then_some(row as usize))
    }

    /// Fills `out` with a value for each of the rows given, in this structure's order.
    pub fn arrange(&self, out: &mut [f64], value: impl Fn(usize) -> f64) {
        arrange(&self.source, out, value);
    }
}

fn arrange(source: &[u32], out: &mut [f64], value: impl Fn(usize) -> f64) {
    for (slot, &row) in out.iter_mut().zip(source) {
        *slot = if row == NO_ROW { 0.0 } else { value(row as usize) };
    }
}

/// Each group's lane, each row's source, and the ends of the slices.
fn slice_rows(leading: &Grouping, multiple: usize) -> (Vec<u32>, Vec<u32>, Vec<usize>) {
    let mut sizes = vec![0; leading.n_groups];
    leading.groups.iter().for_each(|&group| sizes[group as usize] += 1);
    let mut by_size: Vec<usize> = (0..leading.n_groups).collect();
    by_size.sort_by_key(|&group| Reverse(sizes[group]));
    let (mut lane_of, mut next_row) = (vec![0; sizes.len()], vec![0; sizes.len()]);
    let (mut slice_ends, mut end) = (Vec::new(), 0);
    for (slice, groups) in by_size.chunks(PADDING).enumerate() {
        for (lane, &group) in groups.iter().enumerate() {
            (lane_of[group], next_row[group]) = ((slice * PADDING + lane) as u32, end + lane);
        }
        end += PADDING * sizes[groups[0]];
        slice_ends.push(end);
    }
    let mut source = vec![NO_ROW; end.next_multiple_of(multiple)];
    for (row, &group) in leading.groups.iter().enumerate() {
        source[next_row[group as usize]] = row as u32;
        next_row[group as usize] += PADDING;
    }
    (lane_of, source, slice_ends)
}

/// For each factor and group, the position of its first effect. A group follows those that are nested in it,
/// and factors that are crossed with the first come last.
fn order_effects(groupings: &[Grouping]) -> Vec<Vec<u32>> {
    // The factors that nest, finest first, each with its groups' parents in the next.
    let mut chain: Vec<(usize, Vec<u32>)> = Vec::new();
    for (factor, grouping) in groupings.iter().enumerate() {
        if let Some((inner, parents)) = chain.last_mut() {
            let Some(found) = groupings[*inner].parents(grouping) else { continue };
            *parents = found;
        }
        chain.push((factor, Vec::new()));
    }
    let mut keyed = Vec::new();
    for (factor, grouping) in groupings.iter().enumerate() {
        let depth = chain.iter().position(|link| link.0 == factor);
        for group in 0..grouping.n_groups as u32 {
            // From the outermost ancestor in. The filler puts a group after its descendants.
            let (mut key, mut ancestor) = (vec![NO_ROW; chain.len()], group);
            for (slot, (_, parents)) in key.iter_mut().rev().zip(&chain).skip(depth.unwrap_or(chain.len())) {
                *slot = ancestor;
                ancestor = parents.get(ancestor as usize).copied().unwrap_or(0);
            }
            keyed.push((key, factor, group as usize));
        }
    }
    keyed.sort_unstable();
    let mut firsts: Vec<Vec<u32>> = groupings.iter().map(|grouping| vec![0; grouping.n_groups]).collect();
    let mut next = 0;
    for (_, factor, group) in keyed {
        firsts[factor][group] = next;
        next += groupings[factor].z.len() as u32;
    }
    firsts
}
